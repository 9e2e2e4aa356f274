#include "driver/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

namespace tenfold {
namespace {

/// A shorter wait needs no explanation.
constexpr double quiet_seconds = 1;
constexpr const char* erase_line = "\r\x1b[K";

}  // namespace

Progress::~Progress() {
  if (has_line_) std::fputs(erase_line, stderr);
}

void Progress::report(std::string_view activity) {
  if (options_.poll) options_.poll();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (!options_.show_progress || seconds < quiet_seconds || isatty(STDERR_FILENO) == 0) return;
  std::fputs(fmt::format("{}tenfold: compiling for {:.0f} s: {}", erase_line, seconds, activity).c_str(), stderr);
  has_line_ = true;
}

}  // namespace tenfold
