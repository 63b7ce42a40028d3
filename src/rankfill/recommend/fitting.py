"""From a table, here or on a cluster, to the two models of a recommender."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rankfill.core.blocks import Blocks
from rankfill.core.cluster import Cluster
from rankfill.core.observed import Observed
from rankfill.core.settings import is_auto
from rankfill.core.sharded import Sharded, sharded
from rankfill.core.shards import Runner
from rankfill.recommend.dealing import Dealer
from rankfill.recommend.debias import debiased
from rankfill.recommend.features import feature_ids
from rankfill.recommend.ids import Ids
from rankfill.recommend.partitions import in_memory
from rankfill.recommend.ratings import Columns, Events, Scale, repeat_notes
from rankfill.recommend.taste import Features, Taste, alternated_taste, sampled_taste
from rankfill.recommend.uptake import alternated_uptake, spectral_uptake
from rankfill.solvers.implicit import Uptake
from rankfill.solvers.spectrum import MOST_VECTORS, feature_count, mask_spectrum

_QUICK_VECTORS = 32  # For the lists of ALS on more than _QUICK_FROM ratings.
_QUICK_FROM = 2_000_000


@dataclass(frozen=True, eq=False)
class Matrix:
    """The last row and column of `cells` are empty, and stand for any unknown id. Implicit feedback has no `scale`."""

    users: Ids
    items: Ids
    scale: Scale | None
    cells: Sharded
    seen: Observed | Blocks
    notes: list[str]

    @staticmethod
    def of(frame: Any, columns: Columns, features: tuple[Any, Any], client: Any, runner: Runner) -> "Matrix":
        table = (
            Events.of(in_memory(frame, columns), columns) if client is None else Dealer(frame, columns, Cluster(client))
        )
        notes, scale = table.notes, None if columns.rating is None else table.scale()
        valued = columns.rating is not None or columns.counts is not None
        if scale is not None and scale.low == scale.high:
            notes.append(f"Every rating is {scale.low:g}, so they were read as implicit feedback.")
            scale, valued = None, False
        sides = zip(("user", "item"), (table.users, table.items), features, strict=True)
        (users, rows), (items, cols) = runner.map(lambda s: Ids.of(s[0], s[1], feature_ids(s[2], s[0])), list(sides))
        if isinstance(table, Dealer):
            dealt = table.deal((users, items), (rows, cols), scale, valued)
            return Matrix(users, items, scale, dealt, dealt.blocks, notes + repeat_notes(dealt.blocks.repeats, valued))
        table = table if valued else replace(table, values=None)
        cells, repeats = table.matrix(rows, cols, (len(users) + 1, len(items) + 1), scale)
        return Matrix(users, items, scale, sharded(cells, runner), cells.positions(), notes + repeats)


@dataclass(frozen=True)
class Method:
    """A recommender's settings."""

    als: bool
    rank: Any
    penalty: Any
    sweeps: Any
    debias: bool
    seed: int

    def models(self, matrix: Matrix, features: Features, runner: Runner) -> tuple[Taste | None, Uptake]:
        cells, scale, rank, seed, taste = matrix.cells, matrix.scale, self.rank, self.seed, None
        if scale is None and self.als:
            return None, alternated_uptake(cells, features, rank, self.penalty, self.sweeps, seed, runner)
        vectors = _QUICK_VECTORS if self.als and len(cells) > _QUICK_FROM else MOST_VECTORS
        spectrum = mask_spectrum(cells, vectors if is_auto(rank) or scale else max(int(rank), vectors), seed, runner)
        if scale is not None:
            if self.als:
                penalty = self.penalty if is_auto(self.penalty) else float(self.penalty) / scale.spread
                fit = partial(alternated_taste, penalty=penalty)
            else:
                fit = partial(sampled_taste, spectrum=spectrum.leading(n) if (n := feature_count(cells)) else None)
            fit = partial(fit, features=features, rank=rank, sweeps=self.sweeps, seed=seed, runner=runner)
            if self.debias:
                taste = cells.whole(lambda whole, _: debiased(fit, whole, features, seed, runner, matrix.notes))
            else:
                taste = fit(cells)
        return taste, spectral_uptake(cells, spectrum, features, rank, seed, runner)
