from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pytest

from spark_eval import SparkEvalError
from spark_eval.base.calendars import Calendar, parse_duration

ZONES = ["UTC", "America/New_York", "Asia/Kolkata", "America/Sao_Paulo", "-03:30"]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(("every", "frequency"), [("day", "D"), ("week", "W-SUN"), ("month", "M")])
def test_a_period_is_named_as_pandas_starts_it(zone, every, frequency):
    calendar = Calendar.of(every, zone)
    for seconds in np.random.default_rng(0).integers(-(10**8), 2 * 10**9, 100).tolist():
        moment = datetime.fromtimestamp(seconds, timezone.utc)
        number, local = calendar.number_at(moment), pd.Timestamp(moment).tz_convert(zone).tz_localize(None)
        assert calendar.name(number) == str(local.to_period(frequency).start_time.date())
        assert calendar.start(number) <= moment < calendar.start(number + 1)
        assert calendar.number_named(calendar.name(number)) == number


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("America/New_York", "2024-03-10", 23),
        ("America/New_York", "2024-11-03", 25),
        ("America/Sao_Paulo", "2018-11-04", 23),  # which had no midnight
        ("UTC", "2024-03-10", 24),
    ],
)
def test_a_day_has_the_hours_that_it_had(zone, day, hours):
    days, each_hour = Calendar.of("day", zone), Calendar.of("hour", zone)
    number = days.boundary(day, "since")
    assert (days.days(number), days.days(number, by_dates=True)) == (hours / 24, 1)
    assert each_hour.number_at(days.start(number + 1)) - each_hour.number_at(days.start(number)) == hours


def test_the_hour_that_comes_twice_has_two_names():
    calendar = Calendar.of("hour", "Europe/Paris")
    first = calendar.boundary("2024-10-27 02:00+02:00", "since")
    assert [calendar.name(first), calendar.name(first + 1)] == [
        "2024-10-27 02:00:00+02:00",
        "2024-10-27 02:00:00+01:00",
    ]
    assert Calendar.of("hour", "Asia/Kolkata").boundary("2024-06-01 09:00", "since") > 0


def test_days_before_a_midnight_are_a_midnight():
    calendar = Calendar.of("day", "America/New_York")
    number = calendar.boundary("2024-03-12", "since")
    assert calendar.moved(calendar.start(number), parse_duration("3 days", "gap"), -1) == calendar.start(
        number - 3
    )


def test_spellings_of_utc_are_one_zone():
    assert {Calendar.of("day", zone) for zone in ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")} == {
        Calendar("day", "UTC")
    }


def test_neighbours_are_listed_as_a_stretch():
    calendar = Calendar.of("day", "UTC")
    assert calendar.listed([0, 1, 2, 4]) == "1970-01-01 to 1970-01-03, 1970-01-05"
    assert calendar.listed([0, 2, 4, 5], most=2) == "1970-01-01, 1970-01-03 and 2 more"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Calendar.of("daily", "UTC"), "every must be one of"),
        (lambda: Calendar.of("day", "PST"), "'PST' is not known. Give time_zone="),
        (lambda: Calendar.of("day", "../etc"), "is not known"),
        (
            lambda: Calendar.of("week", "UTC").bounds("2024-06-05", None),
            "inside the week .* '2024-06-03' or '2024-06-10'",
        ),
        (
            lambda: Calendar.of("day", "Asia/Tokyo").bounds(None, "2024-06-05 00:00Z"),
            "until is .* inside the day",
        ),
        (
            lambda: Calendar.of("day", "UTC").bounds("2024-06-05", "2024-06-05"),
            "until is exclusive.*'2024-06-06'",
        ),
        (lambda: Calendar.of("day", "UTC").bounds("01/02/2024", None), "since '01/02/2024' is not a date"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(SparkEvalError, match=message):
        call()
