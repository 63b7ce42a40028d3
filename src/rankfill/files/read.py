"""Reading a table from a file of any supported format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from rankfill.core.errors import RankfillError
from rankfill.files.content import read_bytes
from rankfill.files.delimited import read_delimited
from rankfill.files.options import ReadOptions
from rankfill.files.parquet import read_parquet
from rankfill.files.source import Source

_DEFAULTS = ReadOptions()


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield the file's name for messages, and put it in any error."""
    name = "standard input" if path == "-" else os.fspath(path)
    try:
        yield name
    except (RankfillError, OSError) as error:
        raise RankfillError(f"Cannot read {name}: {error}") from error


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1\x15") or data[-5:] == b"\0PAR1"


def read_source(path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS) -> Source:
    """Read a table, with an account of how, and all that `write_filled` needs. "-" is standard input."""
    with reading(path) as name:
        data = read_bytes(os.fspath(path))
        return (read_parquet if is_parquet(data) else read_delimited)(data, name, options)


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read delimited text or Parquet as the commands do.

    Parameters
    ----------
    path
        The file, which may be gzipped, or "-" for standard input.
    **options
        `encoding`, `delimiter`, `decimal`, `header`, `missing`, `text`, `skip` and `empty_rows`,
        which mean what the flags of those names do. See `ReadOptions`.

    Returns
    -------
    pandas.DataFrame
        Numbers as float64, or int64 where complete and whole, and everything else as text.
        `attrs["notes"]` lists the lines that were left out and the doubts that remain.
    """
    source = read_source(path, ReadOptions(**options))
    source.frame.attrs["notes"] = source.notes
    return source.frame
