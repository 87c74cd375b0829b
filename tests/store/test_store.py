import re
import shutil
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime, timedelta, timezone
from functools import partial

import pandas as pd
import pytest
from pyspark.sql import SparkSession

import spark_eval as se
from spark_eval.cli import main
from spark_eval.spark.sessions import is_connect
from spark_eval.store import run
from spark_eval.store.files import SparkFiles
from spark_eval.store.layout import run_key
from spark_eval.store.writing import StoredRun
from tests.store.made import ODD, assert_same, published_f1, result, snapshot
from tests.support import record_of, spark_jobs

AIRFLOW = "scheduled__2024-06-01T00:00:00+00:00"
HOSTILE = "../../Ночь `*` 'x'"


@pytest.fixture(scope="module")
def two_runs(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("parent") / "my [a] {b}* 100%"
    first = result(spark, 0.8)
    se.write_results(path, first, selection=se.select(first, maximize="f1"), run_id=AIRFLOW)
    se.write_results(str(path), result(spark, 0.6), run_id=HOSTILE)
    return path


@pytest.fixture
def store(two_runs, tmp_path):
    return shutil.copytree(two_runs, tmp_path / "store")


def f1_of(spark, path, run_id=None):
    return se.read_results(spark, path, run_id).evaluation.value("f1", ODD)


def record_file(path, run_id):
    return max((path / "records" / run_key(run_id)).glob("*/*.parquet"))


def test_a_run_comes_back_as_it_went_in(spark, two_runs):
    found, expected = se.read_results(spark, two_runs, AIRFLOW), result(spark)
    assert_same(found.evaluation, expected)
    assert_same(found.selection, se.select(expected, maximize="f1"))
    assert (found.run_id, found.tuning, found.diagnosis, found.result) == (
        AIRFLOW,
        None,
        None,
        found.evaluation,
    )
    assert timedelta(0) < datetime.now(timezone.utc) - found.finished_at < timedelta(hours=1)
    assert se.read_results(spark, two_runs).run_id == HOSTILE
    assert list(two_runs.parent.iterdir()) == [two_runs]


def test_the_tables_are_plain_parquet(spark, store):
    assert published_f1(store) == [(HOSTILE, 0.6), (AIRFLOW, 0.8)]
    assert pd.read_parquet(store / "confusion")["count"].tolist() == [2**40] * 2
    assert pd.read_parquet(store / "curves").empty
    selected = spark.read.parquet(str(store / "selection")).where("selected").collect()
    assert [(row.run_id, row.model) for row in selected] == [(AIRFLOW, ODD)]


def test_a_decision_is_read_without_spark(spark, two_runs, store):
    expected = se.select(result(None), maximize="f1").summary()
    assert se.read_decision(two_runs, AIRFLOW) == se.read_decision(f"file://{store}", AIRFLOW) == expected
    with pytest.raises(se.SparkEvalError, match="holds no decision"):
        se.read_decision(two_runs)


def test_the_same_id_twice_gives_one_run_even_if_the_clock_went_back(spark, store, monkeypatch):
    class Behind(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2001, 2, 3, 4, 5, 6, 7, zone)

    monkeypatch.setattr(run, "datetime", Behind)
    se.write_results(store, result(spark, 0.9), run_id=AIRFLOW)
    assert f1_of(spark, store, AIRFLOW) == 0.9
    assert published_f1(store) == [(HOSTILE, 0.6), (AIRFLOW, 0.9)]
    assert pd.read_parquet(store / "selection").empty
    assert pd.read_parquet(store / "checks").empty

    history = se.read_history(spark, store)
    assert history.columns == ["run_id", "finished_at", *result(None).frames["metrics"].columns]
    rows = history.selectExpr("*", "unix_micros(finished_at) AS micros").collect()
    assert len(rows) == 8
    assert {(r.run_id, r.value) for r in rows if r.model == ODD and r.value} == {
        (AIRFLOW, 0.9),
        (HOSTILE, 0.6),
    }
    assert {r.micros for r in rows if r.run_id == AIRFLOW} == {981_173_106_000_007}


def test_error_and_skip_leave_a_stored_run_alone(spark, store):
    before = snapshot(store)
    with pytest.raises(se.SparkEvalError, match="already stored"):
        se.write_results(store, result(spark, 0.1), run_id=AIRFLOW, if_exists="error")
    assert se.write_results(store, result(spark, 0.1), run_id=AIRFLOW, if_exists="skip") == AIRFLOW
    assert snapshot(store) == before
    assert se.check_destination(spark, store, "another", "skip") is True


def test_a_write_runs_one_job_for_the_record_and_one_for_each_table_all_in_the_callers_group(spark, store):
    with spark_jobs(spark) as jobs:
        run_id = se.write_results(store, result(spark))
    assert len(jobs) == 1 + 5
    assert re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]{8}", run_id)


def test_another_decision_saved_with_an_old_run_does_not_make_it_the_latest(spark, store):
    before = se.read_results(spark, store, AIRFLOW)
    assert main.run(["select", str(store), "--run-id", AIRFLOW, "--subject-to", "f1 < 0.75", "--save"]) == 0
    after = se.read_results(spark, store, AIRFLOW)
    assert (after.finished_at, after.selection.winner) == (before.finished_at, "old")
    assert pd.read_parquet(store / "selection").query("selected")["model"].tolist() == ["old"]
    assert se.read_results(spark, store).run_id == HOSTILE


def test_cancelling_the_job_group_ends_a_write_at_once_and_for_good(spark, store, monkeypatch):
    if is_connect(spark):
        pytest.skip("Spark Connect has tags in place of job groups")
    write, tables, context = SparkFiles.write, [], spark.sparkContext

    def hanging_at_the_tables(files, df, folder):
        if not folder.startswith("records"):
            tables.append(folder)
            df = spark.range(1).selectExpr("reflect('java.lang.Thread', 'sleep', 600000L) AS slept")
        write(files, df, folder)

    def in_group():
        context.setJobGroup("cell", "a notebook's cell", interruptOnCancel=True)
        se.write_results(store, result(spark, 0.9), run_id=AIRFLOW)

    monkeypatch.setattr(SparkFiles, "write", hanging_at_the_tables)
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(in_group)
        while not wait([writer], timeout=0.1).done:
            if tables:
                context.cancelJobGroup("cell")
    assert "cancelled" in str(writer.exception())
    assert not isinstance(writer.exception(), se.SparkEvalError)
    assert len(tables) == len(set(tables))
    assert f1_of(spark, store, AIRFLOW) == 0.9


class Killed(BaseException):
    pass


def test_a_write_cut_short_after_its_commit_is_whole_and_a_skipping_retry_mends_it(spark, store, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(StoredRun, "write_table", die)
        with pytest.raises(Killed):
            se.write_results(store, result(spark, 0.9), run_id=AIRFLOW)
    assert f1_of(spark, store) == 0.9
    assert (AIRFLOW, 0.8) in published_f1(store)
    assert se.check_destination(spark, store, AIRFLOW, "skip") is False
    assert published_f1(store) == [(HOSTILE, 0.6), (AIRFLOW, 0.9)]


def test_a_record_that_was_never_committed_is_no_run(spark, store):
    record = record_file(store, HOSTILE)
    unfinished = record.parent / "_temporary" / "0" / "task"
    unfinished.mkdir(parents=True)
    record.rename(unfinished / record.name)
    assert se.read_results(spark, store).run_id == AIRFLOW
    assert se.read_decision(store)["winner"] == ODD
    with pytest.raises(se.SparkEvalError, match=r"no finished run .*Ночь.*Its runs are 'scheduled__"):
        se.read_results(spark, store, HOSTILE)


def test_a_slow_writer_does_not_bury_a_newer_record(spark, store):
    entry = StoredRun(SparkFiles.of(spark, store), run_key("same"))
    slow = record_of("same", result(spark, 0.1))
    attempt = entry.commit(slow, [])
    entry.commit(record_of("same", result(spark, 0.2)), [attempt])
    entry.publish(slow, attempt)
    assert [f1 for run_id, f1 in published_f1(store) if run_id == "same"] == [0.2]


def test_two_writers_of_one_run_leave_one_set_of_rows(spark, tmp_path):
    path = tmp_path / "at 10:30"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda f1: se.write_results(path, result(spark, f1), run_id="same"), [0.1, 0.2]))
    assert published_f1(path) == [("same", f1_of(spark, path))]


@pytest.mark.parametrize("damage", [lambda file: file[:-50], lambda file: b""], ids=["cut", "emptied"])
def test_a_damaged_record_says_so_and_harms_no_other_run(spark, store, damage):
    record = record_file(store, AIRFLOW)
    record.write_bytes(damage(record.read_bytes()))
    message = f"{record.name} is damaged"
    with pytest.raises(se.SparkEvalError, match=message):
        se.read_results(spark, store, AIRFLOW)
    with pytest.raises(se.SparkEvalError, match=message):
        se.read_decision(store, AIRFLOW)
    with pytest.raises(se.SparkEvalError, match=message):
        se.read_history(spark, store)
    assert f1_of(spark, store) == 0.6


@pytest.mark.parametrize("theirs", ["metrics", "tuning/run=1/part-0.parquet", "records/notes.txt"])
def test_other_peoples_files_are_refused_and_kept(spark, tmp_path, theirs):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    with pytest.raises(se.SparkEvalError, match=f"something else.*{theirs}"):
        se.write_results(tmp_path, result(spark))
    with pytest.raises(se.SparkEvalError, match="something else"):
        se.check_destination(spark, tmp_path)
    assert snapshot(tmp_path) == {tmp_path / theirs: b"mine"}


def test_an_unwritable_destination_is_found_before_the_work(spark, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(se.SparkEvalError, match="Cannot write to") as error:
        se.check_destination(spark, tmp_path / "file")
    assert "\tat " not in str(error.value)
    assert se.check_destination(spark, tmp_path) is True
    assert (tmp_path / "file").read_text() == "mine"
    for read in (se.read_results, se.read_history):
        with pytest.raises(se.SparkEvalError, match="no finished run in"):
            read(spark, tmp_path)


@pytest.mark.parametrize(
    "path",
    [
        "nosuchfs://key:hunter2@bucket/runs",
        "nosuchfs://hunter2:a/hunter2+b@bucket/runs",
        "nosuchfs://box/runs?v=1&sig=hunter2",
        "https://hunter2@127.0.0.1:1/runs",
    ],
)
def test_a_path_that_cannot_be_used_is_named_without_its_credentials(spark, path):
    calls = [partial(call, spark, path) for call in (se.check_destination, se.read_results, se.read_history)]
    for call in [*calls, partial(se.write_results, path, result(spark)), partial(se.read_decision, path)]:
        with pytest.raises(se.SparkEvalError, match=f"{path.partition(':')[0]}://.*/runs") as error:
            call()
        assert "hunter2" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"run_id": ""}, "run_id must be text"),
        ({"run_id": 7}, "run_id must be text"),
        ({"if_exists": "append"}, "if_exists must be one of"),
        ({"selection": "new"}, r"selection must come from select\(\)"),
        ({"result": pd.DataFrame()}, r"result must come from evaluate\(\)"),
        ({"path": ""}, "path must name"),
    ],
)
def test_bad_arguments_write_nothing(spark, tmp_path, keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.write_results(**{"path": tmp_path, "result": result(spark), **keywords})
    assert not list(tmp_path.iterdir())


def test_a_decision_is_read_where_a_path_with_no_scheme_means_another_filesystem(spark, tmp_path):
    evaluated = se.evaluate(spark.range(2).selectExpr("id AS label", "id AS prediction"), "binary")
    se.write_results(tmp_path / "runs", evaluated, selection=se.select(evaluated, maximize="f1"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SparkSession, "getActiveSession", lambda: None)  # as in an Airflow task
        with pytest.raises(se.SparkEvalError, match="If Spark's fs.defaultFS is not the local disk"):
            se.read_decision("/mounted/runs")
    mounted = {"fs.defaultFS": "viewfs://here/", "fs.viewfs.mounttable.here.link./mounted": tmp_path.as_uri()}
    try:
        for key, setting in mounted.items():
            spark.conf.set(key, setting)
        assert se.read_decision("/mounted/runs")["winner"] == "prediction"
        assert se.read_decision(tmp_path / "runs")["winner"] == "prediction"  # only on the local disk
    finally:
        for key in mounted:
            spark.conf.unset(key)
