"""Synthetic nearest neighbours as a panel model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.core.observed import Observed
from rankfill.core.shards import threads
from rankfill.solvers.regression import DonorModel
from rankfill.solvers.synthetic_neighbors import Rule, Synthetic
from rankfill.solvers.units import Units

_OUTSIDE = 0.1  # The share of a line's squared length beyond the anchors' span that leaves a cell unidentified.


@dataclass(frozen=True, eq=False)
class PanelNeighbors(DonorModel):
    """With `strict`, a cell has no value if it fails the span checks by far."""

    rank: int
    strict: bool

    def _observed(self, units: Units) -> Observed:
        return Observed.from_dense(np.where(units.seen, units.outcome - units.explained(self.coefficients), np.nan))

    @cached_property
    def _known(self) -> Observed:
        return self._observed(self.donors)

    def checked(self, units: Units) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, and which of them fail the span checks."""
        rows, columns = (places.astype(np.int32) for places in np.nonzero(units.wanted))
        with threads(1) as runner:
            cells = Synthetic(self._known, Rule(self.rank), new=self._observed(units)).cells(rows, columns, runner)
        far = np.maximum(cells.row_span, cells.column_span) ** 2 > _OUTSIDE
        far |= np.minimum(cells.anchor_rows, cells.anchor_columns) < self.rank
        values, failed = np.full(units.outcome.shape, np.nan), np.zeros(units.outcome.shape, bool)
        values[rows, columns] = np.where(self.strict & far & ~cells.identified, np.nan, cells.value)
        failed[rows, columns] = ~cells.identified
        return values + units.explained(self.coefficients), failed

    def predict(self, units: Units) -> np.ndarray:
        return self.checked(units)[0]
