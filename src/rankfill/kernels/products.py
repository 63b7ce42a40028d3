"""Products of factor matrices with the observed cells.

Factors are padded (see `vector.padded`). A row's cells are given as `columns`, and are taken four
at a time so that their loads overlap; a short last group repeats its last cell.
"""

from typing import Any

import numpy as np

from rankfill.kernels.compiling import kernel, part
from rankfill.kernels.vector import LANES, load, spread, store, totals


@part
def four_rows(factors: np.ndarray, columns: np.ndarray, cell: int, stop: int) -> tuple[int, int, int, int]:
    """Where the factor rows of the cells from `cell` on begin."""
    width, last = factors.shape[1], stop - 1
    return (
        columns[np.uintp(cell)] * width,
        columns[np.uintp(min(cell + 1, last))] * width,
        columns[np.uintp(min(cell + 2, last))] * width,
        columns[np.uintp(min(cell + 3, last))] * width,
    )


@part
def four_amounts(amounts: np.ndarray, count: int) -> tuple[Any, Any, Any, Any]:
    """The first four amounts as vectors, with zeros beyond `count`."""
    zero = spread(amounts, 0)
    return (
        spread(amounts, amounts[0]),
        spread(amounts, amounts[1]) if count > 1 else zero,
        spread(amounts, amounts[2]) if count > 2 else zero,
        spread(amounts, amounts[3]) if count > 3 else zero,
    )


@part
def dots(x: np.ndarray, factors: np.ndarray, columns: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """out[cell - start] = x . factors[columns[cell]]. Up to three further places of `out` are overwritten."""
    for cell in range(start, stop, 4):
        a, b, c, d = four_rows(factors, columns, cell, stop)
        sum_a = sum_b = sum_c = sum_d = spread(x, 0)
        for lane in range(0, factors.shape[1], LANES):
            piece = load(x, lane)
            sum_a += piece * load(factors, a + lane)
            sum_b += piece * load(factors, b + lane)
            sum_c += piece * load(factors, c + lane)
            sum_d += piece * load(factors, d + lane)
        place = out[cell - start :]
        place[0], place[1], place[2], place[3] = totals(sum_a, sum_b, sum_c, sum_d)


@part
def combine(
    amounts: np.ndarray, factors: np.ndarray, columns: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    """out += the sum of amounts[cell - start] * factors[columns[cell]]."""
    for cell in range(start, stop, 4):
        a, b, c, d = four_rows(factors, columns, cell, stop)
        of_a, of_b, of_c, of_d = four_amounts(amounts[cell - start :], stop - cell)
        for lane in range(0, factors.shape[1], LANES):
            group = of_a * load(factors, a + lane) + of_b * load(factors, b + lane)
            group += of_c * load(factors, c + lane)
            group += of_d * load(factors, d + lane)
            store(out, lane, load(out, lane) + group)


@kernel
def residuals(
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
) -> float:
    """out = weights * (values - left right') at the cells; returns the weighted squared error.

    `weights` is empty where all are 1, and `out` has three spare places.
    """
    for row in range(len(indptr) - 1):
        dots(left[row], right, columns, indptr[row], indptr[row + 1], out[indptr[row] :])
    error = 0.0
    for cell in range(len(values)):
        miss = values[cell] - out[cell]
        out[cell] = weights[cell] * miss if len(weights) else miss
        error += out[cell] * miss
    return error


@kernel
def times(indptr: np.ndarray, columns: np.ndarray, values: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out += S right, for the sparse matrix S that has `values` at the cells."""
    for row in range(len(indptr) - 1):
        combine(values[indptr[row] :], right, columns, indptr[row], indptr[row + 1], out[row])


@kernel
def transposed_times(
    indptr: np.ndarray, columns: np.ndarray, values: np.ndarray, left: np.ndarray, out: np.ndarray
) -> None:
    """out += S' left, for the sparse matrix S that has `values` at the cells."""
    for row in range(len(indptr) - 1):
        x, stop = left[row], indptr[row + 1]
        for cell in range(indptr[row], stop, 4):
            a, b, c, d = four_rows(out, columns, cell, stop)
            of_a, of_b, of_c, of_d = four_amounts(values[cell:], stop - cell)
            for lane in range(0, out.shape[1], LANES):
                piece = load(x, lane)
                store(out, a + lane, load(out, a + lane) + of_a * piece)
                store(out, b + lane, load(out, b + lane) + of_b * piece)
                store(out, c + lane, load(out, c + lane) + of_c * piece)
                store(out, d + lane, load(out, d + lane) + of_d * piece)


@part
def dot(left: np.ndarray, row: int, right: np.ndarray, column: int) -> float:
    """left[row] . right[column]."""
    width, total = left.shape[1], spread(left, 0)
    for lane in range(0, width, LANES):
        total += load(left, row * width + lane) * load(right, column * width + lane)
    return totals(total, total, total, total)[0]


@kernel
def pair_products(left: np.ndarray, right: np.ndarray, rows: np.ndarray, cols: np.ndarray, out: np.ndarray) -> None:
    """out[p] = left[rows[p]] . right[cols[p]]."""
    for pair in range(len(out)):
        out[pair] = dot(left, rows[pair], right, cols[pair])
