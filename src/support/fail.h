// Throwing errors with formatted messages, and adding context to them on the way up.
#pragma once

#include <fmt/format.h>
#include <tenfold/error.h>

#include <string_view>
#include <utility>

namespace tenfold {

template <class Kind = InvalidModel, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

/// States an invariant of the compiler. A user's mistake is never reported this way.
inline void ensure(bool invariant, std::string_view what) {
  if (!invariant) fail<InternalError>("internal error: expected that {}", what);
}

/// Calls `body`. A Tenfold error that it throws keeps its kind and gains the prefix "context: ".
template <class Body>
auto in_context(std::string_view context, Body&& body) {
  try {
    return body();
  } catch (const InvalidModel& error) {
    fail<InvalidModel>("{}: {}", context, error.what());
  } catch (const Unsupported& error) {
    fail<Unsupported>("{}: {}", context, error.what());
  } catch (const InternalError& error) {
    fail<InternalError>("{}: {}", context, error.what());
  }
}

}  // namespace tenfold
