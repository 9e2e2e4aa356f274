// Defining an operator by a formula on single values.
#pragma once

#include "ops/builtin.h"
#include "ops/checks.h"

namespace tenfold::ops {

/// The type that arithmetic on `dtype` is done in: float32 for 16-bit floats.
constexpr DType working_type(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// An operator whose operands share a type and are broadcast together. The formula takes an element of each, and then
/// the named parameters, all in the working type.
class Pointwise {
 public:
  Pointwise(std::string name, Kinds kinds, Expr (*formula)(Expr));
  Pointwise(std::string name, Kinds kinds, Expr (*formula)(Expr, Expr), Names parameters = {});
  Pointwise(std::string name, Kinds kinds, Expr (*formula)(Expr, Expr, Expr), Names parameters = {});

  /// Makes a node.
  Tensor operator()(Tensors operands, const std::vector<double>& parameters = {}) const;

 private:
  Pointwise(std::string name, Kinds kinds, size_t arity, std::function<Expr(const Exprs&)> formula, Names parameters);

  Names parameters_;
  OperatorRef op_;
};

}  // namespace tenfold::ops
