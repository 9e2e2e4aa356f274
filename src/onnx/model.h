// The parts of ONNX's protobuf messages that the importer needs. Text and tensor data are views into the file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/attributes.h"

namespace tenfold::onnx {

using Text = std::string_view;

struct TensorProto {
  Text name;
  int64_t type = 0;
  Ints dims;
  std::vector<Text> pieces;  ///< Runs of little-endian elements.
  Ints integers;             ///< Elements that were stored as varints; for 16-bit floats, their bits.
  bool is_external = false;
  std::map<Text, Text> external;
};

struct GraphProto;

/// An attribute of a node in a function, which stands for one of the function's own.
struct AttributeReference {
  Text name;
};

/// Holds nothing for a kind that no supported operator takes.
using AttributeProto =
    std::variant<std::monostate, int64_t, double, std::string, Ints, std::vector<double>, std::vector<std::string>,
                 TensorProto, std::shared_ptr<const GraphProto>, AttributeReference>;

struct NodeProto {
  Text name, type;
  Text domain;    ///< Empty for the default one.
  Text overload;  ///< Tells functions of one name apart.
  std::vector<Text> inputs, outputs;
  std::map<Text, AttributeProto> attributes;
};

struct DimensionProto {
  int64_t size = -1;
  Text name;
};

struct ValueProto {
  Text name;
  Text kind = "value without a type";  ///< "tensor", "map", ..., within any optional and sequence.
  bool is_optional = false, is_sequence = false;
  int64_t type = 0;
  std::optional<std::vector<DimensionProto>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueProto> inputs, outputs;
  bool has_sparse_initializers = false;
};

/// An operator that the model defines in terms of others.
struct FunctionProto {
  Text name, domain, overload;
  GraphProto graph;  ///< Its inputs and outputs have only names.
  std::map<Text, AttributeProto> defaults;
  std::map<Text, int64_t> opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  std::map<Text, int64_t> opsets;  ///< By domain.
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

/// `what` names the data in the message for one that is empty, truncated or not ONNX.
ModelProto read_model(Text data, std::string_view what);

/// What a model says about itself, which has no bearing on what it computes.
struct Metadata {
  Text producer, domain, description, graph_name, graph_description;
  int64_t version = 0;
  std::map<Text, Text> properties;
};
Metadata read_metadata(Text data, std::string_view what);

/// A name from a model, fit for a message of one line.
std::string printable(Text name);

}  // namespace tenfold::onnx
