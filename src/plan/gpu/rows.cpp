// A stage that reads reductions of its own rows runs in one kernel with them. A block takes a few rows, and keeps what
// the stages pass on in shared memory.
#include <algorithm>
#include <map>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/gpu/steps.h"
#include "plan/gpu/walk.h"
#include "support/lists.h"

namespace tenfold::gpu {
namespace {

bool is_unplanned(const Stage& stage) {
  return stage.formula() != nullptr && stage.is_root() && !stage.pinned && !stage.folded &&
         !stage.has_loop(LoopKind::Grid);
}

/// Whether it has the axes of the stage whose loops compute it.
bool is_aligned(const Stage& part) {
  const auto same = [](const Expr& a, const Expr& b) { return proven(eq(a, b)); };
  return part.host == nullptr ||
         (std::ranges::equal(part.host_index, part.axes(), same) && part.shape() == part.host->shape());
}

class RowGroup {
 public:
  /// `rows` are some of the anchor's axes, in the order of its buffer.
  RowGroup(Planner& planner, Stage& anchor, const Exprs& rows)
      : planner_(planner), schedule_(planner.schedule), anchor_(anchor), rows_(rows) {
    places_[&anchor] = mapped(rows, [&](const Expr& a) { return position(anchor.axes(), a); });
    length_ = product(extents_of(columns_of(anchor)));
    team_ = row_team(*planner.target.gpu, typical_count(extents_of(rows)), length_);
    if (rows.empty()) team_.height = 1;
    constexpr int64_t most_bytes = 24 << 10;  // With more, too few blocks would share a multiprocessor.
    room_ = std::min(planner.target.gpu->shared_bytes / 2, most_bytes);
  }

  /// Arranges the group, unless it would hold no reduction or leave most of the GPU idle.
  bool form() {
    constexpr int64_t short_row = 1 << 14;
    const Expr count = product(extents_of(rows_));
    const bool is_enough = estimate(count) >= planner_.target.gpu->multiprocessors ||
                           (count->high <= few_rows ? length_->high : estimate(length_)) <= short_row;
    if (!is_enough || anchor_.axes().empty() || !runs_along_rows(anchor_)) return false;

    add_candidates(anchor_);
    while (!candidates_.empty()) consider(*candidates_.extract(std::prev(candidates_.end())).mapped());
    if (std::ranges::none_of(members_, &Stage::reduces)) return false;

    const Expr blocks = arrange_anchor();
    for (Stage* member : members_) {
      if (!rows_.empty()) member->bind(member->split(rows_of(*member).back(), team_.height).inner, "thread.y");
      if (const Exprs columns = columns_of(*member); !columns.empty())
        run_along(*member, fuse_inward(*member, columns), team_);
      schedule_.compute_at(*member, anchor_, blocks);
    }
    return true;
  }

 private:
  Exprs rows_of(const Stage& part) const {
    const Exprs axes = part.axes();
    return mapped(places_.at(&part.loop_owner()), [&](int d) { return axes[d]; });
  }

  Exprs columns_of(const Stage& stage) const {
    if (stage.reduces()) return by_stride(schedule_, dominant_load(stage), long_axes(stage.reduce_axes()));
    return filtered(stored_order(stage), [&](const Expr& a) { return !contains(rows_of(stage), a); });
  }

  bool runs_along_rows(const Stage& stage) const {
    const Exprs order = stored_order(stage);
    if (stage.reduces()) return order.size() == rows_.size() && team_for(planner_, stage).along_rows;
    return order.size() == rows_.size() ? &stage != &anchor_ : !contains(rows_of(stage), order.back());
  }

  void add_candidates(Stage& member) {
    for (const Stage* part : joined({&member}, member.epilogues)) {
      for (Stage* source : schedule_.producers(*part)) {
        if (&source->loop_owner() != &member) candidates_[source->loop_owner().order] = &source->loop_owner();
      }
    }
  }

  /// Where the stage has the rows among its axes, if all its readers are in the group and each reads its own row.
  std::optional<std::vector<int>> find_rows(Stage& stage) const {
    std::optional<std::vector<int>> found;
    for (const Stage* part : joined({&stage}, stage.epilogues)) {
      if (part->is_output || part->is_updated || part->may_fail() || !is_aligned(*part)) return {};
      for (const Stage* reader : schedule_.readers(*part)) {
        if (reader->host == &stage) continue;
        if (!places_.contains(&reader->loop_owner()) || !is_aligned(*reader)) return {};
        for (const Expr& element : reader->loads_of(*part)) {
          const auto places = mapped(rows_of(*reader), [&](const Expr& row) { return position(element->args, row); });
          if (contains(places, -1) || places != found.value_or(places)) return {};
          found = places;
        }
      }
    }
    const auto is_row = [&](int d, const Expr& row) { return stage.shape()[d] == row.extent(); };
    return found && std::ranges::equal(*found, rows_, is_row) ? found : std::nullopt;
  }

  void consider(Stage& stage) {
    const auto places = is_unplanned(stage) ? find_rows(stage) : std::nullopt;
    if (!places) return;
    places_[&stage] = *places;
    Expr bytes = 0;
    for (const Stage* part : joined({&stage}, stage.epilogues)) {
      for (const Tensor& output : part->outputs) bytes = bytes + size_of(output.dtype()) * team_.height;
    }
    if (!stage.reduces()) bytes = bytes * product(extents_of(columns_of(stage)));

    if (runs_along_rows(stage) && bytes.as_int() && bytes->high <= room_) {
      room_ -= bytes->high;
      members_.push_back(&stage);
      return add_candidates(stage);
    }
    places_.erase(&stage);
    if (is_worth_repeating(stage)) {
      add_candidates(stage);
      schedule_.inline_stage(stage);
    }
  }

  /// A row that doesn't fit is computed again by each reader, if that lets the reductions before it join.
  bool is_worth_repeating(const Stage& stage) const {
    const auto is_statistic = [&](const Stage* source) {
      return source->loop_owner().reduces() && reuse(stage, *source) > 1;
    };
    const auto reads_once = [&](const Stage* reader) { return reader->host == nullptr && reuse(*reader, stage) <= 1; };
    return stage.is_map() && !stage.is_kept && stage.epilogues.empty() &&
           std::ranges::any_of(schedule_.producers(stage), is_statistic) &&
           std::ranges::all_of(schedule_.readers(stage), reads_once);
  }

  /// Returns the loop over blocks.
  Expr arrange_anchor() {
    const Exprs columns = columns_of(anchor_);
    Expr block, along = fuse_inward(anchor_, columns);
    if (!rows_.empty()) {
      Exprs outer = rows_;
      const auto [blocks, row] = anchor_.split(outer.back(), team_.height);
      outer.back() = blocks;
      block = fuse_inward(anchor_, outer);
      anchor_.bind(row, "thread.y");
    } else if (anchor_.reduces()) {
      block = anchor_.axes()[0];
    } else {
      const LoopNest::Parts parts = anchor_.split(along, length_);
      std::tie(block, along) = std::pair(parts.outer, parts.inner);
    }
    move_outward(anchor_, block);
    anchor_.bind(block, "block.x");
    run_along(anchor_, fuse_inward(anchor_, {along}), team_);
    return block;
  }

  Planner& planner_;
  Schedule& schedule_;
  Stage& anchor_;
  Exprs rows_;
  Expr length_;
  Team team_;
  int64_t room_;                                               ///< Of shared memory.
  std::unordered_map<const Stage*, std::vector<int>> places_;  ///< Of the rows among each member's axes.
  std::map<int, Stage*> candidates_;                           ///< By order.
  std::vector<Stage*> members_;
};

}  // namespace

void fuse_rows(Planner& planner) {
  const std::vector<Stage*> stages = planner.free_stages();
  std::for_each(stages.rbegin(), stages.rend(), [&](Stage* anchor) {
    if (!is_unplanned(*anchor) || planner.schedule.producer(anchor->outputs[0]) == nullptr) return;
    for (const Expr& element : anchor->loads()) {
      const Stage* source = planner.schedule.producer(Tensor(element->array));
      if (source == nullptr || reuse(*anchor, *source) <= 1) continue;
      const Exprs rows = filtered(stored_order(*anchor), [&](const Expr& a) { return uses(element, a); });
      if (RowGroup(planner, *anchor, rows).form()) return;
    }
  });
}

}  // namespace tenfold::gpu
