#include "graph/loop_builder.h"

#include <algorithm>

#include "expr/magnitude.h"
#include "expr/print.h"
#include "expr/walk.h"
#include "graph/formula.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold {
namespace {

void require_bool(const Expr& condition) {
  if (condition.dtype() != DType::Bool) fail("a condition must be bool, not {}", condition.dtype());
}

}  // namespace

/// Rows are filled a cache line at a time.
Block fill_with_zeros(const ArrayRef& array) {
  const Expr zero = constant(array->dtype, 0);
  if (array->shape.empty()) return {statement(Store{array, {}, zero})};
  Exprs axes = axes_over(array->shape, "z");
  const int64_t width = Target::cache_line / size_of(array->dtype);
  const Expr lane = axis(width, "lane"), line = axes.back() = axis(ceil_div(array->shape.back(), width), "line");
  Index index = axes;
  index.back() = line * width + lane;
  Block block = guarded(index.back() < array->shape.back(), {statement(Store{array, load(array, index)->args, zero})});
  block = {statement(For{lane, width, LoopKind::Vector, std::move(block)})};
  for (auto a = axes.rbegin(); a != axes.rend(); ++a)
    block = {statement(For{*a, a->extent(), LoopKind::Serial, std::move(block)})};
  return block;
}

LoopBuilder::LoopBuilder(std::string name, bool is_trusted)
    : name_(std::move(name)), is_trusted_(is_trusted), frames_(1) {}

template <class Body>
auto LoopBuilder::keeping_requirements(const Body& body) {
  const RequirementScope scope;
  auto result = body();
  requirements_ = joined(std::move(requirements_), scope.requirements);
  return result;
}

LoopBuilder::Frame& LoopBuilder::current() {
  if (frames_.empty()) fail("the loop program '{}' is already finished", name_);
  return frames_.back();
}

void LoopBuilder::add(Statement s) {
  current().block.push_back(std::move(s));
  current().open_if = {};
}

Expr LoopBuilder::named(const Expr& value, std::string name) {
  Expr var = variable(value.dtype(), std::move(name));
  add(statement(Let{var, value}));
  current().variables.push_back(var);
  return var;
}

ReadSite LoopBuilder::site() const {
  ReadSite site{name_};
  for (const Frame& frame : frames_) {
    if (const auto* loop = std::get_if<For>(&frame.header)) site.axes.push_back(loop->var);
    site.guard = site.guard & frame.guard;
  }
  return site;
}

void LoopBuilder::require_visible(const Exprs& roots, const ArrayRef& buffer) const {
  if (buffer && std::ranges::none_of(frames_, [&](const Frame& f) { return contains(f.buffers, buffer); }))
    fail("'{}' uses the buffer '{}' outside the block that made it", name_, buffer->name);
  for (const Expr& var : find_all(roots, Op::Var)) {
    if (var->estimate == 0 && std::ranges::none_of(frames_, [&](const Frame& f) { return contains(f.variables, var); }))
      fail("'{}' uses '{}' outside the block that made it; keep the value in a buffer", name_, var);
  }
}

Exprs LoopBuilder::admitted(const Exprs& roots, const ArrayRef& buffer) {
  require_visible(roots, buffer);
  return is_trusted_ ? roots : keeping_requirements([&] { return with_checked_reads(roots, site()); });
}

void LoopBuilder::clear(const ArrayRef& array) {
  for (const Statement& s : is_trusted_ ? Block() : fill_with_zeros(array)) add(s);
}

ArrayRef LoopBuilder::declare(std::string name, Shape shape, DType dtype) {
  if (!is_fixed(shape) || !std::ranges::all_of(shape, [](const Expr& size) { return size->is_index; }))
    fail("the shape of '{}' must be made of integers and dimensions, but is {}", name, to_string(shape));
  return keeping_requirements([&] {
    for (const Expr& size : shape)
      require(size >= 0, fmt::format("'{}' cannot have the size {{}}", escape_braces(name)), {size});
    return current().buffers.emplace_back(make_array(std::move(name), dtype, std::move(shape)));
  });
}

ArrayRef LoopBuilder::output(Shape shape, DType dtype) {
  if (frames_.size() > 1) fail("'{}' must make its outputs outside all loops and conditions", name_);
  const std::string name = outputs_.empty() ? name_ : fmt::format("{}.{}", name_, outputs_.size());
  clear(outputs_.emplace_back(declare(name, std::move(shape), dtype)));
  return outputs_.back();
}

ArrayRef LoopBuilder::buffer(Shape shape, DType dtype, std::string name) {
  ArrayRef array = declare(std::move(name), std::move(shape), dtype);
  add(statement(Allocate{array, array->shape.empty() ? Memory::Registers : Memory::Scratch}));
  clear(array);
  return array;
}

Expr LoopBuilder::read(const ArrayRef& buffer, Index index) {
  return named(admitted({load(buffer, std::move(index))}, buffer)[0], buffer->name + ".value");
}

/// Refuses the plain case: all iterations of a parallel loop write one element.
void LoopBuilder::require_no_race(const Expr& element) const {
  Exprs deciding = element->args;
  for (auto frame = frames_.rbegin(); !contains(frame->buffers, element->array); ++frame) {
    const auto* loop = std::get_if<For>(&frame->header);
    deciding.push_back(loop != nullptr ? loop->extent : frame->guard);
    if (loop == nullptr || loop->kind != LoopKind::Parallel || loop->extent->high <= 1) continue;
    const auto may_differ = [&](const Expr& var) { return var == loop->var || !var->is_index; };
    if (std::ranges::none_of(find_all(deciding, Op::Var), may_differ)) {
      fail("every iteration of a parallel loop of '{}' writes {}; make the loop serial, or give each its own element",
           name_, element);
    }
  }
}

void LoopBuilder::write(const ArrayRef& buffer, Index index, const Expr& value) {
  const Expr element = load(buffer, std::move(index));
  const bool adapts = value.op() == Op::Const && (is_float(buffer->dtype) || !is_float(value.dtype()));
  if (value.dtype() != buffer->dtype && !adapts)
    fail("cannot write {} to '{}', which holds {}: convert it first", value.dtype(), buffer->name, buffer->dtype);
  require_visible(element->args, buffer);
  require_no_race(element);
  const Expr stored = admitted({cast(buffer->dtype, value)})[0];
  const auto destination = [&] { return is_trusted_ ? element->args : checked_destination(element, site()); };
  add(statement(Store{buffer, keeping_requirements(destination), stored}));
}

void LoopBuilder::check(const Expr& condition, std::string message, const Exprs& details) {
  require_bool(condition);
  check_message(message, details.size());
  const Exprs all = admitted(joined({condition}, mapped(details, [](const Expr& e) { return cast(DType::Int64, e); })));
  Requirement needed{all[0], std::move(message), {all.begin() + 1, all.end()}};
  if (frames_.size() > 1 || !is_fixed(all)) return add(statement(Assert{all[0], needed.message, needed.details}));
  // As a requirement, it is tested before those that later reads bring, which it may explain.
  keeping_requirements([&] { return require(needed.condition, needed.message, needed.details), true; });
}

Expr LoopBuilder::begin_range(const Expr& extent, bool parallel) {
  if (!is_integer(extent.dtype())) fail("the extent of a loop must be an integer, not {}", extent.dtype());
  Expr count = admitted({cast(DType::Int64, extent)})[0];
  if (count->has_load) count = named(count, "extent");
  Expr var = axis(count, fmt::format("i{}", site().axes.size()));
  frames_.push_back(
      {.header = For{var, var.extent(), parallel ? LoopKind::Parallel : LoopKind::Serial}, .variables = {var}});
  return var;
}

void LoopBuilder::begin_if(const Expr& condition) {
  require_bool(condition);
  current();
  frames_.push_back({.header = If{admitted({condition})[0]}, .guard = condition});
}

void LoopBuilder::begin_else() {
  if (!current().open_if.defined()) fail("an else in '{}' must come straight after an if", name_);
  Frame otherwise{.header = *as<If>(current().block.back()), .guard = !current().open_if, .is_else = true};
  current().block.pop_back();
  frames_.push_back(std::move(otherwise));
}

void LoopBuilder::end() {
  if (frames_.size() < 2) fail("'{}' has no block to end", name_);
  Frame frame = std::move(frames_.back());
  frames_.pop_back();
  if (auto* loop = std::get_if<For>(&frame.header)) {
    loop->body = std::move(frame.block);
    return add(statement(std::move(*loop)));
  }
  If& branch = std::get<If>(frame.header);
  (frame.is_else ? branch.otherwise : branch.then) = std::move(frame.block);
  add(statement(std::move(branch)));
  if (!frame.is_else) current().open_if = frame.guard;
}

void LoopBuilder::range(const Expr& extent, const std::function<void(const Expr&)>& body, bool parallel) {
  body(begin_range(extent, parallel));
  end();
}

void LoopBuilder::vectors(const Expr& extent, int lanes, const std::function<void(const Expr&)>& body) {
  range(ceil_div(extent, lanes), [&](const Expr& vector) {
    const Expr index = vector * lanes + begin_range(lanes);
    std::get<For>(current().header).kind = LoopKind::Vector;
    if_(index < extent, [&] { body(index); });
    end();
  });
}

void LoopBuilder::if_(const Expr& condition, const std::function<void()>& then,
                      const std::function<void()>& otherwise) {
  begin_if(condition);
  then();
  end();
  if (!otherwise) return;
  begin_else();
  otherwise();
  end();
}

Tensors LoopBuilder::finish() {
  if (frames_.size() > 1) fail("'{}' has a block that does not end", name_);
  const Block body = current().block;
  if (outputs_.empty()) fail("'{}' has no output", name_);
  frames_.clear();
  const Tensors plain = extern_node({outputs_, body});
  const Node& node = plain[0].node();
  return make_node(node.kind, node.inputs, {node.results.begin(), node.results.end()}, requirements_);
}

}  // namespace tenfold
