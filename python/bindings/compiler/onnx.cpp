// What an ONNX file says about itself, for tenfold.ort.
#include "bindings/compiler/module.h"
#include "driver/read_graph.h"
#include "onnx/model.h"
#include "support/fail.h"

namespace tenfold::python {
namespace {

namespace nb = nanobind;

nb::object as_str(onnx::Text text) { return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace"); }

/// From each name to the form of its type, and to the names of its dimensions, with None for one that has none.
nb::dict declarations(const std::vector<onnx::ValueProto>& values) {
  nb::dict described;
  for (const onnx::ValueProto& value : values) {
    nb::list names;
    for (const onnx::DimensionProto& dimension : value.shape.value_or(std::vector<onnx::DimensionProto>())) {
      names.append(dimension.name.empty() ? nb::none() : as_str(dimension.name));
    }
    const std::string form = value.is_sequence ? "seq(tensor({}))" : "tensor({})";
    described[as_str(value.name)] = nb::make_tuple(as_str(value.is_optional ? "optional(" + form + ")" : form), names);
  }
  return described;
}

nb::dict describe(onnx::Text data, std::string_view what) {
  const onnx::ModelProto model = onnx::read_model(data, what);
  const onnx::Metadata about = onnx::read_metadata(data, what);
  nb::dict described, properties;
  for (const auto& [key, value] : about.properties) properties[as_str(key)] = as_str(value);
  described["inputs"] = declarations(model.graph.inputs);
  described["outputs"] = declarations(model.graph.outputs);
  described["producer_name"] = as_str(about.producer);
  described["graph_name"] = as_str(about.graph_name);
  described["graph_description"] = as_str(about.graph_description);
  described["domain"] = as_str(about.domain);
  described["description"] = as_str(about.description);
  described["version"] = about.version;
  described["custom_metadata_map"] = properties;
  return described;
}

nb::dict describe_source(nb::handle source) {
  if (nb::bytes bytes; nb::try_cast(source, bytes)) return describe({bytes.c_str(), bytes.size()}, "the model");
  if (!nb::isinstance<ModelFile>(source))
    fail("a model must be a path or bytes, not {}", nb::inst_name(source).c_str());
  const auto& file = nb::cast<const ModelFile&>(source);
  return describe(file.text(), file.name());
}

}  // namespace

void bind_onnx(nb::module_& module) {
  module.def("describe_onnx", describe_source, nb::arg("source").none(),
             nb::sig("def describe_onnx(source: object) -> dict[str, typing.Any]"));
}

}  // namespace tenfold::python
