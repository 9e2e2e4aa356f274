// The statements of the entry function for one schedule: that of the model, or of a body of control flow.
#pragma once

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "lower/nest.h"
#include "lower/outline.h"
#include "runtime/signature.h"

namespace tenfold {

/// What all schedules of one entry function share.
struct EntryFunction {
  const Target& target;
  Program& program;
  Signature& signature;
  /// Says where a tensor lives, given its stage, which may be null, and its buffer.
  std::function<Allocate(const Tensor&, const Stage*, const Buffer&)> place;
  Outliner outliner{program.kernels};
};

/// A tensor gets its memory just before the first kernel that touches it.
class ScheduleWriter {
 public:
  ScheduleWriter(Schedule& schedule, EntryFunction& entry);

  void emit(Block more) { std::ranges::move(more, std::back_inserter(block)); }
  template <class Kind>
  void emit(Kind kind) {
    block.push_back(statement(std::move(kind)));
  }
  /// Gives a dimension its value.
  void bind(const Expr& symbol, const Expr& value);
  /// Whether the expressions use only dimensions that have their values.
  bool is_bound(const Exprs& roots) const;

  /// Launches the kernels of a root stage.
  void write_kernels(const Stage& root);
  /// Writes all that is not folded, and asserts each requirement as soon as its dimensions are known.
  void write_stages();

  Block block;
  std::vector<Requirement> waiting;

 private:
  /// Memory that one block writes and another reads. It is set aside before both if its size is known by then.
  struct Shelf {
    std::optional<Buffer> fixed;
    int64_t block = 0;  ///< Else the first of its growing blocks.
  };

  // schedule_writer.cpp
  const Buffer& allocate(const Tensor& tensor);
  /// The element of a scalar, for the entry function's own use.
  Expr read(const Tensor& scalar);
  void write_measure(const Stage& stage);
  void require_bound(const Stage& stage) const;
  void assert_ready_requirements();

  // control.cpp
  void write_control(const Stage& stage);
  Block write_body(const Stage& stage, size_t number, const ArrayRef& sizes);
  const Shelf& shelf(const Stage& control, size_t result);
  Buffer row_of(const Shelf& shelf, const Array& like, const Expr& row);
  Buffer state_of(const Shelf& shelf, const Array& like, const Expr& iteration);

  Schedule& schedule_;
  EntryFunction& entry_;
  Storage storage_;
  NestBuilder nests_;
  std::unordered_set<Expr> bound_, asserted_;
  std::unordered_map<Tensor, Shelf> shelves_;                    ///< Of the results of control flow.
  std::unordered_map<Tensor, std::function<Buffer()>> outputs_;  ///< Where a body writes, once the sizes are known.
};

}  // namespace tenfold
