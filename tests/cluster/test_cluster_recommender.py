import os
import pickle
import signal
import sys
import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from helpers import star_ratings
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import rankfill as rf
from rankfill.core import blocks
from rankfill.core.cluster import Cluster
from rankfill.core.shards import threads
from rankfill.recommend import partitions
from rankfill.recommend.fitting import Matrix
from rankfill.recommend.ratings import Columns
from rankfill.solvers.factors import RowProblem

RATINGS = star_ratings().drop(columns="test").sample(frac=1, random_state=0).reset_index(drop=True)
COLUMNS = Columns("user", "item", "rating", None)


def as_files(frame, folder, parts=3):
    folder.mkdir()
    for part in range(parts):
        frame.iloc[part::parts].to_parquet(folder / f"part-{part}.parquet", row_group_size=500)
    (folder / "_SUCCESS").touch()
    return folder


def assert_same(model, local, frame=RATINGS):
    assert repr(model) == repr(local)
    np.testing.assert_array_equal(model.predict(frame.user, frame.item), local.predict(frame.user, frame.item))
    assert_frame_equal(model.recommend(), local.recommend())


@pytest.fixture(scope="module")
def models(client):
    return [rf.Recommender("als", penalty=5.0).fit(RATINGS, client=where) for where in (client, None)]


@pytest.mark.parametrize("method", ["bayes", "als"])
@pytest.mark.parametrize("names", [{}, {"rating": None}, {"rating": None, "counts": "rating"}], ids=str)
def test_the_workers_give_the_local_answer(client, method, names):
    ratings = RATINGS.assign(rating=RATINGS.rating + np.random.default_rng(0).random(len(RATINGS)))
    names = names | {"item_features": pd.DataFrame({"genre": np.arange(130) % 4})}
    sweeps = 3 if method == "bayes" else "auto"
    model = rf.Recommender(method, max_iter=sweeps).fit(dd.from_pandas(ratings, 3), **names, client=client)
    assert_same(model, rf.Recommender(method, max_iter=sweeps).fit(ratings, **names))


def test_untidy_files_in_many_parts_and_blocks(client, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_ROWS_AT_ONCE", 600)
    monkeypatch.setattr(blocks, "_MOST_CELLS", 1500)
    frame = pd.concat([RATINGS, RATINGS.head(7).assign(rating=1.0)], ignore_index=True)
    frame = frame.assign(user=frame.user.map("{:03}".format), item=frame.item.astype("Int64") + 2**53)
    frame.loc[[10, 11], "item"], frame.loc[12, "rating"] = pd.NA, np.nan
    folder = as_files(frame, tmp_path / "ratings", 6)
    frame.head(0).to_parquet(folder / "empty.parquet")
    model, local = (rf.Recommender("als", 3, penalty=5.0).fit(folder, client=where) for where in (client, None))
    assert_same(model, local, frame.dropna())
    assert model.items_.tolist() == [2**53 + item for item in range(120)] and model.users_[7] == "007"
    assert model.notes[2] == local.notes[2] and "7 rows repeated" in model.notes[2]
    assert set(model.notes[:2]) == {"Left out 2 rows with no item.", "Left out 1 row with nothing under 'rating'."}


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9), st.integers(1, 5)), min_size=1, max_size=30))
def test_blocks_hold_the_matrix_both_ways(client, triples):
    frame = pd.DataFrame(triples, columns=["user", "item", "rating"])
    expected = frame.pivot_table("rating", "user", "item").to_numpy()
    with threads() as runner:
        matrix = Matrix.of(dd.from_pandas(frame, 2), COLUMNS, (None, None), client, runner)
    found = [side.whole(lambda cells, _: cells.dense()) for side in (matrix.cells, matrix.cells.transposed)]
    np.testing.assert_array_equal(found[0], found[1].T)
    values = matrix.scale.restore(found[0]) if matrix.scale else found[0] * frame.rating[0]
    np.testing.assert_allclose(values[:-1, :-1], expected, rtol=1e-5)


def test_a_block_gets_only_the_rows_that_it_needs(client):
    apart = RATINGS.assign(item=RATINGS.item + 1000 * (RATINGS.user // 30))
    with threads() as runner:
        cells = Matrix.of(apart, COLUMNS, (None, None), client, runner).cells
    parts = cells.map(lambda shard, *sent: (shard.rows, *sent), *([np.arange(side)] for side in cells.shape))
    columns = apart.item.rank(method="dense").astype(int) - 1
    assert len(parts) == 4
    for rows, own, others in parts:
        assert own.tolist() == list(range(rows.start, rows.stop))
        assert others.tolist() == sorted(set(columns[apart.user.isin(own)]))


@pytest.mark.parametrize(
    "options",
    [
        {"users": [299, 0, 150], "n": 3, "by": "rating"},
        {"include_seen": True, "candidates": range(20), "exclude": [3]},
        {"candidates": RATINGS.assign(user=299 - RATINGS.user), "exclude": RATINGS.assign(item=5)},
    ],
)
def test_lists_returned_and_written(models, options, tmp_path):
    expected = models[1].recommend(**options)
    assert_frame_equal(models[0].recommend(**options), expected)
    expected = expected.astype({"score": "float32"}).sort_values(["user", "rank"], ignore_index=True)
    for model, least in zip(models, (3, 1), strict=True):  # The second lists replace the first.
        model.write_recommendations(tmp_path / "top", **options)
        assert len(list((tmp_path / "top").iterdir())) >= least
        assert_frame_equal(pd.read_parquet(tmp_path / "top").sort_values(["user", "rank"], ignore_index=True), expected)


def test_unknown_users_and_new_ones(models):
    with pytest.warns(rf.RankfillWarning, match="unknown user"):
        assert_frame_equal(*(model.recommend([1000, 4, 1001]) for model in models))
    new = RATINGS.head(20).assign(user=uuid.UUID(int=1))
    assert_frame_equal(*(model.fold_in(new).recommend() for model in models))


def test_lists_never_replace_other_files(models, tmp_path):
    folder = as_files(RATINGS, tmp_path / "ratings")
    with pytest.raises(rf.RankfillError, match="holds something else"):
        models[0].write_recommendations(folder)
    assert len(pd.read_parquet(folder)) == len(RATINGS)


def test_a_saved_model_outlives_its_client(client, models, tmp_path):
    with Client(client.scheduler.address, set_as_default=False) as own:
        model = rf.Recommender("als", penalty=5.0).fit(RATINGS, client=own)
        model.save(tmp_path / "model")
    assert_same(rf.load(tmp_path / "model"), models[1])
    assert model.predict([0], [1]) == models[1].predict([0], [1])
    for stranded in model, pickle.loads(pickle.dumps(models[0])):
        with pytest.raises(rf.RankfillError, match="client is closed"):
            stranded.recommend()


def test_mistakes_are_named(client, tmp_path):
    words = as_files(RATINGS.assign(rating="good"), tmp_path / "words")
    broken = as_files(RATINGS, tmp_path / "broken")
    (broken / "part-1.parquet").write_text("user,item,rating")
    cases = {
        r"part-\d.parquet: Column 'rating' must hold numbers": words,
        "Cannot read .*broken as Parquet": broken,
        "no such file": tmp_path / "absent",
        "no Parquet file": as_files(RATINGS, tmp_path / "none", 0),
        "no rating to learn from": dd.from_pandas(RATINGS.assign(rating=np.nan), 2),
        "'user'": dd.from_pandas(RATINGS.drop(columns="user"), 2),
    }
    for message, source in cases.items():
        with pytest.raises(rf.RankfillError, match=message):
            rf.Recommender().fit(source, client=client)
    with pytest.raises(rf.RankfillError, match="needs client="):
        rf.Recommender().fit(dd.from_pandas(RATINGS, 2))
    with pytest.raises(rf.RankfillError, match="debias needs"):
        rf.Recommender(debias=True).fit(RATINGS, client=client)
    with pytest.raises(rf.RankfillError, match=r"must be a dask\.distributed\.Client"):
        Cluster("a name")


def test_without_dask_the_error_says_how_to_install_it(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(rf.RankfillError, match=r"pip install 'rankfill\[dask\]'"):
        rf.Recommender().fit(RATINGS, client=client)


def test_a_killed_worker_costs_only_time(client, tmp_path, monkeypatch):
    local = rf.Recommender(max_iter=3).fit(RATINGS)
    solve, steps, before = RowProblem._solve_shard, iter(range(10**6)), client.run(os.getpid)

    def dying(*arguments):
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return solve(*arguments)

    def mapped(self, task, *rest, map=blocks.OnWorkers.map):
        if next(steps) == 20:  # In the sampler's burn-in.
            return map(self, lambda *arguments: dying(task.__self__, *arguments), *rest)
        return map(self, task, *rest)

    monkeypatch.setattr(blocks.OnWorkers, "map", mapped)
    model = rf.Recommender(max_iter=3).fit(as_files(RATINGS, tmp_path / "ratings"), client=client)
    assert_same(model, local)
    client.wait_for_workers(2)
    assert set(before.values()) - set(client.run(os.getpid).values())
