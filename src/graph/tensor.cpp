#include "graph/tensor.h"

#include <utility>

#include "expr/index.h"
#include "expr/print.h"
#include "expr/walk.h"
#include "support/lists.h"
#include "support/release.h"

namespace tenfold {
namespace {

thread_local std::string current_source;

}  // namespace

const Expr& Tensor::dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

Expr Tensor::size() const { return product(shape()); }

Expr Tensor::padded(const Index& index, const Expr& fill) const {
  const Expr element = (*this)(index);
  return select(in_bounds(element->args, shape()), element, fill);
}

Exprs Reducer::operator()(const Exprs& a, const Exprs& b) const {
  return Rewriter(pair_up(joined(left, right), joined(a, b)))(combined);
}

Exprs Compute::expressions() const { return joined(joined(joined(values, init), {where}), extents_of(reduce_axes)); }

Tensor Node::output(size_t position) const { return Tensor(ArrayRef(shared_from_this(), &results.at(position))); }

Tensors Node::outputs() const {
  return mapped(results, [&](const Result& result) { return output(result.position); });
}

Tensors make_node(Node::Kind kind, Tensors inputs, const std::vector<Array>& types,
                  std::vector<Requirement> requirements, std::shared_ptr<const Pin> pin) {
  const std::shared_ptr<Node> node(new Node, release<Node>);
  node->kind = std::move(kind);
  node->inputs = std::move(inputs);
  node->requirements = std::move(requirements);
  node->pin = std::move(pin);
  node->source = SourceScope::current();
  for (const Array& type : types) {
    if (type.shape.size() > max_rank) fail<Unsupported>("rank {} is over the limit of {}", type.shape.size(), max_rank);
    for (const Expr& extent : type.shape) {
      if (extent.dtype() != DType::Int64 || extent->high < 0) fail("{} is not a valid shape", to_string(type.shape));
      if (!extent->is_index) fail<Unsupported>("the shape {} is too large or depends on data", to_string(type.shape));
    }
    node->results.push_back({{type.name, type.dtype, type.shape}, node.get(), static_cast<int>(node->results.size())});
  }
  return node->outputs();
}

SourceScope::SourceScope(std::string source) : outer_(std::exchange(current_source, std::move(source))) {}
SourceScope::~SourceScope() { current_source = std::move(outer_); }
const std::string& SourceScope::current() { return current_source; }

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace tenfold
