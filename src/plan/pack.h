// Copies of a contraction's operands, in the order that its register tiles read them.
#pragma once

#include "plan/steps.h"

namespace tenfold {

struct Panels {
  Stage* stage;
  bool is_plain;  ///< Whether both sides of the copy run along the columns.
};

/// Copies what varies along the stage's lanes into panels.
std::vector<Panels> pack_columns(Planner& planner, Stage& stage, const Vectorization& form);
/// For dot products: a copy of the operand that all lanes share, if its bytes don't lie side by side yet. Else null.
Stage* pack_words(Schedule& schedule, Stage& stage, const Vectorization& form);

}  // namespace tenfold
