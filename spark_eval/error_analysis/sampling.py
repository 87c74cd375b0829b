"""Splits the rows into a half to search and a half to test on, and samples the first by its losses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.error_analysis.features import BinnedFeature, Feature, binned
from spark_eval.error_analysis.losses import RowLosses
from spark_eval.error_analysis.strength import SampledLosses
from spark_eval.spark.columns import literal
from spark_eval.spark.frames import collect_arrow
from spark_eval.spark.hashing import Fingerprint, present_hash, row_checksum, salt, value_hash
from spark_eval.spark.progress import begin_pass
from spark_eval.statistics.manifest import BUCKETS

MAX_SAMPLED_ROWS = 200_000
MAX_SAMPLED_VALUES = 20_000_000  # rows times features, where a text counts four times
HELD_OUT_BUCKET = f"IF(unit_hash < 0, NULL, int(unit_hash & {BUCKETS - 1}))"
"""Null for a row of the half that is searched."""
SAMPLE_CHECKSUM = row_checksum(["row_hash", "checksum"])
_COPY_NUMBER = "row_number() OVER (PARTITION BY content ORDER BY content)"
_HASH_CELLS, _STANDARD_DEVIATIONS = 2**14, 5
_FAVOURED = 0.5  # of the sample is drawn in proportion to the loss


@dataclass(frozen=True, eq=False)
class Sample:
    """The sampled rows of the searched half, on the driver."""

    df: DataFrame  # all rows, with `unit_hash`, `row_hash` and `is_sampled`
    features: list[BinnedFeature]
    losses: SampledLosses
    outcomes: dict[str, pa.ChunkedArray]  # of "label", "score" and "prediction", those that are single values
    fingerprint: Fingerprint


def draw_sample(losses: RowLosses, features: Sequence[Feature]) -> Sample:
    """Collect the sample, weight each row by its chance of being drawn, and bin its features."""
    width = sum(4 if feature.kind == "text" else 1 for feature in features)
    size = min(MAX_SAMPLED_ROWS, MAX_SAMPLED_VALUES // width)
    # A small table is searched whole, and is quick to number.
    chance, content = ("1D", None) if losses.rows <= 2 * size else _weigh(losses, size)
    draw = f"shiftrightunsigned(row_hash, 11) < {chance} * {literal(2.0**53)}"
    df = _with_hashes(losses, content).selectExpr("*", f"unit_hash < 0 AND {draw} AS is_sampled")
    task = losses.main.plan.task
    selected = ["row_hash", "unit_hash", "loss", "weight", f"{chance} AS chance"]
    score, decision = task.drift_score(losses.fields), losses.fields[task.decision_field]
    outcomes = {} if task.has_lists else {"label": "label", "score": score, "prediction": decision}
    selected += [f"{sql} AS {name}" for name, sql in outcomes.items() if sql]
    columns = [f"{feature.sampled_sql} AS feature_{index}" for index, feature in enumerate(features)]
    begin_pass("Sampling the rows to search")
    table = collect_arrow(
        df.where("is_sampled").selectExpr(*selected, f"{SAMPLE_CHECKSUM} AS checksum", *columns)
    )
    # In an order of their own, sums round the same under any partitioning.
    order = pa.array(np.argsort(table["row_hash"].to_numpy()))

    def column(name: str) -> pa.ChunkedArray:
        return table[name].take(order)

    stands_for = 1 / column("chance").to_numpy()
    stands_for *= losses.rows / max(stands_for.sum(), 1)
    is_clustered = bool(losses.main.rows.manifest.cluster)
    sampled = SampledLosses(
        loss=column("loss").to_numpy(),
        weight=column("weight").to_numpy() * stands_for,
        stands_for=stands_for,
        cluster=np.unique(column("unit_hash").to_numpy(), return_inverse=True)[1] if is_clustered else None,
        is_paired=losses.against is not None,
    )
    in_bins = [
        binned(feature, column(f"feature_{index}")) for index, feature in enumerate(features) if len(table)
    ]
    fingerprint = Fingerprint(len(table), int(table["checksum"].to_numpy().sum(dtype=np.int64)))
    return Sample(
        df, in_bins, sampled, {name: column(name) for name, sql in outcomes.items() if sql}, fingerprint
    )


def _weigh(losses: RowLosses, size: int) -> tuple[str, str | None]:
    """SQL for a searched row's chance to be sampled, and for a hash that can stand in for a missing key.

    The hash is None if there is a key, or if so many rows share it that the sample could show them.
    """
    sums = ["sum(weight) AS weight", "sum(weight * abs(loss)) AS loss"]
    if losses.main.rows.manifest.key:
        begin_pass("Weighing the rows")
        weight, loss = losses.df.selectExpr(*sums).collect()[0]
        return _chance_sql(weight, loss, size), None
    # The score usually tells the rows apart, and is quicker to read than the features.
    score = losses.main.plan.task.drift_score(losses.fields) or "0"
    for content in (f"xxhash64(checksum, loss, {score})", _content_sql(losses)):
        begin_pass("Weighing the rows")
        by_hash = losses.df.groupBy(F.expr(f"{content} & {_HASH_CELLS - 1}"))
        cells = by_hash.agg(*map(F.expr, [*sums, "count(1) AS rows"]))
        weight, loss, fullest = cells.selectExpr("sum(weight)", "sum(loss)", "max(rows)").collect()[0]
        # Distinct rows fill the cells evenly, up to Poisson noise. Many copies of a row overfill its cell.
        even = losses.rows / _HASH_CELLS
        if fullest <= even + _STANDARD_DEVIATIONS * (math.sqrt(even) + 1):
            return _chance_sql(weight, loss, size), content
    return _chance_sql(weight, loss, size), None


def _chance_sql(weight: float, loss: float, size: int) -> str:
    """From the total weight and loss. It favours rows with a loss, which may be rare."""
    # Few digits, since the last ones of a sum vary with the partitioning.
    weight, loss = (float(f"{total:.3g}") for total in (weight, loss))
    if not 0 < loss < float("inf"):
        return f"least(1D, weight / {literal(weight)} * {2 * size})"
    shares = f"{1 - _FAVOURED}D / {literal(weight)} + {_FAVOURED}D * abs(loss) / {literal(loss)}"
    return f"least(1D, weight * ({shares}) * {2 * size})"


def _identity(losses: RowLosses, names: Sequence[str]) -> list[tuple[str, T.DataType]]:
    columns = [losses.main.plan.inputs.source.take(name, "key") for name in names]
    return [(given.key_sql(), given.key_type) for given in columns]


def _content_sql(losses: RowLosses) -> str:
    """A hash of all that is read of a row."""
    cluster = _identity(losses, losses.main.rows.manifest.cluster)
    features = [(given.sql, given.type) for given in losses.main.plan.further]
    return value_hash([*cluster, *features, ("checksum", T.IntegerType()), ("loss", T.DoubleType())], 0)


def _with_hashes(losses: RowLosses, content: str | None) -> DataFrame:
    """Add `row_hash` and `unit_hash`.

    Without a key they come from `content`. Any rows that share it stay together, like a cluster. If that
    is None, rows that are alike get a number each, which takes a shuffle. Which gets which does not matter.
    """
    manifest, df = losses.main.rows.manifest, losses.df
    for_rows, for_units = (salt(f"find_slices {purpose}", manifest.seed) for purpose in ("rows", "units"))
    row, cluster = _identity(losses, manifest.key), _identity(losses, manifest.cluster)
    if not row:
        copy = "1" if content else _COPY_NUMBER
        df = df.selectExpr("*", f"{content or _content_sql(losses)} AS content").selectExpr(
            "*", f"{copy} AS copy"
        )
        row = [("content", T.LongType()), ("copy", T.LongType())]
    hashes = present_hash(row, for_rows), present_hash(cluster or row, for_units)
    return df.selectExpr("*", f"{hashes[0]} AS row_hash", f"{hashes[1]} AS unit_hash")
