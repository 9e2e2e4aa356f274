// The part of the C API that is only for models compiled for a GPU. They also run through `tenfold_run`, which copies
// inputs from the host's memory and outputs back to it.
#pragma once

#include <tenfold/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Says which GPU the model will use; 0 otherwise. It fails once another is open. A model for the CPU takes only 0.
tenfold_status tenfold_choose_device(const tenfold_model* model, int device);
/// Loads kernels and weights onto the GPU, which the first call does otherwise. Loading a model needs no GPU.
tenfold_status tenfold_open_device(const tenfold_model* model);

/// Runs a model for CUDA on a stream of the GPU's primary context; null is the legacy default stream.
///
/// An input may be in the GPU's memory, where it is read in place if it is dense and aligned to 16 bytes. Outputs are
/// in the GPU's memory, and ready in the stream's order. The call waits for the GPU only if it has to: to check an
/// index, to follow a condition or a size from data, or to copy an input from the host. So an input on the GPU
/// must stay as it is until the stream has done the call's work.
tenfold_status tenfold_run_on_stream(const tenfold_model* model, const tenfold_input* inputs, size_t input_count,
                                     tenfold_output* outputs, void* stream);
/// Makes an output that `tenfold_run_on_stream` allocated safe to use on another stream.
tenfold_status tenfold_share_with_stream(void* data, void* stream);
/// Frees such an output, which work on its streams may still be using. Accepts null.
void tenfold_release_on_device(void* data);

#ifdef __cplusplus
}
#endif
