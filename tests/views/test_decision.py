"""The first screen of the report. With two challengers, paired intervals are 1.149 times as wide."""

from dataclasses import replace

import pytest

import spark_eval as se
from tests.decisions.built import evaluation, value
from tests.views.examples import binary, chosen, estimate, of_class, parsed, rows_of, text


def first_screen(result, selection=None, **more):
    page = parsed(se.report(result, selection, **more))
    cards = [text(card) for group in of_class(page, "se-cards") for card in group.findall("div")]
    warnings = [text(item) for box in of_class(page, "se-warnings") for item in box.iter("li")]
    return text(of_class(page, "se-decision")[0]), cards, warnings, rows_of(page.find(".//table"))


def test_it_gives_the_winner_the_margin_and_why_the_others_lost():
    result = binary()
    choice = chosen(result)
    banner, cards, warnings, rows = first_screen(
        result, choice, diagnosis=se.diagnose(result, "f1", model="new")
    )
    assert banner.startswith("Ship new It has the best f1 (0.8)")
    assert (
        "Clear lead It beats every other model that qualifies at 95% confidence, allowing for 2 comparisons."
        in banner
    )
    assert "Goal: the highest f1 on dev, among models that surely meet ms < 10" in banner
    assert cards == [
        "f1 on dev new 0.800 95% interval 0.790 to 0.810",
        "Against the baseline new vs old +0.100 surely better 95% interval +0.089 to +0.111, p = 0.008, "
        "allowing for 2 comparisons",
    ]
    assert warnings == [
        "slow has a better f1 (0.900), but is ruled out.",
        "The f1 of new is 0.600 on test.",
        "The f1 of new is 0.500 for city=Oslo (200 rows), against 0.800 overall.",
        "The f1 of new is 0.500 for city=Oslo (200 rows), against 0.600 for the baseline.",
        "The f1 of new loses most from dev (0.800) to test (0.600).",
    ]
    assert [row[:3] for row in rows[1:]] == [
        ["new", "winner", "0.800"],
        ["old baseline", "qualifies", "0.700"],
        ["slow", "ruled out", "0.900"],
    ]
    assert [row[3] for row in rows[1:]] == list(choice.to_pandas()["reason"])


def test_a_lead_within_noise_is_a_close_call():
    result = binary(paired=0.15)
    banner, cards, _, _ = first_screen(result, chosen(result, confident=False))
    assert "Close call It cannot be told from old at 95% confidence, allowing for 2 comparisons." in banner
    assert "+0.100 within noise 95% interval -0.072 to +0.272" in cards[1]


def test_a_lead_with_no_test_is_never_called_clear():
    result = binary()  # which has no replicates, so only the baseline can be compared with
    banner, cards, _, _ = first_screen(result, chosen(result, limit=100))
    assert "Not tested The difference from new may be noise" in banner
    assert cards[2].startswith("Against the runner-up slow vs new +0.100 not tested")

    plain = evaluation([value("a", "f1", 0.7), value("b", "f1", 0.9)])
    banner, cards, _, _ = first_screen(plain, se.select(plain, maximize="f1"))
    assert "Noise not measured" in banner
    assert cards == ["f1 b 0.900", "Against the runner-up b vs a +0.200"]


def test_a_baseline_that_is_kept_is_not_passed_off_as_the_best():
    result = binary()
    banner, cards, _, _ = first_screen(result, chosen(result, min_improvement=0.15))
    assert banner.startswith("Keep old")
    assert "Not the best It is behind new" in banner
    assert "must be beaten by 0.15 beyond noise." in banner
    assert cards[1].startswith(
        "Against the best challenger old vs new -0.100 surely worse 95% interval -0.111 to -0.089"
    )


def test_with_no_winner_it_says_which_constraint_binds():
    result = binary()
    banner, cards, warnings, rows = first_screen(result, chosen(result, limit=2))
    assert banner.startswith("No model qualifies None meets 'ms < 2'.")
    assert cards == ["Models that meet ms < 2 0 of 3 nearest: old, at 3"]
    assert {row[1] for row in rows[1:]} == {"ruled out"}
    assert warnings == []


@pytest.mark.parametrize(
    ("metric", "old", "new", "expected"),
    [
        ("rmse", 5.5, 4.5, "Against the baseline new vs old -1.00 surely better 95% interval -1.01 to -0.99"),
        # The signed difference is +8, but the distance from zero shrinks by 3, give or take both spreads.
        ("mean_residual", -5.5, 2.5, "old -3.00 surely better 95% interval -3.02 to -2.98"),
    ],
)
def test_better_follows_the_direction_of_the_metric(metric, old, new, expected):
    rows = [estimate("old", metric, old), estimate("new", metric, new, baseline=old)]
    result = evaluation(rows, task="regression", baseline="old", confidence=0.95)
    banner, cards, _, _ = first_screen(result, se.select(result, minimize=metric))
    assert banner.startswith("Ship new")
    assert expected in cards[1]


def test_a_fact_as_the_objective_has_no_noise():
    result = binary()
    facts = {"old": {"ms": 3}, "new": {"ms": 5}, "slow": {"ms": 40}}
    choice = se.select(result, minimize="ms", subject_to="f1 > 0.75", dataset="dev", facts=facts)
    banner, cards, _, _ = first_screen(result, choice)
    assert "Goal: the lowest ms, among" in banner
    assert "confidence" not in banner
    assert cards == [
        "ms new 5",
        "Against the baseline new vs old +2",
        "Against the runner-up new vs slow -35",
    ]


@pytest.mark.parametrize(
    ("values", "headline"),
    [
        ({"a": 0.5, "b": 0.7}, "b leads on f1 It has the highest f1. No goal was set"),
        ({"a": 0.7, "b": 0.7}, "a and b tie on f1"),
        ({"a": None, "b": 0.0}, "b leads on f1"),
        ({"a": None, "b": None}, "No model has a value for f1"),
        ({"a": 0.5}, "Evaluation of a"),
    ],
)
def test_without_a_selection_nothing_is_shipped(values, headline):
    result = evaluation([value(model, "f1", number) for model, number in values.items()])
    assert first_screen(result)[0].startswith(headline)


def test_warnings_of_the_choice_and_dropped_rows_reach_the_first_screen():
    result = replace(binary(), dropped={"label": 12})
    with pytest.warns(se.SparkEvalWarning):
        choice = se.select(result, maximize="f1", dataset="test")
    warnings = first_screen(result, choice)[2]
    assert warnings[0].startswith("The model was chosen on the test set")
    assert warnings[-1].startswith("Some rows were left out")
    assert "Rows were dropped: 12 for label." in se.report(result, choice)


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ([value("a", "f1", 0.5), value("c", "f1", 0.7)], "its models are"),
        ([value("a", "f1", 0.5), value("b", "f1", 0.4)], "their values of f1 differ"),
        ([value("a", "recall", 0.5), value("b", "recall", 0.7)], "no metric 'f1'"),
        ([value("a", "f1", 0.5, "dev"), value("b", "f1", 0.7, "dev")], "no dataset 'all'"),
    ],
)
def test_a_selection_from_another_result_is_refused(rows, problem):
    choice = se.select(evaluation([value("a", "f1", 0.5), value("b", "f1", 0.7)]), maximize="f1")
    with pytest.raises(se.SparkEvalError, match=f"not made from this result: .*{problem}"):
        se.report(evaluation(rows), choice)
