// The tables that map each version of each ONNX operator onto the operator library.
#pragma once

#include <functional>

#include "onnx/use.h"

namespace tenfold::onnx {

/// The opsets of the default domain whose operators the tables were written from.
inline constexpr int64_t oldest_opset = 7, newest_opset = 29;

struct Outputs : Tensors {
  Outputs(const Tensor& only) : Tensors{only} {}
  Outputs(Tensors all) : Tensors(std::move(all)) {}
};

using Converter = std::function<Outputs(Use&)>;

struct Conversion {
  Text type;          ///< As `qualified_type` spells it, such as "com.microsoft::Gelu".
  int64_t since = 0;  ///< It holds from this opset of the default domain until that of the type's next row.
  Converter convert;
};
using Conversions = std::vector<Conversion>;

Conversions elementwise_conversions();
Conversions movement_conversions();
Conversions reduction_conversions();
Conversions layer_conversions();
Conversions recurrent_conversions();
Conversions attention_conversions();
Conversions quantization_conversions();
Conversions sampling_conversions();
Conversions selection_conversions();
Conversions signal_conversions();
// ONNX Runtime's own operators.
Conversions contrib_attention_conversions();
Conversions contrib_fused_conversions();
Conversions contrib_quantized_conversions();

Exprs as_exprs(const auto& numbers) { return {numbers.begin(), numbers.end()}; }

/// Empty if the node's operator is not supported. Outside the default domain, a registered operator named
/// "domain::Type" comes before the tables.
Converter find_converter(const NodeProto& node, int64_t opset);

/// "Type", or "domain::Type" outside the default domain.
std::string qualified_type(const NodeProto& node);

}  // namespace tenfold::onnx
