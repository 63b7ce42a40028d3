"""The promises that every method keeps. A method joins by its line in METHODS."""

import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from helpers import low_rank, rmse, sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankfill as rf
from rankfill.estimators.methods import METHODS

MATRIX, FULL = low_rank()
HOLES = np.isnan(MATRIX)
QUICK = {"rank": 1, "penalty": 1.0, "k": 3, "sweeps": 10}


# By default SyntheticNeighbors does not centre, and leaves a cell with no anchors empty.
CLASSES = {**METHODS, "snn": partial(METHODS["snn"], center="columns")}
pytestmark = pytest.mark.filterwarnings("ignore:.*(span checks|no anchors)")


@pytest.fixture(params=CLASSES.values(), ids=CLASSES, scope="module")
def method(request):
    return request.param


def having(method, **wanted):
    """An estimator with those of the settings that it takes."""
    return method(**{name: value for name, value in wanted.items() if name in method().get_params()})


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(actual, float), expected, atol=tolerance, rtol=0)


def test_fills_better_than_means(method):
    error = rmse(method().fit_transform(MATRIX)[HOLES], FULL[HOLES])
    means = rmse(np.broadcast_to(np.nanmean(MATRIX, axis=0), MATRIX.shape)[HOLES], FULL[HOLES])
    assert error == pytest.approx(means) if method is rf.MeanImputer else error < 0.7 * means


# 1. What was there comes back unchanged.


@settings(max_examples=15)
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=6),
        elements=st.sampled_from([np.nan, 0.0, 1.0, -3.5]) | st.integers(-(10**6), 10**6).map(lambda n: n / 7),
        fill=st.nothing(),
    )
)
def test_any_small_matrix(method, matrix):
    matrix[0, 0] = 2.0
    matrix.flags.writeable = False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.RankfillWarning)
        filled = having(method, unidentified="fallback").fit_transform(matrix)
    seen = ~np.isnan(matrix)
    np.testing.assert_array_equal(filled[seen], matrix[seen])
    np.testing.assert_array_equal(np.isfinite(filled), np.broadcast_to(seen.any(axis=0), seen.shape))


def test_pandas_labels_and_types(method):
    frame = pd.DataFrame(MATRIX[:, :5], columns=list("zyxwv"), index=[f"r{i % 50}" for i in range(60)])
    frame = frame.assign(
        y=frame.y.astype("float32"), x=(10 * frame.x).round().astype("Int64"), w=frame.w.astype("Float64")
    )
    frame = frame.assign(big=2**53 + 1 + np.arange(60) * 1001, flag=FULL[:, 5] > 0)
    before = frame.copy(deep=True)
    filled = method().fit_transform(frame)
    pd.testing.assert_frame_equal(frame, before)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame, check_exact=True)


def test_other_containers(method):
    estimator = having(method, **QUICK)
    expected = estimator.fit_transform(MATRIX)
    columns = {f"c{j}": column for j, column in enumerate(MATRIX.T)}
    for table in (pl.DataFrame(columns), pl.DataFrame(columns).fill_nan(None), pa.table(columns)):
        filled = estimator.fit_transform(table)
        assert type(filled) is type(table)
        assert filled.schema == table.schema
        close(pl.DataFrame(filled).to_numpy(), expected, 1e-12)
    masked = np.ma.array(np.nan_to_num(MATRIX, nan=-99), mask=HOLES)
    filled = estimator.fit_transform(masked)
    assert np.ma.isMaskedArray(filled) and not filled.mask.any()
    assert (masked.mask == HOLES).all()
    close(filled, expected, 1e-12)


# 2. Row order and format change nothing.


def test_row_order(method):
    order = np.random.default_rng(1).permutation(len(MATRIX))
    filled, reordered = method().fit_transform(MATRIX)[order], method().fit_transform(MATRIX[order])
    if method is rf.BayesianFactorization:  # Its draws follow the rows' positions.
        assert rmse(reordered, filled) < 2 * rmse(method(random_state=1).fit_transform(MATRIX)[order], filled)
    else:
        close(reordered, filled)


def test_sparse_formats(method):
    estimator = having(method, scale=False)
    expected = estimator.fit_transform(MATRIX)
    for form in ("coo", "csr", "csc", "lil", "dok"):
        close(estimator.fit_transform(sparse(MATRIX).asformat(form)), expected, 1e-12)


def test_new_rows_are_filled_one_by_one(method):
    estimator = method()
    close(estimator.fit_transform(MATRIX[:50]), clone(estimator).fit(MATRIX[:50]).transform(MATRIX[:50]), 1e-12)
    batch = estimator.transform(MATRIX[50:])
    assert np.isfinite(batch).all()
    close(np.vstack([estimator.transform(row[None]) for row in MATRIX[50:]]), batch, 1e-9)


def test_estimate_agrees_with_the_fill(method):
    estimator = method()
    filled, whole = estimator.fit_transform(MATRIX), estimator.estimate()
    close(whole[HOLES], filled[HOLES], 1e-4)
    rows, cols = np.random.default_rng(0).integers(0, MATRIX.shape, (40, 2)).T
    close(estimator.estimate(rows, cols), whole[rows, cols], 1e-9)
    assert estimator.estimate([], []).shape == (0,)


# 3. Rescaling the input rescales the answer.


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("factor", "shift"), [(1e12, 0), (1e-12, 0), (1, 1e9)])
def test_rescaling(method, scale, factor, shift):
    estimator = having(method, scale=scale)
    filled, rescaled = estimator.fit_transform(MATRIX), estimator.fit_transform(MATRIX * factor + shift)
    if method is rf.BayesianFactorization and shift:  # Rounding the input sends the sampler down another path.
        assert rmse(rescaled - shift, filled) < 2 * rmse(
            estimator.set_params(random_state=1).fit_transform(MATRIX), filled
        )
    else:
        close((rescaled - shift) / factor, filled, 1e-4)


# 4. The same seed gives the same answer.


def test_threads_refit_and_save(method, tmp_path):
    matrix, _ = low_rank(3000, 80, 3, missing=0.2)  # Several shards.
    one, three = (having(method, **QUICK, n_jobs=n_jobs).fit(matrix) for n_jobs in (1, 3))
    expected = one.transform(matrix)
    one.save(tmp_path / "model")
    for other in (three, rf.load(tmp_path / "model"), pickle.loads(pickle.dumps(one)), one.fit(matrix)):
        np.testing.assert_array_equal(other.transform(matrix), expected)
        np.testing.assert_array_equal(other.estimate([0, 7], [1, 2]), three.estimate([0, 7], [1, 2]))
        pd.testing.assert_frame_equal(other.search_, three.search_)


def test_concurrent_fits(method):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: method().fit_transform(MATRIX), range(3))
    assert all(np.array_equal(first, other) for other in others)


# 5. Zeros are observations, and duplicates are refused.


def test_stored_zero_and_duplicates(method):
    matrix = np.where(np.abs(MATRIX) < 0.5, 0, MATRIX + 3)
    assert (method().fit_transform(sparse(matrix).tocsr())[matrix == 0] == 0).all()
    with pytest.raises(rf.RankfillError, match="duplicate"):
        method().fit(sp.coo_array(([1.0, 2.0, 3.0], ([0, 1, 1], [0, 1, 1]))))


# 6. Nothing is dropped, invented or swapped silently.


def test_empty_column(method):
    frame = pd.DataFrame(MATRIX, columns=list("abcdefgh")).assign(c=np.nan)
    with pytest.warns(rf.RankfillWarning, match="left empty: 'c'"):
        filled = method().fit_transform(frame)
    assert filled.isna().sum().to_dict() == {**dict.fromkeys("abcdefgh", 0), "c": 60}
    with pytest.warns(rf.RankfillWarning, match="filled with -1"):
        assert (method(empty_columns=-1).fit_transform(frame).c == -1).all()


@pytest.mark.parametrize("center", ["columns", "both", None])
def test_empty_row(method, center):
    matrix = np.vstack([FULL + 10, np.full(8, np.nan)])
    with pytest.warns(rf.RankfillWarning, match="column's mean.*row 60"):
        close(
            having(method, center=center, unidentified="fallback").fit_transform(matrix)[-1], np.nanmean(matrix, axis=0)
        )


@pytest.mark.parametrize("scale", [True, False])
def test_constant_column(method, scale):
    matrix = np.column_stack([MATRIX, np.where(HOLES[:, 0], np.nan, 0.1)])
    assert (having(method, scale=scale).fit_transform(matrix)[:, -1] == 0.1).all()


def test_rank_zero_and_too_high(method):
    if "rank" not in method().get_params():
        pytest.skip("It has no rank.")
    means = np.where(HOLES, np.nanmean(MATRIX, axis=0), MATRIX)
    close(
        having(method, rank=0, biases=False).fit_transform(MATRIX),
        means,
        0.5 if method is rf.BayesianFactorization else 1e-5,
    )  # It has biases.
    with pytest.raises(rf.RankfillError, match=r"rank 9 is above .* 60 x 8"):
        method(rank=9).fit(MATRIX)


def test_not_converging_warns(method):
    if "max_iter" not in method().get_params():
        pytest.skip("It does not iterate.")
    with pytest.warns(rf.RankfillWarning, match="did not converge"):
        assert not having(method, **QUICK, max_iter=2).fit(MATRIX).converged_


def test_cells_of_weight_zero_teach_nothing(method):
    spoilt, weights = np.where(HOLES, 1e3, MATRIX), 1.0 * ~HOLES
    estimator = method()
    np.testing.assert_array_equal(estimator.fit_transform(spoilt, weights=weights), spoilt)
    close(estimator.estimate(), method().fit(MATRIX).estimate())


# 7. Memory follows the observed cells.


def test_memory_on_sparse_input(method):
    rng = np.random.default_rng(0)
    rows, cols = np.divmod(rng.choice(12_000**2, 60_000, replace=False), 12_000)
    matrix = sp.coo_array((rng.normal(size=60_000) + np.sin(rows) * np.sin(cols), (rows, cols)))
    estimator = having(method, **{**QUICK, "penalty": 6.0}, tol=0.05, unidentified="fallback")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.RankfillWarning)
        clone(estimator).fit(sparse(MATRIX))  # Compiling takes memory too.
        tracemalloc.start()
        values = estimator.fit(matrix).estimate(rows[:500], cols[500:1000])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert np.isfinite(values).all()
    assert peak < 12_000**2  # A byte a cell.
    with pytest.raises(rf.RankfillError, match=r"estimate\(rows, cols\)"):
        estimator.transform(matrix)


def test_bad_input(method):
    for matrix, weights, cause in [
        (np.full((3, 2), np.nan), None, "no observed cell"),
        (np.zeros((0, 2)), None, "no observed cell"),
        ([[1, np.inf]], None, "infinity"),
        ([[1, 2]], [[0, 0]], "weight above 0"),
        ([[1, 2]], [[1, -1]], "negative"),
        (pd.DataFrame({"b": ["x"]}), None, "'b'"),
    ]:
        with pytest.raises(rf.RankfillError, match=cause):
            method().fit(matrix, weights=weights)
    with pytest.raises(rf.RankfillError, match="not fitted"):
        method().estimate()
    fitted = having(method, **QUICK).fit(MATRIX)
    with pytest.raises(rf.RankfillError, match="out of range"):
        fitted.estimate([60], [0])
    with pytest.raises(rf.RankfillError, match="3 features"):
        fitted.transform(MATRIX[:, :3])


def test_in_a_pipeline(method):
    target = FULL[:, 0] + FULL[:, 1]
    pipeline = make_pipeline(method(), LinearRegression()).set_output(transform="pandas").fit(MATRIX[:45], target[:45])
    assert pipeline.score(MATRIX[45:], target[45:]) > 0.5
    assert pipeline[0].transform(MATRIX).columns.tolist() == [f"x{j}" for j in range(8)]


@pytest.mark.filterwarnings("ignore::rankfill.RankfillWarning")
@parametrize_with_checks([method() for method in METHODS.values()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
