#include "helpers/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "expr/walk.h"
#include "graph/cost.h"
#include "graph/formula.h"
#include "helpers/arrays.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "ops/window.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using namespace ops;

// These keep the interpreter quick.
constexpr int64_t most_elements = 60'000, most_flops = 3'000'000;

/// Around the multiples of vector widths and of register tiles.
const Ints small_sizes = {1, 1, 2, 3, 4, 5, 7},
           large_sizes = {1, 2, 3, 6, 8, 13, 15, 16, 17, 24, 31, 32, 33, 49, 64, 67, 97};

class Builder {
 public:
  explicit Builder(Random& random) : random_(random), dynamic_(random.one_in(2)), sizes_(dynamic_ ? 3 : 1) {}

  RandomGraph build(Family family) {
    is_quantized_ = family == Family::Quantized;
    const Family shaped_for = is_quantized_ ? random_.pick({Family::Images, Family::Sequences}) : family;
    const std::vector<Step> steps = is_quantized_ ? quantized_steps_of(shaped_for) : steps_of(family);
    values_ = {input(first_shape(shaped_for))};
    if (is_quantized_) values_.push_back(on_grid(values_[0]));
    for (int64_t wanted = random_.between(2, 9), tries = 0; std::ssize(values_) < wanted && tries < 100; ++tries) {
      const Tensor next = (this->*random_.pick(steps))(random_.one_in(4) ? earlier_value() : values_.back());
      if (next.defined() && most(next.size()) <= most_elements && most(flops(next.node())) <= most_flops) {
        values_.push_back(is_quantized_ ? on_grid(next) : next);
      }
    }
    Tensors outputs = {values_.back()};
    while (random_.one_in(3)) outputs.push_back(random_.pick(values_));

    // The first input has every dimension.
    Tensors inputs = {values_[0]};
    for (const Node* node : nodes_between(inputs, outputs)) {
      if (node->as<Placeholder>()) inputs.push_back(node->output());
    }
    return {Graph(inputs, outputs), mapped(sizes_, [&](const Substitution& sizes) { return feed(inputs, sizes); })};
  }

 private:
  /// Gives an undefined tensor if it doesn't apply to `x`.
  using Step = Tensor (Builder::*)(const Tensor& x);

  static std::vector<Step> steps_of(Family family) {
    using B = Builder;
    const std::vector<Step> pointwise = {&B::unary, &B::binary, &B::residual, &B::concatenation};
    const std::vector<Step> rows = {&B::reshaping, &B::transposition, &B::matrix_product, &B::normalization};
    if (family == Family::Images) {
      return joined(pointwise, {&B::convolution, &B::convolution, &B::convolution, &B::pooling, &B::channel_norm,
                                &B::enlargement});
    }
    if (family == Family::Sequences)
      return joined(joined(pointwise, rows), {&B::matrix_product, &B::attention, &B::gather});
    return joined(joined(pointwise, rows), {&B::slicing, &B::padding, &B::gather, &B::reduction, &B::reduction,
                                            &B::choice, &B::scattering, &B::ordering, &B::selection});
  }

  static std::vector<Step> quantized_steps_of(Family family) {
    using B = Builder;
    if (family == Family::Images) return {&B::convolution, &B::convolution, &B::convolution, &B::peaks, &B::merging};
    return {&B::matrix_product, &B::matrix_product, &B::block_product, &B::reshaping,
            &B::transposition,  &B::gather,         &B::merging};
  }

  // Sizes.

  int64_t size(const Ints& choices) { return random_.one_in(40) ? 0 : random_.pick(choices); }

  Expr extent(const Ints& choices, bool may_vary = true) {
    if (!dynamic_ || !may_vary || random_.one_in(3)) return size(choices);
    const Expr symbol = dim(fmt::format("n{}", sizes_[0].size()));
    for (Substitution& sizes : sizes_) sizes[symbol] = size(choices);
    return symbol;
  }

  Shape first_shape(Family family) {
    for (;;) {
      Shape shape;
      if (family == Family::Images) {
        shape = {extent({1, 1, 2, 3}), extent(large_sizes, false), extent({1, 2, 5, 7, 8, 14})};
        if (!random_.one_in(5)) shape.push_back(extent({1, 3, 4, 7, 9, 16, 19}));
      } else if (family == Family::Sequences) {
        shape = {extent({1, 1, 2, 3}), extent(large_sizes), extent(large_sizes, random_.one_in(4))};
      } else {
        for (int rank = random_.between(0, 4); rank > 0; --rank)
          shape.push_back(extent(random_.pick({small_sizes, large_sizes})));
      }
      if (most(product(shape)) <= most_elements / 4) return shape;
    }
  }

  Ints values_of(const Expr& e) const {
    return mapped(sizes_, [&](const Substitution& sizes) { return substitute(e, sizes).as_int().value(); });
  }
  int64_t least(const Expr& e) const { return std::ranges::min(values_of(e)); }
  int64_t most(const Expr& e) const { return std::ranges::max(values_of(e)); }
  int any_axis(const Tensor& x) { return random_.between(0, x.rank() - 1); }

  // Leaves.

  struct Range {
    double low, high;
  };

  Tensor input(const Shape& shape, Range range = {-1, 1}, DType dtype = DType::Float32) {
    const std::string name = fmt::format("x{}", ranges_.size());
    ranges_[name] = range;
    return placeholder(shape, dtype, name);
  }

  /// A constant more often than an input, where the shape allows.
  Tensor weight(const Shape& shape, Range range = {-1, 1}, DType dtype = DType::Float32) {
    if (!find_all(shape, Op::Var).empty() || random_.one_in(3)) return input(shape, range, dtype);
    const Ints sizes = mapped(shape, [](const Expr& e) { return e->integer; });
    return constant_tensor(dtype, sizes, random_array(random_, dtype, sizes, range.low, range.high).data);
  }

  /// Keeps sums of `terms` products near 1.
  Range scaled_for(const Expr& terms) const {
    const double scale = 2 / std::sqrt(most(terms) + 1);
    return {-scale, scale};
  }

  Tensor bytes(const Shape& shape, DType dtype) {
    return weight(shape, dtype == DType::Int8 ? Range{-128, 127.99} : Range{0, 255.99}, dtype);
  }
  DType any_bytes() { return random_.pick({DType::Int8, DType::UInt8}); }
  static Tensor power_of_two(int exponent) { return asarray(std::ldexp(1.0, exponent), DType::Float32); }

  /// The weights of a layer whose sums have so many `terms`, with its output channels along `axis`.
  Tensor filters(const Shape& shape, const Expr& terms, int axis) {
    if (!is_quantized_) return weight(shape, scaled_for(terms));
    const DType dtype = any_bytes();
    const int d = normalize_axis(axis, static_cast<int>(shape.size()));
    const Shape channels = random_.one_in(2) ? Shape() : replaced(Shape(shape.size(), 1), d, shape[d]);
    const Tensor codes = bytes(shape, dtype), zero = random_.one_in(2) ? asarray(0, dtype) : bytes(channels, dtype);
    const Tensor step = power_of_two(std::ilogb(scaled_for(terms).high) - 7);
    return dequantize(codes, step * astype(weight(channels, {1, 2.99}, DType::Int8), DType::Float32), zero);
  }

  Tensor optional_weight(const Shape& shape) {
    if (random_.one_in(3)) return {};
    if (!is_quantized_) return weight(shape);
    const Tensor codes = weight(shape, {-500, 500}, DType::Int32);
    return dequantize(codes, power_of_two(random_.between(-15, -13)), asarray(0, DType::Int32));
  }

  Tensor indices(const Shape& shape, const Expr& extent) {
    const double end = least(extent) - 0.01;
    return weight(shape, {-end, end}, random_.pick({DType::Int64, DType::Int32}));
  }

  Feed feed(const Tensors& inputs, const Substitution& sizes) {
    Feed arrays;
    for (const Tensor& x : inputs) {
      const Ints shape = mapped(x.shape(), [&](const Expr& e) { return substitute(e, sizes)->integer; });
      arrays[x.name()] = random_array(random_, x.dtype(), shape, ranges_[x.name()].low, ranges_[x.name()].high);
    }
    HostArray& first = arrays.at(inputs[0].name());
    for (int n = first.size() > 0 && random_.one_in(5) ? 3 : 0; n > 0; --n) {
      const double special = random_.pick<double>({NAN, INFINITY, -INFINITY, -0.0});
      first.set(random_.between(0, first.size() - 1), Scalar::of_real(first.dtype, special));
    }
    return arrays;
  }

  /// `shape` without some leading axes, and with 1 in place of some others.
  Shape broadcastable(Shape shape) {
    shape.erase(shape.begin(), shape.begin() + random_.between(0, std::ssize(shape)));
    for (Expr& extent : shape) extent = random_.one_in(3) ? 1 : extent;
    return shape;
  }

  /// The input of a quantized graph is on no grid, so only its first quantize reads it.
  Tensors operands() const { return tail(values_, is_quantized_ ? 1 : 0); }
  Tensor earlier_value() { return random_.pick(operands()); }

  /// An earlier value of the same shape, or else `x` again.
  Tensor companion(const Tensor& x) {
    return random_.pick(filtered(operands(), [&](const Tensor& other) { return other.shape() == x.shape(); }));
  }

  // Steps.

  Tensor on_grid(const Tensor& x) {
    const DType dtype = any_bytes();
    const Tensor scale = power_of_two(random_.between(-6, -5)), zero = bytes({}, dtype);
    return dequantize(quantize(random_.one_in(3) ? relu(x) : x, scale, zero), scale, zero);
  }

  Tensor merging(const Tensor& x) { return random_.one_in(4) ? concatenate({x, companion(x)}, 0) : residual(x); }

  Tensor peaks(const Tensor& x) {
    const auto w = window_for(x);
    const bool has_pixels = w && least(product(spatial_shape(x))) > 0 && std::ranges::max(w->dilations) == 1;
    return has_pixels ? max_pool(x, w->size, w->strides, w->pads, w->dilations) : Tensor();
  }

  Tensor block_product(const Tensor& x) {
    const auto depth = x.dim(-1).as_int();
    if (!depth || *depth > 200) return {};
    const int bits = random_.pick({2, 4, 8}), block = random_.pick({16, 32});
    const Shape blocks = {size(large_sizes), ceil_div(*depth, block)};
    const Tensor codes = bytes(joined(blocks, {block * bits / 8}), DType::UInt8);
    const Tensor zero = random_.one_in(2) ? Tensor() : weight(blocks, {0, std::ldexp(1.0, bits) - 0.01}, DType::UInt8);
    const Tensor scales = power_of_two(-2 - bits) * astype(weight(blocks, {1, 2.99}, DType::Int8), DType::Float32);
    return block_matmul(x, codes, scales, zero, optional_weight({blocks[0]}), bits);
  }

  Tensor unary(const Tensor& x) {
    switch (random_.between(0, 7)) {
      case 0: return ops::tanh(x);
      case 1: return sigmoid(x);
      case 2: return gelu(x, random_.pick({"none", "tanh"}));
      case 3: return hard_swish(x);
      case 4: return clip(x, weight({}, {-1, 0}), tensor_of(x.dtype(), {}, {0.5}));
      case 5: return x * 0.75;
      default: return relu(x);
    }
  }

  Tensor combined(const Tensor& a, const Tensor& b) {
    using Binary = Tensor (*)(const Tensor&, const Tensor&);
    const Binary op = random_.pick<Binary>({add, add, subtract, multiply, ops::maximum});
    return random_.one_in(2) ? op(a, b) : op(b, a);
  }

  Tensor binary(const Tensor& x) { return combined(x, weight(broadcastable(x.shape()))); }
  Tensor residual(const Tensor& x) { return combined(x, companion(x)); }

  Tensor choice(const Tensor& x) {
    const Tensor mask = greater(weight(broadcastable(x.shape())), tensor_of(x.dtype(), {}, {0}));
    return where(mask, x, companion(x));
  }

  /// Merges two neighbours, splits an axis, or deals the same factors out in another order.
  Tensor reshaping(const Tensor& x) {
    if (x.rank() == 0) return reshape(x, {1});
    Shape shape = x.shape();
    const int d = any_axis(x), factor = random_.between(2, 4);
    if ((shape[d] % factor).is(0) && x.rank() < 5) {
      shape[d] = shape[d] / factor;
      shape.insert(shape.begin() + d + random_.between(0, 1), factor);
    } else if (d > 0 && !random_.one_in(3)) {
      shape[d - 1] = shape[d - 1] * shape[d];
      shape.erase(shape.begin() + d);
    } else {
      std::swap(shape[d], shape[any_axis(x)]);
    }
    return reshape(x, shape);
  }

  Tensor transposition(const Tensor& x) {
    Ints axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    for (int d = 1; d < x.rank(); ++d) std::swap(axes[d], axes[random_.between(0, d)]);
    return transpose(x, axes);
  }

  Tensor slicing(const Tensor& x) {
    if (x.rank() == 0) return {};
    const int64_t step = random_.pick({1, 1, 2, 3, -1, -2});
    const Expr low = random_.pick({0, 0, 1, 2, -3, -1000}), high = random_.pick({1000, 1000, -1, -2, 5});
    return slice(x, {step > 0 ? low : high}, {step > 0 ? high : low}, {any_axis(x)}, {step});
  }

  Tensor padding(const Tensor& x) {
    const auto amounts = [&] {
      return mapped(x.shape(), [&](const Expr&) { return Expr(random_.pick({0, 0, 1, 2})); });
    };
    const Exprs before = amounts(), after = amounts();
    return pad(x, before, after,
               least(x.size()) > 0 ? random_.pick({"constant", "edge", "wrap", "reflect"}) : "constant");
  }

  Tensor concatenation(const Tensor& x) {
    if (x.rank() == 0) return {};
    const int d = x.rank() > 1 && random_.one_in(2) ? 1 : any_axis(x);
    Shape other = x.shape();
    other[d] = size(small_sizes);
    Tensors parts = {x};
    do {
      const Tensor part = random_.one_in(3) ? weight(other) : companion(x);
      parts.insert(random_.one_in(2) ? parts.begin() : parts.end(), part);
    } while (random_.one_in(3));
    return concatenate(parts, d);
  }

  Tensor gather(const Tensor& x) {
    if (x.rank() == 0 || x.rank() > 4) return {};
    const int d = any_axis(x);
    if (least(x.dim(d)) == 0) return {};
    const Shape shape = random_.pick<Shape>({{}, {size(large_sizes)}, {2, size(small_sizes)}});
    return take(x, indices(shape, x.dim(d)), d);
  }

  Tensor scattering(const Tensor& x) {
    if (x.rank() == 0 || least(x.dim(0)) == 0) return {};
    Shape shape = x.shape();
    shape[0] = size(small_sizes);
    const Tensor rows = indices({shape[0], 1}, x.dim(0)), updates = weight(shape);
    return scatter_nd(x, rows, updates, random_.pick({"update", "add", "max"}));
  }

  /// A running sum, or the first few or all of a sorted axis.
  Tensor ordering(const Tensor& x) {
    if (x.rank() == 0 || most(x.dim(-1)) > 100) return {};
    if (random_.one_in(2)) return cumsum(x, -1, random_.one_in(3), random_.one_in(3));
    const int d = any_axis(x);
    const Expr k = random_.one_in(2) ? x.dim(d) : random_.between(0, std::min<int64_t>(least(x.dim(d)), 5));
    return gather_elements(x, argtopk(x, k, d, random_.one_in(2)), d);
  }

  /// A dimension that comes from data, and is summed away again.
  Tensor selection(const Tensor& x) {
    if (x.rank() == 0) return {};
    const int d = any_axis(x);
    const Tensor keep = greater(weight({x.dim(d)}), tensor_of(x.dtype(), {}, {0}));
    return -ops::sum(compress(keep, x, d), d);
  }

  Tensor reduction(const Tensor& x) {
    Ints axes;
    for (int d = 0; d < x.rank(); ++d) {
      if (random_.one_in(2)) axes.push_back(d);
    }
    using Reduce = Tensor (*)(const Tensor&, const Axes&, bool, bool);
    const Reduce op = least(x.size()) == 0 ? ops::sum : random_.pick<Reduce>({ops::sum, ops::max, ops::min, mean, var});
    return op(x, axes, random_.one_in(2), false);
  }

  Tensor normalization(const Tensor& x) {
    if (x.rank() == 0) return {};
    const int d = random_.one_in(3) ? any_axis(x) : x.rank() - 1;
    if (random_.one_in(2)) return softmax(x, d);
    const Shape normalized(x.shape().begin() + d, x.shape().end());
    const Tensor scale = optional_weight(normalized), bias = optional_weight(normalized);
    return layer_norm(x, scale, bias, 0.05, d);  // A small epsilon would magnify the rounding of a constant row.
  }

  Tensor matrix_product(const Tensor& x) {
    if (x.rank() == 0 || most(x.dim(-1)) > 1000) return {};
    const Expr other = size(large_sizes);
    if (x.rank() >= 2 && most(x.dim(-2)) <= 1000 && random_.one_in(5))
      return matmul(filters({other, x.dim(-2)}, x.dim(-2), 0), x);
    const Expr& depth = x.dim(-1);
    if (random_.one_in(8)) return matmul(x, filters({depth}, depth, 0));
    const Shape batch =
        x.rank() > 2 && random_.one_in(3) ? broadcastable({x.shape().begin(), x.shape().end() - 2}) : Shape();
    const Tensor matrix = random_.one_in(3) ? swapaxes(filters(joined(batch, {other, depth}), depth, -2), -1, -2)
                                            : filters(joined(batch, {depth, other}), depth, -1);
    return matmul(x, matrix, optional_weight({other}));
  }

  Tensor attention(const Tensor& x) {
    if (x.rank() < 2) return {};
    const Tensor scores = matmul(x, swapaxes(companion(x), -1, -2));
    if (most(flops(scores.node())) > most_flops) return {};
    const Tensor weights = softmax(scores * 0.125 + weight({x.dim(-2)}));
    return matmul(weights, companion(x));
  }

  /// Nothing unless it has a position in `x` at every size.
  std::optional<Window> window_for(const Tensor& x) {
    const int rank = x.rank() - 2, usual = random_.pick({1, 3, 3, 0});
    const int64_t usual_stride = random_.pick({1, 1, 2});
    Shape taps;
    Ints strides, dilations;
    Exprs pads(2 * rank);
    for (int d = 0; d < rank; ++d) {
      const int64_t length = usual ? usual : random_.pick({1, 2, 3, 5});
      taps.push_back(length);
      strides.push_back(usual ? usual_stride : random_.between(1, 3));
      dilations.push_back(usual ? 1 : random_.between(1, 2));
      for (const int side : {d, rank + d}) pads[side] = usual ? length / 2 : random_.between(0, length - 1);
      if (least(x.dim(2 + d) + pads[d] + pads[rank + d]) <= (length - 1) * dilations[d]) return std::nullopt;
    }
    return Window(taps, strides, pads, dilations);
  }

  Tensor convolution(const Tensor& x) {
    const auto window = window_for(x);
    const auto channels = x.dim(1).as_int();
    if (!window || !channels) return {};
    const int64_t wanted = random_.pick<int64_t>({1, 1, 1, 2, 3, 4, *channels, *channels});
    const int64_t groups = wanted > 0 && *channels % wanted == 0 ? wanted : 1;
    const int64_t outputs = groups * (groups == 1           ? size(large_sizes)
                                      : groups == *channels ? random_.pick({1, 1, 1, 2})
                                                            : random_.pick({1, 3, 8, 16}));
    const Shape filter = joined({*channels / groups}, window->size);
    const Tensor weights = filters(joined({outputs}, filter), product(filter), 0);
    return conv(x, weights, optional_weight({outputs}), window->strides, window->pads, window->dilations, groups);
  }

  Tensor pooling(const Tensor& x) {
    if (least(product(spatial_shape(x))) == 0) return {};
    if (random_.one_in(5)) return mean(x, x.rank() == 3 ? Axes{2} : Axes{2, 3}, true);
    const auto w = window_for(x);
    if (!w) return {};
    const bool ceil_mode = random_.one_in(4);
    if (random_.one_in(2)) return max_pool(x, w->size, w->strides, w->pads, w->dilations, ceil_mode);
    return average_pool(x, w->size, w->strides, w->pads, w->dilations, ceil_mode, random_.one_in(2));
  }

  Tensor enlargement(const Tensor& x) {
    if (least(x.size()) == 0) return {};
    const size_t rank = x.rank() - 2;
    if (random_.one_in(2)) {
      const auto scales = joined<double>({1, 1}, std::vector(rank, random_.pick({2.0, 1.5})));
      return resize(x, scaled_shape(x.shape(), scales), random_.pick({"nearest", "linear"}), "half_pixel", scales);
    }
    const Expr outputs = random_.pick(large_sizes);
    const Tensor weights =
        weight(joined({x.dim(1), outputs}, Shape(rank, random_.between(2, 4))), scaled_for(x.dim(1)));
    const Tensor bias = optional_weight({outputs});
    return conv_transpose(x, weights, bias, Ints(rank, random_.between(1, 2)));
  }

  Tensor channel_norm(const Tensor& x) {
    const Tensors vectors = {weight({x.dim(1)}), weight({x.dim(1)}), weight({x.dim(1)}), weight({x.dim(1)}, {0.5, 2})};
    return batch_norm(x, vectors[0], vectors[1], vectors[2], vectors[3]);
  }

  Random& random_;
  bool dynamic_, is_quantized_ = false;
  std::vector<Substitution> sizes_;  ///< Of the dimensions, for each feed.
  std::map<std::string, Range> ranges_;
  Tensors values_;
};

}  // namespace

RandomGraph random_graph(Random& random, Family family) { return Builder(random).build(family); }

}  // namespace tenfold
