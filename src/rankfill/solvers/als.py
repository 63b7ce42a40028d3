"""Alternating least squares for Z = U V' + row bias + column bias.

It minimizes 1/2 sum of weight * (Y - Z)^2 + penalty / 2 * (|U|^2 + |V|^2) + a ridge on the biases.
With biases a row is stored as [u, bias, 1] and a column as [v, 1, bias], so Z is a plain product.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rankfill.core import checkpoint, progress
from rankfill.core.observed import Moments
from rankfill.core.sharded import Cells, sharded
from rankfill.core.shards import Runner
from rankfill.kernels.vector import padded
from rankfill.solvers.completion import Stopping, precision
from rankfill.solvers.factors import Factors, RowProblem, fold_in_tolerance, in_units, mean_squares, root_mean_square
from rankfill.solvers.grams import balancing

_RELAXATION = 1.5  # Overshooting each half sweep saves about a third of the sweeps.
_START_SIZE = 0.3


@dataclass(frozen=True, eq=False)
class AlternatingFit:
    completion: Factors
    rank: int
    objective: float
    squared_error: float
    column_ridge: np.ndarray
    iterations: int
    converged: bool

    def parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The row and column factors, then the row and column biases, in the data's units."""
        left, right, unit, rank = self.completion.left, self.completion.right, self.completion.unit, self.rank
        biases = (
            side[:, at : at + 1].sum(axis=1, dtype=float) * unit for side, at in ((left, rank), (right, rank + 1))
        )
        return left[:, :rank].astype(float) * unit**0.5, right[:, :rank].astype(float) * unit**0.5, *biases


class Alternation:
    """One matrix, laid out by row and by column once for any number of fits.

    `offsets`, where given, are the column means that were taken out. Column biases then pull them
    toward their common mean, so that a column with few cells is not taken at its word.
    """

    def __init__(self, cells: Cells, biases: bool, offsets: np.ndarray | None, tol: float, runner: Runner) -> None:
        observed = sharded(cells, runner)
        self.shape, self.biases, columns = observed.shape, biases, observed.moments
        self._mass = float(columns.mass.sum())
        self._mean_weight = self._mass / len(observed)
        unit = root_mean_square(columns)
        self.unit = 1.0 if abs(unit - 1) < 1e-6 else unit  # Standardized cells need no copy.
        # About the spectral norm that the cells would have if they were pure noise.
        sides = self.shape[0] ** -0.5 + self.shape[1] ** -0.5
        self.noise_level = self.unit * (self._mean_weight * self._mass) ** 0.5 * sides
        self._dtype = precision(observed, tol)  # type: ignore[arg-type]
        self._steps = 2 if self._dtype is np.float32 else 3
        self._rows = observed.changed(partial(in_units, unit=self.unit, dtype=self._dtype))
        self._columns = self._rows.transposed

        self._pull, self._column_means = np.zeros(self.shape[1]), np.nan_to_num(columns.mean) / self.unit
        self._bias_variances = (0.0, 0.0)
        if biases:
            rows = observed.row_moments()
            between_columns = np.inf
            if offsets is not None:
                self._pull = (np.nansum(columns.mass * (offsets + columns.mean)) / self._mass - offsets) / self.unit
                between_columns = _variance_between(columns._replace(mean=offsets + columns.mean)) / self.unit**2
            self._bias_variances = (_variance_between(rows) / self.unit**2, between_columns)

    def fit(
        self, rank: int, penalty: float, stopping: Stopping, seed: int, start: AlternatingFit | None = None
    ) -> AlternatingFit:
        left, right = self._begin(rank, seed, start)
        penalty /= self.unit
        prior = None
        if self._pull.any():
            prior = np.zeros_like(right)
            prior[:, rank + 1] = self._pull
        # From a cold start a small penalty is reached by stages, which keeps clear of poor local minima.
        (height, width), noise_level = self.shape, self.noise_level / self.unit
        level = noise_level if start is None and rank else penalty
        loop = checkpoint.Loop()
        left, right, level, values, sweeps = loop.resume(left, right, level, np.zeros(rank), 0)
        converged = False
        with progress.stage("ALS sweeps") as advance:
            while sweeps < stopping.max_iter and not converged:
                loop.offer(left, right, level, values, sweeps)
                level = level / 2 if level / 2 > max(penalty, 1e-4 * noise_level) else penalty
                relaxation = _RELAXATION if sweeps else 1.0
                row_ridge, column_ridge = self._ridges(rank, level, left.shape[1])
                by_rows = self._problem(right, self._columns.counts, row_ridge, rank + 1, relaxation)
                left, _, row_fall = by_rows.solve(self._rows, left, right)
                by_columns = self._problem(left, self._rows.counts, column_ridge, rank, relaxation)
                size = _ridge_term(left, row_ridge) + _ridge_term(
                    right if prior is None else right - prior, column_ridge
                )
                right, errors, column_fall = by_columns.solve(self._columns, right, left, prior)
                twice_objective = max(errors.sum() + size - column_fall, 0.0)
                if self.biases:
                    _recentre(left, right, rank, rank + 1, row_ridge, column_ridge, self._pull)
                    _recentre(right, left, rank + 1, rank, column_ridge, row_ridge, 0.0, self._pull)
                values, earlier = _balance(left, right, rank, 1e-12 * (height * width) ** 0.5), values
                floor = (10 * np.finfo(self._dtype).eps) ** 2 * self._mass
                settled = row_fall + column_fall <= stopping.tol_after(sweeps) ** 2 * twice_objective + floor
                # A small component that is still growing has not yet shown in the objective.
                converged = bool(settled and level == penalty and (values <= 1.2 * earlier).all())
                sweeps += 1
                advance()

        used = rank + 2 * self.biases
        row_ridge, column_ridge = self._ridges(rank, penalty, left.shape[1])
        size = _ridge_term(left, row_ridge) + _ridge_term(right if prior is None else right - prior, column_ridge)
        mean_square = self._problem(right, self._columns.counts, row_ridge, rank + 1, 1.0).mean_square
        template = (np.arange(used) == rank + 1).astype(float)
        tol = fold_in_tolerance(stopping.tol)
        factors = Factors(
            left[:, :used], right[:, :used], row_ridge[:used], mean_square[:used], template, tol, self.unit
        )
        objective, error = twice_objective / 2 * self.unit**2, max(twice_objective - size, 0.0) * self.unit**2
        return AlternatingFit(factors, rank, objective, error, column_ridge[:used], sweeps, converged)

    def _begin(self, rank: int, seed: int, start: AlternatingFit | None) -> tuple[np.ndarray, np.ndarray]:
        """Zero rows and random columns, or the live components of `start` in their place."""
        used = rank + 2 * self.biases
        left, right = padded(self.shape[0], used, self._dtype), padded(self.shape[1], used, self._dtype)
        right[:, :rank] = (
            _START_SIZE / max(rank, 1) ** 0.25 * np.random.default_rng(seed).standard_normal((rank, len(right))).T
        )
        if self.biases:
            left[:, rank + 1] = right[:, rank] = 1
            right[:, rank + 1] = self._column_means
        if start is not None:
            old, ratio = start.completion, start.completion.unit / self.unit
            sizes = np.square(old.right[:, : start.rank]).sum(axis=0)
            live = min(rank, int(np.count_nonzero(sizes > 1e-4 * sizes[:1])))
            left[:, :live], right[:, :live] = (
                old.left[:, :live] * ratio**0.5,
                old.right[:, :live] * ratio**0.5,
            )
            if live:
                right[:, live:rank] *= min(1.0, np.sqrt(sizes[live - 1] / len(right)) / _START_SIZE * rank**0.25)
            if self.biases:
                left[:, rank], right[:, rank + 1] = old.left[:, -2] * ratio, old.right[:, -1] * ratio
        return left, right

    def _ridges(self, rank: int, penalty: float, width: int) -> np.ndarray:
        """The ridge on each coordinate of a row, and of a column.

        A bias's ridge is the noise variance over the biases' own variance, as in a random-effects
        model. A small penalty says that there is little noise, so it caps that variance.
        """
        ridges = np.zeros((2, width), self._dtype)
        ridges[:, :rank] = penalty
        if self.biases:
            noise = min(self._mean_weight, penalty)
            for side, variance in enumerate(self._bias_variances):
                ridges[side, rank + side] = noise / max(variance, 1e-3)
        return ridges

    def _problem(
        self, other: np.ndarray, counts: np.ndarray, ridge: np.ndarray, held: int, relaxation: float
    ) -> RowProblem:
        mean_square = mean_squares(other, counts)
        mean_square[held : held + 1] = 0
        return RowProblem(ridge, mean_square, self._steps, relaxation=relaxation)


def _ridge_term(factors: np.ndarray, ridge: np.ndarray) -> float:
    return float(np.einsum("ij,ij->j", factors, factors) @ ridge)


def _variance_between(groups: Moments) -> float:
    """The variance of the groups' true means: the method of moments in a one-way analysis of variance."""
    seen = groups.count > 0
    count, mass, mean, variance = (field[seen] for field in groups)
    share, cells = mass / mass.sum(), count.sum()
    within = share @ variance / max(cells - len(count), 1)
    between = share @ (mean - share @ mean) ** 2 - (len(count) - 1) * within
    return float(between / max(1 - share @ share, 1e-9))


def _recentre(
    side: np.ndarray,
    other: np.ndarray,
    bias: int,
    other_bias: int,
    ridge: np.ndarray,
    other_ridge: np.ndarray,
    other_pull: Any,
    pull: Any = 0.0,
) -> None:
    """Shift every row of `side` alike, in place, and make up for it in the biases of `other`.

    The fit stays as it is and the penalty falls as far as it can, which alternation would take long over.
    """
    free = np.r_[: min(bias, other_bias), bias]
    moved, excess = other[:, free], side.sum(axis=0, dtype=float)[free]
    excess[-1] -= np.sum(pull)
    normal = np.diag(len(side) * ridge[free]) + other_ridge[other_bias] * (moved.T @ moved).astype(float)
    slope = ridge[free] * excess - other_ridge[other_bias] * (
        (other[:, other_bias] - other_pull).astype(moved.dtype) @ moved
    )
    if ridge[free].all():
        shift = np.zeros(side.shape[1], side.dtype)
        shift[free] = np.linalg.solve(normal, slope)
        side -= shift
        other[:, other_bias] += moved @ shift[free]


def _balance(left: np.ndarray, right: np.ndarray, rank: int, negligible: float) -> np.ndarray:
    """Refactor U V' in place so that U'U = V'V is diagonal, and return that diagonal: its singular values.

    This lowers the penalty, which alternation alone does only slowly, and keeps the preconditioner good.
    """
    u, v = left[:, :rank], right[:, :rank]
    values, for_u, for_v = balancing(u.T @ u, v.T @ v, negligible)
    u[:], v[:] = u @ for_u.astype(u.dtype), v @ for_v.astype(v.dtype)
    return values
