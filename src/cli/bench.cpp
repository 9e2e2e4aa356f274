// tenfold bench: the time of a call, and of each kernel.
#include <fmt/ranges.h>
#include <tenfold/gpu.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "cli/limits.h"
#include "cli/models.h"
#include "target/target.h"

namespace tenfold::cli {
namespace {

struct Report {
  double open_seconds = 0;
  std::vector<Model::Input> inputs;
  std::vector<double> call_seconds;  ///< Sorted.
  std::vector<Model::Step> steps;    ///< Each with its median time. The one that loses most against its limit is first.
  std::optional<Limits> limits;      ///< Only for a CPU.
};

double seconds_of(auto&& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Calls `action` for about `seconds`, and at least three times. Returns how long each call took, sorted.
std::vector<double> repeat_for(double seconds, auto&& action) {
  std::vector<double> times;
  double total = 0;
  while (total < seconds || times.size() < 3) total += times.emplace_back(seconds_of(action));
  std::ranges::sort(times);
  return times;
}

double median(const std::vector<double>& sorted) { return sorted[sorted.size() / 2]; }

std::vector<Model::Step> median_profile(const Model& model, const std::vector<Model::Input>& inputs, double seconds) {
  std::vector<Model::Step> steps;
  std::vector<std::vector<double>> times(model.description().step_count);
  repeat_for(seconds, [&] {
    steps = model.profile(inputs);
    for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].seconds);
  });
  for (size_t i = 0; i < steps.size(); ++i) {
    std::ranges::sort(times[i]);
    steps[i].seconds = median(times[i]);
  }

  return steps;
}

std::string duration(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

void print_profile(const std::vector<Model::Step>& steps, const std::optional<Limits>& limits) {
  constexpr size_t sources_shown = 3;
  double total = 0;
  for (const Model::Step& step : steps) total += step.seconds;
  if (limits)
    fmt::print("limits   {:.1f} GFLOP/s, {:.1f} GB/s\n", 1e-9 * limits->flops_per_second,
               1e-9 * limits->bytes_per_second);
  fmt::print("\n{:>10} {:>6} {:>8} {:>7} {:>8}  kernel\n", "time", "share", "GFLOP/s", "GB/s", "of limit");
  for (const Model::Step& step : steps) {
    const auto& [name, sources, seconds, flops, bytes] = step;
    if (seconds == 0) continue;
    const auto shown = std::span(sources).first(std::min(sources.size(), sources_shown));
    fmt::print("{:>10} {:>5.1f}% {:>8.1f} {:>7.1f} {:>8}  {}: {}{}\n", duration(seconds), 100 * seconds / total,
               1e-9 * static_cast<double>(flops) / seconds, 1e-9 * static_cast<double>(bytes) / seconds,
               limits ? fmt::format("{:.0f}%", 100 * limits->seconds_for(step) / seconds) : "-", name,
               fmt::join(shown, ", "), shown.size() < sources.size() ? ", ..." : "");
  }
}

void print_text(const Model& model, const Report& report) {
  for (const Model::Input& x : report.inputs) fmt::print("input    {}\n", typed_name(x.name, x.dtype, x.shape));
  fmt::print("target   {}\nthreads  {}\n", model.description().target, model.description().threads);
  fmt::print("ready in {}\n", duration(report.open_seconds));
  fmt::print("median   {} (fastest {}, {} calls)\n", duration(median(report.call_seconds)),
             duration(report.call_seconds.front()), report.call_seconds.size());
  if (!report.steps.empty()) print_profile(report.steps, report.limits);
}

void print_json(const Model& model, const Report& report) {
  using Json = nlohmann::ordered_json;
  Json json = {{"target", model.description().target},
               {"threads", model.description().threads},
               {"inputs", Json::object()},
               {"ready_seconds", report.open_seconds},
               {"calls", report.call_seconds.size()},
               {"median_seconds", median(report.call_seconds)},
               {"fastest_seconds", report.call_seconds.front()}};
  for (const Model::Input& input : report.inputs) json["inputs"][input.name] = input.shape;
  if (report.limits) {
    json["limits"] = {{"flops_per_second", report.limits->flops_per_second},
                      {"bytes_per_second", report.limits->bytes_per_second}};
  }
  for (const auto& [name, sources, seconds, flops, bytes] : report.steps) {
    json["profile"].push_back(
        {{"name", name}, {"sources", sources}, {"seconds", seconds}, {"flops", flops}, {"bytes", bytes}});
  }
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

void bench_command(const Options& options) {
  Report report;
  std::optional<Model> model;
  report.open_seconds = seconds_of([&] {
    model = open_model(options);
    Model::check(tenfold_open_device(model->handle()));
  });
  const std::vector<OwnedInput> inputs = complete_inputs(*model, options);
  report.inputs = views_of(inputs);

  const auto call = [&] { model->run(report.inputs); };
  repeat_for(options.seconds / 5, call);  // Warms the memory, the caches and the pool.
  report.call_seconds = repeat_for(options.seconds, call);
  if (options.profile) {
    report.steps = median_profile(*model, report.inputs, options.seconds);
    if (!describe_gpu(model->description().target)) report.limits = measure_limits(*model);
    const auto loss = [&](const Model::Step& step) {
      return step.seconds - (report.limits ? report.limits->seconds_for(step) : 0);
    };
    std::ranges::sort(report.steps, std::greater(), loss);
  }
  (options.json ? print_json : print_text)(*model, report);
}

}  // namespace tenfold::cli
