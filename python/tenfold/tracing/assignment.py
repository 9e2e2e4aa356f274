"""x[key] = value, as a new tensor."""

from typing import Any

from tenfold import ops, te
from tenfold.dtypes import BOOL
from tenfold.errors import Unsupported
from tenfold.operands import as_int, as_operand, as_tensor, is_literal, is_scalar
from tenfold.values import Expr, Tensor


def _parts(key: Any) -> list[Any]:
    return list(key) if isinstance(key, tuple) else [key]


def is_basic(key: Any) -> bool:
    """Whether NumPy gives a view for it."""
    return all(
        part is None or part is ... or isinstance(part, slice) or is_scalar(part) for part in _parts(key)
    )


def assigned(x: Tensor, key: Any, value: Any) -> Tensor:
    new = as_tensor(int(value) if is_literal(value) and x.dtype.kind in "iu" else value, x.dtype)
    parts = _parts(key)
    if is_basic(key) and all(not isinstance(part, slice) or as_int(part.step or 1) > 0 for part in parts):
        return _assigned_to_box(x, parts, ops.broadcast_to(new, as_tensor(x[key]).shape))
    if len(parts) == 1 and not is_basic(key) and (mask := as_tensor(as_operand(parts[0]))).dtype == BOOL:
        if new.ndim > 0:
            raise Unsupported("only a scalar can be written through a mask: use np.where")
        fitted = ops.reshape(mask, (*x.shape[: mask.ndim], *[1] * (x.ndim - mask.ndim)))
        return ops.where(fitted, new, x)
    places = ops.arange(x.size).reshape(x.shape)[key]
    flat = ops.scatter_nd(x.reshape(-1), places[..., None], ops.broadcast_to(new, places.shape))
    return flat.reshape(x.shape)


def _assigned_to_box(x: Tensor, parts: list[Any], new: Tensor) -> Tensor:
    """For integers and forward slices: each element comes from `new` or from `x`, so the write can fuse."""
    whole = [slice(None)] * (x.ndim - sum(part is not None and part is not ... for part in parts))
    at = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    parts = parts[:at] + whole + parts[at + 1 :]

    def element(*index: Expr) -> Expr:
        inside, source = te.const(True), list[Any]()
        axes = zip(index, x.shape, strict=True)
        for part in parts:
            if part is None:
                source.append(0)
                continue
            i, size = next(axes)
            given = (part.start if part.start is not None else 0) if isinstance(part, slice) else part
            first = te.select(given < 0, given + size, given)
            if isinstance(part, slice):
                offset, step = i - te.maximum(first, 0), as_int(part.step or 1)
                source.append(offset // step)
                inside &= offset % step == 0
            else:
                inside &= i == first
        for place, size in zip(source, new.shape, strict=True):
            inside &= (place >= 0) & (place < size)
        return te.select(inside, new[tuple(source)], x[index])

    result: Tensor = te.compute(x.shape, element, name="assign")
    return result
