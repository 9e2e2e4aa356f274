// Control flow: `if` and `loop`, each written as functions that make the tensors of its bodies.
//
// A body may use any tensor that was made before it. Those become inputs of the node, except for constants and what is
// computed from them alone: these stay in the body, so that it can fold and pack them as any graph does.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace tenfold {

/// The results of `then` if `condition`, an expression in dimensions, holds, and else those of `otherwise`. They must
/// agree in types and ranks. What a branch requires or checks is tested only when it is taken.
Tensors if_else(const Expr& condition, const std::function<Tensors()>& then, const std::function<Tensors()>& otherwise);

/// A branch that was made step by step, with what the `RequirementScope`s around those steps have collected.
struct Draft {
  Tensors outputs;
  std::vector<Requirement> requirements;
  Tensors measures;
};
/// Runs `body` in a scope of its own.
Draft draft(const std::function<Tensors()>& body);
/// Passes what a draft has collected on to the innermost `RequirementScope`, for one that is no body after all.
void restate(const Draft& body);
/// The branches are the nodes that were made after `Array::next_serial` gave `since`.
Tensors if_else(const Expr& condition, const Draft& then, const Draft& otherwise, uint64_t since);

/// Gets the number of the iteration and the states. Gives the next states, and then a slice of each further result.
using LoopBody = std::function<Tensors(const Expr& iteration, const Tensors& states)>;

/// Runs `body` `count` times. The results are the last states, and then the slices, stacked along a new first axis. A
/// state keeps its type and rank, but may change its size, and `body` is then called again with a symbol for that size.
Tensors loop(const Expr& count, const Tensors& initial, const LoopBody& body);
/// The same, but it also ends once the first state, a bool scalar, is false.
Tensors while_loop(const Expr& most, const Tensors& initial, const LoopBody& body);

/// The node for control flow that is already written out. Refuses one whose parts don't fit.
Tensors control_node(Control control, Tensors inputs, const std::vector<Array>& types);

/// `control` with `change` applied to each body. A branch that it finds invalid becomes one that fails when taken.
Control with_bodies(Control control, const std::function<Graph(const Graph&)>& change);
/// The same for each control node of a graph, apart from those within bodies.
Graph with_bodies(const Graph& graph, const std::function<Graph(const Graph&)>& change);

/// The dimensions that have a value only within one run of a body.
Exprs inner_symbols(const Node& control);

/// A dimension of a result that a control node binds to the size that it has in the body.
struct BoundDimension {
  Expr symbol;
  size_t result = 0;
  int axis = 0;  ///< Of the body's output.
};
std::vector<BoundDimension> bound_dimensions(const Node& control);

/// What a loop says when the size of its slices changes, with a "{}" for the earlier size and one for the new.
inline constexpr const char* uneven_slices = "the slices that a loop stacks must keep their shape, but {} became {}";

}  // namespace tenfold
