"""Finding the table among the records of a text."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.core.errors import RankfillError, counted, some
from rankfill.files.dialect import BLANKS, SEP_LINE, SPACES, Dialect, sample, split_lines
from rankfill.files.margins import Top
from rankfill.files.numbers import readings
from rankfill.files.options import ReadOptions

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|insgesamt):?", re.IGNORECASE)
_MOST_FOOTNOTES = 100


@dataclass(frozen=True)
class Records:
    """A text cut into records, which joined together give it back."""

    dialect: Dialect
    texts: list[str]

    @cached_property
    def lines(self) -> np.ndarray:
        """The line on which each record starts."""
        heights = np.array([len(split_lines(text)) if '"' in text else 1 for text in self.texts])
        return heights.cumsum() - heights + 1

    @cached_property
    def widths(self) -> np.ndarray:
        return np.array(self.dialect.widths(self.texts))

    @cached_property
    def empty(self) -> np.ndarray:
        filler = BLANKS + self.dialect.joiner + '"\x1a'
        return np.array([not (t.lstrip(filler) or any(self.dialect.cells(t.strip("\x1a")))) for t in self.texts])

    def cells(self, index: int) -> list[str]:
        return self.dialect.cells(self.texts[index])

    def name(self, indices: np.ndarray) -> str:
        """For a message: "line 3", or "lines 3, 4"."""
        return f"line{'s' * (len(indices) > 1)} {some(self.lines[indices], len(indices))}"


@dataclass(frozen=True)
class Layout:
    """Which records are the table's header and rows."""

    header: int | None
    names: list[str]  # As written, so possibly empty or repeated.
    rows: np.ndarray
    notes: list[str]


def find_layout(records: Records, options: ReadOptions, numbers_can_name: bool = True) -> Layout:
    """Set titles, footnotes and spacers aside, and check that what is left is a table."""
    wanted = ~np.isin(records.lines, options.skip)
    wanted[0] &= not SEP_LINE.match(records.texts[0])
    used = np.flatnonzero(wanted & ~records.empty)
    if not len(used):
        raise RankfillError("It is empty.")
    start = [records.dialect.cells(text) for text in sample([records.texts[i] for i in used[:1000]])]
    top = Top(start, apart=[bool(records.empty[i + 1 : i + 2].any()) for i in used[: len(start)]])
    first = top.first_row(options.header)
    is_data = options.header is None and not numbers_can_name and any(map(readings, start[first]))
    names, notes = _names(top, first, False if is_data else options.header, records.name(used[first : first + 1]))
    header = None if names is None else int(used[first])
    names = names or [""] * max(top.width, len(start[first]))

    rows = used[first + (header is not None) :]
    end = _table_end(records, rows, top)
    rows, aside = rows[:end], np.concatenate([used[:first], rows[end:]])
    if not len(rows):
        raise RankfillError("It has a header but no rows of data.")
    if len(aside):
        text = records.texts[aside[0]].strip(BLANKS + records.dialect.joiner)
        notes.append(f"Left out as a title, total or footnote: {records.name(aside)} ({text[:40]!r}).")
    notes += _check_widths(records, rows, len(names))

    bare = np.flatnonzero(wanted & records.empty & (records.widths >= len(names)))
    bare = bare[bare > (header if header is not None else used[first - 1] if first else -1)]
    kept = _empty_rows(bare, rows, top, options.empty_rows)
    if options.empty_rows is None:
        spacers = np.setdiff1d(bare, kept)
        if len(kept):
            notes.append(f"Read as wholly missing: {records.name(kept)}. If spacers, give --no-empty-rows.")
        if len(spacers):
            notes.append(f"Left out as spacers: {records.name(spacers)}. If rows to fill, give --empty-rows.")
    return Layout(header, names, np.sort(np.concatenate([rows, kept])), notes)


def _names(top: Top, first: int, header: bool | None, line: str) -> tuple[list[str] | None, list[str]]:
    """The header's cells, or None if there is no header, and notes on how that was decided."""
    row = top.rows[first]
    found = top.is_header(first) if header is None else header
    if found is None:
        raise RankfillError(
            f"Cannot tell whether {line} ({some(row, len(row))}) is a header or data. Give --header or --no-header."
        )
    if not found:
        return None, [f"Read {line} as data. If it names the columns, give --header."] * (header is None)
    names = [unicodedata.normalize("NFC", cell) for cell in row]
    if top.has_row_names(first):
        return ["", *names], ["The header is one cell short, so the first column was read as row names."]
    if header is None and all(map(readings, row[1:] or row)):
        return names, [f"Read the numbers on {line} as column names. If they are data, give --no-header."]
    return names, []


def _table_end(records: Records, rows: np.ndarray, top: Top) -> int:
    """How many of `rows` are left once footnotes and a row of totals are taken off the end."""
    end = len(rows)
    for i in range(len(rows) - 1, max(0, len(rows) - _MOST_FOOTNOTES), -1):
        cells = records.cells(rows[i])
        if top.is_remark(cells, apart=bool(records.empty[rows[i] - 1])):
            end = i
        elif not top.could_be_prose(cells):
            break
    label = next(filter(None, records.cells(rows[end - 1])), "") if end > 1 else ""
    if _TOTAL.fullmatch(label) and not any(label in records.texts[i] for i in rows[: end - 1]):
        return end - 1
    return end


def _check_widths(records: Records, rows: np.ndarray, width: int) -> list[str]:
    """Refuse rows whose cells cannot be matched to columns, and note the ones that stop early."""
    widths = records.widths[rows]
    for i in rows[widths != width]:
        cells = records.cells(i)
        if any(cells[width:]) or records.dialect.delimiter == SPACES:
            raise RankfillError(
                f"Line {records.lines[i]} has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(width, 'column')}. Put quotes around cells that hold the delimiter, "
                f"name another with --delimiter, or give --skip {records.lines[i]} if the line is not data."
            )
    short = rows[widths < width]
    return [f"Too few cells on {records.name(short)}: the last ones were read as missing."] if len(short) else []


def _empty_rows(bare: np.ndarray, rows: np.ndarray, top: Top, keep: bool | None) -> np.ndarray:
    """Which lines of bare delimiters are rows. Unless told: those inside a matrix with no labels."""
    if keep is None:
        return bare[(bare < rows[-1]) & top.unlabelled]
    return bare if keep else bare[:0]
