// Carries a hand schedule through the graph's rewrites, by pinning each stage's choices to its node.
#include "schedule/pin.h"

#include <algorithm>
#include <map>

#include "schedule/schedule.h"
#include "support/lists.h"
#include "support/visit.h"
#include "target/multiply_unit.h"

namespace tenfold {
namespace {

using ExpressionMap = std::function<Expr(const Expr&)>;
using ArrayMap = std::function<ArrayRef(const ArrayRef&)>;

void rewrite_nest(LoopNest& nest, const ExpressionMap& expression, const ArrayMap& array) {
  const auto each = [&](auto&... fields) { ((fields = expression(fields)), ...); };
  for (Loop& loop : nest.loops) each(loop.axis);
  for (auto& relation : nest.relations) {
    match(
        relation, [&](Split& s) { each(s.whole, s.outer, s.inner, s.factor); },
        [&](Fusion& f) { each(f.outer, f.inner, f.whole); });
  }
  if (auto& t = nest.tensorization) each(t->rows, t->columns, t->depth);
  for (PrefetchHint& hint : nest.prefetches) {
    each(hint.loop, hint.along, hint.shift, hint.offset);
    hint.array = array(hint.array);
  }
}

struct StagePin : Pin {
  uint64_t id = 0;
  bool has_loops = false;  ///< Otherwise it only keeps the stage from being inlined.
  LoopNest nest;
  std::list<Stage::Specialization> specializations;
  Layout layout;
  uint64_t consumer = 0, host = 0;  ///< The ids of other pins, or 0.
  int level = 0;

  std::shared_ptr<const Pin> rewritten(const ExpressionMap& expression, const ArrayMap& array) const override {
    auto copy = std::make_shared<StagePin>(*this);
    rewrite_nest(copy->nest, expression, array);
    for (auto& [condition, variant] : copy->specializations) {
      condition = expression(condition);
      rewrite_nest(variant, expression, array);
    }
    for (auto& [before, after] : copy->layout.margins)
      std::tie(before, after) = std::pair(expression(before), expression(after));
    return copy;
  }
};

uint64_t id_of(const Stage* stage) { return stage != nullptr ? stage->outputs[0].array()->serial : 0; }

std::shared_ptr<const Pin> pin_of(const Stage& stage, bool encloses_others) {
  auto pin = std::make_shared<StagePin>();
  pin->id = id_of(&stage);
  pin->has_loops = encloses_others || !stage.is_root() || !stage.epilogues.empty() ||
                   stage.loops != stage.initial_loops() || !stage.prefetches.empty() ||
                   !stage.specializations.empty() || stage.layout.fill.defined() ||
                   stage.layout.dimensions != Layout::row_major(stage.outputs[0].rank()).dimensions;
  pin->nest = stage;
  pin->specializations = stage.specializations;
  pin->layout = stage.layout;
  pin->consumer = id_of(stage.consumer);
  pin->host = id_of(stage.host);
  if (stage.consumer != nullptr) pin->level = stage.consumer->position_of(stage.level);
  return pin->has_loops || stage.is_cache || stage.is_kept ? pin : nullptr;
}

/// The bindings name every field, so that a new one can't be left out of the compile cache's key.
std::string describe(const LoopNest& nest, const Node& node, const std::function<std::string(const Expr&)>& name) {
  std::string text;
  const auto add = [&](const auto&... numbers) { ((text += fmt::format("{} ", numbers)), ...); };
  const auto& [title, loops, relations, prefetches, tensorization] = nest;
  for (const auto& [axis, kind, reduces, ordered, restarts, parts, dimension, buffers] : loops)
    add(name(axis), name_of(kind), reduces, ordered, restarts, parts, dimension, buffers);
  if (tensorization) {
    const auto& [unit, rows, columns, depth] = *tensorization;
    add(unit->name, fmt::to_string(fmt::join(mapped(Exprs{rows, columns, depth}, name), " ")));
  }
  for (const auto& relation : relations) {
    const Exprs parts = match(
        relation, [](const Split& s) { return Exprs{s.whole, s.outer, s.inner, s.factor}; },
        [](const Fusion& f) { return Exprs{f.outer, f.inner, f.whole}; });
    add("relation", fmt::to_string(fmt::join(mapped(parts, name), " ")));
  }
  for (const auto& [array, loop, along, shift, offset] : prefetches) {
    add("prefetch", position(mapped(node.inputs, std::mem_fn(&Tensor::array)), array));
    for (const Expr& e : {loop, along, shift, offset}) add(name(e));
  }
  return text;
}

}  // namespace

JsonSummary::PinWriter pin_describer() {
  const auto numbers = std::make_shared<std::map<uint64_t, size_t>>(std::map<uint64_t, size_t>{{0, 0}});
  return [numbers](const Node& node, const std::function<std::string(const Expr&)>& name) {
    const auto& pin = static_cast<const StagePin&>(*node.pin);
    std::string text = fmt::format("{} {} {}", pin.has_loops, pin.level, describe(pin.nest, node, name));
    for (const uint64_t id : {pin.id, pin.consumer, pin.host})
      text += fmt::format("#{} ", numbers->try_emplace(id, numbers->size()).first->second);
    for (const auto& [condition, nest] : pin.specializations) {
      text += "if " + name(condition);
      text += " " + describe(nest, node, name);
    }
    const auto& [dimensions, margins, fill] = pin.layout;
    for (const auto& [axis, divisor, size, multiple, padding, shrinks] : dimensions)
      text += fmt::format("[{} {} {} {} {} {}]", axis, divisor, size, multiple, padding, shrinks);
    for (const auto& [before, after] : margins) {
      for (const Expr& side : {before, after}) text += name(side) + " ";
    }
    return text + name(fill);
  };
}

Tensors Schedule::pinned_outputs() const {
  std::unordered_set<const Stage*> consumers;
  for (const Stage& stage : stages_) consumers.insert(stage.consumer);

  std::unordered_map<Tensor, Tensor> replaced;
  const auto current = [&](const Tensors& list) {
    return mapped(list, [&](const Tensor& t) { return replaced.contains(t) ? replaced[t] : t; });
  };
  const auto replace = [&](const Node& old, const Node& like) {
    const Tensors made = rebuild(like, current(like.inputs));
    for (size_t i = 0; i < made.size(); ++i) replaced[old.output(i)] = made[i];
  };
  auto next = stages_.begin();
  const auto add_stages_before = [&](std::list<Stage>::const_iterator end) {
    for (; next != end; ++next) {
      const Node& old = next->outputs[0].node();
      const SourceScope source(old.source);
      const Tensors sizes = filtered(old.inputs, [](const Tensor& t) { return t.node().as<Measure>() != nullptr; });
      const Node::Kind kind = match(next->definition, [](const auto& definition) { return Node::Kind(definition); });
      const Tensors made = make_node(kind, joined(next->inputs, sizes), {old.results.begin(), old.results.end()},
                                     old.requirements, pin_of(*next, consumers.contains(&*next)));
      replace(old, made[0].node());
    }
  };
  for (const Node* node : nodes_) {
    if (node->as<Call>()) replace(*node, *node);
    if (places_.contains(node)) add_stages_before(std::next(places_.at(node)));
  }
  add_stages_before(stages_.end());
  return current(joined(graph_.outputs, graph_.measures));
}

Graph Schedule::pinned_graph() const {
  const Tensors pinned = pinned_outputs();
  const auto measures = pinned.begin() + std::ssize(graph_.outputs);
  return {
      graph_.inputs, {pinned.begin(), measures}, graph_.output_names, graph_.requirements, {measures, pinned.end()}};
}

void Schedule::restore_pins() {
  std::vector<std::pair<Stage*, const StagePin*>> pins;
  std::map<uint64_t, Stage*> by_id;
  for (Stage* stage : stages()) {
    const auto* pin = static_cast<const StagePin*>(stage->outputs[0].node().pin.get());
    if (pin == nullptr) continue;
    stage->is_kept = true;
    if (!pin->has_loops) continue;
    stage->pinned = true;
    static_cast<LoopNest&>(*stage) = pin->nest;
    stage->specializations = pin->specializations;
    if (!stage->is_output) stage->layout = pin->layout;
    pins.emplace_back(by_id[pin->id] = stage, pin);
  }
  // The other stage may have been folded away, and an epilogue's other inputs may now come too late for it.
  for (const auto& [stage, pin] : pins) {
    if (pin->host == 0 || (by_id.contains(pin->host) && !try_epilogue(*stage, *by_id[pin->host]))) continue;
    stage->loops = stage->initial_loops();
    stage->pinned = false;
  }
  for (const auto& [stage, pin] : pins) {
    // What has since become an output is needed whole.
    if (stage->is_output || std::ranges::any_of(stage->epilogues, &Stage::is_output)) continue;
    if (by_id.contains(pin->consumer))
      compute_at(*stage, *by_id[pin->consumer], by_id[pin->consumer]->loops[pin->level].axis);
  }
}

Tensors with_schedule(const Tensors& inputs, const Tensors& outputs, const std::function<void(Schedule&)>& arrange) {
  if (nodes_between(inputs, outputs).empty()) return outputs;
  Schedule schedule(inputs, outputs);
  arrange(schedule);
  return schedule.pinned_outputs();
}

}  // namespace tenfold
