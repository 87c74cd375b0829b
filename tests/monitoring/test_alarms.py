"""Health cannot go quiet: what stops, or is biased, is an alarm that stands, and a quiet day is none."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import hamming_loss, recall_score

import spark_eval as se
from tests.monitoring.rows import START
from tests.monitoring.test_monitor import day, periods
from tests.simulations.alarms import alarms_in_time, small_days_alarm_rate
from tests.simulations.periods import CALENDAR, Day, simulated_periods

pytestmark = pytest.mark.arithmetic

UNLABELLED = Day(np.full(200, -1), 1.0 * (np.arange(200) < 80))
QUIET = day(0, of=1)


def ok_by_day(days, subject_to, metrics=("recall", "precision", "false_positive_rate"), **keywords):
    past = simulated_periods(days, metrics)
    ends = [CALENDAR.name(state.number + 1) for state in past.states]
    return [se.monitor(past, subject_to, until=until, **keywords).ok for until in ends]


@pytest.mark.parametrize(
    ("later", "constraint"),
    [
        (day(0, 0), "precision >= 0.6"),
        (day(0, 0), "false_positive_rate <= 0.1"),
        (day(0, 0, provisional=True), "precision >= 0.6"),
        (day(80, 0), "precision >= 0.6 for each g"),
        (UNLABELLED, "recall >= 0.6"),
        (Day(np.zeros(400, dtype=int), np.arange(400) % 2.0), "recall >= 0.6"),
        (day(80), "recall >= 0.6 for each g"),
        (day(80), "recall >= 0.6 where g = 1"),
        (day(80), "gap of recall across g <= 0.5"),
        (day(80), "rows >= 50 for each g"),
        (day(80), "labelled_share >= 0.9 for each g"),
    ],
)
def test_what_stops_is_an_alarm_at_once_and_until_it_is_back(later, constraint):
    days = [*[day(80, 80)] * 2, *[later] * 16, day(80, 80)]
    assert ok_by_day(days, constraint) == [True] * 2 + [False] * 16 + [True]


def test_a_stop_is_an_alarm_once_ten_would_have_come():
    """Four of a day's 200 rows are flagged, so ten take 500 rows, however many days those are."""
    days = [*[day(4)] * 5, day(0), *[QUIET] * 5, day(0), day(0)]
    assert ok_by_day(days, "precision >= 0.1") == [True] * 12 + [False]
    assert alarms_in_time(10, 30, "flags") == alarms_in_time(10, 5, "labels") == 1


def test_an_alarm_stands_until_its_own_slice_meets_the_limit():
    # After the alarm: no positives at all in that slice, and then too few rows to be sure.
    no_value = Day(np.array([1] * 20 + [0]), np.array([1.0] * 20 + [0]), np.array([0] * 20 + [1]))
    days = [day(80, 20), *[no_value] * 20, day(2, 1, of=2), day(80, 62)]
    assert ok_by_day(days, "recall >= 0.6 for each g") == [False] * 22 + [True]
    health = se.monitor(periods(*days[:-1]), "recall >= 0.6 for each g")
    assert "in 2024-06-01: recall for g=1 is 0.2" in health.reason
    assert set(health.to_pandas()["period"]) == {"2024-06-01", "2024-06-22"}


@pytest.mark.parametrize("constraint", ["recall >= 0.6 for each g", "rows >= 50 for each g"])
def test_a_retired_slice_may_go_but_is_judged_while_it_has_rows(constraint):
    days = [day(80, 80), day(20, 0, of=20), day(80), day(80)]
    assert ok_by_day(days, constraint, retired=["g = 1"]) == [True, False, True, True]
    assert se.monitor(periods(*days), constraint, retired="g=0").ok is False
    with pytest.raises(se.SparkEvalError, match="retired must name slices"):
        se.monitor(periods(*days), constraint, retired=["1"])


def test_a_slice_that_comes_only_now_and_then_has_not_vanished():
    week = [day(80, 80), *[day(80)] * 3]
    assert ok_by_day(week * 2 + [day(80)] * 4, "recall >= 0.6 for each g")[4:] == [True] * 7 + [False]


def test_labels_that_never_come_or_are_never_read_again_end_in_an_alarm():
    assert ok_by_day([UNLABELLED] * 10, "recall >= 0.6") == [None] * 9 + [False]
    past = periods(day(80), *[day(80, provisional=True)] * 11)
    last = replace(past.states[-1], final_before=CALENDAR.start(past.states[-1].number))
    health = se.monitor(replace(past, states=(*past.states[:-1], last)), "recall >= 0.6")
    assert (health.ok, "evaluate 2024-06-02 to 2024-06-11 again" in health.reason) == (False, True)


def test_a_model_that_never_flags_and_labels_that_are_all_positive_end_in_an_alarm():
    label = np.arange(80) % 2
    assert ok_by_day([Day(label, 0.0 * label)] * 10, "precision >= 0.6") == [None] * 9 + [False]
    days = [Day(label, 1.0 * label), Day(label | 1, 1.0 * label), Day(label, 1.0 * label)]
    for constraint in ("precision >= 0.6", "roc_auc >= 0.8"):
        assert ok_by_day(days, constraint, ["precision", "roc_auc"]) == [True, False, True]


@pytest.mark.filterwarnings("ignore::spark_eval.SparkEvalWarning")
def test_an_old_value_does_not_stand_in_for_one_that_stays_null(spark):
    at = np.arange(12 * 20)
    rows = pd.DataFrame({"ts": START + pd.to_timedelta(at // 20, "D"), "y": at % 2})
    scaled = rows.assign(p=(0.2 + 0.6 * rows["y"]) * np.where(at < 220, 1, 100))
    past = se.evaluate_periods(scaled, "binary", "y", scores="p", time="ts")
    assert [se.monitor(past, "log_loss <= 0.6", until=end).ok for end in ("2024-06-12", None)] == [
        True,
        False,
    ]
    constant = rows.assign(y=1.0 * rows["y"] * (at < 40), p=rows["y"] + 0.1)
    past = se.evaluate_periods(constant, "regression", "y", predictions="p", time="ts", metrics="wape")
    assert [se.monitor(past, "wape <= 0.5", until=end).ok for end in ("2024-06-12", None)] == [True, False]


def test_small_days_with_no_interval_fail_together(spark):
    """Class c has one row a day, which leaves the macro average without an interval."""
    at = np.arange(4 * 40)
    label = np.where(at % 40 == 0, "c", np.where(at % 2, "a", "b"))
    rows = pd.DataFrame({"ts": START + pd.to_timedelta(at // 40, "D"), "y": label})
    rows["p"] = np.where(at < 40, label, "a")
    past = se.evaluate_periods(rows, "multiclass", "y", predictions="p", time="ts", confidence=0.95)
    found = [se.monitor(past, "f1_macro >= 0.8", until=f"2024-06-0{end}").ok for end in (3, 4, 5)]
    assert found == [True, True, False]


def test_ok_is_none_while_any_constraint_cannot_be_judged():
    assert se.monitor(periods(day(80, provisional=True)), ["rows >= 100", "recall >= 0.6"]).ok is None


def test_small_days_of_a_healthy_model_raise_few_alarms():
    assert small_days_alarm_rate(100, 30) <= 0.06


def labelled_at(flagged, others, rows=4000, seed=0):
    """The true recall is 0.73. Flagged rows get a label at one rate, and the others at another."""
    rng = np.random.default_rng(seed)
    label = (rng.random(rows) < 0.3).astype(int)
    score = 1.0 * (rng.random(rows) < np.where(label, 0.73, 0.062))
    return Day(np.where(rng.random(rows) < np.where(score, flagged, others), label, -1), score)


@pytest.mark.parametrize(
    ("rates", "known"),
    [
        ((1, 0), {"precision", "selection_rate", "false_positives"}),
        ((0.9, 0.3), {"precision", "selection_rate"}),
        ((0, 1), {"selection_rate"}),
        ((0.44, 0.44), {"precision", "selection_rate", "false_positives", "recall", "ks"}),
        ((0.95, 0.99), {"precision", "selection_rate", "false_positives", "recall", "ks"}),
    ],
)
def test_labels_that_go_by_the_decision_leave_only_the_metrics_that_they_do_not_bias(rates, known):
    past = periods(day(80), labelled_at(*rates))
    with (
        pytest.warns(se.SparkEvalWarning, match="missing_label.*weight") if len(known) < 5 else nullcontext()
    ):
        rows = past.evaluation.frames["metrics"].query("dataset == '2024-06-02' and slice == 'overall'")
    assert set(rows["metric"][rows["value"].notna()]) == known
    assert rows["note"][rows["value"].isna()].str.contains("no fair sample").all()
    for metric in ("precision", "recall"):
        health = se.monitor(past, f"{metric} >= 0.5")
        assert (health.ok, "missing_label" in health.reason) == (metric in known, metric not in known)


def test_small_days_show_such_labels_together():
    days = [labelled_at(1, 0, rows=6, seed=seed) for seed in range(12)]
    assert ok_by_day(days, "recall >= 0.5")[-1] is False
    assert False not in ok_by_day([labelled_at(0.5, 0.5, 30, seed) for seed in range(30)], "recall >= 0.5")


@pytest.fixture(scope="module")
def reviewed():
    """All flagged rows are reviewed, and a fifth of the others. Only reviewed rows have a weight."""
    whole, count = labelled_at(1, 1), 4000
    is_reviewed = (whole.score > 0) | (np.arange(count) % 5 == 0)
    rows = pd.DataFrame({"id": range(count), "ts": START, "p": whole.score, "true": whole.label})
    return rows.assign(
        y=rows["true"].where(is_reviewed), w=np.where(is_reviewed, 5 - 4 * whole.score, np.nan)
    )


def test_weights_on_the_labelled_rows_make_up_for_it(spark, reviewed):
    keywords = {"scores": "p", "time": "ts", "metrics": ["recall", "selection_rate"], "weight": "w"}
    past = se.evaluate_periods(reviewed, "binary", "y", **keywords)
    kept = reviewed.dropna()
    expected = recall_score(kept["y"], kept["p"], sample_weight=kept["w"])
    assert past.evaluation.value("recall") == pytest.approx(expected) == pytest.approx(0.73, abs=0.05)
    assert past.evaluation.value("selection_rate") == pytest.approx(reviewed["p"].mean())
    assert se.monitor(past, "recall >= 0.6").ok is True


def test_a_multiclass_model_whose_one_class_is_reviewed_has_no_accuracy(spark, reviewed):
    past = se.evaluate_periods(reviewed, "multiclass", "y", predictions="p", time="ts")
    assert "put in class" in se.monitor(past, "accuracy >= 0.5").reason


def test_missing_label_does_not_hide_a_feed_whose_keys_match_nothing(spark, reviewed):
    rows = pd.concat([reviewed, reviewed.assign(ts=START + pd.Timedelta(days=1), id=reviewed["id"] + 4000)])
    rows["id"] = "tx-" + rows["id"].astype(str)
    truth = rows[rows["true"] == 1][["id", "true"]]
    truth = truth.assign(
        id=truth["id"].where(np.arange(len(truth)) < len(truth) / 2, truth["id"].str.upper())
    )
    past = se.evaluate_periods(
        rows[["id", "ts", "p"]], "binary", "true", scores="p", time="ts", key="id", truth=truth,
        missing_label=0, metrics=["false_positive_rate"],
    )  # fmt: skip
    limit = "false_positive_rate <= 0.9"
    assert se.monitor(past, limit, until="2024-06-02").ok is True
    assert "No label came after 2024-06-01" in se.monitor(past, limit).reason
    assert "No label has ever come" in se.monitor(replace(past, states=past.states[1:]), limit).reason


def test_a_period_has_the_same_value_whatever_is_read_beside_it(spark):
    sets = [(["a", "b", "c", "d", "e", "f"],) * 2, (["a"], ["b"]), (["a"], ["a"])]
    rows = pd.DataFrame(sets, columns=["y", "p"]).assign(ts=START + pd.to_timedelta([0, 1, 1], "D"))
    past = se.evaluate_periods(rows, "multilabel", "y", predictions="p", time="ts", metrics="hamming_loss")
    expected = hamming_loss([[1, 0], [1, 0]], [[0, 1], [1, 0]])
    assert past.evaluation.value("hamming_loss", dataset="2024-06-02") == expected
    assert [se.monitor(past, "hamming_loss <= 0.2", last=last).ok for last in (1, 2)] == [False, False]


def test_a_period_keeps_its_intervals_beside_one_that_has_none():
    old, new = periods(day(55), confidence=None), periods(None, day(55))
    past = replace(new, states=(*old.states, *new.states))
    assert past.evaluation.interval("recall", dataset="2024-06-01") == (None, None)
    assert past.evaluation.interval("recall", dataset="2024-06-02") == new.evaluation.interval("recall")
    checks = se.monitor(past, "recall >= 0.6", last=2).to_pandas()
    assert list(checks["status"]) == ["failed", "insufficient_evidence"]


def test_the_psi_of_a_quiet_day_is_an_alarm_only_beyond_noise(spark):
    rng = np.random.default_rng(0)
    day_ = np.repeat(np.arange(22), [3000, *[30] * 21])
    rows = pd.DataFrame({"ts": START + pd.to_timedelta(day_, "D"), "y": 1, "p": rng.random(len(day_))})
    rows["p"] *= np.where(day_ == 20, 0.3, 1)
    past = se.evaluate_periods(rows, "binary", "y", scores="p", time="ts", drift="p", confidence=0.95)
    keywords = {"subject_to": "psi[p] < 0.25", "reference": (None, "2024-06-02")}
    healthy = se.monitor(past, until="2024-06-21", last=19, **keywords).to_pandas()
    assert ((healthy["value"] > 0.25).sum() > 10, (healthy["status"] == "failed").sum() <= 1) == (True, True)
    assert se.monitor(past, until="2024-06-22", **keywords).ok is False


@pytest.mark.parametrize(
    ("stray", "cause"),
    [("2099-01-01", "in the future"), ("9999-12-31", "in the future"), ("0001-01-01", "before")],
)
def test_a_placeholder_for_a_time_is_refused(spark, stray, cause):
    rows = pd.DataFrame({"ts": ["2024-06-01", stray], "y": 1, "p": 0.9})
    with pytest.raises(se.SparkEvalError, match=rf"'ts' \(time\) is {cause}.* in 1 of 2 rows.*until="):
        se.evaluate_periods(rows, "binary", "y", scores="p", time="ts")


def test_a_stored_period_in_the_future_hides_no_alarm():
    past = periods(day(10), day(80))
    stray = replace(past.states[1], number=CALENDAR.number_named("2099-01-01"))
    assert se.monitor(replace(past, states=(past.states[0], stray)), "recall >= 0.6").ok is False
