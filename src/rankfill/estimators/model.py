"""A fitted model: a solver's completion, with the way to and from the user's units."""

from dataclasses import dataclass

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.containers import row_blocks
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.solvers.completion import Completion
from rankfill.solvers.scaling import Scaling

_CELLS_AT_ONCE = 1 << 15  # Few enough to stay in the cache through several passes.


@storable
@dataclass(frozen=True, eq=False)
class Model:
    """Values come with flags, which are true where the method had none and the column's mean stands in."""

    scaling: Scaling
    completion: Completion

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.scaling.empty_rows), len(self.scaling.mean)

    def fold_in(self, new: Observed, runner: Runner) -> "Model":
        """The model of other rows."""
        scaling, standardized = self.scaling.apply(new.informative())
        return Model(scaling, self.completion.fold_in(standardized, runner))

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
        return self.scaling.restore(self.completion.at(rows, cols, runner), rows, cols)

    def dense(self, runner: Runner, kept: Observed | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Every cell. Those that `kept` has take their values from it."""
        values, fell_back = self.completion.dense(self.shape, kept, runner), np.empty(self.shape, bool)
        for rows in row_blocks(self.shape, _CELLS_AT_ONCE):
            fell_back[rows] = self.scaling.restore(values[rows], (rows, None), slice(None))[1]
        if kept is not None:
            kept.write_into(values)
            if fell_back.any():
                fell_back[kept.rows(), kept.cols] = False
        return values, fell_back
