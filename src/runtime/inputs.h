// From a caller's arrays to what compiled code reads: matched to the signature, checked, and made dense.
#pragma once

#include <tenfold/runtime.h>

#include <span>
#include <vector>

#include "runtime/abi.h"
#include "runtime/memory.h"
#include "runtime/signature.h"

namespace tenfold::runtime {

/// Serves one call at a time, and allocates only when a copy is larger than any before.
class InputBinder {
 public:
  /// Both must outlive the binder. `weights` holds the default values.
  InputBinder(const std::vector<TensorSpec>& specs, const std::byte* weights);

  /// An element for each spec, valid until the next call. Throws InvalidInput.
  const abi::Input* bind(std::span<const tenfold_input> given);
  /// After each call.
  void trim() {
    for (Workspace& copy : copies_) copy.trim();
  }

 private:
  struct Axis {
    size_t input, axis;
  };
  /// Two dimensions with one name.
  struct Agreement {
    Axis first, later;
  };

  void match(std::span<const tenfold_input> given);
  size_t find(std::string_view name, size_t guess) const;
  abi::Input dense(const tenfold_input& input, size_t position);
  void check(const Agreement& agreement) const;

  const std::vector<TensorSpec>& specs_;
  const std::byte* weights_;
  std::vector<size_t> required_;  ///< The inputs without a default.
  std::vector<Agreement> agreements_;

  std::vector<const tenfold_input*> matched_;
  std::vector<Workspace> copies_;
  std::vector<abi::Input> bound_;
};

/// "[batch, 384]", with "?" for a dimension that has neither size nor name.
std::string describe(std::span<const DimensionSpec> shape);

/// Whether the elements lie in one piece, in row-major order.
bool is_dense(const tenfold_input& input, DType dtype);

/// Gives `output` its shape and size, and refuses a buffer of the caller's that cannot take it.
void prepare_output(const TensorSpec& spec, const int64_t* shape, tenfold_output& output);

/// Copies `input`, whose type is `dtype` and whose strides may be null, to dense row-major memory.
void copy_dense(const tenfold_input& input, DType dtype, std::byte* destination);

}  // namespace tenfold::runtime
