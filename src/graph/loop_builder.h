// Writing a loop program, statement by statement, for the algorithms that no formula describes.
//
// Buffers start as zeros, and every read and write is kept in bounds as in a formula.
#pragma once

#include "graph/reads.h"

namespace tenfold {

/// One statement.
Block fill_with_zeros(const ArrayRef& array);

class LoopBuilder {
 public:
  /// A trusted program gets neither checks nor zeros: it stays in bounds, and writes each element before it reads that.
  explicit LoopBuilder(std::string name = "extern", bool is_trusted = false);

  /// A buffer that becomes the next result.
  ArrayRef output(Shape shape, DType dtype);
  /// A buffer for the rest of the current block. Within a parallel loop, each iteration has its own.
  ArrayRef buffer(Shape shape, DType dtype, std::string name = "buffer");

  /// The value that the element has now, whatever is written later. Tensors are read as in a formula.
  Expr read(const ArrayRef& buffer, Index index);
  void write(const ArrayRef& buffer, Index index, const Expr& value);
  /// Fails the call unless `condition` holds. "{}" in `message` stands for each of the integer `details`.
  void check(const Expr& condition, std::string message, const Exprs& details = {});

  /// Runs `body` for each index in [0, extent). No iteration of a parallel loop may touch what another writes.
  void range(const Expr& extent, const std::function<void(const Expr&)>& body, bool parallel = false);
  /// The same by vectors of `lanes` indices. They must be as independent, and `body` may begin no loop or buffer.
  void vectors(const Expr& extent, int lanes, const std::function<void(const Expr&)>& body);
  void if_(const Expr& condition, const std::function<void()>& then, const std::function<void()>& otherwise = {});

  // The same without callbacks. Each begins a block, which lasts until the matching `end`.
  Expr begin_range(const Expr& extent, bool parallel = false);
  void begin_if(const Expr& condition);
  /// Must come straight after the end of an if.
  void begin_else();
  void end();

  /// Makes the node, and leaves the builder unusable.
  Tensors finish();

 private:
  /// A block that is being written.
  struct Frame {
    std::variant<std::monostate, For, If> header;
    Expr guard = boolean(true);  ///< Of this block alone, before checks were added to it.
    bool is_else = false;
    Block block;
    Exprs variables;
    std::vector<ArrayRef> buffers;
    Expr open_if;  ///< The guard of the last statement, if that is an if without an else.
  };

  Frame& current();
  void add(Statement s);
  Expr named(const Expr& value, std::string name);
  void clear(const ArrayRef& array);
  ArrayRef declare(std::string name, Shape shape, DType dtype);
  ReadSite site() const;
  void require_visible(const Exprs& roots, const ArrayRef& buffer = {}) const;
  void require_no_race(const Expr& element) const;
  /// `roots` with their reads made safe.
  Exprs admitted(const Exprs& roots, const ArrayRef& buffer = {});
  template <class Body>
  auto keeping_requirements(const Body& body);

  std::string name_;
  bool is_trusted_;
  std::vector<ArrayRef> outputs_;
  std::vector<Frame> frames_;
  std::vector<Requirement> requirements_;
};

}  // namespace tenfold
