#include "optimize/kv_cache.h"

#include <unordered_map>

#include "expr/print.h"
#include "expr/walk.h"
#include "graph/formula.h"
#include "graph/rewrite.h"
#include "ops/positions.h"
#include "optimize/passes.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// An input, and the nodes that make an output of it: each extends or updates the result of the one before.
struct Chain {
  Tensors links;  ///< From the past to the present.
  size_t output = 0;
  int axis = -1;
  Tensor fresh;  ///< The rows of one step.
  bool overwrites = false;

  const Tensor& past() const { return links.front(); }
  const Tensor& present() const { return links.back(); }
};

std::optional<Chain> chain_to(const Graph& graph, size_t output) {
  Chain chain{.links = {graph.outputs[output]}, .output = output};
  while (!chain.past().node().as<Placeholder>()) {
    const Node& node = chain.past().node();
    const bool updates = use_of(node, "update_cache") != nullptr;
    if (!updates && use_of(node, "concatenate") == nullptr) return {};
    const int axis = normalize_axis(node.as<Call>()->attributes.get<int64_t>("axis"), chain.past().rank());
    if (chain.axis >= 0 && axis != chain.axis) return {};
    chain.axis = axis;
    chain.overwrites |= updates;
    if (!chain.fresh.defined() && node.inputs.size() > 1) chain.fresh = node.inputs[1];
    chain.links.insert(chain.links.begin(), node.inputs[0]);
  }
  return chain.fresh.defined() ? std::optional(chain) : std::nullopt;
}

std::vector<Chain> find_chains(const Graph& graph) {
  std::unordered_map<Tensor, int> readers;
  for (const Tensor& output : graph.outputs) ++readers[output];
  for (const Node* node : graph.nodes()) {
    for (const Tensor& input : node->inputs) ++readers[input];
  }
  std::vector<Chain> chains;
  for (size_t output = 0; output < graph.outputs.size(); ++output) {
    const std::optional<Chain> chain = chain_to(graph, output);
    if (!chain || contains(ops::part(graph.outputs, 0, output), chain->present())) continue;
    for (const Tensor& link : std::span(chain->links).first(chain->links.size() - 1)) {
      if (readers[link] > 1) {
        fail<Unsupported>("cannot keep '{}' in place: it is read by more than the node that makes '{}' of it",
                          chain->past().name(), graph.output_names[output]);
      }
    }
    chains.push_back(*chain);
  }
  if (chains.empty())
    fail<Unsupported>("the model has no KV cache: no output is an input with rows appended to it or written over it");
  return chains;
}

/// The graph with one dimension for the length of all pasts. Their other dimensions, where no other input has them,
/// become those of the new rows.
Graph with_shared_dimensions(const Graph& graph) {
  const std::vector<Chain> chains = find_chains(graph);
  const Tensors pasts = mapped(chains, [](const Chain& chain) { return chain.past(); });
  Exprs given;
  for (const Tensor& input : graph.inputs) {
    if (!contains(pasts, input)) given = joined(std::move(given), input.shape());
  }
  const Expr& length = pasts[0].dim(chains[0].axis);
  const Exprs hidden = filtered(graph.symbols(), [&](const Expr& d) { return !contains(given, d) && d != length; });

  Substitution shared;
  for (const Chain& chain : chains) {
    for (int d = 0; d < chain.past().rank(); ++d) {
      const Expr &own = chain.past().dim(d), wanted = substitute(d == chain.axis ? length : chain.fresh.dim(d), shared);
      if (contains(hidden, own) && !uses_any(wanted, hidden)) shared.try_emplace(own, wanted);
      const Expr size = substitute(own, shared);
      if (d == chain.axis ? size != length : uses_any(size, hidden)) {
        fail<Unsupported>("cannot keep '{}' in place: its dimension {} is {}, which {}", chain.past().name(), d, own,
                          d == chain.axis ? fmt::format("is not the length {} of the first past", length)
                                          : "does not follow from the other inputs; fix it with dims");
      }
    }
  }
  // Most steps have one token, and plans should suit those best.
  const Expr tokens = substitute(chains[0].fresh.dim(chains[0].axis), shared);
  Substitution typical;
  if (tokens.op() == Op::Var && contains(given, tokens)) typical[tokens] = dim(tokens->text, 1);
  Rewriter share(shared), estimate_again(typical);
  return rewritten(graph, [&](const Expr& e) { return estimate_again(share(e)); });
}

/// The element of `source` that `x` has at `index`, if `x` only rearranges, scales or converts it.
std::optional<Index> place_in(const Tensor& source, Tensor x, Index index) {
  while (x != source) {
    if (const auto* call = x.node().as<Call>()) {
      x = Tensor(call->definition[x.position()]);
      continue;
    }
    const auto* map = x.node().as<Compute>();
    if (map == nullptr || map->reducer) return {};
    const Exprs loads =
        filtered(find_all(map->values, Op::Load), [](const Expr& e) { return !Tensor(e->array).size().is(1); });
    if (loads.size() != 1) return {};
    index = Rewriter(pair_up(map->axes, index))(loads[0]->args);
    x = Tensor(loads[0]->array);
  }
  return index;
}

/// Whether the rows of the cache are the columns of a product, as keys are. They are then best stored side by side.
bool gives_columns(const std::vector<const Node*>& nodes, const Chain& chain) {
  return std::ranges::any_of(nodes, [&](const Node* node) {
    if (use_of(*node, "matmul") == nullptr) return false;
    const Index index = mapped(node->inputs[1].shape(), [](const Expr& extent) { return axis(extent); });
    const std::optional<Index> place = place_in(chain.present(), node->inputs[1], index);
    return place && uses((*place)[chain.axis], index.back());
  });
}

/// The buffer of one chain, as the links write to it in turn.
class KeptTensor {
 public:
  KeptTensor(const Chain& chain, bool is_transposed) : axis_(chain.axis), is_transposed_(is_transposed) {
    const std::string& name = chain.past().name();
    Shape given;
    for (int d = 0; d < chain.past().rank(); ++d) given.push_back(dim(fmt::format("{}.stored{}", name, d), 1024));
    input = placeholder(stored(given), chain.past().dtype(), name);

    const Shape& present = chain.present().shape();
    const Shape shape = ops::replaced(present, axis_, maximum(given[axis_], present[axis_]));
    buffer = compute(stored(shape), [&](const Index& i) { return input.padded(i, 0); }, "cache");
  }

  /// Does to the buffer what `link`, which reads `inputs`, does to its first.
  void write(const Node& link, const Tensors& inputs) {
    if (use_of(link, "update_cache") != nullptr) {
      const Tensor updated = rebuild(link, inputs)[0];
      const Scatter& update = *updated.node().as<Call>()->definition[0].node().as<Scatter>();
      buffer = scatter({buffer, update.axes, stored(update.index), update.previous, update.combined}, "append");
      return;
    }
    Expr end = inputs[0].dim(axis_);
    for (const Tensor& part : std::span(inputs).subspan(1)) {
      const auto row = [&](const Index& i) { return Update{stored(ops::replaced(i, axis_, end + i[axis_])), part(i)}; };
      buffer = scatter(buffer, part.shape(), row, [](const Expr&, const Expr& value) { return value; }, "append");
      end = end + part.dim(axis_);
    }
  }

  /// What the buffer has now of a tensor of `shape`.
  Tensor view(const Shape& shape) const {
    return compute(shape, [&](const Index& i) { return buffer(stored(i)); }, "cached");
  }

  Tensor input, buffer;

 private:
  Exprs stored(const Exprs& index) const {
    return is_transposed_ ? joined(ops::spliced(index, axis_, 1, {}), {index[axis_]}) : index;
  }

  int axis_;
  bool is_transposed_;
};

/// Whether the past has all of its rows from the start, and the model's inputs say which to write.
bool is_preallocated(const Chain& chain) { return chain.overwrites && chain.past().dim(chain.axis).as_int(); }

void require_even_growth(const Chain& chain, const Expr& after) {
  const Expr &before = chain.past().dim(chain.axis), &own = chain.present().dim(chain.axis);
  require(eq(own, after), "the parts of the cache would have {} and {} rows", {after, own});
  if (!chain.overwrites) return;
  if (is_preallocated(chain))
    return require(eq(own, before), "the cache has {} rows, and the step needs {}", {before, own});
  if (own == before) {
    fail<Unsupported>("cannot keep '{}' in place: it never grows, so fix its length {} with dims", chain.past().name(),
                      before);
  }
  const Expr& added = chain.fresh.dim(chain.axis);
  require(eq(own, before + added),
          "the inputs say that the sequence is shorter than the cache's {} rows and {} new ones", {before, added});
}

CacheSpec spec_of(const Chain& chain, bool is_transposed) {
  const auto dimension = [](const Expr& d) {
    return DimensionSpec{d.as_int().value_or(-1), d.op() == Op::Var ? d->text : ""};
  };
  const Tensor& past = chain.past();
  return {
      {past.name(), past.dtype(), mapped(past.shape(), dimension)}, chain.axis, is_transposed, is_preallocated(chain)};
}

}  // namespace

std::vector<CacheSpec> keep_cache(Graph& graph) {
  graph = with_shared_dimensions(graph);
  const std::vector<Chain> chains = find_chains(graph);
  const std::vector<const Node*> nodes = graph.nodes();
  const Expr before = chains[0].past().dim(chains[0].axis), after = chains[0].present().dim(chains[0].axis);

  const RequirementScope growth;
  std::vector<CacheSpec> specs;
  std::vector<KeptTensor> kept;
  std::unordered_map<const Node*, size_t> chain_of;
  for (const Chain& chain : chains) {
    require_even_growth(chain, after);
    specs.push_back(spec_of(chain, gives_columns(nodes, chain)));
    for (const Tensor& link : chain.links) chain_of[&link.node()] = kept.size();
    std::erase(graph.inputs, chain.past());
    graph.inputs.push_back(kept.emplace_back(chain, specs.back().is_transposed).input);
  }
  graph.inputs.push_back(placeholder({before, 0}, DType::UInt8, "cache.length"));
  graph.requirements = joined(std::move(graph.requirements), growth.requirements);

  graph = transform(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (!chain_of.contains(&node)) return {};
    KeptTensor& tensor = kept[chain_of[&node]];
    if (!inputs.empty()) tensor.write(node, inputs);
    return {tensor.view(node.output().shape())};
  });

  for (auto chain = chains.rbegin(); chain != chains.rend(); ++chain) {
    graph.outputs = ops::spliced(graph.outputs, chain->output, 1, {});
    graph.output_names = ops::spliced(graph.output_names, chain->output, 1, {});
  }
  for (const KeptTensor& tensor : kept) graph.outputs.push_back(tensor.buffer);
  graph.outputs.push_back(compute({after, 0}, [](const Index&) { return cast(DType::UInt8, 0); }, "cache.length"));
  for (const Tensor& input : std::span(graph.inputs).last(kept.size() + 1)) graph.output_names.push_back(input.name());
  return specs;
}

}  // namespace tenfold
