// The language that operators are written in: inputs, constants, and tensors defined by a formula for each element.
#pragma once

#include <functional>

#include "expr/index.h"
#include "graph/tensor.h"

namespace tenfold {

Tensor placeholder(Shape shape, DType dtype, std::string name, Tensor fallback = {});
Tensor constant_tensor(DType dtype, const Ints& shape, Bytes data, std::string name = "constant");
/// A small tensor with the given elements, in row-major order. They may use dimensions.
Tensor tensor_of(DType dtype, const Ints& shape, const Exprs& elements);

/// `combine(a, b)` takes and gives tuples. The identity also fixes their types.
Reducer reducer(const std::function<Exprs(const Exprs&, const Exprs&)>& combine, Exprs identity);

/// The whole body of a formula that reduces.
struct Reduction {
  Reducer reducer;
  Exprs values;
  Exprs axes;
  Expr condition = boolean(true);
  Exprs initial;

  /// Leaves out the points where `keep` is false.
  Reduction where(const Expr& keep) const;
  /// Starts from `value`, which may use the output's indices, in place of the identity.
  Reduction init(const Expr& value) const { return init(Exprs{value}); }
  Reduction init(Exprs values) const;
};

inline Expr reduce_axis(Expr extent, std::string name = "k") { return axis(std::move(extent), std::move(name)); }
Reduction reduce(Reducer reducer, Exprs values, Exprs axes);
Reduction sum(const Expr& value, Exprs axes);
Reduction prod(const Expr& value, Exprs axes);
Reduction max(const Expr& value, Exprs axes);
Reduction min(const Expr& value, Exprs axes);

Tensor compute(const Shape& shape, const std::function<Expr(const Index&)>& formula, std::string name = "");
Tensor compute(const Shape& shape, const std::function<Reduction(const Index&)>& formula, std::string name = "");
/// A tensor for each component of a tuple reduction.
Tensors compute_tuple(const Shape& shape, const std::function<Reduction(const Index&)>& formula, std::string name = "");
/// The node for a formula that is already written out.
Tensors compute(Compute formula, std::string name = "");

/// The same formula over axes of its own.
Compute with_new_axes(const Compute& formula);

struct Update {
  Index index;
  Expr value;
};
/// A copy of `data`. For each point of `domain` in order, `update` gives an index, which must be in bounds, and a
/// value; the element there becomes `combine(element, value)`.
Tensor scatter(const Tensor& data, const Shape& domain, const std::function<Update(const Index&)>& update,
               const std::function<Expr(const Expr&, const Expr&)>& combine, std::string name = "");
Tensor scatter(Scatter definition, std::string name = "");

/// The arrays that a loop program writes: its outputs and what it allocates.
std::vector<ArrayRef> local_arrays(const Extern& program);
/// The node for a loop program.
Tensors extern_node(Extern program);

/// A new dimension whose size is the value of `size`, a non-negative int64 scalar. Pass `measured` to `depending_on`
/// for the first tensor that uses it.
struct MeasuredDim {
  Expr symbol;
  Tensor measured;
};
MeasuredDim measure(const Tensor& size, std::string name, int64_t estimate = 64);
/// Just the dimension, for a node that binds it.
Expr measured_dim(std::string name, int64_t estimate = 64);
/// While it lives, `measure` gives these dimensions, in order, before it makes new ones. A node that is expanded again
/// thus keeps the dimensions that its readers use.
class RemeasureScope {
 public:
  explicit RemeasureScope(Exprs symbols);
  ~RemeasureScope();
  RemeasureScope(const RemeasureScope&) = delete;
  RemeasureScope& operator=(const RemeasureScope&) = delete;

 private:
  Exprs outer_;
};

/// `tensor`, a primitive's first result, remade so that it is computed after `earlier`.
Tensor depending_on(const Tensor& tensor, const Tensor& earlier);

}  // namespace tenfold
