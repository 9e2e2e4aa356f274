#include "plan/plan.h"

#include "plan/gpu/steps.h"
#include "plan/steps.h"
#include "support/lists.h"

namespace tenfold {

std::vector<Stage*> Planner::free_stages() const {
  return filtered(schedule.stages(), [](const Stage* stage) { return !stage->pinned; });
}

void plan(Schedule& schedule, const Target& target) {
  Planner planner{schedule, target};
  using Steps = std::vector<void (*)(Planner&)>;
  const Steps for_cpu = {inline_stages,  factor_reductions, simplify_operands,
                         choose_layouts, form_groups,       arrange_loops};
  const Steps for_gpu = {inline_stages, gpu::sort_scatters, gpu::choose_layouts, gpu::fuse_rows, gpu::arrange_loops};
  for (const auto step : target.gpu ? for_gpu : for_cpu) {
    step(planner);
    schedule.prune();
  }
  for (const Stage* stage : schedule.stages()) {
    for (const auto& body : stage->bodies) plan(*body, target);
  }
}

}  // namespace tenfold
