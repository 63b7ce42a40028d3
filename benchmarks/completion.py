"""The textbook methods beside the fastest tools that do the same. docs/benchmarks.md says what to install."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import main, report, run_r, timed
from scipy.sparse import coo_array
from simulate import low_rank, netflix_like

import rankfill as rf

TEXTBOOK = {"center": None, "scale": False}


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def r_soft_impute(matrix, penalties, repeats):
    with tempfile.NamedTemporaryFile() as file:
        matrix.tofile(file.name)
        return np.median([run_r("soft_impute.R", file.name, *matrix.shape, *penalties) for _ in range(repeats)], axis=0)


def objectives(matrix, ours, theirs):
    best = rf.SoftImpute(30, tol=1e-9, **TEXTBOOK).fit(matrix).objective_
    return f"objective above the least by {ours / best - 1:.0e}, against {theirs / best - 1:.0e}"


def soft_impute(arguments):
    matrix, _ = low_rank(seed=arguments.seed)
    ours, model = timed(lambda: rf.SoftImpute(30, **TEXTBOOK).fit(matrix), 11)
    theirs, objective = r_soft_impute(matrix, [30], 5)
    report("SoftImpute, penalty 30", ours, "R softImpute", theirs, objectives(matrix, model.objective_, objective))


def path(arguments):
    (matrix, _), penalties = low_rank(seed=arguments.seed), np.geomspace(180, 30, 20)
    ours, models = timed(lambda: rf.SoftImpute(**TEXTBOOK).path(matrix, penalties))
    theirs, objective = r_soft_impute(matrix, penalties, 1)
    accuracy = objectives(matrix, models[-1].objective_, objective)
    report("SoftImpute, 20 penalties", ours, "R softImpute", theirs, accuracy)


def pca(arguments):
    from statsmodels.multivariate.pca import PCA

    matrix, full = low_rank(seed=arguments.seed)
    ours, filled = timed(lambda: rf.IterativePCA(20, **TEXTBOOK).fit_transform(matrix))
    options = {"standardize": False, "demean": False, "normalize": False, "missing": "fill-em"}
    theirs, peer = timed(lambda: PCA(matrix, 20, **options), 1)
    holes = np.isnan(matrix)
    accuracy = f"RMSE {rmse(filled[holes], full[holes]):.4f}, against {rmse(peer.projection[holes], full[holes]):.4f}"
    report("IterativePCA, rank 20", ours, "statsmodels", theirs, accuracy)


def neighbors(arguments):
    from sklearn.impute import KNNImputer

    matrix, _ = low_rank(20000, 50, 5, missing=0.2, seed=arguments.seed)
    ours, filled = timed(lambda: rf.NeighborImputer(5, **TEXTBOOK).fit_transform(matrix), 3)
    theirs, expected = timed(lambda: KNNImputer(n_neighbors=5).fit_transform(matrix), 1)
    accuracy = f"values differ by {np.abs(filled - expected).max():.0e} at most"
    report("NeighborImputer, k = 5", ours, "scikit-learn", theirs, accuracy)


def als(arguments):
    from cmfrec import CMF

    user, item, rating, is_test = netflix_like(seed=arguments.seed)
    train, test = ([column[part] for column in (user, item, rating)] for part in (~is_test, is_test))

    def matrix():
        return coo_array((train[2], (train[0], train[1])), shape=(user.max() + 1, item.max() + 1))

    tuning, tuned = timed(lambda: rf.ALS().fit(matrix()), 1)
    ours, model = timed(lambda: rf.ALS(**tuned.settings_).fit(matrix()), 3)
    options = {"k": 32, "lambda_": 25, "niter": 10, "use_cg": True, "finalize_chol": False, "use_float": True}
    theirs, peer = timed(lambda: CMF(**options, precompute_for_predictions=False, verbose=False).fit(matrix()), 1)
    errors = [rmse(np.clip(p, 1, 5), test[2]) for p in (model.estimate(*test[:2]), peer.predict(*test[:2]))]
    accuracy = "RMSE {:.4f}, against {:.4f}".format(*errors)
    report(f"ALS, 10 million ratings, rank {model.rank_}", ours, "cmfrec", theirs, accuracy)
    report(
        f"the same with its search of {len(tuned.search_)} settings", tuning, "cmfrec, one setting", theirs, accuracy
    )


def command(arguments):
    def run(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    table = Path(__file__).parents[1] / "examples/data/penguins.csv"
    ours, _ = timed(run("-m", "rankfill", "impute", table))
    theirs, _ = timed(run("-c", "import charset_normalizer, cyclopts, duckdb, numba, pandas, sklearn.base"))
    report("rankfill impute penguins.csv", ours, "importing its libraries", theirs, f"{ours - theirs:.2f} s more")


if __name__ == "__main__":
    main([soft_impute, path, pca, neighbors, als, command], __doc__)
