// tenfold inspect: what a model takes, gives and costs.
#include <fmt/ranges.h>

#include "cli/models.h"
#include "driver/read_graph.h"
#include "expr/print.h"
#include "graph/cost.h"
#include "graph/print.h"
#include "runtime/inputs.h"
#include "support/lists.h"

namespace tenfold::cli {
namespace {

void print_row(std::string_view label, const auto& value) { fmt::print("{:<12}{}\n", label, value); }

void print_input(const std::string& text, bool optional) { print_row("input", text + (optional ? " (optional)" : "")); }

std::string text_of(const tenfold_tensor_spec& spec) {
  const auto shape = mapped(std::span(spec.shape, spec.rank),
                            [](const tenfold_dimension& d) { return DimensionSpec{d.size, d.name}; });
  return typed_name(spec.name, static_cast<DType>(spec.dtype), runtime::describe(shape));
}

std::string text_of(std::string_view name, const Tensor& tensor) {
  return typed_name(name, tensor.dtype(), to_string(tensor.shape()));
}

void inspect(const Model& model) {
  for (const tenfold_tensor_spec& input : model.inputs()) print_input(text_of(input), input.optional);
  for (const tenfold_tensor_spec& output : model.outputs()) print_row("output", text_of(output));
  for (const tenfold_tensor_spec& past : model.cached()) print_row("cached", text_of(past));
  print_row("target", model.description().target);
  print_row("weights", fmt::format("{} bytes", model.description().weight_bytes));
  print_row("kernels", model.description().step_count);
}

void inspect(const Graph& graph) {
  for (const Tensor& input : graph.inputs) {
    print_input(text_of(input.name(), input), input.node().as<Placeholder>()->fallback.defined());
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    print_row("output", text_of(graph.output_names[i], graph.outputs[i]));

  Expr parameters = 0;
  std::map<std::string, int> uses;
  for (const Node* node : graph.nodes()) {
    if (node->as<Constant>() != nullptr) {
      parameters = parameters + node->output().size();
    } else if (node->as<Placeholder>() == nullptr) {
      ++uses[op_name(*node)];
    }
  }
  print_row("parameters", parameters);
  print_row("flops", flops(graph));
  print_row("operators",
            fmt::to_string(fmt::join(
                mapped(uses, [](const auto& use) { return fmt::format("{} {}", use.second, use.first); }), ", ")));
}

}  // namespace

void inspect_command(const Options& options) {
  const FileKind kind = kind_of_file(options.model);
  if (kind == FileKind::Artifact) return inspect(open_model(options));
  if (kind == FileKind::Onnx) {
    // With any of these, reading the graph fails next.
    for (const std::string& name : unsupported_operators(options.model)) print_row("unsupported", name);
  }
  inspect(read_graph(options.model, options.import));
}

}  // namespace tenfold::cli
