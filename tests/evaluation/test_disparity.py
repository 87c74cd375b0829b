"""Gaps and ratios between groups."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from scipy import stats
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.intervals.bounds import IntervalMethod, widened
from spark_eval.intervals.spreads import Intervals, spread
from spark_eval.metrics.registry import find_metric
from tests.decisions.built import evaluation, value

PEERS = {
    "selection_rate": fair.selection_rate,
    "false_positive_rate": fair.false_positive_rate,
    "false_negative_rate": fair.false_negative_rate,
    "precision": sk.precision_score,
}


def of_groups(rates, rows=None, **settings):
    """Without intervals, unless a rate is (value, lower, upper)."""
    values = [value("m", "error", 0.5)]
    for name, rate in rates.items():
        number, *ends = rate if isinstance(rate, tuple) else (rate, None, None)
        values.append(
            value("m", "error", number, where={"g": name}, interval=ends, rows=(rows or {}).get(name, 1000))
        )
    return evaluation(values, **settings)


def wilson(hits, rows):
    return (hits / rows, *stats.binomtest(hits, rows).proportion_ci(method="wilson"))


@pytest.mark.parametrize("weight", [None, "w"])
def test_gap_ratio_and_groups_are_fairlearns(spark, weight):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"label": rng.integers(0, 2, 600), "w": rng.lognormal(size=600)})
    rows = rows.assign(sex=rng.choice(["f", "m"], 600), race=rng.choice(["a", "b", "c"], 600))
    rows["prediction"] = (rng.random(600) < 0.2 + 0.4 * rows["label"] + 0.2 * (rows["sex"] == "m")).astype(
        int
    )
    result = se.evaluate(rows, "binary", metrics=list(PEERS), weight=weight, slices=["race", ["sex", "race"]])
    for metric, peer in PEERS.items():
        for by in (["race"], ["sex", "race"]):
            theirs = fair.MetricFrame(
                metrics=peer,
                y_true=rows["label"],
                y_pred=rows["prediction"],
                sensitive_features=rows[by],
                sample_params={"sample_weight": rows[weight]} if weight else None,
            )
            ours = result.disparity(metric, by)
            assert (ours.gap, ours.ratio) == pytest.approx((theirs.difference(), theirs.ratio()))
            assert [row.value for row in ours.table.collect()] == pytest.approx(list(theirs.by_group))


def test_with_a_reference_only_its_pairs_count():
    found = of_groups({"a": 0.2, "b": 0.4, "c": 0.5}).disparity("error", "g", reference="b")
    assert (found.gap, found.ratio) == pytest.approx((0.2, 0.5))
    assert list(found.to_pandas()["ratio"]) == pytest.approx([0.5, 1, 1.25])


def test_two_groups_have_newcombes_interval():
    # The first example of Newcombe (1998), for his method 10.
    found = of_groups({"a": wilson(56, 70), "b": wilson(48, 80)}, confidence=0.95).disparity("error", "g")
    assert found.gap_interval == pytest.approx((0.0524, 0.3339), abs=5e-5)


@pytest.mark.parametrize("groups", [10, 300])
def test_equal_groups_show_a_ratio_far_from_one_which_the_interval_still_holds(groups):
    hits = np.random.default_rng(0).binomial(200, 0.1, (300, groups))
    table = np.array([wilson(count, 200) for count in range(60)])
    own, level = Intervals(*np.moveaxis(table[hits], -1, 0)), IntervalMethod(0.95, find_metric("error"))
    ratio, gap = (spread(kind, own, np.full(groups, 200), level) for kind in ("ratio", "gap"))
    assert (ratio.value < 0.8).mean() > 0.95
    assert (ratio.upper == 1).mean() > 0.93
    assert (gap.lower == 0).mean() > 0.93


def test_widened_shares_are_close_to_clopper_and_pearsons_and_never_narrower():
    share, *bounds = wilson(4, 50)
    found = widened(np.array(share), bounds, 50_000, 100, IntervalMethod(0.95, find_metric("recall")))
    exact = stats.binomtest(4, 50).proportion_ci(1 - 0.05 / 100)
    assert found[0] <= exact.low < exact.high <= found[1]
    assert found == pytest.approx(exact, abs=0.015)


def test_a_group_too_small_or_undefined_is_listed_and_left_out():
    result = of_groups({"a": 0.2, "b": 0.3, "tiny": 0.9, "void": None}, rows={"tiny": 4})
    found = result.disparity("error", "g", min_support=30)
    assert list(found.to_pandas()["status"]) == ["compared", "compared", "too_small", "undefined"]
    assert (found.gap, found.gap_interval) == (pytest.approx(0.1), (None, None))
    assert found.notes == [
        "1 group is left out as too small to judge (below min_support 30): g=tiny.",
        "1 group is left out since error is undefined there: g=void.",
    ]
    assert result.disparity("error", "g", min_support=30, reference="tiny").gap is None
    assert result.disparity("error", "g", min_support=2000).notes[0].startswith("Fewer than two groups")


def test_zeros_and_negative_values():
    assert of_groups({"a": 0.0, "b": 0.0}).disparity("error", "g").ratio is None
    assert of_groups({"a": -0.1, "b": 0.2}).disparity("error", "g").ratio is None
    found = of_groups({"a": wilson(0, 50), "b": wilson(20, 50)}, confidence=0.95).disparity("error", "g")
    assert (found.ratio, found.ratio_interval[0]) == (0, 0)
    assert 0.15 < found.ratio_interval[1] < 0.25  # about 0.071 over 0.4


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"by": "sex"}, "not sliced by 'sex'"),
        ({"by": []}, "by must name"),
        ({"by": "g", "reference": "z"}, "no slice 'g=z'"),
        ({"by": "g", "reference": {"sex": "a"}}, "must name one group"),
        ({"by": "g", "min_support": -1}, "at least 0"),
    ],
)
def test_what_is_not_there_is_refused(keywords, message):
    with pytest.raises(se.SparkEvalError, match=message):
        of_groups({"a": 0.2, "b": 0.3}).disparity("error", **keywords)
