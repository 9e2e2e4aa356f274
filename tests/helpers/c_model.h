// A model that is emitted as C, built by a C compiler with all warnings as errors, and called.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "driver/check.h"
#include "driver/read_graph.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {

inline const std::vector<std::string> c_compilers = {"gcc", "clang-22"};

class CModel {
 public:
  CModel(const Graph& graph, const std::string& compiler, const CompileOptions& options = {})
      : graph_(with_outputs(graph, options.outputs)) {
    const std::string path = fmt::format("{}c_model_{}_{}", testing::TempDir(), getpid(), Array::next_serial());
    std::ofstream(path + ".c") << emit(graph, "c", options);
    const std::string command =
        fmt::format("{0} -std=c11 -O2 -Wall -Werror -shared -fPIC '{1}.c' -o '{1}' -lm", compiler, path);
    if (std::system(command.c_str()) != 0)
      fail<InternalError>("failed: {}", command);  // NOLINT(bugprone-command-processor)
    library_ = {dlopen(path.c_str(), RTLD_NOW), dlclose};
    std::filesystem::remove(path + ".c");
    std::filesystem::remove(path);
  }

  std::vector<HostArray> run(const Feed& feed) const {
    std::vector<CArray> inputs(graph_.inputs.size()), outputs(graph_.outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto given = feed.find(graph_.inputs[i].name());
      if (given == feed.end()) continue;
      inputs[i].data = const_cast<std::byte*>(given->second.data.get());
      std::ranges::copy(given->second.shape, inputs[i].shape);
    }
    char error[256] = "";
    const auto entry = reinterpret_cast<bool (*)(CArray*, CArray*, char*, size_t)>(dlsym(library_.get(), "model_run"));
    if (!entry(inputs.data(), outputs.data(), error, sizeof error)) throw InvalidInput(error);

    std::vector<HostArray> results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [data, shape] = outputs[i];
      results.push_back({graph_.outputs[i].dtype(), {shape, shape + graph_.outputs[i].rank()}, {data, std::free}});
    }
    return results;
  }

 private:
  struct CArray {
    std::byte* data;
    int64_t shape[32];
  };

  Graph graph_;
  std::shared_ptr<void> library_;
};

}  // namespace tenfold
