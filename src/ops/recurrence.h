// What all recurrent layers share: the products, the loop over time, and sequences that end early.
//
// The hidden units are cut into blocks, and each block has all its gates side by side. A step is then a list of
// independent blocks, each with its own share of the weights and its own update of the state.
#pragma once

#include <functional>

#include "graph/tensor.h"

namespace tenfold::ops {

/// Within a step, a gate or a state is [blocks, batch, block], in the working type.
class Recurrence {
 public:
  /// The tensors are as in ops/recurrent.h. `block` is the most units in a block.
  Recurrence(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias, const Tensor& lengths, bool reverse,
             int gates, int64_t block);

  /// Gets a state, and values to add for all gates, which may be undefined. Gives each gate's sum, with its recurrent
  /// bias.
  using Product = std::function<Tensors(const Tensor& state, const Tensor& start)>;
  /// The product with the recurrent weights of `count` gates.
  Product product(int first, int count) const;
  /// The gates that lie side by side in `all`, [blocks, batch, count * block].
  Tensors gates(const Tensor& all, int count) const;
  /// Each of the `count` parts of `values`, which has an element for each unit, as a gate.
  Tensors per_unit(const Tensor& values, int count, std::string_view what) const;

  /// Gets all gates' products with the input of this step, and the states. Gives the next states, the output first.
  using Cell = std::function<Tensors(const Tensor& inputs, const Tensors& states)>;
  /// All outputs, and then the last states. An undefined initial state is zeros.
  Tensors run(const Tensors& initial, const Cell& cell) const;

 private:
  Shape step_shape() const { return {blocks_, x_.dim(1), block_}; }
  Expr of_unit(const Expr& block, const Expr& lane, const std::function<Expr(const Expr&)>& element) const;
  Expr of_column(const Expr& block, const Expr& column, int first, const std::function<Expr(const Expr&)>& row) const;
  Tensor biases(bool recurrent, int first, int count) const;
  Tensor projected() const;
  Tensor as_units(const Tensor& state) const;

  Tensor x_, w_, r_, bias_, lengths_;
  bool reverse_;
  int gates_;
  Expr hidden_, block_, blocks_;
};

}  // namespace tenfold::ops
