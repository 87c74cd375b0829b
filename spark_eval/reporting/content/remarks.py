"""What a reader should know beside the figures."""

from __future__ import annotations

import pandas as pd

from spark_eval.core.wording import series
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.evaluation.settings import Settings


def basis_of(settings: Settings) -> str:
    return settings.basis(settings.directions)


def explanation(selection: Selection) -> str:
    """Its reason, after the headline. In a run of format 1 it may open with other words."""
    text = selection.reason
    for opening in (selection.headline, f"{selection.winner} wins", f"{selection.winner} stays"):
        text = text.removeprefix(f"{opening}. ")
    return text.replace("No model qualifies: none", "None", 1).removeprefix("No model qualifies: ")


def further_notes(selection: Selection) -> list[str]:
    """Its warnings and notes, but for those that its reason holds."""
    return [note for note in (*selection.warnings, *selection.notes) if note not in selection.reason]


def notes_on_values(rows: pd.DataFrame) -> list[str]:
    """Each note among these rows of the metrics table, with the metrics and models that it concerns."""
    return [
        f"{series(list(found['metric'].unique()))} of {series(list(found['model'].unique()))}: {note}"
        for note, found in rows[rows["note"].notna()].groupby("note", sort=False)
    ]


def tuning_remarks(tuning: Tuning) -> list[str]:
    return [*(text for own in tuning.later_failures.values() for text in own), *tuning.notes]


def untuned_models(tuning: Tuning) -> dict[str, str]:
    """Why each model with no feasible threshold has none."""
    rows = tuning.frames["tuning"]
    return {row.model: row.reason for row in rows[~rows["feasible"]].itertuples()}
