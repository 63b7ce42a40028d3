"""Proper multiple imputation by chained equations.

Each column in turn is regressed on the others and drawn anew, under freshly drawn parameters. A
column with normal residuals gets the Bayesian normal draw. Any other borrows the residual, or the
level, of a row with a like prediction, under a Bayesian bootstrap of the rows. Every chain starts
from its own draw of the joint Gaussian, so that few sweeps are needed.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from rankfill.core.shards import Runner
from rankfill.solvers.completion import Stopping
from rankfill.solvers.gaussian import RIDGES, filled, fit_gaussian
from rankfill.solvers.warp import fit_warp, skewness

_WIDEST_START = 200  # Wider matrices start from independent draws.
_START_CELLS = 150_000
_MOST_PREDICTORS = 200
_ABNORMAL = 13.3  # The 99th percentile of chi-squared with four degrees of freedom.
_ATOM = 0.05  # A value that so large a share of a column has is lent as it is.
_LEVEL_DONORS, _MOST_LEVEL_DONORS = 5, 20_000


@dataclass(frozen=True, eq=False)
class _Equation:
    """How some `columns` of the design, one number or one category, are drawn in the rows `holes`."""

    columns: np.ndarray
    holes: np.ndarray
    donors: np.ndarray
    predictors: np.ndarray
    atoms: np.ndarray  # For each donor.
    ridge: float = 1e-6
    normal: bool = False


class Chains:
    """The design has the standardized columns, then the logs of the skewed ones, then a constant.

    Every column of `matrix` must vary. Indicators of one category share a group, only `used` columns
    predict, and `bounds` has a row of lower and one of upper ends.
    """

    def __init__(
        self, matrix: np.ndarray, groups: np.ndarray, used: np.ndarray, bounds: np.ndarray, seed: int, runner: Runner
    ) -> None:
        random, (height, width) = np.random.default_rng(seed), matrix.shape
        self._units, self._holes = fit_warp(matrix, False), np.isnan(matrix)
        self._rows, self._bounds = self._units.apply(matrix), self._units.apply(bounds)
        self._range = np.nanmin(self._rows, axis=0), np.nanmax(self._rows, axis=0)
        logs = fit_warp(self._rows, True)
        self._bent = np.flatnonzero(logs.bent & used)
        self._logs = {j: logs.of([j]) for j in self._bent.tolist()}
        self._used, self._start, iterations = used, None, 10
        if np.count_nonzero(used) <= min(_WIDEST_START, height / 3) and used.any():
            some = np.ascontiguousarray(
                self._rows[random.permutation(height)[: max(_START_CELLS // width, 20 * width)]][:, used]
            )
            self._start = fit_gaussian(some, np.ones(len(some)), RIDGES[:1], Stopping(3e-3, 60), runner).only(0)
            iterations = self._start.iterations

        design = self._begin(random)
        gram, owners = design.T @ design, np.r_[groups, groups[self._bent]]
        available = np.r_[used, used[self._bent]]
        self._equations = [
            self._equation(np.flatnonzero(groups == group), available & (owners != group), design, gram)
            for group in np.unique(groups[self._holes.any(axis=0)])
        ]
        self.narrowed = any(
            np.count_nonzero(available & (owners != groups[e.columns[0]])) >= len(e.predictors) for e in self._equations
        )
        # A chain forgets its start at the rate at which EM converges.
        self.sweeps = max(3, iterations // 2 + 1) + 3 * any(not equation.normal for equation in self._equations)
        self.sweeps = self.sweeps if len(self._equations) > 1 else 1

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """One completed matrix."""
        design = self._begin(random)
        gram = design.T @ design
        for equation in self._equations * self.sweeps:
            rows, columns = design.take(equation.holes, axis=0), equation.columns
            slopes, root, scatter = _regress(equation, rows, gram)
            if equation.normal:
                values = _normal_draw(equation, rows, slopes, root, scatter, random)
            else:
                values = self._borrowed(equation, design, slopes, root, random)
            if (j := int(columns[0])) in self._logs:
                columns = np.append(columns, len(self._used) + np.searchsorted(self._bent, j))
                values = np.hstack([values, self._logs[j].apply(values.clip(self._range[0][j], self._range[1][j]))])
            before = rows[:, columns].T @ rows
            design[equation.holes[:, None], columns] = rows[:, columns] = values
            gram[columns] += values.T @ rows - before
            gram[:, columns] = gram[columns].T
        return design[:, : len(self._used)] * self._units.knee + self._units.edge

    def _begin(self, random: np.random.Generator) -> np.ndarray:
        rows = random.standard_normal(self._rows.shape)
        if self._start is not None:
            # A draw given the observed cells is a free draw, plus the conditional mean of what it misses them by.
            free = rows[:, self._used] @ np.linalg.cholesky(self._start.covariance).T
            rows[:, self._used] = free + filled(
                self._start.bank, np.ascontiguousarray(self._rows[:, self._used] - free)
            )
        rows = np.where(self._holes, rows.clip(*self._range), self._rows)
        return np.column_stack(
            [rows, *(warp.apply(rows[:, [j]]) for j, warp in self._logs.items()), np.ones(len(rows))]
        )

    def _equation(self, columns: np.ndarray, allowed: np.ndarray, design: np.ndarray, gram: np.ndarray) -> _Equation:
        holes, donors = (np.flatnonzero(self._holes[:, columns[0]] == kind) for kind in (True, False))
        candidates, values = np.flatnonzero(allowed), design[donors, columns[0]]
        strongest = np.argsort(-np.square(gram[columns][:, candidates]).sum(axis=0), kind="stable")
        chosen = np.sort(candidates[strongest[: min(_MOST_PREDICTORS, (len(donors) - 2) // 2)]])
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        atoms = (counts[places] >= max(2, _ATOM * len(donors))) | (len(counts) == 2)
        equation = _Equation(columns, holes, donors, np.append(chosen, len(allowed)), atoms)

        slopes, _, scatter = _regress(equation, design[holes], gram)
        # The prior on a standardized slope is standard normal. It tames those that the donors cannot tell.
        variance = float(np.mean(scatter)) / (len(donors) - len(equation.predictors))
        fitted, (lower, upper) = (design @ slopes)[:, 0], self._bounds[:, columns[0]]
        near_bound = np.minimum(fitted[holes] - lower, upper - fitted[holes]) < 1.5 * variance**0.5
        normal = variance < 1e-8 or not (
            atoms.mean() > 0.5 or near_bound.mean() > 0.05 or _abnormality(fitted[donors], values) > _ABNORMAL
        )
        return replace(equation, ridge=max(variance, 1e-11 * len(design)), normal=normal and len(counts) > 2)

    def _borrowed(
        self, equation: _Equation, design: np.ndarray, slopes: np.ndarray, root: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        donors, holes, own = equation.donors, equation.holes, equation.predictors
        weights, values = random.exponential(size=len(donors)), design[donors[:, None], equation.columns]
        # One Newton step from the plain fit toward the weighted one.
        pulls = np.zeros((len(design), len(equation.columns)))
        pulls[donors] = (weights[:, None] - 1) * (values - (design @ slopes)[donors])
        slopes[own] += lapack.dpotrs(root, (design.T @ pulls)[own], lower=True)[0] / (1 - len(own) / len(donors)) ** 0.5
        fitted = design @ slopes
        keys = fitted + 1e-9 * random.random(fitted.shape)  # Ties are broken at random.
        if len(equation.columns) > 1:
            return values[_near_levels(keys[donors], keys[holes], weights, random)]
        lenders = _near(keys[donors, 0], keys[holes, 0], weights, random, 1 - equation.atoms.mean())
        moved, (lower, upper) = (
            values[lenders] + fitted[holes] - fitted[donors[lenders]],
            self._bounds[:, equation.columns],
        )
        return np.where(equation.atoms[lenders, None] | (moved < lower) | (moved > upper), values[lenders], moved)


def _regress(equation: _Equation, rows: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Slopes for the whole design, the Cholesky root of the normal equations, and the residual sums of squares.

    The donors' cross products are those of all rows, `gram`, less those of the holes' `rows`.
    """
    own, count = np.concatenate([equation.predictors, equation.columns]), len(equation.predictors)
    if 2 * len(own) > len(gram):
        products = (gram - rows.T @ rows)[own][:, own]
    else:
        products = gram[own[:, None], own] - (part := rows[:, own]).T @ part
    normal, right = products[:count, :count], products[:count, count:]
    normal.flat[: -1 : count + 1] += equation.ridge
    root, slopes = lapack.dpotrf(normal, lower=True)[0], np.zeros((len(gram), right.shape[1]))
    slopes[equation.predictors] = solved = lapack.dpotrs(root, right, lower=True)[0]
    return slopes, root, np.maximum(products.diagonal()[count:] - (solved * right).sum(axis=0), 0)


def _normal_draw(
    equation: _Equation,
    rows: np.ndarray,
    slopes: np.ndarray,
    root: np.ndarray,
    scatter: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    deviation = np.sqrt(scatter / random.chisquare(len(equation.donors) - len(root)))
    noise = lapack.dtrtrs(root, random.standard_normal((len(root), 1)), lower=True, trans=1)[0]
    slopes[equation.predictors] += deviation * noise
    return rows @ slopes + deviation * random.standard_normal((len(rows), 1))


def _abnormality(fitted: np.ndarray, values: np.ndarray) -> float:
    """Chi-squared for the residuals' skewness, kurtosis, changing spread and curvature together."""

    def standard(x: np.ndarray) -> np.ndarray:
        return (x - x.mean()) / (x.std() + 1e-12)

    misses, index = standard(values - fitted), standard(fitted)
    squares = misses * misses
    shape = skewness(misses) ** 2 / 6 + (np.mean(squares * squares) - 3) ** 2 / 24
    return len(values) * (shape + np.mean(standard(squares) * index) ** 2 + np.mean(misses * standard(index**2)) ** 2)


def _near(
    donors: np.ndarray, wanted: np.ndarray, weights: np.ndarray, random: np.random.Generator, movable: float
) -> np.ndarray:
    """For each wanted prediction, a donor of nearby rank, with chance in proportion to its weight.

    Values that can be moved along the regression may come from further away.
    """
    order, count = np.argsort(donors), len(donors)
    reach = min(count // 2, 3 + int(movable * count**0.5 / 2))
    middles = np.searchsorted(donors[order], wanted).clip(reach, count - reach)
    totals = np.append(0, np.cumsum(weights[order]))
    low, high = totals[middles - reach], totals[middles + reach]
    return order[(np.searchsorted(totals, low + (high - low) * random.random(len(wanted))) - 1).clip(0, count - 1)]


def _near_levels(
    donors: np.ndarray, wanted: np.ndarray, weights: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """`_near` for a prediction of each level."""
    from scipy.spatial import KDTree

    some = random.permutation(len(donors))[:_MOST_LEVEL_DONORS]
    nearest = some[KDTree(donors[some]).query(wanted, min(_LEVEL_DONORS, len(donors)), eps=0.5)[1]]
    return nearest[np.arange(len(wanted)), (random.exponential(size=nearest.shape) / weights[nearest]).argmin(axis=1)]
