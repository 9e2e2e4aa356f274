// One model on its way through the passes to one target.
#pragma once

#include <span>

#include "driver/compile.h"
#include "driver/progress.h"
#include "lower/lower.h"

namespace tenfold {

struct Compilation;

struct Pass {
  std::string_view name;
  void (*run)(Compilation&);
};

std::span<const Pass> passes();

struct Compilation {
  /// `options` and `progress` must outlive it.
  Compilation(const Graph& given, const CompileOptions& options, const std::string& target_name, Progress& progress);

  /// Runs the passes that have not run yet, to the end or through the one named `last`.
  Compilation& advance(std::string_view last = "");
  /// The latest form of the program.
  std::string text() const;
  /// Computes the `lowered->weight_bytes` of weights, with code for this machine.
  void write_weights(std::span<std::byte> weights) const;

  const CompileOptions& options;
  Progress& progress;
  Target target;
  Graph graph;
  std::vector<CacheSpec> cache;  ///< What `keep_cache` took out of the graph.
  size_t own_outputs = 0;        ///< With a cache: how many come before those that belong to it.
  std::unique_ptr<Schedule> schedule;
  std::optional<Lowered> lowered;

 private:
  size_t next_pass_ = 0;
  std::string times_;
};

}  // namespace tenfold
