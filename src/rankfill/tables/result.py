"""What `impute` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from rankfill.core.errors import counted, some
from rankfill.report.page import Page, Reportable
from rankfill.tables import pages


@dataclass(frozen=True, eq=False, repr=False)
class Imputation(Reportable):
    """A filled table, and how far to trust it.

    Attributes
    ----------
    data
        The same kind of table, filled.
    scores
        For each column to fill: its `missing` cells, how many others were `held_out`, the error on
        those of the method (`error`) and of mean filling (`mean_error`), and whether the method is
        clearly `better`. The error of numbers is their RMSE, and of a category the share of wrong levels.
    columns
        For every column: its `role`, whether it was `used` and `filled`, its bounds and its `levels`.
    notes
        Every fallback and exclusion.
    method, settings
        What filled the table.
    search
        The settings that were tried, with their held-out errors.
    estimator
        The fitted estimator, which can fill new rows in the columns that were both used and filled.
    """

    data: Any
    scores: pd.DataFrame
    columns: pd.DataFrame
    notes: tuple[str, ...]
    method: str
    settings: dict[str, Any]
    search: pd.DataFrame
    estimator: Any
    filled: int
    _cells: Callable[[], pd.DataFrame] = field(repr=False)
    _places: Callable[[], pages.Places] = field(repr=False)
    _json_names = ("method", "settings", "filled", "scores", "cells", "columns", "search", "notes")

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Each filled cell's `row`, `column`, `value` and `source`, with `lower` and `upper` or a `probability`."""
        return self._cells()

    def summary(self, most_columns: int = 20) -> str:
        """The method, the scores of the columns with most holes, and the notes."""
        parts = [f"{name} {format(value, '.3g' * isinstance(value, float))}" for name, value in self.settings.items()]
        if "weight" in self.search:
            members = self.search[(self.search.weight >= 0.05) & (self.search.method != "blend")]
            parts = [f"{row.method} {row.weight:.0%}" for row in members.nlargest(4, "weight").itertuples()]
        settings = ", ".join(parts)
        lines = [f"Filled {counted(self.filled, 'cell')} by {self.method}{f' ({settings})' * bool(settings)}."]
        scores = self.scores[self.scores.missing > 0]
        if len(scores):
            shown = scores.nlargest(most_columns, "missing").sort_index()
            lines += ["Error on held-out cells (RMSE in the column's units; for a category, the share wrong):"]
            lines += [shown.drop(columns="better").to_string(index=False, float_format="{:.4g}".format, na_rep="-")]
            lines += [f"and {len(scores) - len(shown):,} more columns with holes."] * (len(scores) > len(shown))
        if categories := self.columns.column[self.columns.role == "category"].tolist():
            lines += [f"Taken as categories: {some(categories, len(categories), 10)}."]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def _page(self) -> Page:
        return pages.imputation(self, self._places(), self.summary().partition("\n")[0])

    def __repr__(self) -> str:
        return self.summary()
