"""Schedules by hand. A schedule says how formulas run, and never what they compute."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from tenfold import _compiler
from tenfold.errors import InvalidModel
from tenfold.graph import Graph
from tenfold.operands import as_expr, as_index, as_int, as_ints, as_list, normalize_axes
from tenfold.te.reducers import as_condition
from tenfold.values import Expr, Size, Tensor


def _axes(raws: Iterable[_compiler.Expr]) -> tuple[Expr, ...]:
    return tuple(Expr(raw, weak=True) for raw in raws)


def _loop(axis: Expr) -> _compiler.Expr:
    return as_expr(axis)._raw


def _tensor(stage: Stage | Tensor | Sequence[Tensor]) -> _compiler.Tensor:
    if isinstance(stage, Stage):
        return stage._tensor
    first = stage[0] if isinstance(stage, tuple | list) and stage else stage
    if not isinstance(first, Tensor):
        raise InvalidModel(f"expected a stage or its tensor, not {stage!r}")
    return first._raw


class Loops:
    """The loops of a stage.

    They are named by axes: the formula's at first, then those that split and fuse give.
    """

    def __init__(self, schedule: Schedule, tensor: _compiler.Tensor, variant: int = -1) -> None:
        self._schedule = schedule
        self._tensor = tensor
        self._variant = variant

    @property
    def _nest(self) -> _compiler.LoopNest:
        return self._schedule._raw.nest(self._tensor, self._variant)

    @property
    def loops(self) -> tuple[Expr, ...]:
        """The loops as they are now, outermost first."""
        return _axes(self._nest.loops())

    def split(self, axis: Expr, factor: Size) -> tuple[Expr, Expr]:
        """Gives an outer loop and an inner one of `factor` steps, which need not divide and may use
        dimensions.
        """
        outer, inner = _axes(self._nest.split(_loop(axis), as_index(factor, "a factor")))
        return outer, inner

    def fuse(self, outer: Expr, *inner: Expr) -> Expr:
        """Joins adjacent loops into one."""
        for axis in inner:
            outer = Expr(self._nest.fuse(_loop(outer), _loop(axis)), weak=True)
        return outer

    def reorder(self, *axes: Expr | Sequence[Expr]) -> Self:
        """Puts these loops in this order, outermost first, in the places that they hold between them."""
        self._nest.reorder([_loop(axis) for given in axes for axis in as_list(given)])
        return self

    def vectorize(self, axis: Expr) -> Self:
        """Runs a loop of constant extent as the lanes of a vector.

        Lanes of a reduction keep partial results.
        """
        self._nest.vectorize(_loop(axis))
        return self

    def unroll(self, axis: Expr) -> Self:
        """Writes out each step of a loop of constant extent."""
        self._nest.unroll(_loop(axis))
        return self

    def parallel(self, axis: Expr) -> Self:
        """Shares a loop out among threads. For a reduction axis, use rfactor first."""
        self._nest.parallel(_loop(axis))
        return self

    def accumulate_in_blocks(self, axis: Expr) -> Self:
        """Reduces each step of a reduction loop on its own, so that the error of a long sum grows slowly."""
        self._nest.accumulate_in_blocks(_loop(axis))
        return self

    def prefetch(self, tensor: Stage | Tensor, axis: Expr, distance: Size = 1) -> Self:
        """In each step of a loop, fetches what the stage will read of `tensor` `distance` steps later."""
        ahead = as_index(distance, "a distance")
        self._schedule._raw.prefetch(self._tensor, self._variant, _tensor(tensor), _loop(axis), ahead)
        return self

    def bind(self, axis: Expr, thread: str) -> Self:
        """Gives each step of a loop to a GPU's block or thread: "block.x", "thread.y" and so on.

        Threads that share a reduction axis combine their results in an allreduce.
        """
        self._nest.bind(_loop(axis), str(thread))
        return self

    def pipeline(self, axis: Expr, buffers: int) -> Self:
        """Keeps `buffers` steps' worth of what a loop computes in shared memory, and fills those ahead."""
        self._nest.pipeline(_loop(axis), as_int(buffers))
        return self

    def tensorize(self, unit: str, rows: Expr, columns: Expr, depth: Expr) -> Self:
        """Gives three loops of a product to a GPU's tensor cores, through the unit "mma".

        They become the innermost, and the unit's threads are "thread.x".
        """
        self._nest.tensorize(str(unit), _loop(rows), _loop(columns), _loop(depth))
        return self


class Stage(Loops):
    """A formula, with the choices about it: its loops, its layout and where it is computed."""

    @property
    def name(self) -> str:
        return self._tensor.name()

    @property
    def axes(self) -> tuple[Expr, ...]:
        """The indices of its result."""
        return _axes(self._schedule._raw.axes(self._tensor))

    @property
    def reduce_axes(self) -> tuple[Expr, ...]:
        return _axes(self._schedule._raw.reduce_axes(self._tensor))

    @property
    def inputs(self) -> list[Tensor]:
        """The tensors that it reads."""
        return list(map(Tensor, self._schedule._raw.inputs(self._tensor)))

    @property
    def outputs(self) -> list[Tensor]:
        return list(map(Tensor, self._schedule._raw.outputs(self._tensor)))

    def inline(self) -> None:
        """Puts its formula in place of each read of it. The stage is then gone."""
        self._schedule._raw.inline(self._tensor)

    def compute_at(self, reader: Stage | Tensor, axis: Expr) -> Self:
        """Computes what each step of a loop of `reader` needs of it, there, in scratch memory."""
        self._schedule._raw.compute_at(self._tensor, _tensor(reader), _loop(axis))
        return self

    def epilogue(self, host: Stage | Tensor) -> Self:
        """Runs it inside the loops of `host`, which it reads, on those values while they are in registers."""
        self._schedule._raw.epilogue(self._tensor, _tensor(host))
        return self

    def layout(
        self, order: Sequence[int], *, panels: Mapping[int, int] | None = None, padding: int = 0
    ) -> Self:
        """Stores its axes in this `order`, outermost first. Formulas still index it as before.

        Args:
            panels: From an axis to a width. The axis's place then holds the number of the panel, and the
                position within the panel goes innermost.
            padding: Unused elements after each row, so that rows don't alias in cache.
        """
        rank = len(self._tensor.shape())
        widths = dict(
            zip(normalize_axes(list(panels or {}), rank), as_ints((panels or {}).values()), strict=True)
        )
        places = [(axis, widths.get(axis, 1), 0, 0) for axis in normalize_axes(order, rank)]
        if places:
            places[-1] = (*places[-1][:3], as_int(padding))
        self._schedule._raw.layout(
            self._tensor, places + [(axis, 1, width, 0) for axis, width in widths.items()]
        )
        return self

    def specialize(self, condition: Expr) -> Loops:
        """Other loops for when a condition on dimensions holds.

        They start as a copy of the loops as they are now.
        """
        variant = self._schedule._raw.specialize(self._tensor, as_condition(condition, "a condition")._raw)
        return Loops(self._schedule, self._tensor, variant)

    def __repr__(self) -> str:
        return f"<Stage {self.name}>"


class Schedule:
    """A stage for each formula of a graph. Those that it leaves untouched are scheduled automatically."""

    def __init__(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise InvalidModel(f"a schedule is made for a tenfold.Graph, not for {type(graph).__name__}")
        self._native: _compiler.Schedule | None = _compiler.Schedule(graph._raw)

    @staticmethod
    @contextmanager
    def _borrow(raw: _compiler.Schedule) -> Iterator[Schedule]:
        schedule = Schedule.__new__(Schedule)
        schedule._native = raw
        try:
            yield schedule
        finally:
            schedule._native = None

    @property
    def _raw(self) -> _compiler.Schedule:
        if self._native is None:
            raise InvalidModel("an operator's schedule can be used only within the function that got it")
        return self._native

    def __getitem__(self, tensor: Stage | Tensor | Sequence[Tensor]) -> Stage:
        """The stage that computes a tensor."""
        return Stage(self, self._raw.outputs(_tensor(tensor))[0])

    @property
    def stages(self) -> list[Stage]:
        """Each after those that it reads."""
        return [Stage(self, tensor) for tensor in self._raw.stages()]

    def rfactor(self, stage: Stage | Tensor | Sequence[Tensor], axis: Expr) -> Stage:
        """A new stage of partial results whose first axis is this reduction loop.

        `stage` then reduces it alone.
        """
        return Stage(self, self._raw.rfactor(_tensor(stage), _loop(axis)))

    def cache_read(self, tensor: Stage | Tensor, readers: Stage | Tensor | Sequence[Stage | Tensor]) -> Stage:
        """A new stage that copies `tensor`, and which `readers` read in its place."""
        return Stage(
            self, self._raw.cache_read(_tensor(tensor), [_tensor(reader) for reader in as_list(readers)])
        )

    def cache_write(self, stage: Stage | Tensor | Sequence[Tensor]) -> Stage:
        """A new stage that does the work of `stage`, which then only copies it."""
        return Stage(self, self._raw.cache_write(_tensor(stage)))

    def __str__(self) -> str:
        return str(self._raw)
