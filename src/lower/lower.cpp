#include "lower/lower.h"

#include <algorithm>
#include <map>

#include "expr/index.h"
#include "expr/print.h"
#include "graph/operator.h"
#include "lower/schedule_writer.h"
#include "runtime/abi.h"
#include "support/lists.h"

namespace tenfold {
namespace {

TensorSpec spec_of(std::string name, DType dtype, const Shape& shape) {
  return {std::move(name), dtype, mapped(shape, [](const Expr& extent) {
            return DimensionSpec{extent.as_int().value_or(-1), extent.op() == Op::Var ? extent->text : ""};
          })};
}

/// The schedule and those of the bodies within it.
std::vector<Schedule*> all_schedules(Schedule& schedule) {
  std::vector<Schedule*> all = {&schedule};
  for (const Stage* stage : schedule.stages()) {
    for (const auto& body : stage->bodies) all = joined(std::move(all), all_schedules(*body));
  }
  return all;
}

class ModelLowering {
 public:
  ModelLowering(Schedule& schedule, const Target& target)
      : schedule_(schedule), graph_(schedule.graph()), target_(target) {}

  Lowered lower() && {
    for (Schedule* schedule : all_schedules(schedule_)) schedule->prune();
    write_model();
    write_folding();
    return std::move(result_);
  }

 private:
  void write_model() {
    EntryFunction entry{target_, result_.program, result_.signature,
                        std::bind_front(&ModelLowering::place_in_model, this)};
    ScheduleWriter writer(schedule_, entry);
    for (size_t i = 0; i < graph_.inputs.size(); ++i) declare_input(i, writer);
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Tensor& output = graph_.outputs[i];
      result_.signature.outputs.push_back(spec_of(graph_.output_names[i], output.dtype(), output.shape()));
      output_numbers_[output] = static_cast<int64_t>(i);
    }
    writer.write_stages();
    result_.program.body = std::move(writer.block);
  }

  void write_folding() {
    EntryFunction entry{target_, result_.folding, result_.folding_signature,
                        std::bind_front(&ModelLowering::place_in_folding, this)};
    for (Schedule* schedule : all_schedules(schedule_)) {
      ScheduleWriter writer(*schedule, entry);
      for (const Stage* stage : schedule->stages()) {
        if (stage->is_root() && stage->folded) writer.write_kernels(*stage);
      }
      result_.folding.body = joined(std::move(result_.folding.body), writer.block);
    }
  }

  /// Binds the dimensions that an input is the first to show, and checks the others.
  void declare_input(size_t number, ScheduleWriter& writer) {
    const Tensor& input = graph_.inputs[number];
    TensorSpec& spec = result_.signature.inputs.emplace_back(spec_of(input.name(), input.dtype(), input.shape()));
    if (const Tensor& fallback = input.node().as<Placeholder>()->fallback; fallback.defined()) {
      spec.default_offset = store_verbatim(fallback);
      spec.default_shape = mapped(fallback.shape(), estimate);
    }
    input_numbers_[input] = static_cast<int64_t>(number);

    const ArrayRef shape = make_array(input.name() + ".shape", DType::Int64, {input.rank()});
    if (!input.size().as_int() || input.size().is(0))
      writer.emit(Allocate{shape, Memory::InputShape, input_numbers_[input]});
    for (int d = 0; d < input.rank(); ++d) {
      const Expr& extent = input.shape()[d];
      if (extent.op() == Op::Const) continue;
      const Expr given = load(shape, {d});
      if (extent.op() == Op::Var && !writer.is_bound({extent})) {
        writer.bind(extent, given);
        continue;
      }
      const std::string subject =
          escape_braces(fmt::format("dimension {} of input '{}' must be {}", d, input.name(), extent));
      writer.waiting.insert(writer.waiting.begin(), {eq(given, extent), subject + " = {}, not {}", {extent, given}});
    }
  }

  int64_t reserve_weights(int64_t size) {
    const int64_t offset = result_.weight_bytes;
    result_.weight_bytes += (size + abi::alignment - 1) / abi::alignment * abi::alignment;
    return offset;
  }

  int64_t store_verbatim(const Tensor& tensor) {
    if (verbatim_offsets_.contains(tensor)) return verbatim_offsets_[tensor];
    const int64_t size = estimate(size_in_bytes(*tensor.array()));
    return verbatim_offsets_[tensor] =
               result_.verbatim
                   .emplace_back(Lowered::Verbatim{tensor.node().as<Constant>()->data, reserve_weights(size), size})
                   .offset;
  }

  Allocate place_in_model(const Tensor& tensor, const Stage* stage, const Buffer& buffer) {
    if (input_numbers_.contains(tensor)) return {.memory = Memory::Input, .place = input_numbers_[tensor]};
    if (output_numbers_.contains(tensor) && stage == schedule_.producer(tensor))
      return {.memory = Memory::Output, .place = output_numbers_[tensor], .output_shape = tensor.shape()};
    if (tensor.node().as<Constant>()) return {.memory = Memory::Weights, .place = store_verbatim(tensor)};
    if (!stage->folded) return {.memory = Memory::Workspace};
    return {.memory = Memory::Weights,
            .place = folded_offsets_[{stage, tensor.position()}] =
                reserve_weights(estimate(size_in_bytes(*buffer.memory)))};
  }

  Allocate place_in_folding(const Tensor& tensor, const Stage* stage, const Buffer& buffer) {
    const std::string name = std::to_string(buffer.memory->serial);
    if (const auto* constant = tensor.node().as<Constant>()) {
      result_.folding_inputs.push_back(constant->data);
      // As bytes, so that a constant that is unaligned in its file is not copied first.
      result_.folding_signature.inputs.push_back(spec_of(name, DType::UInt8, {size_in_bytes(*tensor.array())}));
      return {.memory = Memory::Input, .place = std::ssize(result_.folding_inputs) - 1};
    }
    const auto offset = folded_offsets_.find({stage, tensor.position()});
    if (offset == folded_offsets_.end()) return {.memory = Memory::Workspace};
    result_.folding_signature.outputs.push_back(spec_of(name, tensor.dtype(), buffer.memory->shape));
    result_.folding_offsets.push_back(offset->second);
    return {.memory = Memory::Output,
            .place = std::ssize(result_.folding_offsets) - 1,
            .output_shape = buffer.memory->shape};
  }

  Schedule& schedule_;
  const Graph& graph_;
  const Target& target_;
  Lowered result_;
  std::unordered_map<Tensor, int64_t> input_numbers_, output_numbers_, verbatim_offsets_;
  /// By stage and result, since a body may fold the same tensor as the graph around it, in another layout.
  std::map<std::pair<const Stage*, int>, int64_t> folded_offsets_;
};

}  // namespace

Lowered lower(Schedule& schedule, const Target& target) { return ModelLowering(schedule, target).lower(); }

}  // namespace tenfold
