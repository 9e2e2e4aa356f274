#include "runtime/format.h"

#include <tenfold/runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "runtime/checksum.h"
#include "runtime/message.h"

namespace tenfold::runtime {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

constexpr std::array<char, 8> magic = {'\x89', 'T', 'E', 'N', 'F', 'O', 'L', 'D'};

struct Header {
  std::array<char, 8> signature = magic;
  uint64_t version = format_version;
  uint64_t checksum = 0;    ///< Of all that follows it. See `checksum_of`.
  uint64_t head_bytes = 0;  ///< This header and the variants.
  uint64_t total_bytes = 0;
};

/// Before format 4 it covered only the head.
uint64_t checksum_of(const Header& header, std::span<const std::byte> artifact) {
  constexpr size_t start = offsetof(Header, head_bytes);
  if (header.version < 4) return fnv1a(artifact.first(header.head_bytes).subspan(start));
  return xxh64(artifact.first(header.total_bytes).subspan(start));
}

void check_intact(bool condition) {
  if (!condition) refuse<InvalidModel>("the artifact is damaged");
}

// The stored fields of each record, in order. `code` is a Writer or a Reader.
void fields(auto& code, DimensionSpec& d) { code.each(d.size, d.name); }
void fields(auto& code, TensorSpec& t) { code.each(t.name, t.dtype, t.shape, t.default_offset, t.default_shape); }
void fields(auto& code, StepSpec& s) { code.each(s.name, s.sources); }
void fields(auto& code, CacheSpec& c) { code.each(c.past, c.axis, c.is_transposed, c.is_preallocated); }
void fields(auto& code, Signature& s) { code.each(s.inputs, s.outputs, s.steps); }
void fields(auto& code, DeviceKernel& k) { code.each(k.name, k.threads, k.shared_bytes, k.parameters, k.watches); }
void fields(auto& code, DeviceCode& d) { code.each(d.api, d.text, d.binary, d.kernels, d.messages, d.failure_words); }
void fields(auto& code, Variant& v) {
  code.each(v.cpu, v.architecture, v.features, v.signature, v.elf, v.weight_offset, v.weight_bytes);
  if (code.version >= 2) code.each(v.device);
  if (code.version >= 3) code.each(v.signature.cache);
}

struct Writer {
  static constexpr uint64_t version = format_version;
  std::string bytes = std::string(sizeof(Header), '\0');

  void each(auto&... values) { (write(values), ...); }

  void write(int64_t number) { bytes.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void write(DType dtype) { write(static_cast<int64_t>(dtype)); }
  void write(std::string& text) {
    write(std::ssize(text));
    bytes += text;
  }
  template <class T>
  void write(std::vector<T>& list) {
    write(std::ssize(list));
    for (T& item : list) write(item);
  }
  template <class Record>
    requires std::is_class_v<Record>
  void write(Record& record) {
    fields(*this, record);
  }
};

struct Reader {
  uint64_t version;
  std::span<const std::byte> rest;

  void each(auto&... values) { (read(values), ...); }

  const char* take(uint64_t count) {
    check_intact(count <= rest.size());
    const auto* start = reinterpret_cast<const char*>(rest.data());
    rest = rest.subspan(count);
    return start;
  }
  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  void read(int64_t& value) { value = number(); }
  void read(DType& dtype) {
    const std::optional<DType> known = dtype_from_number(number());
    if (!known) refuse<Unsupported>("the artifact uses an element type that this runtime lacks");
    dtype = *known;
  }
  void read(std::string& text) {
    const int64_t length = number();
    text.assign(take(length), length);
  }
  template <class T>
  void read(std::vector<T>& list) {
    for (int64_t count = number(); count > 0; --count) read(list.emplace_back());
  }
  template <class Record>
  void read(Record& record) {
    fields(*this, record);
  }
};

void check_bounds(const Variant& variant, int64_t total_bytes) {
  check_intact(variant.weight_offset >= 0 && variant.weight_offset % weight_alignment == 0);
  check_intact(variant.weight_bytes >= 0 && variant.weight_bytes <= total_bytes - variant.weight_offset);
  for (const TensorSpec& output : variant.signature.outputs) check_intact(output.shape.size() <= TENFOLD_MAX_RANK);
  for (const TensorSpec& input : variant.signature.inputs) check_intact(input.default_offset <= variant.weight_bytes);
  for (const CacheSpec& kept : variant.signature.cache)
    check_intact(kept.axis >= 0 && kept.axis < std::ssize(kept.past.shape) &&
                 kept.past.shape.size() <= TENFOLD_MAX_RANK);
}

}  // namespace

Layout lay_out(std::vector<Variant>& variants) {
  Writer trial;
  trial.write(variants);
  int64_t end = std::ssize(trial.bytes);
  for (Variant& variant : variants) {
    variant.weight_offset = 0;
    if (variant.weight_bytes == 0) continue;
    variant.weight_offset = (end + weight_alignment - 1) / weight_alignment * weight_alignment;
    end = variant.weight_offset + variant.weight_bytes;
  }

  Writer writer;
  writer.write(variants);
  std::string& head = writer.bytes;
  const Header header{.head_bytes = head.size(), .total_bytes = static_cast<uint64_t>(end)};
  std::memcpy(head.data(), &header, sizeof header);
  return {std::move(head), header.total_bytes};
}

void seal(std::span<std::byte> artifact) {
  Header header;
  std::memcpy(&header, artifact.data(), sizeof header);
  header.checksum = checksum_of(header, artifact);
  std::memcpy(artifact.data(), &header, sizeof header);
}

bool looks_like_artifact(std::span<const std::byte> bytes) {
  return !bytes.empty() && std::memcmp(bytes.data(), magic.data(), std::min(bytes.size(), magic.size())) == 0;
}

std::vector<Variant> read_variants(std::span<const std::byte> artifact) {
  if (!looks_like_artifact(artifact)) refuse<InvalidModel>("not a Tenfold artifact; `tenfold compile` makes one");
  if (artifact.size() < sizeof(Header)) refuse<InvalidModel>("the artifact is truncated within its header");
  Header header;
  std::memcpy(&header, artifact.data(), sizeof header);

  if (header.version > format_version) {
    refuse<Unsupported>("the artifact has format ", header.version, ", and this runtime reads up to ", format_version,
                        "; use a newer runtime, or compile the model again");
  }
  if (artifact.size() < header.total_bytes) {
    refuse<InvalidModel>("the artifact is truncated: it has ", artifact.size(), " of ", header.total_bytes, " bytes");
  }
  check_intact(header.version > 0 && sizeof header <= header.head_bytes && header.head_bytes <= header.total_bytes);
  if (checksum_of(header, artifact) != header.checksum)
    refuse<InvalidModel>("the artifact is damaged: its checksum is wrong");

  std::vector<Variant> variants;
  Reader reader{header.version, artifact.first(header.head_bytes).subspan(sizeof header)};
  reader.read(variants);
  check_intact(!variants.empty() && reader.rest.empty());
  for (const Variant& variant : variants) check_bounds(variant, static_cast<int64_t>(header.total_bytes));
  return variants;
}

}  // namespace tenfold::runtime
