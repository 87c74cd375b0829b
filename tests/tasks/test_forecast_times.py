"""What a forecast's step is, on every kind of calendar, and what a history with gaps means."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from utilsforecast import losses

import spark_eval as se

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")
COUNT, AHEAD = 45, 4
LAST_WORKDAYS = pd.date_range("2020-01-01", periods=COUNT, freq=pd.offsets.BMonthEnd())
SHOP_DAYS = pd.bdate_range("2024-01-01", periods=COUNT, freq="C", weekmask="Mon Tue Wed Thu Fri Sat")
MONTH_CODES = [int(month.strftime("%Y%m")) for month in pd.period_range("2019-06", periods=COUNT, freq="M")]


def backtest(*times, seed=0):
    """The forecasts and the history of two series, which have these times."""
    rng, tables = np.random.default_rng(seed), []
    for name, own in enumerate([times[0], times[-1]]):
        values = rng.normal(size=COUNT).cumsum()
        table = pd.DataFrame({"unique_id": name, "ds": own, "y": values, "t": range(COUNT)})
        tables.append(table.assign(cutoff=own[-AHEAD - 1], p=values + rng.normal(size=COUNT)))
    rows = pd.concat(tables, ignore_index=True)
    return rows[rows["t"] >= COUNT - AHEAD], rows[["unique_id", "ds", "y", "t"]]


def assert_goes_by_rows(ahead, past, season, **keywords):
    """utilsforecast takes each row for the next step."""
    result = se.evaluate(
        ahead,
        "forecast",
        predictions="p",
        history=past,
        season=season,
        metrics=["mase"],
        slices=["horizon"],
        **keywords,
    )
    plain, train = (table.assign(ds=table["t"])[["unique_id", "ds", "y"]] for table in (ahead, past))
    expected = losses.mase(plain.assign(p=ahead["p"]), ["p"], season, train[train["ds"] < COUNT - AHEAD])
    assert result.value("mase") == approx(expected["p"].mean())
    assert list(result.frames["metrics"]["slice"][1:]) == [f"horizon={at}" for at in range(1, AHEAD + 1)]
    return result.settings.task_settings["step"]


def local_midnights(zone, freq):
    return pd.date_range("2024-02-20", periods=COUNT, freq=freq, tz=zone)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        ([pd.bdate_range("2024-01-01", periods=COUNT)], "1 business day"),
        ([pd.bdate_range("1969-11-20", periods=COUNT).date], "1 business day"),
        ([local_midnights("Europe/Berlin", "B")], "1 business day"),
        ([local_midnights("America/New_York", "D")], "1 day"),
        ([local_midnights("Europe/London", "W")], "1 week"),
        ([local_midnights("Europe/Berlin", "MS")], "1 month"),
        ([LAST_WORKDAYS], "1 month"),
        ([pd.period_range("2001Q1", periods=COUNT, freq="Q")], "3 months"),
        ([pd.period_range("2024-01-01", periods=COUNT, freq="W")], "1 week"),
        ([pd.date_range("2024-01-01", periods=COUNT, freq=f"W-{day}") for day in ("MON", "FRI")], "1 week"),
        ([pd.date_range("2024-01-01", periods=COUNT, freq="14D")], "2 weeks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_calendar_gives_the_same(spark, times, step):
    assert assert_goes_by_rows(*backtest(*times), season=5) == step


@pytest.mark.parametrize(
    ("times", "season", "message", "step"),
    [
        (MONTH_CODES, 12, "look like dates.*step='observed'", "observed"),
        (
            [year * 10 + quarter for year in range(2010, 2022) for quarter in (1, 2, 3, 4)][:COUNT],
            4,
            "like dates",
            "observed",
        ),
        (SHOP_DAYS, 6, "never has some weekdays.*step='observed'", "observed"),
        (
            pd.date_range("2024-01-01", periods=COUNT, freq="180min"),
            24,
            "step='3 hours', or step='1 hour'",
            "3 hours",
        ),
        (np.cumsum(np.random.default_rng(0).random(COUNT)), 1, "off the step.*step='observed'", "observed"),
    ],
    ids=["months", "quarters", "closed on Sundays", "every third hour", "irregular"],
)
def test_an_ambiguous_calendar_is_refused_and_its_advice_works(spark, times, season, message, step):
    ahead, past = backtest(times)
    with pytest.raises(se.SparkEvalError, match=message):
        assert_goes_by_rows(ahead, past, season)
    assert assert_goes_by_rows(ahead, past, season, step=step) == step
    plain = se.evaluate(ahead, "forecast", predictions="p", history=past, metrics=["mae"])
    assert (plain.value("mae"), plain.settings.task_settings) == (
        approx((ahead["y"] - ahead["p"]).abs().mean()),
        {},
    )


def test_a_shared_cutoff_lets_no_series_see_its_own_forecast_week(spark):
    ahead, past = backtest(
        *(pd.date_range("2024-01-01", periods=COUNT, freq=f"W-{day}") for day in ("MON", "FRI"))
    )
    assert_goes_by_rows(ahead.assign(cutoff=ahead["ds"].min() - pd.Timedelta(days=1)), past, 1, step="1 week")


def test_a_week_of_seven_days_over_weekdays_stays_a_week(spark):
    ahead, past = backtest(pd.bdate_range("2024-01-01", periods=COUNT))
    keywords = {"task": "forecast", "predictions": "p", "history": past, "metrics": ["mase"]}
    of_weeks, of_workdays = (
        se.evaluate(ahead, season=7, **keywords),
        se.evaluate(ahead, season=5, step="business day", **keywords),
    )
    assert of_weeks.value("mase") == approx(of_workdays.value("mase"))
    with pytest.raises(se.SparkEvalError, match="season=21 could count business days or all days"):
        se.evaluate(ahead, season=21, **keywords)
    assert_goes_by_rows(ahead, past, 21, step="1 business day")
    assert se.evaluate(ahead, step="1 day", **keywords).value("mase") > 0  # Weekends are no gaps.


def horizons(times, cutoff, **keywords):
    rows = pd.DataFrame({"ds": times, "cutoff": cutoff, "y": 1, "prediction": 1})
    table = se.evaluate(rows, "forecast", slices=["horizon"], metrics=["mae"], **keywords).frames["metrics"]
    return [int(values[0]) for values in table["slice_values"][1:]]


def test_horizons_of_a_few_days_with_no_history(spark):
    days = pd.date_range("2024-11-03", periods=4, tz="America/New_York")  # The clocks go back on the first.
    assert horizons(days[1:], days[0]) == [1, 2, 3]
    days = pd.date_range("2024-01-01", periods=3)
    assert horizons(days, days[0] - pd.Timedelta(hours=1)) == [1, 2, 3]
    days = pd.bdate_range("2024-01-04", periods=3)
    with pytest.raises(se.SparkEvalError, match="one step or three"):
        horizons(days[1:], days[0])
    assert [horizons(days[1:], days[0], step=step) for step in ("1 business day", "1 day")] == [
        [1, 2],
        [1, 4],
    ]


@pytest.mark.parametrize("rate", [0.35, 2], ids=["mostly zeros", "some zeros"])
def test_a_history_without_its_zeros_is_refused_and_filling_it_works(spark, rate):
    ahead, past = backtest(pd.date_range("2024-01-01", periods=COUNT))
    sales = np.random.default_rng(1).poisson(rate, len(past))
    ahead, past = ahead.assign(y=sales[ahead.index]), past.assign(y=sales)
    with pytest.raises(se.SparkEvalError, match=r"no row for about \d+% .* with 0 where nothing happened"):
        assert_goes_by_rows(ahead, past[past["y"] > 0], 1)
    assert_goes_by_rows(ahead, past, 1)
    unknown = past.assign(y=past["y"].where(past["t"] % 3 > 0))
    assert se.evaluate(ahead, "forecast", predictions="p", history=unknown).value("mase") > 0


def test_a_series_that_changes_only_by_rounding_has_no_scale(spark):
    ahead, past = backtest(np.arange(COUNT))
    wobbling = past.assign(y=past["y"].where(past["unique_id"] == 0, np.where(past["t"] % 2, 0.3, 0.1 + 0.2)))
    keywords = {"task": "forecast", "predictions": "p", "metrics": ["mase"]}
    result = se.evaluate(ahead, history=wobbling, **keywords)
    assert result.value("mase") == approx(
        se.evaluate(ahead.query("unique_id == 0"), history=past, **keywords).value("mase")
    )
    assert "leaves out 1 series" in result.row("mase")["note"]


def test_by_period_a_horizon_needs_a_cutoff(spark):
    ahead, _ = backtest(pd.date_range("2024-01-01", periods=COUNT))
    keywords = {"task": "forecast", "time": "ds", "predictions": "p", "slices": ["horizon"]}
    with pytest.raises(se.SparkEvalError, match="By period, horizon needs cutoff="):
        se.evaluate_periods(ahead.drop(columns="cutoff"), **keywords)
    plain = ahead.drop(columns="cutoff").rename(columns={"p": "long_horizon"})
    assert len(se.evaluate_periods(plain, "forecast", time="ds", predictions="long_horizon").states) == AHEAD
    assert se.evaluate_periods(ahead, **keywords).between().value("mae", where={"horizon": AHEAD}) > 0


def test_the_bands_of_neuralforecast_and_prophet(spark):
    rows = pd.DataFrame({"ds": range(4), "y": [0, 1, 2, 9], "Net-median": 1, "Net-lo-80": 0, "Net-hi-80": 2})
    assert se.evaluate(rows, "forecast", predictions="Net-median").value("coverage_0.8") == 0.75
    rows.columns = ["ds", "y", "yhat", "yhat_lower", "yhat_upper"]
    quantiles = {"yhat": {0.1: "yhat_lower", 0.9: "yhat_upper"}}
    assert f"pass quantiles={quantiles}" in se.evaluate(rows, "forecast", predictions="yhat").notes[0]
    result = se.evaluate(rows, "forecast", predictions="yhat", quantiles=quantiles)
    assert (result.value("coverage_0.8"), result.notes) == (0.75, [])
    with pytest.raises(se.SparkEvalError, match="cross in 4 of 4 rows. Check which column"):
        se.evaluate(rows, "forecast", predictions="yhat", quantiles={0.9: "yhat_lower", 0.1: "yhat_upper"})
