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
  std::pmr::vector<nb::object> execute() const;

 private:
  DLPackTensor import_tensor(nb::handle value);

  const Model& model_;
  Arguments& arguments_;
  std::optional<void*> stream_;
  int device_ = 0;
  std::pmr::vector<DLPackTensor> borrowed_;  ///< The inputs on the GPU whose memory is another library's.
};

void bind_device_array(nb::module_& module);

}  // namespace tenfold::python
