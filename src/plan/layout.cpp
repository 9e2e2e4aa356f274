// Gives each stage a vector axis and a layout, in order, so that each follows from the layouts of what it reads.
#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "plan/pack.h"
#include "plan/tile.h"
#include "plan/vector_axis.h"
#include "support/lists.h"

namespace tenfold {
namespace {

bool has_free_layout(const Stage& stage) { return stage.formula() != nullptr && !stage.is_output && !stage.is_updated; }

/// Stores the stage with its axes in `order`, and keeps its margins.
void store_in_order(const Planner& planner, Stage& stage, const Exprs& order) {
  if (!has_free_layout(stage) || order.empty()) return;
  Layout layout = stage.layout;
  layout.dimensions =
      Layout::permuted(mapped(order, [&](const Expr& a) { return position(stage.axes(), a); })).dimensions;

  // Rows that are a multiple of half a page apart share two sets of L1, too few for the rows of a register tile. An
  // unrolled body touches so many rows at once that they need all the sets.
  const int element_bytes = size_of(stage.outputs[0].dtype());
  const std::vector<Stage*> readers = planner.schedule.readers(stage);
  const auto contracts = [](const Stage* reader) { return contraction_factors(*reader).has_value(); };
  const auto unrolls = [](const Stage* user) { return typical_count(extents_of(selected_axes(*user))) > 8; };
  const bool is_block = stage.host == nullptr && !stage.layout.fill.defined() &&
                        (unrolls(&stage) || std::ranges::any_of(readers, unrolls));
  if ((order.back().extent() * element_bytes % (is_block ? 4 * Target::cache_line : 2048)).is(0) &&
      std::ranges::any_of(readers, contracts)) {
    layout.dimensions.back().padding = Target::cache_line / element_bytes;
  }
  stage.store_as(layout);
}

/// A map that other maps repeat many times over keeps the order of its axes, which is most likely theirs.
bool is_broadcast_operand(const Schedule& schedule, const Stage& stage) {
  const auto repeats = [&](const Stage* reader) {
    return reader->is_map() && reuse(*reader, stage) >= 8 && reader->loads_of(stage).size() == 1 &&
           reader->shape().back() == stage.shape().back();
  };
  return stage.is_map() && !stage.shape().empty() && std::ranges::any_of(schedule.readers(stage), repeats);
}

/// The axis of an epilogue that its host's lanes run along, if there is exactly one.
std::optional<Expr> lane_axis(const Stage& epilogue, const Vectorization& host) {
  if (host.run.empty() || host.reduces) return std::nullopt;
  const Exprs axes = epilogue.axes();
  for (size_t d = 0; d < axes.size(); ++d) {
    if (spread_along(epilogue.index_in_host[d], host.run.back(), host.lanes) == Spread::Contiguous) return axes[d];
  }
  return std::nullopt;
}

/// Makes a map the epilogue of the last kernel that it reads, if that is possible.
bool try_as_epilogue(Planner& planner, Stage& stage) {
  Stage* host = prepare_host(planner.schedule, stage);
  if (host == nullptr || !planner.vectorization.contains(host)) return false;
  // Lanes that span several axes may not stay together.
  const Vectorization& form = planner.vectorization[host];
  if (!form.reduces && form.run.size() > 1 && !stage.is_output) return false;
  return !planner.schedule.try_epilogue(stage, *host);
}

/// Whether it adds up a tall, large matrix by columns. Then each core should take the rows that it has just written.
bool sums_tall_columns(const Planner& planner, const Stage& stage) {
  const double length = typical_count(extents_of(stage.reduce_axes()));
  if (stage.reduce_axes().size() < 2 || stage.folded || is_ragged(stage) ||
      length <= 2 * typical_count(stage.shape()) ||
      length * typical_bytes(stage) <= static_cast<double>(planner.target.l1_bytes) * 4)
    return false;
  const Vectorization form = choose_vectorization(planner, stage);
  return has_register_tiles(stage, form) && form.rows.empty() && !form.shares;
}

/// Whether register tiles would store a large output lane by lane. It is then stored in their order, and transposed.
bool scatters_output(const Planner& planner, const Stage& stage) {
  const int lanes = planner.target.lanes(stage.outputs[0].dtype());
  if (!stage.is_output || stage.formula() == nullptr || stage.outputs.size() > 1 || stage.may_fail() ||
      typical_bytes(stage) < static_cast<double>(planner.target.l1_bytes) || estimate(stage.shape().back()) < lanes)
    return false;
  const Expr last = stage.axes().back();
  if (stage.reduces()) {
    const Vectorization form = choose_vectorization(planner, stage);
    return has_register_tiles(stage, form) && form.run.back() != last;
  }
  // Several reductions may share the output among them, as the phases of a transposed convolution do.
  double share = 0;
  for (const Stage* source : planner.schedule.producers(stage)) {
    const auto is_far = [&](const Expr& element) {
      return spread_along(offset_of(planner.schedule, element), last, lanes) == Spread::Far;
    };
    if (source->loop_owner().reduces() && std::ranges::any_of(stage.loads_of(*source), is_far))
      share += 1 / reuse(stage, *source);
  }
  return share >= 1;
}

/// If the stage adds up the sums of blocks, it computes those within its own register tile, which is then theirs too.
std::optional<Vectorization> take_in_blocks(Planner& planner, Stage& stage) {
  for (Stage* source : planner.schedule.producers(stage)) {
    const auto inner = planner.vectorization.find(source);
    if (inner == planner.vectorization.end() || !block_axis(planner.schedule, *source, inner->second).defined())
      continue;
    Rewriter own(pair_up(source->axes(), stage.loads_of(*source)[0]->args));
    Vectorization form = inner->second;
    std::tie(form.run, form.rows, form.products, form.blocks) = std::tuple(own(form.run), own(form.rows), 1, source);
    planner.schedule.compute_at(*source, stage, stage.reduce_axes()[0]);
    return form;
  }
  return std::nullopt;
}

void choose_layout(Planner& planner, Stage& stage) {
  if (stage.loops.empty() && stage.formula() == nullptr) return;
  if (try_as_epilogue(planner, stage)) {
    const auto lanes = lane_axis(stage, planner.vectorization[stage.host]);
    if (lanes)
      store_in_order(planner, stage,
                     joined(filtered(stage.axes(), [&](const Expr& a) { return a != *lanes; }), {*lanes}));
    return;
  }
  const std::optional<Vectorization> of_blocks = take_in_blocks(planner, stage);
  Vectorization& form = planner.vectorization[&stage] = of_blocks ? *of_blocks : choose_vectorization(planner, stage);
  if (!is_broadcast_operand(planner.schedule, stage))
    store_in_order(planner, stage, memory_order(planner, stage, form));
  if (!stage.reduces() || form.reduces || form.run.empty()) return;

  if (has_register_tiles(stage, form) && !of_blocks) {
    // Rows whose number is not known get a tile that suits many.
    const CostModel model(stage, form, planner.target);
    Ints extents = typical_extents(stage);
    if (!product(extents_of(form.rows)).as_int() && model.rows(extents) < many_rows) {
      extents[position(stage.axes(), form.rows[0])] *= many_rows;
    }
    form.vectors = model.fit_registers(extents, true).vectors;
  }
  if (Stage* words = pack_words(planner.schedule, stage, form)) choose_layout(planner, *words);
  for (const auto [panels, is_plain] : pack_columns(planner, stage, form)) {
    if (!is_plain || !try_as_epilogue(planner, *panels))
      planner.vectorization[panels] = {{panels->axes().back()}, form.lanes};
  }
}

}  // namespace

Stage* prepare_host(Schedule& schedule, Stage& stage) {
  const std::vector<Stage*> sources = schedule.producers(stage);
  const auto computed = filtered(sources, [](const Stage* source) { return !source->folded; });
  if (!stage.is_map() || stage.is_kept || stage.folded || stage.may_fail() || computed.empty()) return nullptr;
  // A small operand, such as a mask, may come after the large one in the graph, and yet not depend on it.
  const auto rank = [&](const Stage* source) {
    return std::pair(reuse(stage, *source) <= 1, source->loop_owner().order);
  };
  Stage& host = std::ranges::max(computed, {}, rank)->loop_owner();
  for (Stage* source : sources) {
    if (host.reduces() && source->loop_owner().order > host.order) schedule.try_hoist(*source, host);
  }
  constexpr size_t most_epilogues = 6;  // A tile's code is repeated for each accumulator.
  return host.pinned || host.epilogues.size() >= most_epilogues ? nullptr : &host;
}

void choose_layouts(Planner& planner) {
  for (Stage* stage : planner.free_stages()) {
    if (scatters_output(planner, *stage)) {
      choose_layout(planner, planner.schedule.cache_write(*stage));
      stage->is_kept = true;
    }
    if (sums_tall_columns(planner, *stage)) {
      choose_layout(planner, planner.schedule.rfactor(*stage, stage->reduce_axes()[0]));
    }
    choose_layout(planner, *stage);
  }
}

}  // namespace tenfold
