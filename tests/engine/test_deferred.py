"""What Python workers add up and check along with a sort must be what Spark alone would give."""

import numpy as np
import pytest
from pyspark.sql import functions as F

import spark_eval as se
from spark_eval.engine import deferred, keys, scan
from spark_eval.engine.main_pass import run_main_pass
from spark_eval.evaluation.evaluate import summarize
from spark_eval.ranks import score_ranges, sorted_pass
from spark_eval.spec.spec import Spec
from spark_eval.workers import packing
from spark_eval.workers.reductions import RepeatedHashes
from tests.support import assert_same_evaluation

SLICES = ["country", "hour", ["is_new", "day"], se.Slice("amount", bins=[10, 50]), "shop"]
GAP = se.Metric("gap", "lower", per_row=lambda y, s: F.abs(y - s), reads="scores")
BINARY = {"task": "binary", "scores": ["a", "b"], "metrics": ["default", "roc_auc"]}
INTERVALS = {"confidence": 0.9, "key": "request", "baseline": "a"}
CALLS = {
    "intervals and datasets": BINARY | INTERVALS | {"dataset_column": "part", "curves": True},
    "weights, clusters, costs and times": BINARY
    | INTERVALS
    | {
        "metrics": ["f1", "brier", "ks", "expected_cost", GAP],
        "weight": "amount",
        "cluster": "user",
        "time": "day",
        "costs": {1: {0: "amount"}},
    },
    "text classes and dropped rows": BINARY
    | {
        "label": "word",
        "positive": "spam",
        "predictions": {"a": "said"},
        "scores": {"a": "sometimes"},
        "invalid": "drop",
        "key": "request",
    },
    "a regression far from zero": {
        "task": "regression",
        "label": "far",
        "predictions": {"a": "near", "b": "amount"},
        "metrics": ["default", "max_error", "median_absolute_error"],
        "weight": "amount",
    }
    | INTERVALS,
}


def requests(spark, number="id"):
    df = spark.range(600, numPartitions=3).selectExpr(
        f"md5(string({number})) AS request",
        "int(rand(1) < 0.4) AS label",
        "id % 97 AS user",
        "IF(id % 3 = 0, 'dev', 'test') AS part",
        "array('DE', 'FR', NULL)[int(rand(2) * 3)] AS country",
        "int(rand(3) * 4) AS hour",
        "rand(4) < 0.5 AS is_new",
        "date_add(DATE '2024-01-01', int(id % 2)) AS day",
        "IF(id % 11 = 0, 0, 100 * rand(5)) AS amount",
        "IF(id % 13 = 0, 'closed', string(id % 5)) AS shop",
        "1e6 + rand(6) AS far",
    )
    return df.selectExpr(
        "*",
        "round((label + 2 * rand(7)) / 3, 2) AS a",
        "(label + 3 * rand(8)) / 4 AS b",
        "IF(shop = 'closed', NULL, a) AS sometimes",
        "IF(label = 1, 'spam', 'ham') AS word",
        "IF(a > 0.6, 'spam', 'ham') AS said",
        "far + randn(9) / 10 AS near",
    )


@pytest.fixture
def sent(monkeypatch):
    """The kinds of reduction that were given to the workers."""
    kinds, process = set(), sorted_pass._process_blocks

    def watched(packed, tasks):
        kinds.update(type(reduction).__name__ for reduction in tasks.reductions)
        return process(packed, tasks)

    monkeypatch.setattr(sorted_pass, "_process_blocks", watched)
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 200)
    monkeypatch.setattr(deferred, "_NUMBERS_PER_PART", 200)
    return kinds


@pytest.mark.filterwarnings("ignore::spark_eval.SparkEvalWarning")
@pytest.mark.parametrize("name", CALLS)
def test_workers_give_the_same_tables_as_spark(spark, monkeypatch, sent, name):
    by_workers = se.evaluate(requests(spark), slices=SLICES, **CALLS[name])
    assert "CellSums" in sent
    sent.clear()
    monkeypatch.setattr(deferred, "MAX_SUMS_IN_A_WORKER", 0)
    assert_same_evaluation(by_workers, se.evaluate(requests(spark), slices=SLICES, **CALLS[name]))
    assert "CellSums" not in sent


def test_the_more_partitions_send_their_cells_the_more_tasks_add_them_up(spark, monkeypatch):
    monkeypatch.setattr(deferred, "_NUMBERS_PER_PART", 100)
    df, spec = requests(spark), Spec(slices=SLICES, **BINARY)
    passes = [run_main_pass(df.repartition(count), spec, may_defer=True) for count in (1, 4)]
    few, many = (main.deferred[0].reduction.parts for main in passes)
    assert 1 < 4 * few - 3 <= many <= 4 * few  # Each is rounded up.


def test_too_many_slices_are_refused_by_name(spark, monkeypatch):
    monkeypatch.setattr(scan, "MAX_SLICES", 100)
    monkeypatch.setattr(scan, "MAX_CELLS", 100)
    with pytest.raises(se.SparkEvalError, match=r"Slicing by \['request'\] gives about"):
        se.evaluate(requests(spark), slices=[*SLICES, "request"], **BINARY)


@pytest.mark.parametrize("values", [2, 10**9])
def test_slices_that_change_between_the_passes_are_refused(spark, values):
    df = requests(spark).selectExpr(
        "*", f"int(double(reflect('java.lang.Math', 'random')) * {values}) AS dice"
    )
    with pytest.raises(se.SparkEvalError, match="different rows when it was read again"):
        se.evaluate(df, slices=[*SLICES, "dice", ["dice", "user"]], **BINARY)


def test_one_repeated_or_null_key_is_refused(spark, sent):
    for number, message in {
        "IF(id = 599, 3, id)": "repeats in the table: 1 of its values",
        "0": "repeats in the table: 1 of its values",
        "nullif(id, 599)": "is null in 1 rows",
    }.items():
        with pytest.raises(se.SparkEvalError, match=message):
            se.evaluate(requests(spark, number), key="request", **BINARY)
    assert sent == {"RepeatedHashes"}


def test_the_key_of_a_dropped_row_may_not_repeat_either(spark):
    with pytest.raises(se.SparkEvalError, match="repeats in the table: 1 of its values"):
        se.evaluate(requests(spark, "IF(id = 13, 1, id)"), **CALLS["text classes and dropped rows"])


def test_keys_that_only_share_a_hash_pass_without_a_full_check(spark, monkeypatch, sent):
    monkeypatch.setattr(keys, "_hash_sql", lambda parts: f"(1 + pmod(xxhash64({', '.join(parts)}), 64))")
    monkeypatch.setattr(keys, "check_keys", lambda _: pytest.fail("Every key was shuffled again"))
    assert se.evaluate(requests(spark), key="request", **BINARY).row("f1", "a")["rows"] == 600
    assert sent == {"RepeatedHashes"}


def test_datasets_that_share_a_key_are_found(spark, sent):
    spec = Spec(key="request", dataset_column="part", **BINARY)
    assert summarize(requests(spark), spec).manifest.shared_keys == ()
    assert summarize(requests(spark, "IF(id = 1, 0, id)"), spec).manifest.shared_keys == (("dev", "test"),)
    assert sent == {"RepeatedHashes"}


def test_a_key_with_one_value_sends_no_task_more_than_two_hashes_a_chunk():
    check = RepeatedHashes("key", parts=4, most=10)
    parts = check.in_parts(check.of_chunk({"key": np.array([7] * 1000 + [-(2**63), 2**63 - 1])}))
    assert {part: arrays["hashes"].tolist() for part, arrays in parts.items()} == {
        0: [-(2**63)],
        2: [7, 7],
        3: [2**63 - 1],
    }


def test_the_chunks_of_a_partition_add_up(spark, monkeypatch, sent):
    whole = se.evaluate(requests(spark), slices=SLICES, **BINARY | INTERVALS)
    monkeypatch.setattr(packing, "CHUNK_BYTES", 1)
    # A small Arrow batch is a setting, which serverless Spark refuses. So the workers' batches are cut here.
    monkeypatch.setattr(sorted_pass, "pack", in_small_batches(packing.pack))
    assert_same_evaluation(se.evaluate(requests(spark), slices=SLICES, **BINARY | INTERVALS), whole)


def in_small_batches(pack):
    def packed(plans, encoding, batches, reductions):
        small = (batch.slice(start, 70) for batch in batches for start in range(0, len(batch), 70))
        return pack(plans, encoding, small, reductions)

    return packed
