"""The leading singular vectors of the mask: who took up what, whatever they made of it.

Cell (i, j) counts as 1 / (sqrt(row i's cells) * fourth root(column j's cells)), so that neither the
busiest rows nor the most popular columns take all the vectors.
"""

from dataclasses import dataclass, replace

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.observed import Observed, Shard
from rankfill.core.sharded import Cells, Sharded, sharded
from rankfill.core.shards import Runner
from rankfill.kernels import products
from rankfill.kernels.vector import LANES, pad, padded
from rankfill.solvers.grams import leading_axes

MOST_VECTORS = 96
_ITERATIONS = 3


@storable
@dataclass(frozen=True, eq=False)
class Spectrum:
    """Any row's `sums` are its coordinates, and `columns` are the columns' own."""

    basis: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def sums(self, cells: Cells, runner: Runner) -> np.ndarray:
        """For each row, the weighted sum of `basis` over its cells."""
        return _times(sharded(cells, runner), self.basis)

    def smoother(self, rank: int) -> np.ndarray:
        """The columns' factors for which `sums` times them is the mask with its noise shrunk away.

        Each squared singular value is lowered by the first one that is left out.
        """
        rank = min(rank, len(self.values))
        floor = self.values[rank] if rank < len(self.values) else 0.9 * self.values[-1]
        return self.columns[:, :rank] * (1 - (floor / self.values[:rank]) ** 2).clip(1e-3).astype(np.float32)

    def leading(self, rank: int) -> "Spectrum":
        return Spectrum(self.basis[:, :rank], self.columns[:, :rank], self.values[:rank])


def feature_count(cells: Cells) -> int:
    """How many vectors can describe the rows and columns: none if the matrix is small or mostly full."""
    counts = cells.counts if isinstance(cells, Sharded) else np.diff(cells.indptr)
    height, width = int(np.count_nonzero(counts)), int(np.count_nonzero(cells.moments.count))
    return 0 if 3 * len(cells) > height * width else min(MOST_VECTORS, LANES * (min(height, width) // 64))


def mask_spectrum(cells: Cells, rank: int, seed: int, runner: Runner) -> Spectrum:
    """Up to `rank` vectors, by subspace iteration. Weights, if any, stand in for the mask's ones."""
    rows = sharded(cells, runner)
    columns, rank = rows.transposed, min(rank, *rows.shape)
    damping = np.maximum(columns.counts, 1)[:, None].astype(np.float32) ** -0.25
    vectors = np.random.default_rng(seed).standard_normal((rows.shape[1], rank), np.float32)
    vectors *= columns.counts[:, None] > 0
    for _ in range(_ITERATIONS + 1):
        means = _times(rows, vectors * damping)
        means /= np.maximum(rows.counts, 1)[:, None].astype(np.float32)
        vectors, squares = leading_axes(_times(columns, means) * damping)
    return Spectrum(vectors * damping, vectors / damping, np.sqrt(squares))


def unweighted(cells: Observed) -> Observed:
    return replace(cells, weights=None)


def _times(cells: Sharded, basis: np.ndarray) -> np.ndarray:
    parts = cells.map(_sums, [], [pad(basis, np.float32)])
    return np.concatenate([part[:, : basis.shape[1]] for part in parts])


def _sums(shard: Shard, basis: np.ndarray) -> np.ndarray:
    ones = shard.weights.astype(np.float32) if len(shard.weights) else np.ones(len(shard.cols), np.float32)
    out = padded(len(shard.indptr) - 1, basis.shape[1], np.float32)
    products.times(shard.indptr, shard.cols, ones, basis, out)
    return out
