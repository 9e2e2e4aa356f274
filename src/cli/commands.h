// The subcommands of the `tenfold` program. Each prints its result, and throws an Error if it can't.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver/compile.h"
#include "onnx/import.h"

namespace tenfold::cli {

/// All that a command line can say. Each subcommand takes a part.
struct Options {
  std::string model;
  ImportOptions import;
  CompileOptions compile;
  std::string output;
  std::vector<std::string> inputs;       ///< Each is NAME=FILE.
  std::map<std::string, int64_t> sizes;  ///< Of the named dimensions of generated inputs.
  std::string form;
  double seconds = 1;
  std::optional<double> tolerance;
  bool profile = false;
  bool json = false;
};

void compile_command(const Options& options);
void run_command(const Options& options);
void bench_command(const Options& options);
void inspect_command(const Options& options);
void check_command(const Options& options);
void emit_command(const Options& options);

}  // namespace tenfold::cli
