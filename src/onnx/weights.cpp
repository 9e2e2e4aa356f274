#include "onnx/weights.h"

#include <bit>
#include <charconv>

#include "graph/formula.h"
#include "ops/storage_types.h"
#include "support/read_file.h"

namespace tenfold::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX stores elements little-endian");

size_t byte_size(const Ints& dims, DType dtype) {
  int64_t bytes = size_of(dtype);
  for (const int64_t size : dims) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) fail("it cannot have a dimension of size {}", size);
  }
  return bytes;
}

/// A byte for each of `count` elements in a stream of `bits` each, lowest first.
Bytes unpacked(const std::byte* stream, size_t count, int bits) {
  const auto elements = std::make_shared<std::vector<std::byte>>(count + 1);
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * bits, last = first + bits - 1;
    const int pair = std::to_integer<int>(stream[first / 8]) | std::to_integer<int>(stream[last / 8]) << 8;
    (*elements)[i] = static_cast<std::byte>(pair >> first % 8 & ((1 << bits) - 1));
  }
  return {elements, elements->data()};
}

size_t number_in(const TensorProto& proto, Text key, size_t fallback) {
  const auto entry = proto.external.find(key);
  if (entry == proto.external.end()) return fallback;
  const Text text = entry->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) fail("its {} '{}' is not a size", key, printable(text));
  return number;
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// In a Hugging Face cache, the files of CACHE/REPOSITORY/snapshots are links into the blobs of either of the two.
bool is_blob_for(const fs::path& file, fs::path folder) {
  while (folder.has_relative_path() && folder.filename() != "snapshots") folder = folder.parent_path();
  const fs::path repository = folder.parent_path();
  return repository.filename().string().starts_with("models--") &&
         (lies_within(file, repository / "blobs") || lies_within(file, repository.parent_path() / "blobs"));
}

fs::path without_links(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  if (error) fail("cannot open '{}': {}", printable(path.string()), error.message());
  return resolved;
}

}  // namespace

DType element_type(int64_t number) {
  static const std::map<int64_t, Text> lacking = {{8, "string"}, {14, "complex64"}, {15, "complex128"}};
  if (const std::optional<DType> dtype = dtype_from_number(number)) return *dtype;
  if (lacking.contains(number)) fail<Unsupported>("the element type {} is not supported", lacking.at(number));
  fail<Unsupported>("the element type number {} is not supported", number);
}

Tensor Weights::constant(const TensorProto& proto) {
  return in_context(fmt::format("tensor '{}'", printable(proto.name)), [&] {
    const DType dtype = element_type(proto.type);
    const size_t whole = byte_size(proto.dims, dtype);
    // Narrow elements are packed, except that 6-bit ones in the field of integers have one each.
    const int bits = ops::scalar::bits_of(dtype);
    const bool is_packed = bits < 8 && (bits != 6 || proto.integers.empty());
    const size_t bytes = is_packed ? whole / 8 * bits + (whole % 8 * bits + 7) / 8 : whole;
    Bytes data = proto.is_external ? external_data(proto, bytes) : inline_data(proto, dtype, bytes);
    if (is_packed) data = unpacked(data.get(), whole, bits);
    return constant_tensor(dtype, proto.dims, data, proto.name.empty() ? "constant" : std::string(proto.name));
  });
}

void Weights::read_external_data(const ModelProto& model) {
  read_external_data(model.graph);
  for (const FunctionProto& function : model.functions) {
    read_external_data(function.graph);
    read_external_data(function.defaults);
  }
}

void Weights::read_external_data(const GraphProto& graph) {
  for (const TensorProto& tensor : graph.initializers) {
    if (tensor.is_external) constant(tensor);
  }
  for (const NodeProto& node : graph.nodes) read_external_data(node.attributes);
}

void Weights::read_external_data(const std::map<Text, AttributeProto>& attributes) {
  for (const auto& [name, value] : attributes) {
    if (const auto* tensor = std::get_if<TensorProto>(&value); tensor != nullptr && tensor->is_external)
      constant(*tensor);
    if (const auto* body = std::get_if<std::shared_ptr<const GraphProto>>(&value)) read_external_data(**body);
  }
}

Bytes Weights::inline_data(const TensorProto& proto, DType dtype, size_t bytes) const {
  size_t stored = proto.integers.size() * size_of(dtype);
  for (const Text piece : proto.pieces) stored += piece.size();
  if (stored != bytes) fail("its shape and type need {} bytes, but it has {}", bytes, stored);
  if (proto.pieces.size() == 1 && proto.integers.empty()) {
    return {model_, reinterpret_cast<const std::byte*>(proto.pieces[0].data())};
  }

  const auto copy = std::make_shared<std::string>();
  for (const Text piece : proto.pieces) copy->append(piece);
  for (const int64_t& value : proto.integers) copy->append(reinterpret_cast<const char*>(&value), size_of(dtype));
  return {copy, reinterpret_cast<const std::byte*>(copy->data())};
}

Bytes Weights::external_data(const TensorProto& proto, size_t bytes) {
  if (!proto.external.contains("location")) fail("its external data has no location");
  const Text location = proto.external.at("location");
  const size_t offset = number_in(proto, "offset", 0), length = number_in(proto, "length", bytes);
  Bytes& data = external_[{location, offset, bytes}];
  if (length != bytes) fail("its shape and type need {} bytes, but it has {}", bytes, length);
  if (data != nullptr) return data;

  const fs::path path = locate(location);
  const FileContents part = read_file(path, offset, length);
  if (part.size < length) {
    std::error_code ignored;
    fail("'{}' is truncated: it has {} bytes, too few for {} at offset {}", printable(location),
         fs::file_size(path, ignored), length, offset);
  }
  return data = part.data;
}

fs::path Weights::locate(Text location) const {
  if (path_.empty()) fail("its data is in '{}', so the model must be loaded by its path", printable(location));
  const fs::path folder = without_links(fs::absolute(path_).parent_path());
  const fs::path named = (folder / location).lexically_normal();
  if (fs::path(location).is_relative() && lies_within(named, folder)) {
    const fs::path file = without_links(named);
    const bool beside_model = file.parent_path() == without_links(path_).parent_path();
    if (lies_within(file, folder) || beside_model || is_blob_for(file, folder)) return file;
  }
  fail("its data '{}' lies outside the model's folder", printable(location));
}

}  // namespace tenfold::onnx
