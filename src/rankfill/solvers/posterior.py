"""What the sampler leaves: the average of its draws as two factors, and a prior for new rows."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill.core.archive import storable
from rankfill.core.observed import Observed
from rankfill.core.shards import Runner
from rankfill.solvers.completion import Completion
from rankfill.solvers.factors import Factors
from rankfill.solvers.grams import balancing, gram
from rankfill.solvers.spectrum import Spectrum, unweighted

_FARTHEST = 6.0  # Standard deviations. A new row unlike all the old ones is not extrapolated further.


@storable
@dataclass(frozen=True, eq=False)
class Profile:
    """Turns what is known of a row, apart from its values, into the features of its prior mean."""

    mean: np.ndarray
    spread: np.ndarray

    @staticmethod
    def of(counts: np.ndarray, sums: np.ndarray | None) -> "Profile":
        raw = _raw(counts, sums)[counts > 0]
        return Profile(raw.mean(axis=0), np.maximum(raw.std(axis=0), 1e-3 * np.abs(raw).max(axis=0) + 1e-30))

    def features(self, counts: np.ndarray, sums: np.ndarray | None, side: np.ndarray | None) -> np.ndarray:
        """A constant, the log count, the row's place in the mask's spectrum, and any side features."""
        learned = _raw(counts, sums)
        learned -= self.mean
        learned /= self.spread
        parts = [np.ones((len(counts), 1)), learned.clip(-_FARTHEST, _FARTHEST, out=learned)]
        return np.concatenate(parts if side is None else [*parts, side], axis=1, dtype=np.float32)


def _raw(counts: np.ndarray, sums: np.ndarray | None) -> np.ndarray:
    if sums is None:
        return np.empty((len(counts), 0), np.float32)
    counts = np.maximum(counts, 1).astype(np.float32)[:, None]
    return np.hstack([np.log(counts), sums / np.sqrt(counts)])


@storable
@dataclass(frozen=True, eq=False)
class Posterior(Completion):
    """A new row is a ridge regression toward its features times `coefficients`, on columns weighted by `trust`."""

    factors: Factors
    spectrum: Spectrum | None
    profile: Profile
    coefficients: np.ndarray
    trust: np.ndarray

    def at(self, rows: np.ndarray, cols: np.ndarray, runner: Runner) -> np.ndarray:
        return self.factors.at(rows, cols, runner)

    def dense(self, shape: tuple[int, int], skipped: Observed | None, runner: Runner) -> np.ndarray:
        return self.factors.dense(shape, skipped, runner)

    def fold_in(self, new: Observed, runner: Runner, side: np.ndarray | None = None) -> "Posterior":
        sums = None if self.spectrum is None else self.spectrum.sums(unweighted(new), runner)
        features = self.profile.features(np.diff(new.indptr), sums, side)
        weighted = replace(new, weights=self.trust[new.cols] * (1 if new.weights is None else new.weights))
        prior = features.astype(float) @ self.coefficients[: features.shape[1]]
        return replace(self, factors=self.factors.fold_in(weighted, runner, prior))


class Average:
    """The mean of many products left right', kept at a fixed rank.

    Factors can be averaged only over a few sweeps, as the chain slowly turns their axes. The
    products of those short averages are added up, and the sum is cut back to its leading part.
    """

    def __init__(self, counts: list[np.ndarray], rank: int) -> None:
        self._weights, self._rank = [(n + 1) / (n + 1).sum() for n in counts], rank
        self.sides = [np.empty((len(n), 0), np.float32) for n in counts]
        self.parts = 0

    def add(self, left: np.ndarray, right: np.ndarray) -> None:
        self.parts += 1
        old, new = (1 - 1 / self.parts) ** 0.5, self.parts**-0.5
        stacks = [np.hstack([old * kept, new * added]) for kept, added in zip(self.sides, (left, right), strict=True)]
        grams = [gram(stack, weights=weights) for stack, weights in zip(stacks, self._weights, strict=True)]
        values, *changes = balancing(grams[0], grams[1], 1e-7)
        rank = max(1, min(self._rank, int(np.count_nonzero(values))))
        self.sides = [
            stack @ change[:, :rank].astype(np.float32) for stack, change in zip(stacks, changes, strict=True)
        ]
