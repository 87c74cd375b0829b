import numpy as np
import pytest

import spark_eval as se
from spark_eval.splits.audit import skews
from tests.support import frame


def findings(audit, status):
    table = audit.to_pandas()
    return {(row.check, row.column): row for row in table[table.status == status].itertuples()}


def test_a_sound_grouped_split_passes(spark, capsys):
    df = spark.range(3000).selectExpr("id", "id div 100 AS `user.id`", "id % 10 = 0 AS y", "sin(id) AS x")
    parts = se.split(df, group="user.id")
    audit = se.audit_split(parts, label="y", key="id", group="user.id", features=["x"])
    assert audit.ok
    assert [(row.check, row.column) for row in audit.table.where("status = 'passed'").collect()] == [
        ("unassigned", "split"),
        ("key_overlap", "id"),
        ("repeated_key", "id"),
        ("group_overlap", "user.id"),
        ("missing_class", "y"),
        ("class_shares", "y"),
        ("order", "user.id"),
        ("order", "id"),
        ("order", "x"),
    ]
    audit.show()
    assert capsys.readouterr().out.startswith("The split passed its audit.\n  passed   unassigned (split)")


def test_leaks_are_counted_and_named(spark, either_ansi_mode):
    df = frame(
        spark,
        split=["train", "train", "train", "train", "test", "test", "gap", None],
        id=[1, 2, 2, 3, 3, 4, 1, 1],
        user=["a", "a", "b", None, "b", "a", "c", "c"],
        y=["x", "z", "x", "x", "x", "x", "w", "w"],
        day=[1, 2, 3, 5, 4, 6, 0, 0],
    )
    audit = se.audit_split(df, label="y", key="id", group="user", time="day")
    failed = {check: row for (check, _), row in findings(audit, "failed").items()}
    assert not audit.ok
    assert {check: row.value for check, row in failed.items()} == {
        "unassigned": 1,
        "key_overlap": 1,
        "group_overlap": 2,
        "null_group": 1,
        "time_overlap": 1,
        "missing_class": 1,
    }
    assert "such as 3." in failed["key_overlap"].detail
    assert "'train' runs until 5, but 'test' starts at 4" in failed["time_overlap"].detail
    assert "'test' has no row of class 'z'" in failed["missing_class"].detail
    assert "such as 2." in findings(audit, "warning")["repeated_key", "id"].detail


def test_an_alphabetical_split_fails_but_drift_over_time_only_warns(spark):
    df = spark.range(52_000).selectExpr(
        "concat(char(97 + id div 2000), id) AS name",
        "timestamp_seconds(id) AS ts",
        "IF(id < 40000, 'train', 'test') AS part",
        "id % IF(id < 40000, 10, 5) = 0 AS y",
        "id / 7 AS price",
    )
    failed = findings(se.audit_split(df, "part", key="name", label="y"), "failed")
    assert {name: row.value for name, row in failed.items()} == pytest.approx(
        {("order", "name"): 1, ("class_shares", "y"): 0.1}
    )
    by_time = se.audit_split(df, "part", label="price", time="ts")
    assert by_time.ok
    assert list(findings(by_time, "warning")) == [("order", "price")]


def test_training_on_the_future_fails_unless_that_is_the_order(spark):
    df = spark.range(10).selectExpr("id", "IF(id < 5, 'test', 'train') AS split")
    assert not se.audit_split(df, time="id").ok
    assert se.audit_split(df, time="id", order=["test", "train"]).ok


def test_random_splits_raise_no_alarms():
    rng = np.random.default_rng(0)
    for rows in [12, 60, 400, 5000] * 15:
        part, label = rng.permutation(np.arange(rows) % 5).clip(0, 2), rng.geometric(0.6, rows).clip(1, 4)
        counts = np.array([np.bincount(part[label == value], minlength=3) for value in np.unique(label)])
        assert skews.class_shares("y", counts, "abcd", "xyz")["status"] == "passed"
        assert skews.follows_order("id", np.arange(rows), part, "xyz")["status"] == "passed"


def test_a_slight_difference_in_a_huge_table_passes():
    counts = np.array([[8_000_000_000, 1_990_000_000], [800_000_000, 210_000_000]])
    assert skews.class_shares("y", counts, "ab", "xy")["status"] == "passed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to check"),
        ({"split_column": "id", "key": "id"}, "from 2 to 100 parts, but holds more"),
        ({"split_column": "one", "key": "id"}, "but holds 'train'"),
        ({"key": "id", "order": [0, 1]}, "needs time="),
        ({"time": "id", "order": [0, 2]}, "no part '2'"),
        ({"time": "id", "order": [0]}, "list each of '0', '1' once"),
    ],
)
def test_bad_input_is_refused(spark, options, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.audit_split(spark.range(200).selectExpr("id", "id % 2 AS split", "'train' AS one"), **options)
