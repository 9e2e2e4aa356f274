// What the subcommands that run a model share: opening it, reading its inputs, and naming its arrays.
#pragma once

#include "cli/commands.h"
#include "cli/npy.h"

namespace tenfold::cli {

/// Loads an artifact, and compiles any other model.
Model open_model(const Options& options);

/// The files that `--input` names.
std::vector<OwnedInput> read_inputs(const Model& model, const Options& options);

/// Those, and generated inputs of matching sizes for the rest.
std::vector<OwnedInput> complete_inputs(const Model& model, const Options& options);

std::vector<Model::Input> views_of(const std::vector<OwnedInput>& inputs);

/// "x: float32[batch, 384]", where `shape` has its brackets.
std::string typed_name(std::string_view name, DType dtype, std::string_view shape);
std::string typed_name(std::string_view name, tenfold_dtype dtype, const std::vector<int64_t>& shape);

}  // namespace tenfold::cli
