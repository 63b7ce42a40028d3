import io
import re
import socket
import subprocess
import sys

import duckdb
import pandas as pd
import pytest
from helpers import ROOT, star_ratings
from pandas.testing import assert_frame_equal

import rankfill as rf
from rankfill import cli

RATINGS = star_ratings().drop(columns="test").rename(columns={"user": "userId", "item": "movieId"})
QUICK = "--method", "als", "--rank", "3", "--penalty", "5", "--top", "3"


def main(words):
    with pytest.raises(SystemExit) as stop:
        cli.main(words)
    return stop.value.code


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RATINGS.to_parquet("ratings.parquet")
    RATINGS.assign(year=2020 + RATINGS.index % 3).to_parquet("ratings", partition_cols=["year"])


def test_recommend_from_a_folder_to_a_folder(client, folder, capsys):
    main(["recommend", "ratings.parquet", *QUICK, "-o", "local.parquet"])
    main(["recommend", "ratings", *QUICK, "--scheduler", client.scheduler.address, "-o", "top", "--save", "model"])
    assert "3 Parquet files, with the user in 'userId'" in capsys.readouterr().err
    expected = pd.read_parquet("local.parquet")
    assert_frame_equal(pd.read_parquet("top"), expected)
    assert rf.load("model").recommend(n=3).item.tolist() == expected.item.tolist()
    for where in [], ["--scheduler", client.scheduler.address]:
        main(["recommend", "ratings", *QUICK, *where, "--users", "7", "--checkpoint", "progress"])
        assert pd.read_csv(io.StringIO(capsys.readouterr().out)).item.tolist() == expected.item[21:24].tolist()


def test_uuids_and_features_are_read_as_from_one_file(client, folder, capsys):
    duckdb.sql("COPY (SELECT * REPLACE (md5(userId::TEXT)::UUID AS userId) FROM 'ratings.parquet') TO 'uuids.parquet'")
    pd.DataFrame({"id": range(125), "genre": list("abcde") * 25}).to_csv("genres.csv", index=False)
    outputs = []
    for where in [], ["--scheduler", client.scheduler.address]:
        assert main(["recommend", "uuids.parquet", *QUICK, "--item-features", "genres.csv", *where]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--evaluate"], "one file on one machine"),
        (["-o", "ratings"], "holds something else"),
        (["--user", "x"], "'x'"),
    ],
)
def test_mistakes(client, folder, words, message):
    assert message in main(["recommend", "ratings", "--scheduler", client.scheduler.address, *words])


def test_the_recipe_in_the_docs(folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    recipe = re.search(r"```sh\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)[1]
    *servers, command = (line.removesuffix("&").split() for line in recipe.replace("8786", str(port)).splitlines())
    started = [subprocess.Popen([sys.executable, "-m", *words]) for words in servers]
    try:
        subprocess.run([sys.executable, "-m", *command], check=True, timeout=300)
    finally:
        for server in reversed(started):
            server.terminate()
            server.wait()
    expected = rf.Recommender("als").fit(RATINGS, "userId", "movieId").recommend()
    assert_frame_equal(pd.read_parquet(tmp_path / "top"), expected.astype({"score": "float32"}))
