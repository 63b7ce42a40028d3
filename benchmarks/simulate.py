"""Simulated inputs, each returned with its truth."""

import numpy as np


def low_rank(rows=2000, cols=1000, rank=20, noise=0.5, missing=0.5, seed=0):
    """A noisy low-rank matrix with cells missing completely at random: (with holes, complete)."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, cols)) / rank**0.5
    full = signal + noise * rng.normal(size=(rows, cols))
    return np.where(rng.random((rows, cols)) < missing, np.nan, full), full


def netflix_like(share=0.1, seed=0):
    """Ratings of 1 to 5 on 17,770 items: (user, item, rating, is_test).

    `share` scales the 480,189 users; 1.0 gives about 100 million ratings.
    """
    items, rank, noise, signal = 17770, 100, 0.75, 0.6
    rng = np.random.default_rng(seed)
    users = round(480189 * share)
    popularity = (np.arange(items) + 400.0) ** -1.9
    popularity /= popularity.sum()
    cdf = np.cumsum(popularity)
    wanted = np.clip(255 * rng.pareto(2.2, users), 1, 0.7 * items)
    grid = np.geomspace(1, 1e6, 200)
    distinct = [-np.expm1(-n * popularity).sum() for n in grid]
    draws = np.interp(wanted, distinct, grid).round().astype(int)
    spectrum = np.arange(1, rank + 1) ** -0.6
    spectrum *= signal / np.linalg.norm(spectrum)
    item_factors = (rng.standard_normal((items, rank)) * spectrum).astype("f4")
    fame = np.log(popularity)
    item_bias = 0.4 * rng.standard_normal(items) + 0.1 * (fame - popularity @ fame)
    item_id = rng.permutation(items).astype("i4")
    blocks = []
    for first in range(0, users, 1000):
        counts = draws[first : first + 1000]
        user_factors = rng.standard_normal((len(counts), rank), dtype="f4")
        user_bias = 0.45 * rng.standard_normal(len(counts))
        picks = np.searchsorted(cdf, rng.random(counts.sum())).clip(0, items - 1)
        u, i = np.divmod(np.unique(np.repeat(np.arange(len(counts)), counts) * items + picks), items)
        latent = 3.68 + user_bias[u] + item_bias[i] + (user_factors @ item_factors.T)[u, i]
        rating = np.rint(latent + noise * rng.standard_normal(len(u))).clip(1, 5)
        blocks.append(((u + first).astype("i4"), item_id[i], rating.astype("f4"), rng.random(len(u)) < 0.02))
    return tuple(map(np.concatenate, zip(*blocks, strict=True)))
