"""Synthetic nearest neighbours beside mlsynth (`pip install mlsynth`). Run it with OMP_NUM_THREADS=1.

Errors are against the latent matrix, on the holes that a method fills. Times are processor seconds.
"""

import json
import time
import warnings

import numpy as np
import pandas as pd
from harness import main, report
from simulate import general_mnar, limited_mnar

import rankfill as rf


def scored(fill, matrix, latent):
    """The seconds, the RMSE and the share of the holes that is filled."""
    start = time.process_time()
    misses = (fill(matrix) - latent)[np.isnan(matrix)]
    return time.process_time() - start, np.sqrt(np.nanmean(misses**2)), np.isfinite(misses).mean()


def beside_mlsynth(case, inputs, rank, **settings):
    from mlsynth.utils.snn_helpers.completion import snn_complete

    fill = rf.SyntheticNeighbors(rank).fit_transform
    fill(general_mnar(40)[0])  # Load the kernels.
    ours = np.mean([scored(fill, *pair) for pair in inputs], axis=0)
    theirs = np.mean([scored(lambda m: snn_complete(m, **settings)[0], *pair) for pair in inputs], axis=0)
    accuracy = "RMSE {:.3g}, {:.1%} filled, against {:.3g}, {:.1%}".format(*ours[1:], *theirs[1:])
    report(case, ours[0], "mlsynth", theirs[0], accuracy)


def exact(arguments):
    for design in general_mnar, limited_mnar:
        beside_mlsynth(f"{design.__name__}(300), rank 6", [design(300, seed=arguments.seed)], 6, max_rank=6)


def noisy(arguments):
    for design in general_mnar, limited_mnar:
        inputs = [design(80, 0.3, arguments.seed + step) for step in range(10)]
        beside_mlsynth(f"{design.__name__}(80), noise 0.3, automatic rank, 10 seeds", inputs, "auto", universal=True)
        cells = [(rf.SyntheticNeighbors().fit(m).cells(), latent[np.isnan(m)]) for m, latent in inputs]
        covered = np.mean([((c.lower <= truth) & (truth <= c.upper)).mean() for c, truth in cells])
        print(f"| 90% intervals | | | | | cover {covered:.0%} |")
        for name, fill in {
            "seed by seed": rf.SyntheticNeighbors().fit_transform,
            "5 anchor sets": rf.SyntheticNeighbors(anchor_sets=5).fit_transform,
            "SoftImpute about the overall mean": lambda m: (
                np.nanmean(m) + rf.SoftImpute(center=None, scale=False).fit_transform(m - np.nanmean(m))
            ),
        }.items():
            errors = np.array([scored(fill, *pair)[1] for pair in inputs])
            print(f"| {name} | | | | | RMSE {errors.mean():.3f}: {errors.round(2)} |")


def panels(arguments):
    """The authors' counterfactuals for three panels that are not shipped. It needs --data."""
    if arguments.data is None:
        return
    gaps = []
    for case in json.loads((arguments.data / "../reference/synthetic_neighbors/panels.json").read_text())["cases"]:
        panel = pd.read_csv(arguments.data / f"panels/{case['data']}.csv")
        matrix = (
            panel.assign(y=panel.y.mask(panel.treated > 0)).pivot(index="unit", columns="time", values="y").to_numpy()
        )
        filled = rf.SyntheticNeighbors(case["max_rank"]).fit_transform(matrix)[np.isnan(matrix)]
        gaps.append(np.abs(filled - case["counterfactual"]).max())
    print(f"| {len(gaps)} panel cases | | the authors' code | | | values differ by {max(gaps):.0e} at most |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rf.RankfillWarning)
    main([exact, noisy, panels], __doc__)
