// A branch on each update would be mispredicted half the time. So a task takes a batch of updates in three loops: it
// works out their indices by vectors, lists its own without a branch, and applies those.
#include "lower/partition.h"

#include "expr/index.h"
#include "loops/threads.h"
#include "support/lists.h"

namespace tenfold {
namespace {

constexpr int64_t batch_size = 1024, lanes = 8;

Statement loop(const Expr& var, Block body, LoopKind kind = LoopKind::Serial) {
  return statement(For{var, var.extent(), kind, std::move(body)});
}

}  // namespace

Block write_partition(const Partition& partition, const std::function<Block(const Ahead&)>& body) {
  const auto& [update, place, size, indices, most_parts] = partition;
  const Expr part = axis(maximum(minimum(thread_count(), most_parts), 1), "part");
  const Expr batch = axis(ceil_div(update.extent(), batch_size), "batch");
  const Expr first = batch * batch_size, length = minimum(update.extent() - first, batch_size);

  Block task;
  const auto scratch = [&](const char* name, DType dtype) {
    ArrayRef array = make_array(name, dtype, {batch_size});
    task.push_back(statement(Allocate{array, Memory::Scratch}));
    return array;
  };
  const ArrayRef is_own = scratch("is_own", DType::UInt8), own = scratch("own", DType::Int32);
  const auto found = mapped(indices, [&](const Expr&) { return scratch("index", DType::Int64); });

  const Expr vector = axis(ceil_div(length, lanes), "vector"), lane = axis(lanes, "lane"),
             offset = vector * lanes + lane;
  const Expr share = variable(DType::Int64, "share"), low = variable(DType::Int64, "low");
  task.push_back(statement(Let{share, ceil_div(size, part.extent())}));
  task.push_back(statement(Let{low, part * share}));
  Rewriter at_lane(Substitution{{update, first + offset}});
  const Expr is_within = cast(DType::UInt64, at_lane(place) - low) < cast(DType::UInt64, share);
  Block mark = {statement(Store{is_own, {offset}, cast(DType::UInt8, is_within)})};
  for (size_t i = 0; i < indices.size(); ++i) mark.push_back(statement(Store{found[i], {offset}, at_lane(indices[i])}));

  const ArrayRef listed = make_array("listed", DType::Int64, {1});
  const Expr seen = axis(length, "seen"), count = load(listed, {0});
  const Block list = {statement(Store{own, {count}, cast(DType::Int32, seen)}),
                      statement(Store{listed, {0}, count + cast(DType::Int64, load(is_own, {seen}))})};

  const Expr taken = axis(batch_size, "taken");
  Block names;
  std::unordered_map<Expr, Substitution> by_steps;
  const auto ahead = [&](const Expr& steps) {
    Substitution& values = by_steps[steps];
    if (!values.empty()) return values;
    const auto name = [&](const Expr& original, const Expr& extent, const Expr& value) {
      names.push_back(statement(Let{values[original] = axis(extent, "next"), value}));
    };
    const Expr entry = cast(DType::Int64, load(own, {steps.is(0) ? taken : minimum(taken + steps, count - 1)}));
    name(update, update.extent(), first + entry);
    for (size_t i = 0; i < indices.size(); ++i) name(indices[i], indices[i].arg(1), load(found[i], {entry}));
    return values;
  };
  const Block apply = body(ahead);

  task.push_back(loop(batch, {statement(Allocate{listed, Memory::Registers}), statement(Store{listed, {0}, int64_t{0}}),
                              loop(vector, {loop(lane, guarded(offset < length, mark), LoopKind::Vector)}),
                              loop(seen, list), statement(For{taken, count, LoopKind::Serial, joined(names, apply)})}));
  return {loop(part, task, LoopKind::Parallel)};
}

}  // namespace tenfold
