#include "driver/compile.h"

#include <chrono>
#include <filesystem>
#include <fstream>

#include "codegen/llvm/backend.h"
#include "driver/artifact.h"
#include "graph/dot.h"
#include "graph/json.h"
#include "graph/print.h"
#include "loops/print.h"
#include "lower/lower.h"
#include "lower/passes.h"
#include "optimize/optimize.h"
#include "plan/plan.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// One model on its way to one target.
struct Compilation {
  const CompileOptions& options;
  Target target;
  Graph graph;
  std::unique_ptr<Schedule> schedule;
  std::optional<Lowered> lowered;

  std::string text() const {
    return lowered ? to_string(lowered->program) : schedule ? to_string(*schedule) : to_string(graph);
  }
};

struct Pass {
  std::string_view name;
  void (*run)(Compilation&);
};

template <void (*pass)(Program&)>
void on_loops(Compilation& c) {
  pass(c.lowered->program);
  pass(c.lowered->folding);
}

constexpr Pass pipeline[] = {
    {"fix-dimensions", [](Compilation& c) { c.graph = c.graph.substitute(c.options.dims); }},
    {"optimize", [](Compilation& c) { c.graph = optimize(c.graph); }},
    {"expand", [](Compilation& c) { c.graph = expand(c.graph, c.target, {c.options.expansions}); }},
    {"plan", [](Compilation& c) { plan(*(c.schedule = std::make_unique<Schedule>(c.graph)), c.target); }},
    {"lower", [](Compilation& c) { c.lowered = lower(*c.schedule, c.target); }},
    {"plan-memory", on_loops<plan_memory>},
    {"widen-halves", on_loops<widen_halves>},
    {"expand-math", on_loops<expand_math>},
    {"unroll", on_loops<unroll_loops>},
};

void dump(const std::filesystem::path& folder, const std::string& name, const std::string& text) {
  std::error_code ignored;  // Shows as a failure to write.
  std::filesystem::create_directories(folder, ignored);
  if (!(std::ofstream(folder / name) << text << std::flush)) fail("cannot write '{}'", (folder / name).string());
}

/// Runs the pipeline to its end, or through the pass named `last`.
Compilation run_passes(const Graph& graph, const CompileOptions& options, std::string_view last = "") {
  if (options.schedule != nullptr && !options.schedule->is_for(graph)) fail("the schedule was made for another graph");
  Compilation c{options, native::resolve_target(options.target), options.schedule ? options.schedule->pinned_graph() : graph};
  std::string times;
  for (const Pass& pass : pipeline) {
    const auto start = std::chrono::steady_clock::now();
    pass.run(c);
    if (!options.dump_dir.empty()) {
      times += fmt::format("{:8.3f} s  {}\n",
                           std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), pass.name);
      dump(options.dump_dir, "times.txt", times);
      dump(options.dump_dir, fmt::format("{:02}-{}.txt", &pass - pipeline, pass.name), c.text());
    }
    if (pass.name == last) break;
  }
  return c;
}

/// Copies constants into the weights, and computes the rest there, with code for this machine.
void write_weights(const Lowered& lowered, std::span<std::byte> weights) {
  for (const auto& [data, offset, size] : lowered.verbatim) std::copy_n(data.get(), size, weights.data() + offset);
  if (lowered.folding.body.empty()) return;

  const Target host = native::resolve_target("host");
  const Model folding = Artifact({{host, lowered.folding_signature, native::compile(lowered.folding, host)}}).load();
  try {
    folding.run_into(mapped(lowered.folding_inputs, [](const Bytes& data) -> const void* { return data.get(); }),
                     mapped(lowered.folding_offsets, [&](int64_t offset) -> void* { return weights.data() + offset; }));
  } catch (const InvalidInput& error) {
    throw InvalidModel(error.what());  // Its inputs are the model's own constants.
  }
}

Artifact build(const Graph& graph, const CompileOptions& options) {
  const Compilation c = run_passes(graph, options);
  Artifact artifact(
      {{c.target, c.lowered->signature, native::compile(c.lowered->program, c.target), c.lowered->weight_bytes}});
  write_weights(*c.lowered, artifact.weights());
  return artifact;
}

}  // namespace

Model compile(const Graph& graph, const CompileOptions& options) { return build(graph, options).load(options.threads); }

void compile_to_file(const Graph& graph, const std::string& path, const CompileOptions& options) {
  build(graph, options).save(path);
}

std::string emit(const Graph& graph, std::string_view form, const CompileOptions& options) {
  if (form == "graph") return to_string(graph.substitute(options.dims));
  if (form == "json") return to_json(graph.substitute(options.dims));
  if (form == "dot") return to_dot(graph.substitute(options.dims));
  if (form == "schedule") return run_passes(graph, options, "plan").text();
  if (form == "loops") return run_passes(graph, options, "plan-memory").text();
  if (form != "llvm" && form != "asm") {
    fail<Unsupported>("cannot emit '{}': the forms are graph, json, dot, schedule, loops, llvm and asm", form);
  }
  const Compilation c = run_passes(graph, options);
  return (form == "llvm" ? native::llvm_text : native::assembly_text)(c.lowered->program, c.target);
}

}  // namespace tenfold
