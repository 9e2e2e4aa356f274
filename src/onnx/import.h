// Turns an ONNX model into a graph of library nodes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/host_array.h"

namespace tenfold {

namespace onnx {
struct ModelProto;
struct ValueProto;
class Weights;
}  // namespace onnx

/// Answers, for one call, what a file leaves open and a graph must have fixed. The graph then suits the calls that give
/// the same answers. Element i of a sequence "x" is an input or output of its own, "x[i]".
class Caller {
 public:
  virtual ~Caller() = default;

  /// Is told of each "input", "optional input" and "output" first.
  virtual void declare(std::string_view role, const onnx::ValueProto& value) = 0;
  /// Of an input that decides an axis, a rank or an attribute.
  virtual HostArray value(const Tensor& input) = 0;
  virtual int64_t rank(const std::string& input) = 0;
  /// Of a sequence.
  virtual int64_t length(const std::string& input) = 0;
  /// Of an optional value.
  virtual bool is_present(const std::string& input) = 0;
  /// Is told of each output that is a sequence, and with -1 of each that is an empty optional.
  virtual void output_length(const std::string& output, int64_t length) = 0;
};

struct ImportOptions {
  std::map<std::string, int64_t> dims;  ///< Named dimensions to fix. An unknown name is an error.
  std::vector<std::string> outputs;     ///< Named values to return after the model's own outputs.
  Caller* caller = nullptr;             ///< Without one, a model that would ask it is refused.
};

/// The graph has its own copy of the weights. External data must lie in the model's folder.
Graph import_onnx(const std::string& path, const ImportOptions& options = {});
/// A model in memory, which the graph keeps alive. It can have no external data.
Graph import_onnx(Bytes data, size_t size, const ImportOptions& options = {});
/// A model that has been read.
Graph import_onnx(const onnx::ModelProto& model, const onnx::Weights& weights, const ImportOptions& options);

/// The operators that keep the model at `path` from importing, each once and sorted, as "Type" or "domain::Type".
std::vector<std::string> unsupported_operators(const std::string& path);

/// The operators that can be imported, sorted, as "Type" or "domain::Type".
std::vector<std::string> supported_operators();

}  // namespace tenfold
