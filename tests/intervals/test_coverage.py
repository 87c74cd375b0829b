"""A short run of the simulation in docs/intervals.md, through Spark: every slice is one trial."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_eval as se
from tests.simulations import coverage, task_coverage

pytestmark = pytest.mark.long
TRIALS = 200

# Coverage must not come from width alone: an interval may be this many times as wide as the values' own
# spread asks for. All measure 0.93 to 1.15, but for AUC with 30 positives, at 1.56. There the jackknife has
# few positives to go by, so an area never counts for more trials than three times its rarer class.
WIDEST, WIDEST_AUC_OF_FEW_POSITIVES = 1.5, 1.65


@pytest.mark.parametrize("name", ["1% positives", "weighted", "clustered"])
def test_intervals_hold_the_truth_and_equal_models_raise_few_alarms(spark, tmp_path, name):
    setting, rng = coverage.SETTINGS[name], np.random.default_rng(1)
    truth, sample = coverage.truths(setting, rng, rows=1_000_000), coverage.draw(setting, TRIALS, rng)
    row = np.arange(sample.label.size)
    columns = {"label": sample.label, "w": sample.weight, "a": sample.scores[0], "b": sample.scores[1]}
    columns |= {"zero": 0 * row, "trial": row // setting.rows, "unit": row // setting.cluster_size}
    columns |= {"ra": sample.residuals[0], "rb": sample.residuals[1]}
    pq.write_table(
        pa.table({key: values.ravel() for key, values in columns.items()}), tmp_path / "rows.parquet"
    )
    df = spark.read.parquet(str(tmp_path / "rows.parquet"))
    shared = {"slices": ["trial"], "cluster": "unit", "weight": "w", "confidence": 0.95, "baseline": "b"}
    results = [
        se.evaluate(df, "binary", scores=["a", "b"], metrics=coverage.BINARY, **shared),
        se.evaluate(df, "regression", "zero", predictions={"a": "ra", "b": "rb"}, metrics=["mae"], **shared),
    ]
    for result in results:
        of_trials = result.frames["metrics"].eval("model == 'a' and slice != 'overall'")
        for metric, rows in result.frames["metrics"][of_trials].groupby("metric"):
            # Three and a half standard errors of a share of 95% in 200 trials are 5.4 points.
            assert ((rows["lower"] <= truth[metric]) & (truth[metric] <= rows["upper"])).mean() > 0.895, (
                metric
            )
            widest = WIDEST_AUC_OF_FEW_POSITIVES if (name, metric) == ("1% positives", "roc_auc") else WIDEST
            assert (rows["upper"] - rows["lower"]).median() < widest * 3.92 * rows["value"].std(), metric
            assert (result.frames["comparison"].loc[rows.index, "p_value"] < 0.05).mean() < 0.105, metric


@pytest.mark.parametrize("task", ["ranking", "forecast"])
def test_intervals_go_by_queries_of_any_size_and_by_series(spark, task):
    found = task_coverage.coverage(spark, task, 100)
    # Two models make 200 intervals, as above. Their 100 tests have a standard error of 2.2 points.
    assert found["holds"].between(0.895, 0.995).all(), found
    assert (found["alarm"] < 0.13).all(), found
