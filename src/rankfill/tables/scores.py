"""How far to trust a fill: errors on cells that neither the fit nor its tuning has been scored on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rankfill.core import progress
from rankfill.core.observed import Observed
from rankfill.missingness.holdout import MOST_HELD, Fold, hold_out

_HELD_A_COLUMN = 200


@dataclass(frozen=True, eq=False)
class HeldOut:
    """For each hidden cell: its column, the method's miss, mean filling's miss, and the cells left in its row."""

    observed: Observed
    cols: np.ndarray
    misses: np.ndarray
    mean_misses: np.ndarray
    company: np.ndarray

    @staticmethod
    def of(observed: Observed, predict: Callable[[Fold], np.ndarray], seed: int) -> "HeldOut":
        folds = hold_out(observed, seed, max(MOST_HELD, _HELD_A_COLUMN * observed.shape[1]))
        parts = [(np.zeros(0, np.int32), np.zeros(0), np.zeros(0), np.zeros(0))]
        with progress.stage("Scoring", len(folds)) as advance:
            for fold in folds:
                misses = predict(fold) - fold.values, fold.train.moments.mean[fold.cols] - fold.values
                parts.append((fold.cols, *misses, np.diff(fold.train.indptr)[fold.rows]))
                advance()
        return HeldOut(observed, *map(np.concatenate, zip(*parts, strict=True)))

    def counts(self) -> np.ndarray:
        return np.bincount(self.cols, minlength=self.observed.shape[1])

    def rmse(self, misses: np.ndarray) -> np.ndarray:
        """By column; NaN where no cell was hidden."""
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.bincount(self.cols, misses**2, self.observed.shape[1]) / self.counts())

    def half_widths(self, rows: np.ndarray, cols: np.ndarray, level: float) -> np.ndarray:
        """Conformal intervals: a cell's expected miss, times the multiple that covers `level` of the hidden."""
        expected = self._expected(self.cols, self.company)
        multiples = np.sort(np.abs(self.misses[expected > 0]) / expected[expected > 0])
        place = int(np.ceil(level * (len(multiples) + 1))) - 1
        expected = self._expected(cols, np.diff(self.observed.indptr)[rows])
        return np.where(expected == 0, 0.0, expected * (multiples[place] if place < len(multiples) else np.nan))

    def _expected(self, cols: np.ndarray, company: np.ndarray) -> np.ndarray:
        """The column's typical miss, rising to its whole spread as the row has fewer cells than is usual."""
        variance, counts = self.observed.moments.variance, self.counts()
        known = np.where(variance > 0, variance, np.inf)
        shares = self.misses**2 / known[self.cols]
        usual_share, usual_company = (shares.mean(), self.company.mean()) if len(shares) else (1.0, 1.0)
        share = (np.bincount(self.cols, shares, len(counts)) + 2 * usual_share) / (counts + 2)
        loneliness = (1 - company / usual_company).clip(0) ** 2
        return np.sqrt(variance[cols] * (share[cols] + loneliness * (1 - share[cols]).clip(0)))
