"""A driver that dies while it writes. There are three views of that, each cheaper and finer than the last:

- spark-submit's whole process group is killed;
- a Python driver is killed before each of its writes in turn, while its JVM lives on;
- the JVM is frozen whenever its files change, and they are copied as a kill would leave them.
"""

import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import spark_eval as se
from tests.platforms.faults import work
from tests.platforms.faults.processes import command_line, family, frozen
from tests.platforms.faults.work import NEW, NEW_PARTS, OLD, OLD_PARTS


def killed_at_each_write(attach, argv_for, original):
    """Gives a copy of the folder for each write, after a job was killed there."""
    for number in itertools.count(1):
        folder = shutil.copytree(original, original.with_name(f"killed-{number}"))
        driver = attach(argv_for(folder), f"write {number}")
        if not driver.pauses():
            driver.ends_with(0)
            return
        driver.kill()
        yield folder


@contextmanager
def moments(jvm, folder):
    """Gives a list that holds, after the block, a copy of the folder for each state that it was caught in."""
    copies, done = [], threading.Event()

    def files():
        return {os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names}

    def checker():
        seen = files()
        while not done.wait(0.002):
            if files() != seen:
                with frozen(jvm):
                    seen = files()
                    copies.append(shutil.copytree(folder, folder.with_name(f"moment-{len(copies)}")))

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(checker)
        try:
            yield copies
        finally:
            done.set()
        watching.result()


def changes(values):
    return [value for value, _ in itertools.groupby(values)]


def kill_with_its_jvm(driver):
    assert any("SparkSubmit" in command_line(pid) for pid in family(driver.pid))
    driver.kill()
    driver.ends_with(-9)


def test_a_first_run_killed_while_publishing_is_whole_and_is_mended(spark, submit, job, table, tmp_path):
    argv = work.evaluation(table, tmp_path, "nightly", NEW)
    driver = submit(argv, "write 4")  # after the claim, the record and one table
    driver.wait_for_pause()
    kill_with_its_jvm(driver)

    assert len(list(tmp_path.glob("*/run_key=*"))) == 1
    work.assert_whole(spark, tmp_path, "nightly", NEW)
    assert "stored already" in job([*argv, "--if-exists", "skip"])
    work.assert_published(spark, tmp_path, "nightly", NEW)


def test_a_split_killed_amid_its_rows_is_unfinished_and_is_mended(submit, job, table, parts):
    argv = work.split(table, parts, NEW_PARTS)
    driver = submit([*argv, *work.TRAP], "Writing")
    driver.spring_trap()
    driver.wait_for(lambda: any(name.endswith(".parquet") for *_, names in os.walk(parts) for name in names))
    kill_with_its_jvm(driver)

    assert list(parts.glob("_temporary/**/*.parquet"))
    assert work.split_sizes(parts) is None
    job([*argv, "--if-exists", "skip"])
    assert work.split_sizes(parts) == NEW_PARTS


def test_a_run_killed_at_each_write_is_the_old_one_or_the_new(spark, attach, job, table, store):
    def argv(folder):
        return work.evaluation(table, folder, "nightly", NEW)

    found = []
    for folder in killed_at_each_write(attach, argv, store):
        found.append(NEW if work.decided_f1(folder, "nightly") == work.f1_at(NEW) else OLD)
        work.assert_whole(spark, folder, "nightly", found[-1])
        # Both kinds of retry get their turn, but skipping would keep the old run.
        job([*argv(folder), "--if-exists", "skip" if found[-1] == NEW and len(found) % 3 else "replace"])
        work.assert_published(spark, folder, "nightly", NEW)
        work.assert_published(spark, folder, "other", OLD)
    assert found[:2] == [OLD, OLD]  # before the claim, and before the record
    assert set(found[2:]) == {NEW}


def test_periods_killed_at_each_write_are_each_the_old_one_or_the_new(spark, attach, job, table, tmp_path):
    def argv(folder):
        return work.monitoring(table, folder, 2, 4)

    job(work.monitoring(table, tmp_path / "store", 1, 4, rows=1000))
    old, new = ([work.f1_on(day, rows) for day in (2, 3)] for rows in (1000, work.COUNT))
    replaced = []
    for folder in killed_at_each_write(attach, argv, tmp_path / "store"):
        untouched, *found = work.f1_by_day(spark, folder)
        assert untouched == work.f1_on(1, 1000)
        assert [one in versions for one, *versions in zip(found, old, new, strict=True)] == [True, True]
        replaced.append(sum(one == own for one, own in zip(found, new, strict=True)))
        job(argv(folder))
        assert work.plain_f1_by_day(folder) == work.f1_by_day(spark, folder) == [untouched, *new]
    assert changes(replaced) == [0, 1, 2]


def test_a_split_killed_at_each_write_is_the_old_one_unfinished_or_the_new(attach, job, table, parts):
    def argv(folder):
        return work.split(table, folder, NEW_PARTS)

    found = []
    for folder in killed_at_each_write(attach, argv, parts):
        found.append(work.split_sizes(folder))
        if found[-1] is None:
            reader = work.evaluation(folder, folder.with_name("unused"), "reader", OLD)
            assert "has not finished" in job(reader, status=2)
        job([*argv(folder), "--if-exists", "skip" if found[-1] is None else "replace"])
        assert work.split_sizes(folder) == NEW_PARTS
    assert changes(found) == [OLD_PARTS, None, NEW_PARTS]
    assert found.count(NEW_PARTS) == 1  # Only the lock's release comes after the summary.


@pytest.mark.parametrize("run_id", ["nightly", "first"])
def test_at_no_moment_does_a_store_show_half_a_run(jvm, job, table, store, run_id):
    with moments(jvm, store) as copies:
        job(work.evaluation(table, store, run_id, NEW))

    def seen(folder):
        assert work.decided_f1(folder, "other") == work.f1_at(OLD)
        try:
            return work.decided_f1(folder, run_id)
        except se.SparkEvalError as error:
            return str(error).partition(" in ")[0]

    before = work.f1_at(OLD) if run_id == "nightly" else "There is no finished run 'first'"
    assert changes(map(seen, copies)) in ([before, work.f1_at(NEW)], [work.f1_at(NEW)])


def test_at_no_moment_does_half_a_split_look_finished(jvm, job, table, parts):
    with moments(jvm, parts) as copies:
        job(work.split(table, parts, NEW_PARTS))
    assert changes([OLD_PARTS, *map(work.split_sizes, copies), NEW_PARTS]) == [OLD_PARTS, None, NEW_PARTS]
