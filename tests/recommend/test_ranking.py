"""The solvers behind top lists, against plain numpy."""

import numpy as np
import pytest
from helpers import star_ratings
from hypothesis import given, settings
from hypothesis import strategies as st

from rankfill import Observed
from rankfill.core.shards import threads
from rankfill.solvers.implicit import implicit_als
from rankfill.solvers.ranking import Ranker
from rankfill.solvers.spectrum import mask_spectrum


@settings(max_examples=60)
@given(
    st.integers(1, 9), st.integers(1, 300), st.integers(1, 12), st.integers(1, 40), st.booleans(), st.integers(0, 99)
)
def test_top_lists_are_exact(rows, cols, rank, n, with_odds, seed):
    """Small whole numbers make the scores exact, and ties common."""
    rng = np.random.default_rng(seed)
    left, right = rng.integers(-2, 3, (rows, rank)), rng.integers(-2, 3, (cols, rank)) * rng.integers(0, 4, (cols, 1))
    odds = (np.ones((rows, 1)), rng.integers(-2, 3, (cols, 1)) * 1.0) if with_odds else None
    barred, allowed = rng.random((rows, cols)) < 0.3, np.flatnonzero(rng.random(cols) < 0.8)
    scores = 1.0 * left @ right.T
    if with_odds:
        scores = ((scores.clip(0) + 1e-6) / (1 + np.exp(-odds[1].T))).astype(np.float32)
    with threads() as runner:
        ranker = Ranker((1.0 * left, 1.0 * right), odds, allowed)
        lists = ranker.top(np.arange(rows), n, Observed.of(np.where(barred, 1, np.nan)), runner)
    for row in range(rows):
        expected = sorted((j for j in allowed if not barred[row, j]), key=lambda j: (-scores[row, j], j))[:n]
        own = lists.places == row
        assert lists.columns[own].tolist() == expected
        assert lists.ranks[own].tolist() == list(range(1, len(expected) + 1))
        np.testing.assert_allclose(lists.scores[own], scores[row, expected], rtol=1e-6)


@pytest.fixture
def events():
    frame = star_ratings()
    return Observed.from_triples(frame.user, frame.item, np.ones(len(frame)))


def test_spectrum_is_the_normalized_masks(events):
    mask = np.nan_to_num(events.dense())
    expected = np.linalg.svd(mask / mask.sum(axis=1, keepdims=True) ** 0.5 / mask.sum(axis=0) ** 0.25)[1]
    with threads() as runner:
        np.testing.assert_allclose(mask_spectrum(events, 16, 0, runner).values[:4], expected[:4], rtol=1e-3)


def test_implicit_als_solves_the_weighted_problem_on_all_cells(events):
    mask = np.nan_to_num(events.dense())
    with threads() as runner:
        fit = implicit_als(events, 4, 3.0, 200, 0, runner)
        np.testing.assert_allclose(fit.fold_in(events, runner).left, fit.left, atol=1e-2)
    residual = (1 + mask) * (mask - fit.left @ fit.right.T)
    np.testing.assert_allclose(residual.T @ fit.left, 3 * fit.right, atol=1e-2)
