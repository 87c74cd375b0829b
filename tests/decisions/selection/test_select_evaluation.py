import pandas as pd
import pytest

from spark_eval import SparkEvalError, SparkEvalWarning, select
from spark_eval.cross_validation.cross_validation import SUMMARY, CrossValidation
from tests.decisions.built import by_model, cell, evaluation, value


def statuses(choice, model):
    checks = choice.frames["checks"]
    checks = checks[checks["model"] == model]
    return dict(zip(checks["slice"], checks["status"], strict=True))


@pytest.fixture(scope="module")
def carriers():
    """`new` is better overall, but poor on HA, which has 5 positives among many rows."""
    values = [value("old", "f1", 0.7), value("new", "f1", 0.8)]
    cells = []
    for carrier, positives, old, new in [("UA", 100, 0.7, 0.69), ("HA", 5, 0.8, 0.2), (None, 40, 0.6, 0.9)]:
        where = {"carrier": carrier}
        for model, number in [("old", old), ("new", new)]:
            values += [value(model, name, number, where=where) for name in ("precision", "accuracy")]
            cells += [
                cell(model, "1", "1", 2, where=where),
                cell(model, "1", "0", positives - 2, where=where),
            ]
            cells += [cell(model, "0", "1", 500, where=where)]
    return evaluation(values, cells, baseline="old")


def test_the_reason_names_the_slice_that_binds(carriers):
    choice = select(carriers, maximize="f1", subject_to="precision >= 0.695 for each Carrier")
    assert choice.winner is None
    assert by_model(choice, "reason")["new"] == (
        "Fails 'precision >= 0.695 for each Carrier': precision for carrier=HA is 0.2, and must be at least "
        "0.695. The same goes for 1 more check."
    )


def test_min_support_counts_actual_positives_for_precision_and_rows_for_accuracy(carriers):
    choice = select(carriers, maximize="f1", subject_to="precision >= 0.6 for each carrier", min_support=40)
    assert choice.winner == "new"
    assert statuses(choice, "new") == {
        "carrier=UA": "passed",
        "carrier=HA": "exempt",
        "carrier=null": "passed",
    }
    assert choice.frames["checks"]["support"].tolist() == [100, 5, 40] * 2
    assert choice.notes[0].endswith(": carrier=HA.")
    by_rows = select(carriers, maximize="f1", subject_to="accuracy >= 0.6 for each carrier", min_support=40)
    assert by_rows.winner == "old"


def test_a_constraint_with_every_slice_exempt_has_insufficient_evidence(carriers):
    choice = select(carriers, maximize="f1", subject_to="precision > 0 for each carrier", min_support=101)
    assert choice.winner is None
    assert statuses(choice, "new")[None] == "insufficient_evidence"
    assert "the largest has 100" in by_model(choice, "reason")["new"]


@pytest.mark.parametrize(
    ("constraint", "winner"),
    [
        ("precision >= baseline - 1% where carrier = UA", "new"),
        ("precision > baseline - 1% where carrier = UA", "old"),
        ("precision >= baseline - 1% for each carrier", "old"),
        ("precision[true] > 0.8 where carrier = null", "new"),
    ],
)
def test_bounds_on_one_slice_and_against_the_baseline(carriers, constraint, winner):
    assert select(carriers, maximize="f1", subject_to=constraint).winner == winner


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("precision > 0 for each origin", "not sliced by 'origin'"),
        ("precision > 0 where carrier = XX", "Choose from: 'carrier=UA', 'carrier=HA', 'carrier=null'"),
        ("f1 > 0 for each class", "positive class '1'"),
        ("f1[0] > 0", "positive class '1'"),
        ("roc_auc > 0.5", "evaluate's metrics"),
    ],
)
def test_a_constraint_on_what_was_not_measured(carriers, constraint, message):
    with pytest.raises(SparkEvalError, match=message):
        select(carriers, maximize="f1", subject_to=constraint)


def test_a_slice_that_a_model_lacks_does_not_pass():
    values = [value("a", "f1", 0.5), value("b", "f1", 0.9), value("a", "f1", 0.5, where={"g": "x"})]
    assert select(evaluation(values), maximize="f1", subject_to="f1 > 0 for each g").winner == "a"


def test_classes():
    recalls = {"a": {"cat": 0.9, "dog": 0.3}, "b": {"cat": 0.7, "dog": 0.6}}
    values = [value(m, "recall", number, class_=c) for m in recalls for c, number in recalls[m].items()]
    cells = [cell("a", "cat", "cat", 50), cell("a", "dog", "cat", 9)]
    result = evaluation(values, cells, task="multiclass", positive=None)
    keywords = {"maximize": "recall[cat]", "subject_to": "recall >= 0.5 for each class"}
    assert "recall of class dog is 0.3" in by_model(select(result, **keywords), "reason")["a"]
    assert [select(result, **keywords, min_support=n).winner for n in (9, 10)] == ["b", "a"]
    with pytest.raises(SparkEvalError, match="recall_macro"):
        select(result, maximize="recall")


@pytest.mark.parametrize("test", ["test", "Holdout"])
def test_the_dataset_must_be_named_and_test_warns(test):
    numbers = [("a", "dev", 0.9), ("b", "dev", 0.8), ("a", test, 0.1), ("b", test, 0.2)]
    result = evaluation([value(model, "f1", number, dataset) for model, dataset, number in numbers])
    with pytest.raises(SparkEvalError, match="Say which dataset"):
        select(result, maximize="f1")
    assert select(result, maximize="f1", dataset="dev").winner == "a"
    with pytest.warns(SparkEvalWarning, match="test set"):
        assert select(result, maximize="f1", dataset=test).winner == "b"


def test_confident_tells_failed_from_unsettled_and_estimates_the_rows_needed():
    spans = {"sure": (0.7, 0.65, 0.75), "near": (0.625, 0.575, 0.7), "low": (0.55, 0.4, 0.7)}
    spans |= {"bad": (0.4, 0.3, 0.5), "bare": (0.9, None, None)}
    values = [value(model, "recall", number, interval=ends) for model, (number, *ends) in spans.items()]
    facts = {model: {"ms": 5} for model in spans}
    result = evaluation(values, confidence=0.95)
    choice = select(
        result, maximize="recall", subject_to=["recall >= 0.6", "ms < 9"], facts=facts, confident=True
    )
    checks = choice.frames["checks"].head(5)
    unsettled = "insufficient_evidence"
    assert choice.winner == "sure"
    assert checks["status"].tolist() == ["passed", unsettled, unsettled, "failed", unsettled]
    # The intervals allow for five models. One that must shrink k times takes k * k times the 1,000 rows.
    assert checks["lower"][1] < 0.575
    shrink = [(0.625 - checks["lower"][1]) / 0.025, (checks["upper"][2] - 0.55) / 0.05]
    assert checks["rows_needed"][1:3].tolist() == pytest.approx([1000 * (k * k - 1) for k in shrink], abs=1)
    assert "more rows would settle it" in by_model(choice, "reason")["near"]
    assert "no interval" in by_model(choice, "reason")["bare"]


@pytest.mark.parametrize(("metric", "goal", "sign"), [("f1", "maximize", 1), ("error", "minimize", -1)])
def test_confident_keeps_the_baseline_unless_the_paired_interval_clears_it(metric, goal, sign):
    def choose(least_gain, **more):
        paired = sorted([sign * least_gain, sign * 0.2])
        values = [value("old", metric, 0.5), value("new", metric, 0.5 + sign * 0.1, paired=paired)]
        return select(evaluation(values, baseline="old", confidence=0.95), **{goal: metric}, **more)

    assert choose(-0.01, confident=False).winner == choose(0.01).winner == "new"
    assert choose(0.01, confident=True, min_improvement=0.05).winner == "old"
    doubtful = choose(-0.01)
    assert doubtful.winner == "old"
    assert "(interval -0.01 to 0.2), but not beyond noise" in by_model(doubtful, "reason")["new"]


def test_a_confident_bound_on_the_baseline_uses_the_paired_interval():
    values = [value("old", "f1", 0.5), value("new", "f1", 0.6)]
    for group, paired in [("x", (-0.005, 0.01)), ("y", (-0.03, 0.03)), ("z", (-0.05, -0.02))]:
        where, wide = {"g": group}, (0.1, 0.9)
        values += [value("old", "f1", 0.5, where=where, interval=wide)]
        values += [value("new", "f1", 0.5 + sum(paired) / 2, where=where, interval=wide, paired=paired)]
    result = evaluation(values, baseline="old", confidence=0.95)
    choice = select(result, maximize="f1", subject_to="f1 >= baseline - 0.01 for each g", confident=True)
    assert statuses(choice, "new") == {"g=x": "passed", "g=y": "insufficient_evidence", "g=z": "failed"}
    assert choice.winner == "old"


@pytest.mark.parametrize(
    ("new", "winner"), [((0.1, 0.3), "new"), ((-0.3, 0.3), "new"), ((-1.3, -0.5), "old")]
)
def test_a_confident_choice_on_bias_compares_distances_from_zero(new, winner):
    middle = sum(new) / 2
    values = [value("old", "mean_residual", 1.0, interval=(0.8, 1.2))]
    values += [value("new", "mean_residual", middle, interval=new, paired=(middle - 1.05, middle - 0.95))]
    result = evaluation(values, baseline="old", confidence=0.95)
    assert select(result, minimize="mean_residual", confident=True).winner == winner


@pytest.mark.parametrize(("headline", "winner"), [("mean", "a"), ("pooled", "b")])
def test_cross_validation_is_judged_by_its_headline(headline, winner):
    pooled = evaluation([value("a", "f1", 0.6), value("b", "f1", 0.7)])
    summary = pd.DataFrame({"model": ["b", "a"], "metric": "f1", "class": None, "mean": [0.5, 0.65]})
    folds = CrossValidation(
        pooled, pooled, {"summary": SUMMARY.from_rows(summary.to_dict("records"))}, headline
    )
    choice = select(folds, maximize="f1")
    assert (choice.winner, choice.settings.dataset) == (winner, headline)
    assert select(folds, maximize="f1", dataset="pooled").winner == "b"
