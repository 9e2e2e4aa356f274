// What the planner reads off a formula: how often it touches its inputs, and how those lie along an axis.
#pragma once

#include <array>

#include "schedule/schedule.h"

namespace tenfold {

/// The typical number of points of a box, as a float because products of sizes may be huge.
double typical_count(const Shape& shape);
double typical_points(const Stage& stage);
double typical_bytes(const Stage& stage);
/// The bytes of an element once the stage's epilogues are done with it.
int stored_size(const Stage& stage);

/// The instructions that one evaluation takes, loads and index arithmetic aside.
int64_t instruction_count(const Exprs& values);

/// How many times `reader` reads each element of `producer`, on average.
double reuse(const Stage& reader, const Stage& producer);

/// The loops of a nest other than `taken`, outermost first.
Exprs other_loops(const LoopNest& nest, const Exprs& taken);

/// Those of its formula, if it has one.
Exprs selected_axes(const Stage& stage);

/// The two factors, if the stage sums products and at least one factor repeats along an axis of the result. Bytes are
/// given as they are before they are widened.
std::optional<std::array<Expr, 2>> contraction_factors(const Stage& stage);
/// Whether it is a contraction of bytes into int32.
bool multiplies_bytes(const Stage& stage);
/// Whether the extent of a reduction axis varies from one element of the result to the next.
bool is_ragged(const Stage& stage);
/// Whether it is known to have no points. Its formula is then never evaluated, and may read anywhere.
bool is_empty(const Stage& stage);
/// Whether a factor of a reduction can be evaluated for all values of its axes, even those that it leaves out,
/// and may be stored.
bool can_cache(const Stage& stage, const Expr& factor);
/// How many points of the stage evaluate one value of `part`.
double repeats_of(const Stage& stage, const Expr& part);
/// The load in a factor that is a load or a padded one.
std::optional<Expr> plain_load(const Expr& factor);

/// Whether all that it reads is known at compile time.
bool reads_only_constants(const Schedule& schedule, const Expr& e);

/// How the elements that consecutive values of an axis read lie in memory.
enum class Spread : uint8_t {
  Same,
  Contiguous,
  Near,  ///< Within a few vectors, so that a shuffle sorts them.
  Far,
};
Spread spread_along(const Expr& offset, const Expr& axis, int lanes);
/// The place in memory that a load reads, up to a constant.
Expr offset_of(const Schedule& schedule, const Expr& element);

}  // namespace tenfold
