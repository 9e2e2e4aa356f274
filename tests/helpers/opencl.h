// The suite of the tests that run OpenCL. `make gpu-tests` runs it, and `make test` leaves it out.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "driver/check.h"
#include "driver/compile.h"
#include "graph/formula.h"

namespace tenfold {

/// TENFOLD_TEST_GPU=cuda runs the same tests on a real GPU.
inline std::string gpu_target() {
  const char* name = std::getenv("TENFOLD_TEST_GPU");
  return name != nullptr ? name : "opencl";
}

class OnOpenCL : public testing::Test {
 protected:
  void SetUp() override {
    const Tensor one = compute({}, [](const Index&) { return Expr(1.0F); });
    try {
      run(compile(Graph({}, {one}), {.target = gpu_target()}), {});
    } catch (const Unsupported& absent) {
      if (std::getenv("CI") != nullptr) throw;
      GTEST_SKIP() << absent.what();
    }
  }
};

}  // namespace tenfold
