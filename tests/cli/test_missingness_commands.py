import io
import json

import pandas as pd
from helpers import DATA


def test_diagnose_airquality(run):
    status, out, err = run("diagnose", DATA / "airquality.csv")
    assert status == 0 and "153 rows" in err
    assert "not completely at random" in out and "No test can rule out" in out
    assert json.loads(run("diagnose", DATA / "airquality.csv", "--json")[1])["little"]["df"] == 14


def test_diagnose_a_panel_with_one_treated_unit(run, tmp_path):
    lines = [(f"s{i}", 1970 + t, i * t % 7, int(i == 2 and t > 18)) for t in range(31) for i in range(39)]
    pd.DataFrame(lines, columns=["state", "year", "sales", "law"]).to_csv(path := tmp_path / "panel.csv", index=False)
    flags = ["--unit", "state", "--time", "year", "--outcome", "sales", "--treated", "law"]
    out = " ".join(run("diagnose", path, *flags)[1].split())
    assert "12 of 1,209 cells" in out and "Shape: block" in out and "Reweighting is not valid" in out
    assert "name its --row" in " ".join(run("diagnose", path)[1].split())
    assert "all named" in run("diagnose", path, *flags[:4])[0]
    assert "'price' must name one column" in run("diagnose", path, *flags[:5], "price")[0]
    assert "duplicate" in run("diagnose", path, "--row", "state", "--column", "law", "--value", "sales")[0]


def test_compare(run):
    words = "compare", DATA / "penguins.csv", "--methods", "mean,neighbors", "--scenarios", "mcar,panel", "--repeats", 1
    status, out, err = run(*words)
    assert status == 0 and "3 columns not numeric" in err
    assert pd.read_csv(io.StringIO(out)).method.tolist() == ["neighbors", "mean"] * 2
    assert "overwrite the input" in run(*words, "-o", DATA / "penguins.csv")[0]
