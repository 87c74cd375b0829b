"""Verdicts, confirmation, and constraints on gaps, ratios, overall values and multiples of the baseline."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spark_eval as se
from spark_eval.cross_validation.cross_validation import SUMMARY, CrossValidation
from tests.decisions.built import evaluation, value
from tests.simulations.decisions import Simulation

pytestmark = pytest.mark.arithmetic

T95 = stats.t.ppf(0.975, 63)


def field(errors, challengers):
    """The first challenger leads by so many standard errors of 0.01, and the others trail."""
    values = [value("old", "f1", 0.5, interval=(0.4, 0.6))]
    for at in range(challengers):
        gain = 0.01 * errors if at == 0 else -0.1
        paired = (gain - 0.01 * T95, gain + 0.01 * T95)
        values.append(value(f"m{at}", "f1", 0.5 + gain, interval=(0.4, 0.6), paired=paired))
    return evaluation(values, baseline="old", confidence=0.95)


@pytest.mark.parametrize("challengers", [1, 2, 20])
def test_a_lead_must_pass_bonferronis_bar_for_the_number_of_challengers(challengers):
    bar = stats.t.ppf(1 - 0.025 / challengers, 63)
    short, enough = (field(bar + change, challengers) for change in (-0.01, 0.01))
    outcomes = [
        se.select(one, maximize="f1", confident=sure) for one in (short, enough) for sure in (False, None)
    ]
    assert [(one.winner, one.verdict, one.summary()["promote"]) for one in outcomes] == [
        ("m0", "within_noise", False),
        ("old", "keep_baseline", False),
        ("m0", "ship", True),
        ("m0", "ship", True),
    ]


def test_a_constraint_on_the_baseline_allows_for_the_challengers_too():
    keywords = {"maximize": "f1", "subject_to": "f1 > baseline", "confident": True}
    assert se.select(field(2.5, 1), **keywords).verdict == "ship"
    assert se.select(field(2.5, 20), **keywords).verdict == "not_enough_evidence"


@pytest.mark.parametrize(
    ("baseline", "lead", "winner", "verdict"),
    [(0.31, 0.01, "old", "keep_baseline"), (0.31, 0.2, "new", "ship"), (0.2, 0.01, "new", "ship")],
)
def test_a_baseline_is_replaced_when_it_fails_or_is_beaten_and_not_for_want_of_evidence(
    baseline, lead, winner, verdict
):
    values = [value("old", "f1", 0.5), value("new", "f1", 0.5 + lead, paired=(lead - 0.05, lead + 0.05))]
    values += [
        value(m, "recall", own, interval=(own - 0.02, own + 0.02))
        for m, own in (("old", baseline), ("new", 0.33))
    ]
    result = evaluation(values, baseline="old", confidence=0.95)
    choice = se.select(result, maximize="f1", subject_to="recall >= 0.3", confident=True)
    assert (choice.winner, choice.verdict, choice.undecided) == (
        winner,
        verdict,
        ["old"] if baseline > 0.3 else [],
    )


def test_a_fixed_bound_allows_for_the_number_of_models():
    def verdict(best, others):
        recalls = [best, *[0.3] * others]
        values = [
            value(f"m{at}", "recall", own, interval=(own - 0.02, own + 0.02))
            for at, own in enumerate(recalls)
        ]
        result = evaluation(values, confidence=0.95)
        return se.select(result, maximize="recall", subject_to="recall >= 0.3").verdict

    assert [verdict(0.322, 0), verdict(0.322, 19), verdict(0.35, 19)] == [
        "ship",
        "not_enough_evidence",
        "ship",
    ]


@pytest.mark.long
def test_equal_challengers_are_seldom_promoted_and_a_real_lead_is_found(spark, tmp_path):
    run = Simulation(spark, tmp_path)
    # Of 60 trials, 1 is expected; each interval alone would promote 13. A lead is found in 48.
    assert (run.promotions(60, rows=500) != "").sum() <= 4
    assert (run.promotions(60, lead=4, rows=500) == "m0").sum() >= 40


def on_two(dev, test, **more):
    """`new` has the better recall, and these precisions, each with an interval of 0.02 to either side."""
    values = [
        value(model, metric, number, dataset, interval=(number - 0.02, number + 0.02), paired=(0.1, 0.3))
        for dataset, precision in (("dev", dev), ("test", test))
        for model, recall in (("old", 0.5), ("new", 0.7))
        for metric, number in (("recall", recall), ("precision", precision))
    ]
    return evaluation(values, baseline="old", confidence=0.95, dataset_column="split", **more)


@pytest.mark.parametrize(
    ("test", "confident", "confirmed", "verdict"),
    [
        (0.4, False, True, "ship"),
        (0.4, True, True, "ship"),
        (0.31, False, True, "ship"),
        (0.31, True, None, "not_enough_evidence"),
        (0.29, False, False, "not_confirmed"),
        (0.29, True, False, "not_confirmed"),
        (0.176, True, False, "not_confirmed"),
    ],
)
def test_confirmation_keeps_the_winner_and_decides_the_promotion(spark, test, confident, confirmed, verdict):
    choice = se.select(
        on_two(0.4, test),
        maximize="recall",
        subject_to="precision >= 0.3",
        dataset="dev",
        confirm_on="test",
        confident=confident,
    )
    summary = choice.summary()
    assert (choice.winner, choice.confirmed, choice.verdict) == ("new", confirmed, verdict)
    assert (summary["verdict"], summary["confirmed"], summary["promote"]) == (
        verdict,
        confirmed,
        confirmed is True,
    )
    assert choice.confirmation.columns == choice.checks.columns
    assert choice.frames["confirmation"][["model", "value"]].to_numpy().tolist() == [["new", test]]


def test_with_no_constraint_on_a_metric_nothing_is_called_confirmed():
    facts = {"old": {"ms": 1}, "new": {"ms": 2}}
    choice = se.select(
        on_two(0.4, 0.1),
        maximize="recall",
        dataset="dev",
        confirm_on="test",
        facts=facts,
        subject_to="ms < 9",
    )
    assert (choice.confirmed, choice.promote) == (None, True)
    assert "nothing was confirmed on test" in choice.reason


@pytest.mark.parametrize(
    ("gain", "notes"),
    [
        (0.2, []),
        (0.01, ["On test, new leads the baseline only within noise: its f1 is 0.51, against 0.5."]),
        (-0.01, ["On test, new has no lead over the baseline: its f1 is 0.49, against 0.5."]),
    ],
)
def test_a_lead_that_does_not_show_again_is_said(gain, notes):
    values = [value("old", "f1", 0.5, dataset) for dataset in ("dev", "test")]
    values += [
        value("new", "f1", 0.5 + own, name, paired=(own - 0.05, own + 0.05))
        for name, own in (("dev", 0.2), ("test", gain))
    ]
    result = evaluation(values, baseline="old", confidence=0.95)
    assert se.select(result, maximize="f1", dataset="dev", confirm_on="test").notes == notes


@pytest.mark.parametrize("constraint", ["recall >= 0.5 for each g", "gap of recall across g <= 0.1"])
def test_groups_that_the_confirmation_cannot_check_are_named(constraint):
    sizes = {"dev": dict.fromkeys("abcd", 100), "test": {"a": 100, "b": 100, "c": 5}}
    values = [value("m", "recall", 0.6, dataset) for dataset in sizes]
    values += [
        value("m", "recall", 0.6, name, {"g": g}, support=size)
        for name, own in sizes.items()
        for g, size in own.items()
    ]
    choice = se.select(
        evaluation(values),
        maximize="recall",
        subject_to=constraint,
        dataset="dev",
        confirm_on="test",
        min_support=30,
    )
    assert choice.on_confirmation == (
        f"It meets its constraint on test too, where checked. 1 slice below min_support 30 went unchecked "
        f"for '{constraint}' on test: g=c. On test there are no rows of g=d for '{constraint}'."
    )


def test_a_value_that_is_null_on_test_is_said():
    values = [
        value("m", "precision", 0.9, "dev"),
        value("m", "precision", None, "test", note="nothing is flagged"),
    ]
    choice = se.select(evaluation(values), maximize="precision", subject_to="precision > 0.5", dataset="dev")
    assert choice.notes == [
        "m cannot be shown to meet 'precision > 0.5' on test: precision is null (nothing is flagged)."
    ]


def test_in_a_cross_validation_slices_are_held_against_the_pooled_rows():
    pooled = evaluation(
        [value("m", "recall", 0.5), *(value("m", "recall", 0.5, where={"g": g}) for g in "ab")]
    )
    summary = SUMMARY.from_rows([{"model": "m", "metric": "recall", "mean": 0.9, "pooled": 0.5}])
    folds = CrossValidation(pooled, pooled, {"summary": summary}, "mean")
    assert se.select(folds, maximize="recall", subject_to="recall >= overall for each g").winner == "m"


def test_a_plain_table_confirms_too():
    table = pd.DataFrame(
        {"model": list("abba"), "dataset": ["dev", "dev", "test", "test"], "f1": [0.5, 0.9, 0.3, 0.8]}
    )
    choice = se.select(table, maximize="f1", subject_to="f1 > 0.4", dataset="dev", confirm_on="test")
    assert (choice.winner, choice.confirmed) == ("b", False)


@pytest.mark.parametrize(
    ("confirm_on", "settings", "message"),
    [
        ("dev", {}, "the dataset that chose the model"),
        ("test", {"tuned_on": "test"}, "the dataset that chose the thresholds"),
        ("tset", {}, "In confirm_on: There is no dataset 'tset'"),
    ],
)
def test_only_rows_that_had_no_say_can_confirm(confirm_on, settings, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.select(on_two(0.4, 0.4, **settings), maximize="recall", dataset="dev", confirm_on=confirm_on)


def by_sex(spread=0.01, **recalls):
    """Each model has a recall for f, m and the 5 rows of x. Overall it has the mean of the first two."""
    values = []
    for model, own in recalls.items():
        for where, number in zip(
            [None, *({"sex": sex} for sex in "fmx")], [np.mean(own[:2]), *own], strict=True
        ):
            ends = (None, None) if number is None else (number - spread, number + spread)
            support = 5 if where == {"sex": "x"} else 1000
            values.append(value(model, "recall", number, where=where, interval=ends, support=support))
    return evaluation(values, confidence=0.95, baseline=next(iter(recalls)))


@pytest.mark.parametrize(
    ("constraint", "feasible"),
    [
        ("gap of recall across sex <= 0.02", {"even"}),  # 0.62 - 0.6 is at the bound, whatever floats say
        ("Ratio of Recall across SEX >= 80%", {"even", "near"}),
        ("gap of recall across sex < baseline", {"even", "near"}),
        ("gap of recall across sex <= 0.2 * baseline", {"even"}),
        ("recall >= overall - 0.05 for each sex", {"even", "near"}),
        ("recall >= 0.95 * overall where sex = f", {"even"}),
        ("recall >= 1.05 * baseline", {"near"}),
    ],
)
def test_who_meets_a_relative_constraint(constraint, feasible):
    result = by_sex(apart=(0.5, 0.8, 0.0), even=(0.6, 0.62, 0.0), near=(0.65, 0.75, 0.0))
    table = se.select(
        result, maximize="recall", subject_to=constraint, min_support=30, confident=False
    ).to_pandas()
    assert set(table["model"][table["feasible"]]) == feasible


def test_a_group_that_cannot_be_judged_is_never_passed_silently():
    result, keywords = (
        by_sex(m=(0.6, 0.61, None)),
        {"maximize": "recall", "subject_to": "gap of recall across sex < 0.1"},
    )
    blocked, exempted = se.select(result, **keywords), se.select(result, min_support=30, **keywords)
    assert (blocked.verdict, exempted.verdict) == ("not_enough_evidence", "keep_baseline")
    assert "sex=x has no value" in blocked.to_pandas()["reason"][0]
    assert exempted.frames["checks"][["slice", "status"]].to_numpy().tolist() == [
        ["overall", "passed"],
        ["sex=x", "exempt"],
    ]
    assert exempted.notes[0].endswith("went unchecked for 'gap of recall across sex < 0.1': sex=x.")
    assert se.select(result, min_support=5000, **keywords).verdict == "not_enough_evidence"
    with pytest.raises(se.SparkEvalError, match=r"across age .*not sliced by 'age'"):
        se.select(result, maximize="recall", subject_to="gap of recall across age < 0.1")


@pytest.mark.parametrize(
    ("constraint", "bad_end"),
    [
        ("gap of recall across sex <= 1", 0.1 + np.hypot(0.03, 0.03)),
        ("recall >= overall - 1 where sex = f", 0.6 - np.hypot(0.03, 0.03)),
        ("recall >= 0.5 * overall where sex = f", 0.6 - np.hypot(0.03, 0.015)),
    ],
)
def test_a_confident_check_counts_the_noise_of_both_sides(constraint, bad_end):
    choice = se.select(
        by_sex(0.03, m=(0.6, 0.7, 0.0)),
        maximize="recall",
        subject_to=constraint,
        min_support=30,
        confident=True,
    )
    assert choice.frames["checks"]["upper" if "gap" in constraint else "lower"][0] == pytest.approx(bad_end)


def test_a_confident_multiple_of_the_baseline_uses_the_paired_interval():
    values = [
        value("old", "mae", 10, interval=(9, 11)),
        value("new", "mae", 9.6, interval=(8.6, 10.6), paired=(-0.5, -0.3)),
    ]
    result = evaluation(values, task="regression", baseline="old", confidence=0.95)
    # mae - f * baseline is the difference, at most -0.3, plus 1 - f times the baseline, at most 11.
    for factor, verdict in (("0.98", "ship"), ("97%", "not_enough_evidence"), ("0.9", "none_qualifies")):
        assert (
            se.select(
                result, minimize="mae", subject_to=f"mae <= {factor} * baseline", confident=True
            ).verdict
            == verdict
        )


def test_gaps_within_each_slice_of_another_column():
    rates = {("f", "DE"): 0.5, ("m", "DE"): 0.52, ("f", "FR"): 0.7, ("m", "FR"): 0.9}
    values = [
        value("a", "error", rate, where={"sex": sex, "country": country})
        for (sex, country), rate in rates.items()
    ]
    result = evaluation([value("a", "error", 0.6), *values])
    checks = se.select(
        result, minimize="error", subject_to="gap of error across sex < 0.1 for each country"
    ).frames["checks"]
    assert checks[["slice", "status"]].to_numpy().tolist() == [
        ["country=DE", "passed"],
        ["country=FR", "failed"],
    ]


def test_a_fact_that_is_called_a_ratio_of_something_needs_quotes():
    table = pd.DataFrame({"model": ["a", "b"], "f1": [0.5, 0.9], "ratio of cost": [1, 3], "gap": [0, 0]})
    assert se.select(table, maximize="f1", subject_to=["'ratio of cost' < 2", "gap <= 0"]).winner == "a"
    with pytest.raises(se.SparkEvalError, match="expected 'across'.*quotes"):
        se.select(table, maximize="f1", subject_to="ratio of cost < 2")
