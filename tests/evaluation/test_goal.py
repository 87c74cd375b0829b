"""One goal serves selection, tuning and the jobs."""

import pytest

import spark_eval as se
from spark_eval.evaluation.goal import Goal


def test_a_goal_says_which_metrics_and_slicings_it_needs():
    constraints = ["f1 > 0 for each OS, day", "recall[dog] > baseline where country = DE", "ms < 5"]
    goal = Goal.of(maximize=" recall[cat] ", subject_to=constraints, min_support=5.0)
    assert (goal.objective, goal.scope.class_, goal.min_support) == ("recall[cat]", "cat", 5)
    assert goal.metrics == ["recall", "f1", "ms"]
    assert goal.with_slicings([["day", "os"]]) == [["day", "os"], ["country"]]
    with pytest.raises(
        se.SparkEvalError, match=r"'recall\[dog\] > baseline where country = DE' needs a baseline"
    ):
        goal.require_baseline(None)


def test_a_custom_metric_may_be_tuned_on_whatever_its_name():
    assert Goal.of(maximize="gain, net [EUR]", custom_names=["gain, net [EUR]"]).metrics == [
        "gain, net [EUR]"
    ]


@pytest.mark.parametrize(
    ("sense", "known", "expected"), [("maximize", None, "higher"), ("minimize", "zero", "zero")]
)
def test_the_direction_is_the_metrics_own_where_it_has_one(sense, known, expected):
    assert Goal.of(**{sense: "x"}).direction(known) == expected
