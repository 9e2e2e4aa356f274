// Loop and Scan.
#include "graph/control.h"
#include "graph/operator.h"
#include "onnx/scope.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// Each iteration of an unrolled loop has code of its own.
constexpr int64_t most_unrolled = 1024;

Values as_values(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

Tensor flag(bool value) { return ops::asarray(boolean(value), DType::Bool); }

/// Gives the condition, the next states and the slices.
Values iterate(const Scope& scope, const GraphProto& body, const Expr& iteration, const Values& states) {
  Values inputs = joined<Value>({ops::asarray(iteration, DType::Int64), flag(true)}, states);
  // A body may declare these as vectors of one element.
  for (size_t i = 0; i < std::min<size_t>(body.inputs.size(), 2); ++i) {
    if (body.inputs[i].shape && body.inputs[i].shape->size() == 1)
      inputs[i] = ops::reshape(std::get<Tensor>(inputs[i]), {1});
  }
  Values outputs = scope.run_body(body, inputs, {iteration});
  if (outputs.size() <= states.size())
    fail("its body has {} outputs for a condition and {} states", outputs.size(), states.size());
  outputs[0] = ops::reshape(tensors_in({outputs[0]}, "the condition")[0], {});
  return outputs;
}

/// The length of a sequence must be known at each step, so a loop that carries one is written out.
Values unrolled(Use& n, Values states, Scope& scope) {
  const GraphProto& body = n.graph("body");
  const auto holds = [&](const Tensor& condition) {
    return !scope.context().fixed(ops::reshape(condition, {}), "the condition of a loop that carries a sequence")[0].is(
        0);
  };
  const int64_t count =
      n.has_input(0)
          ? scope.context().fixed(ops::reshape(n[0], {}), "the count of a loop that carries a sequence")[0]->integer
          : INT64_MAX;
  std::vector<Tensors> slices(std::max(body.outputs.size(), states.size() + 1) - states.size() - 1);
  bool goes_on = !n.has_input(1) || holds(n[1]);
  for (int64_t i = 0; goes_on && i < count; ++i) {
    if (i == most_unrolled) fail<Unsupported>("a loop that carries a sequence may run at most {} times", most_unrolled);
    const Values outputs = iterate(scope, body, i, states);
    goes_on = holds(std::get<Tensor>(outputs[0]));
    std::copy_n(outputs.begin() + 1, states.size(), states.begin());
    for (size_t s = 0; s < slices.size(); ++s)
      slices[s].push_back(tensors_in({outputs[1 + states.size() + s]}, "a scan output")[0]);
  }
  for (const Tensors& parts : slices) {
    if (parts.empty()) fail<Unsupported>("a loop that carries a sequence and has scan outputs must run at least once");
    states.emplace_back(ops::stack(parts));
  }
  return states;
}

Values convert_loop(Use& n, const Values& inputs, Scope& scope) {
  const Values initial = ops::tail(inputs, std::min<size_t>(inputs.size(), 2));
  for (size_t i = 2; i < inputs.size(); ++i) n.optional(i);
  if (!std::ranges::all_of(initial, [](const Value& v) { return std::holds_alternative<Tensor>(v); }))
    return unrolled(n, initial, scope);

  const GraphProto& body = n.graph("body");
  const Tensors states = tensors_in(initial, "a state");
  const Expr count = n.has_input(0) ? minimum(n.place(0), largest_place) : largest_place;
  const Tensor start = n.has_input(1) ? ops::reshape(n[1], {}) : flag(true);
  const auto step = [&](const Expr& iteration, const Tensors& now) {
    return tensors_in(iterate(scope, body, iteration, as_values(now)), "each output of the body");
  };

  // Most loops keep their condition true. Their scan outputs then have a size that is known beforehand.
  const auto is_true = [&](const Tensor& t) { return scope.context().elements(t) == Exprs{boolean(true)}; };
  bool is_counted = n.has_input(0) && is_true(start) && body.outputs.size() > 1;
  const auto counted_step = [&](const Expr& iteration, const Tensors& now) {
    const Tensors outputs = step(iteration, now);
    is_counted &= is_true(outputs[0]);
    return ops::tail(outputs, 1);
  };
  const Draft counted = is_counted ? draft([&] { return loop(count, states, counted_step); }) : Draft();
  if (is_counted) {
    if (n.has_input(1)) n.values(1);  // It stays as it is now, even if it is a default.
    restate(counted);
    return as_values(counted.outputs);
  }
  const auto tested_step = [&](const Expr& iteration, const Tensors& now) {
    return step(iteration, ops::tail(now, 1));
  };
  return as_values(ops::tail(while_loop(count, joined({start}, states), tested_step), 1));
}

/// A list with an entry for each of `count` tensors, zeros by default.
Ints for_each_of(size_t count, Use& n, Text attribute) {
  const Ints list = n.has(attribute) ? n.list(attribute) : Ints(count, 0);
  ops::require_length(list.size(), count, attribute);
  return list;
}

/// `inputs` are the states and then what is scanned. `row` has their place in a batch, if they are part of one.
Tensors scan(Use& n, const Scope& scope, const Tensors& inputs, Text directions, const Exprs& row = {}) {
  const int64_t scanned = n.get<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) fail("it cannot scan {} of {} inputs", scanned, inputs.size());
  const size_t states = inputs.size() - scanned;
  const Ints axes = for_each_of(scanned, n, "scan_input_axes"), backwards = for_each_of(scanned, n, directions);
  const Expr steps = inputs[states].dim(axes[0]);
  for (int64_t s = 0; s < scanned; ++s) {
    const Expr& length = inputs[states + s].dim(axes[s]);
    require(eq(length, steps), "the scanned inputs have the lengths {} and {}", {steps, length});
  }

  Tensors results = loop(steps, ops::part(inputs, 0, states), [&](const Expr& iteration, Tensors arguments) {
    for (int64_t s = 0; s < scanned; ++s)
      arguments.push_back(ops::pick(inputs[states + s], backwards[s] != 0 ? -1 - iteration : iteration, axes[s]));
    return tensors_in(scope.run_body(n.graph("body"), as_values(arguments), joined(row, {iteration})),
                      "each output of the body");
  });

  const size_t stacked = results.size() - states;
  const Ints places = for_each_of(stacked, n, "scan_output_axes"),
             flips = for_each_of(stacked, n, "scan_output_directions");
  for (size_t s = 0; s < stacked; ++s) {
    Tensor& all = results[states + s];
    if (flips[s] != 0) all = ops::flip(all, {0});
    if (const int axis = normalize_axis(places[s], all.rank()); axis != 0)
      all = ops::transpose(all, ops::spliced(ops::axis_range(1, all.rank()), axis, 0, {0}));
  }
  return results;
}

/// In opset 8, every input and output has a batch as its first axis.
Values convert_batched_scan(Use& n, const Values& inputs, Scope& scope) {
  Tensors batches = {n[1]};
  for (size_t i = 2; i < inputs.size(); ++i) batches.push_back(n[i]);
  for (const Tensor& t : batches)
    require(eq(t.dim(0), n[1].dim(0)), "the batches have the sizes {} and {}", {n[1].dim(0), t.dim(0)});
  return as_values(loop(n[1].dim(0), {}, [&](const Expr& row, const Tensors&) {
    return scan(n, scope, mapped(batches, [&](const Tensor& t) { return ops::pick(t, row); }), "directions", {row});
  }));
}

Values convert_scan(Use& n, const Values& /*inputs*/, Scope& scope) {
  return as_values(scan(n, scope, n.all(), "scan_input_directions"));
}

}  // namespace

std::vector<StructuredConversion> loop_conversions() {
  return {{"Loop", 7, convert_loop}, {"Scan", 8, convert_batched_scan}, {"Scan", 9, convert_scan}};
}

}  // namespace tenfold::onnx
