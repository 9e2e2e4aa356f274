// The part of CUDA's driver API that the runtime uses, as of version 12.0. A name with a version is the one that cuda.h
// gives the function by a macro.
#pragma once

#include <memory>

#include "runtime/gpu/device.h"
#include "support/shared_library.h"

namespace tenfold::runtime::cuda {

/// Any of the driver's objects.
using Handle = void*;

inline constexpr int capability_major = 75, capability_minor = 76, max_shared_memory_per_block_optin = 97;
inline constexpr int multiprocessor_count = 16;
inline constexpr int function_max_dynamic_shared_bytes = 8;
inline constexpr int pointer_memory_type = 2, pointer_device_ordinal = 9;
inline constexpr unsigned memory_type_device = 2, stream_non_blocking = 1, event_disable_timing = 2;
inline constexpr int out_of_memory = 2, stub_library = 34, no_device = 100, not_ready = 600;
inline constexpr int capture_mode_relaxed = 2;
inline constexpr uintptr_t legacy_stream = 1, per_thread_stream = 2;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  Handle function;
  unsigned grid[3], block[3], shared_bytes;
  void** parameters;
  void** extra = nullptr;
  Handle kernel = nullptr, context = nullptr;
};

/// Its number and the driver's text.
std::string describe_error(int status);
[[noreturn]] void fail(const char* function, int status);

template <class... Parameters>
using Function = Checked<fail, Parameters...>;

struct Api {
  SharedLibrary library{"libcuda.so.1", "the NVIDIA driver is not installed"};

  Function<int, const char**> error_text{library["cuGetErrorString"]};
  Function<unsigned> initialize{library["cuInit"]};
  Function<int*> driver_version{library["cuDriverGetVersion"]}, count_devices{library["cuDeviceGetCount"]};
  Function<int*, int> get_device{library["cuDeviceGet"]};
  Function<int*, int, int> device_attribute{library["cuDeviceGetAttribute"]};
  Function<Handle*, int> retain_context{library["cuDevicePrimaryCtxRetain"]};
  Function<Handle> push_context{library["cuCtxPushCurrent_v2"]};
  Function<Handle*> pop_context{library["cuCtxPopCurrent_v2"]};
  Function<> wait_for_context{library["cuCtxSynchronize"]};

  Function<Handle*, const void*> load_module{library["cuModuleLoadData"]};
  Function<Handle*, Handle, const char*> get_function{library["cuModuleGetFunction"]};
  Function<Handle, int, int> set_function_attribute{library["cuFuncSetAttribute"]};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**> launch{
      library["cuLaunchKernel"]};

  Function<Address*, size_t> allocate{library["cuMemAlloc_v2"]};
  Function<Address> free{library["cuMemFree_v2"]};
  Function<Address, const void*, size_t, Handle> write{library["cuMemcpyHtoDAsync_v2"]};
  Function<void*, Address, size_t, Handle> read{library["cuMemcpyDtoHAsync_v2"]};
  Function<Address, Address, size_t, Handle> copy{library["cuMemcpyDtoDAsync_v2"]};
  Function<unsigned, int*, void**, Address> pointer_attributes{library["cuPointerGetAttributes"]};

  Function<Handle*, unsigned> make_stream{library["cuStreamCreate"]}, make_event{library["cuEventCreate"]};
  Function<Handle> wait_for_stream{library["cuStreamSynchronize"]};
  Function<Handle, Handle> record_event{library["cuEventRecord"]};
  Function<Handle> query_event{library["cuEventQuery"]}, wait_for_event{library["cuEventSynchronize"]};
  Function<Handle, Handle, unsigned> follow_event{library["cuStreamWaitEvent"]};
  Function<float*, Handle, Handle> milliseconds_between{library["cuEventElapsedTime"]};

  Function<int*> exchange_capture_mode{library["cuThreadExchangeStreamCaptureMode"]};
  Function<Handle*, unsigned> make_graph{library["cuGraphCreate"]};
  Function<Handle*, Handle, const Handle*, size_t, const KernelNode*> add_node{library["cuGraphAddKernelNode_v2"]};
  Function<Handle*, Handle, unsigned long long> instantiate{library["cuGraphInstantiateWithFlags"]};
  Function<Handle, Handle, const KernelNode*> update_node{library["cuGraphExecKernelNodeSetParams_v2"]};
  Function<Handle, Handle> launch_graph{library["cuGraphLaunch"]};

  Function<Handle> unload_module{library["cuModuleUnload"]}, destroy_stream{library["cuStreamDestroy_v2"]},
      destroy_event{library["cuEventDestroy_v2"]}, destroy_graph{library["cuGraphDestroy"]},
      destroy_instance{library["cuGraphExecDestroy"]};
};

/// Opens the library on first use.
const Api& api();

/// A device without a context, which takes time and hundreds of megabytes to make.
struct Gpu {
  int number, device;

  static Gpu of(int number);

  int attribute(int which) const;
  int capability() const { return 10 * attribute(capability_major) + attribute(capability_minor); }
};

/// A device's primary context, which is also the one that PyTorch and CuPy use. It lives as long as the process.
struct Context : Gpu {
  const Api& driver;
  Handle handle;

  static const Context& of(int number);

  /// Makes the stream `later` wait for the work so far of `earlier`.
  void order(Handle earlier, Handle later) const;
  /// Waits until the device is idle first, since the driver need not.
  void free(Address memory) const noexcept;
};

/// Makes a context this thread's current one, and afterwards brings back the caller's.
/// If that fails, as it does while the process exits, so does each call that needs the context.
class Current {
 public:
  explicit Current(const Context& context)
      : driver_(context.driver), is_pushed_(driver_.push_context.status(context.handle) == 0) {}
  ~Current();
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  const Api& driver_;
  bool is_pushed_;
};

/// An object of a context.
class Owned {
 public:
  Owned() = default;
  /// `make` is the driver's function, which takes a place for the handle and then the `arguments`.
  Owned(const Context& context, const Function<Handle>& destroy, const auto& make, auto... arguments) {
    const Current current(context);
    Handle made = nullptr;
    make(&made, arguments...);
    handle_ = {made, Destroy{&context, &destroy}};
  }

  Handle get() const { return handle_.get(); }

 private:
  struct Destroy {
    const Context* context;
    const Function<Handle>* function;
    void operator()(Handle handle) const;
  };

  std::unique_ptr<void, Destroy> handle_;
};

inline Owned make_event(const Context& context, unsigned flags = event_disable_timing) {
  return {context, api().destroy_event, api().make_event, flags};
}

}  // namespace tenfold::runtime::cuda
