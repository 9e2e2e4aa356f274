#include "runtime/gpu/device_executor.h"

#include <algorithm>

#include "runtime/gpu/cuda_outputs.h"
#include "runtime/message.h"

namespace tenfold::runtime {
namespace {

/// Ends a queue's call, however that goes.
auto closing(Queue& queue) {
  const auto end = [](Queue* open) { open->end(); };
  return std::unique_ptr<Queue, decltype(end)>(&queue, end);
}

bool is_aligned(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer) % device_alignment == 0; }

}  // namespace

Resident::Resident(const Variant& variant, const std::byte* constants, int number)
    : variant(variant),
      number(number),
      device((variant.device.api == "cuda" ? open_cuda : open_opencl)(variant.device, number)),
      weights(*device, variant.weight_bytes) {
  if (variant.weight_bytes == 0) return;
  const std::unique_ptr<Queue> queue = device->make_queue();
  queue->begin();
  const auto open = closing(*queue);
  queue->write(weights.address(), constants, variant.weight_bytes);
  queue->wait();
}

DeviceExecutor::DeviceExecutor(const Resident& resident, abi::Entry entry, const std::byte* constants)
    : Executor(resident.variant.signature, entry, constants, 1),
      resident_(resident),
      code_(resident.variant.device),
      constants_(constants),
      input_copies_(signature_.inputs.size()),
      results_(signature_.outputs.size()),
      record_(*resident.device, code_.failure_words * sizeof(int64_t)),
      queue_(resident.device->make_queue()),
      placed_(signature_.inputs.size()) {
  weights = resident.weights.pointer();
}

void DeviceExecutor::run(std::span<const tenfold_input> given, tenfold_output* outputs, tenfold_step_cost* costs) {
  on_stream_ = nullptr;
  given_ = {};
  const auto open = closing(*queue_);
  queue_->begin();
  Executor::run(given, outputs, costs);
}

void DeviceExecutor::run_on_stream(std::span<const tenfold_input> given, tenfold_output* outputs, void* stream) {
  on_stream_ = &dynamic_cast<StreamQueue&>(*queue_);
  given_ = given;
  const auto open = closing(*queue_);
  on_stream_->begin_on(stream);

  // The binder would copy on the host. So an input on the device looks dense to it, with its own record for its data.
  as_dense_.assign(given.begin(), given.end());
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].data == nullptr || !is_on_device(given[i].data, "an input")) continue;
    as_dense_[i].data = &given[i];
    as_dense_[i].strides = nullptr;
  }
  for (const tenfold_output& output : std::span(outputs, results_.size())) {
    if (output.buffer != nullptr && !is_on_device(output.buffer, "an output's buffer"))
      refuse<InvalidInput>("on a stream, an output's buffer must be in the GPU's memory");
  }
  Executor::run(as_dense_, outputs, nullptr);
}

bool DeviceExecutor::is_on_device(const void* data, std::string_view subject) {
  const int number = on_stream_->device_of(data);
  if (number >= 0 && number != resident_.number)
    refuse<InvalidInput>(subject, " is on GPU ", number, ", but the model is on GPU ", resident_.number);
  return number >= 0;
}

void DeviceExecutor::enter() {
  watching_launches_ = checked_launches_ = 0;
  reads_host_memory_ = false;
  for (Staged& result : results_) result.bytes = 0;
  try {
    static constexpr int64_t none = 0;
    if (!std::exchange(is_record_clear_, true)) queue_->write(record_.address(), &none, sizeof none);
    for (size_t i = 0; i < placed_.size(); ++i) placed_[i] = {place_input(i), inputs[i].shape};
    inputs = placed_.data();
    Executor::enter();
    check_kernels();
    deliver_outputs();
  } catch (...) {
    is_record_clear_ = false;
    queue_->wait();
    check_kernels();  // What a kernel found came first, and may be the cause of the rest.
    throw;
  }
}

const void* DeviceExecutor::place_input(size_t position) {
  const TensorSpec& spec = signature_.inputs[position];
  const auto& [data, shape] = inputs[position];
  if (spec.default_offset >= 0 && data == constants_ + spec.default_offset)
    return static_cast<const std::byte*>(weights) + spec.default_offset;

  const size_t bytes = dense_bytes(spec.dtype, {shape, spec.shape.size()});
  const auto on_device =
      std::ranges::find(given_, data, [](const tenfold_input& input) -> const void* { return &input; });
  const bool is_strided = on_device != given_.end() && !is_dense(*on_device, spec.dtype);
  if (on_device != given_.end() && !is_strided && is_aligned(on_device->data)) return on_device->data;

  const DeviceBuffer& copy = reserve(input_copies_[position], bytes);
  if (is_strided) {
    on_stream_->copy_dense(copy.address(), *on_device, size_of(spec.dtype),
                           static_cast<int64_t>(bytes / size_of(spec.dtype)));
  } else if (on_device != given_.end()) {
    queue_->copy(copy.address(), reinterpret_cast<Address>(on_device->data), bytes);
  } else if (bytes > 0) {
    queue_->write(copy.address(), data, bytes);
    reads_host_memory_ = true;
  }
  return copy.pointer();
}

void DeviceExecutor::launch(const abi::Launch& launch) {
  if (launch.tasks <= 0) return;
  const DeviceKernel& kernel = code_.kernels[launch.number];
  if (launch.tasks > Work::most_blocks) {
    refuse<Unsupported>("kernel ", quote(kernel.name), " needs ", launch.tasks, " blocks, and a GPU allows ",
                        Work::most_blocks);
  }
  words_.assign(launch.arguments, launch.arguments + kernel.parameters.size() - (kernel.watches != 0 ? 2 : 0));
  if (kernel.watches != 0) {
    words_.push_back(static_cast<int64_t>(record_.address()));
    words_.push_back(watching_launches_++ % 2);
  }
  const Work work{launch.number, launch.tasks, words_};
  is_profiling() ? count(launch, queue_->time(work)) : queue_->launch(work);
}

void DeviceExecutor::check_kernels() {
  if (std::exchange(checked_launches_, watching_launches_) == watching_launches_) return;
  words_.resize(code_.failure_words);
  queue_->read(words_.data(), record_.address(), words_.size() * sizeof(int64_t));
  if (words_[0] != 0) throw InvalidInput(fill_in(code_.messages.at(words_[1]), words_.data() + 2));
}

const void* DeviceExecutor::read(const void* element, size_t bytes) {
  element_ = 0;
  if (element == nullptr) return &element_;
  check_kernels();
  queue_->read(&element_, reinterpret_cast<Address>(element), bytes);
  return &element_;
}

DeviceBuffer& DeviceExecutor::reserve(DeviceBuffer& buffer, size_t bytes) {
  if (buffer.pointer() == nullptr || bytes > buffer.size()) {
    buffer = {};
    buffer = DeviceBuffer(*resident_.device, size_class(bytes));
  }
  return buffer;
}

void* DeviceExecutor::allocate(size_t number, int64_t bytes) {
  if (number == workspace_.size()) workspace_.emplace_back();
  return reserve(workspace_[number], bytes).pointer();
}

void* DeviceExecutor::grow(size_t block, size_t bytes) {
  if (block >= growing_.size()) growing_.resize(block + 1);
  DeviceBuffer& memory = growing_[block];
  if (memory.pointer() == nullptr || bytes > memory.size()) {
    DeviceBuffer larger(*resident_.device, size_class(std::max({bytes, 2 * memory.size(), size_t{1}})));
    if (memory.pointer() != nullptr) queue_->copy(larger.address(), memory.address(), memory.size());
    memory = std::move(larger);
  }
  return memory.pointer();
}

void* DeviceExecutor::allocate_output(int64_t position, const int64_t* shape) {
  void* destination = Executor::allocate_output(position, shape);
  if (on_stream_ != nullptr && is_aligned(destination)) return destination;
  const TensorSpec& spec = signature_.outputs[position];
  Staged& result = results_[position];
  result.destination = destination;
  result.bytes = dense_bytes(spec.dtype, {shape, spec.shape.size()});
  return reserve(result.buffer, result.bytes).pointer();
}

void DeviceExecutor::deliver_outputs() {
  for (const auto& [buffer, destination, bytes] : results_) {
    if (bytes == 0) continue;
    on_stream_ != nullptr ? queue_->copy(reinterpret_cast<Address>(destination), buffer.address(), bytes)
                          : queue_->read(destination, buffer.address(), bytes);
  }
  on_stream_ != nullptr && !reads_host_memory_ ? on_stream_->hand_over() : queue_->wait();
}

void* DeviceExecutor::acquire(size_t bytes) {
  return on_stream_ != nullptr ? on_stream_->acquire_output(bytes) : Executor::acquire(bytes);
}

void DeviceExecutor::recycle(void* data) noexcept {
  on_stream_ != nullptr ? cuda::release_output(data) : Executor::recycle(data);
}

}  // namespace tenfold::runtime
