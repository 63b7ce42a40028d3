"""The front door for tables."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rankfill.core import progress as bars
from rankfill.core.containers import Container, check_dense_size, container_of
from rankfill.core.errors import RankfillError, counted, some
from rankfill.core.observed import Observed
from rankfill.core.settings import check_choice, check_fraction
from rankfill.core.shards import threads
from rankfill.estimators.base import NotConverged, fallback_notes
from rankfill.estimators.methods import estimator_for, name_of
from rankfill.tables.result import Imputation
from rankfill.tables.scores import HeldOut


def impute(
    table: Any,
    method: Any = "auto",
    whole_numbers: bool | str = "auto",
    *,
    level: float = 0.9,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Imputation:
    """Fill the holes in a table's numeric columns. Other columns pass through untouched.

    Parameters
    ----------
    table
        A pandas, polars or Arrow frame, an array with NaN, a masked array or a scipy sparse matrix.
    method
        "auto", "mean", "pca", "softimpute", "als", "neighbors", or an estimator, which is copied.
    whole_numbers
        "auto" rounds the fills of a column whose observed values are all whole. False does not.
    level
        The coverage of the intervals in `cells`.
    progress
        Whether long work shows a bar on a terminal or in a notebook.

    >>> impute(pd.DataFrame({"a": [1.5, None, 2.5], "b": ["x", "y", None]}), "mean").data.a.tolist()
    [1.5, 2.0, 2.5]
    """
    check_choice("whole_numbers", whole_numbers, ("auto", True, False))
    check_fraction("level", level)
    estimator, container = estimator_for(method, random_state, n_jobs), container_of(table)
    if not container.shape[1]:
        raise RankfillError("There is no numeric column to fill. If numbers are stored as text, convert them first.")
    if container.sparse:
        check_dense_size(container.shape)

    with bars.shown(progress), threads(n_jobs) as runner:
        observed = container.observed()
        estimator.learn(container, observed, runner)
        values, fell_back = estimator.fill(observed, runner)
        rounded = partial(_rounded, whole=_whole_columns(observed) & bool(whole_numbers))
        held = HeldOut.of(
            observed, lambda fold: rounded(estimator.predict_hidden(fold, runner), fold.cols), estimator.seed_ + 1
        )
    values = rounded(values, slice(None))

    notes = [*estimator.notes_, *fallback_notes(fell_back, container.row_labels)]
    if others := container.other_names:
        notes.append(f"{counted(len(others), 'column')} not numeric, left untouched: {some(others, len(others))}.")
    if not getattr(estimator, "converged_", True):
        warnings.warn(next(note for note in notes if "converge" in note), NotConverged, stacklevel=2)
    settings = dict(estimator.settings_)
    name = settings.pop("method", name_of(estimator))
    new = np.isnan(observed.dense()) & ~np.isnan(values)
    return Imputation(
        data=container.restore(values, keep_types=bool(whole_numbers)),
        scores=_scores(container, held),
        notes=tuple(notes),
        method=name,
        settings=settings,
        search=estimator.search_,
        estimator=estimator,
        filled=int(new.sum()),
        _cells=partial(_cells, container, held, new, values[new], fell_back[new], name, level),
    )


def _whole_columns(observed: Observed) -> np.ndarray:
    fractional = observed.cols[observed.values != np.rint(observed.values)]
    return (np.bincount(fractional, minlength=observed.shape[1]) == 0) & (observed.moments.count > 0)


def _rounded(values: np.ndarray, cols: Any, whole: np.ndarray) -> np.ndarray:
    if whole.any():
        np.rint(values, out=values, where=whole[cols])
    return values


def _scores(container: Container, held: HeldOut) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "column": list(container.names),
            "missing": container.shape[0] - held.observed.moments.count,
            "held_out": held.counts(),
            "error": held.rmse(held.misses),
            "mean_error": held.rmse(held.mean_misses),
        }
    )


def _cells(
    container: Container,
    held: HeldOut,
    new: np.ndarray,
    values: np.ndarray,
    fell_back: np.ndarray,
    method: str,
    level: float,
) -> pd.DataFrame:
    rows, cols = np.nonzero(new)
    widths = held.half_widths(rows, cols, level)
    return pd.DataFrame(
        {
            "row": pd.Index(container.row_labels)[rows].to_flat_index(),
            "column": pd.Index(container.names, tupleize_cols=False)[cols],
            "value": values,
            "lower": values - widths,
            "upper": values + widths,
            "source": np.where(fell_back, "column mean", method),
        }
    )
