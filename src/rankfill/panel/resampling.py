"""The jackknife and the bootstrap over clusters.

The error of a mean effect on this panel's treated cells has two parts. What the method learns
about the periods is shared by all units, and refits show how much it varies. The rest is each
treated unit's own noise. The spread of their effects would overstate that wherever effects
truly differ, so it is taken from placebos, and scaled to how noisy the unit was before.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankfill.core.shards import Runner
from rankfill.panel.averages import Averages
from rankfill.panel.errors import Errors
from rankfill.panel.methods import Blend, Method, each, rough
from rankfill.panel.placebos import Patterns, deal, misfit, placebo_errors
from rankfill.solvers.interactive import Problem
from rankfill.solvers.units import Model, Units, members

ONE_BY_ONE, GROUPS = 40, 20  # Up to so many clusters are left out one by one, and more in so many groups.
_ITERATIONS = 200
_STEP = 0.015  # See `rough`. A refit that stops sooner stays near its start, and understates the error.
_PROBES, _PAIRS = 4000, 2_000_000  # Of a donor and a pattern: how many are tried, and looked at.
_PRIOR_PERIODS = 10  # A unit's own noise level counts as much as the others' once it has so many periods.


@dataclass(frozen=True, eq=False)
class Job:
    """A fit and the means of its effects. `pool`, if given, marks the only units that may be donors."""

    units: Units
    estimator: Method | Blend
    model: Model
    averages: Averages
    clusters: np.ndarray
    ever_treated: np.ndarray  # For each cluster.
    seed: int
    pool: np.ndarray | None = None

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns.of(self.units)

    @cached_property
    def treated(self) -> Units:
        return self.units.take(self.patterns.treated)

    @cached_property
    def pools(self) -> list[np.ndarray]:
        """The donors of each pattern. In a large ragged panel, they come from a sample, never-treated units first."""
        rows = np.arange(len(self.units)) if self.pool is None else np.flatnonzero(self.pool)
        order = np.lexsort((self.random(8).random(len(self.units))[rows], self.ever_treated[self.clusters[rows]]))
        among = np.sort(rows[order[: max(500, _PAIRS // len(self.patterns))]])
        return self.patterns.donors(np.arange(len(self.patterns)), among)

    def random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def refit(self, rows: np.ndarray, step: float = _STEP) -> Model:
        units = self.units.take(rows)
        return self.estimator.refit(Problem(units), rough(units, _ITERATIONS, step), self.model, rows)

    @property
    def far_step(self) -> float:
        """For a bootstrap draw, which moves the fit much further, and in a few directions for each factor."""
        return 4 * _STEP * max(getattr(self.model, "rank", 0), 4) ** 0.5

    @cached_property
    def groups(self) -> np.ndarray:
        """The jackknife's group of each unit."""
        count = len(self.ever_treated)
        return deal(self.ever_treated, count if count <= ONE_BY_ONE else GROUPS, self.random(2))[self.clusters]

    def counts(self, draw: int, bootstrap: bool) -> np.ndarray:
        """How often each unit is in a draw. The bootstrap keeps the number of treated clusters."""
        if not bootstrap:
            return (self.groups != draw).astype(np.intp)
        random, strata = self.random(3, draw), members(self.ever_treated.astype(np.intp))
        picks = np.concatenate([random.choice(stratum, len(stratum)) for stratum in strata])
        return np.bincount(picks, minlength=len(self.ever_treated))[self.clusters]


@dataclass(frozen=True, eq=False)
class Measured:
    """Errors, and how they came about. `placebos` are draws of the overall mean's error, if there are any."""

    errors: Errors
    draws: int
    failed: int
    unsettled: int
    donors: int = 0
    placebos: np.ndarray | None = None
    placebo_rows: np.ndarray | None = None
    widened: float = 1.0


def _draw(draw: int, job: Job, bootstrap: bool, population: bool) -> tuple[np.ndarray, bool]:
    """The means after a refit: with the treated units as they are or, for the `population`, as they were drawn."""
    counts = job.counts(draw, bootstrap)
    model, treated = (
        job.refit(np.repeat(np.arange(len(counts)), counts), job.far_step if bootstrap else _STEP),
        job.treated,
    )
    if not population:
        return job.averages((treated.outcome - model.predict(treated))[treated.wanted]), model.converged
    counts = counts[job.patterns.treated]
    drawn, effects = np.repeat(np.arange(len(counts)), counts), np.zeros(treated.outcome.shape)
    if len(drawn):
        effects[drawn] = treated.outcome[drawn] - model.predict(treated.take(drawn))
    weights = (counts[:, None] * treated.wanted)[treated.wanted]
    mass = job.averages(weights)
    return job.averages(weights * effects[treated.wanted]) / np.where(mass > 0, mass, np.nan), model.converged


def _measured(draws: list[tuple[np.ndarray, bool]], df: float | np.ndarray, bootstrap: bool) -> Measured:
    means = np.array([mean for mean, _ in draws])
    failed, unsettled = int(np.isnan(means[:, 0]).sum()), sum(not converged for _, converged in draws)
    return Measured(Errors.of(means, df, jackknife=not bootstrap), len(draws), failed, unsettled)


def classical(job: Job, runner: Runner, draws: int | None) -> Measured:
    """The textbook bootstrap or, with no `draws`, jackknife. A mean within one cluster gets no error."""
    items = range(draws or job.groups.max() + 1)
    results = each(runner, "Refits", _draw, items, job.units.outcome.size, job, bool(draws), True)
    clusters = job.averages.distinct(job.clusters[np.nonzero(job.units.wanted)[0]])
    return _measured(results, np.minimum(clusters, max(int((~job.ever_treated).sum()), 2)) - 1, bool(draws))


def _coefficients(group: int, job: Job) -> np.ndarray:
    return job.refit(np.flatnonzero(job.groups != group)).coefficients


def coefficient_errors(job: Job, runner: Runner) -> Errors:
    draws = each(runner, "Refits", _coefficients, range(job.groups.max() + 1), job.units.outcome.size, job)
    return Errors.of(np.array(draws), np.inf, jackknife=True)


def _leave_out(group: int, job: Job, donors: np.ndarray, kinds: np.ndarray, step: float) -> tuple:
    """One refit serves twice: for the means, and for the placebos of the donors that it left out."""
    model, treated, own = job.refit(np.flatnonzero(job.groups != group), step), job.treated, job.groups[donors] == group
    effects = treated.outcome - model.predict(treated)
    errors, misfits = placebo_errors(model, job.patterns, donors[own], kinds[own])
    return job.averages(effects[treated.wanted]), model.converged, errors, misfits, misfit(effects, treated.seen)


def with_placebos(job: Job, runner: Runner, draws: int | None, *, few: bool) -> Measured:
    """The shared error by the bootstrap or, with no `draws`, the jackknife; and units' own noise from placebos."""
    patterns, priority, size = job.patterns, job.random(4).random(len(job.units)), job.units.outcome.size
    # Where a pattern cannot try all of its donors, it starts at a place of its own, so that more of them are used.
    most = max(30, _PROBES // len(patterns))
    starts = priority[patterns.examples] * [len(rows) > most for rows in job.pools]
    pools = [rows[np.argsort((priority[rows] - at) % 1)[:most]] for rows, at in zip(job.pools, starts, strict=True)]
    donors, kinds = np.concatenate(pools), np.repeat(np.arange(len(pools)), list(map(len, pools)))
    step = 4 * job.far_step if draws else _STEP  # Placebos alone need far less accuracy than a jackknife does.
    results = each(runner, "Refits", _leave_out, range(job.groups.max() + 1), size, job, donors, kinds, step)
    means, converged, error_parts, misfit_parts, own_misfits = zip(*results, strict=True)
    shared = list(zip(means, converged, strict=True))
    if draws:
        shared = each(runner, "Bootstrap draws", _draw, range(draws), size, job, True, False)
    measured = _measured(shared, len(job.ever_treated) - 1, bool(draws))

    order = np.argsort(np.argsort(job.groups[donors], kind="stable"))
    errors, misfits = np.concatenate(error_parts)[order], np.concatenate(misfit_parts)[order]
    done = ~np.isnan(errors).any(axis=1)
    errors, misfits, kinds, donors = errors[done], misfits[done], kinds[done], donors[done]
    sizes = np.bincount(kinds, minlength=len(pools))
    if sizes.min() < 2:
        return replace(measured, errors=Errors.unknown(len(job.averages)))
    usual = (np.bincount(kinds, np.nan_to_num(misfits)) / sizes)[patterns.kinds]
    before = np.array(own_misfits)[job.groups[patterns.treated], np.arange(len(patterns.treated))]
    scales = _scales(before, usual, job.treated.seen.sum(axis=1) - 1, job.units.outcome.var(where=job.units.seen), few)
    own = _own_noise(job, errors, (np.cumsum(sizes) - sizes)[patterns.kinds], sizes[patterns.kinds], scales)
    count = len(np.unique(donors))
    total = Errors.of(own, count - 1, centre=False)
    # Each placebo holds a little of the shared error, but not its build-up over units. The overlap errs wide.
    total += measured.errors
    return replace(measured, errors=total, donors=count, placebos=own[:, 0])


def _scales(before: np.ndarray, usual: np.ndarray, periods: np.ndarray, variance: float, few: bool) -> np.ndarray:
    """Each treated unit's noise over the donors', shrunk to their mean. A few cannot show that it is less."""
    known = (usual > 1e-14 * variance) & ~np.isnan(before)
    ratios, periods = np.divide(before, usual, out=np.ones(len(usual)), where=known), periods * known
    mean = periods @ ratios / periods.sum() if periods.any() else 1.0
    ratios = (periods * ratios + _PRIOR_PERIODS * mean) / (periods + _PRIOR_PERIODS)
    return np.sqrt(ratios + few * max(1 - mean, 0))


def _own_noise(job: Job, errors: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Draws of the means when each treated unit takes the errors of one of its donors, with either sign."""
    owners, periods = np.nonzero(job.treated.wanted)
    batches = []
    for batch in range(int(np.clip(2e4 / len(job.units), 2, 10))):
        picks, signs = job.random(5, batch).random((2, len(job.units), 100))[:, job.patterns.treated]
        picks = (firsts[:, None] + (picks * sizes[:, None]).astype(np.intp)) * errors.shape[1]
        factors = np.where(signs < 0.5, -1, 1) * scales[:, None]
        batches.append(job.averages(errors.take(picks[owners] + periods[:, None]) * factors[owners]).T)
    return np.vstack(batches)
