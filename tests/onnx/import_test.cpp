// What only C++ can see of an import: estimates, sources, shared memory and registered operators.
#include "onnx/import.h"

#include <gtest/gtest.h>

#include <protozero/pbf_writer.hpp>

#include "expr/index.h"
#include "graph/operator.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// A field of a protobuf message. The numbers in this file are those of onnx.proto.
std::string field(uint32_t number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_bytes(number, bytes);
  return message;
}

std::string field(uint32_t number, int64_t value) {
  std::string message;
  protozero::pbf_writer(message).add_int64(number, value);
  return message;
}

std::string float_input(const std::string& name, const std::vector<std::string>& dims) {
  std::string shape;
  for (const std::string& dimension : dims) shape += field(1, field(2, dimension));
  return field(11, field(1, name) + field(2, field(1, field(1, 1) + field(2, shape))));
}

std::string output(const std::string& name) { return field(12, field(1, name)); }

std::shared_ptr<const std::string> model_of(const std::string& graph) {
  return std::make_shared<const std::string>(field(1, 8) + field(7, graph) + field(8, field(2, 18)));
}

Graph import_model(const std::shared_ptr<const std::string>& model) {
  return import_onnx({model, reinterpret_cast<const std::byte*>(model->data())}, model->size());
}

TEST(Onnx, OnlyALeadingBatchIsEstimatedAsOne) {
  const Graph graph = import_model(model_of(float_input("a", {"batch_size", "sequence"}) +
                                            float_input("b", {"s77", ""}) + float_input("c", {"", "width"}) +
                                            float_input("d", {"edges", "k"}) + float_input("e", {"n"}) + output("a")));
  EXPECT_EQ(mapped(graph.symbols(), estimate), Ints({1, 128, 1, 128, 1, 128, 128, 128, 128}));
}

TEST(Onnx, WeightsAreNotCopied) {
  const auto model = model_of(field(5, field(1, 2) + field(2, 1) + field(8, "w") + field(9, "8 bytes!")) + output("w"));
  const Bytes data = import_model(model).outputs[0].node().as<Constant>()->data;
  EXPECT_EQ(static_cast<const void*>(data.get()), model->data() + model->find("8 bytes!"));
}

TEST(Onnx, ARegisteredOperatorServesItsDomain) {
  const std::string attribute = field(1, "times") + field(3, 3) + field(20, 2);
  const std::string node =
      field(1, "x") + field(2, "y") + field(3, "mine") + field(4, "Echo") + field(5, attribute) + field(7, "test.acme");
  const auto model = model_of(float_input("x", {"n"}) + field(1, node) + output("y"));
  define_operator({"test.acme::Echo", {{.expand = [](const Tensors& inputs, auto&&...) { return inputs; }}}});

  const Graph graph = import_model(model);
  const Node& made = graph.outputs[0].node();
  EXPECT_EQ(made.source, "node 'mine' (Echo)");
  EXPECT_EQ(made.as<Call>()->op->name, "test.acme::Echo");
  EXPECT_EQ(made.as<Call>()->attributes.get<int64_t>("times"), 3);
}

TEST(Onnx, ListsItsOperators) {
  const std::vector<std::string> types = supported_operators();
  EXPECT_TRUE(std::ranges::is_sorted(types));
  EXPECT_TRUE(contains(types, "Conv"));
}

}  // namespace
}  // namespace tenfold
