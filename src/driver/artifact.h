// Writing an artifact: an image in memory, whose weights are filled in place, and which is then loaded or saved.
#pragma once

#include <tenfold/model.h>

#include <cstddef>
#include <functional>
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

/// All of an artifact but its weights.
struct Outline {
  std::string head;
  size_t size = 0;  ///< Of the whole artifact.
  std::vector<int64_t> weight_offsets;
};

/// The loader takes the first variant that fits its machine, so the best comes first.
Outline outline_of(const std::vector<CompiledVariant>& variants);

class Artifact {
 public:
  /// Writes one variant's weights to memory that is zeroed, and aligned to a page.
  using Fill = std::function<void(size_t variant, std::byte* weights)>;

  explicit Artifact(const Outline& outline, const Fill& fill = {});

  std::span<const std::byte> bytes() const { return {image_.get(), size_}; }

  /// The model shares the image, and may outlive this object.
  Model load(int threads = 0) const { return Model::load(image_, size_, threads); }
  /// A reader of `path` sees the old file or the new one, never a part.
  void save(const std::string& path) const;

 private:
  std::shared_ptr<const std::byte> image_;
  size_t size_ = 0;
};

}  // namespace tenfold
