import math

import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from spark_eval import SparkEvalError, diagnose, rank_changes
from tests.decisions.built import cell, evaluation, value
from tests.support import frame

ERRORS = {"train": 0.08, "dev": 0.10}


def test_the_target_decides_between_bias_and_variance():
    far, near = diagnose(ERRORS, target=0.01), diagnose(ERRORS, target=0.075)
    assert (far.bottleneck, far.remedy) == ("train", "a bigger model, or a better optimizer")
    assert (near.bottleneck, near.remedy) == ("dev", "regularization, or more training data")
    assert far.to_pandas()["gap"].tolist() == pytest.approx([0.07, 0.02])
    assert near.reason == "The bottleneck is dev: error goes from 0.08 at train to 0.1 at dev, a gap of 0.02."


@pytest.mark.parametrize("stage", ["train", "dev", "test", "live"])
@pytest.mark.parametrize(("metric", "sign"), [("error", 1), ("accuracy", -1), ("mean_residual", -1)])
def test_each_gap_can_be_the_bottleneck_in_any_direction(stage, metric, sign):
    level = target = 0.9 if metric == "accuracy" else 0.0
    numbers = {}
    for name, alias in {"train": "Training", "dev": "validation", "test": "test", "live": "prod"}.items():
        numbers[alias] = level = level + sign * (0.1 if name == stage else 0.01)
    found = diagnose(numbers, metric, target=target)
    assert found.bottleneck == stage
    assert not found.to_pandas()["remedy"].str.contains("early").any()


def test_no_gap_no_bottleneck_and_a_tie_goes_to_the_earlier():
    none = diagnose({"train": 0.3, "dev": 0.1 + 0.2, "test": 0.2})
    assert (none.bottleneck, none.remedy) == (None, None)
    assert diagnose({"target": 0.2, "train": 0.3, "dev": 0.4}).bottleneck == "train"


def test_a_gap_over_a_missing_stage_gets_both_remedies():
    found = diagnose({"train": 0.1, "dev": None, "q4": 0.3, "q5": 0.9}, stages={"test": "q4"})
    assert (found.bottleneck, found.remedy) == (
        "test",
        "regularization, or more training data; or a bigger dev set",
    )
    assert [note[:16] for note in found.notes] == ["error is null at", "Left out, as no ", "With no dev set,"]


def test_plain_tables_long_and_wide(spark):
    long = frame(spark, model=[*"aabb"], dataset=["train", "dev"] * 2, clicks=[9, 8, 9, 2])
    found = diagnose(long, "clicks", model="b", direction="higher")
    assert [tuple(row) for row in found.table.select("stage", "gap", "lower").collect()] == [("dev", 7, None)]
    assert diagnose(pd.DataFrame([ERRORS]), target=0.01).bottleneck == "train"


def test_a_gap_within_noise_is_no_bottleneck():
    spans = {"train": (0.10, 0.097, 0.103), "dev": (0.12, 0.116, 0.124), "test": (0.17, 0.11, 0.25)}
    values = [value("m", "error", number, name, interval=ends) for name, (number, *ends) in spans.items()]
    found = diagnose(evaluation(values, confidence=0.95))
    assert found.bottleneck == "dev"
    assert found.to_pandas()["lower"].tolist() == pytest.approx(
        [0.02 - 0.005, 0.05 - math.hypot(0.004, 0.06)]
    )
    assert found.to_pandas()["upper"].tolist() == pytest.approx(
        [0.02 + 0.005, 0.05 + math.hypot(0.004, 0.08)]
    )
    assert "noise" in diagnose(evaluation(values[1:], confidence=0.95)).reason


def mixed(metric, slices_by_dataset, overall=None):
    """Each dataset's slices are {name: (rows, value)}. The overall value is their mean unless given."""
    values = []
    for dataset, slices in slices_by_dataset.items():
        power = 2 if metric == "rmse" else 1
        mean = sum(n * v**power for n, v in slices.values()) / sum(n for n, _ in slices.values())
        values.append(value("m", metric, overall or mean ** (1 / power), dataset))
        values += [
            value("m", metric, v, dataset, {"g": g}, rows=n, support=n) for g, (n, v) in slices.items()
        ]
    return diagnose(evaluation(values), metric)


@pytest.mark.parametrize("metric", ["error", "accuracy", "rmse"])
def test_a_gap_that_is_all_slice_mix_is_all_explained(metric):
    found = mixed(
        metric, {"test": {"a": (900, 0.1), None: (100, 0.5)}, "live": {"a": (500, 0.1), None: (500, 0.5)}}
    )
    shift = found.frames["shifts"].iloc[0]
    assert shift["explained"] == pytest.approx(found.to_pandas()["gap"][0])
    assert (shift["shifted"], shift["distance"]) == (True, pytest.approx(0.4))
    assert "g=null goes from 10% to 50% of the rows" in found.notes[0]


def test_a_gap_within_the_slices_is_not_the_mix():
    found = mixed(
        "error", {"test": {"a": (90, 0.1), "b": (10, 0.5)}, "live": {"a": (900, 0.3), "b": (100, 0.7)}}
    )
    assert found.frames["shifts"]["explained"][0] == pytest.approx(0)
    assert found.notes == []


def test_a_gap_is_not_split_where_that_has_no_meaning():
    apart = mixed("error", {"test": {"may": (90, 0.1)}, "live": {"june": (90, 0.3)}})
    uneven = mixed("f1", {name: {"a": (90, 0.1), "b": (10, 0.5)} for name in ("test", "live")}, overall=0.4)
    for found, cause in [(apart, "only one of the two"), (uneven, "not the mean")]:
        assert found.frames["shifts"]["explained"].isna().all()
        assert cause in found.frames["shifts"]["note"][0]


@pytest.mark.parametrize(
    ("test", "live", "shifted"),
    [
        ((7000, 3000), (6000, 4000), True),
        ((70, 30), (60, 40), False),  # may be chance
        ((700_000, 300_000), (690_000, 310_000), False),  # sure, but slight
        ((99_000, 1000), (98_000, 2000), True),  # few rows, but the rare class doubles
    ],
)
def test_class_shift(test, live, shifted):
    counts = {"test": test, "live": live}
    cells = [cell("m", str(y), "0", n, name) for name in counts for y, n in enumerate(counts[name])]
    found = diagnose(evaluation([value("m", "error", 0.1, "test"), value("m", "error", 0.15, "live")], cells))
    shift = found.frames["shifts"].iloc[0]
    assert (shift["shifted"], shift["largest_change"]) == (shifted, "1")
    assert shift["p_value"] == pytest.approx(chi2_contingency([test, live], correction=False)[1])
    assert any("mix of classes" in note for note in found.notes) == shifted
    # Every positive is missed, so the error moves with their share.
    moved = live[1] / sum(live) - test[1] / sum(test)
    assert shift["explained"] == pytest.approx(moved)
    assert ("mix of classes" in found.reason) == shifted


def test_a_shift_behind_under_a_tenth_of_the_gap_is_noted_but_not_blamed():
    counts = {"test": (99_000, 1000), "live": (98_200, 1800)}
    cells = [cell("m", str(y), "0", n, name) for name in counts for y, n in enumerate(counts[name])]
    found = diagnose(evaluation([value("m", "error", 0.1, "test"), value("m", "error", 0.2, "live")], cells))
    assert any("accounts for 0.008 of the gap of 0.1" in note for note in found.notes)
    assert "mix of classes" not in found.reason


@pytest.mark.parametrize(
    ("numbers", "keywords", "message"),
    [
        ({"train": 0.1}, {}, "two or more"),
        ({"a": 0.1, "b": 0.2}, {}, "stages="),
        ({"train": 0.1, "val": 0.2, "validation": 0.2}, {}, "could be the dev set"),
        ({"train": 0.1, "dev": "high"}, {}, "must be a number"),
        (ERRORS, {"target": float("nan")}, "finite number"),
        (ERRORS, {"metric": "clicks"}, "direction="),
        (ERRORS, {"direction": "higher"}, "is 'lower'"),
        (ERRORS, {"stages": {"final": "dev"}}, "must be one of"),
        (ERRORS, {"stages": {"test": "july"}}, "no dataset 'july'"),
        (ERRORS, {"stages": {"test": "dev", "live": "dev"}}, "twice"),
        (pd.DataFrame({"dataset": ["dev", "dev"], "error": 0.1}), {}, "one row for each"),
        (evaluation([value("a", "error", 0.1), value("b", "error", 0.1)]), {}, "Say which model"),
        (0.1, {}, "not float"),
    ],
)
def test_bad_input(numbers, keywords, message):
    with pytest.raises(SparkEvalError, match=message):
        diagnose(numbers, **keywords)


def test_rank_changes_lists_opposite_orders_and_not_ties_or_nulls():
    table = pd.DataFrame({"model": [*"ABCDE"], "mse": [25, 30, 20, 25, None], "mae": [4, 3.5, 4.5, 3.5, 1]})
    changes = rank_changes(table, "mse", "mae")
    assert [change[:2] for change in changes] == [("A", "B"), ("C", "A"), ("C", "B"), ("C", "D")]
    assert changes[0] == ("A", "B", 5, 0.5, "all")
    assert rank_changes(table.assign(r2=-table["mse"]), "mse", "r2") == []


def test_rank_changes_between_two_results_covers_each_dataset():
    def errors(a_on_dev):
        numbers = [("a", "dev", a_on_dev), ("b", "dev", 0.2), ("a", "test", 0.1), ("b", "test", 0.2)]
        return evaluation([value(model, "error", number, dataset) for model, dataset, number in numbers])

    assert [(c.winner, c.dataset) for c in rank_changes(errors(0.1), "error", other=errors(0.3))] == [
        ("a", "dev")
    ]
    assert rank_changes(errors(0.1), "error", other=errors(0.3), dataset="test") == []


def test_rank_changes_needs_two_views_two_models_and_a_direction():
    table = pd.DataFrame({"model": [*"ab"], "mse": [1, 2], "size": [2, 1]})
    with pytest.raises(SparkEvalError, match="second metric"):
        rank_changes(table, "mse")
    with pytest.raises(SparkEvalError, match="two models"):
        rank_changes(table, "mse", other=table.head(1))
    with pytest.raises(SparkEvalError, match="higher or a lower 'size'"):
        rank_changes(table, "mse", "size")
