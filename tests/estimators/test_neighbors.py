import numpy as np
import pytest
from helpers import TEXTBOOK, low_rank, reference
from hypothesis import given, settings
from hypothesis import strategies as st

import rankfill as rf


@pytest.mark.parametrize("weighting", ["uniform", "distance"])
def test_matches_scikit_learn(weighting):
    model = rf.NeighborImputer(5, weighting, **TEXTBOOK)
    filled = model.fit_transform(reference("neighbors/input.csv"))
    np.testing.assert_allclose(filled, reference(f"neighbors/expected_{weighting}.csv"), atol=1e-9)
    filled = model.transform(reference("neighbors/new_input.csv"))
    np.testing.assert_allclose(filled, reference(f"neighbors/new_expected_{weighting}.csv"), atol=1e-9)


def by_definition(matrix, i, j, k, weighting, distance):
    """Cell (i, j) from the other rows, with the cell itself left out; NaN if no row will do."""
    squares = np.delete((matrix - matrix[i]) ** 2, j, axis=1)
    shared = np.isfinite(squares).sum(axis=1)
    donors = [d for d in np.flatnonzero(shared * np.isfinite(matrix[:, j])) if d != i]
    gaps = np.nansum(squares[donors], axis=1) / (shared[donors] if distance == "mean" else 1)
    nearest = np.argsort(gaps)[:k]
    weights = gaps[nearest] ** -0.5 if weighting == "distance" else None
    return np.average(matrix[donors, j][nearest], weights=weights) if donors else np.nan


@settings(max_examples=40)
@given(
    st.tuples(st.integers(2, 45), st.integers(2, 25)),
    st.sampled_from([0.2, 0.6, 0.93]),
    st.tuples(st.integers(1, 6), st.sampled_from(["uniform", "distance"]), st.sampled_from(["mean", "sum"])),
    st.sampled_from(["rows", "columns"]),
)
def test_every_cell_follows_the_definition(shape, missing, rule, by):
    matrix, _ = low_rank(*shape, missing=missing)
    turn = np.transpose if by == "columns" else np.asarray
    expected = turn(
        [[by_definition(turn(matrix), i, j, *rule) for j in range(len(row))] for i, row in enumerate(turn(matrix))]
    )
    expected = np.where(np.isnan(expected), np.nanmean(matrix, axis=0), expected)
    np.testing.assert_allclose(rf.NeighborImputer(*rule, by=by, **TEXTBOOK).fit(matrix).estimate(), expected, atol=1e-6)


def test_ties_share_the_last_place():
    matrix = [[0, np.nan], [0, 6], [1, 0], [-1, 2], [1, 4], [9, 100]]
    assert rf.NeighborImputer(2, **TEXTBOOK).fit_transform(matrix)[0, 1] == pytest.approx((6 + 2) / 2)


def test_rows_that_share_nothing_are_not_neighbours():
    matrix = [[1, np.nan, np.nan], [50, 7, np.nan], [np.nan, 1000, 3], [2, np.nan, 4]]
    assert rf.NeighborImputer(3, **TEXTBOOK).fit_transform(matrix)[0].tolist() == [1, 7, 4]


def test_weights_weight_the_mean():
    matrix, weights = [[0, np.nan], [1, 10], [2, 20], [9, 99]], [[1, 1], [1, 3], [1, 1], [1, 1]]
    assert rf.NeighborImputer(2, **TEXTBOOK).fit_transform(matrix, weights=weights)[0, 1] == 12.5
    assert rf.MeanImputer().fit(matrix, weights=weights).means_[1] == pytest.approx(149 / 5)
