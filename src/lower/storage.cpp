#include "lower/storage.h"

#include "expr/index.h"
#include "support/fail.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// A panel that shrinks may still be read at its full width, which takes a little room after the last one.
Expr room_to_read(const Layout& layout) {
  return !layout.dimensions.empty() && layout.dimensions.back().shrinks ? layout.dimensions.back().size : 0;
}

Shape readable_shape(const Buffer& buffer) {
  Shape shape = buffer.shape;
  if (const Expr width = room_to_read(buffer.layout); !width.is(0)) shape.back() = width;
  return shape;
}

}  // namespace

Buffer::Buffer(const Array& like, Layout layout_, Index origin_, const Shape& extents)
    : layout(std::move(layout_)),
      origin(std::move(origin_)),
      shape(layout.physical_shape(extents)),
      memory(make_array(like.name, like.dtype, {product(shape) + room_to_read(layout)})) {}

Buffer::Buffer(const Array& like, const Layout& layout)
    : Buffer(like, layout, mapped(layout.margins, [](const Layout::Margin& m) { return -m.before; }),
             layout.with_margins(like.shape)) {}

Index Buffer::coordinates(const Index& index) const {
  Index relative;
  for (size_t d = 0; d < index.size(); ++d) relative.push_back(index[d] - origin[d]);
  return layout.physical_index(relative);
}

Expr Buffer::offset(const Index& index) const { return start + flatten_index(coordinates(index), shape); }

const Buffer& Storage::operator[](const ArrayRef& tensor) const {
  ensure(has(tensor), "each tensor that is used has a buffer");
  return buffers_.at(tensor);
}

Block Storage::flatten(const Block& block) const {
  std::unordered_map<Expr, Index> coordinates;  // Of each flat load, with the shape that they lie in.
  std::unordered_map<Expr, const Buffer*> buffers;
  Rewriter flat([&](const Expr& e) {
    if (e.op() == Op::Masked && buffers.contains(e.arg(1))) {
      const Expr& element = e.arg(1);
      return proven(in_bounds(coordinates[element], readable_shape(*buffers[element]))) ? element : e;
    }
    if (e.op() != Op::Load || !has(e->array)) return e;
    const Buffer& buffer = (*this)[e->array];
    const Index place = buffer.coordinates(e->args);
    Expr element = load(buffer.memory, {buffer.start + flatten_index(place, buffer.shape)});
    coordinates[element] = place;
    buffers[element] = &buffer;
    return element;
  });
  return rewrite_statements(rewrite_expressions(block, std::ref(flat)), [&](const Statement& s) -> Block {
    const auto* store = as<Store>(s);
    if (store == nullptr || !has(store->array)) return {s};
    const Buffer& buffer = (*this)[store->array];
    return {statement(Store{buffer.memory, {buffer.offset(store->index)}, store->value})};
  });
}

}  // namespace tenfold
