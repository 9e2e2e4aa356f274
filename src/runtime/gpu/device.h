// What the runtime needs of a GPU, whichever API reaches it. Every failure of a driver throws Unsupported.
#pragma once

#include <tenfold/runtime.h>

#include <bit>
#include <memory>
#include <span>
#include <utility>

#include "runtime/device_code.h"

namespace tenfold::runtime {

/// A place in a device's memory. It is never 0, and a byte offset may be added to it.
using Address = uint64_t;

/// Kernels make accesses of up to this size, so their arrays are aligned to it.
inline constexpr size_t device_alignment = 16;

/// One launch, of at least one block and at most `most_blocks`.
struct Work {
  static constexpr int64_t most_blocks = INT32_MAX;

  int64_t kernel;
  int64_t blocks;
  std::span<const int64_t> words;  ///< One for each parameter, with its value in the low bytes.
};

/// Runs commands in order, for one call at a time, between `begin` and `end`. No size is 0.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void begin() {}
  virtual void end() noexcept {}

  /// `from` must stay as it is until the next `read` or `wait`.
  virtual void write(Address to, const void* from, size_t bytes) = 0;
  /// Waits for all that came before.
  virtual void read(void* to, Address from, size_t bytes) = 0;
  virtual void copy(Address to, Address from, size_t bytes) = 0;
  virtual void launch(const Work& work) = 0;
  /// Launches, waits, and gives the seconds by the device's clock.
  virtual double time(const Work& work) = 0;
  virtual void wait() = 0;
};

/// A queue that can also work on a stream of the caller's, and with the caller's device memory.
class StreamQueue : public Queue {
 public:
  /// In place of `begin`.
  virtual void begin_on(void* stream) = 0;
  /// Puts all commands on the stream, and makes this queue's next call come after them.
  virtual void hand_over() = 0;

  /// The number of the device whose memory that is, or -1 for the host's.
  virtual int device_of(const void* pointer) = 0;
  /// As `copy_dense`, on the device.
  virtual void copy_dense(Address to, const tenfold_input& from, int64_t element_bytes, int64_t count) = 0;
  /// Memory that outlives the device, for `release_device_output`.
  virtual void* acquire_output(size_t bytes) = 0;
};

/// A GPU with one model's kernels loaded, for any number of threads at once.
class Device {
 public:
  virtual ~Device() = default;

  /// `bytes` is not 0. The memory is aligned to `abi::alignment`.
  virtual Address allocate(size_t bytes) = 0;
  /// Commands that have been started may still be using it.
  virtual void release(Address memory) noexcept = 0;
  /// It must not outlive the device.
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

/// `code` must outlive the device.
std::unique_ptr<Device> open_opencl(const DeviceCode& code, int number);
std::unique_ptr<Device> open_cuda(const DeviceCode& code, int number);

struct CudaFacts {
  int capability;  ///< As in 90 for sm_90.
  int multiprocessors;
};
CudaFacts ask_cuda_about(int number);

/// Memory of a device, which must outlive it.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(Device& device, size_t bytes)
      : memory_(std::bit_cast<void*>(device.allocate(bytes > 0 ? bytes : 1)), Release{&device, bytes}) {}

  void* pointer() const { return memory_.get(); }
  Address address() const { return reinterpret_cast<Address>(pointer()); }
  size_t size() const { return memory_.get_deleter().size; }

 private:
  struct Release {
    Device* device;
    size_t size;
    void operator()(void* memory) const { device->release(reinterpret_cast<Address>(memory)); }
  };

  std::unique_ptr<void, Release> memory_;
};

}  // namespace tenfold::runtime
