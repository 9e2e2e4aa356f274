"""The kernel language: tensors defined by a formula for each element, loop programs, and schedules.

Any elementwise function of `tenfold.ops` works on scalars too. The common ones are repeated here.
"""

from tenfold.ops import (
    abs,
    ceil,
    cos,
    erf,
    exp,
    floor,
    isinf,
    isnan,
    log,
    maximum,
    minimum,
    power,
    round,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    tanh,
)
from tenfold.te.formulas import (
    compute,
    const,
    dim,
    fma,
    highest,
    lowest,
    padded,
    placeholder,
    reduce_axis,
    require,
    select,
)
from tenfold.te.loops import Buffer, Builder, extern
from tenfold.te.reducers import Reducer, Reduction, max, min, prod, reducer, sum
from tenfold.te.schedule import Loops, Schedule, Stage
from tenfold.values import Expr, Tensor

__all__ = [
    "Buffer", "Builder", "Expr", "Loops", "Reducer", "Reduction", "Schedule", "Stage", "Tensor",
    "abs", "ceil", "compute", "const", "cos", "dim", "erf", "exp", "extern", "floor", "fma", "highest",
    "isinf", "isnan", "log", "lowest", "max", "maximum", "min", "minimum", "padded", "placeholder", "power",
    "prod", "reduce_axis", "reducer", "require", "round", "rsqrt", "select", "sigmoid", "sin", "sqrt", "sum",
    "tanh",
]  # fmt: skip
