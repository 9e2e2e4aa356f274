// The runtime's side of the ABI, against a model that is written by hand.
#include "runtime/executor.h"

#include <gtest/gtest.h>
#include <tenfold/error.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <numeric>

#include "runtime/error_of.h"

namespace tenfold::runtime {
namespace {

const Signature signature = {
    {{"x", DType::Float32, {{-1, "n"}}}}, {{"y", DType::Float32, {{-1, "n"}}}}, {{"first"}, {"second"}}};

struct Operands {
  const float* from;
  float* to;
};

void third(abi::Call* call, const int64_t* arguments, int64_t begin, int64_t end, void* scratch) {
  const auto [from, to] = *reinterpret_cast<const Operands*>(arguments);
  volatile float& own = *static_cast<float*>(scratch);
  for (int64_t i = begin; i < end; ++i) {
    if (from[i] < 0) call->host->fail(call, "{{x}}[{}] is negative", &i);
    own = from[i] / 3;
    to[i] = own;
  }
}

/// y = x / 3 / 3, by way of the workspace.
void ninth(abi::Call* call) {
  const abi::Input& x = call->inputs[0];
  const int64_t n = x.shape[0];
  auto* y = static_cast<float*>(call->host->allocate_output(call, 0, x.shape));
  auto* between = static_cast<float*>(call->host->allocate(call, 4 * n));
  if (y == nullptr || between == nullptr) return;
  int64_t step = 0;
  for (const Operands operands : {Operands{static_cast<const float*>(x.data), between}, Operands{between, y}}) {
    const abi::Launch launch{third, reinterpret_cast<const int64_t*>(&operands), n, 4, n, 8 * n, step++};
    if (call->host->launch(call, &launch) != 0) return;
  }
}

tenfold_output run(Executor& executor, const std::vector<float>& x, tenfold_output y = {},
                   tenfold_step_cost* costs = nullptr) {
  const int64_t n = std::ssize(x);
  executor.run(std::array{tenfold_input{"x", x.data(), TENFOLD_FLOAT32, 1, &n}}, &y, costs);
  return y;
}

std::vector<float> take(const tenfold_output& y) {
  std::vector<float> values(static_cast<float*>(y.data), static_cast<float*>(y.data) + y.shape[0]);
  recycle_output(y.data);
  return values;
}

TEST(Executor, RunsAtEachSizeOnEachNumberOfThreads) {
  for (const int threads : {1, 3}) {
    Executor executor(signature, ninth, nullptr, threads);
    for (const int n : {5, 0, 1'000'003, 1}) {
      std::vector<float> x(n), expected(n);
      std::iota(x.begin(), x.end(), 0.0F);
      std::ranges::transform(x, expected.begin(), [](float value) { return value / 3 / 3; });
      EXPECT_TRUE(take(run(executor, x)) == expected) << n;
    }
  }
}

TEST(Executor, AFailureEndsOnlyItsCall) {
  Executor executor(signature, ninth, nullptr, 3);
  std::vector<float> x(100'000, 9);
  x[99'000] = -1;
  EXPECT_EQ(error_of<InvalidInput>([&] { run(executor, x); }), "{x}[99000] is negative");
  EXPECT_EQ(take(run(executor, {9})), std::vector<float>{1});
}

TEST(Executor, AStopCheckEndsALoop) {
  const abi::Entry endless = [](abi::Call* call) {
    const abi::Launch empty{};
    while (call->host->launch(call, &empty) == 0) {
    }
  };
  Executor looping(signature, endless, nullptr, 1), straight(signature, ninth, nullptr, 1);
  int patience = 3;
  const tenfold_stop_check outer =
      tenfold_set_stop_check({[](void* left) { return --*static_cast<int*>(left) <= 0; }, &patience});
  EXPECT_EQ(error_of<Error>([&] { run(looping, {}); }), "the call was stopped");
  EXPECT_EQ(take(run(straight, {9})), std::vector<float>{1});
  EXPECT_EQ(patience, 0);
  tenfold_set_stop_check(outer);
}

TEST(Executor, RefusesMemoryThatCannotExist) {
  Executor overflowing(signature, [](abi::Call* call) { call->host->allocate(call, INT64_MAX); }, nullptr, 1);
  EXPECT_THROW(run(overflowing, {}), InvalidInput);
  Executor greedy(signature, [](abi::Call* call) { call->host->allocate(call, int64_t{1} << 58); }, nullptr, 1);
  EXPECT_THROW(run(greedy, {}), Unsupported);
}

TEST(Executor, WritesToTheCallersBuffer) {
  Executor executor(signature, ninth, nullptr, 1);
  std::vector<float> y(2);
  EXPECT_EQ(run(executor, {9, 18}, {y.data(), 8}).data, y.data());
  EXPECT_EQ(y, (std::vector<float>{1, 2}));
  EXPECT_EQ(error_of<InvalidInput>([&] { run(executor, {1, 2, 3}, {y.data(), 8}); }),
            "output 'y' needs 12 bytes, but its buffer has 8");
}

TEST(Executor, ReusesAnOutputOnlyOnceItIsReleased) {
  Executor executor(signature, ninth, nullptr, 1);
  const tenfold_output first = run(executor, {9}), second = run(executor, {18});
  EXPECT_EQ(take(first), std::vector<float>{1});
  const tenfold_output later = run(executor, {27});
  EXPECT_EQ(later.data, first.data);
  EXPECT_EQ(take(second), std::vector<float>{2});
  EXPECT_EQ(take(later), std::vector<float>{3});
}

TEST(Executor, ProfilesEachStep) {
  Executor executor(signature, ninth, nullptr, 1);
  std::vector<tenfold_step_cost> costs(2, {1, 1, 1});
  take(run(executor, std::vector<float>(10), {}, costs.data()));
  for (const tenfold_step_cost& cost : costs) EXPECT_EQ(std::pair(cost.flops, cost.bytes), std::pair(10L, 80L));
}

TEST(Executor, IgnoresAndKeepsTheCallersRounding) {
  Executor executor(signature, ninth, nullptr, 1);
  const std::vector<float> usual = take(run(executor, {1}));
  std::fesetround(FE_DOWNWARD);
  const std::vector<float> downward = take(run(executor, {1}));
  volatile float quotient = 1;
  quotient = quotient / 3;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(downward, usual);
  EXPECT_LT(quotient, 1.0F / 3);
}

}  // namespace
}  // namespace tenfold::runtime
