"""Models of a mask alone: how likely each row is to take up each column."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill.core import checkpoint, progress
from rankfill.core.archive import storable
from rankfill.core.observed import Observed
from rankfill.core.sharded import Cells, Sharded, sharded
from rankfill.core.shards import Runner
from rankfill.kernels.vector import pad
from rankfill.solvers.factors import Factors, RowProblem, mean_squares
from rankfill.solvers.spectrum import Spectrum

_CONFIDENCE = 1.0  # What a typical event adds to its cell's weight of 1.


@storable
@dataclass(frozen=True, eq=False)
class Uptake:
    """Scores of left right', about 1 for what a row took up and 0 for what it would not."""

    left: np.ndarray
    right: np.ndarray
    spectrum: Spectrum | None  # New rows are its sums, or without one, a row solve at `penalty`.
    penalty: float = 0.0

    def fold_in(self, new: Observed, runner: Runner) -> "Uptake":
        if self.spectrum is not None:
            return replace(self, left=self.spectrum.sums(new, runner))
        squares, axes = np.linalg.eigh(self.right.T @ self.right)
        right = self.right @ axes
        ridge, mean_square = squares + self.penalty, np.square(right).mean(axis=0)
        rows = Factors(self.left, right, ridge, mean_square, 0 * ridge, 1e-4).fold_in(_confident(new), runner).left
        return replace(self, left=rows @ axes.T)


def smoothed_mask(cells: Cells, spectrum: Spectrum, rank: int, runner: Runner) -> Uptake:
    """The mask, projected on the leading `rank` of its own singular vectors with the noise shrunk away."""
    leading = spectrum.leading(rank)
    return Uptake(leading.sums(cells, runner), spectrum.smoother(rank), leading)


def implicit_als(cells: Cells, rank: int, penalty: float, sweeps: int, seed: int, runner: Runner) -> Uptake:
    """Hu, Koren and Volinsky (2008): fit the whole 0/1 mask, with more weight on the ones.

    In coordinates where the other side's Gram matrix is diagonal, all the zeros amount to a ridge.
    """
    rows = sharded(cells, runner).changed(_confident)
    columns, loop = rows.transposed, checkpoint.Loop()
    left = np.zeros((cells.shape[0], rank), np.float32)
    right = 0.1 * np.random.default_rng(seed).standard_normal((cells.shape[1], rank), np.float32)

    def solve(side: Sharded, own: np.ndarray, other: np.ndarray, other_counts: np.ndarray) -> np.ndarray:
        squares, axes = np.linalg.eigh(other.T @ other)
        other = pad(other @ axes, np.float32)
        problem = RowProblem(pad(squares[None] + penalty, np.float32)[0], mean_squares(other, other_counts), steps=3)
        return problem.solve(side, pad(own @ axes, np.float32), other)[0][:, :rank] @ axes.T

    left, right, done = loop.resume(left, right, 0)
    with progress.stage("Implicit ALS sweeps", sweeps - done) as advance:
        for sweep in range(done, sweeps):
            left = solve(rows, left, right, columns.counts)
            right = solve(columns, right, left, rows.counts)
            loop.offer(left, right, sweep + 1)
            advance()
    return Uptake(left, right, None, penalty)


def _confident(cells: Observed) -> Observed:
    """(1 + c) (1 - z)^2 at an event is z^2 + c ((1 + c) / c - z)^2 and a constant."""
    extra = _CONFIDENCE * (np.ones(len(cells), np.float32) if cells.weights is None else cells.weights)
    return replace(cells, weights=extra).with_values((1 + 1 / extra).astype(np.float32))
