"""Delta tables that delta-rs wrote, read through Sail: a Spark Connect server that needs no Delta jars."""

import json

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession
from sklearn.metrics import f1_score

import spark_eval as se
from spark_eval.cli.main import run
from tests.platforms.faults.work import ROWS

UPDATED = ROWS.assign(strong=ROWS["strong"].where(ROWS["shop"] != "north", 0.0))
VERSIONS = [ROWS, UPDATED, UPDATED.query("id >= 1000")]


@pytest.fixture(scope="module")
def spark():
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    session = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
    yield session
    session.stop()
    server.stop()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delta")
    write_deltalake(folder, ROWS)
    DeltaTable(folder).update({"strong": "0.0"}, predicate="shop = 'north'")
    DeltaTable(folder).delete("id < 1000")
    assert sum(len(pd.read_parquet(file)) for file in folder.glob("*.parquet")) > 2 * len(ROWS)
    return folder


def f1_of(rows):
    return pytest.approx(f1_score(rows["label"], rows["strong"] >= 0.5))


def evaluation(table):
    return ["evaluate", str(table), "--task", "binary", "--scores", "strong", "--maximize", "f1"]


@pytest.mark.parametrize("version", [0, 1, None])
def test_a_job_sees_the_rows_of_one_version(spark, table, version, tmp_path):
    options = [] if version is None else ["--options", f"versionAsOf={version}"]
    summary = tmp_path / "summary.json"
    assert run([*evaluation(table), "--format", "delta", *options, "--summary-json", str(summary)]) == 0
    (model,) = json.loads(summary.read_text())["models"]
    assert model["objective"] == f1_of(VERSIONS[-1 if version is None else version])


def test_a_dataframe_is_sliced(spark, table):
    result = se.evaluate(
        spark.read.format("delta").load(str(table)), "binary", scores="strong", slices=["shop"]
    )
    for shop, rows in VERSIONS[-1].groupby("shop"):
        assert result.row("f1", where={"shop": shop})["rows"] == len(rows)
        assert result.value("f1", where={"shop": shop}) == f1_of(rows)
