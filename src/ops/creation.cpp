#include "ops/creation.h"

#include "ops/elementwise.h"
#include "ops/pointwise.h"
#include "support/lists.h"

namespace tenfold::ops {

Tensor asarray(const Expr& value, DType dtype) { return tensor_of(dtype, {}, {cast(dtype, value)}); }

const auto full_op = define("full", {"shape", "value"}, [](const Shape& shape, const Expr& value) {
  require_sizes(shape);
  return compute(shape, [&](const Index&) { return value; }, "full");
});
Tensor full(const Shape& shape, const Expr& value, DType dtype) { return full_op(shape, cast(dtype, value)); }

namespace {

constexpr const char* zero_step = "the step of a range cannot be 0";

DType range_type(DType dtype) { return is_float(dtype) ? working_type(dtype) : DType::Int64; }

Expr range_length(const Expr& start, const Expr& stop, const Expr& step) {
  const Expr count = is_float(step.dtype())
                         ? cast(DType::Int64, ceil((stop - start) / step))
                         : select(step > 0, ceil_div(stop - start, step), ceil_div(start - stop, -step));
  return maximum(count, 0);
}

/// The index that a number stands for, if it is a whole constant or an index that was cast; else undefined.
Expr as_index(const Expr& number) {
  const Expr whole = number.op() == Op::Cast ? number.arg(0) : cast(DType::Int64, number);
  return whole->is_index && cast(number.dtype(), whole) == number ? whole : Expr();
}

Tensor range_of(const Expr& length, const Expr& start, const Expr& step, DType dtype) {
  return compute(
      {length}, [&](const Index& i) { return cast(dtype, start + cast(step.dtype(), i[0]) * step); }, "arange");
}

}  // namespace

const auto measured_range_op =
    define("measured_range", {}, [](const Tensor& start, const Tensor& stop, const Tensor& step) {
      require_type({start, stop, step}, numbers);
      for (const Tensor& bound : {start, stop, step}) require_rank(bound, 0, "each bound");
      const auto value = [](const Tensor& scalar) { return cast(range_type(scalar.dtype()), scalar(Index())); };
      Expr length = checked(ne(value(step), 0), range_length(value(start), value(stop), value(step)), zero_step);
      const MeasuredDim size = measure(compute({}, [&](const Index&) { return length; }, "length"), "length");
      return depending_on(range_of(size.symbol, value(start), value(step), start.dtype()), size.measured);
    });
Tensor arange(const Tensor& start, const Tensor& stop, const Tensor& step) {
  return measured_range_op(start, stop, step);
}

const auto arange_op = define("arange", {"start", "stop", "step", "dtype"},
                              [](const Expr& start, const Expr& stop, const Expr& step, DType dtype) {
                                require(ne(step, 0), zero_step);
                                return range_of(range_length(start, stop, step), start, step, dtype);
                              });
Tensor arange(const Expr& start, const Expr& stop, const Expr& step, DType dtype) {
  const Exprs bounds = mapped(Exprs{start, stop, step}, [&](const Expr& e) { return cast(range_type(dtype), e); });
  if (const Expr length = range_length(bounds[0], bounds[1], bounds[2]); length->is_index || length.as_int())
    return arange_op(bounds[0], bounds[1], bounds[2], dtype);
  const Exprs whole = mapped(bounds, as_index);
  if (std::ranges::all_of(whole, &Expr::defined)) return arange_op(whole[0], whole[1], whole[2], dtype);
  const Tensors scalars = mapped(bounds, [](const Expr& e) { return asarray(e, e.dtype()); });
  return astype(arange(scalars[0], scalars[1], scalars[2]), dtype);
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
