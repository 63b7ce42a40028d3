"""How often the 95% intervals of `rf.effects` hold the true effect, and how wide they are."""

import argparse
import time

import numpy as np
from scipy.stats import norm
from simulate import staggered_panel

import rankfill as rf

TRUTH = 2.0
DESIGNS = {
    "confounded": {},
    "spread": {"spread": 1},
    "serial": {"serial": 0.6},
    "unconfounded": {"confounding": 0},
    "one_treated": {"treated": 1},
    "five_treated": {"treated": 5},
}


def study(design, seeds, **settings):
    """The bias, the estimates' spread, the coverage, and the mean width over that which the spread needs."""
    panels = (staggered_panel(60, 30, rank=2, seed=seed, **DESIGNS[design]) for seed in seeds)
    fits = (rf.effects(panel, "unit", "time", "y", "treated", **settings) for panel in panels)
    att, lower, upper = np.transpose([(fit.att, *fit.ci) for fit in fits])
    needed = 2 * norm.ppf(0.975) * att.std(ddof=1)
    return (
        att.mean() - TRUTH,
        att.std(ddof=1),
        np.mean((lower <= TRUTH) & (upper >= TRUTH)),
        np.mean(upper - lower) / needed,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help=", ".join(DESIGNS))
    parser.add_argument("--panels", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first panel")
    parser.add_argument("--method", default="auto")
    arguments = parser.parse_args()
    print("| design | bias | spread | coverage | width over need | CPU seconds a panel |\n|---|---|---|---|---|---|")
    for name in arguments.designs or DESIGNS:
        start, seeds = time.process_time(), range(arguments.seed, arguments.seed + arguments.panels)
        bias, spread, coverage, width = study(name, seeds, method=arguments.method)
        seconds = (time.process_time() - start) / len(seeds)
        print(f"| {name} | {bias:.3f} | {spread:.3f} | {coverage:.1%} | {width:.2f} | {seconds:.2f} |", flush=True)
