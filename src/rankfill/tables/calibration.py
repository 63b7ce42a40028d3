"""Intervals for numbers and probabilities for categories, made to hold on held-out cells."""

from statistics import NormalDist
from typing import Any

import numpy as np

from rankfill.core.encoding import Encoded
from rankfill.estimators.held_out import HeldOut
from rankfill.tables.scores import held_levels

_PRIOR_CELLS = 60  # A column's own multiple is pulled toward the table's, as if by so many cells.
_ROUNDING = 1e-6  # In standard deviations: the half width of a cell that is known exactly.
_POWERS, _FLOORS = np.geomspace(0.25, 4, 13), (0.003, 0.01, 0.03, 0.1, 0.3)


class Intervals:
    """Conformal intervals: a cell's expected miss, times the multiple that covers enough of the hidden cells."""

    def __init__(self, table: Encoded, held: HeldOut, variance: np.ndarray) -> None:
        coded = table.groups[held.cols]
        own = (table.level_counts[coded] == 0) & (variance[held.cols] > 0) & ~np.isnan(held.values)
        self._variance, self._cols, self._company = variance, held.cols[own], held.company[own]
        self._spreads = None if held.spreads is None else held.spreads[own]
        values, truth, places = held.values[own], held.truth[own], table.sources[coded[own]]
        self._misses = np.abs(table.schema.legal(values, places, rounded=False) - truth)
        self._hit = table.schema.legal(values, places) == truth  # An interval always holds the rounded value.

    def half_widths(
        self, cols: np.ndarray, company: np.ndarray, spreads: np.ndarray | None, level: float
    ) -> np.ndarray:
        """For cells with `company` others in their rows, and the method's own standard deviations if it has any."""
        if spreads is None or self._spreads is None:
            held, spreads = self._expected(self._cols, self._company), self._expected(cols, company)
        else:
            held = self._spreads
        own, ratios = self._cols[held > 0], (self._misses * ~self._hit)[held > 0] / held[held > 0]
        ordered, counts = ratios[np.lexsort((ratios, own))], np.bincount(own, minlength=len(self._variance))
        quantiles = np.append(ordered, 0)[np.cumsum(counts) - counts + (level * counts).astype(int)]
        pooled = _covering(ratios, level) or 1.0
        # The quantile of a few cells would fit those very cells, and leave the real holes short.
        trust = np.where(counts * (1 - level) >= 5, counts / (counts + _PRIOR_CELLS), 0)
        multiples = trust * quantiles + (1 - trust) * pooled
        stretch = _covering(ratios / multiples[own], level) if len(ratios) * (1 - level) >= 1 else 1.0
        return stretch * multiples[cols] * spreads + _ROUNDING * np.sqrt(self._variance[cols])

    def _expected(self, cols: np.ndarray, company: np.ndarray) -> np.ndarray:
        """The column's typical miss, rising to its whole spread as the row has fewer cells than is usual."""
        shares, width = self._misses**2 / self._variance[self._cols], len(self._variance)
        usual_share, usual_company = (shares.mean(), self._company.mean()) if len(shares) else (1.0, 1.0)
        share = (np.bincount(self._cols, shares, width) + 8 * usual_share) / (np.bincount(self._cols, None, width) + 8)
        loneliness = (1 - company / usual_company).clip(0) ** 2
        return np.sqrt(self._variance[cols] * (share[cols] + loneliness * (1 - share[cols]).clip(0)))


def _covering(ratios: np.ndarray, level: float) -> float:
    """The conformal quantile. With too few ratios for it: their largest, and at least the normal one."""
    if (place := int(np.ceil(level * (len(ratios) + 1))) - 1) < len(ratios):
        return float(np.partition(ratios, place)[place])
    return float(ratios.max(initial=NormalDist().inv_cdf((1 + level) / 2)))


def top_probabilities(
    table: Encoded, held: HeldOut, j: int, scores: np.ndarray, explained: np.ndarray | None
) -> np.ndarray:
    """The chance that the level of highest score is right, for some cells of category j.

    Chances go as (score + floor) ** power, with the two numbers that make the hidden levels likeliest.
    Where a row has `explained` less of the variance than was usual, the power fades to 1.
    """
    truth, hidden = (held_levels(table, held, j, values) for values in (held.truth, held.values))
    known = ~np.isnan(hidden).any(axis=1)
    truth, hidden = truth[known] > 0.5, hidden[known]

    def chances(scores: np.ndarray, power: Any, floor: float) -> np.ndarray:
        odds = (scores.clip(0, 1) + floor / scores.shape[1]) ** power
        return odds / odds.sum(axis=1, keepdims=True)

    def loss(settings: tuple[float, float]) -> float:
        prior = 2 * np.log(settings[0]) ** 2 + np.log(settings[1] / 0.1) ** 2 / 8
        return prior - np.log(chances(hidden, *settings)[truth]).sum()

    power, floor = min(((power, floor) for power in _POWERS for floor in _FLOORS), key=loss)
    if power > 1 and explained is not None and len(truth):
        usual = 1 - np.square(truth - hidden).mean(axis=0).sum() / max(truth.var(axis=0).sum(), 1e-12)
        power = power ** (explained / max(usual, 0.05)).clip(0, 1)[:, None]
    return chances(scores, power, floor).max(axis=1)
