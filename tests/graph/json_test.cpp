#include "graph/json.h"

#include <gtest/gtest.h>

#include <regex>

#include "graph/base64.h"
#include "graph/print.h"
#include "helpers/every_kind.h"
#include "helpers/random_graph.h"
#include "support/lists.h"

namespace tenfold {
namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

template <class Kind = InvalidModel>
std::string refusal(const std::string& text) {
  return error_of<Kind>([&] { graph_from_json(text); });
}

TEST(GraphJson, RoundTripsBeforeAndAfterExpansion) {
  for (const Graph& graph : {every_kind(), expand(every_kind(), Target())}) {
    const Graph copy = graph_from_json(to_json(graph));
    EXPECT_EQ(to_json(copy), to_json(graph));
    EXPECT_EQ(to_string(copy), to_string(graph));
    EXPECT_EQ(mapped(interpret(copy, every_kind_feed()), numbers_of),
              mapped(interpret(graph, every_kind_feed()), numbers_of));
  }
}

TEST(GraphJson, ALibraryNodeMayMeasureADimension) {
  const Graph graph = measuring_inside();
  EXPECT_EQ(numbers_of(interpret(graph_from_json(to_json(graph)), {})[0]), (Numbers{-2, -4}));
}

TEST(GraphJson, RandomGraphsRoundTrip) {
  for_each_seed(200, [](Random& random) {
    const Graph made = random_graph(random, random.pick({Family::Any, Family::Images, Family::Sequences})).graph;
    for (const Graph& graph : {made, expand(made, Target())})
      EXPECT_EQ(to_json(graph_from_json(to_json(graph))), to_json(graph));
  });
}

TEST(GraphJson, KeepsEveryConstantExactly) {
  for (const Expr& value : {Expr(-0.0), Expr(0.1f), Expr(0.1), Expr(NAN), Expr(5e-324), lowest(DType::Float16),
                            highest(DType::UInt64), lowest(DType::Int64), boolean(true)}) {
    const Graph graph({}, {compute({}, [&](const Index&) { return value; })});
    EXPECT_EQ(graph_from_json(to_json(graph)).outputs[0].node().as<Compute>()->values[0], value) << to_string(value);
  }
}

TEST(GraphJson, WritesASharedExpressionOnce) {
  const Tensor x = placeholder({}, DType::Float32, "x");
  Expr e = x();
  for (int i = 0; i < 1000; ++i) e = e * e;
  EXPECT_LT(to_json({{x}, {compute({}, [&](const Index&) { return e; })}}).size(), 1000 * 80);
}

TEST(GraphJson, AcceptsAByteOrderMarkAndCarriageReturns) {
  const std::string text = to_json(every_kind());
  EXPECT_EQ(to_json(graph_from_json("\xEF\xBB\xBF" + std::regex_replace(text, std::regex("\n"), "\r\n"))), text);
}

TEST(GraphJson, SaysWhatIsWrong) {
  const std::string text = to_json(every_kind());
  EXPECT_EQ(refusal(""), "graph JSON: the text ends too early");
  EXPECT_EQ(refusal(text.substr(0, text.size() / 2)), "graph JSON: the text ends too early");
  EXPECT_EQ(refusal("{\n\n]"), "graph JSON: there is a syntax error in line 3");
  EXPECT_EQ(refusal("[]"), R"(graph JSON: this is not a Tenfold graph: it lacks "format": "tenfold-graph")");
  EXPECT_EQ(refusal<Unsupported>(replaced(text, R"("version":1)", R"("version":2)")),
            "graph JSON: version 2 is newer than 1, the last that this Tenfold reads");
  EXPECT_EQ(refusal(replaced(text, R"("dtype":"float32")", R"("dtype":"real")")),
            R"(graph JSON: node 0: dtype: expected an element type, but found "real")");
  EXPECT_EQ(refusal(replaced(text, R"("shape":[3])", R"("shape":[4])")),
            "graph JSON: node 4: 12 bytes don't fill float32[4]");
  EXPECT_EQ(refusal<Unsupported>(replaced(text, "scaled_prefix", "unheard_of")),
            R"(graph JSON: node 8: there is no operator "unheard_of"; define it before reading the graph)");
}

TEST(GraphJson, ADamagedValueIsReadOrRefusedInOneLine) {
  const std::string text = to_json(expand(every_kind(), Target()));
  const std::regex value(R"("[\w.-]*"|-?\d+|\[[^\[\]{}]*\])");
  const std::vector<std::smatch> places(std::sregex_iterator(text.begin(), text.end(), value), {});
  for_each_seed(2000, [&](Random& random) {
    const std::smatch place = random.pick(places);
    const std::string other = random.one_in(2)
                                  ? random.pick(places).str()
                                  : fmt::format("\"{}{}\"", random.pick({'e', 't'}), random.between(0, 40));
    const std::string damaged = std::string(text).replace(
        place.position(), place.length(), random.pick<std::string>({other, other, other, "null", "[]", "-1"}));
    const std::string message = error_of<Error>([&] { to_string(graph_from_json(damaged)); });
    EXPECT_EQ(message.find('\n'), std::string::npos);
    EXPECT_EQ(message.find("internal"), std::string::npos) << message;
  });
}

TEST(Base64, MatchesTheExamplesOfItsStandard) {
  const std::string_view plain = "foobar", encoded[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
  for (size_t length = 0; length <= plain.size(); ++length) {
    const auto bytes = std::as_bytes(std::span(plain.data(), length));
    EXPECT_EQ(to_base64(bytes), encoded[length]);
    EXPECT_EQ(from_base64(encoded[length]), std::vector(bytes.begin(), bytes.end()));
  }
  for (const char* bad : {"Zg", "Z===", "Zm 8", "=Zg="}) EXPECT_FALSE(from_base64(bad)) << bad;
}

}  // namespace
}  // namespace tenfold
