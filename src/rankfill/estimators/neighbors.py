"""Nearest neighbours as a transformer."""

from typing import Any

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.settings import check_choice, check_number, is_auto
from rankfill.estimators.base import Imputer
from rankfill.estimators.search import Problem, Search, Settings
from rankfill.solvers.completion import Direct
from rankfill.solvers.neighbors import Neighbors

_LADDER = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 50])


@storable
class NeighborImputer(Imputer):
    """Fill a cell with the mean of its column over the k nearest rows that have that column.

    Rows that share no column are never neighbours. Rows tied for the k-th place share it equally,
    so their order does not matter. Cell weights weight the mean, not the distances.

    Parameters
    ----------
    k
        The number of neighbours.
    weighting
        "uniform", or "distance" to count each neighbour as 1 / distance.
    distance
        The "mean" of the squared differences over shared columns, or their "sum", which favours
        rows that share little.
    by
        "rows", or "columns" to average the row's own cells in the nearest columns.

    Attributes
    ----------
    k_ : int

    >>> NeighborImputer(k=1).fit_transform([[1.0, 10.0], [5.0, 50.0], [4.0, None]]).tolist()
    [[1.0, 10.0], [5.0, 50.0], [4.0, 50.0]]
    """

    def __init__(
        self,
        k: int | str = "auto",
        weighting: str = "uniform",
        distance: str = "mean",
        *,
        by: str = "rows",
        center: str | None = "columns",
        scale: bool | str = "auto",
        empty_columns: float | str = "keep",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.weighting = weighting
        self.distance = distance
        self.by = by
        self.center = center
        self.scale = scale
        self.empty_columns = empty_columns
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check(self, shape: tuple[int, int]) -> None:
        check_number("k", self.k, 1, whole=True, auto=True)
        check_choice("weighting", self.weighting, ("uniform", "distance"))
        check_choice("distance", self.distance, ("mean", "sum"))
        check_choice("by", self.by, ("rows", "columns"))

    def _choose(self, search: Search) -> Settings:
        if not is_auto(self.k):
            return {"k": int(self.k)}
        donors = search.job.observed.shape[self.by == "columns"]
        ks = _LADDER[max(donors, 2) > _LADDER]
        folds = zip(search.job.folds, search.problems, strict=True)
        tables = [self._neighbors(p, 1).at_each_k(fold.rows, fold.cols, ks, p.runner) for fold, p in folds]
        errors = [search.score_values((t[:, i] for t in tables), k=k) for i, k in enumerate(ks.tolist())]
        return {"k": int(ks[np.argmin(errors)])}

    def _neighbors(self, problem: Problem, k: int) -> Neighbors:
        rule = self.by == "columns", self.distance == "mean", self.weighting == "distance"
        return Neighbors(problem.observed, k, *rule)

    def _solve(self, problem: Problem, k: int) -> Direct:
        return Direct(self._neighbors(problem, k))

    def _keep(self, fit: Any) -> None:
        self.k_ = self.settings_["k"]
