#include "lower/reduction.h"

#include <algorithm>

#include "expr/index.h"
#include "lower/gpu/barriers.h"
#include "lower/gpu/multiply.h"
#include "lower/masks.h"
#include "schedule/bounds.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using Guard = Iteration::Guard;

/// An array for each component of the reducer, with an element for each iteration of `levels`.
struct Accumulators {
  std::vector<int> levels;
  std::vector<ArrayRef> arrays;
  Expr offset;

  Exprs at(const Expr& place) const {
    return mapped(arrays, [&](const ArrayRef& array) { return load(array, {place}); });
  }
  Exprs values() const { return at(offset); }

  /// All components are computed before any is stored.
  Block assign(const Expr& place, Exprs new_values) const {
    Block block;
    for (Expr& value : std::span(new_values).first(arrays.size() > 1 ? arrays.size() : 0)) {
      const Expr name = variable(value.dtype(), "next");
      block.push_back(statement(Let{name, std::exchange(value, name)}));
    }
    for (size_t i = 0; i < arrays.size(); ++i) block.push_back(statement(Store{arrays[i], {place}, new_values[i]}));
    return block;
  }
  Block assign(Exprs new_values) const { return assign(offset, std::move(new_values)); }
};

class ReductionWriter {
 public:
  ReductionWriter(const Compute& formula, const LoopWriter& writer, int first)
      : formula_(formula),
        reducer_(*formula.reducer),
        levels_(writer.iteration.levels),
        first_(first),
        writer_(writer) {
    Exprs clamped;
    for (const Guard& guard : writer.iteration.guards) {
      if (!is_waived(guard)) continue;
      const Expr holds = guard.value < guard.limit;
      if (reduces(guard)) lane_counts_ = lane_counts_ & holds;
      if (!reduces(guard) && has_vector(guard)) lane_exists_ = lane_exists_ & holds;
      if (!has_vector(guard)) clamped.push_back(guard.axis);
      if (has_vector(guard))
        lane_vars_ = joined(std::move(lane_vars_), mapped(guard.levels, [&](int level) { return levels_[level].var; }));
    }
    in_tile_ = Rewriter(writer.iteration.values(clamped));
    writer_.is_waived = [this](const Guard& guard) { return is_waived(guard); };
  }

  Block write(const std::function<Block(const Exprs&)>& finish) {
    // With partial results in lanes or threads, `init` joins after they are combined, so that it counts once.
    const bool init_last = !formula_.init.empty() && (has_partial_lanes() || has_partial_threads());
    const bool init_first = !formula_.init.empty() && !init_last;
    const Exprs start = init_first
                            ? mapped(formula_.init, [&](const Expr& e) { return mask_all(in_tile_(e), lane_exists_); })
                            : reducer_.identity;
    return accumulate(first_, start, [&](const Accumulators& totals) {
      const auto spatial = filtered(totals.levels, [&](int level) { return !levels_[level].reduces; });
      const auto for_each_result = [&](const std::function<Block()>& body) {
        return LoopWriter{writer_.iteration}.write(spatial, body);
      };
      const auto deliver = [&](const Exprs& total) {
        return finish(init_last ? reducer_(Rewriter(writer_.iteration.values())(formula_.init), total) : total);
      };
      const auto join_lanes = [&](const std::function<Block(const Exprs&)>& use) {
        return for_each_result([&] {
          if (!has_partial_lanes()) return use(totals.values());
          const Expr first_lane = substitute(totals.offset, {{levels_.back().var, 0}});
          return joined(combine_lanes(totals, first_lane), use(totals.at(first_lane)));
        });
      };
      if (!has_partial_threads()) return join_lanes(deliver);

      Block block;
      const Accumulators own = has_partial_lanes() ? allocate(spatial, block) : totals;
      if (has_partial_lanes())
        block = joined(std::move(block), join_lanes([&](const Exprs& total) { return own.assign(total); }));
      const Expr is_first = combine_threads(own, block);
      return joined(std::move(block), guarded(is_first, for_each_result([&] { return deliver(own.values()); })));
    });
  }

 private:
  int end() const { return static_cast<int>(levels_.size()); }
  /// The first of the loops that a multiply unit runs, or the end.
  int unit_level() const {
    const LoopNest& nest = writer_.iteration.nest();
    return nest.tensorization ? nest.position_of(nest.tensorization->depth) : end();
  }
  Expr first_in_unit(const Accumulators& totals) const {
    const Exprs vars = mapped(levels_between(unit_level(), end()), [&](int level) { return levels_[level].var; });
    return substitute(totals.values()[0], pair_up(vars, Exprs(vars.size(), 0)));
  }
  bool reduces(const Guard& guard) const { return levels_[guard.levels[0]].reduces; }
  bool has_vector(const Guard& guard) const {
    return levels_.back().kind == LoopKind::Vector && contains(guard.levels, end() - 1);
  }
  bool has_partial_lanes() const { return levels_.back().reduces && levels_.back().kind == LoopKind::Vector; }

  bool has_partial_threads() const {
    return std::ranges::any_of(writer_.iteration.bound_levels(LoopKind::Threads), &Loop::reduces);
  }

  bool is_waived(const Guard& guard) const {
    if (reduces(guard)) return has_vector(guard);
    // A row that doesn't exist has no data to say where its reduction ends.
    const Exprs vars = mapped(guard.levels, [&](int level) { return levels_[level].var; });
    const auto reads_row = [&](const Expr& end) { return end->has_load && uses_any(end, vars); };
    if (std::ranges::any_of(Rewriter(writer_.iteration.values())(extents_of(formula_.reduce_axes)), reads_row))
      return false;
    return std::ranges::any_of(guard.levels, [&](int level) { return level > first_ && levels_[level].is_static(); });
  }

  /// Reduces over the loops from `begin` on into new accumulators, and hands those to `use`.
  Block accumulate(int begin, const Exprs& start, const std::function<Block(const Accumulators&)>& use) {
    Block block;
    const auto in_tile = [&](int level) { return !levels_[level].reduces || levels_[level].kind == LoopKind::Vector; };
    const Accumulators totals = allocate(filtered(levels_between(begin, end()), in_tile), block);
    block = joined(std::move(block), over_tile(totals.levels, [&] { return totals.assign(start); }));

    const int inner = next_restart(begin);
    Block loops = writer_.write(levels_between(begin, std::min(inner, unit_level())), [&] {
      if (inner > unit_level()) return write_multiply(formula_, writer_.iteration, first_in_unit(totals));
      if (inner == end()) return totals.assign(updated(totals.values()));
      return accumulate(inner, reducer_.identity, [&](const Accumulators& part) {
        return over_tile(part.levels, [&] { return totals.assign(reducer_(totals.values(), part.values())); });
      });
    });
    // A thread that needs nothing itself may still have to load for the others.
    if (begin == first_ && formula_.where->has_load && !uses_any(formula_.where, formula_.reduce_axes) &&
        !synchronizes(loops))
      loops = if_needed(totals, loops);
    return joined(joined(std::move(block), loops), use(totals));
  }

  /// Skips the loops where `where`, which is the same all along them, holds for no accumulator.
  Block if_needed(const Accumulators& totals, const Block& loops) {
    const Expr counts = lane_exists_ & mask_all(in_tile_(formula_.where), lane_exists_);
    const auto tile = filtered(
        totals.levels, [&](int level) { return !levels_[level].is_static() || uses(counts, levels_[level].var); });
    const ArrayRef needed = make_array("needed", DType::Bool, {1});
    const auto set = [&](bool value) { return statement(Store{needed, {0}, boolean(value)}); };
    const Block block = {statement(Allocate{needed, Memory::Registers}), set(false)};
    return joined(joined(block, over_tile(tile, [&] { return guarded(counts, {set(true)}); })),
                  guarded(load(needed, {0}), loops));
  }

  /// Where a further set of accumulators begins: where one was asked for, or where it can live in registers although
  /// the outer set can't.
  int next_restart(int begin) const {
    bool wanted = false;
    for (int level = begin; level < end(); ++level) {
      const Iteration::Level& loop = levels_[level];
      if (loop.is_bound()) continue;
      if (wanted && loop.reduces && loop.kind != LoopKind::Vector) return level;
      wanted |= loop.reduces ? loop.restarts : !loop.is_static();
    }
    return end();
  }

  Accumulators allocate(const std::vector<int>& levels, Block& block) const {
    // A thread holds only its own iteration of a bound loop.
    const auto tile = filtered(levels, [&](int level) { return !levels_[level].is_bound(); });
    const Shape shape = mapped(tile, [&](int level) {
      const Expr &count = levels_[level].var.extent(), &limit = levels_[level].axis.extent();
      const Expr capacity = limit->has_load ? count : capacity_for(count, limit);
      return writer_.iteration.threads() > 1 ? constant_if_small(capacity) : capacity;
    });
    const bool in_registers = std::ranges::all_of(tile, [&](int level) { return levels_[level].is_static(); });

    Accumulators made{levels, {}, flatten_index(mapped(tile, [&](int level) { return levels_[level].var; }), shape)};
    for (const Expr& identity : reducer_.identity) {
      made.arrays.push_back(make_array("total", identity.dtype(), {product(shape)}));
      block.push_back(statement(Allocate{made.arrays.back(), in_registers ? Memory::Registers : Memory::Scratch}));
    }
    return made;
  }

  Block over_tile(const std::vector<int>& tile, const std::function<Block()>& body) const {
    return LoopWriter{writer_.iteration, writer_.is_waived}.write(tile, body);
  }

  Exprs updated(const Exprs& totals) {
    const auto in_tile = [&](const Expr& e) { return mask_all(in_tile_(e), lane_exists_ & lane_counts_, lane_vars_); };
    const Expr counts = lane_counts_ & in_tile(formula_.where);
    const auto term = [&](const Expr& e) {
      return mask_all(sharing_loads(in_tile_(e)), lane_exists_ & lane_counts_, lane_vars_);
    };
    Exprs combined = reducer_(totals, mapped(formula_.values, term));
    for (size_t i = 0; i < combined.size(); ++i) combined[i] = select(counts, contracted(combined[i]), totals[i]);
    return combined;
  }

  Expr sharing_loads(Expr value) {
    if (!proven(formula_.where) || levels_.back().kind != LoopKind::Vector || formula_.axes.empty()) return value;
    for (const Expr& row : find_all(in_tile_(formula_.axes), Op::Clamp)) {
      for (const Iteration::Level& tap : levels_) {
        if (tap.kind == LoopKind::Unrolled && contains(formula_.reduce_axes, tap.axis) && row.arg(0)->low >= 0)
          value = clamp_windows(value, row, tap.var);
      }
    }
    return value;
  }

  static Expr contracted(const Expr& e) {
    const bool is_sum_of_product = is_float(e.dtype()) && e.op() == Op::Add && e.arg(1).op() == Op::Mul;
    return is_sum_of_product ? fma(e.arg(1).arg(0), e.arg(1).arg(1), e.arg(0)) : e;
  }

  /// Folds the upper half of the lanes onto the lower, until the first holds the total.
  Block combine_lanes(const Accumulators& totals, const Expr& first_lane) const {
    Block block;
    for (int64_t width = levels_.back().var.extent()->high; width > 1; width = (width + 1) / 2) {
      const Expr lane = axis(width / 2, "lane");
      const Expr low = first_lane + lane;
      const Block step = totals.assign(low, reducer_(totals.at(low), totals.at(low + (width + 1) / 2)));
      block.push_back(statement(For{lane, lane.extent(), LoopKind::Vector, step}));
    }
    return block;
  }

  /// Leaves the totals in the first of the threads that share them, and gives the condition that picks that one.
  Expr combine_threads(const Accumulators& totals, Block& block) const {
    Expr is_first = thread_index() < writer_.iteration.threads();
    int64_t stride = 1;
    for (const Iteration::Level& level : writer_.iteration.bound_levels(LoopKind::Threads)) {
      const int64_t width = level.var.extent()->high;
      if (level.reduces && width > 1) {
        block.push_back(
            statement(Allreduce{totals.arrays, reducer_.left, reducer_.right, reducer_.combined, width, stride}));
        is_first = is_first & eq(level.var, 0);
      }
      stride *= width;
    }
    return is_first;
  }

  const Compute& formula_;
  const Reducer& reducer_;
  const std::vector<Iteration::Level>& levels_;
  int first_;
  LoopWriter writer_;
  Rewriter in_tile_{Substitution{}};
  Exprs lane_vars_;                   ///< The loops that those two conditions are about.
  Expr lane_exists_ = boolean(true);  ///< Whether a lane has a place in the result.
  Expr lane_counts_ = boolean(true);  ///< Whether a lane has a place in the reduction.
};

}  // namespace

Block write_reduction(const Compute& formula, const LoopWriter& writer, int first_level,
                      const std::function<Block(const Exprs&)>& finish) {
  return ReductionWriter(formula, writer, first_level).write(finish);
}

}  // namespace tenfold
