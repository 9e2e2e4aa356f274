#include "onnx/dimensions.h"

#include <fmt/ranges.h>

#include <cctype>
#include <set>

#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// Some exporters write "?" or "-1" for every dynamic dimension, equal or not.
bool is_named(const DimensionProto& dimension) { return !contains(std::array<Text, 3>{"", "?", "-1"}, dimension.name); }

/// Whether a leading dimension is likely a batch: it says so, or an exporter made its name up.
bool suggests_batch(Text name) {
  std::string letters;
  for (const unsigned char c : name) {
    if (std::isalpha(c)) letters.push_back(static_cast<char>(std::tolower(c)));
  }
  const auto mentions = [&](Text word) { return letters.find(word) != letters.npos; };
  const bool numbered = letters.size() == 1 && name.size() > 1;
  return numbered || contains(std::array<Text, 5>{"", "n", "b", "bs", "none"}, letters) ||
         std::ranges::any_of(std::array<Text, 4>{"batch", "unk", "dim", "dynamic"}, mentions);
}

int64_t typical_size(Text name, size_t axis, size_t rank) {
  if (axis == 0 && rank > 1 && suggests_batch(name)) return 1;
  return rank == 4 ? 256 : 128;  // The side of an image, and the length of a sequence.
}

}  // namespace

Dimensions::Dimensions(const std::vector<ValueProto>& inputs, const std::map<std::string, int64_t>& fixed) {
  std::set<std::string, std::less<>> taken;
  for (const ValueProto& input : inputs) {
    for (const DimensionProto& dimension : input.shape.value_or(std::vector<DimensionProto>()))
      taken.emplace(dimension.name);
  }
  const auto new_name = [&](const ValueProto& input, size_t axis) {
    std::string name = fmt::format("{}_dim{}", input.name, axis);
    while (!taken.insert(name).second) name += '_';
    return name;
  };

  std::map<std::string, Expr> symbols;
  for (const ValueProto& input : inputs) {
    if (!input.shape) continue;
    Shape& shape = shapes_[input.name] = {};
    for (const DimensionProto& dimension : *input.shape) {
      if (dimension.size >= 0) {
        shape.push_back(dimension.size);
        continue;
      }
      const std::string name = is_named(dimension) ? std::string(dimension.name) : new_name(input, shape.size());
      const int64_t typical = typical_size(dimension.name, shape.size(), input.shape->size());
      shape.push_back(
          symbols.try_emplace(name, fixed.contains(name) ? fixed.at(name) : dim(name, typical)).first->second);
    }
  }

  for (const auto& [name, size] : fixed) {
    if (size < 0) fail("the dimension '{}' cannot be {}", name, size);
    if (symbols.contains(name)) continue;
    const auto names = mapped(symbols, [](const auto& symbol) { return printable(symbol.first); });
    fail("no dimension is named '{}'; the dimensions are [{}]", name, fmt::join(names, ", "));
  }
}

}  // namespace tenfold::onnx
