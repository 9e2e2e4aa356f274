// A device through CUDA's driver.
#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "runtime/gpu/cuda_launcher.h"
#include "runtime/gpu/cuda_outputs.h"
#include "runtime/message.h"

namespace tenfold::runtime::cuda {
namespace {

/// The one parameter of the kernel `copy_dense`, which each module has.
struct StridedCopy {
  Address to, from;
  int64_t count, element_bytes, rank;
  std::array<int64_t, TENFOLD_MAX_RANK> shape, strides;
};

class CudaDevice : public Device {
 public:
  CudaDevice(const DeviceCode& code, int number) : context(Context::of(number)) {
    const Current current(context);
    load(code);
    for (const DeviceKernel& kernel : code.kernels) kernels.push_back(prepare(kernel));
    strided_copy = prepare({.name = "copy_dense", .threads = 256});
  }

  Address allocate(size_t bytes) override { return cuda::allocate(context, bytes); }
  void release(Address memory) noexcept override { context.free(memory); }
  std::unique_ptr<Queue> make_queue() override;

  const Context& context;
  std::vector<Kernel> kernels;
  Kernel strided_copy;

 private:
  /// The cubin runs on its own generation of GPUs. For a later one, the driver compiles the PTX.
  void load(const DeviceCode& code) {
    const auto load_either = [&](Handle* module) {
      const int as_cubin = api().load_module.status(module, code.binary.data());
      if (as_cubin == 0) return;
      const int as_ptx = api().load_module.status(module, code.text.c_str());
      if (as_ptx == 0) return;
      int version = 0;
      api().driver_version(&version);
      refuse<Unsupported>("cannot load the model's kernels on a GPU of sm_", context.capability(), " (the cubin gave ",
                          describe_error(as_cubin), "; the PTX gave ", describe_error(as_ptx), "); compile for cuda-sm",
                          context.capability(), ", with an NVRTC no newer than the driver's CUDA ", version / 1000);
    };
    module_ = Owned(context, api().unload_module, load_either);
  }

  Kernel prepare(const DeviceKernel& about) const {
    constexpr int64_t shared_without_asking = int64_t{48} << 10;
    Kernel kernel{nullptr, static_cast<unsigned>(about.threads), static_cast<unsigned>(about.shared_bytes)};
    api().get_function(&kernel.function, module_.get(), about.name.c_str());
    if (about.shared_bytes <= shared_without_asking) return kernel;
    if (const int most = context.attribute(max_shared_memory_per_block_optin); about.shared_bytes > most) {
      refuse<Unsupported>("kernel ", quote(about.name), " needs ", about.shared_bytes,
                          " bytes of shared memory, and this GPU allows ", most);
    }
    api().set_function_attribute(kernel.function, function_max_dynamic_shared_bytes,
                                 static_cast<int>(about.shared_bytes));
    return kernel;
  }

  Owned module_;
};

class CudaQueue : public StreamQueue {
 public:
  explicit CudaQueue(const CudaDevice& device)
      : device_(device),
        own_stream_(device.context, api().destroy_stream, api().make_stream, stream_non_blocking),
        handed_over_(make_event(device.context)),
        launcher_(device.context) {}

  ~CudaQueue() override {
    const Current current(device_.context);
    api().wait_for_context.status();
  }

  void begin() override { begin_on(own_stream_.get()); }

  void begin_on(void* stream) override {
    current_.emplace(device_.context);
    stream_ = stream;
    // The last call's work may still be using this one's memory.
    if (is_busy_) api().follow_event(stream_, handed_over_.get(), 0);
  }

  void end() noexcept override { current_.reset(); }

  void write(Address to, const void* from, size_t bytes) override { api().write(to, from, bytes, flushed()); }
  void copy(Address to, Address from, size_t bytes) override { api().copy(to, from, bytes, flushed()); }

  void read(void* to, Address from, size_t bytes) override {
    api().read(to, from, bytes, flushed());
    wait();
  }

  void launch(const Work& work) override {
    // A long loop must not keep the device waiting.
    constexpr size_t largest_batch = 2048;
    if (launcher_.size() == largest_batch) flushed();
    launcher_.add(device_.kernels[work.kernel], work.blocks, work.words);
  }

  double time(const Work& work) override {
    const Owned start = make_event(device_.context, 0), end = make_event(device_.context, 0);
    api().record_event(start.get(), flushed());
    launch(work);
    api().record_event(end.get(), flushed());
    wait();
    float milliseconds = 0;
    api().milliseconds_between(&milliseconds, start.get(), end.get());
    return 1e-3 * milliseconds;
  }

  void wait() override {
    api().wait_for_stream(flushed());
    is_busy_ = false;
  }

  void hand_over() override {
    api().record_event(handed_over_.get(), flushed());
    is_busy_ = true;
  }

  int device_of(const void* pointer) override {
    unsigned type = 0;
    int number = -1;
    int attributes[] = {pointer_memory_type, pointer_device_ordinal};
    void* places[] = {&type, &number};
    api().pointer_attributes(2, attributes, places, reinterpret_cast<Address>(pointer));
    return type == memory_type_device ? number : -1;
  }

  void copy_dense(Address to, const tenfold_input& from, int64_t element_bytes, int64_t count) override {
    StridedCopy copy{to, reinterpret_cast<Address>(from.data), count, element_bytes, static_cast<int64_t>(from.rank)};
    std::copy_n(from.shape, from.rank, copy.shape.begin());
    std::copy_n(from.strides, from.rank, copy.strides.begin());
    // Each thread goes on through the elements until there are no more.
    const int64_t blocks = std::min<int64_t>(count / device_.strided_copy.threads + 1, 1 << 16);
    launcher_.add(device_.strided_copy, blocks,
                  std::bit_cast<std::array<int64_t, sizeof copy / sizeof(int64_t)>>(copy));
  }

  void* acquire_output(size_t bytes) override { return cuda::acquire_output(device_.context, stream_, bytes); }

 private:
  /// The stream, with all launches so far on it.
  Handle flushed() {
    launcher_.flush(stream_);
    return stream_;
  }

  const CudaDevice& device_;
  Owned own_stream_, handed_over_;
  bool is_busy_ = false;
  Launcher launcher_;

  // The call in progress.
  std::optional<Current> current_;
  Handle stream_ = nullptr;
};

std::unique_ptr<Queue> CudaDevice::make_queue() { return std::make_unique<CudaQueue>(*this); }

}  // namespace
}  // namespace tenfold::runtime::cuda

namespace tenfold::runtime {

std::unique_ptr<Device> open_cuda(const DeviceCode& code, int number) {
  return std::make_unique<cuda::CudaDevice>(code, number);
}

CudaFacts ask_cuda_about(int number) {
  const cuda::Gpu gpu = cuda::Gpu::of(number);
  return {gpu.capability(), gpu.attribute(cuda::multiprocessor_count)};
}

}  // namespace tenfold::runtime
