"""The look that all figures share. They need no display, and leave pyplot alone."""

import io
from typing import Any

from matplotlib.figure import Figure

from rankfill.report.markup import label

INK, BLUE, RED, GREY, PALE = "#222222", "#1f5fa6", "#c2452d", "#808080", "#a9bfd8"
SIZE = (6.5, 4.0)


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, whether or not pyplot is in use."""
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()


def new_figure(size: tuple[float, float] = SIZE) -> Figure:
    return _Figure(size, layout="constrained")


def literal(value: Any, most: int = 200) -> str:
    """matplotlib reads what is between dollar signs as mathematics."""
    text = label(value)
    return (text if len(text) <= most else text[: most - 1] + "\u2026").replace("$", r"\$")


def axes(ax: Any, x: str, y: str, size: tuple[float, float] = SIZE) -> Any:
    ax = new_figure(size).subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=literal(x), ylabel=literal(y))
    return ax


def legend(ax: Any, **more: Any) -> None:
    """Above the axes, where it hides no data."""
    options = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4, "frameon": False, "fontsize": 9}
    ax.legend(borderaxespad=0.2, columnspacing=1.4, **options, **more)


def bars(ax: Any, names: Any, values: Any, x: str, marked: Any = True, form: str = "{:.2f}") -> Any:
    """Level bars from the top down, each with its value. The `marked` ones are dark."""
    ax = axes(ax, x, "", (SIZE[0], 0.9 + 0.27 * len(values)))
    colours = [BLUE if mark else PALE for mark in (marked if marked is not True else [True] * len(values))]
    drawn = ax.barh(range(len(values)), values, 0.65, color=colours)
    ax.bar_label(drawn, fmt=form, padding=3, fontsize=9)
    ax.set_yticks(range(len(values)), [literal(name, 30) for name in names])
    ax.set_ylim(len(values) - 0.4, -0.6)
    ax.margins(x=0.12)
    ax.tick_params(axis="y", length=0)
    return ax
