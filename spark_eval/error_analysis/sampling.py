"""Splits the rows into a half to search and a half to test on, and samples the first by its losses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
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
    chance = _chance_sql(losses, min(MAX_SAMPLED_ROWS, MAX_SAMPLED_VALUES // width))
    draw = f"shiftrightunsigned(row_hash, 11) < {chance} * {literal(2.0**53)}"
    df = _with_hashes(losses).selectExpr("*", f"unit_hash < 0 AND {draw} AS is_sampled")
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


def _chance_sql(losses: RowLosses, size: int) -> str:
    """SQL for the probability that a searched row is sampled.

    It favours rows with a loss, which may be rare.
    """
    if losses.rows <= 2 * size:
        return "1D"
    begin_pass("Weighing the rows")
    sums = ["sum(weight)", "sum(weight * abs(loss))"]
    # Few digits, since the last ones of a sum vary with the partitioning.
    weight, loss = (float(f"{total:.3g}") for total in losses.df.selectExpr(*sums).collect()[0])
    if not 0 < loss < float("inf"):
        return f"least(1D, weight / {literal(weight)} * {2 * size})"
    shares = f"{1 - _FAVOURED}D / {literal(weight)} + {_FAVOURED}D * abs(loss) / {literal(loss)}"
    return f"least(1D, weight * ({shares}) * {2 * size})"


def _with_hashes(losses: RowLosses) -> DataFrame:
    manifest, plan, df = losses.main.rows.manifest, losses.main.plan, losses.df
    for_rows, for_units = (salt(f"find_slices {purpose}", manifest.seed) for purpose in ("rows", "units"))

    def identity(names: Sequence[str]) -> list[tuple[str, T.DataType]]:
        columns = [plan.inputs.source.take(name, "key") for name in names]
        return [(given.key_sql(), given.key_type) for given in columns]

    row, cluster = identity(manifest.key), identity(manifest.cluster)
    if not row:
        # Rows that are alike in all that is read get a number each. Which gets which makes no difference.
        alike = [
            *cluster,
            *((given.sql, given.type) for given in plan.further),
            ("checksum", T.IntegerType()),
            ("loss", T.DoubleType()),
        ]
        df = df.selectExpr("*", f"{value_hash(alike, 0)} AS content")
        df = df.selectExpr("*", "row_number() OVER (PARTITION BY content ORDER BY content) AS copy")
        row = [("content", T.LongType()), ("copy", T.LongType())]
    hashes = present_hash(row, for_rows), present_hash(cluster or row, for_units)
    return df.selectExpr("*", f"{hashes[0]} AS row_hash", f"{hashes[1]} AS unit_hash")
