"""Hold-outs for a matrix in which several adjacent columns stand for one category, and random sets of rows."""

import numpy as np

from rankfill.core.observed import Observed
from rankfill.missingness.holdout import MOST_HELD, Fold, hold_out, order_by_content

_ENOUGH_CELLS = 200  # Of each column in a sample.


def hold_out_groups(observed: Observed, groups: np.ndarray | None, seed: int, most: int = MOST_HELD) -> list[Fold]:
    """`hold_out`, but the cells of a row that share a group are hidden together, or one would betray another."""
    if groups is None or np.diff(groups).all():
        return hold_out(observed, seed, most)
    leading = observed.subset((np.diff(groups, prepend=-1) > 0)[observed.cols])
    keys = observed.rows() * np.int64(len(groups)) + groups[observed.cols]
    hidden = (fold.rows * np.int64(len(groups)) + groups[fold.cols] for fold in hold_out(leading, seed, most))
    return [Fold.hiding(observed, np.flatnonzero(np.isin(keys, wanted))) for wanted in hidden]


def sample_rows(observed: Observed, most: int, seed: int) -> Observed:
    """Up to `most` rows that are not empty, in a random order that does not depend on the given one.

    Rows with a column that the sample would otherwise hardly see are favoured.
    """
    random, lengths = np.random.default_rng(seed), np.diff(observed.indptr)
    order = order_by_content(observed, random)
    order = random.permutation(order[lengths[order] > 0])
    expected = observed.moments.count * (most / len(order) / min(_ENOUGH_CELLS, most / 10))
    if most < len(order) and len(rare := np.flatnonzero((expected < 1)[observed.cols])):
        delays = np.ones(observed.shape[0])
        np.minimum.at(delays, observed.row_of(rare), expected[observed.cols[rare]])
        order = order[np.sort(np.argsort(np.arange(len(order)) * delays[order], kind="stable")[:most])]
    return observed.of_rows(order[:most])
