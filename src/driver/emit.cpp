// The forms in which a model can be printed on its way through the compiler.
#include <fmt/ranges.h>

#include "codegen/llvm/backend.h"
#include "codegen/source/c.h"
#include "driver/compilation.h"
#include "graph/dot.h"
#include "graph/json.h"
#include "loops/dot.h"
#include "support/lists.h"

namespace tenfold {
namespace {

struct Form {
  std::string_view name;
  std::string_view last_pass;  ///< Empty for all.
  std::string (*print)(Compilation&);
};

std::string as_text(Compilation& c) { return c.text(); }

/// Source code keeps its loops and its math functions. Only the weights need the later passes.
std::string as_c(Compilation& c) {
  const Program program = c.lowered->program;
  std::vector<std::byte> weights(c.lowered->weight_bytes);
  c.advance().write_weights(weights);
  return source::c_file(program, c.lowered->signature, weights);
}

constexpr Form forms[] = {
    {"graph", "fix-dimensions", as_text},
    {"json", "fix-dimensions", [](Compilation& c) { return to_json(c.graph); }},
    {"dot", "fix-dimensions", [](Compilation& c) { return to_dot(c.graph); }},
    {"schedule", "plan", as_text},
    {"loops", "plan-memory", as_text},
    {"loops-dot", "lower", [](Compilation& c) { return to_dot(c.lowered->program, c.lowered->signature.steps); }},
    {"c", "widen-halves", as_c},
    {"llvm", "", [](Compilation& c) { return native::llvm_text(c.lowered->program, c.target); }},
    {"asm", "", [](Compilation& c) { return native::assembly_text(c.lowered->program, c.target); }},
};

}  // namespace

std::vector<std::string> emitted_forms() {
  return mapped(forms, [](const Form& form) { return std::string(form.name); });
}

std::string emit(const Graph& graph, std::string_view name, const CompileOptions& options) {
  const Form* form = std::ranges::find(forms, name, &Form::name);
  if (form == std::end(forms))
    fail<Unsupported>("cannot emit '{}': the forms are {}", name, fmt::join(emitted_forms(), ", "));
  Progress progress(options);
  return form->print(Compilation(graph, options, options.target, progress).advance(form->last_pass));
}

}  // namespace tenfold
