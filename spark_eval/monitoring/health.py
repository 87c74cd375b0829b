"""`Health`: what `monitor` found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from spark_eval.core.display import as_html, as_plain_text
from spark_eval.core.table_layout import TableLayout
from spark_eval.decisions.selection.tables import CHECKS
from spark_eval.decisions.selection.verdicts import Headline
from spark_eval.monitoring.periods import Periods

ALARM, WARNING, WITHIN_NOISE, HOLDS, NOT_JUDGED = "alarm", "warning", "within_noise", "holds", "not_judged"
IS_HEALTHY = "is healthy"

# A row per constraint, period that it was judged on, slice and class.
PERIOD_CHECKS = TableLayout({"period": "text", **CHECKS.kinds})
# A row per constraint. `period` is the latest that it was judged on, and `failures` counts among `periods`.
STANDINGS = TableLayout(
    {"constraint": "text", "status": "text", "period": "text"}
    | {"failures": "count", "periods": "count", "reason": "text"}
)


@dataclass(frozen=True)
class HealthSettings:
    model: str
    subject_to: list[str]
    period: str  # the last that there should be
    reference: tuple[str, str] | None = None  # its since and until
    last: int = 1
    at_least: int = 1
    confident: bool = False
    min_support: int = 0
    retired: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Health:
    """Whether a model still works.

    `ok` is False for an alarm, and None while some constraint cannot be judged. `reason` says why. `table`
    has a row for each constraint, and `checks` one for each of its periods, slices and classes. Both are
    Spark DataFrames, which `frames` holds in pandas, the first as "constraints".
    """

    settings: HealthSettings
    frames: Mapping[str, pd.DataFrame]
    periods: Periods
    ok: bool | None
    headline: Headline
    reason: str
    notes: list[str] = field(default_factory=list)
    needs_earlier: bool = False  # whether periods before the first one that was given could change it

    @property
    def is_healthy(self) -> bool:
        """Whether every constraint holds, and no period that they looked at lacks rows or labels."""
        return self.headline.after == IS_HEALTHY

    @property
    def table(self) -> DataFrame:
        return STANDINGS.to_spark(self.periods.spark, self.frames["constraints"])

    @property
    def checks(self) -> DataFrame:
        return PERIOD_CHECKS.to_spark(self.periods.spark, self.frames["checks"])

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `checks`, in pandas."""
        return self.frames["checks"].copy()

    def summary(self) -> dict[str, Any]:
        """The finding as data that JSON can hold."""
        return {
            "ok": self.ok,
            "reason": self.reason,
            "model": self.settings.model,
            "period": self.settings.period,
            "constraints": STANDINGS.to_arrow(self.frames["constraints"]).to_pylist(),
            "notes": list(self.notes),
        }

    def show(self) -> None:
        """Print the finding, and how each constraint stands."""
        print(as_plain_text(self))

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        return f"Health(ok={self.ok}, model={self.settings.model!r}, period={self.settings.period!r})"
