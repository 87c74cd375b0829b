"""`se.Slice`: bins, quantiles, calendar periods and SQL."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from tests.support import frame, spark_jobs, with_settings


def sizes(df, *slices, **keywords):
    """Each slice's rows, in the order of the tables."""
    scored = df.selectExpr("*", "1 AS label", "2 AS prediction")
    rows = se.evaluate(scored, "regression", metrics=["mae"], slices=list(slices), **keywords).to_pandas()
    return list(zip(rows["slice"][1:], rows["rows"][1:], strict=True))


def test_an_edge_belongs_to_the_bin_above_and_null_is_a_bin_of_its_own(spark, either_ansi_mode):
    df = frame(spark, income=[100_000.0, 20_000.0, 19_999.5, 50_000.0, None, np.nan, -np.inf, 5e3])
    assert sizes(df, se.Slice("income", bins=[5_000.5, 20_000, 50_000.0])) == [
        ("income=< 5000.5", 2),
        ("income=[5000.5, 20000)", 1),
        ("income=[20000, 50000)", 1),
        ("income=>= 50000", 2),
        ("income=null", 2),
    ]


def test_edges_are_compared_as_the_user_sees_the_values(spark):
    df = frame(spark, f=np.float32([0.7, 0.6]), d=[Decimal("0.7"), Decimal("0.1")], n=[2**60 + 1, 2**60])
    found = sizes(df, se.Slice("f", bins=[0.7]), se.Slice("d", bins=[0.7]), se.Slice("n", bins=[2**60 + 1]))
    assert [size for _, size in found] == [1] * 6


def test_quantile_bins_are_even_and_the_same_for_every_dataset_and_partitioning(spark):
    rng = np.random.default_rng(0)
    columns = {
        "skewed": rng.lognormal(0, 3, 6000) * rng.choice([-1, 1], 6000),
        "age": rng.permutation(6000) // 60,
    }
    columns |= {
        "seconds": 1_700_000_000 + rng.permutation(6000),
        "mostly_zero": np.arange(6000) // 5000 * 3.5,
    }
    df, slices = frame(spark, columns), [se.Slice(name, bins=4) for name in columns]
    found = sizes(df, *slices)
    assert found == sizes(df.repartition(5), *slices)
    assert [size for _, size in found] == pytest.approx([1500] * 12 + [5000, 1000], abs=3)
    assert [name for name, _ in found[4:8]] == ["age=< 25", "age=[25, 50)", "age=[50, 75)", "age=>= 75"]
    by_part = sizes(df.selectExpr("*", "age < 30 AS young"), slices[1], dataset_column="young")
    assert ("age=[25, 50)", 300) in by_part


def test_values_that_differ_in_the_fourth_digit_get_equal_bins_whatever_the_other_slices(spark):
    df = spark.range(1_600).selectExpr(
        "2001 + id % 8 + 5000 * (id DIV 800) AS code", "sqrt(id) AS root", "id"
    )
    code, root = se.Slice("code", bins=4), se.Slice("root", bins=4)
    alone = sizes(df, code, root)
    assert alone[:4] == [
        (f"code={name}", 400) for name in ("< 2005", "[2005, 7000)", "[7000, 7005)", ">= 7005")
    ]
    assert sizes(df, code, root, se.Slice("id", bins=20))[:8] == alone


def test_given_edges_add_no_pass_and_all_quantiles_together_add_one(spark):
    df, counts = spark.range(500).selectExpr("id AS a", "id % 7 AS b", "sqrt(id) AS c"), []
    quantiles = [se.Slice(name, bins=3) for name in "abc"]
    for slices in (["b"], [se.Slice("a", bins=[9]), se.Slice("big", sql="c > 3")], quantiles[:1], quantiles):
        with spark_jobs(spark) as jobs:
            sizes(df, *slices)
        counts.append(len(jobs))
    assert counts[0] == counts[1] < counts[2] == counts[3] <= counts[0] + 2  # A shuffle is a job of its own.


def test_periods_go_by_the_sessions_zone(spark, either_ansi_mode):
    times = ["2024-10-27 00:30:00Z", "2024-10-27 01:30:00Z", "2024-12-31 23:30:00Z", None]
    df = frame(spark, text=times).selectExpr("*", "timestamp(text) AS ts")
    slices = [
        se.Slice("ts", every=every, name=every) for every in ("hour", "day", "week", "month", "quarter")
    ]
    with with_settings(spark, {"spark.sql.session.timeZone": "Europe/Berlin"}):
        found = [name for name, _ in sizes(df, *slices, se.Slice("text", every="year")) if "null" not in name]
    assert found == [
        *("hour=2024-10-27 02:00:00+01:00", "hour=2024-10-27 02:00:00+02:00", "hour=2025-01-01 00:00:00"),
        *("day=2024-10-27", "day=2025-01-01", "week=2024-10-21", "week=2024-12-30"),
        *("month=2024-10", "month=2025-01", "quarter=2024-Q4", "quarter=2025-Q1", "text=2024", "text=2025"),
    ]


def test_a_slice_goes_by_its_name_in_tuning_selection_and_the_store(spark, tmp_path):
    rows = pd.DataFrame(
        {"label": [1, 1, 1, 0], "p": [0.9, 0.7, 0.3, 0.5], "amount": [5, 2000, 3000, 5], "os": "x"}
    )
    slices = [[se.Slice("large", sql="amount > 1000"), "os"], se.Slice("amount", bins=[2500])]
    limit = "recall >= 0.5 where large = true"
    tuning = se.tune_threshold(
        rows, scores="p", slices=slices, maximize="precision", subject_to=limit, confident=False
    )
    assert tuning.thresholds == {"p": 0.7}
    se.write_results(tmp_path, tuning.evaluation)
    stored = se.read_results(spark, tmp_path).evaluation
    assert stored.value("recall", where={"large": True, "os": "x"}) == 0.5
    assert stored.settings.derived_slices == {"large": "amount > 1000", "amount": "amount in bins"}
    assert se.select(stored, maximize="f1", subject_to="recall > 0 where amount = '>= 2500'").winner is None


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        (lambda: [se.Slice("x", bins=[5, 5])], "must rise, but 5 comes after 5"),
        (lambda: [se.Slice("x", bins=[0, np.inf])], "outer bins are open already"),
        (lambda: [se.Slice("x", bins=1)], "at least 2"),
        (lambda: [se.Slice("x", bins=2, every="day")], "just one of"),
        (lambda: [se.Slice("x", every="weak")], "Did you mean 'week'"),
        (lambda: [se.Slice("x", every="day")], "must be a timestamp or a date"),
        (lambda: [se.Slice("word", bins=3)], "must be a number"),
        (lambda: [se.Slice("word", every="day")], "is no time in 2 of 2 rows"),
        (lambda: [se.Slice("y", sql="nope > 1")], "slice 'y'.*nope"),
        (lambda: [se.Slice("y", sql="x >")], "no expression on one row"),
        (lambda: [se.Slice("y", sql="explode(array(1, 2))")], "no expression on one row"),
        (lambda: [se.Slice("y", sql="x > avg(x)")], "no expression on one row"),
        (lambda: ["x", se.Slice("x", bins=[1])], "Two different slices are called 'x'"),
    ],
)
def test_a_slice_that_cannot_be_made_is_refused(spark, slices, message):
    with pytest.raises(se.SparkEvalError, match=message):
        sizes(frame(spark, x=[1, 2], word=["a", "b"]), *slices())
