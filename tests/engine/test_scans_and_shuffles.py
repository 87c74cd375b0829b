"""What each kind of call costs, by Spark's own counts. docs/performance.md has the same table."""

import logging
import re

import pytest

import spark_eval as se
from spark_eval.ranks import score_ranges
from tests.support import spark_counts

ROWS = 4_000
SLICES = [f"c{i}" for i in range(8)]
TWO = {"scores": ["old", "new"]}
AUC = {"metrics": ["f1", "roc_auc"]}
INTERVALS = {"confidence": 0.95, "baseline": "old"}
TUNE = {"maximize": "recall", "subject_to": "precision >= 0.5", **TWO}


def written(spark, path, rows, partitions=2):
    spark.range(rows, numPartitions=partitions).selectExpr(
        "id",
        "md5(string(id)) AS request",
        "int(id % 7 < 3) AS label",
        "(label + 2 * rand(1)) / 3 AS old",
        "(label + 1.5 * rand(2)) / 2.5 AS new",
        "date_add(DATE '2024-01-01', int(id % 3)) AS day",
        *(f"pmod(hash(id, {i}), {i + 2}) AS c{i}" for i in range(8)),
    ).write.parquet(str(path))
    return spark.read.parquet(str(path))


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    return written(spark, tmp_path_factory.mktemp("counted") / "table", ROWS)


def binary(df, **keywords):
    return se.evaluate(df, "binary", **TWO | keywords)


# By name: the call, its scans, and its shuffles.
CALLS = {
    "metrics": (binary, 1, 1),
    "8 slicings": (lambda df: binary(df, slices=SLICES), 1, 3),
    "8 slicings with intervals": (lambda df: binary(df, slices=SLICES, **INTERVALS), 1, 3),
    "a number as key": (lambda df: binary(df, key="id"), 2, 3),
    "text as key": (lambda df: binary(df, key="request"), 2, 2),
    "AUC": (lambda df: binary(df, **AUC), 2, 2),
    "average precision by slice": (lambda df: binary(df, slices=SLICES, metrics=["average_precision"]), 3, 7),
    "the realistic call": (lambda df: binary(df, slices=SLICES, key="request", **AUC, **INTERVALS), 3, 6),
    "quantile bins": (lambda df: binary(df, slices=[se.Slice("old", bins=4)]), 2, 4),
    "residual curves": (lambda df: se.evaluate(df, "regression", predictions="new", curves=True), 3, 3),
    "tuning": (lambda df: se.tune_threshold(df, key="id", confident=False, **TUNE, **AUC, **INTERVALS), 4, 6),
    "confident tuning": (lambda df: se.tune_threshold(df, **TUNE), 4, 6),
    "periods": (lambda df: se.evaluate_periods(df, "binary", time="day", **TWO, **AUC), 2, 4),
    "periods with drift": (
        lambda df: se.evaluate_periods(df, "binary", time="day", drift="new", **TWO, **AUC),
        3,
        5,
    ),
    "finding slices": (lambda df: se.find_slices(df, "binary", scores="new", features=["label", "c0"]), 3, 5),
    "a split": (lambda df: se.split(df, key="id", stratify="label"), 2, 1),
}


@pytest.mark.filterwarnings("ignore:.*restate")
@pytest.mark.parametrize("name", CALLS)
def test_scans_and_shuffles(spark, table, name, monkeypatch, caplog):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", ROWS)
    monkeypatch.setattr(score_ranges, "_ranges", lambda *_: 4)
    call, scans, shuffles = CALLS[name]
    with spark_counts(spark) as counts, caplog.at_level(logging.INFO, "spark_eval"):
        call(table)
    assert (counts.scans(ROWS), len(counts.shuffles)) == (scans, shuffles)
    announced = re.findall(r"\(pass (\d+)\)", "\n".join(caplog.messages))
    assert announced == [str(number + 1) for number in range(scans)]


@pytest.mark.parametrize(("metric", "shuffles"), [("roc_auc", 1), ("average_precision", 3)])
def test_the_sort_shuffles_as_much_for_any_number_of_partitions(
    spark, tmp_path, monkeypatch, metric, shuffles
):
    """With 10 ranges and 1,000 slices, each partition's totals for every range would be 160 KB."""
    monkeypatch.setattr(score_ranges, "_ranges", lambda *_: 10)

    def shuffled(rows, partitions):
        df = spark.range(rows, numPartitions=partitions)
        df = df.selectExpr("id % 1000 AS shop", "int(id % 7 < 3) AS label", "hash(id) / 2147483648 AS score")
        with spark_counts(spark) as counts:
            se.evaluate(df, "binary", scores="score", threshold=0, slices=["shop"], metrics=[metric])
        return sum(counts.shuffles[-shuffles:])  # the rows, and perhaps each range's totals and offsets

    few, many = shuffled(200_000, 2), shuffled(200_000, 16)
    # A row is a score, and a word for the label and the slice: 10 bytes.
    assert 10 * 200_000 < few < 1.3 * 10 * 200_000
    assert many < 1.05 * few
