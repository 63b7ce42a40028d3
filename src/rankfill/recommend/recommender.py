"""The front door for ratings."""

import copy
import os
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from rankfill.core import archive
from rankfill.core import progress as bars
from rankfill.core.errors import RankfillError, RankfillWarning, counted, some
from rankfill.core.observed import Observed
from rankfill.core.settings import check_choice, check_fraction, check_number, check_rank, is_auto, seed_of
from rankfill.core.shards import Runner, threads
from rankfill.recommend import lists
from rankfill.recommend.debias import calibrated, debiased
from rankfill.recommend.features import encoded, feature_ids
from rankfill.recommend.ids import Ids, as_series
from rankfill.recommend.ratings import Columns, Events, Scale
from rankfill.recommend.taste import Features, Taste, alternated_taste, sampled_taste
from rankfill.recommend.uptake import alternated_uptake, spectral_uptake
from rankfill.solvers.factors import pair_products
from rankfill.solvers.implicit import Uptake
from rankfill.solvers.spectrum import MOST_VECTORS, feature_count, mask_spectrum

_QUICK_VECTORS = 32  # For the lists of ALS on more than _QUICK_FROM ratings.
_QUICK_FROM = 2_000_000


@archive.storable
class Recommender:
    """Predicts ratings and ranks items for users, by id.

    Parameters
    ----------
    method
        "bayes" is the most accurate and tunes nothing. "als" is the quickest.
    rank
        The number of factors.
    debias
        Whether to correct for users' choice of what to rate, so that predictions suit all items. It fits several times.
    penalty
        For "als": as `ALS`'s, in the units of the ratings.
    max_iter
        For "als", the most sweeps. For "bayes", the number of sweeps that are averaged.
    progress
        Whether long work shows a bar on a terminal or in a notebook.

    Attributes
    ----------
    users_, items_ : arrays of ids
    settings_ : dict
        What the "auto" settings came to.
    notes : list of str
        Every row left out or merged, and every assumption.

    >>> ratings = {"user": ["ann", "ann", "bo"], "item": [7, 8, 7], "rating": [5, 4, 5]}
    >>> Recommender().fit(ratings).recommend(["bo"]).item.tolist()
    [8]
    """

    def __init__(
        self,
        method: str = "bayes",
        rank: int | str = "auto",
        debias: bool = False,
        *,
        penalty: float | str = "auto",
        max_iter: int | str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.method, self.rank, self.penalty, self.max_iter = method, rank, penalty, max_iter
        self.debias, self.random_state, self.n_jobs, self.progress = debias, random_state, n_jobs, progress

    def fit(
        self,
        frame: Any,
        user: Any = "user",
        item: Any = "item",
        rating: Any = "rating",
        *,
        counts: Any = None,
        user_features: pd.DataFrame | None = None,
        item_features: pd.DataFrame | None = None,
    ) -> Self:
        """Learn from a pandas, polars or Arrow table with a row for each rating.

        With `rating=None` each row only says that the user took up the item, and `counts` may name
        a column of how often. The features are frames indexed by id, which may include ids with no ratings.
        """
        check_choice("method", self.method, ("bayes", "als"))
        check_choice("debias", self.debias, (True, False))
        check_number("penalty", self.penalty, 0, auto=True)
        check_number("max_iter", self.max_iter, 1, whole=True, auto=True)
        if self.method == "bayes" and not is_auto(self.penalty):
            raise RankfillError('A penalty applies only to the method "als". "bayes" learns its own.')
        columns, seed = Columns(user, item, rating, counts), seed_of(self.random_state)
        events = Events.of(frame, columns)
        notes, scale = events.notes, None if rating is None or events.values is None else Scale.of(events.values)
        if scale is not None and scale.low == scale.high:
            notes.append(f"Every rating is {scale.low:g}, so they were read as implicit feedback.")
            columns, events, scale = replace(columns, rating=None), replace(events, values=None), None
        if self.debias and scale is None:
            raise RankfillError("debias corrects ratings, and implicit feedback has none. Leave it out.")

        with bars.shown(self.progress), threads(self.n_jobs) as runner:
            sides = [("user", events.users, user_features), ("item", events.items, item_features)]
            (users, rows), (items, cols) = runner.map(lambda s: Ids.of(s[0], s[1], feature_ids(s[2], s[0])), sides)
            check_rank(self.rank, (len(users), len(items)))
            features = encoded(user_features, users, notes), encoded(item_features, items, notes)
            # The last row and column stay empty, and stand for any unknown id.
            cells, repeats = events.matrix(rows, cols, (len(users) + 1, len(items) + 1), scale)
            del rows, cols
            self._taste, self._uptake = self._models(cells, scale, features, seed, runner, notes)
        self._columns, self._users, self._items, self._scale = columns, users, items, scale
        self._seen, self.notes = cells.positions(), notes + repeats
        self.settings_ = {"rank": self._uptake.right.shape[1]} if self._taste is None else dict(self._taste.settings)
        if "penalty" in self.settings_ and scale is not None:
            self.settings_["penalty"] *= scale.spread
        if not self.settings_.pop("converged", True):
            self.notes.append(f"ALS did not converge in {counted(self.settings_['sweeps'], 'sweep')}.")
            warnings.warn(self.notes[-1], RankfillWarning, stacklevel=2)
        return self

    def _models(
        self, cells: Observed, scale: Scale | None, features: Features, seed: int, runner: Runner, notes: list[str]
    ) -> tuple[Taste | None, Uptake]:
        als, rank, taste = self.method == "als", self.rank, None
        if scale is None and als:
            return None, alternated_uptake(cells, features, rank, self.penalty, self.max_iter, seed, runner)
        vectors = _QUICK_VECTORS if als and len(cells) > _QUICK_FROM else MOST_VECTORS
        spectrum = mask_spectrum(cells, vectors if is_auto(rank) or scale else max(int(rank), vectors), seed, runner)
        if scale is not None:
            if als:
                penalty = self.penalty if is_auto(self.penalty) else float(self.penalty) / scale.spread
                fit = partial(alternated_taste, penalty=penalty)
            else:
                fit = partial(sampled_taste, spectrum=spectrum.leading(n) if (n := feature_count(cells)) else None)
            fit = partial(fit, features=features, rank=rank, sweeps=self.max_iter, seed=seed, runner=runner)
            taste = debiased(fit, cells, features, seed, runner, notes) if self.debias else fit(cells)
        return taste, spectral_uptake(cells, spectrum, features, rank, seed, runner)

    def predict(self, users: Any, items: Any, interval: float | None = None) -> Any:
        """Ratings, pair by pair, within the scale; for implicit feedback, scores from 0 to 1.

        An unknown user or item counts as a typical new one, with a warning. With `interval`, such as
        0.9, the result is a frame: user, item, rating, lower, upper, and the `source` of each rating.
        """
        self._require_fit()
        users, items = _paired(as_series(users), as_series(items))
        rows, cols = self._users.find(users), self._items.find(items)
        for ids, wanted, places in ((self._users, users, rows), (self._items, items, cols)):
            if len(places) and places.max() < 0 and (max(rows.max(), cols.max()) < 0 or ids.misspelt(wanted)):
                raise ids.none_known(wanted)
        source = (rows < 0) + 2 * (cols < 0)
        rows, cols = _or_typical(self._users, users, rows), _or_typical(self._items, items, cols)
        with threads(self.n_jobs) as runner:
            if self._taste is None or self._scale is None:
                if interval is not None:
                    raise RankfillError("Implicit feedback has no ratings, and so no intervals.")
                return pair_products(self._uptake.left, self._uptake.right, rows, cols, runner).clip(0, 1)
            values = self._taste.completion.at(rows, cols, runner)
        ratings = self._scale.restore(values)
        if interval is None:
            return ratings
        check_fraction("interval", interval)
        widths = self._taste.half_widths(rows, cols, interval)
        ends = {"lower": self._scale.restore(values - widths), "upper": self._scale.restore(values + widths)}
        source = pd.Categorical.from_codes(source, ["model", "unknown user", "unknown item", "unknown user and item"])
        return pd.DataFrame({"user": users.array, "item": items.array, "rating": ratings, **ends, "source": source})

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        candidates: Any = None,
        exclude: Any = None,
        by: str = "both",
        include_seen: bool = False,
    ) -> pd.DataFrame:
        """Each user's best `n` items, as a frame: user, rank, item, score. Ties go to the id that sorts first.

        `candidates` and `exclude` are lists of items, or tables of user and item. `by` is "uptake"
        (how likely the user is to take the item up), "rating", or "both": uptake times the chance of
        a rating above the mean of all. An unknown user gets a typical new user's list, with a warning.
        """
        self._require_fit()
        check_number("n", n, 1, whole=True)
        check_choice("by", by, ("both", "uptake") if self._taste is None else ("both", "uptake", "rating"))
        wanted = as_series(self.users_ if users is None else users).drop_duplicates()
        rows = _or_typical(self._users, wanted, self._users.matching(wanted))
        factors, odds = (self._uptake.left, self._uptake.right), None
        if self._taste is not None and by != "uptake":
            factors, odds = (self._taste.product(), None) if by == "rating" else (factors, self._taste.log_odds())
        request = lists.Request(wanted, rows, self._items, self._columns, None if include_seen else self._seen)
        with bars.shown(self.progress), threads(self.n_jobs) as runner:
            places, ranks, cols, scores = request.top(factors, odds, n, candidates, exclude, runner)
        scores = self._scale.restore(scores) if by == "rating" and self._scale else scores.astype(float)
        return pd.DataFrame({"user": wanted.array[places], "rank": ranks, "item": self.items_[cols], "score": scores})

    def similar_items(self, items: Any = None, n: int = 10) -> pd.DataFrame:
        """The `n` items that the same users take up, as a frame: item, rank, similar, score (a cosine)."""
        self._require_fit()
        check_number("n", n, 1, whole=True)
        wanted = as_series(self.items_ if items is None else items).drop_duplicates()
        if ((cols := self._items.matching(wanted)) < 0).any():
            raise self._items.none_known(wanted[cols < 0], "follow")
        with bars.shown(self.progress), threads(self.n_jobs) as runner:
            places, ranks, others, scores = lists.similar(self._uptake, cols, n, runner)
        columns = {"item": wanted.array[places], "rank": ranks, "similar": self.items_[others]}
        return pd.DataFrame({**columns, "score": scores.astype(float)})

    def fold_in(self, frame: Any, **names: Any) -> Self:
        """A model of the users in `frame` alone, from their ratings there, with no refit. This one is unchanged.

        The columns have the names that `fit` was given, unless `user`, `item`, `rating` or `counts` say otherwise.
        """
        self._require_fit()
        columns, new = replace(self._columns, **names), copy.copy(self)
        if columns.rating is None and not self.implicit_:
            raise RankfillError("This model was fitted to ratings, so new users need ratings too.")
        events = Events.of(frame, replace(columns, rating=None) if self.implicit_ else columns)
        new._users, rows = Ids.of("user", events.users)
        cols = self._items.matching(events.items, "were rated")
        cells, repeats = events.matrix(rows, cols, (len(new._users) + 1, len(self._items) + 1), self._scale)
        new._seen, new.notes = cells.positions(), events.notes + repeats
        if unknown := events.items[cols < 0].drop_duplicates().tolist():
            new.notes.append(f"Left out the ratings of unknown items: {some(unknown, len(unknown))}.")
            warnings.warn(new.notes[-1], RankfillWarning, stacklevel=2)
        with threads(self.n_jobs) as runner:
            new._taste = self._taste and self._taste.fold_in(cells, runner)
            new._uptake = self._uptake.fold_in(cells, runner)
        new._uptake.left[np.diff(cells.indptr) == 0] = self._uptake.left[-1]
        return new

    def calibrate(self, frame: Any) -> Self:
        """A copy whose ratings are shifted and stretched to fit `frame`, ratings of items that were shown at random."""
        self._require_fit()
        if self._taste is None or self._scale is None:
            raise RankfillError("Implicit feedback has no ratings to calibrate.")
        events, new = Events.of(frame, self._columns), copy.copy(self)
        pairs = (self._users, events.users), (self._items, events.items)
        rows, cols = (_or_typical(ids, wanted, ids.matching(wanted)) for ids, wanted in pairs)
        with threads(self.n_jobs) as runner:
            new._taste = calibrated(self._taste, rows, cols, self._scale.apply(np.asarray(events.values)), runner)
        new.notes = [*self.notes, *events.notes, f"Calibrated on {counted(len(rows), 'randomized rating')}."]
        return new

    @property
    def users_(self) -> np.ndarray:
        return self._users.values

    @property
    def items_(self) -> np.ndarray:
        return self._items.values

    @property
    def implicit_(self) -> bool:
        return self._scale is None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its ids and seen items, to one file, which `rankfill.load` reads."""
        self._require_fit()
        archive.save(self, path)

    def __repr__(self) -> str:
        if not hasattr(self, "settings_"):
            return f"Recommender({self.method!r}), not fitted"
        settings = ", ".join(f"{name} {value:.3g}" for name, value in self.settings_.items())
        sizes = counted(len(self._seen), "rating" if self._scale else "event"), counted(len(self._users), "user")
        return f"Recommender({self.method!r}: {settings}) of {sizes[0]} by {sizes[1]} on {len(self._items):,} items"

    def _require_fit(self) -> None:
        if not hasattr(self, "settings_"):
            raise RankfillError("This Recommender is not fitted yet. Call fit first.")


def _paired(users: pd.Series, items: pd.Series) -> tuple[pd.Series, pd.Series]:
    """One user goes with many items, and one item with many users."""
    if len(users) == 1 != len(items):
        return users.repeat(len(items)), items
    if len(items) == 1 != len(users):
        return users, items.repeat(len(users))
    if len(users) != len(items):
        raise RankfillError(f"Ids come in pairs, but there are {len(users):,} users and {len(items):,} items.")
    return users, items


def _or_typical(ids: Ids, wanted: pd.Series, places: np.ndarray) -> np.ndarray:
    if unknown := wanted[places < 0].drop_duplicates().tolist():
        message = f"{counted(len(unknown), f'unknown {ids.kind}')} taken as typical: {some(unknown, len(unknown))}."
        warnings.warn(message, RankfillWarning, stacklevel=3)
    return np.where(places < 0, np.int32(len(ids)), places)
