"""Words and names that several views share."""

from __future__ import annotations

import unicodedata

from spark_eval.core.wording import series
from spark_eval.cross_validation.fold_results import MEAN
from spark_eval.decisions.goal import StoredGoal
from spark_eval.statistics.groups import ONLY_DATASET


def cells_wide(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def when(condition: object, text: str) -> str:
    return text if condition else ""


def level(confidence: float) -> str:
    return f"{confidence * 100:g}%"


def intervals(confidence: float | None) -> str:
    """The end of a heading, for a table that may have intervals."""
    return "" if confidence is None else f", with {level(confidence)} intervals"


def goal_text(settings: StoredGoal) -> str:
    dataset = "" if settings.dataset in (ONLY_DATASET, MEAN) else f" on {settings.dataset}"
    constraints = when(settings.subject_to, f", with {series(settings.subject_to)}")
    surely = when(settings.confident, ", beyond noise")
    return f"{settings.goal} {settings.objective}{dataset}{constraints}{surely}"


def bracketed(text: str) -> str:
    """With a leading space; nothing for no text."""
    return when(text, f" ({text})")
