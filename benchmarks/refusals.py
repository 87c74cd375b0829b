"""How soon a call that asks for twice a limit is refused, against a scan of the same table."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import spark_eval as se
from benchmarks.harness import generated, ratio, session, timed_in_turns
from spark_eval.base import limits

ROWS = 10_000_000
SIX = [f"s{model}" for model in range(6)]
BINARY = {"task": "binary", "scores": SIX}
SLICED = {**BINARY, "slices": ["store"]}
MULTICLASS = {"task": "multiclass", "label": "kind", "predictions": "guess"}
CALIBRATED = ["ece_20", "log_loss"]


@dataclass(frozen=True)
class Excess:
    keywords: Mapping[str, Any]
    says: str
    values: Mapping[str, int] = field(default_factory=dict)  # how many each added column has


TWICE = {
    "models": Excess(
        {**BINARY, "scores": "s0", "model_column": "model"}, "limit for models", {"model": 2_000}
    ),
    "classes": Excess(MULTICLASS, "classes; the limit", {"kind": 2 * limits.MAX_CLASSES}),
    "datasets": Excess({**BINARY, "dataset_column": "part"}, "values; the limit", {"part": 20_000}),
    "entries in slices": Excess({**BINARY, "slices": [f"c{i}" for i in range(200)]}, "limit"),
    "slices": Excess(SLICED, "Slicing by", {"store": 2 * limits.MAX_SLICES}),
    "cells": Excess({**SLICED, "scores": "s0", "confidence": 0.95}, "cells", {"store": 40_000}),
    "cells x sums": Excess({**SLICED, "metrics": CALIBRATED, "confidence": 0.95}, "cells", {"store": 7_000}),
    "values": Excess(
        {**MULTICLASS, "slices": ["store"], "metrics": ["precision", "recall"]},
        "values that a result",
        {"kind": 100, "store": 100_000},
    ),
    "slices x classes x buckets": Excess(
        {**MULTICLASS, "slices": ["store"], "metrics": ["accuracy"], "confidence": 0.95},
        "counts",
        {"kind": 100, "store": 3_100},
    ),
    "sets of curves": Excess({**SLICED, "curves": "slices"}, "sets of curves", {"store": 12_346}),
}


def refuse(df: DataFrame, excess: Excess) -> None:
    try:
        se.evaluate(df, **excess.keywords)
    except se.SparkEvalError as error:
        if excess.says not in str(error):
            raise
    else:
        raise AssertionError("It was not refused.")


def with_columns(df: DataFrame, excess: Excess) -> DataFrame:
    """A store has one class, so that it is not the cells that run out."""
    added = [f"pmod(hash(id), {count}) AS {name}" for name, count in excess.values.items()]
    if "kind" in excess.values:
        added.append(f"pmod(hash(id), {excess.values['kind']}) AS guess")
    added += [f"label AS {name}" for name in excess.keywords.get("slices", ()) if name not in excess.values]
    return df.selectExpr("*", *added)


def bare_scan(df: DataFrame) -> None:
    df.selectExpr(*(f"sum({column})" for column in df.columns)).collect()


def grouping_scan(df: DataFrame, excess: Excess) -> None:
    """Only a sum for each score, and nothing comes to the driver."""
    buckets = [F.expr("pmod(xxhash64(id), 64)")] if "confidence" in excess.keywords else []
    cells = df.groupBy("label", *excess.values, *buckets).sum(*SIX)
    cells.write.format("noop").mode("overwrite").save()


def main() -> None:
    spark = session("2g", most_result="1g")
    print(f"refusals: {ROWS:,} rows")
    scores = [f"(label + 4 * rand({model})) / 5 AS s{model}" for model in range(6)]
    labelled = spark.range(ROWS).selectExpr("id", "int(rand(-1) < 0.3) AS label")
    df = generated(spark, "refusals", lambda: labelled.selectExpr("*", *scores))
    for name in sys.argv[1:] or TWICE:
        excess = TWICE[name]
        table = with_columns(df, excess)
        works = {
            "a bare scan": partial(bare_scan, df),
            "a scan that groups the rows as that call must": partial(grouping_scan, table, excess),
            f"refusing twice the {name}": partial(refuse, table, excess),
        }
        bare, grouping, refusal = timed_in_turns(works, runs=1, warm_ups=1)
        ratio(f"twice the {name}, over the grouping scan", refusal.seconds / grouping.seconds, at_most=2)
        ratio(f"twice the {name}, over a bare scan", refusal.seconds / bare.seconds, at_most=2)


if __name__ == "__main__":
    main()
