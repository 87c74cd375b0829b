"""The base class of tasks, the records in which a task describes itself, and the registry.

Other code reads a task's attributes, and never tests its name.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.base.classes import Class
from spark_eval.base.errors import SparkEvalError, require_choice
from spark_eval.columns.source import Fields, InputColumn, Priority, RowCheck, SourceColumns
from spark_eval.metrics.registry import MetricDefinition, find_metric, names_in_sets, unknown_metric
from spark_eval.spark.frames import spark_frame
from spark_eval.spec.models import Model
from spark_eval.spec.spec import KEYWORDS, Spec
from spark_eval.statistics.manifest import ClassRules
from spark_eval.statistics.measures import Measure, Weight, field_names
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics

AnySpec = TypeVar("AnySpec", bound=Spec)
_REQUIRED_TRAITS = {
    "name": str,
    "title": str,
    "metric_sets": tuple,
    "usual_metrics": tuple,
    "headline_metrics": tuple,
    "error_metric": str,
}


@dataclass(frozen=True)
class CurveSet:
    """The curves that a task offers, and the words that views use for them."""

    names: tuple[str, ...]
    title: str
    noun: str
    lead: str  # `{on}` stands for the words that name the dataset
    needs_scores: bool = False


NO_CURVES = CurveSet((), "", "", "")
SCORE_CURVES = CurveSet(
    ("roc", "precision_recall", "calibration"),
    title="Curves",
    noun="curves of scores",
    lead="Each model's scores{on}, at every threshold.",
    needs_scores=True,
)
"""Computed from the field `sorted` and the task's positive rows."""
RESIDUAL_CURVES = CurveSet(
    ("residual_histogram", "residual_vs_prediction"),
    title="Residuals",
    noun="residual plots",
    lead="The label minus the prediction{on}: above zero, a model guessed too low.",
)
"""Computed from the fields `predicted` and `residual`."""


class ColumnRoles(NamedTuple):
    """What a task uses each column for, so that a job can give types to the columns of a text file.

    Each entry names columns as a keyword does: one, a list, a mapping, or None.
    """

    numbers: Sequence[Any] = ()  # or lists and maps of them
    classes: Sequence[Any] = ()
    lists: Sequence[Any] = ()  # of ids or classes; a column of plain numbers stays one
    times: Sequence[Any] = ()
    ids: Sequence[Any] = ()  # by which tables are joined
    optional: Sequence[Any] = ()  # those of the above that a table may lack
    usual: Sequence[Any] = ()  # the models' columns, if the call names none
    items: Sequence[Any] = ()  # whose values, or whose lists' entries, are compared across the tables
    reads_both: bool = False  # whether a column of `truth` counts where the input has one of that name too
    may_read_all_of_truth: bool = False  # whether its other columns count, if it has no label


@dataclass(frozen=True)
class Units:
    """The table that is evaluated, with one row per unit. A unit is a row, or for a ranking a query.

    `spec` applies to `df`: its `key` identifies a unit, and it names the models' columns. The names of
    columns that the task added begin with `ADDED`.
    """

    df: DataFrame
    spec: Spec
    keyed: DataFrame | None = None  # a cheaper table than `df` in which to check the key
    key_advice: str = (
        "Remove the duplicates, or add a column to key. For rows that belong together, use cluster=."
    )
    has_unique_keys: bool = False  # true if `df` was grouped by the key
    # for each column, the name of a flag that says whether it varies within the unit
    varying: Mapping[str, str] = field(default_factory=dict)
    checks: Sequence[RowCheck] = ()  # whose SQL reads the columns of `df`
    settings: Mapping[str, str] = field(default_factory=dict)  # what the metrics depend on, in words
    remarks: Sequence[str] = ()  # on how the table was read, where that may surprise


def unmatched(condition: str, subject: str, cause: str, spec: Spec) -> RowCheck:
    """The check for a row that has no partner in another table or model."""
    priority = Priority.DROP if spec.unmatched == "intersect" else Priority.STRUCTURE
    fix = 'Check the keys, or pass unmatched="intersect" to evaluate only the rows that match.'
    return RowCheck(condition, subject, fix, priority, f"unmatched: {cause}")


@dataclass(frozen=True)
class TaskInputs:
    """What `Task.fields` gets: the user's columns, the models and the metrics of one call."""

    source: SourceColumns  # takes further columns, derives new ones, and collects the checks on rows
    label: InputColumn
    models: list[Model]
    spec: Spec  # as it applies to the units
    needs_probabilities: str | None  # a metric that was asked for by name and needs them
    metrics: Sequence[MetricDefinition] = ()

    @property
    def fields_read(self) -> list[str]:
        """The fields that the metrics' terms name.

        A task uses it for fields with a parameter, such as a k.
        """
        terms = [term for metric in self.metrics if not metric.per_row for term in metric.terms]
        return list(dict.fromkeys(name for term in terms for name in field_names(term)))


class SortedList(NamedTuple):
    """One list of scores that the sorted pass sorts: a model's, or a model's for one class."""

    class_position: int = 0  # among the classes that a per-class metric has values for
    target: int = 1  # what `Task.sort_target` is in its positive rows
    entry: int | None = None  # where its value stands, if the field `sorted` holds arrays
    is_logit: bool = False  # whether the field `score` is its sigmoid


class CustomArguments(NamedTuple):
    """The SQL of the arguments that a user's `per_row` function gets."""

    label: str
    predictions: list[str]  # by model
    negative_class: Class | None = None  # if one had to be named before the main pass


class InputWarning(NamedTuple):
    """A sign that a model's output was misread. With no `model`, it may concern any of them."""

    text: str | None  # None if there is no such sign after all
    model: str | None = None


class Task(ABC):
    """A kind of prediction problem. A subclass sets the class attributes and implements `fields`.

    The other methods have defaults that suit a task without classes.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    """The task's name in a report."""
    keywords: ClassVar[tuple[str, ...]] = ()
    """The task-specific keywords of `Spec` that it takes."""
    metric_sets: ClassVar[tuple[str, ...]]
    """The sets of the registry whose metrics it has."""
    usual_metrics: ClassVar[tuple[str, ...]]
    """The metrics that are computed by default."""
    headline_metrics: ClassVar[tuple[str, ...]]
    """Without an objective, views show the first of these that was computed."""
    error_metric: ClassVar[str]
    """The default metric of `diagnose`."""
    row_losses: ClassVar[tuple[str, ...]] = ()
    """Per-row losses for error analysis. `find_slices` uses the first, and `worst_rows` the last defined one.
    """
    curves: ClassVar[CurveSet] = NO_CURVES
    cell_keys: ClassVar[Mapping[str, str]] = {}
    """The fields that the main pass groups by, beside slices and buckets, and what messages call each."""
    copied_fields: ClassVar[tuple[str, ...]] = ()
    """The fields from which `copies` makes the cell keys, for a task that counts a row in several cells."""
    decision_field: ClassVar[str] = "predicted"
    """The field that differs wherever two models decide differently. Paired tests count those units."""
    has_classes: ClassVar[bool] = False
    has_positive_class: ClassVar[bool] = False
    """Whether one score and a threshold decide for or against one class."""
    measures_each_class: ClassVar[bool] = False
    unit: ClassVar[tuple[str, str]] = ("row", "rows")
    """What messages and views call one unit, and several."""
    has_lists: ClassVar[bool] = False
    """Whether a unit's label and prediction are lists. Two different lists can then have equal metrics."""
    takes_label_per_class: ClassVar[bool] = False
    """Whether `label` may be a list of columns, which `to_units` then combines."""
    has_usual_columns: ClassVar[bool] = False
    """Whether `with_usual_columns` does anything, so that a job must first read its input's names."""
    ordered_slice: ClassVar[str | None] = None
    """A numeric column that the task adds, such as the horizon. Views plot metrics along it."""
    has_own_cluster: ClassVar[bool] = False
    """Whether `to_units` names a `cluster` where the call names none."""
    has_truth_by_period: ClassVar[bool] = False
    """Whether `to_units` keeps units that only `truth` has, and so needs `truth` to have periods."""
    can_be_fitted: ClassVar[bool] = True
    """Whether `cross_validate` can make its predictions."""

    # Its metrics.

    def default_metrics(self, spec: Spec, models: Sequence[Model]) -> list[str]:
        return list(self.usual_metrics)

    @property
    def metric_names(self) -> list[str]:
        return names_in_sets(self.metric_sets)

    def metric(self, name: str) -> MetricDefinition:
        if definition := find_metric(name, self.metric_sets):
            return definition
        error = unknown_metric(f"{self.name} metric", name, self.metric_names)
        if others := [task for task in _TASKS.values() if find_metric(name, task.metric_sets)]:
            raise SparkEvalError(f"{name} is for task={others[0].name!r}. {error}")
        raise error

    # From the user's table to SQL. Only `to_units` may read rows.

    def with_usual_columns(self, spec: AnySpec, columns: Sequence[str]) -> AnySpec:
        """Fill in omitted keywords for which the table has a column of the conventional name."""
        return spec

    def column_roles(self, spec: Spec) -> ColumnRoles:
        """The roles of the label, the models' columns and the task's own keywords."""
        is_given = spec.predictions is not None or spec.scores is not None
        predictions, scores = (spec.predictions, spec.scores) if is_given else ("prediction", "probability")
        usual = [] if is_given else [predictions, scores]
        roles = ColumnRoles(ids=[spec.key], optional=usual, usual=usual)
        if self.has_classes:
            return roles._replace(numbers=[scores], classes=[spec.label, predictions])
        return roles._replace(numbers=[scores, spec.label, predictions])

    def wall_clock_columns(self, spec: Spec) -> list[str]:
        """The columns of a pandas table whose times must not be moved into the session's zone."""
        return []

    def from_pandas(self, frame: pd.DataFrame, spec: Spec) -> pd.DataFrame:
        """A hook that rewrites columns of a pandas table whose usual Spark type would not suit the task."""
        return frame

    def time_of_periods(self, spec: Spec) -> str | None:
        """The column that decides a row's period."""
        return spec.time

    def to_units(self, df: DataFrame, spec: Spec) -> Units:
        """The table with a row per unit, which is what metrics count, weigh and slice."""
        return Units(df, spec)

    def prepare_models(self, models: list[Model], spec: Spec) -> list[Model]:
        """A hook that adds task-specific settings, such as thresholds, to the models."""
        return models

    @abstractmethod
    def fields(self, inputs: TaskInputs) -> list[Fields]:
        """The SQL of each model's values in a unit. It must also derive the column `label`, and add the row
        checks.

        A model needs `predicted` or `score`, the cell keys, and the fields that its metrics' terms name. With
        `sorted`, it can have metrics that sort. Invalid rows pass through this SQL before they are left out,
        so none of it may raise in ANSI mode.
        """

    def copies(self, df: DataFrame, fields: Fields) -> DataFrame:
        """For a task with `copied_fields`: repeat each unit once for every cell that it counts in."""
        return df

    def pool(self, inputs: TaskInputs) -> list[str]:
        """The SQL of the columns that group the rows for pooled terms, such as a forecast's series."""
        return []

    def class_rules(self, inputs: TaskInputs) -> ClassRules:
        return ClassRules()

    def declared_classes(self, inputs: TaskInputs) -> list[list[Class]]:
        """For each model, the class of each entry of its scores, if the user or the metadata names them."""
        return [[] for _ in inputs.models]

    def measures(self, weights: Sequence[Weight | None]) -> list[Measure]:
        """The sums that the task's own rollup and checks need, beside the total of each of these weights."""
        return []

    # With the rows at hand.

    def custom_arguments(self, inputs: TaskInputs, fields: list[Fields], rows: DataFrame) -> CustomArguments:
        return CustomArguments("label", [model_fields["predicted"] for model_fields in fields])

    def checked(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        """Runs after the main pass, to refuse what no single row shows, such as a third class in a binary
        task.
        """
        return statistics

    def sort_target(self, statistics: Statistics) -> str:
        """SQL for a small integer that tells the sorted pass a row's class. With `has_lists`, an array of
        them.
        """
        return "1"

    def sorted_lists(self, statistics: Statistics) -> dict[str, list[SortedList]]:
        return {model: [SortedList()] for model in statistics.models}

    def loss_fields(self, statistics: Statistics, inputs: TaskInputs, fields: Fields) -> Fields:
        """Extra fields that a metric's `mean_of` reads, for metrics that are otherwise computed
        from counts.
        """
        return {}

    def drift_score(self, fields: Fields) -> str | None:
        """SQL for the one number per row that drift monitoring uses for a model's scores."""
        return fields.get("score")

    # From statistics, with no Spark.

    def unseen_classes(self, statistics: Statistics) -> list[str]:
        """For periods: the classes that have a score but no row. Their sorted lists come after the others."""
        return []

    def may_lack_output(self, statistics: Statistics) -> bool:
        """For a task that accepts null output: whether some model has only that in the first dataset."""
        return False

    def class_names(self, statistics: Statistics) -> list[str]:
        return []

    def input_warnings(
        self, statistics: Statistics, rollups: Mapping[str, Rollup], metrics: Sequence[MetricDefinition]
    ) -> list[InputWarning]:
        """Warnings that the input may have been misread, each with its fix. `rollups` hold the overall
        groups.
        """
        return []

    def remarks(self, statistics: Statistics, rollups: Mapping[str, Rollup]) -> list[str]:
        """Notes that are informative but no warning. `rollups` hold the overall groups."""
        return []

    def rollups(self, statistics: Statistics) -> dict[str, Rollup]:
        return {model: Rollup.of(statistics, model) for model in statistics.models}


_TASKS: dict[str, Task] = {}
TaskClass = TypeVar("TaskClass", bound=type[Task])


def register_task(task: TaskClass) -> TaskClass:
    for trait, kind in _REQUIRED_TRAITS.items():
        if not isinstance(getattr(task, trait, None), kind):
            raise TypeError(f"{task.__name__} needs the trait {trait}, as a {kind.__name__}.")
    if task.name in _TASKS:
        raise ValueError(f"A task is already named {task.name!r}.")
    _TASKS[task.name] = task()
    return task


def task_names() -> list[str]:
    return sorted(_TASKS)


def task_named(name: object) -> Task:
    require_choice("task", name, task_names())
    return _TASKS[str(name)]


def task_for(spec: Spec) -> Task:
    """The spec's task. Raises if the spec has a keyword that the task does not take."""
    task = task_named(spec.task)
    if not (isinstance(spec.label, str) or task.takes_label_per_class):
        raise SparkEvalError(f"label must be one column's name for task={task.name!r}, not {spec.label!r}.")
    for name in [*(name for name, keyword in KEYWORDS.items() if keyword.task_specific), "history"]:
        is_given = getattr(spec, name) is not None and getattr(spec, name) is not getattr(Spec, name)
        if name not in task.keywords and is_given:
            fix = "Give the column as predictions=." if name == "scores" else "Leave it out."
            raise SparkEvalError(f"{name} does not apply to task={task.name!r}. {fix}")
    return task


def units_of(df: DataFrame, spec: Spec) -> Units:
    task = task_for(spec)
    return task.to_units(df, task.with_usual_columns(spec, df.columns))


def task_frame(table: Any, spec: Spec, keyword: str = "df", wall_clock: Sequence[str] = ()) -> DataFrame:
    """One of the user's tables, as a Spark DataFrame for the spec's task."""
    task = task_for(spec)
    table = task.from_pandas(table, spec) if isinstance(table, pd.DataFrame) else table
    return spark_frame(table, keyword, [*wall_clock, *task.wall_clock_columns(spec)])
