// The loops of a stage, with its epilogues and with the stages that are computed inside it.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "lower/gpu/kernel.h"
#include "lower/loop_writer.h"
#include "lower/partition.h"
#include "lower/storage.h"
#include "schedule/bounds.h"
#include "schedule/schedule.h"

namespace tenfold {

class NestBuilder {
 public:
  /// Refuses a schedule in which a stage is computed where one of its readers can't see it.
  NestBuilder(Schedule& schedule, const Target& target, Storage& storage);

  /// The stages that a root stage's loops compute, itself included, earliest first.
  std::vector<const Stage*> members(const Stage& root) const;
  /// Whether anything reads the stage from memory.
  bool is_stored(const Stage& stage) const;

  /// Flat loops that compute a root stage. Each tensor that outlives them must be in the storage already.
  Block build(const Stage& root);
  /// Flat loops that write the margins of a stage's whole buffer.
  Block fill_margins(const Stage& stage) const;

 private:
  /// `wrap` gets the loops of each of the stage's variants.
  Block build(const Stage& stage, const Region& region, const Exprs& scope,
              const std::function<Block(Block)>& wrap = std::identity());
  Block build_loops(const Stage& stage, LoopNest nest, const Region& region, const Exprs& scope);
  /// Refuses loops that are bound where they can't be. A stage that binds no threads is given to the block's first.
  void settle_threads(const Stage& stage, LoopNest& nest) const;
  /// Whether the stage, or one within it, has such a loop.
  bool binds(const Stage& stage, LoopKind kind) const;
  /// Loops of which none is bound, as the target runs them.
  Block for_target(const Stage& root, const Block& loops) const;
  /// Gives a stage within others its buffers, for `need`.
  Block allocate(const Stage& stage, const Need& need, Memory memory);
  Block build_scatter(const Stage& stage, const LoopNest& nest, const LoopWriter& writer) const;
  Block build_extern(const Stage& stage);
  Block build_attached(const Stage& stage, const Iteration& iteration, int level, Exprs scope,
                       const std::function<Block()>& body);
  Block prefetches(const Stage& stage, const LoopNest& nest, const Iteration& iteration, int level,
                   const Ahead& later = {}) const;
  Block finish(const Stage& stage, const Substitution& point, const Exprs& values) const;
  Block fill_margins(const Stage& stage, const Region& held) const;
  /// A formula as it is evaluated: with margins in use, and masks on what selects guard.
  Expr prepared(const Expr& e) const;
  /// Whether an epilogue is needed exactly where its host is computed.
  bool is_same_region(const Stage& epilogue) const;
  void validate(const Stage& stage) const;

  Schedule& schedule_;
  const Target& target_;
  Storage& storage_;
  std::unordered_map<const Stage*, std::vector<const Stage*>> attached_;
  std::unordered_map<const Stage*, Region> regions_;  ///< Of the stages inside others, while those are built.
  GpuKernel kernel_;                                  ///< The one that is being built.
  std::unordered_set<const Stage*> by_block_;         ///< The stages that a block's threads compute together.
};

}  // namespace tenfold
