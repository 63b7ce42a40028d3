"""Filling with column means."""

from typing import Any

from rankfill.core.archive import storable
from rankfill.estimators.base import Imputer
from rankfill.estimators.search import Problem
from rankfill.solvers.completion import Direct, Zero


@storable
class MeanImputer(Imputer):
    """Fill each hole with its column's mean, weighted if there are weights.

    It is the baseline for the other methods, and sound only if cells are missing completely at random.

    Attributes
    ----------
    means_ : (columns,) array

    >>> MeanImputer().fit_transform([[1.0, 2.0], [3.0, None]]).tolist()
    [[1.0, 2.0], [3.0, 2.0]]
    """

    def __init__(self, *, empty_columns: float | str = "keep", random_state: Any = 0) -> None:
        self.empty_columns = empty_columns
        self.random_state = random_state  # It only picks the cells on which `impute` scores the means.

    def _solve(self, problem: Problem) -> Direct:
        return Direct(Zero())

    def _keep(self, fit: Any) -> None:
        self.means_ = self.model_.scaling.mean
