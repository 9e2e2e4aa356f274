#include "lower/partition.h"

#include "expr/index.h"
#include "support/lists.h"

namespace tenfold {

Block write_partition(const Expr& update, const Expr& place, const Expr& size, int64_t parts,
                      const std::function<Block(const Ahead&)>& body) {
  // A branch on each update would be mispredicted half the time, so a task first lists its own of a batch, without one.
  constexpr int64_t batch_size = 2048;
  const Expr part = axis(parts, "part"), batch = axis(ceil_div(update.extent(), batch_size), "batch");
  const Expr first = batch * batch_size, share = ceil_div(size, parts);
  const ArrayRef own = make_array("own", DType::Int32, {batch_size}), found = make_array("found", DType::Int64, {1});
  const Expr count = load(found, {0});

  const Expr seen = axis(minimum(update.extent() - first, batch_size), "seen");
  const Expr is_own = cast(DType::UInt64, place - part * share) < cast(DType::UInt64, share);
  const Block scan = {statement(Let{update, first + seen}), statement(Store{own, {count}, cast(DType::Int32, seen)}),
                      statement(Store{found, {0}, count + cast(DType::Int64, is_own)})};

  const Expr taken = axis(batch_size, "taken");
  const auto ahead = [&](const Expr& steps) {
    return first + cast(DType::Int64, load(own, {steps.is(0) ? taken : minimum(taken + steps, count - 1)}));
  };
  const Block apply = joined({statement(Let{update, ahead(0)})}, body(ahead));

  const Block each_batch = {statement(Allocate{found, Memory::Registers}), statement(Store{found, {0}, int64_t{0}}),
                            statement(For{seen, seen.extent(), LoopKind::Serial, scan}),
                            statement(For{taken, count, LoopKind::Serial, apply})};
  const Block each_part = {statement(Allocate{own, Memory::Scratch}),
                           statement(For{batch, batch.extent(), LoopKind::Serial, each_batch})};
  return {statement(For{part, parts, LoopKind::Parallel, each_part})};
}

}  // namespace tenfold
