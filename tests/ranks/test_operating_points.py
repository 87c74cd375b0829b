"""Metrics at a cut, the gains table, weights of one metric, and costs from a column."""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.ranks import score_ranges
from tests.evaluation import oracle
from tests.support import frame, spark_jobs

pytestmark = pytest.mark.arithmetic

EDGES = ["precision_top_1", "recall_top_1.0", "recall_at_fpr_0", "recall_at_fpr_1", "recall_at_precision_1"]
EDGES += ["precision_at_recall_1", "precision_top_150"]


def scored(seed, size=400):
    rng = np.random.default_rng(seed)
    y = (rng.random(size) < 0.3).astype(int)
    smooth = rng.normal(1.5 * y, 1)
    return pd.DataFrame(
        {"id": range(size), "label": y, "smooth": smooth, "tied": np.where(smooth < 0, 0, smooth.round(1))}
        | {"w": rng.lognormal(size=size) * (rng.random(size) > 0.1), "amount": rng.lognormal(3, 1, size)}
        | {"g": rng.choice(list("abc"), size, p=[0.7, 0.28, 0.02])}
    )


@pytest.fixture
def many_ranges(monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 40)


@pytest.mark.parametrize(("seed", "weight", "confidence"), [(0, None, None), (1, "w", 0.9)])
def test_cuts_equal_brute_force_over_many_ranges(spark, many_ranges, seed, weight, confidence):
    rows, names = scored(seed), [*oracle.AT_CUTS, *EDGES]
    own = [se.Metric(f"money {name}", like=name, weight="amount") for name in oracle.AT_CUTS]
    result = se.evaluate(
        spark.createDataFrame(rows).repartition(3),
        "binary",
        scores=["smooth", "tied"],
        metrics=[*names, *own, "partial_auc_0.2"],
        weight=weight,
        slices=["g"],
        confidence=confidence,
    )

    def expected(model, group):
        y, score = group["label"].to_numpy(), group[model].to_numpy()
        w = group[weight].to_numpy() if weight else np.ones(len(y))
        found = {name: oracle.at_cut(name, y, score, w) for name in names}
        found |= {one.name: oracle.at_cut(one.like, y, score, w, group["amount"].to_numpy()) for one in own}
        has_both = len(set(y[w > 0])) == 2
        return found | {
            "partial_auc_0.2": sk.roc_auc_score(y, score, max_fpr=0.2, sample_weight=w) if has_both else None
        }

    oracle.assert_matches(result, rows, expected)
    assert "fewer than 150 rows" in result.row("precision_top_150", "tied", where={"g": "c"})["note"]
    assert result.settings.weights["money recall_top_7"] == ("w * amount" if weight else "amount")


def test_intervals_at_a_cut_do_not_depend_on_the_ranges_and_match_the_bootstrap(spark, monkeypatch):
    rows, names = scored(2, 3000), ["precision_top_0.2", "recall_at_fpr_0.1", "precision_at_recall_0.6"]
    keywords = {"scores": "smooth", "metrics": names, "key": "id", "confidence": 0.95}
    whole = se.evaluate(rows, "binary", **keywords)
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 300)
    in_ranges = se.evaluate(rows, "binary", **keywords)

    def by_sklearn(sample):
        y, score = sample["label"].to_numpy(), sample["smooth"].to_numpy()
        (fpr, tpr, _), (precision, recall, _) = sk.roc_curve(y, score), sk.precision_recall_curve(y, score)
        return y[np.argsort(-score)[:600]].mean(), tpr[fpr <= 0.1].max(), precision[recall >= 0.6].max()

    spreads = np.std(
        [by_sklearn(rows.sample(frac=1, replace=True, random_state=i)) for i in range(200)], axis=0
    )
    for name, spread in zip(names, spreads, strict=True):
        assert in_ranges.interval(name) == pytest.approx(whole.interval(name), abs=0.3 * spread)
        assert np.ptp(whole.interval(name)) == pytest.approx(2 * 1.96 * spread, rel=0.3)


def test_an_interval_spans_a_tie_that_may_be_in_or_out_by_chance(spark):
    # The top two grades hold 5% of the negatives, give or take, and 30% and 60% of the positives.
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"trial": np.repeat(range(60), 1500), "label": rng.random(90_000) < 0.1})
    grades = [rng.choice([3, 2, 1], 90_000, p=shares) for shares in ([0.3, 0.3, 0.4], [0.01, 0.0395, 0.9505])]
    rows["grade"] = np.where(rows["label"], *grades)
    result = se.evaluate(
        frame(spark, rows.to_dict("list")),
        "binary",
        scores="grade",
        metrics=["recall_at_fpr_0.05"],
        slices=["trial"],
        confidence=0.95,
    )
    trials = result.frames["metrics"][1:]
    assert (trials["value"] < 0.45).sum() > 15
    assert ((trials["lower"] <= 0.6) & (trials["upper"] >= 0.6)).sum() >= 54


def test_two_flawless_top_tens_are_not_surely_equal(spark):
    rows = scored(0).assign(
        a=lambda rows: rows["smooth"] + 3 * rows["label"], b=lambda rows: rows["tied"] + 3 * rows["label"]
    )
    names = ["precision_top_10", "lift_top_10"]
    result = se.evaluate(
        rows, "binary", scores=["a", "b"], metrics=names, baseline="a", confidence=0.95, key="id"
    )
    for name in names:
        found = result.compare(name, "b", "a")
        assert (found.difference, found.lower) == (pytest.approx(0), None)


def test_an_amount_that_only_positives_have_leaves_the_false_positive_rate_defined(spark):
    df = frame(spark, label=[1, 0, 1, 0], score=[0.9, 0.8, 0.7, 0.1], loss=[1.0, 0.0, 3.0, 0.0])
    money = se.Metric("money", like="recall_at_fpr_0.1", weight="loss")
    assert se.evaluate(df, "binary", scores="score", metrics=[money]).value("money") == 1 / 4


def test_cuts_and_gains_add_no_spark_job_to_an_auc(spark):
    df, counts = spark.createDataFrame(scored(0)), []
    for metrics in (["roc_auc"], ["roc_auc", "gini", "partial_auc_0.1", *oracle.AT_CUTS]):
        with spark_jobs(spark) as jobs:
            se.evaluate(df, "binary", scores="tied", metrics=metrics, slices=["g"], confidence=0.9).gains()
        counts.append(len(jobs))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("weight", [None, "w"])
def test_gains_count_a_row_or_a_tie_across_two_bins_pro_rata(spark, many_ranges, weight):
    rows = scored(3, 203)
    result = se.evaluate(
        rows, "binary", scores="tied", metrics=["f1"], weight=weight, slices=["g"], curves="slices"
    )
    for where, bins in [(None, 10), (None, 7), (None, 100), ({"g": "b"}, 4)]:
        own = rows if where is None else rows[rows["g"] == "b"]
        y, score, w = (
            own["label"],
            own["tied"].to_numpy(),
            (own[weight] if weight else 0 * own["w"] + 1).to_numpy(),
        )
        tops = [oracle.share_in_top(score, w, w.sum() * end / bins) for end in range(1, bins + 1)]
        caught = np.array([(top * w * y).sum() for top in tops])
        positives, size = np.diff(caught, prepend=0), w.sum() / bins
        found = result.gains(bins=bins, where=where)
        assert list(found["bin"]) == list(range(1, bins + 1))
        assert list(found["lowest_score"]) == [score[top * w > 1e-9].min() for top in tops]
        expected = [
            [size] * bins,
            positives,
            positives / size,
            caught / caught[-1],
            positives * bins / caught[-1],
        ]
        columns = ["rows", "positives", "precision", "cumulative_recall", "lift"]
        np.testing.assert_allclose(found[columns].T, expected, atol=1e-9)
    with pytest.raises(se.SparkEvalError, match="from 1 to 20, or 25, 50 or 100, not 30"):
        result.gains(bins=30)


def test_gains_need_a_sort(spark):
    with pytest.raises(se.SparkEvalError, match="curves=True, or a metric such as roc_auc"):
        se.evaluate(scored(0), "binary", scores="tied", threshold=1, metrics=["f1"]).gains()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("precision_top_1.5", "above 0 and at most 1"),
        ("recall_top_0.0", "above 0 and at most 1"),
        ("lift_top_0", "at least one row"),
        ("lift_top_-3", "at least one row"),
        ("recall_at_fpr_5", "from 0 to 1"),
        ("recall_at_precision_90", "at most 1"),
        ("partial_auc_0", "above 0"),
    ],
)
def test_a_share_out_of_range_is_refused(spark, name, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.evaluate(scored(0), "binary", scores="tied", metrics=[name])


def test_a_weight_for_one_metric_leaves_the_cut_and_is_named(spark):
    df = frame(spark, label=[1, 0, 1, 1], score=[0.9, 0.8, 0.7, 0.1], amount=[1.0, 50.0, 3.0, 6.0])
    money = se.Metric("money", like="true_positives", weight="amount")
    keywords = {"scores": "score", "metrics": ["recall_top_3", "precision", money]}
    result = se.evaluate(df, "binary", weight={"recall_top_3": "amount"}, **keywords)
    assert [result.value(name) for name in ("recall_top_3", "precision", "money")] == [4 / 10, 2 / 3, 4]
    for table in ("metrics", "comparison"):
        assert list(result.frames[table]["note"]) == ["weighted by amount", None, "weighted by amount"]
    # As repeated rows, the amounts fill the top 3 with one positive and two copies of the negative.
    assert se.evaluate(df, "binary", weight="amount", **keywords).value("recall_top_3") == 1 / 10
    with pytest.raises(se.SparkEvalError, match="has a weight of its own"):
        se.evaluate(df, "binary", weight={"money": "amount"}, **keywords)


def test_per_row_gets_further_columns_and_bounds_keep_an_interval_inside(spark):
    rows = scored(0, 200).assign(label=[1] * 4 + [0] * 196, p=[1, 1, 1] + [0] * 197)
    lost = se.Metric("lost", "lower", per_row=lambda y, p, amount: F.abs(y - p) * amount, columns=["amount"])
    free, bounded = (
        se.Metric(name, "higher", from_counts=lambda tp, fn: tp / (tp + fn), bounds=bounds)
        for name, bounds in (("free", None), ("bounded", (0, 1)))
    )
    result = se.evaluate(
        rows, "binary", predictions="p", metrics=[lost, free, bounded], confidence=0.95, key="id"
    )
    assert result.value("lost") == pytest.approx(rows["amount"][3] / 200)
    assert result.interval("free")[1] > 1
    assert result.interval("bounded") == (result.interval("free")[0], 1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"like": "recall", "direction": "lower"}, "Leave its direction out"),
        ({"like": "recall", "from_counts": len}, "needs one function"),
        ({"like": "pr_auc"}, "Did you mean 'average_precision'"),
        ({"like": "recall", "columns": ["a"]}, "only per_row"),
        ({"like": "recall", "bounds": (1, 0)}, r"as in \(0, 1\) or"),
    ],
)
def test_a_metric_that_contradicts_itself_is_refused(keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.Metric("own", **keywords)


@pytest.mark.parametrize("name", ["gini", "recall_top_5", "mase", "rows", "psi"])
def test_a_metric_of_ones_own_cannot_take_a_built_in_name(name):
    with pytest.raises(se.SparkEvalError, match="name of a built-in metric"):
        se.Metric(name, "lower", from_counts=lambda fp: fp)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_cost_may_be_a_column_and_a_threshold_is_tuned_on_it(spark, many_ranges, weight):
    rows = scored(4)
    # A reward for a negative that is left alone. The other class needs none.
    rows["profit"] = np.where(rows["label"] == 0, -rows["amount"] / 9, np.nan)
    costs, w = {1: {0: "amount", 1: 2}, 0: {0: "profit", 1: 3}}, rows[weight] if weight else None

    def cost(threshold):
        flagged, y = rows["tied"] >= threshold, rows["label"] == 1
        return np.average(
            np.select([y & flagged, y, flagged], [2, rows["amount"], 3], rows["profit"]), weights=w
        )

    tuning = se.tune_threshold(rows, scores="tied", minimize="expected_cost", costs=costs, weight=weight)
    best = min(sorted(set(rows["tied"]), reverse=True), key=cost)
    assert tuning.thresholds == {"tied": best}
    assert tuning.evaluation.value("expected_cost") == pytest.approx(cost(best))
    with pytest.raises(se.SparkEvalError, match=r"'profit' \(costs\) is null"):
        se.evaluate(rows, "binary", scores="tied", threshold=1, costs={1: {0: "profit"}})


def test_a_cost_column_among_many_classes(spark):
    df = frame(spark, label=list("aabc"), prediction=list("bcab"), loss=[10.0, 20.0, 30.0, 40.0])
    result = se.evaluate(df, "multiclass", costs={"a": {"b": "loss"}, "c": {"b": "loss", "a": 7}})
    assert result.value("expected_cost") == (10 + 1 + 1 + 40) / 4


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_deviances_and_logarithms_are_null_outside_their_domain(spark, power):
    rows = pd.DataFrame({"label": [3, 1, 0, 2, -2, 4], "p": [2, 1.5, 1, 2, 1, 0], "g": list("aabbcd")})
    name = f"tweedie_deviance_{power}"
    result = se.evaluate(rows, "regression", predictions="p", metrics=[name, "rmsle"], slices=["g"])

    def expected(_, own):
        y, p, w = own["label"].to_numpy(), own["p"].to_numpy(), np.ones(len(own))
        deviance = oracle.in_domain(sk.mean_tweedie_deviance, y, p, w, power=power)
        return {name: deviance, "rmsle": oracle.in_domain(sk.root_mean_squared_log_error, y, p, w)}

    oracle.assert_matches(result, rows, expected)
    assert "no logarithm" in result.row("rmsle")["note"]
