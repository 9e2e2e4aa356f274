"""The operator library.

Each function makes a node of a graph, and NumPy arrays among its inputs become constants.
"""
# ruff: noqa: F403

from typing import TYPE_CHECKING

from tenfold.ops.activation import *
from tenfold.ops.arithmetic import *
from tenfold.ops.creation import *
from tenfold.ops.indexing import *
from tenfold.ops.layers import *
from tenfold.ops.logic import *
from tenfold.ops.products import *
from tenfold.ops.reduction import *
from tenfold.ops.sampling import *
from tenfold.ops.segment import *
from tenfold.ops.selection import *
from tenfold.ops.sequences import *
from tenfold.ops.shape import *
from tenfold.ops.signals import *
from tenfold.ops.spatial import *
from tenfold.ops.transcendental import *

if not TYPE_CHECKING:
    __all__ = [
        name for name, value in vars().items() if getattr(value, "__module__", "").startswith("tenfold.ops.")
    ]
