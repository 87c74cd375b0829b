"""What a config implies, worked out before Spark starts: the metrics to add, and mistakes to refuse."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from spark_eval.cli.config.document import Document
from spark_eval.cli.config.jobs import RunJob
from spark_eval.cli.config.sections import GoalSection, MeasureSection, SelectSection
from spark_eval.core.errors import SparkEvalError
from spark_eval.decisions.constraints import parse_constraint, parse_metric
from spark_eval.decisions.selection.objective import direction_for
from spark_eval.decisions.sources.user_tables import checked_facts
from spark_eval.metrics import definition_of, direction_of

_DEFAULT_METRICS = "default"


class JobPlan:
    """The keywords of the measuring section, grown to hold all that the other sections name."""

    def __init__(self, document: Document, name: str, section: MeasureSection, job: RunJob) -> None:
        self.document, self.section, self.job = document, section, job
        self.metrics = list(section.metrics or [_DEFAULT_METRICS])
        self.slices = list(section.slices or [])
        for position, metric in enumerate(self.metrics):
            if metric != _DEFAULT_METRICS:
                self.add_metric(metric, (name, "metrics", position))
        if job.select is not None:
            self._add_selection(job.select)
        elif job.require_winner:
            raise document.error(
                ("require_winner",), "a winner needs a choice. Add --maximize or --minimize."
            )

    def keywords(self, *but: str) -> dict[str, Any]:
        keywords = self.section.keywords(*but) | {"metrics": self.metrics}
        if self.slices:
            keywords["slices"] = self.slices
        if self.job.report is not None and self.section.curves is None:
            keywords["curves"] = True
        return keywords

    def add_metric(self, metric: str, place: tuple[str | int, ...], facts: Collection[str] = ()) -> None:
        if metric not in facts:
            try:
                definition_of(metric, self.section.task)
            except SparkEvalError as error:
                may_be_fact = place[0] == "select" and direction_of(metric) is None
                hint = " A number from elsewhere, such as a latency, goes in facts." if may_be_fact else ""
                raise self.document.error(place, f"{error}{hint}") from None
            if metric not in self.metrics:
                self.metrics.append(metric)

    def add_objective(self, name: str, section: GoalSection, facts: Collection[str] = ()) -> None:
        goal = "maximize" if section.minimize is None else "minimize"
        with self.at((name, goal)):
            if getattr(section, goal) is None:
                raise SparkEvalError(f"{name} needs maximize or minimize, with the metric to optimize.")
            metric, _ = parse_metric(getattr(section, goal), goal)
            direction_for(goal, metric, None if metric in facts else direction_of(metric))
        self.add_metric(metric, (name, goal), facts)
        for position, text in enumerate(section.subject_to or []):
            place = (name, "subject_to", position)
            with self.at(place):
                constraint = parse_constraint(text)
                if constraint.against_baseline and not (
                    self.section.baseline or getattr(section, "baseline", None)
                ):
                    raise SparkEvalError(
                        f"'{text}' needs a baseline. Name the model in use now with baseline."
                    )
            self.add_metric(constraint.metric, place, facts)
            if constraint.columns and _folded(constraint.columns) not in map(_folded, self.slices):
                self.slices.append(list(constraint.columns))

    def check_facts(self, models: list[str]) -> None:
        if self.job.select is not None and models:
            with self.at(("select", "facts")):
                checked_facts(self.job.select.facts, models)

    @contextmanager
    def at(self, place: tuple[str | int, ...]) -> Iterator[None]:
        """An error in this block is given the line or the flag that it comes from."""
        try:
            yield
        except SparkEvalError as error:
            raise self.document.error(place, str(error)) from None

    def _add_selection(self, select: SelectSection) -> None:
        facts: Mapping[str, Mapping[str, Any]] = select.facts or {}
        self.add_objective("select", select, {name for of_model in facts.values() for name in of_model})
        if select.confident and self.section.confidence is None:
            raise self.document.error(
                ("select", "confident"), "confident needs intervals. Set confidence to 0.95."
            )


def _folded(columns: Collection[str]) -> set[str]:
    return {name.lower() for name in columns}
