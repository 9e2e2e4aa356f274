// The list of stages and who reads whom, with inlining and the caches.
#include "schedule/schedule.h"

#include <algorithm>
#include <unordered_set>

#include "expr/print.h"
#include "expr/walk.h"
#include "graph/contents.h"
#include "graph/formula.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold {

Schedule::Schedule(Graph graph) : graph_(std::move(graph)), nodes_(graph_.nodes()), roots_(graph_.outputs) {
  add_stages();
}

Schedule::Schedule(const Tensors& inputs, const Tensors& outputs)
    : nodes_(nodes_between(inputs, outputs)), roots_(outputs) {
  graph_.outputs = outputs;
  add_stages();
}

void Schedule::add_stages() {
  std::unordered_map<Tensor, int> uses;
  for (const Tensor& output : graph_.outputs) ++uses[output];
  for (const Node* node : nodes_) {
    for (const Tensor& input : node->inputs) {
      ++uses[input];
      if (node->as<Call>() && input.defined()) read_by_library_.insert(&input.node());
    }
    graph_.requirements = joined(std::move(graph_.requirements), node->requirements);
  }

  for (const Node* node : nodes_) {
    if (node->as<Placeholder>() || node->as<Constant>() || node->as<Call>()) continue;
    Stage& stage = insert(stages_.end(), *node);
    if (const auto* control = node->as<Control>()) add_control(stage, *control);
    if (const auto* scatter = node->as<Scatter>()) {
      // A scatter works in place: on its data if nothing else needs that, else on a copy.
      Scatter in_place = *scatter;
      const Stage* base = producer(scatter->data);
      const bool is_dead = base != nullptr && base->outputs.size() == 1 && base->writes_in_place(0) &&
                           uses[scatter->data] == 1 && stage.loads_of(*base).empty() && !base->outputs[0].node().pin;
      if (!is_dead) in_place.data = copy_before(places_.at(node), scatter->data);
      producer(in_place.data)->is_updated = true;
      redefine(stage, in_place);
    }
  }

  std::unordered_set<Tensor> taken;
  for (Tensor& output : graph_.outputs) {
    if (producer(output) == nullptr || !producer(output)->writes_in_place(output.position()) ||
        !taken.insert(output).second)
      output = copy_before(stages_.end(), output);
    producer(output)->is_output = true;
  }
  restore_pins();
}

void Schedule::add_control(Stage& stage, const Control& control) {
  const Node& node = stage.outputs[0].node();
  stage.definition = control;
  stage.inputs = node.inputs;
  for (Tensor& state : std::span(stage.inputs).first(control.states)) {
    state = copy_before(places_.at(&node), state);
    producer(state)->is_updated = true;
  }
  for (const Tensor& input : stage.inputs) add_unique(readers_[&input.node()], &stage);
  for (const Expr& symbol : measured_by(node)) measures_.emplace_back(symbol, &stage);
  for (const auto& body : control.bodies) stage.bodies.push_back(std::make_shared<Schedule>(*body));
}

Stage& Schedule::insert(Place before, const Node& node) {
  const auto place = stages_.emplace(before);
  places_[&node] = place;
  Stage& stage = *place;
  stage.outputs = node.outputs();
  stage.name = node.results[0].name;
  if (!node.source.empty()) stage.sources = {node.source};
  stage.layout = Layout::row_major(stage.outputs[0].rank());
  if (const auto* measure = node.as<Measure>()) {
    stage.definition = *measure;
    stage.inputs = node.inputs;
    measures_.emplace_back(measure->symbol, &stage);
    for (const Tensor& size : node.inputs) readers_[&size.node()].push_back(&stage);
  }
  if (const auto* formula = node.as<Compute>()) redefine(stage, *formula);
  if (const auto* scatter = node.as<Scatter>()) redefine(stage, *scatter);
  if (const auto* program = node.as<Extern>()) redefine(stage, *program);
  stage.loops = stage.initial_loops();
  return stage;
}

Stage& Schedule::insert_before(const Stage& reader, const Tensor& made) {
  Stage& stage = insert(places_.at(&reader.outputs[0].node()), made.node());
  stage.sources = reader.sources;
  stage.order = reader.order;
  stage.is_cache = true;
  return stage;
}

Tensor Schedule::copy_before(Place before, const Tensor& tensor) {
  const SourceScope source(tensor.node().source);
  Tensor copy = compute(tensor.shape(), [&](const Index& i) { return tensor(i); }, tensor.name() + ".copy");
  insert(before, copy.node());
  return copy;
}

void Schedule::redefine(Stage& stage, Stage::Definition definition) {
  for (const Tensor& input : stage.inputs) std::erase(readers_[&input.node()], &stage);
  stage.definition = std::move(definition);
  stage.inputs.clear();
  if (const auto* scatter = std::get_if<Scatter>(&stage.definition)) stage.inputs.push_back(scatter->data);
  const auto* program = std::get_if<Extern>(&stage.definition);
  const std::vector<ArrayRef> local = program ? local_arrays(*program) : std::vector<ArrayRef>();
  for (const Expr& element : stage.loads()) {
    if (!contains(local, element->array)) add_unique(stage.inputs, Tensor(element->array));
  }
  for (const Tensor& input : stage.inputs) {
    std::vector<Stage*>& list = readers_[&input.node()];
    if (list.empty() || list.back() != &stage) list.push_back(&stage);
  }
}

void Schedule::rewrite(Stage& stage, const std::function<Expr(const Expr&)>& rewriter) {
  Stage::Definition definition = stage.definition;
  match(
      definition,
      [&](Compute& c) {
        c.values = mapped(c.values, rewriter);
        c.init = mapped(c.init, rewriter);
        c.where = rewriter(c.where);
      },
      [&](Scatter& s) {
        s.index = mapped(s.index, rewriter);
        s.combined = rewriter(s.combined);
      },
      [&](Extern& e) { e.body = rewrite_expressions(e.body, rewriter); }, [](Measure&) {},
      [&](Control&) { fail("cannot change what '{}' reads: it is control flow", stage.name); });
  redefine(stage, std::move(definition));
}

std::vector<Stage*> Schedule::restate(Stage& stage, Stage::Definition definition) {
  if (const auto* scatter = std::get_if<Scatter>(&stage.definition)) producer(scatter->data)->is_updated = false;
  redefine(stage, std::move(definition));
  stage.loops = stage.initial_loops();
  std::vector<Stage*> added;
  const auto add = [&](const auto& self, const Tensors& inputs) -> void {
    for (const Tensor& input : inputs) {
      if (producer(input) != nullptr || !input.node().as<Compute>()) continue;
      self(self, input.node().inputs);
      added.push_back(&insert_before(stage, input));
    }
  };
  add(add, stage.inputs);
  return added;
}

std::vector<Stage*> Schedule::stages() {
  std::vector<Stage*> list;
  for (Stage& stage : stages_) {
    stage.order = static_cast<int>(list.size());
    list.push_back(&stage);
  }
  return list;
}

Stage* Schedule::producer(const Tensor& tensor) const {
  const auto found = places_.find(&tensor.node());
  return found == places_.end() ? nullptr : &*found->second;
}

Stage& Schedule::operator[](const Tensor& tensor) {
  if (Stage* stage = producer(tensor)) return *stage;
  if (tensor.node().as<Call>()) {
    fail("'{}' is a library node, which is scheduled automatically; expand the graph to reach its formulas",
         tensor.name());
  }
  fail("'{}' has no stage: it is an input or a constant, was inlined, or is not in the graph", tensor.name());
}

std::vector<Stage*> Schedule::producers(const Stage& stage) const {
  std::vector<Stage*> list;
  for (const Tensor& input : stage.inputs) {
    if (Stage* source = producer(input)) add_unique(list, source);
  }
  return list;
}

std::vector<Stage*> Schedule::readers(const Stage& stage) const {
  const auto found = readers_.find(&stage.outputs[0].node());
  return found == readers_.end() ? std::vector<Stage*>() : found->second;
}

Layout Schedule::layout_of(const Tensor& tensor) const {
  const Stage* stage = producer(tensor);
  return stage && stage->formula() ? stage->layout : Layout::row_major(tensor.rank());
}

const Compute& Schedule::formula_of(const Stage& stage, std::string_view action) const {
  if (stage.formula() == nullptr)
    fail("cannot {} '{}': it is not a formula; only its own loops can be scheduled", action, stage.name);
  return *stage.formula();
}

void Schedule::remove_if_unread(Stage& stage) {
  const bool has_effect = stage.is_output || !measured_by(stage.outputs[0].node()).empty() || stage.may_fail();
  const Node* node = &stage.outputs[0].node();
  if (has_effect || read_by_library_.contains(node) || !stage.epilogues.empty() || !readers(stage).empty()) return;
  for (const Tensor& input : stage.inputs) std::erase(readers_[&input.node()], &stage);
  if (stage.host != nullptr) std::erase(stage.host->epilogues, &stage);
  readers_.erase(node);
  removed_.splice(removed_.end(), stages_, places_.extract(node).mapped());
  stage.loops.clear();
  stage.sources = std::vector<std::string>();
}

void Schedule::prune() {
  const std::vector<Stage*> list = stages();
  std::for_each(list.rbegin(), list.rend(), [&](Stage* stage) { remove_if_unread(*stage); });
}

void Schedule::inline_into(Stage& stage, Stage& reader) {
  const Compute& formula = formula_of(stage, "inline");
  if (formula.reducer) fail("cannot inline '{}': it is a reduction; compute it at a loop of its reader", stage.name);
  if (stage.may_fail()) fail("cannot inline '{}': it checks its data, and so must run before its readers", stage.name);
  if (!stage.is_root() || !stage.epilogues.empty() || reader.host != nullptr) {
    fail("cannot inline '{}' into '{}' once one of them is placed in another's loops; inline first", stage.name,
         reader.name);
  }
  const Exprs reads = reader.loads_of(stage);
  Rewriter rewriter([&](const Expr& e) {
    if (e.op() != Op::Load || std::ranges::find(reads, e->array, [](const Expr& r) { return r->array; }) == reads.end())
      return e;
    return substitute(formula.values[Tensor(e->array).position()], pair_up(formula.axes, e->args));
  });
  rewrite(reader, std::ref(rewriter));
  // A chain of index maps may be of any length, and its profile needs no more names than these.
  constexpr size_t most_sources = 512;
  const std::vector<std::string> own = reader.sources;
  for (const std::string& source : stage.sources) {
    if (reader.sources.size() < most_sources && !contains(own, source)) reader.sources.push_back(source);
  }
  remove_if_unread(stage);
}

void Schedule::inline_stage(Stage& stage) {
  if (stage.is_output || stage.is_updated)
    fail("cannot inline '{}': its buffer is an output or is updated in place; schedule its loops instead", stage.name);
  if (read_by_library_.contains(&stage.outputs[0].node()))
    fail("cannot inline '{}' by hand: a library node reads it; expand the graph first", stage.name);
  for (Stage* reader : readers(stage)) inline_into(stage, *reader);
}

Stage& Schedule::cache_read(const Tensor& tensor, const std::vector<Stage*>& new_readers) {
  if (new_readers.empty()) fail("cannot cache '{}' for no reader", tensor.name());
  for (const Stage* reader : new_readers) {
    if (!contains(reader->inputs, tensor))
      fail("cannot cache '{}' for '{}', which does not read it; it reads '{}'", tensor.name(), reader->name,
           fmt::join(mapped(reader->inputs, [](const Tensor& t) { return t.name(); }), "', '"));
    if (reader->host != nullptr)
      fail("cannot cache '{}' for '{}' once that is an epilogue; cache first", tensor.name(), reader->name);
  }
  if (new_readers.size() > 1) stages();
  const Stage* first = std::ranges::min(new_readers, {}, &Stage::order);
  const Tensor copy = compute(tensor.shape(), [&](const Index& i) { return tensor(i); }, tensor.name() + ".cache");
  Stage& cache = insert_before(*first, copy);
  Rewriter redirect([&](const Expr& e) { return e->array == tensor.array() ? copy(e->args) : e; });
  for (Stage* reader : new_readers) rewrite(*reader, std::ref(redirect));
  return cache;
}

Stage& Schedule::cache_read(Stage& reader, const Expr& operand, const Exprs& axes) {
  const auto formula = [&](const Index& i) { return substitute(operand, pair_up(axes, i)); };
  const Tensor cache = compute(extents_of(axes), formula, reader.name + ".operand");
  Stage& stage = insert_before(reader, cache);
  Rewriter redirect(Substitution{{operand, cache(axes)}});
  rewrite(reader, std::ref(redirect));
  return stage;
}

Stage& Schedule::cache_write(Stage& stage) {
  Compute formula = formula_of(stage, "cache the writes of");
  if (stage.host != nullptr) fail("cannot cache the writes of '{}' once it is an epilogue; cache first", stage.name);
  const Exprs own_axes = formula.axes;
  const Tensors made = compute(with_new_axes(formula), stage.name + ".local");
  Stage& cache = insert_before(stage, made[0]);
  redefine(stage, Compute{own_axes, mapped(made, [&](const Tensor& t) { return t(own_axes); })});
  stage.drop_reduction_loops();
  stage.specializations.clear();
  return cache;
}

}  // namespace tenfold
