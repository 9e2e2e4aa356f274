// Code evaluates both sides of a select, and whole register tiles. These rewrites keep that from reading out of
// bounds, or from failing a check on a value that nothing uses.
#pragma once

#include <functional>

#include "expr/expr.h"
#include "schedule/layout.h"

namespace tenfold {

/// Drops the bounds test of each padded read whose buffer has the margins for it.
Expr use_margins(const Expr& e, const std::function<Layout(const ArrayRef&)>& layout_of);

/// Masks each load and check under a select by the conditions that lead to it, unless the load is in bounds anyway.
Expr mask_selected(const Expr& e);

/// Masks every load and check by `condition`. If `varying` is given, a load that uses none of it is known to be safe.
Expr mask_all(const Expr& e, const Expr& condition, const Exprs& varying = {});

/// A window reads `row + tap`, and rows past the end are moved to the last by the Clamp `row`. This clamps the sum
/// instead, so that neighbouring rows still share their loads. `tap` is the variable of an unrolled loop.
Expr clamp_windows(const Expr& e, const Expr& row, const Expr& tap);

/// For a value that is only a guess: drops its checks, and masks each load by its own bounds.
Expr harmless(const Expr& e);

}  // namespace tenfold
