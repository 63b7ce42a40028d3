"""The weights of a blend: not negative, adding up to 1, and of least squared error on held-out cells."""

import numpy as np

_PRIOR_CELLS = 200  # A column's own cells are joined by so many that behave like the whole table's.
_CAUTION = 1.0  # Cells' worth of errors taken to be independent, which evens the weights where cells are few.


def blend_weights(misses: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """A row of weights for each of `count` keys, from (cells, members) misses in comparable units."""
    whole = misses.T @ misses
    result = np.tile(_on_simplex(whole, len(misses)), (count, 1))
    if count > 1 and (least := whole.diagonal().min()) > 0:
        for key in np.unique(keys):
            own = misses[keys == key]
            products = own.T @ own
            prior = whole * (_PRIOR_CELLS / len(own) * products.diagonal().min() / least)
            result[key] = _on_simplex(products + prior, len(own) + _PRIOR_CELLS)
    return result


def needed_members(misses: np.ndarray, keys: np.ndarray, count: int, loss: float) -> np.ndarray:
    """Flag the members left once those are dropped, last first, whose absence adds at most `loss` of the RMSE."""

    def error(kept: np.ndarray) -> float:
        return float(np.linalg.norm((misses[:, kept] * blend_weights(misses[:, kept], keys, count)[keys]).sum(axis=1)))

    kept = np.ones(misses.shape[1], bool)
    allowed = error(kept) * (1 + loss)
    for member in reversed(range(len(kept))):
        kept[member] = False
        kept[member] = not kept.any() or error(kept) > allowed
    return kept


def _on_simplex(products: np.ndarray, cells: int) -> np.ndarray:
    """The w that minimizes w' products w. Scaled to add up to 1, it is the w >= 0 of least that + (sum w - 1)^2."""
    from scipy.optimize import nnls

    sizes = np.sqrt(products.diagonal())
    sizes = np.maximum(sizes, 1e-9 * sizes.max() or 1.0)
    correlations = products / np.outer(sizes, sizes) + np.eye(len(sizes)) * (_CAUTION / max(cells, 1) + 1e-9)
    ones = sizes.min() / sizes
    weights = nnls(np.vstack([np.linalg.cholesky(correlations).T, ones]), np.append(0 * ones, 1))[0] * ones
    return weights / weights.sum()
