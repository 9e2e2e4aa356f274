#include "ops/segment.h"

#include "ops/data_indices.h"
#include "ops/elementwise.h"
#include "ops/pointwise.h"
#include "ops/positions.h"

namespace tenfold::ops {
namespace {

void require_ids(const Tensor& segment_ids) {
  require_type({segment_ids}, integers);
  require_rank(segment_ids, 1, "the segment ids");
}

MeasuredDim count_segments(const Tensor& segment_ids) {
  require_ids(segment_ids);
  const Expr j = reduce_axis(segment_ids.dim(0), "j");
  const auto count = [&](const Index&) { return max(cast(DType::Int64, segment_ids(j)) + 1, {j}).init(0); };
  return measure(compute({}, count, "segment_count"), "segments");
}

// `indices` is undefined in the dense form, and `measured` is unless the number of segments comes from the ids.
const auto segment_sum_op = define(
    "segment_sum", {"num_segments", "divisor"},
    [](const Tensor& data, const OptionalTensor& indices, const Tensor& segment_ids, const OptionalTensor& measured,
       const Expr& num_segments, const std::string& divisor) {
      require_option(divisor, {"one", "length", "sqrt_length"}, "divisor");
      require_type({data}, divisor == "one" ? numbers : floats);
      require_rank_at_least(data, 1, "the data");
      require_ids(segment_ids);
      if (indices.defined()) require_rank(indices, 1, "the indices");
      require_shape(segment_ids, {indices.defined() ? indices.dim(0) : data.dim(0)}, "the segment ids");
      require_sizes({num_segments});

      const DType working = working_type(data.dtype());
      const DataIndices segment(segment_ids, num_segments, Negative::IsAnError, "segment id");
      const auto add_up = [&](DType dtype, const Shape& row, const std::function<Expr(const Index&)>& value) {
        Tensor zeros =
            compute(spliced(row, 0, 0, {num_segments}), [&](const Index&) { return constant(dtype, 0); }, "zeros");
        if (measured.defined()) zeros = depending_on(zeros, measured);
        const auto update = [&](const Index& i) {
          return Update{replaced(i, 0, segment({i[0]})), cast(dtype, value(i))};
        };
        return scatter(zeros, spliced(row, 0, 0, segment_ids.shape()), update, std::plus<Expr>(), "segment_sum");
      };

      const Tensor total = add_up(working, tail(data.shape(), 1), [&](const Index& i) {
        if (!indices.defined()) return data(i);
        return data(replaced(i, 0, DataIndices(indices, data.dim(0), Negative::IsAnError)({i[0]})));
      });
      if (divisor == "one") return astype(total, data.dtype());

      const Tensor length = add_up(DType::Int64, {}, [](const Index&) { return Expr(1); });
      const auto scale_of = [&](const Index& s) {
        const Expr n = cast(working, maximum(length(s), 1));
        return 1 / (divisor == "length" ? n : sqrt(n));
      };
      const Tensor scale = compute(length.shape(), scale_of, "segment_scale");
      return compute(
          total.shape(), [&](const Index& i) { return cast(data.dtype(), total(i) * scale(i[0])); }, "segment_mean");
    });

Tensor sum_segments(const Tensor& data, const Tensor& indices, const Tensor& segment_ids, const Expr& num_segments,
                    const std::string& divisor) {
  const MeasuredDim count = num_segments.defined() ? MeasuredDim{num_segments, {}} : count_segments(segment_ids);
  return segment_sum_op(data, indices, segment_ids, count.measured, count.symbol, divisor);
}

}  // namespace

Tensor segment_sum(const Tensor& data, const Tensor& segment_ids, const Expr& num_segments) {
  return sum_segments(data, {}, segment_ids, num_segments, "one");
}

Tensor sparse_segment_sum(const Tensor& data, const Tensor& indices, const Tensor& segment_ids,
                          const Expr& num_segments) {
  return sum_segments(data, indices, segment_ids, num_segments, "one");
}

Tensor sparse_segment_mean(const Tensor& data, const Tensor& indices, const Tensor& segment_ids,
                           const Expr& num_segments) {
  return sum_segments(data, indices, segment_ids, num_segments, "length");
}

Tensor sparse_segment_sqrtn(const Tensor& data, const Tensor& indices, const Tensor& segment_ids,
                            const Expr& num_segments) {
  return sum_segments(data, indices, segment_ids, num_segments, "sqrt_length");
}

}  // namespace tenfold::ops
