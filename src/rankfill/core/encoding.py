"""A table of numbers and categories as a matrix, and the way back."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rankfill.core.containers import Container, Labels, container_of, row_blocks
from rankfill.core.errors import RankfillError, counted, some
from rankfill.core.observed import Observed
from rankfill.core.schema import Schema, untouched_notes


class Encoded(Container):
    """The columns that a schema uses or fills. A category is an indicator of each level, or of the second of two.

    Between the matrix and the table stand the *coded* values: one column for each of `sources`,
    with a category as the position of its level. An unknown level is a hole that is never filled.
    """

    def __init__(self, table: Container, schema: Schema) -> None:
        if len(table.all_names) != len(schema.roles):
            raise RankfillError(f"The table has {len(table.all_names)} columns, but the fit had {len(schema.roles)}.")
        self.table, self.schema, self.sparse = table, schema, table.sparse
        self.sources = np.flatnonzero(schema.used | schema.filled)
        self.level_counts = np.array([len(schema.levels[place]) for place in self.sources], int)
        self.groups: np.ndarray = np.repeat(
            np.arange(len(self.sources)), np.where(self.level_counts > 2, self.level_counts, 1)
        )
        self.firsts = np.searchsorted(self.groups, np.arange(len(self.sources)))
        super().__init__(table.original, (table.shape[0], len(self.groups)))
        self.row_labels, self.names = table.row_labels, [table.all_names[place] for place in self.sources[self.groups]]
        self._plain = not self.level_counts.any() and np.array_equal(self.sources, table.places)
        self._numeric = self.level_counts == 0
        if len(wrong := np.setdiff1d(self.sources[self._numeric], table.places)):
            raise RankfillError(f"Column {table.all_names[wrong[0]]!r} held numbers in the fit, but does not now.")
        self._stored = np.searchsorted(table.places, self.sources)

    def categories(self) -> Iterator[tuple[int, list[Any]]]:
        """The coded column of each category, with its levels."""
        return ((j, self.schema.levels[self.sources[j]]) for j in np.flatnonzero(self.level_counts).tolist())

    @cached_property
    def _codes(self) -> dict[int, np.ndarray]:
        """By coded column: -1 for a hole and -2 for an unknown level."""
        result = {}
        for j, levels in self.categories():
            known, (codes, found) = {level: i for i, level in enumerate(levels)}, self.table.factorize(self.sources[j])
            result[j] = np.array([*(known.get(level, -2) for level in found), -1], np.int16)[codes]
        return result

    def numbers(self) -> np.ndarray:
        if self._plain:
            return self.table.numbers()
        matrix = np.empty(self.shape)
        for rows in row_blocks(self.shape):
            matrix[rows, self.firsts[self._numeric]] = self.table.numbers()[rows, self._stored[self._numeric]]
        for j, codes in self._codes.items():
            shown = np.arange(self.level_counts[j] == 2, self.level_counts[j])
            matrix[:, self.groups == j] = np.where(codes[:, None] < 0, np.nan, codes[:, None] == shown)
        return matrix

    def observed(self, weights: Any = None) -> Observed:
        if self._plain:
            return self.table.observed(weights)
        if np.ndim(weights) == 2 and np.shape(weights)[1] == len(self.schema.roles):
            weights = container_of(weights).numbers()[:, self.sources[self.groups]]
        return super().observed(weights)

    def positions(self, coded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns in the table of some flagged coded cells."""
        rows, cols = np.nonzero(coded)
        return rows, self.sources[cols]

    def holes(self) -> np.ndarray:
        """Which coded cells are missing."""
        holes = np.isnan(self.table.numbers())
        if self._plain:
            return holes
        result = np.empty((self.shape[0], len(self.sources)), bool)
        result[:, self._numeric] = holes[:, self._stored[self._numeric]]
        for j, codes in self._codes.items():
            result[:, j] = codes == -1
        return result

    def unused_cell_notes(self) -> list[str]:
        """Notes on unknown levels, and on holes in columns that are neither numbers nor categories."""
        passed = [p for p in np.flatnonzero(~self.schema.measured).tolist() if (self.table.factorize(p)[0] < 0).any()]
        return [*self.unknown_level_notes(), *untouched_notes(self.schema, self.table, np.array(passed, int))]

    def unknown_level_notes(self) -> list[str]:
        names = [self.names[self.firsts[j]] for j, codes in self._codes.items() if (codes == -2).any()]
        count = sum(int((codes == -2).sum()) for codes in self._codes.values())
        return [
            f"{counted(count, 'cell')} with a level that the model does not know, kept but not used: "
            f"in {some(names, len(names))}."
        ] * bool(count)

    def leading(self, matrix: np.ndarray) -> np.ndarray:
        """The first column of the matrix for each coded column. It may be the same array."""
        return matrix if len(self.groups) == len(self.sources) else matrix[..., self.firsts]

    def level_scores(self, indicators: np.ndarray, j: int) -> np.ndarray:
        """A column for each level of coded column j, from the values of its indicators."""
        return np.hstack([1 - indicators, indicators]) if self.level_counts[j] == 2 else indicators

    def decode(self, filled: np.ndarray) -> np.ndarray:
        """Coded values that are legal, from a filled matrix, which may be overwritten."""
        coded = filled if self._plain else filled[:, self.firsts]  # A copy, which leaves the indicators as they are.
        holes, schema = self.holes(), self.schema
        if np.isfinite([schema.lower, schema.upper]).any() or (schema.roles == "whole number").any():
            for rows in row_blocks(coded.shape):
                np.copyto(coded[rows], schema.legal(coded[rows], self.sources), where=holes[rows])
        for j, _ in self.categories():
            coded[:, j] = self.level_scores(filled[:, self.groups == j], j).argmax(axis=1)
        return coded

    def write(self, coded: np.ndarray, keep_types: bool) -> Any:
        """A copy of the table with the holes of the columns to fill taken from `coded`."""
        wanted = self.schema.filled[self.sources]
        if self._plain and wanted.all():
            return self.table.restore(coded, keep_types)
        numbers, labels, own = self.table.numbers().copy(), Labels(), wanted & self._numeric
        for rows in row_blocks(coded.shape):
            numbers[rows, self._stored[own]] = coded[rows, own]
        for j, levels in self.categories():
            if wanted[j] and len(missing := np.flatnonzero(self._codes[j] == -1)):
                values = [levels[code] for code in coded[missing, j].astype(int).tolist()]
                if self.sources[j] in self.table.places and all(isinstance(v, int | float) for v in levels):
                    numbers[missing, self._stored[j]] = values
                else:
                    labels[int(self.sources[j])] = missing, values
        return self.table.restore(numbers, keep_types, labels)

    def restore(self, filled: np.ndarray, keep_types: bool = True, labels: Labels | None = None) -> Any:
        return self.write(self.decode(filled), keep_types)
