"""Worked examples, and faults that users of other tools have met."""

import math
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F
from pytest import approx

import spark_eval as se
from tests.support import frame

FRAUD = {"label": ["fraud", "ok", "fraud", "ok", "ok", "ok"], "s": [0.9, 0.8, 0.6, 0.55, 0.3, 0.1]}


def from_counts(tp, fn, fp, tn):
    return [1] * (tp + fn) + [0] * (fp + tn), [1] * tp + [0] * fn + [1] * fp + [0] * tn


def values(result, *names, **where):
    return [result.value(name, **where) for name in names]


def test_confusion_counts_give_the_textbook_values(spark):
    (y1, p1), (y2, p2) = from_counts(3, 2, 1, 4), from_counts(150, 10, 40, 200)
    df = frame(spark, label=y1 + y2, prediction=p1 + p2, part=["small"] * 10 + ["large"] * 400)
    result = se.evaluate(df, task="binary", dataset_column="part")
    assert list(result.settings.directions) == ["accuracy", "error", "precision", "recall", "f1"]
    assert values(result, "precision", "recall", "accuracy", "f1", dataset="small") == approx(
        [0.75, 0.6, 0.7, 2 / 3]
    )
    assert result.value("precision", dataset="large") == approx(150 / 190)
    supports = [result.row(name, dataset="small")["support"] for name in ("precision", "recall", "accuracy")]
    assert supports == [4, 5, 10]
    cells = (
        result.confusion.where("dataset = 'small'").select("actual", "predicted", "count", "weight").collect()
    )
    assert sorted(cells) == [("0", "0", 4, 4), ("0", "1", 1, 1), ("1", "0", 2, 2), ("1", "1", 3, 3)]


def test_weighing_the_offensive_rows_changes_the_better_model(spark):
    df = frame(spark, label=[0] * 100, a=[1] * 3 + [0] * 97, b=[0] * 95 + [1] * 5, w=[10] * 3 + [1] * 97)
    result = se.evaluate(df, task="binary", predictions=["a", "b"], weight={"error": "w"}, baseline="a")
    assert [result.value("accuracy", model) for model in "ab"] == approx([0.97, 0.95])
    assert [result.value("error", model) for model in "ab"] == approx([30 / 127, 5 / 127])
    ranked = result.comparison.where("metric = 'error'").select("model", "baseline", "rank", "difference")
    assert ranked.collect() == [("a", "a", 2, 0), ("b", "a", 1, approx(-25 / 127))]


def test_rates_per_day_come_from_the_span_unless_datasets_share_it(spark):
    times = [datetime(2024, 1, 1) + timedelta(hours=h) for h in (0, 1, 30, 40, 71, 72)]
    df = frame(spark, label=[0] * 6, prediction=[1] * 6, at=times, part=["dev", "test"] * 3, row=range(6))

    def per_day(**keywords):
        return se.evaluate(df, task="binary", metrics=["false_positives_per_day"], time="at", **keywords)

    whole = per_day(slices=["part"])
    assert whole.value("false_positives_per_day") == 2
    assert whole.value("false_positives_per_day", where={"part": "dev"}) == 1
    cut = per_day(dataset_column="part", days={"test": 1.5})
    assert cut.value("false_positives_per_day", dataset="test") == 2
    assert cut.value("false_positives_per_day", dataset="dev") is None
    assert "overlaps test" in cut.row("false_positives_per_day", dataset="dev")["note"]
    assert "span no time" in per_day(dataset_column="row").row("false_positives_per_day", dataset=0)["note"]


def test_text_labels_need_their_positive_named(spark):
    df = frame(spark, FRAUD, vector=[[s, 1 - s] for s in FRAUD["s"]])
    names = ["precision", "recall", "roc_auc", "average_precision"]
    keywords = {"positive": "fraud", "classes": ["fraud", "ok"], "metrics": names}
    result = se.evaluate(df, task="binary", scores=["s", "vector"], **keywords)
    for model in ("s", "vector"):
        assert values(result, *names, model=model) == approx([0.5, 1, 0.875, 5 / 6])
    with pytest.raises(se.SparkEvalError, match=r"'fraud', 'ok'.*positive="):
        se.evaluate(df, task="binary", scores="s")


def test_null_and_nan_are_refused_or_dropped_for_every_model(spark, either_ansi_mode):
    df = frame(spark, label=[1, 2, 3, 4, 5], p=[2, 2, 5, None, math.nan], other=[1.0, 2, 3, 0, 0])
    with pytest.raises(se.SparkEvalError, match=r"'p'.* 2 of 5 rows"):
        se.evaluate(df, task="regression", predictions=["p", "other"], invalid={"label": "drop"})
    result = se.evaluate(df, task="regression", predictions=["p", "other"], invalid="drop")
    assert [result.value("mse", model) for model in ("p", "other")] == approx([5 / 3, 0])
    assert result.row("mse", "other")["rows"] == 3
    assert result.dropped == {"invalid prediction (p)": 2}


def test_macro_averages_run_over_true_and_predicted_classes(spark):
    df = frame(spark, label=list("aabbcc"), prediction=list("aabdab"))
    result = se.evaluate(df, task="multiclass", metrics=["default", "balanced_accuracy"])
    found = values(result, "accuracy", "balanced_accuracy", "f1_macro", "precision_macro", "recall_macro")
    assert found == approx([0.5, 0.5, 0.325, (2 / 3 + 1 / 2) / 4, 0.375])
    assert result.value("precision", class_="c") is None
    assert result.value("f1", class_="c") == 0
    assert "counts as 0" in result.row("precision_macro")["note"]
    assert result.confusion.where("actual = 'b'").select("predicted", "count").collect() == [
        ("b", 1),
        ("d", 1),
    ]


def test_labels_match_by_value(spark, either_ansi_mode):
    df = frame(
        spark,
        label=[0, 1, 2, 2],
        p=[0.0, 1.0, 2.0, 1.0],
        text=["false", "TRUE", "2.0", "1"],
        bad=[0, 1.6, 2, 1],
    )
    result = se.evaluate(df, task="multiclass", predictions=["p", "text"])
    assert result.settings.classes == ["0", "1", "2"]
    assert [result.value("accuracy", model) for model in ("p", "text")] == [0.75, 0.75]
    with pytest.raises(se.SparkEvalError, match=r"'bad'.*whole number.*1\.6"):
        se.evaluate(df, task="multiclass", predictions="bad")


def test_certain_and_wrong_is_clipped_not_skipped(spark):
    df = frame(spark, label=[True, False, True, False], s=[1, 0, 0, 0.5])
    result = se.evaluate(df, task="binary", scores="s", metrics=["log_loss", "brier"])
    assert values(result, "log_loss", "brier") == approx([9.184200, 0.3125])
    assert result.settings.classes == ["false", "true"]


def test_a_score_at_the_threshold_is_positive_in_its_own_precision(spark):
    df = frame(
        spark, label=[1, 1, 0, 0, 1], s=[0.9, 0.5, 0.5, 0.2, 0.1], f=np.float32([0.7, 0.9, 0.2, 0.2, 0.7])
    )
    df = df.withColumn("hard", F.lit(0))
    models = {"scores": {"s": "s", "f": "f", "off": "s"}, "predictions": {"f": "hard"}}
    result = se.evaluate(df, task="binary", **models, threshold={"f": 0.7, "off": None})
    assert values(result, "precision", "recall", model="s") == approx([2 / 3, 2 / 3])
    assert result.value("recall", "f") == 1
    assert result.row("recall", "off")["note"] == "the model has no threshold"
    assert result.value("log_loss", "off") == result.value("log_loss", "s")


def test_integers_do_not_overflow(spark, either_ansi_mode):
    df = frame(spark, label=np.int32([100000, 0]), prediction=np.int32([0, 50000]))
    assert se.evaluate(df, task="regression").value("mse") == 6.25e9
    df = spark.range(200_000).selectExpr(
        "id % 2 AS label", "IF(id < 20000, 1 - id % 2, id % 2) AS prediction"
    )
    assert se.evaluate(df, task="binary", metrics=["mcc"]).value("mcc") == approx(0.8)


def test_undefined_regression_metrics_are_null_with_a_note(spark):
    df = frame(
        spark,
        label=[0.1, 0.1, 0.1, 0, 10, 20, 5],
        prediction=[0.1, 0.1, 0.2, 1, 12, 18, 4],
        part=list("aaabbbc"),
    )
    weight = (F.col("part") != "c").cast("double")
    result = se.evaluate(
        df.repartition(2), "regression", metrics=["r2", "mape", "wape"], slices="part", weight=weight
    )
    assert result.row("r2", where={"part": "a"})["note"] == "the label is constant"
    assert values(result, "mape", "wape", where={"part": "b"}) == [None, approx(1 / 6)]
    assert result.row("wape", where={"part": "c"})["note"] == "the total weight is zero"


def test_nothing_is_sampled(spark):
    df = spark.range(30_000).selectExpr("1 AS label", "int(id < 10000) AS prediction")
    assert se.evaluate(df, task="binary").value("accuracy") == approx(1 / 3)


def test_odd_names_and_values_stay_text(spark):
    sql = "x') OR 1=1 -- {label} ${env:HOME} \\"
    columns = {"is.late": [sql, "нет", sql], "model v1.2": [0.9, 0.2, 0.1], "geo.zone": ["a.b", "null", None]}
    df = frame(spark, columns | {"we`ird ${x}": [1, 1, 2], "fault": ["../d"] * 3, "bucket": [1, 2, 3]})
    keywords = {"weight": "WE`IRD ${x}", "slices": ["geo.zone"], "dataset_column": "fault", "key": "bucket"}
    metrics = ["recall", "roc_auc"]
    result = se.evaluate(
        df, "binary", "is.late", scores={sql: "model v1.2"}, positive=sql, metrics=metrics, **keywords
    )
    assert values(result, *metrics, model=sql, dataset="../d") == approx([1 / 3, 1 / 3])
    assert [result.value("recall", where={"geo.zone": zone}) for zone in ("a.b", "null", None)] == [
        1,
        None,
        0,
    ]


def test_ranking_cases(spark):
    cases = {
        "any real numbers": ([0, 1, 1], [-3, 2.5, 40], 1, 1),
        "hard predictions too": ([0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.7, 0.9], 8 / 9, (2 + 3 / 4) / 3),
        "ties": ([1, 0, 1, 0, 0, 1], [0.8, 0.5, 0.5, 0.2, 0.5, 0.5], 7 / 9, 1 / 3 + 2 / 3 * 3 / 5),
        "one score": ([1] + [0] * 9, [0.3] * 10, 0.5, 0.1),
        "signed zero": ([1, 0], [0.0, -0.0], 0.5, 0.5),
    }
    rows = [
        (case, y, float(s), 1) for case, (ys, ss, _, _) in cases.items() for y, s in zip(ys, ss, strict=True)
    ]
    df = spark.createDataFrame(rows, "case string, label int, s double, p int")
    metrics = ["default", "roc_auc", "average_precision"]
    result = se.evaluate(
        df, task="binary", scores="s", predictions="p", dataset_column="case", metrics=metrics
    )
    for case, (_, _, *expected) in cases.items():
        assert values(result, "roc_auc", "average_precision", dataset=case) == approx(expected)
    assert "not probabilities" in result.row("log_loss", dataset="ties")["note"]


def test_a_slice_with_one_class_loses_only_its_auc(spark):
    df = frame(spark, g=list("aabbcc"), label=[0, 1, 1, 1, 0, 0], s=[0.2, 0.8, 0.9, 0.4, 0.1, 0.6])
    result = se.evaluate(
        df, task="binary", scores="s", slices=["g"], metrics=["roc_auc", "accuracy", "log_loss"]
    )
    table = result.to_pandas().set_index("slice")
    assert table["roc_auc"].tolist() == approx([8 / 9, 1, math.nan, math.nan], nan_ok=True)
    assert table.loc["g=b", ["accuracy", "log_loss"]].tolist() == approx([0.5, -math.log(0.9 * 0.4) / 2])


def test_spark_ml_vectors_dense_and_sparse(spark, either_ansi_mode):
    vectors = [Vectors.dense(0.7, 0.2, 0.1), Vectors.sparse(3, {2: 1.0}), Vectors.sparse(3, {0: 0.5, 1: 0.5})]
    rows = zip(["cat", "ant", "dog"], [0.0, 2.0, 1.0], [0.0, 2.0, 0.0], vectors, strict=True)
    df = spark.createDataFrame(list(rows), ["animal", "label", "prediction", "probability"])
    expected = approx([2 / 3, -math.log(0.7 * 1 * 0.5) / 3])
    assert values(se.evaluate(df, task="multiclass"), "accuracy", "log_loss") == expected
    named = se.evaluate(df, task="multiclass", label="animal", classes=["cat", "dog", "ant"])
    assert values(named, "accuracy", "log_loss") == expected
    indexed = df.withMetadata("prediction", {"ml_attr": {"type": "nominal", "vals": ["cat", "dog", "ant"]}})
    assert se.evaluate(indexed, task="multiclass", label="animal").value("recall", class_="dog") == 0
    with pytest.raises(se.SparkEvalError, match="classes="):
        se.evaluate(df, task="multiclass", label="animal", scores="probability")


def test_each_model_may_order_its_classes_differently(spark):
    scores = [[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.4, 0.4, 0.2]]
    df = frame(spark, label=[10, 20, 30] * 2, m=list("aaabbb"), s=scores + [row[::-1] for row in scores])
    classes = {"a": [10, 20, 30], "b": [30, 20, 10]}
    metrics = ["log_loss", "roc_auc_macro", "recall"]
    result = se.evaluate(df, "multiclass", scores="s", model_column="m", classes=classes, metrics=metrics)
    for model in "ab":
        assert values(result, *metrics[:2], model=model) == approx([-math.log(0.6 * 0.5 * 0.2) / 3, 2.5 / 3])
    # The first of equal scores wins: 10 for a, and 20 for b.
    assert result.confusion.where("actual = '30'").select("predicted").collect() == [("10",), ("20",)]


def test_an_indexed_label_can_be_named_by_its_metadata(spark):
    df = frame(
        spark,
        label=[0.0, 1.0, 0.0],
        prediction=[0.0, 0.0, 1.0],
        probability=[[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]],
    )
    df = df.withMetadata("label", {"ml_attr": {"type": "nominal", "vals": ["fraud", "ok"]}})
    result = se.evaluate(df, task="binary", positive="fraud")
    assert values(result, "recall", "log_loss") == approx([0.5, -math.log(0.9 * 0.4 * 0.2) / 3])


def test_a_negative_class_that_is_only_predicted_keeps_its_name(spark):
    df = frame(
        spark, label=["spam", "spam"], prediction=["spam", "ham"], nothing=pa.array([None, None], pa.string())
    )
    result = se.evaluate(df, task="binary", positive="spam", slices=["nothing"])
    assert result.settings.classes == ["ham", "spam"]
    assert result.value("recall", where={"nothing": None}) == 0.5


def test_custom_metrics(spark, either_ansi_mode):
    y, p = from_counts(3, 2, 1, 4)
    df = frame(spark, label=y, s=[0.25 + 0.5 * flag for flag in p], w=[2.0] + [1.0] * 9, g=["a"] * 9 + ["b"])
    metrics = [
        se.Metric("npv", direction="higher", from_counts=lambda c: c.tn / (c.tn + c.fn)),
        se.Metric("lift", direction="higher", from_counts=lambda tp, fp: math.sqrt(tp / fp) if fp else None),
        se.Metric("missed", direction="lower", per_row=lambda y, p: y > p),
        se.Metric("gap", direction="lower", per_row=lambda y, s: F.abs(y - s), reads="scores"),
        se.Metric("holed", direction="lower", per_row=lambda y, p: F.when(y == 0, 1)),
    ]
    result = se.evaluate(df, task="binary", scores="s", metrics=metrics, weight="w", slices=["g"])
    assert values(result, "npv", "lift", "missed", "gap") == approx(
        [4 / 6, 2, 2 / 11, (8 * 0.25 + 3 * 0.75) / 11]
    )
    assert result.value("holed") is None
    assert values(result, "lift", "holed", where={"g": "b"}) == [None, 1]
