"""Figures of a panel's effects, each drawn from one frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rankfill.report.axes import BLUE, GREY, INK, PALE, RED, SIZE, axes, legend, literal
from rankfill.report.markup import number

_STATES = {"untreated": "#d3e0ee", "treated": "#1f4e86", "left out": "#e6a23c", "missing": "#ffffff"}
_MOST_NAMES = 60


@dataclass(frozen=True)
class Words:
    """The user's names for the axes, and the intervals' level."""

    unit: str
    time: str
    outcome: str
    level: float

    @property
    def interval(self) -> str:
        return f"{100 * self.level:g}% interval"


def _name_periods(ax: Any, places: np.ndarray, periods: Any) -> None:
    names = {place: literal(period) for place, period in zip(places.tolist(), periods, strict=True)}
    most = 56 // (max(map(len, names.values())) + 3) + 1
    stride = next(s for s in (1, 2, 5, 10, *range(20, len(places) + 20, 10)) if len(places) <= s * most)
    ends = ("0", "5") if stride == 5 else ("0",)  # Round years make the best ticks.
    first = next((i for i, name in enumerate(list(names.values())[:stride]) if name.endswith(ends)), 0)
    ax.set_xticks(places[first::stride])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda place, _: names.get(place, "")))


def treatment(states: pd.DataFrame, words: Words, ax: Any = None) -> Figure:
    height, width = states.shape
    named = height <= _MOST_NAMES
    size = (SIZE[0], max(3.0, 1.0 + 0.125 * height) if named else 5.0)
    ax = axes(ax, words.time, "" if named else f"{words.unit} ({height:,}, in order of onset)", size)
    codes = pd.Index(_STATES).get_indexer(states.to_numpy().ravel()).reshape(states.shape)
    colours = ListedColormap(list(_STATES.values()))
    ax.imshow(codes, cmap=colours, vmin=-0.5, vmax=len(_STATES) - 0.5, aspect="auto", interpolation="nearest")
    _name_periods(ax, np.arange(width), states.columns)
    ax.set_yticks(*((range(height), map(literal, states.index)) if named else ([], [])), fontsize=7)
    if named and width <= 2 * _MOST_NAMES:
        ax.hlines(np.arange(height - 1) + 0.5, -0.5, width - 0.5, "white", linewidth=0.5)
        ax.vlines(np.arange(width - 1) + 0.5, -0.5, height - 0.5, "white", linewidth=0.5)
    ax.spines[:].set_visible(False)
    ax.tick_params(axis="y", length=0)
    shown = [state for code, state in enumerate(_STATES) if (codes == code).any()]
    legend(ax, handles=[Patch(fc=_STATES[state], ec=GREY, lw=0.4, label=state.capitalize()) for state in shown])
    return ax.figure


def _event_axes(ax: Any, frame: pd.DataFrame, y: str) -> Any:
    ax = axes(ax, "Periods since onset", y)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.axvline(-0.5, color=GREY, linewidth=0.8, linestyle=":")
    ax.update_datalim([(frame.event_time.min(), 0)], updatey=False)
    return ax


def _counts(ax: Any, frame: pd.DataFrame) -> list[Any]:
    """Bars along the foot for the cells behind each point, unless there are always as many."""
    if frame.n.nunique() == 1:
        return []
    low, high = ax.get_ylim()
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
    foot = 0.16 * (high - low)
    bars = ax.bar(frame.event_time, 0.9 * foot * frame.n / frame.n.max(), 0.7, low - foot, color="#cccccc")
    ax.set(yticks=ticks, ylim=(low - foot, high))
    side = ax.secondary_yaxis("right")
    side.set_yticks([low - foot, low - 0.1 * foot], ["0", f"{frame.n.max():,}"], fontsize=8, color="#555555")
    side.spines["right"].set_bounds(low - foot, low - 0.1 * foot)
    bars.set_label("Cells")
    return [bars]


def counterfactual(paths: pd.DataFrame, words: Words, ax: Any = None) -> Figure:
    ax, x = _event_axes(ax, paths, words.outcome), paths.event_time.to_numpy()
    ax.plot(x, paths.outcome, color=INK, linewidth=1.6, label="Actual")
    ax.plot(x, paths.counterfactual, color=BLUE, linewidth=1.6, linestyle="--", label="Counterfactual")
    if (bounded := np.isfinite(paths.lower)).sum() > 1:
        ax.fill_between(x, paths.lower, paths.upper, color=BLUE, alpha=0.16, linewidth=0, label=words.interval)
    elif bounded.any():
        ax.vlines(x, paths.lower, paths.upper, BLUE, label=words.interval)
    if "time" in paths:
        ax.set_xlabel(literal(words.time))
        _name_periods(ax, x, paths.time)
    _counts(ax, paths)
    legend(ax)
    return ax.figure


def event_study(frame: pd.DataFrame, words: Words, ax: Any = None) -> Figure:
    ax = _event_axes(ax, frame, f"Effect on {words.outcome}" + f" ({words.interval})" * bool(frame.se.notna().any()))
    ax.axhline(0, color=INK, linewidth=0.8)
    before, thin = frame.event_time < 0, min(1.0, (45 / len(frame)) ** 0.5)
    for part, colour, name in [
        (frame[before], GREY, "Before onset (out of sample)"),
        (frame[~before], BLUE, "Treated"),
    ]:
        bounded = part[np.isfinite(part.lower)]
        ax.vlines(bounded.event_time, bounded.lower, bounded.upper, colour, linewidth=1.2 * thin)
        ax.plot(part.event_time, part.effect, "o", color=colour, markersize=4 * thin, label=name if len(part) else None)
    _counts(ax, frame)
    legend(ax)
    return ax.figure


def placebos(frame: pd.DataFrame, att: float, words: Words, ax: Any = None) -> Figure:
    ax = axes(ax, f"Mean effect on {words.outcome}", "Placebos")
    bins = int(np.clip(2.5 * len(frame) ** 0.5, 8, 35))
    ax.hist(frame.effect, bins, color=PALE, edgecolor="white", linewidth=0.4, label="Placebo effects")
    ax.axvline(att, color=RED, linewidth=1.8, label=f"Estimate ({number(att)})".replace("-", "\u2212"))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    legend(ax)
    return ax.figure
