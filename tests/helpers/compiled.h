// Running compiled models on the interpreter's inputs.
#pragma once

#include <string>
#include <vector>

#include "driver/check.h"
#include "runtime/cpu.h"
#include "support/lists.h"

namespace tenfold {

/// The host, and the narrower targets that it can run. The narrowest has no fused multiply-add.
inline std::vector<std::string> runnable_targets() {
  std::vector<std::string> targets = {"host"};
  if (contains(runtime::host_features(), "avx2")) targets.push_back("x86-64-v3");
  if (contains(runtime::host_features(), "sse4.2")) targets.push_back("x86-64-v2");
  return targets;
}

}  // namespace tenfold
