// Any schedule is refused, or gives the interpreter's answer and stays within its buffers.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "driver/read_graph.h"
#include "graph/print.h"
#include "helpers/arrays.h"
#include "helpers/c_model.h"
#include "helpers/compiled.h"
#include "helpers/guarded_model.h"
#include "helpers/opencl.h"
#include "schedule/random_formulas.h"
#include "schedule/schedule.h"

namespace tenfold {
namespace {

/// Tries primitives at random. One that is refused must leave the schedule as it was.
class Arranger {
 public:
  Arranger(Random& random, Schedule& schedule, bool for_gpu) : random_(random), schedule_(schedule) {
    using A = Arranger;
    const Steps stages = {{"inline", &A::inline_stage},
                          {"cache_read", &A::cache_read},
                          {"cache_write", &A::cache_write},
                          {"rfactor", &A::rfactor},
                          {"nested rfactor", &A::rfactor_twice}};
    const Steps shapes = {{"split", &A::split}, {"split", &A::split}, {"fuse", &A::fuse}, {"reorder", &A::reorder}};
    const Steps kinds = {{"vectorize", &A::vectorize}, {"vectorize", &A::vectorize},  {"unroll", &A::unroll},
                         {"unroll", &A::unroll},       {"parallel", &A::parallel},    {"blocks", &A::blocks},
                         {"prefetch", &A::prefetch},   {"specialize", &A::specialize}};
    const Steps places = {{"compute_at", &A::compute_at},
                          {"compute_at", &A::compute_at},
                          {"epilogue", &A::epilogue},
                          {"layout", &A::layout}};
    const Steps bindings = {{"blocks of threads", &A::bind_blocks},
                            {"threads", &A::bind_threads},
                            {"threads", &A::bind_threads},
                            {"allreduce", &A::bind_reduction},
                            {"shared", &A::share}};
    if (random.one_in(4)) {
      try_some(joined(joined(joined(stages, shapes), joined(kinds, places)), for_gpu ? bindings : Steps()), 24);
      return;
    }
    for (const auto& [steps, most] : {std::pair(shapes, 2), {stages, 4}, {shapes, 8}}) try_some(steps, most);
    if (for_gpu) try_some(bindings, 16);
    for (const auto& [steps, most] : {std::pair(kinds, 8), {places, 6}}) try_some(steps, most);
  }

  std::vector<std::string> applied;
  std::string log;

 private:
  /// Each says what it did, or nothing if the stage gave it no occasion.
  using Steps = std::vector<std::pair<std::string, std::string (Arranger::*)(Stage&)>>;

  void try_some(const Steps& steps, int most) {
    for (int64_t count = random_.between(0, most); count > 0; --count) {
      const auto [name, step] = random_.pick(steps);
      Stage& stage = *random_.pick(schedule_.stages());
      try {
        const std::string details = (this->*step)(stage);
        if (details.empty()) continue;
        applied.push_back(name);
        log += fmt::format("{}: {} {}\n", stage.name, name, details);
      } catch (const InvalidModel& refusal) {
        log += fmt::format("    ({})\n", refusal.what());
      }
    }
  }

  Expr loop(const LoopNest& nest) { return nest.loops.empty() ? axis(2, "stranger") : random_.pick(nest.loops).axis; }
  /// The stage's own loops, or those of one of its variants.
  LoopNest& nest(Stage& stage) {
    return !stage.specializations.empty() && random_.one_in(2) ? stage.specializations.back().nest : stage;
  }
  Expr dimension() { return random_.pick(schedule_.graph().symbols()); }

  std::string split(Stage& stage) {
    LoopNest& loops = nest(stage);
    const Expr whole = loop(loops), factor = random_.one_in(6) ? dimension() / 2 : random_.pick({1, 2, 3, 4, 5, 8, 16});
    loops.split(whole, factor);
    return fmt::format("{} by {}", whole, factor);
  }

  std::string fuse(Stage& stage) {
    LoopNest& loops = nest(stage);
    if (loops.loops.size() < 2) return "";
    const int64_t place = random_.between(1, std::ssize(loops.loops) - 1);
    return to_string(loops.fuse(Expr(loops.loops[place - 1].axis), Expr(loops.loops[place].axis)));
  }

  std::string reorder(Stage& stage) {
    LoopNest& loops = nest(stage);
    Exprs order;
    for (size_t i = 0; i < loops.loops.size() + 1; ++i) add_unique(order, loop(loops));
    loops.reorder(order);
    return to_string(order);
  }

  /// Splits a loop that is too long.
  std::string make_static(Stage& stage, LoopNest& (LoopNest::*primitive)(const Expr&), int64_t longest) {
    LoopNest& loops = nest(stage);
    Expr chosen = loop(loops);
    if (chosen.extent()->high > longest) chosen = loops.split(chosen, random_.between(2, longest)).inner;
    (loops.*primitive)(chosen);
    return fmt::format("{} < {}", chosen, chosen.extent());
  }
  std::string vectorize(Stage& stage) { return make_static(stage, &LoopNest::vectorize, 16); }
  std::string unroll(Stage& stage) { return make_static(stage, &LoopNest::unroll, 3); }

  std::string mark(Stage& stage, LoopNest& (LoopNest::*primitive)(const Expr&)) {
    LoopNest& loops = nest(stage);
    const Expr chosen = loop(loops);
    (loops.*primitive)(chosen);
    return to_string(chosen);
  }
  std::string parallel(Stage& stage) { return mark(stage, &LoopNest::parallel); }
  std::string blocks(Stage& stage) { return mark(stage, &LoopNest::accumulate_in_blocks); }

  std::string bind(LoopNest& loops, Expr chosen, const std::string& level) {
    const std::string place = level + random_.pick({".x", ".y", ".z"});
    if (level == "thread" && (chosen.extent()->high > 8 || random_.one_in(3)))
      chosen = loops.split(chosen, random_.between(2, 8)).inner;
    loops.bind(chosen, place);
    return fmt::format("{} < {} to {}", chosen, chosen.extent(), place);
  }
  std::string bind_any(Stage& stage, const std::string& level) {
    LoopNest& loops = nest(stage);
    return stage.is_root() || level == "thread" ? bind(loops, loop(loops), level) : "";
  }
  std::string bind_blocks(Stage& stage) { return stage.is_output ? bind_any(stage, "block") : ""; }
  std::string bind_threads(Stage& stage) { return bind_any(stage, "thread"); }
  std::string bind_reduction(Stage& stage) {
    const auto reducing = filtered(stage.loops, [](const Loop& l) { return l.reduces; });
    return reducing.empty() ? "" : bind(stage, random_.pick(reducing).axis, "thread");
  }

  /// Has the block's threads compute a tile of an input together.
  std::string share(Stage& stage) {
    if (stage.inputs.empty() || stage.formula() == nullptr || stage.loops.empty() || !stage.specializations.empty())
      return "";
    const auto is_serial = [](const Loop& l) { return l.kind == LoopKind::Serial; };
    if (!std::ranges::all_of(stage.loops, is_serial)) return "";
    Exprs outer, inner;
    for (const Loop& whole : std::vector(stage.loops)) {
      const LoopNest::Parts parts = stage.split(whole.axis, random_.between(1, 4));
      outer.push_back(parts.outer);
      inner.push_back(parts.inner);
    }
    stage.reorder(joined(outer, inner)).bind(random_.pick(inner), "thread.x");
    const Tensor input = random_.pick(stage.inputs);
    Stage* tile = schedule_.producer(input);
    if (tile == nullptr || schedule_.readers(*tile).size() > 1) tile = &schedule_.cache_read(input, {&stage});
    schedule_.compute_at(*tile, stage, outer.back());
    return tile->name + ", " + bind_threads(*tile);
  }

  std::string prefetch(Stage& stage) {
    if (stage.inputs.empty()) return "";
    const Tensor source = random_.pick(stage.inputs);
    const Expr at = loop(stage);
    stage.prefetch({source.array(), at, {}, random_.between(1, 40)});
    return fmt::format("{} at {}", source.name(), at);
  }

  std::string specialize(Stage& stage) {
    const Expr size = dimension(), condition = random_.pick({size < 4, eq(size % 4, 0), size > 8});
    stage.specialize(condition);
    return to_string(condition);
  }

  std::string inline_stage(Stage& stage) { return schedule_.inline_stage(stage), "everywhere"; }
  std::string cache_write(Stage& stage) { return schedule_.cache_write(stage).name; }

  std::string cache_read(Stage& stage) {
    return stage.inputs.empty() ? "" : schedule_.cache_read(Tensor(random_.pick(stage.inputs)), {&stage}).name;
  }

  std::string rfactor(Stage& stage) {
    const auto reducing = filtered(stage.loops, [](const Loop& l) { return l.reduces; });
    if (reducing.empty()) return "";
    Expr chosen = random_.pick(reducing).axis;
    if (!random_.one_in(3)) {
      const auto [outer, inner] = stage.split(chosen, random_.between(2, 5));
      chosen = random_.pick({outer, inner});
    }
    schedule_.rfactor(stage, chosen);
    return fmt::format("{} < {}", chosen, chosen.extent());
  }

  std::string rfactor_twice(Stage& stage) {
    const std::string first = rfactor(stage);
    if (first.empty()) return "";
    const std::string second = rfactor(schedule_[Tensor(stage.formula()->values[0]->array)]);
    return second.empty() ? "" : first + ", then " + second;
  }

  std::string compute_at(Stage& stage) {
    if (schedule_.readers(stage).empty()) return "";
    Stage* consumer = &std::ranges::max(schedule_.readers(stage), {}, &Stage::order)->loop_owner();
    if (consumer->consumer != nullptr && random_.one_in(2)) consumer = consumer->consumer;
    const Expr at = random_.one_in(2) && !consumer->loops.empty() ? consumer->loops[0].axis : loop(*consumer);
    schedule_.compute_at(stage, *consumer, at);
    return fmt::format("{} of {}", at, consumer->name);
  }

  std::string epilogue(Stage& stage) {
    if (schedule_.producers(stage).empty()) return "";
    Stage& host = *random_.pick(schedule_.producers(stage));
    schedule_.epilogue(stage, host);
    return host.name;
  }

  std::string layout(Stage& stage) {
    const int rank = stage.outputs[0].rank();
    if (rank == 0) return "";
    std::vector<int> order = Layout::row_major(rank).order();
    std::swap(order.back(), order[random_.between(0, rank - 1)]);
    Layout layout = Layout::permuted(order);
    if (random_.one_in(3)) layout.dimensions.back().multiple = random_.between(2, 8);
    if (random_.one_in(3)) layout.dimensions.back().padding = random_.between(1, 3);
    if (random_.one_in(2))
      layout.cut_into_panels(random_.between(2, 8), static_cast<int>(random_.between(0, rank - 1)));
    if (random_.one_in(2)) {
      for (Layout::Margin& margin : layout.margins) margin = {random_.between(0, 3), random_.between(0, 3)};
      layout.fill = constant(stage.outputs[0].dtype(), 0);
    }
    stage.store_as(layout);
    return fmt::format("{}", order);
  }

  Random& random_;
  Schedule& schedule_;
};

using Runner = std::function<std::vector<HostArray>(const Feed&)>;

/// Counts how often each primitive was part of a schedule that ran.
std::map<std::string, int> check_schedules(int seeds, Runner (*prepare)(const Graph&, const CompileOptions&),
                                           bool on_gpu = false) {
  std::map<std::string, int> counts;
  for_each_seed(seeds, [&](Random& random) {
    const RandomGraph made = random_formulas(random);
    Schedule schedule(made.graph);
    const Arranger arranger(random, schedule, on_gpu);
    CompileOptions options{.target = on_gpu ? gpu_target() : random.pick(runnable_targets()), .schedule = &schedule};
    const Feed& fixed = random.pick({0, 1}) == 0 ? made.feeds[0] : made.feeds[1];
    const Ints& sizes = fixed.at("x0").shape;
    if (random.one_in(5)) options.dims = {{"n", sizes[0]}, {"m", sizes[1]}};
    const auto is_returnable = [](const Stage* stage) { return stage->name == "t1"; };
    if (random.one_in(8) && std::ranges::any_of(schedule.stages(), is_returnable)) options.outputs = {"t1"};
    const Graph wanted = with_outputs(made.graph, options.outputs);
    SCOPED_TRACE(fmt::format("on {}, with {} and {}\n{}{}{}", options.target, options.dims, options.outputs,
                             to_string(made.graph), arranger.log, to_string(schedule)));
    Runner runner;
    try {
      runner = prepare(made.graph, options);
    } catch (const InvalidModel& refusal) {
      // Some faults show only in the whole schedule. The message ends with what would work.
      EXPECT_NE(std::string_view(refusal.what()).find("; "), std::string::npos) << refusal.what();
      ++counts["refused"];
      return;
    } catch (const std::exception& error) {
      FAIL() << error.what();
    }
    for (const Feed& feed : options.dims.empty() ? made.feeds : std::vector{fixed}) {
      SCOPED_TRACE(fmt::format("for n, m = {}", feed.at("x0").shape));
      const auto expected = interpret(wanted, feed);
      std::vector<HostArray> actual;
      ASSERT_NO_THROW(actual = runner(feed));
      ASSERT_EQ(mapped(actual, [](const HostArray& a) { return a.shape; }),
                mapped(expected, [](const HostArray& a) { return a.shape; }));
      ASSERT_EQ(mapped(actual, numbers_of), mapped(expected, numbers_of));
    }
    for (const std::string& name : arranger.applied) ++counts[name];
    ++counts["ran"];
  });
  return counts;
}

TEST(RandomSchedules, StayWithinTheirBuffers) {
  auto counts = check_schedules(600, [](const Graph& graph, const CompileOptions& options) -> Runner {
    return std::bind_front(&GuardedModel::run, GuardedModel(graph, options));
  });
  if (HasFailure() || std::getenv("TENFOLD_TEST_SEED") != nullptr) return;
  EXPECT_GT(counts["ran"], 4 * counts["refused"]);
  for (const char* primitive :
       {"split", "fuse", "reorder", "vectorize", "unroll", "parallel", "blocks", "prefetch", "specialize", "inline",
        "cache_read", "cache_write", "rfactor", "nested rfactor", "compute_at", "epilogue", "layout"}) {
    EXPECT_GE(counts[primitive], 10) << primitive;
  }
}

Runner in_the_runtime(const Graph& graph, const CompileOptions& options) {
  return std::bind_front(run, compile(graph, options));
}

TEST(RandomSchedules, RunInTheRuntime) { check_schedules(100, in_the_runtime); }

TEST_F(OnOpenCL, RandomSchedulesRun) {
  auto counts = check_schedules(60, in_the_runtime, true);
  if (HasFailure() || std::getenv("TENFOLD_TEST_SEED") != nullptr) return;
  EXPECT_GT(counts["ran"], counts["refused"]);
  for (const char* primitive : {"blocks of threads", "threads", "allreduce", "shared"})
    EXPECT_GE(counts[primitive], 5) << primitive;
}

TEST(RandomSchedules, RunAsC) {
  check_schedules(10, [](const Graph& graph, const CompileOptions& options) -> Runner {
    return std::bind_front(&CModel::run, CModel(graph, c_compilers[graph.inputs.size() % 2], options));
  });
}

}  // namespace
}  // namespace tenfold
