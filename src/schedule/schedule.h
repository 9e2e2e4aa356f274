// A schedule says how a graph's formulas run, and never changes what they compute. It holds a stage for each primitive
// node, and has the primitives that involve more than one stage. The planner and users call the same ones.
#pragma once

#include <list>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"
#include "schedule/stage.h"

namespace tenfold {

class Schedule {
 public:
  /// Each stage starts with serial loops, a row-major buffer and a place of its own at the top of the program.
  explicit Schedule(Graph graph);

  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  /// Its outputs are distinct, and each is the result of a stage.
  const Graph& graph() const { return graph_; }
  /// The graph as the primitives have rewritten it, with each hand-scheduled stage pinned to its node. A schedule of
  /// that graph, even after it is optimized and expanded, starts with those stages as they are here.
  Graph pinned_graph() const;
  bool is_for(const Graph& graph) const { return graph.outputs == roots_; }
  /// Each after those that it reads.
  std::vector<Stage*> stages();
  /// The stage that computes a tensor, or an error that says why there is none.
  Stage& operator[](const Tensor& tensor);
  /// Null for an input or a constant.
  Stage* producer(const Tensor& tensor) const;
  std::vector<Stage*> producers(const Stage& stage) const;
  std::vector<Stage*> readers(const Stage& stage) const;
  Layout layout_of(const Tensor& tensor) const;

  /// Puts the stage's formula in place of each load of it, in one reader or in all. It goes once nothing reads it.
  void inline_stage(Stage& stage);
  void inline_into(Stage& stage, Stage& reader);
  /// Computes what each iteration of a loop of `consumer` needs of `stage`, there, in the thread's scratch memory.
  void compute_at(Stage& stage, Stage& consumer, const Expr& loop);
  /// Runs `stage` inside the loops of `host`, on its values while they are in registers.
  void epilogue(Stage& stage, Stage& host);
  /// The same, but where that is not possible, changes nothing and gives the reason.
  std::optional<std::string> try_epilogue(Stage& stage, Stage& host);

  /// Computes `stage`, and what it needs, before `earlier`. Changes nothing and returns false unless those are a few
  /// plain maps that don't need `earlier`.
  bool try_hoist(Stage& stage, const Stage& earlier);

  /// A new stage that copies `tensor`, and which `readers` read in its place.
  Stage& cache_read(const Tensor& tensor, const std::vector<Stage*>& readers);
  /// A new stage that holds a subexpression of `reader` for all values of `axes`, which it then loads.
  Stage& cache_read(Stage& reader, const Expr& operand, const Exprs& axes);
  /// A new stage that does the work of `stage`, which then only copies it.
  Stage& cache_write(Stage& stage);
  /// A new stage of partial results whose first axis is `loop`. `stage` then reduces over that loop alone.
  Stage& rfactor(Stage& stage, const Expr& loop);

  /// Replaces a stage's formulas by ones with the same axes and meaning.
  void rewrite(Stage& stage, const std::function<Expr(const Expr&)>& rewriter);
  /// Replaces a stage's whole definition by one of the same meaning; a formula must keep the axes. Each new tensor that
  /// it needs gets a stage just before, and those are returned in order.
  std::vector<Stage*> restate(Stage& stage, Stage::Definition definition);
  /// Removes the stages that nothing needs.
  void prune();

 private:
  using Place = std::list<Stage>::iterator;

  Schedule(const Tensors& inputs, const Tensors& outputs);
  void add_stages();
  void restore_pins();
  /// The pinned outputs, and then the pinned measures.
  Tensors pinned_outputs() const;
  friend Tensors with_schedule(const Tensors&, const Tensors&, const std::function<void(Schedule&)>&);
  void add_control(Stage& stage, const Control& control);
  Stage& insert(Place before, const Node& node);
  Stage& insert_before(const Stage& reader, const Tensor& made);
  Tensor copy_before(Place before, const Tensor& tensor);
  void redefine(Stage& stage, Stage::Definition definition);
  void remove_if_unread(Stage& stage);
  const Compute& formula_of(const Stage& stage, std::string_view action) const;

  Graph graph_;
  std::vector<const Node*> nodes_;
  Tensors roots_;  ///< Keeps the nodes alive.
  std::list<Stage> stages_;
  std::list<Stage> removed_;                             ///< Kept so that references to them stay valid.
  std::vector<std::pair<Expr, const Stage*>> measures_;  ///< Each size from data, and the stage that binds it.
  std::unordered_map<const Node*, Place> places_;
  std::unordered_set<const Node*> read_by_library_;
  std::unordered_map<const Node*, std::vector<Stage*>> readers_;
};

/// `outputs`, with what `arrange` does to the stages between `inputs` and them pinned to their nodes.
Tensors with_schedule(const Tensors& inputs, const Tensors& outputs, const std::function<void(Schedule&)>& arrange);

std::string to_string(Schedule& schedule);

}  // namespace tenfold
