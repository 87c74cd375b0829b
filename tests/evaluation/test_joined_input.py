"""Long input, and labels in a second table."""

import pytest
from pytest import approx

import spark_eval as se
from tests.support import frame

LONG = {"task": "regression", "predictions": "p", "model_column": "m", "key": "id"}


def test_labels_slices_and_weights_may_come_from_truth(spark):
    predictions = frame(spark, {"user.id": [3, 1, 2], "day": [1, 1, 1], "label": [9, 9, 9], "p": [1, 1, 0]})
    truth = frame(
        spark,
        {"user.id": [1, 2, 3], "day": [1, 1, 1], "label": [1, 1, 0], "zone": list("xxy"), "w": [1, 3, 4]},
    )
    keywords = {"truth": truth, "key": ["user.id", "day"], "slices": ["zone"], "weight": "w"}
    result = se.evaluate(predictions, task="binary", predictions="p", **keywords)
    assert result.value("accuracy") == 1 / 8
    assert result.value("accuracy", where={"zone": "x"}) == 1 / 4


def test_rows_with_no_partner_are_refused_or_counted(spark):
    predictions = frame(spark, id=[1, 2, 3, 4], s=[0.9, 0.2, 0.5, 0.5], split=["dev"] * 4)
    truth = frame(spark, id=[1, 2, 7], label=[1, 0, 1])
    keywords = {"task": "binary", "scores": "s", "truth": truth, "key": "id", "dataset_column": "split"}
    with pytest.raises(se.SparkEvalError, match=r"no row in truth in 2 .*no prediction in 1 .*intersect"):
        se.evaluate(predictions, **keywords)
    result = se.evaluate(predictions, **keywords, unmatched="intersect", metrics=["roc_auc"])
    assert result.dropped == {"unmatched: no row in truth": 2, "unmatched: no prediction": 1}
    assert result.row("roc_auc")[["value", "rows"]].tolist() == [1, 2]


def test_truth_must_have_each_key_once_and_of_the_same_type(spark):
    predictions = frame(spark, id=[1, 2], prediction=[1, 0])
    with pytest.raises(se.SparkEvalError, match="repeats in truth"):
        se.evaluate(predictions, task="binary", key="id", truth=frame(spark, id=[1, 1, 2], label=[1, 1, 0]))
    with pytest.raises(se.SparkEvalError, match=r"bigint.*string in truth"):
        se.evaluate(predictions, task="binary", key="id", truth=frame(spark, id=["01", "2"], label=[1, 0]))


def test_a_key_may_return_in_another_dataset(spark):
    df = frame(spark, id=[1, 1], split=["test", "train"], label=[1, 1], prediction=[1, 0])
    result = se.evaluate(
        df, task="binary", key="id", dataset_column="split", truth=df.limit(1).select("id", "label")
    )
    assert result.to_pandas()[["dataset", "accuracy"]].to_numpy().tolist() == [["train", 0], ["test", 1]]


def test_a_key_dropped_for_one_model_is_dropped_for_all(spark, either_ansi_mode):
    df = frame(
        spark,
        id=[1, 2, 3, 4, 1, 2, 3],
        m=list("aaaabbb"),
        label=[1, 2, 3, 4, 1, 2, 3],
        p=[2, 4, 9, 9, 1, 1, None],
    )
    with pytest.raises(se.SparkEvalError, match="missing for another model in 1 of 7 rows"):
        se.evaluate(df, **LONG, invalid="drop")
    result = se.evaluate(df, **LONG, invalid="drop", unmatched="intersect", curves=True)
    assert [result.value("mae", model) for model in "ab"] == approx([1.5, 0.5])
    assert result.dropped == {"unmatched: not scored by every model": 1, "invalid prediction (p)": 1}


def test_long_input_must_agree_with_itself(spark):
    df = frame(spark, id=[1, 1, 2, 2], m=list("abab"), label=[1, 2, 3, 3], p=[1, 1, 1, 1], same=[1] * 4)
    with pytest.raises(se.SparkEvalError, match="label of key.*differs between models in 2 of 4"):
        se.evaluate(df, **LONG)
    with pytest.raises(se.SparkEvalError, match="repeats in the table for the same 'm'"):
        se.evaluate(df, **LONG | {"key": "same"})


def test_without_a_key_long_models_are_not_paired(spark):
    df = frame(spark, m=list("aab"), label=[1, 2, 3], p=[1, 1, 1], g=list("xyy"))
    result = se.evaluate(df, **LONG | {"key": None}, slices=["g"], baseline="a", confidence=0.9)
    assert result.row("mae", "b", where={"g": "x"})["note"] == "the model has no rows here"
    assert result.compare("mae", "b", "a").difference == 1.5
    assert "needs key" in result.compare("mae", "b", "a").note
    assert any("different numbers of rows" in note for note in result.notes)
