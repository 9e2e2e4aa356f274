// The range that an index covers while some of its axes run, in terms of the others.
#pragma once

#include <functional>

#include "expr/expr.h"

namespace tenfold {

/// Both ends are included.
struct Interval {
  Expr low, high;
};

/// Nothing if the index has no known bound. Values loaded from data count as running too.
std::optional<Interval> interval_of(const Expr& index, const std::function<bool(const Expr& var)>& runs);

}  // namespace tenfold
