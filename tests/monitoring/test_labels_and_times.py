"""Which period a row is in, and what becomes of one that has no label yet."""

from datetime import date, datetime, timezone
from itertools import product

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from tests.monitoring.rows import timed_rows
from tests.support import frame, with_settings

BINARY = {"task": "binary", "label": "y", "scores": "p", "time": "ts"}
NEW_YORK = "America/New_York"


def hourly(spark, start, hours):
    """A false positive in each hour."""
    return spark.range(hours, numPartitions=1).selectExpr(
        f"timestamp_seconds({int(pd.Timestamp(start).timestamp())} + id * 3600) AS ts", "0 AS y", "0.9D AS p"
    )


def rows_by_period(periods):
    return dict(periods.to_pandas()[["period", "rows"]].to_numpy())


@pytest.mark.parametrize(("day", "hours"), [("2024-03-10", 23), ("2024-11-03", 25)])
def test_days_of_23_and_25_hours(spark, day, hours):
    start = pd.Timestamp(day, tz=NEW_YORK)
    with with_settings(spark, {"spark.sql.session.timeZone": NEW_YORK}):
        days = se.evaluate_periods(hourly(spark, start - pd.Timedelta(hours=24), 48 + hours), **BINARY)
    table = days.to_pandas()
    assert (list(table["rows"]), table["period"][1], table["start"][1]) == ([24, hours, 24], day, start)
    assert table["end"][1] - table["start"][1] == pd.Timedelta(hours=hours)
    assert list(days.evaluation.to_pandas()["false_positives_per_day"]) == pytest.approx([24, 24, 24])
    assert days.table.selectExpr("unix_seconds(start)").collect()[1][0] == start.timestamp()


def test_hours_keep_their_order_when_the_clocks_go_back_and_add_up_to_days(spark):
    hours = se.evaluate_periods(
        hourly(spark, "2024-10-26 21:00Z", 5), every="hour", time_zone="Europe/Paris", **BINARY
    )
    names = [
        "2024-10-26 23:00:00+02:00",
        *(f"2024-10-27 0{hour}:00:00+0{offset}:00" for hour, offset in ["02", "12", "22", "21"]),
    ]
    assert hours.evaluation.settings.datasets == names
    assert rows_by_period(hours.every("day")) == {"2024-10-26": 1, "2024-10-27": 4}


@pytest.mark.parametrize(
    ("sql", "every", "expected"),
    [
        # 1 July 2024 was a Monday. In Tokyo it began at 15:00 UTC the day before.
        (
            "array(TIMESTAMP '2024-06-30 14:59:59Z', TIMESTAMP '2024-06-30 15:00:00Z')",
            "month",
            ["2024-06-01", "2024-07-01"],
        ),
        (
            "array(TIMESTAMP_NTZ '2024-06-30 23:59:59', TIMESTAMP_NTZ '2024-07-01 00:00:00')",
            "week",
            ["2024-06-24", "2024-07-01"],
        ),
        ("array(DATE '1969-12-28', DATE '1969-12-29')", "week", ["1969-12-22", "1969-12-29"]),
        (
            "array('2024-06-30 23:59', '2024-07-01', '2024-07-01T15:00:00Z')",
            "day",
            ["2024-06-30", "2024-07-01", "2024-07-02"],
        ),
        (
            "array('2024-06-30 23:59', '2024-06-30 23:59:00-01:00')",
            "hour",
            ["2024-06-30 23:00:00+09:00", "2024-07-01 09:00:00+09:00"],
        ),
    ],
)
def test_each_type_of_time_is_read_in_the_time_zone_and_not_the_sessions(spark, sql, every, expected):
    df = spark.sql(f"SELECT explode({sql}) AS ts, 0 AS y, 0.9D AS p")
    with with_settings(spark, {"spark.sql.session.timeZone": "America/Los_Angeles"}):
        found = se.evaluate_periods(df, every=every, time_zone="Asia/Tokyo", **BINARY)
        later = se.evaluate_periods(df, every=every, time_zone="Asia/Tokyo", since=expected[1], **BINARY)
    assert rows_by_period(found) == dict.fromkeys(expected, 1)
    assert rows_by_period(later) == dict.fromkeys(expected[1:], 1)


def test_a_pandas_time_with_no_zone_is_read_in_the_time_zone_and_its_repeated_hour_is_told(spark):
    times = pd.to_datetime(["2024-11-03 00:00", "2024-11-03 01:30", "2024-11-03 01:30", "2024-11-03 02:00"])
    rows = pd.DataFrame({"id": range(4), "ts": times, "p": 0.9})
    truth = rows[["id", "ts"]].assign(y=0, period="am")
    with pytest.warns(UserWarning, match="The hour from 2024-11-03 01:00:00 came twice"):
        hours = se.evaluate_periods(
            rows, truth=truth, key=["id", "ts"], slices=["period"], every="hour", time_zone=NEW_YORK, **BINARY
        )
    assert rows_by_period(hours) == {
        "2024-11-03 00:00:00-04:00": 1,
        "2024-11-03 01:00:00-04:00": 2,
        "2024-11-03 02:00:00-05:00": 1,
    }
    assert hours.between().value("error", where={"period": "am"}) == 1


def test_with_a_key_the_models_of_long_input_must_match_only_within_a_period(spark):
    rows = frame(
        spark,
        id=[1, 2, 3, 3, 4, 4, 5],
        ts=[date(2024, 6, day) for day in (1, 1, 2, 2, 2, 2, 3)],
        model=["old", "old", "old", "new", "old", "new", "new"],
        y=[1] * 7,
        p=[0.9, 0.1, 0.9, 0.1, 0.9, 0.9, 0.9],
    )
    keywords = BINARY | {"model_column": "model", "key": "id", "metrics": "recall"}
    days = se.evaluate_periods(rows, **keywords)
    assert [state.counts for state in days.states] == [
        {"old": (2, 2)},
        {"new": (2, 2), "old": (2, 2)},
        {"new": (1, 1)},
    ]
    with pytest.raises(se.SparkEvalError, match="is missing for another model in 1 of 6 rows"):
        se.evaluate_periods(rows.where("id != 4 OR model = 'new'"), **keywords)


@pytest.mark.parametrize(
    ("keys", "message"),
    [([0, 7], "all have the same one.*give missing_label"), ([98, 99], "No row of .* has a label in truth")],
)
def test_labels_that_cannot_be_what_was_meant_give_a_warning(spark, scored, keys, message):
    with pytest.warns(UserWarning, match=message):
        se.evaluate_periods(scored, truth=frame(spark, id=keys, y=[1, 1]), key="id", **BINARY)


def test_only_periods_between_the_bounds_are_empty_and_only_their_partitions_are_read(spark, tmp_path):
    rows = timed_rows("binary", 0, count=200).assign(
        p=lambda own: own["new"], dt=lambda own: own["ts"].dt.date
    )
    rows = rows[rows["day"] != 2]
    rows.to_parquet(tmp_path / "t", partition_cols=["dt"], coerce_timestamps="us")
    df, sizes = spark.read.parquet(str(tmp_path / "t")), rows.groupby("day").size()
    assert list(rows_by_period(se.evaluate_periods(df, **BINARY)).values()) == list(sizes)
    for day in ("2024-06-01", "2024-06-05"):
        next((tmp_path / "t" / f"dt={day}").iterdir()).write_text(
            "This file would fail any job that read it."
        )
    bounds = {"since": date(2024, 6, 2), "until": "2024-06-05"}
    as_text = spark.read.schema("ts timestamp, y long, p double, dt string").parquet(str(tmp_path / "t"))
    for table, keywords in product((df, as_text), ({"partition": "dt"}, {"time": "dt"})):
        found = se.evaluate_periods(table, **BINARY | bounds | keywords)
        assert rows_by_period(found) == {"2024-06-02": sizes[1], "2024-06-03": 0, "2024-06-04": sizes[3]}
    assert found.evaluation.value("recall", dataset="2024-06-03") is None
    empty = se.evaluate_periods(df, **BINARY, partition="dt", since="2024-06-03", until="2024-06-04")
    with pytest.raises(se.SparkEvalError, match="no rows to evaluate in 2024-06-03"):
        empty.between()
    with pytest.raises(se.SparkEvalError, match=r"'dt' \(partition\) is not the row's day .* in Asia/Tokyo"):
        se.evaluate_periods(df, **BINARY | bounds, partition="dt", time_zone="Asia/Tokyo")


@pytest.fixture(scope="module")
def scored(spark):
    """Four rows on each of two days. Of each day's, the first three are flagged."""
    return frame(
        spark,
        id=range(8),
        ts=[date(2024, 6, 1 + at // 4) for at in range(8)],
        p=[0.9, 0.8, 0.7, 0.2] * 2,
        g=list("aaabaaab"),
    )


def test_a_row_with_no_label_counts_only_toward_rows_drift_and_selection_rate(
    spark, scored, either_ansi_mode
):
    truth = frame(spark, id=[0, 1, 2, 99], y=[1.0, 0.0, np.nan, 1.0], amount=[5.0, 1.0, None, 9.0])
    metrics = [
        "precision",
        "selection_rate",
        "roc_auc",
        se.Metric("money", like="precision", weight="amount"),
    ]
    days = se.evaluate_periods(
        scored, truth=truth, key="id", metrics=metrics, slices=["g"], drift="p", confidence=0.9, **BINARY
    )
    assert days.to_pandas()[["rows", "labelled", "labelled_share"]].to_numpy().tolist() == [
        [4, 2, 0.5],
        [4, 0, 0],
    ]
    window, second = days.between(), days.evaluation
    assert window.frames["metrics"][["value", "rows"]][:4].to_numpy().tolist() == [
        [0.5, 2],
        [0.75, 8],
        [1, 2],
        [5 / 6, 2],
    ]
    assert (
        window.row("precision", where={"g": "b"})["note"],
        window.value("selection_rate", where={"g": "b"}),
    ) == ("no row has a label", 0)
    assert (
        second.row("roc_auc", dataset="2024-06-02")["note"],
        second.value("selection_rate", dataset="2024-06-02"),
    ) == ("no row has a label", 0.75)
    assert (window.dropped, days.states[1].distributions[None, "p"].total) == ({}, 4)


@pytest.mark.parametrize(
    ("labels", "missing", "more"),
    [([1, 1], 0, {}), ([True, True], "false", {}), (["bad", "bad"], "fine", {"positive": "bad"})],
)
def test_missing_label_is_given_only_once_a_period_is_final(spark, scored, labels, missing, more):
    late = {
        "label_delay": "2 days",
        "as_of": datetime(2024, 6, 4, tzinfo=timezone.utc),
        "missing_label": missing,
    }
    days = se.evaluate_periods(
        scored, truth=frame(spark, id=[0, 7], y=labels), key="id", **BINARY, **late, **more
    )
    assert days.to_pandas()[["labelled", "provisional"]].to_numpy().tolist() == [[4, False], [1, True]]
    assert days.evaluation.value("precision", dataset="2024-06-01") == 1 / 3
    # The one label of the second day is a miss.
    assert (days.evaluation.value("recall", dataset="2024-06-02"), se.monitor(days, "recall > 0.5").ok) == (
        0,
        True,
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_day_with_no_label_at_all_is_stored_and_merges(spark, tmp_path, task):
    rows = timed_rows(task, 0, days=2, count=200)
    sorting = {"binary": "roc_auc", "multiclass": "roc_auc_macro", "regression": "median_absolute_error"}[
        task
    ]
    keywords = {"task": task, "label": "y", "predictions" if task == "regression" else "scores": "new"}
    keywords |= {"metrics": ["default", sorting], "key": "id", "confidence": 0.9, "curves": True}
    unlabelled = se.evaluate_periods(
        rows[rows["day"] == 0].assign(y=np.nan), time="ts", drift="new", **keywords
    )
    assert unlabelled.evaluation.frames["metrics"]["value"].isna().all()
    assert "2024-06-01" in se.report(unlabelled)
    for periods in (
        unlabelled,
        labelled := se.evaluate_periods(rows[rows["day"] == 1], time="ts", **keywords),
    ):
        se.write_periods(tmp_path, periods)
    both, alone = (one.between().frames["metrics"] for one in (se.read_periods(spark, tmp_path), labelled))
    is_rate = both["metric"] == "false_positives_per_day"
    assert set(both["note"][is_rate]) <= {f"{labelled.states[0].rows()[0]} of 200 rows have a label"}
    pd.testing.assert_frame_equal(both.assign(note=both["note"].mask(is_rate, None)), alone)


def test_an_unlabelled_row_must_still_have_a_score_and_dropped_rows_are_counted_by_period(spark):
    df = frame(
        spark, ts=[date(2024, 6, day) for day in (1, 1, 2, 2)], y=[1, None, 1, 0], p=[0.9, None, 0.9, 0.1]
    )
    with pytest.raises(se.SparkEvalError, match=r"'p' .* is null, NaN or infinite in 1 of 4 rows"):
        se.evaluate_periods(df, **BINARY)
    days = se.evaluate_periods(df, invalid="drop", **BINARY)
    assert (days.between().dropped, days.between("2024-06-02").dropped) == ({"invalid score (p)": 1}, {})


@pytest.mark.parametrize(
    ("time", "keywords", "message"),
    [
        ("IF(id = 0, NULL, ts)", {"since": "2024-06-02"}, r"'ts' \(time\) is null or no time in 1 of 5 rows"),
        ("IF(id = 0, 'soon', string(ts))", {}, "is null or no time in 1 of 8 rows"),
        ("string(ts)", {"every": "hour"}, "has no time of day"),
        ("ts", {"every": "hour"}, "must be a timestamp, to have hours"),
        ("id", {}, "must be a timestamp or a date"),
        ("ts", {"since": "2024-06-01 06:00"}, "inside the day"),
        ("ts", {"since": "2030-01-01"}, "no rows from 2030-01-01 on"),
        ("ts", {"since": "1924-06-01", "until": "2024-06-01"}, "36,525 periods; the limit is 10,000"),
        ("ts", {"label_delay": 3}, "label_delay must be a duration such as"),
        ("ts", {"missing_label": "no"}, "missing_label is 'no', but column 'y'"),
        ("ts", {"drift": "ts"}, "must be a number, text, a boolean or a model's scores"),
        ("ts", {"slices": ["h"]}, r"Its columns are 'ts', 'id', 'g', 'p', 'y'\.$"),
        ("ts", {"key": "g"}, "repeats in the table for the same period"),
    ],
)
def test_a_slip_is_named(scored, time, keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.evaluate_periods(
            scored.selectExpr(f"{time} AS ts", "id", "g", "p", "int(id % 2) AS y"), **BINARY, **keywords
        )
