import numpy as np
import pandas as pd
import pytest
from helpers import rmse, star_ratings

import rankfill as rf

RATINGS = star_ratings().assign(time=lambda frame: frame.test * 1)


def test_scores_are_those_of_a_fit_by_hand():
    scores = rf.evaluate(RATINGS, rf.Recommender("als"), split="time", time="time", share=0.3, n=5).scores
    train, test = RATINGS[~RATINGS.test], RATINGS[RATINGS.test]
    model = rf.Recommender("als").fit(train)
    liked = test[test.rating > train.rating.mean()].groupby("user").item.agg(set)
    top = model.recommend(liked.index, 5)
    hits = np.array([[item in liked[user] for item in items] for user, items in top.groupby("user").item])
    gains, sizes = 1 / np.log2(np.arange(2, 7)), liked.map(len).to_numpy()
    expected = {
        "rmse": rmse(model.predict(test.user, test.item), test.rating),
        "mae": np.abs(model.predict(test.user, test.item) - test.rating).mean(),
        "recall": np.mean(hits.sum(axis=1) / sizes),
        "ndcg": np.mean(hits @ gains / np.cumsum(gains)[np.minimum(sizes, 5) - 1]),
        "coverage": top.item.nunique() / 120,
    }
    assert scores.loc["als"].to_dict() == pytest.approx(expected)
    assert scores.rmse["mean"] == pytest.approx(rmse(train.rating.mean(), test.rating))
    assert scores.rmse["als"] < scores.rmse["biases"] < scores.rmse["mean"]
    assert scores.ndcg["als"] > 2 * scores.ndcg["popularity"]


def test_a_split_by_user_leaves_everyone_something():
    few = RATINGS.groupby("user").head(2)
    assert rf.evaluate(few, rf.Recommender("als"), split="user", share=0.9, rating=None).notes == (
        "Held out 300 rows of 600, by the split 'user'.",
    )


def test_repeats_do_not_leak():
    assert rf.evaluate(pd.concat([RATINGS] * 2), rf.Recommender("als")).notes[0].startswith("Held out 5")


def test_unclear_dates_are_refused():
    with pytest.raises(rf.RankfillError, match="01/02/2024"):
        rf.evaluate(RATINGS.assign(time="01/02/2024"), split="time", time="time")
