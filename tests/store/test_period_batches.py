"""Many new periods are written together. tests/platforms/s3 has this under each committer."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

import spark_eval as se
from spark_eval.store import files
from spark_eval.store.files import SparkFiles, StoreError
from tests.store.test_periods import days, published, stored
from tests.support import spark_jobs

NINE = {day: day for day in range(1, 10)}


def test_the_jobs_do_not_grow_with_the_periods(spark, tmp_path):
    counts = []
    for count in (40, 100):
        with spark_jobs(spark) as jobs:
            se.write_periods(tmp_path / str(count), days(spark, *[day % 10 for day in range(count)]))
        counts.append(len(jobs))
    assert counts[0] == counts[1] <= 5
    expected = pytest.approx([day % 10 / 10 for day in range(100)])
    assert pd.read_parquet(tmp_path / "100/metrics").sort_values("period")["value"].tolist() == expected
    assert se.read_periods(spark, tmp_path / "100").evaluation.to_pandas()["recall"].tolist() == expected


def test_batches_and_single_periods_replace_and_guard_each_other(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BYTES_PER_JOB", 30_000)
    store = tmp_path / "my days [1] %3A {a,b}"
    se.write_periods(store, days(spark, 7))
    se.write_periods(store, days(spark, 1, 2, -1, 4, 5, 6, 7, 8, 9))
    assert len(list(store.glob("record_batches/**/*.parquet"))) == 8
    with pytest.raises(se.SparkEvalError, match="2024-06-02 would lose all its 10 rows"):
        se.write_periods(store, days(spark, None, -1))
    se.write_periods(store, days(spark, None, 0))
    assert list(stored(spark, store).items()) == published(store) == list((NINE | {2: 0, 3: -1}).items())
    assert stored(spark, store, since="2024-06-04", until="2024-06-06") == {4: 4, 5: 5}
    assert len(list(store.glob("record*/**/*.parquet"))) == 9


def test_hours_go_in_a_batch_too(spark, tmp_path):
    rows = spark.range(8).selectExpr("timestamp_seconds(3600 * id) AS ts", "id AS label", "2 * id AS guess")
    hours = se.evaluate_periods(
        rows, "regression", predictions="guess", time="ts", every="hour", time_zone="UTC"
    )
    se.write_periods(tmp_path, hours)
    se.write_periods(tmp_path, replace(hours, states=hours.states[:1]))
    assert len(list(tmp_path.glob("record_batches/year=1970/month=01/day=01/time=*/*/*.parquet"))) == 7
    assert se.read_periods(spark, tmp_path).evaluation.to_pandas()["mae"].tolist() == list(range(8))


@pytest.mark.parametrize("parent", ["record_batches", "metrics"])
@pytest.mark.parametrize("raises", [True, False], ids=["fails", "loses files silently"])
def test_what_an_append_leaves_undone_is_done_one_by_one(spark, tmp_path, monkeypatch, parent, raises):
    append = SparkFiles.append

    def spoilt(store, folder, tables, schema):
        append(store, folder, list(tables)[2:] if folder == parent else tables, schema)
        if raises and folder == parent:
            raise StoreError("The folder is gone.")

    monkeypatch.setattr(SparkFiles, "append", spoilt)
    se.write_periods(tmp_path, days(spark, *NINE))
    assert list(stored(spark, tmp_path).items()) == published(tmp_path) == list(NINE.items())
    assert len(list(tmp_path.glob("record*/**/*.parquet"))) == 9


@pytest.mark.parametrize("parent", ["record_batches", "metrics"])
def test_a_fuller_period_that_a_rival_writes_meanwhile_stands(spark, tmp_path, monkeypatch, parent):
    append = SparkFiles.append

    def overtaken(store, folder, *more):
        if folder == parent:
            se.write_periods(tmp_path, days(spark, 0, metrics=("recall", "f1")))
        append(store, folder, *more)

    monkeypatch.setattr(SparkFiles, "append", overtaken)
    se.write_periods(tmp_path, days(spark, *NINE))
    assert stored(spark, tmp_path) == NINE | {1: 0}
    assert published(tmp_path) == [(1, 0), (1, 0), *list(NINE.items())[1:]]


def test_a_refused_batch_hides_none_of_a_rivals_periods(spark, tmp_path, monkeypatch):
    append, rival = SparkFiles.append, days(spark, *[0] * 20, metrics=("recall", "f1"))

    def overtaken(*arguments):
        monkeypatch.setattr(SparkFiles, "append", append)
        se.write_periods(tmp_path, rival)
        append(*arguments)

    monkeypatch.setattr(SparkFiles, "append", overtaken)
    with pytest.raises(se.SparkEvalError, match="would lose the metric 'f1'"):
        se.write_periods(tmp_path, days(spark, *[5] * 20, metrics=("recall", "precision")))
    assert len(list(tmp_path.glob("record*/**/*.parquet"))) == 20
    assert set(se.read_periods(spark, tmp_path).evaluation.to_pandas()["f1"]) == {0}


def test_a_batch_that_a_rivals_rename_has_nested_is_ignored(spark, tmp_path):
    se.write_periods(tmp_path, days(spark, *NINE))
    year = tmp_path / "record_batches/year=2024"
    shutil.copytree(year, tmp_path / "copy")
    (tmp_path / "copy").rename(year / year.name)
    shutil.rmtree(year / "month=06/day=09")
    assert list(stored(spark, tmp_path)) == list(NINE)[:-1]


def test_files_that_a_dead_writer_left_are_not_committed(spark, tmp_path):
    se.write_periods(tmp_path, days(spark, 1))
    left = tmp_path / "metrics/_temporary/0/task_202406010000_0001_m_000000/period_key=p-2024-07-01"
    left.mkdir(parents=True)
    (left / "part-dead.parquet").write_bytes(next(tmp_path.glob("metrics/p*/*.parquet")).read_bytes())
    se.write_periods(tmp_path, days(spark, *NINE))
    assert published(tmp_path) == list(NINE.items())
