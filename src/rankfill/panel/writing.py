"""A result as text, Markdown, LaTeX and a web page."""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rankfill.core.errors import counted
from rankfill.panel.methods import NAMES, Blend, Method
from rankfill.panel.study import Study
from rankfill.report import markup
from rankfill.report.page import Page, Section

if TYPE_CHECKING:
    from rankfill.panel.result import Effects

_READING = "A small p-value speaks against the model, except for equivalence, whose statistic is the margin."


def _method(method: Method) -> str:
    settings = {"rank": method.rank, "penalty": method.penalty, "persistence": method.persistence or None}
    listed = ", ".join(f"{name} {markup.number(value)}" for name, value in settings.items() if value is not None)
    return method.name + f" ({listed})" * bool(listed)


def headline(fit: "Effects", study: Study) -> list[str]:
    units, estimator, number = study.job.units, study.choice.estimator, markup.number
    if isinstance(estimator, Blend):
        parts = sorted(zip(estimator.shares, map(_method, estimator.methods), strict=True), reverse=True)
        method = "auto, which took " + " + ".join(f"{share:.0%} {name}" for share, name in parts)
    else:
        method = f"{_method(estimator)}, {NAMES[estimator.name]}"
    percent = fit.overall.percent[0]
    lines = [
        f"Mean effect on {study.design.grid.roles.outcome} in the treated cells: {number(fit.att)}"
        + f" ({percent:+.1f}% of the counterfactual)" * bool(np.isfinite(percent))
    ]
    if not math.isnan(fit.se):
        lines.append(
            f"{100 * fit.level:g}% interval: {number(fit.ci[0])} to {number(fit.ci[1])} "
            f"(standard error {number(fit.se)}, p-value {fit.p_value:.2g})"
        )
    treated = counted(int(units.wanted.sum()), "treated cell"), counted(len(study.job.patterns.treated), "unit")
    return [
        *lines,
        f"Method: {method}",
        f"Inference: {study.plan.describe(study.measured)}",
        f"Panel: {' by '.join(map(counted, units.seen.shape, ('unit', 'period')))}, with {' in '.join(treated)}",
    ]


def _sections(fit: "Effects") -> list[tuple[str, pd.DataFrame, str]]:
    """The titles, tables and footnotes that this fit has."""
    sections = [
        ("Covariates", fit.coefficient_table, ""),
        ("Candidates", fit.candidates if len(fit.candidates) > 1 else fit.candidates[:0], ""),
        ("Other ranks and penalties", fit.sensitivity.drop(columns=["share"]), ""),
        ("Tests", fit.tests, _READING),
    ]
    return [(title, table.dropna(axis=1, how="all"), note) for title, table, note in sections if len(table)]


def summary(fit: "Effects", study: Study) -> str:
    blocks = ["\n".join(headline(fit, study))]
    blocks += [f"{title}\n{markup.text(table)}\n{note}".rstrip() for title, table, note in _sections(fit)]
    return "\n\n".join(filter(None, [*blocks, "\n".join(f"Note: {note}" for note in fit.notes)]))


def document(fit: "Effects", study: Study, table: pd.DataFrame | None, form: str) -> str:
    write = markup.latex if form == "latex" else markup.markdown
    if table is not None:
        return write(table)
    about = [f"{line}." for line in headline(fit, study)[-3:]] + [f"Intervals are at {100 * fit.level:g}%.", *fit.notes]
    overall = fit.overall[["effect", "se", "lower", "upper", "p_value", "percent", "n"]]
    sections = [(f"Mean effect on {study.design.grid.roles.outcome}", overall, " ".join(about)), *_sections(fit)]
    return "\n".join(write(table, title, note) for title, table, note in sections)


def page(fit: "Effects", study: Study) -> Page:
    def drawn(name: str, title: str, about: str, table: pd.DataFrame | None = None) -> Section:
        return Section(title, [about], table, (name, partial(fit.plot, name)))

    sections = [
        drawn("counterfactual", "What happened, and what would have", "Means over the treated units."),
        drawn("event_study", "Effects over time", "Those before onset should be near 0."),
        *[drawn("placebos", "Placebos", "Effects found where there was no treatment.")] * bool(len(fit.placebos)),
        *(Section(title, [note] * bool(note), table) for title, table, note in _sections(fit)),
        drawn("treatment", "Who was treated, and when", "Only untreated cells were fitted."),
    ]
    *result, method, inference, panel = headline(fit, study)
    methods = f"A cell's effect is its outcome less its counterfactual. {method}. {inference}."
    return Page("Effect of the treatment", [*result, panel], sections, fit.notes, methods)
