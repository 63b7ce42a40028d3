import numpy as np
import pytest
from panels import additive, fit, long, matrix, staggered
from scipy import stats

import rankfill as rf


def test_a_short_coverage_study():
    """benchmarks/panel_coverage.py is the long one."""
    designs = [{}, {"spread": 1}, {"serial": 0.6}, {"confounding": 0}, {"treated": 1}, {"treated": 5}]
    fits = [fit(staggered(seed=20_000 + seed, **designs[seed % 6])) for seed in range(42)]
    ratios = np.array([(result.att - 2) / result.se for result in fits])
    assert sum(result.ci[0] < 2 < result.ci[1] for result in fits) >= 37
    assert abs(ratios.mean()) < 0.45
    assert 0.7 < ratios.std() < 1.3


@pytest.mark.parametrize("method", ["did", "sc", "sdid"])
def test_one_treated_unit_gets_every_placebo(method):
    panel = additive([6], units=22, periods=9, noise=1.0, seed=1)
    result, donors = fit(panel, method=method), panel[panel.unit > 0]
    expected = [fit(donors, treated={unit: 6}, method=method, inference=None).att for unit in range(1, 22)]
    assert (result.inference, result.draws, list(result.placebos.unit)) == ("placebo", 21, list(range(1, 22)))
    np.testing.assert_allclose(result.placebos.effect, expected, atol=1e-8)
    assert result.se == pytest.approx(np.std(expected))
    assert result.ci == pytest.approx(stats.t.interval(0.95, 20, result.att, result.se))
    ranked = fit(panel, method=method, inference="conformal")
    assert ranked.ci[1] - ranked.att == pytest.approx(np.abs(expected).max())
    assert ranked.p_value == (1 + np.sum(np.abs(expected) >= abs(result.att))) / 22


def test_too_few_donors_are_reported():
    panel = additive([5], noise=1.0)
    assert "7 donors are too few for a 95%" in fit(panel, method="did").notes[-1]
    assert fit(panel, method="did", inference="conformal").ci == (-np.inf, np.inf)
    assert np.isfinite(fit(panel, method="did", inference="conformal", level=0.8).ci).all()
    alone = fit(panel[panel.unit < 2])
    assert np.isnan(alone.se)
    assert "no interval" in alone.notes[-1]


@pytest.mark.parametrize("inference", ["jackknife", "bootstrap"])
@pytest.mark.parametrize("noise", [1, 3])
def test_the_error_is_the_textbooks_however_effects_and_noise_differ(inference, noise):
    rng = np.random.default_rng(0)
    on = (np.arange(300) < 100)[:, None] & (np.arange(20) >= 10)
    y = rng.normal(size=on.shape) * np.where(on.any(axis=1), noise, 1)[:, None] + on * rng.normal(0, 4, (300, 1))
    result = fit(long(y, on), method="did", inference=inference)
    assert result.se == pytest.approx(np.sqrt(0.2 * (noise**2 / 100 + 1 / 200)), rel=0.15)
    changes = y[:, 10:].mean(axis=1) - y[:, :10].mean(axis=1)
    welch = np.sqrt(changes[:100].var() / 100 + changes[100:].var() / 200)
    assert fit(long(y, on), method="did", inference=inference, population=True).se == pytest.approx(welch, rel=0.3)


def test_a_noisy_lone_unit_gets_a_wider_interval():
    panel = additive([20], units=30, periods=25, noise=1.0)
    noisy = panel.assign(y=panel.y + (panel.unit == 0) * np.random.default_rng(5).normal(0, 4, len(panel)))
    result = fit(noisy, method="did")
    assert result.se > 2.5 * fit(panel, method="did").se
    assert "times as wide" in result.notes[0]


@pytest.mark.parametrize(("treated", "kind"), [(1, "placebo"), (3, "placebo"), (12, "jackknife")])
def test_copies_of_a_unit_in_one_cluster_add_nothing(treated, kind):
    panel = additive([5] * treated, units=30, noise=1.0)
    copies = panel.loc[panel.index.repeat(4)].assign(group=lambda f: f.unit)
    copies["unit"] = 4 * copies.unit + np.arange(len(copies)) % 4
    result = fit(copies, method="did", cluster="group")
    assert result.inference == kind
    assert result.se == pytest.approx(fit(panel, method="did", population=treated > 9).se, rel=0.2)
    assert fit(copies, method="did").se < 0.7 * result.se


def test_failed_draws_are_counted():
    panel = additive([5] * 12, units=30, noise=1.0)
    result = fit(panel[(panel.time < 7) | (panel.unit <= 12)], method="did", inference="bootstrap", population=True)
    assert 50 < result.failed_draws < 100  # A draw misses the last period's only control with chance 0.36.
    assert f"{result.failed_draws} of 200 draws failed" in result.notes[0]


def test_draws_do_not_depend_on_threads():
    panel = staggered(150, 40)
    first, second = (fit(panel, method="mcnnm", penalty=25, inference="bootstrap", draws=80, n_jobs=n) for n in (1, 4))
    assert first.ci == second.ci


def test_means_agree_with_the_cells():
    panel = additive((3, 3, 5, 6), units=20, noise=1.0).assign(w=lambda f: 1 + f.unit % 3)
    result = fit(panel, method="did", weights="w")
    cells = result.cells.assign(w=panel.w).query("treated")
    cells["cohort"] = cells.groupby("unit").time.transform("min")
    cells["event_time"] = cells.time - cells.cohort
    after = result.event_study.query("event_time >= 0")
    for name, table in {
        "unit": result.by_unit,
        "cohort": result.by_cohort,
        "time": result.by_period,
        "event_time": after,
    }.items():
        groups = cells.groupby(name)
        np.testing.assert_allclose(table.effect, [np.average(g.effect, weights=g.w) for _, g in groups])
        assert (list(table[name]), list(table.n)) == (list(groups.groups), list(groups.size()))
        assert ((table.lower < table.effect) & (table.effect < table.upper)).all()
    np.testing.assert_allclose(result.cumulative.effect, after.effect.cumsum())
    assert result.overall.percent[0] == pytest.approx(100 * (cells.w @ cells.effect) / (cells.w @ cells.counterfactual))


def test_effects_before_onset_are_out_of_sample():
    panel = additive([5], units=12, noise=1.0)
    y = matrix(panel, "y")
    gaps = (y[0] - y[1:].mean(axis=0))[:5]
    study = fit(panel, method="did").event_study
    assert list(study.event_time) == list(range(-5, 3))
    np.testing.assert_allclose(study.effect[:5], [gap - np.delete(gaps, t).mean() for t, gap in enumerate(gaps)])


def test_the_tests_find_a_trend_and_a_carry_over():
    rng = np.random.default_rng(0)
    treated, times = (np.arange(600) < 250)[:, None], np.arange(16)
    on, noise = treated & (times >= 8) & (times < 11), rng.normal(size=(600, 16))

    def p_values(y):
        return fit(long(y + 2 * on, on), method="did").tests.set_index("test").p_value

    clean = p_values(noise)
    assert clean["equivalence"] < 0.05 < clean.drop("equivalence").min()
    trend = p_values(noise + 0.3 * treated * np.minimum(times, 8) * (times < 8))
    assert trend["pre-trend"] < 0.001 < 0.5 < trend["equivalence"]
    assert p_values(noise + treated * (times >= 5) * (times < 8))["in-time placebo"] < 0.001
    assert p_values(noise + treated * (times >= 11) * (times < 14))["carry-over"] < 0.001


def test_impossible_inference_is_refused():
    with pytest.raises(rf.RankfillError, match="lone treated"):
        fit(additive([5], noise=1.0), method="sdid", inference="bootstrap")
    with pytest.raises(rf.RankfillError, match="more untreated clusters"):
        fit(additive([5] * 6, noise=1.0), method="sc", inference="placebo")
