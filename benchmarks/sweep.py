"""Every public function and job on 1,000 and on 2 million rows, each over a bare scan of its columns.

It looks for slow spots, so its table is unlike the other benchmarks': many files, a key of two columns, text
labels, tied float32 scores, decimals, nulls, and categories of very uneven sizes.
`python -m benchmarks.sweep [WORD ...]` runs only the calls whose names hold one of the words.
"""

from __future__ import annotations

import contextlib
import inspect
import io
import re
import shlex
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from pyspark.ml.classification import NaiveBayes
from pyspark.sql import DataFrame, SparkSession

import spark_eval as se
from benchmarks.harness import DATA, generated, ratio, session, timed_in_turns
from spark_eval.cli.main import run

SIZES = (1_000, 2_000_000)
OUT = DATA / "sweep_output"
KEY = ["branch", "claim"]
_WORST = 10

Call = tuple[str, Callable[[], Any]]
"""The columns that it reads, with spaces between them, and the work."""


def claims(spark: SparkSession, rows: int) -> DataFrame:
    def make() -> DataFrame:
        df = spark.range(rows, numPartitions=max(2, rows // 50_000)).selectExpr(
            "concat('B-', id % 37) AS branch",
            "id div 37 AS claim",
            f"concat('customer-', int(pow(rand(1), 3) * {rows // 8})) AS customer",
            "IF(rand(2) < 0.05, NULL, concat('Città ', int(pow(rand(3), 4) * 300))) AS city",
            "array('phone', 'app', 'post')[int(pow(rand(4), 2) * 3)] AS channel",
            "timestamp_seconds(1709251200 + int(rand(5) * 45 * 86400)) AS filed",
            "CAST(exp(4 + randn(6)) AS DECIMAL(12, 2)) AS amount",
            "randn(7) AS risk",
            "randn(8) AS age",
            "IF(rand(9) < 0.6, 'dev', 'test') AS part",
            "int(pow(rand(10), 2) * 6) AS level",
            "concat('shop-', id div 100) AS shop",
            "timestamp_seconds(1709251200 + id % 100 * 3600) AS hour",
        )
        score = "float(round(1 / (1 + exp(4.5 - 1.5 * risk - {} * randn({}))), 3))"
        tags = "filter(array('fire', 'flood', 'theft', 'glass', 'injury'), tag -> rand({}) < 0.3)"
        cost = "float(amount * exp({} * randn({})))"
        return df.selectExpr(
            "*",
            "IF(rand(11) < 1 / (1 + exp(4.5 - 1.5 * risk)) OR claim = 0, 'fraud', 'honest') AS outcome",
            f"{score.format(1, 12)} AS old",
            f"{score.format(0.3, 13)} AS new",
            f"{cost.format(0.5, 14)} AS old_cost",
            f"{cost.format(0.3, 15)} AS new_cost",
            "concat('tier ', level) AS tier",
            "concat('tier ', IF(rand(16) < 0.7, level, int(rand(17) * 6))) AS guess",
            "map_from_entries(transform(sequence(0, 5), i -> (concat('tier ', i), "
            "IF(i = (level + int(age > 1)) % 6, 0.5D, 0.1D)))) AS tiers",
            f"{tags.format(18)} AS tags",
            f"{tags.format(19)} AS guessed_tags",
        ).selectExpr("*", "int(outcome = 'fraud') AS is_fraud")

    return generated(spark, f"claims_{rows}", make)


def consume(*tables: DataFrame) -> None:
    for table in tables:
        table.write.format("noop").mode("overwrite").save()


def fresh(name: str) -> str:
    shutil.rmtree(OUT / name, ignore_errors=True)
    return str(OUT / name)


BINARY: dict[str, Any] = {"task": "binary", "label": "outcome", "positive": "fraud", "threshold": 0.1}
COMPARED = BINARY | {"scores": ["old", "new"], "key": KEY, "baseline": "old", "confidence": 0.95}
OF_RESULT = "outcome old new branch claim city channel part amount"
OF_PERIODS = "outcome new filed channel amount"


def evaluations(df: DataFrame) -> dict[str, Call]:
    evaluate, costs = partial(se.evaluate, df), {"label": "amount", "predictions": ["old_cost", "new_cost"]}
    past, future = (df.where(f"hour {side} '2024-03-04 12:00'") for side in ("<", ">="))
    items = df.selectExpr("*", "concat(branch, '/', claim) AS item")
    tuned = {"scores": ["old", "new"], "label": "outcome", "positive": "fraud", "key": KEY}
    goal = {"maximize": "recall", "subject_to": "precision >= 0.2"}
    searched = BINARY | {"scores": "new", "key": KEY}
    return {
        "evaluate, binary": (OF_RESULT, lambda: compared(df)),
        "evaluate, with clusters and curves": (
            "outcome new customer channel",
            lambda: evaluate(
                **BINARY, scores="new", slices=["channel"], cluster="customer", confidence=0.95, curves=True
            ),
        ),
        "evaluate, with a table of truth": (
            "outcome new branch claim",
            lambda: se.evaluate(df.select(*KEY, "new"), **searched, truth=df.select(*KEY, "outcome")),
        ),
        "evaluate, regression": (
            "amount old_cost new_cost city",
            lambda: evaluate(
                "regression",
                **costs,
                slices=["city"],
                metrics=["default", "median_absolute_error"],
                curves=True,
            ),
        ),
        "evaluate, multiclass": (
            "tier guess city",
            lambda: evaluate("multiclass", "tier", predictions="guess", slices=["city"], confidence=0.95),
        ),
        "evaluate, a map of scores with AUC": (
            "tier tiers",
            lambda: evaluate("multiclass", "tier", scores="tiers", metrics=["default", "roc_auc_macro"]),
        ),
        "evaluate, multilabel": (
            "tags guessed_tags channel",
            lambda: evaluate("multilabel", "tags", predictions="guessed_tags", slices=["channel"]),
        ),
        "evaluate, ranking": (
            "is_fraud old new shop branch claim",
            lambda: se.evaluate(
                items, "ranking", "is_fraud", scores=["old", "new"], query="shop", item="item"
            ),
        ),
        "evaluate, forecast": (
            "amount old_cost new_cost shop hour",
            lambda: se.evaluate(
                future, "forecast", **costs, series="shop", time="hour", history=past, season=24
            ),
        ),
        "confusion_matrix": (
            "tier guess city",
            lambda: consume(se.confusion_matrix(df, "tier", "guess", by="city")),
        ),
        "residuals": (
            "amount new_cost customer",
            lambda: consume(se.residuals(df, "amount", "new_cost", by="customer")),
        ),
        "tune_threshold": (
            "outcome old new branch claim part",
            lambda: se.tune_threshold(df, **goal, **tuned, dataset_column="part", dataset="dev"),
        ),
        "find_slices": (
            "outcome new branch claim city channel amount filed age",
            lambda: se.find_slices(df, **searched, features=["city", "channel", "amount", "filed", "age"]),
        ),
        "worst_rows": (" ".join(df.columns), lambda: se.worst_rows(df, **searched).collect()),
        "cross_validate": (
            "is_fraud risk age branch claim",
            lambda: se.cross_validate(
                df,
                {"m": NaiveBayes(modelType="gaussian")},
                "binary",
                "is_fraud",
                features=["risk", "age"],
                folds=3,
                key=KEY,
            ),
        ),
        "evaluate_periods": (OF_PERIODS, lambda: by_day(df)),
    }


def compared(df: DataFrame) -> se.Evaluation:
    slices = ["city", "channel", se.Slice("amount", bins=5)]
    return se.evaluate(
        df, **COMPARED, slices=slices, dataset_column="part", metrics=["default", "average_precision"]
    )


def by_day(df: DataFrame) -> se.Periods:
    keywords: dict[str, Any] = {"slices": ["channel"], "drift": ["new", "amount"], "confidence": 0.95}
    return se.evaluate_periods(
        df, **BINARY, scores="new", time="filed", metrics=["default", "roc_auc"], **keywords
    )


def splits(df: DataFrame) -> dict[str, Call]:
    narrow = df.select(*KEY, "customer", "outcome", "amount", "filed", "risk", "age", "part", "channel")
    tables: dict[str, Callable[[], DataFrame]] = {
        "split, by strata": lambda: se.split(narrow, key=KEY, stratify=["outcome", "channel"]),
        "split, by groups": lambda: se.split(narrow, group="customer", stratify="outcome"),
        "kfold": lambda: se.kfold(narrow, key=KEY, stratify="amount", bins=10),
        "leave_one_out": lambda: se.leave_one_out(narrow, group="branch"),
        "split_by_time": lambda: se.split_by_time(narrow, time="filed", gap="1 day"),
        "split_by_time, each group's last": lambda: se.split_by_time(
            narrow, ["train", "test"], time="filed", group="customer", last=1, key=KEY
        ),
        "class_weights": lambda: se.class_weights(narrow, "outcome"),
        "rebalance, oversampling": lambda: se.rebalance(narrow, "outcome", key=KEY, ratio=0.2),
        "rebalance, SMOTE": lambda: se.rebalance(
            narrow, "outcome", method="smote", ratio=0.1, key=KEY, features=["risk", "age"]
        ),
    }
    columns = " ".join(narrow.columns)
    audited: dict[str, Any] = {"key": KEY, "group": "customer", "features": ["risk", "age", "amount"]}
    return {name: (columns, lambda make=make: consume(make())) for name, make in tables.items()} | {
        "time_folds": (columns, lambda: consume(*se.time_folds(narrow, 3, time="filed")[-1])),
        "audit_split": (columns, lambda: se.audit_split(narrow, "part", label="outcome", **audited)),
    }


def on_results(df: DataFrame) -> dict[str, Call]:
    """These read no rows. Their bare scan is that of the call that made the result."""
    spark, runs, days = df.sparkSession, str(OUT / "runs"), str(OUT / "days")
    result, periods = cache(partial(compared, df)), cache(partial(by_day, df))
    with_runs = cache(lambda: se.write_results(fresh("runs"), result(), selection=works["select"]()) and runs)
    with_days = cache(lambda: se.write_periods(fresh("days"), periods()) or days)
    goal = {
        "maximize": "f1",
        "subject_to": "recall >= 0.1 for each channel",
        "dataset": "dev",
        "confirm_on": "test",
    }
    limits = ["roc_auc >= reference - 0.05", "psi[amount] < 0.25"]
    works: dict[str, Callable[[], Any]] = {
        "select": lambda: se.select(result(), **goal),
        "rank_changes": lambda: se.rank_changes(result(), "recall", "precision", dataset="dev"),
        "diagnose": lambda: se.diagnose(
            result(), "error", model="new", stages={"dev": "dev", "test": "test"}
        ),
        "report": lambda: se.report(result()),
        "log_to_mlflow": lambda: se.log_to_mlflow(
            result(), experiment="sweep", tracking_uri=f"sqlite:///{OUT}/mlflow.db"
        ),
        "check_destination": lambda: se.check_destination(spark, with_runs()),
        "write_results": lambda: se.write_results(fresh("run"), result()),
        "read_results": lambda: se.read_results(spark, with_runs()),
        "read_history": lambda: consume(se.read_history(spark, with_runs())),
        "read_decision": lambda: se.read_decision(with_runs()),
    }
    return {name: (OF_RESULT, work) for name, work in works.items()} | {
        "monitor": (
            OF_PERIODS,
            lambda: se.monitor(periods(), limits, reference=("2024-03-01", "2024-03-15"), last=7),
        ),
        "write_periods": (OF_PERIODS, lambda: se.write_periods(fresh("new_days"), periods())),
        "read_periods": (OF_PERIODS, lambda: se.read_periods(spark, with_days()).every("week").evaluation),
    }


def job(*words: str) -> None:
    """A command, in the running session."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = run(list(words))
    if status:
        raise AssertionError(printed.getvalue())


def jobs(df: DataFrame, path: str) -> dict[str, Call]:
    """`demo` has its own rows, and its own benchmark."""
    binary = f"{path} --task binary --label outcome --positive fraud --threshold 0.1"
    commands = {
        "evaluate": (
            "outcome old new branch claim city",
            f"{binary} --scores old new --key branch claim --slices city --baseline old --maximize f1 "
            "--output",
        ),
        "monitor": (
            "outcome new filed",
            f"{binary} --scores new --time filed --subject-to recall>=0.1 --output",
        ),
        "split": (" ".join(df.columns), f"{path} --key branch claim --stratify outcome --output"),
        "cross-validate": (
            "is_fraud risk age branch claim",
            f"{path} --task binary --label is_fraud --features risk age --key branch claim --folds 3 "
            "--estimators 'm={class: pyspark.ml.classification.NaiveBayes, params: {modelType: gaussian}}' "
            "--output",
        ),
    }
    calls: dict[str, Call] = {
        f"job {name}": (columns, lambda name=name, words=words: job(name, *shlex.split(words), fresh(name)))
        for name, (columns, words) in commands.items()
    }
    columns, stored = commands["evaluate"][0], str(OUT / "evaluate")
    return calls | {
        "job select": (columns, lambda: job("select", stored, "--maximize", "recall")),
        "job report": (columns, lambda: job("report", stored, "--report", str(OUT / "report.html"))),
    }


def bare_scan(df: DataFrame, columns: str) -> object:
    """Sums each number, and the length of each text or list."""
    by_type = {"string": "octet_length({})", "array": "size({})", "map": "array_max(map_values({}))"}
    kinds = {name: re.split("[<(]", kind)[0] for name, kind in df.dtypes}
    return df.selectExpr(
        *(f"sum({by_type.get(kinds[name], 'double({})').format(name)})" for name in columns.split())
    ).collect()


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore", se.SparkEvalWarning)
    spark = session("4g")
    functions = {name for name in se.__all__ if inspect.isfunction(getattr(se, name))}
    found: dict[str, list[tuple[float, float]]] = {}
    for rows in SIZES:
        print(f"sweep: {rows:,} rows")
        df = claims(spark, rows)
        calls = (
            evaluations(df)
            | splits(df)
            | on_results(df)
            | jobs(df, shlex.quote(str(DATA / f"claims_{rows}")))
        )
        if missing := functions - {name.partition(",")[0] for name in calls}:
            raise AssertionError(f"The sweep lacks {sorted(missing)}")
        if not find_spec("mlflow"):
            print("  log_to_mlflow is left out, since mlflow is not installed")
            del calls["log_to_mlflow"]
        for name, (columns, work) in calls.items():
            if not words or any(word in name for word in words):
                with contextlib.redirect_stdout(io.StringIO()):
                    works = {"scan": partial(bare_scan, df, columns), name: work}
                    scan, own = timed_in_turns(works, runs=2, warm_ups=1)
                ratio(f"{name}, {own.seconds:.1f} s / a bare scan", own.seconds / scan.seconds)
                found.setdefault(name, []).append((own.seconds / scan.seconds, own.seconds))
    for position, rows in enumerate(SIZES):
        worst = sorted(found, key=lambda name: found[name][position], reverse=True)[:_WORST]
        listed = "; ".join(f"{name} {found[name][position][0]:.0f}" for name in worst)
        print(f"The worst on {rows:,} rows: {listed}")


if __name__ == "__main__":
    main(sys.argv[1:])
