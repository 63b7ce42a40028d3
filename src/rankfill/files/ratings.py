"""Reading ratings: only the columns that are wanted, with ids as they were written.

A large plain file goes straight to DuckDB, once its start has shown what it is like. Any other,
and any that DuckDB refuses, takes the path of every table, which can say what is wrong and where.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from rankfill.core.errors import RankfillError, counted, some
from rankfill.core.memory import require_memory
from rankfill.files import layouts
from rankfill.files.columns import Notes, distinct_names, find_column
from rankfill.files.content import copy_to, decode, read_bytes
from rankfill.files.delimited import TextSource, read_delimited
from rankfill.files.dialect import BLANKS, find_dialect
from rankfill.files.engine import Connection, identifier, literal, workspace
from rankfill.files.layout import Records, find_layout
from rankfill.files.numbers import MISSING_TEXT
from rankfill.files.options import ReadOptions
from rankfill.files.parquet import open_parquet
from rankfill.files.read import format_of, read_as, reading

Wanted = Mapping[str, str | None]  # By role (user, item, rating, counts, time): a column's name, or None to find it.
Found = tuple[pd.DataFrame, dict[str, str], tuple[str, ...]]  # The frame, each role's column, and notes.

_HEAD = 1 << 16
_BYTES_A_RATING = 45
_USUAL_NAMES = {
    "user": r"(user|customer|cust|member|client|reviewer|visitor|person|u)(id|idx|name)?",
    "item": r"(item|movie|film|product|book|song|track|artist|article|game|anime|i|m)(id|idx)?|isbn|asin|sku",
    "rating": r"(book|movie|star)?(rating|score|star)s?|overall",
    "time": r"time|timestamp|date|datetime",
}
_USUAL_PLACES = ("user", "item", "rating", "time")
_NUMERIC = ("rating", "counts")


@dataclass(frozen=True, eq=False)
class Ratings:
    """`frame` has a column for each role that was found. Ids are whole numbers if all are plainly so, else text."""

    frame: pd.DataFrame
    description: str
    notes: tuple[str, ...]


def read_ratings(path: str, wanted: Wanted, options: ReadOptions) -> Ratings:
    with reading(path) as name, workspace() as (connection, folder):
        copy_to(path, file := folder / "ratings")
        frame, names, notes = _read(connection, file, wanted, options)
    roles = ", ".join(f"{role} in {column!r}" for role, column in names.items())
    return Ratings(frame, f"Read {name}: {counted(len(frame), 'row')}, with the {roles}.", notes)


def _read(connection: Connection, file: Path, wanted: Wanted, options: ReadOptions) -> Found:
    with file.open("rb") as stream:
        head = stream.read(_HEAD)
    kind = format_of(head)
    if kind == "parquet":
        return _from_parquet(connection, file, wanted)
    if kind == "stata":
        source = read_as(kind, read_bytes(str(file)), "", options)
        return _selected(source.frame, wanted, source.notes)
    if kind == "workbook":
        from rankfill.files.workbook import open_sheet

        sheet = open_sheet(read_bytes(str(file)), options.sheet)
        text, names = _from_text(*sheet.as_csv(options), wanted)
        return _by_role(text.frame, names), names, (*sheet.notes, *text.notes)

    _check_size(file.stat().st_size * head.count(b"\n") / max(len(head), 1))
    if layouts.NETFLIX.match(head):
        return _selected(layouts.read_netflix(connection, file, "time" in wanted), wanted)
    if layouts.MATRIX_MARKET.match(head):
        return _selected(layouts.read_matrix_market(file), wanted)
    if found := len(head) == _HEAD and _from_plain_text(connection, file, head, wanted, options):
        return found
    text, names = _from_text(read_bytes(str(file)), options, wanted)
    return _by_role(text.frame, names), names, text.notes


def _check_size(rows: float) -> None:
    remedy = "Keep fewer users, or spread the fit over a cluster with --scheduler."
    require_memory(_BYTES_A_RATING * rows, f"Fitting {rows / 1e6:,.0f} million ratings", remedy)


def _selected(frame: pd.DataFrame, wanted: Wanted, notes: tuple[str, ...] = ()) -> Found:
    names = choose_columns(list(frame.columns), True, wanted)
    return pd.DataFrame({role: frame[column] for role, column in names.items()}, copy=False), names, notes


def as_ids(texts: pd.Series) -> pd.Series:
    """Whole numbers if every text is one as Python would write it, so that nothing is lost."""
    if texts.dropna().str.endswith(".0").all():  # As pandas saves whole numbers that have holes.
        texts = texts.str.removesuffix(".0")
    if not texts.dropna().str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all():
        return texts
    return texts.astype("Int64" if texts.hasnans else "int64")


def choose_columns(columns: list[str], named: bool, wanted: Wanted) -> dict[str, str]:
    """The column of each role: the one asked for, the one with a usual name, or with no header, the usual place."""
    found = {role: find_column(name, columns) for role, name in wanted.items() if name is not None}
    for role in (role for role, name in wanted.items() if name is None):
        free = [column for column in columns if column not in found.values()]
        place = _USUAL_PLACES.index(role)
        usual = [c for c in free if re.fullmatch(_USUAL_NAMES[role], re.sub(r"[\W_]", "", c.lower()))]
        usual = usual if named else [column for column in columns[place : place + 1] if column in free]
        if len(usual) == 1:
            found[role] = usual[0]
        elif role != "rating" or len(columns) > 2:
            flags = f"--{role}" + (", or give --implicit if there is none" if role == "rating" else "")
            raise RankfillError(
                f"Which of the columns {some(columns, len(columns), 10)} holds the {role}? Name it with {flags}."
                + " If those are not names, give --no-header." * (named and role == "user")
            )
    if len(set(found.values())) < len(found):
        raise RankfillError(f"The {', '.join(found)} must each have a column of their own.")
    return {role: found[role] for role in wanted if role in found}


def _from_text(data: bytes, options: ReadOptions, wanted: Wanted) -> tuple[TextSource, dict[str, str]]:
    text = decode(data, options.encoding)[0].removeprefix("\ufeff")
    text = text if len(text) <= _HEAD else text[: max(text.rfind("\n", 0, _HEAD), text.rfind("\r", 0, _HEAD))]
    if not text:
        raise RankfillError("It is empty.")
    dialect = find_dialect(text, options.delimiter)
    layout = find_layout(Records(dialect, dialect.records(text)), options, numbers_can_name=False)
    named, written = layout.header is not None, list(layout.names)
    while named and len(written) > 1 and not written[-1]:
        written.pop()
    columns = distinct_names(written, Notes())
    names = choose_columns(columns, named, wanted)
    texts = tuple(column for column in columns if column not in [names.get(role) for role in _NUMERIC])
    return read_delimited(data, "", replace(options, header=named, text=texts, empty_rows=False)), names


def _by_role(frame: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame({role: frame[c] if role in _NUMERIC else as_ids(frame[c]) for role, c in names.items()})


def _from_plain_text(
    connection: Connection, file: Path, head: bytes, wanted: Wanted, options: ReadOptions
) -> Found | None:
    try:
        source, names = _from_text(head[: head.rfind(b"\n") + 1], options, wanted)
    except RankfillError:
        return None
    layout, delimiter = source.layout, source.records.dialect.joiner
    plain = source.codec == "utf-8" and delimiter and layout.rows[0] == (layout.header is not None)
    if not plain or source.notes or options.missing or options.skip:
        return None
    start, places = _by_role(source.frame, names), {role: list(source.frame).index(c) for role, c in names.items()}
    numeric = [place for role, place in places.items() if role in _NUMERIC]
    columns = ", ".join(f"c{j}: '{'DOUBLE' if j in numeric else 'VARCHAR'}'" for j in range(len(layout.names)))
    decimal = min((source.styles[j].decimal for j in numeric if j in source.styles), default=".")
    ids = source.frame[[names["user"], names["item"]]]
    missing = ", ".join(literal(text) for text in sorted(MISSING_TEXT) if not ids.eq(text).any(axis=None))

    def rows(missing: str) -> str:
        return f"""read_csv({literal(file)}, auto_detect = false, header = {layout.header is not None},
            delim = {literal(delimiter)}, quote = '"', escape = '"', hive_partitioning = false, compression = 'none',
            decimal_separator = '{decimal}', nullstr = [{missing}], columns = {{{columns}}})"""

    tidy = {
        role: f"c{j}" if j in numeric else f"nfc_normalize(trim(c{j}, {literal(BLANKS)}))" for role, j in places.items()
    }
    whole = {role: _whole(f"c{j}") for role, j in places.items() if j not in numeric and start[role].dtype.kind == "i"}
    for spellings in ("''", missing):  # Looking for them all takes a quarter longer.
        with suppress(duckdb.Error):
            if spellings == missing or len(whole) + len(numeric) == len(places):
                return _fetch(connection, rows(spellings), tidy | whole), names, ()
    with suppress(duckdb.Error):  # Perhaps later ids are not like the first.
        frame = _fetch(connection, rows(missing), tidy)
        for role in whole:
            frame[role] = frame[role].cat.rename_categories(as_ids(pd.Series(frame[role].cat.categories)).tolist())
        return frame, names, ()
    return None


def _whole(column: str) -> str:
    """DuckDB's own cast would also take 007 and 2.5."""
    return f"CASE WHEN {column}::INTEGER::VARCHAR != {column} THEN error('not plain') ELSE {column}::INTEGER END"


def _from_parquet(connection: Connection, file: Path, wanted: Wanted) -> Found:
    table = open_parquet(connection, file)
    _check_size(len(table))
    names, kinds = choose_columns(table.columns, True, wanted), dict(zip(table.columns, table.types, strict=True))
    columns = {role: identifier(c) + "::VARCHAR" * (kinds[c].id == "uuid") for role, c in names.items()}
    return _fetch(connection, f"read_parquet({literal(file)})", columns), names, ()


def _fetch(connection: Connection, rows: str, columns: dict[str, str]) -> pd.DataFrame:
    """Text comes as categories, so that 100 million ids are not as many Python strings."""
    query = f"SELECT {', '.join(f'{sql} AS {identifier(role)}' for role, sql in columns.items())} FROM {rows}"
    table = connection.sql(query)
    texts = [role for role, kind in zip(table.columns, table.types, strict=True) if kind.id == "varchar"]
    if texts:
        connection.execute(f"CREATE OR REPLACE TABLE ratings AS {query}")
        for role in texts:
            distinct = f"SELECT DISTINCT {identifier(role)} FROM ratings WHERE {identifier(role)} != '' ORDER BY 1"
            connection.execute(f"CREATE OR REPLACE TYPE {role}_ids AS ENUM ({distinct})")
        codes = (
            f"coalesce(enum_code(try_cast(ratings.{r} AS {r}_ids))::INTEGER, -1) AS {identifier(r)}" for r in texts
        )
        query = f"SELECT * REPLACE ({', '.join(codes)}) FROM ratings"
    arrays = {role: _nullable(values) for role, values in connection.sql(query).fetchnumpy().items()}
    for role in texts:
        levels = connection.execute(f"SELECT unnest(enum_range(NULL::{role}_ids)) AS id").fetchnumpy()["id"]
        arrays[role] = pd.Categorical.from_codes(arrays[role], levels)
    return pd.DataFrame(arrays, copy=False)


def _nullable(values: Any) -> Any:
    """Whole numbers with holes must not become floats."""
    if np.ma.isMaskedArray(values) and values.dtype.kind in "iu":
        return pd.arrays.IntegerArray(np.ma.getdata(values), np.ma.getmaskarray(values))
    return values
