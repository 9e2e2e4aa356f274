// Testing what an error says.
#pragma once

#include <string>

namespace tenfold {

/// The message of the `Kind` that `action` throws. Any other exception fails the test.
template <class Kind>
std::string error_of(auto action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace tenfold
