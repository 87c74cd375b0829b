"""What the docstrings' examples leave out, through Databricks' client or PySpark's. Run with --connect."""

import sys
from importlib.metadata import distributions
from importlib.util import find_spec

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, mean_absolute_error, roc_auc_score

import spark_eval as se
from spark_eval.cli.main import run
from spark_eval.ranks import score_ranges
from spark_eval.spark.sessions import in_parallel
from tests.platforms.faults import work
from tests.platforms.faults.work import OLD, OLD_PARTS, ROWS

DATABRICKS = {(3, 10): "14.3.", (3, 11): "15.4.", (3, 12): "16.4."}


def job(*argv):
    assert run([str(word) for word in argv]) == 0


def test_the_client_is_one_of_those_claimed():
    versions = {found.name.replace("_", "-"): found.version for found in distributions()}
    assert "pyspark" not in versions
    if "pyspark-client" in versions:
        assert find_spec("py4j") is None
    else:
        assert versions["databricks-connect"].startswith(DATABRICKS[sys.version_info[:2]])


def test_each_task_with_intervals_slices_and_views(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", len(ROWS) // 3)  # as a large table is sorted
    shared = {"slices": ["shop"], "key": "id", "confidence": 0.95}
    rows = ROWS.assign(guess=ROWS["shop"].where(ROWS["weak"] > 0.3, "north"))
    binary = se.evaluate(rows, "binary", scores=work.MODELS, metrics=["roc_auc"], curves=True, **shared)
    assert binary.value("roc_auc", "weak") == pytest.approx(roc_auc_score(ROWS["label"], ROWS["weak"]))
    classes = se.evaluate(rows, "multiclass", label="shop", predictions="guess", key="id", confidence=0.95)
    assert classes.value("f1_macro") == pytest.approx(f1_score(rows["shop"], rows["guess"], average="macro"))
    numbers = se.evaluate(rows, "regression", label="strong", predictions="weak", **shared)
    assert numbers.value("mae") == pytest.approx(mean_absolute_error(ROWS["strong"], ROWS["weak"]))
    for result in (binary, classes, numbers):
        assert result.metrics.count() == len(result.frames["metrics"])
        assert "<table" in result._repr_html_()


def test_error_analysis(spark):
    rows = spark.range(2_400).selectExpr(
        "id", "id % 24 AS hour", "1 AS label", "int(id % 24 < 18) AS prediction"
    )
    (row,) = se.find_slices(rows, "binary", features="hour", key="id").table.collect()
    assert (row.slice, row.rows, rows.where(row.condition).count()) == ("hour >= 18", 600, 600)
    assert se.worst_rows(rows, "binary", key="id", top=1).collect()[0].id == 18


def test_scikit_learn_is_fitted_by_the_servers_workers(spark):
    folds = se.cross_validate(
        ROWS.assign(leak=ROWS["label"]),
        {"m": LogisticRegression()},
        task="binary",
        features=["leak"],
        folds=2,
        key="id",
        metrics=["f1"],
    )
    assert folds.pooled.value("f1", "m") == 1


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl", "rows.parquet"])
def test_an_evaluation_job_writes_the_store_and_the_catalog(spark, tmp_path, name):
    file, store, prefix = tmp_path / name, tmp_path / "store", name.replace(".", "_")
    texts = {".csv": ROWS.to_csv(index=False), ".jsonl": ROWS.to_json(orient="records", lines=True)}
    file.write_bytes(texts[file.suffix].encode() if file.suffix in texts else ROWS.to_parquet())
    job(*work.evaluation(file, store, "nightly", OLD), "--set", f"output.table={prefix}")
    work.assert_published(spark, store, "nightly", OLD)
    (row,) = spark.table(f"{prefix}_metrics").where("model = 'strong'").collect()
    assert row.value == work.f1_at(OLD)


def test_a_split_job(spark, tmp_path):
    job(*work.split(work.write_table(tmp_path / "table", ROWS), tmp_path / "parts", OLD_PARTS))
    assert work.split_sizes(tmp_path / "parts") == OLD_PARTS


def test_a_result_too_large_for_one_message_is_stored_and_is_a_spark_table(spark, tmp_path):
    models = [f"m{number}" for number in range(6)]
    scores = [f"rand({number}) AS {model}" for number, model in enumerate(models)]
    df = spark.range(96_000).selectExpr("id % 7 % 2 AS label", "id % 32000 AS shop", *scores)
    result = se.evaluate(df, "binary", scores=models, slices=["shop"])
    expected = result.frames["metrics"]
    assert len(expected) == 6 * 32_001 * 6
    se.write_results(tmp_path, result)
    pd.testing.assert_frame_equal(se.read_results(spark, tmp_path).evaluation.frames["metrics"], expected)
    for table in (result.metrics, se.read_history(spark, tmp_path)):
        (found,) = table.selectExpr("count(*)", "sum(value)").collect()
        assert tuple(found) == pytest.approx((len(expected), expected["value"].sum()))


def test_work_in_our_threads_has_the_callers_tags(spark):
    spark.addTag("cell-7")
    try:
        assert in_parallel(spark, lambda _: spark.getTags(), range(8)) == [{"cell-7"}] * 8
    finally:
        spark.clearTags()
