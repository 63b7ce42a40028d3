"""A panel as the solvers take it, and what they return."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Units:
    """Units by periods, dense. A method learns from the cells of positive weight, and is asked for the `wanted` ones.

    Every value is finite, also in the cells that are neither.
    """

    outcome: np.ndarray
    weights: np.ndarray
    wanted: np.ndarray
    covariates: np.ndarray  # Covariates by units by periods.

    def __len__(self) -> int:
        return len(self.outcome)

    @cached_property
    def seen(self) -> np.ndarray:
        return self.weights > 0

    @cached_property
    def weight_patterns(self) -> tuple[np.ndarray, np.ndarray]:
        return distinct_rows(self.weights)

    def take(self, rows: np.ndarray) -> "Units":
        return Units(self.outcome[rows], self.weights[rows], self.wanted[rows], self.covariates[:, rows])

    def hiding(self, cells: np.ndarray) -> "Units":
        """The same units, with `cells` unseen and wanted in place of those that were."""
        return replace(self, weights=np.where(cells, 0.0, self.weights), wanted=cells)

    def explained(self, coefficients: np.ndarray) -> np.ndarray | float:
        """The covariates' part of each outcome."""
        return np.tensordot(coefficients, self.covariates, 1) if len(coefficients) else 0.0


class Model(Protocol):
    """What a method has learned about the periods."""

    @property
    def coefficients(self) -> np.ndarray: ...

    @property
    def converged(self) -> bool: ...

    def predict(self, units: Units) -> np.ndarray:
        """The untreated outcomes of any units, from their seen cells. NaN where the method has none."""


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, and the number of each row's kind, in order of appearance."""
    kinds: dict[bytes, int] = {}
    labels = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in matrix], np.intp)
    return np.unique(labels, return_index=True)[1], labels


def members(labels: np.ndarray) -> list[np.ndarray]:
    """The places of each label from 0 up."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]) if len(labels) else []
