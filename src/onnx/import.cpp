#include "onnx/import.h"

#include <fmt/ranges.h>

#include <unordered_set>

#include "graph/operator.h"
#include "graph/reads.h"
#include "onnx/converters.h"
#include "onnx/inputs.h"
#include "onnx/keep_float32.h"
#include "onnx/order.h"
#include "onnx/scope.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

int64_t default_opset(const ModelProto& model) {
  return model.opsets.contains("") ? model.opsets.at("") : newest_opset;
}

/// The operators and the opsets in a model, its bodies and the functions that those use.
class Survey {
 public:
  explicit Survey(const ModelProto& model) {
    std::set<const FunctionProto*> seen;
    for (std::vector pending = {std::pair(&model.graph, default_opset(model))}; !pending.empty();) {
      const auto [graph, opset] = pending.back();
      pending.pop_back();
      opsets.insert(opset);
      const int64_t nearest = std::max(opset, oldest_opset);
      for (const NodeProto& node : graph->nodes) {
        for (const GraphProto* body : bodies_of(node)) pending.emplace_back(body, opset);
        if (const FunctionProto* function = find_function(model, node)) {
          if (seen.insert(function).second) pending.emplace_back(&function->graph, opset_of(*function, opset));
        } else if (find_structured(node, nearest) == nullptr && !find_converter(node, nearest)) {
          lacking.insert(printable(qualified_type(node)));
        }
      }
    }
  }

  std::set<int64_t> opsets;
  std::set<std::string> lacking;
};

void require_supported(const ModelProto& model) {
  const Survey survey(model);
  for (const int64_t opset : survey.opsets) {
    if (opset < oldest_opset || opset > newest_opset)
      fail<Unsupported>("opset {} is not supported, only {} to {}", opset, oldest_opset, newest_opset);
  }
  // All of ONNX Runtime's own operators have one version.
  if (const auto own = model.opsets.find("com.microsoft"); own != model.opsets.end() && own->second != 1)
    fail<Unsupported>("opset {} of com.microsoft is not supported, only 1", own->second);
  if (!survey.lacking.empty())
    fail<Unsupported>("the model has operators that are not supported: {}", fmt::join(survey.lacking, ", "));
}

/// One conversion of a whole model.
class Importer {
 public:
  Importer(const ModelProto& model, Weights& weights, const ImportOptions& options)
      : options_(options),
        import_{model},
        scope_(import_, {default_opset(model), weights, elements_, baked_in_, lacking_}, wanted()) {}

  /// The initializers named in `overridable` become optional inputs, and the others constants. The inputs in `fixed`
  /// have those values.
  Graph convert(const std::set<Text>& overridable, const Feed& fixed) {
    const RequirementScope found;
    inputs_ = declare_inputs(import_.model.graph, scope_, overridable, fixed, options_);
    const Values values = scope_.run();
    Tensors outputs;
    std::vector<std::string> names;
    for (size_t o = 0; const Text name : wanted()) {
      const Value& value = values[o++];
      const Tensors* sequence = std::get_if<Tensors>(&value);
      if (std::holds_alternative<Tensor>(value)) {
        outputs.push_back(tensors_in({value}, "an output")[0]);
        names.emplace_back(name);
        continue;
      }
      if (options_.caller == nullptr)
        fail<Unsupported>("output '{}': {}s are not supported here", printable(name),
                          sequence ? "sequence" : "optional value");
      options_.caller->output_length(std::string(name), sequence ? std::ssize(*sequence) : -1);
      for (size_t e = 0; sequence != nullptr && e < sequence->size(); ++e) {
        outputs.push_back((*sequence)[e]);
        names.push_back(element_name(name, e));
      }
    }
    return {inputs_, outputs, names, found.requirements, found.measures};
  }

  /// Those of `candidates` whose values `convert` used for no shape or attribute.
  std::set<Text> not_baked_in(std::set<Text> candidates) const {
    const std::vector<const Node*> needed = nodes_between({}, baked_in_);
    const std::unordered_set<const Node*> baked(needed.begin(), needed.end());
    for (const auto& [initializer, constant] : import_.constants) {
      if (constant.defined() && baked.contains(&constant.node())) candidates.erase(initializer->name);
    }
    return candidates;
  }

  /// After `convert` has failed for want of values: the inputs that they follow from, if those may all be small.
  Tensors deciding_inputs() const {
    Tensors found;
    for (const Node* node : nodes_between({}, lacking_)) {
      const Tensor tensor = node->output();
      if (!node->as<Placeholder>()) continue;
      if (!contains(inputs_, tensor) || tensor.size()->low > Elements::limit ||
          (tensor.rank() > 1 && !tensor.size().as_int()))
        return {};
      found.push_back(tensor);
    }
    return found;
  }

 private:
  std::vector<Text> wanted() const {
    auto names = mapped(import_.model.graph.outputs, [](const ValueProto& output) { return output.name; });
    for (const Text name : options_.outputs) add_unique(names, name);
    if (names.empty()) fail("the model has no outputs");
    return names;
  }

  const ImportOptions& options_;
  Import import_;
  Elements elements_;
  Tensors baked_in_, lacking_, inputs_;
  Scope scope_;
};

/// From IR version 4 on, an initializer that is also an input is only its default.
std::set<Text> inputs_with_defaults(const ModelProto& model) {
  std::set<Text> inputs, both;
  for (const ValueProto& input : model.graph.inputs) inputs.insert(input.name);
  for (const TensorProto& initializer : model.graph.initializers) {
    if (model.ir_version >= 4 && inputs.contains(initializer.name)) both.insert(initializer.name);
  }
  return both;
}

void introduce(const ModelProto& model, Caller& caller) {
  const std::set<Text> defaults = inputs_with_defaults(model);
  for (const ValueProto& input : model.graph.inputs) {
    const bool is_stored = std::ranges::count(model.graph.initializers, input.name, &TensorProto::name) > 0;
    if (!is_stored || defaults.contains(input.name)) caller.declare(is_stored ? "optional input" : "input", input);
  }
  for (const ValueProto& output : model.graph.outputs) caller.declare("output", output);
}

Graph import_model(const ModelProto& model, Weights weights, const ImportOptions& options) {
  require_supported(model);
  if (options.caller != nullptr) introduce(model, *options.caller);
  const TrustedScope converters_read_in_bounds;
  // Each round either succeeds, or finds inputs whose values it needs.
  for (Feed fixed;;) {
    // Defaults that decide a shape or an attribute have to stay constants. The first conversion finds them.
    Importer all_constant(model, weights, options);
    Graph graph;
    try {
      graph = all_constant.convert({}, fixed);
    } catch (const Unsupported&) {
      const Tensors deciding = all_constant.deciding_inputs();
      if (deciding.empty() || options.caller == nullptr) throw;
      for (const Tensor& input : deciding) fixed[input.name()] = options.caller->value(input);
      continue;
    }
    const std::set<Text> overridable = all_constant.not_baked_in(inputs_with_defaults(model));
    return keep_float32(overridable.empty() ? graph : Importer(model, weights, options).convert(overridable, fixed));
  }
}

std::string quoted(const std::string& path) { return fmt::format("'{}'", printable(path)); }

}  // namespace
}  // namespace tenfold::onnx

namespace tenfold {

Graph import_onnx(const std::string& path, const ImportOptions& options) {
  const MappedFile file = map_file(path);
  return onnx::import_model(onnx::read_model(file.text(), onnx::quoted(path)), {file.data, path}, options);
}

Graph import_onnx(Bytes data, size_t size, const ImportOptions& options) {
  const onnx::ModelProto model = onnx::read_model({reinterpret_cast<const char*>(data.get()), size}, "the model");
  return onnx::import_model(model, {std::move(data), {}}, options);
}

std::vector<std::string> unsupported_operators(const std::string& path) {
  const MappedFile file = map_file(path);
  const onnx::Survey survey(onnx::read_model(file.text(), onnx::quoted(path)));
  return {survey.lacking.begin(), survey.lacking.end()};
}

}  // namespace tenfold
