// Running compiled models on the interpreter's inputs.
#pragma once

#include <string>
#include <vector>

#include "driver/compile.h"
#include "graph/interpret.h"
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

inline std::vector<HostArray> run(const Model& model, const Feed& feed) {
  const auto inputs = mapped(feed, [](const auto& entry) {
    const auto& [name, array] = entry;
    return Model::Input{name, array.data.get(), static_cast<tenfold_dtype>(array.dtype), array.shape};
  });
  return mapped(model.run(inputs), [](const Model::Output& output) {
    return HostArray{static_cast<DType>(output.dtype), output.shape,
                     std::static_pointer_cast<const std::byte>(output.data)};
  });
}

}  // namespace tenfold
