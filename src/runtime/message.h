// Building the runtime's one-line messages, with nothing but the standard library.
#pragma once

#include <tenfold/error.h>

#include <concepts>
#include <string>
#include <string_view>

namespace tenfold::runtime {

inline std::string_view as_text(std::string_view text) { return text; }
std::string as_text(std::integral auto number) { return std::to_string(number); }

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::string text;
  ((text += as_text(parts)), ...);
  return text;
}

/// Throws an error whose message is the texts and integers in `parts`.
template <class Kind, class... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... parts) {
  throw Kind(concatenate(parts...));
}

/// A name in quotes, kept on one line.
inline std::string quote(std::string_view name) {
  std::string text = "'";
  for (const char c : name) text += c == '\n' ? "\\n" : c == '\r' ? "\\r" : std::string(1, c);
  return text + "'";
}

/// What `describe` makes of each item, with commas between.
template <class Range, class Describe>
std::string list_of(const Range& items, Describe describe) {
  std::string text;
  for (const auto& item : items) text += concatenate(text.empty() ? "" : ", ", describe(item));
  return text;
}

template <class Range>
std::string list_of(const Range& items) {
  return list_of(items, [](const auto& item) { return item; });
}

/// Replaces each "{}" by the next of `values`, and a doubled brace by a single one.
inline std::string fill_in(std::string_view message, const int64_t* values) {
  std::string text;
  while (!message.empty()) {
    const bool is_value = message.starts_with("{}");
    text += is_value ? as_text(*values++) : std::string(1, message.front());
    message.remove_prefix(is_value || message.starts_with("{{") || message.starts_with("}}") ? 2 : 1);
  }
  return text;
}

}  // namespace tenfold::runtime
