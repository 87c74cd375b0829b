"""Each mistake gets an error that names its cause, and before any scan where the schema shows it."""

import math

import pytest
from pyspark.sql import functions as F

import spark_eval as se
from tests.support import frame, spark_jobs


@pytest.fixture(scope="module")
def df(spark):
    return frame(
        spark,
        id=[1, 2, 3, 3],
        label=[0, 1, 0, 1],
        s=[0.1, 0.9, 0.4, 0.6],
        p=[0, 1, 1, 1],
        logit=[-2.0, 3.0, 0.0, 0.5],
        holes=[1.0, None, math.inf, 1.0],
        three=[0, 1, 2, 1],
        shifted=[1, 2, 1, 2],
        word=["a", "b", "a", "b"],
        other_word=["a", "b", "c", "b"],
        vector=[[0.5, 0.5], [0.1, 0.9], [0.9, 0.9], [0.2, 0.8]],
        ragged=[[0.5, 0.5], [0.1, 0.8, 0.1], [0.9, 0.1], [0.2, 0.8]],
        gappy=[[0.5, None], [0.1, math.nan], [0.9, 0.1], None],
    )


def custom(**keywords):
    return {"metrics": [se.Metric("mine", direction="lower", **keywords)]}


BEFORE_ANY_SCAN = [
    ({"task": "binry"}, "Did you mean 'binary'"),
    ({"label": "lable"}, "'lable'.*Did you mean 'label'"),
    ({"scores": None}, "predictions= or scores="),
    ({"scores": "word"}, "'word'.*string.*number"),
    ({"metrics": ["recal"]}, "Did you mean 'recall'"),
    ({"metrics": ["mse"]}, "mse is for task='regression'"),
    ({"metrics": ["f0"]}, "above 0"),
    ({"metrics": ["ece_500"]}, "1 to 100"),
    ({"metrics": []}, "list of names"),
    ({"metrics": ["false_positives_per_day"]}, "days="),
    ({"scores": None, "predictions": "p", "metrics": ["roc_auc"]}, "only hard predictions. Give its scores"),
    ({"scores": None, "predictions": "p", "threshold": 0.3}, "only hard predictions"),
    ({"threshold": {"t": 0.3}}, "unknown model"),
    ({"threshold": math.nan}, "must be a number"),
    ({"baseline": "old"}, "no model 'old'"),
    ({"slices": ["vector"]}, "single value"),
    ({"slices": [3]}, "column name"),
    ({"weight": {"mcc": "s"}}, "not computed"),
    ({"confidence": 95}, "between 0 and 1"),
    ({"correction": "holm"}, "confidence= and baseline="),
    ({"invalid": "skip"}, "'error', 'drop'"),
    ({"invalid": {"lable": "drop"}}, "Did you mean 'label'"),
    ({"days": 0}, "above 0"),
    ({"time": "id"}, "timestamp"),
    ({"costs": {0: 3}}, "costs must look like"),
    ({"model_column": "word", "invalid": "drop"}, "needs key="),
    ({"task": "regression"}, "predictions="),
    ({"task": "multiclass"}, "score per class"),
    ({"scores": "vector", "classes": [3, 4]}, "positive class 1"),
    ({"classes": "ab"}, "classes must be a list"),
]
IN_THE_ROWS = [
    ({"weight": "logit"}, "'logit'.*negative in 1 of 4 rows"),
    ({"weight": "holes"}, "'holes'.*in 2 of 4 rows"),
    ({"scores": "logit", "metrics": ["log_loss"]}, "'logit'.*outside 0 to 1 in 2 of 4 rows"),
    ({"label": "three"}, "3 classes.*multiclass"),
    ({"label": "shifted"}, "'1', '2'.*positive="),
    ({"label": "word", "positive": "A"}, "positive is 'A'.*'a', 'b'"),
    ({"predictions": "three"}, "'three'.*third class"),
    ({"predictions": "other_word", "label": "word", "positive": "b"}, "third class.*'a', 'c'"),
    ({"scores": "gappy"}, "'gappy'.*in 3 of 4 rows"),
    ({"key": "id"}, "repeats.*'3'"),
    ({"key": "holes"}, "null in 1 rows"),
    ({"cluster": "holes", "confidence": 0.9}, r"'holes' \(cluster\) is null"),
    ({"dataset_column": "holes"}, r"\(dataset_column\) is null"),
    ({"costs": {2: {0: 1}}}, "costs names the class 2"),
    ({"days": {"dev": 3}}, "unknown dataset"),
    ({"task": "multiclass", "scores": "vector", "metrics": ["brier"]}, "add up to 1, in 1 of 4"),
    ({"task": "multiclass", "scores": "vector", "label": "shifted"}, "no entry in 'vector'.*hold 2"),
    # Only the rows tell these arrays from arrays of one element.
    ({"scores": None, "predictions": "vector"}, "goes in scores="),
    ({"scores": "vector", "label": "word", "positive": "a"}, "classes="),
    ({"task": "multiclass", "scores": "ragged"}, "2 entries in some rows and 3 in others"),
    ({"task": "multiclass", "scores": None, "predictions": "p", "label": "s"}, "task='regression'"),
    ({"task": "multiclass", "scores": None, "predictions": "p", "label": "word"}, "classes="),
    ({"task": "multiclass", "scores": None, "predictions": "three", "classes": [0, 1]}, "hold 2"),
    (custom(from_counts=lambda counts: counts.tpp), "'mine' failed.*tpp"),
    (custom(per_row=lambda y, p: 3), "must return a Column"),
    (custom(per_row=lambda y, p: F.col("nowhere")), "'mine' failed"),
]


def attempt(df, keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.evaluate(df, **{"task": "binary", "scores": "s"} | keywords)


@pytest.mark.parametrize(("keywords", "message"), BEFORE_ANY_SCAN + IN_THE_ROWS)
def test_mistake_is_named(df, keywords, message):
    attempt(df, keywords, message)


def test_the_schema_is_checked_before_any_scan(spark, df):
    with spark_jobs(spark) as jobs:
        for keywords, message in BEFORE_ANY_SCAN:
            attempt(df, keywords, message)
    assert jobs == []


def test_no_rows(df):
    attempt(df.where("id < 0"), {}, "empty")
    attempt(df.where("id = 2"), {"scores": "holes", "invalid": "drop"}, "all were dropped")
    attempt([1, 2], {}, "Spark or pandas DataFrame")


def test_a_lookup_that_misses_says_what_is_there(df):
    result = se.evaluate(df, task="binary", scores=["s", "logit"], slices=["word"])
    for lookup, message in [
        ({"metric": "f2", "model": "s"}, "'accuracy'"),
        ({"metric": "f1"}, "'s', 'logit'"),
        ({"metric": "f1", "model": "s", "where": {"word": "z"}}, "'word=a'"),
        ({"metric": "f1", "model": "s", "where": {"id": 1}}, "slices="),
    ]:
        with pytest.raises(se.SparkEvalError, match=message):
            result.value(**lookup)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"from_counts": max, "per_row": max},
        {"from_counts": 3},
        {"from_counts": max, "name": "f1"},
        {"from_counts": max, "direction": "up"},
    ],
)
def test_a_custom_metric_needs_one_function_a_direction_and_its_own_name(keywords):
    with pytest.raises(se.SparkEvalError):
        se.Metric(**{"name": "mine", "direction": "lower"} | keywords)
