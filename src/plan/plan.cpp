#include "plan/plan.h"
namespace tenfold {
void plan(Schedule&, const Target&) {}
}  // namespace tenfold
