"""From a table's cells, held as text in DuckDB, to a frame. Every format that stores text can share this.

The cells lie row after row in one column, so that no query grows with the width of the table.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankfill.files.columns import Column, Notes, Spelling, decide_styles, distinct_names, find_column, finish_numbers
from rankfill.files.dialect import BLANKS
from rankfill.files.engine import Connection
from rankfill.files.numbers import Style
from rankfill.files.options import ReadOptions

# Most cells are `plain` numbers, and are spared the slower string functions.
_STORE = r"""
CREATE TABLE cells AS
SELECT CASE WHEN list_contains($missing::VARCHAR[], cell) THEN '' ELSE cell END AS cell, plain
FROM (SELECT CASE WHEN plain THEN raw ELSE nfc_normalize(trim(raw, $blanks)) END AS cell, plain
      FROM (SELECT raw, regexp_full_match(raw, '-?\d*[.,]?\d*') AS plain
            FROM (SELECT coalesce(raw, '') AS raw FROM ({query}))))
"""
_CENSUS = r"""
SELECT rowid % $width, arg_min(cell, rowid), min(rowid) // $width AS first, count(*) FROM cells
GROUP BY rowid % $width, strlen(cell), strpos(cell, '.'), strpos(cell, ','), cell LIKE '-%',
         CASE WHEN plain THEN cell LIKE '0%' OR cell LIKE '-0%' ELSE regexp_matches(cell, '^\D*0') END,
         CASE WHEN NOT plain THEN translate(cell, '012345678', '999999999') END
ORDER BY first
"""
_NUMBERS = r"""
SELECT CASE WHEN cell = '' THEN 'nan'::DOUBLE ELSE coalesce(
    try_cast(cell AS DOUBLE),
    try_cast(regexp_replace(replace(cell, chr(8722), '-'), '[^\d.eE+-]', '', 'g') AS DOUBLE),
    'nan'::DOUBLE) END AS cell
FROM (SELECT CASE WHEN mark = 2 THEN replace(replace(cell, '.', ''), ',', '.') ELSE cell END AS cell
      FROM (SELECT cell, ($marks::TINYINT[])[rowid % $width + 1] AS mark FROM cells) WHERE mark > 0)
"""
_TEXTS = "SELECT cell FROM cells WHERE ($marks::TINYINT[])[rowid % $width + 1] = 0"


@dataclass(frozen=True)
class Table:
    """A frame, the style of each numeric column by position, and notes on the decisions taken."""

    frame: pd.DataFrame
    styles: dict[int, Style]
    notes: list[str]


def read_cells(
    connection: Connection, query: str, header: list[str], lines: np.ndarray, delimiter: str, options: ReadOptions
) -> Table:
    """Type the cells that `query` gives as `raw`, row after row. `lines` is each row's place in the file."""
    notes, width = Notes(), len(header)
    missing = [code.strip() for code in options.missing]
    connection.execute(_STORE.format(query=query), {"missing": missing, "blanks": BLANKS})
    census: list[list[Spelling]] = [[] for _ in header]
    for position, cell, row, times in connection.execute(_CENSUS, {"width": width}).fetchall():
        census[position].append(Spelling(cell, int(lines[row]), times))
    while any(header) and not header[len(census) - 1] and not any(s.cell for s in census[-1]):
        census.pop()  # A delimiter at the end of every line makes no column.
    names = distinct_names(header[: len(census)], notes)
    columns = [Column(name, spellings) for name, spellings in zip(names, census, strict=True)]

    text = {find_column(name, names) for name in options.text}
    if any(header) and not header[0] and all(s.cell.isdigit() for s in census[0]):
        text.add(names[0])  # The row numbers that R and pandas write are labels, not measurements.
    numeric = [j for j, column in enumerate(columns) if column.name not in text and column.is_numeric(notes)]
    found = decide_styles([columns[j] for j in numeric], options.decimal, delimiter, notes)
    styles = dict(zip(numeric, found, strict=True))

    marks = [1 + (styles[j].decimal == ",") if j in styles else 0 if j < len(names) else -1 for j in range(width)]
    numbers, texts = (
        iter(connection.execute(sql, {"marks": marks, "width": width}).fetchnumpy()["cell"].reshape(len(lines), -1).T)
        for sql in (_NUMBERS, _TEXTS)
    )
    data = {}
    for j, column in enumerate(columns):
        if j in styles:
            whole = styles[j].integers
            data[column.name] = finish_numbers(column.name, next(numbers).copy(), whole, missing, notes)
        else:
            cells = pd.Series(next(texts))
            data[column.name] = cells.mask(cells.isin(column.missing_text(notes)))
    return Table(pd.DataFrame(data), styles, notes.sentences())
