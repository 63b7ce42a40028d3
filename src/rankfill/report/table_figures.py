"""Figures of tables: their holes, their fills and the errors of methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from rankfill.report.axes import BLUE, GREY, INK, PALE, RED, SIZE, axes, bars, legend, literal, new_figure
from rankfill.report.markup import number

_MOST_NAMES, _MOST_PANELS, _MOST_LEVELS, _MOST_POINTS = 45, 9, 6, 4000
_PLAIN = FuncFormatter(lambda value, _: number(value))


def holes(shares: np.ndarray, names: Sequence[Any], rows: int, side: str, ax: Any = None) -> Figure:
    """`shares` is how much is missing in each band of rows and of columns."""
    ax = axes(ax, "", side)
    colours = LinearSegmentedColormap.from_list("", ["#e8eef5", "#12355e"])
    extent = (-0.5, len(names) - 0.5, rows, 0)
    image = ax.imshow(shares, cmap=colours, vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
    step = 1 if len(names) <= _MOST_NAMES else -(-len(names) // 15)
    labels = [literal(name, 20) for name in names[::step]]
    turn = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if sum(map(len, labels)) > 45 else {}
    ax.set_xticks(range(0, len(names), step), labels, fontsize=9 if len(labels) < 25 else 7, **turn)
    if step == 1:
        ax.vlines(np.arange(len(names) - 1) + 0.5, 0, rows, "white", linewidth=1)
    ax.yaxis.set(major_locator=MaxNLocator(6, integer=True), major_formatter=_PLAIN)
    ax.spines[:].set_visible(False)
    if ((shares > 0) & (shares < 1)).any():
        ax.figure.colorbar(image, ax=ax, label="Missing", format=PercentFormatter(1), aspect=30).outline.set_visible(
            False
        )
    return ax.figure


def fills(columns: list[tuple[Any, pd.Series, np.ndarray, bool]], ax: Any = None) -> Figure:
    """For each name, its values, which of them were filled, and whether they are levels. Given axes get the first."""
    columns = columns[: _MOST_PANELS if ax is None else 1]
    wide = min(3, len(columns))
    tall = -(-len(columns) // wide)
    figure = new_figure((SIZE[0] * max(wide, 2) / 3 + 0.8, 0.4 + 1.9 * tall)) if ax is None else ax.figure
    for place, (name, values, filled, levels) in enumerate(columns, start=1):
        own = axes(ax or figure.add_subplot(tall, wide, place), "", "")
        groups = {"Observed": (values[~filled].dropna(), PALE), "Filled": (values[filled], RED)}
        if levels:
            common = values.value_counts().index[:_MOST_LEVELS]
            for shift, (kind, (part, colour)) in zip((-0.2, 0.2), groups.items(), strict=True):
                shares = part.value_counts(normalize=True).reindex(common, fill_value=0)
                own.bar(np.arange(len(common)) + shift, shares, 0.4, color=colour, label=kind)
            own.set_xticks(range(len(common)), [literal(v, 10) for v in common], rotation=30 * (len(common) > 3))
        else:
            edges = _edges(values.dropna().to_numpy(float))
            for kind, (part, colour) in groups.items():
                if kind == "Filled" and len(part) < 15:  # Too few for a histogram.
                    marks = {"color": colour, "label": kind, "transform": own.get_xaxis_transform()}
                    own.vlines(part.to_numpy(float), 0, 0.3, **marks)
                    continue
                style = {"histtype": "step", "linewidth": 1.4} if kind == "Filled" else {}
                own.hist(part.to_numpy(float), edges, density=True, color=colour, label=kind, **style)
            own.xaxis.set_major_locator(MaxNLocator(4, integer=bool((edges % 1 == 0.5).all())))
        own.set_title(f"{literal(name, 22)} ({filled.sum():,})", fontsize=10)
        own.set_yticks([])
        own.tick_params(labelsize=8)
        own.spines["left"].set_visible(False)
    corner: Any = "outside upper left" if ax is None else "upper left"
    figure.legend(*own.get_legend_handles_labels(), loc=corner, ncols=2, frameon=False, fontsize=9)
    return figure


def _edges(values: np.ndarray) -> np.ndarray:
    if (values % 1 == 0).all() and np.ptp(values) <= 25:
        return np.arange(values.min() - 0.5, values.max() + 1)
    return np.histogram_bin_edges(values, 20)


def errors(scores: pd.DataFrame, ax: Any = None) -> Figure:
    ratios = scores.error / scores.mean_error
    ax = bars(ax, scores.column, ratios, "Held-out error, as a share of mean filling's", scores.better)
    ax.axvline(1, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
    ax.set_xlim(0, 1.12 * max(1, ratios.max()))
    return ax.figure


def tuning(search: pd.DataFrame, ax: Any = None) -> Figure:
    """Each method's least error or, for one method, its error along the setting that was searched."""
    if "method" in search:
        best = search.groupby("method").error.min().dropna().sort_values()
        return bars(ax, best.index, best, "Held-out error", [True] + [False] * (len(best) - 1), "{:.3f}").figure
    setting = next(name for name in search if search[name].nunique() > 1)
    best, chosen = search.groupby(setting).error.min(), search[search.chosen]
    ax = axes(ax, setting.capitalize(), "Held-out error", (SIZE[0], 3))
    ax.plot(best.index, best, "o-", color=BLUE, markersize=4, label="Tried")
    ax.plot(chosen[setting], chosen.error, "o", color=RED, markersize=8, label="Chosen")
    if best.index.min() > 0:
        ax.set_xscale("log")
        few = best.index.max() < 300 * best.index.min()
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5) if few else (1,)), major_formatter=_PLAIN)
        ax.xaxis.set_minor_formatter(NullFormatter())
    legend(ax)
    return ax.figure


def components(numbers: np.ndarray, filled: np.ndarray, ax: Any = None) -> Figure:
    """The rows on the first two principal components of the standardized columns, none of which is constant."""
    from scipy.sparse.linalg import svds

    rows = np.random.default_rng(0).permutation(len(numbers))[:_MOST_POINTS]
    standard = (numbers[rows] - numbers.mean(axis=0)) / numbers.std(axis=0)
    u, s, _ = svds(standard, 2, v0=np.linspace(1, 2, min(standard.shape)))
    scores, shares = (u * s)[:, np.argsort(-s)], np.sort(s)[::-1] ** 2 / np.square(standard).sum()
    first, second = (f"Component {k + 1} ({share:.0%} of the variance)" for k, share in enumerate(shares))
    ax = axes(ax, first, second)
    size = float(np.clip(6000 / len(rows), 4, 22))
    for part, colour, name in (~filled[rows], PALE, "Complete rows"), (filled[rows], RED, "Rows with fills"):
        if part.any():
            ax.scatter(*scores[part].T, size, colour, linewidths=0, alpha=0.8, label=name, rasterized=len(rows) > 1000)
    legend(ax)
    return ax.figure


def comparison(errors: pd.DataFrame, ax: Any = None) -> Figure:
    """Methods by scenarios, shaded by how far each is from the scenario's best."""
    ax = axes(ax, "", "", (SIZE[0], 0.8 + 0.4 * len(errors)))
    excess = (errors / errors.min().clip(lower=1e-12) - 1).to_numpy()
    colours = LinearSegmentedColormap.from_list("", [PALE, "#ffffff"])
    ax.imshow(excess, cmap=colours, vmin=0, vmax=0.1, aspect="auto")
    for (i, j), error in np.ndenumerate(errors.to_numpy()):
        text = "" if np.isnan(error) else f"{error:.3f}"
        ax.text(j, i, text, ha="center", va="center", color=INK, weight="bold" if excess[i, j] <= 0 else "normal")
    ax.set_xticks(range(errors.shape[1]), map(literal, errors.columns), fontsize=9, rotation=30 * (errors.shape[1] > 6))
    ax.set_yticks(range(len(errors)), [literal(name, 30) for name in errors.index])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return ax.figure
