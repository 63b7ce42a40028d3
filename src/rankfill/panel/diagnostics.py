"""Tests of the assumptions, on untreated cells whose effects should be zero."""

import numpy as np
import pandas as pd

from rankfill.core.cluster import workers
from rankfill.panel.study import Study

_LEADS = 10
_MARGIN = 0.36  # In residual standard deviations of the two-way fit, after Hartman and Hidalgo (2018).
_COLUMNS = ["test", "periods", "estimate", "se", "statistic", "p_value"]


def diagnose(study: Study, periods: int, margin: float | None) -> pd.DataFrame:
    """The tests that the design allows. `periods` are hidden before each onset, and after each exit."""
    rows: list[tuple] = []
    if study.plan.kind is None:
        return pd.DataFrame(rows, columns=_COLUMNS)
    units, events = study.job.units, study.event_time
    if study.leads is not None and len((leads := study.leads[~np.isnan(study.leads.errors.se)][-_LEADS:]).n):
        if margin is None:
            margin = _MARGIN * (2 * study.fits.problem.two_way.loss / units.weights.sum()) ** 0.5
        errors, largest = leads.errors, np.abs(leads.effect).argmax()
        rows.append(("pre-trend", len(leads.n), np.nan, np.nan, *errors.joint_test(leads.effect)))
        p_value = errors.equivalence_test(leads.effect, margin)
        rows.append(("equivalence", len(leads.n), leads.effect[largest], errors.se[largest], margin, p_value))

    # The nearest event times that occur, as the calendar may have gaps. Units keep most of their history.
    history = np.median(units.seen[units.wanted.any(axis=1)].sum(axis=1))
    before = np.unique(events[(events < 0) & units.seen])[::-1][: min(periods, max(1, int(history // 2)))]
    exits = study.design.part(study.design.grid.since_exit)
    after = np.unique(exits[(exits >= 0) & units.seen])[:periods]
    with workers(study.dask, study.n_jobs) as runner:
        for name, clock, times in [("in-time placebo", events, before), ("carry-over", exits, after)]:
            if (means := study.hold_out(np.isin(clock, times), np.zeros(clock.shape), runner)) is not None:
                effect, se = means.effect[0], means.errors.se[0]
                rows.append(
                    (name, len(times), effect, se, effect / (se or np.nan), means.errors.p_values(means.effect)[0])
                )
    return pd.DataFrame(rows, columns=_COLUMNS)
