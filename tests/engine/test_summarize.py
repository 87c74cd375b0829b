"""Statistics are plain data, and depend on the rows alone."""

import io
import json
import pickle
from dataclasses import asdict

import pytest
from pyspark.sql import functions as F

import spark_eval as se
from spark_eval.engine import scan
from spark_eval.evaluation.evaluate import summarize
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.spec.spec import Spec
from tests.support import assert_same_evaluation, difference_between, frame, merged_as_periods, spark_jobs


@pytest.fixture(scope="module")
def df(spark):
    columns = ["id", "int(id % 7 < 3) AS label", "id % 10 / 10 AS a", "id % 9 / 9 AS b", "id % 3 + 1 AS w"]
    return spark.range(200, numPartitions=2).selectExpr(*columns, "id % 2 AS g", "id % 5 AS h")


class WithoutSparkOrCode(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.startswith(
            ("spark_eval.statistics", "spark_eval.base.classes", "pyarrow", "builtins")
        ), module
        return super().find_class(module, name)


def test_statistics_outlive_their_table_and_are_tabulated_with_no_job(spark, df):
    gap = se.Metric("gap", "lower", per_row=lambda y, s: F.abs(y - s), reads="scores")
    keywords = {
        "task": "binary",
        "scores": ["a", "b"],
        "metrics": ["f1", "roc_auc", gap],
        "weight": F.col("w") / 2,
    }
    keywords |= {"slices": ["g"], "key": "id", "confidence": 0.9, "curves": True}
    statistics = WithoutSparkOrCode(io.BytesIO(pickle.dumps(summarize(df, Spec(**keywords))))).load()
    assert json.loads(json.dumps(asdict(statistics.manifest)))["key"] == ["id"]
    assert_same_evaluation(tabulate(statistics, [gap]), se.evaluate(df, **keywords))
    with spark_jobs(spark) as jobs:
        tabulate(statistics, [gap], spark)
    assert jobs == []


def test_cells_do_not_depend_on_the_grain_or_on_the_other_models(df, monkeypatch):
    keywords = {"task": "binary", "metrics": ["f1"], "slices": ["g", "h"], "weight": "w"}
    crossed = summarize(df, Spec(scores=["a", "b"], **keywords))
    monkeypatch.setattr(scan, "MAX_CROSSED_CELLS", 1)
    apart = summarize(df, Spec(scores={"b": "b"}, **keywords))
    assert apart.groups == crossed.groups
    assert apart.models["b"].cells == crossed.models["b"].cells
    assert "count of flagged by 'w'" in apart.models["b"].cells.column_names


def test_long_input_merges_though_a_part_lacks_a_model_and_the_negative_class(spark):
    rows = {
        "label": ["spam"] * 4,
        "prediction": ["spam", "spam", "ham", "spam"],
        "m": ["v10", "v10", "v2", "v10"],
    }
    df, spec = frame(spark, rows, at=range(4)), Spec("binary", positive="spam", model_column="m")
    merged = tabulate(
        merged_as_periods(summarize(df.where("at < 2"), spec), summarize(df.where("at >= 2"), spec))
    )
    assert (merged.settings.models, merged.settings.classes) == (["v2", "v10"], ["ham", "spam"])
    assert [merged.value("recall", model) for model in ("v2", "v10")] == [0, 1]


def test_two_weight_expressions_of_one_name_stay_apart(spark):
    df = frame(spark, label=[1, 1], prediction=[1, 0], w=[1, 3])
    weight = {"accuracy": "w", "recall": (4 - F.col("w")).alias("w"), "error": F.lit(1).alias("w")}
    result = se.evaluate(df, "binary", weight=weight)
    assert [result.value(name) for name in weight] == [1 / 4, 3 / 4, 1 / 2]


TOLD_HAM = se.Metric("ham", "lower", per_row=lambda label, predicted: predicted == "ham")
MAIL = {"task": "binary", "label": "y", "positive": "spam", "scores": "s", "metrics": [TOLD_HAM]}


def summaries(spark, first, second, **keywords):
    spec = Spec(**{"task": "binary", "scores": "s"} | keywords)
    return [
        summarize(spark.range(2).selectExpr("id AS label", "id / 2 AS s", sql), spec)
        for sql in (first, second)
    ]


def test_parts_that_would_merge_into_wrong_numbers_are_refused(spark):
    slices = summaries(spark, "1 AS g", "1D AS g", slices=["g"])
    assert "slice 'g' is 'double' here, and 'whole number'" in difference_between(*slices)
    negatives = summaries(spark, "'spam' AS y", "'ham' AS y", **MAIL)
    assert "per_row is given (classes) is 'ham' here, and 'other'" in difference_between(*negatives)
    vectors = summaries(
        spark, "array(0.5, 0.5) AS v", "array(0.5, 0.25, 0.25) AS v", task="multiclass", scores="v"
    )
    with pytest.raises(se.SparkEvalError, match="2 entries in some rows and 3 in others"):
        tabulate(merged_as_periods(*vectors))


def test_with_classes_a_part_of_only_positives_knows_the_negative_class(spark):
    df, spec = (
        frame(spark, y=["spam", "spam", "ham", "ham"], s=[0.9, 0.1, 0.2, 0.3]),
        Spec(classes=["ham", "spam"], **MAIL),
    )
    merged = merged_as_periods(*(summarize(df.where(F.col("y") == label), spec) for label in ("spam", "ham")))
    assert tabulate(merged, [TOLD_HAM]).value("ham") == 3 / 4
