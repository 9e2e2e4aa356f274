#include "graph/print.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "expr/walk.h"
#include "graph/host_array.h"
#include "loops/print.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

/// A constant with at most this many elements shows them.
constexpr int64_t longest_shown = 8;

/// In quotes unless it reads as one word.
std::string word(const std::string& name) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) || contains(std::string_view("_./:"), c); };
  const bool is_word =
      !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) && std::ranges::all_of(name, plain);
  return is_word ? name : fmt::format("{:?}", name);
}

/// Hands out "x", "x_1", "x_2", ...
class Names {
 public:
  explicit Names(const Names* outer = nullptr) : outer_(outer) {}

  const std::string& of(const void* thing, const std::string& wish) {
    const auto [entry, added] = names_.try_emplace(thing, wish);
    if (added) {
      while (is_taken(entry->second)) entry->second = fmt::format("{}_{}", wish, ++suffixes_[wish]);
      taken_.insert(entry->second);
    }
    return entry->second;
  }

 private:
  bool is_taken(const std::string& name) const { return taken_.contains(name) || (outer_ && outer_->is_taken(name)); }

  const Names* outer_;
  std::unordered_map<const void*, std::string> names_;
  std::unordered_map<std::string, int> suffixes_;
  std::unordered_set<std::string> taken_;
};

class Printer {
 public:
  void print(const Graph& graph) {
    for (const Expr& symbol : graph.symbols()) variable_name(symbol);
    for (const Node* node : graph.nodes_with_inputs()) print(*node);
    print(graph.requirements);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      text_ += fmt::format("output {} = {}\n", word(graph.output_names[i]), name(graph.outputs[i].array()));
    }
  }

  std::string text() const { return text_; }

 private:
  std::string name(const ArrayRef& array) { return array ? word(global_.of(array.get(), array->name)) : "none"; }

  /// Dimensions are named for the whole graph, and other variables within their node.
  std::string variable_name(const Expr& e) {
    return e.op() == Op::Var ? word((e->estimate > 0 ? global_ : local_).of(e.get(), e->text)) : "";
  }

  std::string show(const Expr& e) const { return to_string(e, naming_); }
  std::string show(const Exprs& list) const { return to_string(list, naming_); }
  std::string tuple(const Exprs& list) const { return list.size() == 1 ? show(list[0]) : show(list); }

  std::string over(const Exprs& axes, bool with_extents) const {
    const auto one = [&](const Expr& axis) { return show(axis) + (with_extents ? " < " + show(axis.extent()) : ""); };
    return fmt::format("{}", fmt::join(mapped(axes, one), ", "));
  }

  std::string reducer_name(const Reducer& r) const {
    if (is_sum(r)) return "sum";
    const Expr& combined = r.combined[0];
    if (r.combined.size() == 1 && combined->args == joined(r.left, r.right)) {
      if (combined.op() == Op::Mul) return "prod";
      if (combined.op() == Op::Min || combined.op() == Op::Max) return std::string(name_of(combined.op()));
    }
    const std::string left = tuple(r.left), right = tuple(r.right);
    return fmt::format("reducer({}, {} -> {}; identity {})", left, right, tuple(r.combined), tuple(r.identity));
  }

  std::string formula(const Compute& c) const {
    std::string text = "compute(" + over(c.axes, false) + ") ";
    if (!c.reducer) return text + tuple(c.values);
    const std::string axes = over(c.reduce_axes, true);
    text += reducer_name(*c.reducer) + "(";
    text += tuple(c.values) + (axes.empty() ? "" : " for " + axes);
    if (!proven(c.where)) text += " if " + show(c.where);
    if (!c.init.empty()) text += "; init " + tuple(c.init);
    return text + ")";
  }

  std::string definition(const Node& node) {
    const auto inputs = mapped(node.inputs, [&](const Tensor& input) { return name(input.array()); });
    return match(
        node.kind,
        [](const Placeholder& p) -> std::string { return p.fallback.defined() ? "input or default" : "input"; },
        [&](const Constant&) -> std::string {
          const HostArray array = HostArray::of_constant(node.output());
          if (array.size() > longest_shown) return "constant";
          Exprs elements;
          for (int64_t i = 0; i < array.size(); ++i) elements.push_back(constant(array.at(i)));
          return "constant " + show(elements);
        },
        [&](const Compute& c) { return formula(c); },
        [&](const Scatter& s) {
          const std::string axes = over(s.axes, true), index = show(s.index);
          return fmt::format("scatter({}) {}{} = {}", axes, name(s.data.array()), index, show(s.combined));
        },
        [&](const Extern& e) {
          const auto outputs = mapped(e.outputs, [&](const ArrayRef& output) { return name(output); });
          return fmt::format("extern({}) writing {}", fmt::join(inputs, ", "), fmt::join(outputs, ", "));
        },
        [&](const Measure& m) {
          return fmt::format("measure {} = {}", show(m.symbol), inputs.empty() ? "random bits" : inputs[0]);
        },
        [&](const Control& c) {
          if (!c.is_loop()) return fmt::format("if({}) {}", fmt::join(inputs, ", "), show(c.selector));
          const auto end_of_states = inputs.begin() + c.states;
          return fmt::format("loop({}; {}) {} < {}{}", fmt::join(inputs.begin(), end_of_states, ", "),
                             fmt::join(end_of_states, inputs.end(), ", "), show(c.iteration), show(c.selector),
                             c.completed.defined() ? " while the first state holds" : "");
        },
        [&](const Call& call) {
          std::vector<std::string> arguments = inputs;
          for (const auto& [key, value] : call.attributes) arguments.push_back(key + "=" + to_string(value, naming_));
          return fmt::format("{}({})", word(op_name(node)), fmt::join(arguments, ", "));
        });
  }

  void print(const std::vector<Requirement>& requirements) {
    for (const Requirement& requirement : requirements) text_ += "require " + show(requirement.condition) + "\n";
  }

  /// Indented, and with this graph's names for its arrays.
  void print(const Block& body) {
    std::unordered_map<ArrayRef, ArrayRef> renamed;
    const auto on_array = [&](const ArrayRef& array) {
      return renamed.try_emplace(array, make_array(name(array), array->dtype, array->shape)).first->second;
    };
    Rewriter on_loads([&](const Expr& e) { return e.op() == Op::Load ? load(on_array(e->array), e->args) : e; });
    indent(to_string(rewrite_expressions(body, std::ref(on_loads), on_array)));
  }

  void print(const Control& control) {
    for (size_t b = 0; b < control.bodies.size(); ++b) {
      const std::string before = std::exchange(text_, {});
      print(*control.bodies[b]);
      indent(std::exchange(text_, fmt::format("{}{}:\n", before, role_of_body(control, b))));
    }
  }

  void indent(const std::string& lines) {
    for (const char c : lines) {
      if (text_.back() == '\n') text_ += "  ";
      text_ += c;
    }
  }

  void print(const Node& node) {
    local_ = Names(&global_);
    for (const Expr& symbol : measured_by(node)) variable_name(symbol);
    const auto declared = mapped(node.outputs(), [&](const Tensor& t) {
      const std::string own = name(t.array());
      return own + ": " + type_of(*t.array(), naming_);
    });
    print(node.requirements);
    text_ += fmt::format("{} = {}", fmt::join(declared, ", "), definition(node));
    text_ += node.source.empty() ? "\n" : "  # " + word(node.source) + "\n";
    if (const Extern* program = node.as<Extern>()) print(program->body);
    if (const Control* control = node.as<Control>()) print(*control);
  }

  Names global_, local_;
  const Naming naming_ = {[this](const Expr& e) { return variable_name(e); },
                          [this](const ArrayRef& array) { return name(array); }};
  std::string text_;
};

}  // namespace

std::string to_string(const Graph& graph) {
  Printer printer;
  printer.print(graph);
  return printer.text();
}

std::string_view role_of_body(const Control& control, size_t number) {
  return control.is_loop() ? "body" : number == 0 ? "then" : "else";
}

std::string to_string(const Attribute& attribute, const Naming& naming) {
  return match(
      attribute, [](const auto& plain) { return fmt::format("{}", plain); },
      [](const std::string& text) { return fmt::format("{:?}", text); },
      [&](const Expr& e) { return to_string(e, naming); }, [&](const Exprs& list) { return to_string(list, naming); });
}

std::string type_of(const Array& array, const Naming& naming) {
  return fmt::format("{}{}", array.dtype, to_string(array.shape, naming));
}

}  // namespace tenfold
