"""The cells of a mask as Bernoulli trials, and passes of the logistic loss over them.

A large sparse mask is represented by its observed cells and a sample of its holes. As in a
case-control study, each trial's logit is then offset by the log of the chance that a hole there is sampled.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.kernels import products
from rankfill.kernels.vector import pad, padded

_TRIALS_A_SHARD = 1 << 15
_SHARDS_AT_ONCE = 16  # Each returns a whole column side.
_LEAST_SAMPLE = 1_000_000


@dataclass(frozen=True, eq=False)
class _Shard:
    rows: slice
    indptr: np.ndarray
    cols: np.ndarray
    holes: np.ndarray  # 1 or 0.
    log_sampled: np.ndarray
    covariates: np.ndarray  # Features x trials.

    def spread(self, amounts: np.ndarray, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """S right and S' left, where S has `amounts` at the trials."""
        by_row, by_column = (
            padded(len(self.indptr) - 1, right.shape[1], right.dtype),
            padded(len(right), left.shape[1], left.dtype),
        )
        products.times(self.indptr, self.cols, amounts, right, by_row)
        products.transposed_times(self.indptr, self.cols, amounts, left[self.rows], by_column)
        return by_row, by_column


@dataclass(frozen=True, eq=False)
class Logits:
    """left right' plus the cell features times `slopes`."""

    left: np.ndarray
    right: np.ndarray
    slopes: np.ndarray


def log_sampled(exposure: tuple[np.ndarray, np.ndarray] | None, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The log of the chance that a hole is sampled, from each row's expected draws and each column's share of them."""
    return np.zeros(len(rows)) if exposure is None else np.log(-np.expm1(-exposure[0][rows] * exposure[1][cols]))


class Trials:
    """Every cell if there are at most `most`, or few more than are observed; else those and a sample of holes."""

    def __init__(self, mask: Observed, cell_features: np.ndarray | None, most: int, seed: int, runner: Runner) -> None:
        self.shape, self._runner, (height, width) = mask.shape, runner, mask.shape
        self.sampled = height * width > max(most, 4 * len(mask))
        self.dtype = np.dtype(np.float32 if height * width > most else np.float64)
        counts, popularity = np.diff(mask.indptr), np.bincount(mask.cols, minlength=width) + 1.0
        # Holes are drawn where observed cells are common, which is where they tell most.
        draws = (counts + 1.0) * max(1.0, _LEAST_SAMPLE / (len(mask) + height))
        tickets = np.ceil(popularity * (8 * width / popularity.sum())).astype(np.int64)
        urn, chance = np.repeat(np.arange(width), tickets), (tickets / tickets.sum()).astype(np.float32)

        self.exposure = (draws.astype(np.float32), chance) if self.sampled else None

        def shard(bounds: tuple[int, int]) -> _Shard:
            first, stop = bounds
            lines = np.arange(stop - first)
            keys = np.repeat(lines << 32, counts[first:stop]) | mask.cols[mask.indptr[first] : mask.indptr[stop]]
            if self.sampled:
                random = np.random.default_rng([seed, first])
                others = np.repeat(lines << 32, random.poisson(draws[first:stop]))
                others |= urn[random.integers(len(urn), size=len(others))]
            else:
                others = (lines[:, None] << 32 | np.arange(width)).ravel()
            keys = np.sort(np.concatenate([2 * keys, 2 * others + 1]))
            keys = keys[np.diff(keys >> 1, prepend=-1) > 0]
            rows, cols = first + (keys >> 33), ((keys >> 1) & 0xFFFFFFFF).astype(np.int32)
            offset = log_sampled(self.exposure, rows, cols).astype(self.dtype)
            covariates = np.empty((0, len(keys))) if cell_features is None else cell_features[rows, cols].T
            indptr = np.searchsorted(rows, np.arange(first, stop + 1))
            return _Shard(
                slice(first, stop), indptr, cols, (keys & 1).astype(np.int8), offset, covariates.astype(self.dtype, "C")
            )

        ends = np.cumsum(counts + draws if self.sampled else np.full(height, width))
        cuts = np.flatnonzero(np.diff(ends // max(_TRIALS_A_SHARD, 32 * width), prepend=-1)).tolist()
        self._shards = runner.map(shard, list(pairwise([*cuts, height])))
        self.count = sum(len(part.cols) for part in self._shards)

    def sums(
        self, logits: Logits, left: np.ndarray, right: np.ndarray, variances: bool = False
    ) -> tuple[float, Logits]:
        """The loss, and for S = chance - seen at the trials: S right, S' left, and S times the cell features.

        With `variances`, S is chance x (1 - chance) and the cell features are squared.
        """
        own = pad(logits.left, self.dtype), pad(logits.right, self.dtype)
        sides = own if left is logits.left else (pad(left, self.dtype), pad(right, self.dtype))

        def task(shard: _Shard) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
            out, offset = np.empty(len(shard.cols) + 3, self.dtype), shard.log_sampled
            products.residuals(shard.indptr, shard.cols, offset, offset[:0], own[0][shard.rows], own[1], out)
            against = out[:-3]  # The logit of a hole.
            for slope, feature in zip(logits.slopes.tolist(), shard.covariates, strict=True):
                against -= slope * feature
            np.clip(against, -60, 60, out=against)
            holes, total = shard.holes.astype(self.dtype), np.exp(against)
            total += 1
            absent = np.reciprocal(total)
            np.subtract(1, absent, out=absent)
            amounts = absent * (1 - absent) if variances else np.subtract(holes, absent, out=absent)
            loss = np.log(total, out=total)
            loss -= np.multiply(against, holes, out=holes)
            of_features = (shard.covariates**2 if variances else shard.covariates) @ amounts
            return loss.sum(dtype=float), *shard.spread(amounts, *sides), of_features

        loss, by_row, by_column, by_feature = 0.0, [], np.zeros(sides[1].shape), np.zeros(len(logits.slopes))
        for first in range(0, len(self._shards), _SHARDS_AT_ONCE):
            for part in self._runner.map(task, self._shards[first : first + _SHARDS_AT_ONCE]):
                loss, by_feature = loss + part[0], by_feature + part[3]
                by_row.append(part[1][:, : right.shape[1]])
                by_column += part[2]
        return loss, Logits(np.concatenate(by_row, dtype=float), by_column[:, : left.shape[1]], by_feature)
