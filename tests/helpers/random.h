// Seeded choices for property tests. TENFOLD_TEST_SCALE=20 runs twenty times as many seeds, and TENFOLD_TEST_SEED=7
// runs that one alone.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

namespace tenfold {

/// Gives the same choices with every standard library, which the standard's distributions do not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(bits() % (high - low + 1)); }
  double real(double low, double high) { return low + (high - low) * (static_cast<double>(bits() >> 11) * 0x1p-53); }
  bool one_in(int64_t n) { return between(1, n) == 1; }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

 private:
  std::mt19937_64 engine_;
};

/// Calls `property(random)` for each seed, until one fails.
template <class Property>
void for_each_seed(int64_t count, Property property) {
  const char *only = std::getenv("TENFOLD_TEST_SEED"), *scale = std::getenv("TENFOLD_TEST_SCALE");
  const int64_t first = only ? std::atoll(only) : 0, end = only ? first + 1 : count * (scale ? std::atoll(scale) : 1);
  for (int64_t seed = first; seed < end && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("TENFOLD_TEST_SEED=" + std::to_string(seed));
    Random random(seed);
    try {
      property(random);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "threw: " << error.what();
    }
  }
}

}  // namespace tenfold
