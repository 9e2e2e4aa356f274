// The integer product that several of ONNX Runtime's own operators begin with.
#pragma once

#include "onnx/use.h"

namespace tenfold::onnx {

struct Quantized {
  Tensor values, scale;
  Tensor zero_point;  ///< Undefined for 0.
};

/// The matrix product of what `a` and `b` stand for, summed in integers, plus `bias` if that is defined.
Tensor real_product(Use& n, const Quantized& a, const Quantized& b, const Tensor& bias);

}  // namespace tenfold::onnx
