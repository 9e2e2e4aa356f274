// Turning loop nests into kernels and their launches.
#pragma once

#include <unordered_map>

#include "loops/program.h"

namespace tenfold {

class Outliner {
 public:
  explicit Outliner(std::vector<Kernel>& kernels) : kernels_(kernels) {}

  /// What the entry function does in place of `nest`. Its outermost parallel loops become the tasks of a kernel, and
  /// code with none becomes a kernel of one task. Kernels of equal structure are made once. `cost` gives the launches
  /// their step, flops and bytes.
  Block outline(const Block& nest, const std::string& name, const Launch& cost);

 private:
  Statement launch(Block body, const std::string& name, Launch cost);

  std::vector<Kernel>& kernels_;
  std::unordered_map<std::string, int> by_structure_;
};

}  // namespace tenfold
