// A scatter without atomics. Its updates are sorted by destination, stably, and then a thread for each element of the
// result applies that element's in their order. So the last update wins, and a sum has the bits that a CPU gives it.
#include <algorithm>

#include "expr/index.h"
#include "expr/walk.h"
#include "plan/gpu/sort.h"
#include "plan/gpu/steps.h"

namespace tenfold::gpu {
namespace {

Extern by_sorting(const Scatter& scatter, const std::string& name) {
  const Shape& shape = scatter.data.shape();
  const Index element = axes_over(shape);

  // An axis that is a whole coordinate, and no part of another, spans a slice that moves as one.
  Substitution slice;
  Expr in_slice = boolean(true);
  Index coordinates, own;
  for (size_t d = 0; d < shape.size(); ++d) {
    const Expr& i = scatter.index[d];
    if (contains(scatter.axes, i) &&
        std::ranges::count_if(scatter.index, [&](const Expr& e) { return uses(e, i); }) == 1) {
      slice[i] = element[d];
      in_slice = in_slice & (element[d] < i.extent());
    } else {
      coordinates.push_back(i);
      own.push_back(element[d]);
    }
  }
  const Exprs axes = filtered(scatter.axes, [&](const Expr& a) { return !slice.contains(a); });
  const Expr count = product(extents_of(axes)), places = product(extents_of(own));
  const auto update = [&](const Expr& number) { return pair_up(axes, unflatten_index(number, extents_of(axes))); };
  const Sorted sorted = sort_keys(count, places, [&](const Expr& number) {
    return substitute(flatten_index(coordinates, extents_of(own)), update(number));
  });

  const List begin("begin", places), end("end", places), value("value", 1, scatter.data.dtype());
  const auto clear = [&](const Expr& place) { return joined(set(begin[place], 0), set(end[place], 0)); };
  const auto find_runs = [&](const Expr& i) {
    return let(sorted.key(i), [&](const Expr& key) {
      return joined(guarded(eq(i, 0) | ne(sorted.key(maximum(i - 1, 0)), key), set(begin[key], i)),
                    guarded(eq(i, count - 1) | ne(sorted.key(minimum(i + 1, count - 1)), key), set(end[key], i + 1)));
    });
  };

  const Expr place = flatten_index(own, extents_of(own));
  const bool overwrites = !uses(scatter.combined, scatter.previous) && !scatter.combined->has_check;
  const auto apply_run = [&](const Expr& first) {
    return let(end[place] - first, [&](const Expr& length) {
      return serial(length, [&](const Expr& i) {
        return let(sorted.source(first + i), [&](const Expr& number) {
          Substitution at = update(clamp_index(number, count));
          at.insert(slice.begin(), slice.end());
          at[scatter.previous] = value[0];
          return set(value[0], substitute(scatter.combined, at));
        });
      });
    });
  };
  const ArrayRef result = make_array(name, scatter.data.dtype(), shape);
  Block apply =
      in_order({value.allocate(), set(value[0], scatter.data(element)),
                guarded(in_slice, let(overwrites ? maximum(begin[place], end[place] - 1) : begin[place], apply_run)),
                set(load(result, element), value[0])});
  for (auto a = element.rbegin(); a != element.rend(); ++a)
    apply = {statement(For{*a, a->extent(), LoopKind::Parallel, std::move(apply)})};

  const Block all = in_order(
      {sorted.program, begin.allocate(), end.allocate(), parallel(places, clear), parallel(count, find_runs), apply});
  return {{result}, guarded(product(shape) > 0, all)};
}

}  // namespace

void sort_scatters(Planner& planner) {
  constexpr int64_t few_updates = 16;  // One thread applies these in turn in the time that the sort takes to launch.
  for (Stage* stage : planner.free_stages()) {
    const auto* scatter = std::get_if<Scatter>(&stage->definition);
    const Exprs ordered = mapped(filtered(stage->loops, std::mem_fn(&Loop::ordered)), std::mem_fn(&Loop::axis));
    if (scatter == nullptr || product(extents_of(ordered))->high <= few_updates) continue;
    Stage& data = planner.schedule[scatter->data];
    planner.schedule.restate(*stage, by_sorting(*scatter, stage->name));
    // Each element of the data is read once, so a copy or a tensor of zeros needs no pass of its own.
    if (data.is_map() && !data.is_kept && !data.may_fail()) planner.schedule.inline_stage(data);
  }
}

}  // namespace tenfold::gpu
