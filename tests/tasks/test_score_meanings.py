"""What a binary model's numbers mean: which way is better, what is a logit, and what a count counts."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn import metrics as sk

import spark_eval as se
from tests.support import frame

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, 400)
    points = np.rint(600 - 40 * label + rng.normal(0, 30, 400))
    table = pd.DataFrame({"label": label, "points": points, "negated": -points, "w": 1 + 4 * (1 - label)})
    return table.assign(p=expit((580 - points) / 25), day=np.repeat(["2024-06-01", "2024-06-02"], 200))


def test_lower_is_better_equals_negated_scores_and_keeps_the_users_numbers(spark, rows):
    keywords = {"scores": ["points", "negated"], "lower_is_better": {"points": True}}
    result = se.evaluate(
        rows,
        "binary",
        threshold={"points": 580, "negated": -580},
        metrics=["f1", "roc_auc"],
        curves=True,
        **keywords,
    )
    for model in keywords["scores"]:
        assert result.value("f1", model) == approx(sk.f1_score(rows["label"], rows["points"] <= 580))
        assert result.value("roc_auc", model) == approx(sk.roc_auc_score(rows["label"], rows["negated"]))
    for table, column in (("curves", "threshold"), ("gains", "lowest_score")):
        by_model = result.frames[table].groupby("model")[column]
        np.testing.assert_array_equal(by_model.get_group("points"), -by_model.get_group("negated"))

    tuning = se.tune_threshold(rows, maximize="f1", confident=False, **keywords)
    best = max(sk.f1_score(rows["label"], rows["points"] <= cut) for cut in set(rows["points"]))
    assert tuning.thresholds["points"] == -tuning.thresholds["negated"] > 0
    assert tuning.evaluation.value("f1", "points") == approx(best)


def test_such_scores_have_no_default_threshold_and_keep_their_direction_in_a_store(spark, rows, tmp_path):
    keywords = {"scores": "points", "time": "day", "metrics": ["f1", "roc_auc"]}
    se.write_periods(tmp_path, se.evaluate_periods(rows, "binary", lower_is_better=True, **keywords))
    merged = se.read_periods(spark, tmp_path).between()
    assert merged.value("f1") is None
    assert merged.value("roc_auc") == approx(sk.roc_auc_score(rows["label"], rows["negated"]), abs=0.002)
    with pytest.raises(se.SparkEvalError, match="lower_is_better of model 'points' is False here"):
        se.write_periods(
            tmp_path, se.evaluate_periods(rows.assign(points=rows["negated"]), "binary", **keywords)
        )


def test_a_score_that_is_named_like_a_distance_needs_its_direction(spark):
    df = frame(spark, label=[1, 1, 0], cosineDistance=[0.1, 0.5, 0.4]).selectExpr(
        "*", "array(0.5, 0.5) AS pair"
    )
    with pytest.raises(se.SparkEvalError, match="named like a rank or a distance.*lower_is_better=True"):
        se.evaluate(df, "binary", scores="cosineDistance")
    for lower, recall in ((True, 0.5), (False, 0.5)):
        result = se.evaluate(df, "binary", scores="cosineDistance", lower_is_better=lower, threshold=0.45)
        assert (result.value("recall"), result.value("precision")) == (recall, 0.5 if lower else 1)
    with pytest.raises(se.SparkEvalError, match="has a score for each class. Leave it out"):
        se.evaluate(df, "binary", scores="pair", lower_is_better=True)


def test_a_binomial_raw_prediction_is_not_taken_for_two_logits(spark, rows):
    df = frame(spark, label=rows["label"], m=(580 - rows["points"]) / 25).selectExpr(
        "*", "array(-m, m) AS raw"
    )
    with pytest.raises(se.SparkEvalError, match="a number and its negative.*logit as one number"):
        se.evaluate(df, "binary", scores="raw", logits=True)
    result = se.evaluate(df, "binary", scores="m", logits=True)
    assert result.value("log_loss") == approx(sk.log_loss(rows["label"], rows["p"]))


def test_no_model_ships_against_a_baseline_whose_threshold_is_unknown(spark, rows):
    table = rows.assign(percent=100 * rows["p"])
    result = se.evaluate(table, "binary", scores=["percent", "p"], baseline="percent", confidence=0.95)
    assert result.value("f1", "percent") is None
    assert not se.select(result, maximize="f1").promote


def test_scores_outside_0_to_1_count_in_rows_that_have_no_label_yet(spark):
    df = frame(spark, label=[1, 0, None], s=[0.9, 0.1, 70.0], day=["2024-06-01"] * 3)
    days = se.evaluate_periods(df, "binary", scores="s", time="day", metrics=["selection_rate"])
    assert days.between().value("selection_rate") is None


def test_a_count_under_sampling_weights_says_that_it_counts_rows_or_is_weighted(spark, rows):
    alarms, name = ((rows["p"] >= 0.5) & (rows["label"] == 0)).sum(), "false_positives_per_day"
    metrics = [name, se.Metric("all_alarms", like=name, weight="w")]
    result = se.evaluate(rows, "binary", scores="p", weight="w", days=2, metrics=metrics, confidence=0.95)
    assert (result.value(name), result.value("all_alarms")) == (alarms / 2, 5 * alarms / 2)
    assert result.row(name)["note"] == "counts rows, and not their w"
    assert result.interval("all_alarms")[0] < 5 * alarms / 2 < result.interval("all_alarms")[1]
    by_metric = se.evaluate(rows, "binary", scores="p", weight={name: "w"}, days=2)
    assert by_metric.value(name) == 5 * alarms / 2
