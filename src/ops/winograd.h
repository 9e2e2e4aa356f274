// Winograd's convolution: tiles of the image become the rows of many small matrix products.
#pragma once

#include "ops/window.h"
#include "target/target.h"

namespace tenfold::ops {

/// The size of output tile that is quickest for an ungrouped convolution, with at most `largest` outputs along each
/// axis. Empty if the method does not apply or, unless `forced`, if the direct form is quicker.
Ints winograd_tile(const Target& target, const Tensor& x, const Tensor& weight, const Window& window, int64_t largest,
                   bool forced);

/// A tile whose result is not finite is computed again by the definition, so that a NaN spreads no further.
Tensor winograd(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window, const Ints& tile);

}  // namespace tenfold::ops
