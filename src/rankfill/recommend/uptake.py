"""The model of who takes up what, which ranks implicit feedback alone and ratings together with taste."""

from dataclasses import replace
from typing import Any

import numpy as np

from rankfill.core.observed import Observed
from rankfill.core.settings import is_auto
from rankfill.core.sharded import Sharded
from rankfill.core.shards import Runner
from rankfill.missingness.holdout import hold_out
from rankfill.recommend.features import with_cold_rows
from rankfill.recommend.measures import list_quality
from rankfill.recommend.taste import Features
from rankfill.solvers.implicit import Uptake, implicit_als, smoothed_mask
from rankfill.solvers.ranking import Ranker
from rankfill.solvers.spectrum import MOST_VECTORS, Spectrum, mask_spectrum

_LADDER = (2, 4, 8, 16, 32, 64, MOST_VECTORS)
_MOST_SEARCHED = 500_000  # Events. With more, the largest rank has always done best or as well.
_MOST_SCORED = 3000  # Users.


def spectral_uptake(
    events: Sharded, spectrum: Spectrum, features: Features, rank: Any, seed: int, runner: Runner
) -> Uptake:
    most = len(spectrum.values)
    rank = _auto_rank(events, most, seed) if is_auto(rank) else max(1, min(int(rank), most))
    return _completed(smoothed_mask(events, spectrum, rank, runner), events, features)


def alternated_uptake(
    events: Sharded, features: Features, rank: Any, penalty: Any, sweeps: Any, seed: int, runner: Runner
) -> Uptake:
    """The automatic penalty is half of what the spectral norm of a mask with no structure would be."""
    if is_auto(rank):
        rank = _auto_rank(events, min(64, *events.shape), seed)
    if is_auto(penalty):
        penalty = sum((len(events) / side) ** 0.5 for side in events.shape) / 2
    uptake = implicit_als(events, max(1, int(rank)), penalty, 10 if is_auto(sweeps) else int(sweeps), seed, runner)
    return _completed(uptake, events, features)


def _completed(uptake: Uptake, events: Sharded, features: Features) -> Uptake:
    left = with_cold_rows(uptake.left, events.counts, features[0])
    if features[1] is None:
        return replace(uptake, left=left)
    return replace(uptake, left=left, right=with_cold_rows(uptake.right, events.moments.count, features[1]))


def _auto_rank(events: Sharded, most: int, seed: int) -> int:
    return events.whole(_best_rank, most, seed) if len(events) <= _MOST_SEARCHED else most


def _best_rank(events: Observed, most: int, seed: int, runner: Runner) -> int:
    """The rank whose top tens best find held-out events."""
    ranks = sorted({min(rank, most) for rank in _LADDER})
    gains = np.zeros(len(ranks))
    for fold in hold_out(events, seed):
        spectrum = mask_spectrum(fold.train, most, seed, runner)
        sums, users = spectrum.sums(fold.train, runner), np.unique(fold.rows)
        users = users[:: -(-len(users) // _MOST_SCORED)]
        wanted = Observed.from_triples(fold.rows, fold.cols, fold.values, events.shape)
        for place, rank in enumerate(ranks):
            lists = Ranker((sums[:, :rank], spectrum.smoother(rank))).top(users, 10, fold.train, runner)
            gains[place] += list_quality(users, lists, wanted, 10)["ndcg"]
    return ranks[int(gains.argmax())] if gains.any() else most
