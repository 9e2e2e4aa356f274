#include "cli/models.h"

#include <fmt/ranges.h>

#include "driver/read_graph.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold::cli {
namespace {

/// The length of the NAME in NAME=FILE. Either part may hold an "=", so the model's own names decide.
size_t name_length(const Model& model, const std::string& assignment) {
  size_t length = assignment.find('=');
  for (const tenfold_tensor_spec& input : model.inputs()) {
    const std::string name = input.name;
    if (assignment.starts_with(name + "=")) length = std::max(length, name.size());
  }
  return length;
}

}  // namespace

Model open_model(const Options& options) {
  if (kind_of_file(options.model) != FileKind::Artifact) {
    return compile(read_graph(options.model, options.import), options.compile);
  }
  const CompileOptions& asked = options.compile;
  if (!options.import.dims.empty() || asked.target != "host" || !asked.expansions.empty() || !asked.dump_dir.empty()) {
    fail("'{}' is already compiled, so --dim, --target, --expansion and --dump-dir don't apply", options.model);
  }
  return Model::load(options.model, asked.threads);
}

std::vector<OwnedInput> read_inputs(const Model& model, const Options& options) {
  return mapped(options.inputs, [&](const std::string& assignment) {
    const std::string name = assignment.substr(0, name_length(model, assignment));
    const std::string path = assignment.substr(name.size() + 1);
    try {
      OwnedInput input = parse_npy(map_file(path));
      input.view.name = name;
      return input;
    } catch (const InvalidInput& error) {
      fail<InvalidInput>("cannot read '{}': {}", path, error.what());
    }
  });
}

std::vector<Model::Input> views_of(const std::vector<OwnedInput>& inputs) {
  return mapped(inputs, [](const OwnedInput& input) { return input.view; });
}

std::string typed_name(std::string_view name, DType dtype, std::string_view shape) {
  return fmt::format("{}: {}{}", name, name_of(dtype), shape);
}

std::string typed_name(std::string_view name, tenfold_dtype dtype, const std::vector<int64_t>& shape) {
  return typed_name(name, static_cast<DType>(dtype), fmt::format("{}", shape));
}

}  // namespace tenfold::cli
