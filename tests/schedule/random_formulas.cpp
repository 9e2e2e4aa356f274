#include "schedule/random_formulas.h"

#include <fmt/format.h>

#include "expr/walk.h"
#include "graph/formula.h"
#include "ops/elementwise.h"
#include "support/lists.h"

namespace tenfold {
namespace {

class Maker {
 public:
  explicit Maker(Random& random) : random_(random), dtype_(random.pick({DType::Int32, DType::Float64})) {}

  RandomGraph make() {
    input({n_, m_});
    Shape shape;
    for (int64_t rank = random_.between(1, 3); rank > 0; --rank) shape.push_back(extent());
    stages_ = {input(shape)};
    for (int64_t count = random_.between(1, 4); count > 0; --count) {
      const auto step =
          random_.pick({&Maker::pointwise, &Maker::pointwise, &Maker::reshape, &Maker::stencil, &Maker::contraction,
                        &Maker::contraction, &Maker::contraction, &Maker::window, &Maker::update, &Maker::library});
      stages_ = joined(stages_, (this->*step)(stages_.back()));
    }
    Tensors outputs = {stages_.back()};
    if (random_.one_in(3)) outputs.push_back(random_.pick(stages_));
    return {Graph(inputs_, outputs),
            {feed(19, 5), feed(random_.between(0, 2), 16), feed(random_.between(3, 9), random_.between(0, 9))}};
  }

 private:
  Expr extent() { return random_.pick<Expr>({n_, n_, m_, m_, 1, 3, 4, 8, 13}); }
  std::string name() { return fmt::format("t{}", stages_.size()); }
  Expr number(int value) const { return constant(dtype_, value); }

  Tensor input(const Shape& shape) {
    return inputs_.emplace_back(placeholder(shape, dtype_, fmt::format("x{}", inputs_.size())));
  }

  HostArray numbers(const Ints& shape) {
    HostArray array = HostArray::zeros(dtype_, shape);
    for (int64_t i = 0; i < array.size(); ++i)
      array.set(i, scalar_of(number(static_cast<int>(random_.between(-3, 3)))));
    return array;
  }

  Feed feed(int64_t n, int64_t m) {
    Feed made;
    for (const Tensor& x : inputs_)
      made[x.name()] = numbers(mapped(Rewriter(Substitution{{n_, n}, {m_, m}})(x.shape()), estimate));
    return made;
  }

  Exprs shuffled(Exprs list) {
    for (int64_t i = std::ssize(list) - 1; i > 0; --i) std::swap(list[i], list[random_.between(0, i)]);
    return list;
  }

  /// An element of a new input or constant, along at most two of `axes`.
  Expr operand(const Exprs& axes) {
    Exprs index = shuffled(axes);
    index.resize(std::min<size_t>(index.size(), random_.between(1, 2)));
    const Shape shape = extents_of(index);
    if (!product(shape).as_int() || random_.one_in(2)) return input(shape)(index);
    const Ints sizes = mapped(shape, estimate);
    return constant_tensor(dtype_, sizes, numbers(sizes).data)(index);
  }

  /// An element of an earlier stage, if `axes` can index one.
  Expr earlier(const Exprs& axes) {
    const Tensor source = random_.pick(stages_);
    Index index;
    for (const Expr& size : source.shape()) {
      const Exprs fitting = filtered(axes, [&](const Expr& a) { return a.extent() == size; });
      if (fitting.empty()) return operand(axes);
      index.push_back(random_.one_in(6) ? size - 1 - random_.pick(fitting) : random_.pick(fitting));
    }
    return source(index);
  }

  Tensors pointwise(const Tensor& x) {
    const Exprs i = axes_over(x.shape());
    Exprs axes = i;
    if (x.rank() < 3 && random_.one_in(4)) axes.push_back(axis(extent(), "j"));
    Expr value = random_.pick({x(i) + earlier(axes), x(i) * operand(axes), maximum(x(i), 0), x(i) - 1});
    if (x.rank() > 0 && x.dim(0)->low > 0 && random_.one_in(6)) {
      Index gathered = i;
      gathered[0] = clamp_index(cast(DType::Int64, operand(axes)), x.dim(0));
      value = x(gathered);
    }
    return compute(Compute{random_.one_in(2) ? axes : shuffled(axes), {value}}, name());
  }

  Tensors library(const Tensor& x) { return {ops::abs(x)}; }

  /// Merges, splits or crops an axis.
  Tensors reshape(const Tensor& x) {
    if (x.rank() == 0) return pointwise(x);
    Index index = axes_over(x.shape());
    Exprs axes = index;
    if (x.rank() > 1 && random_.one_in(2)) {
      axes.pop_back();
      axes.back() = axis(x.dim(-2) * x.dim(-1), "flat");
      index[x.rank() - 2] = axes.back() / x.dim(-1);
      index.back() = axes.back() % x.dim(-1);
    } else if (x.rank() < 3 && random_.one_in(2)) {
      axes.back() = axis(x.dim(-1) / 2, "pair");
      axes.push_back(axis(2, "half"));
      index.back() = axes[x.rank() - 1] * 2 + axes.back();
    } else {
      axes.back() = axis(maximum(x.dim(-1) - 1, 0), "cropped");
      index.back() = axes.back() + random_.between(0, 1);
    }
    return compute(Compute{axes, {x(index) + 1}}, name());
  }

  Tensors stencil(const Tensor& x) {
    const Exprs i = axes_over(x.shape());
    const auto shifted = [&] {
      return x.padded(mapped(i, [&](const Expr& a) { return a + random_.between(-2, 2); }), number(0));
    };
    const Expr first = shifted();
    return compute(Compute{i, {first + shifted()}}, name());
  }

  Tensors contraction(const Tensor& x) {
    const Exprs index = axes_over(x.shape());
    Exprs kept, reduced;
    for (const Expr& a : index) (random_.one_in(2) ? kept : reduced).push_back(a);
    if (reduced.empty()) reduced.push_back(reduce_axis(extent()));
    if (kept.size() < 3 && random_.one_in(2)) kept.push_back(axis(extent(), "j"));
    Expr value = x(index) * operand(joined(kept, reduced));
    if (!kept.empty() && random_.one_in(4)) {
      // Ragged: the reduction ends where the output's index or the data say.
      const Expr end = random_.one_in(2) ? kept[0] + 1 : clamp_index(cast(DType::Int64, operand(kept)), 3);
      const Expr ragged = reduce_axis(minimum(end, reduced[0].extent()), "r");
      value = substitute(value, {{std::exchange(reduced[0], ragged), ragged}});
    }
    return reduction(kept, value, reduced);
  }

  Tensors window(const Tensor& x) {
    if (x.rank() == 0) return contraction(x);
    Exprs axes = axes_over(x.shape());
    Index index = axes;
    const int64_t d = random_.between(0, x.rank() - 1), stride = random_.between(1, 2);
    const Expr k = reduce_axis(3);
    axes[d] = axis(ceil_div(x.dim(d), stride), "w");
    index[d] = axes[d] * stride + k - 1;
    return reduction(axes, x.padded(index, number(0)) * operand({k}), {k});
  }

  Tensors reduction(const Exprs& axes, const Expr& value, const Exprs& reduced) {
    const auto best_and_place = [](const Exprs& a, const Exprs& b) {
      const Expr keeps = (a[0] > b[0]) | (eq(a[0], b[0]) & (a[1] <= b[1]));
      return Exprs{select(keeps, a[0], b[0]), select(keeps, a[1], b[1])};
    };
    const Expr least = dtype_ == DType::Int32 ? lowest(dtype_) : number(-1 << 20);
    const Expr bounded = maximum(value, -1000);
    Reduction r = random_.pick(
        {sum(value, reduced), sum(value, reduced),
         reduce(reducer([](const Exprs& a, const Exprs& b) { return Exprs{maximum(a[0], b[0])}; }, {least}), {bounded},
                reduced),
         reduce(reducer(best_and_place, {least, number(99)}), {bounded, cast(dtype_, reduced.back())}, reduced)});
    if (random_.one_in(3)) r = r.where(random_.pick({value > 0, ne(reduced[0] % 3, 1), operand(axes) > 0}));
    if (random_.one_in(2))
      r = r.init(
          mapped(r.values, [&](const Expr&) { return random_.one_in(3) ? number(5) : maximum(earlier(axes), -1000); }));
    Tensors made = compute(Compute{axes, r.values, r.reducer, r.axes, r.condition, r.initial}, name());
    if (made.size() == 1 || random_.one_in(2)) return made;
    return joined(made,
                  {compute(made[0].shape(), [&](const Index& i) { return made[0](i) + made[1](i); }, name() + "s")});
  }

  /// Scatters the rows of `x` into a table, where the order of the updates matters.
  Tensors update(const Tensor& x) {
    if (x.rank() == 0) return pointwise(x);
    Shape shape = x.shape();
    shape[0] = 3;
    const auto place = [&](const Index& i) {
      Index index = i;
      index[0] = clamp_index(cast(DType::Int64, operand({i[0]})), 3);
      return Update{index, x(i)};
    };
    const Tensor table = compute(shape, [&](const Index& i) { return operand(i); }, name() + "t");
    return {scatter(table, x.shape(), place, [](const Expr& old, const Expr& next) { return next - old; }, name())};
  }

  Random& random_;
  DType dtype_;
  Expr n_ = dim("n"), m_ = dim("m");
  Tensors inputs_, stages_;
};

}  // namespace

RandomGraph random_formulas(Random& random) { return Maker(random).make(); }

}  // namespace tenfold
