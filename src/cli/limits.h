// What this machine can do at best, measured with two small kernels.
#pragma once

#include <tenfold/model.h>

namespace tenfold::cli {

struct Limits {
  double flops_per_second = 0, bytes_per_second = 0;

  /// The least time that a kernel could take, if its data came from memory.
  double seconds_for(const Model::Step& step) const;
};

/// For the target and the threads of `model`.
Limits measure_limits(const Model& model);

}  // namespace tenfold::cli
