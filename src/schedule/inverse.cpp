// Reads each coordinate as a mixed-radix number whose digits are parts of axes, guesses the inverse from that, and
// lets the simplifier prove the guess.
#include "schedule/inverse.h"

#include <algorithm>

#include "expr/index.h"
#include "expr/polynomial.h"
#include "expr/walk.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// `((axis + shift) / weight) % size`, which counts `stride` in its coordinate.
struct Digit {
  Expr axis, shift, weight, stride;
};

std::optional<Digit> as_digit(Expr atom, const Expr& stride, const Exprs& axes) {
  Expr weight = 1;
  if (atom.op() == Op::Mod) atom = Expr(atom.arg(0));
  if (atom.op() == Op::Div) std::tie(atom, weight) = std::pair(atom.arg(0), atom.arg(1));
  const int64_t shift = atom->is_index ? Polynomial(atom).constant() : 0;
  atom = atom - shift;
  if (!contains(axes, atom) || uses_any(stride, axes) || stride->low < 0) return std::nullopt;
  return Digit{atom, shift, weight, stride};
}

}  // namespace

std::optional<Inverse> invert(const Index& map, const Exprs& axes, const Exprs& targets) {
  Index guess(axes.size(), 0), shifts = guess;
  for (size_t d = 0; d < map.size(); ++d) {
    if (!map[d]->is_index || map[d]->has_load) return std::nullopt;
    std::vector<Digit> digits;
    Polynomial offset = map[d];
    for (const Polynomial whole = map[d]; const Term& term : whole.terms()) {
      const auto atom = std::ranges::find_if(term.factors, [&](const Expr& f) { return uses_any(f, axes); });
      if (atom == term.factors.end()) continue;
      const auto [stride, rest] = offset.split(Term{1, {*atom}});
      if (stride.terms().empty()) continue;
      const auto digit = as_digit(*atom, stride.expr(), axes);
      if (!digit) return std::nullopt;
      digits.push_back(*digit);
      offset = rest;
    }

    std::ranges::sort(digits, std::greater(),
                      [](const Digit& digit) { return std::pair(estimate(digit.stride), digit.stride->depth); });
    Expr left = targets[d] - offset.expr();
    for (const Digit& digit : digits) {
      Expr& coordinate = guess[position(axes, digit.axis)];
      coordinate = coordinate + left / digit.stride * digit.weight;
      shifts[position(axes, digit.axis)] = digit.shift;
      left = left % digit.stride;
    }
  }

  for (size_t i = 0; i < axes.size(); ++i) guess[i] = guess[i] - shifts[i];
  const Index round_trip = Rewriter(pair_up(targets, map))(guess);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!proven(eq(round_trip[i], axes[i]))) return std::nullopt;
  }
  Expr exists = in_bounds(guess, extents_of(axes));
  const Index back = Rewriter(pair_up(axes, guess))(map);
  for (size_t d = 0; d < map.size(); ++d) exists = exists & eq(back[d], targets[d]);
  return Inverse{guess, exists};
}

}  // namespace tenfold
