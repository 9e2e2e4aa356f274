#include "ops/fast_algorithms.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/graph.h"
#include "graph/host_array.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

/// The magnitudes of some elements from all over one of the array's `rows`.
std::vector<double> sample_of(const HostArray& array, int64_t row, int64_t rows) {
  constexpr int64_t most = 128, prime = 1000003;  // Steps of a prime meet all taps of a filter.
  const int64_t length = array.size() / rows;
  std::vector<double> sample;
  for (int64_t i = 0; i < std::min(length, most); ++i) {
    const Scalar value = array.at(row * length + i * prime % length);
    sample.push_back(std::abs(evaluate(Op::Cast, DType::Float64, {&value, 1}).real));
  }
  return sample;
}

bool is_trained(const std::vector<double>& sample, bool are_codes) {
  // Products of so few bits with small integers are exact, and so are their sums.
  constexpr int exact_bits = 10;
  constexpr size_t few_values = 16;
  const double unit = std::exp2(std::logb(std::ranges::max(sample)) - exact_bits);
  const auto is_short = [&](double value) { return std::fmod(value, unit) == 0; };
  return 3 * std::ranges::count(sample, 0.0) < std::ssize(sample) &&
         std::set(sample.begin(), sample.end()).size() > std::min(few_values, sample.size() / 2) &&
         (are_codes || !std::ranges::all_of(sample, is_short));
}

bool is_trained(const HostArray& array, int64_t rows, bool are_codes) {
  std::vector<std::vector<double>> samples;
  double largest = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (const double value : samples.emplace_back(sample_of(array, row, rows))) {
      if (!std::isfinite(value)) return false;
      largest = std::max(largest, value);
    }
  }
  // Training leaves some filters dead.
  const auto is_dead = [&](const std::vector<double>& sample) { return std::ranges::max(sample) < 0x1p-24 * largest; };
  return largest > 0 &&
         std::ranges::all_of(samples, [&](const auto& s) { return is_dead(s) || is_trained(s, are_codes); });
}

}  // namespace

bool looks_trained(const Tensor& weights) {
  // They may be stored ones that are scaled, converted or masked. Each constant of their size must pass.
  Tensors stored;
  bool is_dequantized = false;
  for (const Node* node : nodes_between({}, {weights})) {
    if (node->as<Placeholder>()) return false;
    if (const Call* call = node->as<Call>()) is_dequantized |= call->op->name == "dequantize";
    if (node->as<Constant>() && node->output().size() == weights.size()) stored.push_back(node->output());
  }
  const auto passes = [&](const Tensor& constant) {
    return !is_storage(constant.dtype()) &&
           is_trained(HostArray::of_constant(constant), weights.dim(0)->integer, is_dequantized);
  };
  return !stored.empty() && !weights.size().is(0) && std::ranges::all_of(stored, passes);
}

Expr dwarfs(const Expr& largest, const Expr& own) { return largest * 0x1p-8 > own; }

}  // namespace tenfold::ops
