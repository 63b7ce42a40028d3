from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

ROOT = Path(__file__).parents[1]
DATA = ROOT / "examples/data"
REFERENCE = ROOT / "tests/reference"
TEXTBOOK = {"center": None, "scale": False}


def low_rank(rows=60, cols=8, rank=2, noise=0.1, missing=0.25, seed=0):
    """A matrix with holes, none of its rows or columns empty, and the complete one."""
    rng = np.random.default_rng(seed)
    full = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, cols)) + noise * rng.normal(size=(rows, cols))
    holes = rng.random((rows, cols)) < missing
    along = np.arange(max(rows, cols))
    holes[along % rows, along % cols] = False
    return np.where(holes, np.nan, full), full


def sparse(matrix):
    rows, cols = np.nonzero(~np.isnan(matrix))
    return coo_array((matrix[rows, cols], (rows, cols)), shape=matrix.shape)


def reference(name):
    return pd.read_csv(REFERENCE / name).to_numpy(float)


def rmse(estimate, truth):
    return np.sqrt(np.mean((np.asarray(estimate) - truth) ** 2))
