// Calls whose tensors are in a CUDA device's memory: DLPack in and out, on the caller's stream, with no copies.
#pragma once

#include <tenfold/model.h>

#include <optional>

#include "bindings/arrays.h"

namespace tenfold::python {

/// A call's device and stream, which are those of its first input on a GPU.
class DeviceCall {
 public:
  /// Lets `arguments` take tensors on a GPU, if the model is for CUDA. Both must outlive this.
  DeviceCall(const Model& model, Arguments& arguments);
  DeviceCall(const DeviceCall&) = delete;
  DeviceCall& operator=(const DeviceCall&) = delete;

  /// Whether an input was on a GPU.
  explicit operator bool() const { return stream_.has_value(); }
  /// Gives a DeviceArray for each output.
  std::pmr::vector<nb::object> execute(nb::handle stop = {}) const;

 private:
  /// Ready on the call's stream, or not valid if the value is not on a GPU.
  DLPackTensor import_tensor(nb::handle value);
  DLPackTensor import_through_python(nb::handle value);
  /// Gives the call's stream, which is the first that was offered.
  void* choose_stream(int device, void* stream);

  const Model& model_;
  Arguments& arguments_;
  std::optional<void*> stream_;
  int device_ = 0;
  std::pmr::vector<DLPackTensor> borrowed_;  ///< The inputs on the GPU whose memory is another library's.
};

void bind_device_array(nb::module_& module);

}  // namespace tenfold::python
