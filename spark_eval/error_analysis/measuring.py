"""The one aggregate that measures every candidate on all rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.error_analysis.conditions import rule_for_plan
from spark_eval.error_analysis.held_out import CandidateSums
from spark_eval.error_analysis.losses import RowLosses
from spark_eval.error_analysis.sampling import HELD_OUT_BUCKET, SAMPLE_CHECKSUM, Sample
from spark_eval.error_analysis.search import ProposedSlice
from spark_eval.spark.arrow import collect_arrow
from spark_eval.spark.columns import literal
from spark_eval.spark.fingerprints import Fingerprint, require_same_rows
from spark_eval.statistics.manifest import BUCKETS


def measure(losses: RowLosses, sample: Sample, proposed: Sequence[ProposedSlice]) -> CandidateSums:
    """Rows are grouped by the candidates that hold them, so the work for a row hardly grows with those."""
    members = " + ".join(f"IF({rule_for_plan(one.rule)}, {2**at}L, 0L)" for at, one in enumerate(proposed))
    distance = f"(loss - {literal(losses.mean_loss)})"
    terms = {
        "rows": "1L",
        "weight": "weight",
        "value": "weight * value",
        "other_value": "0D" if losses.against is None else "weight * other_value",
        "loss": "weight * loss",
        "size": f"weight * abs({losses.own_loss_sql})",
        "squares": f"weight * {distance} * {distance}",
        "downside": f"weight * {distance} * least({distance}, 0D)",
        "with_loss": "IF(loss != 0, 1L, 0L)",
    }
    checks = {"sampled": "IF(is_sampled, 1L, 0L)", "checksum": f"IF(is_sampled, {SAMPLE_CHECKSUM}, 0)"}
    cells = sample.df.groupBy(
        F.expr(members).alias("members"), F.expr(HELD_OUT_BUCKET).alias("held_out")
    ).agg(*(F.expr(f"sum({sql})").alias(f"total_{name}") for name, sql in (terms | checks).items()))
    companies = ", ".join(
        f"struct({at}, {literal(one.lenders)}, {literal(one.company)})" for at, one in enumerate(proposed)
    )
    of_each = cells.selectExpr("*", f"inline(array({companies})) AS (candidate, lenders, company)")
    keys = {
        "candidate": "candidate",
        "is_inside": "int(shiftright(members, candidate) & 1)",
        "has_other_company": "int((members & lenders) != company)",
        "bucket_or_searched": f"coalesce(held_out, {BUCKETS})",
    }
    grouped = of_each.groupBy(*(F.expr(sql).alias(name) for name, sql in keys.items()))
    table = collect_arrow(grouped.agg(*(F.sum(f"total_{name}").alias(name) for name in terms | checks)))

    sums = {name: np.zeros((len(proposed), 2, 2, BUCKETS + 1)) for name in terms | checks}
    for name, array in sums.items():
        array[tuple(table[key].to_numpy() for key in keys)] = table[name].to_numpy()
    require_same_rows(sample.fingerprint, Fingerprint(*(int(sums.pop(name)[0].sum()) for name in checks)))
    if not 0 < sums["squares"].sum() < np.inf:
        raise SparkEvalError(
            f"The rows' {losses.definition.name} is too large or too small to be squared, as the test needs. "
            "Use other units for the label or the weights."
        )
    return CandidateSums(**sums)
