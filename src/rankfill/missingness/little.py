"""Little's (1988) test that cells are missing completely at random."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

_TOL, _MAX_ITER = 1e-7, 300
_MOST_WORK = 5e7  # Cells of conditional covariances over all of EM's steps.
_RIDGE = 1e-9  # Keeps the covariance of collinear columns invertible.


@dataclass(frozen=True)
class LittleTest:
    """A small `p_value` refutes MCAR. All three are NaN or 0 where the test cannot be made."""

    statistic: float = math.nan
    df: int = 0
    p_value: float = math.nan
    converged: bool = True


class _Patterns:
    """A table's rows by pattern, and the patterns by their number of holes, so that solves can be stacked."""

    def __init__(self, holes: np.ndarray) -> None:
        packed = np.ascontiguousarray(np.packbits(holes, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, firsts, self.of_row, self.sizes = np.unique(keys, True, True, True)
        self.holes, self._groups = holes[firsts], []
        counts = self.holes.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            patterns, rows = np.flatnonzero(counts == count), np.flatnonzero(counts[self.of_row] == count)
            columns = np.nonzero(self.holes[patterns])[1].reshape(-1, count)
            self._groups.append((patterns, columns, rows, np.searchsorted(patterns, self.of_row[rows])))
        self.work = int(self.sizes @ counts**2) + holes.size

    def expect(self, deviations: np.ndarray, precision: np.ndarray) -> np.ndarray:
        """Put conditional means in the zeroed holes of `deviations`; return the sum of the conditional covariances."""
        width, pull = len(precision), deviations @ precision
        total = np.zeros(width * width)
        for patterns, columns, rows, places in self._groups:
            cells = columns[:, :, None] * width + columns[:, None, :]
            covariances, own = np.linalg.inv(precision.ravel()[cells]), (rows[:, None], columns[places])
            deviations[own] = -np.einsum("rab,rb->ra", covariances[places], pull[own])
            total += np.bincount(cells.ravel(), (covariances * self.sizes[patterns, None, None]).ravel(), len(total))
        return total.reshape(width, width)


def little_test(table: np.ndarray) -> LittleTest:
    """Compare each pattern's means with the maximum-likelihood ones. No row may be empty, and no column constant."""
    holes, (height, width) = np.isnan(table), table.shape
    values, patterns = (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0), _Patterns(holes)
    if (df := int((~patterns.holes).sum()) - width) <= 0:
        return LittleTest()
    mean, covariance, change = np.zeros(width), np.eye(width), math.inf
    for _ in range(int(np.clip(_MOST_WORK / patterns.work, 50, _MAX_ITER))):
        precision = np.linalg.inv(covariance + _RIDGE * np.eye(width))
        deviations = np.where(holes, 0, values - mean)
        hidden = patterns.expect(deviations, precision)
        if change < _TOL:
            break
        shift = deviations.mean(axis=0)
        following = (deviations.T @ deviations + hidden) / height - np.outer(shift, shift)
        change = max(np.abs(shift).max(), np.abs(following - covariance).max())
        mean, covariance = mean + shift, (following + following.T) / 2
    # With conditional means in the holes, the whole precision gives the observed part's Mahalanobis distance.
    sums = np.column_stack([np.bincount(patterns.of_row, column) for column in deviations.T])
    statistic = max(0.0, float(((sums @ precision) * sums).sum(axis=1) @ (1 / patterns.sizes)))
    return LittleTest(statistic, df, float(chdtrc(df, statistic)), bool(change < 1e-3))
