// An illegal schedule is refused with the reason, and with what would work.
#include <gtest/gtest.h>

#include "driver/check.h"
#include "graph/formula.h"
#include "graph/operator.h"
#include "helpers/arrays.h"
#include "ops/elementwise.h"
#include "schedule/schedule.h"

namespace tenfold {
namespace {

class IllegalSchedule : public testing::Test {
 protected:
  void expect_refusal(const std::function<void(Schedule&)>& arrange, std::string_view reason, std::string_view remedy) {
    const std::string message = error_of<InvalidModel>([&] {
      Schedule s(graph);
      arrange(s);
      compile(graph, {.schedule = &s});
    });
    EXPECT_NE(message.find(reason), std::string::npos) << message;
    EXPECT_NE(message.find(remedy, message.find(reason)), std::string::npos) << message;
  }

  const Expr n = dim("n");
  const Expr i = axis(n, "i"), j = axis(8, "j"), k = reduce_axis(n, "k"), r = reduce_axis(i + 1, "r");
  const Tensor x = placeholder({n, n}, DType::Float32, "x");
  const Tensor twice = compute({n, n}, [&](const Index& at) { return x(at) * 2; }, "twice");
  const Reducer add = sum(x(i, k), {k}).reducer;
  const Tensor total = compute(Compute{{i, j}, {twice(i, k)}, add, {k}}, "total")[0];
  const Tensor ragged = compute(Compute{{i}, {twice(i, r)}, add, {r}}, "ragged")[0];
  const Tensor pairs = compute({n}, [&](const Index& at) { return total(at[0], 0) + total(at[0], 1); }, "pairs");
  const Tensor library = ops::abs(pairs);
  const Tensor updated = scatter(
      x, {n, n}, [&](const Index& at) { return Update{{0, 0}, x(at)}; },
      [](const Expr&, const Expr& next) { return next; }, "updated");
  const Graph graph{{x}, {library, ragged, updated}};
};

TEST_F(IllegalSchedule, OfLoops) {
  expect_refusal([&](Schedule& s) { s[total].split(k, 0); }, "cannot split 'k'", "use a positive integer");
  expect_refusal([&](Schedule& s) { s[total].split(k, i); }, "cannot split 'k'", "an expression in dimensions");
  expect_refusal([&](Schedule& s) { s[total].split(r, 2); }, "'r' is not a loop of stage 'total'", "'i', 'j', 'k'");
  expect_refusal([&](Schedule& s) { s[total].fuse(j, i); }, "directly inside", "reorder them");
  expect_refusal([&](Schedule& s) { s[total].fuse(j, k); }, "one is a reduction axis", "fuse two of a kind");
  expect_refusal([&](Schedule& s) { s[total].reorder({i, i}); }, "named twice", "name each once");
  expect_refusal([&](Schedule& s) { s[total].parallel(k); }, "a reduction axis",
                 "rfactor it first, or choose 'i', 'j'");
  expect_refusal([&](Schedule& s) { s[total].vectorize(i); }, "is not a constant", "split it, and vectorize the inner");
  expect_refusal([&](Schedule& s) { s[total].unroll(k); }, "is not a constant", "split it, and unroll the inner");
  expect_refusal([&](Schedule& s) { s[total].unroll(j).vectorize(j); }, "already unrolled", "split it first");
  expect_refusal([&](Schedule& s) { s[total].vectorize(j).vectorize(s[total].split(i, 4).inner); }, "one vector loop",
                 "unroll one");
  expect_refusal([&](Schedule& s) { s[total].specialize(i < 3); }, "cannot specialize", "a condition on dimensions");
  expect_refusal([&](Schedule& s) { s[total].prefetch({x.array(), i, k}); }, "outside it", "prefetch at 'k' or within");
  expect_refusal([&](Schedule& s) { s[ragged].reorder({r, i}); }, "depends on a loop that is inside it",
                 "move that loop out");
}

TEST_F(IllegalSchedule, OfScatters) {
  const auto axes = [&](Schedule& s) { return s[updated].axes(); };
  expect_refusal([&](Schedule& s) { s[updated].parallel(axes(s)[0]); }, "in parallel", "updates apply in order");
  expect_refusal([&](Schedule& s) { s[updated].vectorize(axes(s)[1]); }, "updates apply in order", "unroll it");
  expect_refusal([&](Schedule& s) { s[updated].reorder({axes(s)[1], axes(s)[0]}); }, "apply in order",
                 "must keep theirs");
  expect_refusal([&](Schedule& s) { s.cache_write(s[updated]); }, "not a formula", "only its own loops");
}

TEST_F(IllegalSchedule, OfStages) {
  expect_refusal([&](Schedule& s) { s[library]; }, "a library node", "expand the graph");
  expect_refusal([&](Schedule& s) { s[x]; }, "has no stage", "an input");
  expect_refusal([&](Schedule& s) { s.inline_stage(s[total]); }, "it is a reduction", "compute it at a loop");
  expect_refusal([&](Schedule& s) { s.inline_stage(s[ragged]); }, "is an output", "schedule its loops");
  expect_refusal([&](Schedule& s) { s.inline_stage(s[pairs]); }, "a library node reads it", "expand the graph");
  expect_refusal([&](Schedule& s) { s.rfactor(s[total], i); }, "not a reduction axis", "choose 'k'");
  expect_refusal([&](Schedule& s) { s.rfactor(s[ragged], r); }, "its extent varies", "rfactor the inner part");
  expect_refusal([&](Schedule& s) { s.cache_read(x, {&s[total]}); }, "does not read it", "it reads 'twice'");
  expect_refusal([&](Schedule& s) { s[ragged].store_as(Layout::row_major(1)); }, "row-major", "use cache_write");
  expect_refusal([&](Schedule& s) { s[total].store_as(Layout::permuted({0, 0})); }, "stage 'total'", "exactly once");
}

TEST_F(IllegalSchedule, OfPlaces) {
  expect_refusal([&](Schedule& s) { s.compute_at(s[twice], s[total], i); }, "'ragged' reads it from outside",
                 "around all readers");
  expect_refusal([&](Schedule& s) { s.compute_at(s[ragged], s[total], i); }, "must be stored", "use cache_write");
  expect_refusal([&](Schedule& s) { s.compute_at(s[total], s[total], i); }, "inside itself", "a loop of a reader");
  expect_refusal([&](Schedule& s) { s.epilogue(s[pairs], s[total]); }, "exactly one element", "use compute_at");
  expect_refusal([&](Schedule& s) { s.compute_at(s.cache_write(s[total]), s[total], j), s[total].vectorize(j); },
                 "within a vector loop", "an outer loop");
  expect_refusal(
      [&](Schedule& s) {
        s.compute_at(s.cache_write(s[total]), s[total], j);
        s[total].specialize(n < 4).vectorize(j);
      },
      "within a vector loop", "an outer loop");
  const Schedule other(Graph({x}, {twice}));
  EXPECT_EQ(error_of<InvalidModel>([&] { compile(graph, {.schedule = &other}); }),
            "the schedule was made for another graph");
}

TEST(HandSchedule, SurvivesADimensionThatResolvesASelect) {
  const Tensor x = placeholder({dim("n")}, DType::Float32, "x");
  const Tensor y = compute(x.shape(), [&](const Index& i) { return select(i[0] < 2, x(i), 0.0f); });
  const Graph graph({x}, {y});
  Schedule s(graph);
  s[y].split(s[y].axes()[0], 4);
  const Model model = compile(graph, {.dims = {{"n", 2}}, .schedule = &s});
  EXPECT_EQ(numbers_of(run(model, {{"x", array_of(DType::Float32, {2}, {3, 4})}})[0]), (Numbers{3, 4}));
}

TEST(HandSchedule, ReachesTheCodeThroughEveryUseOfItsOperator) {
  const auto formula = [](const Tensors& in, const Attributes&, const Target*) {
    const Tensor half = compute(in[0].shape(), [&](const Index& i) { return in[0](i) / 2; }, "half");
    return Tensors{
        compute(half.shape(), [&](const Index& i) { return half(i) + half.padded({i[0] + 1}, 0.0f); }, "blur")};
  };
  const auto pin = [](const Tensors& inputs, const Tensors& results) {
    return with_schedule(inputs, results, [&](Schedule& s) {
      Stage& blur = s[results[0]];
      s.compute_at(*s.producers(blur)[0], blur, blur.split(blur.axes()[0], 7).outer);
    });
  };
  const OperatorRef blur = define_operator({"blur_by_hand", {{"default", formula}}, {{pin}}});
  const Tensor x = placeholder({dim("n")}, DType::Float32, "x");
  const Graph graph({x}, call(blur, call(blur, {x})));
  const std::string text = emit(graph, "schedule");
  for (const char* part : {"at i0.o of #1", "at i0.o of #3", "i0.i < 7"})
    EXPECT_NE(text.find(part), std::string::npos) << text;
  Random random(0);
  EXPECT_FALSE(check(graph, {{"x", random_array(random, DType::Float32, {30})}}));
}

}  // namespace
}  // namespace tenfold
