#include "ops/einsum_equation.h"

#include <cctype>

#include "support/fail.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

constexpr std::string_view ellipsis = "...", arrow = "->";

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> terms(1);
  for (const char c : text) c == ',' ? void(terms.emplace_back()) : terms.back().push_back(c);
  return terms;
}

/// How many axes the ellipsis of `term` stands for.
int ellipsis_rank(std::string_view term, int rank) {
  const bool has_ellipsis = term.find(ellipsis) != term.npos;
  const int letters = static_cast<int>(term.size() - (has_ellipsis ? ellipsis.size() : 0));
  if (letters > rank || (!has_ellipsis && letters < rank)) fail("'{}' doesn't label an operand of rank {}", term, rank);
  return rank - letters;
}

/// The ellipsis has the first `widest` labels, and in this term it stands for the last `width` of them.
Labels read_term(std::string_view term, int width, int widest, std::string& names) {
  Labels labels;
  const size_t ellipsis_at = term.find(ellipsis);
  for (size_t at = 0; at < term.size(); ++at) {
    if (at == ellipsis_at) {
      for (int label = widest - width; label < widest; ++label) labels.push_back(label);
      at += ellipsis.size() - 1;
      continue;
    }
    if (!std::isalpha(static_cast<unsigned char>(term[at]))) fail("'{}' may hold only letters and one '...'", term);
    if (!contains(names, term[at])) names.push_back(term[at]);
    labels.push_back(position(names, term[at]));
  }
  return labels;
}

std::string implied_result(std::string operands) {
  std::ranges::sort(operands);
  std::string result(ellipsis);
  for (const char c : operands) {
    if (c != ',' && std::ranges::count(operands, c) == 1) result.push_back(c);
  }
  return result;
}

}  // namespace

EinsumEquation parse_einsum(std::string_view text, const std::vector<int>& ranks) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow_at = compact.find(arrow);
  const std::string left = compact.substr(0, arrow_at);
  const std::vector<std::string> terms = split_at_commas(left);
  if (terms.size() != ranks.size()) fail("'{}' has {} terms for {} operands", text, terms.size(), ranks.size());

  std::vector<int> widths;
  for (const std::string& term : terms) widths.push_back(ellipsis_rank(term, ranks[widths.size()]));
  const int widest = std::ranges::max(widths);

  EinsumEquation equation{{}, {}, std::string(widest, '.')};
  for (size_t t = 0; t < terms.size(); ++t)
    equation.operands.push_back(read_term(terms[t], widths[t], widest, equation.names));

  const size_t known = equation.names.size();
  const std::string right = arrow_at == compact.npos ? implied_result(left) : compact.substr(arrow_at + arrow.size());
  for (const int label : read_term(right, widest, widest, equation.names)) {
    if (label >= static_cast<int>(known)) fail("no operand of '{}' has the label '{}'", text, equation.names[label]);
    if (contains(equation.result, label))
      fail("the result of '{}' repeats the label '{}'", text, equation.names[label]);
    equation.result.push_back(label);
  }
  return equation;
}

}  // namespace tenfold::ops
