"""Top lists: exact, in memory that grows only with the lists."""

import copy
from typing import NamedTuple

import numpy as np

from rankfill.core import progress
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.kernels import ranking
from rankfill.kernels.vector import pad, padded

_ROWS_A_SHARD = 512
_SLACK = 1.0001  # On the norms, for rounding.

Pair = tuple[np.ndarray, np.ndarray]


class Lists(NamedTuple):
    """Top lists, entry by entry: the place of its row among those asked for, its rank from 1, column and score."""

    places: np.ndarray
    ranks: np.ndarray
    columns: np.ndarray
    scores: np.ndarray


class Ranker:
    """Ranks some `columns` by left right', or by that times the chance whose log odds are the product of `odds`."""

    def __init__(self, factors: Pair, odds: Pair | None = None, columns: np.ndarray | None = None) -> None:
        self._left, self._right = factors
        self._odds = None if odds is None else (odds[0], pad(odds[1], np.float32))
        self._lay_out(np.arange(len(self._right)) if columns is None else columns)

    def among(self, columns: np.ndarray) -> "Ranker":
        """The same ranking of other columns."""
        other = copy.copy(self)
        other._lay_out(columns)
        return other

    def _lay_out(self, columns: np.ndarray) -> None:
        norms = np.linalg.norm(self._right[columns], axis=1).astype(float)
        by_norm = np.argsort(-norms, kind="stable")
        self._order, self._norms = columns[by_norm].astype(np.int32), _SLACK * norms[by_norm[:: ranking.TILE]]
        count, rank = len(self._norms), self._right.shape[1]
        self._tiles = padded(count * rank, ranking.TILE, np.float32).reshape(count, rank, ranking.TILE)
        tile, lane = np.divmod(np.arange(len(columns)), ranking.TILE)
        self._tiles[tile, :, lane] = self._right[self._order]

    def top(self, rows: np.ndarray, n: int, barred: Observed | None, runner: Runner) -> Lists:
        """The best `n` columns of each of `rows`, but for the cells of `barred`."""
        n = max(1, min(n, len(self._order)))
        lists = (
            (np.zeros(len(self._left) + 1, np.int64), self._order) if barred is None else (barred.indptr, barred.cols)
        )
        shards = np.array_split(rows.astype(np.int32), max(1, len(rows) // _ROWS_A_SHARD))
        with progress.stage("Top lists", len(shards)) as advance:
            parts = runner.map(self._top, shards, n, *lists, done=advance)
        scores, columns = (np.concatenate(part) for part in zip(*parts, strict=True))
        found = scores > -np.inf
        places, ranks = np.nonzero(found)
        return Lists(places, ranks + 1, columns[found], scores[found])

    def _top(self, rows: np.ndarray, n: int, indptr: np.ndarray, barred: np.ndarray) -> Pair:
        queries = np.ascontiguousarray(self._left[rows], np.float32)
        odds = (
            (queries[:0], queries[:0]) if self._odds is None else (pad(self._odds[0][rows], np.float32), self._odds[1])
        )
        scores, columns = np.full((len(rows), n), -np.inf, np.float32), np.zeros((len(rows), n), np.int32)
        buffer, norms = np.empty(ranking.TILE, np.float32), np.linalg.norm(queries, axis=1)
        ranking.best_columns(
            rows, queries, norms, self._tiles, self._norms, self._order, indptr, barred, *odds, buffer, scores, columns
        )
        return scores, columns
