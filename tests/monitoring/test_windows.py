"""Periods and their windows against `evaluate` on the same rows."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn.metrics import recall_score, roc_auc_score

import spark_eval as se
from spark_eval.ranks import score_ranges
from spark_eval.spark.frames import spark_frame
from tests.monitoring.rows import name_of, timed_rows
from tests.support import spark_jobs

pytestmark = pytest.mark.arithmetic

BY_TASK = {
    "binary": {
        "scores": ["old", "new"],
        "metrics": [
            "default",
            "mcc",
            "roc_auc",
            "average_precision",
            "recall_at_fpr_0.2",
            se.Metric("by_user", like="recall_top_0.3", weight="user"),
        ],
        "weight": "w",
        "key": "id",
    },
    "multiclass": {"scores": ["old", "new"], "metrics": ["default", "roc_auc_macro"], "cluster": "user"},
    "regression": {
        "predictions": ["old", "new"],
        "metrics": ["default", "max_error", "median_absolute_error"],
        "weight": "w",
        "key": "id",
    },
}
BINARY = {"task": "binary", "label": "y", "time": "ts"}


def assert_same_values(found, expected, dataset="all"):
    """Merged values of so few rows are all but exact. Intervals of ranks come from histograms."""
    ours, theirs = (result.frames["metrics"] for result in (found, expected))
    ours = ours[
        (ours["dataset"] == dataset) & (ours["class"].isna() | ours["class"].isin(theirs["class"]))
    ].reset_index(drop=True)
    assert ours[["model", "slice", "metric", "rows", "support"]].equals(
        theirs[["model", "slice", "metric", "rows", "support"]]
    )
    is_merged = ours["note"].fillna("").str.contains("merged").to_numpy()
    bounds = ["lower", "upper"]
    sorts = ours["metric"].str.match("roc_auc|average_precision|recall_at|by_user|median").to_numpy()
    np.testing.assert_allclose(ours["value"][~is_merged], theirs["value"][~is_merged], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(ours["value"][is_merged], theirs["value"][is_merged], atol=2e-4)
    np.testing.assert_allclose(ours[bounds][~sorts], theirs[bounds][~sorts], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(ours[bounds][sorts], theirs[bounds][sorts], atol=0.04)
    return is_merged, sorts


@pytest.mark.parametrize(("task", "seed"), [("binary", 0), ("multiclass", 2), ("regression", 1)])
def test_any_order_of_writes_with_repeats_and_corrections_gives_evaluates_result(spark, tmp_path, task, seed):
    rng, rows = np.random.default_rng(seed), timed_rows(task, seed)
    keywords = {
        "task": task,
        "label": "y",
        "slices": ["g"],
        "confidence": 0.9,
        "baseline": "old",
        **BY_TASK[task],
    }
    cut = int(rng.integers(2, 4))
    wrong = rows[rows["day"].isin([1, 4])].assign(y=lambda own: rng.permutation(own["y"]))[::2]
    # An id keeps its bucket whatever its width.
    early, late = rows[rows["day"] < cut].astype({"id": "int32", "user": "int16"}), rows[rows["day"] >= cut]
    mistaken, *parts = (se.evaluate_periods(own, time="ts", **keywords) for own in (wrong, early, late))
    right = [replace(part, states=(state,)) for part in parts for state in part.states]
    for periods in [mistaken, *(right[at] for at in rng.permutation([0, 1, 2, 3, 4, 2]))]:
        se.write_periods(tmp_path, periods)
    past = se.read_periods(spark, tmp_path)

    assert list(past.to_pandas()["rows"]) == list(rows.groupby("day").size())
    for first, after in [(0, 5), (int(rng.integers(0, 2)), int(rng.integers(3, 5))), (4, 5)]:
        days = {"days": after - first} if task == "binary" else {}
        expected = se.evaluate(rows[rows["day"].between(first, after - 1)], **keywords, **days)
        found = past.between(name_of(first), name_of(after))
        is_merged, sorts = assert_same_values(found, expected)
        assert is_merged.any() == (after - first > 1)
        pd.testing.assert_frame_equal(found.frames["confusion"], expected.frames["confusion"])
        tests = [
            result.frames["comparison"][["difference", "lower", "p_value"]][~sorts]
            for result in (found, expected)
        ]
        np.testing.assert_allclose(*tests, rtol=1e-5, atol=1e-9)
    assert_same_values(past.evaluation, expected, name_of(4))
    assert_same_values(past.rolling(2).evaluation, past.between(name_of(2), name_of(4)), name_of(3))
    # 1 June 2024 was a Saturday.
    assert_same_values(past.every("week").evaluation, past.between(name_of(2)), "2024-06-03")


@pytest.fixture(scope="module")
def rows():
    return timed_rows("binary", 5)


@pytest.fixture(scope="module")
def changing(spark, rows):
    """Days 0 and 1 have one model and few metrics. Days 2 and 4 have more of everything, and 3 is missing."""
    npv = se.Metric("npv", "higher", from_counts=lambda tn, fn: tn / (tn + fn))
    gap = se.Metric("gap", "lower", per_row=lambda label, score: F.abs(label - score), reads="scores")
    shared = {**BINARY, "key": "id", "confidence": 0.95}
    early = se.evaluate_periods(rows[rows["day"] < 2], scores="old", metrics=["default", npv, gap], **shared)
    late = se.evaluate_periods(
        rows[rows["day"].isin([2, 4])],
        scores=["old", "new"],
        metrics=["default", "roc_auc", npv, gap],
        slices=["g"],
        baseline="old",
        curves=True,
        **shared,
    )
    return replace(late, states=(*early.states, *late.states))


def test_what_only_some_periods_have_is_said_and_never_passes_for_the_whole(changing, rows):
    with pytest.warns(se.SparkEvalWarning) as caught:
        window = changing.between()
    assert [str(warning.message).partition(". ")[0] for warning in caught] == [
        "No period is stored for 2024-06-04, so those rows are not counted.",
        "roc_auc was not stored for 2024-06-01 to 2024-06-02",
        "The slices by g were not stored for 2024-06-01 to 2024-06-02, so a window that "
        "holds one of those periods has none.",
        "Model 'new' is not in 2024-06-01 to 2024-06-02, so its values rest on fewer periods",
    ]
    auc = window.row("roc_auc", "old")
    assert (pd.isna(auc["value"]), auc["note"]) == (True, "not stored for 2024-06-01 to 2024-06-02")
    assert set(window.frames["metrics"]["slice"]) == {"overall"}
    for model, own, days in (("old", rows[rows["day"] != 3], 4), ("new", rows[rows["day"].isin([2, 4])], 2)):
        flagged = own[model] >= 0.5
        assert window.value("recall", model) == pytest.approx(recall_score(own["y"], flagged))
        assert window.value("false_positives_per_day", model) == (flagged & (own["y"] == 0)).sum() / days
    assert window.row("recall", "new")["note"] == "the model is not in 2024-06-01 to 2024-06-02"
    paired = window.compare("recall", "new", "old")
    assert (paired.p_value, paired.note) == (None, "no paired test: the models are not in the same periods")
    with pytest.warns(se.SparkEvalWarning, match="measured on different rows"):
        se.select(window, maximize="recall")


def test_each_period_keeps_what_it_has_and_a_window_is_an_ordinary_evaluation(changing, rows):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", se.SparkEvalWarning)
        each, window = changing.evaluation, changing.between("2024-06-03")
    last = rows[rows["day"] == 4]
    assert each.value("roc_auc", "new", "2024-06-05") == pytest.approx(roc_auc_score(last["y"], last["new"]))
    assert each.compare("roc_auc", "new", "old", "2024-06-05").p_value is not None
    assert each.value("roc_auc", "old", "2024-06-01") is None
    choice = se.select(window, maximize="roc_auc", subject_to="recall > 0.5 for each g", confident=True)
    assert (choice.winner, window.gains("new")["positives"].sum()) == (
        "new",
        pytest.approx(rows[rows["day"].isin([2, 4])]["y"].sum()),
    )
    assert "Ship new" in se.report(window, choice)


@pytest.mark.filterwarnings("ignore::spark_eval.SparkEvalWarning")
def test_a_function_of_the_counts_is_given_again_and_one_of_the_rows_need_not_be(
    spark, changing, rows, tmp_path
):
    se.write_periods(tmp_path, replace(changing, states=changing.states[:2]))
    own = rows[rows["day"] < 2]
    without = se.read_periods(spark, tmp_path).between()
    assert without.value("gap") == pytest.approx((own["y"] - own["old"]).abs().mean())
    assert (without.value("npv"), "read_periods in metrics=" in without.row("npv")["note"]) == (None, True)
    given = se.read_periods(spark, tmp_path, metrics=changing.functions).between()
    assert given.value("npv") == pytest.approx(1 - own["y"][own["old"] < 0.5].mean())


def test_long_input_with_a_model_that_comes_later(spark, rows):
    long = rows.melt(["id", "ts", "day", "y"], ["old", "new"], "model", "p").query(
        "model == 'old' or day > 2"
    )
    keywords = {
        "task": "binary",
        "label": "y",
        "scores": "p",
        "model_column": "model",
        "metrics": ["f1", "roc_auc"],
    }
    days = se.evaluate_periods(long, time="ts", drift="p", **keywords)
    with pytest.warns(se.SparkEvalWarning, match="Model 'new' is not in 2024-06-01 to 2024-06-03"):
        assert_same_values(days.between(), se.evaluate(long, **keywords))
    assert list(days.to_pandas()["rows"]) == list(rows.groupby("day").size())
    drift = days.drift(("2024-06-04", "2024-06-05"), model="new").collect()
    assert [row.psi is None for row in drift] == [True, True, True, False, False]
    assert drift[3].psi == 0
    with pytest.raises(se.SparkEvalError, match="Say which model"):
        se.monitor(days, "f1 > 0.5")


def test_knots_are_whole_when_scores_are_sorted_in_many_ranges(spark, monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 3_000)
    df = (
        spark.range(24_000, numPartitions=2)
        .selectExpr(
            "id", "date_add('2024-06-01', int(id % 3)) AS ts", "int(id % 5 < 2) AS y", "1 + id % 7 / 3 AS w"
        )
        .selectExpr("*", "greatest(abs(hash(id)) / 3e9 + y * 0.25, 0.3) AS p")
    )
    days, own = (
        se.evaluate_periods(df, scores="p", metrics="roc_auc", weight="w", drift="p", **BINARY),
        df.toPandas(),
    )
    assert days.between().value("roc_auc") == pytest.approx(
        roc_auc_score(own["y"], own["p"], sample_weight=own["w"]), abs=2e-5
    )
    kept = days.states[0].distributions[None, "p"]
    assert (kept.total, kept.rows[0], kept.unlisted) == (
        8_000,
        (own["p"][own["id"] % 3 == 0] == 0.3).sum(),
        0,
    )


def test_periods_take_the_jobs_of_one_evaluate_and_a_window_takes_none(spark, rows):
    df = spark_frame(rows)
    keywords = {
        "task": "binary",
        "label": "y",
        "scores": "old",
        "key": "id",
        "metrics": ["f1", "roc_auc"],
        "confidence": 0.9,
    }
    with spark_jobs(spark) as plain:
        se.evaluate(df, dataset_column="day", **keywords)
    with spark_jobs(spark) as by_period:
        days = se.evaluate_periods(df, time="ts", time_zone="UTC", **keywords)
    with spark_jobs(spark) as windows:
        assert days.rolling(3).evaluation.settings.datasets == ["2024-06-03", "2024-06-04", "2024-06-05"]
        assert se.monitor(days, "roc_auc > 0.5").ok
    assert (len(by_period), windows) == (len(plain), [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda past: past.between("2024-07-01", "2024-07-05"),
            "holds no period. The periods are 2024-06-01 to 2024-06-03, 2024-06-05",
        ),
        (lambda past: past.between("2024-06-01 12:00"), "inside the day"),
        (lambda past: past.every("hour"), "days, which do not add up to hours"),
        (lambda past: past.rolling(6), "too few days"),
        (lambda past: past.drift(("2024-06-01", "2024-06-02")), "Evaluate them with drift="),
    ],
)
def test_a_window_that_cannot_be_is_refused(changing, call, message):
    with pytest.raises(se.SparkEvalError, match=message):
        call(changing)
