// Any bytes that claim to be an ONNX model, a graph in JSON or a .npy file are read or refused, and nothing worse.
#include <tenfold/error.h>

#include "cli/npy.h"
#include "graph/host_array.h"
#include "graph/json.h"
#include "onnx/import.h"
#include "runtime/memory.h"

namespace tenfold {
namespace {

/// Reads the last byte of something that was accepted, for the sanitizer to judge.
void touch(const void* data, size_t bytes) {
  if (bytes > 0) static_cast<void>(static_cast<const volatile char*>(data)[bytes - 1]);
}

void read(const FileContents& file) {
  if (file.text().starts_with('\x93')) {
    const auto [array, owner] = cli::parse_npy(file);
    return touch(array.data, runtime::dense_bytes(static_cast<DType>(array.dtype), array.shape));
  }
  const Graph graph = file.text().starts_with('{') ? graph_from_json(file.text()) : import_onnx(file.data, file.size);
  for (const Node* node : graph.nodes()) {
    if (!node->as<Constant>()) continue;
    const HostArray array = HostArray::of_constant(node->output());
    touch(array.data.get(), array.bytes());
  }
}

}  // namespace
}  // namespace tenfold

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, size_t size) {
  try {
    tenfold::read({{data, [](const std::byte*) {}}, size});
  } catch (const tenfold::InternalError&) {
    throw;
  } catch (const tenfold::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
