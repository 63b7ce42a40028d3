import numpy as np
import pytest
from helpers import star_ratings

import rankfill as rf
from rankfill.core import checkpoint
from rankfill.solvers.factors import RowProblem

RATINGS = star_ratings()


@pytest.fixture
def fit(monkeypatch, tmp_path):
    """Fit with a checkpoint at every chance, and an interrupt after so many row solves: the predictions and solves."""
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    original = RowProblem.solve

    def fit(settings, stop=None, ratings=RATINGS, **names):
        solves = []

        def solve(*arguments):
            if len(solves) == stop:
                raise KeyboardInterrupt
            solves.append(1)
            return original(*arguments)

        monkeypatch.setattr(RowProblem, "solve", solve)
        model = rf.Recommender(**settings).fit(ratings, **names, checkpoint=tmp_path / "progress")
        return model.predict(RATINGS.user, RATINGS.item), len(solves), model.notes

    return fit


@pytest.mark.parametrize(
    ("settings", "names", "share"),
    [
        ({"max_iter": 30}, {}, 0.2),
        ({"max_iter": 30}, {}, 0.9),
        ({"method": "als", "penalty": 3.0}, {}, 0.5),
        ({"method": "als"}, {}, 0.99),
        ({"method": "als"}, {"rating": None}, 0.5),
        ({"method": "als", "rank": 2, "penalty": 3.0, "debias": True}, {}, 0.7),
    ],
    ids=["burn-in", "averaging", "als", "after a search", "implicit", "debias"],
)
def test_a_stopped_fit_resumes_to_the_same_answer(fit, tmp_path, settings, names, share):
    expected, solves, notes = fit(settings, **names)
    with pytest.raises(KeyboardInterrupt):
        fit(settings, int(share * solves), **names)
    found, left, later_notes = fit(settings, **names)
    np.testing.assert_array_equal(found, expected)
    assert left < solves and later_notes[:-1] == notes and later_notes[-1].startswith("Resumed")
    assert not list((tmp_path / "progress").iterdir())


def test_another_fit_takes_nothing_from_a_checkpoint(fit):
    settings, swapped = {"method": "als", "penalty": 3.0}, RATINGS.copy()
    swapped.loc[[0, 7096], "rating"] = RATINGS.rating[[7096, 0]].to_numpy()
    assert not swapped.equals(RATINGS)
    with pytest.raises(KeyboardInterrupt):
        fit(settings, 6)
    assert not fit(settings, ratings=swapped)[2] and not fit(settings | {"random_state": 1})[2]
    assert fit(settings, ratings=RATINGS[::-1])[2]


def test_a_damaged_checkpoint_is_named(fit, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit({}, 4)
    next((tmp_path / "progress").iterdir()).write_text("cut short")
    with pytest.raises(rf.RankfillError, match="Delete it"):
        fit({})
