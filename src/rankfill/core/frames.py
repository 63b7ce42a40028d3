"""Data frames as containers: pandas directly, since its column names may repeat, and others through narwhals."""

from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from rankfill.core.containers import Container, castable
from rankfill.core.errors import RankfillError

_NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


class _Frame(Container):
    def __init__(self, original: Any, names: list[Any], numeric: list[bool]) -> None:
        self.places = np.flatnonzero(numeric)
        super().__init__(original, (len(original), len(self.places)))
        self.names = [names[place] for place in self.places]
        self.other_names = [name for name, kept in zip(names, numeric, strict=True) if not kept]


class _Pandas(_Frame):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._types = list(frame.dtypes)
        numeric = [
            pd.api.types.infer_dtype(frame.iloc[:, place]) in _NUMERIC_OBJECTS
            if dtype.kind == "O" and not isinstance(dtype, pd.StringDtype | pd.CategoricalDtype)
            else dtype.kind in "biuf"
            for place, dtype in enumerate(self._types)
        ]
        super().__init__(frame, list(frame.columns), numeric)
        self.row_labels = frame.index
        self._plain = np.array([self._types[place] == np.float64 for place in self.places], bool)
        self._numbers = np.empty(self.shape)
        self._numbers[:, self._plain] = frame.iloc[:, self.places[self._plain]].to_numpy()
        for column in np.flatnonzero(~self._plain):
            values = frame.iloc[:, self.places[column]]
            self._numbers[:, column] = values.to_numpy(np.float64, na_value=np.nan)

    def numbers(self) -> np.ndarray:
        return self._numbers

    def restore(self, filled: np.ndarray, keep_types: bool = True) -> Any:
        # Plain float columns go back as one block: a frame may have tens of thousands of them.
        frame, plain = self.original, self.places[self._plain]
        rest = np.setdiff1d(np.arange(frame.shape[1]), plain)
        others = frame.iloc[:, rest].copy().reset_index(drop=True)
        for column in np.flatnonzero(~self._plain):
            new = np.isnan(self._numbers[:, column]) & ~np.isnan(filled[:, column])
            if new.any():
                place = int(np.searchsorted(rest, self.places[column]))
                others.isetitem(place, _refilled(others.iloc[:, place], filled[:, column], new, keep_types))
        others.columns = rest
        block = pd.DataFrame(filled[:, self._plain], columns=plain, copy=False)
        result = pd.concat([block, others], axis=1).sort_index(axis=1)
        result.index, result.columns, result.attrs = frame.index, frame.columns, frame.attrs
        return result


def _refilled(column: pd.Series, filled: np.ndarray, new: np.ndarray, keep_types: bool) -> pd.Series:
    """`column` with its `new` cells from `filled`. The others never pass through floats, which lose digits."""
    dtype = column.dtype
    kind = np.dtype(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
    if kind.kind == "O" and pd.api.types.infer_dtype(column) == "boolean":
        kind = np.dtype(bool)
    if kind.kind in "biu" and not keep_types:
        return pd.Series(filled)
    values = column.to_numpy(object, copy=True)
    values[new] = castable(filled[new], kind).astype(kind)
    if kind.kind == "O" and pd.api.types.infer_dtype(column) == "decimal":
        values[new] = _decimals(filled[new], getattr(getattr(dtype, "pyarrow_dtype", None), "scale", None))
    return pd.Series(values, dtype=dtype)


def _decimals(values: np.ndarray, scale: int | None) -> list[Decimal]:
    return [Decimal(repr(value) if scale is None else f"{value:.{scale}f}") for value in values.tolist()]


class _Narwhals(_Frame):
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        numeric = [dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes()]
        super().__init__(frame, frame.columns, numeric)
        self._numbers = np.empty(self.shape)
        for column, name in enumerate(self.names):
            self._numbers[:, column] = _floats(frame[name])

    def numbers(self) -> np.ndarray:
        return self._numbers

    def restore(self, filled: np.ndarray, keep_types: bool = True) -> Any:
        frame, changed = self.original, []
        new = np.isnan(self._numbers) & ~np.isnan(filled)
        for column in np.flatnonzero(new.any(axis=0)).tolist():
            series, places = frame[self.names[column]], np.flatnonzero(new[:, column])
            values: Any = filled[places, column]
            if series.dtype.is_decimal():
                values = _decimals(values, series.dtype.scale)
            elif keep_types and not series.dtype.is_float():
                kind = np.dtype(bool if series.dtype == nw.Boolean else str(series.dtype).lower().replace("128", "64"))
                values = castable(values, kind).astype(kind)
            elif not series.dtype.is_float():
                series = nw.new_series(series.name, _floats(series), backend=frame.implementation).fill_nan(None)
            values = nw.new_series(series.name, values, backend=frame.implementation).cast(series.dtype)
            changed.append(series.scatter(places.tolist(), values))
        return frame.with_columns(changed).to_native() if changed else frame.clone().to_native()


def _floats(series: nw.Series[Any]) -> np.ndarray:
    """NaN for both null and NaN. Arrow refuses to cast an integer above 2**53, so numpy does that."""
    return np.asarray((series if series.dtype.is_integer() else series.cast(nw.Float64)).to_numpy(), np.float64)


def frame_container(frame: Any) -> Container:
    if isinstance(frame, pd.DataFrame):
        return _Pandas(frame)
    try:
        return _Narwhals(nw.from_native(frame, eager_only=True))
    except (TypeError, nw.exceptions.DuplicateError) as error:
        raise RankfillError(
            f"Cannot read this {type(frame).__name__}: pass a pandas, polars or Arrow table that is in memory "
            f"(collect a lazy one first). {error}"
        ) from error
