// The one thing that a program may ask about the machine that runs it.
#pragma once

#include "expr/expr.h"

namespace tenfold {

/// How many threads the call may use. Each back end binds it in the entry function. No result may depend on it.
inline const Expr& thread_count() {
  static const Expr* const count = new Expr(dim("threads"));
  return *count;
}

}  // namespace tenfold
