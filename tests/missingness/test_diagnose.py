import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import DATA, REFERENCE, low_rank, sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.impute import SimpleImputer

import rankfill as rf

AIR = pd.read_csv(DATA / "airquality.csv")
FULL = low_rank(150, 15, 3, noise=0.5)[1]
SMALL = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=12),
    elements=st.sampled_from([np.nan, np.nan, 0.0, 1.0, -3.5, 1e9]),
    fill=st.nothing(),
)


def holed(*scenario, table=FULL, **settings):
    return np.where(rf.hide(table, *scenario, **settings), np.nan, table)


def test_little_matches_naniar():
    expected = json.loads((REFERENCE / "little/values.json").read_text())
    for name, width in ("all_six_columns", 6), ("first_four_columns", 4):
        test = rf.diagnose(AIR.iloc[:, :width]).little
        assert test.statistic == pytest.approx(expected[name]["statistic_fully_converged_em"], abs=1e-4)
        assert (test.df, test.p_value) == (expected[name]["df"], pytest.approx(expected[name]["p.value"], abs=1e-5))


def test_size_and_power():
    found = [rf.diagnose(low_rank(200, 4, 2, noise=1, missing=0.2, seed=seed)[0]) for seed in range(200)]
    assert 0.02 <= np.mean([one.little.p_value < 0.05 for one in found]) <= 0.085
    assert np.mean([(one.predictors.p_value < 0.05).any() for one in found]) <= 0.085
    assert rf.diagnose(holed("mar", table=FULL[:, :6])).little.p_value < 1e-4


def test_airquality():
    result = rf.diagnose(AIR)
    assert result.columns.missing.tolist() == [37, 7, 0, 0, 0, 0]
    assert result.patterns.rows.tolist() == [111, 35, 5, 2] and result.patterns.missing[1] == ("Ozone",)
    assert (result.shape, result.connected, result.mcar_refuted) == ("scattered", True, True)
    assert result.predictors.loc[0, ["column", "predictor"]].tolist() == ["Ozone", "Month"]
    assert rf.diagnose(pl.from_pandas(AIR)).summary() == result.summary()


def test_text_columns_have_holes_and_predict_them():
    random = np.random.default_rng(0)
    site, age = random.choice(["a", "b", "c"], 400), random.normal(size=400)
    table = pd.DataFrame({"site": site, "age": age, "pay": random.normal(size=400), "job": "x", "id": range(400)})
    table.loc[random.random(400) < 0.1 + 0.5 * (site == "b"), "pay"] = np.nan
    table.loc[random.logistic(size=400) < age - 1, "job"] = None
    found = rf.diagnose(table).predictors.query("p_value < 0.05").set_index("column")
    assert found.predictor.to_dict() == {"pay": "site", "job": "age"} and found.holes_where["job"] == "it is high"


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
def test_shapes(mechanism):
    shapes = {"scattered": "scattered", "recommender": "scattered", "panel": "staggered", "sequential": "sequential"}
    for pattern, shape in shapes.items():
        matrix = holed(mechanism, pattern)
        assert rf.diagnose(matrix).shape == rf.diagnose(sparse(matrix[:, ::-1])).shape == shape


def test_stray_holes_do_not_spoil_a_shape():
    block = FULL.copy()
    block[:50, 8:] = np.nan
    for matrix, shape in (
        (block, "block"),
        (holed("mar", "panel"), "staggered"),
        (holed("mar", "sequential"), "sequential"),
    ):
        assert rf.diagnose(holed(table=matrix, share=0.005)).shape == shape


def test_parts_and_empty_lines():
    matrix = np.full((5, 5), np.nan)
    matrix[:2, :2], matrix[2:4, 2:4] = 1, 0
    result = rf.diagnose(matrix)
    assert result.rows.part.tolist() == result.columns.part.tolist() == [0, 0, 1, 1, -1]
    assert not result.connected and "2 parts" in result.summary() and "1 empty row" in result.summary()


def test_ratings_that_follow_popularity():
    quality = np.random.default_rng(0).normal(size=60)
    ratings = quality + np.random.default_rng(1).normal(size=(80, 60))
    seen = np.random.default_rng(2).logistic(size=ratings.shape) < quality - 2
    assert "columns with more cells have higher" in " ".join(
        rf.diagnose(sparse(np.where(seen, ratings, np.nan))).advice
    )


@settings(max_examples=40)
@given(SMALL)
def test_any_table_gets_advice_that_leaves_mnar_open(matrix):
    matrix[0, 0] = 2
    result = rf.diagnose(matrix)
    assert result.missing == np.isnan(matrix).sum() == result.patterns.rows @ result.patterns.holes
    assert ("No test can rule out" in result.summary()) == bool(result.missing)
    assert json.loads(result.to_json())["shape"] == result.shape


@pytest.mark.parametrize("pattern", ["scattered", "recommender", "panel", "sequential"])
def test_simulators(pattern):
    level = np.random.default_rng(0).normal(size=(600, 1)) + np.random.default_rng(1).normal(size=(600, 24))
    gaps = {}
    for mechanism in "mcar", "mar", "mnar":
        hidden = rf.hide(level, mechanism, pattern, 0.3)
        assert hidden.mean() == pytest.approx(0.3, abs=0.03)
        gaps[mechanism] = abs(level[hidden].mean() - level[~hidden].mean())
    assert gaps["mcar"] < 0.12 and gaps["mnar"] > 0.2
    # Under MAR, the values that are hidden have no say.
    hidden = rf.hide(level, "mar", pattern)
    np.testing.assert_array_equal(rf.hide(np.where(hidden, 9.0, level), "mar", pattern), hidden)


@settings(max_examples=40)
@given(SMALL, st.sampled_from(["mcar", "mar", "mnar"]), st.integers(0, 3), st.floats(0.01, 0.99))
def test_simulators_hide_observed_cells_and_empty_nothing(matrix, mechanism, pattern, share):
    matrix = np.pad(matrix, (1, 1), constant_values=1)
    seen = ~np.isnan(matrix)
    hidden = rf.hide(matrix, mechanism, ["scattered", "recommender", "panel", "sequential"][pattern], share)
    assert not (hidden & ~seen).any() and (seen & ~hidden).any(0).all() and (seen & ~hidden).any(1).all()


def test_compare():
    table = FULL[:80, :9]
    methods = {"mean": "mean", "theirs": SimpleImputer(), "weighted": "weighted", "wrong": rf.ALS(rank=99)}
    result = rf.compare(table, methods, ["mar", "panel/mcar"], repeats=2, random_state=3)
    assert result.scores.method[result.scores["rank"] == 1].tolist() == ["weighted", "weighted"]
    assert any(note.startswith("wrong failed") for note in result.notes)
    hidden = rf.hide(table, "mar", random_state=3)
    misses = ((np.nanmean(np.where(hidden, np.nan, table), axis=0) - table) / table.std(axis=0))[hidden]
    np.testing.assert_allclose(
        result.trials.loc[:1, ["error", "bias"]], [[np.mean(misses**2) ** 0.5, misses.mean()]] * 2
    )
    with pytest.raises(rf.RankfillError, match="nothing to compare"):
        rf.compare(table[:, :1])
    with pytest.raises(rf.RankfillError, match="Did you mean 'panel'"):
        rf.compare(table, scenarios="panels")
