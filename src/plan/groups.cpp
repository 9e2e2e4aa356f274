// Fusion by tiles. Starting from a kernel, it takes in producers for as long as the model finds a tile with which the
// traffic saved outweighs the work repeated. Softmax, layer norm, attention and the bands of a convolution block are
// all found this way.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_set>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/tile.h"
#include "plan/vector_axis.h"
#include "support/lists.h"

namespace tenfold {
namespace {

// Cycles, as in tile.h.
constexpr double launch_cycles = 1500;
constexpr double per_byte_in_l2 = 1.0 / 96;      ///< Of scratch memory that outgrows L1,
constexpr double per_byte_in_l3 = 1.0 / 30;      ///< and L2.
constexpr double per_byte_handed_on = 1.0 / 16;  ///< From one kernel to the next, where another core may read it,
constexpr double per_byte_in_memory = 1.0 / 10;  ///< and if it is too large for L2.
constexpr size_t most_members = 16;

/// A member's axis that follows one of the anchor's: a block of b indices needs `scale * (b - 1) + width` of it.
struct Tie {
  Expr axis;
  int64_t scale = 1, width = 1;
};

struct Member {
  Stage* stage;
  std::vector<std::optional<Tie>> ties;  ///< For each of its axes.
  Ints extents;
  CostModel model;
  /// For each of its results, the bytes of a row from outside the group that a later member reads again.
  double reread_bytes = 0;
};

struct Tiling {
  size_t last = 0;  ///< Among the shared axes.
  int64_t block = 1;
  double cycles = INFINITY;
};

struct Choice {
  Group group;  ///< Without members if the anchor is best left alone.
  double total_gain = 0;
};

class GroupBuilder {
 public:
  /// With `by_columns`, a tile is some panels of the anchor's vector axis, and all of the axes that lie between that
  /// and the first.
  GroupBuilder(Planner& planner, Stage& anchor, bool by_columns)
      : planner_(planner), schedule_(planner.schedule), target_(planner.target), anchor_(anchor) {
    const Vectorization& form = planner.vectorization.at(&anchor);
    const Exprs unrolled = selected_axes(anchor);
    group_.shared = filtered(memory_order(planner, anchor, form), [&](const Expr& a) {
      const bool splits_lines = anchor.is_output && a == anchor.axes().back();
      return !a.extent().is(1) && !contains(unrolled, a) && !contains(form.run, a) && !splits_lines;
    });
    if (by_columns) {
      std::erase_if(group_.shared, [&](const Expr& a) { return a != anchor.axes()[0]; });
      group_.shared.push_back(columns_ = form.run[0]);
      group_.column_step = int64_t{form.vectors} * form.lanes;
    }
    group_.members = {member_for(anchor, mapped(anchor.axes(), [](const Expr& a) { return std::optional(Tie{a}); }))};
    group_.points[&anchor] = anchor.axes();
    for (const Stage* epilogue : anchor.epilogues) group_.points[epilogue] = epilogue->index_in_host;
    tiling_.cycles = alone(group_.members[0]);
  }

  /// The group that gains most, together with what `gains_before` says that the stages before its first can gain.
  Choice build(const std::unordered_set<const Stage*>& taken, const std::vector<double>& gains_before) {
    const auto later = [](const Stage* a, const Stage* b) { return a->order > b->order; };
    std::set<Stage*, decltype(later)> candidates;
    const auto add_producers = [&](const Stage& member) {
      for (const Stage* part : unit_of(member)) {
        for (Stage* source : schedule_.producers(*part)) {
          if (&source->loop_owner() != &member) candidates.insert(&source->loop_owner());
        }
      }
    };
    add_producers(anchor_);
    // A member that loses a little is kept on trial, since it may open the way to one that gains much.
    constexpr double trial_loss = 0.03;
    Choice best{.total_gain = gains_before[anchor_.order]};
    double gain = 0, best_gain = 0;
    while (!candidates.empty() && group_.members.size() < most_members) {
      Stage& stage = *candidates.extract(candidates.begin()).value();
      const std::optional<State> larger = taken.contains(&stage) ? std::nullopt : with_member(stage);
      if (!larger) continue;
      const Tiling tiling = best_tiling(*larger);
      const double change =
          tiling_.cycles + alone(larger->members.back()) + traffic(larger->members.back()) - tiling.cycles;
      if (gain + change < best_gain - trial_loss * tiling_.cycles) continue;
      std::tie(group_, tiling_) = std::pair(*larger, tiling);
      add_producers(stage);
      best_gain = std::max(best_gain, gain += change);
      if (gain + gains_before[stage.order] > best.total_gain)
        best = {current_group(), gain + gains_before[stage.order]};
    }
    return best;
  }

 private:
  struct State {
    std::vector<Member> members;  ///< The anchor first. Epilogues count as parts of their hosts.
    int64_t column_step = 1;      ///< A block of columns is whole panels of every member.
    Exprs shared;                 ///< The anchor's axes that every member follows, outermost first.
    std::unordered_map<const Stage*, Index>
        points;  ///< The axes of each stage, in terms of the anchor's and of new ones.
  };

  Group current_group() const {
    Group group{{group_.shared.begin(), group_.shared.begin() + tiling_.last + 1}, tiling_.block};
    for (const Member& member : group_.members)
      group.members.emplace_back(member.stage, extents_in_tile(group_, member, tiling_));
    return group;
  }

  Member member_for(Stage& stage, std::vector<std::optional<Tie>> ties) const {
    return {&stage, std::move(ties), typical_extents(stage), {stage, planner_.vectorization.at(&stage), target_}};
  }

  /// The stage and its epilogues, latest first.
  static std::vector<const Stage*> unit_of(const Stage& stage) {
    std::vector<const Stage*> unit(stage.epilogues.rbegin(), stage.epilogues.rend());
    unit.push_back(&stage);
    return unit;
  }

  std::optional<State> with_member(Stage& stage) const {
    if (stage.formula() == nullptr || stage.folded || stage.pinned || stage.may_fail() || is_ragged(stage) ||
        planner_.vectorization.at(&stage).blocks != nullptr)
      return std::nullopt;
    // Rows that may be few or many stay whole, so such a product joins only where its weights are cut into parts.
    const bool keeps_rows = has_few_or_many_rows(planner_.vectorization.at(&stage));
    if (keeps_rows && std::ranges::none_of(schedule_.producers(stage), &Stage::folded)) return std::nullopt;
    State state = group_;
    std::vector<std::optional<Tie>> ties;
    for (const Stage* part : unit_of(stage)) {
      std::vector<Index> reads;
      for (const Stage* reader : schedule_.readers(*part)) {
        if (!state.points.contains(reader)) return std::nullopt;
        Rewriter at(pair_up(reader->axes(), state.points[reader]));
        for (const Expr& element : reader->loads_of(*part)) reads.push_back(at(element->args));
      }
      if (part->is_output || part->is_updated || reads.empty()) return std::nullopt;

      ties.clear();
      Index& point = state.points[part];
      for (size_t d = 0; d < part->shape().size(); ++d) {
        const auto [tie, index] = find_tie(mapped(reads, [&](const Index& read) { return read[d]; }), state.shared);
        ties.push_back(tie);
        point.push_back(tie ? index : axis(part->shape()[d]));
      }
      std::erase_if(state.shared, [&](const Expr& a) {
        return std::ranges::none_of(ties, [&](const auto& t) { return t && t->axis == a; });
      });
    }
    // The vector axes of a member stay whole.
    const Vectorization& form = planner_.vectorization.at(&stage);
    for (size_t d = 0; d < ties.size(); ++d) {
      if (ties[d] && keeps_rows && contains(form.rows, stage.axes()[d])) std::erase(state.shared, ties[d]->axis);
      if (ties[d] && !form.reduces && contains(form.run, stage.axes()[d]) && form.run.size() == 1 &&
          !is_reduced_result(stage)) {
        if (ties[d]->axis != columns_ || ties[d]->scale != 1 || ties[d]->width != 1)
          std::erase(state.shared, ties[d]->axis);
        state.column_step = std::lcm(state.column_step, int64_t{form.vectors} * form.lanes);
      }
    }
    state.members.emplace_back(member_for(stage, ties)).reread_bytes = reread_bytes(stage);
    return state.shared.empty() || (columns_.defined() && state.shared.back() != columns_) ? std::nullopt
                                                                                           : std::optional(state);
  }

  /// Of a stage that is about to join, if it reduces the rows of a tensor that the group reads too.
  double reread_bytes(const Stage& stage) const {
    if (!planner_.vectorization.at(&stage).reduces || contraction_factors(stage) || stage.inputs.empty()) return 0;
    const Tensor rows = std::ranges::max(stage.inputs, {}, [](const Tensor& t) { return typical_count(t.shape()); });
    const auto reads_them = [&](const auto& entry) { return contains(entry.first->inputs, rows); };
    if (std::ranges::none_of(group_.points, reads_them)) return 0;
    return typical_count(rows.shape()) * size_of(rows.dtype()) / typical_count(stage.shape());
  }

  /// A map on the results of row reductions is so small that part of a vector will do.
  bool is_reduced_result(const Stage& stage) const {
    return stage.is_map() && typical_count(stage.shape()) * 16 < typical_points(anchor_);
  }

  /// The shared axis that all of these indices follow, and an index that covers them all.
  std::pair<std::optional<Tie>, Expr> find_tie(const Exprs& indices, const Exprs& shared) const {
    const auto follows = std::ranges::find_if(shared, [&](const Expr& a) { return uses(indices[0], a); });
    if (follows == shared.end()) return {};
    int64_t scale = 0, low = INT64_MAX, high = INT64_MIN;
    for (const Expr& index : indices) {
      const auto line = linear_in(index, *follows);
      if (!line || line->stride->low < 1 || !line->stride.as_int() || uses_any(line->offset, shared)) return {};
      if (std::exchange(scale, line->stride->integer) != 0 && scale != line->stride->integer) return {};
      std::tie(low, high) = std::pair(std::min(low, line->offset->low), std::max(high, line->offset->high));
    }
    constexpr int64_t widest = 1 << 20;
    if (low < -widest || high > widest) return {};
    return {Tie{*follows, scale, high - low + 1}, *follows * scale + low + axis(high - low + 1)};
  }

  static Ints extents_in_tile(const State& state, const Member& member, const Tiling& tiling) {
    Ints extents = member.extents;
    for (size_t d = 0; d < extents.size(); ++d) {
      const std::optional<Tie>& tie = member.ties[d];
      const int place = tie ? position(state.shared, tie->axis) : -1;
      if (!tie || place < 0 || place > static_cast<int>(tiling.last)) continue;
      const int64_t block = place == static_cast<int>(tiling.last) ? tiling.block : 1;
      extents[d] = std::min(extents[d], tie->scale * (block - 1) + tie->width);
    }
    return extents;
  }

  /// Weights are fetched ahead, so most of the shorter of the two times is hidden.
  double with_weights(double cycles, double weight_bytes) const {
    const double streaming = weight_bytes * caution_ / Target::memory_bytes_per_cycle;
    return std::max(cycles, streaming) + std::min(cycles, streaming) / 6;
  }

  double alone(const Member& member) const {
    return with_weights(member.model.cycles(member.extents), member.model.shared_bytes(member.extents)) +
           launch_cycles * target_.cores;
  }

  /// Of writing the member's result whole and reading it back, and of fetching its rows once more.
  double traffic(const Member& member) const {
    const auto moving = [&](double bytes) {
      const bool stays_in_l2 = bytes / target_.cores <= static_cast<double>(target_.l2_bytes) / 3;
      return bytes * (stays_in_l2 ? per_byte_handed_on : per_byte_in_memory);
    };
    const double results = typical_count(member.stage->shape());
    return 2 * moving(results * stored_size(*member.stage)) + moving(results * member.reread_bytes);
  }

  /// `outer` counts the indices of the shared axes before the tiled one, which has `length`.
  double cycles_with(const State& state, const Tiling& tiling, double outer, double length) const {
    const double tiles = outer * std::ceil(length / static_cast<double>(tiling.block));

    double compute = 0, scratch = 0, reread = 0, weights = 0, all_weights = 0;
    for (const Member& member : state.members) {
      const Ints extents = extents_in_tile(state, member, tiling);
      compute += member.model.cycles(extents) + 10;
      weights += member.model.shared_bytes(extents);
      all_weights += member.model.shared_bytes(member.extents);
      if (member.stage != &anchor_) scratch += member.model.result_bytes(extents);
      reread = std::max(reread, member.reread_bytes * CostModel::results(extents));
    }
    scratch += reread;
    const auto l1 = static_cast<double>(target_.l1_bytes), l2 = static_cast<double>(target_.l2_bytes);
    const double spill = scratch <= l1 / 2     ? 0
                         : scratch <= l2 * 0.6 ? per_byte_in_l2
                         : scratch <= 2 * l2   ? per_byte_in_l3
                                               : per_byte_in_memory;
    // Each core reads the weights of its tiles: once if they stay in its L2, and else for every tile.
    const double readings = weights + scratch > l2 * 0.8
                                ? tiles * weights
                                : std::max(all_weights, std::min<double>(tiles, target_.cores) * weights);

    // The last tile along the axis is short, but the core that has it then waits.
    const double rounds = std::ceil(tiles / target_.cores) * target_.cores;
    const double filled = outer * length / static_cast<double>(tiling.block);
    const double paid = tiles >= 8 * target_.cores ? filled + 0.25 * (tiles - filled) + target_.cores / 2.0 : rounds;
    return with_weights(paid * compute, readings) + paid * 2 * scratch * spill + launch_cycles * target_.cores;
  }

  Tiling best_tiling(const State& state) const {
    Tiling best;
    for (size_t last = 0; last < state.shared.size(); ++last) {
      const int64_t length = std::max<int64_t>(estimate(state.shared[last].extent()), 1);
      const double outer = typical_count(extents_of({state.shared.begin(), state.shared.begin() + last}));
      std::set<int64_t> blocks = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
      for (const int64_t parts : {1, 2, 3, 4, 6, 8, 12, 14, 16}) blocks.insert((length + parts - 1) / parts);
      if (state.shared[last] == columns_) {
        blocks.clear();
        for (const int64_t panels : {1, 2, 3, 4}) blocks.insert(panels * state.column_step);
      }
      for (const int64_t block : blocks) {
        if (block > length) break;
        const double cycles = cycles_with(state, {last, block}, outer, static_cast<double>(length));
        if (cycles < best.cycles) best = {last, block, cycles};
      }
    }
    return best;
  }

  Planner& planner_;
  const Schedule& schedule_;
  const Target& target_;
  Stage& anchor_;
  /// Where sizes are a guess, a plan must also suit an input so small that its weights weigh this much more.
  double caution_ = product(anchor_.shape()).as_int() ? 1 : 4;
  Expr columns_;  ///< The vector axis, if that is tiled.
  State group_;
  Tiling tiling_;
};

Choice best_group(Planner& planner, Stage& anchor, const std::unordered_set<const Stage*>& taken,
                  const std::vector<double>& gains_before) {
  Choice by_rows = GroupBuilder(planner, anchor, false).build(taken, gains_before);
  // A window on each channel, as in a depthwise convolution, overlaps between rows but not between columns.
  const Vectorization& form = planner.vectorization.at(&anchor);
  if (!has_register_tiles(anchor, form) || form.shares || form.run.size() != 1) return by_rows;
  Choice by_columns = GroupBuilder(planner, anchor, true).build(taken, gains_before);
  return by_columns.total_gain > by_rows.total_gain ? by_columns : by_rows;
}

}  // namespace

void form_groups(Planner& planner) {
  const auto can_anchor = [&](const Stage& stage) {
    return !stage.pinned && stage.formula() != nullptr && stage.is_root() && !stage.folded && !is_ragged(stage) &&
           !has_few_or_many_rows(planner.vectorization.at(&stage)) &&
           planner.vectorization.at(&stage).blocks == nullptr;
  };
  // Taking in a producer robs it of a group of its own. So a first pass finds what each prefix of the stages can gain.
  const std::vector<Stage*> stages = planner.schedule.stages();
  std::vector<double> gains_before = {0};
  std::vector<Group> wanted;
  for (Stage* stage : stages) {
    Choice choice =
        can_anchor(*stage) ? best_group(planner, *stage, {}, gains_before) : Choice{{}, gains_before.back()};
    gains_before.push_back(choice.total_gain);
    wanted.push_back(std::move(choice.group));
  }

  std::unordered_set<const Stage*> taken;
  std::for_each(stages.rbegin(), stages.rend(), [&](Stage* anchor) {
    Group& group = wanted[anchor->order];
    const auto is_taken = [&](const auto& member) { return taken.contains(member.first); };
    if (taken.contains(anchor)) return;
    if (std::ranges::any_of(group.members, is_taken)) group = best_group(planner, *anchor, taken, gains_before).group;
    for (const auto& [member, extents] : group.members) {
      taken.insert(member);
      // In scratch memory, a row whose length is not known need not end where the next begins.
      Vectorization& form = planner.vectorization.at(member);
      if (member != anchor && member->is_map() && form.run.size() > 1 && !form.run.back().extent().as_int())
        form.run = {form.run.back()};
    }
    if (!group.members.empty()) planner.groups[anchor] = std::move(group);
  });
}

}  // namespace tenfold
