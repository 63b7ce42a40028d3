"""The default: whichever method does best on held-out cells."""

from typing import Any

from rankfill.core.archive import storable
from rankfill.core.containers import Container
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.estimators.als import ALS
from rankfill.estimators.base import Imputer
from rankfill.estimators.mean import MeanImputer
from rankfill.estimators.neighbors import NeighborImputer
from rankfill.estimators.search import Job, Problem, Settings, improves
from rankfill.estimators.soft_impute import SoftImpute
from rankfill.missingness.holdout import Fold

_MOST_NEIGHBOR_WORK = 5e10  # Rows times observed cells.
_WIDEST_SOFT_IMPUTE = 200  # Beyond this shorter side, ALS reaches the same fits sooner.


@storable
class AutoImputer(Imputer):
    """Tune means, SoftImpute, ALS and neighbours on the same held-out cells, and fit the best.

    Attributes
    ----------
    method_ : str
        The winner's name. `settings_` has its settings, and `search_` every method's trials.
    """

    def __init__(
        self,
        *,
        scale: bool | str = "auto",
        empty_columns: float | str = "keep",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.scale = scale
        self.empty_columns = empty_columns
        self.random_state = random_state
        self.n_jobs = n_jobs

    def learn(self, container: Container, observed: Observed, runner: Runner) -> None:
        super().learn(container, observed, runner)
        if not _neighbors_fit(observed):
            self.notes_.append('Neighbours were not tried, for the table\'s size. Ask for "neighbors" to use them.')

    def _tune(self, job: Job) -> tuple[Settings, list[Settings]]:
        least = job.error(fold.train.moments.mean[fold.cols] for fold in job.folds)
        best: Settings = {"method": "mean"}
        trials = [{**best, "error": least}]
        for name in _candidates(job.observed):
            settings, tried = _METHODS[name]()._tune(job)
            trials += [{"method": name, **trial} for trial in tried]
            error = next(trial["error"] for trial in tried if settings.items() <= trial.items())
            if improves(error, least):
                best, least = {"method": name, **settings}, error
        self.method_ = best["method"]
        return best, trials

    def _pose(self, job: Job, fold: Fold | None = None) -> Problem:
        return _METHODS[self.method_]()._pose(job, fold)

    def _solve(self, problem: Problem, method: str, **settings: Any) -> Any:
        return _METHODS[method]()._solve(problem, **settings)


_METHODS: dict[str, type[Imputer]] = {
    "mean": MeanImputer,
    "softimpute": SoftImpute,
    "als": ALS,
    "neighbors": NeighborImputer,
}


def _neighbors_fit(observed: Observed) -> bool:
    return observed.shape[0] * len(observed) <= _MOST_NEIGHBOR_WORK


def _candidates(observed: Observed) -> list[str]:
    tried = {
        "softimpute": min(observed.shape) <= _WIDEST_SOFT_IMPUTE,
        "als": True,
        "neighbors": _neighbors_fit(observed),
    }
    return [name for name, wanted in tried.items() if wanted]
