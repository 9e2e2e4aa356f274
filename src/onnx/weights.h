// Turning stored tensors into constants, which point into the model's bytes or into copies of its external data.
#pragma once

#include <filesystem>
#include <tuple>

#include "graph/tensor.h"
#include "onnx/model.h"

namespace tenfold::onnx {

/// The element type with ONNX's `number`. One that Tenfold lacks is refused by name.
DType element_type(int64_t number);

class Weights {
 public:
  /// `model` owns the memory that the protos view. `path` is empty for a model that has no file.
  Weights(Bytes model, std::filesystem::path path) : model_(std::move(model)), path_(std::move(path)) {}

  Tensor constant(const TensorProto& proto);
  /// Reads all that lies in other files now, and not as it is needed.
  void read_external_data(const ModelProto& model);

 private:
  void read_external_data(const GraphProto& graph);
  void read_external_data(const std::map<Text, AttributeProto>& attributes);
  Bytes inline_data(const TensorProto& proto, DType dtype, size_t bytes) const;
  Bytes external_data(const TensorProto& proto, size_t bytes);
  std::filesystem::path locate(Text location) const;

  Bytes model_;
  std::filesystem::path path_;
  std::map<std::tuple<Text, size_t, size_t>, Bytes> external_;  ///< By location, offset and length.
};

}  // namespace tenfold::onnx
