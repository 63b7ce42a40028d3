"""The row solve: one ridge regression a row, by preconditioned conjugate gradients."""

import numpy as np

from rankfill.kernels.compiling import kernel, part
from rankfill.kernels.products import combine, dots

CHUNK = 64  # Cells whose factor rows stay in the first-level cache between their two uses.
SCRATCH_ROWS = 4
NOISE_SPAN = 1 << 14  # A row's noise starts at one of this many places in the table.


@part
def _scramble(key: int) -> int:
    """A place in the noise table that looks random, by the finalizer of SplitMix64."""
    bits = np.uint64(key)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.intp(bits >> np.uint64(32)) % NOISE_SPAN  # type: ignore[return-value]


@part
def _pull(
    x: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    other: np.ndarray,
    columns: np.ndarray,
    start: int,
    stop: int,
    noise: np.ndarray,
    place: int,
    buffer: np.ndarray,
    out: np.ndarray,
) -> float:
    """out += B'W(targets - Bx), with B the cells' rows of `other`; returns the weighted squared error.

    Empty `targets` stand for zeros, and empty `weights` for ones. Any `noise`, from `place` on,
    is added to the targets, though not in the error.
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
        if len(noise):
            jitter = noise[(place + first - start) % NOISE_SPAN :]
            for cell in range(last - first):
                buffer[cell] += np.sqrt(weight[cell]) * jitter[cell] if len(weights) else jitter[cell]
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
    noise: np.ndarray,
    key: int,
    solution: np.ndarray,
    errors: np.ndarray,
    scratch: np.ndarray,
    buffer: np.ndarray,
) -> float:
    """Move each row x of `solution` toward the minimum of

        sum over its cells of weight * (value - x . other[column])^2  +  sum of ridge * (x - prior)^2.

    `mean_square` is the typical square of each column of `other`, and preconditions the steps;
    where it is 0, that coordinate of x is held fixed. A row stops after `steps`, or once its
    gradient has shrunk by `tol`; each step is stretched by `relaxation`, between 0 and 2. An empty
    `prior` stands for zeros. `buffer` has CHUNK + 3 places.

    With a table of `noise`, NOISE_SPAN + max(CHUNK, width) long, the values and the prior are
    perturbed by a stretch of it that depends on `key` + row alone. The minimum is then a draw
    from the Gaussian posterior.

    `errors` gets each row's weighted squared error at the start. Returns how far the whole sum fell.
    """
    width, number = other.shape[1], other.dtype.type
    gradient, direction, change, inverse = scratch[0], scratch[1], scratch[2], scratch[3]
    fall = 0.0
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
        if len(noise):
            jitter = noise[_scramble(2 * (key + row)) :]
            for k in range(width):
                gradient[k] += np.sqrt(ridge[k]) * jitter[k]
        place = _scramble(2 * (key + row) + 1)
        errors[row] = _pull(x, values, weights, other, columns, start, stop, noise, place, buffer, gradient)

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
            curvature = _pull(direction, values[:0], weights, other, columns, start, stop, noise[:0], 0, buffer, change)
            for k in range(width):
                curvature += ridge[k] * direction[k] * direction[k]
            if curvature <= 0:
                break
            length, stretched = number(size / curvature), number(relaxation * size / curvature)
            for k in range(width):
                x[k] += stretched * direction[k]
                gradient[k] += length * change[k]
            fall += relaxation * (2 - relaxation) * length * size
    return fall
