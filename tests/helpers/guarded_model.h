// Runs compiled code with each of its buffers between pages that can't be touched, so that a stray access crashes.
#pragma once

#include <memory>

#include "driver/check.h"

namespace tenfold {

class GuardedModel {
 public:
  /// Buffers don't share a workspace, and the kernels are the usual ones.
  GuardedModel(const Graph& graph, const CompileOptions& options);

  /// Runs twice: with each buffer against the page before it, and against the one after. Fresh memory holds NaNs, and
  /// tasks run last to first. The feed must be complete and right.
  std::vector<HostArray> run(const Feed& feed) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace tenfold
