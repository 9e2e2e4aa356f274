#include "ops/creation.h"

#include "ops/pointwise.h"

namespace tenfold::ops {

Tensor asarray(const Expr& value, DType dtype) { return tensor_of(dtype, {}, {cast(dtype, value)}); }

const auto full_op = define("full", {"shape", "value"}, [](const Shape& shape, const Expr& value) {
  require_sizes(shape);
  return compute(shape, [&](const Index&) { return value; }, "full");
});
Tensor full(const Shape& shape, const Expr& value, DType dtype) { return full_op(shape, cast(dtype, value)); }

const auto arange_op =
    define("arange", {"start", "stop", "step", "dtype"},
           [](const Expr& start, const Expr& stop, const Expr& step, DType dtype) {
             require(ne(step, 0), "the step of a range cannot be 0");
             const Expr count = is_float(step.dtype())
                                    ? cast(DType::Int64, ceil((stop - start) / step))
                                    : select(step > 0, ceil_div(stop - start, step), ceil_div(start - stop, -step));
             const auto element = [&](const Index& i) { return cast(dtype, start + cast(step.dtype(), i[0]) * step); };
             return compute({maximum(count, 0)}, element, "arange");
           });
Tensor arange(const Expr& start, const Expr& stop, const Expr& step, DType dtype) {
  const DType working = is_float(dtype) ? working_type(dtype) : DType::Int64;
  return arange_op(cast(working, start), cast(working, stop), cast(working, step), dtype);
}

const auto eye_op = define("eye", {"shape", "k", "dtype"}, [](const Shape& shape, int64_t k, DType dtype) {
  require_length(shape.size(), 2, "the shape");
  require_sizes(shape);
  return compute(shape, [&](const Index& i) { return cast(dtype, eq(i[1] - i[0], k)); }, "eye");
});
Tensor eye(const Expr& rows, const Expr& columns, int64_t k, DType dtype) { return eye_op({rows, columns}, k, dtype); }

const auto meshgrid_op = define("meshgrid", {"indexing"}, [](const Tensors& vectors, const std::string& indexing) {
  require_option(indexing, {"xy", "ij"}, "indexing");
  for (const Tensor& vector : vectors) require_rank(vector, 1, "each vector");
  const auto axis_of = [&](size_t v) { return indexing == "xy" && vectors.size() > 1 && v < 2 ? 1 - v : v; };

  Shape shape(vectors.size());
  for (size_t v = 0; v < vectors.size(); ++v) shape[axis_of(v)] = vectors[v].dim(0);
  Tensors grids;
  for (size_t v = 0; v < vectors.size(); ++v) {
    grids.push_back(compute(shape, [&](const Index& i) { return vectors[v](i[axis_of(v)]); }, "meshgrid"));
  }
  return grids;
});
Tensors meshgrid(const Tensors& vectors, const std::string& indexing) {
  return vectors.empty() ? Tensors{} : meshgrid_op(vectors, indexing);
}

}  // namespace tenfold::ops
