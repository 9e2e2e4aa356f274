// Lowers `if` and `loop`. A body reads its inputs and writes its outputs where they lie, so nothing is copied for it.
#include "graph/control.h"

#include "expr/index.h"
#include "lower/schedule_writer.h"
#include "support/lists.h"

namespace tenfold {
namespace {

Buffer row_major(const Array& like) { return {like, Layout::row_major(static_cast<int>(like.shape.size()))}; }

}  // namespace

const ScheduleWriter::Shelf& ScheduleWriter::shelf(const Stage& control, size_t result) {
  const Tensor& tensor = control.outputs[result];
  if (const auto known = shelves_.find(tensor); known != shelves_.end()) return known->second;
  if (control.writes_in_place(result)) return shelves_[tensor] = {allocate(tensor)};
  if (!control.has_known_shape(result))
    return shelves_[tensor] = {{}, std::exchange(entry_.program.growing_blocks, entry_.program.growing_blocks + 2)};
  const Buffer both = row_major({tensor.name(), tensor.dtype(), joined(Shape{2}, tensor.shape())});
  emit(Allocate{both.memory, Memory::Workspace});
  return shelves_[tensor] = {both};
}

/// Sees the shelf as rows that are each like `like`.
Buffer ScheduleWriter::row_of(const Shelf& shelf, const Array& like, const Expr& row) {
  Buffer buffer = row_major(like);
  const Expr size = product(like.shape);
  buffer.start = (shelf.fixed ? shelf.fixed->start : 0) + row * size;
  buffer.memory = shelf.fixed ? shelf.fixed->memory : make_array(like.name, like.dtype, {(row + 1) * size});
  if (!shelf.fixed) emit(Allocate{buffer.memory, Memory::Growing, shelf.block});
  return buffer;
}

/// The state that an iteration reads. Two buffers take turns.
Buffer ScheduleWriter::state_of(const Shelf& shelf, const Array& like, const Expr& iteration) {
  if (shelf.fixed) return row_of(shelf, like, iteration % 2);
  const Buffer buffer = row_major(like);
  emit(Allocate{buffer.memory, Memory::Growing, shelf.block + iteration % 2});
  return buffer;
}

/// `sizes` has an element for each bound dimension, and then one for the number of iterations so far.
Block ScheduleWriter::write_body(const Stage& stage, size_t number, const ArrayRef& sizes) {
  const auto& control = std::get<Control>(stage.definition);
  const std::vector<BoundDimension> dimensions = bound_dimensions(stage.outputs[0].node());
  const Graph& body = stage.bodies[number]->graph();
  const Expr iteration = control.is_loop() ? control.iteration : 0;
  ScheduleWriter inner(*stage.bodies[number], entry_);
  inner.bound_ = bound_;
  inner.bound_.insert(iteration);
  inner.asserted_ = asserted_;

  for (int64_t cell = 0; const auto& [symbol, result, axis] : dimensions) {
    if (result < control.states) inner.bind(body.inputs[result].dim(axis), load(sizes, {cell}));
    ++cell;
  }
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    const ArrayRef input = body.inputs[i].array();
    inner.storage_.bind(
        input, i < control.states ? inner.state_of(shelf(stage, i), *input, iteration) : allocate(stage.inputs[i]));
  }
  if (control.completed.defined()) inner.emit(Break{!inner.read(body.inputs[0])});
  for (size_t r = 0; r < body.outputs.size(); ++r) {
    inner.outputs_[body.outputs[r]] = [&, r, home = shelf(stage, r)] {
      const ArrayRef like = body.outputs[r].array();
      return r < control.states ? inner.state_of(home, *like, iteration + 1) : inner.row_of(home, *like, iteration);
    };
  }
  inner.write_stages();

  int64_t cell = 0;
  for (const auto& [symbol, result, axis] : dimensions) {
    const Expr earlier = load(sizes, {cell}), &size = body.outputs[result].dim(axis);
    if (control.is_loop() && result >= control.states)
      inner.emit(Assert{eq(iteration, 0) | eq(earlier, size), uneven_slices, {earlier, size}});
    inner.emit(Store{sizes, {cell++}, size});
  }
  if (control.completed.defined()) inner.emit(Store{sizes, {cell}, iteration + 1});
  return std::move(inner.block);
}

void ScheduleWriter::write_control(const Stage& stage) {
  const auto& control = std::get<Control>(stage.definition);
  Exprs symbols, initial;
  for (const auto& [symbol, result, axis] : bound_dimensions(stage.outputs[0].node())) {
    symbols.push_back(symbol);
    initial.push_back(result < control.states ? stage.inputs[result].dim(axis) : 0);
  }
  if (control.completed.defined()) {
    symbols.push_back(control.completed);
    initial.emplace_back(0);
  }
  const ArrayRef sizes = make_array("sizes", DType::Int64, {std::ssize(symbols)});
  if (!symbols.empty()) emit(Allocate{sizes, Memory::Registers});
  for (int64_t cell = 0; cell < std::ssize(symbols); ++cell) emit(Store{sizes, {cell}, initial[cell]});

  Block first = write_body(stage, 0, sizes);
  if (control.is_loop()) {
    emit(For{control.iteration, control.selector, LoopKind::Serial, std::move(first)});
  } else {
    emit(If{control.selector, std::move(first), write_body(stage, 1, sizes)});
  }

  for (int64_t cell = 0; cell < std::ssize(symbols); ++cell) bind(symbols[cell], load(sizes, {cell}));
  const Expr& iterations = control.completed.defined() ? control.completed : control.selector;
  for (size_t r = 0; r < stage.outputs.size(); ++r) {
    const ArrayRef result = stage.outputs[r].array();
    const Shelf& home = shelf(stage, r);
    storage_.bind(result, r < control.states ? state_of(home, *result, iterations) : row_of(home, *result, 0));
  }
}

}  // namespace tenfold
