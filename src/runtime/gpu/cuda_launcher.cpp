#include "runtime/gpu/cuda_launcher.h"

#include <algorithm>

namespace tenfold::runtime::cuda {

bool Launcher::Batch::has_kernels_of(const Batch& other) const {
  return std::ranges::equal(launches, other.launches, {}, &Launch::kernel, &Launch::kernel);
}

std::span<const int64_t> Launcher::Batch::words_of(size_t launch) const {
  return std::span(words).subspan(launches[launch].first_word, launches[launch].word_count);
}

void Launcher::add(const Kernel& kernel, int64_t blocks, std::span<const int64_t> words) {
  next_.launches.push_back({&kernel, static_cast<unsigned>(blocks), next_.words.size(), words.size()});
  next_.words.insert(next_.words.end(), words.begin(), words.end());
}

void Launcher::flush(Handle stream) {
  if (size() == 0) return;
  const bool repeats = size() > 1 && next_.has_kernels_of(batch_);
  std::swap(next_, batch_);
  next_.launches.clear();
  next_.words.clear();

  if (repeats && !batch_.has_kernels_of(in_graph_)) make_graph(stream);
  if (batch_.has_kernels_of(in_graph_)) {
    update_graph();
    api().launch_graph(instance_.get(), stream);
  } else {
    for (size_t i = 0; i < batch_.launches.size(); ++i) {
      const KernelNode node = describe(i);
      api().launch(node.function, node.grid[0], 1, 1, node.block[0], 1, 1, node.shared_bytes, stream, node.parameters,
                   nullptr);
    }
  }
}

KernelNode Launcher::describe(size_t launch) {
  const auto& [kernel, blocks, first_word, word_count] = batch_.launches[launch];
  parameters_.clear();
  for (size_t i = 0; i < word_count; ++i) parameters_.push_back(&batch_.words[first_word + i]);
  return {kernel->function, {blocks, 1, 1}, {kernel->threads, 1, 1}, kernel->shared_bytes, parameters_.data()};
}

void Launcher::make_graph(Handle stream) {
  if (instance_.get() != nullptr) api().wait_for_stream(stream);
  in_graph_ = {};
  instance_ = {};
  graph_ = Owned(context_, api().destroy_graph, api().make_graph, 0U);
  nodes_.assign(batch_.launches.size(), nullptr);
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const KernelNode node = describe(i);
    api().add_node(&nodes_[i], graph_.get(), i > 0 ? &nodes_[i - 1] : nullptr, i > 0 ? 1 : 0, &node);
  }
  instance_ = Owned(context_, api().destroy_instance, api().instantiate, graph_.get(), 0ULL);
  in_graph_ = batch_;
}

/// Inputs and outputs move between calls, and sizes may change. Replays that were started earlier keep their own.
void Launcher::update_graph() {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    Launch& old = in_graph_.launches[i];
    const std::span words = batch_.words_of(i);
    if (old.blocks == batch_.launches[i].blocks && std::ranges::equal(words, in_graph_.words_of(i))) continue;
    const KernelNode node = describe(i);
    api().update_node(instance_.get(), nodes_[i], &node);
    old.blocks = batch_.launches[i].blocks;
    std::ranges::copy(words, &in_graph_.words[old.first_word]);
  }
}

}  // namespace tenfold::runtime::cuda
