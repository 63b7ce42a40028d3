"""From a path to bytes, and from bytes to text."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer

from rankfill.core.errors import RankfillError
from rankfill.core.memory import require_memory

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BYTES_A_BYTE = 10  # The least memory that reading and filling a table takes, for each byte of its file.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """A file, a pipe or standard input ("-"), unpacked if it is gzip."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb") as raw:
            stream: Any = raw if hasattr(raw, "peek") else io.BufferedReader(cast(Any, raw))
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if stream.peek(2).startswith(b"\x1f\x8b") else stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RankfillError(f"The gzip file is damaged or cut short ({error}).") from error
    except IsADirectoryError as error:
        raise RankfillError("It is a folder. Name a file in it.") from error
    except OSError as error:
        raise RankfillError(f"{error.strerror or error}.") from error


def read_bytes(path: str) -> bytes:
    """All that `opened` gives, unless the table could not then be held."""
    with opened(path) as stream:
        if _is_plain_file(path, stream):
            _check_size(os.fstat(stream.fileno()).st_size)
            return stream.read()
        parts = []
        while part := stream.read(1 << 24):
            parts.append(part)
            _check_size(sum(map(len, parts)))
        return b"".join(parts)


def _check_size(size: int) -> None:
    remedy = "Keep only the rows and columns that are needed, or split it."
    require_memory(_BYTES_A_BYTE * size, f"A table of {size / 1e6:,.0f} MB or more", remedy)


def _is_plain_file(path: str, stream: IO[bytes]) -> bool:
    return path != "-" and not isinstance(stream, gzip.GzipFile) and Path(path).expanduser().is_file()


def copy_to(path: str, target: Path) -> None:
    """Make `target` a plain file with all that `opened` gives: a link, where that will do."""
    with opened(path) as stream:
        if _is_plain_file(path, stream):
            with suppress(OSError):
                return target.symlink_to(Path(path).expanduser().resolve())
        with target.open("wb") as copy:
            shutil.copyfileobj(stream, copy)


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text with any byte-order mark still on it, and the codec that gives the same bytes back."""
    not_text = RankfillError(
        "It is not text, a spreadsheet, Parquet or Stata. Save the table as one of those; "
        "if it is text after all, name its encoding with --encoding."
    )
    if data.startswith(b"%PDF"):
        raise not_text
    if encoding is None:
        # Its scores are made for prose and misjudge tables, so only whether it decodes is used.
        matches = charset_normalizer.from_bytes(
            data, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
        )
        if not matches:
            raise not_text
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
    try:
        codec = codecs.lookup(encoding).name.removesuffix("-sig")
        if codec == "utf-16":
            codec += "-be" if data.startswith(codecs.BOM_UTF16_BE) else "-le"
        text = data.decode(codec)
    except (LookupError, UnicodeError) as error:
        raise RankfillError(f"--encoding {encoding} does not work: {error}.") from error
    if len(_CONTROL.findall(text[:4096])) > 1 + len(text[:4096]) / 20:
        raise not_text
    return text, codec
