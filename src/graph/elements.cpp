#include "graph/elements.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/draw.h"
#include "graph/host_array.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using Known = std::unordered_map<Tensor, Exprs>;

/// A deeper element is of no use as a size, and would make long chains of nodes quadratic.
constexpr int max_depth = 100;

/// The number of points in a constant shape, if it is small.
std::optional<int64_t> small_size(const Shape& shape) {
  int64_t size = 1;
  for (const Expr& extent : shape) {
    if (!extent.as_int()) return std::nullopt;
    size = std::min(size * std::clamp<int64_t>(extent->integer, 0, Elements::limit + 1), Elements::limit + 1);
  }
  return size <= Elements::limit ? std::optional(size) : std::nullopt;
}

bool is_small(const Tensor& tensor) { return tensor.defined() && small_size(tensor.shape()); }

/// `e` if it is in dimensions alone; else undefined.
Expr closed(const Expr& e) { return e->has_load || e->has_check || e->depth > max_depth ? Expr() : e; }

/// Writes out a formula at single points of its axes.
class Unroller {
 public:
  explicit Unroller(const Known& known) : known_(known) {}

  /// Of the result at `component`, whose shape is small.
  Exprs operator()(const Compute& formula, int component) const {
    const Shape shape = extents_of(formula.axes);
    Exprs elements(*small_size(shape));
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      const Substitution point = pair_up(formula.axes, unflatten_index(i, shape));
      const Exprs values = formula.reducer ? reduced(formula, point) : at(point)(formula.values);
      if (!values.empty()) elements[i] = closed(values[component]);
    }
    return elements;
  }

  /// Empty if an update is not known.
  Exprs operator()(const Scatter& scatter) const {
    const Shape domain = extents_of(scatter.axes);
    const auto updates = small_size(domain);
    if (!updates) return {};
    Exprs elements = known_.at(scatter.data);
    for (int64_t i = 0; i < *updates; ++i) {
      Rewriter here = at(pair_up(scatter.axes, unflatten_index(i, domain)));
      const Index index = here(scatter.index);
      const auto position = flatten_index(index, scatter.data.shape()).as_int();
      if (!position || !proven(in_bounds(index, scatter.data.shape()))) return {};
      Expr& element = elements[*position];
      if (element.defined()) here.replace(scatter.previous, element);
      const Expr updated = here(scatter.combined);
      element = closed(updated);
      if (!element.defined() || uses(updated, scatter.previous)) return {};
    }
    return elements;
  }

 private:
  Rewriter at(Substitution point) const {
    return Rewriter(std::move(point), [this](const Expr& e) { return e.op() == Op::Load ? read(e) : e; });
  }

  /// A load that can't be resolved stays, since a select may yet drop it.
  Expr read(const Expr& load) const {
    const Tensor tensor(load->array);
    if (!proven(in_bounds(load->args, tensor.shape()))) return load;
    // An index from data may be checked, even where all elements are equal.
    if (std::ranges::any_of(load->args, [](const Expr& index) { return index->has_load; })) return load;
    const Expr position = flatten_index(load->args, tensor.shape());
    if (const auto small = known_.find(tensor); small != known_.end()) {
      const Exprs& elements = small->second;
      if (position.as_int()) return elements[position->integer].defined() ? elements[position->integer] : load;
      return !elements.empty() && std::ranges::all_of(elements, &Expr::defined) ? choose(position, elements) : load;
    }
    if (!tensor.node().as<Constant>() || !position.as_int()) return load;
    return constant(HostArray::of_constant(tensor).at(position->integer));
  }

  /// Empty if a term is not known.
  Exprs reduced(const Compute& formula, const Substitution& point) const {
    Rewriter outer = at(point);
    const Shape domain = outer(extents_of(formula.reduce_axes));
    const auto terms = small_size(domain);
    if (!terms) return {};
    Exprs state = outer(formula.init.empty() ? formula.reducer->identity : formula.init);
    for (int64_t i = 0; i < *terms; ++i) {
      Substitution both = pair_up(formula.reduce_axes, unflatten_index(i, domain));
      both.insert(point.begin(), point.end());
      Rewriter here = at(std::move(both));
      const Exprs next = (*formula.reducer)(state, here(formula.values));
      for (size_t c = 0; c < state.size(); ++c) {
        state[c] = closed(select(here(formula.where), next[c], state[c]));
        if (!state[c].defined()) return {};
      }
    }
    return state;
  }

  const Known& known_;
};

}  // namespace

std::optional<Exprs> Elements::operator()(const Tensor& tensor) {
  if (!is_small(tensor)) return std::nullopt;
  for (Tensors pending = {tensor}; !pending.empty();) {
    const Tensor next = pending.back();
    const size_t waiting = pending.size();
    if (!known_.contains(next)) {
      const Call* call = next.node().as<Call>();
      for (const Tensor& input : call ? Tensors{call->definition[next.position()]} : next.node().inputs) {
        if (is_small(input) && !known_.contains(input)) pending.push_back(input);
      }
      if (pending.size() > waiting) continue;
      known_.emplace(next, evaluate(next));
    }
    pending.pop_back();
  }
  const Exprs& elements = known_.at(tensor);
  return std::ranges::all_of(elements, &Expr::defined) ? std::optional(elements) : std::nullopt;
}

Exprs Elements::evaluate(const Tensor& tensor) const {
  const Node& node = tensor.node();
  if (const Call* call = node.as<Call>()) return known_.at(call->definition[tensor.position()]);
  const bool is_random = std::ranges::any_of(node.inputs, [](const Tensor& input) { return is_draw(input.node()); });
  if (const Compute* formula = node.as<Compute>(); formula != nullptr && !is_random)
    return Unroller(known_)(*formula, tensor.position());

  Exprs elements = node.as<Scatter>() ? Unroller(known_)(*node.as<Scatter>()) : Exprs();
  elements.resize(*small_size(tensor.shape()));
  if (node.as<Constant>()) {
    const HostArray array = HostArray::of_constant(tensor);
    for (size_t i = 0; i < elements.size(); ++i) elements[i] = constant(array.at(i));
  }
  return elements;
}

}  // namespace tenfold
