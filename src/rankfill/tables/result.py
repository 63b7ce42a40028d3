"""What `impute` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from rankfill.core.errors import counted


@dataclass(frozen=True, eq=False, repr=False)
class Imputation:
    """A filled table, and how far to trust it.

    Attributes
    ----------
    data
        The same kind of table, filled.
    scores
        For each numeric column: its `missing` cells, how many others were `held_out`, and the RMSE on
        those of the method (`error`) and of mean filling (`mean_error`), in the column's own units.
    notes
        Every fallback and exclusion.
    method, settings
        What filled the table.
    search
        The settings that were tried, with their held-out errors.
    estimator
        The fitted estimator, which can fill new rows of the numeric columns.
    """

    data: Any
    scores: pd.DataFrame
    notes: tuple[str, ...]
    method: str
    settings: dict[str, Any]
    search: pd.DataFrame
    estimator: Any
    filled: int
    _cells: Callable[[], pd.DataFrame] = field(repr=False)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Each filled cell's row, column and value, its interval from `lower` to `upper`, and its `source`."""
        return self._cells()

    def summary(self, most_columns: int = 20) -> str:
        """The method, the scores of the columns with most holes, and the notes."""
        settings = ", ".join(f"{name} {value:.3g}" for name, value in self.settings.items())
        lines = [f"Filled {counted(self.filled, 'cell')} by {self.method}{f' ({settings})' * bool(settings)}."]
        scores = self.scores[self.scores.missing > 0]
        if len(scores):
            shown = scores.nlargest(most_columns, "missing").sort_index()
            lines += ["Error on held-out cells (RMSE, in each column's units):"]
            lines += [shown.to_string(index=False, float_format="{:.4g}".format, na_rep="-")]
            lines += [f"and {len(scores) - len(shown):,} more columns with holes."] * (len(scores) > len(shown))
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def __repr__(self) -> str:
        return self.summary()
