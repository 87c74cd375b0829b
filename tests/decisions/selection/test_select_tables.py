import json
import random

import pandas as pd
import pytest
from chispa import assert_df_equality

from spark_eval import SparkEvalError, SparkEvalWarning, select
from tests.decisions.built import by_model
from tests.support import frame

TIMED = pd.DataFrame({"model": ["A", "B", "C"], "f1": [0.90, 0.92, 0.92], "latency_ms": [80, 95, 1500]})
ERRORS = {"model": ["A", "B", "C"], "MSE": [25, 30, 20], "MAE": [4, 3.5, 4.5], "R2": [0.85, 0.82, 0.88]}


def test_the_best_model_that_is_fast_enough_wins():
    choice = select(TIMED, maximize="f1", subject_to="latency_ms < 100")
    assert choice.winner == "B"
    assert by_model(choice, "feasible") == by_model(choice, "pareto") == {"B": True, "A": True, "C": False}
    assert by_model(choice, "reason") == {
        "B": "It has the best f1 (0.92) of the 2 models that qualify.",
        "A": "Qualifies, but its f1 is 0.9, against 0.92 for B.",
        "C": "Fails 'latency_ms < 100': latency_ms is 1,500, and must be under 100.",
    }


def test_a_spark_table_in_and_spark_tables_out(spark):
    table = frame(spark, ERRORS)
    assert select(table, minimize="mse").winner == "C"
    choice = select(table, minimize="MAE", subject_to=["R2 >= 83%"])
    assert_df_equality(
        choice.table.select("model", "objective", "rank", "selected"),
        frame(
            spark, model=[*"ACB"], objective=[4, 4.5, 3.5], rank=[1, 2, None], selected=[True, False, False]
        ),
    )
    assert [row.status for row in choice.checks.collect()] == ["passed", "failed", "passed"]


def test_each_metric_has_its_own_winner():
    assert [select(pd.DataFrame(ERRORS), minimize=name).winner for name in ("MSE", "MAE")] == ["C", "B"]


def test_no_feasible_model_is_an_answer():
    choice = select(TIMED, maximize="f1", subject_to=["latency_ms < 10", "f1 > 0.5"])
    assert (choice.winner, choice.reason) == (None, "No model qualifies. None meets 'latency_ms < 10'.")
    assert "at once" in select(TIMED, maximize="f1", subject_to=["latency_ms < 90", "f1 > 0.91"]).reason
    assert json.loads(json.dumps(choice.summary(), allow_nan=False))["promote"] is False


def test_ties_go_to_the_baseline_then_to_the_first_and_are_reported():
    first, kept = select(TIMED, maximize="f1"), select(TIMED, maximize="f1", baseline="C")
    assert (first.winner, first.tied, kept.winner, kept.tied) == ("B", ["C"], "C", ["B"])
    assert by_model(first, "rank") == {"B": 1, "C": 1, "A": 3}
    assert "a tie goes to the baseline" in by_model(kept, "reason")["B"]
    noisy = pd.DataFrame({"model": ["a", "b"], "f1": [0.3, 0.1 + 0.2]})
    assert select(noisy, maximize="f1").winner == "a"


def test_min_improvement_keeps_a_baseline_that_qualifies():
    def choose(margin, **more):
        return select(TIMED, maximize="f1", baseline="A", min_improvement=margin, **more)

    assert [choose(margin).winner for margin in (0, 0.02, 0.021)] == ["B", "B", "A"]
    assert (
        choose(0.03).reason
        == "Keep A. Its f1 is 0.9, and B and C do not beat the baseline by the 0.03 required."
    )
    assert "beats the baseline by 0.02, but not by the 0.03" in by_model(choose(0.03), "reason")["B"]
    fallen = choose(0.5, subject_to="f1 > 0.91")
    assert (fallen.winner, fallen.verdict, fallen.summary()["promote"]) == ("B", "not_tested", False)
    assert "does not qualify" in fallen.notes[0]


def test_null_never_passes_and_never_wins():
    table = pd.DataFrame({"model": [*"abc"], "error": [None, 0.2, 0.3], "size": [1, float("nan"), 1]})
    choice = select(table, minimize="error", subject_to="size < 5")
    assert choice.winner == "c"
    assert "error is null" in by_model(choice, "reason")["a"]
    assert "size is null" in by_model(choice, "reason")["b"]


def test_the_mean_residual_nearest_zero_is_best():
    table = pd.DataFrame({"model": [*"abc"], "mean_residual": [-5, 0.5, -1]})
    assert by_model(select(table, minimize="mean_residual"), "rank") == {"b": 1, "c": 2, "a": 3}


def test_facts_serve_as_constraints_and_as_the_objective():
    facts = {"A": {"cost": 1}, "B": {"cost": 3}, "C": {"cost": 2}, "retired": {"cost": 0}}
    assert select(TIMED, minimize="cost", subject_to="f1 >= 0.92", facts=facts).winner == "C"
    partial = select(TIMED, maximize="f1", subject_to="cost < 9", facts={"A": {"cost": 1}})
    assert partial.winner == "A"
    assert "facts gives none" in by_model(partial, "reason")["B"]


def test_the_shape_of_to_pandas_is_a_plain_table_too():
    table = pd.DataFrame(
        {"model": [*"ababa"], "dataset": ["dev", "dev", "train", "train", "dev"]}
        | {
            "slice": ["overall"] * 4 + ["g=1"],
            "recall[x]": [0.9, 0.8, 0, 1, 0],
            "recall[y]": [0.1, 0.7, 1, 1, 0],
        }
    )
    assert select(table, maximize="recall[x]", dataset="dev").winner == "a"
    each = "recall > 0.5 for each class"
    assert (
        select(table.set_index("model"), maximize="recall[x]", dataset="dev", subject_to=each).winner == "b"
    )


def test_a_reason_shows_enough_digits_to_be_true():
    table = pd.DataFrame({"model": ["a"], "recall": [0.599996]})
    reason = by_model(select(table, maximize="recall", subject_to="recall >= 0.6"), "reason")["a"]
    assert "is 0.599996, and must be at least 0.6" in reason


def test_a_constraint_that_points_the_wrong_way_warns():
    with pytest.warns(SparkEvalWarning, match="rules out good values"):
        select(TIMED, maximize="f1", subject_to="f1 < 0.91")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"maximize": None}, "one of maximize= and minimize="),
        ({"minimize": "latency_ms"}, "one of maximize= and minimize="),
        ({"maximize": None, "minimize": "f1"}, "worst model.*Use maximize="),
        ({"subject_to": "latency < 1"}, "In the constraint 'latency < 1'.*Did you mean 'latency_ms'"),
        ({"subject_to": "f1 > 0 for each carrier"}, "no slices"),
        ({"subject_to": "f1 > 0 for each class"}, "no value for each class"),
        ({"subject_to": "f1 > baseline"}, "needs a baseline"),
        ({"min_improvement": 0.1}, "needs a baseline"),
        ({"min_improvement": -1, "baseline": "A"}, "at least 0"),
        ({"min_support": 1.5}, "whole number"),
        ({"baseline": "Z"}, "no model 'Z'"),
        ({"confident": True}, "needs intervals"),
        ({"dataset": "dev"}, "no dataset column"),
        ({"facts": {"A": 80}}, "facts must look like"),
        ({"facts": {"a": {"size": 1}}}, "Did you mean 'A'"),
        ({"facts": {"A": {"size": "80 MB"}}}, "'size' of model 'A' must be a number"),
        ({"facts": {"A": {"f1": 1}}}, "both a fact and a metric"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(SparkEvalError, match=message):
        select(TIMED, **{"maximize": "f1", **keywords})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TIMED.drop(columns="model"), "needs a 'model' column"),
        (TIMED.assign(model="A"), "has 3 rows"),
        (TIMED.assign(model=["A", None, "C"]), "null in 1 rows"),
        (TIMED.assign(f1="0,9"), "must be a number"),
        (TIMED.assign(dataset=["dev", "dev", "test"]), "Say which dataset"),
        (TIMED.head(0), "no rows"),
        ([1, 2], "not list"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(SparkEvalError, match=message):
        select(table, maximize="f1")


def test_the_choice_equals_a_brute_force_search():
    rng = random.Random(0)
    for _ in range(100):
        rows = [(f"m{i}", rng.randint(0, 4), rng.randint(0, 4)) for i in range(rng.randint(1, 6))]
        limit = rng.randint(0, 4)
        table = pd.DataFrame(rows, columns=["model", "gain", "size"])
        choice = select(table, maximize="gain", subject_to=f"size < {limit}")
        assert choice.winner == max((r for r in rows if r[2] < limit), key=lambda r: r[1], default=[None])[0]
        beaten = {m for m, g, s in rows if any(h >= g and t <= s and (h, t) != (g, s) for _, h, t in rows)}
        assert {model for model, on_front in by_model(choice, "pareto").items() if not on_front} == beaten
