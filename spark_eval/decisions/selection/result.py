"""A finished selection. Its fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.display import as_figure, as_html, as_plain_text
from spark_eval.decisions.selection.tables import CHECKS, SELECTION, undecided_among
from spark_eval.decisions.selection.verdicts import Headline, Verdict, headline_of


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
    confident: bool = False  # whether the winner was found by intervals
    confident_as_given: bool | None = None
    by_value: list[str] = field(default_factory=list)  # the constraints that had no interval all the same
    confidence: float | None = None  # the level of the result's intervals, if it has any
    confirm_on: str | None = None
    accept_warnings: bool = False
    basis: str = ""  # the positive class and the weights, in words


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Which model to ship, and why not the others.

    `promote` is true if and only if `verdict` is ship. The other verdicts are keep_baseline, within_noise,
    not_tested, in_doubt, not_confirmed, not_enough_evidence, none_qualifies and nothing_to_decide, and
    `reason` says why in a few sentences. `table`, `checks` and `confirmation` are Spark DataFrames; `frames`
    holds them in pandas, the first as "selection". `confirmed` tells whether the winner held up on later
    data, and is None where that is not known. Of the other models that qualify, `tied` have the winner's
    value, and `indistinguishable` differ from it within noise. `warnings` say that the output of the winner
    or of the baseline may have been misread.
    """

    settings: SelectionSettings
    frames: Mapping[str, pd.DataFrame]
    verdict: Verdict
    promote: bool  # Stored, so that a run keeps what it decided when the rules change.
    winner: str | None = None
    reason: str = ""
    tied: list[str] = field(default_factory=list)
    indistinguishable: list[str] = field(default_factory=list)
    confirmed: bool | None = None
    unconfirmed_on: str | None = None  # the dataset that holds the winner back
    is_lead_unconfirmed: bool = False  # whether `confirm_on` does not show the lead over the baseline
    on_confirmation: str = ""  # the part of `reason` that is about those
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

    @property
    def confirmation(self) -> DataFrame:
        return CHECKS.to_spark(self.spark, self.frames["confirmation"])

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
        outcome = f"winner={self.winner!r}, verdict={self.verdict!r}"
        return f"Selection({outcome}, {s.goal}={s.objective!r}, dataset={s.dataset!r})"


def _plain_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    finite = table.assign(objective=table["objective"].where(table["objective"].abs() != float("inf")))
    return list(SELECTION.to_arrow(finite).to_pylist())
