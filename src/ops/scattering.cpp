#include "ops/scattering.h"

#include "ops/broadcast.h"
#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/creation.h"
#include "ops/data_indices.h"
#include "ops/elementwise.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// `data` with each element of `updates` combined into the place that `destination` gives for its index.
Tensor scatter_by_mode(const Tensor& data, const Tensor& updates, const std::string& mode,
                       const std::function<Index(const Index&)>& destination, std::string name) {
  require_option(mode, {"update", "add", "mul", "min", "max", "mean"}, "mode");
  require_type({data, updates}, mode == "update" ? anything : mode == "mean" ? numbers : comparable);
  if (mode == "mean") {
    const DType wide = is_float(data.dtype())      ? DType::Float64
                       : is_unsigned(data.dtype()) ? DType::UInt64
                                                   : DType::Int64;
    const Tensor total = scatter_by_mode(astype(data, wide), astype(updates, wide), "add", destination, name);
    const Tensor count = scatter_by_mode(full(data.shape(), 1, wide), full(updates.shape(), 1, wide), "add",
                                         destination, name + "_count");
    return astype(is_float(wide) ? total / count : floor_divide(total, count), data.dtype());
  }
  const auto combine = [&](const Expr& old, const Expr& update) {
    if (mode == "update") return update;
    if (old.dtype() == DType::Bool) return mode == "add" || mode == "max" ? old | update : old & update;
    if (mode == "add") return old + update;
    if (mode == "mul") return old * update;
    return mode == "min" ? minimum(old, update) : maximum(old, update);
  };

  const Tensor start = mode == "update" ? data : widened(data);
  const auto update = [&](const Index& i) { return Update{destination(i), cast(start.dtype(), updates(i))}; };
  return astype(scatter(start, updates.shape(), update, combine, std::move(name)), data.dtype());
}

}  // namespace

const auto scatter_nd_op = define(
    "scatter_nd", {"mode", "index_axis"},
    [](const Tensor& data, const Tensor& indices, const Tensor& updates, const std::string& mode, int64_t index_axis) {
      const DataCoordinates place(indices, index_axis, data.shape());
      require_shape(updates, joined(place.shape(), tail(data.shape(), place.count())), "the updates");
      const size_t outer = indices.rank() - 1;
      const auto destination = [&](const Index& i) { return joined(place(part(i, 0, outer)), tail(i, outer)); };
      return scatter_by_mode(data, updates, mode, destination, "scatter_nd");
    });
Tensor scatter_nd(const Tensor& data, const Tensor& indices, const Tensor& updates, const std::string& mode,
                  int64_t index_axis) {
  return scatter_nd_op(data, indices, updates, mode, index_axis);
}

const auto scatter_elements_op =
    define("scatter_elements", {"axis", "mode"},
           [](const Tensor& data, const Tensor& indices, const Tensor& updates, int64_t axis, const std::string& mode) {
             const int along = normalize_axis(axis, data.rank());
             require_rank(updates, data.rank(), "the updates");
             require_broadcast(indices.shape(), updates.shape());
             require_within(updates.shape(), data.shape(), along);
             const DataIndices place(indices, data.dim(along));
             const auto destination = [&](const Index& i) {
               return replaced(i, along, place(broadcast_index(indices.shape(), updates.shape(), i)));
             };
             return scatter_by_mode(data, updates, mode, destination, "scatter_elements");
           });
Tensor scatter_elements(const Tensor& data, const Tensor& indices, const Tensor& updates, int64_t axis,
                        const std::string& mode) {
  return scatter_elements_op(data, indices, updates, axis, mode);
}

}  // namespace tenfold::ops
