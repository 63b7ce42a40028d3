"""What every solver returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner


@dataclass(frozen=True)
class Stopping:
    """Stop when a step, relative to the square root of twice the objective, is at most `tol`.

    With `loosest`, the last digits are given up where they prove dear: after 200 iterations, one every 50.
    """

    tol: float
    max_iter: int
    loosest: float = 0.0

    def tol_after(self, iterations: int) -> float:
        return max(self.tol, min(self.loosest, self.tol * 10 ** min((iterations - 200) / 50, 20)))


def precision(observed: Observed, tol: float) -> Any:
    """float32 where it is enough: a loose tolerance, moderate sizes, and a spread that the mean does not swamp."""
    if tol < 1e-4 or len(observed) < 50_000:
        return np.float64
    _, mass, mean, variance = observed.moments
    spread, level, weight = np.nansum(mass * variance), np.nansum(mass * mean**2), mass.sum()
    moderate = 1e-4 < weight / len(observed) < 1e4 and 1e-12 < spread / weight < 1e12
    return np.float32 if moderate and level < 1e4 * spread else np.float64


class Completion:
    """A value for every cell of a matrix. NaN means that the method has nothing to say about that cell."""

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        """The values of some cells, pair by pair."""
        raise NotImplementedError

    def dense(self, shape: tuple[int, int], skipped: Observed | None, runner: Runner) -> np.ndarray:
        """Every cell, in a new array. The cells of `skipped` are not needed, and may hold anything."""
        result = np.full(shape, np.nan) if skipped is None else skipped.dense()
        rows, cols = (places.astype(np.int32) for places in np.nonzero(np.isnan(result)))
        result[rows, cols] = self.at(rows, cols, runner)
        return result

    def fold_in(self, new: Observed, runner: Runner) -> "Completion":
        """The completion of other rows, each on its own, with what was learned about the columns."""
        raise NotImplementedError


@storable
@dataclass(frozen=True)
class Zero(Completion):
    """Zero everywhere, which for centred data is each column's mean."""

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        return np.zeros(len(rows))

    def dense(self, shape: tuple[int, int], skipped: Observed | None, runner: Runner) -> np.ndarray:
        return np.zeros(shape)

    def fold_in(self, new: Observed, runner: Runner) -> "Zero":
        return self


@dataclass(frozen=True)
class Direct:
    """The fit of a method that does not iterate."""

    completion: Completion
