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


def star_ratings(users=300, items=120, seed=0):
    """Ratings of 1 to 5 by users who mostly keep to their own genre, with a fifth marked `test`."""
    rng = np.random.default_rng(seed)
    genres = rng.integers(4, size=(users, 1)) == np.arange(items) % 4
    user, item = np.nonzero(rng.random((users, items)) < np.where(genres, 0.6, 0.06))
    latent = 0.5 * rng.normal(size=(users, 3)) @ rng.normal(size=(3, items)) + 0.4 * rng.normal(size=items)
    rating = np.rint(3.3 + latent[user, item] + 0.5 * rng.normal(size=len(user))).clip(1, 5)
    return pd.DataFrame({"user": user, "item": item, "rating": rating, "test": rng.random(len(user)) < 0.2})
