"""Tuning at the bad end of intervals, and on gaps, ratios and the overall value."""

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.decisions.thresholds import confident, setup
from spark_eval.ranks import score_ranges
from tests.decisions.thresholds.test_tune_threshold import DEV, At
from tests.simulations.decisions import Simulation

COUNTRIES = ("DE", "FR", "LI")


@pytest.fixture(autouse=True)
def many_ranges(monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 60)


def recalls(at, countries=COUNTRIES):
    return np.array([at.only(country).recall for country in countries])


@pytest.mark.parametrize(
    ("keywords", "meets"),
    [
        ({"subject_to": "gap of recall across country <= 0.15"}, lambda m: np.ptp(recalls(m)) <= 0.15),
        (
            {"subject_to": "ratio of recall across country >= 0.97", "min_support": 20},
            lambda m: recalls(m, COUNTRIES[:2]).min() >= 0.97 * recalls(m, COUNTRIES[:2]).max() > 0,
        ),
        (
            {"subject_to": "recall >= overall - 0.02 for each country"},
            lambda m: recalls(m).min() >= m.recall - 0.02,
        ),
        (
            {"subject_to": "recall >= 1.2 * baseline", "baseline": "tied", "threshold": {"tied": 0.5}},
            lambda m: m.recall >= 1.2 * At(DEV, "tied", 0.5).recall,
        ),
    ],
)
def test_relative_constraints_equal_brute_force(spark, keywords, meets):
    tuning = se.tune_threshold(
        DEV, scores=["smooth", "tied"], maximize="f1", metrics=["f1"], confident=False, **keywords
    )
    for model in {"smooth", "tied"} - {keywords.get("baseline")}:
        every = [
            At(DEV, model, score) for score in [np.inf, *sorted(set(DEV[model].astype(float)), reverse=True)]
        ]
        best = max(filter(meets, every), key=lambda at: round(at.f1, 12), default=None)
        assert tuning.thresholds[model] == (best and best.at[1])


def test_a_gap_that_no_threshold_closes_is_named_with_the_closest(spark):
    limits = [
        "gap of selection_rate across country <= 0.0001",
        "selection_rate >= 0.3",
        "selection_rate <= 0.6",
    ]
    tuning = se.tune_threshold(DEV, scores="smooth", maximize="f1", subject_to=limits, confident=False)
    assert "where the gap of selection_rate across country is 0.0" in tuning.to_pandas()["reason"][0]


def test_too_many_slices_to_follow_together_are_refused(spark, monkeypatch):
    monkeypatch.setattr(setup, "MAX_SLICES_TUNED_TOGETHER", 2)
    with pytest.raises(se.SparkEvalError, match=r"concern 3 slices.*the limit is 2"):
        se.tune_threshold(DEV, scores="tied", maximize="f1", subject_to="gap of recall across country < 1")


def users(size=1500):
    rng = np.random.default_rng(5)
    label, user = (rng.random(size) < 0.4).astype(int), np.arange(size) // 5
    noise = rng.normal(size=size) + 0.5 * rng.normal(size=size)[user]
    return pd.DataFrame(
        {"id": range(size), "user": user, "label": label, "w": rng.lognormal(0, 0.5, size), "sex": user % 2}
        | {
            "new": (2.5 * label + noise).round(1),
            "old": label + rng.normal(size=size),
            "amount": 1.0 + user % 7,
        }
    )


@pytest.mark.parametrize(
    ("constraints", "keywords"),
    [
        (["precision >= 0.9"], {"key": "id"}),
        (["precision >= 0.85 for each sex", "expected_cost < 2"], {"cluster": "user", "weight": "w"}),
        (["false_positive_rate <= 0.5 * baseline", "false_positives_per_day < 50"], {"key": "id", "days": 3}),
        (
            [
                "gap of false_positive_rate across sex <= 0.06",
                "precision >= 0.6",
                "precision >= overall - 0.07 for each sex",
            ],
            {"key": "id"},
        ),
    ],
)
def test_the_confident_threshold_is_the_best_that_select_accepts(spark, constraints, keywords):
    """Each distinct score is evaluated as a model of its own, and `select` judges it."""
    rows = users()
    keywords = keywords | {"confidence": 0.95, "costs": {1: {0: "amount"}}, "baseline": "old"}
    goal = {"maximize": "recall", "subject_to": constraints, "confident": True}
    scores = {"new": "new", "old": "old"}
    tuning = se.tune_threshold(
        rows, scores=scores, threshold={"old": 0.5}, metrics=["recall"], **goal, **keywords
    )
    checks = se.select(tuning.evaluation, **goal).frames["checks"]
    assert set(checks["status"][checks["model"] == "new"]) == {"passed"}

    lower = {f"at {step}": round(tuning.thresholds["new"] - step / 10, 1) for step in range(1, 6)}
    settings = tuning.evaluation.settings
    below = se.evaluate(
        rows,
        "binary",
        scores=dict.fromkeys(lower, "new") | {"old": "old"},
        threshold=lower,
        metrics=list(settings.directions),
        slices=settings.slices,
        **keywords,
    )
    table = se.select(below, **goal).to_pandas()
    has_more = table["objective"] > tuning.evaluation.value("recall", "new")
    assert has_more.any()
    assert not table["feasible"][has_more & (table["model"] != "old")].any()


def test_the_second_ladder_finds_what_trying_every_score_does(spark, monkeypatch):
    rows = users(900).assign(new=lambda rows: rows["new"] + rows["id"] / 1e5)
    keywords = {
        "scores": "new",
        "key": "id",
        "maximize": "recall",
        "subject_to": "false_positive_rate <= 0.1",
    }
    every = se.tune_threshold(rows, confident=True, **keywords)
    monkeypatch.setattr(confident, "_MAX_CANDIDATES", 60)
    assert se.tune_threshold(rows, confident=True, **keywords).thresholds == every.thresholds
    assert every.evaluation.interval("false_positive_rate")[1] == pytest.approx(0.0985, abs=0.0015)


def test_no_threshold_for_limits_with_and_without_the_baseline_is_an_answer(spark):
    tuning = se.tune_threshold(
        DEV,
        scores=["smooth", "tied"],
        baseline="tied",
        threshold={"tied": 0.5},
        maximize="recall",
        subject_to=["recall >= baseline - 0.2", "precision >= 0.99"],
    )
    assert tuning.thresholds == {"smooth": None, "tied": 0.5}
    assert "The closest is" in tuning.to_pandas().query("model == 'smooth'")["reason"].iloc[0]


def test_too_few_rows_to_be_sure_give_no_threshold_and_say_how_near(spark):
    rows = pd.DataFrame({"label": [1] * 5 + [0] * 5, "p": np.arange(10, 0, -1) / 10})
    tuning = se.tune_threshold(
        rows, scores="p", maximize="recall", subject_to="precision >= 0.9", confident=True
    )
    # Wilson's lower bound for 5 of 5 is 5 / (5 + 1.96 ** 2).
    assert (tuning.thresholds, tuning.to_pandas()["reason"][0]) == (
        {"p": None},
        "No threshold surely meets 'precision >= 0.9'. The closest is 0.6, where precision is 1 "
        "(lower bound 0.565518) and it must be >= 0.9. More rows would narrow the interval; "
        "confident=False goes by the value.",
    )


@pytest.mark.long
def test_a_confident_limit_holds_on_the_population(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 400_000)
    precision = Simulation(spark, tmp_path).tuned_precision(40, rows=5000)
    # Of 40 trials, 1 is expected to miss; tuned on the value, 20 would.
    assert (precision < 0.9).sum() <= 3
    assert (precision >= 0.9).sum() >= 30


def test_a_limit_that_fails_on_test_is_said(spark, capsys):
    rows = pd.DataFrame(
        {"label": [1, 0, 0, 0, 1], "p": [0.9, 0.1, 0.95, 0.92, 0.91], "split": ["dev"] * 2 + ["test"] * 3}
    )
    tuning = se.tune_threshold(
        rows,
        scores="p",
        confident=False,
        dataset_column="split",
        dataset="dev",
        maximize="recall",
        subject_to="precision >= 0.9",
    )
    failure = "p fails 'precision >= 0.9' on test: precision is 0.3333, and must be at least 0.9."
    assert tuning.later_failures == {"p": [failure]}
    tuning.show()
    assert failure in " ".join(capsys.readouterr().out.split())
    assert "on test: precision is 0.3333" in se.report(tuning.evaluation, tuning=tuning).split("<nav")[0]
