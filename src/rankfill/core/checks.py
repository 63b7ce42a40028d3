"""Checks of the arrays that users pass. Kernels trust what has come through here."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rankfill.core.errors import RankfillError
from rankfill.core.settings import is_whole

LONGEST_SIDE = 2**31 - 1
LARGEST_VALUE = 1e100  # Sums of squares of anything smaller stay finite.


class NotNumeric(RankfillError, TypeError):
    """A cell is not a number. It is a TypeError too, as scikit-learn expects."""


def floats(name: str, data: Any) -> np.ndarray:
    """`data` as float64, with NaN for None and for masked cells. It may be the same array."""
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise RankfillError(f"The rows of the {name} differ in length; mark the holes with NaN.") from error
    if array.dtype.kind == "c":
        raise RankfillError(f"Complex data not supported: the {name} must be real.")
    if array.dtype.kind not in "biufO":
        raise NotNumeric(f"The {name} must be numbers, not {'dates' if array.dtype.kind in 'mM' else 'text'}.")
    try:
        return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError) as error:
        raise NotNumeric(f"The {name} must be numbers: {error}.") from error


def vector(name: str, data: Any, length: int) -> np.ndarray:
    """A new array with one float for each of `length` entries."""
    result = floats(name, data)
    if result.shape != (length,):
        raise RankfillError(f"There are {length:,} entries, but the {name} have shape {result.shape}.")
    return result.copy() if np.may_share_memory(result, data) else np.require(result, requirements=["C", "W"])


def shape(sides: Any) -> tuple[int, int]:
    if np.shape(sides) != (2,) or not all(is_whole(side) and 0 <= side <= LONGEST_SIDE for side in sides):
        raise RankfillError(f"The shape must be two whole numbers up to {LONGEST_SIDE:,}, not {sides!r}.")
    return int(sides[0]), int(sides[1])


def pairs(rows: Any, cols: Any, sides: tuple[int, int] | None) -> tuple[np.ndarray, np.ndarray]:
    """Positions in a matrix, as two int32 vectors of one length."""
    height, width = sides or (LONGEST_SIDE, LONGEST_SIDE)
    rows, cols = _positions("Row", rows, height), _positions("Column", cols, width)
    if len(rows) != len(cols):
        raise RankfillError(f"Positions come in pairs, but there are {len(rows):,} rows and {len(cols):,} columns.")
    return rows, cols


def _positions(kind: str, data: Any, side: int) -> np.ndarray:
    array = np.atleast_1d(np.asarray(data))
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array == np.floor(array)).all())
    if array.ndim != 1 or not whole:
        raise RankfillError(f"{kind} positions must be a vector of whole numbers, counted from 0.")
    for extreme in (array.min(), array.max()) if len(array) else ():
        if not 0 <= extreme < side:
            raise RankfillError(f"{kind} index {extreme} is out of range: positions run from 0 to {side - 1}.")
    return np.require(array, np.int32, ["C", "W"])


def magnitude(values: np.ndarray, describe: Callable[[int], str]) -> None:
    """Refuse infinity, and values whose squares would overflow."""
    if len(values) and float(max(np.fmax.reduce(values), -np.fmin.reduce(values))) > LARGEST_VALUE:
        cell = int(np.nanargmax(np.abs(values)))
        if np.isinf(values[cell]):
            raise RankfillError(f"There is an infinity at {describe(cell)}. Correct it, or make the cell missing.")
        raise RankfillError(
            f"The value {values[cell]:g} at {describe(cell)} is beyond the limit of {LARGEST_VALUE:g}. "
            "Rescale the column, or make the cell missing if that is what the value stands for."
        )


def weights(values: np.ndarray, describe: Callable[[int], str]) -> None:
    """Require a finite weight of 0 or more for every observed cell."""
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        cell = int(bad.argmax())
        fault = "negative" if values[cell] < 0 else "infinite" if np.isinf(values[cell]) else "missing"
        raise RankfillError(
            f"The weight at {describe(cell)} is {fault}. Every observed cell needs a finite weight of 0 or more."
        )
