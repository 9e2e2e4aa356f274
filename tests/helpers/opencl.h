// The suite of the tests that run OpenCL. `make gpu-tests` runs it, and `make test` leaves it out.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "driver/check.h"
#include "driver/compile.h"
#include "graph/formula.h"

namespace tenfold {

class OnOpenCL : public testing::Test {
 protected:
  void SetUp() override {
    const Tensor one = compute({}, [](const Index&) { return Expr(1.0F); });
    try {
      run(compile(Graph({}, {one}), {.target = "opencl"}), {});
    } catch (const Unsupported& absent) {
      if (std::getenv("CI") != nullptr) throw;
      GTEST_SKIP() << absent.what();
    }
  }
};

}  // namespace tenfold
