#include "onnx/model.h"

#include <protozero/pbf_reader.hpp>

namespace tenfold::onnx {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

/// One field of a message. Reading it as the wrong wire type is an error, where protozero would assert.
class Field {
 public:
  explicit Field(Text message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, whether or not this one was read.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  uint32_t number() const { return reader_.tag(); }

  int64_t integer() { return as(pbf_wire_type::varint).get_int64(); }
  double real() { return as(pbf_wire_type::fixed32).get_float(); }
  Text text() {
    const protozero::data_view view = as(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated field holds one value, or many that are packed.

  void append_to(Ints& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t value : as(pbf_wire_type::length_delimited).get_packed_int64()) list.push_back(value);
  }
  void append_to(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(real());
    for (const float value : as(pbf_wire_type::length_delimited).get_packed_float()) list.push_back(value);
  }
  /// The bytes of a repeated float or double field.
  Text fixed_width(pbf_wire_type single) {
    if (is_packed()) return text();
    const char* start = reader_.data().data();
    as(single).skip();
    return {start, reader_.data().data()};
  }

 private:
  bool is_packed() const { return reader_.wire_type() == pbf_wire_type::length_delimited; }

  pbf_reader& as(pbf_wire_type expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  pbf_reader reader_;
  bool unread_ = false;
};

// The field numbers below are those of onnx.proto.

Text domain_named(Text name) { return name == "ai.onnx" ? "" : name; }

std::pair<Text, Text> read_entry(Text message) {
  std::pair<Text, Text> entry;
  for (Field f(message); f.next();) {
    if (f.number() == 1) entry.first = f.text();
    if (f.number() == 2) entry.second = f.text();
  }
  return entry;
}

TensorProto read_tensor(Text message) {
  TensorProto tensor;
  for (Field f(message); f.next();) {
    switch (f.number()) {
      case 1: f.append_to(tensor.dims); break;
      case 2: tensor.type = f.integer(); break;
      case 4: tensor.pieces.push_back(f.fixed_width(pbf_wire_type::fixed32)); break;
      case 5:
      case 7:
      case 11: f.append_to(tensor.integers); break;
      case 8: tensor.name = f.text(); break;
      case 9: tensor.pieces.push_back(f.text()); break;
      case 10: tensor.pieces.push_back(f.fixed_width(pbf_wire_type::fixed64)); break;
      case 13: tensor.external.insert(read_entry(f.text())); break;
      case 14: tensor.is_external = f.integer() == 1; break;
    }
  }
  return tensor;
}

GraphProto read_graph(Text message, int depth);

/// `depth` counts the graphs around it.
std::pair<Text, AttributeProto> read_attribute(Text message, int depth) {
  Text name, text, tensor, graph, reference;
  std::vector<std::string> texts;
  int64_t kind = 0, integer = 0;
  double real = 0;
  Ints integers;
  std::vector<double> reals;
  for (Field f(message); f.next();) {
    switch (f.number()) {
      case 1: name = f.text(); break;
      case 2: real = f.real(); break;
      case 3: integer = f.integer(); break;
      case 4: text = f.text(); break;
      case 5: tensor = f.text(); break;
      case 6: graph = f.text(); break;
      case 7: f.append_to(reals); break;
      case 8: f.append_to(integers); break;
      case 9: texts.emplace_back(f.text()); break;
      case 20: kind = f.integer(); break;
      case 21: reference = f.text(); break;
    }
  }
  if (!reference.empty()) return {name, AttributeReference{reference}};
  switch (kind) {
    case 1: return {name, real};
    case 2: return {name, integer};
    case 3: return {name, std::string(text)};
    case 4: return {name, read_tensor(tensor)};
    case 5: return {name, std::make_shared<const GraphProto>(read_graph(graph, depth + 1))};
    case 6: return {name, std::move(reals)};
    case 7: return {name, std::move(integers)};
    case 8: return {name, std::move(texts)};
    default: return {name, {}};
  }
}

NodeProto read_node(Text message, int depth) {
  NodeProto node;
  for (Field f(message); f.next();) {
    switch (f.number()) {
      case 1: node.inputs.push_back(f.text()); break;
      case 2: node.outputs.push_back(f.text()); break;
      case 3: node.name = f.text(); break;
      case 4: node.type = f.text(); break;
      case 5: node.attributes.insert(read_attribute(f.text(), depth)); break;
      case 7: node.domain = domain_named(f.text()); break;
      case 8: node.overload = f.text(); break;
    }
  }
  return node;
}

std::vector<DimensionProto> read_shape(Text message) {
  std::vector<DimensionProto> shape;
  for (Field dimension(message); dimension.next();) {
    if (dimension.number() != 1) continue;
    shape.emplace_back();
    for (Field f(dimension.text()); f.next();) {
      if (f.number() == 1) shape.back().size = f.integer();
      if (f.number() == 2) shape.back().name = f.text();
    }
  }
  return shape;
}

void read_type(Text message, ValueProto& value) {
  static const std::map<uint32_t, Text> kinds = {{1, "tensor"},        {4, "nested sequence"},
                                                 {5, "map"},           {7, "opaque value"},
                                                 {8, "sparse tensor"}, {9, "nested optional value"}};
  for (Field kind(message); kind.next();) {
    if (kinds.contains(kind.number())) value.kind = kinds.at(kind.number());
    if (!value.is_sequence && (kind.number() == 4 || (kind.number() == 9 && !value.is_optional))) {
      (kind.number() == 4 ? value.is_sequence : value.is_optional) = true;
      for (Field element(kind.text()); element.next();) {
        if (element.number() == 1) read_type(element.text(), value);
      }
    }
    if (kind.number() != 1) continue;
    for (Field f(kind.text()); f.next();) {
      if (f.number() == 1) value.type = f.integer();
      if (f.number() == 2) value.shape = read_shape(f.text());
    }
  }
}

ValueProto read_value(Text message) {
  ValueProto value;
  for (Field f(message); f.next();) {
    if (f.number() == 1) value.name = f.text();
    if (f.number() == 2) read_type(f.text(), value);
  }
  return value;
}

GraphProto read_graph(Text message, int depth) {
  constexpr int deepest = 64;  // Every pass over a graph recurses into its bodies.
  if (depth > deepest) fail<Unsupported>("graphs are nested more than {} deep", deepest);
  GraphProto graph;
  for (Field f(message); f.next();) {
    switch (f.number()) {
      case 1: graph.nodes.push_back(read_node(f.text(), depth)); break;
      case 5: graph.initializers.push_back(read_tensor(f.text())); break;
      case 11: graph.inputs.push_back(read_value(f.text())); break;
      case 12: graph.outputs.push_back(read_value(f.text())); break;
      case 15: graph.has_sparse_initializers = true; break;
    }
  }
  return graph;
}

/// Of two imports of one domain, the highest holds.
void read_opset(Text message, std::map<Text, int64_t>& opsets) {
  Text domain;
  int64_t version = 0;
  for (Field f(message); f.next();) {
    if (f.number() == 1) domain = domain_named(f.text());
    if (f.number() == 2) version = f.integer();
  }
  int64_t& highest = opsets.try_emplace(domain, version).first->second;
  highest = std::max(highest, version);
}

FunctionProto read_function(Text message) {
  FunctionProto function;
  for (Field f(message); f.next();) {
    switch (f.number()) {
      case 1: function.name = f.text(); break;
      case 4: function.graph.inputs.push_back({f.text()}); break;
      case 5: function.graph.outputs.push_back({f.text()}); break;
      case 7: function.graph.nodes.push_back(read_node(f.text(), 0)); break;
      case 9: read_opset(f.text(), function.opsets); break;
      case 10: function.domain = domain_named(f.text()); break;
      case 11: function.defaults.insert(read_attribute(f.text(), 0)); break;
      case 13: function.overload = f.text(); break;
    }
  }
  return function;
}

}  // namespace

ModelProto read_model(Text data, std::string_view what) {
  if (data.empty()) fail("{} is empty", what);
  if (data.starts_with("version https://git-lfs"))
    fail("{} is a Git LFS pointer, not an ONNX model: run `git lfs pull`", what);

  // Protobuf has no magic number, but writers put the lowest field first, and that is the IR version.
  const bool starts_like_onnx = data.front() == '\x08';
  ModelProto model;
  std::optional<Text> graph;
  std::vector<Text> functions;
  try {
    for (Field f(data); f.next();) {
      if (f.number() == 1) model.ir_version = f.integer();
      if (f.number() == 7) graph = f.text();
      if (f.number() == 8) read_opset(f.text(), model.opsets);
      if (f.number() == 25) functions.push_back(f.text());
    }
  } catch (const protozero::end_of_buffer_exception&) {
    if (starts_like_onnx) fail("{} is truncated: it ends within a field, after {} bytes", what, data.size());
    fail("{} is not an ONNX model", what);
  } catch (const protozero::exception&) {
    fail("{} is not an ONNX model", what);
  }
  if (!graph && !starts_like_onnx) fail("{} is not an ONNX model", what);
  if (!graph || model.opsets.empty())
    fail("{} is truncated or incomplete: it has no {}", what, graph ? "opset" : "graph");

  try {
    model.graph = read_graph(*graph, 0);
    for (const Text function : functions) model.functions.push_back(read_function(function));
  } catch (const protozero::exception&) {
    fail("{} is damaged: its graph is not valid protobuf", what);
  }
  return model;
}

Metadata read_metadata(Text data, std::string_view what) {
  Metadata about;
  try {
    Text graph;
    for (Field f(data); f.next();) {
      switch (f.number()) {
        case 2: about.producer = f.text(); break;
        case 4: about.domain = f.text(); break;
        case 5: about.version = f.integer(); break;
        case 6: about.description = f.text(); break;
        case 7: graph = f.text(); break;
        case 14: about.properties.insert(read_entry(f.text())); break;
      }
    }
    for (Field f(graph); f.next();) {
      if (f.number() == 2) about.graph_name = f.text();
      if (f.number() == 10) about.graph_description = f.text();
    }
  } catch (const protozero::exception&) {
    fail("{} is damaged: its metadata is not valid protobuf", what);
  }
  return about;
}

std::string printable(Text name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace tenfold::onnx
