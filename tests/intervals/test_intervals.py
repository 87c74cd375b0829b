from importlib import resources

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.intervals.bounds import wilson_interval
from spark_eval.intervals.jackknife import holm, standard_error
from spark_eval.statistics.arrays import sum_of_others
from tests.support import frame

pytestmark = pytest.mark.arithmetic

EVERY_BUCKET = np.ones(64, dtype=bool)


@pytest.fixture(scope="module")
def flights():
    rows = pd.read_parquet(resources.files("spark_eval") / "data" / "flights.parquet")
    return rows[rows["split"] == "dev"].iloc[::3][
        ["id", "late", "arr_delay", "origin", "p_schedule", "p_logistic", "p_boosted"]
    ]


@pytest.fixture(scope="module")
def result(spark, flights):
    models = {name: f"p_{name}" for name in ("schedule", "logistic", "boosted")}
    keywords = {"key": "id", "confidence": 0.95, "baseline": "schedule", "slices": ["origin"]}
    return se.evaluate(flights, "binary", "late", scores=models, metrics=[*BY_ROWS, "ks"], **keywords)


def cells(y, s):
    return np.bincount(2 * y.astype(int) + (s >= 0.5), minlength=4)  # tn, fp, fn, tp


BY_ROWS = {
    "accuracy": lambda y, s: ((s >= 0.5) == y).mean(),
    "precision": lambda y, s: y[s >= 0.5].mean(),
    "recall": lambda y, s: (s[y == 1] >= 0.5).mean(),
    "f1": lambda y, s: 2 * cells(y, s)[3] / (y.sum() + (s >= 0.5).sum()),
    "false_positives": lambda y, s: float(cells(y, s)[1]),
    "mcc": lambda y, s: np.corrcoef(y, s >= 0.5)[0, 1],
    "balanced_accuracy": lambda y, s: ((s[y == 1] >= 0.5).mean() + (s[y == 0] < 0.5).mean()) / 2,
    "log_loss": lambda y, s: -np.log(np.where(y, s, 1 - s)).mean(),
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
}


def bootstrap(statistic, *columns):
    data = [column.to_numpy() for column in columns]
    keywords = {"paired": True, "vectorized": False, "n_resamples": 400, "method": "percentile"}
    return stats.bootstrap(
        data, statistic, random_state=np.random.default_rng(0), **keywords
    ).confidence_interval


def assert_close(found, expected):
    assert found == approx(tuple(expected), abs=(expected.high - expected.low) / 4)


@pytest.mark.parametrize("metric", BY_ROWS)
def test_agrees_with_a_bootstrap_on_flights(result, flights, metric):
    assert_close(
        result.interval(metric, "boosted"), bootstrap(BY_ROWS[metric], flights["late"], flights["p_boosted"])
    )


@pytest.mark.parametrize(
    ("metric", "other"), [("f1", "schedule"), ("recall", "logistic"), ("roc_auc", "logistic")]
)
def test_any_two_models_are_compared_as_a_paired_bootstrap_would(result, flights, metric, other):
    columns = flights["late"], flights["p_boosted"], flights[f"p_{other}"]
    expected = bootstrap(lambda y, a, b: BY_ROWS[metric](y, a) - BY_ROWS[metric](y, b), *columns)
    found, reverse = result.compare(metric, "boosted", other), result.compare(metric, other, "boosted")
    assert_close((found.lower, found.upper), expected)
    assert (found.p_value < 0.05) == (found.lower > 0 or found.upper < 0)
    assert (reverse.lower, reverse.upper, reverse.p_value) == approx(
        (-found.upper, -found.lower, found.p_value)
    )


def test_where_no_interval_is_sound_a_note_says_so(result):
    assert result.interval("ks", "boosted") == (None, None)
    assert "no interval" in result.row("ks", "boosted")["note"]
    assert "no paired test" in result.compare("ks", "boosted", "logistic").note


def test_regression_and_multiclass_agree_with_a_bootstrap(spark, flights):
    rows = flights.assign(y=flights["arr_delay"].clip(upper=120), p=100 * flights["p_boosted"] - 20)
    found = se.evaluate(rows, "regression", "y", predictions="p", key="id", confidence=0.95)
    assert_close(found.interval("mae"), bootstrap(lambda y, p: np.abs(y - p).mean(), rows["y"], rows["p"]))
    assert_close(found.interval("r2"), bootstrap(sk.r2_score, rows["y"], rows["p"]))
    rows = rows.assign(
        y=np.digitize(rows["y"], [0, 30]), p=np.digitize(rows["p"], [0, 30]), few=rows["id"] % 500 == 0
    )
    found = se.evaluate(rows, "multiclass", "y", predictions="p", key="id", confidence=0.95, slices=["few"])
    assert_close(
        found.interval("f1_macro"),
        bootstrap(lambda y, p: sk.f1_score(y, p, average="macro"), rows["y"], rows["p"]),
    )
    assert_close(
        found.interval("recall", class_=2),
        bootstrap(lambda y, p: (p[y == 2] == 2).mean(), rows["y"], rows["p"]),
    )
    assert "a class has too few rows" in found.row("f1_macro", where={"few": True})["note"]


def test_a_key_makes_intervals_independent_of_partitioning(spark, flights, result):
    df = frame(spark, flights[::-1].to_dict("list")).repartition(3)
    again = se.evaluate(df, "binary", "late", scores="p_boosted", key="id", confidence=0.95)
    assert again.interval("log_loss") == approx(result.interval("log_loss", "boosted"), rel=1e-9)
    assert again.notes == []


def test_equal_rows_are_not_taken_for_a_cluster(spark):
    df = spark.range(4000).selectExpr("1 AS label", "int(id % 4 > 0) AS prediction", "id % 20 AS user")
    alone, clustered = (
        se.evaluate(df, "binary", confidence=0.95, cluster=cluster) for cluster in (None, "user")
    )
    assert alone.interval("accuracy") == approx(
        tuple(stats.binomtest(3000, 4000).proportion_ci(method="wilson")), abs=0.004
    )
    assert "partitioning" in alone.notes[0]
    # Five of twenty users are always wrong, and no flagged row is negative.
    assert clustered.interval("accuracy") == approx(
        tuple(stats.binomtest(15, 20).proportion_ci(method="wilson")), abs=0.08
    )
    assert clustered.interval("precision") == approx((15 / (15 + 1.96**2), 1), abs=0.04)
    assert "under 30 clusters" in clustered.row("accuracy")["note"]


def test_a_paired_test_needs_ten_disagreements_that_can_move_the_metric(spark):
    models = {"base": "1", "nine": "int(id >= 9)", "ten": "int(id >= 10)", "on_negatives": "int(id < 500)"}
    df = spark.range(1000).selectExpr(
        "id", "int(id < 500) AS label", *(f"{sql} AS {name}" for name, sql in models.items())
    )
    keywords = {
        "predictions": list(models),
        "metrics": ["accuracy", "recall"],
        "baseline": "base",
        "confidence": 0.95,
    }
    result = se.evaluate(df, "binary", cluster="id", **keywords)
    assert "fewer than 10" in result.compare("accuracy", "nine", "base").note
    assert "fewer than 10" in result.compare("accuracy", "nine", "ten").note
    assert result.compare("accuracy", "ten", "base").upper < 0
    assert result.compare("recall", "on_negatives", "base").p_value is None
    corrected = se.evaluate(df, "binary", cluster="id", correction="holm", **keywords)
    for model, tests_left in (("on_negatives", 2), ("ten", 1)):
        plain = result.compare("accuracy", model, "base").p_value
        assert corrected.compare("accuracy", model, "base").p_value == approx(tests_left * plain, abs=0)


def test_worst_slices_are_those_beyond_their_noise(spark):
    sizes = {"fine": (3000, 300), "bad": (1000, 300), "unlucky": (2, 1)}
    groups = [name for name, (rows, _) in sizes.items() for _ in range(rows)]
    right = [int(i >= wrong) for rows, wrong in sizes.values() for i in range(rows)]
    df = frame(spark, label=[1] * len(right), prediction=right, g=groups)
    (worst,) = se.evaluate(df, "binary", slices=["g"], confidence=0.95).worst_slices("accuracy").collect()
    assert (worst.slice, worst.support, worst.gap) == ("g=bad", 1000, approx(0.3 - 601 / 4002))
    unsure = se.evaluate(df, "binary", slices=["g"]).worst_slices("error").collect()
    assert [(row.slice, "noise" in row.note) for row in unsure] == [("g=unlucky", True), ("g=bad", True)]


def test_the_jackknife_of_a_mean_is_its_standard_error():
    values = np.random.default_rng(0).normal(size=64)
    assert standard_error(sum_of_others(values) / 63, EVERY_BUCKET) == approx(stats.sem(values))


@pytest.mark.parametrize(("hits", "trials"), [(0, 7), (3, 10), (50, 50)])
def test_with_no_spread_to_go_by_the_interval_is_wilsons(hits, trials):
    share = np.array(hits / trials)
    found = wilson_interval(share, np.full(64, share), EVERY_BUCKET, np.array(trials), np.array(np.inf), 0.9)
    assert found == approx(np.array(stats.binomtest(hits, trials).proportion_ci(0.9, method="wilson")))


def test_holm():
    # In order: 0.01 * 3, then 0.03 * 2, then 0.04 * 1, which may not fall below the one before.
    assert holm(np.array([0.04, np.nan, 0.01, 0.03])) == approx(
        np.array([0.06, np.nan, 0.03, 0.06]), nan_ok=True
    )
