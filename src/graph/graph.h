// A whole model: named inputs and outputs, and the nodes between them.
#pragma once

#include <functional>
#include <map>

#include "graph/tensor.h"
#include "target/target.h"

namespace tenfold {

struct Graph {
  Graph() = default;
  /// Names the outputs "output0", "output1", ... unless `output_names` are given. Refuses a placeholder that the
  /// outputs need and `inputs` lacks, and two inputs of one name.
  Graph(Tensors inputs, Tensors outputs, std::vector<std::string> output_names = {},
        std::vector<Requirement> requirements = {}, const Tensors& measures = {});

  Tensors inputs;
  Tensors outputs;
  std::vector<std::string> output_names;
  /// Those that no node holds, such as the requirements of nodes that were folded away.
  std::vector<Requirement> requirements;
  /// Results of nodes that bind dimensions, oldest first. These run first, so that any node may use their dimensions
  /// without depending on them.
  Tensors measures;

  /// The nodes that the measures and outputs need, each after its inputs.
  std::vector<const Node*> nodes() const;
  /// The same with all inputs, used or not, first.
  std::vector<const Node*> nodes_with_inputs() const;
  /// The dimensions of the inputs, in order of appearance.
  Exprs symbols() const;
  /// With the named dimensions fixed. An unknown name is an error.
  Graph substitute(const std::map<std::string, int64_t>& dims) const;
};

/// The nodes that `outputs` need, each after its inputs, without looking past the tensors in `boundary`.
std::vector<const Node*> nodes_between(const Tensors& boundary, const Tensors& outputs);

/// `node` on other inputs, with `rewrite`, if given, applied to each of its expressions. Returns the node's own results
/// if nothing changes.
Tensors rebuild(const Node& node, const Tensors& inputs, const std::function<Expr(const Expr&)>& rewrite = {});

/// Rebuilds a graph from its inputs on. `rule` gets each node and its new inputs, and returns the node's new results,
/// or nothing to have it rebuilt as it is. Requirements of replaced nodes move to the graph.
Graph transform(const Graph& graph, const std::function<Tensors(const Node&, const Tensors& inputs)>& rule);

struct ExpandOptions {
  std::map<std::string, std::string> chosen;  ///< From an operator's name to the expansion to try first.
  const Node* only = nullptr;                 ///< Expand just this node, by one step.
};
/// Replaces library nodes by their best expansion for `target`, recursively, until only primitives are left.
Graph expand(const Graph& graph, const Target& target, const ExpandOptions& options = {});

}  // namespace tenfold
