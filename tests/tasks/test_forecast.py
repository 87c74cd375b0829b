"""Forecasts against utilsforecast and plain arithmetic, and what is refused."""

import datetime as dt
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import spark_eval as se
from spark_eval.base.calendars import MICROS_PER_DAY
from spark_eval.tasks.forecast import timeline
from spark_eval.tasks.forecast.steps import inferred_step
from tests.support import frame, with_settings

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")
DATA = Path(__file__).parents[2] / "conf" / "data"
KEYS = ["unique_id", "cutoff"]


def test_statsforecasts_output_equals_utilsforecast_overall_and_by_horizon(spark):
    models, names = ["last_week", "ets"], ("backtest", "history")
    backtest, history = (spark.read.parquet(str(DATA / f"route_{name}.parquet")) for name in names)
    result = se.evaluate(
        backtest, "forecast", predictions=models, history=history, season=7, slices=["horizon"]
    )

    rows, past = (
        pd.read_parquet(DATA / f"route_{name}.parquet").astype({"ds": "datetime64[ns]"}) for name in names
    )
    # utilsforecast would add up in the 32 bits that statsforecast gives.
    rows = rows.astype({"cutoff": "datetime64[ns]", **dict.fromkeys(rows.select_dtypes("float32"), float)})
    scaled = [partial(loss, seasonality=7) for loss in (losses.mase, losses.rmsse)]
    for where, own in ((None, rows), ({"horizon": 9}, rows[(rows["ds"] - rows["cutoff"]).dt.days == 9])):
        each = evaluate(own, [*scaled, losses.mae, losses.coverage], models, train_df=past, level=[80])
        for metric, found in each.groupby("metric"):
            for model in models:
                values = found[model][np.isfinite(found[model])]  # A route may have one flight every day.
                ours = result.value(metric.replace("_level80", "_0.8"), model, where=where)
                assert ours == approx(values.mean(), rel=1e-9), (metric, model, where)
    # Its scaled CRPS is the weighted quantile loss of each series, so all rows are made one.
    bands = {"ets": ["ets-lo-80", "ets-hi-80"]}
    crps = losses.scaled_crps(rows.assign(unique_id=0).drop(columns="cutoff"), bands, np.array([0.1, 0.9]))
    assert result.value("weighted_quantile_loss", "ets") == approx(crps["ets"].item())


def random_tables(seed, times):
    """With gaps and nulls in the history, a constant series, one with no past, and missing forecasts."""
    rng = np.random.default_rng(seed)
    full = pd.DataFrame(
        [(f"s{n}", t) for n in range(9) for t in range(len(times))], columns=["unique_id", "t"]
    )
    full["y"] = np.where(full["unique_id"] == "s0", 4.0, rng.integers(0, 9, len(full)))
    parts = [full[full["t"].between(c + 1, c + 4)].assign(c=c) for c in (len(times) - 9, len(times) - 7)]
    rows = pd.concat(parts).sample(frac=0.85, random_state=seed)
    rows = rows.assign(a=rng.normal(4, 2, len(rows)), b=rows["y"], g=rng.integers(0, 2, len(rows)))
    rows = rows.assign(
        w=rng.integers(0, 4, len(rows)), cutoff=times[rows["c"]], horizon_=rows["t"] - rows["c"]
    )
    past = full[full["unique_id"] != "s1"].sample(frac=0.8, random_state=seed)
    past = past.assign(y=past["y"].mask(rng.random(len(past)) < 0.1))
    return rows.assign(ds=times[rows["t"]]), past.assign(ds=times[past["t"]])


def by_arithmetic(rows, past, season, model="a"):
    """MASE, RMSSE, and how many pairs of a series and a cutoff have no scale."""
    found = []
    for (name, cutoff), own in rows[rows["w"] > 0].groupby(["unique_id", "c"]):
        values = past[past["unique_id"] == name].set_index("t")["y"].reindex(range(cutoff + 1))
        changes, errors = (values - values.shift(season)).dropna(), own["y"] - own[model]
        if changes.abs().sum():
            mase = np.average(errors.abs(), weights=own["w"]) / changes.abs().mean()
            rmsse = np.sqrt(np.average(errors**2, weights=own["w"]) / (changes**2).mean())
            found.append((mase, rmsse, own["w"].mean()))
    table = np.array(found)
    unscaled = rows[rows["w"] > 0].groupby(["unique_id", "c"]).ngroups - len(found)
    return [*np.average(table[:, :2], axis=0, weights=table[:, 2]), unscaled]


TIMES = {
    "numbers": (np.arange(-20, 30), 3),
    "days over a change of the clocks": (pd.date_range("2024-02-01", periods=45).to_numpy(), 7),
    "ends of months": (
        np.array([one.end_time.date() for one in pd.period_range("1968-01", periods=45, freq="M")]),
        12,
    ),
}


@pytest.mark.parametrize("kind", TIMES)
def test_lags_go_by_time_and_each_slice_has_its_own_mean_over_series(spark, kind):
    times, season = TIMES[kind]
    rows, past = random_tables(len(kind), times)
    with with_settings(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        result = se.evaluate(
            rows,
            "forecast",
            predictions=["a", "b"],
            history=past,
            season=season,
            weight="w",
            metrics=["mase", "rmsse"],
            slices=["g", ["g", "horizon"]],
            confidence=0.9,
        )
    places = [
        ({}, rows),
        ({"g": 1}, rows.query("g == 1")),
        ({"g": 0, "horizon": 3}, rows.query("g == 0 and horizon_ == 3")),
    ]
    for where, own in places:
        mase, rmsse, unscaled = by_arithmetic(own, past, season)
        found = [result.row(metric, "a", where=where or None) for metric in ("mase", "rmsse")]
        assert [row["value"] for row in found] == approx([mase, rmsse], rel=1e-9), where
        assert (f"it leaves out {unscaled} series" in (found[0]["note"] or "")) == (unscaled > 0)
    assert (result.value("rmsse", "b"), result.settings.cluster) == (0, ["unique_id"])


def test_long_input_labels_from_truth_and_periods_by_cutoff_give_the_same(spark, tmp_path):
    rows, past = random_tables(7, pd.date_range("2024-01-01", periods=30).to_numpy())
    rows["w"] = 1
    actuals = rows[["unique_id", "ds", "y"]].drop_duplicates()
    long = rows.melt([*KEYS, "ds"], ["a", "b"], "model", "prediction")
    keywords = {
        "model_column": "model",
        "truth": actuals,
        "history": past,
        "season": 2,
        "metrics": ["mase", "rmsse"],
    }
    se.write_periods(
        tmp_path,
        se.evaluate_periods(
            long, "forecast", "y", time="ds", since="2024-01-22", until="2024-01-25", **keywords
        ),
    )
    days = se.read_periods(spark, tmp_path)
    assert list(days.to_pandas()["rows"]) == [(rows["c"] == c).sum() for c in (21, 22, 23)]
    merged = days.between()
    assert [merged.value(name, "a") for name in ("mase", "rmsse")] == approx(by_arithmetic(rows, past, 2)[:2])
    with pytest.raises(se.SparkEvalError, match="season is '1 step' here, and '2 steps' in the store"):
        se.write_periods(
            tmp_path, se.evaluate_periods(long, "forecast", "y", time="ds", **keywords | {"season": 1})
        )


@pytest.fixture(scope="module")
def past(spark):
    return frame(
        spark, shop=[1] * 6, day=[dt.date(2024, 1, at) for at in range(1, 7)], label=[1, 3, 2, 6, 100, 0]
    )


@pytest.fixture(scope="module")
def ahead(past):
    columns = (
        "date_add('2024-01-01', 3) AS seen",
        "label - 7 AS p",
        "label - 8 AS lo",
        "IF(label = 0, -9, label) AS hi",
    )
    return past.where("day > '2024-01-04'").selectExpr("*", *columns)


SMALL = {"task": "forecast", "series": "shop", "time": "day", "predictions": "p"}


def test_with_no_cutoff_the_scale_ends_before_the_first_forecast(ahead, past):
    result = se.evaluate(ahead, history=past, metrics=["mase"], slices=["horizon"], **SMALL)
    assert "horizon counts from each series's first forecast" in result.notes[0]
    assert result.value("mase", where={"horizon": 2}) == approx(7 / np.mean([2, 1, 4]))


def test_a_period_is_provisional_until_its_last_forecast_can_have_a_label(ahead, past):
    early = {"truth": past.where("day < '2024-01-06'"), "missing_label": 0, "as_of": "2024-01-06 12:00"}
    days = se.evaluate_periods(ahead.drop("label"), cutoff="seen", metrics=["mae"], **early, **SMALL)
    assert days.to_pandas()[["rows", "labelled", "provisional"]].to_numpy().tolist() == [[2, 1, True]]


@pytest.mark.parametrize(
    ("zone", "times", "step"),
    [
        ("America/New_York", pd.date_range("2024-03-08", periods=99, freq="60min"), "1 hour"),
        (
            "Asia/Tokyo",
            pd.date_range("2020-04-01", periods=9, freq="QS", tz="Asia/Tokyo") - pd.Timedelta(days=1),
            "3 months",
        ),
    ],
)
def test_the_sessions_zone_does_not_change_the_step(spark, zone, times, step):
    rows = pd.DataFrame({"ds": times, "y": range(len(times)), "prediction": 0, "cutoff": times[-3]})
    with with_settings(spark, {"spark.sql.session.timeZone": zone}):
        result = se.evaluate(rows[-2:], "forecast", history=rows, metrics=["mase"])
    assert (result.settings.task_settings["step"], result.value("mase")) == (step, len(times) - 1.5)


def test_times_that_skip_steps_need_to_be_told_the_step(spark):
    df = spark.range(0, 10, 2).selectExpr("id AS ds", "1 AS y", "1 AS prediction", "-2 AS cutoff")
    with pytest.raises(se.SparkEvalError, match="The times lie 2 apart.*step=2, or step=1"):
        se.evaluate(df, "forecast", slices=["horizon"], metrics=["mae"])
    for step, last in ((2, "horizon=5"), (1, "horizon=10")):
        result = se.evaluate(df, "forecast", slices=["horizon"], metrics=["mae"], step=step)
        assert result.frames["metrics"]["slice"].iloc[-1] == last


def test_quantiles_are_scored_as_they_are_and_a_model_may_lack_them(ahead):
    quantiles = {"banded": {0.1: "lo", "0.5": "p", 0.9: "hi"}}
    result = se.evaluate(ahead, quantiles=quantiles, metrics=["default", "quantile_loss_0.9"], **SMALL)
    # Of the labels 100 and 0, the first is at its upper end, and the second 9 above it.
    assert (result.value("coverage_0.8", "banded"), result.value("mae", "banded")) == (0.5, 7)
    assert result.value("quantile_loss_0.9", "banded") == approx(0.9 * 9 / 2)
    assert result.value("weighted_quantile_loss", "banded") == approx(
        2 * np.mean([0.1 * 16, 0.5 * 14, 0.9 * 9]) / 100
    )
    assert result.row("coverage_0.8", "p")["note"] == "the model lacks the quantile 0.1 or 0.9"
    assert result.notes == [
        "The quantiles of model 'banded' cross in 1 of 2 rows. They are scored as they are."
    ]


@pytest.mark.parametrize(
    ("ours", "theirs", "keywords", "message"),
    [
        (
            "date('2024-01-05')",
            "day",
            {},
            "repeats in the table: 1 of its values, such as '1, 2024-01-05, 2024-01-04'",
        ),
        (
            "date_sub(day, 1)",
            "day",
            {},
            "at or before its cutoff in 1 of 2 rows. One example: shop = 1, day = 2024-01-04",
        ),
        (
            "day",
            "IF(label = 1, day + INTERVAL 3 HOURS, day)",
            {},
            "history. is off the step of 1 day.* in 1 of 6 rows, such as 2024-01-01 03:00",
        ),
        ("day", "day", {"step": "week"}, r"\(time\) is off the step of 1 week in 1 of 2 rows"),
        ("day", "greatest(day, date('2024-01-02'))", {}, "a time twice in history in 2 of 2 rows"),
        ("nullif(day, date('2024-01-05'))", "day", {}, "null or no time in 1 row"),
        ("day", "unix_date(day)", {}, "holds numbers, but 'day' .time. has type date"),
        ("day", "day", {"history": None}, "mase is scaled by each series's past"),
        ("day", "day", {"metrics": ["coverage_0.9"]}, "needs the quantiles 0.05, 0.95, which no model has"),
        ("day", "day", {"quantiles": {"p": {90: "hi"}}}, "between 0 and 1"),
        ("day", "day", {"quantiles": {"q": {0.9: "hi"}}}, "no column in predictions"),
        ("day", "day", {"season": 0}, "season must be at least 1"),
        ("day", "day", {"time": None}, "needs time="),
        ("day", "day", {"series": None, "cutoff": None, "confidence": 0.9}, "intervals need series="),
    ],
)
def test_bad_input_is_refused(ahead, past, ours, theirs, keywords, message):
    df, history = (
        table.selectExpr(*(set(table.columns) - {"day"}), f"{sql} AS day")
        for table, sql in ((ahead, ours), (past, theirs))
    )
    with pytest.raises(se.SparkEvalError, match=message):
        se.evaluate(df, **{**SMALL, "cutoff": "seen", "history": history, "metrics": ["mase"], **keywords})


def test_times_beyond_those_that_the_driver_reads_are_checked_too(spark, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_TIMES_READ", 3)
    df = spark.range(9).selectExpr("IF(id = 8, 8.5D, id) AS ds", "1 AS y", "1 AS prediction")
    with pytest.raises(se.SparkEvalError, match=r"in 1 of 9 rows, such as 8\.5"):
        se.evaluate(df, "forecast", slices=["horizon"])


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (pd.date_range("2024-01-01", periods=9, freq="15min"), "15 minutes"),
        (pd.date_range("2024-01-01", periods=9, freq="180min"), "1 hour"),
        (pd.bdate_range("2024-01-01", periods=9), "1 day"),
        (pd.date_range("2024-01-01", periods=9, freq="14D"), "1 week"),
        (pd.date_range("2024-01-01", periods=9, freq="28D"), "1 week"),
        (pd.to_datetime(["2023-02-01", "2023-03-01"]), "1 month"),
        (pd.to_datetime(["2023-12-30", "2024-01-30", "2024-02-29", "2024-04-30"]), "1 month"),
        (pd.date_range("2020-01-01", periods=9, freq="QS"), "3 months"),
        (pd.to_datetime(["1960", "1961", "1963"]), "1 year"),
    ],
)
def test_the_step_is_the_longest_usual_one(times, step):
    values = times.to_numpy().astype("datetime64[us]").astype(np.int64)
    found = inferred_step(values)
    assert str(found) == step
    placed = found.aligned_to(values, np.ones(len(values)))
    assert placed.is_on_step(values).all()
    assert not placed.is_on_step(values + MICROS_PER_DAY // 1000).any()


def test_find_slices_can_cut_the_horizon(spark):
    df = spark.range(4_000).selectExpr("id div 10 AS unique_id", "id % 10 + 1 AS ds", "0 AS cutoff", "0 AS y")
    with pytest.warns(se.SparkEvalWarning, match="may only restate the prediction"):
        found = se.find_slices(df.selectExpr("*", "IF(ds > 7, 5, 1) AS prediction"), "forecast")
    assert found.to_pandas()[["slice", "value", "rest"]].to_numpy().tolist() == [["horizon >= 8", 5, 1]]
    assert found.settings.cluster == ["unique_id"]


def test_few_series_and_a_rival_with_no_quantiles_are_spoken_of(spark, capsys):
    df = spark.range(12).selectExpr(
        "id % 3 AS unique_id", "id div 3 AS ds", "id AS y", "id * id AS a", "0 AS b", "0 AS `a-lo-80`"
    )
    result = se.evaluate(
        df.selectExpr("*", "9 AS `a-hi-80`"), "forecast", predictions=["a", "b"], confidence=0.9
    )
    result.show()
    assert "under 30 clusters" in " ".join(capsys.readouterr().out.split())
    assert "so nothing was compared" in se.select(result, minimize="weighted_quantile_loss").reason
