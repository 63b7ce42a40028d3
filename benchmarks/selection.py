"""Reweighting and diagnosis. docs/missingness.md gives the figures. `coat` needs --data, with coat/*.csv in it."""

import resource
import time
import warnings

import numpy as np
import pandas as pd
from harness import main, report, timed
from scipy.sparse import coo_array
from simulate import low_rank, netflix_like

import rankfill as rf


def coat(arguments):
    """Fitted and tuned on the self-selected ratings and the features. The randomized ratings only score."""
    if arguments.data is None:
        return print("| Coat is skipped: it needs --data | | | | | |")
    train, test = (pd.read_csv(arguments.data / f"coat/{name}.csv") for name in ("self_selected", "randomized"))
    features = {
        f"{side}_features": pd.read_csv(arguments.data / f"coat/{side}_features.csv", index_col=0)
        for side in ("user", "item")
    }

    def show(case, seconds, predicted):
        misses = predicted - test.rating
        print(f"| Coat, {case} | {seconds:.3g} s | | | | MSE {np.mean(misses**2):.3f}, bias {misses.mean():+.2f} |")

    def fitted(method, debias):
        return rf.Recommender(method, debias=debias, random_state=arguments.seed).fit(train, **features)

    chance = rf.Propensity().fit(coo_array((train.rating, (train.user, train.item))), *features.values())
    for method in "als", "bayes":
        seconds, plain = timed(lambda method=method: fitted(method, False), 2)
        predicted = plain.predict(test.user, test.item)
        show(method, seconds, predicted)
        # The baseline that any debiasing must beat: move the mean of all predictions to the weighted mean.
        ratings = coo_array((train.rating, (train.user, train.item))).tocsr()
        everywhere = plain.predict(*chance.sample())
        shift = np.average(ratings.data, weights=chance.weights(ratings)) - everywhere.mean()
        show(f"{method} shifted to the weighted mean", seconds, np.clip(predicted + shift, 1, 5))
        seconds, model = timed(lambda method=method: fitted(method, True), 1)
        show(f"{method} with debias=True", seconds, model.predict(test.user, test.item))


def propensity(arguments):
    """Row and column effects and a cell covariate, beside scikit-learn on the design matrix."""
    from scipy.sparse import eye_array, hstack
    from sklearn.linear_model import LogisticRegression

    random, shape = np.random.default_rng(arguments.seed), (1000, 500)
    covariate = random.normal(size=shape)
    mask = random.logistic(size=shape) < random.normal(size=(1000, 1)) + random.normal(size=500) + covariate - 1

    def peer(solver):
        rows, cols = np.indices(shape).reshape(2, -1)
        parts = eye_array(shape[0], format="csr")[rows], eye_array(shape[1], format="csr")[cols]
        design = hstack([*parts, coo_array(covariate.reshape(-1, 1))], format="csr")
        model = LogisticRegression(C=np.inf, solver=solver, tol=1e-8, max_iter=1000).fit(design, mask.ravel())
        return model.predict_proba(design)[:, 1].reshape(shape)

    model = rf.Propensity(interactions=False, penalty=0, rank=0)
    ours, chance = timed(lambda: model.fit(mask, cell_features=covariate).probability(), 3)
    for solver in "lbfgs", "newton-cg":
        theirs, expected = timed(lambda solver=solver: peer(solver), 1)
        gap = f"chances differ by {np.abs(chance - expected).max():.0e}"
        report("Propensity, 1,000 x 500", ours, f"scikit-learn, {solver}", theirs, gap)


def netflix(arguments, share=1.0):
    user, item, _, _ = netflix_like(share, arguments.seed)
    mask = rf.Observed.from_triples(user, item, np.ones(len(user)))
    del user, item
    start = time.process_time()
    model = rf.Propensity().fit(mask)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"| Propensity, {len(mask):,} cells | {seconds:.3g} CPU s | | | | rank {model.rank_}, peak {peak:.1f} GB |")


def netflix_tenth(arguments):
    netflix(arguments, 0.1)


def little(arguments):
    """How often MCAR tables are rejected at the 5% level, and the time beside pyampute's test."""
    from pyampute.exploration.mcar_statistical_tests import MCARTest

    for rows, cols in (200, 5), (1000, 8):
        found = [rf.diagnose(low_rank(rows, cols, 2, missing=0.2, seed=arguments.seed + k)[0]) for k in range(500)]
        rates = np.mean([(one.little.p_value < 0.05, one.mcar_refuted) for one in found], axis=0)
        print(f"| MCAR, {rows:,} x {cols} | | | | | Little's test rejects {rates[0]:.1%}, any test {rates[1]:.1%} |")
    table = pd.DataFrame(low_rank(5000, 12, 3, missing=0.15, seed=arguments.seed)[0])
    ours, result = timed(lambda: rf.diagnose(table))
    theirs, p_value = timed(lambda: MCARTest("little")(table), 1)
    accuracy = f"p {result.little.p_value:.3f}, against {p_value:.3f} without EM"
    report("All of diagnose, 5,000 x 12", ours, "pyampute, Little's test alone", theirs, accuracy)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rf.RankfillWarning)
    main([coat, propensity, little, netflix_tenth, netflix], __doc__)
