"""Weighted means of the wanted cells, by any labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Averages:
    """`matrix` takes the wanted cells, row by row, to the means: one for each label of each grouping."""

    matrix: Any
    labels: dict[str, np.ndarray]
    places: dict[str, slice]

    @staticmethod
    def of(weights: np.ndarray, **groupings: np.ndarray) -> "Averages":
        """The first mean is that of all cells. A cell whose label is NaN is in no mean of that grouping."""
        labels, places, rows, cells, count = {}, {}, [], [], 0
        for name, values in {"all": np.zeros(len(weights)), **groupings}.items():
            cells.append(np.flatnonzero(~np.isnan(values)))
            labels[name], codes = np.unique(values[cells[-1]].astype(np.int64), return_inverse=True)
            rows.append(count + codes)
            places[name] = slice(count, count := count + len(labels[name]))
        row, cell = np.concatenate(rows), np.concatenate(cells)
        shares = weights[cell] / np.bincount(row, weights[cell])[row]
        return Averages(csr_array((shares, (row, cell)), shape=(count, len(weights))), labels, places)

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return self.matrix @ cells

    def distinct(self, owners: np.ndarray) -> np.ndarray:
        """For each mean, how many owners its cells have."""
        ownership = csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)))
        return np.diff((self.matrix @ ownership).indptr)
