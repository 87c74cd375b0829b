"""With default settings, `promote` is true only on evidence, and ordinary correct use still ships."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve

import spark_eval as se
from spark_eval.store.run import run_from_record
from tests.decisions.built import evaluation, value
from tests.support import record_of


def measured(model, metric, number, dataset="all", lead=None, reach=0.02, **more):
    """With an interval of `reach` to either side, and a paired one around `lead`."""
    paired = {} if lead is None else {"paired": (lead - reach, lead + reach)}
    return value(model, metric, number, dataset, interval=(number - reach, number + reach), **paired, **more)


def pair(leads, baseline="old", more=(), **settings):
    """`new` leads `old` in f1 by so much, by dataset."""
    values = [measured("old", "f1", 0.6, dataset) for dataset in leads]
    values += [measured("new", "f1", 0.6 + lead, dataset, lead) for dataset, lead in leads.items()]
    return evaluation([*values, *more], baseline=baseline, **{"confidence": 0.95} | settings)


def both(metric, old, new, dataset="all", **more):
    return [measured(model, metric, own, dataset, **more) for model, own in (("old", old), ("new", new))]


F1, DEV = {"maximize": "f1"}, {"maximize": "f1", "dataset": "dev"}
FACTS = {"facts": {"old": {"ms": 90}, "new": {"ms": 10}}}
DOUBT = {"warnings": ["reversed"], "output_warnings": {"old": ["reversed"]}}
NO_PRECISION = [value("old", "precision", None, note="nothing is flagged"), measured("new", "precision", 0.9)]
ECE = [value("old", "ece", 0.6), value("new", "ece", 0.0066)]
CASES = {
    "a clear lead": (pair({"all": 0.1}), F1, "new", "ship"),
    "a lead within noise": (pair({"all": 0.01}), F1, "old", "keep_baseline"),
    "the same by values": (pair({"all": 0.01}), F1 | {"confident": False}, "new", "within_noise"),
    "no intervals": (pair({"all": 0.1}, confidence=None), F1, "new", "not_tested"),
    "an objective with no interval": (pair({"all": 0}, more=ECE), {"minimize": "ece"}, "new", "not_tested"),
    "a constraint with none": (pair({"all": 0}, more=ECE), F1 | {"subject_to": "ece <= 0.5"}, "new", "ship"),
    "a baseline that cannot be judged": (
        pair({"all": -0.25}, more=NO_PRECISION),
        F1 | {"subject_to": "precision >= 0.6"},
        "old",
        "keep_baseline",
    ),
    "a baseline that surely fails": (
        pair({"all": -0.25}, more=both("recall", 0.2, 0.9)),
        F1 | {"subject_to": "recall >= 0.6"},
        "new",
        "ship",
    ),
    "a baseline that fails only by its value": (
        pair({"all": -0.25}, more=both("recall", 0.59, 0.9)),
        F1 | {"subject_to": "recall >= 0.6", "confident": False},
        "new",
        "within_noise",
    ),
    "a winner that passes only by its value": (
        pair({"all": 0.1}, more=both("recall", 0.2, 0.61)),
        F1 | {"subject_to": "recall >= 0.6", "confident": False},
        "new",
        "not_enough_evidence",
    ),
    "a loss on test": (pair({"dev": 0.1, "test": -0.24}), DEV, "new", "not_confirmed"),
    "a loss on live": (pair({"dev": 0.1, "test": 0.1, "prod": -0.24}), DEV, "new", "not_confirmed"),
    "a loss on any confirm_on": (
        pair({"dev": 0.1, "may": -0.24}),
        DEV | {"confirm_on": "may"},
        "new",
        "not_confirmed",
    ),
    "a loss on test within noise": (pair({"dev": 0.1, "test": -0.01}), DEV, "new", "ship"),
    # Alone, -0.021 with a reach of 0.02 would be beyond noise.
    "one of two within their allowance": (pair({"dev": 0.1, "test": -0.021, "live": 0}), DEV, "new", "ship"),
    "a loss to a baseline that fails there": (
        pair(
            {"dev": -0.1, "test": -0.1},
            more=[*both("recall", 0.2, 0.9, "dev"), *both("recall", 0.2, 0.9, "test")],
        ),
        DEV | {"subject_to": "recall >= 0.6"},
        "new",
        "ship",
    ),
    "a failure on test": (
        pair(
            {"dev": 0.1, "test": 0.1},
            more=[*both("recall", 0.4, 0.4, "dev"), *both("recall", 0.4, 0.117, "test")],
        ),
        DEV | {"subject_to": "recall >= 0.25"},
        "new",
        "not_confirmed",
    ),
    "training rows": (pair({"Train": 0.1}), F1, "new", "in_doubt"),
    "training rows by a split": (pair({"fit": 0.1}, training_datasets=["fit"]), F1, "new", "in_doubt"),
    "training rows, accepted": (pair({"train": 0.1}), F1 | {"accept_warnings": True}, "new", "in_doubt"),
    "keys of training rows": (
        pair({"train": 0.1, "dev": 0.1}, shared_keys=[["dev", "train"]]),
        DEV,
        "new",
        "in_doubt",
    ),
    "a warning": (replace(pair({"all": 0.1}), **DOUBT), F1, "new", "in_doubt"),
    "an accepted one": (replace(pair({"all": 0.1}), **DOUBT), F1 | {"accept_warnings": True}, "new", "ship"),
    "a warning about a third model": (
        replace(pair({"all": 0.1}, more=[measured("x", "f1", 0.1, lead=-0.5)]), output_warnings={"x": ["!"]}),
        F1,
        "new",
        "ship",
    ),
    "other rows": (
        evaluation(
            [measured("old", "f1", 0.25), measured("new", "f1", 0.9, rows=500)],
            baseline="old",
            confidence=0.95,
        ),
        F1 | {"subject_to": "f1 >= 0.5"},
        "new",
        "not_tested",
    ),
    "one model alone": (
        evaluation([measured("a", "f1", 0.5)], confidence=0.95),
        F1,
        "a",
        "nothing_to_decide",
    ),
    "a first model that is good enough": (
        evaluation([measured("a", "f1", 0.5)], confidence=0.95),
        F1 | {"subject_to": "f1 >= 0.4"},
        "a",
        "ship",
    ),
    "a first model that is only quick": (
        evaluation([measured("a", "f1", 0.5)], confidence=0.95),
        F1 | {"subject_to": "ms < 9", "facts": {"a": {"ms": 1}}},
        "a",
        "not_tested",
    ),
    "a cheaper model that is no worse": (
        pair({"all": 0}),
        {"minimize": "ms", "subject_to": "f1 >= baseline - 0.03"} | FACTS,
        "new",
        "ship",
    ),
    "a cheaper model of any quality": (pair({"all": -0.5}), {"minimize": "ms"} | FACTS, "new", "not_tested"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_and_what_a_stored_run_makes_of_it(name):
    result, goal, winner, verdict = CASES[name]
    choice = se.select(result, **goal)
    assert (choice.winner, choice.verdict, choice.promote) == (winner, verdict, verdict == "ship")
    assert verdict != "not_tested" or "within noise" not in se.report(result, choice)
    run = run_from_record(record_of("r", result, selection=choice), None)
    assert run.selection.summary() == se.select(run.result, **goal).summary() == choice.summary()


def test_a_warning_is_stored_with_the_decision_even_when_it_is_accepted():
    result, goal, _, _ = CASES["an accepted one"]
    assert se.select(result, **goal).summary()["warnings"] == ["reversed"]


def test_an_older_run_keeps_what_it_decided_and_is_chosen_from_by_the_new_rules():
    reversed_ = "Model 'old' looks reversed."
    result = replace(pair({"all": 0.01}), warnings=[reversed_])
    facts = {"old": {"ratio of cost": 1}, "new": {"ratio of cost": 1}}
    choice = se.select(result, maximize="f1", subject_to="`ratio of cost` < 2", facts=facts, confident=False)
    as_typed = replace(
        choice,
        settings=replace(choice.settings, subject_to=["ratio of cost < 2"]),
        frames=choice.frames | {"checks": choice.frames["checks"].assign(constraint="ratio of cost < 2")},
    )
    record = record_of("r", result, selection=as_typed)
    del record.results["selection"]["promote"], record.results["evaluation"]["output_warnings"]
    run = run_from_record(record, None)
    assert (run.selection.verdict, run.selection.promote) == ("within_noise", True)
    assert set(run.selection.frames["checks"]["constraint"]) == set(run.selection.settings.subject_to)
    assert "ratio of cost" in se.report(run)
    assert se.select(run.result, maximize="f1").summary()["warnings"] == [reversed_]


@pytest.mark.parametrize("metric", ["false_negative_rate", "mase", "smape", "mae"])
def test_a_plain_table_knows_the_direction_of_every_built_in_metric(metric):
    with pytest.raises(se.SparkEvalError, match="would pick the worst model"):
        se.select(pd.DataFrame({"model": ["a", "b"], metric: [0.1, 0.9]}), maximize=metric)


@pytest.mark.parametrize(
    ("settings", "confirm_on", "message"),
    [
        (
            {"shared_keys": [["dev", "test"]], "dataset_column": "part"},
            "test",
            "keys that are in 'dev'.*'part'",
        ),
        ({}, "train", "These are training rows"),
        ({"training_datasets": ["test"]}, "test", "include a split's training rows"),
    ],
)
def test_rows_that_chose_or_trained_cannot_confirm(settings, confirm_on, message):
    with pytest.raises(se.SparkEvalError, match=message):
        se.select(
            pair(dict.fromkeys(["train", "dev", "test"], 0.1), **settings), confirm_on=confirm_on, **DEV
        )


def test_the_report_says_what_test_did_and_did_not_confirm():
    result = pair({"dev": 0.1, "test": 0.01})
    choice = se.select(result, subject_to=["f1 >= 0.3", "ms < 99"], confirm_on="test", **DEV, **FACTS)
    assert choice.on_confirmation == (
        "It meets 'f1 >= 0.3' on test too. On test, new leads the baseline only within noise: its f1 is "
        "0.61, against 0.6."
    )
    page = se.report(result, choice)
    assert ("Constraints confirmed" in page, "Leads on dev" in page, "Clear lead" in page) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(("bound", "verdict"), [(5.4, "not_enough_evidence"), (11, "ship")])
def test_a_loss_with_heavy_tails_must_clear_its_bound_twice_over(bound, verdict):
    rows = [value("m", "rmse", 5.0, interval=(4.7, 5.3), heavy_tails=True)]
    choice = se.select(
        evaluation(rows, task="regression", confidence=0.95), minimize="rmse", subject_to=f"rmse <= {bound}"
    )
    assert (choice.verdict, choice.frames["checks"]["upper"][0]) == (verdict, 10.6)
    assert verdict == "ship" or "heavy tails" in choice.to_pandas()["reason"][0]


@pytest.mark.parametrize(
    "constraint",
    ["abs(mean_residual) <= 0.3", "-0.3 <= mean_residual <= 30%", "0.3 >= mean_residual >= -0.3"],
)
def test_a_range_bounds_both_sides(constraint):
    numbers = {"low": -0.5, "near low": -0.29, "inside": 0.1, "near high": 0.31, "high": 0.5}
    rows = [measured(model, "mean_residual", number) for model, number in numbers.items()]
    result = evaluation(rows, task="regression", confidence=0.95)
    choice = se.select(result, minimize="mean_residual", subject_to=constraint)
    unsettled = "insufficient_evidence"
    assert choice.frames["checks"][["constraint", "bound", "status"]].to_numpy().tolist() == [
        [constraint, bound, status]
        for bound, status in zip(
            [-0.3, -0.3, 0.3, 0.3, 0.3], ["failed", unsettled, "passed", unsettled, "failed"], strict=True
        )
    ]
    assert "must be at most 0.3" in choice.to_pandas().set_index("model")["reason"]["high"]
    assert "Ship inside" in se.report(result, choice)


@pytest.mark.parametrize(
    "constraint",
    ["abs(f1) >= 0.3", "abs(f1) <= baseline", "0.2 <= f1 <= 0.1", "0.1 <= f1 >= 0.2", "0 < f1 < baseline"],
)
def test_what_is_no_range_is_refused(constraint):
    with pytest.raises(se.SparkEvalError, match="abs|range"):
        se.select(pair({"all": 0.1}), maximize="f1", subject_to=constraint)


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(0), 6000
    label = (rng.random(count) < 0.3).astype(int)
    old, new = (ndtr(rng.normal(size=count) + lead * label - shift) for lead, shift in ((1.2, 2), (2.4, 1.2)))
    part = np.where(np.arange(count) % 2, "dev", "test")
    return pd.DataFrame({"id": range(count), "label": label, "old": old, "new": new, "part": part})


def test_a_tuned_model_ships_against_the_baseline_as_it_is_in_production(spark, rows):
    goal = {
        "maximize": "f1",
        "subject_to": ["precision >= 0.7", "0.1 <= selection_rate <= 0.3"],
        "dataset": "dev",
    }
    tuning = se.tune_threshold(
        rows,
        scores=["old", "new"],
        baseline="old",
        threshold={"old": 0.5},
        key="id",
        dataset_column="part",
        **goal,
    )
    choice = se.select(tuning.evaluation, **goal)
    assert (tuning.thresholds["old"], choice.winner, choice.verdict) == (0.5, "new", "ship")
    # The threshold is the best that passes, so the range's ceiling binds, at the very interval of select.
    assert 0.297 < choice.frames["checks"].query("model == 'new'")["upper"].iloc[1] <= 0.3


@pytest.mark.parametrize(
    ("tuned", "without_margin", "verdict"),
    [(0.6, 0.65, "ship"), (0.6, 0.69, "within_noise"), (None, 0.65, "ship"), (None, 0.69, "within_noise")],
)
def test_a_tuned_baseline_is_beaten_as_it_would_be_with_no_margin(tuned, without_margin, verdict):
    """The challenger's f1 is from 0.68 to 0.72, and its lead from 0.08 to 0.12."""
    old = value("old", "f1", None) if tuned is None else measured("old", "f1", tuned)
    settings = {"tuned_on": "all", "baseline_without_margin": {"f1": without_margin}}
    result = evaluation(
        [old, measured("new", "f1", 0.7, lead=0.1)], baseline="old", confidence=0.95, **settings
    )
    assert se.select(result, maximize="f1", subject_to="f1 >= 0.5").verdict == verdict


def test_tuning_keeps_what_the_baseline_would_reach_with_no_margin(spark, rows):
    goal = {
        "scores": ["old", "new"],
        "baseline": "old",
        "maximize": "recall",
        "subject_to": "precision >= 0.7",
    }
    few = rows[:1000]
    precision, recall, _ = precision_recall_curve(few["label"], few["old"])
    kept = se.tune_threshold(few, **goal).evaluation.settings.baseline_without_margin
    assert kept == {"recall": pytest.approx(recall[precision >= 0.7].max())}


def test_a_winner_that_flags_nothing_on_test_is_not_confirmed(spark, rows):
    dead = rows.assign(new=rows["new"] * (rows["part"] == "dev"))
    result = se.evaluate(dead, "binary", scores="new", dataset_column="part", confidence=0.95)
    choice = se.select(result, subject_to="precision >= 0.6", **DEV)
    assert (choice.verdict, "It flags no row on test" in choice.reason) == ("not_confirmed", True)


def test_a_dead_model_does_not_ship_for_want_of_a_rival(spark, rows):
    table = rows.assign(dead=0.0, low=rows["new"] / 10)
    keywords = {"scores": ["new", "dead", "low"], "metrics": ["default", "roc_auc"], "confidence": 0.95}
    result = se.evaluate(table, "binary", baseline="new", **keywords)
    fast = {"subject_to": "ms < 5", "facts": {"new": {"ms": 9}, "dead": {"ms": 1}, "low": {"ms": 2}}}
    assert [se.select(result, maximize=metric, **fast).verdict for metric in ("f1", "roc_auc")] == [
        "not_enough_evidence",
        "ship",
    ]


def test_what_the_rows_put_in_doubt_reaches_the_verdict(spark, rows):
    table = rows.assign(backwards=1 - rows["new"], copy=rows["new"], id=rows["id"] // 2)
    with pytest.warns(se.SparkEvalWarning, match="'backwards' looks reversed"):
        result = se.evaluate(
            table,
            "binary",
            scores=["backwards", "new", "copy"],
            key="id",
            dataset_column="part",
            confidence=0.95,
        )
    assert se.select(result, baseline="backwards", **DEV).verdict == "in_doubt"
    with pytest.raises(se.SparkEvalError, match="has keys that are in 'dev' too"):
        se.select(result, confirm_on="test", **DEV)
    # A copy never disagrees, so it has no paired test. It is no worse all the same.
    facts = {"backwards": {"ms": 1}, "new": {"ms": 9}, "copy": {"ms": 2}}
    cheaper = {"minimize": "ms", "facts": facts, "baseline": "new", "dataset": "dev"}
    assert se.select(result, subject_to="f1 >= baseline - 0.02", **cheaper).summary()["promote"] is True
    assert se.select(result, subject_to="f1 >= baseline", **cheaper).verdict == "keep_baseline"


@pytest.mark.parametrize("baseline", ["old", None])
def test_long_input_with_no_key_is_not_tested(spark, rows, baseline):
    long = rows.melt(["id", "label"], ["old", "new"], "model", "score")
    result = se.evaluate(
        long, "binary", scores="score", model_column="model", baseline=baseline, confidence=0.95
    )
    choice = se.select(result, maximize="accuracy")
    assert (choice.winner, choice.verdict, "give key=" in choice.reason) == ("new", "not_tested", True)


def test_a_cross_validation_of_a_training_part_ships(spark, rows):
    train = se.split(rows.drop(columns="part"), {"train": 0.8, "test": 0.2}, key="id").where(
        "split = 'train'"
    )
    estimators = {"prior": DummyClassifier(), "logistic": LogisticRegression()}
    folds = se.cross_validate(
        train, estimators, "binary", features=["new"], folds=2, key="id", confidence=0.95
    )
    verdicts = [se.select(folds, maximize="accuracy", dataset=dataset).verdict for dataset in (None, "mean")]
    again = se.evaluate(
        folds.predictions, "binary", scores=["prior_score", "logistic_score"], confidence=0.95
    )
    assert [*verdicts, se.select(again, maximize="accuracy").verdict] == ["ship"] * 3
