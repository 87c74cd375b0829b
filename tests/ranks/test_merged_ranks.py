"""Ranks across periods, with no Spark. tests/monitoring/test_windows.py merges what Spark gathered."""

import re

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics as sk

from tests.simulations.alarms import SHAPES, merged_errors, scored_days
from tests.simulations.periods import Day, simulated_periods


def exact(label, score):
    (fpr, tpr, _), (precision, recall, _) = (
        sk.roc_curve(label, score, drop_intermediate=False),
        sk.precision_recall_curve(label, score),
    )
    flagged = fpr * (label == 0).sum() + tpr * label.sum()
    return {
        "roc_auc": sk.roc_auc_score(label, score),
        "gini": 2 * sk.roc_auc_score(label, score) - 1,
        "average_precision": sk.average_precision_score(label, score),
        "ks": ks_2samp(score[label == 1], score[label == 0], method="asymp")[0],
        "partial_auc_0.1": sk.roc_auc_score(label, score, max_fpr=0.1),
        "recall_top_0.1": np.interp(0.1 * len(label), flagged, tpr),
        "recall_at_fpr_0.05": tpr[fpr <= 0.05].max(),
        "precision_at_recall_0.5": precision[recall >= 0.5].max(),
    }


def together(days):
    return Day(np.concatenate([day.label for day in days]), np.concatenate([day.score for day in days]))


def stated_bound(row):
    return float(re.search(r"merged from periods: within ([\d.]+) of exact", row["note"])[1])


@pytest.mark.parametrize("shape", SHAPES)
def test_merged_auc_and_average_precision_are_within_two_ten_thousandths(shape):
    errors = merged_errors(scored_days(np.random.default_rng(1), shape, days=7, rows=12_000, slices=2))
    assert np.max(list(errors.values())) < 0.0002


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shift", [0, 3])
def test_the_exact_value_lies_within_the_bound_in_the_note(shape, shift):
    days = scored_days(np.random.default_rng(2), shape, days=3, rows=20_000, shift=shift)
    whole = together(days)
    expected = exact(whole.label, whole.score)
    window = simulated_periods(days, list(expected), confidence=None).between()
    for metric, value in expected.items():
        row = window.row(metric)
        assert abs(row["value"] - value) <= stated_bound(row) < 0.01, metric


def test_a_period_that_lies_within_one_gap_of_another_is_still_bounded():
    rng = np.random.default_rng(3)
    wide = Day(rng.integers(0, 2, 50_000), rng.random(50_000))
    label = rng.integers(0, 2, 50_000)
    narrow = Day(label, 0.5 + 1e-7 * (rng.random(50_000) + label))
    whole, window = together([wide, narrow]), simulated_periods([wide, narrow], ["roc_auc"], None).between()
    assert (
        abs(window.value("roc_auc") - sk.roc_auc_score(whole.label, whole.score))
        <= stated_bound(window.row("roc_auc"))
        < 0.002
    )


def test_days_of_one_class_each_give_an_auc_together():
    days = [
        Day(np.zeros(3, dtype=int), np.array([0.1, 0.5, 0.6])),
        Day(np.ones(2, dtype=int), np.array([0.5, 0.9])),
    ]
    periods = simulated_periods(days, ["roc_auc"])
    assert periods.evaluation.value("roc_auc", dataset="2024-06-01") is None
    # 0.9 beats all three negatives, and 0.5 beats one and ties one.
    assert periods.between().value("roc_auc") == pytest.approx(4.5 / 6)


def test_a_perfect_ranking_stays_perfect():
    rng = np.random.default_rng(4)
    days = [Day(label, rng.random(20_000) / 2 + label / 2) for label in rng.integers(0, 2, (3, 20_000))]
    window = simulated_periods(days, ["roc_auc", "recall_at_fpr_0", "recall_at_precision_1"], None).between()
    assert list(window.frames["metrics"]["value"]) == pytest.approx([1, 1, 1], abs=1e-12)


def test_one_period_is_exact_and_has_no_note():
    days = scored_days(np.random.default_rng(5), "smooth", days=2, rows=20_000)
    row = simulated_periods(days, ["roc_auc"]).between("2024-06-02").row("roc_auc")
    assert (row["value"], row["note"]) == (
        pytest.approx(sk.roc_auc_score(days[1].label, days[1].score), abs=1e-12),
        None,
    )


def test_merged_intervals_are_as_wide_as_those_of_the_rows_together():
    metrics = ["roc_auc", "average_precision", "precision_top_0.05", "recall_at_fpr_0.05", "partial_auc_0.1"]
    days = scored_days(np.random.default_rng(6), "smooth", days=5, rows=20_000, slices=20)
    whole = Day(
        *(np.concatenate([getattr(day, name) for day in days]) for name in ("label", "score", "slice"))
    )
    widths = [
        (table["upper"] - table["lower"]).groupby(table["metric"]).mean()
        for table in (simulated_periods(own, metrics).between().frames["metrics"] for own in (days, [whole]))
    ]
    assert (widths[0] / widths[1]).to_dict() == dict.fromkeys(metrics, pytest.approx(1, abs=0.1))


def test_a_summary_does_not_grow_with_the_rows():
    small, large = (
        simulated_periods(scored_days(np.random.default_rng(7), "smooth", 1, rows), ["roc_auc"])
        .states[0]
        .statistics.models["m"]
        .summary
        for rows in (40_000, 400_000)
    )
    assert len(large.knots) < min(2_100, 1.1 * len(small.knots))
    assert len(large.bins) < 60
