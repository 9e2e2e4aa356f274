// Outputs that stay on a CUDA device. Allocating there is slow and freeing waits for the device, so released ones are
// kept. One is reused only on the stream that wrote it, where new work comes after all that the caller did with it.
#pragma once

#include "runtime/gpu/cuda_api.h"

namespace tenfold::runtime::cuda {

/// Frees the outputs that are kept, if the device has no room otherwise.
Address allocate(const Context& context, size_t bytes);

void* acquire_output(const Context& context, Handle stream, size_t bytes);
/// Makes `stream` wait for the work so far of the one that wrote the output, which is then not reused.
void share_output(void* data, Handle stream);
/// Accepts null.
void release_output(void* data) noexcept;

}  // namespace tenfold::runtime::cuda
