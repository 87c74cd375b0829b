"""The public functions spell out `Spec`'s keywords, with its defaults."""

import dataclasses
import inspect
import math

import pytest

import spark_eval as se
from spark_eval.engine.metric_choice import choose_metrics
from spark_eval.spec.spec import KEYWORDS, Spec
from spark_eval.tasks.task import task_named, task_names

DEFAULTS = {field.name: field.default for field in dataclasses.fields(Spec) if field.name != "task"}
FOR_FOLDS = [name for name, keyword in KEYWORDS.items() if keyword.for_cross_validation]
OF_TASKS = {name for task in task_names() for name in task_named(task).keywords}
FOR_THRESHOLDS = [name for name in DEFAULTS if name not in OF_TASKS or name in task_named("binary").keywords]
FOR_PERIODS = [name for name in DEFAULTS if name not in ("dataset_column", "days")]


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (se.evaluate, DEFAULTS),
        (se.tune_threshold, FOR_THRESHOLDS),
        (se.cross_validate, FOR_FOLDS),
        (se.evaluate_periods, FOR_PERIODS),
    ],
)
def test_a_function_has_the_specs_keywords_and_defaults(function, keywords):
    parameters = inspect.signature(function).parameters
    found = {name: parameter.default for name, parameter in parameters.items() if name in DEFAULTS}
    required = {"time": inspect.Parameter.empty} if function is se.evaluate_periods else {}
    assert found == {name: DEFAULTS[name] for name in keywords} | required


def test_evaluate_has_no_keyword_that_the_spec_would_drop():
    assert set(inspect.signature(se.evaluate).parameters) == {"df", "task", *DEFAULTS}


@pytest.mark.parametrize("task", task_names())
def test_a_task_names_only_keywords_and_metrics_that_exist(task):
    task = task_named(task)
    assert all(KEYWORDS[name].task_specific for name in task.keywords if name != "history")  # a table
    names = [*task.usual_metrics, *task.headline_metrics, task.error_metric]
    assert [task.metric(name).name for name in names] == names


def test_costs_of_the_wrong_shape_are_refused_even_if_no_metric_reads_them():
    with pytest.raises(se.SparkEvalError, match="costs must look like"):
        _ = Spec("binary", costs={1: 5}, metrics=["f1"]).costs_by_text


@pytest.mark.parametrize("cost", [True, "5", math.inf])
def test_a_cost_that_is_read_must_be_a_finite_number(cost):
    spec = Spec("binary", costs={0: {1: cost}}, metrics=["expected_cost"])
    with pytest.raises(se.SparkEvalError, match="must be a finite number"):
        choose_metrics(task_named("binary"), spec, [])
