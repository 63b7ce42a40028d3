"""Panels for the tests."""

import runpy

import numpy as np
import pandas as pd
from helpers import DATA, REFERENCE, ROOT

import rankfill as rf

COLUMNS = {"unit": "unit", "time": "time", "outcome": "y", "treated": "treated"}
METHODS = ["auto", "mcnnm", "factor", "regression", "snn", "did", "sc", "sdid"]
_staggered = runpy.run_path(ROOT / "benchmarks/simulate.py")["staggered_panel"]


def fit(panel, **settings):
    return rf.effects(panel, **COLUMNS | settings)


def real(name):
    return pd.read_csv(DATA / name if (DATA / name).exists() else REFERENCE / f"panel/{name}.gz")


def staggered(units=60, periods=30, rank=2, **settings):
    """The true mean effect is 2."""
    return pd.DataFrame(_staggered(units, periods, rank, **settings))


def long(outcome, on, **others):
    units, times = np.indices(outcome.shape)
    columns = {"unit": units, "time": times, "y": outcome, "treated": on.astype(int), **others}
    return pd.DataFrame({name: np.broadcast_to(values, outcome.shape).ravel() for name, values in columns.items()})


def additive(starts=(4, 6), units=8, periods=8, noise=0.0, seed=0):
    """Unit and period effects, and an effect of 3 on the first units from their `starts`."""
    rng = np.random.default_rng(seed)
    on = np.arange(periods) >= np.append(starts, np.full(units - len(starts), periods))[:, None]
    outcome = 20 + rng.normal(size=(units, 1)) + rng.normal(size=periods) + noise * rng.normal(size=on.shape)
    return long(outcome + 3 * on, on)


def matrix(frame, name):
    return frame.pivot(index="unit", columns="time", values=name).to_numpy(float)
