#include "driver/compile.h"

#include <tenfold/gpu.h>

#include <chrono>
#include <filesystem>
#include <fstream>

#include "codegen/llvm/backend.h"
#include "driver/announce_rows.h"
#include "driver/cache.h"
#include "driver/cache_key.h"
#include "driver/compilation.h"
#include "driver/gpu.h"
#include "driver/read_graph.h"
#include "driver/recipe.h"
#include "graph/print.h"
#include "graph/reads.h"
#include "graph/safety.h"
#include "loops/print.h"
#include "lower/passes.h"
#include "optimize/kv_cache.h"
#include "optimize/optimize.h"
#include "optimize/passes.h"
#include "plan/in_place.h"
#include "plan/plan.h"
#include "runtime/float_mode.h"
#include "support/lists.h"

namespace tenfold {
namespace {

template <void (*pass)(Program&)>
void on_loops(Compilation& c) {
  pass(c.lowered->program);
  pass(c.lowered->folding);
}

/// Weights are folded on this machine, whatever the target.
void lower_halves(Compilation& c) {
  const Target& t = c.target;
  const auto converts = [&](DType half) {
    if (t.gpu) return t.gpu->converts(half);
    return half == DType::Float16 && (t.architecture == Architecture::AArch64 || contains(t.features, "f16c"));
  };
  widen_halves(c.lowered->program, filtered<DType>({DType::Float16, DType::BFloat16}, converts));
  widen_halves(c.lowered->folding);
}

/// A GPU's kernels are source, whose compiler unrolls them.
void write_out_loops(Compilation& c) {
  (c.target.gpu ? widen_accesses : unroll_loops)(c.lowered->program);
  unroll_loops(c.lowered->folding);
}

void take_out_cache(Compilation& c) {
  if (!c.options.kv_cache) return;
  if (c.target.gpu) fail<Unsupported>("kv_cache is not supported on a GPU");
  c.cache = keep_cache(c.graph);
  c.own_outputs = c.graph.outputs.size() - c.cache.size() - 1;
  c.graph = with_announced_rows(c.graph, c.cache);
}

void make_schedule(Compilation& c) {
  c.schedule = std::make_unique<Schedule>(c.graph);
  for (size_t t = c.cache.size(); t-- > 0;) keep_in_place(*c.schedule, c.graph.outputs[c.own_outputs + t]);
  plan(*c.schedule, c.target);
}

/// Callers see nothing of the inputs and outputs that belong to the cache.
Signature with_cache(Signature signature, const Compilation& c) {
  if (c.cache.empty()) return signature;
  signature.inputs.resize(signature.inputs.size() - c.cache.size() - 1);
  signature.outputs.resize(c.own_outputs);
  signature.cache = c.cache;
  return signature;
}

constexpr Pass pipeline[] = {
    {"fix-dimensions", [](Compilation& c) { c.graph = c.graph.substitute(c.options.dims); }},
    {"check-reads", [](Compilation& c) { c.graph = made_safe(c.graph); }},
    {"keep-cache", take_out_cache},
    {"optimize", [](Compilation& c) { c.graph = optimize(c.graph); }},
    {"expand", [](Compilation& c) { c.graph = expand(c.graph, c.target, {c.options.expansions}); }},
    {"merge-checks", [](Compilation& c) { c.graph = merge_equal_nodes(c.graph); }},
    {"plan", make_schedule},
    {"lower", [](Compilation& c) { c.lowered = lower(*c.schedule, c.target); }},
    {"interiors",
     [](Compilation& c) {
       if (!c.target.gpu) specialize_interiors(c.lowered->program);
     }},
    {"check-sizes", on_loops<check_sizes>},
    {"plan-memory", on_loops<plan_memory>},
    {"widen-halves", lower_halves},
    {"expand-math", on_loops<expand_math>},
    {"unroll", write_out_loops},
};

void dump(const std::filesystem::path& folder, const std::string& name, const std::string& text) {
  std::error_code ignored;  // Shows as a failure to write.
  std::filesystem::create_directories(folder, ignored);
  if (!(std::ofstream(folder / name) << text << std::flush)) fail("cannot write '{}'", (folder / name).string());
}

/// One for each target, the most capable first, since the loader takes the first that fits.
std::vector<Compilation> start(const Graph& graph, const CompileOptions& options, Progress& progress) {
  std::vector<std::string> names(1);
  for (const char c : options.target) c == ',' ? void(names.emplace_back()) : names.back().push_back(c);
  for (const std::string& name : names) {
    if (names.size() > 1 && describe_gpu(name))
      fail<Unsupported>("a list of targets may hold only CPUs, and not '{}'", name);
  }
  std::ranges::sort(names, std::greater(),
                    [](const std::string& name) { return std::pair(resolve_target(name).features.size(), name); });
  return mapped(names, [&](const std::string& name) { return Compilation(graph, options, name, progress); });
}

CompiledVariant finish(Compilation& c) {
  const Lowered& lowered = *c.advance().lowered;
  const auto report = [&](double share) {
    c.progress.report(fmt::format("code for {}, {:.0f}%", c.target.cpu, 100 * share));
  };
  return {c.target, with_cache(lowered.signature, c), native::compile(native_part(c), c.target, report),
          lowered.weight_bytes, device_code(c)};
}

Artifact build(const Graph& graph, const CompileOptions& options) {
  const runtime::DefaultFloatMode float_mode;
  Progress progress(options);
  std::vector<Compilation> compilations = start(graph, options, progress);
  settle_capability(compilations[0]);
  const Cache cache;
  Constants constants;
  const std::string key = cache.is_usable() && options.dump_dir.empty() ? cache_key(compilations, constants) : "";
  if (const std::optional<std::string> known = key.empty() ? std::nullopt : cache.find(key))
    return follow(decode_recipe(*known), constants);

  const size_t in_key = constants.size();
  std::vector<CompiledVariant> variants;
  for (Compilation& c : compilations) variants.push_back(finish(c));
  progress.report("weights");
  const Recipe recipe{outline_of(variants),
                      mapped(compilations, [&](const Compilation& c) { return packing_of(*c.lowered, constants); })};
  Artifact artifact = follow(recipe, constants);
  // A later process would lack any constant that a pass has made since the key.
  if (!key.empty() && constants.size() == in_key) cache.store(key, encode(recipe));
  return artifact;
}

}  // namespace

std::span<const Pass> passes() { return pipeline; }

Compilation::Compilation(const Graph& given, const CompileOptions& options, const std::string& target_name,
                         Progress& progress)
    : options(options), progress(progress), target(resolve_target(target_name)) {
  const Schedule* by_hand = options.schedule;
  if (by_hand != nullptr && !by_hand->is_for(given)) fail("the schedule was made for another graph");
  graph = with_outputs(by_hand != nullptr ? by_hand->pinned_graph() : given, options.outputs);
}

Compilation& Compilation::advance(std::string_view last) {
  const TrustedScope passes_read_in_bounds;
  const runtime::DefaultFloatMode float_mode;
  while (next_pass_ < passes().size()) {
    const Pass& pass = pipeline[next_pass_++];
    progress.report(pass.name);
    const auto start = std::chrono::steady_clock::now();
    pass.run(*this);
    if (!options.dump_dir.empty()) {
      times_ += fmt::format("{:8.3f} s  {}\n",
                            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), pass.name);
      dump(options.dump_dir, "times.txt", times_);
      dump(options.dump_dir, fmt::format("{:02}-{}.txt", &pass - pipeline, pass.name), text());
    }
    if (pass.name == last) break;
  }
  return *this;
}

std::string Compilation::text() const {
  return lowered ? to_string(lowered->program) : schedule ? to_string(*schedule) : to_string(graph);
}

void Compilation::write_weights(std::span<std::byte> weights) const {
  Constants constants;
  pack(packing_of(*lowered, constants), constants, weights.data());
}

Model compile(const Graph& graph, const CompileOptions& options) {
  Model model = build(graph, options).load(options.threads);
  Model::check(tenfold_choose_device(model.handle(), options.device));
  return model;
}

void compile_to_file(const Graph& graph, const std::string& path, const CompileOptions& options) {
  build(graph, options).save(path);
}

}  // namespace tenfold
