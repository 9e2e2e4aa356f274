// Telling whoever waits for a compile how far it is, and letting them stop it.
#pragma once

#include <chrono>
#include <string_view>

#include "driver/compile.h"

namespace tenfold {

class Progress {
 public:
  explicit Progress(const CompileOptions& options) : options_(options) {}
  /// Erases its line.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Throws what `CompileOptions::poll` does.
  void report(std::string_view activity);

 private:
  const CompileOptions& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool has_line_ = false;
};

}  // namespace tenfold
