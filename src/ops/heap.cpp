#include "ops/heap.h"

namespace tenfold::ops {

Expr sorts_below(const Expr& a, const Expr& b) { return is_float(a.dtype()) ? !((a >= b) | is_nan(a)) : a < b; }

Expr floor_log2(const Expr& n) { return (bitcast(DType::Int64, cast(DType::Float64, n)) >> 52) - 1023; }

Heap::Heap(LoopBuilder& builder, const Expr& capacity, Order before)
    : b_(builder),
      before_(std::move(before)),
      items_(b_.buffer({capacity + 1}, DType::Int64, "heap")),
      size_(b_.buffer({}, DType::Int64, "size")),
      levels_(floor_log2(capacity + 1)) {}

void Heap::append(const Expr& item) {
  const Expr count = size();
  b_.write(items_, {count}, item);
  b_.write(size_, {}, count + 1);
}

void Heap::arrange() {
  const Expr parents = size() / 2;
  b_.range(parents, [&](const Expr& i) { sink(b_.read(items_, {parents - 1 - i}), parents - 1 - i); });
}

Expr Heap::pop() {
  Expr item = top();
  const Expr last = size() - 1;
  b_.write(size_, {}, last);
  sink(b_.read(items_, {last}), 0);
  return item;
}

void Heap::sink(const Expr& item, const Expr& slot) {
  const Expr count = size();
  const ArrayRef hole = b_.buffer({}, DType::Int64, "hole"), child = b_.buffer({}, DType::Int64, "child");
  b_.write(hole, {}, slot);
  b_.write(child, {}, 2 * slot + 1);
  b_.range(levels_, [&](const Expr&) {
    const Expr left = b_.read(child, {}), right = minimum(left + 1, count - 1);
    b_.if_(left < count, [&] {
      const Expr first = b_.read(items_, {left}), second = b_.read(items_, {right}),
                 goes_right = before_(first, second);
      b_.write(child, {}, select(goes_right, right, left));
      const Expr place = b_.read(child, {}), later = b_.read(items_, {place});
      b_.if_(
          before_(item, later),
          [&] {
            b_.write(items_, {b_.read(hole, {})}, later);
            b_.write(hole, {}, place);
            b_.write(child, {}, 2 * place + 1);
          },
          [&] { b_.write(child, {}, count); });
    });
  });
  b_.write(items_, {b_.read(hole, {})}, item);
}

}  // namespace tenfold::ops
