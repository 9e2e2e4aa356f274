#include "graph/control.h"

#include <unordered_map>
#include <unordered_set>

#include "expr/walk.h"
#include "graph/contents.h"
#include "graph/formula.h"
#include "graph/operator.h"
#include "graph/print.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// A few times what a state starts with, since most states that change their size grow.
constexpr int64_t typical_growth = 4;

bool is_dimension(const Expr& var) { return var->estimate > 0; }

Tensors roots_of(const Draft& body) { return joined(body.measures, body.outputs); }

/// The tensors older than `since` that the newer nodes before `roots` read, other than those that follow from
/// constants.
Tensors outer_values(const Tensors& roots, uint64_t since) {
  std::unordered_set<const Node*> constants;
  const auto is_constant = [&](const Tensor& t) { return !t.defined() || constants.contains(&t.node()); };
  Tensors outer;
  const auto read = [&](const Tensor& t) {
    if (!is_constant(t) && t.array()->serial < since) add_unique(outer, t);
  };
  for (const Node* node : nodes_between({}, roots)) {
    if (node->results[0].serial >= since) {
      std::ranges::for_each(node->inputs, read);
    } else if ((node->as<Constant>() || node->as<Compute>() || node->as<Call>()) &&
               std::ranges::all_of(node->inputs, is_constant) && measured_by(*node).empty() &&
               std::ranges::none_of(find_all(expressions_of(node->kind), Op::Var), is_dimension)) {
      constants.insert(node);
    }
  }
  std::ranges::for_each(roots, read);
  return outer;
}

Tensor parameter(const Tensor& like, Shape shape, size_t position) {
  return placeholder(std::move(shape), like.dtype(), fmt::format("{}.{}", like.name(), position));
}

/// The body as a graph of its own, whose inputs are `states` and then a stand-in for each of `outer`.
std::shared_ptr<const Graph> closed(const Draft& body, const Tensors& states, const Tensors& outer) {
  const RequirementScope restated;
  std::unordered_map<Tensor, Tensor> replaced;
  const auto current = [&](const Tensors& list) {
    return mapped(list, [&](const Tensor& t) { return replaced.contains(t) ? replaced[t] : t; });
  };
  Tensors inputs = states;
  for (const Tensor& t : outer) inputs.push_back(replaced[t] = parameter(t, t.shape(), inputs.size()));
  for (const Node* node : nodes_between(outer, roots_of(body))) {
    for (const Tensor& t : rebuild(*node, current(node->inputs))) replaced[node->output(t.position())] = t;
  }
  return std::make_shared<const Graph>(inputs, current(body.outputs), std::vector<std::string>(), body.requirements,
                                       current(body.measures));
}

Exprs measured_in(const Graph& body) {
  Exprs symbols;
  for (const Node* node : body.nodes()) symbols = joined(std::move(symbols), measured_by(*node));
  return symbols;
}

bool is_alike(const Array& a, const Array& b) { return a.dtype == b.dtype && a.shape.size() == b.shape.size(); }

void require_flag(const Tensors& states) {
  if (states.empty() || states[0].dtype() != DType::Bool || states[0].rank() != 0)
    fail("the condition of a loop must be a bool scalar");
}

/// Gives a symbol to each dimension of `shapes` that the body's next states don't keep. False if there is none.
bool loosen(std::vector<Shape>& shapes, const Tensors& states, const Tensors& next, Exprs& changing) {
  if (next.size() < states.size()) fail("the body gives {} results for {} states", next.size(), states.size());
  const size_t known = changing.size();
  for (size_t s = 0; s < states.size(); ++s) {
    if (!is_alike(*states[s].array(), *next[s].array())) {
      fail<Unsupported>("state {} of a loop must keep its type and rank, but {} becomes {}", s,
                        type_of(*states[s].array()), type_of(*next[s].array()));
    }
    for (int d = 0; d < states[s].rank(); ++d) {
      Expr& size = shapes[s][d];
      if (size == next[s].dim(d) || contains(changing, size)) continue;
      changing.push_back(size = dim("size", typical_growth * estimate(next[s].dim(d))));
    }
  }
  return changing.size() > known;
}

Tensors repeat(const Expr& count, const Tensors& initial, const LoopBody& body, bool stops) {
  if (stops) require_flag(initial);
  const uint64_t since = Array::next_serial();
  Control control{.selector = maximum(count, 0), .iteration = dim("iteration", 1), .states = initial.size()};
  std::vector<Shape> shapes = mapped(initial, [](const Tensor& t) { return t.shape(); });
  Exprs changing;
  Tensors states;
  Draft made;
  do {
    states.clear();
    for (const Tensor& t : initial) states.push_back(parameter(t, shapes[states.size()], states.size()));
    made = draft([&] { return body(control.iteration, states); });
  } while (loosen(shapes, states, made.outputs, changing));

  const Tensors outer = outer_values(roots_of(made), since);
  control.bodies = {closed(made, states, outer)};
  if (stops) control.completed = measured_dim("iterations");
  const Exprs inner = joined(joined(changing, {control.iteration}), measured_in(*control.bodies[0]));
  std::vector<Array> types;
  for (const Tensor& output : made.outputs) {
    const bool is_state = types.size() < states.size();
    Shape shape = is_state ? shapes[types.size()] : output.shape();
    for (Expr& size : shape) {
      if (uses_any(size, inner)) control.measured.push_back(size = measured_dim("size", estimate(size)));
    }
    if (!is_state) shape.insert(shape.begin(), stops ? control.completed : control.selector);
    types.push_back({"loop", output.dtype(), shape});
  }
  return control_node(std::move(control), joined(initial, outer), types);
}

/// A branch with the inputs and outputs of `like` that only fails.
Graph failing(const Graph& like, const std::string& message) {
  const auto empty = [](const Tensor& t) {
    return compute(Shape(t.rank(), 0), [&](const Index&) { return constant(t.dtype(), 0); }, t.name());
  };
  return {like.inputs, mapped(like.outputs, empty), {}, {{boolean(false), escape_braces(message)}}};
}

}  // namespace

Draft draft(const std::function<Tensors()>& body) {
  RequirementScope scope;
  const RemeasureScope own_sizes({});
  Tensors outputs = body();
  return {std::move(outputs), std::move(scope.requirements), std::move(scope.measures)};
}

void restate(const Draft& body) {
  for (const auto& [condition, message, details] : body.requirements) require(condition, message, details);
  std::ranges::for_each(body.measures, note_measure);
}

Tensors if_else(const Expr& condition, const std::function<Tensors()>& then,
                const std::function<Tensors()>& otherwise) {
  if (const auto known = condition.as_int()) return *known != 0 ? then() : otherwise();
  const uint64_t since = Array::next_serial();
  const Draft first = draft(then);
  return if_else(condition, first, draft(otherwise), since);
}

Tensors if_else(const Expr& condition, const Draft& then, const Draft& otherwise, uint64_t since) {
  if (then.outputs.size() != otherwise.outputs.size())
    fail("the branches give {} and {} results", then.outputs.size(), otherwise.outputs.size());
  const Tensors outer = outer_values(joined(roots_of(then), roots_of(otherwise)), since);
  Control control{.bodies = {closed(then, {}, outer), closed(otherwise, {}, outer)}, .selector = condition};
  const Exprs inner = joined(measured_in(*control.bodies[0]), measured_in(*control.bodies[1]));
  std::vector<Array> types;
  for (const Tensor& a : then.outputs) {
    const Tensor& b = otherwise.outputs[types.size()];
    if (!is_alike(*a.array(), *b.array()))
      fail("the branches give {} and {} as result {}", type_of(*a.array()), type_of(*b.array()), types.size());
    Shape shape;
    for (int d = 0; d < a.rank(); ++d) {
      Expr& size = shape.emplace_back(select(condition, a.dim(d), b.dim(d)));
      if (uses_any(size, inner)) control.measured.push_back(size = measured_dim("size", estimate(size)));
    }
    types.push_back({"if", a.dtype(), shape});
  }
  return control_node(std::move(control), outer, types);
}

Tensors loop(const Expr& count, const Tensors& initial, const LoopBody& body) {
  return repeat(count, initial, body, false);
}

Tensors while_loop(const Expr& most, const Tensors& initial, const LoopBody& body) {
  return repeat(most, initial, body, true);
}

Tensors control_node(Control control, Tensors inputs, const std::vector<Array>& types) {
  const bool is_loop = control.is_loop();
  if (control.bodies.size() != (is_loop ? 1 : 2)) fail("an `if` needs two bodies, and a `loop` one");
  if (control.selector.dtype() != (is_loop ? DType::Int64 : DType::Bool) || control.selector->has_load)
    fail("the {} {} must be {} in dimensions", is_loop ? "count" : "condition", control.selector,
         is_loop ? "an integer" : "a bool");
  if (types.empty() || control.states > (is_loop ? std::min(inputs.size(), types.size()) : 0))
    fail("control flow needs a result, and an input and a result for each state of a loop");
  if (control.completed.defined()) require_flag({inputs.begin(), inputs.begin() + control.states});

  for (const auto& body : control.bodies) {
    const auto alike = [](const Tensor& a, const Tensor& b) { return is_alike(*a.array(), *b.array()); };
    bool fits = std::ranges::equal(inputs, body->inputs, alike) && body->outputs.size() == types.size();
    for (size_t r = 0; fits && r < types.size(); ++r) {
      const Tensor& output = body->outputs[r];
      const bool is_stacked = is_loop && r >= control.states;
      fits = types[r].dtype == output.dtype() && std::ssize(types[r].shape) == output.rank() + (is_stacked ? 1 : 0) &&
             (r >= control.states || alike(inputs[r], output));
    }
    if (!fits) fail("a body's inputs and outputs must have the types and ranks of its node's");
  }
  const bool measures = control.completed.defined() || !control.measured.empty();
  Tensors results = make_node(std::move(control), std::move(inputs), types);
  if (measures) note_measure(results[0]);
  return results;
}

Control with_bodies(Control control, const std::function<Graph(const Graph&)>& change) {
  for (auto& body : control.bodies) {
    try {
      body = std::make_shared<const Graph>(change(*body));
    } catch (const InvalidModel& error) {
      if (control.is_loop()) throw;
      body = std::make_shared<const Graph>(failing(*body, error.what()));
    }
  }
  return control;
}

Graph with_bodies(const Graph& graph, const std::function<Graph(const Graph&)>& change) {
  return transform(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    const Control* control = node.as<Control>();
    if (control == nullptr) return {};
    return make_node(with_bodies(*control, change), inputs, {node.results.begin(), node.results.end()});
  });
}

Exprs inner_symbols(const Node& control) {
  const Control& flow = *control.as<Control>();
  Exprs symbols = flow.is_loop() ? Exprs{flow.iteration} : Exprs();
  for (const auto& body : flow.bodies) symbols = joined(std::move(symbols), measured_in(*body));
  for (const auto& [symbol, result, axis] : bound_dimensions(control)) {
    if (result < flow.states) symbols.push_back(flow.bodies[0]->inputs[result].dim(axis));
  }
  return symbols;
}

std::vector<BoundDimension> bound_dimensions(const Node& control) {
  const Control& flow = *control.as<Control>();
  std::vector<BoundDimension> found;
  for (size_t r = 0; r < control.results.size(); ++r) {
    const Shape& shape = control.results[r].shape;
    const int first = flow.is_loop() && r >= flow.states ? 1 : 0;
    for (int d = first; d < std::ssize(shape); ++d) {
      if (contains(flow.measured, shape[d])) found.push_back({shape[d], r, d - first});
    }
  }
  return found;
}

}  // namespace tenfold
