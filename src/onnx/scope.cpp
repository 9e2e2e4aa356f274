#include "onnx/scope.h"

#include "graph/contents.h"
#include "graph/operator.h"
#include "onnx/converters.h"
#include "onnx/order.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// Of bodies and functions within one another.
constexpr int deepest_scope = 128;

std::vector<Text> names_of(const std::vector<ValueProto>& values) {
  return mapped(values, [](const ValueProto& value) { return value.name; });
}

/// The node with the attributes of the function around it in place of its references. One that the function was not
/// given is left out.
NodeProto with_attributes(NodeProto node, const std::map<Text, AttributeProto>& given) {
  for (const auto& [name, value] : std::exchange(node.attributes, {})) {
    const auto* reference = std::get_if<AttributeReference>(&value);
    if (reference == nullptr || given.contains(reference->name))
      node.attributes[name] = reference != nullptr ? given.at(reference->name) : value;
  }
  return node;
}

}  // namespace

std::span<Tensor> parts_of(Value& value) {
  if (Tensors* sequence = std::get_if<Tensors>(&value)) return *sequence;
  return {std::get_if<Tensor>(&value), std::holds_alternative<Tensor>(value) ? 1U : 0U};
}

Tensor tensor_in(const Value& value, std::string_view what) {
  if (const Tensor* tensor = std::get_if<Tensor>(&value)) return *tensor;
  fail("{} must be a tensor, not {}", what,
       std::holds_alternative<Tensors>(value) ? "a sequence" : "an empty optional");
}

Tensors tensors_in(const Values& values, std::string_view what) {
  return mapped(values, [&](const Value& value) {
    Tensor tensor = tensor_in(value, what);
    if (!tensor.defined()) fail("{} is missing", what);
    return tensor;
  });
}

Scope::Program::Program(const GraphProto& graph, std::vector<Text> wanted_)
    : wanted(std::move(wanted_)), nodes(needed_nodes(graph, wanted)) {
  if (graph.has_sparse_initializers) fail<Unsupported>("sparse initializers are not supported");
  for (const TensorProto& proto : graph.initializers) initializers[proto.name] = &proto;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Text name : reads_of(*nodes[i])) last_reader[name] = i;
  }
  for (const Text name : wanted) last_reader[name] = nodes.size();
}

Scope::Scope(Import& import, Context context, std::vector<Text> wanted)
    : import_(import),
      context_(std::move(context)),
      program_(std::make_shared<Program>(import.model.graph, std::move(wanted))) {}

Scope::Scope(const Scope& outer, std::shared_ptr<const Program> program)
    : import_(outer.import_),
      context_(outer.context_),
      program_(std::move(program)),
      outer_(&outer),
      depth_(outer.depth_ + 1),
      attributes_(outer.attributes_),
      facts_(outer.facts_) {
  if (depth_ > deepest_scope) fail<Unsupported>("bodies and functions are nested more than {} deep", deepest_scope);
}

Value Scope::value(Text name) const {
  const TensorProto* initializer = nullptr;
  for (const Scope* scope = this; scope != nullptr && initializer == nullptr; scope = scope->outer_) {
    if (const auto known = scope->values_.find(name); known != scope->values_.end()) return known->second;
    // A branch goes on with the program of the scope around it, whose inputs come before their defaults.
    const bool is_branch = scope->outer_ != nullptr && scope->outer_->program_ == scope->program_;
    if (!is_branch && scope->has_initializer(name)) initializer = scope->program_->initializers.at(name);
  }
  if (initializer == nullptr) fail("no value is named '{}'", printable(name));
  const SourceScope source("");
  Tensor& constant = import_.constants[initializer];
  if (!constant.defined()) constant = context_.weights.constant(*initializer);
  return constant;
}

Values Scope::run() {
  while (next_ < program_->nodes.size()) step();
  return mapped(program_->wanted, [&](Text name) { return value(name); });
}

Values Scope::run_body(const GraphProto& body, const Values& inputs, const Exprs& iterations) const {
  Scope inner(*this, std::make_shared<Program>(body, names_of(body.outputs)));
  inner.context_.iterations = joined(context_.iterations, iterations);
  // Before IR version 4, initializers are listed among the inputs.
  const auto names = filtered(names_of(body.inputs), [&](Text name) {
    return body.inputs.size() == inputs.size() || !inner.has_initializer(name);
  });
  if (names.size() != inputs.size()) fail("its body has {} inputs, but gets {}", names.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inner.bind(names[i], inputs[i]);
  return inner.run();
}

Values Scope::call(const FunctionProto& function, const NodeProto& node, const Values& inputs) const {
  const GraphProto& graph = function.graph;
  if (inputs.size() > graph.inputs.size())
    fail("the function has {} inputs, but gets {}", graph.inputs.size(), inputs.size());
  std::map<Text, AttributeProto> attributes = node.attributes;
  attributes.insert(function.defaults.begin(), function.defaults.end());

  Scope inner(*this, std::make_shared<Program>(graph, names_of(graph.outputs)));
  inner.outer_ = nullptr;
  inner.attributes_ = &attributes;
  inner.context_.opset = opset_of(function, context_.opset);
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    inner.bind(graph.inputs[i].name, i < inputs.size() ? inputs[i] : Tensor());
  return inner.run();
}

void Scope::step() {
  const NodeProto& node = *program_->nodes[next_++];
  const std::string description = describe(node);
  const SourceScope source(description);
  in_context(description,
             [&] { attributes_ != nullptr ? convert(with_attributes(node, *attributes_)) : convert(node); });
}

void Scope::convert(const NodeProto& node) {
  const Values inputs = mapped(node.inputs, [&](Text name) { return name.empty() ? Tensor() : value(name); });
  if (const FunctionProto* function = find_function(import_.model, node))
    return define(node, call(*function, node, inputs));

  const StructuredConversion* structured = find_structured(node, context_.opset);
  const auto as_tensor = [&](const Value& input) {
    return structured == nullptr || std::holds_alternative<Tensor>(input) ? tensor_in(input, "each input") : Tensor();
  };
  Use use(node, mapped(inputs, as_tensor), context_);
  if (structured == nullptr) {
    const Tensors results = convert_plain(node, inputs, use);
    return define(node, {results.begin(), results.end()});
  }
  structured->convert != nullptr ? define(node, structured->convert(use, inputs, *this)) : convert_if(node, use);
  use.require_all_read();
}

Tensors Scope::convert_plain(const NodeProto& node, const Values& inputs, Use& use) {
  const bool is_bare = node.domain.empty() && node.attributes.empty() && node.outputs.size() == 1;
  for (const auto& [type, same_inputs, results] : measuring_) {
    if (is_bare && type == node.type && same_inputs == inputs) return results;
  }
  Tensors results = find_converter(node, context_.opset)(use);
  use.require_all_read();
  const auto is_measured = [&](const Expr& size) { return uses_any(size, measured_by(results[0].node())); };
  if (is_bare && !results.empty() && std::ranges::any_of(results[0].shape(), is_measured))
    measuring_.emplace_back(node.type, inputs, results);
  return results;
}

void Scope::define(const NodeProto& node, const Values& results) {
  for (size_t o = 0; o < node.outputs.size(); ++o) {
    const Text name = node.outputs[o];
    if (name.empty()) continue;
    if (o >= results.size()) fail<Unsupported>("output {}, '{}', is not supported", o, printable(name));
    if (has_initializer(name) || !values_.emplace(name, results[o]).second)
      fail("the value '{}' is defined twice", printable(name));
  }
}

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  const auto found = std::ranges::find_if(model.functions, [&](const FunctionProto& function) {
    return function.name == node.type && function.domain == node.domain && function.overload == node.overload;
  });
  return found == model.functions.end() ? nullptr : &*found;
}

int64_t opset_of(const FunctionProto& function, int64_t outer) {
  return function.opsets.contains("") ? function.opsets.at("") : outer;
}

const std::vector<StructuredConversion>& structured_conversions() {
  static const auto all = joined(joined(loop_conversions(), sequence_conversions()), {{"If", 7}});
  return all;
}

const StructuredConversion* find_structured(const NodeProto& node, int64_t opset) {
  const StructuredConversion* latest = nullptr;
  for (const StructuredConversion& row : structured_conversions()) {
    if (row.type == node.type && node.domain.empty() && row.since <= opset) latest = &row;
  }
  return latest;
}

}  // namespace tenfold::onnx
