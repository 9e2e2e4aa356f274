// The forms in which a model can be printed on its way through the compiler.
#include <fmt/ranges.h>

#include "codegen/llvm/backend.h"
#include "codegen/source/c.h"
#include "codegen/source/gpu.h"
#include "driver/gpu.h"
#include "graph/dot.h"
#include "graph/json.h"
#include "loops/dot.h"
#include "lower/passes.h"
#include "runtime/float_mode.h"
#include "support/lists.h"

namespace tenfold {
namespace {

struct Form {
  std::string_view name;
  std::string_view last_pass;  ///< Empty for all.
  std::string (*print)(Compilation&);
  std::string_view target = {};  ///< If it needs one of a kind: the one that it takes in place of "host".
};

std::string as_text(Compilation& c) { return c.text(); }

/// Source code keeps its loops and its math functions. Only the weights need the later passes.
std::string as_c(Compilation& c) {
  Program program = c.lowered->program;
  widen_halves(program);
  std::vector<std::byte> weights(c.lowered->weight_bytes);
  c.advance().write_weights(weights);
  return source::c_file(program, c.lowered->signature, weights);
}

std::string as_kernels(Compilation& c) { return source::gpu_file(c.lowered->program, c.target.gpu->api).text; }

constexpr Form forms[] = {
    {"graph", "fix-dimensions", as_text},
    {"json", "fix-dimensions", [](Compilation& c) { return to_json(c.graph); }},
    {"dot", "fix-dimensions", [](Compilation& c) { return to_dot(c.graph); }},
    {"schedule", "plan", as_text},
    {"loops", "plan-memory", as_text},
    {"loops-dot", "lower", [](Compilation& c) { return to_dot(c.lowered->program, c.lowered->signature.steps); }},
    {"c", "plan-memory", as_c, "host"},
    {"opencl", "", as_kernels, "opencl"},
    {"cuda", "", as_kernels, "cuda-sm90"},
    {"ptx", "", ptx_text, "cuda-sm90"},
    {"llvm", "", [](Compilation& c) { return native::llvm_text(native_part(c), c.target); }},
    {"asm", "", [](Compilation& c) { return native::assembly_text(native_part(c), c.target); }},
};

}  // namespace

std::vector<std::string> emitted_forms() {
  return mapped(forms, [](const Form& form) { return std::string(form.name); });
}

std::string emit(const Graph& graph, std::string_view name, const CompileOptions& options) {
  const runtime::DefaultFloatMode float_mode;
  const Form* form = std::ranges::find(forms, name, &Form::name);
  if (form == std::end(forms))
    fail<Unsupported>("cannot emit '{}': the forms are {}", name, fmt::join(emitted_forms(), ", "));
  const std::string target(options.target == "host" && !form->target.empty() ? form->target : options.target);
  const auto api_of = [](std::string_view target_name) {
    const std::optional<Target> described = describe_gpu(target_name);
    return described ? std::optional(described->gpu->api) : std::nullopt;
  };
  if (!form->target.empty() && api_of(target) != api_of(form->target))
    fail<Unsupported>("cannot emit '{}' for the target '{}': use one such as '{}'", name, target, form->target);
  Progress progress(options);
  Compilation compilation(graph, options, target, progress);
  if (form->print == ptx_text) settle_capability(compilation);
  return form->print(compilation.advance(form->last_pass));
}

}  // namespace tenfold
