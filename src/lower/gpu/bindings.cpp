// The part of the nest builder that decides which threads compute a stage.
#include <algorithm>

#include "expr/print.h"
#include "lower/nest.h"
#include "support/lists.h"

namespace tenfold {

bool NestBuilder::binds(const Stage& stage, LoopKind kind) const {
  return std::ranges::any_of(members(stage), [&](const Stage* member) {
    const auto in_variant = [&](const Stage::Specialization& variant) { return variant.nest.has_loop(kind); };
    return member->has_loop(kind) || std::ranges::any_of(member->specializations, in_variant);
  });
}

void NestBuilder::settle_threads(const Stage& stage, LoopNest& nest) const {
  if (!target_.gpu) return;
  for (Loop& loop : nest.loops) loop.parts = 1;
  if (stage.consumer != nullptr && nest.has_loop(LoopKind::Grid)) {
    fail("stage '{}' is computed inside '{}', and so within one block; bind its loops to threads, not to blocks",
         stage.name, stage.consumer->name);
  }
  if (nest.has_loop(LoopKind::Threads) && !by_block_.contains(&stage)) {
    fail(
        "stage '{}' binds threads, but is computed at '{}' of '{}', which one thread runs alone; choose a loop outside "
        "all loops over threads, or reorder those inward",
        stage.name, stage.level, stage.consumer->name);
  }
  if (nest.has_loop(LoopKind::Threads) || !by_block_.contains(&stage)) return;

  // The other threads still take part in the stages inside it that are bound.
  int place = 0;
  for (const Stage* inner : attached_.contains(&stage) ? attached_.at(&stage) : std::vector<const Stage*>()) {
    if (binds(*inner, LoopKind::Threads)) place = std::max(place, nest.position_of(inner->level) + 1);
  }
  nest.loops.insert(nest.loops.begin() + place, Loop{axis(1, "first"), LoopKind::Threads});
}

}  // namespace tenfold
