"""From a path to bytes, and from bytes to text."""

import codecs
import gzip
import re
import sys
import zlib
from pathlib import Path

import charset_normalizer

from rankfill.core.errors import RankfillError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BINARY_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"<stata_dta>", b"%PDF")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


def read_bytes(path: str) -> bytes:
    """All of a file, a pipe or standard input ("-"), unpacked if it is gzip."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RankfillError(f"The gzip file is damaged or cut short ({error}).") from error
    except IsADirectoryError as error:
        raise RankfillError("It is a folder. Name a file in it.") from error
    except OSError as error:
        raise RankfillError(f"{error.strerror or error}.") from error


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text with any byte-order mark still on it, and the codec that gives the same bytes back."""
    not_text = RankfillError(
        "It is neither Parquet nor text. Save the table as CSV or Parquet; "
        "if it is text after all, name its encoding with --encoding."
    )
    if data.startswith(_BINARY_STARTS):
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
