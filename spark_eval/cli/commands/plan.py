"""What a config implies, worked out before Spark starts: the metrics and slices to add, and the mistakes to
refuse.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError
from spark_eval.cli.config.document import Document
from spark_eval.cli.config.fields import to_python
from spark_eval.cli.config.sections import GoalSection, MonitorJob, RunJob, SelectSection
from spark_eval.decisions.user_tables import checked_facts
from spark_eval.evaluation.goal import MAXIMIZE, MINIMIZE, Goal, baseline_needed, slicings_with
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.custom import Metric
from spark_eval.metrics.grammar import parse_constraint
from spark_eval.metrics.registry import MetricDefinition, find_metric
from spark_eval.monitoring.constraint_monitor import is_on_drift, is_on_metric
from spark_eval.spec.slices import Slice
from spark_eval.spec.spec import DEFAULT_METRICS
from spark_eval.statistics.manifest import USUAL_CONFIDENCE
from spark_eval.tasks.task import task_named


class JobPlan:
    """The keywords of the evaluation, extended by all the metrics and slices that the other sections name."""

    def __init__(self, document: Document, name: str, section: Any, job: RunJob | None = None) -> None:
        """`job` is None for the section `periods`, which gets intervals by default, as a selection does."""
        self.document, self.section, self.job = document, section, job
        self.confidence: float | None = section.confidence or None
        if section.confidence is None and (job is None or job.select is not None):
            self.confidence = USUAL_CONFIDENCE
        self.task, self.at = task_named(section.task), document.at
        self.metrics: list[str | Metric] = list(map(to_python, section.metrics or [DEFAULT_METRICS]))
        self.slices: list[list[str | Slice]] = [list(map(to_python, parts)) for parts in section.slices or []]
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
        if self.slices:
            keywords["slices"] = self.slices
        if self.job is not None and self.job.report is not None and self.section.curves is None:
            keywords["curves"] = True
        return keywords

    @property
    def definitions(self) -> list[MetricDefinition]:
        """Those of the metrics that were named, as opposed to the task's defaults."""
        named = [metric for metric in self.metrics if metric != DEFAULT_METRICS]
        return [
            self.task.metric(definition) if isinstance(definition, str) else definition.definition()
            for definition in named
        ]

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
        """Each part of the goal is parsed separately, so that an error can name that part's line."""
        sense = MAXIMIZE if section.minimize is None else MINIMIZE
        with self.at((name, sense)):
            if getattr(section, sense) is None:
                raise SparkEvalError(f"{name} needs maximize or minimize, with the metric to optimize.")
            goal = Goal.of(section.maximize, section.minimize)
            metric = goal.scope.metric
            custom = self.own_metrics.get(metric)
            known = (
                find_metric(metric)
                if custom is None and metric not in facts
                else custom and custom.definition()
            )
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
    """The keywords of `evaluate_periods`, with the metrics, slicings and drift columns that
    constraints name.
    """

    def __init__(self, document: Document, job: MonitorJob, constraints: list[Constraint]) -> None:
        super().__init__(document, "periods", job.periods)
        self.drift: list[str] = list(self.section.drift or [])
        for position, constraint in enumerate(constraints):
            self._add_constraint(constraint, ("monitor", "subject_to", position))
        if job.monitor and job.monitor.confident and self.confidence is None:
            raise document.error(
                ("monitor", "confident"), "confident needs intervals. Set confidence to 0.95."
            )

    def keywords(self, *but: str) -> dict[str, Any]:
        return super().keywords(*but) | {"drift": self.drift}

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
