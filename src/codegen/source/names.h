// Names and text in generated source. Both come from users, so neither may ever act as code.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace tenfold::source {

/// Each identifier is in lower case and ends in "_" and a number, as no keyword, macro or helper of any dialect does.
class Identifiers {
 public:
  /// One that resembles `hint` and differs from all earlier ones.
  std::string fresh(std::string_view hint);

 private:
  std::unordered_map<std::string, int> counts_;
};

/// A string literal of printable ASCII. It is also safe at the end of a line comment.
std::string string_literal(std::string_view text);

}  // namespace tenfold::source
