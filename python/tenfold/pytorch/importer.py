"""From a graph of ATen operators to Tenfold's. The tracer's record of each value gives its type."""

import operator
from itertools import zip_longest
from typing import Any, NamedTuple

import torch

from tenfold import _compiler, te
from tenfold.dtypes import BOOL, FLOAT32, as_dtype, is_float, is_integer, promote
from tenfold.errors import Error, InternalError, Unsupported
from tenfold.operands import as_tensor
from tenfold.pytorch.attention import ATTENTION
from tenfold.pytorch.elementwise import AS_GIVEN, COMPARISONS, IN_RESULT_TYPE
from tenfold.pytorch.indexing import INDEXING
from tenfold.pytorch.layers import LAYERS
from tenfold.pytorch.movement import BY_LAYOUT, MOVEMENT
from tenfold.pytorch.numbers import NUMBER, ON_NUMBERS, example_of, fixed, may_be_zero, size_from
from tenfold.pytorch.recurrent import RECURRENT
from tenfold.pytorch.tensors import dtype_from, to_array
from tenfold.values import Expr, Tensor


class Converted(NamedTuple):
    outputs: list[Any]
    missing: dict[Any, str]  # Each node that is not supported, with what to say about it.
    checks: list[Tensor]  # For the graph's `measured`, which runs them though nothing reads them.


def _assertion(condition: Any, message: str = "an assertion failed") -> Tensor:
    def check(builder: Any, holds: Any, out: Any) -> None:
        builder.check(holds[()], message)
        out[()] = 0

    checked = te.extern((), "int64", [as_tensor(condition, BOOL).reshape(())], check)
    return Tensor(_compiler.measure(checked._raw, "assertion")[1])


_ASSERTIONS = dict.fromkeys(("_assert_async", "_assert_async.msg", "_assert_scalar"), _assertion)
TABLE = IN_RESULT_TYPE | COMPARISONS | AS_GIVEN | LAYERS | ATTENTION | RECURRENT | MOVEMENT | INDEXING
TABLE |= BY_LAYOUT | _ASSERTIONS
_VIEWS = "view _unsafe_view permute expand unsqueeze squeeze.dims slice select.int clone alias"
_PASS_ON = [*_VIEWS.split(), "amax", "amin"]  # They give elements of their input as they are.


def _key_of(target: Any) -> str | None:
    """Its key in the tables."""
    if not isinstance(target, torch._ops.OpOverload):
        return None
    name, overload = target.__name__.split(".")
    name = name if target.namespace == "aten" else f"{target.namespace}::{name}"
    keys = [f"{name}.{overload}", name if overload in ("default", "Tensor", "Scalar") else ""]
    return next((key for key in keys if key in TABLE), None)


def kept_whole(decompositions: Any) -> Any:
    """A table of decompositions without those of the operators that have an entry."""
    for target in [target for target in decompositions.keys() if _key_of(target)]:  # noqa: SIM118
        decompositions.pop(target)
    return decompositions


def recorded(node: Any) -> Any:
    """The tracer's stand-in for a node's value."""
    return node.meta.get("val")


def stand_in(value: Any, name: str) -> Any:
    """Inputs like a recorded value. None for one that no compiled operator can take."""
    if isinstance(value, tuple | list):
        return [stand_in(item, f"{name}.{place}") for place, item in enumerate(value)]
    if isinstance(value, torch.SymFloat | torch.SymBool) and fixed(value) is None:
        return Expr(te.placeholder((), value.node.pytype, name)[()]._raw, weak=True)
    if isinstance(value, NUMBER):
        return size_from(value)
    try:
        _require_plain(value)
    except Unsupported:
        return None
    return te.placeholder(list(map(size_from, value.shape)), dtype_from(value.dtype), name)


def _require_plain(value: Any) -> None:
    if not isinstance(value, torch.Tensor):
        raise Unsupported(f"a {type(value).__name__} is not supported")
    if value.device.type != "cpu" or value.layout != torch.strided or value.is_neg():
        raise Unsupported("only dense tensors on the CPU are supported")
    dtype_from(value.dtype)


def _typed(result: Any, like: Any) -> Any:
    if like is None or result is None:
        return None
    if isinstance(like, tuple | list):
        return [_typed(*pair) for pair in zip_longest(result, like)]
    if isinstance(like, NUMBER):
        return result
    _require_plain(like)
    dtype = dtype_from(like.dtype)
    if isinstance(result, Tensor) and is_float(result.dtype) and is_integer(dtype) and dtype.itemsize < 4:
        result = result.astype("int32")  # PyTorch wraps these, and the library would saturate.
    tensor = as_tensor(result, dtype)
    pairs = zip(tensor.shape, like.shape, strict=False)
    if tensor.ndim != like.ndim or any(type(a) is type(b) is int and a != b for a, b in pairs):
        raise Unsupported(f"the shape {list(like.shape)} of its result is not supported")
    return tensor


def _may_skip_rounding(node: Any, unrounded: dict[Any, Tensor]) -> bool:
    """As in Inductor, halves stay float32 within a chain of maps, reductions and views, unless cast."""
    key = _key_of(node.target)
    if not isinstance(recorded(node), torch.Tensor) or not recorded(node).is_floating_point():
        return False
    if key == "_to_copy":
        return bool(recorded(node).element_size() > 2)
    return key in IN_RESULT_TYPE or (key in _PASS_ON and node.all_input_nodes[0] in unrounded)


def _convert(node: Any, values: dict[Any, Any], unrounded: dict[Any, Tensor]) -> Any:
    """`unrounded` has the float32 values of some nodes in 16 bits, and may get this one's."""
    if any(values[source] is None for source in node.all_input_nodes):
        raise Unsupported("the type of an argument is not supported")
    wide = unrounded if _may_skip_rounding(node, unrounded) else {}
    args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), lambda x: wide.get(x, values[x]))
    like, key = recorded(node), _key_of(node.target)
    if node.target is operator.getitem:
        return args[0][args[1]]
    if node.target in ON_NUMBERS and isinstance(like, NUMBER):
        return ON_NUMBERS[node.target](*args) if fixed(like) is None else fixed(like)
    if key is None:
        raise Unsupported("")
    if key in _ASSERTIONS:
        return _assertion(*args, **kwargs)

    if key in IN_RESULT_TYPE or key in COMPARISONS:
        operands = torch.fx.node.map_arg(node.args, lambda source: example_of(recorded(source)))
        dtype = dtype_from(torch.result_type(*operands) if key in COMPARISONS else like.dtype)
        working = promote([dtype, FLOAT32]) if is_float(dtype) and key not in COMPARISONS else dtype
        if dtype == BOOL and (key in COMPARISONS or key in ("add", "mul")):
            working = as_dtype("uint8")  # The library has no arithmetic on bools.
        # A number that does not fit the type of a comparison is refused here: PyTorch would wrap it.
        args = [as_tensor(v, working) if isinstance(v, Tensor) or key in COMPARISONS else v for v in args]
    try:
        entry = TABLE[key](*torch.fx.node.map_arg(node.args, recorded)) if key in BY_LAYOUT else TABLE[key]
        results = _typed(exact := entry(*args, **kwargs), like)
    except TypeError as error:
        raise Unsupported(f"these arguments are not supported: {error}") from None
    if (
        wide is unrounded
        and isinstance(exact, Tensor)
        and exact.dtype == FLOAT32
        and like.element_size() == 2
    ):
        unrounded[node] = exact
    for user in node.users:
        if user.target is operator.getitem and user.users and results[user.args[1]] is None:
            raise Unsupported(f"its result {user.args[1]} is not supported")
    return results


def _checks(values: dict[Any, Any]) -> list[Tensor]:
    """The graph's assertions, and that it divides no Python number by zero."""
    divisors = [
        node.args[1]
        for node in values
        if node.target in (operator.floordiv, operator.mod, operator.truediv) and node.args[1] in values
    ]
    return [values[node] for node in values if _key_of(node.target) in _ASSERTIONS] + [
        _assertion(values[node] != 0, "division by zero")
        for node in dict.fromkeys(divisors)
        if may_be_zero(recorded(node))
    ]


def convert(module: Any, inputs: list[Any]) -> Converted:
    values: dict[Any, Any] = {}
    unrounded: dict[Any, Tensor] = {}
    missing: dict[Any, str] = {}
    given = iter(inputs)
    for node in module.graph.nodes:
        if node.op == "placeholder":
            values[node] = next(given)
        elif node.op == "get_attr":
            value = operator.attrgetter(node.target)(module)
            values[node] = None if stand_in(value, node.name) is None else as_tensor(to_array(value))
        elif node.op == "output":
            results = torch.fx.node.map_arg(node.args[0], values.__getitem__)
            return Converted(
                list(results) if isinstance(results, tuple | list) else [results], missing, _checks(values)
            )
        elif node.target is operator.getitem and node.args[0] in missing:
            values[node], missing[node] = stand_in(recorded(node), node.name), missing[node.args[0]]
        elif node.users or node.target is not operator.getitem:
            try:
                with _compiler.Source(f"node '{node.name}' ({node.target})"):
                    values[node] = _convert(node, values, unrounded)
            except InternalError:
                raise
            except Error as error:
                missing[node] = f"{node.target} ({error})" if str(error) else str(node.target)
                values[node] = stand_in(recorded(node), node.name)
    raise InternalError("internal error: expected that a graph has an output node")


def listed(missing: dict[Any, str]) -> str:
    return ", ".join(dict.fromkeys(missing.values()))


def require_all(missing: dict[Any, str]) -> None:
    if missing:
        raise Unsupported(f"the model has operators that are not supported: {listed(missing)}")
