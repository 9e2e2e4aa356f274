// Turns what one thread runs into a GPU kernel of the form that loops/statement.h describes.
#pragma once

#include <unordered_map>

#include "loops/statement.h"
#include "schedule/iteration.h"
#include "target/target.h"

namespace tenfold {

class GpuKernel {
 public:
  /// Notes the bound loops of one of the kernel's stages. Each stage numbers the block's threads in its own way.
  void add(const Iteration& iteration);
  /// The kernel, after the allocations that it needs. `body` is flat, and uses the variables of the bound loops.
  Block finish(const Block& body, const Gpu& gpu) const;

 private:
  Exprs blocks_;                ///< x first.
  std::vector<Exprs> threads_;  ///< Likewise, for each stage.
  std::unordered_map<Expr, int64_t> buffers_;
};

/// Makes a kernel of `body`, in which `thread_index` and `block` have their values. Each thread's scratch buffers go to
/// its registers, or to its share of the workspace. `buffers` is as for `pipeline_loops`.
Block make_kernel(const Expr& block, int64_t threads, Block body, const Gpu& gpu,
                  const std::unordered_map<Expr, int64_t>& buffers = {});

}  // namespace tenfold
