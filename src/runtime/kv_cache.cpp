#include "runtime/kv_cache.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "runtime/inputs.h"
#include "runtime/message.h"
#include "support/lists.h"

namespace tenfold::runtime {
namespace {

using Sizes = std::vector<int64_t>;

/// An odd multiple of 16, so that the rows of a transposed buffer start on cache lines, and in different sets.
int64_t padded(int64_t rows) { return (rows + 15) / 32 * 32 + 16; }

size_t stored_axis(const CacheSpec& spec) { return spec.is_transposed ? spec.past.shape.size() - 1 : spec.axis; }

Sizes in_stored_order(const CacheSpec& spec, Sizes list) {
  if (spec.is_transposed) std::rotate(list.begin() + spec.axis, list.begin() + spec.axis + 1, list.end());
  return list;
}

Sizes in_model_order(const CacheSpec& spec, Sizes list) {
  if (spec.is_transposed) std::rotate(list.begin() + spec.axis, list.end() - 1, list.end());
  return list;
}

Sizes with_rows(const CacheSpec& spec, Sizes stored, int64_t rows) {
  stored[stored_axis(spec)] = rows;
  return stored;
}

Sizes dense_strides(DType dtype, const Sizes& shape) {
  Sizes strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{size_of(dtype)}, std::multiplies());
  return strides;
}

}  // namespace

KvCache::KvCache(const Signature& signature, int64_t capacity) : specs_(signature.cache), buffers_(specs_.size()) {
  if (specs_.empty()) refuse<InvalidModel>("the model keeps no cache; compile it with kv_cache");
  for (size_t t = 0; t < specs_.size(); ++t) {
    // The first step brings the sizes that are not fixed.
    const auto size = [](const DimensionSpec& d) { return std::max<int64_t>(d.size, 0); };
    buffers_[t].shape = with_rows(specs_[t], in_stored_order(specs_[t], mapped(specs_[t].past.shape, size)), 0);
  }
  set_capacity(capacity);
}

KvCache::KvCache(const KvCache& other) : specs_(other.specs_), capacity_(other.capacity_), length_(other.length_) {
  for (const auto& [memory, shape] : other.buffers_)
    buffers_.push_back(filled(buffers_.size(), shape, memory.data(), shape, length_));
}

int64_t KvCache::fixed_length() const { return specs_[0].past.shape[specs_[0].axis].size; }

KvCache::Buffer KvCache::filled(size_t tensor, Sizes shape, const std::byte* source,
                                std::span<const int64_t> source_shape, int64_t rows) const {
  const DType dtype = specs_[tensor].past.dtype;
  const size_t bytes = dense_bytes(dtype, shape), axis = stored_axis(specs_[tensor]);
  Pages memory(size_class(bytes));
  if (bytes > 0 && rows > 0) {
    const size_t row = dense_bytes(dtype, std::span(shape).subspan(axis + 1)), runs = bytes / row / shape[axis];
    for (size_t run = 0; run < runs; ++run)
      std::memcpy(memory.data() + run * shape[axis] * row, source + run * source_shape[axis] * row, rows * row);
  }
  return {std::move(memory), std::move(shape)};
}

void KvCache::reserve(int64_t rows) {
  for (size_t t = 0; t < buffers_.size(); ++t) {
    Buffer& buffer = buffers_[t];
    if (buffer.shape[stored_axis(specs_[t])] >= rows) continue;
    buffer = filled(t, with_rows(specs_[t], buffer.shape, padded(rows)), buffer.memory.data(), buffer.shape, length_);
  }
}

void KvCache::require_room(int64_t rows) const {
  if (capacity_ > 0 && rows > capacity_)
    refuse<InvalidInput>("the cache would have ", rows, " rows, but its capacity is ", capacity_);
}

void KvCache::set_capacity(int64_t capacity) {
  constexpr int64_t largest = int64_t{1} << 40, first = 256;
  if (capacity < 0 || capacity >= largest) refuse<InvalidInput>("a cache cannot have a capacity of ", capacity);
  const int64_t needed = std::max(length_, fixed_length());
  if (capacity > 0 && capacity < needed)
    refuse<InvalidInput>("the cache needs ", needed, " rows, so its capacity cannot be ", capacity);
  reserve(specs_[0].is_preallocated ? needed : capacity > 0 ? capacity : std::max(needed + 1, first));
  capacity_ = capacity;
}

void KvCache::truncate(int64_t length) {
  if (length < 0 || length > length_) refuse<InvalidInput>("cannot cut a cache of ", length_, " rows to ", length);
  if (specs_[0].is_preallocated && length != 0 && length != length_)
    refuse<InvalidInput>("the cache always has ", length_, " rows, and the model's inputs say which of them count");
  length_ = length;
}

void KvCache::write(std::span<const tenfold_input> pasts) {
  const auto specs = mapped(specs_, [](const CacheSpec& spec) { return spec.past; });
  InputBinder binder(specs, nullptr);
  const abi::Input* bound = binder.bind(pasts);
  const int64_t length = bound[0].shape[specs_[0].axis];
  require_room(length);

  std::vector<Buffer> buffers;
  Workspace reordered;
  for (const CacheSpec& spec : specs_) {
    const auto [data, given] = bound[buffers.size()];
    const Sizes original(given, given + spec.past.shape.size()), shape = in_stored_order(spec, original);
    const Sizes strides = in_stored_order(spec, dense_strides(spec.past.dtype, original));
    copy_dense({nullptr, data, 0, shape.size(), shape.data(), strides.data()}, spec.past.dtype,
               reordered.reserve(dense_bytes(spec.past.dtype, shape)));
    const int64_t rows = std::max(buffers_[buffers.size()].shape[stored_axis(spec)], padded(length + 1));
    buffers.push_back(filled(buffers.size(), with_rows(spec, shape, rows), reordered.data(), shape, length));
  }
  buffers_ = std::move(buffers);
  length_ = length;
}

void KvCache::read(size_t tensor, tenfold_output& output) const {
  if (tensor >= specs_.size()) refuse<InvalidInput>("the cache has no tensor ", tensor, ", only ", specs_.size());
  const CacheSpec& spec = specs_[tensor];
  const auto& [memory, stored] = buffers_[tensor];
  const Sizes shape = in_model_order(spec, with_rows(spec, stored, length_));
  const Sizes strides = in_model_order(spec, dense_strides(spec.past.dtype, stored));
  prepare_output(spec.past, shape.data(), output);
  output.data = output.buffer != nullptr ? output.buffer : acquire_output(output.bytes);
  copy_dense({nullptr, memory.data(), 0, shape.size(), shape.data(), strides.data()}, spec.past.dtype,
             static_cast<std::byte*>(output.data));
}

const abi::Input* KvCache::begin_step(std::span<const abi::Input> given) {
  if (const int64_t fixed = fixed_length(); fixed >= 0 && length_ != fixed && !specs_[0].is_preallocated)
    refuse<InvalidInput>("the model takes a past of exactly ", fixed, " rows, but the cache has ", length_);
  const auto is_full = [&](const CacheSpec& spec) {
    return buffers_[&spec - specs_.data()].shape[stored_axis(spec)] <= length_;
  };
  if (capacity_ == 0 && !specs_[0].is_preallocated && std::ranges::any_of(specs_, is_full)) reserve(2 * length_);

  // The code reads only the shapes of these inputs, so a buffer may move during the step.
  input_shapes_.resize(buffers_.size() + 1);
  std::ranges::transform(buffers_, input_shapes_.begin(), &Buffer::shape);
  input_shapes_.back() = {length_, 0};
  inputs_.assign(given.begin(), given.end());
  for (const Sizes& shape : input_shapes_) inputs_.push_back({this, shape.data()});
  return inputs_.data();
}

void* KvCache::output(size_t position, const int64_t* shape) {
  if (position > specs_.size()) {
    Announcement& announcement = announced_.emplace_back(Announcement{Sizes(shape[0] * shape[1], -1), shape[1]});
    return announcement.rows.empty() ? static_cast<void*>(this) : announcement.rows.data();
  }
  if (position == specs_.size()) {
    require_room(next_length_ = shape[0]);
    return this;  // It is empty.
  }
  const CacheSpec& spec = specs_[position];
  Buffer& buffer = buffers_[position];
  // The rows that no step has written must be zeros, since a model that has them all reads them.
  const bool must_clear = spec.is_preallocated && length_ == 0;
  if (!must_clear && std::equal(buffer.shape.begin(), buffer.shape.end(), shape)) return buffer.memory.data();

  const Sizes wanted(shape, shape + buffer.shape.size());
  const size_t axis = stored_axis(spec);
  if (wanted[axis] > buffer.shape[axis]) require_room(wanted[axis]);
  if (const Sizes held = with_rows(spec, buffer.shape, length_), needed = with_rows(spec, wanted, length_);
      length_ > 0 && held != needed) {
    refuse<InvalidInput>("the cache has [", list_of(in_model_order(spec, held)), "] for ", quote(spec.past.name),
                         ", but the step needs [", list_of(in_model_order(spec, needed)), "]; reset it first");
  }
  Buffer other = filled(position, wanted, buffer.memory.data(), buffer.shape, length_);
  if (length_ == 0) replaced_.emplace_back(position, std::move(buffer));
  buffer = std::move(other);
  return buffer.memory.data();
}

void KvCache::for_each_piece(const Row& row, auto visit) {
  const auto& [memory, shape] = buffers_[row.tensor];
  const size_t axis = stored_axis(specs_[row.tensor]);
  const size_t size = dense_bytes(specs_[row.tensor].past.dtype, std::span(shape).subspan(axis + 1));
  const auto pieces = static_cast<int64_t>(dense_bytes(DType::UInt8, std::span(shape).subspan(1, axis - 1)));
  for (int64_t piece = row.sequence * pieces; piece < (row.sequence + 1) * pieces; ++piece)
    visit(memory.data() + (piece * shape[axis] + row.number) * size, size);
}

void KvCache::save_announced_rows() {
  const int64_t tensors = std::ssize(specs_);
  for (auto& [rows, tokens, is_saved] : announced_) {
    if (is_saved || rows.empty() || rows.back() < 0) continue;
    is_saved = true;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      const Row row{static_cast<size_t>(rows[i] % tensors), i / tokens, rows[i] / tensors};
      // A step with a larger batch is about to be refused.
      if (row.number >= length_ || row.sequence >= buffers_[row.tensor].shape[0]) continue;
      SavedRow saved{row, {}};
      for_each_piece(row, [&](const std::byte* piece, size_t size) {
        saved.bytes.insert(saved.bytes.end(), piece, piece + size);
      });
      saved_.push_back(std::move(saved));
    }
  }
}

void KvCache::commit() {
  length_ = next_length_;
  end_step();
}

void KvCache::roll_back() {
  // Backwards, since a row may have been written twice.
  for (; !saved_.empty(); saved_.pop_back()) {
    const std::byte* next = saved_.back().bytes.data();
    for_each_piece(saved_.back().row, [&](std::byte* piece, size_t size) {
      std::copy_n(next, size, piece);
      next += size;
    });
  }
  for (auto& [tensor, buffer] : replaced_) buffers_[tensor] = std::move(buffer);
  end_step();
}

void KvCache::end_step() {
  announced_.clear();
  saved_.clear();
  replaced_.clear();
}

}  // namespace tenfold::runtime
