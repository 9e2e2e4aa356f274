#include "graph/retype.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "expr/print.h"
#include "graph/contents.h"
#include "graph/control.h"
#include "graph/formula.h"
#include "graph/host_array.h"
#include "graph/operator.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {
namespace {

Tensor converted(const Tensor& tensor, DType dtype) {
  if (!tensor.defined() || !is_float(tensor.dtype()) || tensor.dtype() == dtype) return tensor;
  if (!tensor.node().as<Constant>()) {
    return compute(tensor.shape(), [&](const Index& i) { return cast(dtype, tensor(i)); }, "cast");
  }
  const HostArray from = HostArray::of_constant(tensor);
  HostArray to = HostArray::zeros(dtype, from.shape);
  for (int64_t i = 0, size = from.size(); i < size; ++i) to.set(i, Scalar::of_real(dtype, from.at(i).real));
  return constant_tensor(dtype, to.shape, to.data, tensor.name());
}

/// Moves one node onto other inputs, with all its float arithmetic in one type.
class Retyper {
 public:
  Retyper(const Node& node, const Tensors& inputs, DType dtype) : node_(node), inputs_(inputs), dtype_(dtype) {
    for (size_t i = 0; i < inputs.size(); ++i) arrays_[node.inputs[i].array()] = inputs[i].array();
  }

  Tensors results() {
    return match(
        node_.kind, [&](const Constant&) { return node_.outputs(); },
        [&](const Placeholder& p) { return primitive(Placeholder{converted(p.fallback, dtype_)}); },
        [&](const Measure& m) { return primitive(m); },
        [&](const Compute& c) {
          std::optional<Reducer> r = c.reducer;
          if (r) r = Reducer{map(r->left), map(r->right), map(r->combined), map(r->identity)};
          return primitive(Compute{c.axes, map(c.values), r, map(c.reduce_axes), map(c.where), map(c.init)});
        },
        [&](const Scatter& s) {
          return primitive(
              Scatter{Tensor(map(s.data.array())), s.axes, map(s.index), map(s.previous), map(s.combined)});
        },
        [&](const Extern& e) {
          const auto on_array = [&](const ArrayRef& array) { return map(array); };
          const Block body = rewrite_expressions(e.body, [&](const Expr& x) { return map(x); }, on_array);
          return primitive(Extern{mapped(e.outputs, on_array), body});
        },
        [&](const Control& c) {
          return primitive(with_bodies(c, [&](const Graph& body) { return astype(body, dtype_); }));
        },
        [&](const Call& c) {
          Attributes attributes = c.attributes;
          for (auto& [name, value] : attributes) {
            match(
                value, [](auto&) {}, [&](DType& t) { t = map(t); }, [&](Expr& e) { e = map(e); },
                [&](Exprs& list) { list = map(list); });
          }
          const RemeasureScope same_sizes(measured_by(node_));
          return call(c.op, inputs_, attributes);
        });
  }

 private:
  Tensors primitive(Node::Kind kind) const {
    const auto types = mapped(node_.results, [&](const Result& r) { return Array{r.name, map(r.dtype), r.shape}; });
    return make_node(std::move(kind), inputs_, types, node_.requirements);
  }

  DType map(DType dtype) const { return is_float(dtype) ? dtype_ : dtype; }

  ArrayRef map(const ArrayRef& array) {
    if (!arrays_.contains(array)) arrays_.emplace(array, make_array(array->name, map(array->dtype), map(array->shape)));
    return arrays_.at(array);
  }

  Exprs map(const Exprs& list) {
    return mapped(list, [&](const Expr& e) { return map(e); });
  }

  Expr map(const Expr& e) {
    if (!e.defined()) return e;
    if (!expressions_.contains(e)) expressions_.emplace(e, cast(map(e.dtype()), rebuilt(e)));
    return expressions_.at(e);
  }

  Expr rebuilt(const Expr& e) {
    switch (e.op()) {
      case Op::Var:
        if (is_float(e.dtype())) return variable(dtype_, e->text);
        return e.extent().defined() && map(e.extent()) != e.extent() ? axis(map(e.extent()), e->text) : e;
      case Op::Load: return load(map(e->array), map(e->args));
      case Op::Cast: return map(e.arg(0));
      // Bits mean what they did only in the type that they were written for.
      case Op::Bitcast: return bitcast(e.dtype(), cast(e.arg(0).dtype(), map(e.arg(0))));
      default: return remake(e, map(e->args));
    }
  }

  const Node& node_;
  const Tensors& inputs_;
  DType dtype_;
  std::unordered_map<ArrayRef, ArrayRef> arrays_;
  std::unordered_map<Expr, Expr> expressions_;
};

}  // namespace

Graph astype(const Graph& graph, DType dtype, const std::optional<std::vector<const Node*>>& nodes) {
  if (!is_float(dtype)) fail("cannot compute in {}: it is not a float type", dtype);
  std::unordered_set<const Node*> chosen;
  if (nodes) {
    chosen.insert(nodes->begin(), nodes->end());
    std::unordered_set<const Node*> strangers = chosen;
    for (const Node* node : graph.nodes_with_inputs()) strangers.erase(node);
    if (!strangers.empty()) fail("cannot change the type of a node that is not in the graph");
  }

  // Each tensor is converted once, and neighbours that both change skip the casts between them.
  std::unordered_map<Tensor, Tensor> retyped;
  const auto in_new_type = [&](const Tensor& t) {
    if (!retyped.contains(t)) retyped.emplace(t, converted(t, dtype));
    return retyped.at(t);
  };
  return transform(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (nodes && (!chosen.contains(&node) || node.as<Placeholder>())) return {};
    const Compute* formula = node.as<Compute>();
    const DType working = is_half(dtype) && formula && formula->reducer ? DType::Float32 : dtype;
    Tensors results = mapped(Retyper(node, mapped(inputs, in_new_type), working).results(), in_new_type);
    for (size_t i = 0; nodes && i < results.size(); ++i) {
      const Tensor restored = converted(results[i], node.results[i].dtype);
      retyped[restored] = std::exchange(results[i], restored);
    }
    return results;
  });
}

}  // namespace tenfold
