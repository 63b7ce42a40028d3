"""The flags that mean the same everywhere."""

import base64
import json

import lxml.html
import pandas as pd
import pytest
from helpers import DATA, star_ratings
from matplotlib.figure import Figure

import rankfill as rf

HOSTILE = "<script>$a_{&</script>"
COMMANDS = {
    "impute": (["impute", "table.csv", "--method", "softimpute"], "scores", 5),
    "multiple": (["impute", "table.csv", "--multiple", 2], "filled", 2),
    "diagnose": (["diagnose", "table.csv"], "little", 1),
    "compare": (["compare", "table.csv", "--methods", "mean,neighbors", "--scenarios", "mcar"], "trials", 1),
    "recommend": (["recommend", "ratings.csv", "--method", "als"], "lists", 3),
    "effects": (
        [
            "effects",
            "panel.csv",
            "--unit",
            "unit",
            "--time",
            "time",
            "--outcome",
            HOSTILE,
            "--treated",
            "treated",
            "--method",
            "did",
        ],
        "att",
        3,
    ),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.read_csv(DATA / "airquality.csv").rename(columns={"Ozone": HOSTILE}).to_csv("table.csv", index=False)
    star_ratings().assign(item=lambda f: HOSTILE + f.item.astype(str)).to_csv("ratings.csv", index=False)
    pd.read_csv(DATA / "turnout.csv").rename(columns={"y": HOSTILE}).to_csv("panel.csv", index=False)


@pytest.mark.parametrize(("words", "key", "figures"), COMMANDS.values(), ids=COMMANDS)
def test_report_json_quiet_seed_and_threads(run, tmp_path, words, key, figures):
    status, out, said = run(*words, "--report", "r.html", "--json", "--quiet", "--seed", 7, "--threads", 1)
    assert (status, said) == (0, "")
    assert {key, "notes"} <= json.loads(out).keys()
    page = lxml.html.fromstring((tmp_path / "r.html").read_bytes())
    assert not page.xpath("//script | //link | //*[@href]")
    assert HOSTILE in page.text_content() or words[0] == "compare"
    assert all(text in page.text_content() for text in (rf.__version__, "seed 7", f"rankfill {words[0]} {words[1]}"))
    pictures = [base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")) for source in page.xpath("//@src")]
    assert len(pictures) >= figures
    assert all(b"<svg" in picture and b"<script" not in picture for picture in pictures)
    assert "overwrite the input" in run(*words, "--report", words[1])[0]
    assert "Example: rankfill" in run(words[0], "--help")[1]


def test_json_leaves_the_table_to_the_output_file(run):
    _, out, _ = run("impute", "table.csv", "--method", "mean", "--json", "-o", "out.xlsx")
    assert json.loads(out)["filled"] == 44
    assert rf.read_table("out.xlsx").notna().all(axis=None)


def test_results_show_in_a_notebook_and_plot():
    table = rf.read_table("table.csv")
    result = rf.impute(table, "mean")
    assert "<table>" in result._repr_html_() and "<script>" not in result._repr_html_()
    assert isinstance(result.plot(), Figure) and isinstance(rf.diagnose(table).plot(), Figure)
    bars = result.plot("errors").axes[0].patches
    assert [bar.get_width() for bar in bars] == pytest.approx([1, 1], abs=0.02)
    with pytest.raises(rf.RankfillError, match="Did you mean 'holes'"):
        result.plot("hole")
