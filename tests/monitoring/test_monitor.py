"""monitor(), with no Spark."""

import json
from dataclasses import replace

import numpy as np
import pytest

import spark_eval as se
from tests.simulations.alarms import alarm_rate
from tests.simulations.periods import CALENDAR, FIRST, Day, simulated_periods

METRICS = ["recall", "precision", "selection_rate", "false_positives", "ks"]
EMPTY = Day(np.zeros(0, dtype=int), np.zeros(0))
REFERENCE = ("2024-06-01", "2024-06-03")


def day(*caught, of=100, unlabelled=0, provisional=False):
    """A slice for each number, with that many of its positives caught. No negative is flagged."""
    label = np.tile(np.repeat([1, 0, -1], [of, of, unlabelled]), len(caught))
    score = np.concatenate([np.arange(2 * of + unlabelled) < count for count in caught]) * 0.8 + 0.1
    return Day(label, score, np.repeat(np.arange(len(caught)), 2 * of + unlabelled), provisional)


def periods(*days, confidence=0.95):
    return simulated_periods(days, METRICS, confidence)


def statuses(health):
    return dict(health.frames["constraints"][["constraint", "status"]].to_numpy())


def test_the_reason_names_the_period_slice_value_and_limit():
    health = se.monitor(
        periods(day(80, 80), day(80, 41)), ["recall >= 0.6 for each g", "precision > 0.5"], confident=False
    )
    assert (health.ok, health.reason) == (
        False,
        "Alarm for m. Fails 'recall >= 0.6 for each g' in 2024-06-02: recall for g=1 is 0.41, "
        "and must be at least 0.6.",
    )
    checks = health.to_pandas()[["period", "slice", "value", "bound", "status"]]
    assert checks.to_numpy().tolist() == [
        ["2024-06-02", "g=0", 0.8, 0.6, "passed"],
        ["2024-06-02", "g=1", 0.41, 0.6, "failed"],
        ["2024-06-02", "overall", 1.0, 0.5, "passed"],
    ]
    assert json.loads(json.dumps(health.summary()))["constraints"][0]["failures"] == 1


@pytest.mark.parametrize(
    ("caught", "ok", "status"),
    [
        ([50, 80, 80, 80, 50], True, "warning"),  # The first is too long ago.
        ([80, 80, 50, 80, 50], False, "alarm"),
        ([80, 50, 50, 50, 80], True, "holds"),  # It has recovered.
        ([50], True, "warning"),
    ],
)
def test_an_alarm_takes_the_latest_period_and_enough_of_the_last(caught, ok, status):
    health = se.monitor(periods(*map(day, caught)), "recall >= 0.6", last=4, at_least=2, confident=False)
    assert (health.ok, statuses(health)) == (ok, {"recall >= 0.6": status})
    assert ("is healthy" in health.reason) == (status == "holds")


def test_a_provisional_period_is_judged_only_on_what_needs_no_labels():
    past = periods(day(80), day(1, of=10, unlabelled=180, provisional=True))
    health = se.monitor(past, ["recall >= 0.6", "labelled_share > 0.9", "rows >= 200"])
    assert (health.ok, list(health.frames["constraints"]["period"])) == (
        True,
        ["2024-06-01", "2024-06-01", "2024-06-02"],
    )
    assert "Labels may still come for 2024-06-02" in health.notes[0]
    assert (
        "in 2024-06-02: selection_rate is 0.005 (interval" in se.monitor(past, "selection_rate > 0.1").reason
    )


def test_ok_is_none_while_no_period_can_be_judged():
    health = se.monitor(periods(day(10, provisional=True)), "recall >= 0.6")
    assert (health.ok, len(health.frames["checks"])) == (None, 0)
    assert "no period is final and has labels yet" in health.reason
    assert se.monitor(periods(day(0)), "precision >= 0.6").ok is None  # Nothing was flagged.


def test_a_few_rows_with_no_labels_are_told_and_can_raise_an_alarm():
    past = periods(day(80), day(0, of=0, unlabelled=9))
    assert se.monitor(past, "recall >= 0.6").reason == (
        "No alarm for m. Meets 'recall >= 0.6' in 2024-06-01. Final, but with no labels: 2024-06-02."
    )
    assert se.monitor(past, "labelled_share >= 0.9").ok is False


def test_a_missing_or_empty_period_is_noticed():
    assert se.monitor(periods(day(80), EMPTY), "recall >= 0.6").reason == (
        "Alarm for m. Fails 'rows > 0' in 2024-06-02: rows is 0, and must be over 0. Empty: 2024-06-02."
    )
    stale = se.monitor(periods(day(80)), "recall >= 0.6", until="2024-06-04")
    assert (stale.ok, stale.reason.endswith("Missing: 2024-06-02 to 2024-06-03.")) == (False, True)
    earlier = se.monitor(periods(day(80), None, day(80)), "recall >= 0.6", last=3)
    assert (earlier.ok, earlier.reason.endswith("Missing: 2024-06-02.")) == (True, True)
    assert se.monitor(periods(day(80), EMPTY), ["recall >= 0.6", "rows >= 0"]).ok is True
    assert se.monitor(periods(day(80), day(80), EMPTY).rolling(2), "recall >= 0.6").ok is False
    assert se.monitor(periods(EMPTY), "recall >= 0.6").ok is False


def test_a_period_that_has_not_ended_may_have_few_rows():
    past = periods(day(80), day(8, of=10, provisional=True))
    at_noon = CALENDAR.start(FIRST + 1).replace(hour=12)
    past = replace(past, states=(past.states[0], replace(past.states[1], as_of=at_noon)))
    assert (se.monitor(past, "rows >= 100").ok, se.monitor(past, "rows <= 10").settings.period) == (
        True,
        "2024-06-02",
    )
    assert se.monitor(past.every("week"), "rows >= 1000").ok is None


def test_until_judges_an_earlier_day_against_a_later_reference():
    health = se.monitor(
        periods(day(50), day(80), confidence=None),
        "recall >= reference",
        until="2024-06-02",
        reference=("2024-06-02", None),
    )
    assert "in 2024-06-01: recall is 0.5, and must be at least 0.8" in health.reason


def test_a_reference_is_its_final_periods_together_in_each_slice():
    past = periods(day(90, 60), day(70, 40), day(0, 0, provisional=True), day(69, 45), confidence=None)
    health = se.monitor(past, "recall >= reference - 0.1 for each g", reference=("2024-06-01", "2024-06-04"))
    assert health.to_pandas()[["bound", "status"]].to_numpy().tolist() == [
        [pytest.approx(0.7), "failed"],
        [0.4, "passed"],
    ]
    assert "The reference leaves out 2024-06-03" in health.notes[-1]


def test_rows_are_compared_with_the_references_for_each_period_and_a_vanished_slice_has_none():
    past = periods(day(1, 1, of=100), day(1, 1, of=200), day(1, of=80))
    health = se.monitor(past, "rows >= 0.5 * reference for each g", reference=REFERENCE)
    assert health.to_pandas()[["value", "bound"]].to_numpy().tolist() == [[160, 150], [0, 150]]
    assert "rows for g=1 is 0" in se.monitor(past, "rows > 10 where g = 1").reason


@pytest.mark.parametrize("last", [1, 2, 3])
def test_a_period_with_no_value_is_named_and_neither_clears_an_alarm_nor_counts(last):
    """The last two days are quiet. Nothing is flagged, so they have no precision."""
    past = periods(day(80), day(80), day(80), day(0, of=2), day(0, of=2))
    failing, holding = (se.monitor(past, f"precision {test}", last=last) for test in ("< 0.5", "> 0.5"))
    assert (failing.ok, holding.ok, holding.is_healthy) == (False, True, False)
    assert holding.reason.startswith(
        "No alarm for m. Meets 'precision > 0.5' in 2024-06-03. Cannot judge 'precision > 0.5' in 2024-06-05"
    )
    assert list(failing.frames["constraints"]["failures"]) == [last]


@pytest.mark.parametrize("constraints", [["recall >= 0.5"], ["recall >= 0.5", "rows >= 600"]])
def test_a_long_window_does_not_hide_that_periods_have_stopped(constraints):
    past = periods(None, None, *[day(80)] * 8)
    daily = [replace(state, as_of=CALENDAR.start(state.number + 1)) for state in past.states]
    past = replace(past, states=tuple(daily))
    for view in (past.every("week"), past.every("month"), past.rolling(7)):
        health = se.monitor(view, constraints, until="2024-06-13")
        assert (health.ok, health.reason.endswith("Missing: 2024-06-11 to 2024-06-12.")) == (False, True)


def test_the_days_of_a_week_after_until_are_not_missing():
    weeks = periods(None, None, *[day(80)] * 14).every("week")
    health = se.monitor(weeks, "rows >= 1400", until="2024-06-13")
    assert health.reason == "m is healthy. Meets 'rows >= 1400' in 2024-06-03."


def test_a_reference_that_awaits_labels_with_all_else_is_no_error():
    young = periods(day(80, provisional=True), day(80, provisional=True))
    assert se.monitor(young, ["recall >= reference", "labelled >= reference"], reference=REFERENCE).ok is None
    with pytest.raises(se.SparkEvalError, match="has none in a period that is final"):
        se.monitor(
            periods(day(80), day(80, provisional=True)), "recall >= reference", reference=("2024-06-02", None)
        )


def test_a_poor_reference_and_few_labels_are_noted():
    past = periods(day(80), None, day(80, unlabelled=600))
    assert se.monitor(past, "recall >= reference", reference=("2024-06-01", None)).notes == [
        "In 2024-06-03, 200 of 800 rows have a label. What needs labels is judged on those, which may not "
        "stand for the rest.",
        "The reference lacks 2024-06-02: no period is stored there.",
        "The reference holds 2024-06-03, so those rows are compared with themselves.",
    ]


def test_a_model_whose_rows_were_dropped_is_not_called_healthy():
    (state,) = (past := periods(day(80))).states
    state = replace(state, statistics=replace(state.statistics, dropped={"invalid score": 360}))
    assert se.monitor(replace(past, states=(state,)), "recall > 0.5").reason == (
        "No alarm for m. Meets 'recall > 0.5' in 2024-06-01. "
        "Left out of 2024-06-01: 360 rows (invalid score)."
    )


def test_a_rate_per_day_goes_by_the_days_that_have_labels():
    flagged = Day(np.zeros(30, dtype=int), np.ones(30))
    days = [flagged, flagged, replace(flagged, label=flagged.label - 1), EMPTY]
    row = simulated_periods(days, ["false_positives_per_day"]).between().frames["metrics"].iloc[0]
    assert (row["value"], "60 of 90 rows have a label" in row["note"]) == (60 / 3, True)


def test_rolling_windows_are_not_joined_again():
    rolled = periods(day(1), day(1), day(1)).rolling(2)
    for join in (lambda: rolled.rolling(2), lambda: rolled.every("week")):
        with pytest.raises(se.SparkEvalError, match="Rolling windows overlap"):
            join()


def test_a_slice_that_is_absent_today_is_no_error_and_not_healthy():
    health = se.monitor(periods(day(80, 80), day(80)), "recall >= 0.6 where g = 1")
    assert (health.is_healthy, "has no rows in 2024-06-02" in health.reason) == (False, True)
    fresh = se.monitor(
        periods(day(80), day(80), day(80, 10)), "recall >= reference for each g", reference=REFERENCE
    )
    assert (fresh.ok, "1 of 2 slices cannot" in fresh.reason) == (True, True)


def test_gaps_overall_and_min_support_work_as_in_select():
    past = periods(day(90, 60), confidence=None)
    assert (
        "is 0.3 (from 0.6 for g=1 to 0.9 for g=0)" in se.monitor(past, "gap of recall across g < 0.2").reason
    )
    assert (
        "is 0.6, and must be at least 0.65" in se.monitor(past, "recall >= overall - 0.1 for each g").reason
    )
    assert se.monitor(past, "recall >= 0.7 for each g", min_support=101).ok is None


def test_confident_allows_for_the_number_of_checks():
    # 48 of 100 is 2.4 standard errors below 0.6: beyond doubt alone, but not as the worst of 25.
    alone, among = (
        se.monitor(periods(day(48, *[60] * others)), "recall >= 0.6 for each g", confident=True)
        for others in (0, 24)
    )
    assert (alone.ok, among.ok, list(statuses(among).values())) == (False, True, ["within_noise"])
    assert "but not beyond doubt: recall for g=0 is 0.48 (interval" in among.reason


def test_confident_allows_for_the_references_own_noise():
    small, large = (periods(day(7 * size // 10, of=size), day(1200, of=2000)) for size in (20, 2000))
    found = [
        se.monitor(past, "recall >= reference", reference=(None, "2024-06-02"), confident=True).ok
        for past in (small, large)
    ]
    assert found == [True, False]


@pytest.mark.parametrize("confident", [None, True])
def test_a_metric_with_no_interval_is_judged_by_its_value(confident):
    low, high = (se.monitor(periods(day(caught)), "ks >= 0.9", confident=confident) for caught in (10, 95))
    assert (low.ok, high.ok, "by its value" in high.reason) == (False, True, True)


@pytest.mark.long
def test_false_alarms_are_rare_and_a_fall_of_five_standard_errors_is_caught():
    assert alarm_rate(days=200, positives=400, fall=0) <= 0.06
    assert alarm_rate(days=200, positives=400, fall=5) >= 0.9


def test_select_does_not_know_a_reference():
    with pytest.raises(se.SparkEvalError, match="only monitor has"):
        se.select(periods(day(1)).between(), maximize="recall", subject_to="recall >= reference")


@pytest.mark.parametrize(
    ("constraint", "keywords", "message"),
    [
        ("recal > 0.5", {}, "no stored metric 'recal'. Did you mean 'recall'"),
        ("roc_auc > 0.5", {}, r"evaluate the periods \(2024-06-01 to 2024-06-04\) again"),
        ("recall > 0.5 for each city", {}, "not sliced by 'city'"),
        ("recall > 0.5 where g = 7", {}, "no slice 'g=7'"),
        ("rows > 0 where g = 7", {}, "no slice 'g=7'"),
        ("recall > reference", {}, "needs reference="),
        ("recall > reference", {"reference": "2024-06-01"}, r"must be \(since, until\)"),
        (
            "recall > reference",
            {"reference": ("2024-05-01", "2024-05-09")},
            "reference from 2024-05-01 .* holds no period",
        ),
        (
            "recall > reference",
            {"reference": ("2024-06-01", "2024-06-02")},
            r"needs labels, and the reference \(2024-06-01\) has none",
        ),
        ("recall > reference", {"reference": ("2024-06-02", "2024-06-03")}, "has no rows"),
        ("false_positives < reference", {"reference": ("2024-06-03", None)}, "depends on the number of rows"),
        ("recall > baseline", {}, "needs a baseline"),
        ("psi[amount] < 0.2", {"reference": REFERENCE}, "No distribution of 'amount' was kept"),
        ("psi(amount) < 0.2", {"reference": REFERENCE}, r"write psi\[amount\]"),
        ("psi < 0.2", {"reference": REFERENCE}, r"as in 'psi\[amount\] < 0.25'"),
        ("recall > 0.5", {"at_least": 2}, "last must be 2 or more"),
        ("recall > 0.5", {"model": "n"}, "no model 'n'"),
        ("recall > 0.5", {"until": "2024-06-01"}, "the first period is 2024-06-01"),
    ],
)
def test_a_slip_is_named(constraint, keywords, message):
    past = periods(day(0, of=0, unlabelled=9), EMPTY, day(80), day(80))
    with pytest.raises(se.SparkEvalError, match=message):
        se.monitor(past, constraint, **keywords)


def test_what_was_not_stored_is_named_with_its_periods():
    old, new = simulated_periods([day(80), day(80)], ["precision"], None), periods(None, None, day(80))
    past = replace(new, states=(*old.states, *new.states))
    assert se.monitor(past, "recall > 0.5", confident=True).ok is True
    with pytest.raises(se.SparkEvalError, match="recall was not stored for 2024-06-01 to 2024-06-02"):
        se.monitor(past, "recall > 0.5", last=3)
    with pytest.raises(se.SparkEvalError, match="confident=True needs, were not stored for 2024-06-02"):
        se.monitor(past, "precision > 0.5", last=2, confident=True)


def test_a_models_name_cannot_move_the_cursor(capsys):
    (state,) = (past := periods(day(80))).states
    models = dict.fromkeys(("a\x1b[2J", "b\x1b[2J"), state.statistics.models["m"])
    replace(past, states=(replace(state, statistics=replace(state.statistics, models=models)),)).show()
    shown = capsys.readouterr().out
    assert ("\x1b" in shown, "b\\x1b[2J" in shown) == (False, True)
