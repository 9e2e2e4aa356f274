#include "onnx/use.h"

#include "expr/print.h"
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

Exprs Use::values(size_t position) {
  const std::optional<Exprs> known = known_values(position);
  if (!known) {
    fail<Unsupported>(
        "input '{}' depends on data, but must be at most {} values that follow from constants and dimensions",
        printable(proto_.inputs[position]), Elements::limit);
  }
  context_.baked_in.push_back(inputs_[position]);
  return *known;
}

Expr Use::value(size_t position) {
  const Exprs all = values(position);
  if (all.size() != 1) fail("input '{}' must be one value, not {}", printable(proto_.inputs[position]), all.size());
  return all[0];
}

Exprs Use::sizes(size_t position) {
  ops::require_type({(*this)[position]}, ops::integers);
  return mapped(values(position), [](const Expr& e) { return cast(DType::Int64, e); });
}

Exprs Use::fixed_values(size_t position) {
  const Exprs all = values(position);
  if (std::ranges::all_of(all, [](const Expr& e) { return e.op() == Op::Const; })) return all;
  fail<Unsupported>("input '{}' must be constant, but is {}", printable(proto_.inputs[position]), to_string(all));
}

Ints Use::integers(size_t position) {
  ops::require_type({(*this)[position]}, ops::integers);
  return mapped(fixed_values(position), [](const Expr& e) { return e->integer; });
}

std::vector<double> Use::reals(size_t position) {
  return mapped(fixed_values(position), [](const Expr& e) { return cast(DType::Float64, e)->real; });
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

Expr Use::size(size_t position) {
  const Exprs all = sizes(position);
  if (all.size() != 1) fail("input '{}' must be one value, not {}", printable(proto_.inputs[position]), all.size());
  return all[0];
}

void Use::only(Text attribute, int64_t supported) {
  const int64_t value = integer(attribute, supported);
  if (value != supported) fail<Unsupported>("{}={} is not supported, only {}", attribute, value, supported);
}

std::optional<Ints> Use::axes(size_t position, int64_t since) {
  if (opset() < since) return has("axes") ? std::optional(list("axes")) : std::nullopt;
  return has_input(position) ? std::optional(integers(position)) : std::nullopt;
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
