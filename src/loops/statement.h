// Structured, imperative statements: what schedules lower to, and what the loop builder writes.
//
// For a GPU, a kernel is a Grid loop whose body is exactly one Threads loop, whose body is what one thread runs. A
// schedule's block.x/y/z and thread.x/y/z, and its stages' different thread counts, have been turned into arithmetic on
// those two variables and into plain `If`s, so launches are one-dimensional. A printer may assume:
//  - No other Grid or Threads loop lies inside, and there is no Parallel loop, Scratch memory or Prefetch anywhere.
//  - The Grid's extent is computed on the host and may be 0. The Threads' is a constant within the target's limit.
//  - All threads of a block reach the same Barriers and Allreduces, in the same order, and none is in a Vector loop.
//  - Shared allocations open the body of the Threads loop. No thread reads global memory that another one writes.
//  - A Vector loop's iterations are independent, so it may be written out like an Unrolled one. It asks for wide
//    accesses: where an index is `base + lane`, with `base` provably a multiple of the extent, and no condition on the
//    access uses the lane, one load or store should serve all lanes. All arrays must be aligned to 16 bytes for that.
//  - A thread that fails an Assert must stop, and may: such a kernel has no Barrier or Allreduce. A thread that fails a
//    Check reports it and goes on, which is safe, since a checked index is also clamped.
// Outside kernels there are only serial For, If, Let, Assert and Allocate (of Workspace), which the host runs. Their
// expressions may load from device memory. Serial work is a kernel of one block and one thread.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "expr/expr.h"

namespace tenfold {

struct MultiplyUnit;
struct StatementNode;
using Statement = std::shared_ptr<const StatementNode>;
using Block = std::vector<Statement>;

enum class LoopKind : uint8_t {
  Serial,
  Parallel,  ///< Iterations are independent, and may run on different threads.
  Unrolled,  ///< Has a constant extent.
  Vector,    ///< Has a constant extent. Each statement of the body runs for all iterations, the lanes, at once.
  Grid,      ///< Each iteration is a block of a GPU's threads.
  Threads,   ///< Each iteration is a thread of a block.
};

std::string_view name_of(LoopKind kind);

/// Runs `body` for `var` in [0, extent). The extent is at most the one that `var` was made with.
struct For {
  Expr var, extent;
  LoopKind kind = LoopKind::Serial;
  Block body;
};

struct If {
  Expr condition;
  Block then, otherwise;
};

/// Ends the loop whose body it is directly in, if `condition` holds. Only for the serial loops of the entry function.
struct Break {
  Expr condition;
};

/// Evaluates `value` once, and names it for the rest of the block.
struct Let {
  Expr var, value;
};

struct Store {
  ArrayRef array;
  Index index;
  Expr value;
};

/// Fails the call unless `condition` holds. In `message`, "{}" stands for each of the int64 `details`.
struct Assert {
  Expr condition;
  std::string message;
  Exprs details;
};

/// A hint that an element will be read soon. It may lie out of bounds.
struct Prefetch {
  ArrayRef array;
  Index index;
};

/// Waits for all threads of the block, which then see each other's stores to Shared memory.
struct Barrier {};

/// Combines partial results across threads, element by element, and leaves the totals in the first of each group.
/// Thread `t` is in a group with the `width` threads that differ from it only in `t / stride % width`.
///
/// Both numbers are powers of two, and the block's thread count is a multiple of their product and of 32. The reducer
/// is associative and commutative, and the order must be the same on each run. Lowering leaves shared memory free for
/// each thread's `exchanged_elements`. The printer declares that, and adds the barriers that its use and reuse need.
struct Allreduce {
  std::vector<ArrayRef> totals;  ///< In Registers, all of one size: one for each component of the reducer.
  Exprs left, right, combined;   ///< The reducer. `combined` uses only the variables `left` and `right`, and no load.
  int64_t width = 1, stride = 1;

  /// How many elements of each of `totals` pass through shared memory at once. It divides their size.
  int64_t exchanged() const;
};

/// For each position among `totals` and each type there, the most elements that one of them exchanges at once.
std::map<std::pair<size_t, DType>, int64_t> exchanged_elements(const std::vector<Allreduce>& allreduces);

/// Starts to copy `count` adjacent elements to Shared memory, or zeros unless `condition` holds. Both places are given
/// as loads, and are aligned to the size of the copy.
struct Copy {
  Expr to, from, condition;
  int64_t count = 1;
};

/// The threads of a multiply unit add `left * right` to their sums, for all values of the axes `row`, `column` and
/// `depth`. The factors are loads of Shared memory. A thread's sums lie in `totals` from the element `first` on, by
/// tile of the unit's rows, then by eight columns, then row-major.
struct Multiply {
  const MultiplyUnit* unit = nullptr;
  ArrayRef totals;
  Expr first;
  Expr left, right;
  Expr row, column, depth;
};

/// Waits for this thread's Copies, but for the last `unfinished`. All since the Await before count as one.
struct Await {
  int64_t unfinished = 0;
};

/// The statements that only a GPU's kernels hold.
template <class Kind>
concept OfThreads = std::same_as<Kind, Barrier> || std::same_as<Kind, Allreduce> || std::same_as<Kind, Copy> ||
                    std::same_as<Kind, Multiply> || std::same_as<Kind, Await>;

enum class Memory : uint8_t {
  Registers,   ///< The thread's own. Small, of constant size, and best indexed by constants.
  Scratch,     ///< The thread's own, at the byte offset `place`.
  Workspace,   ///< The call's own, at the byte offset `place` of `parent`, or allocated alone if there is none.
  Weights,     ///< At the byte offset `place` of the weights.
  Input,       ///< The model's input number `place`.
  InputShape,  ///< The dimensions of that input, as int64.
  Output,      ///< The model's output number `place`, allocated here with the shape `output_shape`.
  Growing,     ///< The call's block number `place`, which keeps its contents when it is allocated again, at any size.
  Shared,      ///< Of constant size, and common to the threads of a GPU's block.
};

/// Gives `array` memory for the rest of the block.
struct Allocate {
  ArrayRef array;
  Memory memory = Memory::Scratch;
  Expr place;
  ArrayRef parent;
  Shape output_shape;
};

/// Runs `tasks` tasks of one of the program's kernels.
struct Launch {
  int kernel = 0;
  std::vector<ArrayRef> arrays;
  Exprs scalars;
  Expr tasks, scratch_bytes, flops, bytes;
  int step = 0;
};

struct StatementNode : std::variant<For, If, Break, Let, Store, Assert, Prefetch, Barrier, Allreduce, Copy, Multiply,
                                    Await, Allocate, Launch> {
  using Kind = variant;
  using variant::variant;
  const Kind& kind() const { return *this; }
};

template <class Kind>
Statement statement(Kind kind) {
  return std::make_shared<const StatementNode>(std::move(kind));
}

/// The statement as a `Kind`, or null.
template <class Kind>
const Kind* as(const Statement& s) {
  return std::get_if<Kind>(&s->kind());
}

ArrayRef make_array(std::string name, DType dtype, Shape shape);
Expr size_in_bytes(const Array& array);

/// `body` under a condition, which is dropped if it is constant.
Block guarded(const Expr& condition, Block body);

/// Calls `visitor` on every statement, outer ones first.
void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visitor);
template <class Kind>
std::vector<Kind> all_of_kind(const Block& block) {
  std::vector<Kind> found;
  for_each_statement(block, [&](const Statement& s) {
    if (const auto* kind = as<Kind>(s)) found.push_back(*kind);
  });
  return found;
}
/// The expressions that a statement itself holds, without those of the blocks inside it.
Exprs expressions_of(const Statement& s);
/// The expressions of all statements in a block, at any depth.
Exprs expressions_in(const Block& block);
/// Replaces each statement, inner ones first.
Block rewrite_statements(const Block& block, const std::function<Block(const Statement&)>& rule);
/// Replaces each expression, and each array that a statement names. Conditions that become constant are resolved.
Block rewrite_expressions(const Block& block, const std::function<Expr(const Expr&)>& expression,
                          const std::function<ArrayRef(const ArrayRef&)>& array = {});

}  // namespace tenfold
