// A KV cache through the C API and its C++ wrapper. tests/python/test_kv_cache.py has whole decoders.
#include <gtest/gtest.h>
#include <tenfold/model.h>

#include <array>
#include <atomic>
#include <thread>

#include "driver/compile.h"
#include "graph/formula.h"
#include "ops/linear_algebra.h"
#include "ops/shape.h"
#include "runtime/error_of.h"

namespace tenfold {
namespace {

using Floats = std::vector<float>;

/// Each new row, of two numbers, times every row so far.
Model scoring() {
  const Tensor past = placeholder({dim("past"), 2}, DType::Float32, "past");
  const Tensor fresh = placeholder({dim("tokens"), 2}, DType::Float32, "fresh");
  const Tensor present = ops::concatenate({past, fresh});
  return compile(Graph({past, fresh}, {present, ops::matmul(fresh, ops::transpose(present))}), {.kv_cache = true});
}

std::vector<Model::Input> rows(const Floats& values) {
  return {{"", values.data(), TENFOLD_FLOAT32, {std::ssize(values) / 2, 2}}};
}
Floats floats_of(const Model::Output& output) { return {output.as<float>().begin(), output.as<float>().end()}; }
Floats step(Model::Cache& cache, const Floats& values) { return floats_of(cache.run(rows(values))[0]); }

TEST(KvCache, KeepsItsRowsAndItsModel) {
  Model::Cache cache = scoring().new_cache(3);
  EXPECT_STREQ(cache.model().cached()[0].name, "past");
  EXPECT_EQ(step(cache, {1, 2, 3, 4}), (Floats{5, 11, 11, 25}));
  Model::Cache fork = cache.copy();
  EXPECT_EQ(step(cache, {1, 0}), (Floats{1, 3, 1}));
  EXPECT_EQ(error_of<InvalidInput>([&] { step(cache, {1, 0}); }), "the cache would have 4 rows, but its capacity is 3");
  EXPECT_EQ(step(fork, {0, 1}), (Floats{2, 4, 1}));

  cache.set_capacity(1000);
  EXPECT_EQ(floats_of(cache.read(0)), (Floats{1, 2, 3, 4, 1, 0}));
  cache.write(rows({7, 8}));
  EXPECT_EQ(step(cache, {0, 2}), (Floats{16, 4}));
  cache.reset();
  EXPECT_EQ(cache.length(), 0);
  EXPECT_EQ(error_of<InvalidInput>([&] { cache.read(1); }), "the cache has no tensor 1, only 1");
}

TEST(KvCache, ReadsIntoTheCallersBuffer) {
  Model::Cache cache = scoring().new_cache();
  step(cache, {1, 2, 3, 4});
  std::array<float, 4> copy{};
  tenfold_output output{.buffer = copy.data(), .capacity = sizeof copy - 1};
  EXPECT_EQ(tenfold_cache_read(cache.handle(), 0, &output), TENFOLD_INVALID_INPUT);
  output.capacity = sizeof copy;
  EXPECT_EQ(tenfold_cache_read(cache.handle(), 0, &output), TENFOLD_OK);
  EXPECT_EQ(copy, (std::array<float, 4>{1, 2, 3, 4}));
}

TEST(KvCache, ThreadsThatShareOneAreServedOrRefused) {
  Model::Cache cache = scoring().new_cache();
  std::atomic<int> served = 0;
  const auto take_steps = [&] {
    for (int i = 0; i < 2000; ++i) {
      const std::string error = error_of<InvalidInput>([&] { step(cache, {1, 1}); });
      served += error == "no error" ? 1 : 0;
      EXPECT_TRUE(error == "no error" || error.starts_with("another call is using the cache")) << error;
    }
  };
  std::thread other(take_steps);
  take_steps();
  other.join();
  EXPECT_EQ(floats_of(cache.read(0)), Floats(size_t{2} * served, 1));
}

}  // namespace
}  // namespace tenfold
