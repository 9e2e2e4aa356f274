#include "ops/contraction_order.h"

#include <bitset>
#include <limits>

namespace tenfold::ops {
namespace {

/// Has room for every letter and the axes of an ellipsis.
using LabelSet = std::bitset<128>;

/// Up to this many terms, all orders are tried: 2,700 of them. Beyond it, the cheapest product comes first.
constexpr size_t exhaustive_limit = 6;

struct Choice {
  std::pair<size_t, size_t> pair;
  double multiplications = std::numeric_limits<double>::infinity();
};

LabelSet as_set(const Labels& labels) {
  LabelSet set;
  for (const int label : labels) set.set(label);
  return set;
}

/// The terms that are left after multiplying two of them.
std::vector<LabelSet> after(const std::vector<LabelSet>& terms, size_t first, size_t second, LabelSet needed) {
  std::vector<LabelSet> rest;
  for (size_t t = 0; t < terms.size(); ++t) {
    if (t == first || t == second) continue;
    rest.push_back(terms[t]);
    needed |= terms[t];
  }
  rest.push_back((terms[first] | terms[second]) & needed);
  return rest;
}

Choice cheapest(const std::vector<LabelSet>& terms, const LabelSet& result, const std::vector<int64_t>& sizes) {
  if (terms.size() == 1) return {{}, 0};
  Choice best{{0, 1}};
  for (size_t second = 1; second < terms.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      double cost = 1;
      for (size_t label = 0; label < sizes.size(); ++label) {
        if (terms[first][label] || terms[second][label]) cost *= static_cast<double>(sizes[label]);
      }
      if (terms.size() <= exhaustive_limit && cost < best.multiplications) {
        cost += cheapest(after(terms, first, second, result), result, sizes).multiplications;
      }
      if (cost < best.multiplications) best = {{first, second}, cost};
    }
  }
  return best;
}

}  // namespace

std::pair<size_t, size_t> next_contraction(const std::vector<Labels>& terms, const Labels& result,
                                           const std::vector<int64_t>& sizes) {
  std::vector<LabelSet> sets;
  for (const Labels& labels : terms) sets.push_back(as_set(labels));
  return cheapest(sets, as_set(result), sizes).pair;
}

}  // namespace tenfold::ops
