"""Models that are read alike share one copy of their SQL, and get the results that each would alone."""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.engine import main_pass

ROWS, MODELS = 120, ["a", "b", "c"]
METRICS = ["accuracy", "log_loss", "brier", "top_2_accuracy"]


def made(classes):
    """`classes` is the length of each model's scores. The labels are 0 to 2."""
    random = np.random.default_rng(7)
    scores = {
        name: random.dirichlet(np.ones(size), ROWS).tolist()
        for name, size in zip(MODELS, classes, strict=True)
    }
    return pd.DataFrame({"id": range(ROWS), "label": random.integers(3, size=ROWS), **scores})


@pytest.fixture
def stacked(monkeypatch):
    """For each plan, whether its models were stacked."""
    found, stack = [], main_pass.stack_models

    def noting(*arguments):
        found.append(result := stack(*arguments))
        return result

    monkeypatch.setattr(main_pass, "stack_models", noting)
    return found


@pytest.mark.parametrize("classes", [(3, 20, 32), (9, 33, 40)], ids=str)
def test_each_model_keeps_its_own_length_and_values(spark, stacked, classes):
    rows = made(classes)
    result = se.evaluate(rows, "multiclass", scores=MODELS, metrics=METRICS)
    assert list(map(bool, stacked)) == [True]
    for model, size in zip(MODELS, classes, strict=True):
        y, p, labels = rows["label"], np.stack(rows[model]), range(size)
        expected = [
            sk.accuracy_score(y, p.argmax(axis=1)),
            sk.log_loss(y, p, labels=labels),
            ((p - np.eye(size)[y]) ** 2).sum(axis=1).mean(),
            sk.top_k_accuracy_score(y, p, k=2, labels=labels),
        ]
        assert [result.value(metric, model) for metric in METRICS] == pytest.approx(expected)


def test_many_models_of_logits_stay_within_the_depth_of_a_plan(spark, stacked):
    rows = made((3, 3, 3))
    logits = {f"m{i}": (np.log(np.stack(rows["a"])) + i).tolist() for i in range(10)}
    result = se.evaluate(
        rows.assign(**logits), "multiclass", scores=list(logits), logits=True, metrics=METRICS
    )
    assert list(map(bool, stacked)) == [True]
    assert result.value("log_loss", "m9") == pytest.approx(sk.log_loss(rows["label"], np.stack(rows["a"])))


def test_the_tables_are_those_of_the_plain_scan(spark, stacked, monkeypatch):
    df = spark.createDataFrame(made((3, 3, 3))).selectExpr(
        "*", "a AS twin", "a[0] > 0.3 AS high", "b[1] AS w"
    )
    keywords = {"scores": [*MODELS, "twin"], "baseline": "a", "confidence": 0.95, "key": "id", "weight": "w"}
    keywords |= {"slices": ["high"], "metrics": [*METRICS, "roc_auc_macro"], "classes": [0, 1, 2]}
    found = se.evaluate(df, "multiclass", **keywords)
    assert list(map(bool, stacked)) == [True]
    monkeypatch.setattr(main_pass, "stack_models", lambda *_: None)
    for name, table in se.evaluate(df, "multiclass", **keywords).frames.items():
        pd.testing.assert_frame_equal(found.frames[name], table)


def test_a_row_that_is_bad_for_one_model_is_bad_for_all(spark):
    rows = made((3, 3, 3))
    df = spark.createDataFrame(rows).withColumns(
        {"b": F.expr("IF(id < 2, NULL, b)"), "c": F.expr("IF(id BETWEEN 1 AND 4, NULL, c)")}
    )
    with pytest.raises(se.SparkEvalError, match=r"Column 'b' \(scores.* in 2 of 120 rows"):
        se.evaluate(df, "multiclass", scores=MODELS)
    result = se.evaluate(df, "multiclass", scores=MODELS, invalid="drop")
    assert result.dropped == {"invalid score (b)": 2, "invalid score (c)": 3}
    assert result.value("log_loss", "a") == pytest.approx(
        sk.log_loss(rows["label"][5:], np.stack(rows["a"][5:]))
    )


def test_one_models_rows_of_another_length_are_refused(spark):
    df = spark.createDataFrame(made((3, 3, 3))).withColumn("c", F.expr("IF(id = 9, concat(c, array(0D)), c)"))
    with pytest.raises(se.SparkEvalError, match=r"Column 'c' .* has 3 entries in some rows and 4 in others"):
        se.evaluate(df, "multiclass", scores=MODELS)


def test_models_that_are_read_differently_are_not_stacked(spark, stacked):
    rows = made((3, 3, 3))
    rows["b"] = np.log(np.stack(rows["a"])).tolist()
    result = se.evaluate(rows, "multiclass", scores=["a", "b"], logits={"b": True})
    assert stacked == [None]
    expected = pytest.approx(sk.log_loss(rows["label"], np.stack(rows["a"])))
    assert (result.value("log_loss", "a"), result.value("log_loss", "b")) == (expected, expected)
