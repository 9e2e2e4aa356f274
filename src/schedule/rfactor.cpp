// Splitting a reduction into partial results and their combination.
#include <algorithm>

#include "expr/print.h"
#include "graph/formula.h"
#include "schedule/iteration.h"
#include "schedule/schedule.h"
#include "support/lists.h"

namespace tenfold {

Stage& Schedule::rfactor(Stage& stage, const Expr& loop) {
  const Compute formula = formula_of(stage, "rfactor");
  const Loop factored = stage.loops[stage.position_of(loop)];
  if (!factored.reduces) {
    const auto names =
        mapped(filtered(stage.loops, std::mem_fn(&Loop::reduces)), [](const Loop& l) { return l.axis->text; });
    fail("cannot rfactor '{}' of stage '{}': it is not a reduction axis; {}", loop, stage.name,
         names.empty() ? "the stage has none" : fmt::format("choose '{}'", fmt::join(names, "', '")));
  }

  // The reduction axes in terms of their loops, with the factored one outermost and the result's axes left whole.
  LoopNest nest = stage;
  nest.loops = {{.axis = loop, .kind = LoopKind::Parallel, .reduces = true}};
  for (const Loop& other : stage.loops) {
    if (other.reduces && other.axis != loop)
      nest.loops.push_back({.axis = other.axis, .kind = LoopKind::Parallel, .reduces = true});
  }
  const Iteration iteration(nest, {}, {}, formula.reduce_axes);
  const Exprs vars = mapped(iteration.levels, [](const Iteration::Level& level) { return level.var; });
  if (vars[0].extent()->has_load || uses_any(vars[0].extent(), formula.axes)) {
    fail("cannot rfactor '{}' of stage '{}': its extent varies; split it, and rfactor the inner part", loop,
         stage.name);
  }

  Rewriter in_loops(iteration.values());
  Expr exists = boolean(true);
  for (const Iteration::Guard& guard : iteration.guards) exists = exists & (guard.value < guard.limit);
  const Expr where = select(exists, in_loops(formula.where), boolean(false));
  const Compute partial{joined({vars[0]}, formula.axes),
                        in_loops(formula.values),
                        formula.reducer,
                        {vars.begin() + 1, vars.end()},
                        where};
  const Tensors made = compute(with_new_axes(partial), stage.name + ".partial");
  Stage& result = insert_before(stage, made[0]);

  const Exprs values = mapped(made, [&](const Tensor& t) { return t(joined({vars[0]}, formula.axes)); });
  redefine(stage, Compute{formula.axes, values, formula.reducer, {vars[0]}, boolean(true), formula.init});
  stage.drop_reduction_loops();
  stage.specializations.clear();
  stage.loops.push_back({.axis = vars[0], .reduces = true});
  return result;
}

}  // namespace tenfold
