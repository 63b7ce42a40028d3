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
_STEPS = 1 << 22  # The squares of a part's steps add up within 64 bits.


@storable
@dataclass(frozen=True)
class Columns:
    """The names of the table's columns. With no `rating`, the feedback is implicit."""

    user: Any
    item: Any
    rating: Any
    counts: Any

    def __post_init__(self) -> None:
        if self.rating is not None and self.counts is not None:
            raise RankfillError("Counts are for implicit feedback. Give rating=None with them.")
        if len({self.user, self.item, self.counts if self.rating is None else self.rating}) < 3:
            raise RankfillError("The user, the item and the rating must be three different columns.")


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
        low, high = float(ratings.min()), float(ratings.max())
        return Scale.pooled([step_sums(ratings, low, high)], low, high)

    @staticmethod
    def pooled(sums: list[tuple[int, int, int]], low: float, high: float) -> "Scale":
        """From the `step_sums` of each part of the ratings."""
        (size, total, squares), step = map(sum, zip(*sums, strict=True)), (high - low) / _STEPS
        return Scale(low + step * (total / size), step * ((size * squares - total**2) / size**2) ** 0.5, low, high)

    def apply(self, ratings: np.ndarray) -> np.ndarray:
        result = np.empty(len(ratings), np.float32)
        for part, out in zip(_parts(ratings), _parts(result), strict=True):
            out[:] = (part - np.float64(self.mean)) / self.spread
        return result

    def restore(self, values: np.ndarray) -> np.ndarray:
        return (self.mean + self.spread * values.astype(float)).clip(self.low, self.high)


def step_sums(ratings: np.ndarray, low: float, high: float) -> tuple[int, int, int]:
    """The number, sum and sum of squares of the ratings, in whole steps from `low` to `high`.

    Whole numbers add up alike in any order. A last digit's difference would send the sampler down another path.
    """
    total = squares = 0
    for part in _parts(ratings):
        steps = ((part - np.float64(low)) / ((high - low) / _STEPS or 1) + 0.5).astype(np.int64).view(np.uint64)
        total, squares = total + int(steps.sum()), squares + int(steps @ steps)
    return len(ratings), total, squares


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
    left_out: dict[str, int]  # The number of rows with each fault.

    @staticmethod
    def of(frame: Any, columns: Columns) -> "Events":
        if not len((events := Events.usable(frame, columns)).users):
            raise RankfillError(" ".join(["There is no rating to learn from.", *events.notes]))
        return events

    @staticmethod
    def usable(frame: Any, columns: Columns) -> "Events":
        """`of`, for a part of a table, which may have no usable row."""
        name = columns.counts if columns.rating is None else columns.rating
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
        left_out = {fault: int(bad.sum()) for fault, bad in faults.items() if bad.any()}
        notes = [
            f"Left out {counted(rows, 'row')} with {fault}: {some(np.flatnonzero(faults[fault]), rows)}."
            for fault, rows in left_out.items()
        ]
        kept = np.flatnonzero(~np.logical_or.reduce(list(faults.values()))) if notes else slice(None)
        return Events(
            users.iloc[kept], items.iloc[kept], None if values is None else values[kept], kept, notes, left_out
        )

    def scale(self) -> Scale:
        return Scale.of(np.asarray(self.values))

    def matrix(
        self, rows: np.ndarray, cols: np.ndarray, shape: tuple[int, int], scale: Scale | None
    ) -> tuple[Observed, list[str]]:
        cells, repeats = matrix_of(rows, cols, self.values, shape, scale)
        return cells, repeat_notes(repeats, self.values is not None)


def matrix_of(
    rows: np.ndarray, cols: np.ndarray, given: np.ndarray | None, shape: tuple[int, int], scale: Scale | None
) -> tuple[Observed, int]:
    """The standardized ratings, or with no `scale` the mask, weighted by any counts; and the number of repeats.

    Column -1 is left out.
    """
    values = np.ones(len(rows), np.float32) if given is None else given
    values = values.astype(np.float32, copy=False) if scale is None else scale.apply(values)
    if (cols < 0).any():
        rows, cols, values = (part[cols >= 0] for part in (rows, cols, values))
    cells, repeats = merged(shape, rows, cols, values)
    if scale is None and given is not None:
        cells = replace(cells, weights=np.log2(1 + cells.values))
    return cells, repeats


def repeat_notes(repeats: int, valued: bool) -> list[str]:
    rule = "gets the mean of its values" if valued else "counts once"
    return [f"{counted(repeats, 'row')} repeated a user and item. Each such pair {rule}."] * bool(repeats)


def _numbers(column: pd.Series, name: Any) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        values = column.to_numpy()
    elif column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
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
