// Tensors and the nodes that produce them. Both are immutable, and a tensor keeps all that it depends on alive.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "expr/expr.h"
#include "graph/attributes.h"
#include "loops/statement.h"

namespace tenfold {

struct Graph;
struct Node;
struct Operator;

/// One result of a node.
struct Result : Array {
  const Node* node = nullptr;
  int position = 0;
};

class Tensor {
 public:
  /// An undefined tensor stands for an optional input that was left out.
  Tensor() = default;
  /// The tensor that a formula's load reads.
  explicit Tensor(const ArrayRef& array) : result_(std::static_pointer_cast<const Result>(array)) {}

  bool defined() const { return result_ != nullptr; }
  bool operator==(const Tensor&) const = default;

  const std::string& name() const { return result_->name; }
  DType dtype() const { return result_->dtype; }
  const Shape& shape() const { return result_->shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the end; one out of range is an error.
  const Expr& dim(int64_t axis) const;
  Expr size() const;

  const Node& node() const { return *result_->node; }
  int position() const { return result_->position; }
  ArrayRef array() const { return result_; }

  Expr operator()(Index index) const { return load(result_, std::move(index)); }
  template <std::convertible_to<Expr>... Indices>
  Expr operator()(const Indices&... index) const {
    return load(result_, {Expr(index)...});
  }
  /// The element at `index`, or `fill` outside the tensor. The planner turns this into a margin around the buffer.
  Expr padded(const Index& index, const Expr& fill) const;

 private:
  std::shared_ptr<const Result> result_;
};

using Tensors = std::vector<Tensor>;

/// Dense, row-major elements that need not be aligned. The pointer keeps their owner, such as a mapped file, alive.
using Bytes = std::shared_ptr<const std::byte>;

/// A condition on dimensions that could not be proven, and so is tested when the model runs.
struct Requirement {
  Expr condition;
  std::string message;  ///< "{}" stands for each detail, and "{{" and "}}" for a brace.
  Exprs details;
};

/// An associative, commutative operation on tuples, with an identity.
struct Reducer {
  Exprs left, right;  ///< The variables that `combined` is written in.
  Exprs combined;
  Exprs identity;

  Exprs operator()(const Exprs& a, const Exprs& b) const;
};

// The kinds of node.

struct Placeholder {
  Tensor fallback;  ///< A constant to use when the caller gives no value, if defined.
};

struct Constant {
  Bytes data;
};

/// result[axes] = values, or with a reducer, `init` combined with the values at all `reduce_axes` where `where` holds.
/// The extent of a reduction axis may depend on `axes` and on loads.
struct Compute {
  Exprs axes;
  Exprs values;
  std::optional<Reducer> reducer;
  Exprs reduce_axes;
  Expr where = boolean(true);
  Exprs init;  ///< Empty for the identity.

  /// Every expression that may load.
  Exprs expressions() const;
};

/// A copy of `data` in which, for each point of `axes` in row-major order, result[index] becomes `combined`.
struct Scatter {
  Tensor data;
  Exprs axes;
  Index index;    ///< Must be in bounds.
  Expr previous;  ///< The variable that stands for the element's value so far.
  Expr combined;
};

/// A loop program that writes `outputs`, which stand for the node's results.
struct Extern {
  std::vector<ArrayRef> outputs;
  Block body;
};

/// Binds `symbol` to the value of its input, a non-negative int64 scalar, as the model runs. It has no elements to
/// read: a node whose shape or formula uses the symbol depends on it.
struct Measure {
  Expr symbol;
};

/// An `if`, which runs one of two bodies, or a `loop`, which repeats one. A body has an input for each of the node's
/// and an output for each result, and may use the dimensions around it. The functions in graph/control.h make these.
struct Control {
  std::vector<std::shared_ptr<const Graph>> bodies;
  Expr selector;   ///< In dimensions: whether an `if` takes its first body, or how often a loop runs.
  Exprs measured;  ///< The dimensions of results that it binds as it runs, to the sizes of the body's outputs.

  // Of a loop. Its first inputs and results are states, and its other results stack what the iterations give.
  Expr iteration;
  size_t states = 0;
  Expr completed;  ///< If defined, it also ends once its first state is false, and binds this to the iterations run.

  bool is_loop() const { return iteration.defined(); }
};

/// A use of a library operator.
struct Call {
  std::shared_ptr<const Operator> op;
  Attributes attributes;
  Tensors definition;  ///< The results by the default expansion, in terms of the node's inputs.
};

/// What a hand schedule says about a node. Rewrites of the graph carry it along without reading it.
struct Pin {
  virtual ~Pin() = default;
  /// The same for the node with each of its expressions and arrays replaced.
  virtual std::shared_ptr<const Pin> rewritten(const std::function<Expr(const Expr&)>& expression,
                                               const std::function<ArrayRef(const ArrayRef&)>& array) const = 0;
};

struct Node : std::enable_shared_from_this<Node> {
  using Kind = std::variant<Placeholder, Constant, Compute, Scatter, Extern, Measure, Control, Call>;

  Kind kind;
  Tensors inputs;  ///< Only a Call's may be undefined.
  std::vector<Result> results;
  std::vector<Requirement> requirements;
  std::string source;  ///< The ONNX node, or the file and line, that it came from.

  std::shared_ptr<const Pin> pin;

  Tensor output(size_t position = 0) const;
  Tensors outputs() const;
  template <class K>
  const K* as() const {
    return std::get_if<K>(&kind);
  }
};

/// The most axes that a tensor may have.
inline constexpr int max_rank = 32;

/// Makes a node with results like `types`, whose source is that of the innermost `SourceScope`.
Tensors make_node(Node::Kind kind, Tensors inputs, const std::vector<Array>& types,
                  std::vector<Requirement> requirements = {}, std::shared_ptr<const Pin> pin = {});

/// Names the source of the nodes that this thread makes while the scope lives.
class SourceScope {
 public:
  explicit SourceScope(std::string source);
  ~SourceScope();
  SourceScope(const SourceScope&) = delete;
  SourceScope& operator=(const SourceScope&) = delete;

  static const std::string& current();

 private:
  std::string outer_;
};

/// `axis` as a position in [0, rank). A negative one counts from the end; one out of range is an error.
int normalize_axis(int64_t axis, int rank);

}  // namespace tenfold

template <>
struct std::hash<tenfold::Tensor> {
  size_t operator()(const tenfold::Tensor& t) const noexcept { return std::hash<tenfold::ArrayRef>()(t.array()); }
};
