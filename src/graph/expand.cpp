// Recursive expansion of library nodes.
#include <algorithm>
#include <unordered_map>

#include "expr/print.h"
#include "graph/contents.h"
#include "graph/control.h"
#include "graph/formula.h"
#include "graph/graph.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold {
namespace {

class Expander {
 public:
  Expander(const Target& target, const ExpandOptions& options) : target_(target), options_(options) {
    for (const auto& [name, expansion] : options.chosen) {
      const OperatorRef op = find_operator(name);
      if (!op) fail("cannot choose an expansion of '{}': there is no such operator", name);
      const auto names = mapped(op->expansions, [](const Expansion& e) { return e.name; });
      if (!contains(names, expansion))
        fail("'{}' has no expansion '{}'; it has {}", name, expansion, fmt::join(names, ", "));
    }
  }

  Graph operator()(const Graph& graph) {
    requirements_.clear();
    Graph result = transform(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
      if (options_.only != nullptr && options_.only != &node) return {};
      if (!node.as<Call>()) return expanded(node, inputs);
      return in_context(node.source.empty() ? node.as<Call>()->op->name : node.source,
                        [&] { return options_.only ? step(node, inputs) : fully(node, inputs); });
    });
    result.requirements = joined(std::move(result.requirements), requirements_);
    return result;
  }

 private:
  /// The results of any node on `inputs`, in terms of primitives.
  Tensors expanded(const Node& node, const Tensors& inputs) {
    if (node.as<Call>()) return fully(node, inputs);
    if (!node.as<Control>()) return rebuild(node, inputs);
    const auto in_body = [&](const Graph& body) { return Expander(*this)(body); };
    return make_node(with_bodies(*node.as<Control>(), in_body), inputs, {node.results.begin(), node.results.end()});
  }

  /// The node's results on `inputs`, by the first expansion that accepts.
  Tensors step(const Node& node, const Tensors& inputs) {
    const Call& use = *node.as<Call>();
    for (const Expansion* expansion : candidates(*use.op)) {
      RequirementScope scope;  // An expansion that declines leaves nothing behind.
      const RemeasureScope same_sizes(measured_by(node));
      Tensors results = run_expansion(*use.op, *expansion, inputs, use.attributes, &target_);
      if (results.empty()) continue;
      check_types(node, *expansion, results);
      requirements_ = joined(std::move(requirements_), scope.requirements);
      return results;
    }
    fail("every expansion of '{}' declined", use.op->name);
  }

  /// The same, and so on for the library nodes that the expansion makes.
  Tensors fully(const Node& node, const Tensors& inputs) {
    chain_.push_back(node.as<Call>()->op->name);
    check_expansion_chain(chain_);
    const Tensors results = step(node, inputs);

    std::unordered_map<Tensor, Tensor> replaced;
    const auto current = [&](const Tensors& list) {
      return mapped(list, [&](const Tensor& t) { return replaced.contains(t) ? replaced[t] : t; });
    };
    for (const Node* inner : nodes_between(inputs, results)) {
      const Tensors made = expanded(*inner, current(inner->inputs));
      for (size_t i = 0; i < made.size(); ++i) replaced[inner->output(i)] = made[i];
    }
    chain_.pop_back();
    const auto& schedules = node.as<Call>()->op->schedules;
    const auto schedule =
        std::find_if(schedules.rbegin(), schedules.rend(), [&](const auto& s) { return target_.matches(s.target); });
    return schedule == schedules.rend() ? current(results) : schedule->pin(inputs, current(results));
  }

  std::vector<const Expansion*> candidates(const Operator& op) const {
    const auto chosen = options_.chosen.find(op.name);
    const auto is_chosen = [&](const Expansion* e) {
      return chosen != options_.chosen.end() && chosen->second == e->name;
    };
    auto list = filtered(mapped(op.expansions, [](const Expansion& e) { return &e; }),
                         [&](const Expansion* e) { return is_chosen(e) || target_.matches(e->target); });

    // Among equals, the one defined later is the more special.
    std::ranges::sort(list, std::greater(),
                      [&](const Expansion* e) { return std::tuple(is_chosen(e), e->priority, e); });
    return list;
  }

  static void check_types(const Node& node, const Expansion& expansion, const Tensors& results) {
    const std::string& op = node.as<Call>()->op->name;
    if (results.size() != node.results.size()) {
      fail("expansion '{}' of '{}' gives {} results, not {}", expansion.name, op, results.size(), node.results.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Result& expected = node.results[i];
      const auto may_agree = [](const Expr& a, const Expr& b) { return !eq(a, b).is(0); };
      if (results[i].dtype() == expected.dtype && std::ranges::equal(results[i].shape(), expected.shape, may_agree))
        continue;
      fail("expansion '{}' of '{}' gives {}{}, not {}{}", expansion.name, op, results[i].dtype(),
           to_string(results[i].shape()), expected.dtype, to_string(expected.shape));
    }
  }

  const Target& target_;
  const ExpandOptions& options_;
  std::vector<std::string> chain_;
  std::vector<Requirement> requirements_;
};

}  // namespace

Graph expand(const Graph& graph, const Target& target, const ExpandOptions& options) {
  return Expander(target, options)(graph);
}

}  // namespace tenfold
