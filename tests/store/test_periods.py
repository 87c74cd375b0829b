"""The period store. tests/platforms kills real writers, and has it on S3."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.base.calendars import Calendar
from spark_eval.monitoring.shared_settings import shared_settings_of_call, shared_settings_of_rows
from spark_eval.spec.spec import Spec
from spark_eval.store.files import SparkFiles, StoreError
from spark_eval.store.periods import reading, settings, writing
from spark_eval.store.periods import records as period_record
from tests.simulations.periods import CALENDAR, Day, simulated_periods
from tests.store.made import result, shrink_pieces, snapshot
from tests.support import spark_jobs


def days(spark, *caught, metrics=("recall",)):
    """From 2024-06-01 on, each with so many of ten positives caught. None is left out, and -1 is empty."""
    made = [
        None
        if count is None
        else Day(np.ones(10 * (count >= 0), dtype=int), 1.0 * (np.arange(10 * (count >= 0)) < count))
        for count in caught
    ]
    return replace(simulated_periods(made, metrics), spark=spark)


def stored(spark, path, **bounds):
    table = se.read_periods(spark, path, **bounds).evaluation.to_pandas()
    return dict(zip(table["dataset"].str[-1].astype(int), table["recall"].fillna(-0.1) * 10, strict=True))


def published(path):
    table = pd.read_parquet(path / "metrics").sort_values("period")
    return list(zip(table["period"].str[-1].astype(int), table["value"].fillna(-0.1) * 10, strict=True))


@pytest.fixture(scope="module")
def three_days(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("periods") / "my days [1] %3A {a,b}"
    se.write_periods(path, days(spark, 1, 2, 3))
    return path


@pytest.fixture
def store(three_days, tmp_path):
    return shutil.copytree(three_days, tmp_path / three_days.name)


@pytest.fixture
def no_waiting(monkeypatch):
    for module in (reading, writing):
        monkeypatch.setattr(module, "back_off", lambda _: None)


@pytest.fixture(params=[32, 1], ids=["one batch", "several batches"])
def either_batching(monkeypatch, request):
    monkeypatch.setattr(reading, "_READ_AT_ONCE", request.param)


def test_a_write_replaces_exactly_its_periods_and_leaves_no_old_record(spark, store):
    se.write_periods(store, days(spark, -1, None, 9, 4), allow_loss=True)
    assert list(stored(spark, store).items()) == published(store) == [(1, -1), (2, 2), (3, 9), (4, 4)]
    assert len(list(store.glob("records/**/*.parquet"))) == 4
    assert stored(spark, store, since="2024-06-02", until="2024-06-04") == {2: 2, 3: 9}
    first = pd.read_parquet(store / "metrics").sort_values("period").iloc[0]
    assert (first["period_rows"], first["provisional"], str(first["end"])[:19]) == (
        0,
        False,
        "2024-06-02 00:00:00",
    )


def test_adding_a_day_looks_at_no_other(spark, store, monkeypatch):
    looked_at, scan = [], SparkFiles.scan
    monkeypatch.setattr(
        SparkFiles,
        "scan",
        lambda files, folder, *more: looked_at.append(folder) or scan(files, folder, *more),
    )
    with spark_jobs(spark) as jobs:
        se.write_periods(store, days(spark, None, None, None, 4))
    assert set(looked_at) == {
        "records/2024/06/04",
        "record_batches/year=2024/month=06/day=04",
        "metrics/period_key=p-2024-06-04",
    }
    assert len(jobs) == 3  # the terms, the record and the plain rows


@pytest.mark.parametrize("fatal", [1, 2, 3])
def test_a_write_that_is_cut_short_leaves_the_period_whole_and_a_retry_mends_it(
    spark, store, monkeypatch, no_waiting, fatal
):
    save, saves = SparkFiles._save, []

    def dying(*arguments):
        saves.append(arguments)
        if len(saves) >= fatal:
            raise StoreError("The disk is gone.")
        save(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(SparkFiles, "_save", dying)
        with pytest.raises(se.SparkEvalError, match="is stored, and" if fatal > 1 else "^The disk"):
            se.write_periods(store, days(spark, None, 8))
    assert stored(spark, store) == {1: 1, 2: 8 if fatal > 1 else 2, 3: 3}
    se.write_periods(store, days(spark, None, 8))
    assert (published(store), len(list(store.glob("records/**/*.parquet")))) == ([(1, 1), (2, 8), (3, 3)], 3)


def test_writers_run_at_once_in_a_new_store(spark, tmp_path):
    writes = [days(spark, 1), days(spark, None, 2), days(spark, None, None, 3), days(spark, None, None, 7)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda periods: se.write_periods(tmp_path, periods), writes))
    found = stored(spark, tmp_path)
    assert found in ({1: 1, 2: 2, 3: 3}, {1: 1, 2: 2, 3: 7})
    assert published(tmp_path) == list(found.items())


def test_a_period_that_is_replaced_while_it_is_read_is_read_anew(spark, store, monkeypatch, no_waiting):
    read_many = SparkFiles.read_many

    def overtaken(files, paths):
        monkeypatch.setattr(SparkFiles, "read_many", read_many)
        se.write_periods(store, days(spark, None, 8))
        return read_many(files, paths)

    monkeypatch.setattr(SparkFiles, "read_many", overtaken)
    assert stored(spark, store) == {1: 1, 2: 8, 3: 3}


def with_terms(periods, calendar=CALENDAR, label="y", **settings):
    state = periods.states[0]
    model = state.statistics.models["m"]
    statistics = replace(
        state.statistics, models={"m": replace(model, settings=replace(model.settings, **settings))}
    )
    number = calendar.number_at(CALENDAR.start(state.number))
    terms = shared_settings_of_call(calendar, Spec("binary", label), "ts") | shared_settings_of_rows(
        statistics, {}, ()
    )
    return replace(
        periods,
        calendar=calendar,
        step=calendar,
        states=(replace(state, number=number, shared_settings=terms, statistics=statistics),),
    )


def test_a_write_that_differs_from_the_store_is_refused_and_changes_nothing(spark, tmp_path):
    se.write_periods(tmp_path, with_terms(days(spark, 1)))
    before = snapshot(tmp_path)
    for difference, message in [
        ({"label": "z"}, "The label is 'z' here, and 'y' in the store"),
        (
            {"threshold": 0.3},
            "The threshold of model 'm' is 0.3 here, and 0.5 in the store. A model that has changed",
        ),
        ({"calendar": Calendar("day", "Asia/Tokyo")}, r"\(time_zone\) is 'Asia/Tokyo' here, and 'UTC' in"),
        ({"calendar": Calendar("week", "UTC")}, r"period length \(every\) is 'week' here, and 'day' in"),
    ]:
        with pytest.raises(se.SparkEvalError, match=message):
            se.write_periods(tmp_path, with_terms(days(spark, 5), **difference))
    assert snapshot(tmp_path) == before


def test_of_two_first_writers_with_unlike_terms_the_later_withdraws(spark, tmp_path, monkeypatch):
    def overtaken(files):
        monkeypatch.undo()
        se.write_periods(tmp_path, with_terms(days(spark, 1)))

    monkeypatch.setattr(settings, "refuse_other_files", overtaken)
    with pytest.raises(se.SparkEvalError, match="The label is 'z' here"):
        se.write_periods(tmp_path, with_terms(days(spark, 5), label="z"))
    se.write_periods(tmp_path, with_terms(days(spark, None, 2)))
    assert stored(spark, tmp_path) == {1: 1, 2: 2}


def test_a_large_period_is_stored_in_pieces_which_go_when_it_is_replaced(spark, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    large = replace(
        simulated_periods([Day(rng.integers(0, 2, 300), rng.random(300))], ["recall", "roc_auc"]), spark=spark
    )
    with monkeypatch.context() as patch:
        shrink_pieces(patch, rows=200, size=12_000)
        se.write_periods(tmp_path, large)
    assert list(tmp_path.glob("records/**/*-pieces/*/*.parquet"))
    kept, made = (
        one.states[0].statistics.models["m"].summary for one in (se.read_periods(spark, tmp_path), large)
    )
    assert kept.knots.equals(made.knots)
    assert kept.bins.equals(made.bins)
    se.write_periods(tmp_path, days(spark, 1), allow_loss=True)
    assert len(list(tmp_path.glob("records/**/*.parquet"))) == 1


def test_a_damaged_period_is_named_and_never_left_out(spark, store, no_waiting, either_batching):
    (record,) = store.glob("records/2024/06/02/*/*.parquet")
    record.write_bytes(record.read_bytes()[:-20])
    with pytest.raises(
        se.SparkEvalError, match=r"records/2024/06/02/.* is damaged.*Evaluate that period and write it again"
    ):
        se.read_periods(spark, store)
    assert stored(spark, store, since="2024-06-03") == {3: 3}
    se.write_periods(store, days(spark, None, 7))
    assert list(stored(spark, store).items()) == [(1, 1), (2, 7), (3, 3)]


def test_a_later_format_asks_for_an_upgrade(spark, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(period_record, "PERIOD_FORMAT", 4)
        se.write_periods(store, days(spark, 5))
    with pytest.raises(se.SparkEvalError, match=r"has period format 4.*Upgrade"):
        se.read_periods(spark, store)


def test_what_is_no_store_of_periods_is_refused(spark, store, tmp_path):
    se.write_results(tmp_path / "runs", result(spark))
    for call, message in [
        (lambda: se.write_periods(tmp_path / "runs", days(spark, 1)), "that holds something else"),
        (lambda: se.write_results(store, result(spark)), "that holds something else"),
        (lambda: se.read_periods(spark, tmp_path / "runs"), "There is no period in"),
        (
            lambda: se.read_periods(spark, store, "2024-07-01", "2024-07-09"),
            "Its periods are 2024-06-01 to 2024-06-03",
        ),
        (lambda: se.write_periods(store, days(spark, 1).every("week")), "is a view"),
        (lambda: se.write_periods(store, result(spark)), "must come from evaluate_periods"),
    ]:
        with pytest.raises(se.SparkEvalError, match=message):
            call()
