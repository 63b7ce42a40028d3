"""From a table of users, items and ratings to a matrix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rankfill.core import checks
from rankfill.core.archive import storable
from rankfill.core.errors import RankfillError, counted, some
from rankfill.core.observed import Observed, merged
from rankfill.recommend.ids import column_of

_AT_ONCE = 1 << 18


@storable
@dataclass(frozen=True)
class Columns:
    """The names of the table's columns. With no `rating`, the feedback is implicit."""

    user: Any
    item: Any
    rating: Any
    counts: Any


@storable
@dataclass(frozen=True)
class Scale:
    """Models see (rating - mean) / spread."""

    mean: float
    spread: float
    low: float
    high: float

    @staticmethod
    def of(ratings: np.ndarray) -> "Scale":
        mean = float(ratings.mean(dtype=float))
        squares = sum(float(np.square(part - np.float64(mean)).sum()) for part in _parts(ratings))
        return Scale(mean, (squares / len(ratings)) ** 0.5, float(ratings.min()), float(ratings.max()))

    def apply(self, ratings: np.ndarray) -> np.ndarray:
        result = np.empty(len(ratings), np.float32)
        for part, out in zip(_parts(ratings), _parts(result), strict=True):
            out[:] = (part - np.float64(self.mean)) / self.spread
        return result

    def restore(self, values: np.ndarray) -> np.ndarray:
        return (self.mean + self.spread * values.astype(float)).clip(self.low, self.high)


def _parts(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, max(1, len(values) // _AT_ONCE))


@dataclass(frozen=True, eq=False)
class Events:
    """The usable rows of a table. `values` are ratings, counts or None."""

    users: pd.Series
    items: pd.Series
    values: np.ndarray | None
    kept: np.ndarray | slice
    notes: list[str]

    @staticmethod
    def of(frame: Any, columns: Columns) -> "Events":
        if columns.rating is not None and columns.counts is not None:
            raise RankfillError("Counts are for implicit feedback. Give rating=None with them.")
        name = columns.counts if columns.rating is None else columns.rating
        if len({columns.user, columns.item, name}) < 3:
            raise RankfillError("The user, the item and the rating must be three different columns.")
        users, items = column_of(frame, columns.user), column_of(frame, columns.item)
        values = None if name is None else _numbers(column_of(frame, name), name)
        if len({len(part) for part in (users, items, values) if part is not None}) > 1:
            raise RankfillError("The columns differ in length.")
        faults = {"no user": pd.isna(users.array), "no item": pd.isna(items.array)}
        if values is not None:
            faults[f"nothing under {name!r}"] = np.isnan(values)
        if columns.counts is not None and values is not None:
            checks.weights(np.nan_to_num(values), lambda row: f"row {row} of {name!r}")
            faults["a count of 0"] = values == 0
        notes = [
            f"Left out {counted(int(bad.sum()), 'row')} with {fault}: {some(np.flatnonzero(bad), int(bad.sum()))}."
            for fault, bad in faults.items()
            if bad.any()
        ]
        kept = np.flatnonzero(~np.logical_or.reduce(list(faults.values()))) if notes else slice(None)
        events = Events(users.iloc[kept], items.iloc[kept], None if values is None else values[kept], kept, notes)
        if not len(events.users):
            raise RankfillError(" ".join(["There is no rating to learn from.", *notes]))
        return events

    def matrix(
        self, rows: np.ndarray, cols: np.ndarray, shape: tuple[int, int], scale: Scale | None
    ) -> tuple[Observed, list[str]]:
        """The standardized ratings, or with no `scale` the mask, weighted by any counts. Column -1 is left out."""
        values = np.ones(len(rows), np.float32) if self.values is None else self.values
        values = values.astype(np.float32, copy=False) if scale is None else scale.apply(values)
        if (cols < 0).any():
            rows, cols, values = (part[cols >= 0] for part in (rows, cols, values))
        cells, repeats = merged(shape, rows, cols, values)
        if scale is None and self.values is not None:
            cells = replace(cells, weights=np.log2(1 + cells.values))
        rule = "counts once" if self.values is None else "gets the mean of its values"
        note = f"{counted(repeats, 'row')} repeated a user and item. Each such pair {rule}."
        return cells, [note] * bool(repeats)


def _numbers(column: pd.Series, name: Any) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        values = column.to_numpy()
    elif column.dtype.kind in "mM":
        raise RankfillError(f"Column {name!r} must hold numbers, not dates.")
    else:
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        if (words := numbers.isna() & column.notna()).any():
            row = int(words.argmax())
            raise RankfillError(f"Column {name!r} must hold numbers, but row {row} has {column.iloc[row]!r}.")
        values = numbers.to_numpy(float, na_value=np.nan)
    if values.dtype.kind == "f":
        checks.magnitude(values, lambda row: f"row {row} of {name!r}")
    return values
