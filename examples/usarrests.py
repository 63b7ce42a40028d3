"""The USArrests experiment of "An Introduction to Statistical Learning", section 12.3.

One value is hidden in each of 20 states, and rank-1 iterative PCA estimates them. The book reports a
mean correlation with the truth of 0.63, against 0.79 for the first component of the complete table.
"""

from pathlib import Path

import numpy as np

import rankfill as rf


def correlations(masks=1000, seed=0):
    table = rf.read_table(Path(__file__).parent / "data/usarrests.csv").select_dtypes("number")
    truth = ((table - table.mean()) / table.std()).to_numpy()
    pca = rf.IterativePCA(rank=1, center=None, scale=False)
    complete = pca.fit(truth).estimate()
    rng, results = np.random.default_rng(seed), []
    for _ in range(masks):
        hidden = rng.choice(50, 20, replace=False), rng.integers(4, size=20)
        holey = truth.copy()
        holey[hidden] = np.nan
        results.append(np.corrcoef([truth[hidden], pca.fit_transform(holey)[hidden], complete[hidden]])[0, 1:])
    return np.mean(results, axis=0)


if __name__ == "__main__":
    print("Mean correlation with the hidden values: {:.3f}; from the complete table: {:.3f}".format(*correlations()))
