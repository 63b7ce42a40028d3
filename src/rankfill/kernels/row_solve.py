"""The row solve: one ridge regression a row, by preconditioned conjugate gradients."""

import numpy as np

from rankfill.kernels.compiling import kernel, part
from rankfill.kernels.products import combine, dots

CHUNK = 64  # Cells whose factor rows stay in the first-level cache between their two uses.
SCRATCH_ROWS = 4


@part
def _pull(
    x: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    other: np.ndarray,
    columns: np.ndarray,
    start: int,
    stop: int,
    buffer: np.ndarray,
    out: np.ndarray,
) -> float:
    """out += B'W(targets - Bx), with B the cells' rows of `other`; returns the weighted squared error.

    Empty `targets` stand for zeros, and empty `weights` for ones.
    """
    error = 0.0
    for first in range(start, stop, CHUNK):
        last = min(first + CHUNK, stop)
        dots(x, other, columns, first, last, buffer)
        wanted, weight = targets[first:], weights[first:]
        subtotal = x.dtype.type(0)
        for cell in range(last - first):
            miss = wanted[cell] - buffer[cell] if len(targets) else -buffer[cell]
            buffer[cell] = weight[cell] * miss if len(weights) else miss
            subtotal += buffer[cell] * miss
        error += subtotal
        combine(buffer, other, columns, first, last, out)
    return error


@kernel
def solve_rows(
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    other: np.ndarray,
    ridge: np.ndarray,
    mean_square: np.ndarray,
    prior: np.ndarray,
    steps: int,
    tol: float,
    relaxation: float,
    solution: np.ndarray,
    scratch: np.ndarray,
    buffer: np.ndarray,
) -> tuple[float, float]:
    """Move each row x of `solution` toward the minimum of

        sum over its cells of weight * (value - x . other[column])^2  +  sum of ridge * (x - prior)^2.

    `mean_square` is the typical square of each column of `other`, and preconditions the steps;
    where it is 0, that coordinate of x is held fixed. A row stops after `steps`, or once its
    gradient has shrunk by `tol`; each step is stretched by `relaxation`, between 0 and 2. An empty
    `prior` stands for zeros. `buffer` has CHUNK + 3 places.

    Returns the weighted squared error at the start, and how far the whole sum then fell.
    """
    width, number = other.shape[1], other.dtype.type
    gradient, direction, change, inverse = scratch[0], scratch[1], scratch[2], scratch[3]
    error = fall = 0.0
    for row in range(len(indptr) - 1):
        x, start, stop = solution[row], indptr[row], indptr[row + 1]
        mass = number(0 if len(weights) else stop - start)
        for weight in weights[start:stop]:
            mass += weight
        for k in range(width):
            diagonal = mass * mean_square[k] + ridge[k]
            inverse[k] = number(1) / diagonal if mean_square[k] > 0 and diagonal > 0 else number(0)
            gradient[k] = ridge[k] * (prior[row, k] - x[k] if len(prior) else -x[k])
            direction[k] = 0
        error += _pull(x, values, weights, other, columns, start, stop, buffer, gradient)

        enough = previous = 0.0
        for step in range(steps):
            size = number(0)
            for k in range(width):
                size += gradient[k] * inverse[k] * gradient[k]
            if size <= enough:
                break
            if step == 0:
                enough = tol * tol * size
            carry = number(size / previous if step else 0.0)
            previous = size
            for k in range(width):
                direction[k] = inverse[k] * gradient[k] + carry * direction[k]
                change[k] = -ridge[k] * direction[k]
            curvature = _pull(direction, values[:0], weights, other, columns, start, stop, buffer, change)
            for k in range(width):
                curvature += ridge[k] * direction[k] * direction[k]
            if curvature <= 0:
                break
            length, stretched = number(size / curvature), number(relaxation * size / curvature)
            for k in range(width):
                x[k] += stretched * direction[k]
                gradient[k] += length * change[k]
            fall += relaxation * (2 - relaxation) * length * size
    return error, fall
