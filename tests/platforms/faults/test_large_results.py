"""Large results, in drivers that have Spark's default memory and caps."""

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from tests.platforms.faults import work

MODELS = [f"m{number}" for number in range(6)]
BINARY = ["--task", "binary", "--scores", *MODELS]


def scored(folder, count, **columns):
    rng = np.random.default_rng(0)
    rows = {"label": rng.integers(0, 2, count), **{model: rng.random(count) for model in MODELS}, **columns}
    return pd.DataFrame(rows), work.write_table(folder, pd.DataFrame(rows))


def test_over_a_million_values_are_stored_reported_on_and_put_in_a_catalog(spark, submit, tmp_path):
    at, store = np.arange(8_000 * 4 * 5), tmp_path / "store"
    rows, table = scored(tmp_path / "table", len(at), shop=at % 8_000, part=at // 8_000 % 4)
    argv = ["evaluate", table, *BINARY, "--slices", "shop", "--dataset-column", "part", "--baseline", "m0"]
    argv += ["--output", store, "--set", "output.table=large", "--report", tmp_path / "report.html"]
    job = submit(argv, master="local-cluster[2,1,1024]")
    job.ends_with(0)

    metrics = se.read_results(spark, store).evaluation.frames["metrics"]
    assert len(metrics) == 6 * 8_001 * 4 * 6 == se.read_history(spark, store).count()
    expected = ((rows["m5"] >= 0.5) == rows["label"]).groupby([rows["part"], rows["shop"]]).mean()
    for folder in (store / "metrics", job.folder / "spark-warehouse/large_metrics"):
        plain = pd.read_parquet(folder, columns=["model", "slice", "metric", "value"])
        own = plain.query("model == 'm5' and metric == 'accuracy' and slice != 'overall'")
        assert len(plain) == len(metrics)
        assert sorted(own["value"]) == pytest.approx(sorted(expected))
    assert "m5" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("cap", "status", "said"),
    [
        ("64m", 0, "6 models on 300,000 rows"),
        ("100k", 2, "Raise spark.driver.maxResultSize, or ask for less"),
    ],
)
def test_a_low_cap_on_results_is_kept_to_or_named(submit, tmp_path, cap, status, said):
    rng, count = np.random.default_rng(1), 300_000
    slicings = {f"by{number}": rng.integers(0, 5, count) for number in range(8)}
    _, table = scored(tmp_path / "table", count, **slicings)
    argv = ["evaluate", table, *BINARY, "--slices", *slicings, "--confidence", 0.95]
    printed = submit(argv, settings={"spark.driver.maxResultSize": cap}).ends_with(status)
    assert said in printed
    assert "Traceback" not in printed
