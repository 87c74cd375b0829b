"""Reports of what Spark really gives."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score

import spark_eval as se
from spark_eval.store.run import run_from_record
from tests.support import record_of
from tests.views.examples import figure_texts, history, of_class, parsed, rows_of, section, text


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    label = random.integers(0, 2, 600)
    noisy = {
        name: 1 / (1 + np.exp(2 - 4 * label + random.normal(0, sd, 600)))
        for name, sd in zip("abc", (6, 3, 1), strict=True)
    }
    return pd.DataFrame({"id": np.arange(600), "label": label, "fold": np.arange(600) % 3, **noisy})


def test_a_stored_binary_run_with_its_history(spark, rows):
    result = se.evaluate(
        rows, "binary", scores=["a", "b", "c"], key="id", baseline="a", confidence=0.95, curves=True
    )
    choice = se.select(result, maximize="f1")
    run = run_from_record(record_of("second", result, selection=choice), spark)
    stamps = "VALUES ('first', timestamp'2024-06-01 23:30:00Z'), ('second', timestamp'2024-06-02 23:30:00Z')"
    runs = spark.sql(stamps).toDF("run_id", "finished_at").crossJoin(result.metrics)
    page = parsed(se.report(run, history=runs))

    f1 = {model: metrics.f1_score(rows["label"], rows[model] >= 0.5) for model in "abc"}
    assert text(page.find(".//h1")) == "Ship c"
    assert "Clear lead" in text(page)
    assert f"Against the baseline c vs a {f1['c'] - f1['a']:+.3f} surely better" in text(page)
    assert f"Against the runner-up c vs b {f1['c'] - f1['b']:+.3f} surely better" in text(page)
    counts = [
        [int(found.split()[0]) for found in row[1:]] for row in rows_of(of_class(page, "se-matrix")[0])[2:]
    ]
    assert counts == metrics.confusion_matrix(rows["label"], rows["c"] >= 0.5).tolist()
    assert "The last 2 stored runs" in text(section(page, "trend"))
    assert {"this run", "2024-06-01", "2024-06-02"} <= set(figure_texts(section(page, "trend")))
    roc = result.plot("roc", model="a").axes[0].lines[-1].get_xydata()
    assert metrics.auc(*roc.T) == pytest.approx(metrics.roc_auc_score(rows["label"], rows["a"]), abs=0.005)


def test_residual_plots_leave_empty_bins_empty(spark):
    table = pd.DataFrame({"label": [0.0] * 30 + [10.0] * 10, "prediction": 0.0})
    result = se.evaluate(table, "regression", curves=True)
    shares = result.plot("residual_histogram").axes[0].lines[-1].get_ydata()
    assert shares.tolist() == [0.75, *[0] * 38, 0.25]
    assert {"Residuals", "Residuals by prediction"} <= set(figure_texts(parsed(se.report(result))))


def test_a_cross_validation_shows_means_and_their_spread(spark, rows):
    model = LogisticRegression()
    result = se.cross_validate(
        rows, {"lr": model}, "binary", features="a", folds="fold", key="id", metrics="f1"
    )
    scores = cross_val_score(
        model, rows[["a"]], rows["label"], scoring="f1", cv=PredefinedSplit(rows["fold"])
    )
    expected = f"{scores.mean():.3f} ± {scores.std():.3f}"

    page = parsed(se.report(result, se.select(result, maximize="f1"), history=history(result.evaluation, 2)))
    assert rows_of(section(page, "leaderboard"))[1][:2] == ["lr", expected]
    assert expected in figure_texts(section(page, "folds"))
    assert "mean f1" in figure_texts(section(page, "trend"))
    assert expected in text(parsed(result._repr_html_()))
    assert sorted(result.plot().axes[0].lines[1].get_xdata()) == pytest.approx(sorted(scores))
    assert "f1 on the pooled folds" in se.report(result, se.select(result, maximize="f1", dataset="pooled"))
