"""What a selection decided: its verdict, settings and tables. All are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
from pyspark.sql import SparkSession

from spark_eval.decisions.checks import CHECKS, FAILED
from spark_eval.evaluation.goal import GoalSettings
from spark_eval.spark.table_schema import TableSchema
from spark_eval.views.blocks import Headline

Verdict = Literal[
    "ship",
    "keep_baseline",
    "within_noise",
    "not_tested",
    "in_doubt",
    "not_confirmed",
    "not_enough_evidence",
    "none_qualifies",
    "nothing_to_decide",
]
SETTLED = ("ship", "keep_baseline")
"""The verdicts that say which model to serve."""
# A row per model: the winner, the others that qualify by rank, then the rest, whose rank is null.
SELECTION = TableSchema(
    {"model": "text", "objective": "number", "feasible": "flag", "rank": "count"}
    | {"selected": "flag", "pareto": "flag", "reason": "text"}
)
SELECTION_SCHEMAS = {"selection": SELECTION, "checks": CHECKS, "confirmation": CHECKS}


def headline_of(verdict: Verdict, winner: str | None, is_tie: bool, unconfirmed_on: str | None) -> Headline:
    model, position = winner or "", "only ties for first" if is_tie else "is ahead"
    if verdict == "not_enough_evidence" and winner is not None:
        if unconfirmed_on is None:
            return Headline("Not enough evidence to ship", model)
        return Headline("Not enough evidence to confirm", model, f"on {unconfirmed_on}")
    return {
        "ship": Headline("Ship", model),
        "keep_baseline": Headline("Keep", model),
        "within_noise": Headline("", model, position if is_tie else f"{position}, but within noise"),
        "not_tested": Headline("", model, f"{position}, {'and was' if is_tie else 'but'} not tested"),
        "in_doubt": Headline("The choice of", model, "is in doubt"),
        "not_confirmed": Headline("", model, f"is not confirmed on {unconfirmed_on}"),
        "not_enough_evidence": Headline("Not enough evidence"),
        "none_qualifies": Headline("No model qualifies"),
        "nothing_to_decide": Headline("Nothing to decide"),
    }[verdict]


def undecided_among(models: pd.DataFrame, checks: pd.DataFrame) -> list[str]:
    """The models that neither qualify nor fail, from a selection's two tables."""
    failed = checks["model"][checks["status"] == FAILED]
    return list(
        models["model"][~models["feasible"] & models["objective"].notna() & ~models["model"].isin(failed)]
    )


@dataclass(frozen=True)
class SelectionSettings(GoalSettings):
    """The keywords of `select`, as they are stored with a run."""

    facts: dict[str, dict[str, float | None]] = field(default_factory=dict)
    baseline: str | None = None
    min_improvement: float | None = None
    confident_as_given: bool | None = None  # the keyword, before the default was resolved
    by_value: list[str] = field(default_factory=list)  # constraints that had no interval despite `confident`
    confidence: float | None = None  # the level of the result's intervals, if it has any
    confirm_on: str | None = None
    accept_warnings: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """The data of a `Selection`, which adds the views that read it."""

    settings: SelectionSettings
    frames: Mapping[str, pd.DataFrame]
    verdict: Verdict
    promote: bool  # Stored, so that a run keeps what it decided when the rules change.
    winner: str | None = None
    reason: str = ""
    tied: list[str] = field(default_factory=list)
    indistinguishable: list[str] = field(default_factory=list)
    confirmed: bool | None = None
    unconfirmed_on: str | None = None  # the dataset on which the winner failed, or was not confirmed
    is_lead_unconfirmed: bool = False  # the lead over the baseline does not show on `confirm_on`
    # Parts of `reason`, which the views show in different places.
    explanation: str = ""  # all that follows the headline
    on_confirmation: str = ""  # the sentences on test and live data
    on_choice: str = ""  # the other sentences
    further_notes: list[str] = field(default_factory=list)  # the warnings and notes that `reason` leaves out
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    @property
    def headline(self) -> Headline:
        return headline_of(self.verdict, self.winner, bool(self.tied), self.unconfirmed_on)

    @property
    def undecided(self) -> list[str]:
        """The models that fail no constraint, but are not shown to meet them all."""
        return undecided_among(self.frames["selection"], self.frames["checks"])

    def summary(self) -> dict[str, Any]:
        """The decision as data that JSON can hold."""
        settings = self.settings
        return {
            "winner": self.winner,
            "baseline": settings.baseline,
            "promote": self.promote,
            "verdict": self.verdict,
            "confirmed": self.confirmed,
            "confirm_on": settings.confirm_on,
            "reason": self.reason,
            "goal": settings.goal,
            "objective": settings.objective,
            "dataset": settings.dataset,
            "subject_to": list(settings.subject_to),
            "tied": list(self.tied),
            "indistinguishable": list(self.indistinguishable),
            "warnings": list(self.warnings),
            "notes": list(self.notes),
            "models": _plain_rows(self.frames["selection"]),
        }


def _plain_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    finite = table.assign(objective=table["objective"].where(table["objective"].abs() != float("inf")))
    return list(SELECTION.to_arrow(finite).to_pylist())
