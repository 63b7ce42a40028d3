"""The front door for multiple imputation."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rankfill.core import progress as bars
from rankfill.core.cluster import cluster_of
from rankfill.core.containers import container_of
from rankfill.core.encoding import Encoded
from rankfill.core.errors import RankfillError, counted, some
from rankfill.core.schema import by_place
from rankfill.core.settings import check_number, is_finite, seed_of
from rankfill.core.shards import threads
from rankfill.report.page import Page, Reportable
from rankfill.solvers.chained import Chains
from rankfill.tables import pages
from rankfill.tables.columns import describe_columns, read_columns

_WIDEST = 3000


class Imputations(list[Any], Reportable):
    """A list of completed tables, with the `notes` and `columns` that the result of `impute` has."""

    notes: tuple[str, ...]
    columns: pd.DataFrame
    filled: int
    _places: pages.Places
    _json_names = ("filled", "columns", "notes")

    def summary(self) -> str:
        head = f"Drew {counted(len(self), 'completed table')}, each with {counted(self.filled, 'filled cell')}."
        return "\n".join([head, *(f"Note: {note}" for note in self.notes)])

    def _page(self) -> Page:
        return pages.imputations(self, self._places, self.summary().partition("\n")[0])

    def __repr__(self) -> str:
        return self.summary()


def impute_multiple(
    table: Any,
    m: int = 20,
    whole_numbers: bool | str = "auto",
    *,
    shift: Mapping[Any, float] | None = None,
    roles: Mapping[Any, str] | None = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    use: Iterable[Any] | None = None,
    fill: Iterable[Any] | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> Imputations:
    """Complete a table m times, with draws that carry both the noise and the uncertainty of the model.

    Analyse each table, and combine the results with `pool`. The draws assume that cells are missing
    at random, given the columns in use. Arguments that are not listed here are those of `impute`.

    Parameters
    ----------
    shift
        By column name: an amount to add to each imputed value, in the column's units and within its
        bounds. It shows how far a conclusion rests on that assumption.
    client
        A `dask.distributed.Client`, whose workers draw the tables.

    >>> tables = impute_multiple(pd.DataFrame({"x": [1.5, None, 2.5, 4.0], "y": [1.0, 2.0, None, 5.5]}), m=3)
    >>> len(tables), int(tables[0].isna().sum().sum())
    (3, 0)
    """
    check_number("m", m, 1, whole=True)
    container, seed, cluster = container_of(table), seed_of(random_state), cluster_of(client)
    schema, notes = read_columns(container, whole_numbers, roles, bounds, use, fill)
    encoded = Encoded(container, schema)
    if encoded.shape[1] > _WIDEST:
        raise RankfillError(
            f"Multiple imputation takes up to {_WIDEST:,} columns and levels, and this table has "
            f"{encoded.shape[1]:,}. Pass the columns of the analysis, and those that predict them."
        )
    places, shifts = encoded.sources[encoded.groups], _shifts(shift, encoded)
    count, _, mean, variance = encoded.observed().moments
    if not count.any():
        raise RankfillError("There is no observed cell to learn from.")
    matrix, varies = encoded.numbers(), variance > 0
    rows, cols = np.nonzero(np.isnan(matrix))
    whole = np.flatnonzero((schema.roles[places] == "whole number")[cols])

    def complete(index: int) -> Any:
        random, values = np.random.default_rng([seed, index + 1]), mean[cols]
        if chains is not None:
            values[varies[cols]] = chains.draw(random)
        values += shifts[cols]
        values[whole] = np.floor(values[whole] + random.uniform(1e-4, 1 - 1e-4, len(whole)))  # This keeps the mean.
        result = matrix.copy()
        result[rows, cols] = values
        return encoded.restore(result, keep_types=False)

    with bars.shown(progress), threads(n_jobs) as runner, bars.stage("Imputations", m) as advance:
        chains, own = None, places[varies]
        if varies[cols].any():
            ends = np.array([schema.lower[own], schema.upper[own]])
            chains = Chains(matrix[:, varies], encoded.groups[varies], schema.used[own], ends, seed, runner)
        tables = Imputations((cluster or runner).map(complete, range(m), done=advance))

    if empty := [encoded.names[j] for j in np.flatnonzero(count == 0).tolist()]:
        notes.append(f"{counted(len(empty), 'column')} with no observed cell, left empty: {some(empty, len(empty))}.")
    if chains is not None and chains.narrowed:
        notes.append("Some columns were drawn from their strongest predictors only, so weak relations are understated.")
    tables.notes, tables.columns = (*notes, *encoded.unknown_level_notes()), describe_columns(container, schema)
    tables._places = encoded.positions(encoded.holes() & schema.filled[encoded.sources] & encoded.leading(count > 0))
    tables.filled = len(tables._places[0])
    return tables


def _shifts(shift: Mapping[Any, float] | None, table: Encoded) -> np.ndarray:
    """The shift of each column of the matrix."""
    result, schema = np.zeros(len(table.schema.roles)), table.schema
    for place, amount in by_place("shift", shift, table.table):
        name = table.table.all_names[place]
        if schema.levels[place] or not schema.filled[place]:
            raise RankfillError(f"Cannot shift {name!r}: it is not a column of numbers that is being filled.")
        if not is_finite(amount):
            raise RankfillError(f"The shift of {name!r} must be a finite number, not {amount!r}.")
        result[place] = amount
    return result[table.sources[table.groups]]
