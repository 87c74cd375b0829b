"""What a config implies, worked out before Spark starts: the metrics to add, and mistakes to refuse."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from spark_eval.cli.commands.inputs import column_names
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.entries import built
from spark_eval.cli.config.jobs import MonitorJob, RunJob
from spark_eval.cli.config.sections import GoalSection, SelectSection
from spark_eval.core.classes import UntypedText
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import spelled_as
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.goal import MAXIMIZE, MINIMIZE, Goal, baseline_needed, slicings_with
from spark_eval.decisions.grammar import parse_constraint
from spark_eval.decisions.sources.user_tables import checked_facts
from spark_eval.metrics.custom import Metric
from spark_eval.metrics.registry import Definition, find_metric
from spark_eval.monitoring.watches.subjects import is_on_drift, is_on_metric
from spark_eval.readers import Needs
from spark_eval.statistics.manifest import USUAL_CONFIDENCE, cost_cells
from spark_eval.tasks.base.slices import Slice
from spark_eval.tasks.base.spec import DEFAULT_METRICS, Spec
from spark_eval.tasks.base.task import task_named

_NAMING_COLUMNS = (
    *("task", "label", "predictions", "scores", "quantiles", "model_column", "dataset_column"),
    *("key", "cluster", "time", "query", "item", "series", "cutoff"),
)


class JobPlan:
    """The keywords of the section that is built from `Spec`, with all that the other sections name."""

    def __init__(self, document: Document, name: str, section: Any, job: RunJob | None = None) -> None:
        """With no `job`, the section is that of periods, which are always kept to be judged."""
        self.document, self.section, self.job = document, section, job
        self.confidence: float | None = section.confidence or None
        if section.confidence is None and (job is None or job.select is not None):
            self.confidence = USUAL_CONFIDENCE
        self.task, self.at = task_named(section.task), document.at
        self.metrics: list[str | Metric] = list(map(built, section.metrics or [DEFAULT_METRICS]))
        self.slices: list[list[str | Slice]] = [list(map(built, parts)) for parts in section.slices or []]
        self.own_metrics = {metric.name: metric for metric in self.metrics if isinstance(metric, Metric)}
        self.named = [metric if isinstance(metric, str) else metric.name for metric in self.metrics]
        for position, metric in enumerate(self.metrics):
            if metric != DEFAULT_METRICS:
                with self.at((name, "metrics", position)):
                    self.task.metric(metric if isinstance(metric, str) else str(metric.like))
        if job is not None and job.select is not None:
            self._add_selection(job.select)
        elif job is not None and job.require_winner:
            raise document.error(
                ("require_winner",), "a winner needs a choice. Add --maximize or --minimize."
            )

    def keywords(self, *but: str) -> dict[str, Any]:
        keywords = self.section.keywords(*but, "metrics", "slices", "confidence")
        keywords["metrics"] = self.metrics
        if self.confidence is not None and "confidence" not in but:
            keywords["confidence"] = self.confidence
        if "positive" in keywords:
            keywords["positive"] = UntypedText(keywords["positive"])
        if self.slices:
            keywords["slices"] = self.slices
        if self.job is not None and self.job.report is not None and self.section.curves is None:
            keywords["curves"] = True
        return keywords

    @cached_property
    def spec(self) -> Spec:
        """For the names of its columns. The call checks the other keywords."""
        given = self.section.keywords()
        return Spec.among({name: given[name] for name in _NAMING_COLUMNS if name in given})

    @property
    def definitions(self) -> list[Definition]:
        """Of all but the task's usual metrics."""
        named = [metric for metric in self.metrics if metric != DEFAULT_METRICS]
        return [self.task.metric(one) if isinstance(one, str) else one.definition() for one in named]

    def needs(self, with_slices: bool = True) -> Needs:
        """The columns of the weights, costs and slices."""
        slices = self.slices if with_slices else []
        parts = [Slice(part) if isinstance(part, str) else part for parts in slices for part in parts]
        costs = [cost for _, _, cost in cost_cells(self.section.costs or {}) if isinstance(cost, str)]
        weights = [metric.weight for metric in self.own_metrics.values()]
        return Needs(
            numbers=column_names(
                self.section.weight, weights, costs, [one.column for one in parts if one.bins]
            ),
            times=[one.column for one in parts if one.every],
            texts=[one.column for one in parts if not (one.bins or one.every or one.sql)],
            expressions=[one.sql for one in parts if one.sql],
        )

    def add_metric(self, metric: str, place: tuple[str | int, ...], facts: Collection[str] = ()) -> None:
        if metric not in facts and metric not in self.own_metrics:
            try:
                self.task.metric(metric)
            except SparkEvalError as error:
                may_be_fact = place[0] == "select" and not _is_built_in(metric)
                hint = " A number from elsewhere, such as a latency, goes in facts." if may_be_fact else ""
                raise self.document.error(place, f"{error}{hint}") from None
            if metric not in self.metrics:
                self.metrics.append(metric)

    def add_goal(self, name: str, section: GoalSection, facts: Collection[str] = ()) -> None:
        """Each part of the goal is read on its own, so that an error gets that part's line."""
        sense = MAXIMIZE if section.minimize is None else MINIMIZE
        with self.at((name, sense)):
            if getattr(section, sense) is None:
                raise SparkEvalError(f"{name} needs maximize or minimize, with the metric to optimize.")
            goal = Goal.of(section.maximize, section.minimize)
            metric = goal.scope.metric
            own = self.own_metrics.get(metric)
            known = find_metric(metric) if own is None and metric not in facts else own and own.definition()
            goal.direction(known.direction if known else None)
        self.add_metric(metric, (name, sense), facts)
        for position, text in enumerate(section.subject_to or []):
            place = (name, "subject_to", position)
            with self.at(place):
                constraint = parse_constraint(text)
                goal = replace(goal, constraints=(*goal.constraints, constraint))
                goal.require_baseline(self.section.baseline or getattr(section, "baseline", None))
            self.add_metric(constraint.metric, place, facts)
        self.slices = goal.with_slicings(self.slices)

    def check_facts(self, models: list[str]) -> None:
        if self.job is not None and self.job.select is not None and models:
            with self.at(("select", "facts")):
                checked_facts(self.job.select.facts, models)

    def _add_selection(self, select: SelectSection) -> None:
        facts: Mapping[str, Mapping[str, Any]] = select.facts or {}
        self.add_goal("select", select, {name for of_model in facts.values() for name in of_model})
        tune = getattr(self.job, "tune", None)
        if select.confirm_on is not None and select.confirm_on in (select.dataset, tune and tune.dataset):
            raise self.document.error(
                ("select", "confirm_on"),
                "the dataset that chooses can confirm nothing. Name another, such as test.",
            )
        if select.confident and self.confidence is None and not (tune and tune.confident):
            raise self.document.error(
                ("select", "confident"), "confident needs intervals. Set confidence to 0.95."
            )


class PeriodsPlan(JobPlan):
    """With the metrics, slicings and drift columns that the constraints name."""

    def __init__(self, document: Document, job: MonitorJob, constraints: list[Constraint]) -> None:
        super().__init__(document, "periods", job.periods)
        self.drift: list[str] = list(self.section.drift or [])
        for position, constraint in enumerate(constraints):
            self._add_constraint(constraint, ("monitor", "subject_to", position))
        if job.monitor and job.monitor.confident and self.confidence is None:
            raise document.error(
                ("monitor", "confident"), "confident needs intervals. Set confidence to 0.95."
            )

    def _add_constraint(self, constraint: Constraint, place: tuple[str | int, ...]) -> None:
        with self.at(place):
            if constraint.against_baseline and self.section.baseline is None:
                raise baseline_needed(f"The constraint '{constraint}'")
        self.slices = slicings_with(self.slices, [constraint])
        if is_on_metric(constraint):
            self.add_metric(constraint.metric, place)
        elif is_on_drift(constraint) and constraint.class_ and not spelled_as(constraint.class_, self.drift):
            self.drift.append(constraint.class_)


def _is_built_in(metric: str) -> bool:
    try:
        return find_metric(metric) is not None
    except SparkEvalError:  # Its parameter is out of range.
        return True
