// Rewrites reductions into the forms that the later steps make fast.
#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// The least constant margins that hold a padded read, if small ones do.
std::optional<std::vector<Layout::Margin>> margins_for(const Expr& element) {
  constexpr int64_t widest = 128;
  std::vector<Layout::Margin> margins;
  for (size_t d = 0; d < element->args.size(); ++d) {
    const Expr &index = element.arg(d), &extent = element->array->shape[d];
    if (index->low < -widest || !proven(index < extent + widest)) return std::nullopt;
    int64_t after = 0;
    while (!proven(index < extent + after)) ++after;
    margins.push_back({std::max<int64_t>(-index->low, 0), after});
  }
  return margins;
}

/// For each tensor that can't have margins itself, the latest copy that has.
using Copies = std::unordered_map<Tensor, Stage*>;

/// Gives the tensor of a padded read its margins, or a copy of it if its own buffer can't have them.
void add_margins(Schedule& schedule, Copies& copies, Stage& reader, const Tensor& tensor, const Expr& fill,
                 const std::vector<Layout::Margin>& margins) {
  const auto can_hold = [&](const Stage* stage) {
    return stage != nullptr && stage->formula() != nullptr && stage->outputs.size() == 1 && !stage->is_output &&
           !stage->is_updated && !stage->pinned && (!stage->layout.fill.defined() || stage->layout.fill == fill);
  };
  Stage* source = schedule.producer(tensor);
  if (!can_hold(source) && can_hold(copies[tensor])) {
    source = copies[tensor];
    Rewriter redirect([&](const Expr& e) { return e->array == tensor.array() ? source->outputs[0](e->args) : e; });
    schedule.rewrite(reader, std::ref(redirect));
  } else if (!can_hold(source)) {
    source = copies[tensor] = &schedule.cache_read(tensor, {&reader});
    source->folded = reads_only_constants(schedule, source->formula()->values[0]);
  }
  Layout layout = source->layout;
  layout.fill = fill;
  for (size_t d = 0; d < margins.size(); ++d) {
    layout.margins[d] = {maximum(layout.margins[d].before, margins[d].before),
                         maximum(layout.margins[d].after, margins[d].after)};
  }
  source->store_as(layout);
}

void add_margins(Schedule& schedule, Copies& copies, Stage& reader) {
  for (const Tensor& tensor : Tensors(reader.inputs)) {
    std::vector<Layout::Margin> widest(tensor.rank());
    Expr fill;
    int reads = 0;
    for (const Expr& part : find_all(reader.expressions(), Op::Select)) {
      const auto read = as_padded_read(part);
      if (!read || read->element->array != tensor.array() || (fill.defined() && fill != read->fill)) continue;
      const auto margins = margins_for(read->element);
      if (!margins) continue;
      fill = read->fill;
      ++reads;
      for (int d = 0; d < tensor.rank(); ++d) {
        widest[d] = {maximum(widest[d].before, (*margins)[d].before), maximum(widest[d].after, (*margins)[d].after)};
      }
    }
    if (reads > (reader.reduces() ? 0 : 1)) add_margins(schedule, copies, reader, tensor, fill, widest);
  }
}

/// A factor that repeats and is more than a load is computed once, in a stage of its own.
void hoist_factors(Schedule& schedule, Stage& stage) {
  const Exprs all = joined(stage.axes(), stage.reduce_axes());
  for (const Expr& factor : stored_operands(schedule, stage)) {
    const Exprs used = filtered(all, [&](const Expr& a) { return uses(factor, a); });
    const bool is_constant = reads_only_constants(schedule, factor);
    if ((is_constant ? factor.op() == Op::Load : plain_load(factor).has_value()) || repeats_of(stage, factor) < 4 ||
        !can_cache(stage, factor))
      continue;
    schedule.cache_read(stage, factor, used).folded = is_constant;
  }
}

}  // namespace

void factor_reductions(Planner& planner) {
  // The number of parts follows from the shape alone, so the result is the same on any number of threads.
  constexpr double few_results = 16, least_part = 1 << 15;
  constexpr int64_t most_parts = 64;
  for (Stage* stage : planner.free_stages()) {
    if (!stage->reduces() || stage->folded || is_ragged(*stage)) continue;
    const Exprs long_axes = filtered(stage->reduce_axes(), [](const Expr& a) { return !a.extent().is(1); });
    const double length = typical_count(extents_of(long_axes));
    const double results = typical_count(stage->shape());
    if (results > few_results * planner.target.lanes(DType::Float32) ||
        length < 2 * least_part / std::min(results, few_results))
      continue;
    // Results that lie side by side in the input share their vectors, so they make fewer tasks.
    const auto is_innermost = [&](const Expr& e) {
      return !e->args.empty() && uses_any(e->args.back(), stage->axes());
    };
    if (results >= few_results && std::ranges::none_of(stage->loads(), is_innermost)) continue;

    const Expr& whole = long_axes[0];
    const auto inner = static_cast<int64_t>(length / typical_count({whole.extent()}));
    const int64_t least = std::max<int64_t>(static_cast<int64_t>(least_part / results) / inner, 1);
    const Expr part = maximum(ceil_div(whole.extent(), most_parts), least);
    planner.schedule.rfactor(*stage, stage->split(whole, inner == 1 ? round_up(part, 256) : part).outer);
  }
}

void simplify_operands(Planner& planner) {
  for (Stage* stage : planner.free_stages()) hoist_factors(planner.schedule, *stage);
  Copies copies;
  for (Stage* stage : planner.free_stages()) {
    if (stage->formula() != nullptr) add_margins(planner.schedule, copies, *stage);
  }
}

}  // namespace tenfold
