// The part of OpenCL 1.2 that the runtime uses, from the system's loader of OpenCL drivers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "support/shared_library.h"

namespace tenfold::runtime::opencl {

/// Any of OpenCL's objects.
using Handle = void*;

inline constexpr uint64_t device_type_gpu = 1 << 2, device_type_accelerator = 1 << 3, device_type_cpu = 1 << 1;
inline constexpr uint32_t device_max_work_group_size = 0x1004, device_max_mem_alloc_size = 0x1010,
                          device_single_fp_config = 0x101B, device_local_mem_size = 0x1023, device_name = 0x102B,
                          device_double_fp_config = 0x1032;
inline constexpr uint64_t fp_correctly_rounded_divide_sqrt = 1 << 7;
inline constexpr uint64_t mem_read_write = 1 << 0, mem_copy_host_ptr = 1 << 5, queue_profiling_enable = 1 << 1;
inline constexpr intptr_t context_platform = 0x1084;
inline constexpr uint32_t kernel_work_group_size = 0x11B0, kernel_preferred_work_group_size_multiple = 0x11B3;
inline constexpr uint32_t program_build_log = 0x1183, profiling_command_start = 0x1282, profiling_command_end = 0x1283;
inline constexpr int device_not_found = -1, build_program_failure = -11, platform_not_found = -1001;

[[noreturn]] void fail(const char* function, int status);

template <class... Parameters>
using Function = Checked<fail, Parameters...>;

/// A function that returns a new object, and its status through a last parameter.
template <class... Parameters>
struct Maker {
  SharedLibrary::Symbol symbol;

  Handle operator()(Parameters... arguments) const {
    int status = 0;
    Handle made = reinterpret_cast<Handle (*)(Parameters..., int*)>(symbol.address)(arguments..., &status);
    if (status != 0) fail(symbol.name, status);
    return made;
  }
};

/// A function that enqueues a command. It ends in the events to wait for, and a place for the command's own.
template <class... Parameters>
using Command = Function<Handle, Parameters..., uint32_t, const Handle*, Handle*>;

struct Api {
  /// Tools such as Oclgrind preload their own functions, which the loader's can't be mixed with.
  SharedLibrary library = SharedLibrary("libOpenCL.so.1", "OpenCL is not installed").preferring_preloaded();

  Function<uint32_t, Handle*, uint32_t*> platforms{library["clGetPlatformIDs"]};
  Function<Handle, uint64_t, uint32_t, Handle*, uint32_t*> devices{library["clGetDeviceIDs"]};
  Function<Handle, uint32_t, size_t, void*, size_t*> device_info{library["clGetDeviceInfo"]};
  Maker<const intptr_t*, uint32_t, const Handle*, void*, void*> make_context{library["clCreateContext"]};
  Maker<Handle, uint32_t, const char**, const size_t*> make_program{library["clCreateProgramWithSource"]};
  Function<Handle, uint32_t, const Handle*, const char*, void*, void*> build{library["clBuildProgram"]};
  Function<Handle, Handle, uint32_t, size_t, void*, size_t*> build_info{library["clGetProgramBuildInfo"]};
  Maker<Handle, const char*> make_kernel{library["clCreateKernel"]};
  Function<Handle, Handle, uint32_t, size_t, void*, size_t*> kernel_info{library["clGetKernelWorkGroupInfo"]};
  Function<Handle, uint32_t, size_t, const void*> set_argument{library["clSetKernelArg"]};
  Maker<Handle, uint64_t, size_t, void*> make_buffer{library["clCreateBuffer"]};
  Maker<Handle, Handle, uint64_t> make_queue{library["clCreateCommandQueue"]};

  Command<Handle, uint32_t, size_t, size_t, const void*> write{library["clEnqueueWriteBuffer"]};
  Command<Handle, uint32_t, size_t, size_t, void*> read{library["clEnqueueReadBuffer"]};
  Command<Handle, Handle, size_t, size_t, size_t> copy{library["clEnqueueCopyBuffer"]};
  Command<Handle, uint32_t, const size_t*, const size_t*, const size_t*> launch{library["clEnqueueNDRangeKernel"]};
  Function<Handle> finish{library["clFinish"]};
  Function<Handle, uint32_t, size_t, void*, size_t*> event_time{library["clGetEventProfilingInfo"]};

  Function<Handle> release_program{library["clReleaseProgram"]}, release_kernel{library["clReleaseKernel"]},
      release_buffer{library["clReleaseMemObject"]}, release_queue{library["clReleaseCommandQueue"]},
      release_event{library["clReleaseEvent"]};
};

/// Opens the library on first use.
const Api& api();
/// In the child of a fork, a driver would wait for ever for threads that are gone.
void refuse_if_forked();

template <Function<Handle> Api::* release>
struct Release {
  void operator()(Handle handle) const { (api().*release).status(handle); }
};
template <Function<Handle> Api::* release>
using Owned = std::unique_ptr<void, Release<release>>;

/// A device and its context, which all models share and which lives as long as the process.
struct Context {
  Handle device, handle;

  /// The devices of all drivers are numbered together: GPUs, then accelerators, then CPUs.
  static const Context& of(int number);

  /// A property that is an integer of up to 8 bytes.
  uint64_t property(uint32_t which) const;
  std::string name() const;
};

/// The text that `query(size, place, &needed)` gives.
std::string text_of(auto query) {
  size_t size = 0;
  query(0, nullptr, &size);
  std::string text(size, '\0');
  query(size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

}  // namespace tenfold::runtime::opencl
