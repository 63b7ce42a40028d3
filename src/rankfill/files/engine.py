"""A private DuckDB that touches only files of our own naming, so users' paths are never globs or URLs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from rankfill.core.errors import RankfillError

Connection = duckdb.DuckDBPyConnection


@contextmanager
def workspace() -> Iterator[tuple[Connection, Path]]:
    """An in-memory database and a scratch folder, both gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="rankfill-") as folder:
        settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config={**settings, "temp_directory": str(Path(folder, "spill"))}) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                yield connection, Path(folder)
            except (duckdb.IOException, duckdb.InvalidInputException, duckdb.OutOfMemoryException) as error:
                raise RankfillError(str(error).splitlines()[0]) from error


def literal(text: object) -> str:
    """A string as SQL, for the places that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    """A column name as SQL."""
    return '"' + name.replace('"', '""') + '"'
