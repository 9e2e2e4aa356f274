"""What an export assumed about the sizes of its inputs, as conditions on dimensions.

A saved program has its guards only as Python text, so that is what is read. It is never run.
"""

import ast
import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.utils import _pytree
from torch.utils._sympy.printers import PythonPrinter

from tenfold import ops, te
from tenfold.dtypes import FLOAT64, INT64, is_float
from tenfold.errors import Unsupported
from tenfold.operands import as_expr
from tenfold.pytorch.numbers import fixed, size_from


def _real(x: Any) -> Any:
    return as_expr(x, FLOAT64)


def _whole(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: rounding(x).astype(INT64) if is_float(x.dtype) else x


# By the class of a node of Python's syntax, or by the name of a function. The binary ones take any number.
_UNARY: dict[str, Callable[[Any], Any]] = {
    "USub": operator.neg,
    "Not": operator.invert,
    "abs": abs,
    "round": _whole(ops.round),
    "math.floor": _whole(ops.floor),
    "math.ceil": _whole(ops.ceil),
    "math.trunc": _whole(ops.trunc),
    "math.log2": lambda x: ops.log2(_real(x)),
    "math.sqrt": lambda x: ops.sqrt(_real(x)),
    "torch._sym_sqrt": lambda x: ops.sqrt(_real(x)),
    "torch.sym_float": _real,
}
_SAME = "Add:add Sub:sub Mult:mul FloorDiv:floordiv Mod:mod Pow:pow And:and_ Or:or_ BitAnd:and_ BitOr:or_"
_COMPARISONS = "Eq:eq NotEq:ne Lt:lt LtE:le Gt:gt GtE:ge"
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    pair.split(":")[0]: getattr(operator, pair.split(":")[1]) for pair in f"{_SAME} {_COMPARISONS}".split()
}
_BINARY |= {"Div": lambda a, b: _real(a) / _real(b), "max": te.maximum, "min": te.minimum}
_BINARY |= {"torch.sym_max": te.maximum, "torch.sym_min": te.minimum}


def _parts(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """The key of its operation in the tables, and its operands."""
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return type(op).__name__, [left, right]
        case ast.BoolOp(op, values):
            return type(op).__name__, values
        case ast.UnaryOp(op, operand):
            return type(op).__name__, [operand]
        case ast.Call(function, args):
            return ast.unparse(function), args
    return "", []


def _evaluate(text: str, sizes: Mapping[str, Any]) -> Any:
    """`sizes` has the value of each term that is no number or operation."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return _real(node.value) if isinstance(node.value, float) else as_expr(node.value)
        if isinstance(node, ast.IfExp):
            return te.select(value(node.test), value(node.body), value(node.orelse))
        key, operands = _parts(node)
        if key in _UNARY and len(operands) == 1:
            return _UNARY[key](value(operands[0]))
        if key in _BINARY:
            return functools.reduce(_BINARY[key], map(value, operands))
        if ast.unparse(node) not in sizes:
            raise Unsupported(f"cannot check the export's guard {text}: {ast.unparse(node)} is not supported")
        return as_expr(sizes[ast.unparse(node)])

    return value(ast.parse(text, mode="eval").body)


def _sizes_by_source(program: Any, inputs: list[Any]) -> dict[str, Any]:
    """Under each way in which the guards may spell them. `inputs` are the records of the user's."""
    args, kwargs = _pytree.tree_unflatten(range(len(inputs)), program.call_spec.in_spec)
    names = program.module_call_graph[0].signature.forward_arg_names
    named = dict(zip(names, args, strict=False)) | kwargs
    # The names of `*rest` are rest_0, rest_1 and so on.
    named |= {
        name[:-2]: args[place:] for place, name in enumerate(names[: len(args)]) if name.endswith("_0")
    } | named
    spellings = (named, {"args": args, "kwargs": kwargs}, {"flat_args": list(range(len(inputs)))})
    return {
        f"L{_pytree.keystr(path)}.size()[{axis}]": size_from(size)
        for spelling in reversed(spellings)
        for path, place in _pytree.tree_leaves_with_path(spelling)
        for axis, size in enumerate(getattr(inputs[place], "shape", ()))
    }


def _derived_sizes(inputs: list[Any]) -> Iterator[tuple[Any, str]]:
    """A size such as 2*n + 1 is a dimension of its own, which must then agree with its formula."""
    sizes = [size for like in inputs for size in getattr(like, "shape", ()) if fixed(size) is None]
    roots = {str(size): size_from(size) for size in sizes if size.node.expr.is_Symbol}
    for size in sizes:
        formula = size.node.expr
        for root in (symbol for symbol in formula.free_symbols if str(symbol) not in roots):
            offset, rest = formula.as_coeff_Add()
            if (rest / root).is_Integer:
                roots[str(root)] = (size_from(size) - int(offset)) // int(rest / root)
    for size in sizes:
        if not size.node.expr.is_Symbol:
            yield (
                size_from(size) == _evaluate(PythonPrinter().doprint(size.node.expr), roots),
                f"a size is {size}",
            )


def guards_of(programs: list[Any], inputs: list[Any]) -> Iterator[tuple[Any, str]]:
    """Each condition, with its text. Those on layouts are left out, since a model takes any layout."""
    yield from _derived_sizes(inputs)
    sizes = _sizes_by_source(programs[0], inputs)
    for text in dict.fromkeys(text for program in programs for text in program._guards_code):
        if not re.search(r"\.(stride|storage_offset)\(\)", text):
            yield _evaluate(text, sizes), re.sub(r"\bL\['(\w+)'\]", r"\1", text)
