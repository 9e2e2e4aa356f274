// The passes that take a loop program from what lowering wrote to what a code generator needs.
#pragma once

#include "loops/program.h"

namespace tenfold {

/// Fails the call before a buffer is allocated whose size overflows.
void check_sizes(Program& program);

/// Gives the vectors between the borders of a row a body without the selects that only the borders need.
void specialize_interiors(Program& program);

/// Packs the buffers of the workspace into one allocation, in which those with disjoint lifetimes share memory.
void plan_memory(Program& program);

/// Does arithmetic on 16-bit floats in float32, so that what is left of those types only moves bits. Casts between
/// float32 and the `converted` types are left too, for a processor that has instructions for them.
void widen_halves(Program& program, const std::vector<DType>& converted = {});

/// Replaces math functions by polynomials.
void expand_math(Program& program);

/// Writes out each iteration of the unrolled loops.
void unroll_loops(Program& program);

/// For a GPU. Afterwards each vector loop is one store of a load, which moves 2, 4 or 8 adjacent elements between
/// registers and memory that is aligned to their whole size.
void widen_accesses(Program& program);
/// How many values of `lane` give adjacent values of `index` that are aligned to their count: a power of two up to
/// `most`.
int64_t aligned_run(const Expr& index, const Expr& lane, int64_t most);

}  // namespace tenfold
