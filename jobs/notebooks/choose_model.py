# Databricks notebook source
# MAGIC %md
# MAGIC # Which model should we ship?
# MAGIC
# MAGIC Splits held-out predictions into dev and test, tunes each model's threshold and chooses on dev,
# MAGIC confirms on test, and stores the run. With `input_table` empty, it uses the package's flights.
# MAGIC
# MAGIC It needs the wheel from `dist/databricks/`, as a cluster library or in the notebook's environment.

# COMMAND ----------

# Databricks defines spark, dbutils and display.
# ruff: noqa: F821
import json
from importlib import resources

import pandas as pd

import spark_eval as se

dbutils.widgets.text("input_table", "", "Table of held-out predictions")
dbutils.widgets.text("key", "id", "Column that identifies a row")
dbutils.widgets.text("label", "late", "Label column")
dbutils.widgets.text("scores", "p_schedule, p_logistic, p_boosted", "Score columns, the model in use first")
dbutils.widgets.text("threshold_in_use", "0.5", "Threshold of the model in use (empty: tune it too)")
dbutils.widgets.text("slices", "carrier, origin", "Columns to slice by")
dbutils.widgets.dropdown("maximize", "f1", ["f1", "recall", "precision", "accuracy"], "Objective")
dbutils.widgets.text("subject_to", "precision >= 0.3", "Constraints, separated by semicolons")
dbutils.widgets.text("output_path", "/Volumes/main/default/spark_eval/runs", "Folder of runs")
dbutils.widgets.text("history_table", "", "Table to replace with every run's metrics (optional)")
dbutils.widgets.text("run_id", "", "Run id (optional)")

# COMMAND ----------


def widget(name: str) -> str:
    return dbutils.widgets.get(name).strip()


def listed(name: str, separator: str = ",") -> list[str]:
    return [item.strip() for item in widget(name).split(separator) if item.strip()]


if widget("input_table"):
    predictions = spark.table(widget("input_table"))
else:
    flights = pd.read_parquet(resources.files("spark_eval") / "data" / "flights.parquet")
    # Spark Connect sends a table made from pandas with every query, so keep it small.
    held_out = flights[flights["split"] == "dev"].sample(2000, random_state=0)
    predictions = spark.createDataFrame(held_out.filter(regex="^(id|late|carrier|origin|p_.*)$"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Split
# MAGIC The same keys give the same parts on any cluster, so nothing needs caching.

# COMMAND ----------

parts = se.split(
    predictions, {"dev": 0.5, "test": 0.5}, key=widget("key"), stratify=widget("label"), output_column="part"
)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Tune and evaluate

# COMMAND ----------

in_use = listed("scores")[0]
goal = {"maximize": widget("maximize"), "subject_to": listed("subject_to", ";"), "dataset": "dev"}

tuning = se.tune_threshold(
    parts,
    label=widget("label"),
    scores=listed("scores"),
    key=widget("key"),
    slices=listed("slices"),
    dataset_column="part",
    baseline=in_use,
    threshold={in_use: float(widget("threshold_in_use"))} if widget("threshold_in_use") else None,
    **goal,
)
result = tuning.evaluation
display(result.metrics.where("dataset = 'test' AND slice = 'overall'"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Choose
# MAGIC Act on `promote`, which is true only for the verdict `ship`.

# COMMAND ----------

choice = se.select(result, **goal, confirm_on="test")
display(choice.table)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Store
# MAGIC The same run id twice leaves one run, so a job may retry this notebook.

# COMMAND ----------

run_id = se.write_results(
    widget("output_path"), result, selection=choice, tuning=tuning, run_id=widget("run_id") or None
)
if widget("history_table"):
    history = se.read_history(spark, widget("output_path"))
    history.write.mode("overwrite").saveAsTable(widget("history_table"))

# COMMAND ----------

dbutils.notebook.exit(json.dumps({"run_id": run_id, **choice.summary()}))
