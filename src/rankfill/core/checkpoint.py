"""Checkpoints. Solvers offer the state of their long loops; a front door decides whether it is kept.

A fit always enters its loops in the same order. So a second run simply starts again, and each loop takes up
the last state of its number. Whatever lies between the loops is worked out anew.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rankfill.core import archive
from rankfill.core.errors import RankfillError
from rankfill.core.observed import Shard
from rankfill.core.sharded import Sharded

_WORK_PER_WRITE = 20  # A state is written once the work since the last has taken this many times as long.


@archive.storable
@dataclass(frozen=True, eq=False)
class LoopState:
    values: tuple[Any, ...]


@dataclass(eq=False)
class Journal:
    """The checkpoints of one fit, whose `name` differs from that of any other."""

    folder: Path
    name: str
    loops: int = 0
    resumed: bool = False
    due: float = 0.0


_journal: ContextVar[Journal | None] = ContextVar("rankfill_checkpoints", default=None)


class Loop:
    """One run of a loop. Its state is arrays, Python's own numbers, and lists, tuples or dicts of those."""

    def __init__(self) -> None:
        self._journal = _journal.get()
        if self._journal is not None:
            self._journal.loops += 1
            self._path = self._journal.folder / f"{self._journal.name}-{self._journal.loops}.checkpoint"

    def resume(self, *start: Any) -> tuple[Any, ...]:
        """The state that was last kept, or else `start`."""
        if self._journal is None or not self._path.exists():
            return start
        self._journal.resumed = True
        try:
            return archive.load(self._path, {"LoopState": __name__}).values
        except RankfillError as error:
            raise RankfillError(f"The checkpoint {self._path} cannot be read. Delete it, and fit again.") from error

    def offer(self, *state: Any) -> None:
        if self._journal is not None and (start := time.monotonic()) >= self._journal.due:
            archive.save(LoopState(state), self._path)
            self._journal.due = start + (1 + _WORK_PER_WRITE) * (time.monotonic() - start)


def prepared(folder: str | os.PathLike[str]) -> Path:
    try:
        (path := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
    except (OSError, TypeError) as error:
        raise RankfillError(f"checkpoint must be a folder that can be written, unlike {folder}: {error}.") from error
    return path


@contextmanager
def kept(journal: Journal | None) -> Iterator[None]:
    """Keep the states of this block's loops until it has succeeded. With None, keep none."""
    token = _journal.set(journal)
    try:
        yield
    finally:
        _journal.reset(token)
    for path in journal.folder.glob(f"{journal.name}-*.checkpoint") if journal else ():
        path.unlink(missing_ok=True)


def fingerprint(cells: Sharded, *settings: Any) -> str:
    """A name for these cells and settings, however the cells are sharded."""
    keys = np.random.default_rng(0).integers(2**64, size=cells.shape[1], dtype=np.uint64)
    digest = hashlib.sha256(np.concatenate(cells.map(_row_hashes, [], [keys])).tobytes())
    for setting in (cells.shape, *settings):
        digest.update(setting.tobytes() if isinstance(setting, np.ndarray) else repr(setting).encode())
    return digest.hexdigest()[:16]


def _row_hashes(shard: Shard, keys: np.ndarray) -> np.ndarray:
    terms = keys[shard.cols] * (shard.values.astype(np.float32).view(np.uint32) + np.uint64(1))
    return np.diff(np.append(np.uint64(0), terms.cumsum())[shard.indptr])
