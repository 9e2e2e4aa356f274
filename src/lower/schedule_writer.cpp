#include "lower/schedule_writer.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/print.h"
#include "graph/cost.h"
#include "graph/operator.h"
#include "loops/random_bits.h"
#include "support/lists.h"

namespace tenfold {
namespace {

constexpr int64_t largest_size = int64_t{1} << 40;

/// A bound on the bytes that a stage touches of a tensor, of which it may take only a part, as of a table or a cache.
Expr bytes_touched(const Stage& stage, const Tensor& tensor) {
  const Exprs axes = joined(stage.axes(), stage.reduce_axes());
  const auto* scatter = std::get_if<Scatter>(&stage.definition);
  const bool is_updated = scatter != nullptr && (tensor == scatter->data || tensor == stage.outputs[0]);
  if (axes.empty() || (!is_updated && contains(stage.outputs, tensor))) return size_in_bytes(*tensor.array());

  Expr count = is_updated ? product(extents_of(axes)) : 0;
  for (const Expr& element : stage.loads()) {
    if (element->array == tensor.array())
      count = count + product(extents_of(filtered(axes, [&](const Expr& a) { return uses(element, a); })));
  }
  const bool is_known = count->is_index && !count->has_load && !uses_any(count, axes);
  return (is_known ? minimum(tensor.size(), count) : tensor.size()) * size_of(tensor.dtype());
}

}  // namespace

ScheduleWriter::ScheduleWriter(Schedule& schedule, EntryFunction& entry)
    : waiting(schedule.graph().requirements),
      schedule_(schedule),
      entry_(entry),
      nests_(schedule, entry.target, storage_) {}

void ScheduleWriter::bind(const Expr& symbol, const Expr& value) {
  emit(Let{symbol, value});
  bound_.insert(symbol);
}

bool ScheduleWriter::is_bound(const Exprs& roots) const {
  return std::ranges::all_of(find_all(roots, Op::Var),
                             [&](const Expr& var) { return var->estimate == 0 || bound_.contains(var); });
}

void ScheduleWriter::write_stages() {
  assert_ready_requirements();
  for (const Stage* stage : schedule_.stages()) {
    if (!stage->is_root() || stage->folded || stage->is_given) continue;
    require_bound(*stage);
    const size_t known = bound_.size();
    if (std::holds_alternative<Measure>(stage->definition)) {
      write_measure(*stage);
    } else if (std::holds_alternative<Control>(stage->definition)) {
      write_control(*stage);
    } else {
      write_kernels(*stage);
    }
    if (bound_.size() > known) assert_ready_requirements();
  }
}

void ScheduleWriter::write_kernels(const Stage& root) {
  const std::vector<const Stage*> members = nests_.members(root);
  Launch cost{.flops = 0, .bytes = 0, .step = static_cast<int>(entry_.signature.steps.size())};
  StepSpec step;
  std::vector<std::string> names;
  Tensors touched;
  for (const Stage* stage : members) {
    add_unique(names, stage->name);
    for (const std::string& source : stage->sources) add_unique(step.sources, source);
    cost.flops = cost.flops + (stage->formula() ? flops(*stage->formula()) : flops(stage->outputs[0].node()));
    for (const Tensor& input : stage->inputs) {
      if (!contains(members, schedule_.producer(input)) && !contains(touched, input)) {
        touched.push_back(input);
        cost.bytes = cost.bytes + bytes_touched(*stage, input);
      }
    }
    if (!stage->loop_owner().is_root() || !nests_.is_stored(*stage)) continue;
    for (const Tensor& output : stage->outputs) {
      touched.push_back(output);
      cost.bytes = cost.bytes + bytes_touched(*stage, output);
    }
  }
  for (const Tensor& tensor : touched) allocate(tensor);
  step.name = fmt::format("{}", fmt::join(names, "+"));
  entry_.signature.steps.push_back(std::move(step));

  for (const Stage* stage : members) {
    if (!stage->loop_owner().is_root() || !nests_.is_stored(*stage)) continue;
    emit(entry_.outliner.outline(nests_.fill_margins(*stage), "margins", {.flops = 0, .bytes = 0, .step = cost.step}));
  }
  emit(entry_.outliner.outline(nests_.build(root), root.name, cost));
}

void ScheduleWriter::write_measure(const Stage& stage) {
  const Expr& symbol = std::get<Measure>(stage.definition).symbol;
  if (stage.inputs.empty()) return bind(symbol, random_bits());
  const Expr size = read(stage.inputs[0]);
  const std::string message = fmt::format("the size '{}' is {{}}, which is out of range", escape_braces(symbol->text));
  emit(Assert{(size >= 0) & (size < largest_size), message, {size}});
  bind(symbol, size);
}

Expr ScheduleWriter::read(const Tensor& scalar) {
  const Buffer& buffer = allocate(scalar);
  return load(buffer.memory, {buffer.offset({})});
}

const Buffer& ScheduleWriter::allocate(const Tensor& tensor) {
  if (storage_.has(tensor.array())) return storage_[tensor.array()];
  const Stage* stage = schedule_.producer(tensor);
  if (outputs_.contains(tensor)) {
    storage_.bind(tensor.array(), outputs_[tensor]());
  } else if (stage != nullptr && stage->is_updated) {
    const Stage& heir = *schedule_.readers(*stage)[0];
    storage_.bind(tensor.array(), heir.bodies.empty()
                                      ? allocate(heir.outputs[0])
                                      : state_of(shelf(heir, position(heir.inputs, tensor)), *tensor.array(), 0));
  } else {
    const Buffer buffer(*tensor.array(), schedule_.layout_of(tensor));
    Allocate memory = entry_.place(tensor, stage, buffer);
    memory.array = buffer.memory;
    emit(std::move(memory));
    storage_.bind(tensor.array(), buffer);
  }
  return storage_[tensor.array()];
}

void ScheduleWriter::require_bound(const Stage& stage) const {
  const Shape shape = stage.has_known_shape(0) ? stage.shape() : Shape();
  for (const Expr& var : find_all(joined(joined(stage.expressions(), shape), extents_of(stage.axes())), Op::Var)) {
    if (!is_bound({var}))
      fail("'{}' uses the dimension '{}', which is not by itself a dimension of any input", stage.name, var);
  }
}

void ScheduleWriter::assert_ready_requirements() {
  std::erase_if(waiting, [&](const Requirement& r) {
    if (!is_bound(joined(r.details, {r.condition}))) return false;
    if (asserted_.insert(r.condition).second) emit(Assert{r.condition, r.message, r.details});
    return true;
  });
}

}  // namespace tenfold
