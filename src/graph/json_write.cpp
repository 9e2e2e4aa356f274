// Writes a graph as JSON.
//
// Canonical forms order their terms by the age of variables and tensors. So these are written oldest first, and a
// graph that is read back has the very same expressions.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "expr/walk.h"
#include "graph/base64.h"
#include "graph/contents.h"
#include "graph/host_array.h"
#include "graph/json.h"
#include "graph/json_names.h"
#include "graph/operator.h"
#include "graph/print.h"
#include "runtime/float_mode.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

using Json = nlohmann::ordered_json;

Json real(double value) {
  return std::isfinite(value) ? Json(value) : Json(std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

std::string compact(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

class Writer {
 public:
  /// `nodes` are all that will be written.
  Writer(const std::vector<const Node*>& nodes, const JsonSummary& summary) : summary_(summary) {
    Exprs roots;
    for (const Node* node : nodes) {
      roots = joined(std::move(roots), expressions_of(node->kind));
      for (const Result& result : node->results) roots = joined(std::move(roots), result.shape);
    }
    unwritten_ = find_all(roots, Op::Var);
    std::ranges::sort(unwritten_, std::greater(), [](const Expr& variable) { return variable->integer; });
  }

  Json write(const Node& node) {
    Json json = {{"kind", node.as<Call>() ? "call" : op_name(node)}};
    if (const Call* call = node.as<Call>()) json["op"] = call->op->name;
    if (!node.source.empty()) json["source"] = node.source;
    if (!node.inputs.empty()) json["inputs"] = write(node.inputs);
    if (node.as<Call>()) {
      for (const Expr& symbol : measured_by(node)) json["symbols"].push_back(name(symbol));
    }
    for (; !unwritten_.empty() && std::cmp_less(unwritten_.back()->integer, node.results[0].serial);
         unwritten_.pop_back()) {
      write(unwritten_.back());
    }
    json.update(match(node.kind, [&](const auto& kind) { return fields(kind, node); }));
    if (node.pin && summary_.pin) json["pin"] = summary_.pin(node, [&](const Expr& e) { return compact(write(e)); });
    json = with_definitions(std::move(json));
    for (const Tensor& t : node.outputs()) {
      json["results"].push_back({{"id", name(t.array())}, {"name", t.name()}, {"type", type_of(*t.array())}});
    }
    if (!node.requirements.empty()) json["requirements"] = write(node.requirements);
    return json;
  }

  Json write(const Requirement& r) {
    return with_definitions({{"condition", write(r.condition)}, {"message", r.message}, {"details", write(r.details)}});
  }

  Json write(const Tensor& tensor) { return tensor.defined() ? write(tensor.array()) : Json(); }

  template <class T>
  Json write(const std::vector<T>& list) {
    return mapped(list, [&](const T& item) { return write(item); });
  }

 private:
  std::string name(const Expr& e) { return expressions_[e] = fmt::format("e{}", expressions_.size()); }
  std::string name(const ArrayRef& array) { return arrays_[array] = fmt::format("t{}", arrays_.size()); }

  /// Adds the definitions that writing `json` has called for.
  Json with_definitions(Json json) {
    if (!definitions_.empty()) json["definitions"] = std::exchange(definitions_, {});
    return json;
  }

  template <class T>
  Json define(const T& thing, const Json& fields) {
    definitions_.push_back({{"id", name(thing)}});
    definitions_.back().update(fields);
    return definitions_.back()["id"];
  }

  /// An array that no node has given is a loop program's own.
  Json write(const ArrayRef& array) {
    if (const auto known = arrays_.find(array); known != arrays_.end()) return known->second;
    return define(
        array,
        {{"op", "array"}, {"name", array->name}, {"dtype", name_of(array->dtype)}, {"shape", write(array->shape)}});
  }

  Json write(const Expr& e) {
    if (!e.defined()) return {};
    if (e.op() == Op::Const && e.dtype() == DType::Int64) return e->integer;
    if (const auto known = expressions_.find(e); known != expressions_.end()) return known->second;
    if (e.op() == Op::Var) {
      if (e.extent().defined()) return define(e, {{"op", "axis"}, {"name", e->text}, {"extent", write(e.extent())}});
      if (e->estimate > 0) return define(e, {{"op", "dim"}, {"name", e->text}, {"estimate", e->estimate}});
    }
    Json json = {{"op", name_of(e.op())}, {"dtype", name_of(e.dtype())}};
    if (e.op() == Op::Const) json["value"] = is_float(e.dtype()) ? real(e->real) : Json(e->integer);
    if (e.op() == Op::Var) json["name"] = e->text;
    if (e.op() == Op::Load) json["array"] = write(e->array);
    if (e.op() == Op::Check) json["message"] = e->text;
    if (e.op() != Op::Const && e.op() != Op::Var) json["args"] = write(e->args);
    return define(e, json);
  }

  Json write(const Attribute& attribute) {
    const Json value = match(
        attribute, [](const auto& plain) { return Json(plain); }, [](double x) { return real(x); },
        [](const std::vector<double>& list) { return Json(mapped(list, real)); },
        [](DType dtype) { return Json(name_of(dtype)); }, [&](const Expr& e) { return write(e); },
        [&](const Exprs& list) { return write(list); });
    return {{attribute_type_names[attribute.index()], value}};
  }

  Json write(const Statement& s) {
    return match(s->kind(), [&](const auto& kind) { return fields(kind); });
  }

  // clang-format off
  Json fields(const For& s) {
    return {{"kind", "for"}, {"var", write(s.var)}, {"extent", write(s.extent)},
            {"mode", loop_kind_names[static_cast<size_t>(s.kind)]}, {"body", write(s.body)}};
  }
  Json fields(const If& s) {
    return {{"kind", "if"}, {"condition", write(s.condition)}, {"then", write(s.then)}, {"else", write(s.otherwise)}};
  }
  Json fields(const Let& s) { return {{"kind", "let"}, {"var", write(s.var)}, {"value", write(s.value)}}; }
  Json fields(const Store& s) {
    return {{"kind", "store"}, {"array", write(s.array)}, {"index", write(s.index)}, {"value", write(s.value)}};
  }
  Json fields(const Assert& s) {
    return {{"kind", "assert"}, {"condition", write(s.condition)}, {"message", s.message},
            {"details", write(s.details)}};
  }
  Json fields(const Prefetch& s) { return {{"kind", "prefetch"}, {"array", write(s.array)}, {"index", write(s.index)}}; }
  Json fields(const Allocate& s) {
    return {{"kind", "allocate"}, {"array", write(s.array)}, {"memory", memory_names.at(static_cast<size_t>(s.memory))}};
  }
  static Json fields(const Break&) { fail("a loop program cannot leave a loop early"); }
  static Json fields(const OfThreads auto&) { fail("a loop program cannot wait for other threads"); }
  static Json fields(const Launch&) { fail("a loop program cannot launch kernels"); }
  // clang-format on

  Json fields(const Placeholder& input, const Node& node) {
    const Result& result = node.results[0];
    return {{"dtype", name_of(result.dtype)}, {"shape", write(result.shape)}, {"default", write(input.fallback)}};
  }

  Json fields(const Constant&, const Node& node) const {
    const HostArray array = HostArray::of_constant(node.output());
    const std::span bytes(array.data.get(), array.bytes());
    const std::string data = summary_.elements ? summary_.elements(bytes) : to_base64(bytes);
    return {{"dtype", name_of(array.dtype)}, {"shape", array.shape}, {"data", data}};
  }

  Json fields(const Compute& c, const Node&) {
    Json json = {{"axes", write(c.axes)}, {"values", write(c.values)}};
    if (!c.reducer) return json;
    const Reducer& r = *c.reducer;
    json["reduction"] = {{"axes", write(c.reduce_axes)}, {"where", write(c.where)}, {"init", write(c.init)},
                         {"left", write(r.left)},        {"right", write(r.right)}, {"combined", write(r.combined)},
                         {"identity", write(r.identity)}};
    return json;
  }

  Json fields(const Scatter& s, const Node&) {
    return {{"data", write(s.data)},
            {"axes", write(s.axes)},
            {"index", write(s.index)},
            {"previous", write(s.previous)},
            {"combined", write(s.combined)}};
  }

  Json fields(const Extern& e, const Node&) { return {{"outputs", write(e.outputs)}, {"body", write(e.body)}}; }
  Json fields(const Measure& m, const Node&) { return {{"symbol", write(m.symbol)}}; }

  Json fields(const Control& c, const Node& node) {
    const auto body = [&](const std::shared_ptr<const Graph>& graph) {
      return Json{{"inputs", write(graph->inputs)},
                  {"outputs", write(graph->outputs)},
                  {"measures", write(graph->measures)},
                  {"requirements", write(graph->requirements)}};
    };
    Json json = {{c.is_loop() ? "count" : "condition", write(c.selector)},
                 {"shapes", mapped(node.results, [&](const Result& r) { return write(r.shape); })},
                 {"measured", write(c.measured)}};
    if (c.is_loop())
      json.update({{"iteration", write(c.iteration)}, {"states", c.states}, {"completed", write(c.completed)}});
    json = with_definitions(std::move(json));  // The bodies' requirements have their own.
    json["bodies"] = mapped(c.bodies, body);
    return json;
  }

  Json fields(const Call& call, const Node&) {
    Json attributes = Json::object();
    for (const auto& [key, value] : call.attributes) attributes[key] = write(value);
    return {{"attributes", attributes}};
  }

  const JsonSummary& summary_;
  std::unordered_map<Expr, std::string> expressions_;
  std::unordered_map<ArrayRef, std::string> arrays_;
  Exprs unwritten_;  ///< Variables, the oldest last.
  Json definitions_;
};

/// Adds the nodes of a graph, of its defaults and of the bodies within it.
void collect(const Graph& graph, std::vector<const Node*>& nodes) {
  for (const Node* node : graph.nodes_with_inputs()) {
    nodes.push_back(node);
    const Placeholder* input = node->as<Placeholder>();
    if (input != nullptr && input->fallback.defined()) nodes.push_back(&input->fallback.node());
    if (!node->as<Control>()) continue;
    for (const auto& body : node->as<Control>()->bodies) collect(*body, nodes);
  }
}

}  // namespace

std::string to_json(const Graph& graph, const JsonSummary& summary) {
  const runtime::DefaultFloatMode float_mode;
  std::vector<const Node*> nodes;
  collect(graph, nodes);
  std::ranges::sort(nodes, {}, [](const Node* node) { return node->results[0].serial; });
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());

  // A line for each node keeps the text both small and fit for `diff`.
  Writer writer(nodes, summary);
  std::string text =
      fmt::format("{{\"format\":\"{}\",\"version\":{},\n\"nodes\":[", graph_format_name, graph_format_version);
  for (const Node* node : nodes) text.append(node == nodes[0] ? "\n" : ",\n").append(compact(writer.write(*node)));
  Json outputs = Json::array();
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    outputs.push_back({{"name", graph.output_names[i]}, {"tensor", writer.write(graph.outputs[i])}});
  }
  text += fmt::format("\n],\n\"inputs\":{},\n\"outputs\":{},\n\"measures\":{},\n\"requirements\":{}}}\n",
                      compact(writer.write(graph.inputs)), compact(outputs), compact(writer.write(graph.measures)),
                      compact(writer.write(graph.requirements)));
  return text;
}

}  // namespace tenfold
