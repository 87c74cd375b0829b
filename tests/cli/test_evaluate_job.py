import json

import pandas as pd
import pytest
from sklearn.metrics import f1_score, mean_absolute_error

import spark_eval as se
from spark_eval.store import catalog
from tests.store.made import snapshot

ROWS = pd.DataFrame(
    {
        "id": range(8),
        "is.late": ["NO", "YES"] * 4,
        "country": ["NA", "NA", "NA", "NA", "007", "007", "007", "007"],
        "old": [0.1, 0.9, 0.8, 0.2, 0.1, 0.9, 0.8, 0.2],
        "new": [0.1, 0.9, 0.2, 0.8, 0.1, 0.9, 0.2, 0.3],
    }
)
MODELS = ["--task", "binary", "--label", "is.late", "--positive", "YES", "--scores", "old", "new"]
CONFIG = """
input: {path: in.csv}
evaluate:
  task: binary
  scores: [old, new]
"""


def test_a_run_from_a_csv_to_the_store_and_a_second_choice(spark, cli, tmp_path):
    pd.concat([ROWS] * 50).to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    store, summary = tmp_path / "store", tmp_path / "x" / "summary.json"
    job = [
        "evaluate",
        tmp_path / "in.csv",
        *MODELS,
        "--baseline",
        "old",
        "--output",
        store,
        "--run-id",
        "a:1+",
    ]
    job += [
        "--maximize",
        "f2",
        "--subject-to",
        "recall >= 0.3 for each country",
        "ms < 100",
        "--require-winner",
    ]
    job += ["--facts", "old={ms: 80}", "new={ms: 95}", "--summary-json", summary]
    done = cli(*job)
    assert done.status == 0, done.err
    assert "Decision: Ship new." in done.out
    assert done.out.endswith(f"Tables: {store} (run a:1+)\n")
    assert done.err.startswith(f"Reading {tmp_path}/in.csv...\n")

    metrics = pd.read_parquet(store / "metrics").set_index(["model", "slice", "metric"])["value"]
    assert metrics["new", "overall", "f1"] == pytest.approx(
        f1_score(ROWS["is.late"] == "YES", ROWS["new"] >= 0.5)
    )
    assert (metrics["new", "country=NA", "recall"], metrics["new", "country=007", "recall"]) == (1, 0.5)
    decision = json.loads(summary.read_text())
    assert (decision["run_id"], decision["winner"], decision["promote"]) == ("a:1+", "new", True)

    # None of the rest reads the rows, and only --save writes.
    (tmp_path / "in.csv").unlink()
    stored = snapshot(store / "metrics")
    assert cli(*job, "--if-exists", "skip").out == done.out
    assert "already stored" in cli(*job, "--if-exists", "error").err
    assert "Decision: Keep old." in cli("select", store, "--subject-to", "ms < 90").out
    assert "Goal: minimize ms, with recall >= 0.3" in cli("select", store, "--minimize", "ms").out
    assert snapshot(store / "metrics") == stored
    none = cli(
        "select", store, "--subject-to", "ms < 1", "--require-winner", "--save", "--summary-json", summary
    )
    assert (none.status, json.loads(summary.read_text())["winner"]) == (3, None)
    assert se.read_decision(store, "a:1+")["subject_to"] == ["ms < 1"]
    assert cli("select", store).status == 0
    assert (
        cli("report", store, "--report", tmp_path / "r.html").out == f"Report: {tmp_path}/r.html (run a:1+)\n"
    )
    assert "ms &lt; 1" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_catalog_tables_in_and_out_with_labels_in_a_second_table(spark, cli, tmp_path):
    spark.sql("CREATE DATABASE jobs")
    try:
        spark.range(4).selectExpr("id", "id * 2.0D AS prediction").write.saveAsTable("jobs.predictions")
        (tmp_path / "truth.csv").write_text("id,label,shop\n0,1,a\n1,1,a\n2,5,b\n3,9,b\n")
        job = ["evaluate", "--table", "jobs.predictions", "--truth", tmp_path / "truth.csv", "--key", "id"]
        job += [
            "--task",
            "regression",
            "--slices",
            "shop",
            "--output",
            tmp_path / "o",
            "--set",
            "output.table=jobs.eval",
        ]
        assert cli(*job, "--run-id", "1").status == 0
        spark.sql(
            "INSERT INTO jobs.eval_metrics (run_id, metric, slice, run_key) "
            "VALUES ('0', 'mae', 'overall', 'r')"
        )
        done = cli(*job, "--run-id", "1")
        assert "mae" in done.out, done.err
        rows = (
            spark.table("jobs.eval_metrics")
            .where("metric = 'mae' AND slice = 'overall'")
            .select("run_id", "value")
        )
        assert sorted(map(tuple, rows.collect())) == [
            ("0", None),
            ("1", mean_absolute_error([1, 1, 5, 9], [0, 2, 4, 6])),
        ]

        spark.sql("CREATE TABLE jobs.theirs_confusion (x INT) USING parquet")
        assert "holds something else" in cli(*job, "--set", "output.table=jobs.theirs").err
        assert "does not exist" in cli(*job, "--set", "output.table=nowhere.eval").err
    finally:
        spark.sql("DROP DATABASE jobs CASCADE")


def test_bad_rows_are_refused_and_nothing_is_written(cli, tmp_path, through_connect):
    ROWS.assign(new=[None, *ROWS["new"][1:]]).to_parquet(tmp_path / "in.parquet")
    written = ["--output", tmp_path / "out", "--summary-json", tmp_path / "s" / "s.json"]
    for flags, cause in [([], "'new'"), (["--slices", "contry"], "Did you mean 'country'")]:
        done = cli("evaluate", tmp_path / "in.parquet", *MODELS, *written, *flags)
        assert (done.status, done.out) == (2, "")
        assert cause in done.err.splitlines()[-1]
        assert "Traceback" not in done.err
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == (["in.parquet", "out"] if through_connect else ["in.parquet"])
    assert all("records/claims" in path.as_posix() for path in tmp_path.glob("out/**/*.parquet"))


def test_the_destination_is_checked_before_the_input_is_read(cli, tmp_path, through_connect):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "theirs" / "metrics").mkdir(parents=True)
    (tmp_path / "theirs" / "metrics" / "q1.csv").write_text("mine")
    unwritable = "Cannot write to" if through_connect else "Cannot write the output"
    for output, cause in [("file/out", unwritable), ("theirs", "q1.csv")]:
        done = cli("evaluate", tmp_path / "absent.csv", *MODELS, "--output", tmp_path / output)
        assert (done.status, cause in done.err, "absent" in done.err) == (2, True, False), done.err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (
            "  metrics:\n    - f1\n    - recal",
            "line 8: There is no binary metric 'recal'. Did you mean 'recall'?",
        ),
        ("select: {maximize: rmse}", "line 6: maximize='rmse' would pick the worst model"),
        ("select: {minimize: latency}", "goes in facts"),
        ("select: {dataset: dev}", "select needs maximize or minimize"),
        ("select: {maximize: f1, subject_to: recall => 1}", "line 6: Cannot read the constraint"),
        ("select: {maximize: f1, subject_to: recall > baseline}", "needs a baseline"),
        ("  confidence: false\nselect: {maximize: f1, confident: true}", "confident needs intervals"),
        ("select: {maximize: f1, facts: {nwe: {ms: 1}}}", "'nwe'"),
        ("require_winner: true", "a winner needs a choice"),
        ("  threshold: 0.3\ntune: {maximize: f1}", "only the baseline can have a threshold"),
        ("diagnose:", "Set evaluate.dataset_column"),
        ("diagnose: {target: 0.1}", "diagnose needs a model"),
        ("output: in.csv", "which the job reads"),
        ("summary_json: c.yaml", "which the job reads"),
        ("summary_json: .", "is a folder"),
        ("report: s3a://bucket/r.html", "written by the driver"),
    ],
)
def test_what_the_config_shows_is_refused_before_spark_starts(refusal, tmp_path, monkeypatch, more, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(CONFIG + more)
    assert message in refusal("evaluate", "--config", "c.yaml")


def test_no_feasible_threshold_is_an_answer(cli, tmp_path):
    ROWS.assign(split=["train"] * 4 + ["dev"] * 4).to_parquet(tmp_path / "in.parquet")
    job = ["evaluate", tmp_path / "in.parquet", *MODELS, "--dataset-column", "split", "--dataset", "dev"]
    job += ["--maximize", "recall", "--summary-json", tmp_path / "s.json", "--set", "diagnose={}"]
    done = cli(*job, "--set", "tune={maximize: recall, subject_to: true_positives >= 3, dataset: dev}")
    assert done.status == 0, done.err
    assert "There is no diagnosis" in done.err
    summary = json.loads((tmp_path / "s.json").read_text())
    assert (summary["winner"], summary["thresholds"]) == (None, {"old": None, "new": None})


def test_a_catalog_that_fails_after_the_store_is_an_error_that_says_so(spark, tmp_path):
    with pytest.raises(
        se.SparkEvalError, match=r"Run r1 is stored, but the tables gone_\* could not be written"
    ):
        catalog.write_tables(spark, "gone", str(tmp_path / "removed"), "r1")
