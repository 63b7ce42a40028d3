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


def staggered_panel(units=500, periods=100, rank=3, treated=None, confounding=1.0, serial=0.0, spread=0.0, seed=0):
    """A long panel, as columns unit, time, y, treated, whose true effect averages 2 over the treated cells.

    One factor is a trend, and with `confounding` the units that load on it are likelier to be
    treated, so difference in differences is biased. `serial` is the noise's autocorrelation.
    With `spread`, effects differ by unit and grow with time since onset.
    """
    rng = np.random.default_rng(seed)
    loadings, factors = rng.normal(size=(units, rank)), rng.normal(size=(periods, rank))
    factors[:, 0] = np.linspace(-1.7, 1.7, periods)
    mean = 5 + rng.normal(size=(units, 1)) + rng.normal(size=(1, periods)) + loadings @ factors.T
    count = int(0.4 * units) if treated is None else treated
    chosen = np.argsort(-(confounding * loadings[:, 0] + rng.normal(size=units)))[:count]
    start = np.full(units, periods)
    start[chosen] = rng.integers(periods // 2, int(0.9 * periods), size=count)
    on = np.arange(periods) >= start[:, None]
    noise = rng.normal(size=(units, periods))
    for t in range(1, periods):
        noise[:, t] = serial * noise[:, t - 1] + (1 - serial**2) ** 0.5 * noise[:, t]
    variation = rng.normal(size=(units, 1)) + 4 * (np.arange(periods) - start[:, None]) / periods
    effect = 2.0 + spread * (variation - variation[on].mean())
    return {
        "unit": np.repeat(np.arange(1, units + 1), periods),
        "time": np.tile(np.arange(1, periods + 1), units),
        "y": (mean + noise + effect * on).ravel(),
        "treated": on.ravel().astype(int),
    }


def _mixtures(rng, size, core):
    base = rng.normal(size=(core, 5))
    return np.vstack([base, rng.dirichlet(np.full(core, 0.01), size - core) @ base])


def _stars(matrix):
    return 1 + 4 * (matrix - matrix.min()) / (matrix.max() - matrix.min())


def limited_mnar(size=300, noise=0.0, seed=0):
    """Rank-6 ratings, seen more often when extreme; every cell can be seen: (with holes, latent)."""
    rng = np.random.default_rng(seed)
    core = size // 4
    latent = _stars(_mixtures(rng, size, core) @ _mixtures(rng, size, core).T)
    outer = (np.arange(size) >= core) * 1
    block = np.add.outer(outer, outer)
    mildness = np.where(latent <= 2.3, latent - 1, 5 - latent)
    chance = np.zeros((size, size))
    for level, (base, rate) in enumerate([(0.7, 0.9), (0.35, 0.7), (0.1, 0.05)]):
        weight, low, high = base ** mildness[block == level], 0, 1e9
        for _ in range(100):
            scale = (low + high) / 2
            low, high = (scale, high) if np.minimum(scale * weight, 1).mean() < rate else (low, scale)
        chance[block == level] = np.minimum(scale * weight, 1)
    seen = rng.random((size, size)) < chance
    return np.where(seen, latent + noise * rng.normal(size=(size, size)), np.nan), latent


def general_mnar(size=300, noise=0.0, seed=0):
    """Rank-6 ratings where users see the core items and their own genre only: (with holes, latent)."""
    rng = np.random.default_rng(seed)
    core = 3 * size // 8
    users, items = rng.normal(size=(size, 5)), _mixtures(rng, size, core)
    latent = _stars(users @ items.T)
    seen = users.argmax(1)[:, None] == items.argmax(1)
    seen[:, :core] = True
    return np.where(seen, latent + noise * rng.normal(size=(size, size)), np.nan), latent


def hide(table, mechanism="mcar", share=0.2, seed=0):
    """A mask of cells to hide in a numeric table. Under "mar", 30% of the columns stay whole and drive it."""
    rng = np.random.default_rng(seed)
    rows, cols = table.shape
    chance = np.full((rows, cols), share)
    if mechanism == "mar":
        drivers = rng.permutation(cols)[: max(1, round(0.3 * cols))]
        z = np.nan_to_num((table - np.nanmean(table, 0)) / np.nanstd(table, 0))[:, drivers]
        z = z @ rng.normal(size=(len(drivers), cols))
        z *= 1.5 / z.std(0)
        options = [1 / (1 + np.exp(-z - shift)) for shift in np.linspace(-4, 2, 61)]
        chance = min(options, key=lambda p: abs(p.mean() - share * cols / (cols - len(drivers))))
        chance[:, drivers] = 0
    mask = (rng.random((rows, cols)) < chance) & ~np.isnan(table)
    mask[(mask | np.isnan(table)).all(1)] = False
    return mask
