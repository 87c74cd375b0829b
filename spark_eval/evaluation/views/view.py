"""Which dataset, metric and model of an evaluation are shown, and how other results take part in that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError, counted, unknown
from spark_eval.base.stages import dataset_to_show
from spark_eval.base.wording import text_if
from spark_eval.evaluation.goal import MAXIMIZE, MEAN, GoalSettings
from spark_eval.evaluation.metric_values import EvaluatedDataset
from spark_eval.evaluation.slices import overall_rows
from spark_eval.evaluation.tables import EvaluationTables
from spark_eval.metrics.constraints import Scope
from spark_eval.metrics.grammar import parse_metric
from spark_eval.metrics.registry import HIGHER, LOWER, NEITHER, goodness
from spark_eval.tasks.task import Task, task_named
from spark_eval.views import canvas
from spark_eval.views.blocks import Block, Cell, Opening, Section, TableColumn
from spark_eval.views.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MAX_FEATURED = 6
MAX_MODELS_SHOWN = 30
MAX_DATASETS_SHOWN = 6


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """The models in order on one metric.

    `table` has their value, lower, upper and feasible. The leader is first.
    """

    name: str
    direction: str
    table: pd.DataFrame
    baseline: str | None
    has_leader: bool  # false if no model has a value, or if none qualifies in a selection
    facts: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)

    @cached_property
    def models(self) -> list[str]:
        return list(self.table.index)

    @property
    def leader(self) -> str:
        return self.models[0]

    def top(self, most: int = MAX_FEATURED) -> list[str]:
        """The first `most` models. The baseline is always among them."""
        first = self.models[:most]
        return first if self.baseline in (None, *first) else [*first[:-1], str(self.baseline)]

    def label(self, model: str) -> str:
        return f"{model} (baseline)" if model == self.baseline else model

    @cached_property
    def styles(self) -> dict[str, canvas.Style]:
        """A model has the same style in every chart."""
        featured = [model for model in self.top() if model != self.baseline]
        styles = dict.fromkeys(self.models, canvas.OTHER) | dict(zip(featured, canvas.STYLES, strict=False))
        return styles if self.baseline is None else styles | {self.baseline: canvas.BASELINE}

    def model_column(self, models: Sequence[str]) -> TableColumn:
        return TableColumn(
            "model", [Cell(model, "name", text_if(model == self.baseline, "baseline")) for model in models]
        )


class FoldResults(NamedTuple):
    """What a view needs of a cross-validation, beside its pooled evaluation."""

    names: list[str]
    summary: pd.DataFrame
    judged_by: str  # MEAN or POOLED
    notes: list[str]


@dataclass(frozen=True, eq=False)
class EvaluationView:
    """An evaluation as seen on one dataset and by one metric. For a cross-validation, the pooled one."""

    evaluation: EvaluationTables
    run_id: str | None = None
    finished_at: datetime | None = None
    attached: Mapping[str, AttachedResult] = field(default_factory=dict)
    # The attached results set these.
    folds: FoldResults | None = None
    chosen: Leaderboard | None = None  # the ranking of a selection, whose goal is the first of `goals`
    goals: tuple[GoalSettings, ...] = ()  # their objectives and datasets say what to show
    enforced_goals: tuple[GoalSettings, ...] = ()  # those whose constraints these figures had to meet
    # The options of `plot`, which override the defaults.
    asked_scope: Scope | None = None
    asked_dataset: str | None = None
    asked_model: str | None = None

    def with_attached(self, results: Mapping[str, Any]) -> EvaluationView:
        """A new view, on which each of these results has set what it needs."""
        view = replace(self, attached=checked_attached(results))
        for result in view.attached.values():
            view = result._focus(view)
        return view

    def asked_for(self, metric: str | None, model: str | None, dataset: Any) -> EvaluationView:
        """Apply the options of `plot`.

        On another metric or dataset, a selection's ranking no longer applies.
        """
        if metric is None and dataset is None:
            return replace(self, asked_model=model)
        scope = self.scope if metric is None else self._resolved(*parse_metric(metric, "metric"))
        dataset = self.dataset if dataset is None else self.evaluation.dataset_named(dataset)
        unchosen = replace(self, chosen=None, goals=self.goals[1:] if self.chosen else self.goals)
        return replace(unchosen, asked_scope=scope, asked_dataset=dataset, asked_model=model)

    @property
    def task(self) -> Task:
        return task_named(self.evaluation.settings.task)

    @cached_property
    def dataset(self) -> str:
        datasets = self.evaluation.settings.datasets
        if self.asked_dataset is not None:
            return self.asked_dataset
        if self.goals and self.goals[0].dataset in datasets:
            return self.goals[0].dataset
        return dataset_to_show(datasets)

    @property
    def on(self) -> str:
        """ " on dev", or the like, to say which rows are shown. Empty if there is only one dataset."""
        if self.folds is not None:
            return " on the pooled folds"
        return "" if self.evaluation.settings.dataset_column is None else f" on {self.dataset}"

    @property
    def judged_on(self) -> str:
        """Like `on`, for the values that the leaderboard is ordered by."""
        return "" if self.judged_by_fact else ", averaged over folds" if self.by_mean else self.on

    @property
    def by_mean(self) -> bool:
        """Whether models are judged by their mean over folds."""
        if self.folds is None:
            return False
        return (self.goals[0].dataset if self.chosen else self.folds.judged_by) == MEAN

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The metrics of the overall slice, on every dataset."""
        return overall_rows(self.evaluation.frames["metrics"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The overall metrics on the shown dataset. A mean over folds has `std`, and no interval."""
        rows = self.overall[self.overall["dataset"] == self.dataset]
        if self.folds is None or not self.by_mean:
            return rows
        rows = rows.merge(self.folds.summary, on=["model", "metric", "class"], how="left")
        return rows.assign(value=rows[MEAN], lower=np.nan, upper=np.nan)

    @cached_property
    def scope(self) -> Scope:
        """The metric that is shown: the objective, unless that is a fact such as latency."""
        if self.asked_scope is not None:
            return self.asked_scope
        for goal in self.goals:
            if scope := self.measured(goal.objective):
                return scope
        rows = self.scores
        usual = rows["metric"].map(lambda name: (*self.task.headline_metrics, name).index(name))
        is_neutral = rows["metric"].map(self.evaluation.settings.directions) == NEITHER
        first = rows.iloc[np.lexsort((usual, rows["class"].notna(), is_neutral, rows["value"].isna()))[0]]
        return Scope(first["metric"], first["class"])

    @property
    def metric_name(self) -> str:
        class_, settings = self.scope.class_, self.evaluation.settings
        return self.scope.metric + ("" if class_ is None else f"[{settings.shown(class_)}]")

    @property
    def direction(self) -> str:
        """Which way the shown metric is better. If it has no direction of its own, the goal decides."""
        direction = self.evaluation.settings.directions[self.scope.metric]
        for goal in self.goals:
            if direction == NEITHER and self.measured(goal.objective) == self.scope:
                return HIGHER if goal.goal == MAXIMIZE else LOWER
        return direction

    @cached_property
    def leaderboard(self) -> Leaderboard:
        settings = self.evaluation.settings
        table = self.of_metric(self.scores).set_index("model")[["value", "lower", "upper"]]
        if self.chosen is None:
            table = table.reindex(settings.models).assign(feasible=True)
            order = np.argsort(-goodness(table["value"].to_numpy(), self.direction), kind="stable")
            has_leader = bool(table["value"].notna().any())
            return Leaderboard(
                self.metric_name, self.direction, table.iloc[order], settings.baseline, has_leader
            )
        if self.judged_by_fact:
            return self.chosen
        table = self.chosen.table.assign(lower=table["lower"], upper=table["upper"])
        return replace(self.chosen, table=table, direction=self.direction)

    @property
    def judged_by_fact(self) -> bool:
        """Whether the selection's objective is a fact, such as latency, and not a metric."""
        return self.chosen is not None and self.measured(self.goals[0].objective) is None

    @cached_property
    def model(self) -> str:
        """The model whose slices and classes are shown. By default, the leader."""
        if self.asked_model is None:
            return self.leaderboard.leader
        return self.evaluation.model_named(self.asked_model)

    @property
    def can_rank_slices(self) -> bool:
        """Whether it makes sense to call a slice worse than overall on the shown metric."""
        return self.direction != NEITHER and not self.evaluation.settings.depends_on_size(self.scope.metric)

    @cached_property
    def models_with_gains(self) -> list[str]:
        """The featured models that have gains to show."""
        points = self.frame("gains")
        having = set(points["model"][points["positives"] > 0])
        featured = self.leaderboard.top() if self.asked_model is None else [self.model]
        return [model for model in featured if model in having]

    def counted(self, units: int) -> str:
        """Such as "12 rows", or "12 queries"."""
        return counted(int(units), *self.task.unit)

    def of_metric(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows that are about the shown metric and class."""
        rows = rows[rows["metric"].to_numpy() == self.scope.metric]
        return rows if self.scope.class_ is None else rows[rows["class"].to_numpy() == self.scope.class_]

    def frame(self, name: str) -> pd.DataFrame:
        """The overall slice of one of the evaluation's tables, on the shown dataset."""
        rows = self.evaluation.frames[name]
        return overall_rows(rows[rows["dataset"].to_numpy() == self.dataset])

    def measured(self, name: str) -> Scope | None:
        """The metric that an objective names, or None if it names a fact."""
        metric, class_ = parse_metric(name, "metric")
        known = spelled_as(metric, self.evaluation.settings.directions)
        return None if known is None else self._resolved(known, class_)

    def _resolved(self, metric: str, class_: str | None) -> Scope:
        self.evaluation.rows(metric, dataset=self.dataset)  # raises for a metric that was not computed
        rows = EvaluatedDataset(self.evaluation, self.dataset).rows(Scope(metric, class_))
        return Scope(metric, rows["class"].iloc[0])


class AttachedResult(Result):
    """A result that is stored and shown beside an evaluation, such as a selection or a diagnosis.

    Defining a subclass with a `kind` is enough: `write_results`, `report` and `log_to_mlflow` then take it
    under that keyword, and a `Run` has it as that attribute. Its dataclass fields must be plain data, but for
    those named in `not_stored`. The methods below have defaults that use `blocks`.
    """

    kinds: ClassVar[dict[str, type[AttachedResult]]] = {}
    kind: ClassVar[str]
    made_by: ClassVar[str]  # the name of the function that returns it
    config_section: ClassVar[str | None] = None  # its name in a config and in MLflow, if not `kind`
    position: ClassVar[int] = 100  # results are shown in this order
    plot_kinds: ClassVar[tuple[str, ...]] = ()  # the kinds that `Run.plot` passes on to it
    not_stored: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        AttachedResult.kinds[cls.kind] = cls

    def _focus(self, view: EvaluationView) -> EvaluationView:
        """The view, changed to show the dataset and the metric that this result is about."""
        return view

    def _amend_opening(self, opening: Opening, view: EvaluationView) -> Opening:
        """The report's first screen, with what this result adds to it."""
        return opening

    def _sections(self, view: EvaluationView) -> list[Section]:
        """What it adds to the report, after the leaderboard."""
        return [Section(self.kind.replace("_", " ").capitalize(), self.blocks())]

    def _brief(self, view: EvaluationView) -> list[Block]:
        """What a job prints of it below a decision."""
        return self.blocks()

    def _plot(self, kind: str, view: EvaluationView) -> Figure:
        """One of its `plot_kinds`, for `Run.plot`."""
        if view.asked_scope is not None:
            raise SparkEvalError(f"A {kind} plot has its own metric and dataset. Leave them out.")
        return self.plot(kind)  # type: ignore[attr-defined]


def checked_attached(results: Mapping[str, Any]) -> dict[str, AttachedResult]:
    """Check that each result is of the kind that its keyword names, and put them in order.

    None is dropped.
    """
    given = {name: result for name, result in results.items() if result is not None}
    for name, result in given.items():
        if name not in AttachedResult.kinds:
            # What Python raises for a keyword that a signature lacks.
            raise TypeError(str(unknown("keyword", name, AttachedResult.kinds)))
        if not isinstance(result, kind := AttachedResult.kinds[name]):
            raise SparkEvalError(f"{name} must come from {kind.made_by}(), but is a {type(result).__name__}.")
    return dict(sorted(given.items(), key=lambda item: item[1].position))
