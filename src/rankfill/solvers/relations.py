"""Exact linear relations among columns, such as y = 2x or a total and its parts, and fills that obey them."""

from dataclasses import dataclass

import numpy as np

from rankfill.core.archive import storable
from rankfill.solvers.warp import Warp

_EXACT = 1e-5  # The largest miss, in standard deviations. It allows for data in single precision.
_SUSPECT = 0.05  # The unexplained share of variance under which a column is looked into.
_CUTS = (0.1, 0.003)  # Standardized coefficients above these name the columns of a candidate.


@storable
@dataclass(frozen=True, eq=False)
class Relations:
    """Every row has (row[columns] - offset) / scale . normals[r] = levels[r]."""

    columns: np.ndarray
    offset: np.ndarray
    scale: np.ndarray
    normals: np.ndarray
    levels: np.ndarray

    def impose(self, rows: np.ndarray, holes: np.ndarray) -> np.ndarray:
        """Move the filled holes, in place, the least that satisfies the relations; flag those that they fix."""
        fixed, own = np.zeros(rows.shape, bool), holes[:, self.columns]
        counts = own.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            which = np.flatnonzero(counts == count)[:, None]
            free = np.nonzero(own[which[:, 0]])[1].reshape(-1, count)
            gaps = self.levels - (rows[which, self.columns] - self.offset) / self.scale @ self.normals.T
            normals = self.normals.T[free]
            inverses = np.linalg.pinv(normals, rcond=1e-4)
            rows[which, self.columns[free]] += np.einsum("nrh,nr->nh", inverses, gaps) * self.scale[free]
            fixed[which, self.columns[free]] = np.einsum("nrh,nhr->nh", inverses, normals) > 1 - 1e-9
        return fixed


NO_RELATIONS = Relations(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros(0))


def find_relations(rows: np.ndarray, warp: Warp, precision: np.ndarray) -> Relations:
    """Check the relations that pairs of columns or a Gaussian's `precision` suggest. `warp` bends nothing."""
    rows, width = warp.apply(rows), rows.shape[1]
    seen = ~np.isnan(rows)
    fits, found = _pairwise_fit(rows, seen), {}
    for j in range(width):
        slopes, others = np.abs(precision[j] / precision[j, j]), np.arange(width) != j
        candidates = [np.array([k]) for k in np.flatnonzero(others & (fits[j] > 1 - _EXACT))[:1]]
        if precision[j, j] * _SUSPECT > 1:
            candidates += [np.flatnonzero(others & (slopes > cut)) for cut in _CUTS]
        for candidate in candidates:
            if (relation := _verified(rows, seen, j, candidate)) is not None:
                found[tuple(np.flatnonzero(relation[:-1]))] = relation / np.linalg.norm(relation[:-1])
                break
    relations = np.array(list(found.values())).reshape(-1, width + 1)
    columns = np.flatnonzero(relations[:, :-1].any(axis=0))
    return Relations(columns, warp.edge[columns], warp.knee[columns], relations[:, columns], -relations[:, -1])


def _pairwise_fit(rows: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The squared correlation of each pair of columns over their shared rows."""
    zeroed, shown = np.where(seen, rows, 0), seen.astype(float)
    counts, sums = np.maximum(shown.T @ shown, 1), zeroed.T @ shown
    squares = np.square(zeroed).T @ shown - sums**2 / counts
    return (zeroed.T @ zeroed - sums * sums.T / counts) ** 2 / np.maximum(squares * squares.T, 1e-12)


def _verified(rows: np.ndarray, seen: np.ndarray, target: int, others: np.ndarray) -> np.ndarray | None:
    """The coefficients, then the constant, of a relation that gives `target` from `others` in every row."""
    complete = np.flatnonzero(seen[:, [target, *others]].all(axis=1))
    if not len(others) or len(complete) < len(others) + 3:
        return None
    design, values = np.column_stack([rows[complete[:, None], others], np.ones(len(complete))]), rows[complete, target]
    inverse = np.linalg.pinv(design, rcond=_EXACT)
    coefficients = inverse @ values
    if np.abs(design @ coefficients - values).max() > _EXACT:
        return None
    if not (needed := np.abs(coefficients[:-1]) > 10 * _EXACT).all():
        return _verified(rows, seen, target, others[needed])
    # A row of leverage 1 fits by construction, and a few repeated rows may agree by chance.
    repeated = len(complete) < 20 and len(np.unique(design, axis=0)) < len(others) + 3
    if repeated or np.einsum("ij,ji->i", design, inverse).max() > 1 - 1e-9:
        return None
    relation = np.zeros(rows.shape[1] + 1)
    relation[[*others, -1]], relation[target] = coefficients, -1
    return relation
