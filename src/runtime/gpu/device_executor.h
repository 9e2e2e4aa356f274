// One call at a time of a model whose kernels run on a GPU. The entry function runs on the host, as ever, but all
// memory that it is given is the device's.
#pragma once

#include "runtime/executor.h"
#include "runtime/format.h"
#include "runtime/gpu/device.h"

namespace tenfold::runtime {

/// A model's kernels and weights on a device.
struct Resident {
  /// `variant` must outlive it.
  Resident(const Variant& variant, const std::byte* constants, int number);

  const Variant& variant;
  int number;
  std::unique_ptr<Device> device;
  DeviceBuffer weights;
};

class DeviceExecutor : public Executor {
 public:
  /// All three must outlive the executor.
  DeviceExecutor(const Resident& resident, abi::Entry entry, const std::byte* constants);

  void run(std::span<const tenfold_input> given, tenfold_output* outputs, tenfold_step_cost* costs) override;
  /// As `tenfold_run_on_stream`, but it throws. Only for CUDA.
  void run_on_stream(std::span<const tenfold_input> given, tenfold_output* outputs, void* stream);

 private:
  /// An output that kernels can't write where it belongs.
  struct Staged {
    DeviceBuffer buffer;
    void* destination = nullptr;
    size_t bytes = 0;
  };

  void enter() override;
  void launch(const abi::Launch& launch) override;
  const void* read(const void* element, size_t bytes) override;
  void* allocate(size_t number, int64_t bytes) override;
  void* grow(size_t block, size_t bytes) override;
  void* allocate_output(int64_t position, const int64_t* shape) override;
  void* acquire(size_t bytes) override;
  void recycle(void* data) noexcept override;

  /// The input where kernels can read it.
  const void* place_input(size_t position);
  /// Refuses the memory of another GPU.
  bool is_on_device(const void* data, std::string_view subject);
  /// Throws what a kernel has reported, if one may have.
  void check_kernels();
  void deliver_outputs();
  /// At least `bytes`. The contents are lost when it has to grow.
  DeviceBuffer& reserve(DeviceBuffer& buffer, size_t bytes);

  const Resident& resident_;
  const DeviceCode& code_;
  const std::byte* constants_;
  std::vector<DeviceBuffer> workspace_, growing_, input_copies_;
  std::vector<Staged> results_;
  DeviceBuffer record_;  ///< Of a failure.
  std::unique_ptr<Queue> queue_;
  std::vector<abi::Input> placed_;
  std::vector<int64_t> words_;
  int64_t element_ = 0;
  bool is_record_clear_ = false;

  // The call in progress.
  StreamQueue* on_stream_ = nullptr;  ///< The queue, if the call is on a stream of the caller's.
  std::span<const tenfold_input> given_;
  std::vector<tenfold_input> as_dense_;
  int64_t watching_launches_ = 0, checked_launches_ = 0;
  bool reads_host_memory_ = false;
};

}  // namespace tenfold::runtime
