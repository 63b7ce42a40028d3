"""Dealing ratings out to a cluster's workers, by user and by item. The client sees only the ids and their counts."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rankfill.core.blocks import Block, Blocks, OnWorkers, cuts
from rankfill.core.cluster import Cluster, Future, is_dask_frame
from rankfill.core.errors import RankfillError, counted
from rankfill.kernels.cells import count, scatter
from rankfill.recommend.ids import Ids, as_series
from rankfill.recommend.partitions import readers, wanted_names
from rankfill.recommend.ratings import Columns, Events, Scale, matrix_of, step_sums

_KINDS = ("user", "item")
_MERGED_AT_ONCE = 8

Piece = tuple[np.ndarray, ...]  # Rows, columns and any values.


class Census(NamedTuple):
    """Of some partitions: the user and the item ids, their numbers of ratings, and the rows that were left out."""

    ids: list[np.ndarray]
    counts: list[np.ndarray]
    ends: list[float]  # The lowest and highest value of each.
    left_out: Counter[str]


class Dealer:
    """Reads each partition once, on a worker. `users` and `items` are the distinct ids."""

    def __init__(self, source: Any, columns: Columns, cluster: Cluster) -> None:
        self._cluster, self._places = cluster, cluster.places()
        if is_dask_frame(source):
            frames = cluster.client.compute(list(source[wanted_names(columns, list(source.columns))].to_delayed()))
            self._parts = [
                cluster.submit("read", partial(_encoded, columns, f"partition {place}"), frame)
                for place, frame in enumerate(frames)
            ]
        else:
            self._parts = [
                cluster.submit("read", partial(_read, columns, label, read), near=self._place(place))
                for place, (label, read) in enumerate(readers(source, columns))
            ]
        level = [cluster.submit("census", itemgetter(0), part) for part in self._parts]
        while len(level) > 1:
            groups = (level[at : at + _MERGED_AT_ONCE] for at in range(0, len(level), _MERGED_AT_ONCE))
            level = [cluster.submit("census", _merged, *group) for group in groups]
        self._census = census = cluster.gather(level)[0] if level else _merged()
        self.notes = [f"Left out {counted(rows, 'row')} with {fault}." for fault, rows in census.left_out.items()]
        if not census.ids:
            raise RankfillError(" ".join(["There is no rating to learn from.", *self.notes]))
        self.users, self.items = map(as_series, census.ids)

    def scale(self) -> Scale:
        low, high = min(self._census.ends), max(self._census.ends)
        sums = [self._cluster.submit("sums", partial(_sums, low, high), part) for part in self._parts]
        return Scale.pooled(self._cluster.gather(sums), low, high)

    def _place(self, turn: int) -> str | None:
        return self._places[turn % len(self._places)] if self._places else None

    def deal(
        self, ids: tuple[Ids, Ids], places: tuple[np.ndarray, np.ndarray], scale: Scale | None, valued: bool
    ) -> OnWorkers:
        """The matrix of `ids`, among which `users` and `items` have these `places`. It has a spare row and column."""
        cluster, shape = self._cluster, [len(side) + 1 for side in ids]
        counts = (np.bincount(*side).astype(np.int64) for side in zip(places, self._census.counts, shape, strict=True))
        edges = [cuts(side, len(self._places)) for side in counts]
        known = cluster.share(ids)
        dealt = [cluster.submit("deal", partial(_dealt, edges, valued), part, known) for part in self._parts]
        self._parts, blocks = [], []
        for side in (0, 1):
            blocks.append(
                [
                    self._block(dealt, side, at, (int(height), shape[1 - side]), scale)
                    for at, height in enumerate(np.diff(edges[side]))
                ]
            )
        del dealt
        return OnWorkers(Blocks(cluster, blocks[0], edges[0], shape[1]), Blocks(cluster, blocks[1], edges[1], shape[0]))

    def _block(self, dealt: list[Future], side: int, at: int, shape: tuple[int, int], scale: Scale | None) -> Future:
        pieces = [self._cluster.submit("piece", itemgetter((side, at)), part) for part in dealt]
        return self._cluster.submit("block", partial(_built, shape, scale), *pieces, near=self._place(at))


def _read(columns: Columns, label: str, read: Callable[[], pd.DataFrame]) -> tuple[Census, Piece]:
    return _encoded(columns, label, read())


def _encoded(columns: Columns, label: str, frame: pd.DataFrame) -> tuple[Census, Piece]:
    """A partition's census, and its ratings by their places among its own ids."""
    try:
        events = Events.usable(frame, columns)
    except RankfillError as error:
        raise RankfillError(f"In {label}: {error}") from error
    if not len(events.users):
        return Census([], [], [], Counter(events.left_out)), ()
    (users, rows), (items, cols) = Ids.of("user", events.users), Ids.of("item", events.items)
    counts, ids = [_counts(rows, len(users)), _counts(cols, len(items))], [users.values, items.values]
    if events.values is None:
        return Census(ids, counts, [], Counter(events.left_out)), (rows, cols)
    ends = [float(events.values.min()), float(events.values.max())]
    return Census(ids, counts, ends, Counter(events.left_out)), (rows, cols, events.values)


def _sums(low: float, high: float, part: tuple[Census, Piece]) -> tuple[int, int, int]:
    return step_sums(part[1][2], low, high) if part[1] else (0, 0, 0)


def _counts(keys: np.ndarray, groups: int) -> np.ndarray:
    count(keys, counts := np.zeros(groups, np.int64))
    return counts


def _merged(*parts: Census) -> Census:
    total = Census([], [], [own for part in parts for own in part.ends], sum((p.left_out for p in parts), Counter()))
    filled = [part for part in parts if part.ids]
    for side, kind in enumerate(_KINDS if filled else ()):
        own = [part.ids[side] for part in filled]
        alike = len({values.dtype.kind for values in own}) == 1  # If not, numpy would round large whole numbers.
        ids, places = Ids.of(kind, as_series(np.concatenate(own, dtype=None if alike else object)))
        total.ids.append(ids.values)
        total.counts.append(np.bincount(places, np.concatenate([part.counts[side] for part in filled])))
    return total


def _dealt(
    edges: list[np.ndarray], valued: bool, part: tuple[Census, Piece], ids: tuple[Ids, Ids]
) -> dict[tuple[int, int], Piece]:
    """A partition's piece of each block, by side and block."""
    census, cells = part
    if not cells:
        return {(side, at): () for side in (0, 1) for at in range(len(edges[side]) - 1)}
    places = [known.find(own) for known, own in zip(ids, census.ids, strict=True)]
    pieces: dict[tuple[int, int], Piece] = {}
    for side in (0, 1):
        block = np.searchsorted(edges[side], places[side], side="right").astype(np.int32) - 1
        rows = (places[side] - edges[side][block]).astype(np.int32)
        sizes = np.bincount(block, census.counts[side], len(edges[side]) - 1).astype(np.int64)
        keys, ends, grouped = block[cells[side]], np.cumsum(sizes), []
        for source in (rows[cells[side]], places[1 - side][cells[1 - side]], *cells[2 : 2 + valued]):
            scatter(keys, ends - sizes, source, out := np.empty_like(source))
            grouped.append([piece.copy() for piece in np.split(out, ends[:-1])])  # So each can be freed alone.
        pieces |= {(side, at): piece for at, piece in enumerate(zip(*grouped, strict=True))}
    return pieces


def _built(shape: tuple[int, int], scale: Scale | None, *pieces: Piece) -> Block:
    rows, cols, *values = map(np.concatenate, zip(*filter(None, pieces), strict=True))
    return Block.of(*matrix_of(rows, cols, values[0] if values else None, shape, scale))
