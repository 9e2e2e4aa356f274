#include "plan/vector_axis.h"

#include <algorithm>
#include <cmath>

#include "expr/index.h"
#include "expr/walk.h"
#include "graph/cost.h"
#include "plan/access.h"
#include "plan/narrow.h"
#include "support/lists.h"

namespace tenfold {
namespace {

constexpr double shuffle = 0.5, gather = 8, lane_combination = 12;  ///< In plain vector operations.

struct Access {
  Expr element, offset;
  bool is_packable = false;  ///< A factor of a contraction, which can be copied into any layout.
  bool is_constant = false;
};

/// What the stage reads, and what it writes if that has a fixed layout.
std::vector<Access> accesses_of(const Schedule& schedule, const Stage& stage) {
  const Exprs operands = stored_operands(schedule, stage);
  Exprs elements = stage.reduces() ? find_all(usual_work(*stage.formula()), Op::Load) : stage.loads();
  if (const auto* scatter = std::get_if<Scatter>(&stage.definition)) {
    elements.push_back(stage.outputs[0](scatter->index));
  } else if (stage.is_map() && (stage.is_output || stage.is_updated)) {
    elements.push_back(stage.outputs[0](stage.axes()));
  }
  return mapped(elements, [&](const Expr& element) {
    const bool is_factor = contains(operands, element) && can_cache(stage, element);
    return Access{element, offset_of(schedule, element), is_factor, reads_only_constants(schedule, element)};
  });
}

/// `innermost`, and the axes around it that continue it in all of `accesses`, as far as that fills more lanes.
Exprs longest_run(const Stage& stage, const Expr& innermost, Exprs others, const std::vector<Access>& accesses,
                  int lanes) {
  Exprs run = {innermost};
  const auto has_margin = [&](const Expr& a) {
    const int d = stage.formula() ? position(stage.axes(), a) : -1;
    return d >= 0 && !(stage.layout.margins[d].before + stage.layout.margins[d].after).is(0);
  };
  const auto continues = [&](const Expr& outer) {
    return !contains(run, outer) && !contains(selected_axes(stage), outer) &&
           std::ranges::all_of(accesses, [&](const Access& access) {
             const auto across = linear_in(access.offset, outer);
             const auto along = linear_in(access.offset, run[0]);
             return across && along && across->stride == along->stride * run[0].extent();
           });
  };
  const auto is_far = [&](const Access& access) {
    return spread_along(access.offset, innermost, lanes) == Spread::Far;
  };
  if (std::ranges::any_of(accesses, is_far)) return run;
  std::ranges::reverse(others);
  while (!(product(extents_of(run)) % lanes).is(0) && !has_margin(run[0])) {
    const auto next = std::ranges::find_if(others, continues);
    if (next == others.end()) break;
    run.insert(run.begin(), *next);
  }
  return run;
}

/// Whether a reader that repeats the stage's elements needs them to lie along this axis: a convolution, for its
/// innermost loop, or an enlargement that is written in the caller's layout.
bool is_wanted_innermost(const Schedule& schedule, const Stage& stage, const Expr& a) {
  return std::ranges::any_of(schedule.readers(stage), [&](const Stage* reader) {
    const auto reads_along = [&](const Exprs& axes) {
      return !axes.empty() && reader->loads_of(stage)[0].arg(position(stage.axes(), a)) == axes.back();
    };
    if (reader->is_map() && reader->is_output)
      return reuse(*reader, stage) >= 4 && reads_along(reader->axes()) && !stage.is_output;
    if (!contraction_factors(*reader) || !reads_along(reader->reduce_axes())) return false;
    return multiplies_bytes(*reader) ? reuse(*reader, stage) >= 8
                                     : stage.layout.fill.defined() && reuse(*reader, stage) >= 64;
  });
}

/// The cost of one point, in units of a lane of a plain vector operation.
double cost_of(const Planner& planner, const Stage& stage, const Vectorization& form,
               const std::vector<Access>& accesses) {
  const Expr& along = form.run.back();
  const double length = typical_count(extents_of(form.run));
  const double vectors = std::ceil(length / form.lanes);

  double cost = 1;
  bool weights_vary = false;
  for (const Access& access : accesses) {
    const Spread spread = spread_along(access.offset, along, form.lanes);
    const double direct = spread == Spread::Far ? gather : spread == Spread::Near ? shuffle : 0;
    const bool is_packed = access.is_packable && !form.reduces && spread != Spread::Same;
    cost += !is_packed ? direct : access.is_constant ? 0 : direct / repeats_of(stage, access.element);
    weights_vary |= is_packed && access.is_constant;
  }
  if (form.reduces) cost += lane_combination / vectors + (contraction_factors(stage) ? 1 : 0);
  // Lanes along which both factors vary share neither, and so take two loads for each product.
  const auto varies = [&](const Access& access) { return uses(access.element, along); };
  if (!form.reduces && contraction_factors(stage) && !weights_vary && std::ranges::all_of(accesses, varies)) cost += 1;
  // Channels innermost suit every later convolution too, so they win unless they leave most lanes empty.
  if (weights_vary && !stage.is_output) cost /= 2.5;
  if (stage.reduces() && stage.is_output && !form.reduces && along != stage.axes().back())
    cost += 0.25;  // It must be transposed.
  if (stage.is_map() && is_wanted_innermost(planner.schedule, stage, along)) return 0;
  return cost * (vectors * form.lanes / length) / form.products;  // Axes that fill all lanes tie exactly.
}

void choose_rows(const Planner& planner, const Stage& stage, Vectorization& form) {
  const Exprs varying =
      filtered(find_all(stage.formula()->values, Op::Load), [&](const Expr& e) { return uses_any(e, form.run); });
  const Exprs others = filtered(memory_order(planner, stage, form), [&](const Expr& a) {
    const auto in_extent = [&](const Expr& k) { return uses(k.extent(), a); };
    return !contains(form.run, a) && !a.extent().is(1) && std::ranges::none_of(stage.reduce_axes(), in_extent);
  });
  form.rows = filtered(
      others, [&](const Expr& a) { return std::ranges::none_of(varying, [&](const Expr& e) { return uses(e, a); }); });
  const bool is_window = std::ranges::any_of(varying, [&](const Expr& e) {
    return std::ranges::any_of(e->args, [&](const Expr& i) {
      return !others.empty() && !i->has_load && uses(i, others.back()) && uses_any(i, stage.reduce_axes());
    });
  });
  form.shares = !form.rows.empty() || (contraction_factors(stage) && !is_window);
  if (form.rows.empty() && is_window) form.rows = {others.back()};
  // Rows that run on into the next line cost a division each, which a short reduction does not hide.
  constexpr int64_t long_line = 48, short_depth = 200;
  form.spans_lines = form.rows.size() > 1 && (estimate(form.rows.back().extent()) < long_line ||
                                              typical_count(extents_of(stage.reduce_axes())) > short_depth);
}

}  // namespace

bool has_register_tiles(const Stage& stage, const Vectorization& form) {
  return stage.reduces() && !form.reduces && !form.run.empty() && selected_axes(stage).empty();
}

bool has_few_or_many_rows(const Vectorization& form) {
  const Expr rows = product(extents_of(form.rows));
  return form.shares && !rows.as_int() && estimate(rows) < many_rows;
}

Vectorization choose_vectorization(const Planner& planner, const Stage& stage) {
  const std::vector<Access> accesses = accesses_of(planner.schedule, stage);
  const int lanes = planner.target.lanes(stage.outputs[0].dtype());
  const Exprs unrolled = selected_axes(stage);
  const auto candidates = [&](bool reduces) {
    const auto loops = filtered(stage.loops, [&](const Loop& loop) {
      const auto in_extent = [&](const Expr& k) { return uses(k.extent(), loop.axis); };
      return loop.reduces == reduces && !loop.ordered && loop.axis.extent()->high > 1 &&
             std::ranges::none_of(stage.reduce_axes(), in_extent);
    });
    return mapped(loops, [](const Loop& loop) { return loop.axis; });
  };

  Vectorization best;
  // Lanes that a scatter must gather and scatter one by one are slower than scalars in the order of memory.
  double least = stage.formula() != nullptr ? INFINITY : 2 * gather;
  for (const bool reduces : {true, false}) {
    for (const Expr& a : candidates(reduces)) {
      if (contains(unrolled, a) || (reduces && !unrolled.empty())) continue;
      const bool can_fuse = !contraction_factors(stage) && !is_ragged(stage);
      const Vectorization form{.run = can_fuse ? longest_run(stage, a, candidates(reduces), accesses, lanes) : Exprs{a},
                               .lanes = lanes,
                               .reduces = reduces,
                               .products = reduces ? 1 : products_per_lane(planner.schedule, stage, a)};
      const double cost = cost_of(planner, stage, form, accesses);
      if (cost <= least) std::tie(best, least) = std::pair(form, cost);
    }
  }
  if (has_register_tiles(stage, best)) choose_rows(planner, stage, best);
  return best;
}

Exprs memory_order(const Planner& planner, const Stage& stage, const Vectorization& form) {
  Exprs order = stage.axes();
  const Exprs loads = stage.loads();
  if (!loads.empty() && !stage.is_output && !stage.is_updated && !contraction_factors(stage)) {
    const Expr largest = std::ranges::max(loads, {}, [](const Expr& e) { return typical_count(e->array->shape); });
    // The axes that it reads take, among themselves, the order of the dimensions that they index.
    Exprs read;
    for (const int d : planner.schedule.layout_of(Tensor(largest->array)).order()) {
      for (const Expr& a : stage.axes()) {
        if (uses(largest.arg(d), a)) add_unique(read, a);
      }
    }
    auto next = read.begin();
    for (Expr& a : order) a = contains(read, a) ? *next++ : a;
  }
  if (form.reduces) return order;
  return joined(filtered(order, [&](const Expr& a) { return !contains(form.run, a); }), form.run);
}

}  // namespace tenfold
