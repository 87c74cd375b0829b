import logging

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.error_analysis import sampling
from tests.error_analysis.rows import in_spark, is_planted, is_wrong, trips
from tests.support import own_warnings, spark_jobs

TRIPS = trips()
PLANTED = is_planted(TRIPS)
MODELS = {"task": "binary", "scores": ["old", "new"], "model": "new"}


@pytest.fixture(scope="module")
def df(spark):
    return in_spark(spark, TRIPS)


@pytest.fixture(scope="module")
def found(df):
    return se.find_slices(df, **MODELS, key="id")


def only(found):
    (row,) = found.to_pandas().itertuples()
    assert row.slice == "carrier = B and hour >= 18"
    return row


def test_the_planted_slice_is_found_with_exact_figures(found):
    row, wrong = only(found), is_wrong(TRIPS, "new")
    inside, outside = wrong[PLANTED].mean(), wrong[~PLANTED].mean()
    assert (row.condition, row.rows) == ("`carrier` = 'B' AND `hour` >= 18", PLANTED.sum())
    assert (row.share, row.value, row.rest, row.gap, row.excess) == pytest.approx(
        (PLANTED.mean(), inside, outside, inside - outside, 1 - outside * len(TRIPS) / wrong.sum())
    )
    assert 0 < row.lower < 0.5 < row.upper
    assert row.p_value < 1e-6
    assert found.table.columns[:11] == [
        *("slice", "condition", "rows", "share", "value", "rest"),
        *("gap", "lower", "upper", "p_value", "excess"),
    ]
    assert found.settings.features == ["carrier", "distance", "hour"]
    assert (found.rows, found.notes) == (6_000, [])
    assert 2_800 < found.searched < 3_200


def test_a_finding_can_be_evaluated_and_constrained(df, found):
    result = se.evaluate(df, "binary", scores=["old", "new"], slices=found.slices)
    assert result.value("error", "new", where={"finding_1": True}) == pytest.approx(only(found).value)
    assert se.select(result, minimize="error").winner == "new"
    assert se.select(result, minimize="error", subject_to="error <= 0.3 for each finding_1").winner == "old"


@pytest.mark.parametrize("key", ["id", None])
def test_a_thinned_sample_gives_the_same_findings_under_any_partitioning(df, key, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLED_ROWS", 1_500)
    # Without a key, most rows have twins.
    table = df if key else df.selectExpr("carrier", "hour", "label", "round(old) AS old", "round(new) AS new")
    shuffled = table.select(*table.columns[::-1]).repartition(5, "hour")
    first, second = (se.find_slices(own, **MODELS, key=key) for own in (table.coalesce(1), shuffled))
    assert only(first).rows == PLANTED.sum()
    assert first.searched == second.searched < 1_500
    pd.testing.assert_frame_equal(first.to_pandas(), second.to_pandas(), rtol=1e-9)


@pytest.mark.parametrize(("score", "weighings"), [("new", 1), ("round(new)", 2)])
def test_distinct_rows_need_no_key_and_are_not_numbered(df, monkeypatch, caplog, score, weighings):
    """They differ in their score, or else in `distance`."""
    monkeypatch.setattr(sampling, "MAX_SAMPLED_ROWS", 1_500)
    monkeypatch.setattr(sampling, "_COPY_NUMBER", "raise_error('The rows were numbered')")
    table = df.selectExpr("carrier", "hour", "distance", "label", f"{score} AS new")
    with caplog.at_level(logging.INFO, "spark_eval"):
        first = se.find_slices(table.coalesce(1), "binary", scores="new")
    assert sum("Weighing" in message for message in caplog.messages) == weighings
    assert only(first).rows == PLANTED.sum()
    second = se.find_slices(table.repartition(5, "hour"), "binary", scores="new")
    pd.testing.assert_frame_equal(first.to_pandas(), second.to_pandas(), rtol=1e-9)


def test_against_compares_the_two_models_in_the_slice_in_wide_and_long_input(spark, df):
    wide = se.find_slices(df, "binary", scores=["old", "new"], against="old", key="id")
    row, (new, old) = only(wide), (is_wrong(TRIPS, model)[PLANTED].mean() for model in ("new", "old"))
    assert (row.value, row.baseline_value, row.gap) == pytest.approx((new, old, new - old))
    assert "worse than that of old" in wide.reason

    features = ["id", "carrier", "hour", "distance"]
    long = in_spark(spark, TRIPS.melt(features, ["old", "new"], "name", "score"))
    joined = se.find_slices(
        long,
        "binary",
        scores="score",
        model_column="name",
        against="old",
        key="id",
        truth=df.select("id", "label"),
    )
    pd.testing.assert_frame_equal(joined.to_pandas(), wide.to_pandas(), rtol=1e-9)


SQUARED = se.Metric(
    "closeness", "higher", per_row=lambda y, p: 1 - F.abs(y - p), reads="scores", bounds=(0, 1)
)
COSTS = {0: {1: 3}, 1: {0: "price"}}


@pytest.mark.parametrize(
    ("keywords", "of_rows"),
    [
        ({"metric": "log_loss"}, lambda t: sk.log_loss(t["label"], t["new"], sample_weight=t["w"])),
        (
            {"metric": "accuracy"},
            lambda t: sk.accuracy_score(t["label"], t["new"] >= 0.5, sample_weight=t["w"]),
        ),
        (
            {"metric": SQUARED},
            lambda t: 1 - sk.mean_absolute_error(t["label"], t["new"], sample_weight=t["w"]),
        ),
        (
            {"metric": "expected_cost", "costs": COSTS},
            lambda t: np.average(is_wrong(t, "new") * np.where(t["label"], t["price"], 3), weights=t["w"]),
        ),
        (
            {"task": "regression", "scores": None, "predictions": "new"},
            lambda t: sk.mean_absolute_error(t["label"], t["new"], sample_weight=t["w"]),
        ),
        (
            {"task": "multiclass", "scores": None, "predictions": {"new": "guess"}, "label": "kind"},
            lambda t: 1 - sk.accuracy_score(t["kind"], t["guess"], sample_weight=t["w"]),
        ),
    ],
    ids=["log_loss", "accuracy", "custom", "expected_cost", "mae", "multiclass"],
)
def test_any_mean_over_weighted_rows_of_one_dataset(spark, keywords, of_rows):
    table = TRIPS.assign(w=TRIPS["id"] % 4, price=2 + TRIPS["id"] % 3, part="dev", kind=TRIPS["id"] % 3)
    table["guess"] = (table["kind"] + is_wrong(table, "new")) % 3
    both = pd.concat([table, table.head(500).assign(part="train", new=0.5)])
    shared = {"features": ["carrier", "hour"], "weight": "w", "dataset_column": "part", "dataset": "dev"}
    row = only(se.find_slices(in_spark(spark, both), **MODELS | keywords, **shared, key="id"))
    inside, outside = of_rows(table[PLANTED]), of_rows(table[~PLANTED])
    overall = of_rows(table) if inside > outside else 1 - of_rows(table)
    excess = abs(inside - outside) * np.average(PLANTED, weights=table["w"]) / overall
    assert (row.rows, row.value, row.rest, row.gap, row.excess) == pytest.approx(
        (PLANTED.sum(), inside, outside, abs(inside - outside), excess)
    )


def test_users_who_repeat_are_held_out_whole(spark):
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(200), 30)
    table = pd.DataFrame({"user": user, "age": rng.random(200)[user], "label": 0, "id": np.arange(6_000)})
    df = in_spark(spark, table.assign(prediction=(rng.random(6_000) < rng.beta(0.3, 1, 200)[user]) * 1))
    by_row, by_user = (
        se.find_slices(df, "binary", features="age", key="id", cluster=cluster) for cluster in (None, "user")
    )
    assert len(by_row.to_pandas()) > 0
    assert by_user.to_pandas().empty
    assert by_user.searched % 30 == 0
    assert by_user.reason.startswith("No slice was found in which the error of prediction is worse than")
    assert (by_row.visible_share, by_user.visible_gap) == (0.05, None)
    assert by_user.reason.endswith("even a large fault could be missed.")


def test_default_features_that_cannot_help_are_skipped_and_those_that_restate_are_named(df):
    added = [
        "concat('trip ', id) AS name",
        "1 AS version",
        "repeat(string(id), 300) AS essay",
        "int(new >= 0.5) AS guess",
        "array(hour) AS list",
        "(label - 0.5) * distance AS minutes_late",
        "ln(new / (1 - new)) AS logit",
        "IF((new >= 0.5) = (label = 1), 'right', 'wrong') AS outcome",
    ]
    table = df.selectExpr("*", *added, "id AS number").withColumn("old", F.lit(None).cast("double"))
    with pytest.warns(se.SparkEvalWarning) as caught:
        found = se.find_slices(table, "binary", scores="new", key="id")
    assert own_warnings(caught) == found.warnings
    assert [note.split(". ")[0] for note in found.notes] == [
        "The default features include 'minutes_late', which may only restate the label",
        "The default features include 'guess', 'logit', which may only restate the score",
        "The default features include 'outcome', which may only restate the loss",
        "Skipped as constant in the rows that were searched: 'old', 'version'.",
        "Skipped as id-like, since values seldom repeat: 'essay', 'name', 'number'.",
    ]


def test_the_predicted_class_beside_a_vector_of_scores_is_named(df):
    table = df.selectExpr("id % 3 AS label", "array(old, new, 0.5D) AS scores", "hour")
    table = table.selectExpr("*", "array_position(scores, array_max(scores)) - 1 AS prediction")
    with pytest.warns(se.SparkEvalWarning, match="'prediction', which may only restate the prediction"):
        se.find_slices(table, "multiclass", scores="scores", depth=1)


def test_a_perfect_model_has_nothing_to_find(df):
    found = se.find_slices(df.withColumn("prediction", F.col("label")), "binary", features="hour", key="id")
    assert (found.table.count(), found.candidates, found.visible_gap) == (0, 0, None)
    with pytest.raises(se.SparkEvalError, match="no finding to plot"):
        found.plot()


def test_the_number_of_spark_jobs_does_not_grow_with_the_search(spark, df):
    counts = []
    for keywords in ({"features": "carrier", "depth": 1}, {"depth": 4}):
        with spark_jobs(spark) as jobs:
            se.find_slices(df, **MODELS, key="id", **keywords)
        counts.append(len(jobs))
    assert 0 < counts[0] == counts[1] <= 10


def test_a_key_that_changes_between_the_passes_is_refused(df):
    changing = df.withColumn("id", F.expr("concat(id, '-', unix_micros(current_timestamp()))"))
    with pytest.raises(se.SparkEvalError, match="different rows when it was read again"):
        se.find_slices(changing, **MODELS, key="id")


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (None, {"metric": "f1"}, "f1 is no mean over rows.*'error'.*'log_loss'"),
        (None, {"metric": "roc_auc"}, "roc_auc is no mean over rows"),
        (None, {"metric": "selection_rate"}, "not simply better high or low"),
        (None, {"metric": ["error"]}, "metric must be one name"),
        (None, {"features": ["huor"]}, "'huor' .features. is not in the table. Did you mean 'hour'"),
        (None, {"features": []}, "no feature to search"),
        (lambda df: df.select("label", "old", "new", "id"), {}, "No feature can be cut. Skipped as id-like"),
        (None, {"weight": {"eror": "hour"}}, "There is no metric 'eror'"),
        (None, {"depth": 6}, "depth must be at most 5"),
        (None, {"top": 0}, "top must be at least 1"),
        (None, {"confidence": 95}, "confidence must be between 0 and 1"),
        (None, {"dataset": "dev"}, "dataset needs dataset_column"),
        (None, {"model": None}, "Say which model with model="),
        (None, {"against": "new"}, "against names the model itself"),
        (None, {"dataset_column": "carrier"}, "Say which dataset"),
        (None, {"key": "hour"}, "repeats in the table"),
        (None, {"min_support": 4_000}, "too few rows, 6,000, for a slice of min_support=4,000"),
        (None, {"cluster": "hour"}, r"too few clusters of \['hour'\]"),
        (
            None,
            {"metric": "mape", "task": "regression", "scores": None, "predictions": "new"},
            "label is zero",
        ),
        (lambda df: df.where("id < 150"), {}, "too few rows to search and then test: 150"),
        (lambda df: df.withColumn("v", F.array("hour")), {"features": "v"}, "'v' .features. has type array"),
        (
            lambda df: df.selectExpr("*", *(f"id AS x{i}" for i in range(500))),
            {},
            "504 features; the limit is",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(df, change, keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.find_slices(change(df) if change else df, **MODELS | keywords)


def test_default_features_leave_out_what_identifies_people(spark):
    """One person's rows hold all the errors."""
    df = spark.range(4_000).selectExpr(
        "id", "1 AS label", "int(id % 10 > 0) AS prediction", "id % 3 AS user_age"
    )
    df = df.selectExpr("*", "concat('p', id % 10, '@example.com') AS contact", "id % 10 AS customerId")
    found = se.find_slices(df, "binary", key="id")
    assert (len(found.to_pandas()), found.settings.features) == (0, ["user_age"])
    assert "may identify people: 'contact', 'customerId'" in found.notes[0]
    named = se.find_slices(df, "binary", key="id", features=["contact"])
    assert list(named.to_pandas()["slice"]) == ["contact = p0@example.com"]
