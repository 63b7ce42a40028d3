"""The flags that mean the same on every command."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from rankfill.core.errors import RankfillWarning
from rankfill.files.options import ReadOptions

File = Annotated[str, Parameter(allow_leading_hyphen=True)]
Output = Annotated[str | None, Parameter(alias="-o", allow_leading_hyphen=True)]
Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading the file")]


@Parameter(name="*", group="Every command", negative=())
@dataclass(frozen=True)
class Common:
    """
    Parameters
    ----------
    seed
        The same seed gives the same answer.
    threads
        How many to use. The default is every core. The answer does not depend on it.
    quiet
        Print no summary and no progress.
    """

    seed: int = 0
    threads: int | None = None
    quiet: bool = False

    def say(self, *lines: str) -> None:
        if not self.quiet:
            print(*lines, sep="\n", file=sys.stderr)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Print this block's warnings as notes."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RankfillWarning)
            yield
        for warning in caught:
            self.say(f"Note: {warning.message}")


COMMON, READING = Common(), ReadOptions()
