#include "plan/plan.h"

#include "plan/steps.h"
#include "support/lists.h"

namespace tenfold {

std::vector<Stage*> Planner::free_stages() const {
  return filtered(schedule.stages(), [](const Stage* stage) { return !stage->pinned; });
}

void plan(Schedule& schedule, const Target& target) {
  Planner planner{schedule, target};
  for (const auto step :
       {inline_stages, factor_reductions, simplify_operands, choose_layouts, form_groups, arrange_loops}) {
    step(planner);
    schedule.prune();
  }
  for (const Stage* stage : schedule.stages()) {
    for (const auto& body : stage->bodies) plan(*body, target);
  }
}

}  // namespace tenfold
