// One use of an ONNX operator, as its converter sees it.
#pragma once

#include <set>

#include "onnx/context.h"

namespace tenfold::onnx {

/// Remembers what the converter asks for, so that nothing in a node can be ignored by mistake.
class Use {
 public:
  Use(const NodeProto& proto, Tensors inputs, Context& context);

  int64_t opset() const { return context_.opset; }
  /// Of the loops around the node, outermost first.
  const Exprs& iterations() const { return context_.iterations; }
  /// The number of outputs, up to the last that has a name.
  size_t output_count() const;

  bool has_input(size_t position) const { return position < inputs_.size() && inputs_[position].defined(); }
  /// An input that must be there.
  const Tensor& operator[](size_t position);
  /// Undefined if the input is left out.
  Tensor optional(size_t position) { return has_input(position) ? (*this)[position] : Tensor(); }
  /// All inputs, which must be there.
  Tensors all();

  /// The elements of an input, if they follow from constants and dimensions.
  std::optional<Exprs> known_values(size_t position) { return context_.elements((*this)[position]); }
  // These refuse an input whose elements don't, and `integers` and `reals` one that uses dimensions.
  Exprs values(size_t position);
  Expr value(size_t position);
  /// As int64. Those that depend on data are measured as the model runs, and must not be negative then.
  Exprs sizes(size_t position);
  Expr size(size_t position);
  Ints integers(size_t position);
  std::vector<double> reals(size_t position);
  /// Like `sizes`, but they may be negative.
  Exprs places(size_t position);
  Expr place(size_t position) { return only_value(places(position), position); }
  /// One bool, in dimensions or measured.
  Expr condition(size_t position);

  bool has(Text attribute) const { return proto_.attributes.contains(attribute); }
  /// An attribute that must be there.
  template <class T>
  const T& get(Text attribute) {
    const T* value = std::get_if<T>(&find(attribute));
    if (value == nullptr) fail("attribute '{}' has the wrong type", attribute);
    return *value;
  }
  int64_t integer(Text attribute, int64_t fallback) { return has(attribute) ? get<int64_t>(attribute) : fallback; }
  double real(Text attribute, double fallback) { return has(attribute) ? get<double>(attribute) : fallback; }
  std::string text(Text attribute, const char* fallback) {
    return has(attribute) ? get<std::string>(attribute) : fallback;
  }
  /// Empty by default.
  Ints list(Text attribute) { return has(attribute) ? get<Ints>(attribute) : Ints(); }
  bool flag(Text attribute, bool fallback = false);
  /// A type by its number, where 0 also stands for the default.
  DType type(Text attribute, DType fallback);
  Tensor tensor(Text attribute) { return context_.weights.constant(get<TensorProto>(attribute)); }
  const GraphProto& graph(Text attribute) { return *get<std::shared_ptr<const GraphProto>>(attribute); }
  /// Refuses any value of an attribute but `supported`, its default.
  void only(Text attribute, int64_t supported);
  /// Accepts an attribute that the specification gives no effect in this use.
  void has_no_effect(Text attribute) { read_attributes_.insert(attribute); }

  /// The axes, if there are any: an attribute before opset `since`, and from then on the input at `position`.
  std::optional<Ints> axes(size_t position, int64_t since);

  /// What the newest version of the default domain's operator `type` gives for `inputs` and this node's attributes.
  Tensors as(Text type, Tensors inputs);

  /// Refuses an attribute or input that the converter didn't ask for.
  void require_all_read() const;

 private:
  const AttributeProto& find(Text attribute);
  std::string describe(size_t position) const;
  Expr only_value(const Exprs& values, size_t position) const;

  const NodeProto& proto_;
  Tensors inputs_;
  Context& context_;
  std::set<size_t> read_inputs_;
  std::set<Text> read_attributes_;
};

}  // namespace tenfold::onnx
