import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import DATA

import rankfill as rf

AIR = DATA / "airquality.csv"


def test_data_go_to_standard_output_and_the_summary_to_standard_error():
    command = [sys.executable, "-m", "rankfill", "impute", "-"]
    done = subprocess.run(command, input=AIR.read_text(), capture_output=True, text=True, check=True)
    np.testing.assert_array_equal(pd.read_csv(io.StringIO(done.stdout)), rf.impute(pd.read_csv(AIR)).data)
    assert "Filled 44 cells" in done.stderr
    assert "Ozone" in done.stderr


def test_settings_and_cells(run, tmp_path):
    filled, cells = tmp_path / "filled.csv", tmp_path / "cells.csv"
    assert run("impute", AIR, "-o", filled, "--method", "pca", "--rank", 1, "--cells", cells, "--quiet") == (0, "", "")
    np.testing.assert_array_equal(
        pd.read_csv(filled),
        rf.IterativePCA(1).fit_transform(pd.read_csv(AIR)).round().where(pd.read_csv(AIR).isna(), pd.read_csv(AIR)),
    )
    assert pd.read_csv(cells).column.value_counts().to_dict() == {"Ozone": 37, "Solar.R": 7}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.csv"], "absent.csv: No such file"),
        ([AIR, "--method", "alss"], "Did you mean 'als'"),
        ([AIR, "--method", "pca", "--rank", 7], "rank 7 is above"),
        ([AIR, "--k", 3], "--k does not apply"),
        ([AIR, "-o", AIR], "overwrite the input"),
        ([AIR, "--cells", "-"], "one place"),
        ([AIR, "--threads", 0], "threads"),
    ],
)
def test_mistakes_end_in_one_message(run, words, cause):
    status, out, _ = run("impute", *words)
    assert cause in status
    assert not out
