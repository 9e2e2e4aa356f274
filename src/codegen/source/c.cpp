// The C dialect, and what only a standalone file has: its interface, its weights and a small runtime.
#include "codegen/source/c.h"

#include <fmt/ranges.h>

#include <numeric>

#include "codegen/source/function.h"
#include "expr/index.h"
#include "expr/walk.h"
#include "loops/random_bits.h"
#include "loops/threads.h"
#include "support/lists.h"

namespace tenfold::source {
namespace {

constexpr Dialect c_dialect = {
    .type = [](DType t) -> std::string {
      return t == DType::Bool      ? "bool"
             : t == DType::Float32 ? "float"
             : t == DType::Float64 ? "double"
                                   : fmt::format("{}_t", name_of(t));
    },
    .math = [](std::string_view function,
               DType t) { return fmt::format("{}{}", function, t == DType::Float32 ? "f" : ""); },
    .helper = "static inline",
    .bitcast = "{T} b;\n  memcpy(&b, &a, sizeof b);\n  return b;",
    .pointer = "{T}*",
    .kernel = "static bool {name}(\n    model_call* call, int64_t task{parameters})",
    .task = "task",
    .scratch = "call->scratch",
    .unroll = "#pragma GCC unroll {count}",
    .prefetch = "PREFETCH({array}, {index})",
    .fail = "return FAIL({arguments});",
    .integer_format = "%lld",
    .end_of_function = "return true;",
};

constexpr std::string_view interface = R"(
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Dense and row-major.
typedef struct {
  void* data;
  int64_t shape[32];
} model_array;

// Takes an array for each input, and fills in one for each output, whose data the caller must free. An optional input
// with null data gets its default. A call that fails returns false, says why in `error`, and leaves nothing to free.
bool model_run(const model_array* inputs, model_array* outputs, char* error, size_t error_size);

typedef struct {
  char* error;
  size_t error_size;
  uint8_t* scratch;
  int64_t scratch_size;
  void** blocks;  // A list of all that was allocated. Each block starts with the address of the next.
} model_call;

#define FAIL(...) (snprintf(call->error, call->error_size, __VA_ARGS__), false)
#define PREFETCH(array, index) __builtin_prefetch((const void*)((uintptr_t)(array) + (index) * sizeof *(array)))

// Memory that lives until the call ends.
#define ALLOCATE(pointer, size)                           \
  do {                                                    \
    void** block = malloc((size_t)(size) + 64);           \
    if (block == NULL) return FAIL("out of memory");      \
    *block = call->blocks;                                \
    call->blocks = block;                                 \
    pointer = (void*)((uint8_t*)block + 64);              \
  } while (0)

// Gives a block that keeps its contents at least a size.
#define GROW(number, needed)                                            \
  if ((needed) >= growing[number].size) {                               \
    uint8_t* larger;                                                    \
    ALLOCATE(larger, 2 * (needed) + 1);                                 \
    for (int64_t i = 0; i < growing[number].size; ++i) larger[i] = growing[number].data[i]; \
    growing[number].data = larger;                                      \
    growing[number].size = 2 * (needed) + 1;                            \
  }

#define RESERVE_SCRATCH(size) \
  if ((size) > call->scratch_size) ALLOCATE(call->scratch, call->scratch_size = (size))

)";

constexpr std::string_view random_source = R"(#include <sys/random.h>

static int64_t random_bits(void) {
  int64_t bits;
  if (getentropy(&bits, sizeof bits) != 0) abort();
  return bits & INT64_MAX;
}

)";

constexpr std::string_view entry_point = R"(
bool model_run(const model_array* inputs, model_array* outputs, char* error, size_t error_size) {{
  model_call call = {{error, error_size, NULL, -1, NULL}};
  for (int i = 0; i < {0}; ++i) outputs[i].data = NULL;
  const bool succeeded = run_kernels(&call, inputs, outputs);
  while (call.blocks != NULL) {{
    void** next = *call.blocks;
    free(call.blocks);
    call.blocks = next;
  }}
  for (int i = 0; i < {0} && !succeeded; ++i) {{
    free(outputs[i].data);
    outputs[i].data = NULL;
  }}
  return succeeded;
}}
)";

class EntryPrinter : public FunctionPrinter {
 public:
  EntryPrinter(ScalarPrinter& scalars, const Identifiers& taken, const std::vector<std::string>& kernels,
               const Signature& signature, std::span<const std::byte> weights)
      : FunctionPrinter(scalars, taken), kernels_(kernels), signature_(signature), weights_(weights) {}

  std::string print_entry(const Program& program) {
    if (program.growing_blocks > 0)
      line(fmt::format("struct {{ uint8_t* data; int64_t size; }} growing[{}] = {{{{0}}}};", program.growing_blocks));
    Block checks;
    for (size_t i = 0; i < signature_.inputs.size(); ++i) checks = joined(std::move(checks), accept_input(i));
    return "static bool run_kernels(model_call* call, const model_array* inputs, model_array* outputs) {\n" +
           finish(joined(checks, rewrite_expressions(program.body, Rewriter(Substitution{{thread_count(), 1}})))) +
           "}\n";
  }

  std::string weight_declarations, weight_definitions;

 private:
  /// Stands in for the runtime, which supplies defaults and checks the fixed dimensions.
  Block accept_input(size_t number) {
    const TensorSpec& spec = signature_.inputs[number];
    std::string& input = inputs_.emplace_back(fmt::format("inputs[{}]", number));
    if (spec.default_offset >= 0) {
      const int64_t count =
          std::reduce(spec.default_shape.begin(), spec.default_shape.end(), int64_t{1}, std::multiplies());
      const std::string data = define_weights(spec.name + "_default", spec.dtype, count, spec.default_offset);
      const std::string name = identifiers_.fresh(spec.name + "_input");
      line(fmt::format("const model_array {0} = {1}.data != NULL ? {1} : (model_array){{(void*){2}, {{{3}}}}};", name,
                       input, data, fmt::join(joined(spec.default_shape, {0}), ", ")));
      input = name;
    }
    const ArrayRef shape = make_array(spec.name + ".shape", DType::Int64, {std::ssize(spec.shape)});
    std::string name;
    for (const char c : spec.name) name.append(c == '{' || c == '}' ? 2 : 1, c);
    Block block = {statement(Allocate{shape, Memory::InputShape, static_cast<int64_t>(number)})};
    for (int64_t d = 0; d < std::ssize(spec.shape); ++d) {
      const int64_t size = spec.shape[d].size;
      const Expr given = load(shape, {d});
      const std::string message = fmt::format("dimension {} of input '{}' must be {}, not {{}}", d, name,
                                              size < 0 ? "a size" : fmt::to_string(size));
      block.push_back(statement(Assert{size < 0 ? given >= 0 : eq(given, size), message, {given}}));
    }
    return block;
  }

  std::string define_weights(const std::string& hint, DType dtype, int64_t count, int64_t offset) {
    constexpr int64_t per_line = 8;
    std::string name = identifiers_.fresh(hint);
    const std::string declaration =
        fmt::format("static const {} {}[{}]", scalars_.type(dtype), name, std::max<int64_t>(count, 1));
    weight_declarations += declaration + ";\n";
    weight_definitions += "\n" + declaration + (count == 0 ? " = {0" : " = {");
    for (int64_t i = 0; i < count; ++i) {
      weight_definitions += i % per_line == 0 ? "\n    " : " ";
      weight_definitions += scalars_.literal(Scalar::read(dtype, &weights_[offset + i * size_of(dtype)])).text + ",";
    }
    weight_definitions += "};\n";
    return name;
  }

  void print(const Allocate& allocation) override {
    const ArrayRef& array = allocation.array;
    const auto number = [&] { return allocation.place->integer; };
    switch (allocation.memory) {
      case Memory::Input: return line(fmt::format("{} = {}.data;", declare(array), inputs_[number()]));
      case Memory::InputShape: arrays_[array] = inputs_[number()] + ".shape"; return;
      case Memory::Weights:
        arrays_[array] = define_weights(array->name, array->dtype, estimate(array->shape[0]), number());
        return;
      case Memory::Output: return print_output(allocation);
      case Memory::Workspace: {
        if (allocation.parent) return place(allocation, "(uint8_t*)" + arrays_.at(allocation.parent));
        const std::string size = value(size_in_bytes(*array));
        line(declare(array) + ";");
        return line(fmt::format("ALLOCATE({}, {});", arrays_[array], size));
      }
      case Memory::Growing: {
        const std::vector<Code> parts = values({allocation.place, size_in_bytes(*array)});
        line(fmt::format("GROW({}, {});", parts[0].text, parts[1].text));
        return line(fmt::format("{} = (void*)growing[{}].data;", declare(array), parts[0].text));
      }
      default: return FunctionPrinter::print(allocation);
    }
  }

  void print_output(const Allocate& allocation) {
    const std::string output = fmt::format("outputs[{}]", allocation.place->integer);
    const std::vector<Code> sizes = values(joined(allocation.output_shape, {size_in_bytes(*allocation.array)}));
    for (size_t d = 0; d + 1 < sizes.size(); ++d) line(fmt::format("{}.shape[{}] = {};", output, d, sizes[d].text));
    line(fmt::format("{} = {}.data = malloc((size_t){} + 1);", declare(allocation.array), output,
                     sizes.back().within(Code::Atom)));
    line(fmt::format("if ({} == NULL) return FAIL(\"out of memory\");", arrays_[allocation.array]));
  }

  void print(const Launch& launch) override {
    line("");
    line("// " + string_literal(signature_.steps[launch.step].name));
    line(fmt::format("RESERVE_SCRATCH({});", value(launch.scratch_bytes)));
    std::vector<Code> scalars = values(joined(launch.scalars, {launch.tasks}));
    const std::string tasks = scalars.back().within(Code::Sum);
    scalars.pop_back();
    const auto arguments =
        joined(mapped(launch.arrays, [&](const ArrayRef& array) { return ", " + arrays_.at(array); }),
               mapped(scalars, [](const Code& scalar) { return ", " + scalar.text; }));
    line(fmt::format("for (int64_t task = 0; task < {}; ++task) {{", tasks));
    line(fmt::format("  if (!{}(call, task{})) return false;", kernels_[launch.kernel], fmt::join(arguments, "")));
    line("}");
  }

  const std::vector<std::string>& kernels_;
  const Signature& signature_;
  std::span<const std::byte> weights_;
  std::vector<std::string> inputs_;
};

std::string describe(std::string_view list, const std::vector<TensorSpec>& specs) {
  const auto extent = [](const DimensionSpec& d) {
    return d.size >= 0 ? fmt::to_string(d.size) : d.name.empty() ? "any" : string_literal(d.name);
  };
  std::string text;
  for (const TensorSpec& spec : specs) {
    text += fmt::format("//   {}[{}] is {}: {}[{}]{}\n", list, &spec - specs.data(), string_literal(spec.name),
                        name_of(spec.dtype), fmt::join(mapped(spec.shape, extent), ", "),
                        spec.default_offset >= 0 ? ", optional" : "");
  }
  return text;
}

}  // namespace

std::string c_file(const Program& program, const Signature& signature, std::span<const std::byte> weights) {
  ScalarPrinter scalars(c_dialect);
  Identifiers globals;
  const auto names = mapped(program.kernels, [&](const Kernel& kernel) { return globals.fresh(kernel.name); });
  std::vector<bool> is_launched(names.size());
  for_each_statement(program.body, [&](const Statement& s) {
    if (const auto* launch = as<Launch>(s)) is_launched[launch->kernel] = true;
  });
  std::string kernels;
  for (size_t k = 0; k < names.size(); ++k) {
    if (is_launched[k]) kernels += FunctionPrinter(scalars, globals).print(program.kernels[k], names[k]) + "\n";
  }
  EntryPrinter printer(scalars, globals, names, signature, weights);
  const std::string entry = printer.print_entry(program);

  return "// A model compiled by Tenfold. Build it as C11 or later, and link with -lm.\n//\n" +
         describe("inputs", signature.inputs) + describe("outputs", signature.outputs) + std::string(interface) +
         std::string(contains(expressions_in(program.body), random_bits()) ? random_source : "") + scalars.helpers() +
         kernels + printer.weight_declarations + "\n" + entry + fmt::format(entry_point, signature.outputs.size()) +
         printer.weight_definitions;
}

}  // namespace tenfold::source
