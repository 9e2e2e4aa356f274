// Keeps a call's inputs until the GPU has read them. The call only queues kernels, and a library that got its tensor
// back earlier could reuse the memory on another stream.
#pragma once

#include "bindings/arrays.h"

namespace tenfold::python {

/// Keeps `inputs` until the work so far on `stream` is done. Later calls release them, or else a thread does.
/// It waits for earlier calls only if the stream holds too much.
void hold_inputs(std::span<const DLPackTensor> inputs, int device, void* stream);

}  // namespace tenfold::python
