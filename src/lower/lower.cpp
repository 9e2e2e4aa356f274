#include "lower/lower.h"

#include <algorithm>
#include <unordered_set>

#include "expr/index.h"
#include "expr/print.h"
#include "graph/cost.h"
#include "graph/operator.h"
#include "lower/nest.h"
#include "lower/outline.h"
#include "runtime/abi.h"
#include "support/lists.h"

namespace tenfold {
namespace {

TensorSpec spec_of(std::string name, DType dtype, const Shape& shape) {
  return {std::move(name), dtype, mapped(shape, [](const Expr& extent) {
            return DimensionSpec{extent.as_int().value_or(-1), extent.op() == Op::Var ? extent->text : ""};
          })};
}

/// Writes one entry function. A tensor gets its memory just before the first kernel that touches it.
class ProgramWriter {
 public:
  /// Says where a tensor lives, given its buffer. The default is the workspace.
  using Placer = std::function<Allocate(const Tensor&, const Buffer&)>;

  ProgramWriter(Schedule& schedule, const Target& target, Program& program, Signature& signature, Placer place)
      : schedule_(schedule),
        program_(program),
        signature_(signature),
        place_(std::move(place)),
        nests_(schedule, target, storage_),
        outliner_(program.kernels) {}

  void emit(Block block) { program_.body = joined(std::move(program_.body), block); }

  void emit(const Stage& root) {
    const std::vector<const Stage*> members = nests_.members(root);
    Launch cost{.flops = 0, .bytes = 0, .step = static_cast<int>(signature_.steps.size())};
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
          cost.bytes = cost.bytes + minimum(input.size(), most_reads(*stage)) * size_of(input.dtype());
        }
      }
      if (!stage->loop_owner().is_root() || !nests_.is_stored(*stage)) continue;
      for (const Tensor& output : stage->outputs) {
        touched.push_back(output);
        cost.bytes = cost.bytes + size_in_bytes(*output.array());
      }
    }
    for (const Tensor& tensor : touched) allocate(tensor);
    step.name = fmt::format("{}", fmt::join(names, "+"));
    signature_.steps.push_back(std::move(step));

    for (const Stage* stage : members) {
      if (!stage->loop_owner().is_root() || !nests_.is_stored(*stage)) continue;
      emit(outliner_.outline(nests_.fill_margins(*stage), "margins", {.flops = 0, .bytes = 0, .step = cost.step}));
    }
    emit(outliner_.outline(nests_.build(root), root.name, cost));
  }

  /// The element of a scalar, for the entry function's own use.
  Expr read(const Tensor& scalar) { return load(allocate(scalar).memory, {0}); }

 private:
  /// A bound on how many elements a stage reads of any one tensor, which may be a table that it gathers from.
  static Expr most_reads(const Stage& stage) {
    const Expr points = product(extents_of(joined(stage.axes(), stage.reduce_axes())));
    const bool is_known = !stage.axes().empty() && points->is_index && !uses_any(points, stage.axes());
    return is_known ? points * std::ssize(stage.loads()) : Expr(INT64_MAX);
  }

  const Buffer& allocate(const Tensor& tensor) {
    if (storage_.has(tensor.array())) return storage_[tensor.array()];
    const Stage* stage = schedule_.producer(tensor);
    if (stage != nullptr && stage->is_updated) {
      storage_.bind(tensor.array(), allocate(schedule_.readers(*stage)[0]->outputs[0]));
    } else {
      const Buffer buffer(*tensor.array(), schedule_.layout_of(tensor));
      Allocate memory = place_(tensor, buffer);
      memory.array = buffer.memory;
      emit({statement(std::move(memory))});
      storage_.bind(tensor.array(), buffer);
    }
    return storage_[tensor.array()];
  }

  Schedule& schedule_;
  Program& program_;
  Signature& signature_;
  Placer place_;
  Storage storage_;
  NestBuilder nests_;
  Outliner outliner_;
};

class ModelLowering {
 public:
  ModelLowering(Schedule& schedule, const Target& target)
      : schedule_(schedule), graph_(schedule.graph()), target_(target), waiting_(graph_.requirements) {}

  Lowered lower() && {
    schedule_.prune();
    write_model();
    write_folding();
    return std::move(result_);
  }

 private:
  void write_model() {
    ProgramWriter writer(schedule_, target_, result_.program, result_.signature,
                         [&](const Tensor& tensor, const Buffer& buffer) { return place_in_model(tensor, buffer); });
    for (size_t i = 0; i < graph_.inputs.size(); ++i) writer.emit(declare_input(i));
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Tensor& output = graph_.outputs[i];
      result_.signature.outputs.push_back(spec_of(graph_.output_names[i], output.dtype(), output.shape()));
      output_numbers_[output] = static_cast<int64_t>(i);
    }
    writer.emit(take_ready_requirements());

    for (const Stage* stage : schedule_.stages()) {
      if (const auto* measure = std::get_if<Measure>(&stage->definition)) {
        const Expr size = writer.read(stage->inputs[0]);
        const std::string message =
            fmt::format("the size '{}' is {{}}, which is out of range", escape_braces(measure->symbol->text));
        writer.emit({statement(Assert{(size >= 0) & (size < largest_size), message, {size}}),
                     statement(Let{measure->symbol, size})});
        bound_.insert(measure->symbol);
        writer.emit(take_ready_requirements());
      } else if (stage->is_root() && !stage->folded) {
        require_bound(*stage);
        writer.emit(*stage);
      }
    }
  }

  void write_folding() {
    ProgramWriter writer(schedule_, target_, result_.folding, result_.folding_signature,
                         [&](const Tensor& tensor, const Buffer& buffer) { return place_in_folding(tensor, buffer); });
    for (const Stage* stage : schedule_.stages()) {
      if (stage->is_root() && stage->folded) writer.emit(*stage);
    }
  }

  /// Binds the dimensions that an input is the first to show, and checks the others.
  Block declare_input(size_t number) {
    const Tensor& input = graph_.inputs[number];
    TensorSpec& spec = result_.signature.inputs.emplace_back(spec_of(input.name(), input.dtype(), input.shape()));
    if (const Tensor& fallback = input.node().as<Placeholder>()->fallback; fallback.defined()) {
      spec.default_offset = store_verbatim(fallback);
      spec.default_shape = mapped(fallback.shape(), estimate);
    }
    input_numbers_[input] = static_cast<int64_t>(number);

    const ArrayRef shape = make_array(input.name() + ".shape", DType::Int64, {input.rank()});
    Block block;
    for (int d = 0; d < input.rank(); ++d) {
      const Expr& extent = input.shape()[d];
      if (extent.op() == Op::Const) continue;
      if (block.empty()) block.push_back(statement(Allocate{shape, Memory::InputShape, input_numbers_[input]}));
      const Expr given = load(shape, {d});
      if (extent.op() == Op::Var && bound_.insert(extent).second) {
        block.push_back(statement(Let{extent, given}));
        continue;
      }
      const std::string subject =
          escape_braces(fmt::format("dimension {} of input '{}' must be {}", d, input.name(), extent));
      waiting_.insert(waiting_.begin(), {eq(given, extent), subject + " = {}, not {}", {extent, given}});
    }
    return block;
  }

  bool is_bound(const Exprs& roots) const {
    return std::ranges::all_of(find_all(roots, Op::Var),
                               [&](const Expr& var) { return var->estimate == 0 || bound_.contains(var); });
  }

  void require_bound(const Stage& stage) const {
    for (const Expr& var :
         find_all(joined(joined(stage.expressions(), stage.shape()), extents_of(stage.axes())), Op::Var)) {
      if (!is_bound({var}))
        fail("'{}' uses the dimension '{}', which is not by itself a dimension of any input", stage.name, var);
    }
  }

  /// Asserts each requirement, once, as soon as its dimensions are known.
  Block take_ready_requirements() {
    Block block;
    std::erase_if(waiting_, [&](const Requirement& r) {
      if (!is_bound(joined(r.details, {r.condition}))) return false;
      if (asserted_.insert(r.condition).second) block.push_back(statement(Assert{r.condition, r.message, r.details}));
      return true;
    });
    return block;
  }

  int64_t reserve_weights(int64_t size) {
    const int64_t offset = result_.weight_bytes;
    result_.weight_bytes += (size + abi::alignment - 1) / abi::alignment * abi::alignment;
    return offset;
  }

  int64_t store_verbatim(const Tensor& tensor) {
    const int64_t size = estimate(size_in_bytes(*tensor.array()));
    return result_.verbatim
        .emplace_back(Lowered::Verbatim{tensor.node().as<Constant>()->data, reserve_weights(size), size})
        .offset;
  }

  Allocate place_in_model(const Tensor& tensor, const Buffer& buffer) {
    if (input_numbers_.contains(tensor)) return {.memory = Memory::Input, .place = input_numbers_[tensor]};
    if (output_numbers_.contains(tensor))
      return {.memory = Memory::Output, .place = output_numbers_[tensor], .output_shape = tensor.shape()};
    if (tensor.node().as<Constant>()) return {.memory = Memory::Weights, .place = store_verbatim(tensor)};
    if (!schedule_[tensor].folded) return {.memory = Memory::Workspace};
    return {.memory = Memory::Weights,
            .place = folded_offsets_[tensor] = reserve_weights(estimate(size_in_bytes(*buffer.memory)))};
  }

  Allocate place_in_folding(const Tensor& tensor, const Buffer& buffer) {
    const std::string name = std::to_string(tensor.array()->serial);
    if (const auto* constant = tensor.node().as<Constant>()) {
      result_.folding_inputs.push_back(constant->data);
      // As bytes, so that a constant that is unaligned in its file is not copied first.
      result_.folding_signature.inputs.push_back(spec_of(name, DType::UInt8, {size_in_bytes(*tensor.array())}));
      return {.memory = Memory::Input, .place = std::ssize(result_.folding_inputs) - 1};
    }
    if (!folded_offsets_.contains(tensor)) return {.memory = Memory::Workspace};
    result_.folding_signature.outputs.push_back(spec_of(name, tensor.dtype(), buffer.memory->shape));
    result_.folding_offsets.push_back(folded_offsets_[tensor]);
    return {.memory = Memory::Output,
            .place = std::ssize(result_.folding_offsets) - 1,
            .output_shape = buffer.memory->shape};
  }

  static constexpr int64_t largest_size = int64_t{1} << 40;

  Schedule& schedule_;
  const Graph& graph_;
  const Target& target_;
  Lowered result_;
  std::vector<Requirement> waiting_;
  std::unordered_set<Expr> bound_, asserted_;
  std::unordered_map<Tensor, int64_t> input_numbers_, output_numbers_, folded_offsets_;
};

}  // namespace

Lowered lower(Schedule& schedule, const Target& target) { return ModelLowering(schedule, target).lower(); }

}  // namespace tenfold
