"""Each column's error on held-out cells, beside that of mean filling."""

import numpy as np
import pandas as pd

from rankfill.core.encoding import Encoded
from rankfill.core.errors import some
from rankfill.estimators.held_out import HeldOut

_LEAST_GAIN = 0.01  # Of the error.


def held_levels(table: Encoded, held: HeldOut, j: int, values: np.ndarray) -> np.ndarray:
    """One of the arrays of `held`, as a row for each hidden cell of category j and a column for each level."""
    own = values[table.groups[held.cols] == j]
    return table.level_scores(own.reshape(-1, np.count_nonzero(table.groups == j)), j)


def score_columns(table: Encoded, held: HeldOut, missing: np.ndarray) -> pd.DataFrame:
    """The frame of `Imputation.scores` for the columns to fill, indexed by their positions."""
    coded, width = table.groups[held.cols], len(table.sources)
    numeric = (table.level_counts[coded] == 0) & ~np.isnan(held.values)
    keys, places = [coded[numeric]], table.sources[coded[numeric]]
    fills = (table.schema.legal(values[numeric], places) for values in (held.values, held.means))
    losses = [np.array([(values - held.truth[numeric]) ** 2 for values in fills])]
    for j, _ in table.categories():
        truth, *guesses = (held_levels(table, held, j, v).argmax(axis=1) for v in (held.truth, held.values, held.means))
        keys.append(np.full(len(truth), j))
        losses.append(np.array(guesses) != truth)

    key, (ours, theirs) = np.concatenate(keys), np.hstack(losses)
    counts, root = np.bincount(key, minlength=width), np.where(table.level_counts, 1, 0.5)
    with np.errstate(invalid="ignore", divide="ignore"):
        loss, mean_loss, square = (np.bincount(key, x, width) / counts for x in (ours, theirs, (ours - theirs) ** 2))
        gain = mean_loss - loss
        doubt = np.sqrt((square - gain**2).clip(0) / counts)
    error, mean_error = loss**root, mean_loss**root
    frame = {
        "column": [table.names[first] for first in table.firsts],
        "role": table.schema.roles[table.sources],
        "missing": missing,
        "held_out": counts,
        "error": error,
        "mean_error": mean_error,
        "better": (gain > doubt) & (error < (1 - _LEAST_GAIN) * mean_error),
    }
    return pd.DataFrame(frame, index=table.sources)[table.schema.filled[table.sources]]


def verdicts(scores: pd.DataFrame) -> list[str]:
    """A note that names the columns with holes in which the method gained nothing."""
    names = scores.column[(scores.missing > 0) & (scores.mean_error > 0) & ~scores.better].tolist()
    return [
        f"On held-out cells the model is no better than the mean or commonest level for {some(names, len(names), 10)}."
    ] * bool(names)
