// An artifact without its weights, and how to make those from the model's constants.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver/artifact.h"
#include "lower/lower.h"

namespace tenfold {

/// A model's constants by number, which is the same in every process.
class Constants {
 public:
  void add(Bytes data, size_t size);
  /// Adds it if it is new.
  size_t number_of(const Bytes& data, size_t size);

  const std::byte* operator[](size_t number) const { return list_.at(number).get(); }
  size_t size() const { return list_.size(); }

 private:
  std::vector<Bytes> list_;
  std::map<std::pair<const std::byte*, size_t>, size_t> numbers_;
};

/// How one variant's weights follow from the constants.
struct Packing {
  struct Copy {
    size_t constant = 0;
    int64_t offset = 0, size = 0;
  };

  std::vector<Copy> copies;
  std::string folding;           ///< An artifact for this machine that computes the rest, if there is any.
  std::vector<size_t> inputs;    ///< The constants that it takes.
  std::vector<int64_t> outputs;  ///< Where its results belong.
};

Packing packing_of(const Lowered& lowered, Constants& constants);
void pack(const Packing& packing, const Constants& constants, std::byte* weights);

struct Recipe {
  Outline outline;
  std::vector<Packing> packings;  ///< For each variant.
};

Artifact follow(const Recipe& recipe, const Constants& constants);

std::string encode(const Recipe& recipe);
Recipe decode_recipe(std::string_view bytes);

}  // namespace tenfold
