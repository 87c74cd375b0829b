"""The models in order, on the one number that they are judged by."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from spark_eval.decisions.goal import MAXIMIZE
from spark_eval.decisions.grammar import parse_constraints
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.selection.tables import EXEMPT, FAILED, INSUFFICIENT, PASSED
from spark_eval.metrics.directions import BETTER, HIGHER, LOWER, ZERO
from spark_eval.metrics.registry import direction_of

MOST_FEATURED = 6
MOST_MODELS_SHOWN = 30
MOST_DATASETS_SHOWN = 6


@dataclass(frozen=True, eq=False)
class Standings:
    """`table` has value, lower, upper and feasible by model. A winner comes first, or else the best."""

    name: str
    direction: str
    table: pd.DataFrame
    baseline: str | None

    @classmethod
    def of(cls, selection: Selection) -> Standings:
        settings, rows = selection.settings, selection.frames["selection"].set_index("model")
        table = pd.DataFrame(
            {"value": rows["objective"], "lower": np.nan, "upper": np.nan, "feasible": rows["feasible"]}
        )
        least = ZERO if direction_of(settings.objective.lower()) == ZERO else LOWER
        direction = HIGHER if settings.goal == MAXIMIZE else least
        return cls(settings.objective, direction, table, settings.baseline)

    @cached_property
    def models(self) -> list[str]:
        return list(self.table.index)

    @property
    def leader(self) -> str:
        return self.models[0]

    @property
    def axis_label(self) -> str:
        return f"{self.name} ({BETTER[self.direction]})"

    def top(self, most: int = MOST_FEATURED) -> list[str]:
        """The first models. The baseline is always among them."""
        first = self.models[:most]
        return first if self.baseline in (None, *first) else [*first[:-1], str(self.baseline)]

    def label(self, model: str) -> str:
        return f"{model} (baseline)" if model == self.baseline else model


def binding_checks(selection: Selection, table: str = "checks") -> pd.DataFrame:
    """Per constraint and model: the check with the least room, under the status of them all."""
    checks, found = selection.frames[table], []
    for constraint in parse_constraints(selection.settings.subject_to):
        rows = checks[(checks["constraint"] == constraint.text) & (checks["status"] != EXEMPT)]
        room = constraint.margin_to(rows["value"], rows["bound"])
        severity = rows["status"].map({FAILED: 0, INSUFFICIENT: 1, PASSED: 2})
        rows = rows.assign(severity=severity, room=room).sort_values(
            ["severity", "room"], na_position="first"
        )
        found.append(rows.drop_duplicates("model"))
    return pd.concat(found) if found else checks
