"""Frames as plain text, Markdown and LaTeX. Users' text stays text."""

import re
from typing import Any

import numpy as np
import pandas as pd

_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, a bracket or a star would be read as its argument.
    "*": "{*}",
}


def number(value: Any) -> str:
    """Four significant digits, and every digit before the point."""
    if pd.isna(value):
        return ""
    if isinstance(value, int | np.integer) or 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def label(value: Any) -> str:
    """A unit or a period, on one line."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        value = value.date()
    return " ".join(str(int(value) if isinstance(value, float) and value.is_integer() else value).split())


def cells(frame: pd.DataFrame) -> tuple[list[list[str]], list[bool]]:
    """The header and rows as strings, and which columns are quantities."""
    numeric = [
        kind.kind in "iuf" and name not in ("unit", "time", "cohort", "label") for name, kind in frame.dtypes.items()
    ]
    columns = [
        [str(name).replace("_", " "), *map(number if quantity else label, values.astype(object))]
        for (name, values), quantity in zip(frame.items(), numeric, strict=True)
    ]
    return [list(row) for row in zip(*columns, strict=True)], numeric


def text(frame: pd.DataFrame) -> str:
    rows, numeric = cells(frame)
    forms = [f"{'>' if right else '<'}{max(len(row[j]) for row in rows)}" for j, right in enumerate(numeric)]
    return "\n".join("  ".join(["", *map(format, row, forms)]).rstrip() for row in rows)


def markdown(frame: pd.DataFrame, title: str = "", note: str = "") -> str:
    def escape(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|#&~$]", r"\\\g<0>", label(words))

    (header, *rows), numeric = cells(frame)
    rule = ["---:" if right else "---" for right in numeric]
    table = "\n".join(f"| {' | '.join(map(escape, row))} |" for row in (header, rule, *rows))
    return "\n\n".join(filter(None, [title and f"### {escape(title)}", table, escape(note)])) + "\n"


def latex(frame: pd.DataFrame, title: str = "", note: str = "") -> str:
    """A tabular for the booktabs package; with a `title`, inside a table."""

    def escape(words: str) -> str:
        return "".join(_LATEX.get(mark, mark) for mark in label(words))

    def quantity(digits: str) -> str:
        digits = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", digits.replace(",", "{,}").replace("inf", r"\infty"))
        return digits and f"${digits}$"

    (header, *rows), numeric = cells(frame)
    body = [
        [quantity(cell) if right else escape(cell) for cell, right in zip(row, numeric, strict=True)] for row in rows
    ]
    first, *rest = (" & ".join(row) + r" \\" for row in (map(escape, header), *body))
    sides = "".join("r" if right else "l" for right in numeric)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", first, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}"]
    if title:
        footnote = [rf"\par\smallskip{{\footnotesize {escape(note)}\par}}"] * bool(note)
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape(title)}}}",
            *lines,
            *footnote,
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"
