#include "lower/partition.h"

#include "expr/index.h"
#include "expr/walk.h"
#include "loops/threads.h"
#include "support/lists.h"

namespace tenfold {

Block write_partition(const Expr& update, const Expr& place, const Expr& size, int64_t most_parts,
                      const std::function<Block(const Ahead&)>& body) {
  // A branch on each update would be mispredicted half the time, so a task first lists its own of a batch, without one.
  constexpr int64_t batch_size = 2048, lanes = 8;
  const Expr parts = maximum(minimum(thread_count(), most_parts), 1);
  const Expr part = axis(parts, "part"), batch = axis(ceil_div(update.extent(), batch_size), "batch");
  const Expr first = batch * batch_size, share = ceil_div(size, parts);
  const ArrayRef own = make_array("own", DType::Int32, {batch_size}), found = make_array("found", DType::Int64, {1});
  const Expr count = load(found, {0});

  const ArrayRef is_own = make_array("is_own", DType::UInt8, {batch_size});
  const Expr length = minimum(update.extent() - first, batch_size), seen = axis(length, "seen");
  const Expr vector = axis(ceil_div(length, lanes), "vector"), lane = axis(lanes, "lane"),
             offset = vector * lanes + lane;
  const Expr distance = cast(DType::UInt64, substitute(place, {{update, first + offset}}) - part * share);
  const Block mark = guarded(
      offset < length, {statement(Store{is_own, {offset}, cast(DType::UInt8, distance < cast(DType::UInt64, share))})});
  const Block list = {statement(Store{own, {count}, cast(DType::Int32, seen)}),
                      statement(Store{found, {0}, count + cast(DType::Int64, load(is_own, {seen}))})};

  const Expr taken = axis(batch_size, "taken");
  const auto ahead = [&](const Expr& steps) {
    if (steps.is(0)) return first + cast(DType::Int64, load(own, {taken}));
    return clamp_index(first + cast(DType::Int64, load(own, {minimum(taken + steps, count - 1)})), update.extent());
  };
  const Block apply = joined({statement(Let{update, ahead(0)})}, body(ahead));

  const Block each_batch = {
      statement(Allocate{found, Memory::Registers}), statement(Store{found, {0}, int64_t{0}}),
      statement(For{vector, vector.extent(), LoopKind::Serial, {statement(For{lane, lanes, LoopKind::Vector, mark})}}),
      statement(For{seen, length, LoopKind::Serial, list}), statement(For{taken, count, LoopKind::Serial, apply})};
  const Block each_part = {statement(Allocate{own, Memory::Scratch}), statement(Allocate{is_own, Memory::Scratch}),
                           statement(For{batch, batch.extent(), LoopKind::Serial, each_batch})};
  return {statement(For{part, parts, LoopKind::Parallel, each_part})};
}

}  // namespace tenfold
