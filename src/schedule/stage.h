// A stage is a primitive node together with the choices about it: its loops, its layout and where it is computed.
#pragma once

#include <list>
#include <variant>

#include "graph/tensor.h"
#include "schedule/layout.h"
#include "schedule/loop_nest.h"

namespace tenfold {

class Schedule;

class Stage : public LoopNest {
 public:
  using Definition = std::variant<Compute, Scatter, Extern, Measure, Control>;

  /// Other loops for the same formula, used when `condition` holds.
  struct Specialization {
    Expr condition;
    LoopNest nest;
  };

  /// Starts from a copy of the loops as they are now. The first condition that holds wins.
  LoopNest& specialize(const Expr& condition);
  Stage& store_as(Layout new_layout);

  /// Whether it holds a check of its data, and so must run even if nothing reads it.
  bool may_fail() const;
  /// Whether the shape of a result is known before the stage runs.
  bool has_known_shape(size_t result) const;
  /// Whether it can write a result to any buffer that it is given. Control flow keeps some in memory of its own.
  bool writes_in_place(size_t result) const;
  /// Null unless it is a compute.
  const Compute* formula() const { return std::get_if<Compute>(&definition); }
  bool reduces() const { return formula() != nullptr && formula()->reducer.has_value(); }
  /// Whether it is a formula that does not reduce.
  bool is_map() const { return formula() != nullptr && !reduces(); }
  /// The axes of a compute's result or of a scatter's updates.
  Exprs axes() const;
  Exprs reduce_axes() const { return formula() ? formula()->reduce_axes : Exprs(); }
  /// A serial loop for each axis, in order.
  std::vector<Loop> initial_loops() const;
  const Shape& shape() const { return outputs[0].shape(); }
  Exprs expressions() const;
  /// The distinct loads, of any tensor or of this stage's own producer.
  Exprs loads() const;
  Exprs loads_of(const Stage& producer) const;

  /// The stage whose loops compute this one: itself, unless it is an epilogue.
  Stage& loop_owner() { return host ? *host : *this; }
  const Stage& loop_owner() const { return host ? *host : *this; }
  /// Whether it has loops of its own at the top of the program.
  bool is_root() const { return host == nullptr && consumer == nullptr; }

  Definition definition;
  Tensors inputs, outputs;
  Tensors read_in_place;             ///< The inputs that the planner must not copy or pack.
  std::vector<std::string> sources;  ///< Of its own node and of those inlined into it.
  Layout layout;
  std::list<Specialization> specializations;
  std::vector<std::shared_ptr<Schedule>> bodies;  ///< Of control flow.

  bool is_output = false;   ///< The caller receives a result, so it is stored whole and row-major.
  bool is_updated = false;  ///< A scatter, or a loop's state, takes over its buffer.
  bool folded = false;      ///< Computed once, at compile time.
  bool pinned = false;      ///< Scheduled by hand, so the planner leaves it alone.
  bool is_cache = false;    ///< A primitive made it.
  bool is_kept = false;     ///< Made by hand, so the planner may arrange its loops but not inline it.
  bool is_given = false;    ///< The caller's buffer holds its values already, so it never runs.
  int order = 0;            ///< Its place among the stages, as of the last `Schedule::stages`.

  Stage* consumer = nullptr;  ///< It is computed, as far as needed, in each iteration of this stage's loop `level`.
  Expr level;

  Stage* host = nullptr;  ///< It is computed from each value of this stage, as that is produced.
  Index host_index;       ///< The element of the host that this stage's axes read.
  Index index_in_host;    ///< The inverse: this stage's axes, in terms of the host's.
  Expr reads_host;        ///< Whether this stage has an element there, in terms of the host's axes.
  std::vector<Stage*> epilogues;
};

}  // namespace tenfold
