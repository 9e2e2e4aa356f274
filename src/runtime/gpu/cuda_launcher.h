// Starts CUDA kernels a batch at a time. A batch with the same kernels as the one before becomes a graph, which starts
// in one call of the driver. A model without control flow is one batch, so it is replayed from its second call on.
#pragma once

#include <vector>

#include "runtime/gpu/cuda_api.h"

namespace tenfold::runtime::cuda {

struct Kernel {
  Handle function = nullptr;
  unsigned threads = 1, shared_bytes = 0;
};

/// The context must be current, and each batch must come after the last one, whatever their streams.
class Launcher {
 public:
  explicit Launcher(const Context& context) : context_(context) {}

  /// `kernel` must outlive the launcher.
  void add(const Kernel& kernel, int64_t blocks, std::span<const int64_t> words);
  size_t size() const { return next_.launches.size(); }
  /// Starts what was added.
  void flush(Handle stream);

 private:
  struct Launch {
    const Kernel* kernel;
    unsigned blocks;
    size_t first_word, word_count;
  };
  struct Batch {
    std::vector<Launch> launches;
    std::vector<int64_t> words;

    bool has_kernels_of(const Batch& other) const;
    std::span<const int64_t> words_of(size_t launch) const;
  };

  /// Valid until the next one.
  KernelNode describe(size_t launch);
  void make_graph(Handle stream);
  void update_graph();

  const Context& context_;
  Batch next_, batch_;  ///< What is being added to, and what is or was last being started.
  std::vector<void*> parameters_;

  Batch in_graph_;
  Owned graph_, instance_;  ///< The instance's nodes are named by the graph's, so that stays too.
  std::vector<Handle> nodes_;
};

}  // namespace tenfold::runtime::cuda
