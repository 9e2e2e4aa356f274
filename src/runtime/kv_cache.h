// The keys and values of a sequence, which compiled code updates where they lie.
#pragma once

#include <tenfold/runtime.h>

#include <span>
#include <vector>

#include "runtime/abi.h"
#include "runtime/memory.h"
#include "runtime/signature.h"

namespace tenfold::runtime {

/// Serves one call at a time. What fails throws, and leaves the rows that are in use as they were.
class KvCache {
 public:
  /// The signature must outlive the cache. A `capacity` of 0 lets it grow.
  KvCache(const Signature& signature, int64_t capacity);
  KvCache(const KvCache& other);
  KvCache& operator=(const KvCache&) = delete;

  int64_t length() const { return length_; }
  int64_t capacity() const { return capacity_; }
  void set_capacity(int64_t capacity);
  void truncate(int64_t length);

  /// Takes copies of `pasts`, which are as the inputs of the original model.
  void write(std::span<const tenfold_input> pasts);
  /// Copies the rows in use of one tensor to `output`, in the original model's order.
  void read(size_t tensor, tenfold_output& output) const;

  // A step, as the executor takes it.

  /// The model's own inputs, followed by the cache's.
  const abi::Input* begin_step(std::span<const abi::Input> given);
  /// The memory of the output that follows the model's own by `position`.
  void* output(size_t position, const int64_t* shape);
  /// Before each kernel: copies the rows in use that the kernels so far have announced, and later ones will overwrite.
  void save_announced_rows();
  /// After a step has succeeded.
  void commit();
  /// After it has failed.
  void roll_back();

 private:
  /// In the order that it is stored in.
  struct Buffer {
    Pages memory;
    std::vector<int64_t> shape;
  };

  /// An output of `announced_row`s, which is negative until its kernel has run.
  struct Announcement {
    std::vector<int64_t> rows;
    int64_t tokens;
    bool is_saved = false;
  };
  /// One token's row, for one sequence of the batch.
  struct Row {
    size_t tensor;
    int64_t sequence, number;
  };
  struct SavedRow {
    Row row;
    std::vector<std::byte> bytes;
  };

  /// Each run of adjacent bytes in the row goes to `visit`, with its size.
  void for_each_piece(const Row& row, auto visit);
  void end_step();
  /// A buffer of `shape` with the first `rows` of `source`, which has `source_shape`.
  Buffer filled(size_t tensor, std::vector<int64_t> shape, const std::byte* source,
                std::span<const int64_t> source_shape, int64_t rows) const;
  /// Gives every buffer room for `rows`.
  void reserve(int64_t rows);
  void require_room(int64_t rows) const;
  /// The length of a past, if the model fixes it, and else -1.
  int64_t fixed_length() const;

  const std::vector<CacheSpec>& specs_;
  std::vector<Buffer> buffers_;
  int64_t capacity_ = 0, length_ = 0;

  // The step in progress.
  std::vector<abi::Input> inputs_;
  std::vector<std::vector<int64_t>> input_shapes_;
  int64_t next_length_ = 0;
  std::vector<Announcement> announced_;
  std::vector<SavedRow> saved_;
  std::vector<std::pair<size_t, Buffer>> replaced_;  ///< Of an empty cache, by tensor.
};

}  // namespace tenfold::runtime
