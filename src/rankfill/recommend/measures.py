"""How good top lists are."""

import numpy as np

from rankfill.core.observed import Observed
from rankfill.solvers.ranking import Lists


def list_quality(users: np.ndarray, lists: Lists, wanted: Observed, n: int) -> dict[str, float]:
    """Mean recall and NDCG at `n` over `users`, each of whom wants something, and the share of the items listed."""
    places, ranks, items, _ = lists
    hits, sizes = wanted.find(users[places], items) >= 0, np.diff(wanted.indptr)[users]
    best = np.cumsum(1 / np.log2(np.arange(min(n, sizes.max())) + 2))[np.minimum(sizes, n) - 1]
    return {
        "recall": float(np.sum(hits / sizes[places]) / len(users)),
        "ndcg": float(np.sum(hits / np.log2(ranks + 1) / best[places]) / len(users)),
        "coverage": len(np.unique(items)) / wanted.shape[1],
    }
