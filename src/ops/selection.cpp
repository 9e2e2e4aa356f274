#include "ops/selection.h"

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/heap.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/shape.h"
#include "ops/slicing.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// Gives the value that the int64 scalar `counter` had before it grew by one.
Expr count_up(LoopBuilder& b, const ArrayRef& counter) {
  Expr value = b.read(counter, {});
  b.write(counter, {}, value + 1);
  return value;
}

Tensor coordinates_of_nonzero(const Tensor& x) {
  require_type({x}, comparable);
  const Tensor holds = astype(x, DType::Bool);
  const MeasuredDim count = measure(sum(astype(holds, DType::Int64)), "nonzero", estimate(x.size()) / 2);
  LoopBuilder b("nonzero");
  const ArrayRef coordinates = b.output({x.rank(), count.symbol}, DType::Int64), found = b.buffer({}, DType::Int64);
  const Index i = mapped(x.shape(), [&](const Expr& size) { return b.begin_range(size); });
  // Each element is written where the next that holds belongs, which leaves no branch on data to mispredict.
  const Expr column = b.read(found, {});
  b.if_(column < count.symbol, [&] {
    for (int d = 0; d < x.rank(); ++d) b.write(coordinates, {d, column}, i[d]);
  });
  b.write(found, {}, column + cast(DType::Int64, holds(i)));
  for (int d = 0; d < x.rank(); ++d) b.end();
  return depending_on(b.finish()[0], count.measured);
}

/// Of two boxes in one image.
Expr intersection_over_union(const Tensor& boxes, const Expr& image, const Expr& first, const Expr& second) {
  const auto edge = [&](Op end, const Expr& box, int d) {
    return make(end, {boxes(image, box, d), boxes(image, box, d + 2)});
  };
  const auto shared = [&](const Expr& a, const Expr& b) {
    const auto side = [&](int d) {
      return maximum(
          minimum(edge(Op::Max, a, d), edge(Op::Max, b, d)) - maximum(edge(Op::Min, a, d), edge(Op::Min, b, d)), 0);
    };
    return side(0) * side(1);
  };
  return shared(first, second) / (shared(first, first) + shared(second, second) - shared(first, second));
}

/// For each image and class, the boxes that are kept, and how many they are.
Tensors keep_best_boxes(const Tensor& boxes, const Tensor& scores, const Tensor& limit, const Tensor& overlap,
                        const Tensor& threshold) {
  LoopBuilder b("suppress");
  const ArrayRef kept = b.output(scores.shape(), DType::Int32);
  const ArrayRef counts = b.output({scores.dim(0), scores.dim(1)}, DType::Int64);
  const Expr image = b.begin_range(scores.dim(0), true), kind = b.begin_range(scores.dim(1), true);
  const auto score = [&](const Expr& box) { return scores(image, kind, box); };
  Heap candidates(b, scores.dim(2), [&](const Expr& p, const Expr& q) {
    return select(p > q, !sorts_below(score(q), score(p)), sorts_below(score(p), score(q)));
  });
  b.range(scores.dim(2), [&](const Expr& box) {
    b.if_(threshold.defined() ? score(box) > threshold() : boolean(true), [&] { candidates.append(box); });
  });
  candidates.arrange();

  const ArrayRef count = b.buffer({}, DType::Int64, "count");
  b.range(candidates.size(), [&](const Expr&) {
    b.if_(b.read(count, {}) < limit(), [&] {
      const Expr box = candidates.pop();
      const ArrayRef covered = b.buffer({}, DType::Bool, "covered");
      b.range(b.read(count, {}), [&](const Expr& j) {
        b.if_(!b.read(covered, {}), [&] {
          b.write(covered, {}, intersection_over_union(boxes, image, box, b.read(kept, {image, kind, j})) > overlap());
        });
      });
      b.if_(!b.read(covered, {}), [&] { b.write(kept, {image, kind, count_up(b, count)}, cast(DType::Int32, box)); });
    });
  });
  b.write(counts, {image, kind}, b.read(count, {}));
  b.end();
  b.end();
  return b.finish();
}

Tensor suppress(const Tensor& boxes, const Tensor& scores, const Tensor& limit, const Tensor& overlap,
                const OptionalTensor& threshold) {
  require_type({boxes, scores, overlap, threshold}, floats);
  require_type({limit}, integers);
  require_rank(scores, 3, "the scores");
  require_shape(boxes, {scores.dim(0), scores.dim(2), 4}, "the boxes");
  const Tensors best = keep_best_boxes(boxes, scores, astype(limit, DType::Int64), overlap, threshold);

  const MeasuredDim total = measure(sum(best[1]), "kept_boxes");
  LoopBuilder b("list_boxes");
  const ArrayRef rows = b.output({total.symbol, 3}, DType::Int64), next = b.buffer({}, DType::Int64);
  b.range(scores.dim(0), [&](const Expr& image) {
    b.range(scores.dim(1), [&](const Expr& kind) {
      b.range(best[1](image, kind), [&](const Expr& j) {
        const Expr row = count_up(b, next);
        const Exprs entries = {image, kind, cast(DType::Int64, best[0](image, kind, j))};
        for (int column = 0; column < 3; ++column) b.write(rows, {row, column}, entries[column]);
      });
    });
  });
  return depending_on(b.finish()[0], total.measured);
}

}  // namespace

const Builtin nonzero_op("nonzero", {}, coordinates_of_nonzero);
Tensor nonzero(const Tensor& x) { return nonzero_op(x); }

const auto compress_op = define("compress", {"axis"}, [](const Tensor& condition, const Tensor& x, int64_t axis) {
  require_type({condition}, bools);
  require_rank(condition, 1, "the condition");
  return take(x, pick(nonzero(condition), 0), axis);
});
Tensor compress(const Tensor& condition, const Tensor& x, std::optional<int64_t> axis) {
  return compress_op(condition, axis ? x : reshape(x, {x.size()}), axis.value_or(0));
}

const Builtin non_max_suppression_op("non_max_suppression", {}, suppress);
Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Tensor& limit, const Tensor& overlap,
                           const Tensor& threshold) {
  return non_max_suppression_op(boxes, scores, limit, overlap, threshold);
}

}  // namespace tenfold::ops
