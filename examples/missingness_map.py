"""Where each method holds and fails: python examples/missingness_map.py docs/missingness.png"""

import sys

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import rankfill as rf

METHODS = ["mean", "neighbors", "softimpute", "weighted", "als", "bayes", "snn"]
PATTERNS = ["scattered", "recommender", "panel", "sequential"]
MECHANISMS = ["mcar", "mar", "mnar"]
NOISE = 0.2


def errors(repeats=5, seed=0):
    """Each method's error in each scenario, as a multiple of the noise, on a matrix of rank 4."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=(150, 4)) @ random.normal(0.5, 1, size=(4, 60))
    matrix = signal / signal.std(axis=0) + NOISE * random.normal(size=signal.shape)
    scenarios = [f"{pattern}/{mechanism}" for pattern in PATTERNS for mechanism in MECHANISMS]
    scores = rf.compare(matrix, METHODS, scenarios, repeats=repeats, random_state=seed).scores
    floor = NOISE / np.hypot(1, NOISE)  # compare measures in column standard deviations.
    return scores.pivot(index="method", columns="scenario", values="error").loc[METHODS, scenarios] / floor


def picture(table):
    figure = Figure(figsize=(9.5, 3.9), layout="constrained")
    for axes, pattern in zip(figure.subplots(1, len(PATTERNS), sharey=True), PATTERNS, strict=True):
        part = table.filter(like=f"{pattern}/").to_numpy()
        axes.imshow(part, cmap="OrRd", norm=LogNorm(1, 5), aspect="auto")
        for (row, column), value in np.ndenumerate(part):
            style = {
                "color": "white" if value > 3 else "black",
                "weight": "bold" if value == part[:, column].min() else None,
            }
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", **style)
        axes.set_title(pattern)
        axes.set_xticks(range(len(MECHANISMS)), [name.upper() for name in MECHANISMS])
        axes.set_yticks(range(len(METHODS)), METHODS)
        axes.tick_params(length=0)
    figure.suptitle("Error on the hidden cells as a multiple of the noise (1 is perfect; the best is bold)")
    return figure


if __name__ == "__main__":
    picture(errors()).savefig(sys.argv[1] if len(sys.argv) > 1 else "missingness.png", dpi=100)
