"""Unit effects, period effects and covariates, plus a low-rank part: MC-NNM, the factor model and, at rank 0, DID.

These are SoftImpute's and iterative PCA's own descents, on a loss with unpenalized terms.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.solvers.completion import Stopping
from rankfill.solvers.identification import identified, linked_periods
from rankfill.solvers.linear import thin_svd
from rankfill.solvers.pca import leap, truncate
from rankfill.solvers.soft_impute import shrink
from rankfill.solvers.thresholding import Descent
from rankfill.solvers.units import Units, members
from rankfill.solvers.unpenalized import Unpenalized
from rankfill.solvers.whole import PanelDescent

_SEED = 0  # Of the spare directions, which steer the path and not where it ends.
_GATHERED = 100_000


@dataclass(frozen=True, eq=False)
class Interactive:
    """The low-rank part is left right', where `right` is the first columns of the orthonormal `basis`."""

    left: np.ndarray
    basis: np.ndarray
    period_effects: np.ndarray
    coefficients: np.ndarray
    penalty: float
    parts: np.ndarray
    loss: float
    converged: bool
    persistence: float = 0.0  # The noise's correlation from one period to the next.

    @property
    def rank(self) -> int:
        return self.left.shape[1]

    def take(self, rows: np.ndarray) -> "Interactive":
        """A start for a fit to these rows."""
        u, values, rotation = thin_svd(self.left[rows]) if self.rank else (self.left[rows], np.empty(0), np.eye(0))
        basis = np.hstack([self.basis[:, : self.rank] @ rotation, self.basis[:, self.rank :]])
        return replace(self, left=u * values, basis=basis)

    def predict(self, units: Units) -> np.ndarray:
        """Regress each unit's seen cells on a constant and the factors. The nuclear norm is a ridge there.

        With `persistence`, that is generalized least squares, and the last residual carries on, fading.
        """
        known = identified(units.seen, self.parts, 1 if self.penalty else 1 + self.rank)
        if self.parts.any():
            units = replace(units, weights=units.weights * known)
        first, kinds = units.weight_patterns
        common = self.period_effects + units.explained(self.coefficients)
        net, factors = units.outcome - common, np.column_stack([np.ones(len(self.basis)), self.basis[:, : self.rank]])
        if not self.persistence:
            grams = (factors.T * units.weights[first, None, :]) @ factors
            fitted = self._loadings(grams, kinds, (units.weights * net) @ factors) @ factors.T
            return np.where(known, common + fitted, np.nan)

        earlier, carried = _memory(units.seen[first], self.persistence)
        news = factors - carried[:, :, None] * factors[earlier]
        weighted = news * (units.weights[first] / (1 - carried**2))[:, :, None]
        lagged = carried[kinds] * np.take_along_axis(net, earlier[kinds], 1)
        loadings = self._loadings(weighted.mT @ news, kinds, np.einsum("ut,utk->uk", net - lagged, weighted[kinds]))
        fitted = loadings @ factors.T
        lagged -= carried[kinds] * np.take_along_axis(fitted, earlier[kinds], 1)
        return np.where(known, common + fitted + lagged * units.wanted, np.nan)

    def _loadings(self, grams: np.ndarray, kinds: np.ndarray, moments: np.ndarray) -> np.ndarray:
        diagonal = np.einsum("pii->pi", grams)
        diagonal += 1e-13 * diagonal[:, :1] + (diagonal[:, :1] == 0)
        diagonal[:, 1:] += self.penalty / np.linalg.norm(self.left, axis=0).clip(1e-100)
        if len(kinds) * self.rank**2 <= _GATHERED:
            return np.einsum("uij,uj->ui", np.linalg.inv(grams)[kinds], moments)
        loadings = np.empty_like(moments)
        for gram, rows in zip(grams, members(kinds), strict=True):
            loadings[rows] = np.linalg.solve(gram, moments[rows].T).T
        return loadings


def _memory(seen: np.ndarray, persistence: float) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the last seen period before it, and the correlation of AR(1) noise with that one."""
    periods = np.arange(seen.shape[1])
    earlier = np.full(seen.shape, -1)
    np.maximum.accumulate(np.where(seen, periods, -1)[:, :-1], axis=1, out=earlier[:, 1:])
    return earlier, (persistence ** np.append(periods, 0))[periods - earlier] * (earlier >= 0)


class Problem:
    """One panel, ready to be fitted at many penalties or ranks."""

    def __init__(self, units: Units) -> None:
        self.units, self._loss = units, Unpenalized(units)

    @cached_property
    def two_way(self) -> Interactive:
        """The fit of rank 0."""
        return self._finish(self._begin(None), 0.0, 1, True)

    @cached_property
    def _exact(self) -> bool:
        """Whether the fit of rank 0 leaves only rounding, in which a descent would find factors without end."""
        return self.two_way.loss <= 1e-26 * np.vdot(self.units.weights, self.units.outcome**2)

    @cached_property
    def largest_penalty(self) -> float:
        """The penalty from which MC-NNM is difference in differences."""
        return 1.001 * self._loss.spectral_norm(_SEED)

    def nuclear(
        self, penalty: float, stopping: Stopping, start: Interactive | None = None, *, certify: bool = True
    ) -> Interactive:
        if not (start and start.rank) and self._exact:
            return self.two_way
        descent = self._begin(start)
        descent.resize(len(descent.current.values))
        level = penalty if descent.complete else (start and start.penalty) or self.largest_penalty
        _, converged, _ = shrink(descent, penalty, level, stopping, certify=certify)
        return self._finish(descent, penalty, 1, converged)

    def factor(self, rank: int, stopping: Stopping, start: Interactive | None = None) -> Interactive:
        """The problem is not convex. With no `start`, this is the fit that is reached from rank 0."""
        if not rank or (not (start and start.rank) and self._exact):
            return self.two_way
        descent = self._begin(start)
        descent.resize(rank)
        if start is None or start.rank != rank:
            leap(descent, rank)
        _, converged = truncate(descent, rank, stopping)
        return self._finish(descent, 0.0, 1 + len(descent.current.values), converged)

    def _begin(self, start: Interactive | None) -> Descent:
        if start is None:
            height, width = self._loss.shape
            return PanelDescent(self._loss, _SEED, np.empty((height, 0)), np.empty((width, 0)))
        descent = PanelDescent(self._loss, _SEED, start.left, start.basis[:, : start.rank])
        descent.basis = start.basis
        return descent

    def _finish(self, descent: Descent, penalty: float, unknowns: int, converged: bool) -> Interactive:
        final, parts = descent.current, linked_periods(self.units.seen, unknowns)
        basis = np.hstack([final.right, descent.basis[:, len(final.values) :]])
        terms = self._loss.terms(final.left @ final.right.T)
        return Interactive(final.left, basis, *terms, penalty, parts, final.loss, converged)
