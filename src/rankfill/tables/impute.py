"""The front door for tables."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rankfill.core import progress as bars
from rankfill.core.containers import container_of
from rankfill.core.encoding import Encoded
from rankfill.core.schema import Schema
from rankfill.core.settings import check_fraction
from rankfill.core.shards import threads
from rankfill.estimators.base import NotConverged
from rankfill.estimators.methods import estimator_for, name_of
from rankfill.tables.columns import describe_columns, read_columns
from rankfill.tables.filling import Filling
from rankfill.tables.result import Imputation
from rankfill.tables.scores import verdicts


def impute(
    table: Any,
    method: Any = "auto",
    whole_numbers: bool | str = "auto",
    *,
    roles: Mapping[Any, str] | None = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    use: Iterable[Any] | None = None,
    fill: Iterable[Any] | None = None,
    level: float = 0.9,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Imputation:
    """Fill the holes in a table's numbers and categories. Ids, text and dates pass through untouched.

    Parameters
    ----------
    table
        A pandas, polars or Arrow frame, an array with NaN, a masked array or a scipy sparse matrix.
    method
        A name, such as "auto", "gaussian", "median" or "softimpute", or an estimator, which is copied.
    whole_numbers
        "auto" rounds the fills of a column whose observed values are all whole. False does not.
    roles
        By column name: "number", "whole number", "category", "id", "text" or "date". The result's
        `columns` shows those that were guessed.
    bounds
        By column name: (lower, upper). None leaves that end as it is: open, or 0 below a column
        with no negative value.
    use
        The columns that inform the others. The default is all the numbers and categories.
    fill
        The columns to fill, with the same default.
    level
        The coverage of the intervals in `cells`.
    progress
        Whether long work shows a bar on a terminal or in a notebook.

    >>> table = pd.DataFrame({"a": [1.5, None, 2.5, 2.0], "b": ["x", "y", None, "y"]})
    >>> impute(table, "mean").data.to_dict("list")
    {'a': [1.5, 2.0, 2.5, 2.0], 'b': ['x', 'y', 'y', 'y']}
    """
    check_fraction("level", level)
    estimator, container = estimator_for(method, random_state, n_jobs), container_of(table)
    roles = getattr(estimator, "roles", None) if roles is None else roles
    bounds = getattr(estimator, "bounds", None) if bounds is None else bounds
    schema, notes = read_columns(container, whole_numbers, roles, bounds, use, fill)

    with bars.shown(progress), threads(n_jobs) as runner:
        main = Encoded(container, replace(schema, filled=schema.filled & schema.used))
        filling, coded = Filling.of(main, estimator, runner)
        fillings, data = [filling], main.write(coded, keep_types=False)
        for own in _unused_to_fill(Encoded(container, schema)):
            filling, coded = Filling.of(Encoded(container, own), estimator_for(method, random_state, n_jobs), runner)
            fillings.append(filling)
            data = Encoded(container_of(data), own).write(coded, keep_types=False)
    estimator.expect(main)

    scores = pd.concat([filling.scores for filling in fillings]).sort_index().reset_index(drop=True)
    notes += [*dict.fromkeys(note for filling in fillings for note in filling.notes)]
    if name_of(estimator) != "mean":
        notes += verdicts(scores)
    if not all(getattr(filling.estimator, "converged_", True) for filling in fillings):
        warnings.warn(next(note for note in notes if "converge" in note), NotConverged, stacklevel=2)
    return Imputation(
        data=data,
        scores=scores,
        columns=describe_columns(container, schema),
        notes=tuple(notes),
        method=name_of(estimator),
        settings=dict(estimator.settings_),
        search=estimator.search_,
        estimator=estimator,
        filled=sum(len(filling.values) for filling in fillings),
        _places=partial(_places, fillings),
        _cells=partial(_cells, fillings, level, n_jobs),
    )


def _unused_to_fill(whole: Encoded) -> list[Schema]:
    """A column that must not inform the others gets a fit of its own, from the columns in use."""
    schema = whole.schema
    if not (wanted := schema.filled & ~schema.used).any():
        return []
    places = whole.sources[wanted[whole.sources] & whole.holes().any(axis=0)]
    alone = (np.arange(len(wanted)) == place for place in places)
    return [replace(schema, used=schema.used | own, filled=own) for own in alone]


def _places(fillings: list[Filling]) -> tuple[np.ndarray, np.ndarray]:
    parts = [filling.table.positions(filling.new) for filling in fillings]
    return np.concatenate([rows for rows, _ in parts]), np.concatenate([cols for _, cols in parts])


def _cells(fillings: list[Filling], level: float, n_jobs: int | None) -> pd.DataFrame:
    with threads(n_jobs) as runner:
        frames = [filling.cells(level, runner) for filling in fillings]
    cells = frames[0] if len(frames) == 1 else pd.concat(frames).sort_values(["row", "column"])
    table = fillings[0].table.table
    rows = pd.Index(table.row_labels)[cells.row].to_flat_index()
    columns = pd.Index(table.all_names, tupleize_cols=False)[cells.column]
    return cells.reset_index(drop=True).assign(row=rows, column=columns)
