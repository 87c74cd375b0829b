"""Tables at the edges, with everything switched on. None may raise, warn, or leave a null unexplained."""

import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.ranks import score_ranges
from spark_eval.tasks.task import task_named
from tests.support import frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def everything(df, task, **keywords):
    metrics = [name for name in task_named(task).metric_names if "<" not in name]
    keywords = {"metrics": metrics, "confidence": 0.9, "curves": "slices"} | keywords
    result = se.evaluate(df, task, **keywords, **({"days": 1} if task == "binary" else {}))
    table = result.frames["metrics"]
    assert table["note"][table["value"].isna() | table["lower"].isna()].notna().all()
    assert not np.isinf(table[["value", "lower", "upper"]]).any().any()
    assert not ((table["lower"] > table["value"] + 1e-12) | (table["upper"] < table["value"] - 1e-12)).any()
    return result


def test_binary_with_single_rows_and_zero_weights(spark, either_ansi_mode):
    df = frame(
        spark, label=[1, -1, 1, -1], a=[1.0, 0.0, 0.5, 0.5], b=[0.5] * 4, w=[1, 2, 0, 0], g=[1, 2, 3, 3]
    )
    result = everything(df, "binary", scores=["a", "b"], baseline="b", weight="w", slices=["g"], cluster="g")
    assert [result.value("roc_auc", model) for model in "ab"] == [1, 0.5]
    assert result.value("false_positives", "a", where={"g": 3}) == 1


def test_multiclass_with_single_rows_and_zero_weights(spark):
    scores = [[1.0, 0, 0], [0, 1, 0], [0.5, 0.5, 0], [0, 0, 1]]
    df = frame(spark, label=[0, 1, 2, 2], a=scores, b=scores[::-1], w=[1, 2, 0, 0], g=[1, 2, 3, 3])
    result = everything(df, "multiclass", scores=["a", "b"], baseline="b", weight="w", slices=["g"])
    assert [result.value(name, "a") for name in ("f1_macro", "roc_auc_macro", "mcc")] == approx([1, 1, 1])


def test_regression_with_single_rows_zero_weights_and_overflow(spark):
    df = frame(spark, label=[1, 2, 0, 0], a=[1, 2, 5, 6], b=[1e200, 2, 0, 0], w=[1, 2, 0, 0], g=[1, 2, 3, 3])
    result = everything(df, "regression", predictions=["a", "b"], baseline="a", weight="w", slices=["g"])
    assert [result.value(name, "a") for name in ("r2", "max_error", "mape", "median_absolute_error")] == [
        1,
        0,
        0,
        0,
    ]
    assert "too large" in result.row("mse", "b")["note"]


def test_slices_of_every_type_with_extreme_scores(spark, monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 10)
    rng = np.random.default_rng(0)
    y, pick = rng.integers(0, 2, 60), rng.integers(0, 3, 60)
    s = rng.choice([-1.7e308, -5e-324, -0.0, 0.0, 5e-324, np.finfo(float).max], 60)
    kinds = {
        "real": [math.nan, -0.0, 2.5],
        "day": [date(2024, 1, 2), None, date(2023, 1, 1)],
        "moment": [datetime(2024, 1, 2, 3), datetime(2024, 1, 2, 4), None],
        "flag": [True, None, False],
        "money": [Decimal("1.50"), Decimal("10.00"), Decimal("2.00")],
        "bytes": [b"\xff", b"", None],
    }
    df = frame(spark, {name: [values[i] for i in pick] for name, values in kinds.items()}, label=y, s=s)
    result = se.evaluate(df, "binary", scores="s", metrics=["roc_auc"], slices=[*kinds, "label"])
    places = np.unique(s, return_inverse=True)[1]
    for name, values in (kinds | {"bytes": ["FF", "", None], "real": ["NaN", 0, 2.5]}).items():
        found = [result.value("roc_auc", where={name: value}) for value in values]
        assert found == approx([sk.roc_auc_score(y[pick == i], places[pick == i]) for i in range(3)])
    assert [name for name in result.to_pandas()["slice"] if "money" in name] == [
        "money=1.50",
        "money=2.00",
        "money=10.00",
    ]


def test_a_model_without_scores_beside_one_with_them(spark):
    rows = {"label": [Decimal(1), Decimal(0)] * 20, "rule": [True] * 40, "s": [0.8, 0.4] * 20}
    df = frame(spark, rows, day=["2024-01-01", "2024-01-05"] * 20)
    models = {"predictions": ["rule"], "scores": ["s"], "baseline": "rule"}
    result = se.evaluate(df, "binary", **models, confidence=0.9, curves=True, time="day")
    assert result.row("log_loss", "rule")["note"] == "the model has only hard predictions"
    assert result.compare("log_loss", "s", "rule").note == "the metric is undefined for the baseline"
    # The first to the fifth of January are five days.
    assert result.compare("false_positives_per_day", "s", "rule").difference == -20 / 5
    assert set(result.frames["curves"]["model"]) == {"s"}


def test_what_a_spark_ml_pipeline_gives(spark):
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import StringIndexer, VectorAssembler

    rng = np.random.default_rng(0)
    y = rng.choice(["zebra", "ant", "moth"], 90, p=[0.5, 0.2, 0.3])
    df = frame(spark, animal=y, a=rng.poisson(1 + 4 * (y == "ant")), b=rng.poisson(1 + 4 * (y == "moth")))
    stages = [
        StringIndexer(inputCol="animal", outputCol="label"),
        VectorAssembler(inputCols=["a", "b"], outputCol="features"),
    ]
    model = Pipeline(stages=[*stages, NaiveBayes()]).fit(df)
    scored = model.transform(df)
    rows = scored.select("label", "probability").collect()
    expected = sk.log_loss([row[0] for row in rows], [row[1].toArray() for row in rows])
    assert se.evaluate(scored, "multiclass").value("log_loss") == approx(expected)
    assert se.evaluate(scored, "multiclass", "animal", classes=model.stages[0].labels).value(
        "log_loss"
    ) == approx(expected)
