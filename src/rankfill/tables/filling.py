"""One estimator's fills of a table, with what is needed to say how far to trust each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankfill.core.encoding import Encoded
from rankfill.core.shards import Runner
from rankfill.estimators.base import Imputer, fallback_notes
from rankfill.estimators.held_out import HeldOut
from rankfill.estimators.learners import scale_ends
from rankfill.estimators.methods import name_of
from rankfill.tables.calibration import Intervals, top_probabilities
from rankfill.tables.scores import score_columns

_FEWEST_TO_CALIBRATE = 20


@dataclass(frozen=True, eq=False)
class Filling:
    """`new` flags the coded cells that were filled, and the arrays after it list them row by row."""

    table: Encoded
    estimator: Imputer
    held: HeldOut
    variance: np.ndarray  # Of each column of the matrix.
    level_scores: dict[int, np.ndarray]  # For the filled cells of each category.
    scores: pd.DataFrame
    notes: list[str]
    new: np.ndarray
    values: np.ndarray
    unrounded: np.ndarray
    fell_back: np.ndarray

    @staticmethod
    def of(table: Encoded, estimator: Imputer, runner: Runner) -> tuple["Filling", np.ndarray]:
        """Fit, score and fill. The table's coded values come second."""
        observed = table.observed()
        estimator.learn(table, observed, runner)
        held = estimator.held_out(observed, table.groups, runner)
        matrix, fell_back = estimator.fill(observed, runner)
        notes = [*estimator.notes_, *table.unknown_level_notes(), *fallback_notes(fell_back, table)]

        new = table.holes()
        scores = score_columns(table, held, new.sum(axis=0))
        new &= table.schema.filled[table.sources] & ~table.leading(np.isnan(matrix))
        unrounded, fell_back = table.leading(matrix)[new], table.leading(fell_back)[new]
        levels = {j: table.level_scores(matrix[new[:, j]][:, table.groups == j], j) for j, _ in table.categories()}
        if len(held.cols) < _FEWEST_TO_CALIBRATE and new.any():
            notes.append("Too few cells could be held out for the scores and intervals to be more than rough.")
        coded, variance = table.decode(matrix), observed.moments.variance
        filling = Filling(
            table, estimator, held, variance, levels, scores, notes, new, coded[new], unrounded, fell_back
        )
        return filling, coded

    def _ends(self, widths: np.ndarray, places: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Intervals around the values, less what no cell can be."""
        schema = self.table.schema
        centres, whole = schema.legal(self.unrounded, places, rounded=False), (schema.roles == "whole number")[places]
        lower = schema.legal(np.maximum(centres - widths, scale[0]), places, rounded=False)
        upper = schema.legal(np.minimum(centres + widths, scale[1]), places, rounded=False)
        lower[whole], upper[whole] = np.ceil(lower[whole]), np.floor(upper[whole])
        return np.minimum(lower, self.values), np.maximum(upper, self.values)

    def cells(self, level: float, runner: Runner) -> pd.DataFrame:
        """The frame of `Imputation.cells`, with rows and columns as positions in the table."""
        table, (rows, coded) = self.table, np.nonzero(self.new)
        places, cols, holes = table.sources[coded], table.firsts[coded], np.isnan(matrix := table.numbers())
        spreads, fixed = None, np.zeros(len(rows), bool)
        if (doubts := self.estimator.doubts(runner)) is not None:
            spreads, fixed = doubts
            if len(rows) < len(spreads):
                order = np.searchsorted(np.flatnonzero(holes), rows * table.shape[1] + cols)
                spreads, fixed = spreads[order], fixed[order]
        company = table.shape[1] - holes.sum(axis=1)[rows]
        widths = Intervals(table, self.held, self.variance).half_widths(cols, company, spreads, level)
        lower, upper = self._ends(widths, places, scale_ends(matrix)[:, cols])

        values = self.values.astype(object) if (table.level_counts[coded] > 0).any() else self.values
        probability, source = np.full(len(rows), np.nan), fixed + 2 * (self.fell_back & ~fixed)
        for j, levels in table.categories():
            if (own := coded == j).any():
                values[own] = np.fromiter(levels, object)[self.values[own].astype(int)]
                known = None if spreads is None else 1 - spreads[own] ** 2 / self.variance[table.firsts[j]].clip(1e-12)
                probability[own] = top_probabilities(table, self.held, j, self.level_scores[j], known)
                lower[own] = upper[own] = np.nan
                source[own] += source[own] == 2
        name = name_of(self.estimator)
        sources = [
            name,
            "exact relation",
            f"column {name if name in ('median', 'mode') else 'mean'}",
            "commonest level",
        ]
        frame = {"row": rows, "column": places, "value": values, "lower": lower, "upper": upper}
        return pd.DataFrame({**frame, "probability": probability, "source": pd.Series(sources).array.take(source)})
