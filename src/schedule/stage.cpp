#include "schedule/stage.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/print.h"
#include "expr/walk.h"
#include "graph/contents.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {

LoopNest& Stage::specialize(const Expr& condition) {
  const auto is_dimension = [](const Expr& var) { return var->estimate > 0; };
  if (condition.dtype() != DType::Bool || condition->has_load ||
      !std::ranges::all_of(find_all({condition}, Op::Var), is_dimension)) {
    fail("cannot specialize stage '{}' on {}: use a condition on dimensions", name, condition);
  }
  return specializations.emplace_back(Specialization{condition, static_cast<const LoopNest&>(*this)}).nest;
}

Stage& Stage::store_as(Layout new_layout) {
  if (is_output || is_updated || formula() == nullptr) {
    fail(
        "cannot change the layout of '{}': outputs, scatters and loop programs are row-major; use cache_write or "
        "cache_read, and lay out the new stage",
        name);
  }
  in_context(fmt::format("stage '{}'", name), [&] { new_layout.validate(outputs[0].rank()); });
  layout = std::move(new_layout);
  return *this;
}

Exprs Stage::axes() const {
  if (const auto* scatter = std::get_if<Scatter>(&definition)) return scatter->axes;
  return formula() ? formula()->axes : Exprs();
}

std::vector<Loop> Stage::initial_loops() const {
  // Different iterations of a scatter's axis write different elements if it is a whole coordinate of the destination.
  const auto* scatter = std::get_if<Scatter>(&definition);
  const auto spatial = [&](const Expr& a) {
    return Loop{.axis = a, .ordered = scatter != nullptr && !contains(scatter->index, a) && !a.extent().is(1)};
  };
  return joined(mapped(axes(), spatial),
                mapped(reduce_axes(), [](const Expr& a) { return Loop{.axis = a, .reduces = true}; }));
}

Exprs Stage::expressions() const {
  return match(
      definition, [](const Compute& c) { return c.expressions(); },
      [](const Scatter& s) { return joined(s.index, {s.combined}); },
      [](const Extern& e) { return expressions_in(e.body); },
      [&](const Measure&) { return mapped(inputs, [](const Tensor& size) { return size(); }); },
      [](const Control& c) { return Exprs{c.selector}; });
}

bool Stage::has_known_shape(size_t result) const {
  const Exprs measured = measured_by(outputs[0].node());
  return std::ranges::none_of(outputs[result].shape(), [&](const Expr& size) { return contains(measured, size); });
}

bool Stage::writes_in_place(size_t result) const {
  const auto* control = std::get_if<Control>(&definition);
  return control == nullptr || (result >= control->states && has_known_shape(result));
}

bool Stage::may_fail() const {
  return std::ranges::any_of(expressions(), [](const Expr& e) { return e->has_check; });
}

Exprs Stage::loads() const { return find_all(expressions(), Op::Load); }

Exprs Stage::loads_of(const Stage& producer) const {
  const auto arrays = mapped(producer.outputs, [](const Tensor& t) { return t.array(); });
  return filtered(loads(), [&](const Expr& e) { return contains(arrays, e->array); });
}

}  // namespace tenfold
