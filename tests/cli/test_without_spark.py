"""`select` and `report` on a store on this machine's disk."""

import os

import pytest

import spark_eval as se
from spark_eval.cli.arguments import parse_arguments
from spark_eval.cli.config.loading import load_document
from spark_eval.cli.session import Session
from spark_eval.workers import packed_tables
from spark_eval.workers import records as record
from tests.store.made import snapshot


@pytest.fixture(scope="module")
def store(spark, tmp_path_factory):
    """Two runs, the earlier with its tables in pieces."""
    folder = tmp_path_factory.mktemp("local") / "a [store]"
    df = spark.range(60).selectExpr(
        "id % 2 AS label", "id % 3 AS shop", "id % 4 / 3 AS old", "id % 6 / 5 AS new"
    )
    for run_id, piece_bytes in (("monday", 1), ("tuesday", packed_tables.PIECE_BYTES)):
        result = se.evaluate(df.limit(40 + len(run_id)), "binary", scores=["old", "new"], slices=["shop"])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(record, "PIECE_BYTES", piece_bytes)
            se.write_results(folder, result, selection=se.select(result, maximize="f1"), run_id=run_id)
    return folder


@pytest.fixture
def without_spark(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")

    def call(*argv, **environment):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"COLUMNS": "100", **environment})
            patch.setattr(Session, "_running", lambda _: None)
            patch.setattr(Session, "start", lambda *_: 1 / 0)
            return command(*argv)

    return call


def test_they_give_what_they_give_through_spark(cli, without_spark, store, tmp_path):
    before, page = snapshot(store), tmp_path / "report.html"
    for argv in (["select", store, "--run-id", "monday", "--maximize", "recall"], ["report", store]):
        expected, expected_page = cli(*argv, "--report", page), page.read_text(encoding="utf-8")
        page.unlink()
        done = without_spark(*argv, "--report", page)
        assert (done.status, done.out, done.err) == (0, expected.out, "Writing the report...\n")
        assert page.read_text(encoding="utf-8") == expected_page
        assert "Trend" in expected_page
    assert snapshot(store) == before


def test_a_store_that_is_not_there_is_named(without_spark, store, tmp_path):
    assert "There is no finished run in" in without_spark("select", tmp_path).err
    assert "Did you mean 'monday'" in without_spark("select", store, "--run-id", "mondy").err
    (tmp_path / "records").symlink_to(tmp_path / "records")
    done = without_spark("select", tmp_path)
    assert done.status == 2
    assert "cannot be read" in done.err


@pytest.mark.parametrize(
    "sign", ["HADOOP_CONF_DIR", "SPARK_REMOTE", "PYSPARK_GATEWAY_PORT", "SPARK_CONF_DIR"]
)
def test_where_a_path_may_mean_another_filesystem_spark_is_asked(without_spark, tmp_path, sign):
    (tmp_path / "core-site.xml").touch()
    assert "ZeroDivisionError" in without_spark("select", tmp_path, **{sign: str(tmp_path)}).err


def test_the_config_of_a_job_with_a_history_serves_again(without_spark, store, tmp_path):
    config = tmp_path / "job.yaml"
    config.write_text(f"input: a.csv\nhistory: b.csv\nselect: {{maximize: recall}}\noutput: '{store}'")
    assert "Goal: maximize recall" in without_spark("select", "--config", config).out
    arguments = parse_arguments(["evaluate", "--config", str(config)])
    assert load_document(arguments, Session()).values["history"] == {"path": "b.csv"}
