#include "onnx/use.h"

#include "expr/print.h"
#include "onnx/converters.h"
#include "ops/checks.h"
#include "support/lists.h"

namespace tenfold::onnx {

Use::Use(const NodeProto& proto, Tensors inputs, Context& context)
    : proto_(proto), inputs_(std::move(inputs)), context_(context) {}

size_t Use::output_count() const {
  size_t count = proto_.outputs.size();
  while (count > 0 && proto_.outputs[count - 1].empty()) --count;
  return count;
}

const Tensor& Use::operator[](size_t position) {
  if (!has_input(position)) fail("input {} is missing", position);
  read_inputs_.insert(position);
  return inputs_[position];
}

Tensors Use::all() {
  Tensors inputs = {(*this)[0]};
  while (inputs.size() < inputs_.size()) inputs.push_back((*this)[inputs.size()]);
  return inputs;
}

std::string Use::describe(size_t position) const {
  return fmt::format("input '{}'", printable(proto_.inputs[position]));
}

Expr Use::only_value(const Exprs& values, size_t position) const {
  if (values.size() != 1) fail("{} must be one value, not {}", describe(position), values.size());
  return values[0];
}

Exprs Use::values(size_t position) {
  const Tensor& input = (*this)[position];
  return context_.known(input, describe(position));
}

Expr Use::value(size_t position) { return only_value(values(position), position); }

Exprs Use::sizes(size_t position) {
  ops::require_type({(*this)[position]}, ops::integers);
  return context_.integers(inputs_[position], printable(proto_.inputs[position]), false);
}

Exprs Use::places(size_t position) {
  ops::require_type({(*this)[position]}, ops::integers);
  return context_.integers(inputs_[position], printable(proto_.inputs[position]), true);
}

Expr Use::condition(size_t position) {
  ops::require_type({(*this)[position]}, ops::bools);
  if (known_values(position)) return value(position);
  return only_value(context_.integers(inputs_[position], printable(proto_.inputs[position]), false), position) > 0;
}

Ints Use::integers(size_t position) {
  ops::require_type({(*this)[position]}, ops::integers);
  return mapped(context_.fixed(inputs_[position], describe(position)), [](const Expr& e) { return e->integer; });
}

std::vector<double> Use::reals(size_t position) {
  const Tensor& input = (*this)[position];
  return mapped(context_.fixed(input, describe(position)), [](const Expr& e) { return cast(DType::Float64, e)->real; });
}

const AttributeProto& Use::find(Text attribute) {
  const auto found = proto_.attributes.find(attribute);
  if (found == proto_.attributes.end()) fail("attribute '{}' is missing", attribute);
  read_attributes_.insert(found->first);
  return found->second;
}

bool Use::flag(Text attribute, bool fallback) {
  const int64_t value = integer(attribute, fallback);
  if (value != 0 && value != 1) fail("attribute '{}' must be 0 or 1, not {}", attribute, value);
  return value == 1;
}

DType Use::type(Text attribute, DType fallback) {
  const int64_t number = integer(attribute, 0);
  return number == 0 ? fallback : element_type(number);
}

Expr Use::size(size_t position) { return only_value(sizes(position), position); }

void Use::only(Text attribute, int64_t supported) {
  const int64_t value = integer(attribute, supported);
  if (value != supported) fail<Unsupported>("{}={} is not supported, only {}", attribute, value, supported);
}

std::optional<Ints> Use::axes(size_t position, int64_t since) {
  if (opset() < since) return has("axes") ? std::optional(list("axes")) : std::nullopt;
  return has_input(position) ? std::optional(integers(position)) : std::nullopt;
}

Tensors Use::as(Text type, Tensors inputs) {
  NodeProto node = proto_;
  node.domain = {};
  node.type = type;
  node.inputs.assign(inputs.size(), "an operand");
  Context newest = context_;
  newest.opset = newest_opset;
  Use other(node, std::move(inputs), newest);
  Tensors results = find_converter(node, newest_opset)(other);
  read_attributes_.merge(other.read_attributes_);
  return results;
}

void Use::require_all_read() const {
  for (const auto& [name, value] : proto_.attributes) {
    if (!read_attributes_.contains(name)) {
      fail<Unsupported>("attribute '{}' is not supported in opset {}", printable(name), opset());
    }
  }
  for (size_t position = 0; position < inputs_.size(); ++position) {
    if (has_input(position) && !read_inputs_.contains(position)) {
      fail<Unsupported>("input {}, '{}', is not supported in opset {}", position, printable(proto_.inputs[position]),
                        opset());
    }
  }
}

}  // namespace tenfold::onnx
