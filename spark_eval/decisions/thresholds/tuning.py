"""`Tuning`: what `tune_threshold` returns. Its columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import ClassVar

import pandas as pd
from pyspark.sql import SparkSession

from spark_eval.base.wording import in_parentheses, text_if
from spark_eval.evaluation.goal import Goal, GoalSettings, goal_text
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.views.view import MAX_MODELS_SHOWN, AttachedResult, EvaluationView
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.views.blocks import (
    Block,
    Group,
    Notes,
    Opening,
    Paragraph,
    Section,
    Table,
    name_column,
    not_shown,
    number_column,
    reasons_by_model,
)
from spark_eval.views.numbers import NULL, format_numbers

# A row per model and metric: the overall value at the tuned threshold, on the dataset tuned on.
# Where no threshold is feasible, threshold and value are null and reason says how close the model came.
TUNING = TableSchema(
    {"model": "text", "threshold": "number", "feasible": "flag"}
    | {"metric": "text", "value": "number", "reason": "text"}
)


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(AttachedResult):
    """Each model's best threshold: None if none is feasible, infinity if flagging nothing is best.

    `table` is a Spark DataFrame; `frames["tuning"]` holds it in pandas. `evaluation` has every dataset
    at these thresholds. It is stored as the run's result, not as part of the tuning. `later_failures` says,
    by model, which constraints do not hold on test or live data.
    """

    kind, made_by, config_section, position = "tuning", "tune_threshold", "tune", 2
    schemas: ClassVar[Schemas] = {"tuning": TUNING}
    not_stored = ("evaluation",)

    settings: GoalSettings
    thresholds: dict[str, float | None]
    frames: Mapping[str, pd.DataFrame]
    notes: list[str] = field(default_factory=list)
    later_failures: dict[str, list[str]] = field(default_factory=dict)
    evaluation: Evaluation | None = None
    spark: SparkSession | None = None

    @property
    def untuned(self) -> dict[str, str]:
        """For each model that has no feasible threshold, why it has none."""
        rows = self.frames["tuning"]
        return {row.model: row.reason for row in rows[~rows["feasible"]].itertuples()}

    def blocks(self) -> list[Block]:
        """The goal, each model's threshold, and its metrics at that threshold."""
        return [Group([self._goal(self.settings.basis), self._table(None)]), Notes(self._remarks)]

    def _goal(self, basis: str = "") -> Group:
        goal = Paragraph(f"tuned to {goal_text(self.settings)}{in_parentheses(basis)}", "Thresholds")
        return Group([goal, reasons_by_model(self.untuned)])

    def _table(self, metrics: Collection[str] | None) -> Table:
        models = list(self.thresholds)[:MAX_MODELS_SHOWN]
        # With all their digits, since a rounded threshold may fall on the other side of a score.
        exact = [NULL if value is None else repr(float(value)) for value in map(self.thresholds.get, models)]
        columns = [name_column("model", models), number_column("threshold", exact)]
        for metric, rows in self.frames["tuning"].groupby("metric", sort=False):
            if metrics is None or metric in metrics:
                columns.append(
                    number_column(metric, format_numbers(rows.set_index("model")["value"].reindex(models)))
                )
        return Table(columns, caption=not_shown(len(self.thresholds) - len(models), "model"))

    @property
    def _remarks(self) -> list[str]:
        return [*chain(*self.later_failures.values()), *self.notes]

    def _applies_to(self, view: EvaluationView) -> bool:
        """Whether the evaluation was computed at these thresholds."""
        return self.thresholds.items() <= view.evaluation.settings.thresholds.items()

    def _failures_of_leader(self, view: EvaluationView) -> list[str]:
        return self.later_failures.get(view.model, []) if self._applies_to(view) else []

    def _focus(self, view: EvaluationView) -> EvaluationView:
        enforced = (self.settings,) if self._applies_to(view) else ()
        return replace(
            view, goals=(*view.goals, self.settings), enforced_goals=(*view.enforced_goals, *enforced)
        )

    def _amend_opening(self, opening: Opening, view: EvaluationView) -> Opening:
        if view.chosen and self._applies_to(view):
            opening = replace(
                opening, rules=[f"Thresholds were tuned to {goal_text(self.settings)}.", *opening.rules]
            )
        failures = self._failures_of_leader(view) if view.leaderboard.has_leader else []
        return replace(opening, warnings=[*failures, *opening.warnings])

    def _sections(self, view: EvaluationView) -> list[Section]:
        notes = Notes([*(f"{model}: {reason}" for model, reason in self.untuned.items()), *self._remarks])
        lead = f"Each was tuned to {goal_text(self.settings)}."
        lead += text_if(
            not self._applies_to(view), " The rest of this report was not computed at these thresholds."
        )
        return [
            Section("Thresholds", [*self._table(Goal.stored(self.settings).metrics).split(), notes], lead)
        ]

    def _brief(self, view: EvaluationView) -> list[Block]:
        return [self._goal(), Notes([*self._failures_of_leader(view), *self.notes])]

    def __repr__(self) -> str:
        s = self.settings
        return f"Tuning(thresholds={self.thresholds}, {s.goal}={s.objective!r}, dataset={s.dataset!r})"
