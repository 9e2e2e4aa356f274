#include "onnx/import.h"

#include <fmt/ranges.h>

#include <unordered_set>

#include "expr/print.h"
#include "graph/formula.h"
#include "graph/operator.h"
#include "graph/reads.h"
#include "onnx/converters.h"
#include "onnx/dimensions.h"
#include "onnx/order.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

int64_t default_opset(const ModelProto& model) {
  return model.opsets.contains("") ? model.opsets.at("") : newest_opset;
}

std::vector<std::string> lacking_operators(const ModelProto& model) {
  const int64_t opset = std::max(default_opset(model), oldest_opset);
  std::set<std::string> lacking;
  for (const NodeProto& node : model.graph.nodes) {
    if (!find_converter(node, opset)) lacking.insert(printable(qualified_type(node)));
  }
  return {lacking.begin(), lacking.end()};
}

void require_supported(const ModelProto& model) {
  const int64_t opset = default_opset(model);
  if (opset < oldest_opset || opset > newest_opset) {
    fail<Unsupported>("opset {} is not supported, only {} to {}", opset, oldest_opset, newest_opset);
  }
  if (const auto lacking = lacking_operators(model); !lacking.empty()) {
    fail<Unsupported>("the model has operators that are not supported: {}", fmt::join(lacking, ", "));
  }
  if (model.graph.has_sparse_initializers) fail<Unsupported>("sparse initializers are not supported");
}

/// One conversion of a whole model.
class Importer {
 public:
  Importer(const ModelProto& model, Weights& weights) : model_(model), context_{default_opset(model), weights} {
    for (const TensorProto& proto : model.graph.initializers) initializers_[proto.name] = &proto;
  }

  /// The initializers named in `overridable` become optional inputs, and the others constants.
  Graph convert(const ImportOptions& options, const std::set<Text>& overridable) {
    const RequirementScope scope;
    const Dimensions dimensions(model_.graph.inputs, options.dims);
    Tensors inputs;
    for (const ValueProto& input : model_.graph.inputs) {
      if (initializers_.contains(input.name) && !overridable.contains(input.name)) continue;
      inputs.push_back(
          in_context(fmt::format("input '{}'", printable(input.name)), [&] { return declare(input, dimensions); }));
      values_[input.name] = inputs.back();
    }

    auto names = mapped(model_.graph.outputs, [](const ValueProto& output) { return std::string(output.name); });
    for (const std::string& name : options.outputs) add_unique(names, name);
    if (names.empty()) fail("the model has no outputs");
    for (const NodeProto* node : needed_nodes(model_.graph, names)) {
      const SourceScope source(describe(*node));
      in_context(SourceScope::current(), [&] { convert(*node); });
    }
    return {inputs, mapped(names, [&](const std::string& name) { return value(name); }), names, scope.requirements,
            scope.measures};
  }

  /// Those of `candidates` whose values `convert` used for no shape or attribute.
  std::set<Text> not_baked_in(std::set<Text> candidates) const {
    const std::vector<const Node*> needed = nodes_between({}, context_.baked_in);
    const std::unordered_set<const Node*> baked(needed.begin(), needed.end());
    std::erase_if(candidates,
                  [&](Text name) { return values_.contains(name) && baked.contains(&values_.at(name).node()); });
    return candidates;
  }

 private:
  Tensor declare(const ValueProto& input, const Dimensions& dimensions) {
    const Tensor fallback = initializers_.contains(input.name) ? value(input.name) : Tensor();
    if (fallback.defined() && !input.shape) {
      return placeholder(fallback.shape(), fallback.dtype(), std::string(input.name), fallback);
    }
    if (input.kind != "tensor") fail<Unsupported>("{}s are not supported", input.kind);
    const DType dtype = element_type(input.type);
    if (!input.shape) fail<Unsupported>("it has no shape, and its rank must be known");
    const Shape& shape = dimensions.shape(input);
    if (fallback.defined()) require_fit(fallback, dtype, shape);
    return placeholder(shape, dtype, std::string(input.name), fallback);
  }

  static void require_fit(const Tensor& fallback, DType dtype, const Shape& shape) {
    const auto fits = [](const Expr& declared, const Expr& size) { return !declared.as_int() || declared == size; };
    if (fallback.dtype() == dtype && std::ranges::equal(shape, fallback.shape(), fits)) return;
    fail("it is {} {}, but its initializer is {} {}", dtype, to_string(shape), fallback.dtype(),
         to_string(fallback.shape()));
  }

  void convert(const NodeProto& node) {
    Use use(node, mapped(node.inputs, [&](Text name) { return name.empty() ? Tensor() : value(name); }), context_);
    const Tensors results = find_converter(node, context_.opset)(use);
    use.require_all_read();
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      const Text name = node.outputs[o];
      if (name.empty()) continue;
      if (o >= results.size()) fail<Unsupported>("output {}, '{}', is not supported", o, printable(name));
      if (initializers_.contains(name) || !values_.emplace(name, results[o]).second) {
        fail("the value '{}' is defined twice", printable(name));
      }
    }
  }

  Tensor value(Text name) {
    if (const auto known = values_.find(name); known != values_.end()) return known->second;
    const auto initializer = initializers_.find(name);
    if (initializer == initializers_.end()) fail("no value is named '{}'", printable(name));
    const SourceScope source("");
    return values_[initializer->first] = context_.weights.constant(*initializer->second);
  }

  const ModelProto& model_;
  Context context_;
  std::unordered_map<Text, const TensorProto*> initializers_;
  std::unordered_map<Text, Tensor> values_;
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

Graph import_model(const ModelProto& model, Weights weights, const ImportOptions& options) {
  require_supported(model);
  const TrustedScope converters_read_in_bounds;
  // Defaults that decide a shape or an attribute have to stay constants. The first conversion finds them.
  Importer all_constant(model, weights);
  Graph graph = all_constant.convert(options, {});
  const std::set<Text> overridable = all_constant.not_baked_in(inputs_with_defaults(model));
  return overridable.empty() ? graph : Importer(model, weights).convert(options, overridable);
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
  return onnx::lacking_operators(onnx::read_model(file.text(), onnx::quoted(path)));
}

}  // namespace tenfold
