"""Correcting a model of ratings for users' choice of what to rate.

Ratings are weighted by a power of 1 / chance. What a weighted hold-out then shows of a shift, and of a
slope on the log odds of being rated, is added to the predictions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.core import progress
from rankfill.core.archive import storable
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.missingness.holdout import hold_out
from rankfill.missingness.propensity import Propensity
from rankfill.missingness.weighting import effective_size, weighted_mean
from rankfill.recommend.features import with_cold_rows
from rankfill.recommend.taste import Features, Taste
from rankfill.solvers.factors import Factors
from rankfill.solvers.ranking import Pair

_POWERS = (0.5, 0.0, 1.0)  # Full weights are unbiased but noisy. The first stands unless another is clearly better.
# Ridges on the coefficients of a correction, in effective ratings. Weighted evidence is the less direct.
_WEIGHTED_RIDGE, _RANDOMIZED_RIDGE = 100.0, 10.0


@storable
@dataclass(frozen=True, eq=False)
class CorrectedTaste(Taste):
    """`slope` times `base`, plus the product of `extra`, whose last row is a typical user's."""

    base: Taste
    slope: float
    extra: Pair

    @staticmethod
    def of(base: Taste, slope: float, extra: Pair, **settings: float) -> "CorrectedTaste":
        sides = zip(base.product(slope), extra, strict=True)
        (left, right), nothing = (np.hstack(parts, dtype=np.float32) for parts in sides), np.zeros(0)
        completion = Factors(left, right, nothing, nothing, nothing, 0.0)
        own: dict[str, Any] = {"completion": completion, "base": base, "slope": slope, "extra": extra}
        own["settings"] = base.settings | settings
        return CorrectedTaste(**vars(base) | own)

    def fold_in(self, new: Observed, runner: Runner) -> "CorrectedTaste":
        typical = np.tile(self.extra[0][-1], (new.shape[0], 1))
        return self.of(self.base.fold_in(new, runner), self.slope, (typical, self.extra[1]))


def debiased(
    fit: Callable[[Observed], Taste], cells: Observed, features: Features, seed: int, runner: Runner, notes: list[str]
) -> Taste:
    """The model that `fit` gives, corrected to predict the ratings of all items rather than of chosen ones."""
    chance = Propensity(random_state=seed).learn(cells, runner, *features)
    logits = chance.left_out(cells, runner)
    weights = chance.weights_at(logits, cells.values).astype(cells.values.dtype)
    cells, centre = replace(cells, weights=weights), float(np.average(logits, weights=weights))
    notes.append(f"Weighted by the chance of being rated: an effective {chance.effective_sample_size_:,.0f} ratings.")
    notes += chance.doubts
    if not (folds := hold_out(cells, seed)):
        return fit(_tempered(cells, _POWERS[0]))

    held = cells.find(*(np.concatenate(side) for side in zip(*((f.rows, f.cols) for f in folds), strict=True)))
    design, trials = np.column_stack([np.ones(len(held)), logits[held] - centre]), []
    with progress.stage("Weightings tried", len(_POWERS)) as advance:
        for power in _POWERS:
            values = [fit(_tempered(f.train, power)).completion.at(f.rows, f.cols, runner) for f in folds]
            misses = cells.values[held] - np.concatenate(values)
            coefficients = _ridge(design, misses, weights[held], _WEIGHTED_RIDGE)
            trials.append((power, coefficients, (misses - design @ coefficients) ** 2))
            advance()
    # The mean change in squared error from the first, plus its standard error.
    power, (shift, slope), _ = min(trials, key=lambda t: sum(weighted_mean(t[2] - trials[0][2], weights[held])))

    counts = np.diff(cells.indptr), cells.moments.count
    left, right = map(with_cold_rows, map(np.copy, chance.factors_), counts, features)
    extra = _shifted((left, slope * right), shift - slope * centre)
    return CorrectedTaste.of(fit(_tempered(cells, power)), 1.0, extra, weight_power=power)


def calibrated(taste: Taste, rows: np.ndarray, cols: np.ndarray, values: np.ndarray, runner: Runner) -> Taste:
    """`taste`, shifted and stretched to fit standardized ratings of items that were shown at random."""
    predicted = taste.completion.at(rows, cols, runner)
    design = np.column_stack([np.ones(len(rows)), predicted - predicted.mean()])
    shift, stretch = _ridge(design, values - predicted, np.ones(len(rows)), _RANDOMIZED_RIDGE)
    nothing = np.empty((len(taste.factors.left), 0)), np.empty((len(taste.factors.right), 0))
    return CorrectedTaste.of(taste, 1 + stretch, _shifted(nothing, shift - stretch * predicted.mean()))


def _tempered(cells: Observed, power: float) -> Observed:
    weights = cells.kernel_weights() ** power
    return replace(cells, weights=weights / weights.mean() if power else None)


def _ridge(design: np.ndarray, target: np.ndarray, weights: np.ndarray, ridge: float) -> list[float]:
    weighted = design.T * weights * (effective_size(weights) / weights.sum())
    return np.linalg.solve(weighted @ design + ridge * np.eye(design.shape[1]), weighted @ target).tolist()


def _shifted(factors: Pair, shift: float) -> Pair:
    left, right = (np.column_stack([side, np.full(len(side), x)]) for side, x in zip(factors, (1, shift), strict=True))
    return left.astype(np.float32), right.astype(np.float32)
