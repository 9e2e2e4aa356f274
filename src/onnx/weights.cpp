#include "onnx/weights.h"

#include <bit>
#include <charconv>

#include "graph/formula.h"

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

fs::path without_links(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  if (error) fail("cannot open '{}': {}", printable(path.string()), error.message());
  return resolved;
}

}  // namespace

DType element_type(int64_t number) {
  static const std::map<int64_t, Text> lacking = {
      {8, "string"},      {14, "complex64"},      {15, "complex128"}, {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"}, {20, "float8e5m2fnuz"}, {21, "uint4"},      {22, "int4"},         {23, "float4e2m1"},
      {24, "float8e8m0"}, {25, "uint2"},          {26, "int2"},       {27, "float6e2m3"},   {28, "float6e3m2"}};
  if (const std::optional<DType> dtype = dtype_from_number(number)) return *dtype;
  if (lacking.contains(number)) fail<Unsupported>("the element type {} is not supported", lacking.at(number));
  fail<Unsupported>("the element type number {} is not supported", number);
}

Tensor Weights::constant(const TensorProto& proto) {
  return in_context(fmt::format("tensor '{}'", printable(proto.name)), [&] {
    const DType dtype = element_type(proto.type);
    const size_t bytes = byte_size(proto.dims, dtype);
    const Bytes data = proto.is_external ? external_data(proto, bytes) : inline_data(proto, dtype, bytes);
    return constant_tensor(dtype, proto.dims, data, proto.name.empty() ? "constant" : std::string(proto.name));
  });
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
  if (!files_.contains(location)) files_.emplace(location, map_file(locate(location)));
  const MappedFile& file = files_.at(location);

  const size_t offset = number_in(proto, "offset", 0), length = number_in(proto, "length", bytes);
  if (length != bytes) fail("its shape and type need {} bytes, but it has {}", bytes, length);
  if (offset > file.size || length > file.size - offset) {
    fail("'{}' is truncated: it has {} bytes, too few for {} at offset {}", printable(location), file.size, length,
         offset);
  }
  return bytes == 0 ? model_ : Bytes(file.data, file.data.get() + offset);
}

fs::path Weights::locate(Text location) const {
  if (path_.empty()) fail("its data is in '{}', so the model must be loaded by its path", printable(location));
  const fs::path folder = without_links(fs::absolute(path_).parent_path());
  const fs::path named = (folder / location).lexically_normal();
  if (fs::path(location).is_relative() && lies_within(named, folder)) {
    // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
    const fs::path file = without_links(named);
    if (lies_within(file, folder) || file.parent_path() == without_links(path_).parent_path()) return file;
  }
  fail("its data '{}' lies outside the model's folder", printable(location));
}

}  // namespace tenfold::onnx
