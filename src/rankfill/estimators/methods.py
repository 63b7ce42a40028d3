"""The methods by name."""

from typing import Any

from sklearn.base import clone

from rankfill.core.settings import check_choice
from rankfill.estimators.als import ALS
from rankfill.estimators.auto import AutoImputer
from rankfill.estimators.base import Imputer
from rankfill.estimators.bayes import BayesianFactorization
from rankfill.estimators.foreign import Foreign
from rankfill.estimators.gaussian import GaussianImputer
from rankfill.estimators.mean import STATISTICS, MeanImputer
from rankfill.estimators.neighbors import NeighborImputer
from rankfill.estimators.pca import IterativePCA
from rankfill.estimators.soft_impute import SoftImpute
from rankfill.estimators.synthetic_neighbors import SyntheticNeighbors

METHODS: dict[str, type[Imputer]] = {
    "auto": AutoImputer,
    "mean": MeanImputer,
    "gaussian": GaussianImputer,
    "pca": IterativePCA,
    "softimpute": SoftImpute,
    "als": ALS,
    "bayes": BayesianFactorization,
    "neighbors": NeighborImputer,
    "snn": SyntheticNeighbors,
}


def estimator_for(method: Any, random_state: Any, n_jobs: int | None) -> Imputer:
    """A new estimator from a name, or a copy of the given one, which keeps its own settings."""
    if hasattr(method, "fit_transform") and not isinstance(method, type):
        return clone(method) if isinstance(method, Imputer) else Foreign(method)
    check_choice("The method", method, {**METHODS, **STATISTICS})
    estimator = MeanImputer(method) if method in STATISTICS else METHODS[method]()
    estimator.random_state, estimator.n_jobs = random_state, n_jobs
    return estimator


def name_of(estimator: Imputer) -> str:
    if isinstance(estimator, MeanImputer):
        return estimator.statistic
    kind = type(estimator.transformer if isinstance(estimator, Foreign) else estimator)
    return next((name for name, known in METHODS.items() if known is kind), kind.__name__)
