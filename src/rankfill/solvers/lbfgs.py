"""Limited-memory BFGS with a diagonal preconditioner."""

from collections import deque
from collections.abc import Callable

import numpy as np

from rankfill.solvers.completion import Stopping

_MEMORY = 6


def lbfgs(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    curvature: np.ndarray,
    stopping: Stopping,
) -> tuple[np.ndarray, int, bool]:
    """The minimizer, the steps taken, and whether the gradient over the root of `curvature` fell to an RMS of `tol`."""
    value, gradient = objective(point)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    for iteration in range(stopping.max_iter + 1):
        converged = bool(np.mean(gradient**2 / curvature) <= stopping.tol**2)
        if converged or iteration == stopping.max_iter:
            break
        direction, amounts = -gradient, []
        for step, change, product in reversed(history):
            amounts.append(step @ direction / product)
            direction -= amounts[-1] * change
        direction /= curvature
        direction *= history[-1][2] / (history[-1][1] @ (history[-1][1] / curvature)) if history else 0.5
        for (step, change, product), amount in zip(history, reversed(amounts), strict=True):
            direction += (amount - change @ direction / product) * step
        for _ in range(20):
            trial, new_gradient = objective(point + direction)
            if trial <= value + 1e-4 * (gradient @ direction) + 1e-13 * abs(value):  # The last is for rounding.
                break
            direction /= 3
        else:
            break
        if (product := direction @ (change := new_gradient - gradient)) > 0:
            history.append((direction, change, product))
        point, value, gradient = point + direction, trial, new_gradient
    return point, iteration, converged
