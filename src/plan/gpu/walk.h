// How threads should walk over a stage, so that neighbours touch neighbouring memory.
#pragma once

#include "plan/steps.h"

namespace tenfold::gpu {

/// The elements that a thread takes at once: the widest access, for float32.
inline constexpr int64_t quad = Gpu::access_bytes / 4;

/// The typical distance in memory between what consecutive values of `along` read: 0 if `element` does not depend on
/// it, and huge if data decides.
double stride_along(const Schedule& schedule, const Expr& element, const Expr& along);
/// The load among `roots` that depends on the most points of `axes`. Undefined if there is none.
Expr dominant_load(const Exprs& roots, const Exprs& axes);
Expr dominant_load(const Stage& stage);
/// `axes` from the farthest apart in `element` to the nearest. Unchanged unless that depends on each.
Exprs by_stride(const Schedule& schedule, const Expr& element, Exprs axes);

/// Those whose extent is not 1.
Exprs long_axes(const Exprs& axes);
/// The long axes of the stage's result, in the order of its buffer.
Exprs stored_order(const Stage& stage);
void move_outward(LoopNest& nest, const Expr& loop);
/// Makes the loops the innermost, in this order, and fuses them. There must be at least one.
Expr fuse_inward(LoopNest& nest, const Exprs& loops);

/// The threads that keep all multiprocessors busy enough to hide the latency of memory.
inline double full_load(const Gpu& gpu) { return 1024.0 * gpu.multiprocessors; }

/// So few rows are worth splitting among blocks where their length is not known.
inline constexpr int64_t few_rows = 4;

/// How the threads of a block share out a stage.
struct Team {
  bool along_rows = false;  ///< Whether neighbouring threads, and a thread's lanes, share a reduction.
  int64_t width = 1;        ///< Neighbouring threads.
  int64_t height = 1;       ///< Rows of those. They take other results if `along_rows`, and else share the reduction.
  int64_t lanes = 1;
};
/// Threads that run along rows of a typical length, of which there are `rows`.
Team row_team(const Gpu& gpu, double rows, const Expr& length);
Team team_for(const Planner& planner, const Stage& reduction);

/// Gives `loop`, the innermost, to the lanes of a row of the team's threads, which step along it together.
void run_along(Stage& stage, const Expr& loop, const Team& team);
/// Keeps the rounding error of a float sum over `loop` low, if that may be long.
void block_long_sum(Stage& stage, const Expr& loop);

}  // namespace tenfold::gpu
