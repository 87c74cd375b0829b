"""Tables with a planted fault or none, searched and tested with NumPy in place of Spark's two passes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from spark_eval.columns.source import InputColumn
from spark_eval.error_analysis.conditions import Condition, Rule
from spark_eval.error_analysis.features import Feature, binned, features_of
from spark_eval.error_analysis.find_slices import detectable_gap
from spark_eval.error_analysis.held_out import CandidateSums, verdicts
from spark_eval.error_analysis.search import candidates
from spark_eval.error_analysis.strength import SampledLosses, SliceScorer
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.manifest import BUCKETS

LEVELS = (2, 3, 5, 8, 12, 20, 50, 200)
NUMBERS = 12
MIN_SUPPORT = 100
_COMPARISONS = {"=": np.equal, ">=": np.greater_equal, "<": np.less}


@dataclass(frozen=True)
class SimulatedTable:
    columns: dict[str, Array]  # a text as the number of its value
    loss: Array
    unit: Array  # a row's own number, or its user's
    is_paired: bool = False

    @property
    def is_clustered(self) -> bool:
        return bool(self.unit.max() + 1 < len(self.unit))


@dataclass(frozen=True)
class Found:
    rows: list[Array]  # of each finding
    rules: list[Rule]
    bounds: Array  # lower and upper, by finding
    visible: tuple[float, float] | None

    def overlap(self, planted: Array) -> float:
        """Jaccard's, of the best finding."""
        return max(((rows & planted).sum() / (rows | planted).sum() for rows in self.rows), default=0.0)


def random_columns(rng: np.random.Generator, rows: int, numbers: int = NUMBERS) -> dict[str, Array]:
    draws = (rng.random, rng.standard_normal, lambda size: np.exp(rng.standard_normal(size)))
    columns = {f"x{at}": draws[at % 3](rows) for at in range(numbers)}
    return columns | {f"t{at}": rng.integers(0, count, rows) for at, count in enumerate(LEVELS)}


def planted_rows(rng: np.random.Generator, columns: dict[str, Array], conditions: int, share: float) -> Array:
    """Cuts on either side, and half of the time a text's value too. Each keeps about an equal share."""
    rows = np.ones(len(columns["x0"]), dtype=bool)
    if conditions > 1 and rng.random() < 0.5:
        at = int(np.argmin(np.abs(np.log(LEVELS) + np.log(share) / conditions)))
        rows, share, conditions = columns[f"t{at}"] == 1, share * LEVELS[at], conditions - 1
    numbers = [name for name in columns if name.startswith("x")]
    for name in rng.choice(numbers, conditions, replace=False):
        values = columns[name] * rng.choice([-1, 1])
        rows &= values < np.quantile(values, share ** (1 / conditions))
    return rows


def random_losses(rng: np.random.Generator, scale: Array, error: float | None) -> Array:
    """Errors at this rate, or without one absolute residuals. `scale` multiplies the mean."""
    if error is None:
        return np.abs(rng.standard_normal(len(scale))) * scale
    return (rng.random(len(scale)) < error * scale).astype(float)


def searched(table: SimulatedTable, rng: np.random.Generator, depth: int = 3) -> Found:
    """As `find_slices` does it for up to 400,000 rows, of which it searches a whole half."""
    drawn = rng.integers(0, 2 * BUCKETS, table.unit.max() + 1)[table.unit]
    bucket = np.minimum(drawn, BUCKETS)
    seen = np.flatnonzero(bucket == BUCKETS)
    features = [binned(_feature(name), _as_arrow(name, own[seen])) for name, own in table.columns.items()]
    stands_for = np.full(len(seen), len(bucket) / len(seen))
    units = np.unique(table.unit[seen], return_inverse=True)[1]
    cluster = units if table.is_clustered else None
    sample = SampledLosses(table.loss[seen], stands_for, stands_for, cluster, table.is_paired)
    proposed = candidates(features, sample, depth, MIN_SUPPORT, 15)
    rules, companies = (
        [one.rule for one in proposed],
        [(one.confounders, one.usual_overlap) for one in proposed],
    )
    scorer = SliceScorer.of(sample, np.ones(len(seen), dtype=bool), 0)
    visible = detectable_gap(scorer, len(bucket), MIN_SUPPORT, int(units.max()) + 1)
    if not rules:
        return Found([], [], np.zeros((2, 0)), visible)
    members = [np.all([_holds(one, table) for one in rule], axis=0) for rule in rules]
    found = verdicts(sums_of(members, companies, table.loss, bucket), table.is_paired, MIN_SUPPORT, 0.95)
    kept = np.flatnonzero(found["holds"])
    bounds = np.array([found["lower"], found["upper"]])[:, kept]
    return Found([members[at] for at in kept], [rules[at] for at in kept], bounds, visible)


def _feature(name: str) -> Feature:
    kind = T.StringType() if name.startswith("t") else T.DoubleType()
    return features_of([InputColumn(T.StructField(name, kind), "features", name)])[0]


def _as_arrow(name: str, values: Array) -> pa.ChunkedArray:
    column = pa.chunked_array([values])
    return column.cast(pa.string()) if name.startswith("t") else column


def _holds(condition: Condition, table: SimulatedTable) -> Array:
    values = table.columns[condition.on.feature.title]
    return _COMPARISONS[condition.operator](values, float(condition.on.value_of(condition.value)))


def sums_of(
    members: list[Array], companies: list[tuple[int, int]], loss: Array, bucket: Array
) -> CandidateSums:
    bits = sum(inside * 2**at for at, inside in enumerate(members))
    cells = [
        (2 * inside + ((bits & confounders) != usual_overlap)) * (BUCKETS + 1) + bucket
        for inside, (confounders, usual_overlap) in zip(members, companies, strict=True)
    ]

    def added(amounts: Array | None) -> Array:
        return np.reshape(
            [np.bincount(own, amounts, 4 * (BUCKETS + 1)) for own in cells], (-1, 2, 2, BUCKETS + 1)
        )

    rows, losses, distance = added(None), added(loss), loss - loss.mean()
    squares, downside = added(distance**2), added(np.minimum(distance, 0) ** 2)
    return CandidateSums(
        rows, rows, losses, 0 * losses, losses, added(np.abs(loss)), squares, downside, added(loss != 0)
    )


ROWS = 400_000


NOISES = (
    *("errors", "rare errors", "nearly all wrong", "heavy tails", "users", "uneven users"),
    *("paired", "paired, users", "flags, 24 errors", "flags, 24 bad users"),
)


def planting(
    seed: int, error: float | None, share: float | None = None, factor: float = 3, users: int = 0
) -> tuple[float, int, bool]:
    """The best overlap, the findings mostly outside the planted rows, and whether the bounds hold the gap."""
    rng = np.random.default_rng([seed, 16])
    columns, unit, own_scale = random_columns(rng, ROWS), np.arange(ROWS), np.ones(ROWS)
    if users:
        unit = rng.integers(0, users, ROWS)
        own_scale = rng.gamma(2, 0.5, users)[unit]
    planted = planted_rows(rng, columns, seed % 3 + 1, share or rng.uniform(0.01, 0.05))
    scale = 1 + (factor - 1) * planted
    found = searched(SimulatedTable(columns, random_losses(rng, scale * own_scale, error), unit), rng)
    means = scale * (error or (2 / np.pi) ** 0.5)
    gaps = np.array([means[own].mean() - means[~own].mean() for own in found.rows])
    strays = sum(planted[own].mean() < 0.1 for own in found.rows)
    return found.overlap(planted), strays, bool(((found.bounds[0] <= gaps) & (gaps <= found.bounds[1])).all())


def finds_in_noise(seed: int, kind: str, rows: int = 20_000, numbers: int = 12) -> bool:
    rng = np.random.default_rng([seed, NOISES.index(kind)])
    columns, unit = random_columns(rng, rows, numbers), np.arange(rows)
    if "flags" in kind:  # Then the slices on offer are the many rows that lack one.
        columns = {f"t{at}": (rng.random(rows) < 0.12) * 1 for at in range(3)}
    if "users" in kind:
        sizes = rng.lognormal(0, 1.5 if "uneven" in kind else 0, rows // 20)
        unit = rng.choice(len(sizes), rows, p=sizes / sizes.sum())
        # Every other feature is the user's own.
        columns |= {name: columns[name][unit] for name in list(columns)[::2]}
    units = unit.max() + 1
    if "flags" in kind:
        error = (rng.random(units) < 24 / units)[unit]
    elif "paired" in kind:
        error = (rng.random(units) < 0.02)[unit]
    elif "users" in kind:
        error = rng.beta(0.3, 2.7, units)[unit]
    else:
        error = np.full(rows, {"rare errors": 0.005, "nearly all wrong": 0.95}.get(kind, 0.1))
    loss = rng.pareto(1.5, rows) if kind == "heavy tails" else random_losses(rng, error, 1)
    if "paired" in kind:  # a little worse on most rows, and far better on a few
        loss = 0.02 - loss + 0.01 * rng.standard_normal(rows)
    return bool(searched(SimulatedTable(columns, loss, unit, "paired" in kind), rng).rows)
