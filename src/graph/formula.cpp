#include "graph/formula.h"

#include <algorithm>

#include "expr/print.h"
#include "expr/scalar.h"
#include "expr/walk.h"
#include "graph/operator.h"
#include "graph/reads.h"
#include "runtime/float_mode.h"
#include "support/lists.h"

namespace tenfold {
namespace {

thread_local Exprs remeasured;

Shape shape_of(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }

std::string name_or(std::string name, const char* fallback) {
  if (!name.empty()) return name;
  return current_operator().empty() ? fallback : current_operator();
}

Tensors tensors_read_by(const Exprs& roots, const std::vector<ArrayRef>& local = {}) {
  Tensors read;
  for (const Expr& element : find_all(roots, Op::Load)) {
    if (!contains(local, element->array)) add_unique(read, Tensor(element->array));
  }
  return read;
}

/// Refuses a variable that is neither a dimension nor in `scope`.
void require_bound(const Exprs& roots, const Exprs& scope, const std::string& name) {
  for (const Expr& var : find_all(roots, Op::Var)) {
    if (var->estimate == 0 && !contains(scope, var)) {
      fail(
          "the formula of '{}' uses '{}' where it has no value: it is not an index of the result, and nothing there "
          "reduces over it",
          name, var);
    }
  }
}

void require_axes(const Exprs& axes, const std::string& name) {
  for (const Expr& a : axes) {
    if (a.op() != Op::Var || !a.extent().defined() || std::ranges::count(axes, a) > 1)
      fail("'{}' cannot run over '{}': each axis must come from reduce_axis, and be used once", name, a);
  }
}

void require_types(const Exprs& values, const Exprs& like, std::string_view what) {
  if (values.size() != like.size())
    fail("{} has {} components, but the reducer has {}", what, values.size(), like.size());
  for (size_t i = 0; i < like.size(); ++i) {
    if (values[i].dtype() != like[i].dtype())
      fail("{} is {}, but must be {}", what, values[i].dtype(), like[i].dtype());
  }
}

/// Constants take the type of their counterpart, as they do beside any other operand.
Exprs coerced(Exprs values, const Exprs& like) {
  for (size_t i = 0; i < std::min(values.size(), like.size()); ++i) {
    const bool fits = is_float(like[i].dtype()) || !is_float(values[i].dtype());
    if (values[i].op() == Op::Const && fits) values[i] = cast(like[i].dtype(), values[i]);
  }
  return values;
}

Reduction reduce_with(Op op, const Expr& identity, const Expr& value, Exprs axes) {
  const auto combine = [&](const Exprs& a, const Exprs& b) { return Exprs{make(op, {a[0], b[0]})}; };
  return reduce(reducer(combine, {identity}), {value}, std::move(axes));
}

}  // namespace

Tensor placeholder(Shape shape, DType dtype, std::string name, Tensor fallback) {
  const auto fits = [](const Expr& declared, const Expr& size) { return !declared.as_int() || declared == size; };
  if (fallback.defined() && (fallback.dtype() != dtype || !std::ranges::equal(shape, fallback.shape(), fits))) {
    fail("it is {} {}, but its initializer is {} {}", dtype, to_string(shape), fallback.dtype(),
         to_string(fallback.shape()));
  }
  return make_node(Placeholder{std::move(fallback)}, {}, {{std::move(name), dtype, std::move(shape)}})[0];
}

Tensor constant_tensor(DType dtype, const Ints& shape, Bytes data, std::string name) {
  return make_node(Constant{std::move(data)}, {}, {{std::move(name), dtype, shape_of(shape)}})[0];
}

Tensor tensor_of(DType dtype, const Ints& shape, const Exprs& elements) {
  const runtime::DefaultFloatMode float_mode;
  const Shape extents = shape_of(shape);
  if (!product(extents).is(std::ssize(elements)))
    fail("{} elements don't fill {}", elements.size(), to_string(extents));
  const Exprs typed = mapped(elements, [&](const Expr& e) { return cast(dtype, e); });
  if (!std::ranges::all_of(typed, [](const Expr& e) { return e.op() == Op::Const; })) {
    return compute(extents, [&](const Index& i) { return choose(flatten_index(i, extents), typed); });
  }
  const auto bytes = std::make_shared<std::vector<std::byte>>(typed.size() * size_of(dtype) + 1);
  for (size_t i = 0; i < typed.size(); ++i) scalar_of(typed[i]).write(&(*bytes)[i * size_of(dtype)]);
  return constant_tensor(dtype, shape, Bytes(bytes, bytes->data()));
}

Reducer reducer(const std::function<Exprs(const Exprs&, const Exprs&)>& combine, Exprs identity) {
  Reducer made;
  for (const Expr& value : identity) {
    if (value.op() != Op::Const) fail("a reducer's identity must be a constant, not {}", value);
    made.left.push_back(variable(value.dtype(), fmt::format("a{}", made.left.size())));
    made.right.push_back(variable(value.dtype(), fmt::format("b{}", made.right.size())));
  }
  made.combined = coerced(combine(made.left, made.right), identity);
  require_types(made.combined, identity, "the result of combine");
  require_bound(made.combined, joined(made.left, made.right), "a reducer");
  if (!find_all(made.combined, Op::Load).empty())
    fail("a reducer cannot read a tensor: reduce the values that it needs");
  made.identity = std::move(identity);
  return made;
}

Reduction Reduction::where(const Expr& keep) const {
  if (keep.dtype() != DType::Bool) fail("`where` must be bool, not {}", keep.dtype());
  Reduction result = *this;
  result.condition = condition & keep;
  return result;
}

Reduction Reduction::init(Exprs values) const {
  Reduction result = *this;
  result.initial = coerced(std::move(values), reducer.identity);
  return result;
}

Reduction reduce(Reducer reducer, Exprs values, Exprs axes) {
  values = coerced(std::move(values), reducer.identity);
  return {.reducer = std::move(reducer), .values = std::move(values), .axes = std::move(axes)};
}

Reduction sum(const Expr& value, Exprs axes) {
  return reduce_with(Op::Add, constant(value.dtype(), 0), value, std::move(axes));
}
Reduction prod(const Expr& value, Exprs axes) {
  return reduce_with(Op::Mul, constant(value.dtype(), 1), value, std::move(axes));
}
Reduction max(const Expr& value, Exprs axes) {
  return reduce_with(Op::Max, lowest(value.dtype()), value, std::move(axes));
}
Reduction min(const Expr& value, Exprs axes) {
  return reduce_with(Op::Min, highest(value.dtype()), value, std::move(axes));
}

Tensor compute(const Shape& shape, const std::function<Expr(const Index&)>& formula, std::string name) {
  const Exprs axes = axes_over(shape);
  return with_checked_reads(compute(Compute{.axes = axes, .values = {formula(axes)}}, std::move(name))[0].node())[0];
}

Tensor compute(const Shape& shape, const std::function<Reduction(const Index&)>& formula, std::string name) {
  const Tensors results = compute_tuple(shape, formula, std::move(name));
  if (results.size() != 1) fail("the reduction has {} components: use compute_tuple", results.size());
  return results[0];
}

Tensors compute_tuple(const Shape& shape, const std::function<Reduction(const Index&)>& formula, std::string name) {
  const Exprs axes = axes_over(shape);
  const Reduction r = formula(axes);
  const Compute written{axes, r.values, r.reducer, r.axes, r.condition, r.initial};
  return with_checked_reads(compute(written, std::move(name))[0].node());
}

Tensors compute(Compute formula, std::string name) {
  name = name_or(std::move(name), "compute");
  const Exprs scope = joined(formula.axes, formula.reduce_axes);
  require_axes(scope, name);
  if (formula.reducer) {
    require_types(formula.values, formula.reducer->identity, "the reduced value");
    if (!formula.init.empty()) require_types(formula.init, formula.reducer->identity, "`init`");
  } else if (formula.values.empty() || !formula.reduce_axes.empty() || !formula.init.empty() ||
             !proven(formula.where)) {
    fail("'{}' needs a value, and a reducer for any reduction axes, `where` or `init`", name);
  }
  require_bound(formula.expressions(), scope, name);
  require_bound(joined(formula.init, extents_of(formula.reduce_axes)), formula.axes, name);
  require_bound(extents_of(formula.axes), {}, name);

  std::vector<Array> types;
  for (const Expr& value : formula.values) {
    const std::string component = formula.values.size() == 1 ? name : fmt::format("{}.{}", name, types.size());
    types.push_back({component, value.dtype(), extents_of(formula.axes)});
  }
  Tensors inputs = tensors_read_by(formula.expressions());
  return make_node(std::move(formula), std::move(inputs), types);
}

Compute with_new_axes(const Compute& formula) {
  Rewriter rename(Substitution{});
  for (const Expr& old : joined(formula.axes, formula.reduce_axes))
    rename.replace(old, axis(rename(old.extent()), old->text));
  return {rename(formula.axes),        rename(formula.values), formula.reducer,
          rename(formula.reduce_axes), rename(formula.where),  rename(formula.init)};
}

Tensor scatter(const Tensor& data, const Shape& domain, const std::function<Update(const Index&)>& update,
               const std::function<Expr(const Expr&, const Expr&)>& combine, std::string name) {
  const Exprs axes = axes_over(domain, "u");
  const Update one = update(axes);
  const Expr previous = variable(data.dtype(), "previous");
  const Scatter written{data, axes, one.index, previous, combine(previous, one.value)};
  return with_checked_reads(scatter(written, std::move(name)).node())[0];
}

Tensor scatter(Scatter definition, std::string name) {
  name = name_or(std::move(name), "scatter");
  const Tensor data = definition.data;
  require_axes(definition.axes, name);
  require_bound(definition.index, definition.axes, name);
  definition.index = data(definition.index)->args;
  require_types({definition.combined}, {constant(data.dtype(), 0)}, "the update");
  const Exprs formulas = joined(definition.index, {definition.combined});
  require_bound(formulas, joined(definition.axes, {definition.previous}), name);
  Tensors inputs = {data};
  for (const Tensor& read : tensors_read_by(formulas)) add_unique(inputs, read);
  return make_node(std::move(definition), std::move(inputs), {{name, data.dtype(), data.shape()}})[0];
}

std::vector<ArrayRef> local_arrays(const Extern& program) {
  std::vector<ArrayRef> local = program.outputs;
  for_each_statement(program.body, [&](const Statement& s) {
    if (const auto* allocate = as<Allocate>(s)) local.push_back(allocate->array);
  });
  return local;
}

Tensors extern_node(Extern program) {
  Tensors inputs = tensors_read_by(expressions_in(program.body), local_arrays(program));
  const auto types = mapped(program.outputs, [](const ArrayRef& output) { return *output; });
  return make_node(std::move(program), std::move(inputs), types);
}

MeasuredDim measure(const Tensor& size, std::string name, int64_t estimate) {
  if (size.rank() != 0 || size.dtype() != DType::Int64) fail("a size must be an int64 scalar");
  const Expr symbol = measured_dim(name, estimate);
  const Tensor measured = make_node(Measure{symbol}, {size}, {{std::move(name), DType::Int64, {0}}})[0];
  note_measure(measured);
  return {symbol, measured};
}

Expr measured_dim(std::string name, int64_t estimate) {
  Expr symbol = remeasured.empty() ? dim(std::move(name), estimate) : remeasured.front();
  std::erase(remeasured, symbol);
  return symbol;
}

RemeasureScope::RemeasureScope(Exprs symbols) : outer_(std::exchange(remeasured, std::move(symbols))) {}
RemeasureScope::~RemeasureScope() { remeasured = std::move(outer_); }

Tensor depending_on(const Tensor& tensor, const Tensor& earlier) {
  const Node& node = tensor.node();
  const std::vector<Array> types(node.results.begin(), node.results.end());
  return make_node(node.kind, joined(node.inputs, {earlier}), types, node.requirements)[tensor.position()];
}

}  // namespace tenfold
