"""The SVD of small blocks, applied to the rows and columns that border them.

The singular vectors are never formed: each reflection and rotation of the Golub-Kahan method acts
on the borders directly, which takes a fraction of the time of a full SVD.
"""

import math
from typing import Any

import numpy as np

from rankfill.kernels.compiling import kernel, part
from rankfill.kernels.vector import LANES, load, spread, store, totals


@part
def _reflector(work: np.ndarray, start: int, step: Any, first: int, stop: int, vector: np.ndarray) -> float:
    """Set v so that I - v v' takes a line's entries from `first` on to one value, and return that value."""
    square = 0.0
    for place in range(first, stop):
        vector[place] = work[start + place * step]
    for place in range(first, stop):  # A sum that also wrote would be ordered by where the arrays lie in memory.
        square += vector[place] ** 2
    value = -math.copysign(math.sqrt(square), vector[first])
    factor = 1 / math.sqrt(square - value * vector[first]) if square > 1e-200 else 0.0
    vector[first] -= value
    for place in range(first, stop):
        vector[place] *= factor
    return value


@part
def _bidiagonalize(work: np.ndarray, stride: int, height: int, short: int, long: int, scratch: np.ndarray) -> None:
    """Reduce the leading short x long block to a diagonal (scratch[0]) and the line below it (scratch[1])."""
    diagonal, below, across, down = scratch[0], scratch[1], scratch[2], scratch[3]
    for place in range(stride):
        across[place] = 0
    below[0] = 0
    for k in range(short):
        begin = k // LANES * LANES
        diagonal[k] = _reflector(work, k * stride, np.intp(1), k, long, across)
        for row in range((k + 1) * stride, height * stride, 4 * stride):
            a = b = c = d = spread(work, 0.0)
            for at in range(begin, long, LANES):
                v = load(across, at)
                a += v * load(work, row + at)
                b += v * load(work, row + stride + at)
                c += v * load(work, row + 2 * stride + at)
                d += v * load(work, row + 3 * stride + at)
            dots = totals(a, b, c, d)
            for line in range(4):
                dot, own = spread(work, dots[line]), row + line * stride
                for at in range(begin, long, LANES):
                    store(work, own + at, load(work, own + at) - dot * load(across, at))
        across[k] = 0
        if k + 1 < short:
            below[k + 1] = _reflector(work, k, stride, k + 1, short, down)
            for at in range(begin, stride, LANES):
                dot = spread(work, 0.0)
                for row in range(k + 1, short):
                    dot += spread(work, down[row]) * load(work, row * stride + at)
                for row in range(k + 1, short):
                    store(work, row * stride + at, load(work, row * stride + at) - spread(work, down[row]) * dot)


@part
def _givens(a: float, b: float) -> Any:
    length = math.sqrt(a * a + b * b)
    return (a / length, b / length, length) if length > 0 else (1.0, 0.0, 0.0)


@part
def _rotate(work: np.ndarray, line: Any, first: int, second: int, cosine: float, sine: float) -> None:
    """Rotate two coordinates of a border, given as its start, count, and steps between vectors and coordinates."""
    start, count, step, gap = line
    for vector in range(count):
        one, other = np.uintp(start + vector * step + first * gap), np.uintp(start + vector * step + second * gap)
        work[one], work[other] = cosine * work[one] + sine * work[other], cosine * work[other] - sine * work[one]


@part
def _diagonalize(work: np.ndarray, d: np.ndarray, e: np.ndarray, size: int, under: Any, beside: Any) -> None:
    """Shifted QR steps until e, where e[k] joins k - 1 and k, is zero. The signed singular values are left in d."""
    tiny = 0.0
    for k in range(size):
        tiny = max(tiny, 1e-15 * (abs(d[k]) + abs(e[k])))
    last = size - 1
    for _ in range(60 * size):
        while last > 0 and abs(e[last]) <= tiny:
            last -= 1
        if last == 0:
            return
        first = last
        while first > 0 and abs(e[first]) > tiny and abs(d[first - 1]) > tiny:
            first -= 1
        if first > 0 and abs(e[first]) > tiny:  # A zero on the diagonal: chase its neighbour off the end.
            cosine, sine = 0.0, -1.0
            for k in range(first, last + 1):
                bulge, e[k] = -sine * e[k], cosine * e[k]
                cosine, sine, d[k] = _givens(d[k], bulge)
                _rotate(work, under, k, first - 1, cosine, sine)
            continue
        # Wilkinson's shift: the eigenvalue of the last 2 x 2 block of B'B that is nearer to its corner.
        corner, off = d[last] ** 2 + e[last] ** 2, d[last - 1] * e[last]
        half = (d[last - 1] ** 2 + (e[last - 1] ** 2 if last - 1 > first else 0.0) - corner) / 2
        shift = corner - off**2 / (half + math.copysign(math.sqrt(half**2 + off**2), half))
        lead, bulge = d[first] ** 2 - shift, d[first] * e[first + 1]
        for k in range(first, last):
            cosine, sine, length = _givens(lead, bulge)
            e[k] = length if k > first else 0.0
            _rotate(work, beside, k, k + 1, cosine, sine)
            lead, upper = cosine * d[k] + sine * e[k + 1], cosine * e[k + 1] - sine * d[k]
            bulge, lower = sine * d[k + 1], cosine * d[k + 1]
            cosine, sine, d[k] = _givens(lead, bulge)
            _rotate(work, under, k, k + 1, cosine, sine)
            lead, d[k + 1] = cosine * upper + sine * lower, cosine * lower - sine * upper
            if k + 1 < last:
                bulge, e[k + 2] = sine * e[k + 2], cosine * e[k + 2]
        e[last] = lead


@part
def _gather_row(
    cols: np.ndarray, values: np.ndarray, offsets: np.ndarray, level: float, work: np.ndarray, start: int
) -> None:
    """Write a row's cells, less `level`, at their columns' offsets. The others (-1) go to the last place."""
    for cell in range(len(cols)):
        offset = offsets[np.uintp(cols[cell])]
        work[np.uintp(start + offset if offset >= 0 else len(work) - 1)] = values[cell] - level


@part
def _project(
    work: np.ndarray, start: Any, step: Any, size: int, order: np.ndarray, short: int, out: np.ndarray
) -> None:
    """A line's coordinates on the leading singular vectors, and last the length of all that is left."""
    kept, rest = min(short, len(out) - 1), 0.0
    for place in range(kept):
        out[place] = work[start + step * order[place]]
    for place in range(kept, size):
        rest += work[start + step * (order[place] if place < short else place)] ** 2
    out[len(out) - 1] = math.sqrt(rest)


@kernel
def spectra(
    indptr: np.ndarray,
    cols: np.ndarray,
    values: np.ndarray,
    query_indptr: np.ndarray,
    query_cols: np.ndarray,
    query_values: np.ndarray,
    level: float,
    sizes: np.ndarray,
    anchors: np.ndarray,
    row_bounds: np.ndarray,
    queries: np.ndarray,
    column_bounds: np.ndarray,
    targets: np.ndarray,
    offsets: np.ndarray,
    work: np.ndarray,
    scratch: np.ndarray,
    order: np.ndarray,
    singular: np.ndarray,
    of_rows: np.ndarray,
    of_columns: np.ndarray,
) -> None:
    """For each block S = U diag(s) V' of anchors: s, V'q for its query rows q, and U'x for its target columns x.

    Each of the three outputs starts as zeros, and has one more column for the length of what is
    beyond the others. `offsets` is -1 for every column, on entry and on return.
    """
    end = 0
    for task in range(len(sizes)):
        m, n, first_query, first_target = sizes[task, 0], sizes[task, 1], row_bounds[task], column_bounds[task]
        all_rows, all_columns = m + row_bounds[task + 1] - first_query, n + column_bounds[task + 1] - first_target
        start, end = end, end + m + n
        if m == 0:
            continue
        # The shorter side of the block runs down.
        height, width = (all_rows, all_columns) if m <= n else (all_columns, all_rows)
        stride, short = (width + LANES - 1) // LANES * LANES, min(m, n)
        row_step, column_step = (stride, 1) if m <= n else (1, stride)
        for at in range((height + 3) * stride):
            work[at] = 0
        for place in range(all_columns):
            offsets[anchors[start + place] if place < n else targets[first_target + place - n]] = place * column_step
        for place in range(all_rows):
            row = anchors[start + n + place] if place < m else queries[first_query + place - m]
            bounds, where, what = (indptr, cols, values) if place < m else (query_indptr, query_cols, query_values)
            low, high = bounds[row], bounds[row + 1]
            _gather_row(where[low:high], what[low:high], offsets, level, work, place * row_step)
        for place in range(all_columns):
            offsets[anchors[start + place] if place < n else targets[first_target + place - n]] = -1
        long = max(m, n)
        _bidiagonalize(work, stride, height, short, long, scratch)
        under, beside = (short * stride, height - short, stride, 1), (long, width - long, 1, stride)
        _diagonalize(work, scratch[0], scratch[1], short, under, beside)

        diagonal = scratch[0]
        for k in range(short):  # An insertion sort, since they come nearly in order.
            place = k
            while place > 0 and abs(diagonal[order[place - 1]]) < abs(diagonal[k]):
                order[place] = order[place - 1]
                place -= 1
            order[place] = k
        _project(diagonal, np.intp(0), np.intp(1), short, order, short, singular[task])
        for place in range(m, all_rows):
            _project(work, place * row_step, column_step, n, order, short, of_rows[first_query + place - m])
        for place in range(n, all_columns):
            _project(work, place * column_step, row_step, m, order, short, of_columns[first_target + place - n])
