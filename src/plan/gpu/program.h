// Short ways to write the planner's own loop programs, whose indices need no checks and whose buffers no zeros.
#pragma once

#include <functional>

#include "loops/statement.h"
#include "support/lists.h"

namespace tenfold::gpu {

using Body = std::function<Block(const Expr&)>;

inline Block in_order(std::initializer_list<Block> parts) {
  Block all;
  for (const Block& part : parts) all = joined(std::move(all), part);
  return all;
}

inline Block loop(LoopKind kind, const Expr& extent, const Body& body) {
  const Expr var = axis(extent);
  return {statement(For{var, var.extent(), kind, body(var)})};
}
inline Block serial(const Expr& extent, const Body& body) { return loop(LoopKind::Serial, extent, body); }
inline Block parallel(const Expr& extent, const Body& body) { return loop(LoopKind::Parallel, extent, body); }

/// Evaluates `value` once, before the body.
inline Block let(const Expr& value, const Body& body) {
  const Expr var = variable(value.dtype(), "value");
  return joined({statement(Let{var, value})}, body(var));
}

/// Stores to the element that `element`, a load, reads.
inline Block set(const Expr& element, const Expr& value) {
  return {statement(Store{element->array, element->args, value})};
}

/// A buffer of one dimension. Within a parallel loop, each iteration has its own.
struct List {
  ArrayRef array;

  List(std::string name, const Expr& size, DType dtype = DType::Int64)
      : array(make_array(std::move(name), dtype, {size})) {}
  Expr operator[](const Expr& i) const { return load(array, {i}); }
  Block allocate() const { return {statement(Allocate{array, Memory::Scratch})}; }
  const Expr& size() const { return array->shape[0]; }
};

}  // namespace tenfold::gpu
