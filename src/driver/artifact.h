// Writing an artifact: an image in memory, whose weights are filled in place, and which is then loaded or saved.
#pragma once

#include <tenfold/model.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/device_code.h"
#include "runtime/signature.h"
#include "target/target.h"

namespace tenfold {

/// A model's code for one target.
struct CompiledVariant {
  Target target;
  Signature signature;
  std::string elf;  ///< A shared object that exports `abi::entry_name`.
  int64_t weight_bytes = 0;
  DeviceCode device;
};

class Artifact {
 public:
  /// The loader takes the first variant that fits its machine, so the best comes first.
  explicit Artifact(const std::vector<CompiledVariant>& variants);
  /// A finished one, whose `weights` can no longer be written.
  Artifact(std::shared_ptr<const std::byte> image, size_t size) : image_(std::move(image)), size_(size) {}

  std::span<const std::byte> bytes() const { return {image_.get(), size_}; }
  /// Zeroed, and aligned to a page.
  std::span<std::byte> weights(size_t variant = 0) const { return weights_[variant]; }

  /// The model shares the image, and may outlive this object.
  Model load(int threads = 0) const { return Model::load(image_, size_, threads); }
  /// A reader of `path` sees the old file or the new one, never a part.
  void save(const std::string& path) const;

 private:
  std::shared_ptr<const std::byte> image_;
  size_t size_ = 0;
  std::vector<std::span<std::byte>> weights_;
};

}  // namespace tenfold
