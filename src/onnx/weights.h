// Turning stored tensors into constants that point into the mapped files.
#pragma once

#include <filesystem>

#include "graph/tensor.h"
#include "onnx/model.h"
#include "support/mapped_file.h"

namespace tenfold::onnx {

/// The element type with ONNX's `number`. One that Tenfold lacks is refused by name.
DType element_type(int64_t number);

class Weights {
 public:
  /// `model` owns the memory that the protos view. `path` is empty for a model that has no file.
  Weights(Bytes model, std::filesystem::path path) : model_(std::move(model)), path_(std::move(path)) {}

  Tensor constant(const TensorProto& proto);

 private:
  Bytes inline_data(const TensorProto& proto, DType dtype, size_t bytes) const;
  Bytes external_data(const TensorProto& proto, size_t bytes);
  std::filesystem::path locate(Text location) const;

  Bytes model_;
  std::filesystem::path path_;
  std::map<Text, MappedFile> files_;
};

}  // namespace tenfold::onnx
