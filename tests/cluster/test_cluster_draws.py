import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from pandas.testing import assert_frame_equal

import rankfill as rf
from rankfill.cli import main
from rankfill.core.cluster import Cluster


def panel(units=24, periods=10):
    rng = np.random.default_rng(0)
    unit, time = np.divmod(np.arange(units * periods), periods)
    treated = (unit < 6) & (time >= 7)
    y = rng.normal(size=units)[unit] * np.sin(time) + 2 * treated + rng.normal(0, 0.3, len(unit))
    return pd.DataFrame({"unit": unit, "time": time, "y": y, "treated": treated})


@pytest.fixture
def maps(monkeypatch):
    """The number of tasks in each call that reached the cluster."""
    sizes, original = [], Cluster.map

    def counting(self, task, shards, *shared, done=None):
        sizes.append(len(shards))
        return original(self, task, shards, *shared, done=done)

    monkeypatch.setattr(Cluster, "map", counting)
    return sizes


@pytest.mark.parametrize(("method", "inference"), [("auto", "auto"), ("mcnnm", "bootstrap"), ("sdid", "placebo")])
def test_effects_are_the_local_ones(client, maps, method, inference):
    options = {"method": method, "inference": inference, "draws": 20}
    fit, local = (rf.effects(panel(), "unit", "time", "y", "treated", **options, client=c) for c in (client, None))
    assert maps and (fit.att, fit.se, fit.p_value) == pytest.approx((local.att, local.se, local.p_value), rel=1e-9)
    calls, copy = len(maps), pickle.loads(pickle.dumps(fit))
    assert_frame_equal(fit.event_study, local.event_study)
    assert len(maps) > calls
    assert_frame_equal(copy.event_study, local.event_study)


def test_imputations_are_the_local_ones(client, maps):
    penguins = pd.read_csv(ROOT / "examples/data/penguins.csv")
    tables = rf.impute_multiple(penguins, 3, client=client)
    assert maps == [3]
    for table, local in zip(tables, rf.impute_multiple(penguins, 3), strict=True):
        assert_frame_equal(table, local, check_exact=True)


@pytest.mark.parametrize(
    "words",
    ["effects --unit unit --time time --outcome y --treated treated --method did", "impute --multiple 2"],
)
def test_commands_take_a_scheduler(client, maps, words, tmp_path, capsys):
    panel().assign(x=[None, *np.sin(np.arange(239))]).to_csv(tmp_path / "table.csv", index=False)
    outputs = []
    for where in [], ["--scheduler", client.scheduler.address]:
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*words.split(), str(tmp_path / "table.csv"), *where])
        outputs.append(capsys.readouterr().out)
    assert maps and outputs[0] == outputs[1] != ""


@pytest.mark.parametrize(("imputer", "kinds"), [("MeanImputer", "number"), ("AutoImputer", ["number", "string"])])
def test_transform_of_a_dask_frame(client, imputer, kinds):
    table = pd.read_csv(ROOT / "examples/data/penguins.csv").convert_dtypes().select_dtypes(kinds)
    model, lazy = getattr(rf, imputer)().fit(table), dd.from_pandas(table, 5)
    filled = model.transform(lazy.map_partitions(lambda part: part[part.index < 250]))  # The last partition is empty.
    assert isinstance(filled, dd.DataFrame) and filled.npartitions == 5
    parts = client.compute(filled.to_delayed(), sync=True)
    assert all(part.dtypes.equals(filled.dtypes) for part in parts)
    assert_frame_equal(pd.concat(parts), model.transform(table.head(250)), check_dtype=False)
    with pytest.raises(rf.RankfillError):
        model.transform(lazy.drop(columns="body_mass_g"))


def test_an_error_on_a_worker_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        Cluster(client).map(divmod, [1, 2], 0)
