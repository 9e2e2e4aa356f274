// A device through OpenCL. Its buffers have no addresses, so an Address holds a buffer's number above an offset, and a
// kernel takes each array as those two.
#include <algorithm>
#include <mutex>
#include <vector>

#include "runtime/gpu/device.h"
#include "runtime/gpu/opencl_api.h"
#include "runtime/message.h"
#include "support/lists.h"

namespace tenfold::runtime::opencl {
namespace {

using listed::offset_bits;

size_t offset_of(Address address) { return address & ((Address{1} << offset_bits) - 1); }

class OpenClDevice : public Device {
 public:
  OpenClDevice(const DeviceCode& code, int number) : code_(code), context_(Context::of(number)) {
    check_limits();
    if (code.kernels.empty()) return;
    build();
    for (const DeviceKernel& kernel : code.kernels) add_kernel(kernel);
  }

  Address allocate(size_t bytes) override {
    require("a buffer", bytes, "bytes", context_.property(device_max_mem_alloc_size));
    Buffer buffer(api().make_buffer(context_.handle, mem_read_write, bytes, nullptr));
    const std::lock_guard lock(mutex_);
    const size_t slot = std::find(buffers_.begin(), buffers_.end(), nullptr) - buffers_.begin();
    if ((slot + 1) >> (64 - offset_bits) != 0) refuse<Unsupported>("the model has too many OpenCL buffers");
    if (slot == buffers_.size()) buffers_.emplace_back();
    buffers_[slot] = std::move(buffer);
    return (slot + 1) << offset_bits;
  }

  /// OpenCL keeps a buffer until the commands that use it are done.
  void release(Address memory) noexcept override {
    const std::lock_guard lock(mutex_);
    slot_of(memory).reset();
  }

  std::unique_ptr<Queue> make_queue() override;

  Handle buffer_of(Address address) {
    const std::lock_guard lock(mutex_);
    return slot_of(address).get();
  }

  void launch(Handle queue, const Work& work, Handle* event) {
    const std::lock_guard lock(mutex_);
    Buffer list;
    work.words.size() > listed::above_parameters ? void(list = set_list(work)) : set_arguments(work);
    const size_t block = code_.kernels[work.kernel].threads, all = block * work.blocks;
    api().launch(queue, kernels_[work.kernel].get(), 1, nullptr, &all, &block, 0, nullptr, event);
  }

 private:
  using Buffer = Owned<&Api::release_buffer>;

  void set_argument(const Work& work, uint32_t position, const auto& value, size_t bytes = sizeof(int64_t)) const {
    api().set_argument(kernels_[work.kernel].get(), position, bytes, static_cast<const void*>(&value));
  }

  void set_arguments(const Work& work) {
    uint32_t position = 0;
    for (size_t i = 0; const int64_t bytes : code_.kernels[work.kernel].parameters) {
      const int64_t word = work.words[i++];
      if (bytes == 0) set_argument(work, position++, slot_of(word).get());
      bytes == 0 ? set_argument(work, position++, offset_of(word)) : set_argument(work, position++, word, bytes);
    }
  }

  /// The list must live until the kernel is launched.
  Buffer set_list(const Work& work) {
    const DeviceKernel& kernel = code_.kernels[work.kernel];
    std::vector<Address> words(work.words.begin(), work.words.end());
    std::vector<Handle> buffers;
    for (size_t i = 0; i < words.size(); ++i) {
      if (kernel.parameters[i] != 0) continue;
      Handle buffer = slot_of(words[i]).get();
      add_unique(buffers, buffer);
      words[i] = Address(position(buffers, buffer)) << offset_bits | offset_of(words[i]);
    }
    if (buffers.size() > listed::buffers) {
      refuse<Unsupported>("kernel ", quote(kernel.name), " uses ", buffers.size(),
                          " inputs, outputs and workspaces, and on OpenCL it can take ", listed::buffers);
    }
    buffers.resize(listed::buffers, nullptr);
    Buffer list(api().make_buffer(context_.handle, mem_copy_host_ptr, words.size() * sizeof(Address), words.data()));
    set_argument(work, 0, list.get());
    for (uint32_t i = 0; i < listed::buffers; ++i) set_argument(work, i + 1, buffers[i]);
    return list;
  }

  Buffer& slot_of(Address address) { return buffers_[(address >> offset_bits) - 1]; }

  void require(const std::string& subject, uint64_t needed, std::string_view unit, uint64_t allowed) const {
    if (needed > allowed) {
      refuse<Unsupported>(subject, " needs ", needed, " ", unit, ", and the OpenCL device ", quote(context_.name()),
                          " allows ", allowed);
    }
  }

  void check_limits() const {
    if (code_.text.find("EXTENSION cl_khr_fp64") != std::string::npos &&
        context_.property(device_double_fp_config) == 0)
      refuse<Unsupported>("the OpenCL device ", quote(context_.name()), " lacks float64, which the model uses");
    for (const DeviceKernel& kernel : code_.kernels) {
      const std::string subject = "kernel " + quote(kernel.name);
      require(subject, kernel.threads, "threads in a block", context_.property(device_max_work_group_size));
      require(subject, kernel.shared_bytes, "bytes of local memory", context_.property(device_local_mem_size));
    }
  }

  void build() {
    const char* text = code_.text.c_str();
    program_.reset(api().make_program(context_.handle, 1, &text, nullptr));
    std::string options = "-cl-std=CL1.2 -w";
    // A device that lacks them fails the build if they are asked for.
    if ((context_.property(device_single_fp_config) & fp_correctly_rounded_divide_sqrt) != 0)
      options += " -cl-fp32-correctly-rounded-divide-sqrt";
    const int status = api().build.status(program_.get(), 1, &context_.device, options.c_str(), nullptr, nullptr);
    if (status == 0) return;
    if (status != build_program_failure) fail(api().build.symbol.name, status);
    const std::string log =
        text_of([&](auto... rest) { api().build_info(program_.get(), context_.device, program_build_log, rest...); });
    refuse<Unsupported>("the OpenCL device ", quote(context_.name()),
                        " cannot build the kernels: ", quote(log.substr(0, 1000)));
  }

  /// A kernel that takes many registers may allow fewer threads than its device does.
  void add_kernel(const DeviceKernel& kernel) {
    Handle made = kernels_.emplace_back(api().make_kernel(program_.get(), kernel.name.c_str())).get();
    size_t allowed = 0, warp = 0;
    api().kernel_info(made, context_.device, kernel_work_group_size, sizeof allowed, &allowed, nullptr);
    api().kernel_info(made, context_.device, kernel_preferred_work_group_size_multiple, sizeof warp, &warp, nullptr);
    // Mesa 22 gives a warp's size as the limit of every kernel, and runs larger blocks.
    if (allowed == warp) return;
    require("kernel " + quote(kernel.name), kernel.threads, "threads in a block", allowed);
  }

  const DeviceCode& code_;
  const Context& context_;
  Owned<&Api::release_program> program_;
  std::mutex mutex_;  ///< Guards the buffers, and the kernels from their first argument to their launch.
  std::vector<Owned<&Api::release_kernel>> kernels_;
  std::vector<Buffer> buffers_;
};

class OpenClQueue : public Queue {
 public:
  OpenClQueue(OpenClDevice& device, const Context& context)
      : device_(device), queue_(api().make_queue(context.handle, context.device, queue_profiling_enable)) {}

  void begin() override { refuse_if_forked(); }

  void write(Address to, const void* from, size_t bytes) override {
    api().write(queue_.get(), device_.buffer_of(to), /*blocking*/ 0, offset_of(to), bytes, from, 0, nullptr, nullptr);
  }

  void read(void* to, Address from, size_t bytes) override {
    api().read(queue_.get(), device_.buffer_of(from), /*blocking*/ 1, offset_of(from), bytes, to, 0, nullptr, nullptr);
  }

  void copy(Address to, Address from, size_t bytes) override {
    api().copy(queue_.get(), device_.buffer_of(from), device_.buffer_of(to), offset_of(from), offset_of(to), bytes, 0,
               nullptr, nullptr);
  }

  void launch(const Work& work) override { device_.launch(queue_.get(), work, nullptr); }

  double time(const Work& work) override {
    Handle event = nullptr;
    device_.launch(queue_.get(), work, &event);
    const Owned<&Api::release_event> owner(event);
    wait();
    uint64_t start = 0, end = 0;
    api().event_time(event, profiling_command_start, sizeof start, &start, nullptr);
    api().event_time(event, profiling_command_end, sizeof end, &end, nullptr);
    return 1e-9 * static_cast<double>(end - start);
  }

  void wait() override { api().finish(queue_.get()); }

 private:
  OpenClDevice& device_;
  Owned<&Api::release_queue> queue_;
};

std::unique_ptr<Queue> OpenClDevice::make_queue() { return std::make_unique<OpenClQueue>(*this, context_); }

}  // namespace
}  // namespace tenfold::runtime::opencl

namespace tenfold::runtime {

std::unique_ptr<Device> open_opencl(const DeviceCode& code, int number) {
  return std::make_unique<opencl::OpenClDevice>(code, number);
}

}  // namespace tenfold::runtime
