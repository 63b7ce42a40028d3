"""Hiding cells of a table as the world does: by one of three mechanisms, in one of four patterns."""

import math
from typing import Any

import numpy as np

from rankfill.core.containers import container_of
from rankfill.core.errors import RankfillError
from rankfill.core.settings import check_choice, check_fraction, is_auto, seed_of

MECHANISMS = ("mcar", "mar", "mnar")
SHARES = {"scattered": 0.2, "recommender": 0.6, "panel": 0.2, "sequential": 0.4}  # Each pattern's default.
_STREAM = 1988  # Data that were simulated from the same seed must not share their draws with the mask.
_STRENGTH = 1.5  # Of the selection, in log odds a standard deviation.


def hide(
    table: Any,
    mechanism: str = "mcar",
    pattern: str = "scattered",
    share: float | str = "auto",
    *,
    random_state: Any = 0,
) -> np.ndarray:
    """A mask that is true at the cells to hide, with a column for each numeric column. No row or column is emptied.

    Parameters
    ----------
    mechanism
        What decides: chance ("mcar"), columns that stay whole ("mar"), or the hidden values ("mnar").
    pattern
        "scattered": cell by cell; under "mnar", high values go. "recommender": rows differ in
        activity and columns in popularity; under "mnar", low values go. "panel": some rows lose
        every column from some point on. "sequential": all rows keep the early columns, and then
        each keeps only its own branch of the others.
    share
        About how much of the observed cells to hide. "auto" is 0.2, 0.6, 0.2 and 0.4 for those patterns.

    >>> hide(np.arange(24.0).reshape(4, 6), "mnar", "panel", 0.25).astype(int)[-1].tolist()
    [0, 0, 1, 1, 1, 1]
    """
    check_choice("mechanism", mechanism, MECHANISMS)
    check_choice("pattern", pattern, SHARES)
    share = SHARES[pattern] if is_auto(share) else share
    check_fraction("share", share)
    container, random = container_of(table), np.random.default_rng([seed_of(random_state), _STREAM])
    least = 3 if pattern == "sequential" else 2
    if container.shape[0] < 2 or container.shape[1] < least:
        raise RankfillError(
            f"The {pattern} pattern needs 2 rows and {least} numeric columns, and the table has {container.shape}."
        )
    values = dense_numbers(container)
    seen = ~np.isnan(values)
    simulator = {"panel": _panel, "sequential": _sequential}.get(pattern)
    if simulator is None:
        hidden = _cellwise(_standardized(values), seen, mechanism, pattern == "recommender", float(share), random)
    else:
        hidden = simulator(_standardized(values), mechanism, float(share), random)
    hidden &= seen
    for own, present in (hidden, seen), (hidden.T, seen.T):
        emptied = np.flatnonzero(~(present & ~own).any(axis=1))
        own[emptied, (present[emptied] * (1 + random.random(own[emptied].shape))).argmax(axis=1)] = False
    return hidden


def dense_numbers(container: Any) -> np.ndarray:
    """A container's checked numbers, with NaN in the holes."""
    if container.sparse and math.prod(container.shape) > 25_000_000:
        raise RankfillError(
            f"A sparse matrix of shape {container.shape} is too large to simulate on. Take a part of it."
        )
    return container.observed().dense()


def _standardized(values: np.ndarray) -> np.ndarray:
    """Each column with mean 0 and variance 1, and 0 in the holes."""
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centred = np.nan_to_num(values - np.nansum(values, axis=0) / counts)
    spread = np.sqrt((centred**2).sum(axis=0) / counts)
    return centred / np.where(spread > 0, spread, 1)


def _driven(drivers: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Scores that are random combinations of the drivers."""
    return _standardized(drivers @ random.standard_normal((drivers.shape[1], count)))


def _cellwise(
    values: np.ndarray, seen: np.ndarray, mechanism: str, ratings: bool, share: float, random: np.random.Generator
) -> np.ndarray:
    height, width = values.shape
    odds, open_cells = np.zeros(values.shape), seen.copy()
    if mechanism == "mar":  # The most complete columns drive it, and stay whole.
        count = max(1, round(min(0.3, (1 - share) / 3) * width))
        drivers = np.lexsort([random.random(width), -seen.sum(axis=0)])[:count]
        odds, open_cells[:, drivers] = _STRENGTH * _driven(values[:, drivers], width, random), False
    elif mechanism == "mnar":
        odds = _STRENGTH * (-values if ratings else values)
    if ratings:
        odds = odds + 0.7 * random.standard_normal((height, 1)) + random.standard_normal(width)
    # A cell goes if its odds plus logistic noise are among the highest.
    draws = np.where(open_cells, odds + random.logistic(size=values.shape), -np.inf).ravel()
    count = max(1, min(round(share * seen.sum()), int(0.95 * open_cells.sum())))
    return (draws >= np.partition(draws, -count)[-count]).reshape(values.shape) & open_cells


def _panel(values: np.ndarray, mechanism: str, share: float, random: np.random.Generator) -> np.ndarray:
    height, width = values.shape
    early = max(1, width // 3)
    score = random.logistic(size=height)
    if mechanism != "mcar":
        cause = values[:, :early] if mechanism == "mar" else values[:, early:]
        score += 2 * _STRENGTH * _standardized(cause.mean(axis=1, keepdims=True))[:, 0]
    # The higher the score, the earlier the start. The last start is moved up if the share needs it.
    length = max((width - early + 1) / 2, share * width / 0.9)
    count, last = int(np.clip(round(share * height * width / length), 1, height - 1)), 2 * (width - length) - early
    starts = np.full(height, width)
    starts[np.argsort(-score)[:count]] = np.linspace(early, max(last, early), count).round()
    return np.arange(width) >= starts[:, None]


def _sequential(values: np.ndarray, mechanism: str, share: float, random: np.random.Generator) -> np.ndarray:
    height, width = values.shape
    branches = min(max(3, math.ceil(1.5 / (1 - share))), width - 1)
    early = width - int(np.clip(round(share * width / (1 - 1 / branches)), branches, width - 1))
    branch_of = np.arange(width - early) * branches // (width - early)
    score = random.gumbel(size=(height, branches))
    if mechanism == "mar":
        score += 2 * _STRENGTH * _driven(values[:, :early], branches, random)
    elif mechanism == "mnar":  # Each row tends to take the branch where it does best.
        score += 2 * _STRENGTH * _standardized(values[:, early:] @ np.eye(branches)[branch_of])
    return np.hstack([np.zeros((height, early), bool), score.argmax(axis=1)[:, None] != branch_of])
