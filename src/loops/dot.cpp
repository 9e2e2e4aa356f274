#include "loops/dot.h"

#include <fmt/format.h>

#include "loops/print.h"

namespace tenfold {
namespace {

constexpr size_t longest_statement = 90;

class Drawing {
 public:
  Drawing(const Program& program, const std::vector<StepSpec>& steps) : fused_(program.kernels.size()) {
    for_each_statement(program.body, [&](const Statement& s) {
      const Launch* launch = as<Launch>(s);
      if (launch != nullptr && fused_[launch->kernel].empty()) fused_[launch->kernel] = steps.at(launch->step).name;
    });
    headline_ = headline_printer(program);
    cluster("main", "main", "#f3f3f3", program.body, 1);
    for (size_t k = 0; k < program.kernels.size(); ++k) {
      const Kernel& kernel = program.kernels[k];
      headline_ = headline_printer(program);
      const std::string title = dot_line("kernel " + kernel.name) + "\\l" + dot_line("computes " + fused_[k]);
      kernel_starts_.push_back(cluster(fmt::format("kernel{}", k), title, "#fde9bd", kernel.body, 1).first);
    }
    for (const auto& [from, kernel] : launches_) {
      text += fmt::format("  {} -> {} [lhead=cluster_kernel{}, style=dashed];\n", from, kernel_starts_[kernel], kernel);
    }
  }

  std::string text;

 private:
  /// The nodes at which control enters and leaves something, and its cluster if it is one.
  struct Ends {
    std::string first, last, cluster;
  };

  void line(int depth, const std::string& content) { text += fmt::format("{:{}}{}\n", "", 2 * depth, content); }

  /// Graphviz drops a cluster that has no node, so an empty body gets one.
  Ends cluster(const std::string& id, const std::string& title, std::string_view color, const Block& body, int depth) {
    line(depth, fmt::format("subgraph cluster_{} {{", id));
    line(depth + 1, fmt::format("label=\"{}\\l\"; fillcolor=\"{}\";", title, color));
    Ends whole{id + "_empty", id + "_empty", "cluster_" + id}, previous;
    if (body.empty()) line(depth + 1, whole.first + " [label=\"nothing\", style=dotted];");
    for (const Statement& s : body) {
      for (const Ends& part : draw(s, depth + 1)) {
        previous.first.empty() ? void(whole.first = part.first) : arrow(previous, part, depth + 1);
        whole.last = part.last;
        previous = part;
      }
    }
    line(depth, "}");
    return whole;
  }

  void arrow(const Ends& from, const Ends& to, int depth) {
    const char* style = to.cluster.ends_with("_else") ? "invis" : "solid";  // That only puts it below the other side.
    line(depth, fmt::format("{} -> {} [ltail=\"{}\", lhead=\"{}\", style={}];", from.last, to.first, from.cluster,
                            to.cluster, style));
  }

  std::vector<Ends> draw(const Statement& s, int depth) {
    const std::string id = fmt::format("s{}", count_++);
    const std::string label = id + "  " + dot_line(headline_(s), longest_statement);
    if (const auto* loop = as<For>(s)) {
      // In the order of `LoopKind`.
      constexpr std::string_view colors[] = {"#ffffff", "#f9c9b6", "#d9f0d3", "#d6e4f5", "#f9c9b6", "#fde3c8"};
      return {cluster(id, label, colors[static_cast<size_t>(loop->kind)], loop->body, depth)};
    }
    if (const auto* branch = as<If>(s)) {
      std::vector<Ends> sides = {cluster(id, label, "#fffbe0", branch->then, depth)};
      if (!branch->otherwise.empty())
        sides.push_back(cluster(id + "_else", id + "  else:", "#fffbe0", branch->otherwise, depth));
      return sides;
    }
    if (const auto* launch = as<Launch>(s)) launches_.emplace_back(id, launch->kernel);
    line(depth, fmt::format("{} [label=\"{}\"];", id, label));
    return {{id, id, ""}};
  }

  std::function<std::string(const Statement&)> headline_;
  std::vector<std::string> fused_, kernel_starts_;
  std::vector<std::pair<std::string, int>> launches_;
  int count_ = 0;
};

}  // namespace

std::string dot_line(std::string_view text, size_t longest) {
  // In a label, a backslash starts an escape and an ampersand an entity.
  const auto continues_character = [&](size_t i) { return (text[i] & 0xc0) == 0x80; };
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i >= longest && !continues_character(i)) return result + "...";
    const char c = text[i];
    if (c == '"' || c == '\\') result += '\\';
    result += c == '&' ? "&amp;" : std::string(1, static_cast<unsigned char>(c) < ' ' ? ' ' : c);
  }
  return result;
}

std::string to_dot(const Program& program, const std::vector<StepSpec>& steps) {
  return "digraph tenfold {\n"
         "  graph [compound=true, labeljust=l, ranksep=0.25, style=\"filled,rounded\", fontname=\"Helvetica\", "
         "fontsize=11];\n"
         "  node [shape=box, style=filled, fillcolor=white, height=0.3, fontname=\"Helvetica\", fontsize=11];\n"
         "  edge [arrowsize=0.6];\n" +
         Drawing(program, steps).text + "}\n";
}

}  // namespace tenfold
