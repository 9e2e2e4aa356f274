// The conversion of one graph: the model's own, a body of control flow, or a function.
#pragma once

#include <span>
#include <unordered_map>
#include <variant>

#include "expr/walk.h"
#include "onnx/use.h"

namespace tenfold::onnx {

/// An optional that is empty, a tensor or a sequence. An optional that is not empty is just what it holds.
using Value = std::variant<std::monostate, Tensor, Tensors>;
using Values = std::vector<Value>;

/// The tensors within a value.
std::span<Tensor> parts_of(Value& value);
/// `what` names the value in the message for one that is something else.
Tensor tensor_in(const Value& value, std::string_view what);
Tensors tensors_in(const Values& values, std::string_view what);

/// What all scopes of one conversion share.
struct Import {
  const ModelProto& model;
  std::unordered_map<const TensorProto*, Tensor> constants;
  int64_t nodes_moved = 0;  ///< Into branches, because those differed in rank.
};

class Scope {
 public:
  /// The model's own graph, of which the values named in `wanted` are needed.
  Scope(Import& import, Context context, std::vector<Text> wanted);

  bool has_initializer(Text name) const { return program_->initializers.contains(name); }
  /// It may be a value of a graph around this one.
  Value value(Text name) const;
  /// Gives an input its value.
  void bind(Text name, Value value) { values_.insert_or_assign(name, std::move(value)); }
  /// Converts the nodes that are needed, and gives the wanted values.
  Values run();

  /// The outputs of a graph that is an attribute of the current node. `iterations` counts its runs, if it is repeated.
  Values run_body(const GraphProto& body, const Values& inputs, const Exprs& iterations = {}) const;
  Context& context() { return context_; }

 private:
  /// A graph with its nodes in order.
  struct Program {
    Program(const GraphProto& graph, std::vector<Text> wanted);

    std::vector<Text> wanted;
    std::vector<const NodeProto*> nodes;
    std::unordered_map<Text, const TensorProto*> initializers;
    std::unordered_map<Text, size_t> last_reader;  ///< Past the last node for what is wanted.
  };
  class Branch;

  /// Sees the values of `outer`, and has none of its own yet.
  Scope(const Scope& outer, std::shared_ptr<const Program> program);

  /// Converts the next node, and any that must move into its branches.
  void step();
  void convert(const NodeProto& node);
  Tensors convert_plain(const NodeProto& node, const Values& inputs, Use& use);
  void define(const NodeProto& node, const Values& results);
  Values call(const FunctionProto& function, const NodeProto& node, const Values& inputs) const;
  // branches.cpp
  void convert_if(const NodeProto& node, Use& use);
  bool merge(const Expr& condition, const Branch& then, const Branch& otherwise, uint64_t since);

  Import& import_;
  Context context_;
  std::shared_ptr<const Program> program_;
  size_t next_ = 0;
  const Scope* outer_ = nullptr;
  int depth_ = 0;
  std::unordered_map<Text, Value> values_;
  const std::map<Text, AttributeProto>* attributes_ = nullptr;  ///< Of the function around it.
  /// By type and inputs: what nodes without attributes gave, where that has a size from data. Exporters repeat such
  /// nodes, and their results are known to have one size only if they are one tensor.
  std::vector<std::tuple<Text, Values, Tensors>> measuring_;
  Substitution facts_;  ///< The conditions that the branches around it have decided.
};

/// Null unless the node uses a function of the model.
const FunctionProto* find_function(const ModelProto& model, const NodeProto& node);
/// The version of the default domain that holds within a function.
int64_t opset_of(const FunctionProto& function, int64_t outer);

/// An operator that has bodies, or that takes or gives more than tensors. `use` has the inputs that are tensors.
struct StructuredConversion {
  Text type;
  int64_t since = 0;
  Values (*convert)(Use& use, const Values& inputs,
                    Scope& scope) = nullptr;  ///< Null for If, which the scope converts.
};
std::vector<StructuredConversion> loop_conversions();
std::vector<StructuredConversion> sequence_conversions();
const std::vector<StructuredConversion>& structured_conversions();
/// Null if the node's operator is not among those.
const StructuredConversion* find_structured(const NodeProto& node, int64_t opset);

}  // namespace tenfold::onnx
