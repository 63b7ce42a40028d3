"""A matrix as the factor solvers see it: shards of whole rows, in this process or on a cluster's workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rankfill.core.observed import Moments, Observed
from rankfill.core.shards import Result, Runner

Arrays = Sequence[np.ndarray | None]
Change = Callable[[Observed], Observed]


class Sharded(ABC):
    """`counts` has each row's number of cells. Where the rows are cut differs, so no task may depend on that."""

    shape: tuple[int, int]
    counts: np.ndarray

    def __len__(self) -> int:
        return int(self.counts.sum())

    @abstractmethod
    def map(self, task: Callable[..., Result], by_row: Arrays, by_column: Arrays, *shared: Any) -> list[Result]:
        """`task(shard, *by_row, *by_column, *shared)` for each shard, in order.

        A task gets its own rows of `by_row`, and at least the rows of `by_column` that `shard.cols` point to.
        """

    @abstractmethod
    def whole(self, task: Callable[..., Result], *shared: Any) -> Result:
        """`task(observed, *shared, runner)` with all the cells in one place. For a small matrix."""

    @abstractmethod
    def changed(self, change: Change) -> "Sharded":
        """The same cells with other values or weights. `change` must treat each cell on its own."""

    @property
    @abstractmethod
    def transposed(self) -> "Sharded":
        """The same cells by column, which are laid out once."""

    @property
    @abstractmethod
    def moments(self) -> Moments:
        """Each column's statistics."""

    @abstractmethod
    def row_moments(self) -> Moments:
        """Each row's statistics."""


class _InMemory(Sharded):
    def __init__(self, observed: Observed, runner: Runner, transposed: Sharded | None = None) -> None:
        self.shape, self.counts = observed.shape, np.diff(observed.indptr)
        self._observed, self._runner, self._transposed = observed, runner, transposed

    @cached_property
    def _shards(self) -> list[Any]:
        return self._observed.shards()

    def map(self, task: Callable[..., Result], by_row: Arrays, by_column: Arrays, *shared: Any) -> list[Result]:
        return self._runner.map(
            lambda shard: task(shard, *taken(by_row, shard.rows), *by_column, *shared), self._shards
        )

    def whole(self, task: Callable[..., Result], *shared: Any) -> Result:
        return task(self._observed, *shared, self._runner)

    def changed(self, change: Change) -> Sharded:
        transposed = None if self._transposed is None else self._transposed.changed(change)
        return _InMemory(change(self._observed), self._runner, transposed)

    @property
    def transposed(self) -> Sharded:
        if self._transposed is None:
            self._transposed = _InMemory(self._observed.transposed(self._runner), self._runner)
        return self._transposed

    @property
    def moments(self) -> Moments:
        return self._observed.moments

    def row_moments(self) -> Moments:
        return self._observed.row_moments()


Cells = Observed | Sharded


def sharded(cells: Cells, runner: Runner) -> Sharded:
    """`cells` on the threads of `runner`, unless they are in shards already."""
    return cells if isinstance(cells, Sharded) else _InMemory(cells, runner)


def taken(arrays: Arrays, rows: slice | np.ndarray) -> list[np.ndarray | None]:
    return [None if array is None else array[rows] for array in arrays]
