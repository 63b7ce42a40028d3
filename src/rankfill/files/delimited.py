"""Delimited text: reading it, and putting filled values into the very text that was read."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rankfill.core.errors import RankfillError
from rankfill.files.cells import read_cells
from rankfill.files.content import decode
from rankfill.files.dialect import NAMES, SEP_LINE, Dialect, find_dialect
from rankfill.files.engine import literal, workspace
from rankfill.files.layout import Layout, Records, find_layout
from rankfill.files.numbers import Style
from rankfill.files.options import ReadOptions
from rankfill.files.source import Fills, Source, describe

_BOM = "\ufeff"


@dataclass(frozen=True, eq=False, repr=False)
class TextSource(Source):
    name: str
    codec: str
    bom: str
    records: Records
    layout: Layout
    styles: dict[int, Style]

    def render(self, fills: Fills, delimiter: str | None = None) -> bytes:
        """The file with its holes filled, and with another delimiter if one is given."""
        texts = self._filled_records(fills)
        if delimiter is not None:
            texts = list(self._converted(texts, Dialect(delimiter)))
        return (self.bom + "".join(texts)).encode(self.codec)

    def _filled_records(self, fills: Fills) -> list[str]:
        dialect, texts = self.records.dialect, list(self.records.texts)
        current, fields = -1, []
        for index, position, cell, is_last in self._edits(fills):
            if index != current:
                current, fields = index, dialect.fields(texts[index])
            if position >= len(fields):
                fields += [""] * (position + 1 - len(fields))
            fields[position] = dialect.replace(fields[position], cell)
            if is_last:
                texts[index] = dialect.joiner.join(fields) + _line_end(texts[index])
        return texts

    def _edits(self, fills: Fills) -> Iterator[tuple[int, int, str, bool]]:
        """Record, field and new cell, record by record, and whether each is its record's last."""
        if not fills:
            return
        cells: list[str] = []
        numbers = iter(self.frame.iloc[:, [position for position in fills if position in self.styles]].to_numpy().T)
        for position, (_, values) in fills.items():
            if position in self.styles:
                column = next(numbers)
                cells += self.styles[position].spell(values, column[np.isfinite(column)])
            else:
                cells += values.tolist()
        rows = [rows for rows, _ in fills.values()]
        indices, positions = (self.layout.rows[np.concatenate(rows)], np.repeat(list(fills), list(map(len, rows))))
        order = np.argsort(indices, kind="stable")
        is_last = np.diff(indices[order], append=-1) != 0
        edits = indices[order], positions[order], np.array(cells, dtype=object)[order], is_last
        yield from zip(*(part.tolist() for part in edits), strict=True)

    def _converted(self, texts: list[str], target: Dialect) -> Iterator[str]:
        for index, text in enumerate(texts):
            cells = self.records.dialect.cells(text)
            if index == self.layout.header and len(cells) < len(self.layout.names):
                cells.insert(0, "")  # Only R expects row names to have no heading.
            if index or not SEP_LINE.match(text):
                yield target.joiner.join(map(target.quote, cells)) + _line_end(text)


def read_delimited(data: bytes, name: str, options: ReadOptions) -> TextSource:
    text, codec = decode(data, options.encoding)
    bom, text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
    if not text:
        raise RankfillError("It is empty.")
    dialect = find_dialect(text, options.delimiter)
    records = Records(dialect, dialect.records(text))
    layout = find_layout(records, options)
    with workspace() as (connection, folder):
        query = _stage(records, layout, folder / "rows.csv")
        table = read_cells(connection, query, layout.names, records.lines[layout.rows], dialect.delimiter, options)
    facts = [
        f"{codec.upper()} text",
        f"delimiter: {NAMES.get(dialect.delimiter, dialect.delimiter)}",
        "no header" if layout.header is None else f"header on line {records.lines[layout.header]}",
        *["decimal comma"] * any(style.decimal == "," for style in table.styles.values()),
    ]
    description, notes = describe(name, table.frame, facts), (*layout.notes, *table.notes)
    return TextSource(table.frame, description, notes, name, codec, bom, records, layout, table.styles)


def _stage(records: Records, layout: Layout, path: Path) -> str:
    """Copy the table's rows to `path` as strict UTF-8 CSV, and give the query that reads their cells."""
    dialect, width = records.dialect, len(layout.names)

    def standard(text: str, complete: bool) -> str:
        if complete and width > 1 and dialect.is_standard(text):
            return text.rstrip("\r\n")
        cells = (dialect.cells(text) + [""] * width)[:width]
        return dialect.separator.join([dialect.quote(cell, always=not cell) for cell in cells])

    texts = (records.texts[i] for i in layout.rows.tolist())
    rows = list(map(standard, texts, (records.widths[layout.rows] == width).tolist()))
    path.write_bytes("\n".join([*rows, ""]).encode())
    longest = max(4 * max(map(len, rows)) + 8, 2_000_000)
    one_line_each = not any("\n" in row or "\r" in row for row in rows)
    # A list that names each column would take DuckDB time quadratic in the width to plan.
    return f"""
        SELECT unnest(cells) AS raw FROM (SELECT list_value(*COLUMNS(*)) AS cells FROM read_csv(
            {literal(path)}, auto_detect = false, header = false, hive_partitioning = false,
            delim = {literal(dialect.separator)}, quote = '"', escape = '"', new_line = '\\n',
            max_line_size = {longest}, parallel = {one_line_each},
            columns = {{{", ".join(f"c{j}: 'VARCHAR'" for j in range(width))}}}))"""


def _line_end(record: str) -> str:
    return record[len(record.rstrip("\r\n")) :]
