#include "cli/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "runtime/memory.h"
#include "support/fail.h"
#include "support/replace_file.h"

namespace tenfold::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// NumPy's code for a type, such as "f4". It saves the types that it lacks as raw bytes.
std::string code_of(DType dtype) {
  return fmt::format("{}{}", dtype == DType::BFloat16 || is_storage(dtype) ? 'V' : info(dtype).kind, size_of(dtype));
}

DType dtype_of(std::string_view description) {
  for (int number = 0; number < std::ssize(dtype_table); ++number) {
    const std::optional<DType> dtype = dtype_from_number(number);
    if (dtype && !is_storage(*dtype) && !description.empty() && description.substr(1) == code_of(*dtype)) return *dtype;
  }
  fail<InvalidInput>("its element type {:?} is not supported", description);
}

[[noreturn]] void malformed() { fail<InvalidInput>("its header is malformed"); }

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// What follows `key` in a header, which is a Python dict.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start = header.find(fmt::format("'{}':", key));
  if (start == std::string_view::npos) malformed();
  return without_leading(header.substr(start + key.size() + 3), " ");
}

std::string_view between(std::string_view text, char open, char close) {
  const size_t end = text.find(close, 1);
  if (!text.starts_with(open) || end == std::string_view::npos) malformed();
  return text.substr(1, end - 1);
}

std::vector<int64_t> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  while (!text.empty()) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) malformed();
    text = without_leading(text.substr(end - text.data()), ", ");
  }
  return shape;
}

struct Parts {
  std::string_view header, elements;
};

Parts split(std::string_view file) {
  if (!file.starts_with(magic)) fail<InvalidInput>("it is not a .npy file");
  const auto take = [&](size_t count) {
    if (file.size() < count) fail<InvalidInput>("it is truncated within its header");
    return std::exchange(file, file.substr(count)).substr(0, count);
  };
  const int version = static_cast<uint8_t>(take(magic.size() + 2)[magic.size()]);
  if (version < 1 || version > 3) fail<InvalidInput>("it has version {} of the .npy format, not 1 to 3", version);

  const std::string_view length = take(version == 1 ? 2 : 4);
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, length.data(), length.size());
  const std::string_view header = take(header_bytes);
  return {header, file};
}

std::vector<int64_t> column_major_strides(DType dtype, const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides;
  int64_t stride = size_of(dtype);
  for (const int64_t size : shape) strides.push_back(std::exchange(stride, stride * size));
  return strides;
}

}  // namespace

OwnedInput parse_npy(const FileContents& file) {
  const auto [header, elements] = split(file.text());
  if (value_of(header, "descr").starts_with('[')) fail<InvalidInput>("it holds records, not numbers");
  const std::string_view description = between(value_of(header, "descr"), '\'', '\'');
  const DType dtype = dtype_of(description);
  const std::vector<int64_t> shape = parse_shape(between(value_of(header, "shape"), '(', ')'));
  const size_t bytes = runtime::dense_bytes(dtype, shape);
  if (elements.size() < bytes)
    fail<InvalidInput>("it is truncated: it has {} of {} bytes of data", elements.size(), bytes);

  OwnedInput input{{"", elements.data(), static_cast<tenfold_dtype>(dtype), shape}, file.data};
  if (value_of(header, "fortran_order").starts_with("True") && bytes > 0) {
    input.view.strides = column_major_strides(dtype, shape);
  }
  if (description.starts_with('>')) {
    const auto swapped = std::make_shared<std::string>(elements.substr(0, bytes));
    for (auto at = swapped->begin(); at != swapped->end(); at += size_of(dtype)) std::reverse(at, at + size_of(dtype));
    input.view.data = swapped->data();
    input.owner = swapped;
  }
  return input;
}

void write_npy(const std::string& path, const Model::Output& array) {
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   code_of(static_cast<DType>(array.dtype)), fmt::join(array.shape, ", "),
                                   array.shape.size() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  const size_t preamble = magic.size() + 4;
  header.append(63 - (preamble + header.size()) % 64, ' ') += '\n';

  std::string file(magic);
  file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  file.append(header).append(array.as<const char>().data(), array.bytes);
  replace_file(path, std::as_bytes(std::span(file)));
}

}  // namespace tenfold::cli
