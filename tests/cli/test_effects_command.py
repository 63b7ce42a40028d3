import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from panels import additive, fit, real

FLAGS = ["--unit", "unit", "--time", "time", "--outcome", "y", "--treated", "treated"]
TURNOUT = ["effects", DATA / "turnout.csv", *FLAGS]


def test_prints_the_estimate_and_writes_the_figures(run, tmp_path):
    status, out, err = run(*TURNOUT, "--figures", tmp_path / "new")
    expected = fit(real("turnout.csv"))
    assert status == 0
    assert pd.read_csv(io.StringIO(out)).loc[0, ["effect", "lower", "upper"]].tolist() == pytest.approx(
        [expected.att, *expected.ci]
    )
    assert all(words in err for words in ("95% interval", "Inference: placebo", "Candidates", "pre-trend"))
    assert [path.read_bytes()[1:4] for path in (tmp_path / "new").iterdir()] == [b"PNG"] * 4


def test_json_has_the_results_names(run):
    status, out, err = run(
        *TURNOUT, "--method", "did", "--covariates", "policy_mail_in,policy_motor", "--json", "--quiet"
    )
    result = json.loads(out, parse_constant=pytest.fail)
    assert (status, err, result["inference"]) == (0, "", "placebo")
    assert result["att"] == pytest.approx(1.4255664)
    assert result["ci"][0] < result["att"] < result["ci"][1]
    assert result["coefficients"]["policy_motor"] == pytest.approx(-0.95909128)
    assert sum(row["n"] for row in result["event_study"]) == 9 * 24


def test_a_wide_file_with_onsets_as_flags(run, tmp_path):
    wide = (
        additive()
        .pivot(index="unit", columns="time", values="y")
        .rename(index="s{}".format, columns=lambda t: 2000 + t)
    )
    wide.to_csv(tmp_path / "wide.csv")
    words = ["--unit", "unit", "--treat", "s0=2004", "--treat", "s1=2006", "--table", "by_unit"]
    assert run("effects", tmp_path / "wide.csv", *words, "-o", tmp_path / "out.json")[0] == 0
    assert pd.read_json(tmp_path / "out.json").effect.tolist() == pytest.approx([3, 3])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--markdown", "--latex"], "one format"),
        (["--json", "--latex"], "one place"),
        (["--treat", "CT=2012"], "one way"),
        (["--table", "cell"], "Did you mean 'cells'"),
        (["-o", DATA / "turnout.csv", "--json"], "overwrite the input"),
        (["--method", "did", "--figures", DATA / "turnout.csv"], "Cannot write figures"),
    ],
)
def test_mistakes(run, words, message):
    assert message in run(*TURNOUT, *words)[0]


def test_users_text_stays_text():
    name = r"[R&D] $5_%|<b>\x $"
    panel = additive(noise=1.0).assign(unit=lambda f: np.where(f.unit == 0, name, f.unit.astype(str)))
    result = fit(panel.rename(columns={"y": name}), outcome=name, method="did")
    latex = r"{[}R\&D] \$5\_\%\textbar{}\textless{}b\textgreater{}\textbackslash{}x \$"
    assert f"\n{latex} & $" in result.to_latex("by_unit")
    assert rf"\caption{{Mean effect on {latex}}}" in result.to_latex()
    assert r"| \[R\&D\] \$5\_%\|\<b\>\\x \$ |" in result.to_markdown("by_unit")
    for figure in "treatment", "counterfactual":
        result.plot(figure).savefig(io.BytesIO())  # As mathematics, the name would not parse.


def test_figures_show_the_frames():
    result = fit(additive((4, 6), units=12, noise=1.0), method="did")
    points = np.vstack([line.get_xydata() for line in result.plot().axes[0].lines if line.get_marker() == "o"])
    np.testing.assert_array_equal(points, result.event_study[["event_time", "effect"]])
    lines = {line.get_label(): line.get_ydata() for line in result.plot("counterfactual").axes[0].lines}
    np.testing.assert_array_equal(
        [lines["Actual"], lines["Counterfactual"]], result.paths[["outcome", "counterfactual"]].T
    )


def test_the_default_loads_neither_scikit_learn_nor_matplotlib():
    program = "import sys, rankfill.cli; rankfill.cli.main(sys.argv[1:]); "
    program += "assert not {'sklearn', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program, *TURNOUT, "--quiet"], check=True, capture_output=True)
