#include "ops/broadcast.h"

#include "ops/checks.h"

namespace tenfold::ops {
namespace {

/// Whether neither can be 1 without the other, like S and min(S, 512). Such dimensions broadcast only if they are
/// equal.
bool one_together(const Expr& a, const Expr& b) { return eq(a, 1) == eq(b, 1); }

Expr whichever_is_not_one(const Expr& a, const Expr& b) { return select(eq(a, 1), b, a); }

/// Whether `a` came from broadcasting `b` with something.
bool absorbs(const Expr& a, const Expr& b) {
  return a.op() == Op::Select && (a.arg(1) == b || a.arg(2) == b) && a == whichever_is_not_one(a.arg(2), a.arg(1));
}

Expr compatible(const Expr& a, const Expr& b) { return one_together(a, b) ? eq(a, b) : eq(a, b) | eq(a, 1) | eq(b, 1); }

Expr broadcast_dimensions(const Expr& a, const Expr& b) {
  if (one_together(a, b)) return b->depth < a->depth || b.as_int() ? b : a;
  if (a.as_int()) return a;
  if (b.as_int()) return b;
  return whichever_is_not_one(a, b);
}

bool plainly_fits(const Expr& from, const Expr& to) { return from == to || from.is(1) || absorbs(to, from); }

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const Expr p = back <= a.size() ? a[a.size() - back] : 1;
    const Expr q = back <= b.size() ? b[b.size() - back] : 1;
    Expr& size = result[result.size() - back];
    if (plainly_fits(q, p)) {
      size = p;
    } else if (plainly_fits(p, q)) {
      size = q;
    } else {
      require(compatible(p, q), fmt::format("cannot broadcast {} with {}: {{}} and {{}} differ", shown(a), shown(b)),
              {p, q});
      size = broadcast_dimensions(p, q);
    }
  }
  return result;
}

Shape broadcast_shapes(const Tensors& tensors) {
  Shape result;
  for (const Tensor& x : tensors) result = broadcast_shapes(result, x.shape());
  return result;
}

void require_broadcast(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) fail("cannot broadcast {} to {}, which has fewer axes", to_string(from), to_string(to));
  for (size_t d = 0; d < from.size(); ++d) {
    const Expr& size = to[to.size() - from.size() + d];
    if (plainly_fits(from[d], size)) continue;
    require(one_together(from[d], size) ? eq(from[d], size) : eq(from[d], size) | eq(from[d], 1),
            fmt::format("cannot broadcast {} to {}: {{}} and {{}} differ", shown(from), shown(to)), {from[d], size});
  }
}

Index broadcast_index(const Shape& from, const Shape& to, const Index& index) {
  Index result;
  for (size_t d = to.size() - from.size(); const Expr& size : from) {
    result.push_back(one_together(size, to[d]) ? index[d] : index[d] * cast(DType::Int64, ne(size, 1)));
    ++d;
  }
  return result;
}

}  // namespace tenfold::ops
