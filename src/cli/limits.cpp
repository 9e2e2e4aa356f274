#include "cli/limits.h"

#include <algorithm>
#include <cmath>

#include "codegen/llvm/backend.h"
#include "driver/compile.h"
#include "graph/formula.h"
#include "schedule/schedule.h"

namespace tenfold::cli {
namespace {

/// The quickest of a few calls of a graph of one kernel, whose one input is all ones.
double least_seconds(const Graph& graph, const CompileOptions& options) {
  const Model model = compile(graph, options);
  const Ints shape = {estimate(graph.inputs[0].size())};
  const std::vector<float> ones(shape[0], 1);
  double least = INFINITY;
  for (int call = 0; call < 20; ++call) {
    least = std::min(least, model.profile({{"x", ones.data(), TENFOLD_FLOAT32, shape}})[0].seconds);
  }
  return least;
}

/// Nothing but multiply-adds on registers, in enough chains to hide their latency.
double arithmetic_rate(CompileOptions options) {
  constexpr int64_t chains = 12, steps = 1 << 14;
  const int64_t lanes = native::resolve_target(options.target).lanes(DType::Float32), tasks = 64 * options.threads;
  const Tensor x = placeholder({chains * lanes}, DType::Float32, "x");
  const Expr k = reduce_axis(steps);
  const Tensor y = compute({tasks, chains, lanes},
                           [&](const Index& i) { return sum(x(i[2]) * x(i[2]), {k}).init(x(i[1] * lanes + i[2])); });

  const Graph graph({x}, {y});
  Schedule schedule(graph);
  const Exprs axes = schedule[y].axes();
  schedule[y].reorder({axes[0], k, axes[1], axes[2]}).parallel(axes[0]).unroll(axes[1]).vectorize(axes[2]);
  schedule[y].pinned = true;
  options.schedule = &schedule;
  return static_cast<double>(2 * tasks * chains * lanes * steps) / least_seconds(graph, options);
}

/// Sums an array that is larger than most caches.
double memory_rate(const CompileOptions& options) {
  constexpr int64_t rows = 1 << 12, length = 1 << 14;
  const Tensor x = placeholder({rows * length}, DType::Float32, "x");
  const Expr k = reduce_axis(length);
  const Tensor y = compute({rows}, [&](const Index& i) { return sum(x(i[0] * length + k), {k}); });
  return static_cast<double>(rows * length * sizeof(float)) / least_seconds(Graph({x}, {y}), options);
}

}  // namespace

double Limits::seconds_for(const Model::Step& step) const {
  return std::max(static_cast<double>(step.flops) / flops_per_second,
                  static_cast<double>(step.bytes) / bytes_per_second);
}

Limits measure_limits(const Model& model) {
  const CompileOptions options{.target = model.description().target, .threads = model.description().threads};
  return {arithmetic_rate(options), memory_rate(options)};
}

}  // namespace tenfold::cli
