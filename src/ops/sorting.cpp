#include "ops/sorting.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/heap.h"
#include "ops/indexing.h"
#include "ops/positions.h"
#include "ops/reduction.h"
#include "ops/running.h"
#include "ops/scattering.h"
#include "ops/selection.h"
#include "ops/shape.h"
#include "ops/slicing.h"

namespace tenfold::ops {
namespace {

/// Passes the places from 0 to `count` to `emit`, each with its rank, by a merge sort with no branch on data. Places
/// that `ahead` doesn't tell apart keep their order.
void merge_sort(LoopBuilder& b, const Expr& count, const Heap::Order& ahead,
                const std::function<void(const Expr& rank, const Expr& place)>& emit) {
  const ArrayRef runs = b.buffer({2, count + 1}, DType::Int64, "runs");
  b.range(count, [&](const Expr& j) { b.write(runs, {0, j}, j); });
  const Expr passes = floor_log2(maximum(2 * count - 1, 1));
  b.range(passes, [&](const Expr& pass) {
    const Expr width = Expr(1) << pass;
    b.range(((count - 1) >> (pass + 1)) + 1, [&](const Expr& pair) {
      const Expr start = 2 * width * pair, middle = minimum(start + width, count), end = minimum(middle + width, count);
      const ArrayRef next_left = b.buffer({}, DType::Int64, "left");
      b.write(next_left, {}, start);
      b.range(end - start, [&](const Expr& j) {
        const Expr left = b.read(next_left, {}), right = middle + j - (left - start);
        const Expr first = b.read(runs, {pass % 2, left}), second = b.read(runs, {pass % 2, right});
        const Expr takes_left = eq(right, end) | ((left < middle) & !ahead(second, first));
        b.write(runs, {1 - pass % 2, start + j}, select(takes_left, first, second));
        b.write(next_left, {}, left + cast(DType::Int64, takes_left));
      });
    });
  });
  b.range(count, [&](const Expr& j) { emit(j, b.read(runs, {passes % 2, j})); });
}

Tensor first_in_order(const Tensor& x, const Expr& k, int64_t axis, bool largest) {
  require_type({x}, comparable);
  const int along = normalize_axis(axis, x.rank());
  const Expr& length = x.dim(along);
  require((k >= 0) & (k <= length), "cannot take the top {} of {} elements", {k, length});
  if (k.is(1) && largest) return argmax(x, along, true);

  const Expr outer = product(part(x.shape(), 0, along)), inner = product(tail(x.shape(), along + 1));
  const Tensor rows = reshape(widened(x), {outer, length, inner});
  const auto ahead = [&](const Expr& a, const Expr& b) { return largest ? sorts_below(b, a) : sorts_below(a, b); };
  LoopBuilder b("top_k");
  const ArrayRef places = b.output({outer, k, inner}, DType::Int64);
  const auto select_in_row = [&](const Expr& o, const Expr& i) {
    const auto value = [&](const Expr& j) { return rows(o, j, i); };
    if (k == length) {
      return merge_sort(
          b, length, [&](const Expr& p, const Expr& q) { return ahead(value(p), value(q)); },
          [&](const Expr& rank, const Expr& place) { b.write(places, {o, rank, i}, place); });
    }
    Heap best(b, k, [&](const Expr& p, const Expr& q) {
      return select(p < q, !ahead(value(q), value(p)), ahead(value(p), value(q)));
    });
    b.range(k, [&](const Expr& j) { best.append(j); });
    best.arrange();
    b.if_(k > 0, [&] {
      const ArrayRef bar = b.buffer({}, rows.dtype(), "bar");
      b.write(bar, {}, value(best.top()));
      b.range(length - k, [&](const Expr& j) {
        b.if_(ahead(value(k + j), b.read(bar, {})), [&] {
          best.replace_top(k + j);
          b.write(bar, {}, value(best.top()));
        });
      });
    });
    b.range(k, [&](const Expr& j) { b.write(places, {o, k - 1 - j, i}, best.pop()); });
  };
  b.range(outer, [&](const Expr& o) { b.range(inner, [&](const Expr& i) { select_in_row(o, i); }, true); }, true);
  return reshape(b.finish()[0], replaced(x.shape(), along, k));
}

/// An integer that is ordered as the element is, with all NaNs equal and greatest.
Expr ordinal(const Expr& x) {
  if (!is_float(x.dtype())) return x;
  const DType bits = x.dtype() == DType::Float32 ? DType::Int32 : DType::Int64;
  const Expr size = bitcast(bits, abs(x));
  return select(is_nan(x), highest(bits), select(x < 0, -size, size));
}

/// Sorts a short axis by counting the elements that go before each. That is quadratic, but in vectors with no branches.
Tensor by_counting(const Target& target, const Tensor& x, const Expr& k, int64_t axis, bool largest) {
  constexpr int64_t most_vectors = 32;
  const int along = normalize_axis(axis, x.rank());
  if (k != x.dim(along) || !proven(k <= most_vectors * target.lanes(widened(x).dtype()))) return {};
  const Tensor values = widened(x),
               keys = compute(x.shape(), [&](const Index& i) { return ordinal(values(i)); }, "key");
  const Expr j = reduce_axis(k);
  const auto count = [&](const Index& i) {
    Expr own = keys(i), other = keys(replaced(i, along, j));
    if (largest) std::swap(own, other);
    return sum(cast(DType::Int32, (other < own) | (eq(other, own) & (j < i[along]))), {j});
  };
  const Tensor rank = compute(x.shape(), count, "rank");
  const auto place = [&](const Index& i) {
    return Update{replaced(i, along, clamp_index(cast(DType::Int64, rank(i)), k)), i[along]};
  };
  return scatter(full(x.shape(), 0, DType::Int64), x.shape(), place,
                 [](const Expr&, const Expr& last) { return last; });
}

/// The places of the rows of a matrix, in the order of a dictionary.
Tensor order_of_rows(const Tensor& rows) {
  const Expr& count = rows.dim(0);
  if (rows.dim(1).is(1)) return argsort(reshape(rows, {count}));
  LoopBuilder b("sort_rows");
  const ArrayRef places = b.output({count}, DType::Int64);
  const auto ahead = [&](const Expr& p, const Expr& q) {
    // From the last column on, so that the first difference has the last word.
    const ArrayRef before = b.buffer({}, DType::Bool, "before");
    b.range(rows.dim(1), [&](const Expr& j) {
      const Expr left = rows(p, rows.dim(1) - 1 - j), right = rows(q, rows.dim(1) - 1 - j);
      b.write(before, {}, sorts_below(left, right) | (b.read(before, {}) & !sorts_below(right, left)));
    });
    return b.read(before, {});
  };
  merge_sort(b, count, ahead, [&](const Expr& rank, const Expr& place) { b.write(places, {rank}, place); });
  return b.finish()[0];
}

/// For each place, what `values` has where `order` names that place.
Tensor unsorted(const Tensor& values, const Tensor& order) { return scatter_elements(values, order, values); }

Tensors distinct_slices(const Tensor& x, int64_t axis, bool sorted) {
  require_type({x}, comparable);
  const int along = normalize_axis(axis, x.rank());
  const Expr& length = x.dim(along);
  Ints front = axis_range(0, x.rank());
  std::rotate(front.begin(), front.begin() + along, front.begin() + along + 1);
  const Tensor rows = reshape(transpose(widened(x), front), {length, product(spliced(x.shape(), along, 1, {}))});
  const Tensor order = order_of_rows(rows), in_order = take(rows, order, 0);

  const auto differs = [&](const Index& i) {
    const Expr here = in_order(i), earlier = in_order(maximum(i[0] - 1, 0), i[1]);
    return sorts_below(earlier, here) | sorts_below(here, earlier);
  };
  const Tensor changes = max(compute(rows.shape(), differs, "differs"), 1);
  const Tensor opens = compute({length}, [&](const Index& i) { return changes(i) | eq(i[0], 0); }, "opens_run");
  const Tensor starts = pick(nonzero(opens), 0);
  const auto run_length = [&](const Index& i) { return starts.padded({i[0] + 1}, length) - starts(i); };
  Tensor first = take(order, starts, 0), counts = compute(starts.shape(), run_length, "run_length");
  Tensor which = unsorted(cumsum(astype(opens, DType::Int64), 0) - 1, order);
  if (!sorted) {
    const Tensor by_appearance = argsort(first);
    first = take(first, by_appearance, 0);
    counts = take(counts, by_appearance, 0);
    which = take(argsort(by_appearance), which, 0);
  }
  return {take(x, first, along), first, which, counts};
}

}  // namespace

const Builtin argtopk_op("argtopk", {"k", "axis", "largest"}, first_in_order, "default",
                         {{"counting", "cpu", 1, by_counting}});
Tensor argtopk(const Tensor& x, const Expr& k, int64_t axis, bool largest) { return argtopk_op(x, k, axis, largest); }
Tensor argsort(const Tensor& x, int64_t axis, bool descending) { return argtopk(x, x.dim(axis), axis, descending); }

const Builtin unique_op("unique", {"axis", "sorted"}, distinct_slices);
Tensors unique(const Tensor& x, std::optional<int64_t> axis, bool sorted) {
  return unique_op(axis ? x : reshape(x, {x.size()}), axis.value_or(0), sorted);
}

}  // namespace tenfold::ops
