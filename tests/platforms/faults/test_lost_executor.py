"""Clusters of several processes, which get the package by --py-files alone and lose an executor."""

import json
import re

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import spark_eval as se
from tests.platforms.faults import work
from tests.platforms.faults.processes import command_line, family, kill_all

# Both executors take tasks from the start, so the one that dies has shuffle output to lose.
BOTH_EXECUTORS = {
    "spark.executor.cores": 1,
    "spark.cores.max": 2,
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    "spark.locality.wait": 0,
}


@pytest.fixture
def standalone(start, installation, tmp_path):
    """A master's URL, and its worker."""
    (tmp_path / "master.conf").write_text("spark.master.rest.enabled false\n")
    shared = ["--host", "127.0.0.1", "--port", 0, "--webui-port", 0]
    shared += ["--properties-file", tmp_path / "master.conf"]

    def daemon(name, *arguments):
        command = [installation.home / "bin/spark-class", f"org.apache.spark.deploy.{name}"]
        return start([*command, *shared, *arguments], installation.environment)

    master, announcement = daemon("master.Master"), re.compile(r"master at (spark://127\.0\.0\.1:\d+)\s")
    master.wait_for(lambda: announcement.search(master.log))
    url = announcement.search(master.log)[1]
    return url, daemon("worker.Worker", "--cores", 2, "--memory", "2g", "--work-dir", tmp_path / "work", url)


def finish_without_an_executor(job, owner, installation):
    """Kill the executor whose task is in the trap. `owner` is the process that started the executors."""
    python_worker = job.spring_trap()
    executors = [pid for pid in family(owner.pid) if "CoarseGrainedExecutorBackend" in command_line(pid)]
    (victim,) = (pid for pid in executors if python_worker in family(pid))
    number = re.search("--executor-id\0(\\d+)", command_line(victim))[1]
    kill_all(family(victim))
    job.ends_with(0)

    (event_log,) = job.folder.glob("app-*")
    events = map(json.loads, event_log.read_text().splitlines())
    ends = {
        (event["Task Info"]["Executor ID"], event["Task End Reason"]["Reason"])
        for event in events
        if event["Event"] == "SparkListenerTaskEnd"
    }
    assert (number, "ExecutorLostFailure") in ends
    assert re.search(rf"The package is .*/{installation.package.name}/spark_eval/", job.log)


def test_evaluate_gives_the_same_answer_after_losing_an_executor(
    spark, submit, installation, table, tmp_path
):
    metrics = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}
    argv = work.evaluation(table, tmp_path, "run", work.OLD, ["f1", *metrics])
    argv += ["--key", "id", "--slices", "shop", "--baseline", "weak", "--confidence", 0.95, *work.TRAP]
    job = submit(argv, "Sorting scores", "local-cluster[2,1,1024]", BOTH_EXECUTORS)
    undisturbed = se.evaluate(
        work.ROWS,
        task="binary",
        scores=work.MODELS,
        metrics=["f1", *metrics],
        key="id",
        slices=["shop"],
        baseline="weak",
        confidence=0.95,
    )
    finish_without_an_executor(job, job, installation)

    work.assert_published(spark, tmp_path, "run", work.OLD)
    found = se.read_results(spark, tmp_path).evaluation
    for where, rows in [(None, work.ROWS), *(({"shop": s}, own) for s, own in work.ROWS.groupby("shop"))]:
        for model in work.MODELS:
            for metric, oracle in metrics.items():
                expected = oracle(rows["label"], rows[model])
                assert found.value(metric, model, where=where) == pytest.approx(expected, rel=1e-12)
    assert found.frames["metrics"][["lower", "upper"]].notna().all(axis=None)
    for name in ("metrics", "comparison", "confusion"):
        pd.testing.assert_frame_equal(found.frames[name], undisturbed.frames[name], rtol=1e-9, atol=1e-12)


def test_split_writes_the_same_rows_after_losing_an_executor(
    spark, submit, installation, standalone, table, tmp_path
):
    url, worker = standalone
    out = tmp_path / "parts"
    job = submit([*work.split(table, out, work.NEW_PARTS), *work.TRAP], "Writing", url, BOTH_EXECUTORS)
    undisturbed = se.split(spark.read.parquet(str(table)), work.NEW_PARTS, key="id", stratify="label")
    finish_without_an_executor(job, worker, installation)

    assert work.split_sizes(out) == work.NEW_PARTS
    written = pd.read_parquet(out)
    expected = dict(undisturbed.select("id", "split").collect())
    assert dict(zip(written["id"], written["split"], strict=True)) == expected
