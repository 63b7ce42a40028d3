"""A matrix that stays on a cluster's workers, in blocks of whole rows and again in blocks of whole columns."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from rankfill.core.cluster import Cluster, Future
from rankfill.core.errors import RankfillError
from rankfill.core.observed import Moments, Observed, Shard
from rankfill.core.sharded import Arrays, Change, Sharded, taken
from rankfill.core.shards import Result, threads
from rankfill.kernels.vector import LANES, pad

_MOST_CELLS = 1 << 25  # In a block, unless one row has more.


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows. `cells` has only the columns that are `needed`, so only their factors must be sent."""

    cells: Observed
    needed: np.ndarray
    repeats: int

    @staticmethod
    def of(cells: Observed, repeats: int) -> "Block":
        needed = np.zeros(cells.shape[1], bool)
        needed[cells.cols] = True
        if not needed[:-1].all():  # Or else each column keeps its number.
            cells = replace(cells, cols=(np.cumsum(needed, dtype=np.int32) - 1)[cells.cols])
        return Block(replace(cells, shape=(cells.shape[0], int(needed.sum()))), needed, repeats)

    def widened(self) -> Observed:
        """The rows with all the matrix's columns."""
        cols = np.flatnonzero(self.needed).astype(np.int32)[self.cells.cols]
        return replace(self.cells, shape=(self.cells.shape[0], len(self.needed)), cols=cols)

    def __sizeof__(self) -> int:
        """Dask goes by this in leaving a block where it is."""
        arrays = self.cells.indptr, self.cells.cols, self.cells.values, self.cells.kernel_weights(), self.needed
        return sum(array.nbytes for array in arrays)


def cuts(counts: np.ndarray, workers: int) -> np.ndarray:
    """Where to cut rows of these sizes into blocks of about equal work, the same number for each worker."""
    work = np.cumsum(counts + 10)  # A row costs about as much as ten cells.
    blocks = max(workers, 1) * max(1, -(-int(counts.sum()) // (max(workers, 1) * _MOST_CELLS)))
    return np.unique([0, *np.searchsorted(work, np.arange(1, blocks) * (work[-1] / blocks)), len(counts)])


class Blocks:
    """The futures of a matrix's blocks of rows, and the little that the client knows of them."""

    def __init__(self, cluster: Cluster, futures: list[Future], edges: np.ndarray, width: int) -> None:
        self.cluster, self._futures, self.shape = cluster, futures, (int(edges[-1]), width)
        self.rows = [slice(int(start), int(stop)) for start, stop in pairwise(edges)]
        outlines = cluster.gather([cluster.submit("outline", _outline, block) for block in futures])
        counts, self._needed, repeats = zip(*outlines, strict=True)
        self.counts, self.repeats = np.concatenate(counts), sum(repeats)
        needs = sum(int(np.bitwise_count(bits).sum()) for bits in self._needed)
        # Where a worker's many blocks need the same rows, one copy of all is fewer rows than a copy for each.
        self.overlap = needs > width * len(set(cluster.places()))

    def __len__(self) -> int:
        return int(self.counts.sum())

    def needed(self, block: int) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(self._needed[block]))

    def each(self, name: str, tasks: Any, *inputs: Future) -> list[Any]:
        """`task(block, *inputs)` for each block and its own task, on the worker that has it. None skips a block."""
        jobs = zip(tasks, self._futures, self.cluster.homes(self._futures), strict=True)
        started = [self.cluster.submit(name, task, block, *inputs, near=home) for task, block, home in jobs if task]
        return self.cluster.gather(started)

    def together(self, task: Callable[[Observed], Result]) -> Result:
        return self.cluster.gather([self.cluster.submit("search", partial(_on_stacked, task), *self._futures)])[0]

    def require_open(self) -> None:
        if not self.cluster or not self.cluster.is_open:
            raise RankfillError(
                "The items that each user has seen were kept on the cluster, and its client is closed. "
                "List items, or save the model and load it, while the client is open."
            )

    def positions(self) -> Observed:
        """Where the cells are. They pass through memory a block at a time, into a temporary file."""
        self.require_open()
        with tempfile.TemporaryFile() as file:
            for future in self._futures:
                file.write(self.cluster.gather([self.cluster.submit("positions", _columns, future)])[0])
            file.flush()
            cols = np.memmap(file, np.int32, "r")
        return Observed(self.shape, np.append(0, np.cumsum(self.counts)), cols, np.empty(0, np.float32))


class OnWorkers(Sharded):
    """`changes` are made to a block each time that it is used, so the workers hold one version of it."""

    def __init__(self, rows: Blocks, columns: Blocks, changes: tuple[Change, ...] = ()) -> None:
        self.shape, self.counts = rows.shape, rows.counts
        self.blocks, self._columns, self._changes = rows, columns, changes

    def map(self, task: Callable[..., Result], by_row: Arrays, by_column: Arrays, *shared: Any) -> list[Result]:
        blocks = self.blocks
        tasks = [partial(_on_shard, task, self._changes, rows, taken(by_row, rows), shared) for rows in blocks.rows]
        if blocks.overlap:
            return blocks.each("step", (partial(_picking, own) for own in tasks), blocks.cluster.share(by_column))
        needs = (taken(by_column, blocks.needed(at)) for at in range(len(tasks)))
        return blocks.each("step", map(partial, tasks, needs))

    def whole(self, task: Callable[..., Result], *shared: Any) -> Result:
        return self.blocks.together(partial(_with_runner, task, self._changes, shared))

    def changed(self, change: Change) -> Sharded:
        return OnWorkers(self.blocks, self._columns, (*self._changes, change))

    @property
    def transposed(self) -> Sharded:
        return OnWorkers(self._columns, self.blocks, self._changes)

    @cached_property
    def moments(self) -> Moments:
        return self.transposed.row_moments()

    def row_moments(self) -> Moments:
        parts = self.blocks.each("moments", [partial(_row_moments, self._changes)] * len(self.blocks.rows))
        return Moments(*map(np.concatenate, zip(*parts, strict=True)))


def _outline(block: Block) -> tuple[np.ndarray, np.ndarray, int]:
    return np.diff(block.cells.indptr), np.packbits(block.needed), block.repeats


def _columns(block: Block) -> np.ndarray:
    return block.widened().cols


def _changed(cells: Observed, changes: Sequence[Change]) -> Observed:
    return reduce(lambda result, change: change(result), changes, cells)


def _row_moments(changes: Sequence[Change], block: Block) -> Moments:
    return _changed(block.cells, changes).row_moments()


def _picking(task: Callable[[Arrays, Block], Result], block: Block, by_column: Arrays) -> Result:
    return task(taken(by_column, np.flatnonzero(block.needed)), block)


def _on_shard(
    task: Callable[..., Result],
    changes: Sequence[Change],
    rows: slice,
    own: Arrays,
    shared: Any,
    others: Arrays,
    block: Block,
) -> Result:
    cells = _changed(block.cells, changes)
    shard = Shard(rows, slice(0, len(cells)), cells.indptr, cells.cols, cells.values, cells.kernel_weights())
    return task(shard, *own, *map(_aligned, others), *shared)


def _aligned(array: np.ndarray | None) -> np.ndarray | None:
    """Padded factors no longer start on a cache line when they come off the wire."""
    return pad(array, array.dtype) if array is not None and array.ndim == 2 and array.shape[1] % LANES == 0 else array


def _on_stacked(task: Callable[[Observed], Result], *blocks: Block) -> Result:
    parts = [block.widened() for block in blocks]
    indptr = np.append(0, np.cumsum(np.concatenate([np.diff(part.indptr) for part in parts])))
    cols, values = np.concatenate([part.cols for part in parts]), np.concatenate([part.values for part in parts])
    weights = None if parts[0].weights is None else np.concatenate([part.kernel_weights() for part in parts])
    return task(Observed((len(indptr) - 1, parts[0].shape[1]), indptr, cols, values, weights))


def _with_runner(task: Callable[..., Result], changes: Sequence[Change], shared: Any, cells: Observed) -> Result:
    with threads(1) as runner:
        return task(_changed(cells, changes), *shared, runner)
