#include "cli/models.h"

#include <fmt/ranges.h>
#include <tenfold/gpu.h>

#include <random>
#include <set>

#include "driver/read_graph.h"
#include "graph/host_array.h"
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

/// Floats are uniform in [0, 1). Integers are 0, the one value that is an index into every table.
OwnedInput generate(const tenfold_tensor_spec& spec, const std::map<std::string, int64_t>& sizes) {
  const auto size = [&](const tenfold_dimension& d) {
    return d.size >= 0 ? d.size : sizes.contains(d.name) ? sizes.at(d.name) : 1;
  };
  HostArray array = HostArray::zeros(static_cast<DType>(spec.dtype), mapped(std::span(spec.shape, spec.rank), size));
  std::minstd_rand random;
  const int64_t count = array.size();
  for (int64_t i = 0; i < count; ++i) {
    // Zeros are written too, or all their pages would be one and the same.
    const double value = std::uniform_real_distribution()(random);
    array.set(i, is_float(array.dtype) ? Scalar::of_real(array.dtype, value) : Scalar::of_integer(array.dtype, 0));
  }
  return {{spec.name, array.data.get(), spec.dtype, array.shape}, array.data};
}

}  // namespace

Model open_model(const Options& options) {
  if (kind_of_file(options.model) != FileKind::Artifact) {
    return compile(read_graph(options.model, options.import), options.compile);
  }
  const CompileOptions& asked = options.compile;
  if (!options.import.dims.empty() || !options.import.outputs.empty() || asked.target != "host" ||
      !asked.expansions.empty() || !asked.dump_dir.empty()) {
    fail("'{}' is already compiled, so --dim, --return, --target, --expansion and --dump-dir don't apply",
         options.model);
  }
  Model model = Model::load(options.model, asked.threads);
  Model::check(tenfold_choose_device(model.handle(), asked.device));
  return model;
}

std::vector<OwnedInput> read_inputs(const Model& model, const Options& options) {
  return mapped(options.inputs, [&](const std::string& assignment) {
    const std::string name = assignment.substr(0, name_length(model, assignment));
    const std::string path = assignment.substr(name.size() + 1);
    try {
      OwnedInput input = parse_npy(read_file(path));
      input.view.name = name;
      return input;
    } catch (const InvalidInput& error) {
      fail<InvalidInput>("cannot read '{}': {}", path, error.what());
    }
  });
}

std::vector<OwnedInput> complete_inputs(const Model& model, const Options& options) {
  std::vector<OwnedInput> inputs = read_inputs(model, options);
  std::map<std::string, int64_t> sizes = options.sizes;
  std::set<std::string> names;
  std::vector<tenfold_tensor_spec> missing;
  for (const tenfold_tensor_spec& spec : model.inputs()) {
    const auto given = std::ranges::find_if(inputs, [&](const OwnedInput& x) { return x.view.name == spec.name; });
    if (given == inputs.end() && !spec.optional) missing.push_back(spec);
    for (size_t axis = 0; axis < spec.rank; ++axis) {
      const std::string name = spec.shape[axis].name;
      if (name.empty()) continue;
      names.insert(name);
      if (given != inputs.end() && axis < given->view.shape.size()) sizes.emplace(name, given->view.shape[axis]);
    }
  }
  for (const auto& [name, size] : options.sizes) {
    if (names.contains(name)) continue;
    fail<InvalidInput>("unknown dimension '{}'; the model has {}", name,
                       names.empty() ? "none that varies" : fmt::format("'{}'", fmt::join(names, "', '")));
  }
  for (const tenfold_tensor_spec& spec : missing) inputs.push_back(generate(spec, sizes));
  return inputs;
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
