"""Writing tables: a filled one in the form in which it came, or a plain frame of results."""

import gzip
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import pandas as pd

from rankfill.core.atomic import replacing
from rankfill.core.errors import RankfillError
from rankfill.files.delimited import TextSource
from rankfill.files.dialect import Dialect
from rankfill.files.engine import Connection, identifier, literal, workspace
from rankfill.files.parquet import ParquetSource
from rankfill.files.source import Fills, Source

Destination = str | os.PathLike[str] | None

_PARQUET = (".parquet", ".pq")
_BINARY = (*_PARQUET, ".xlsx", ".xlsm", ".dta")
_DELIMITERS = {".csv": (",", ";"), ".tsv": ("\t",)}  # What each extension allows, the usual one first.
_UNWRITABLE = {".xls", ".xlsb", ".ods", ".sav", ".rds", ".json", ".feather", ".npy", ".zip", ".bz2", ".xz", ".zst"}


def check_outputs(tables: list[Destination], inputs: list[Destination], documents: Sequence[Destination] = ()) -> None:
    """`check_output` for each of the destinations that are given, which must also differ."""
    given = [out for out in (*tables, *documents) if out is not None]
    for out in given:
        check_output(out, *inputs, document=out in documents)
    if len({Path(out).expanduser().resolve() for out in given}) < len(given):
        raise RankfillError("Two results would be written to one place. Give each a name of its own.")


def check_output(out: Destination, *inputs: Destination, document: bool = False) -> None:
    """Refuse, before any long work, a destination that cannot be written or would destroy an input."""
    if _is_stdout(out):
        return
    path = Path(str(out)).expanduser()
    if not document:  # Any extension may hold one.
        _format(out)
    if path.is_dir() or str(out).endswith(os.sep):
        raise RankfillError(f"Cannot write {out}: it is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise RankfillError(f"Cannot write {out}: there is no folder {path.parent}.")
    for given in (Path(given).expanduser() for given in inputs if given is not None and given != "-"):
        if path.is_file() and given.exists() and path.samefile(given):
            raise RankfillError(f"Cannot write {out}: that would overwrite the input. Choose another name.")


def write_filled(source: Source, filled: pd.DataFrame, out: Destination) -> None:
    """Write `source` with the holes that `filled` fills. None is standard output.

    The format and dialect are the source's, unless the extension of `out` names another.
    """
    fills, suffix = source.fills(filled), _format(out)
    if not _is_stdout(out) and suffix not in (*_BINARY, *_DELIMITERS, ".txt"):
        suffix = source.suffix or suffix
    if suffix == ".xlsx" and source.suffix == ".xlsm":
        raise RankfillError("The workbook has macros, which an .xlsx file cannot hold. Choose .xlsm.")
    if isinstance(source, ParquetSource) and suffix not in (".xlsx", ".xlsm", ".dta"):
        with workspace() as (connection, folder):
            query, metadata = source.select(connection, folder, fills)
            _export(connection, folder, query, list(filled.columns), out, metadata if suffix in _PARQUET else None)
    elif suffix in _BINARY and suffix == source.suffix:
        write_bytes(source.render_whole(fills), out)
    elif isinstance(source, TextSource) and suffix not in _BINARY:
        allowed = () if suffix == _suffix(source.name) else _DELIMITERS.get(suffix, ())
        converts = allowed and source.records.dialect.delimiter not in allowed
        write_bytes(source.render(fills, allowed[0] if converts else None), out)
    else:
        write_frame(filled, out, fills)


def write_bytes(data: bytes, out: Destination) -> None:
    with _opened(out) as stream:
        stream.write(data)


def write_frame(frame: pd.DataFrame, out: Destination, fills: Fills | None = None) -> None:
    """Write a frame without its index as CSV, or as the extension of `out` says. A sheet has its `fills` coloured."""
    if _format(out) == ".xlsm":
        raise RankfillError("Only a workbook that has macros can be written as .xlsm. Choose .xlsx.")
    if _format(out) == ".xlsx":
        from rankfill.files.workbook import frame_workbook

        return write_bytes(frame_workbook(frame, fills or {}), out)
    if _format(out) == ".dta":
        from rankfill.files.stata import stata_file

        return write_bytes(stata_file(frame), out)
    names = [str(name) for name in frame.columns]
    plain = frame.set_axis([f"c{j}" for j in range(len(names))], axis=1).infer_objects()
    # DuckDB guesses the type of a column of objects from a sample, so it is given only strings.
    mixed = [c for c, kind in plain.dtypes.items() if pd.api.types.is_object_dtype(kind)]
    columns = ", ".join(f"c{j} AS {identifier(name or f'column{j + 1}')}" for j, name in enumerate(names))
    with workspace() as (connection, folder):
        connection.register("result", plain.astype(dict.fromkeys(mixed, "string")) if mixed else plain)
        metadata: dict[bytes, bytes] | None = {} if _format(out) in _PARQUET else None
        _export(connection, folder, f"SELECT {columns} FROM result", names, out, metadata)


def _export(
    connection: Connection,
    folder: Path,
    query: str,
    names: list[str],
    out: Destination,
    metadata: dict[bytes, bytes] | None,
) -> None:
    """Write the rows of `query`: as Parquet with `metadata`, or as delimited text if that is None."""
    header, scratch = "", folder / "result"
    if metadata is None:
        dialect = Dialect(_DELIMITERS.get(_format(out), ",")[0])
        header = dialect.joiner.join(map(dialect.quote, names)) + "\n"  # DuckDB would rename "A" after "a".
        settings = f"FORMAT csv, HEADER false, DELIMITER {literal(dialect.delimiter)}"
    else:
        pairs = (f"{identifier(key.decode())}: from_hex('{value.hex()}')" for key, value in metadata.items())
        settings = "FORMAT parquet" + (f", KV_METADATA {{{', '.join(pairs)}}}" if metadata else "")
    connection.execute(f"COPY ({query}) TO {literal(scratch)} ({settings})")
    with _opened(out) as stream, scratch.open("rb") as rows:
        stream.write(header.encode())
        shutil.copyfileobj(rows, stream)


@contextmanager
def _opened(out: Destination) -> Iterator[IO[bytes]]:
    if _is_stdout(out):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(str(out)) as scratch, scratch.open("wb") as stream:
        if str(out).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=stream, mtime=0) as packed:
                yield cast(IO[bytes], packed)
        else:
            yield stream


def _is_stdout(out: Destination) -> bool:
    return out is None or str(out) in ("-", "/dev/stdout")


def _suffix(path: Destination) -> str:
    return Path(str(path or "").lower().removesuffix(".gz")).suffix


def _format(out: Destination) -> str:
    """The extension that says how to write `out`."""
    if _suffix(out) in _UNWRITABLE:
        raise RankfillError(f"Cannot write {_suffix(out)} files. Choose .csv, .tsv, .parquet, .xlsx or .dta.")
    return _suffix(out)
