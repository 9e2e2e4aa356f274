#include "driver/recipe.h"

#include <nlohmann/json.hpp>

#include "codegen/llvm/backend.h"
#include "support/lists.h"

namespace tenfold {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outline, head, size, weight_offsets)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Packing::Copy, constant, offset, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Packing, copies, folding, inputs, outputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Recipe, outline, packings)

void Constants::add(Bytes data, size_t size) {
  numbers_.try_emplace({data.get(), size}, list_.size());
  list_.push_back(std::move(data));
}

size_t Constants::number_of(const Bytes& data, size_t size) {
  if (!numbers_.contains({data.get(), size})) add(data, size);
  return numbers_.at({data.get(), size});
}

Packing packing_of(const Lowered& lowered, Constants& constants) {
  Packing packing{.outputs = lowered.folding_offsets};
  for (const auto& [data, offset, size] : lowered.verbatim)
    packing.copies.push_back({constants.number_of(data, size), offset, size});
  if (lowered.folding.body.empty()) return packing;

  for (size_t i = 0; i < lowered.folding_inputs.size(); ++i) {
    const int64_t size = lowered.folding_signature.inputs[i].shape[0].size;
    packing.inputs.push_back(constants.number_of(lowered.folding_inputs[i], size));
  }
  const Target host = native::resolve_target("host");
  const Artifact folding(outline_of({{host, lowered.folding_signature, native::compile(lowered.folding, host)}}));
  packing.folding.assign(reinterpret_cast<const char*>(folding.bytes().data()), folding.bytes().size());
  return packing;
}

void pack(const Packing& packing, const Constants& constants, std::byte* weights) {
  for (const auto& [constant, offset, size] : packing.copies) std::copy_n(constants[constant], size, weights + offset);
  if (packing.folding.empty()) return;
  try {
    Model::load_copy(packing.folding.data(), packing.folding.size())
        .run_into(mapped(packing.inputs, [&](size_t constant) -> const void* { return constants[constant]; }),
                  mapped(packing.outputs, [&](int64_t offset) -> void* { return weights + offset; }));
  } catch (const InvalidInput& error) {
    throw InvalidModel(error.what());  // Its inputs are the model's own constants.
  }
}

Artifact follow(const Recipe& recipe, const Constants& constants) {
  return Artifact(recipe.outline,
                  [&](size_t variant, std::byte* weights) { pack(recipe.packings[variant], constants, weights); });
}

std::string encode(const Recipe& recipe) {
  std::string bytes;
  nlohmann::json::to_msgpack(recipe, bytes);
  return bytes;
}

Recipe decode_recipe(std::string_view bytes) { return nlohmann::json::from_msgpack(bytes); }

}  // namespace tenfold
