#include "driver/announce_rows.h"

#include <unordered_map>

#include "expr/walk.h"
#include "graph/formula.h"
#include "support/lists.h"

namespace tenfold {

Graph with_announced_rows(const Graph& graph, const std::vector<CacheSpec>& cache) {
  const int64_t tensors = std::ssize(cache);
  std::unordered_map<const Node*, int64_t> tensor_of_scatter;
  for (int64_t t = 0; t < tensors; ++t) {
    const Node* node = &graph.outputs.rbegin()[tensors - t].node();
    for (; node->as<Scatter>() != nullptr; node = &node->as<Scatter>()->data.node()) tensor_of_scatter[node] = t;
  }

  Tensors announcements;
  Graph result = transform(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (!tensor_of_scatter.contains(&node)) return {};
    const int64_t t = tensor_of_scatter[&node];
    const Tensor rebuilt = rebuild(node, inputs)[0];
    Scatter update = *rebuilt.node().as<Scatter>();
    const int stored_axis = cache[t].is_transposed ? update.data.rank() - 1 : static_cast<int>(cache[t].axis);
    Expr& row = update.index[stored_axis];
    if (!row->has_load) return {};

    const Exprs axes = {update.axes[0], update.axes[cache[t].axis]};
    const auto announce = [&](const Index& i) { return announced_row(substitute(row, pair_up(axes, i)), t, tensors); };
    announcements.push_back(compute({axes[0].extent(), axes[1].extent()}, announce, "cache.rows"));
    row = clamp_index(announcements.back()(axes) / tensors, update.data.dim(stored_axis));
    return {scatter(update, rebuilt.name())};
  });

  for (const Tensor& announcement : announcements) {
    result.output_names.push_back(fmt::format("cache.rows{}", result.outputs.size()));
    result.outputs.push_back(announcement);
  }
  return result;
}

}  // namespace tenfold
