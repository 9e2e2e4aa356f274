// Sizes that a model has put through int32, as the exporters of Paddle and TensorFlow do.
#pragma once

#include "expr/expr.h"

namespace tenfold::onnx {

/// The integer `value` as an int64, with its int32 arithmetic on dimensions done in int64, so that it is an index
/// again. Requires that no step overflows.
Expr as_size(const Expr& value);

}  // namespace tenfold::onnx
