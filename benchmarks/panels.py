"""Causal panels: speed beside pyfector, and accuracy on real panels, which need `--data`."""

import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
from harness import main, report, timed
from simulate import staggered_panel

import rankfill as rf

COLUMNS = ("unit", "time", "y", "treated")
JOBS = int(os.environ.get("OMP_NUM_THREADS", "-1"))  # rankfill reads this itself.


def peer(panel, **settings):
    import pyfector

    return timed(
        lambda: pyfector.fect(panel, "y", "treated", ("unit", "time"), method="mc", seed=0, n_jobs=JOBS, **settings), 1
    )


def cross_validation(arguments):
    panel = pd.DataFrame(staggered_panel(seed=arguments.seed))
    ours, fit = timed(lambda: rf.effects(panel, *COLUMNS, method="mcnnm", inference=None))
    theirs, other = peer(panel)
    report("mcnnm, tuned", ours, "pyfector", theirs, f"ATT {fit.att:.3f} against {other.att_avg:.3f}; the truth is 2")


def inference(arguments):
    panel = pd.DataFrame(staggered_panel(seed=arguments.seed))
    theirs, other = peer(panel, se=True, nboots=200)
    for case, settings, lazy in [
        ("mcnnm, tuned, 200 bootstrap draws", {"method": "mcnnm", "inference": "bootstrap"}, False),
        ("the default with its interval", {}, False),
        ("the default with its event study and tests", {}, True),
    ]:

        def work(settings=settings, lazy=lazy):
            fit = rf.effects(panel, *COLUMNS, **settings)
            return fit, lazy and fit.summary()

        ours, (fit, _) = timed(work, 3)
        report(case, ours, "pyfector", theirs, f"ATT {fit.att:.3f} (se {fit.se:.3f}) against {other.att_avg:.3f}")


def large(arguments):
    panel = pd.DataFrame(staggered_panel(5000, 200, seed=arguments.seed))
    ours, fit = timed(lambda: rf.effects(panel, *COLUMNS, method="mcnnm", penalty=36, inference=None), 3)
    theirs, other = peer(panel, lam=36 / len(panel), CV=False)
    report("mcnnm, 5,000 x 200, penalty 36", ours, "pyfector", theirs, f"ATT {fit.att:.4f} against {other.att_avg:.4f}")


def command(arguments):
    """From a CSV file to an estimate with its interval, each in a fresh process."""
    script = (
        "import sys, pandas, pyfector; print(pyfector.fect(pandas.read_csv(sys.argv[1]), 'y', 'treated', "
        f"('unit', 'time'), method='mc', se=True, seed=0, n_jobs={JOBS}).att_avg)"
    )
    flags = ["--unit", "unit", "--time", "time", "--outcome", "y", "--treated", "treated"]
    for shape in (60, 30), (500, 100):
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            pd.DataFrame(staggered_panel(*shape, seed=arguments.seed)).to_csv(file.name, index=False)
            ours, theirs = (
                timed(lambda words=words: subprocess.run([sys.executable, *words], check=True, capture_output=True), 1)[
                    0
                ]
                for words in (["-m", "rankfill", "effects", file.name, *flags], ["-c", script, file.name])
            )
        report(f"the command, {shape[0]} x {shape[1]}, with its tests", ours, "pyfector", theirs, "")


def placebo_error(panel, seed, **settings):
    """The RMSE on the cells of a treatment that is pretended for a quarter of the never-treated units."""
    random = np.random.default_rng(seed)
    panel = panel.sort_values(["unit", "time"])
    panel = panel.loc[panel.groupby("unit").treated.transform("max") == 0, ["unit", "time", "y"]]
    units, times, errors = panel.unit.unique(), np.sort(panel.time.unique()), []
    for _ in range(20):
        chosen = random.choice(units, len(units) // 4, replace=False)
        starts = {unit: random.choice(times[len(times) // 2 : -1]) for unit in chosen}
        on = (panel.time >= panel.unit.map(starts).astype(float)).to_numpy()
        shown = panel.assign(y=panel.y + on * panel.y.std(), treated=on)
        misses = rf.effects(shown, *COLUMNS, inference=None, **settings).cells.counterfactual - panel.y.to_numpy()
        errors.append(np.sqrt(np.mean(misses.to_numpy()[on] ** 2)))
    return np.mean(errors)


def placebos(arguments):
    """Against pyfector's stored errors, which are for seed 0; at other seeds, against our own mcnnm."""
    stored = json.loads((arguments.data / "reference/peer_errors.json").read_text())["mcnnm"]
    panels = {name: pd.read_csv(arguments.data / f"data/panels/{name}.csv") for name in stored}
    if arguments.seed:
        stored = {name: placebo_error(panel, arguments.seed, method="mcnnm") for name, panel in panels.items()}
    for method in "auto", "regression":
        ratios = {name: placebo_error(p, arguments.seed, method=method) / stored[name] for name, p in panels.items()}
        listed = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        mean = np.exp(np.log(list(ratios.values())).mean())
        print(f"| {method}, placebo error | | MC-NNM | | | {mean:.3f} of the peer's ({listed}) |")


def references(arguments):
    """R fect's 40 cases and synthdid on Proposition 99. The tests hold only the data that may be shipped."""
    folder, misses = arguments.data / "reference/panel", []
    for case in pd.read_csv(folder / "fect.csv").fillna({"covariates": "", "coefficients": ""}).itertuples():
        settings = {"mcnnm": {"penalty": case.penalty}, "factor": {"rank": int(np.nan_to_num(case.rank))}}
        settings = {"min_untreated": case.min_untreated, "inference": None, **settings.get(case.method, {})}
        panel = pd.read_csv(arguments.data / "data/panels" / case.data)
        fit = rf.effects(panel, *COLUMNS, case.covariates.split(), case.method, **settings)
        expected = np.array([case.att, *case.coefficients.split()], float)
        misses.append(np.abs([fit.att, *fit.coefficients.values()] / expected - 1).max())
    print(f"| {len(misses)} fixed settings | | R fect | | | relative difference at most {max(misses):.0e} |")
    stored = json.loads((folder / "prop99.json").read_text())["rerun"]
    for method in "did", "sc", "sdid":
        fit, other = (
            rf.effects(pd.read_csv(arguments.data / "data/panels/prop99.csv"), *COLUMNS, method=method),
            stored[method],
        )
        theirs = f"{other['estimate']:.2f} (se {other['se_all_38_placebos']:.2f})"
        print(f"| {method}, Proposition 99 | | R synthdid | | | {fit.att:.2f} (se {fit.se:.2f}) against {theirs} |")


def smoking(arguments):
    """Athey et al.'s placebo experiment, on the masks for which MCPanel's errors are stored."""
    folder = arguments.data / "reference/panel"
    states, masks = (
        json.loads((folder / "prop99.json").read_text())["controls"],
        pd.read_csv(folder / "smoking_placebo_masks.csv"),
    )
    wide = (
        pd.read_csv(arguments.data / "data/panels/prop99.csv")
        .pivot(index="unit", columns="time", values="y")
        .loc[states]
    )
    hidden = [np.arange(wide.shape[1]) >= np.array(kept.split(), int)[:, None] for kept in masks.n_observed_by_state]
    for method in "mcnnm", "auto":
        fits = (rf.effects(wide, treated=on, method=method, inference=None) for on in hidden)
        masks["ours"] = [np.sqrt(np.mean(fit.cells.effect[fit.cells.treated] ** 2)) for fit in fits]
        for design, rows in masks.groupby("design"):
            errors = f"RMSE {rows.ours.mean():.3f} against {rows.mcpanel.mean():.3f}"
            print(f"| {method}, smoking, {design} | | MCPanel | | | {errors} |")


if __name__ == "__main__":
    main([cross_validation, inference, large, command, references, placebos, smoking], __doc__)
