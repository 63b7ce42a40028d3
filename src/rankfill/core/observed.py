"""`Observed`, the one form of an incomplete matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rankfill.core import checks
from rankfill.core.archive import storable
from rankfill.core.errors import RankfillError
from rankfill.core.shards import Runner, threads
from rankfill.kernels import cells

_SHARD_CELLS = 1 << 16
_MOST_SHARDS = 64


class Shard(NamedTuple):
    """A run of whole rows, as kernels take them: `indptr` starts at 0, and no weights is an empty array."""

    rows: slice
    cells: slice
    indptr: np.ndarray
    cols: np.ndarray
    values: np.ndarray
    weights: np.ndarray


class Moments(NamedTuple):
    """For each column or row: its cells, their weight, and their weighted mean and variance (NaN with no cells)."""

    count: np.ndarray  # type: ignore[assignment]
    mass: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@storable
@dataclass(frozen=True, eq=False)
class Observed:
    """The observed cells of a matrix, with optional weights, sorted by row and then column.

    Build one with `Observed.of` or `Observed.from_triples`, which check their input. Row i has the
    columns `cols[indptr[i]:indptr[i + 1]]`. A zero is a value like any other; NaN is a hole.

    >>> ratings = Observed.from_triples([0, 0, 1], [0, 2, 1], [5.0, 0.0, 3.0])
    >>> ratings.dense().tolist()
    [[5.0, nan, 0.0], [nan, 3.0, nan]]
    """

    shape: tuple[int, int]
    indptr: np.ndarray = field(repr=False)
    cols: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    weights: np.ndarray | None = field(default=None, repr=False)

    @staticmethod
    def of(matrix: Any, weights: Any = None) -> "Observed":
        """From an array with NaN, a masked array, a pandas, polars or Arrow frame, or a scipy sparse matrix.

        `weights` has one weight a cell: a matrix of the same shape (or a column or row that
        broadcasts to it), or for sparse input a vector in the order of its stored values.
        """
        from rankfill.core.containers import container_of  # Containers are built on this class.

        return container_of(matrix).observed(weights)

    @staticmethod
    def from_dense(dense: np.ndarray, names: Sequence[Any] | None = None) -> "Observed":
        """From a two-dimensional float array with NaN in its holes; `names` serve the error messages."""
        dense = np.require(dense, np.float64, ["C", "W", "E"])
        size = dense.size - np.count_nonzero(np.isnan(dense))
        indptr, cols, values = (
            np.zeros(len(dense) + 1, np.int64),
            np.empty(size + 1, np.int32),
            np.empty(size + 1),
        )
        cells.gather(dense, indptr, cols, values)
        observed = Observed(checks.shape(dense.shape), indptr, cols[:size], values[:size])
        checks.magnitude(observed.values, lambda cell: observed.describe(cell, names))
        return observed

    @staticmethod
    def from_triples(
        rows: Any,
        cols: Any,
        values: Any,
        shape: tuple[int, int] | None = None,
        weights: Any = None,
    ) -> "Observed":
        """From positions (counted from 0) and values in any order, with one optional weight for each."""
        shape = None if shape is None else checks.shape(shape)
        rows, cols = checks.pairs(rows, cols, shape)
        values = checks.vector("values", values, len(rows))
        weights = None if weights is None else checks.vector("weights", weights, len(rows))
        if shape is None:
            if not len(rows):
                raise RankfillError("There is no observed cell: the triples are empty.")
            shape = int(rows.max()) + 1, int(cols.max()) + 1
        if (holes := np.isnan(values)).any():
            rows, cols, values, weights = (None if a is None else a[~holes] for a in (rows, cols, values, weights))
        observed, repeats = _sorted(shape, rows, cols, values, weights)
        if repeats.any():
            raise RankfillError(
                f"There is a duplicate entry for {observed.describe(int(repeats.argmax()))} "
                f"({np.count_nonzero(repeats):,} in all). Keep one value for each cell, or average them."
            )
        checks.magnitude(observed.values, observed.describe)
        return observed if weights is None else observed.weighted(observed.weights)

    def __len__(self) -> int:
        """The number of observed cells."""
        return len(self.cols)

    def rows(self) -> np.ndarray:
        """The row of each cell."""
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.indptr))

    def row_of(self, cells: Any) -> np.ndarray:
        """The rows of the cells at some places."""
        return (np.searchsorted(self.indptr, cells, side="right") - 1).astype(np.int32)

    def describe(self, cell: int, names: Sequence[Any] | None = None) -> str:
        """Where a cell is, for a message."""
        column = self.cols[cell]
        return f"row {self.row_of(cell)}, column {column if names is None else repr(names[column])}"

    def dense(self) -> np.ndarray:
        """An array with NaN in the holes."""
        return self.write_into(np.full(self.shape, np.nan))

    def write_into(self, dense: np.ndarray) -> np.ndarray:
        """Put the cells' values in their places in an array of this shape."""
        if dense.shape != self.shape:
            raise ValueError(f"The array has shape {dense.shape}, not {self.shape}.")
        cells.place(self.indptr, self.cols, self.values, dense)
        return dense

    def find(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """The place among the cells of each (row, column) pair, or -1 where it is not observed."""
        keys = np.append(self.rows() * np.int64(self.shape[1]) + self.cols, np.iinfo(np.int64).max)
        wanted = rows * np.int64(self.shape[1]) + cols
        places = np.searchsorted(keys, wanted)
        return np.where(keys[places] == wanted, places, -1)

    def transposed(self, runner: Runner | None = None) -> "Observed":
        """The same cells, sorted by column and then row."""
        return _grouped(self.shape[::-1], self.cols, self.rows(), self.values, self.weights, runner)

    def subset(self, keep: np.ndarray) -> "Observed":
        """The cells where `keep` is true, in a matrix of the same shape."""
        indptr = self.indptr - np.searchsorted(np.flatnonzero(~keep), self.indptr)
        weights = None if self.weights is None else self.weights[keep]
        return Observed(self.shape, indptr, self.cols[keep], self.values[keep], weights)

    def of_rows(self, rows: np.ndarray) -> "Observed":
        """The matrix of these rows, in this order."""
        counts = np.diff(self.indptr)[rows]
        indptr = np.append(0, np.cumsum(counts))
        own = np.repeat(self.indptr[rows] - indptr[:-1], counts) + np.arange(indptr[-1])
        values, weights = (a if a is None or not len(a) else a[own] for a in (self.values, self.weights))
        return Observed((len(rows), self.shape[1]), indptr, self.cols[own], values, weights)  # type: ignore[arg-type]

    def positions(self) -> "Observed":
        """Where the cells are, without the memory that their values take."""
        return Observed(self.shape, self.indptr, self.cols, self.values[:0].copy())

    def with_values(self, values: np.ndarray) -> "Observed":
        """The same cells with other values, and the weights in their precision."""
        weights = None if self.weights is None else self.weights.astype(values.dtype, copy=False)
        return replace(self, values=values, weights=weights)

    def weighted(self, weights: Any) -> "Observed":
        """The same cells with one weight each, in the cells' order."""
        checks.weights(weights, self.describe)
        return replace(self, weights=weights)

    def informative(self) -> "Observed":
        """Without the cells of weight 0, which no fit may depend on."""
        return self if self.weights is None or self.weights.all() else self.subset(self.weights > 0)

    def kernel_weights(self) -> np.ndarray:
        """The weights as kernels take them: empty where all are 1."""
        return self.values[:0] if self.weights is None else self.weights

    @cached_property
    def moments(self) -> Moments:
        """Each column's statistics."""
        return self._moments(self.cols, self.shape[1])

    def row_moments(self) -> Moments:
        """Each row's statistics."""
        return self._moments(self.rows(), self.shape[0])

    def _moments(self, keys: np.ndarray, groups: int) -> Moments:
        sums = np.zeros((groups, 5))
        cells.moments(keys, self.values, self.kernel_weights(), sums)
        count, mass, first, second, origin = sums.T
        with np.errstate(invalid="ignore"):
            shift = first / mass
            return Moments(count.astype(np.int64), mass, origin + shift, np.maximum(second / mass - shift**2, 0))

    def shards(self, least: int = 0) -> list[Shard]:
        """Runs of rows with about equal numbers of cells, and about `least` cells or more each."""
        count = min(_MOST_SHARDS, len(self) // max(least, _SHARD_CELLS))
        cuts: Any = np.searchsorted(self.indptr, np.arange(1, count) * (len(self) // count)) if count > 1 else []
        result, weights = [], self.kernel_weights()
        for start, stop in pairwise(sorted({0, *map(int, cuts), self.shape[0]})):
            indptr = self.indptr[start : stop + 1]
            own = slice(int(indptr[0]), int(indptr[-1]))
            result.append(
                Shard(
                    slice(start, stop),
                    own,
                    indptr - own.start,
                    self.cols[own],
                    self.values[own],
                    weights[own],
                )
            )
        return result


def _starts(keys: np.ndarray, groups: int) -> np.ndarray:
    counts = np.zeros(groups + 1, np.int64)
    cells.count(keys, counts[1:])
    return np.cumsum(counts)


def _scattered(source: np.ndarray, keys: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    result = np.empty_like(source)
    cells.scatter(keys, indptr.copy(), source, result)
    return result


def _grouped(
    shape: tuple[int, int],
    rows: np.ndarray,
    cols: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray | None,
    runner: Runner | None = None,
) -> Observed:
    """Cells grouped by row, keeping their order within each."""
    indptr = _starts(rows, shape[0])
    sources = [cols, values] if weights is None else [cols, values, weights]
    if runner is None or len(values) < _SHARD_CELLS:
        return Observed(shape, indptr, *(_scattered(source, rows, indptr) for source in sources))
    return Observed(shape, indptr, *runner.map(_scattered, sources, rows, indptr))


def _sorted(
    shape: tuple[int, int], rows: np.ndarray, cols: np.ndarray, values: np.ndarray, weights: np.ndarray | None
) -> tuple[Observed, np.ndarray]:
    """Cells in their one canonical order, and which of them repeat the one before."""
    with threads() as runner:
        if (rows[1:] >= rows[:-1]).all():
            observed = Observed(shape, _starts(rows, shape[0]), cols, values, weights)
            if not (repeats := _unordered(observed)).any():
                return replace(observed, cols=cols.copy()), repeats  # The user may go on to change theirs.
        observed = _grouped(shape[::-1], cols, rows, values, weights, runner).transposed(runner)
    return observed, _unordered(observed)


def merged(shape: tuple[int, int], rows: np.ndarray, cols: np.ndarray, values: np.ndarray) -> tuple[Observed, int]:
    """From trusted int32 positions, with the mean where a cell is repeated; and the number of repeats."""
    observed, repeats = _sorted(shape, rows, cols, values, None)
    if not repeats.any():
        return observed, 0
    later = np.flatnonzero(repeats)
    result = observed.subset(~repeats)
    places, groups, sizes = np.unique(later - np.arange(1, len(later) + 1), return_inverse=True, return_counts=True)
    result.values[places] = (result.values[places] + np.bincount(groups, observed.values[later])) / (sizes + 1)
    return result, len(later)


def _unordered(observed: Observed) -> np.ndarray:
    """Which cells do not come strictly after the one before them in their row."""
    result = np.zeros(len(observed) + 1, bool)
    np.less_equal(observed.cols[1:], observed.cols[:-1], out=result[1:-1])
    result[observed.indptr] = False
    return result[:-1]
