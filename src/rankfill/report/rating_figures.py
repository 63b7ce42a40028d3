"""Figures of a recommender."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rankfill.report.axes import BLUE, GREY, SIZE, axes, bars, legend


def scores(values: pd.Series, name: str, ax: Any = None) -> Figure:
    """The model comes first, and then the baselines that have this score."""
    values = values.dropna()
    return bars(ax, values.index, values, name, [True] + [False] * (len(values) - 1), "{:.3f}").figure


def reach(rated: np.ndarray, listed: np.ndarray, ax: Any = None) -> Figure:
    """How far down the catalogue the lists go, given each item's ratings and places on lists."""
    order = np.argsort(-rated, kind="stable")
    ax, picks = (
        axes(ax, "Items, from the most popular", "Running share", (SIZE[0], 3.2)),
        np.linspace(0, len(order), 400),
    )
    for counts, colour, name in (listed, BLUE, "Places on the lists"), (rated, GREY, "Ratings"):
        shares = np.append(0, counts[order].cumsum()) / max(counts.sum(), 1)
        ax.plot(picks / len(order), np.interp(picks, np.arange(len(shares)), shares), color=colour, label=name)
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    for side in ax.xaxis, ax.yaxis:
        side.set_major_formatter(PercentFormatter(1))
    legend(ax)
    return ax.figure
