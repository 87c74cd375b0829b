"""Rankings, forecasts and multilabel in the jobs, from the examples and from files of text."""

import json

import pandas as pd
import pytest
from pytest import approx

import spark_eval as se
from tests.cli.conftest import ROOT
from tests.views.examples import figure_texts, parsed, section, text


@pytest.mark.parametrize(
    ("name", "decision", "view", "titles"),
    [
        ("aircraft_ranking", ("als", "ship"), "by-k", {"ndcg at k", "recall at k", "hit_rate at k"}),
        (
            "routes_forecast",
            ("last_week", "keep_baseline"),
            "by-horizon",
            {"mase", "coverage_0.8", "promised coverage"},
        ),
    ],
)
def test_an_example_decides_and_has_its_view(spark, cli, tmp_path, name, decision, view, titles):
    # A Connect server has a working folder of its own.
    config = tmp_path / "job.yaml"
    config.write_text((ROOT / f"conf/{name}.yaml").read_text().replace("path: conf/", f"path: {ROOT}/conf/"))
    files = ["--output", tmp_path / "store", "--report", tmp_path / "page.html"]
    done = cli("evaluate", "--config", config, *files, "--summary-json", tmp_path / "s.json")
    assert done.status == 0, done.err
    summary = json.loads((tmp_path / "s.json").read_text())
    assert (summary["winner"], summary["verdict"]) == decision
    assert titles <= set(figure_texts(section(parsed((tmp_path / "page.html").read_text()), view)))
    stored = se.read_results(spark, tmp_path / "store").evaluation
    assert stored.plot(view.removeprefix("by-")).axes[0].get_xlabel() == view.removeprefix("by-")


def test_lists_in_a_csv_meet_the_truth_of_another_file(cli, tmp_path):
    lists = {
        "python": ["[10, 11]", "[12, 10]", ""],
        "numpy": ["[10 11]", "[12 10]", "[]"],
        "als": [
            f"[Row(item={a}, rating=0.9), Row(item={b}, rating=0.1)]" for a, b in [(10, 11), (12, 10), (1, 2)]
        ],
    }
    pd.DataFrame({"user": [1, 2, 3], **lists}).to_csv(tmp_path / "lists.csv", index=False)
    pd.DataFrame({"user": [1, 2, 3], "item": [11, 12, 10]}).to_parquet(tmp_path / "truth.parquet")
    job = ["evaluate", tmp_path / "lists.csv", "--truth", tmp_path / "truth.parquet", "--task", "ranking"]
    job += ["--query", "user", "--item", "item", "--predictions", *lists, "--metrics", "mrr_at_2"]
    done = cli(*job, "--output", tmp_path / "store")
    assert done.status == 0, done.err
    assert list(pd.read_parquet(tmp_path / "store/metrics")["value"]) == approx([(1 / 2 + 1 + 0) / 3] * 3)


def test_sets_in_a_csv_get_a_table_by_class(cli, tmp_path):
    rows = {
        "label": [["sci-fi", "war"], ["new wave"], []],
        "prediction": ['["war"]', '["new wave","war"]', "[]"],
    }
    pd.DataFrame(rows).to_csv(tmp_path / "in.csv", index=False)
    files = ["--output", tmp_path / "store", "--report", tmp_path / "page.html"]
    done = cli("evaluate", tmp_path / "in.csv", "--task", "multilabel", *files)
    assert done.status == 0, done.err
    f1 = pd.read_parquet(tmp_path / "store/metrics").query("metric == 'f1'").set_index("class")["value"]
    assert dict(f1) == approx({"sci-fi": 0, "new wave": 1, "war": 2 / 3})
    assert "sci-fi" in text(section(parsed((tmp_path / "page.html").read_text()), "classes"))


def test_the_split_job_holds_out_each_users_last_row(cli, tmp_path):
    days = ["2024-01-09", "2024-01-10", "2024-01-02", "2024-01-01"]
    pd.DataFrame({"user": list("aabb"), "day": days}).to_csv(tmp_path / "in.csv", index=False)
    done = cli(
        "split",
        tmp_path / "in.csv",
        "--time",
        "day",
        "--group",
        "user",
        "--last",
        "1",
        "--output",
        tmp_path / "o",
    )
    assert done.status == 0, done.err
    assert sorted(map(str, pd.read_parquet(tmp_path / "o/split=test")["day"])) == ["2024-01-02", "2024-01-10"]


def test_the_monitor_job_adds_forecasts_to_its_own_store(cli, tmp_path):
    rows = {"unique_id": "a", "ds": ["2024-01-02", "2024-01-03"], "cutoff": ["2024-01-01", "2024-01-02"]}
    pd.DataFrame(rows).assign(y=[5, 7], p=4).to_csv(tmp_path / "in.csv", index=False)
    job = ["monitor", tmp_path / "in.csv", "--task", "forecast", "--time", "ds", "--predictions", "p"]
    for bound in ("--until", "--since"):
        done = cli(*job, "--metrics", "mae", bound, "2024-01-02", "--output", tmp_path / "store")
        assert done.status == 0, done.err
    assert sorted(pd.read_parquet(tmp_path / "store/metrics")["value"]) == [1, 3]
