"""The best few columns of each row of a product, without forming the product."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rankfill.kernels.compiling import kernel, part
from rankfill.kernels.neighbors import find
from rankfill.kernels.products import dot
from rankfill.kernels.vector import LANES, load, reaching, spread, store

TILE = 8 * LANES
FLOOR = 1e-6  # Under a score that is to be multiplied by a chance, so that the chance orders the hopeless columns.


@part
def _tile_scores(query: np.ndarray, tile: np.ndarray, least: float, out: np.ndarray) -> np.uint64:
    """out = query times `tile`; returns a bit for each score of `least` or more. Eight sums hide the latency."""
    a = b = c = d = e = f = g = h = spread(out, 0)
    for k in range(len(tile)):
        x, at = spread(out, query[k]), k * TILE
        a += x * load(tile, at)
        b += x * load(tile, at + LANES)
        c += x * load(tile, at + 2 * LANES)
        d += x * load(tile, at + 3 * LANES)
        e += x * load(tile, at + 4 * LANES)
        f += x * load(tile, at + 5 * LANES)
        g += x * load(tile, at + 6 * LANES)
        h += x * load(tile, at + 7 * LANES)
    bits, sums = np.uint64(0), (a, b, c, d, e, f, g, h)
    for place in range(8):
        store(out, place * LANES, sums[place])
        bits |= reaching(sums[place], spread(out, least)) << np.uint64(place * LANES)
    return bits


@part
def _worse(score: float, column: int, other_score: float, other_column: int) -> bool:
    return score < other_score or (score == other_score and column > other_column)


@part
def _replace_worst(scores: np.ndarray, columns: np.ndarray, size: int, score: float, column: int) -> None:
    """In a heap of `size` places that has its worst on top."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _worse(scores[child + 1], columns[child + 1], scores[child], columns[child]):
            child += 1
        if not _worse(scores[child], columns[child], score, column):
            break
        scores[place], columns[place] = scores[child], columns[child]
        place = child
    scores[place], columns[place] = score, column


@kernel
def best_columns(
    rows: np.ndarray,
    queries: np.ndarray,
    query_norms: np.ndarray,
    tiles: np.ndarray,
    tile_norms: np.ndarray,
    order: np.ndarray,
    indptr: np.ndarray,
    barred: np.ndarray,
    odds_left: np.ndarray,
    odds_right: np.ndarray,
    buffer: np.ndarray,
    scores: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Fill `scores`, which start as -inf, and `columns` with each query's best, in order; ties go to the lower column.

    The columns in `order` have their factors in `tiles`, TILE to each, by falling norm: a query
    stops at the tile whose norm cannot reach its list. `indptr` and `barred` list what each of `rows`
    must not get. With `odds_left`, a score is multiplied by the chance that has those log odds.
    """
    size, floor = scores.shape[1], FLOOR if len(odds_left) else 0.0
    for tile in range(len(tiles)):
        busy = False
        for query in range(len(queries)):
            least = scores[query, 0] - 2 * floor if scores[query, 0] > 2 * floor or not floor else -np.inf
            if query_norms[query] * tile_norms[tile] < least:
                continue
            busy, bits = True, _tile_scores(queries[query], tiles[tile], least, buffer)
            while bits:
                lane = np.intp(trailing_zeros(bits))
                bits &= bits - np.uint64(1)
                if tile * TILE + lane >= len(order):
                    break
                score, column, row = buffer[lane], order[tile * TILE + lane], rows[query]
                if floor:
                    odds = dot(odds_left, query, odds_right, column)
                    score = np.float32((max(score, 0) + floor) / (1 + math.exp(-odds)))
                better = _worse(scores[query, 0], columns[query, 0], score, column)
                if better and find(barred, indptr[row], indptr[row + 1], column) < 0:
                    _replace_worst(scores[query], columns[query], size, score, column)
        if not busy:
            break
    for query in range(len(queries)):
        for last in range(size - 1, 0, -1):
            worst = scores[query, 0], columns[query, 0]
            _replace_worst(scores[query], columns[query], last, scores[query, last], columns[query, last])
            scores[query, last], columns[query, last] = worst
