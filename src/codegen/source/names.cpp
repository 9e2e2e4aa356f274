#include "codegen/source/names.h"

#include <fmt/format.h>

namespace tenfold::source {

std::string Identifiers::fresh(std::string_view hint) {
  constexpr size_t longest = 32;
  std::string base;
  for (char c : hint.substr(0, longest)) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
    const bool is_plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
    if (is_plain || (!base.empty() && base.back() != '_')) base += is_plain ? c : '_';
  }
  if (base.ends_with('_')) base.pop_back();
  if (base.empty() || base[0] <= '9') base.insert(0, "v");
  return fmt::format("{}_{}", base, counts_[base]++);
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\' || (c == '?' && literal.back() == '?')) literal += '\\';  // "??" starts a trigraph.
    literal += c >= ' ' && c <= '~' ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

}  // namespace tenfold::source
