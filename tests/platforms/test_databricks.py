"""The notebook and the bundle's wheel task, on the stand-in for serverless. Run with --connect."""

import json
import re
import runpy
import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml
from sklearn.metrics import f1_score, log_loss, precision_score

import spark_eval as se
from tests.platforms.programs import FLIGHTS, ROOT

NOTEBOOK = ROOT / "jobs/notebooks/choose_model.py"


class Widgets:
    """As in a job: a widget has the value that the job gave it, or else its default."""

    def __init__(self, given):
        self.given, self.values = given, {}

    def text(self, name, default, label=None):
        self.values[name] = self.given.get(name, default)

    def dropdown(self, name, default, choices, label=None):
        assert default in choices
        self.text(name, default)

    def get(self, name):
        return self.values[name]


@pytest.fixture
def notebook(spark):
    """Runs the notebook. Gives its variables, the tables that it displayed and its exit value."""

    def run(**given):
        widgets, shown, exits = Widgets(given), [], []
        dbutils = SimpleNamespace(widgets=widgets, notebook=SimpleNamespace(exit=exits.append))
        runtime = {"spark": spark, "dbutils": dbutils, "display": lambda df: shown.append(df.toPandas())}
        variables = runpy.run_path(str(NOTEBOOK), runtime)
        assert given.keys() <= widgets.values.keys()
        return variables, shown, json.loads(*exits)

    return run


@pytest.fixture(scope="module")
def flights_table(spark):
    spark.sql("CREATE DATABASE ml")
    spark.read.parquet(str(FLIGHTS)).where("id % 10 = 0").write.saveAsTable("ml.flights")
    yield "ml.flights"
    spark.sql("DROP DATABASE ml CASCADE")


def test_the_notebook_is_in_source_format_and_has_no_cell_that_the_test_would_skip():
    header, text = NOTEBOOK.read_text().split("\n", 1)
    assert header == "# Databricks notebook source"
    for cell in map(str.strip, text.split("\n# COMMAND ----------\n")):
        if "# MAGIC" in cell:
            assert cell.startswith("# MAGIC %md")
            assert all(line.startswith("# MAGIC") for line in cell.splitlines())
        else:
            compile(cell, "cell", "exec")


def test_the_notebook_goes_from_split_to_a_stored_selection(notebook, tmp_path):
    variables, (on_test, _), decision = notebook(output_path=str(tmp_path))
    rows = variables["parts"].toPandas()
    assert rows["part"].value_counts().max() - rows["part"].value_counts().min() <= 1

    def measured(part, metric):
        found = rows[rows["part"] == part]
        thresholds = variables["tuning"].thresholds
        return {model: metric(found["late"], found[model] >= cut) for model, cut in thresholds.items()}

    on_dev = measured("dev", f1_score)
    assert min(measured("dev", precision_score).values()) >= 0.3
    assert (decision["winner"], decision["promote"]) == (max(on_dev, key=on_dev.get), True)
    shown = on_test[on_test["metric"] == "f1"].set_index("model")["value"].to_dict()
    assert shown == pytest.approx(measured("test", f1_score))
    assert se.read_decision(tmp_path, decision.pop("run_id")) == decision


def test_the_notebook_reads_and_writes_catalog_tables(spark, notebook, flights_table, tmp_path):
    widgets = {
        "scores": "p_logistic, p_boosted",
        "slices": "",
        "subject_to": "precision >= 0.9; recall >= 0.9",
        "output_path": str(tmp_path),
        "history_table": "ml.history",
        "run_id": "17",
    }
    with pytest.raises(se.SparkEvalError, match="include a split's training rows"):
        notebook(input_table=flights_table, **widgets)

    spark.table(flights_table).where("split != 'train'").write.saveAsTable("ml.held_out")
    _, _, decision = notebook(input_table="ml.held_out", **widgets)
    assert (decision["winner"], decision["promote"], decision["baseline"]) == (None, False, "p_logistic")
    history = spark.table("ml.history").toPandas()
    assert set(history["run_id"]) == {"17"}
    assert len(history) == len(pd.read_parquet(tmp_path / "metrics")) > 0


def test_the_wheel_task_runs_twice_and_leaves_one_run(spark, flights_table, tmp_path, monkeypatch):
    bundle = yaml.safe_load((ROOT / "conf/databricks.yml").read_text())
    (task,) = bundle["resources"]["jobs"]["choose_model"]["tasks"]
    values = {
        "${workspace.file_path}": ROOT,
        "${var.input_table}": flights_table,
        "${var.output_path}": tmp_path,
        "${var.output_table}": "ml.nightly",
        "{{job.run_id}}": "0042",
    }
    parameters = [
        re.sub(r"\$\{.*?\}|\{\{.*?\}\}", lambda found: str(values[found[0]]), word)
        for word in task["python_wheel_task"]["parameters"]
    ]
    name = task["python_wheel_task"]["entry_point"]
    target = re.search(rf'(?m)^{name} = "(.*)"', (ROOT / "pyproject.toml").read_text())[1]
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "client.3")
    monkeypatch.setattr(sys, "argv", [name, *parameters])
    for _ in range(2):
        # Even SystemExit(0) would fail the task.
        assert EntryPoint(name, target, "console_scripts").load()() is None

    dev = pd.read_parquet(FLIGHTS).query("split == 'dev' and id % 10 == 0")
    stored = spark.table("ml.nightly_metrics").where(
        "model = 'boosted' AND dataset = 'dev' AND slice = 'overall' AND metric = 'log_loss'"
    )
    expected = log_loss(dev["late"], dev["p_boosted"])
    assert stored.select("run_id", "value").collect() == [("0042", pytest.approx(expected))]
    choice = spark.table("ml.nightly_selection").select("model", "reason").collect()
    decided = se.read_decision(tmp_path, "0042")["models"]
    assert sorted(choice) == sorted((row["model"], row["reason"]) for row in decided)
