#include "graph/dot.h"

#include <unordered_map>

#include "graph/cost.h"
#include "graph/print.h"
#include "loops/dot.h"
#include "support/lists.h"

namespace tenfold {
namespace {

std::string label(const Node& node) {
  const Call* call = node.as<Call>();
  const std::string op = op_name(node), &name = node.results[0].name;
  std::string text = dot_line(node.as<Placeholder>() || name == op ? name : call ? op : op + " " + name);
  const auto add_line = [&](const std::string& line) { text += "\\n" + dot_line(line); };
  if (call) {
    for (const auto& [key, value] : call->attributes) add_line(key + " = " + to_string(value));
  }
  for (const Result& result : node.results) add_line(type_of(result));
  if (!node.source.empty()) add_line("(" + node.source + ")");
  return text;
}

std::string style(const Node& node) {
  if (node.as<Placeholder>()) return "shape=ellipse";
  if (node.as<Constant>()) return "shape=note";
  // In the order of `FusionClass`.
  constexpr std::string_view colors[] = {"#d9f0d3", "#c2e6dd", "#d6e4f5", "#fde9bd", "#f9c9b6", "#dddddd"};
  const FusionClass fusion = fusion_class(node);
  return fmt::format("fillcolor=\"{}\", tooltip=\"{}\"", colors[static_cast<size_t>(fusion)], name_of(fusion));
}

class Drawing {
 public:
  /// Draws a graph, with the bodies of its control flow as clusters. `owner` is the id of the node whose body it is.
  void add(const Graph& graph, const std::string& owner) {
    std::unordered_map<const Node*, std::string> ids;
    const auto arrow = [&](const Tensor& from, const std::string& to) {
      const bool one_of_several = from.node().results.size() > 1;
      text += fmt::format("  {} -> {}{};\n", ids.at(&from.node()), to,
                          one_of_several ? fmt::format(" [label=\" {}\"]", from.position()) : "");
    };
    for (const Node* node : graph.nodes_with_inputs()) {
      const std::string& id = ids[node] = fmt::format("{}n{}", owner, ids.size());
      text += fmt::format("  {} [label=\"{}\", {}];\n", id, label(*node), style(*node));
      for (const Tensor& input : node->inputs) {
        if (input.defined()) arrow(input, id);
      }
      if (const Control* control = node->as<Control>()) add(*control, id);
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const std::string id = fmt::format("{}output{}", owner, i);
      text += fmt::format("  {} [label=\"{}\", shape=ellipse, peripheries=2];\n", id, dot_line(graph.output_names[i]));
      arrow(graph.outputs[i], id);
    }
  }

  std::string text;

 private:
  void add(const Control& control, const std::string& id) {
    for (size_t b = 0; b < control.bodies.size(); ++b) {
      const std::string_view role = role_of_body(control, b);
      text += fmt::format("  subgraph cluster_{}{} {{\n  label=\"{}\";\n", id, role, role);
      add(*control.bodies[b], id + std::string(role));
      text += fmt::format("  }}\n  {0}{1}output0 -> {0} [style=dashed];\n", id, role);
    }
  }
};

}  // namespace

std::string to_dot(const Graph& graph) {
  Drawing drawing;
  drawing.add(graph, "");
  return "digraph tenfold {\n"
         "  node [shape=box, style=\"filled,rounded\", fillcolor=white, fontname=\"Helvetica\", fontsize=11];\n"
         "  edge [fontname=\"Helvetica\", fontsize=9];\n" +
         drawing.text + "}\n";
}

}  // namespace tenfold
