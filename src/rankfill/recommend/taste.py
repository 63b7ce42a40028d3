"""The model of the ratings themselves, by either method."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.observed import Observed
from rankfill.core.settings import is_auto
from rankfill.core.shards import Runner
from rankfill.recommend.features import with_cold_rows
from rankfill.solvers.als import Alternation
from rankfill.solvers.bayes import sample
from rankfill.solvers.completion import Stopping
from rankfill.solvers.factors import Factors, doubts, mean_squares, padded_rank
from rankfill.solvers.posterior import Posterior
from rankfill.solvers.spectrum import Spectrum

Features = tuple[np.ndarray | None, np.ndarray | None]

_MOST_SEARCHED = 300_000  # Ratings.
_ALS_TOL = 2e-2
_PROBIT = 1.7  # The logistic curve of this slope is close to the normal distribution function.


@storable
@dataclass(frozen=True, eq=False)
class Taste:
    """Standardized ratings. A cell's variance is `noise` times its two `noise_factors`, plus its two `doubts`."""

    completion: Factors | Posterior
    noise: float
    noise_factors: tuple[np.ndarray, np.ndarray]
    doubts: tuple[np.ndarray, np.ndarray]
    settings: dict[str, Any]

    @property
    def factors(self) -> Factors:
        return self.completion.factors if isinstance(self.completion, Posterior) else self.completion

    def product(self, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        return self.factors.left, scale * self.factors.unit * self.factors.right

    def log_odds(self) -> tuple[np.ndarray, np.ndarray]:
        """Factors of the log odds that a rating is above the mean of all."""
        return self.product(_PROBIT / max(self.noise, 0.01) ** 0.5)

    def half_widths(self, rows: np.ndarray, cols: np.ndarray, level: float) -> np.ndarray:
        variance = self.noise * self.noise_factors[0][rows] * self.noise_factors[1][cols]
        return NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variance + self.doubts[0][rows] + self.doubts[1][cols])

    def fold_in(self, new: Observed, runner: Runner) -> "Taste":
        own = self.noise * doubts(np.diff(new.indptr), self.factors.mean_square, self.factors.ridge)
        return replace(
            self,
            completion=self.completion.fold_in(new, runner),
            noise_factors=(np.full(len(own), self.noise_factors[0].mean()), self.noise_factors[1]),
            doubts=(own, self.doubts[1]),
        )


def sampled_taste(
    cells: Observed, spectrum: Spectrum | None, features: Features, rank: Any, sweeps: Any, seed: int, runner: Runner
) -> Taste:
    rank, sweeps = (None if is_auto(value) else int(value) for value in (rank, sweeps))
    fit = sample(cells, rank, sweeps, seed, runner, spectrum, *features)
    return Taste(fit.completion, fit.noise, fit.noise_factors, fit.doubts, {"rank": fit.rank, "sweeps": fit.sweeps})


def alternated_taste(
    cells: Observed, features: Features, rank: Any, penalty: Any, sweeps: Any, seed: int, runner: Runner
) -> Taste:
    """`penalty` is in the units of the standardized ratings. A given number of `sweeps` is a cap."""
    rank, penalty = _als_settings(cells, rank, penalty, seed, runner)
    stopping = Stopping(_ALS_TOL, 200 if is_auto(sweeps) else int(sweeps))
    fit = Alternation(cells, True, np.zeros(cells.shape[1]), stopping.tol, runner).fit(rank, penalty, stopping, seed)
    factors, counts = fit.completion, (np.diff(cells.indptr), cells.moments.count)
    for side, count, given in zip((factors.left, factors.right), counts, features, strict=True):
        with_cold_rows(side, count, given)

    # The training error is too small by the share of the cells that the fit has used up.
    column_squares = mean_squares(factors.left, counts[0])
    column_squares[rank] = 0
    shares = doubts(counts[0], factors.mean_square, factors.ridge), doubts(counts[1], column_squares, fit.column_ridge)
    used = sum(count @ share for count, share in zip(counts, shares, strict=True)) / len(cells)
    noise = fit.squared_error / cells.moments.mass.sum() / max(1 - used, 0.1)
    ones = np.ones(cells.shape[0], np.float32), np.ones(cells.shape[1], np.float32)
    settings = {"rank": rank, "penalty": penalty, "sweeps": fit.iterations, "converged": fit.converged}
    return Taste(factors, noise, ones, (noise * shares[0], noise * shares[1]), settings)


def _als_settings(cells: Observed, rank: Any, penalty: Any, seed: int, runner: Runner) -> tuple[int, float]:
    """Chosen on held-out ratings. With many, the rank follows their number, and only some users are searched."""
    if not is_auto(rank) and not is_auto(penalty):
        return int(rank), float(penalty)
    from rankfill.estimators.als import ALS  # It loads scikit-learn, which nothing else here needs.

    if len(cells) > _MOST_SEARCHED:
        if is_auto(rank):
            rank = min(padded_rank(1.5 * (len(cells) / sum(cells.shape)) ** 0.5), *cells.shape)
        chosen = np.random.default_rng(seed).random(cells.shape[0]) < max(
            _MOST_SEARCHED / len(cells), 50 / cells.shape[0]
        )
        cells = cells.of_rows(np.flatnonzero(chosen))
    settings = ALS(rank, penalty).settings_for(cells.with_values(cells.values.astype(float)), seed, runner)
    return settings["rank"], settings["penalty"]
