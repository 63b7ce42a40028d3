"""Centring and scaling, and the way back to the user's units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.observed import Observed
from rankfill.kernels import cells

CONSTANT_RATINGS = 5  # Fewer equal ratings of an item are chance, not a constant.


@storable
@dataclass(frozen=True, eq=False)
class Scaling:
    """Solvers see (value - offset[column]) / scale[column] - row_offset[row]."""

    offset: np.ndarray
    scale: np.ndarray
    mean: np.ndarray  # Of each column: what a cell falls back on. NaN for an empty column.
    constant: np.ndarray  # The columns that are always given their mean.
    row_offset: np.ndarray | None
    empty_rows: np.ndarray  # A flag for each row.

    def apply(self, observed: Observed) -> tuple["Scaling", Observed]:
        """The scaling of `observed`'s rows, and its standardized cells."""
        if np.isnan(self.mean).any():
            observed = observed.subset(~np.isnan(self.mean)[observed.cols])
        scaling = replace(self, empty_rows=np.diff(observed.indptr) == 0)
        values = observed.values
        if self.offset.any() or (self.scale != 1).any():
            values = np.empty_like(values)
            cells.standardize(observed.cols, observed.values, self.offset, self.scale, values)
        if self.row_offset is not None:
            row_offset = np.nan_to_num(observed.with_values(values).row_moments().mean)
            values, scaling = values - row_offset[observed.rows()], replace(scaling, row_offset=row_offset)
        return scaling, observed.with_values(values)

    def restore(self, values: np.ndarray, rows: Any, cols: Any) -> tuple[np.ndarray, np.ndarray]:
        """Values in the user's units, and which of them fell back on the column's mean.

        `rows` and `cols` are indices that broadcast to the shape of `values`, which is overwritten.
        """
        fell_back = np.isnan(values) | self.empty_rows[rows]
        if self.row_offset is not None:
            values += self.row_offset[rows]
        values *= self.scale[cols]
        values += self.offset[cols]
        np.copyto(values, self.mean[cols], where=fell_back | (self.constant | np.isnan(self.mean))[cols])
        return values, fell_back


def fit_scaling(observed: Observed, center: str | None, scale: bool, constant_from: int = 1) -> Scaling:
    """Learn the columns' offsets and scales. It takes `constant_from` equal cells to make a column constant."""
    count, _, mean, variance = observed.moments
    width = observed.shape[1]
    scales = np.ones(width)
    if scale:  # A constant column has no spread, but its scale must still follow its units.
        scales = np.nan_to_num(np.where(variance > 0, np.sqrt(variance), np.abs(mean)))
        scales[scales == 0] = 1
    offset = np.nan_to_num(mean) if center else np.zeros(width)
    constant = (variance == 0) & (count >= constant_from) & (center is not None)
    scaling = Scaling(offset, scales, mean, constant, None, np.zeros(0, bool))
    if center == "both":
        effects = _column_effects(scaling.apply(observed)[1])
        scaling = replace(scaling, offset=offset + scales * effects, row_offset=np.zeros(0))
    return scaling


def _column_effects(observed: Observed) -> np.ndarray:
    """The column part of the least-squares fit of a row effect plus a column effect."""
    from scipy.sparse.linalg import LinearOperator, cg

    rows, cols, width = observed.rows(), observed.cols, observed.shape[1]
    weights = 1.0 if observed.weights is None else observed.weights

    def column_sums_within_rows(values: np.ndarray) -> np.ndarray:
        row_means = observed.with_values(values).row_moments().mean
        return np.bincount(cols, weights * (values - row_means[rows]), width)

    mass = np.where(observed.moments.count, observed.moments.mass, 1.0)
    normal = LinearOperator((width, width), lambda effects: column_sums_within_rows(effects[cols]), dtype=float)
    by_mass = LinearOperator((width, width), lambda sums: sums / mass, dtype=float)
    floor = 1e-12 * np.linalg.norm(weights * observed.values)
    return cg(normal, column_sums_within_rows(observed.values), rtol=0, atol=floor, M=by_mass)[0]
