import numpy as np
import pandas as pd
import pytest
from helpers import rmse

import rankfill as rf

RANDOM = np.random.default_rng(0)
TASTES, STYLES = RANDOM.normal(size=(150, 3)), RANDOM.normal(size=(120, 3))
LIKING = 0.4 * TASTES @ STYLES.T + 0.4 * RANDOM.normal(size=120)
EVERY = pd.DataFrame(np.indices(LIKING.shape).reshape(2, -1).T, columns=["user", "item"])
EVERY["rating"] = np.rint(3 + LIKING.ravel() + RANDOM.normal(size=LIKING.size)).clip(1, 5)
CHOSEN = EVERY[RANDOM.logistic(size=LIKING.size) < 1.5 * LIKING.ravel() - 2.5]
FEATURES = {"user_features": pd.DataFrame(TASTES), "item_features": pd.DataFrame(STYLES)}


def misses(model):
    return model.predict(EVERY.user, EVERY.item) - EVERY.rating


@pytest.fixture(scope="module")
def plain():
    return rf.Recommender("als").fit(CHOSEN, **FEATURES)


def test_debiasing_removes_most_of_the_bias(plain, tmp_path):
    model = rf.Recommender("als", debias=True).fit(CHOSEN, **FEATURES)
    assert abs(misses(model).mean()) < misses(plain).mean() / 2
    assert rmse(misses(model), 0) < 0.95 * rmse(misses(plain), 0)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(misses(rf.load(tmp_path / "model")), misses(model))
    best = model.recommend([3], 5, by="rating")
    np.testing.assert_allclose(best.score, model.predict(3, best.item), atol=1e-4)
    assert abs(misses(model.fold_in(CHOSEN)).mean()) < misses(plain).mean()


def test_the_sampler_gains_too():
    before, after = (rf.Recommender(debias=debias, max_iter=20).fit(CHOSEN) for debias in (False, True))
    assert abs(misses(after).mean()) < 0.75 * misses(before).mean()
    assert rmse(misses(after), 0) < rmse(misses(before), 0)
    frame = after.predict(EVERY.user, EVERY.item, interval=0.9)
    assert EVERY.rating.between(frame.lower, frame.upper).mean() > 0.85


def test_calibration_on_randomized_ratings(plain):
    before = misses(plain).mean()
    assert abs(misses(plain.calibrate(EVERY.sample(400, random_state=0))).mean()) < 0.1 < before
    assert misses(plain).mean() == before


def test_tiny_and_implicit():
    ratings = {"user": ["a", "a", "b"], "item": [1, 2, 1], "rating": [5, 3, 4]}
    assert 3 <= rf.Recommender(debias=True).fit(ratings).predict("b", 2)[0] <= 5
    with pytest.raises(rf.RankfillError, match="implicit"):
        rf.Recommender(debias=True).fit(ratings, rating=None)
