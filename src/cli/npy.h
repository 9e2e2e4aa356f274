// NumPy's .npy files.
#pragma once

#include <tenfold/model.h>

#include "support/read_file.h"

namespace tenfold::cli {

/// An input, with what keeps its elements alive.
struct OwnedInput {
  Model::Input view;
  std::shared_ptr<const void> owner;
};

/// Reads versions 1 to 3, in either byte order and either axis order. The view has no name. Throws InvalidInput.
OwnedInput parse_npy(const FileContents& file);

void write_npy(const std::string& path, const Model::Output& array);

}  // namespace tenfold::cli
