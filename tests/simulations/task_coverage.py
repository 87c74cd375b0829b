"""Rankings, forecasts and multilabel rows in which each trial is a slice, and all trials give the truth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

import spark_eval as se

Trials = tuple[DataFrame, dict[str, Any]]


QUERIES, SERIES, ROWS = 200, 60, 400  # in a trial


PAST, AHEAD = 16, 8


def _uniform(*salt: object) -> str:
    return f"((pmod(xxhash64({', '.join(map(str, salt))}), 1000000) + 0.5D) / 1000000)"


def _normal(*salt: object) -> str:
    return f"(sqrt(-2 * ln({_uniform(*salt, 1)})) * cos(2 * pi() * {_uniform(*salt, 2)}))"


def queries_of_all_sizes(spark: SparkSession, trials: int) -> Trials:
    """From 1 to 300 relevant items and from 1 to 30 recommended ones; some users are far easier."""
    df = spark.range(trials * QUERIES).selectExpr(
        "id",
        f"id div {QUERIES} AS trial",
        f"sequence(1, int(pow(300, pow({_uniform('id', 0)}, 2)))) AS label",
        f"pow({_uniform('id', 3)}, 3) AS ease",
        f"sequence(1, int(pow(30, {_uniform('id', 4)}))) AS places",
    )
    lists = (
        f"transform(places, i -> IF({_uniform('id', 'i', at)} < ease, i, -i)) AS {model}"
        for at, model in enumerate("ab")
    )
    return df.selectExpr("*", *lists), {"task": "ranking", "query": "id"}


def correlated_series(spark: SparkSession, trials: int) -> Trials:
    """Each series has its own size, and its own bias, which also drifts over the horizon."""
    steps = spark.range(trials * SERIES).selectExpr(
        "id",
        f"id div {SERIES} AS trial",
        f"exp(0.5 * {_normal('id', 0)}) AS size",
        f"explode(sequence(1, {PAST + AHEAD})) AS t",
    )
    rows = steps.selectExpr("*", f"size * (10 + {_normal('id', 't', 1)}) AS label", f"{PAST} AS cutoff")
    for at, model in enumerate("ab"):
        error = f"{_normal('id', at, 2)} + {_normal('id', at, 3)} * (t - cutoff) / {AHEAD}"
        rows = rows.selectExpr("*", f"size * (10 + {error}) AS {model}")
        rows = rows.selectExpr(
            "*", f"{model} - 2 * size AS `{model}-lo-80`", f"{model} + 2 * size AS `{model}-hi-80`"
        )
    keywords = {"task": "forecast", "series": "id", "time": "t", "history": rows.where("t <= cutoff")}
    return rows.where("t > cutoff"), keywords


def tagged_rows(spark: SparkSession, trials: int) -> Trials:
    """Six classes, and rows on which the model errs for all of them at once."""
    df = spark.range(trials * ROWS).selectExpr(
        "id",
        f"id div {ROWS} AS trial",
        f"filter(sequence(0, 5), i -> {_uniform('id', 'i', 0)} < 0.5 - i / 15) AS label",
        f"pow({_uniform('id', 1)}, 2) / 2 AS noise",
    )
    sets = (
        f"filter(sequence(0, 5), i -> array_contains(label, i) != ({_uniform('id', 'i', at + 2)} < noise)) "
        f"AS {model}"
        for at, model in enumerate("ab")
    )
    shared = ["f1_samples", "jaccard_micro", "jaccard_macro", "jaccard", "recall_weighted"]
    return df.selectExpr("*", *sets), {"task": "multilabel", "key": "id", "metrics": ["default", *shared]}


SETTINGS: dict[str, Callable[[SparkSession, int], Trials]] = {
    "ranking": queries_of_all_sizes,
    "forecast": correlated_series,
    "multilabel": tagged_rows,
}


def coverage(spark: SparkSession, name: str, trials: int) -> pd.DataFrame:
    """By metric: how often an interval holds the truth, and how often the two equal models seem to differ."""
    df, keywords = SETTINGS[name](spark, trials)
    keywords |= {"predictions": ["a", "b"], "baseline": "a", "slices": ["trial"]}
    result = se.evaluate(df, confidence=0.95, **keywords)
    rows = result.frames["metrics"].assign(p=result.frames["comparison"]["p_value"]).fillna({"class": ""})
    is_trial = rows["slice"] != "overall"
    truth = rows[~is_trial].groupby(["metric", "class"])["value"].mean().rename("truth")
    rows = rows[is_trial].join(truth, on=["metric", "class"])
    rows["holds"] = (rows["lower"] <= rows["truth"]) & (rows["truth"] <= rows["upper"])
    rows["alarm"] = np.where(rows["p"].isna(), np.nan, rows["p"] < 0.05)
    return rows.groupby("metric", sort=False)[["holds", "alarm"]].mean()
