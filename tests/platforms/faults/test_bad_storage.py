"""A destination that is read-only or full, and records that cannot be read."""

import os
import resource
import shutil
import sys
from contextlib import contextmanager

import pytest

import spark_eval as se
from spark_eval.workers import records as record
from tests.platforms.faults import work
from tests.platforms.faults.work import NEW, NEW_PARTS, OLD, OLD_PARTS
from tests.platforms.programs import ROOT
from tests.store.made import snapshot

# Permission bits bind root only once it has given up the right to override them.
AS_A_USER = (
    ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    if os.geteuid() == 0
    else []
)
WITH_NO_SPACE = ["prlimit", "--fsize=0"]


@contextmanager
def files_limited_to(size, pid):
    """For this one process, a write past that size fails as on a full disk."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("under", "mode", "cause"),
    [(AS_A_USER, 0o555, "Permission denied"), (WITH_NO_SPACE, 0o755, "File too large")],
    ids=["read-only", "full"],
)
def test_a_job_finds_out_before_it_reads_a_row(attach, table, store, parts, tmp_path, under, mode, cause):
    before = snapshot(tmp_path)
    for folder in (store, parts):
        folder.chmod(mode)
    commands = [work.evaluation(table, store, "nightly", NEW), work.split(table, parts, NEW_PARTS)]
    for driver in [attach(argv, under=under) for argv in commands]:
        printed = driver.ends_with(2)
        assert "Error: Cannot write the output" in printed
        assert cause in printed
        assert "Reading" not in printed
    assert snapshot(tmp_path) == before


def test_a_store_behind_a_closed_folder_is_not_said_to_have_no_run(start, finished_store, tmp_path):
    store = shutil.copytree(finished_store, tmp_path / "closed/inside/store")
    (tmp_path / "closed").chmod(0)
    command = [
        *AS_A_USER,
        sys.executable,
        "-c",
        "from spark_eval.cli.main import main; main()",
        "select",
        store,
    ]
    environment = {name: value for name, value in os.environ.items() if "GATEWAY" not in name}
    printed = start(command, environment | {"PYTHONPATH": ROOT}).ends_with(2)
    (tmp_path / "closed").chmod(0o700)
    assert f"{store} cannot be read: Permission denied" in printed


def test_a_disk_that_only_spark_finds_full_stops_a_job_before_it_reads_a_row(spark, jvm, job, table, store):
    with files_limited_to(0, jvm):
        printed = job(work.evaluation(table, store, "nightly", NEW), status=2)
    assert "Cannot write to" in printed
    assert "File too large" in printed
    assert "Reading" not in printed
    for run_id in ("nightly", "other"):
        work.assert_published(spark, store, run_id, OLD)


@pytest.mark.parametrize(
    ("write", "run_id", "survivor"),
    [(2, "nightly", OLD), (3, "first", NEW)],
    ids=["the record", "the tables"],
)
def test_a_disk_that_fills_during_a_write_loses_no_run(
    spark, jvm, attach, job, table, store, write, run_id, survivor
):
    argv = work.evaluation(table, store, run_id, NEW)
    driver = attach(argv, f"write {write}")
    driver.wait_for_pause()
    with files_limited_to(500, jvm):
        driver.go_on()
        printed = driver.ends_with(2)
    assert "Decision: Ship strong." in printed
    assert "File too large" in printed
    assert ("is stored, and read_results opens it" in printed) == (survivor == NEW)
    assert "Traceback" not in printed

    work.assert_whole(spark, store, run_id, survivor)
    work.assert_published(spark, store, "other", OLD)
    job(argv)
    work.assert_published(spark, store, run_id, NEW)


def test_a_split_that_does_not_fit_says_so_and_is_unfinished(jvm, attach, job, table, parts):
    argv = work.split(table, parts, NEW_PARTS)
    driver = attach(argv, "Writing")
    driver.wait_for_pause()
    assert work.split_sizes(parts) == OLD_PARTS
    with files_limited_to(4000, jvm):
        driver.go_on()
        printed = driver.ends_with(2)
    assert "Cannot write to" in printed
    assert "File too large" in printed
    assert "Traceback" not in printed

    assert work.split_sizes(parts) is None
    job(argv)
    assert work.split_sizes(parts) == NEW_PARTS


def test_a_record_with_a_flipped_byte_is_named_and_can_be_written_again(spark, job, table, store):
    (file,) = store.glob("records/r-nightly-*/*/*.parquet")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.write_bytes(content)

    argv = work.evaluation(table, store, "nightly", NEW)
    for reader in (["select", store], [*argv, "--if-exists", "skip"]):
        assert f"{file.name} is damaged" in job(reader, status=2)
    work.assert_published(spark, store, "other", OLD)
    job(argv)
    work.assert_published(spark, store, "nightly", NEW)


def test_a_record_of_a_newer_format_asks_for_an_upgrade(spark, job, table, store, monkeypatch):
    argv = work.evaluation(table, store, "later", NEW)
    with monkeypatch.context() as patch:
        patch.setattr(record, "FORMAT_VERSION", record.FORMAT_VERSION + 1)
        job(argv)
    before = snapshot(store)

    for reader in (["select", store], [*argv, "--if-exists", "skip"]):
        assert "Upgrade spark-eval" in job(reader, status=2)
    with pytest.raises(se.SparkEvalError, match="Upgrade spark-eval"):
        se.read_decision(store)
    assert snapshot(store) == before
    work.assert_whole(spark, store, "nightly", OLD)
