#include "onnx/inputs.h"

#include <list>

#include "expr/print.h"
#include "graph/formula.h"
#include "onnx/dimensions.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// Finds the tensors that stand for inputs, asking the caller what the file leaves open.
class Flattener {
 public:
  explicit Flattener(Caller* caller) : caller_(caller) {}

  /// Gives a value of the input's kind, with an undefined tensor in place of each that it adds to `tensors`.
  Value add(ValueProto input, const Tensor& fallback) {
    if (input.kind != "tensor" && !fallback.defined()) fail<Unsupported>("{}s are not supported", input.kind);
    if (input.is_optional && !asked("optional values are not supported here").is_present(std::string(input.name)))
      return {};
    if (!input.is_sequence) {
      if (input.shape || !fallback.defined()) {
        add_tensor(input);
      } else {
        tensors.push_back(input);
      }
      return Tensor();
    }
    const Text name = input.name;
    Tensors elements(asked("sequences are not supported here").length(std::string(name)));
    // Each element may have a shape of its own.
    if (input.shape) std::ranges::for_each(*input.shape, [](DimensionProto& dimension) { dimension.name = ""; });
    for (size_t e = 0; e < elements.size(); ++e) {
      input.name = names_.emplace_back(element_name(name, e));
      add_tensor(input);
    }
    return elements;
  }

  std::vector<ValueProto> tensors;

 private:
  Caller& asked(std::string_view refusal) const {
    if (caller_ == nullptr) fail<Unsupported>("{}", refusal);
    return *caller_;
  }

  void add_tensor(ValueProto input) {
    element_type(input.type);  // Refuses a type before the caller is asked.
    if (!input.shape)
      input.shape.emplace(asked("it has no shape, and its rank must be known").rank(std::string(input.name)));
    tensors.push_back(std::move(input));
  }

  Caller* caller_;
  std::list<std::string> names_;
};

Tensor declare(const ValueProto& input, const Tensor& fallback, const Dimensions& dimensions) {
  if (!input.shape) return placeholder(fallback.shape(), fallback.dtype(), std::string(input.name), fallback);
  return placeholder(dimensions.shape(input), element_type(input.type), std::string(input.name), fallback);
}

/// The constant that stands for `input` in the calls that give it `value`.
Tensor fixed_value(const Tensor& input, const HostArray& value) {
  if (value.dtype != input.dtype())
    fail<InvalidInput>("input '{}' must be {}, not {}", printable(input.name()), input.dtype(), value.dtype);
  if (std::ssize(value.shape) != input.rank())
    fail<InvalidInput>("input '{}' must have {} axes, not {}", printable(input.name()), input.rank(),
                       value.shape.size());
  if (value.size() > Elements::limit)
    fail<Unsupported>("it decides an axis or a rank, and so may have at most {} values", Elements::limit);
  return constant_tensor(value.dtype, value.shape, value.data, input.name());
}

}  // namespace

Tensors declare_inputs(const GraphProto& graph, Scope& scope, const std::set<Text>& overridable, const Feed& fixed,
                       const ImportOptions& options) {
  const auto in_input = [](Text name, const auto& body) {
    return in_context(fmt::format("input '{}'", printable(name)), body);
  };
  const auto default_of = [&](Text name) {
    return scope.has_initializer(name) ? std::get<Tensor>(scope.value(name)) : Tensor();
  };
  Flattener flat(options.caller);
  std::vector<std::pair<Text, Value>> values;
  for (const ValueProto& input : graph.inputs) {
    if (scope.has_initializer(input.name) && !overridable.contains(input.name)) continue;
    values.emplace_back(input.name, in_input(input.name, [&] { return flat.add(input, default_of(input.name)); }));
  }

  // The dimensions of a default that stays a constant may be named too.
  const auto is_constant = [&](const ValueProto& input) {
    return scope.has_initializer(input.name) && !overridable.contains(input.name);
  };
  const Dimensions dimensions(joined(flat.tensors, filtered(graph.inputs, is_constant)), options.dims);
  Tensors placeholders;
  for (auto& [name, value] : values) {
    for (Tensor& tensor : parts_of(value)) {
      const ValueProto& input = flat.tensors[placeholders.size()];
      in_input(input.name, [&] {
        tensor = placeholders.emplace_back(declare(input, default_of(input.name), dimensions));
        if (fixed.contains(tensor.name())) tensor = fixed_value(tensor, fixed.at(tensor.name()));
      });
    }
    scope.bind(name, value);
  }
  return placeholders;
}

}  // namespace tenfold::onnx
