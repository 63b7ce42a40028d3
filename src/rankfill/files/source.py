"""What reading a file gives."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rankfill.core.errors import counted

# By column position: the rows that were filled, and with what: floats, or strings as objects.
Fills = dict[int, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Source:
    """A table as it was read. Each format's subclass keeps what it needs to write the table back."""

    frame: pd.DataFrame = field(repr=False)
    description: str
    notes: tuple[str, ...]

    @property
    def suffix(self) -> str:
        """The extension of the format, unless that is text."""
        return ""

    @property
    def categories(self) -> list[str]:
        """The columns of numbers that the file itself says are codes."""
        return []

    def render_whole(self, fills: Fills) -> bytes:
        """A workbook or a Stata file, with these holes filled."""
        raise NotImplementedError

    def fills(self, filled: pd.DataFrame) -> Fills:
        """The holes of the table that have a value in `filled`."""
        if filled.shape != self.frame.shape or list(filled.columns) != list(self.frame.columns):
            raise ValueError("The filled table must have the rows and columns of the one that was read.")
        floats = np.flatnonzero(self.frame.dtypes == np.float64)
        before, after = (f.iloc[:, floats].to_numpy(float, na_value=np.nan).T for f in (self.frame, filled))
        holes = np.isnan(before) & np.isfinite(after)
        fills = {int(j): (rows, values) for j, rows, values in zip(floats, holes, after, strict=True)}
        for j in np.flatnonzero([dtype.kind == "O" for dtype in self.frame.dtypes]).tolist():
            old, new = self.frame.iloc[:, j], filled.iloc[:, j]
            fills[j] = (old.isna().to_numpy() & new.notna().to_numpy(), new.to_numpy(object))
        return {j: (np.flatnonzero(rows), values[rows]) for j, (rows, values) in sorted(fills.items()) if rows.any()}


def describe(name: str, frame: pd.DataFrame, facts: list[str]) -> str:
    """One line on how a file was read."""
    numeric = sum(dtype.kind in "if" for dtype in frame.dtypes)
    size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}, {numeric:,} numeric"
    return f"Read {name}: {size} ({', '.join(facts)})."
