// The compiler's front door: from a graph to a model that runs, or to any of the forms on the way.
#pragma once

#include <tenfold/model.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tenfold {

class Schedule;

struct CompileOptions {
  std::string target = "host";                    ///< Or a GPU's, or LLVM CPU names between commas.
  int threads = 0;                                ///< How much of the pool the model uses; 0 for all.
  std::map<std::string, int64_t> dims;            ///< Dimensions to fix.
  std::map<std::string, std::string> expansions;  ///< From an operator's name to the expansion to use.
  const Schedule* schedule = nullptr;             ///< A hand schedule for some of the graph's stages.
  std::string dump_dir;                           ///< Where to write the program after each pass.
  std::vector<std::string> outputs;               ///< Names of tensors to return after the graph's own outputs.
  bool show_progress = false;                     ///< On standard error, if that is a terminal and the wait is long.
  std::function<void()> poll;                     ///< Called often on this thread. What it throws stops the compile.
  int device = 0;                                 ///< Which GPU the model uses.
  std::vector<std::string> package_folders;       ///< Python's, where NVIDIA's wheel of NVRTC may be.
  bool kv_cache = false;                          ///< Keep pasts and presents in a `Model::Cache`, not in arguments.
};

Model compile(const Graph& graph, const CompileOptions& options = {});

/// Writes the artifact without loading it, so the target need not be this machine.
void compile_to_file(const Graph& graph, const std::string& path, const CompileOptions& options = {});

/// The graph as text in one of the `emitted_forms`, such as "graph", "loops", "c" or "asm".
std::string emit(const Graph& graph, std::string_view form, const CompileOptions& options = {});
std::vector<std::string> emitted_forms();

}  // namespace tenfold
