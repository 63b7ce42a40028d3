"""The methods by name, with their settings fixed, and blends of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.core import progress
from rankfill.core.shards import Runner
from rankfill.solvers.completion import Stopping
from rankfill.solvers.interactive import Interactive, Problem
from rankfill.solvers.panel_neighbors import PanelNeighbors
from rankfill.solvers.regression import Regression
from rankfill.solvers.synthetic_control import SyntheticControl
from rankfill.solvers.units import Model, Units

NAMES = {
    "auto": "a blend chosen by placebos",
    "mcnnm": "matrix completion with a nuclear-norm penalty",
    "factor": "interactive fixed effects",
    "regression": "regression on earlier periods",
    "snn": "synthetic nearest neighbours",
    "did": "difference in differences",
    "sc": "synthetic control",
    "sdid": "synthetic difference in differences",
}
_SHARD_CELLS = 200_000


@dataclass(frozen=True)
class Method:
    """With `persistence`, the factor model is the default's: it grows rank by rank, and its noise is AR(1)."""

    name: str
    penalty: float | None = None
    rank: int | None = None
    persistence: float | None = None

    shares = (1.0,)

    @property
    def methods(self) -> tuple["Method", ...]:
        """A method is a blend of one."""
        return (self,)

    @property
    def separable(self) -> bool:
        """Whether a unit's counterfactual is the same whichever others are treated with it."""
        return self.name not in ("sc", "sdid")

    def fit(self, problem: Problem, stopping: Stopping, start: Any = None, share: float = 1.0) -> Model:
        """Fit to a `share` of the panel's units. A `start` is a nearby fit, whose rank is trusted."""
        if self.name == "mcnnm":
            # The noise's singular values go as the root of the number of units.
            return problem.nuclear((self.penalty or 0.0) * share**0.5, stopping, start, certify=start is None)
        if self.name == "factor" and self.persistence is not None:
            for rank in range(1, 0 if start else self.rank or 0):
                start = problem.factor(rank, rough(problem.units, 20), start)
            return replace(problem.factor(self.rank or 0, stopping, start), persistence=self.persistence)
        if self.name in ("factor", "did"):
            return problem.factor(self.rank or 0, stopping, start)
        if self.name == "regression":
            return Regression(problem.units, problem.two_way)
        if self.name == "snn":
            return PanelNeighbors(problem.units, problem.two_way, self.rank or 1, strict=start is None)
        return SyntheticControl(problem.units, problem.two_way, self.name == "sdid")

    def refit(self, problem: Problem, stopping: Stopping, model: Any, rows: np.ndarray) -> Model:
        """Fit to a problem made of those rows of the one that gave `model`."""
        if not isinstance(model, Interactive):
            return self.fit(problem, stopping, model)
        return self.fit(problem, stopping, model.take(rows), len(rows) / len(model.left))


@dataclass(frozen=True, eq=False)
class Blended:
    """A weighted mean of models. Where one has no value, regression stands in, and after it the two-way fit."""

    models: tuple[Model, ...]
    shares: tuple[float, ...]
    spare: Regression

    @property
    def coefficients(self) -> np.ndarray:
        return np.array(self.shares) @ np.array([model.coefficients for model in self.models])

    @property
    def converged(self) -> bool:
        return all(model.converged for model in self.models)

    def predict(self, units: Units) -> np.ndarray:
        total = np.zeros(units.outcome.shape)
        for model, share in zip(self.models, self.shares, strict=True):
            values = cautious(model, units)
            rows = np.flatnonzero((np.isnan(values) & units.wanted).any(axis=1))
            if len(rows) and not isinstance(model, Regression):
                values[rows] = np.where(np.isnan(values[rows]), self.spare.predict(units.take(rows)), values[rows])
            if (holes := np.isnan(values)).any():
                values[holes] = self.spare.base.predict(units)[holes]
            total += share * values
        return total


def cautious(model: Model, units: Units) -> np.ndarray:
    """A model's predictions, but for units with too few periods to fix their loadings firmly."""
    values = model.predict(units)
    if isinstance(model, Interactive) and model.rank and not model.penalty:
        values[units.seen.sum(axis=1) < 2 * (model.rank + 1)] = np.nan
    return values


@dataclass(frozen=True)
class Blend:
    methods: tuple[Method, ...]
    shares: tuple[float, ...]
    separable = True

    def of(self, problem: Problem, models: Sequence[Model]) -> Blended:
        return Blended(tuple(models), self.shares, Regression(problem.units, problem.two_way))

    def refit(self, problem: Problem, stopping: Stopping, model: Any, rows: np.ndarray) -> Model:
        pairs = zip(self.methods, model.models, strict=True)
        return self.of(problem, [method.refit(problem, stopping, part, rows) for method, part in pairs])


def rough(units: Units, max_iter: int, step: float = 0.05) -> Stopping:
    """Stop once the whole fit moves by `step` noise levels: far less than a change of sample moves it."""
    return Stopping(step / max(int(np.count_nonzero(units.seen)), 1) ** 0.5, max_iter)


def _run_batch(batch: Sequence[Any], task: Callable[..., Any], *shared: Any) -> list[Any]:
    return [task(item, *shared) for item in batch]


def each(
    runner: Runner, label: str, task: Callable[..., Any], items: Sequence[Any], cells: int, *shared: Any
) -> list[Any]:
    """`task(item, *shared)` for each item. Fits to few `cells` go many to a shard."""
    size = max(1, _SHARD_CELLS // cells)
    batches = [items[first : first + size] for first in range(0, len(items), size)]
    with progress.stage(label, len(batches)) as advance:
        return [result for batch in runner.map(_run_batch, batches, task, *shared, done=advance) for result in batch]
