"""A finished selection. Its columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.display import as_figure, as_html, as_plain_text
from spark_eval.core.table_layout import TableLayout

PASSED, FAILED, INSUFFICIENT, EXEMPT = "passed", "failed", "insufficient_evidence", "exempt"

# A row per model: the winner, the others that qualify by rank, then the rest, whose rank is null.
SELECTION = TableLayout(
    {"model": "text", "objective": "number", "feasible": "flag", "rank": "count"}
    | {"selected": "flag", "pareto": "flag", "reason": "text"}
)
# A row per constraint, model, slice and class. With confident=True, lower and upper are what was compared
# with the bound, and rows_needed estimates how many more rows of that slice would decide the check.
# A constraint with every slice exempt has one more row per model, whose slice is null.
CHECKS = TableLayout(
    {"model": "text", "constraint": "text", "slice": "text", "class": "text"}
    | {"value": "number", "bound": "number", "status": "text", "lower": "number", "upper": "number"}
    | {"support": "count", "rows_needed": "count", "note": "text"}
)

SELECTION_LAYOUTS = {"selection": SELECTION, "checks": CHECKS}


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
        return SELECTION.to_spark(self.spark, self.frames["selection"])

    @property
    def checks(self) -> DataFrame:
        return CHECKS.to_spark(self.spark, self.frames["checks"])

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `table`, in pandas."""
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
        """Print the decision, and why each other model lost."""
        print(as_plain_text(self))

    def plot(self, kind: str = "leaderboard") -> Any:
        """A matplotlib figure.

        Args:
            kind: "leaderboard" or "constraints".
        """
        return as_figure(self, kind)

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        s = self.settings
        return f"Selection(winner={self.winner!r}, {s.goal}={s.objective!r}, dataset={s.dataset!r})"


def _plain_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    finite = table.assign(objective=table["objective"].where(table["objective"].abs() != float("inf")))
    return list(SELECTION.to_arrow(finite).to_pylist())
