import pandas as pd
import pytest

import spark_eval as se
from tests.error_analysis.rows import is_planted, is_wrong, trips

TRIPS = trips()
CONFIG = """
input: {folder}/in.csv
evaluate: {{task: binary, scores: [old, new], key: id, slices: [hour]}}
select: {{minimize: error}}
find_slices: {section}
output: {folder}/store
"""


def config(tmp_path, section=""):
    (tmp_path / "job.yaml").write_text(CONFIG.format(folder=tmp_path, section=section))
    return ["evaluate", "--config", tmp_path / "job.yaml"]


def test_the_winners_findings_in_a_csv_reach_the_terminal_the_store_and_the_report(spark, cli, tmp_path):
    table = TRIPS.replace({"carrier": {"B": "<b>007"}})
    table.to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    done = cli(*config(tmp_path))
    value = is_wrong(TRIPS, "new")[is_planted(TRIPS)].mean()
    assert done.status == 0, done.err
    assert f"carrier = <b>007 and hour >= 18: {value:.3f} ({is_planted(TRIPS).sum()} rows)" in done.out

    run = se.read_results(spark, tmp_path / "store")
    assert (run.findings.settings.model, run.findings.settings.features) == (
        "new",
        ["carrier", "distance", "hour"],
    )
    assert list(pd.read_parquet(tmp_path / "store/findings")["value"]) == pytest.approx([value])
    page = se.report(run)
    assert "Where it fails" in page
    assert "carrier = &lt;b&gt;007" in page
    assert "<b>007" not in page


def test_too_few_rows_for_a_search_do_not_cost_the_run(spark, cli, tmp_path):
    TRIPS.head(100).to_csv(tmp_path / "in.csv", index=False)
    done = cli(*config(tmp_path, "{features: [hour]}"), "--set", "output=null")
    assert (done.status, "Decision" in done.out) == (0, True)
    assert "There was no search for slices. There are too few rows" in done.err


def test_a_feature_that_is_not_there_is_refused_before_the_evaluation(spark, cli, tmp_path):
    TRIPS.head(100).to_csv(tmp_path / "in.csv", index=False)
    done = cli(*config(tmp_path, "{features: [huor]}"))
    assert (done.status, "Counting" in done.err) == (2, False)
    assert "Did you mean 'hour'" in done.err


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{metric: f1}", "f1 is no mean over rows"),
        ("{against: older}", "There is no model 'older'"),
        ("{model: new, against: new}", "against names the model itself"),
        ("{dataset: dev}", "dataset_column"),
        ("{depth: 9}", "find_slices.depth"),
        ("{feature: [hour]}", "Did you mean 'features'"),
    ],
)
def test_a_slip_in_the_section_is_refused_with_its_line(refusal, tmp_path, section, message):
    error = refusal(*config(tmp_path, section))
    assert message in error
    assert "line 5" in error


@pytest.mark.parametrize("limit", [0.5, 2])
def test_the_search_is_at_the_tuned_threshold_or_skipped_if_there_is_none(spark, cli, tmp_path, limit):
    TRIPS.assign(new=TRIPS["new"] / 2).to_parquet(tmp_path / "in.parquet")
    flags = [
        "--task",
        "binary",
        "--scores",
        "new",
        "--key",
        "id",
        "--set",
        "find_slices.features=[carrier, hour]",
    ]
    flags += ["--set", "tune.maximize=accuracy", "--set", f"tune.subject_to=recall >= {limit}"]
    done = cli("evaluate", tmp_path / "in.parquet", *flags)
    assert done.status == 0, done.err
    # At 0.5 nothing would be flagged, and the error would be the same everywhere.
    assert ("carrier = B and hour >= 18" in done.out) == (limit < 1)
    assert ("since new has no feasible threshold" in done.err) == (limit > 1)
