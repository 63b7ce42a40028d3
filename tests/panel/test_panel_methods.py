"""Each method against an independent answer, and the promises that all of them keep."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE
from hypothesis import given
from hypothesis import strategies as st
from panels import METHODS, additive, fit, long, matrix, real, staggered
from scipy.optimize import minimize

import rankfill as rf
from rankfill.solvers.identification import identified, linked_periods
from rankfill.solvers.synthetic_control import simplex_weights

CASES = list(pd.read_csv(REFERENCE / "panel/fect.csv").fillna({"covariates": "", "coefficients": ""}).itertuples())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.Index}-{case.data}-{case.method}")
def test_matches_fect(case):
    settings = {"mcnnm": {"penalty": case.penalty}, "factor": {"rank": int(np.nan_to_num(case.rank))}}
    result = fit(
        real(case.data),
        method=case.method,
        covariates=case.covariates.split(),
        min_untreated=case.min_untreated,
        inference=None,
        **settings.get(case.method, {}),
    )
    assert result.att == pytest.approx(case.att, rel=1e-5)
    assert list(result.coefficients.values()) == pytest.approx(np.array(case.coefficients.split(), float), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "penalty", "covariates"),
    [("castle_penalty0.8", 0.8, []), ("turnout_penalty40_covariates", 40, ["policy_mail_in", "policy_motor"])],
)
def test_matches_fect_cell_by_cell(name, penalty, covariates):
    cells = fit(real(name.split("_")[0] + ".csv"), method="mcnnm", penalty=penalty, covariates=covariates).cells
    both = cells.merge(pd.read_csv(REFERENCE / f"panel/counterfactual_{name}.csv"))
    assert len(both) == len(cells)
    np.testing.assert_allclose(both.counterfactual, both.y0_hat, atol=1e-4)


@pytest.mark.parametrize(("shape", "penalty"), [((12, 45), 3), ((90, 40), 25), ((90, 40), 4), ((40, 70), 6)])
def test_weighted_mcnnm_meets_its_optimality_conditions(shape, penalty):
    rng = np.random.default_rng(1)
    panel = staggered(*shape, seed=1).assign(
        w=lambda f: rng.uniform(0.3, 3, len(f)), x=lambda f: rng.normal(size=len(f))
    )
    result = fit(panel, method="mcnnm", penalty=penalty, weights="w", covariates="x", inference=None)
    weights, x = matrix(panel, "w") * (matrix(panel, "treated") == 0), matrix(panel, "x")
    residuals = weights / weights[weights > 0].mean() * matrix(result.cells, "effect")
    low_rank = matrix(result.cells, "counterfactual") - result.coefficients["x"] * x
    low_rank += low_rank.mean() - low_rank.mean(axis=0) - low_rank.mean(axis=1, keepdims=True)
    assert np.abs([*residuals.sum(axis=0), *residuals.sum(axis=1), np.vdot(residuals, x)]).max() < 1e-4
    assert np.linalg.norm(residuals, 2) == pytest.approx(penalty, rel=1e-5)
    assert np.vdot(residuals, low_rank) == pytest.approx(penalty * np.linalg.norm(low_rank, "nuc"), rel=1e-5)


@given(st.integers(0, 10_000))
def test_did_is_weighted_least_squares_on_dummies(seed):
    rng = np.random.default_rng(seed)
    units, periods = rng.integers(4, 9, 2)
    on = rng.random((units, periods)) < 0.3
    on[0], on[:, 0], on[1, 1] = False, False, True
    panel = long(rng.normal(size=on.shape), on, x=rng.normal(size=on.shape), w=rng.uniform(0.1, 5, on.shape))
    design = np.column_stack([np.eye(units)[panel.unit], np.eye(periods)[panel.time], panel.x])
    root = np.sqrt(panel.w * (1 - panel.treated)).to_numpy()
    expected = panel.y - design @ np.linalg.lstsq(design * root[:, None], panel.y * root)[0]
    result = fit(panel, method="did", covariates=["x"], weights="w", inference=None)
    assert result.att == pytest.approx(np.average(expected, weights=panel.w * panel.treated), abs=1e-8)


@given(st.integers(0, 10_000), st.sampled_from([1e-6, 0.05, 2.0]), st.booleans())
def test_simplex_weights_are_optimal(seed, zeta, intercept):
    rng = np.random.default_rng(seed)
    columns, target = rng.normal(size=(rows := rng.integers(2, 30), rng.integers(1, 120))), rng.normal(size=rows)
    weights = simplex_weights(columns, target, zeta, intercept=intercept)
    misses = columns @ weights - target
    gradient = columns.T @ (misses - intercept * misses.mean()) + zeta**2 * rows * weights
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert gradient @ weights - gradient.min() < 1e-7


@pytest.mark.parametrize("method", ["sc", "sdid"])
def test_synthetic_methods_follow_the_paper_cohort_by_cohort(method):
    def simplex(columns, target, zeta):
        def loss(w):
            misses = columns @ w - target
            return np.sum((misses - (method == "sdid") * misses.mean()) ** 2) + zeta**2 * len(target) * w @ w

        count, one = columns.shape[1], {"type": "eq", "fun": lambda w: w.sum() - 1}
        return minimize(loss, np.full(count, 1 / count), bounds=[(0, 1)] * count, constraints=one, tol=1e-14).x

    panel = additive((7, 7, 9), units=15, periods=12, noise=1.0)
    y, total = matrix(panel, "y"), 0
    for rows, start in ([0, 1], 7), ([2], 9):
        cells, own, donors = len(rows) * (12 - start), y[rows].mean(axis=0), y[3:]
        zeta = cells**0.25 * np.diff(donors[:, :start]).std(ddof=1) * (method == "sdid")
        gaps = own - simplex(donors[:, :start].T, own[:start], zeta) @ donors
        before = gaps[:start] @ simplex(donors[:, :start], donors[:, start:].mean(axis=1), 0)
        total += cells * (gaps[start:].mean() - (method == "sdid") * before)
    result = fit(panel, method=method, inference=None)
    assert result.att == pytest.approx(total / 13, abs=1e-5)
    np.testing.assert_allclose(result.synthetic_weights.groupby(["cohort", "kind"]).weight.sum(), 1)


def test_snn_is_principal_component_regression_and_refuses_a_unit_outside_the_span():
    rng = np.random.default_rng(0)
    y, on = rng.normal(size=(14, 2)) @ rng.normal(size=(2, 12)), np.zeros((14, 12), bool)
    y[1], on[:2, 9:] = rng.normal(size=12), True
    result = fit(long(y + 3 * on, on), method="snn", rank=2, inference=None)
    effects = matrix(result.cells, "effect")[:2, 9:]
    assert np.isnan(effects[1]).all()
    assert "not identified" in result.notes[0]


@pytest.mark.parametrize(("method", "close"), [("factor", 1e-5), ("auto", 1e-3), ("regression", 0.02), ("snn", 1e-6)])
def test_recovers_a_noiseless_factor_model(method, close):
    rng = np.random.default_rng(0)
    on = np.arange(20) >= np.append([12, 14, 16], np.full(37, 20))[:, None]
    y = rng.normal(size=(40, 1)) + rng.normal(size=20) + rng.normal(size=(40, 2)) @ rng.normal(size=(2, 20))
    assert fit(long(y + 3 * on, on), method=method).att == pytest.approx(3, abs=close)


def test_regression_carries_persistent_shocks_forward_and_the_default_follows():
    rng = np.random.default_rng(0)
    on = np.arange(25) >= np.append(np.full(15, 20), np.full(45, 25))[:, None]
    panel = long(rng.normal(size=on.shape).cumsum(axis=1), on)
    cells = {method: fit(panel, method=method, inference=None).cells for method in ("did", "regression", "auto")}
    errors = {method: frame.effect[frame.treated].pow(2).mean() for method, frame in cells.items()}
    assert max(errors["regression"], errors["auto"]) < 0.7 * errors["did"]


def test_the_default_shows_its_candidates():
    result = fit(staggered(seed=3), inference=None)
    table = result.candidates.set_index("method")
    assert list(table.index) == ["did", "regression", "mcnnm", "factor"]
    assert table.share @ table.att == pytest.approx(result.att)
    assert table.att["did"] == pytest.approx(fit(staggered(seed=3), method="did").att)
    assert (result.rank, table.placebo_error.idxmax()) == (2, "did")
    assert result.sensitivity.groupby("method").size().min() >= 3


@pytest.mark.parametrize("method", METHODS)
def test_promises(method):
    panel = staggered(24, 14, rank=1, treated=3, seed=2)
    original, first = panel.copy(), fit(panel, method=method, draws=20, n_jobs=1)
    pd.testing.assert_frame_equal(panel, original)
    shuffled = fit(panel.sample(frac=1, random_state=0), method=method, draws=20, n_jobs=3)
    assert (shuffled.att, shuffled.ci) == (first.att, first.ci)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(shuffled)).cells, first.cells)
    scaled = fit(panel.assign(y=1e-9 * panel.y), method=method, draws=20)
    assert (scaled.att, scaled.se) == pytest.approx((1e-9 * first.att, 1e-9 * first.se), rel=1e-3, abs=0)
    # Treated outcomes reach no counterfactual, and so no choice of method.
    moved = fit(panel.assign(y=panel.y + 100 * panel.treated), method=method, draws=20)
    np.testing.assert_array_equal(moved.cells.counterfactual, first.cells.counterfactual)
    assert moved.se == pytest.approx(first.se)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("level", [0.0, 7.0])
def test_a_constant_outcome_has_no_effect(method, level):
    result = fit(additive().assign(y=level), method=method, draws=5)
    assert (result.att, result.se) == pytest.approx((0, 0), abs=1e-9)
    assert "Tests" in result.summary()


@given(st.integers(0, 10_000), st.integers(1, 3))
def test_cells_called_identified_are(seed, unknowns):
    """A cell is identified if its gradient at a generic point is a combination of the seen cells' gradients."""
    rng = np.random.default_rng(seed)
    seen = rng.random((8, 7)) < rng.uniform(0.15, 0.8)
    left, right = (np.column_stack([np.ones(n), rng.normal(size=(n, unknowns - 1))]) for n in seen.shape)
    parts = np.einsum("ij,tk->itjk", np.eye(8), right), np.einsum("ts,ik->itsk", np.eye(7), left)
    gradients = np.concatenate([part.reshape(8, 7, -1) for part in parts], axis=2)
    claimed = identified(seen, linked_periods(seen, unknowns), unknowns)
    assert np.linalg.matrix_rank(gradients[seen | claimed]) == np.linalg.matrix_rank(gradients[seen])


def test_not_converging_warns():
    with pytest.warns(rf.RankfillWarning, match="did not converge"):
        assert "max_iter" in fit(staggered(), method="factor", rank=2, max_iter=3, inference=None).notes[0]
