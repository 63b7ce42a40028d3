"""A weighted average of methods, in the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.containers import row_blocks
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.estimators.learners import RowModels
from rankfill.estimators.model import Model
from rankfill.solvers.completion import Completion
from rankfill.solvers.relations import Relations

_CELLS_AT_ONCE = 1 << 16


@storable
@dataclass(frozen=True, eq=False)
class Average(Completion):
    """Some models. `weights` has a row for each column of the matrix, and a column for each model."""

    models: tuple[Model, ...]
    weights: np.ndarray

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        result = np.zeros(len(rows))
        for model, weights in zip(self.models, self.weights.T, strict=True):
            result += weights[cols] * model.at(rows, cols, runner)[0]
        return result

    def dense(self, shape: tuple[int, int], skipped: Observed | None, runner: Runner) -> np.ndarray:
        result = np.zeros(shape)
        for model, weights in zip(self.models, self.weights.T, strict=True):
            values = model.dense(runner, skipped)[0]
            values *= weights
            result += values
        return result

    def fold_in(self, new: Observed, runner: Runner) -> "Average":
        return replace(self, models=tuple(model.fold_in(new, runner) for model in self.models))


@storable
@dataclass(frozen=True, eq=False)
class Blend(Completion):
    """Row models with their `weights`, plus `others`, held to exact relations.

    The row models give an observed cell the value that they would if it alone were hidden.
    """

    known: Observed
    means: np.ndarray
    row_models: RowModels
    weights: np.ndarray
    others: Average
    relations: Relations

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        result, order = np.empty(len(rows)), np.argsort(rows, kind="stable")
        blocks = [order[block] for block in row_blocks((len(rows), len(self.means)), 4 * _CELLS_AT_ONCE)]
        for block, values in zip(blocks, runner.map(self._at, blocks, rows, cols, runner), strict=True):
            result[block] = values
        return result

    def dense(self, shape: tuple[int, int], skipped: Observed | None, runner: Runner) -> np.ndarray:
        if skipped is None:
            return super().dense(shape, skipped, runner)
        result, blocks = self.others.dense(shape, skipped, runner), list(row_blocks(shape, _CELLS_AT_ONCE))
        for block, rows in zip(blocks, runner.map(self._filled, blocks, result), strict=True):
            result[block] = rows
        return result

    def fold_in(self, new: Observed, runner: Runner) -> "Blend":
        return replace(self, known=new, others=self.others.fold_in(new, runner))

    def doubts(self, runner: Runner) -> tuple[np.ndarray, np.ndarray]:
        """The standard deviation of each hole, row by row, and whether a relation fixes it."""
        spreads, fixed = zip(*runner.map(self._doubts, list(row_blocks(self.known.shape, _CELLS_AT_ONCE))), strict=True)
        return np.concatenate(spreads), np.concatenate(fixed)

    def _rows(self, block: slice) -> np.ndarray:
        return self.known.of_rows(np.arange(block.start, block.stop)).dense()

    def _filled(self, block: slice, others: np.ndarray) -> np.ndarray:
        rows = self._rows(block)
        return self._fill(rows, others[block][np.isnan(rows)])

    def _at(self, block: np.ndarray, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        """A row is filled once for its holes, and once more for each observed cell that is asked for."""
        rows, cols = rows[block], cols[block]
        distinct, places = np.unique(rows, return_inverse=True)
        dense = self.known.of_rows(distinct).dense()
        seen = np.flatnonzero(~np.isnan(dense[places, cols]))
        dense, places[seen] = np.vstack([dense, dense[places[seen]]]), len(dense) + np.arange(len(seen))
        dense[places, cols] = np.nan
        own, columns = np.nonzero(np.isnan(dense))
        others = self.others.at(np.append(distinct, rows[seen])[own], columns.astype(np.int32), runner)
        return self._fill(dense, others)[places, cols]

    def _fill(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        holes = np.isnan(rows)
        values, _ = self.row_models.predict(rows, self.means)
        rows[holes] = others + np.einsum("ij,ij->i", values, self.weights[np.nonzero(holes)[1]])
        self.relations.impose(rows, holes)
        return rows

    def _doubts(self, block: slice) -> tuple[np.ndarray, np.ndarray]:
        holes = np.isnan(rows := self._rows(block))
        spreads = spreads_of(self.row_models.predict(rows, self.means)[1], self.weights[np.nonzero(holes)[1]])
        fixed = self.relations.impose(np.nan_to_num(rows), holes)[holes]
        return np.where(fixed, 0, spreads), fixed


def spreads_of(variances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A blend's standard deviations, from those of its members' (cells, members) variances that are not NaN."""
    weights = np.where(np.isnan(variances), 0, weights + 0.01)
    return np.sqrt(np.einsum("ij,ij->i", np.nan_to_num(variances), weights) / weights.sum(axis=1))
