#include "lower/nest.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/print.h"
#include "graph/formula.h"
#include "lower/gpu/spread.h"
#include "lower/masks.h"
#include "lower/partition.h"
#include "lower/reduction.h"
#include "support/lists.h"

namespace tenfold {
namespace {

std::vector<const Stage*> with_epilogues(const Stage& stage) {
  std::vector<const Stage*> unit = {&stage};
  unit.insert(unit.end(), stage.epilogues.begin(), stage.epilogues.end());
  return unit;
}

Expr holds(const Region& region, const Index& index) {
  Expr inside = boolean(true);
  for (size_t d = 0; d < region.size(); ++d) inside = inside & in_bounds({index[d] - region[d].low}, {region[d].count});
  return inside;
}

}  // namespace

NestBuilder::NestBuilder(Schedule& schedule, const Target& target, Storage& storage)
    : schedule_(schedule), target_(target), storage_(storage) {
  for (const Stage* stage : schedule.stages()) {
    if (stage->consumer == nullptr) continue;
    validate(*stage);
    attached_[stage->consumer].push_back(stage);
  }
}

void NestBuilder::validate(const Stage& stage) const {
  const Stage& consumer = *stage.consumer;
  const auto refuse = [&](const std::string& reason) {
    fail("cannot compute '{}' at '{}' of '{}': {}", stage.name, stage.level, consumer.name, reason);
  };
  const int level = consumer.position_of(stage.level);
  bool in_reduction = false;
  const auto look_outward = [&](const LoopNest& nest) {
    const auto outer = std::span(nest.loops).first(nest.position_of(stage.level) + 1);
    if (std::ranges::count(outer, LoopKind::Vector, &Loop::kind) > 0)
      refuse("that is within a vector loop; choose an outer loop");
    in_reduction |= std::ranges::any_of(outer, &Loop::reduces);
  };
  look_outward(consumer);
  for (const Stage::Specialization& variant : consumer.specializations) look_outward(variant.nest);

  for (const Stage* part : with_epilogues(stage)) {
    for (const Stage* reader : schedule_.readers(*part)) {
      const Stage* inside = &reader->loop_owner();
      while (inside != &consumer && inside->consumer != nullptr && inside->consumer != &consumer)
        inside = inside->consumer;
      const bool is_enclosed =
          inside == &consumer || (inside->consumer == &consumer && consumer.position_of(inside->level) >= level);
      if (!is_enclosed)
        refuse(fmt::format("'{}' reads it from outside that loop; choose a loop around all readers", reader->name));

      const Exprs reads = reader->loads_of(*part);
      const auto reads_it = [&](const Expr& e) { return uses_any(e, reads); };
      if (in_reduction && (reader->host == &consumer ||
                           (reader == &consumer && std::ranges::any_of(consumer.formula()->init, reads_it)))) {
        refuse("it is also read before or after the reduction; choose a loop outside that");
      }
      if (in_reduction && reader == &consumer && reads_it(consumer.formula()->where) &&
          !uses_any(consumer.formula()->where, consumer.reduce_axes())) {
        refuse("it decides whether the reduction runs at all; choose a loop outside that");
      }
      if (reader == &consumer && std::ranges::any_of(extents_of(consumer.reduce_axes()), reads_it)) {
        refuse("the extent of a loop depends on it; leave it at the top");
      }
    }
  }
}

std::vector<const Stage*> NestBuilder::members(const Stage& root) const {
  std::vector<const Stage*> all = with_epilogues(root);
  if (attached_.contains(&root)) {
    for (const Stage* inner : attached_.at(&root)) all = joined(std::move(all), members(*inner));
  }
  std::ranges::sort(all, {}, &Stage::order);
  return all;
}

bool NestBuilder::is_stored(const Stage& stage) const {
  const auto reads_memory = [&](const Stage* reader) { return reader->host != &stage.loop_owner(); };
  return stage.is_output || stage.formula() == nullptr || std::ranges::any_of(schedule_.readers(stage), reads_memory);
}

Expr NestBuilder::prepared(const Expr& e) const {
  return mask_selected(use_margins(e, [&](const ArrayRef& array) { return schedule_.layout_of(Tensor(array)); }));
}

Block NestBuilder::build(const Stage& root) {
  const bool is_bound = binds(root, LoopKind::Grid) || binds(root, LoopKind::Threads);
  if (is_bound && !target_.gpu) {
    fail(
        "stage '{}' binds loops to blocks or threads, but '{}' is not a GPU; compile for opencl or cuda, or use "
        "parallel and vectorize",
        root.name, target_.cpu);
  }
  const auto wrap = [&](const Block& loops) {
    if (!is_bound) return for_target(root, loops);
    return in_context(fmt::format("stage '{}'", root.name),
                      [&] { return std::exchange(kernel_, {}).finish(loops, *target_.gpu); });
  };
  if (std::holds_alternative<Extern>(root.definition)) return wrap(build_extern(root));
  by_block_.clear();
  if (is_bound) by_block_.insert(&root);
  return build(root, whole_region(extents_of(root.axes())), {},
               [&](const Block& loops) { return wrap(storage_.flatten(loops)); });
}

Block NestBuilder::for_target(const Stage& root, const Block& loops) const {
  return target_.gpu && !root.folded ? spread_over_threads(loops, *target_.gpu) : loops;
}

Block NestBuilder::build_extern(const Stage& stage) {
  const Extern& program = std::get<Extern>(stage.definition);
  for (size_t i = 0; i < program.outputs.size(); ++i)
    storage_.bind(program.outputs[i], storage_[stage.outputs[i].array()]);
  const Block body = rewrite_statements(program.body, [&](const Statement& s) -> Block {
    const auto* local = as<Allocate>(s);
    if (local == nullptr) return {s};
    storage_.bind(local->array, Buffer(*local->array, Layout::row_major(static_cast<int>(local->array->shape.size()))));
    return {statement(Allocate{storage_[local->array].memory, local->memory})};
  });
  return storage_.flatten(rewrite_expressions(body, mask_selected));
}

Block NestBuilder::build(const Stage& stage, const Region& region, const Exprs& scope,
                         const std::function<Block(Block)>& wrap) {
  Block block = wrap(build_loops(stage, stage, region, scope));
  for (auto variant = stage.specializations.rbegin(); variant != stage.specializations.rend(); ++variant) {
    block = {
        statement(If{variant->condition, wrap(build_loops(stage, variant->nest, region, scope)), std::move(block)})};
  }
  return block;
}

Block NestBuilder::build_loops(const Stage& stage, LoopNest nest, const Region& region, const Exprs& scope) {
  if (attached_.contains(&stage)) {
    for (const Stage* inner : attached_.at(&stage)) nest.position_of(inner->level);
  }
  const auto vector = std::ranges::find(nest.loops, LoopKind::Vector, &Loop::kind);
  if (stage.reduces() && vector != nest.loops.end()) std::rotate(vector, vector + 1, nest.loops.end());
  settle_threads(stage, nest);
  const Iteration iteration(nest, stage.axes(), region, stage.reduce_axes());
  kernel_.add(iteration);
  const int end = static_cast<int>(iteration.levels.size());
  const Substitution point = iteration.values();
  Rewriter at_point(point);

  const LoopWriter writer{.iteration = iteration, .decorate = [&](int level, const std::function<Block()>& body) {
                            return joined(prefetches(stage, nest, iteration, level),
                                          build_attached(stage, iteration, level, scope, body));
                          }};
  if (std::holds_alternative<Scatter>(stage.definition)) return build_scatter(stage, nest, writer);

  Compute formula = *stage.formula();
  // What `where` leaves out may be out of bounds, as under a select.
  for (Expr& value : formula.values) {
    const Expr unused = variable(value.dtype(), "unused");
    value = prepared(select(formula.where, value, unused));
    if (value.op() == Op::Select && contains(value->args, unused))
      value = Expr(value.arg(value.arg(1) == unused ? 2 : 1));
    if (value == unused) value = constant(value.dtype(), 0);
  }
  formula.where = prepared(formula.where);
  for (Expr& value : formula.init) value = prepared(value);

  const auto store = [&](const Exprs& values) { return finish(stage, point, values); };
  const int first = static_cast<int>(std::ranges::find_if(nest.loops, &Loop::reduces) - nest.loops.begin());
  return writer.write(levels_between(0, first), [&] {
    if (first < end) return write_reduction(formula, writer, first, store);
    if (!formula.reducer) return store(at_point(formula.values));
    const Exprs start = formula.init.empty() ? formula.reducer->identity : formula.init;
    Exprs values = (*formula.reducer)(start, formula.values);
    for (size_t i = 0; i < values.size(); ++i) values[i] = select(formula.where, values[i], start[i]);
    return store(at_point(values));
  });
}

Block NestBuilder::build_scatter(const Stage& stage, const LoopNest& nest, const LoopWriter& writer) const {
  const Scatter& scatter = std::get<Scatter>(stage.definition);
  const auto& levels = writer.iteration.levels;
  const int end = static_cast<int>(levels.size());
  Rewriter at_point(writer.iteration.values());
  const Index index = at_point(mapped(scatter.index, [&](const Expr& e) { return prepared(e); }));
  const Expr value = substitute(at_point(prepared(scatter.combined)), {{scatter.previous, stage.outputs[0](index)}});
  const auto update = [&] { return Block{statement(Store{stage.outputs[0].array(), index, value})}; };
  const auto is_partitioned = [](const Loop& loop) { return loop.parts > 1; };
  if (std::ranges::none_of(levels, is_partitioned)) return writer.write(levels_between(0, end), update);

  const auto inner = std::span(levels).subspan(1);
  if (!is_partitioned(levels[0]) || std::ranges::any_of(inner, &Loop::ordered) || attached_.contains(&stage)) {
    fail("cannot partition '{}': fuse its ordered loops into one, make that outermost, and compute nothing inside it",
         stage.name);
  }
  const Exprs inner_vars = mapped(inner, [](const Iteration::Level& level) { return level.var; });
  Index owned;
  Shape sizes;
  for (size_t d = 0; d < index.size(); ++d) {
    if (uses_any(index[d], inner_vars)) continue;
    owned.push_back(index[d]);
    sizes.push_back(stage.shape()[d]);
  }
  const Exprs indices = filtered(find_all(joined(index, {value}), Op::Clamp), [&](const Expr& e) {
    return e->has_load && !uses_any(e, inner_vars) && !uses(e.arg(1), levels[0].var);
  });
  const Partition partition{levels[0].var, flatten_index(owned, sizes), product(sizes), indices, levels[0].parts};
  return write_partition(partition, [&](const Ahead& ahead) {
    return joined(prefetches(stage, nest, writer.iteration, 0, ahead),
                  rewrite_expressions(writer.write(levels_between(1, end), update), Rewriter(ahead(0))));
  });
}

/// Stores the stage's values at one point, and computes its epilogues from them.
Block NestBuilder::finish(const Stage& stage, const Substitution& point, const Exprs& values) const {
  std::unordered_map<ArrayRef, Expr> in_registers;
  const auto deliver = [&](const Stage& part, const Index& index, const Exprs& results) {
    Block block;
    for (size_t i = 0; i < results.size(); ++i) {
      const ArrayRef tensor = part.outputs[i].array();
      const bool is_reused =
          results[i]->has_check || (part.host ? &part != stage.epilogues.back() : !stage.epilogues.empty());
      in_registers[tensor] = is_reused ? variable(tensor->dtype, tensor->name) : results[i];
      if (is_reused) block.push_back(statement(Let{in_registers[tensor], results[i]}));
      if (is_stored(part)) block.push_back(statement(Store{tensor, index, in_registers[tensor]}));
    }
    return block;
  };

  Rewriter at_point(point);
  Block block = deliver(stage, at_point(stage.axes()), values);
  for (const Stage* epilogue : stage.epilogues) {
    const Index index = at_point(epilogue->index_in_host);
    Expr exists = at_point(epilogue->reads_host);
    if (stage.consumer != nullptr && !is_same_region(*epilogue)) exists = exists & holds(regions_.at(epilogue), index);

    Rewriter from_registers([&](const Expr& e) {
      return e.op() == Op::Load && in_registers.contains(e->array) ? in_registers[e->array] : e;
    });
    Rewriter at_index(pair_up(epilogue->axes(), index));
    const Exprs results =
        mapped(epilogue->formula()->values, [&](const Expr& e) { return at_index(prepared(from_registers(e))); });
    if (epilogue == stage.epilogues.back())
      return joined(std::move(block), guarded(exists, deliver(*epilogue, index, results)));

    // Later epilogues may use these values, so they are named outside the guard.
    for (const Statement& s :
         deliver(*epilogue, index, mapped(results, [&](const Expr& e) { return mask_all(e, exists); }))) {
      block = joined(std::move(block), as<Let>(s) ? Block{s} : guarded(exists, {s}));
    }
  }
  return block;
}

bool NestBuilder::is_same_region(const Stage& epilogue) const {
  const auto same = [](const Range& a, const Range& b) { return a.low == b.low && a.count == b.count; };
  const auto is_axis = [](const Expr& e, const Expr& a) { return proven(eq(e, a)); };
  return std::ranges::equal(epilogue.index_in_host, epilogue.host->axes(), is_axis) &&
         std::ranges::equal(regions_.at(&epilogue), regions_.at(epilogue.host), same);
}

Block NestBuilder::build_attached(const Stage& stage, const Iteration& iteration, int level, Exprs scope,
                                  const std::function<Block()>& body) {
  if (!attached_.contains(&stage)) return body();
  const auto level_of = [&](const Stage* inner) {
    return std::ranges::find(iteration.levels, inner->level, &Loop::axis) - iteration.levels.begin();
  };
  const auto here = filtered(attached_.at(&stage), [&](const Stage* inner) { return level_of(inner) == level; });
  if (here.empty()) return body();

  std::vector<const Stage*> inside;
  for (const Stage* inner : attached_.at(&stage)) {
    if (level_of(inner) >= level) inside = joined(std::move(inside), members(*inner));
  }
  std::ranges::sort(inside, std::greater(), &Stage::order);
  for (const Iteration::Level& outer : std::span(iteration.levels).first(level + 1)) scope.push_back(outer.var);
  const auto needs = infer_needs(stage, iteration.spans(level), inside, scope);

  const auto outer = std::span(iteration.levels).first(level + 1);
  const bool is_shared = by_block_.contains(&stage) && std::ranges::count(outer, LoopKind::Threads, &Loop::kind) == 0;
  std::vector<Block> steps;
  for (const Stage* inner : here) {
    Block block;
    for (const Stage* part : with_epilogues(*inner)) {
      regions_[part] = needs.at(part).computed;
      if (is_stored(*part))
        block = joined(std::move(block), allocate(*part, needs.at(part), is_shared ? Memory::Shared : Memory::Scratch));
    }
    is_shared ? void(by_block_.insert(inner)) : void(by_block_.erase(inner));
    steps.push_back(joined(std::move(block), build(*inner, needs.at(inner).computed, scope)));
  }
  steps.push_back(body());

  Block block;
  for (const Block& step : steps) {
    // These buffers mean something only here, so their accesses are flattened now.
    block = joined(std::move(block), storage_.flatten(step));
    if (is_shared) block.push_back(statement(Barrier{}));
  }
  return block;
}

Block NestBuilder::allocate(const Stage& stage, const Need& need, Memory memory) {
  Shape capacity = stage.layout.with_margins(stage.shape());
  for (size_t d = 0; d < capacity.size(); ++d) {
    capacity[d] = capacity_for(need.read[d].count, capacity[d]);
    if (target_.gpu) capacity[d] = constant_if_small(capacity[d]);
  }
  const Index origin = mapped(need.read, [](const Range& range) { return range.low; });
  Block block;
  for (const Tensor& output : stage.outputs) {
    storage_.bind(output.array(), Buffer(*output.array(), stage.layout, origin, capacity));
    block.push_back(statement(Allocate{storage_[output.array()].memory, memory}));
  }
  const Expr fills = memory == Memory::Shared ? eq(thread_index(), 0) : boolean(true);
  return joined(std::move(block), guarded(fills, fill_margins(stage, need.read)));
}

Block NestBuilder::prefetches(const Stage& stage, const LoopNest& nest, const Iteration& iteration, int level,
                              const Ahead& later) const {
  if (target_.gpu) return {};  // Its other threads hide the wait.
  Block block;
  Exprs elements = stage.loads();
  if (const auto* scatter = std::get_if<Scatter>(&stage.definition))
    elements.push_back(stage.outputs[0](scatter->index));
  // What is computed within loops is in cache already, and only a part of it exists at a time.
  const auto is_whole = [&](const Expr& e) {
    const Stage* source = schedule_.producer(Tensor(e->array));
    return storage_.has(e->array) && (source == nullptr || source->loop_owner().is_root());
  };
  std::erase_if(elements, [&](const Expr& e) { return !std::ranges::all_of(find_all({e}, Op::Load), is_whole); });
  for (const PrefetchHint& hint : nest.prefetches) {
    if (nest.position_of(hint.loop) != level || !storage_.has(hint.array)) continue;
    const Buffer& buffer = storage_[hint.array];
    const Expr& along = iteration.levels[nest.position_of(hint.along)].var;
    for (const Expr& element : filtered(elements, [&](const Expr& e) { return e->array == hint.array; })) {
      const Expr place = buffer.offset(Rewriter(iteration.values())(element->args));
      // An index from data is itself read ahead, which must stay in bounds.
      const Expr next = place->has_load ? clamp_index(along + hint.shift, along.extent()) : along + hint.shift;
      Substitution ahead = later ? later(hint.shift) : Substitution{{along, next}};
      std::vector<int> rows;
      for (const int inner : levels_between(level + 1, static_cast<int>(iteration.levels.size()))) {
        const Iteration::Level& loop = iteration.levels[inner];
        const bool is_row =
            hint.offset.is(0) && !loop.reduces && loop.kind != LoopKind::Vector && uses(place, loop.var);
        is_row ? rows.push_back(inner) : void(ahead[loop.var] = 0);
      }
      const Expr offset = substitute(substitute(hint.offset, iteration.values()), iteration.variables());
      Block fetch = {statement(Prefetch{buffer.memory, {harmless(substitute(place + offset, ahead))}})};
      for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
        const Iteration::Level& loop = iteration.levels[*row];
        fetch = {statement(For{loop.var, substitute(loop.var.extent(), ahead),
                               loop.kind == LoopKind::Unrolled ? loop.kind : LoopKind::Serial, fetch})};
      }
      block = joined(std::move(block), fetch);
    }
  }
  return block;
}

Block NestBuilder::fill_margins(const Stage& stage) const {
  const Shape extents = stage.layout.with_margins(stage.shape());
  Region held;
  for (size_t d = 0; d < extents.size(); ++d) held.push_back({-stage.layout.margins[d].before, extents[d]});
  return for_target(stage, storage_.flatten(fill_margins(stage, held)));
}

Block NestBuilder::fill_margins(const Stage& stage, const Region& held) const {
  const Layout& layout = stage.layout;
  if (!layout.fill.defined()) return {};
  const Exprs axes = axes_over(layout.with_margins(stage.shape()));
  LoopNest nest;
  nest.loops = mapped(layout.order(), [&](int d) { return Loop{axes[d]}; });
  nest.vectorize(nest.split(nest.loops.back().axis, target_.lanes(layout.fill.dtype())).inner);

  Block block;
  const auto fill = [&](size_t d, const Expr& low, const Expr& end) {
    Region slab = held;
    slab[d] = {low, maximum(end - low, 0)};
    const Iteration iteration(nest, axes, slab, {});
    Block stores;
    for (const Tensor& output : stage.outputs) {
      if (output.dtype() == layout.fill.dtype())
        stores.push_back(statement(Store{output.array(), Rewriter(iteration.values())(axes), layout.fill}));
    }
    const auto levels = levels_between(0, static_cast<int>(nest.loops.size()));
    block = joined(std::move(block), LoopWriter{iteration}.write(levels, [&] { return stores; }));
  };
  for (size_t d = 0; d < held.size(); ++d) {
    const Expr end = held[d].low + held[d].count;
    if (!layout.margins[d].before.is(0)) fill(d, held[d].low, minimum(end, 0));
    if (!layout.margins[d].after.is(0)) fill(d, maximum(held[d].low, stage.shape()[d]), end);
  }
  return block;
}

}  // namespace tenfold
