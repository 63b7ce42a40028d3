"""A low-rank completion, and the row solve that fits one of its sides with the other held fixed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.observed import Observed, Shard
from rankfill.core.shards import Runner
from rankfill.kernels import products, row_solve
from rankfill.kernels.vector import pad, padded
from rankfill.solvers.completion import Completion

_PAIRS_A_SHARD = 1 << 17


@dataclass(frozen=True, eq=False)
class RowProblem:
    """The ridge regression of each row's cells on the padded factors `other`. See `row_solve.solve_rows`."""

    other: np.ndarray
    ridge: np.ndarray
    mean_square: np.ndarray
    prior: np.ndarray | None = None
    steps: int = 2
    tol: float = 0.0
    relaxation: float = 1.0

    def solve(self, shards: list[Shard], start: np.ndarray, runner: Runner) -> tuple[np.ndarray, float, float]:
        """The improved rows, the squared error at `start`, and the fall in that plus the ridge terms."""
        blocks, errors, falls = zip(*runner.map(self._solve_shard, shards, start), strict=True)
        return np.concatenate(blocks, out=padded(len(start), start.shape[1], start.dtype)), sum(errors), sum(falls)

    def _solve_shard(self, shard: Shard, start: np.ndarray) -> tuple[np.ndarray, float, float]:
        block = start[shard.rows].copy()
        error, fall = row_solve.solve_rows(
            shard.indptr,
            shard.cols,
            shard.values,
            shard.weights,
            self.other,
            self.ridge,
            self.mean_square,
            block[:0] if self.prior is None else self.prior[shard.rows],
            self.steps,
            self.tol,
            self.relaxation,
            block,
            np.empty((row_solve.SCRATCH_ROWS, block.shape[1]), block.dtype),
            np.empty(row_solve.CHUNK + 3, block.dtype),
        )
        return block, error, fall


def mean_squares(factors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean square of each factor over the cells, where row i of `factors` has counts[i] cells."""
    return (counts / max(counts.sum(), 1)).astype(factors.dtype) @ np.square(factors)


@storable
@dataclass(frozen=True, eq=False)
class Factors(Completion):
    """The completion unit * left right'.

    A new row is the ridge regression of its cells, divided by `unit`, on `right`. Its coordinates
    whose `mean_square` is 0 are not fitted but copied from `template`.
    """

    left: np.ndarray
    right: np.ndarray
    ridge: np.ndarray
    mean_square: np.ndarray
    template: np.ndarray
    tol: float
    unit: float = 1.0

    @cached_property
    def _padded(self) -> tuple[np.ndarray, np.ndarray]:
        return pad(self.left, self.left.dtype), pad(self.right, self.right.dtype)

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        starts = range(0, max(len(rows), 1), _PAIRS_A_SHARD)
        pairs = [(rows[first : first + _PAIRS_A_SHARD], cols[first : first + _PAIRS_A_SHARD]) for first in starts]
        return self.unit * np.concatenate(runner.map(_pair_products, pairs, *self._padded))

    def dense(self, shape: tuple[int, int], skipped: Observed | None, runner: Runner) -> np.ndarray:
        return (self.unit * self.left.astype(np.float64)) @ self.right.T

    def fold_in(self, new: Observed, runner: Runner) -> "Factors":
        dtype, rank = self.right.dtype, self.right.shape[1]
        new = new.with_values((new.values / self.unit).astype(dtype, copy=False))
        ridge, mean_square, template = pad(np.array([self.ridge, self.mean_square, self.template]), dtype)
        problem = RowProblem(self._padded[1], ridge, mean_square, steps=20 + 10 * rank, tol=self.tol)
        left, _, _ = problem.solve(new.shards(), np.broadcast_to(template, (new.shape[0], len(template))), runner)
        return replace(self, left=left[:, :rank])


def _pair_products(pairs: tuple[np.ndarray, np.ndarray], left: np.ndarray, right: np.ndarray) -> np.ndarray:
    result = np.empty(len(pairs[0]))
    products.pair_products(left, right, *pairs, result)
    return result


def fold_in_tolerance(tol: float) -> float:
    """How closely new rows are solved for a fit that stopped at `tol`."""
    return max(tol / 100, 1e-12)
