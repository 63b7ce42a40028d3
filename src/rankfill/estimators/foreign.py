"""Another library's imputer, so that the front doors can run and score it like one of ours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from rankfill.core.errors import RankfillError
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.estimators.base import Imputer
from rankfill.estimators.search import Problem
from rankfill.solvers.completion import Completion, Direct


class Foreign(Imputer):
    """`transformer` is given the raw numbers, less any empty column, which many would drop."""

    center, scale = None, False

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def _solve(self, problem: Problem) -> Direct:
        used = problem.observed.moments.count > 0
        fitted = clone(self.transformer, safe=False).fit(problem.observed.dense()[:, used])
        return Direct(_Transformed(fitted, used, problem.observed))


@dataclass(frozen=True, eq=False)
class _Transformed(Completion):
    fitted: Any
    used: np.ndarray
    rows: Observed

    def dense(self, shape: tuple[int, int], skipped: Observed | None, runner: Runner) -> np.ndarray:
        result = self.rows.dense()
        filled = np.asarray(self.fitted.transform(result[:, self.used]), float)
        if filled.shape != (shape[0], self.used.sum()):
            raise RankfillError(f"{type(self.fitted).__name__} must return the rows and columns that it is given.")
        result[:, self.used] = filled
        return result

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        return self.dense(self.rows.shape, None, runner)[rows, cols]

    def fold_in(self, new: Observed, runner: Runner) -> "_Transformed":
        return _Transformed(self.fitted, self.used, new)
