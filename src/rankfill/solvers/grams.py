"""Changes of coordinates for tall factors, worked out from their small Gram matrices."""

import numpy as np

_ROWS_AT_ONCE = 4096


def gram(first: np.ndarray, second: np.ndarray | None = None, weights: np.ndarray | None = None) -> np.ndarray:
    """first' diag(weights) second in float64, without a float64 copy of either."""
    second = first if second is None else second
    total = np.zeros((first.shape[1], second.shape[1]))
    for rows in (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(first), _ROWS_AT_ONCE)):
        block = first[rows].astype(float)
        other = block if second is first else second[rows]
        total += (block if weights is None else block * weights[rows, None]).T @ other
    return total


def leading_axes(tall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors and singular values, less any that are lost in rounding."""
    squares, axes = np.linalg.eigh(gram(tall))
    kept = np.flatnonzero(squares > 1e-11 * squares[-1])[::-1]
    values = np.sqrt(squares[kept])
    return tall @ (axes[:, kept] / values).astype(tall.dtype), values


def balancing(gram_u: np.ndarray, gram_v: np.ndarray, negligible: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The singular values of U V', and the A and B for which U A and V B both have them as a diagonal Gram matrix."""
    squares, axes = np.linalg.eigh(np.array([gram_u, gram_v], np.float64))
    root_u, root_v = axes * np.sqrt(squares.clip(0))[:, None, :]
    x, values, yt = np.linalg.svd(root_u.T @ root_v)
    values[values < negligible] = 0
    inverse_root = np.divide(1, np.sqrt(values), out=np.zeros(len(values)), where=values > 0)
    return values, root_v @ yt.T * inverse_root, root_u @ x * inverse_root


def whitening(covariance: np.ndarray, other_gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coordinates in which a row's prior is white and the other side's Gram matrix is diagonal.

    Returns that diagonal, the matrix that takes rows there, and the one that takes the other side.
    The second's transpose takes rows back.
    """
    variances, axes = np.linalg.eigh(covariance)
    spreads = np.sqrt(variances.clip(1e-10 * variances[-1] + 1e-30))
    squares, rotation = np.linalg.eigh((axes * spreads).T @ other_gram @ (axes * spreads))
    return squares.clip(1e-30), axes / spreads @ rotation, axes * spreads @ rotation
