// The symbols for the dynamic dimensions of a model's inputs.
#pragma once

#include "onnx/model.h"

namespace tenfold::onnx {

/// Dimensions with one name are one symbol. Each without a name is a symbol of its own, named after its input and axis.
class Dimensions {
 public:
  /// The dimensions in `fixed` become constants. Refuses a name that `inputs` lack.
  Dimensions(const std::vector<ValueProto>& inputs, const std::map<std::string, int64_t>& fixed);

  /// Of one of the inputs, which has a shape.
  const Shape& shape(const ValueProto& input) const { return shapes_.at(input.name); }

 private:
  std::map<Text, Shape> shapes_;
};

}  // namespace tenfold::onnx
