// Compiled equals interpreted, on random graphs.
#include "helpers/random_graph.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "driver/compile.h"
#include "graph/print.h"
#include "helpers/arrays.h"
#include "helpers/c_model.h"
#include "helpers/compiled.h"
#include "helpers/guarded_model.h"
#include "helpers/opencl.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// Relative to the largest magnitude that went into a result, since that is what cancellation leaves the error of.
constexpr double tolerance = 2e-5;

struct Expected {
  std::vector<HostArray> outputs;
  std::vector<double> scales;
};

Expected interpreted(const Graph& graph, const Feed& feed) {
  std::unordered_map<const Node*, double> scales;
  const auto note_scale = [&](const Node& node, const std::vector<HostArray>& results) {
    double scale = 1;
    for (const Tensor& input : node.inputs) scale = std::max(scale, input.defined() ? scales[&input.node()] : 0);
    for (const double x : is_float(results[0].dtype) ? numbers_of(results[0]) : Numbers()) {
      if (std::isfinite(x)) scale = std::max(scale, std::abs(x));
    }
    scales[&node] = scale;
  };
  return {interpret(graph, feed, note_scale),
          mapped(graph.outputs, [&](const Tensor& t) { return scales[&t.node()]; })};
}

void expect_close(const HostArray& actual, const HostArray& expected, double scale) {
  ASSERT_EQ(actual.dtype, expected.dtype);
  ASSERT_EQ(actual.shape, expected.shape);
  const Numbers got = numbers_of(actual), wanted = numbers_of(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    ASSERT_TRUE(same || std::abs(got[i] - wanted[i]) <= tolerance * scale)
        << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
}

bool same_bits(const HostArray& a, const HostArray& b) {
  return a.shape == b.shape && (a.bytes() == 0 || std::memcmp(a.data.get(), b.data.get(), a.bytes()) == 0);
}

void check(const RandomGraph& made) {
  const auto expected = mapped(made.feeds, [&](const Feed& feed) { return interpreted(made.graph, feed); });
  const std::string path = fmt::format("{}random_graph_{}.tenfold", testing::TempDir(), getpid());
  for (const std::string& target : runnable_targets()) {
    compile_to_file(made.graph, path, {.target = target});
    const Model serial = Model::load(path, 1), parallel = Model::load(path, 2);
    std::filesystem::remove(path);
    for (size_t f = 0; f < made.feeds.size() && !testing::Test::HasFailure(); ++f) {
      const auto outputs = run(serial, made.feeds[f]);
      EXPECT_TRUE(std::ranges::equal(outputs, run(parallel, made.feeds[f]), same_bits)) << "threads change the result";
      for (size_t i = 0; i < outputs.size(); ++i) {
        SCOPED_TRACE(fmt::format("output{} on {}, for x0 of shape {}", i, target, made.feeds[f].at("x0").shape));
        expect_close(outputs[i], expected[f].outputs[i], expected[f].scales[i]);
      }
    }
  }
}

void check_family(Family family, int seeds) {
  for_each_seed(seeds, [&](Random& random) {
    const RandomGraph made = random_graph(random, family);
    SCOPED_TRACE("\n" + to_string(made.graph));
    try {
      check(made);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  });
}

TEST(RandomGraphs, OfAnyOperators) { check_family(Family::Any, 300); }
TEST(RandomGraphs, OnImages) { check_family(Family::Images, 120); }
TEST(RandomGraphs, OnSequences) { check_family(Family::Sequences, 120); }
TEST(RandomGraphs, Quantized) { check_family(Family::Quantized, 20); }

void check_guarded(const std::vector<Family>& families, int seeds) {
  for_each_seed(seeds, [&](Random& random) {
    const RandomGraph made = random_graph(random, random.pick(families));
    SCOPED_TRACE("\n" + to_string(made.graph));
    const GuardedModel model(made.graph, {.target = random.pick(runnable_targets())});
    for (const Feed& feed : made.feeds) {
      const auto [expected, scales] = interpreted(made.graph, feed);
      const auto actual = model.run(feed);
      for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i], scales[i]);
    }
  });
}

TEST_F(OnOpenCL, RandomGraphsRun) {
  for_each_seed(30, [](Random& random) {
    const RandomGraph made = random_graph(random, random.pick({Family::Any, Family::Images, Family::Sequences}));
    SCOPED_TRACE("\n" + to_string(made.graph));
    const Model model = compile(made.graph, {.target = gpu_target()});
    for (const Feed& feed : made.feeds) {
      const auto [expected, scales] = interpreted(made.graph, feed);
      const auto actual = run(model, feed);
      for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i], scales[i]);
    }
  });
}

TEST(RandomGraphs, StayWithinTheirBuffers) { check_guarded({Family::Any, Family::Images, Family::Sequences}, 150); }
TEST(RandomGraphs, QuantizedStayWithinTheirBuffers) { check_guarded({Family::Quantized}, 50); }

// It transposes a concatenation with vectors in which whole runs of lanes never load.
TEST(RandomGraphs, LanesThatNeverRunReadNothing) {
  Random random(272);
  const RandomGraph made = random_graph(random, Family::Images);
  for (const std::string& target : runnable_targets()) {
    const auto [expected, scales] = interpreted(made.graph, made.feeds[0]);
    expect_close(GuardedModel(made.graph, {.target = target}).run(made.feeds[0])[0], expected[0], scales[0]);
  }
}

TEST(RandomGraphs, AsC) {
  for_each_seed(10, [](Random& random) {
    const RandomGraph made = random_graph(random, random.pick({Family::Any, Family::Images, Family::Sequences}));
    SCOPED_TRACE("\n" + to_string(made.graph));
    const Model native = compile(made.graph);
    const CModel model(made.graph, random.pick(c_compilers));
    for (const Feed& feed : made.feeds) {
      const auto actual = model.run(feed), expected = run(native, feed);
      const std::vector<double> scales = interpreted(made.graph, feed).scales;
      for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i], scales[i]);
    }
  });
}

}  // namespace
}  // namespace tenfold
