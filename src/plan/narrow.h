// Contractions whose operands stay narrow in memory: bytes for dot products, and weights that are unpacked in
// registers.
#pragma once

#include "plan/steps.h"

namespace tenfold {

/// The 16-bit float that `value` only widens, and perhaps pads with zeros. Else undefined.
Expr half_within(const Expr& value);

/// The one load in `value`, if a few instructions turn that into more bytes than it has. `axes` are those of `value`.
std::optional<Expr> compressed_source(const Expr& value, const Exprs& axes);
/// What a contraction takes from memory for each factor: the factor itself, or the constant that it is unpacked from.
Exprs stored_operands(const Schedule& schedule, const Stage& stage);

/// The reduction axes that choose among the codes in one loaded element. Unrolled, they leave constant shifts and
/// masks.
Exprs unpacking_axes(const Stage& stage);

/// How many products along the last reduction axis one instruction adds to each lane, if the lanes run along `column`.
int products_per_lane(const Schedule& schedule, const Stage& stage, const Expr& column);
/// Whether packing the operand pays, given how often each of its elements is used.
bool is_worth_packing(const Schedule& schedule, const Stage& stage, const Expr& operand, double repeats_to_pay);

/// Whether the stage's register tile multiplies with constants that take fewer bytes than its sums.
bool has_narrow_weights(const Schedule& schedule, const Stage& stage, const Vectorization& form);

/// If the stage's results are the sums of blocks of constant weights, which its one reader scales and adds up: the axis
/// that counts those blocks. Else undefined.
Expr block_axis(const Schedule& schedule, const Stage& stage, const Vectorization& form);

}  // namespace tenfold
