"""A finished selection and a finished diagnosis. Their columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.frames import active_session
from spark_eval.core.table_layout import TableLayout

PASSED, FAILED, INSUFFICIENT, EXEMPT = "passed", "failed", "insufficient_evidence", "exempt"

# A row per model: the winner, the others that qualify by rank, then the rest, whose rank is null.
SELECTION = TableLayout(
    {"model": "text", "objective": "number", "feasible": "flag", "rank": "count"}
    | {"selected": "flag", "pareto": "flag", "reason": "text"}
)
# A row per constraint, model, slice and class. With confident=True, lower and upper are what was held
# against the bound, and rows_needed estimates how many more rows of that slice would settle the check.
# A constraint with every slice exempt has one more row per model, whose slice is null.
CHECKS = TableLayout(
    {"model": "text", "constraint": "text", "slice": "text", "class": "text"}
    | {"value": "number", "bound": "number", "status": "text", "lower": "number", "upper": "number"}
    | {"support": "count", "rows_needed": "count", "note": "text"}
)
# A row per stage that has one before it. A positive gap means worse than at that previous stage.
DIAGNOSIS = TableLayout(
    {"stage": "text", "gap": "number", "lower": "number", "upper": "number", "remedy": "text"}
    | {"dataset": "text", "value": "number", "previous_stage": "text", "previous_value": "number"}
)
# A row per gap between two datasets and per mix: kind "class", or kind "slice" with its slice_columns.
# distance is the share of rows that would have to move, largest_change the class or slice whose share
# moved most, and explained the part of the gap, in the metric's units, that the slice mix accounts for.
SHIFTS = TableLayout(
    {"stage": "text", "kind": "text", "slice_columns": "texts", "shifted": "flag", "distance": "number"}
    | {"p_value": "number", "largest_change": "text", "previous_share": "number", "share": "number"}
    | {"explained": "number", "note": "text"}
)

SELECTION_LAYOUTS = {"selection": SELECTION, "checks": CHECKS}
DIAGNOSIS_LAYOUTS = {"diagnosis": DIAGNOSIS, "shifts": SHIFTS}


@dataclass(frozen=True)
class SelectionSettings:
    """Plain data, stored as JSON with a run. A new field needs a default, so that older runs open."""

    objective: str  # as the user wrote it: "f1", "recall[cat]"
    goal: str  # "maximize" or "minimize"
    dataset: str
    subject_to: list[str] = field(default_factory=list)
    facts: dict[str, dict[str, float | None]] = field(default_factory=dict)
    baseline: str | None = None
    min_support: int = 0
    min_improvement: float | None = None
    confident: bool = False
    confidence: float | None = None  # the level of the result's intervals, if it has any


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Which model to ship, and why not the others.

    `table` and `checks` are Spark DataFrames; `frames` holds them in pandas, as "selection" and "checks".
    `reason` is the decision in a sentence or two. Of the other models that qualify, `tied` have the
    winner's value, and `indistinguishable` cannot be told from it, where the result has intervals.
    """

    settings: SelectionSettings
    frames: Mapping[str, pd.DataFrame]
    winner: str | None = None
    reason: str = ""
    tied: list[str] = field(default_factory=list)
    indistinguishable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    @property
    def table(self) -> DataFrame:
        return _table(SELECTION, self.frames["selection"], self.spark)

    @property
    def checks(self) -> DataFrame:
        return _table(CHECKS, self.frames["checks"], self.spark)

    def to_pandas(self) -> pd.DataFrame:
        return self.frames["selection"].copy()

    def summary(self) -> dict[str, Any]:
        """The decision as data that JSON can hold. `promote` means a winner that is not the baseline."""
        settings = self.settings
        return {
            "winner": self.winner,
            "baseline": settings.baseline,
            "promote": self.winner not in (None, settings.baseline),
            "reason": self.reason,
            "goal": settings.goal,
            "objective": settings.objective,
            "dataset": settings.dataset,
            "subject_to": list(settings.subject_to),
            "tied": list(self.tied),
            "indistinguishable": list(self.indistinguishable),
            "notes": list(self.notes),
            "models": _plain_rows(self.frames["selection"]),
        }

    def show(self) -> None:
        from spark_eval.reporting.text import selection_text

        print(selection_text(self))

    def plot(self, kind: str = "leaderboard") -> Any:
        """A matplotlib figure: "leaderboard" or "constraints"."""
        from spark_eval.reporting.plots import plot_selection

        return plot_selection(self, kind)

    def _repr_html_(self) -> str | None:
        from spark_eval.reporting.notebook import selection_html

        return selection_html(self)

    def __repr__(self) -> str:
        s = self.settings
        return f"Selection(winner={self.winner!r}, {s.goal}={s.objective!r}, dataset={s.dataset!r})"


@dataclass(frozen=True)
class DiagnosisSettings:
    """Plain data, stored as JSON with a run. A new field needs a default, so that older runs open."""

    metric: str
    direction: str  # "higher", "lower" or "zero" is best
    model: str | None = None  # None for a plain table that names none
    target: float | None = None
    stages: dict[str, str] = field(default_factory=dict)  # train, dev, test, live: the dataset for each
    confidence: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Where a model loses most on its way from the target to live traffic, and what to do about it.

    `table` and `shifts` are Spark DataFrames; `frames` holds them in pandas, as "diagnosis" and "shifts".
    `bottleneck` and `remedy` are None if no gap stands out. `reason` is the finding in a sentence, and
    `notes` describe, among other things, each shift that was found.
    """

    settings: DiagnosisSettings
    frames: Mapping[str, pd.DataFrame]
    bottleneck: str | None = None
    remedy: str | None = None
    reason: str = ""
    notes: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    @property
    def table(self) -> DataFrame:
        return _table(DIAGNOSIS, self.frames["diagnosis"], self.spark)

    @property
    def shifts(self) -> DataFrame:
        return _table(SHIFTS, self.frames["shifts"], self.spark)

    def to_pandas(self) -> pd.DataFrame:
        return self.frames["diagnosis"].copy()

    def show(self) -> None:
        from spark_eval.reporting.text import diagnosis_text

        print(diagnosis_text(self))

    def plot(self, kind: str = "gaps") -> Any:
        """A matplotlib figure of the chain of gaps."""
        from spark_eval.reporting.plots import plot_diagnosis

        return plot_diagnosis(self, kind)

    def _repr_html_(self) -> str | None:
        from spark_eval.reporting.notebook import diagnosis_html

        return diagnosis_html(self)

    def __repr__(self) -> str:
        s = self.settings
        return f"Diagnosis(bottleneck={self.bottleneck!r}, metric={s.metric!r}, model={s.model!r})"


def _table(layout: TableLayout, frame: pd.DataFrame, spark: SparkSession | None) -> DataFrame:
    return layout.to_spark(spark or active_session("A result's Spark table"), frame)


def _plain_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    finite = table.assign(objective=table["objective"].where(table["objective"].abs() != float("inf")))
    return list(SELECTION.to_arrow(finite).to_pylist())
