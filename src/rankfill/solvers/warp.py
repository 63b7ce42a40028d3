"""Standardizing columns for a Gaussian model, and straightening the skewed ones by a shifted logarithm."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill.core.archive import storable

_SKEWED = 0.3
_SKEW_LEFT = 0.25  # For means, taking out all of the skew would stretch the short tail too far.
_KNEES = np.geomspace(10, 0.1, 16)  # In standard deviations.
_MOST_ROWS = 4000  # On which a knee is chosen.


@storable
@dataclass(frozen=True, eq=False)
class Warp:
    """With u = (x - edge) / knee, a model sees (t - mean) / scale, where t is log(1 + u) if bent and u > 0, else u."""

    bent: np.ndarray
    edge: np.ndarray
    knee: np.ndarray  # Negative where the long tail is on the left.
    mean: np.ndarray
    scale: np.ndarray
    most: np.ndarray  # The largest t to give back: the exponential must not magnify a wild guess.

    def apply(self, rows: np.ndarray) -> np.ndarray:
        result = np.ascontiguousarray((rows - self.edge) / self.knee)
        bent = result[:, self.bent]
        result[:, self.bent] = np.log1p(bent.clip(0)) + bent.clip(None, 0)
        result -= self.mean
        result /= self.scale
        return result

    def of(self, columns: list[int]) -> "Warp":
        return Warp(*(field[columns] for field in vars(self).values()))

    def restore(self, means: np.ndarray, variances: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moments of x from those that a model gives, as (cells, models) arrays; lognormal where bent."""
        column, bent = (cols, None), self.bent[cols]
        means, variances = means * self.scale[column] + self.mean[column], variances * self.scale[column] ** 2
        centre = np.exp(np.minimum(means[bent] + variances[bent] / 2, self.most[cols[bent], None]))
        means[bent], variances[bent] = centre - 1, centre**2 * np.expm1(variances[bent].clip(None, 3))
        return means * self.knee[column] + self.edge[column], variances * self.knee[column] ** 2


def fit_warp(rows: np.ndarray, bend: bool, skew_left: float = _SKEW_LEFT) -> Warp:
    """Learn from rows with NaN in their holes and no empty column. The result ignores the columns' units."""
    width = rows.shape[1]
    bent, edge, knee, most = np.zeros(width, bool), np.nanmean(rows, axis=0), _deviations(rows), np.zeros(width)
    for j in range(width if bend else 0):
        values = rows[~np.isnan(rows[:, j]), j]
        some = (values[:_MOST_ROWS] - edge[j]) / knee[j]
        if len(np.unique(some)) > 3 and abs(skew := skewness(some)) > _SKEWED:
            end = values.min() if skew > 0 else values.max()
            left = skewness(np.log(np.abs(some - (end - edge[j]) / knee[j]) + _KNEES[:, None]))
            knee[j] *= np.sign(skew) * _KNEES[np.argmax(np.append(left[:-1] < skew_left * abs(skew), True))]
            bent[j], edge[j], most[j] = True, end, np.log1p(1.5 * np.ptp(values) / abs(knee[j]))
    warp = Warp(bent, edge, knee, np.zeros(width), np.ones(width), most)
    if not bent.any():
        return warp
    warped = warp.apply(rows)
    return replace(warp, mean=np.nanmean(warped, axis=0), scale=_deviations(warped))


def skewness(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    centred = values - values.mean(axis=-1, keepdims=True)
    squares = centred * centred
    return (squares * centred).mean(axis=-1) / squares.mean(axis=-1) ** 1.5


def _deviations(rows: np.ndarray) -> np.ndarray:
    deviations = np.nanstd(rows, axis=0)
    return np.where(deviations > 0, deviations, 1.0)
