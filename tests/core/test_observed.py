import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from helpers import low_rank, sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rankfill import Observed, RankfillError
from rankfill.missingness.holdout import hold_out

matrices = arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([np.nan, 0.0, 1.5, -2.0]))


@given(matrices, st.randoms())
def test_every_container_gives_the_same_cells(matrix, random):
    columns = {f"c{j}": column for j, column in enumerate(matrix.T)}
    entries = sparse(matrix)
    order = random.sample(range(entries.nnz), entries.nnz)
    triples = Observed.from_triples(entries.row[order], entries.col[order], entries.data[order], matrix.shape)
    forms = [
        matrix,
        np.asfortranarray(matrix, np.float32),
        np.ma.array(np.nan_to_num(matrix, nan=np.inf), mask=np.isnan(matrix)),
        pd.DataFrame(columns).astype("Float64"),
        pl.DataFrame(columns),
        pl.DataFrame(columns).fill_nan(None),
        pa.table(columns),
        entries,
        entries.tocsr(),
        sp.csc_matrix(entries),
        triples,
    ]
    for form in forms:
        np.testing.assert_array_equal(Observed.of(form).dense(), matrix)
    np.testing.assert_array_equal(triples.transposed().dense(), matrix.T)


def test_weights_follow_their_cells():
    observed = Observed.from_triples([1, 0, 0], [0, 1, 0], [7.0, 8.0, 9.0], weights=[1, 2, 3])
    assert (observed.values.tolist(), observed.weights.tolist()) == ([9, 8, 7], [3, 2, 1])
    entries = sp.csc_array(([9.0, 7.0, 8.0], [0, 1, 0], [0, 2, 3]))
    grid = np.array([[3, 2], [1, np.nan]])
    for weights in ([3, 1, 2], grid, sparse(grid), pd.DataFrame(grid)):
        assert Observed.of(entries, weights).weights.tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Observed.of([[1, np.inf]]), "infinity at row 0, column 1"),
        (lambda: Observed.of(pd.DataFrame({"a": [1, -np.inf]})), "infinity at row 1, column 'a'"),
        (lambda: Observed.of([[1e200]]), "beyond the limit"),
        (lambda: Observed.of([1, 2]), "two dimensions"),
        (lambda: Observed.of([[1, 2], [3]]), "differ in length"),
        (lambda: Observed.of([["a"]]), "must be numbers"),
        (lambda: Observed.of([[1, 2]], [[1, -1]]), "column 1 is negative"),
        (lambda: Observed.of([[1, 2]], [[1, np.nan]]), "column 1 is missing"),
        (lambda: Observed.of([[1, 2]], [[1, 1, 1]]), "weights have shape"),
        (lambda: Observed.of(sp.coo_array(([1, 2], ([0, 0], [1, 1])))), "duplicate entry for row 0, column 1"),
        (lambda: Observed.of(sp.csr_array(([1], [5], [0, 1]), shape=(1, 2))), "index 5 is out of range"),
        (lambda: Observed.from_triples([-1], [0], [1]), "index -1 is out of range"),
        (lambda: Observed.from_triples([0.5], [0], [1]), "whole numbers"),
        (lambda: Observed.from_triples([0, 1], [0, 0], [1]), "values have shape"),
        (lambda: Observed.of(pl.DataFrame({"a": [1]}).lazy()), "collect"),
    ],
)
def test_bad_input_names_the_cause(build, cause):
    with pytest.raises(RankfillError, match=cause):
        build()


@given(matrices, st.integers(0, 9))
def test_folds_are_disjoint_and_empty_no_row_or_column(matrix, seed):
    hidden = np.zeros(matrix.shape, int)
    for fold in hold_out(Observed.of(matrix), seed) if not np.isnan(matrix).all() else []:
        train = fold.train.dense()
        for axis in (0, 1):
            np.testing.assert_array_equal(np.isnan(train).all(axis), np.isnan(matrix).all(axis))
        assert np.isnan(train[fold.rows, fold.cols]).all()
        train[fold.rows, fold.cols] = fold.values
        np.testing.assert_array_equal(train, matrix)
        hidden[fold.rows, fold.cols] += 1
    assert hidden.max() <= 1


def test_folds_ignore_row_order_and_units():
    matrix, _ = low_rank()
    order = np.random.default_rng(0).permutation(len(matrix))
    one, other = (hold_out(Observed.of(m), 3)[0] for m in (matrix, matrix[order] * np.arange(1, 9) + 5))
    assert set(zip(one.rows, one.cols, strict=True)) == set(zip(order[other.rows], other.cols, strict=True))
