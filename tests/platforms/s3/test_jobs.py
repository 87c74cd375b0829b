"""The jobs, from an input in the bucket to their output in it, under each committer."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

import spark_eval as se
from spark_eval.cli.main import run
from spark_eval.store.periods import writing
from tests.platforms.faults import work
from tests.platforms.faults.work import NEW, NEW_PARTS, OLD, OLD_PARTS
from tests.platforms.s3.bucket import FAULTS
from tests.store.made import ODD, published_f1, result
from tests.store.test_periods import days, published, stored

TABLE, STORE, PARTS = (f"s3a://bucket/{name}" for name in ("table", "my runs %3A", "parts"))
PROTOCOL = {"spark.sql.sources.commitProtocolClass": "PathCommitProtocol"}
NAME, ON_CONFLICT = "fs.s3a.committer.name", "fs.s3a.committer.staging.conflict-mode"
FACTORY = "mapreduce.outputcommitter.factory.scheme.s3a"
COMMITTERS = {
    "default": {},
    "magic": PROTOCOL | {NAME: "magic"},
    "directory, replacing": PROTOCOL | {NAME: "directory", ON_CONFLICT: "replace"},
    "directory, failing": PROTOCOL | {NAME: "directory", ON_CONFLICT: "fail"},
}


@pytest.fixture(autouse=True)
def table(bucket):
    bucket.fill({"table/rows.parquet": work.ROWS.to_parquet()})


@pytest.fixture
def configure(spark):
    changed = {}

    def call(settings):
        changed.update(settings)
        for key, value in settings.items():
            spark.conf.set(key, value)

    yield call
    for key in changed:
        spark.conf.unset(key)


@pytest.fixture
def job(spark, capsys):
    def call(argv):
        return run([str(word) for word in argv]), "".join(capsys.readouterr())

    return call


@pytest.fixture
def done(job):
    def call(argv):
        status, printed = job(argv)
        assert status == 0, printed

    return call


@pytest.mark.parametrize("committer", COMMITTERS)
def test_the_jobs_and_their_retries_keep_what_else_is_there(
    spark, bucket, configure, done, committer, tmp_path
):
    configure(COMMITTERS[committer])
    for run_id, threshold in [("other", OLD), ("nightly", OLD), ("nightly", NEW)]:
        done(work.evaluation(TABLE, STORE, run_id, threshold))
    for parts in (OLD_PARTS, NEW_PARTS):
        done(work.split(TABLE, PARTS, parts))
    # Only the default committer renames, which S3 does by copying.
    assert any(request.startswith("COPY") for request in bucket.requests) == (committer == "default")

    work.assert_whole(spark, STORE, "nightly", NEW)
    history = se.read_history(spark, STORE).where("model = 'strong'").select("run_id", "value").collect()
    assert sorted(map(tuple, history)) == [("nightly", work.f1_at(NEW)), ("other", work.f1_at(OLD))]
    copy = bucket.download("my runs %3A", tmp_path / "store")
    work.assert_published(spark, copy, "nightly", NEW)
    work.assert_published(spark, copy, "other", OLD)
    assert work.split_sizes(bucket.download("parts", tmp_path / "parts")) == NEW_PARTS
    assert any("/part-" in key for key in bucket.objects("parts/_claim/"))


@pytest.mark.parametrize("committer", COMMITTERS)
def test_the_monitor_job_replaces_its_periods_and_no_others(
    spark, bucket, configure, done, committer, tmp_path
):
    configure(COMMITTERS[committer])
    done(work.monitoring(TABLE, STORE, 1, 3, rows=1000))
    done(work.monitoring(TABLE, STORE, 2, 4))
    copy = bucket.download("my runs %3A", tmp_path)
    expected = [work.f1_on(1, 1000), work.f1_on(2), work.f1_on(3)]
    assert work.f1_by_day(spark, STORE) == work.plain_f1_by_day(copy) == expected
    assert len(list(copy.glob("records/2024/**/*.parquet"))) == 3


@pytest.mark.parametrize("committer", COMMITTERS)
def test_a_batch_of_periods_keeps_the_one_before(spark, bucket, configure, committer, tmp_path, monkeypatch):
    configure(COMMITTERS[committer])
    monkeypatch.setattr(writing, "FEW_PERIODS", 1)
    se.write_periods(STORE, days(spark, 1, 2))
    se.write_periods(STORE, days(spark, None, None, 3, 4))
    copy = bucket.download("my runs %3A", tmp_path)
    assert list(stored(spark, STORE).items()) == published(copy) == [(day, day) for day in range(1, 5)]
    assert len(list(copy.glob("record_batches/year=*/**/*.parquet"))) == 4


def test_a_committer_that_would_empty_a_catalog_table_is_refused(spark, bucket, configure, job, done):
    spark.sql("CREATE SCHEMA on_s3 LOCATION 's3a://bucket/schema'")
    first, second = (
        [*work.evaluation(TABLE, STORE, run_id, OLD), "--set", "output.table=on_s3.runs"] for run_id in "ab"
    )
    configure(PROTOCOL | {NAME: "directory", ON_CONFLICT: "append"})
    done(first)
    before = bucket.objects("schema")
    configure({ON_CONFLICT: "replace"})
    status, printed = job(second)
    assert (status, "Reading" in printed) == (2, False)
    assert f"with {ON_CONFLICT}=replace, S3A's directory committer would delete its other runs" in printed
    configure(
        {NAME: "file", FACTORY: "org.apache.hadoop.fs.s3a.commit.staging.DirectoryStagingCommitterFactory"}
    )
    assert "would delete its other runs" in job(second)[1]
    assert bucket.objects("schema") == before
    configure({ON_CONFLICT: "append"})
    done(second)
    assert sorted(row.run_id for row in spark.table("on_s3.runs_metrics").collect()) == list("aabb")


@pytest.mark.parametrize("committer", ["default", "magic", "directory, replacing"])
def test_writers_at_the_same_time_leave_each_run_once(spark, bucket, configure, committer, tmp_path):
    configure(COMMITTERS[committer])
    writes = {0.1: "same", 0.2: "same", 0.3: "another"}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda f1: se.write_results(STORE, result(spark, f1), run_id=writes[f1]), writes))
    newest = se.read_results(spark, STORE, "same").evaluation.value("f1", ODD)
    assert published_f1(bucket.download("my runs %3A", tmp_path)) == [("another", 0.3), ("same", newest)]


def test_a_finished_split_that_cannot_be_read_stays(bucket, job, done):
    done(work.split(TABLE, PARTS, OLD_PARTS))
    before = bucket.objects()
    steps = ["LIST parts/_claim/", "LIST parts/_summary/", "HEAD parts/_summary/part-", "GET parts/_summary/"]
    for step, fault, if_exists in product(steps, FAULTS, ["error", "skip"]):
        with bucket.failing(fault, step):
            status, printed = job([*work.split(TABLE, PARTS, NEW_PARTS), "--if-exists", if_exists])
        assert (status, f"{PARTS} cannot be read" in printed) == (2, True), (step, fault, printed)
    with bucket.failing(next(iter(FAULTS)), "GET parts/split="):  # A retry compares its rows with these.
        status, printed = job(work.split(TABLE, PARTS, OLD_PARTS))
    assert (status, f"{PARTS} cannot be read" in printed) == (2, True), printed
    assert bucket.objects() == before | bucket.objects("parts/_writers")


SPLIT_STEPS = {
    "list the folder": "LIST parts/$",
    "take back the summary": "DELETE parts/_summary",
    "delete the rows": "DELETE parts/split=",
    "upload the rows": "PUT parts/_temporary/.*parquet",
    "commit the rows": "COPY parts/split=test/",
    "read them back": "GET parts/split=",
    "commit the summary": "COPY parts/_summary/part-",
}


@pytest.mark.parametrize("step", SPLIT_STEPS)
def test_a_split_that_meets_a_fault_is_whole_or_unfinished(bucket, job, done, step, tmp_path):
    done(work.split(TABLE, PARTS, OLD_PARTS))
    before, argv = bucket.objects(), work.split(TABLE, PARTS, NEW_PARTS)
    for fault in FAULTS:
        bucket.fill(before)
        with bucket.failing(fault, SPLIT_STEPS[step]):
            status, printed = job(argv)
        assert bucket.failed
        sizes = work.split_sizes(bucket.download("parts", tmp_path / fault))
        assert sizes in ([NEW_PARTS] if status == 0 else [OLD_PARTS, None, NEW_PARTS])
        assert status == 0 or re.search(f"Cannot write to {PARTS}|{PARTS} cannot be read", printed), printed
    done(argv)
    assert work.split_sizes(bucket.download("parts", tmp_path / "mended")) == NEW_PARTS
