"""The ways to draw one column's holes given the rest of their rows, under freshly drawn parameters.

The design is a complete standardized matrix whose last column is constant. `gram` is its cross product.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from rankfill.solvers.warp import Warp

_LEVEL_DONORS, _MOST_LEVEL_DONORS = 5, 20_000
_PROPOSALS = 10
_SMOOTHING = 0.25  # Of the residuals that are proposed, so that values beyond the observed ones can be reached.

Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class Regression:
    """Of some `columns`, one number or one category, on `predictors` in the rows `donors`: all but `holes`."""

    columns: np.ndarray
    predictors: np.ndarray
    donors: np.ndarray
    holes: np.ndarray
    ridge: float = 1e-6

    @property
    def freedom(self) -> int:
        return len(self.donors) - len(self.predictors)

    def fit(self, rows: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Slopes for the whole design, the Cholesky root of the normal equations, and the residual sums of squares.

        The donors' cross products are those of all rows less those of the holes' `rows`.
        """
        own, count = np.concatenate([self.predictors, self.columns]), len(self.predictors)
        if 2 * len(own) > len(gram):
            products = (gram - rows.T @ rows).take(own, axis=0).take(own, axis=1)
        else:
            products = gram[own[:, None], own] - (part := rows[:, own]).T @ part
        normal, right = products[:count, :count], products[:count, count:]
        normal.flat[: -1 : count + 1] += self.ridge
        root, slopes = lapack.dpotrf(normal, lower=True)[0], np.zeros((len(gram), right.shape[1]))
        slopes[self.predictors] = solved = lapack.dpotrs(root, right, lower=True)[0]
        return slopes, root, np.maximum(products.diagonal()[count:] - (solved * right).sum(axis=0), 0)

    def posterior(self, rows: np.ndarray, gram: np.ndarray, random: Random) -> tuple[np.ndarray, np.ndarray, float]:
        """The fitted slopes, then a draw of the slopes and of the residuals' standard deviation."""
        slopes, root, scatter = self.fit(rows, gram)
        deviation, drawn = float(scatter[0] / random.chisquare(self.freedom)) ** 0.5, slopes.copy()
        noise = lapack.dtrtrs(root, random.standard_normal((len(root), 1)), lower=True, trans=1)[0]
        drawn[self.predictors] += deviation * noise
        return slopes, drawn, deviation

    def bootstrap(
        self, design: np.ndarray, rows: np.ndarray, gram: np.ndarray, random: Random
    ) -> tuple[np.ndarray, ...]:
        """Bayesian bootstrap weights for the donors, and every row's prediction one Newton step toward that fit."""
        slopes, root, _ = self.fit(rows, gram)
        weights, pulls = random.exponential(size=len(self.donors)), np.zeros((len(design), len(self.columns)))
        pulls[self.donors] = (weights[:, None] - 1) * (design[:, self.columns] - design @ slopes)[self.donors]
        step = lapack.dpotrs(root, (design.T @ pulls)[self.predictors], lower=True)[0]
        slopes[self.predictors] += step * (len(self.donors) / self.freedom) ** 0.5
        return weights, design @ slopes


@dataclass(frozen=True, eq=False)
class Linear:
    """A line plus noise of one distribution: the normal, or that of the residuals."""

    regression: Regression
    normal: bool
    logs: Warp | None = None  # If given, the regression is of these logs of the column.

    def draw(self, design: np.ndarray, rows: np.ndarray, gram: np.ndarray, random: Random) -> np.ndarray:
        """New values for the holes, whose part of the design is `rows`."""
        slopes, drawn, deviation = self.regression.posterior(rows, gram, random)
        if self.normal:
            noise = random.standard_normal((len(rows), 1))
        else:
            misses = (design[:, self.regression.columns] - design @ slopes)[self.regression.donors]
            noise = misses[random.integers(len(misses), size=len(rows))] / misses.std()
        return _unlogged(rows @ drawn + deviation * noise, self.logs)


@dataclass(frozen=True, eq=False)
class Matched:
    """The value of a donor with a like prediction, moved by the difference between the two predictions.

    A value stays where it is if it is one of the `atoms`, or if moving would take it out of `bounds`.
    """

    regression: Regression
    atoms: np.ndarray
    movable: float  # The share of the donors that are no atom.
    bounds: np.ndarray

    def draw(self, design: np.ndarray, rows: np.ndarray, gram: np.ndarray, random: Random) -> np.ndarray:
        donors, holes, columns = self.regression.donors, self.regression.holes, self.regression.columns
        weights, fitted = self.regression.bootstrap(design, rows, gram, random)
        keys = fitted + 1e-9 * random.random(fitted.shape)  # Ties are broken at random.
        if len(columns) > 1:
            return design[donors[_near_levels(keys[donors], keys[holes], weights, random), None], columns]
        lenders = donors[_near(keys[donors, 0], keys[holes, 0], weights, self.movable, random)]
        lent = design[lenders[:, None], columns]
        moved = lent + fitted[holes] - fitted[lenders]
        return np.where(np.isin(lent, self.atoms) | (moved < self.bounds[0]) | (moved > self.bounds[1]), lent, moved)


@dataclass(frozen=True, eq=False)
class Inverted:
    """Bayes' rule, for a column x that has a linear `outcome` y: p(x | y, rest) goes as p(x | rest) p(y | x, rest).

    With skewed data no line or match gives x from y well, even where y from x is a plain line. Both
    factors are fitted to all rows. Each hole chooses among its value and proposals from the `prior`.
    """

    regression: Regression
    prior: Regression
    logs: Warp | None  # If given, the prior is of these logs of x.
    bounds: np.ndarray
    outcome: Regression

    def draw(self, design: np.ndarray, rows: np.ndarray, gram: np.ndarray, random: Random) -> np.ndarray:
        columns, shape = self.regression.columns, (len(rows), _PROPOSALS)
        slopes, drawn, deviation = self.prior.posterior(rows[:0], gram, random)
        misses = (design[:, self.prior.columns] - design @ slopes)[:, 0]
        noise = misses[random.integers(len(misses), size=shape)] / misses.std() + random.normal(0, _SMOOTHING, shape)
        proposals = rows @ drawn + deviation / np.hypot(1, _SMOOTHING) * noise
        choices = np.hstack([rows[:, columns], _unlogged(proposals, self.logs).clip(*self.bounds)])
        slopes, drawn, deviation = self.outcome.posterior(rows[:0], gram, random)
        misses = design[:, self.outcome.columns] - design @ slopes
        left = rows[:, self.outcome.columns] - rows @ drawn - (choices - rows[:, columns]) * drawn[columns]
        odds = _log_density(misses[:, 0] * (deviation / misses.std()), left) + random.gumbel(size=left.shape)
        return np.take_along_axis(choices, odds.argmax(axis=1)[:, None], axis=1)


Equation = Linear | Matched | Inverted


def _unlogged(values: np.ndarray, logs: Warp | None) -> np.ndarray:
    return values if logs is None else logs.restore(values, np.zeros_like(values), np.zeros(len(values), int))[0]


def _log_density(sample: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From the gaps between quantiles. The tails are exponential, or an extreme point would vouch for itself."""
    sample, count = np.sort(sample), len(sample)
    tail, floor = max(1, int(count**0.6)), 1e-3 * sample.std()
    ranks = np.unique(np.linspace(tail, count - 1 - tail, 2 + int(count ** (1 / 3))).astype(int))
    knots = sample[ranks]
    scales = np.array([knots[0] - sample[:tail].mean(), sample[-tail:].mean() - knots[-1]]) + floor
    places = np.concatenate([knots[:1], (knots[1:] + knots[:-1]) / 2, knots[-1:]])
    heights = np.log([tail / scales[0], *(np.diff(ranks) / (np.diff(knots) + floor)), tail / scales[1]])
    below, above = (knots[0] - points).clip(0), (points - knots[-1]).clip(0)
    return np.interp(points, places, heights) - below / scales[0] - above / scales[1]


def _near(donors: np.ndarray, wanted: np.ndarray, weights: np.ndarray, movable: float, random: Random) -> np.ndarray:
    """For each wanted prediction, a donor of nearby rank, with chance in proportion to its weight.

    Values that can be moved along the regression may come from further away.
    """
    order, count = np.argsort(donors), len(donors)
    reach = min(count // 2, 3 + int(movable * count**0.5 / 2))
    middles = np.searchsorted(donors[order], wanted).clip(reach, count - reach)
    totals = np.append(0, np.cumsum(weights[order]))
    low, high = totals[middles - reach], totals[middles + reach]
    return order[(np.searchsorted(totals, low + (high - low) * random.random(len(wanted))) - 1).clip(0, count - 1)]


def _near_levels(donors: np.ndarray, wanted: np.ndarray, weights: np.ndarray, random: Random) -> np.ndarray:
    """`_near` for a prediction of each level."""
    from scipy.spatial import KDTree

    some = random.permutation(len(donors))[:_MOST_LEVEL_DONORS]
    nearest = some[KDTree(donors[some]).query(wanted, min(_LEVEL_DONORS, len(donors)), eps=0.5)[1]]
    return nearest[np.arange(len(wanted)), (random.exponential(size=nearest.shape) / weights[nearest]).argmin(axis=1)]
