"""A finished diagnosis. Its columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.display import as_figure, as_html, as_plain_text
from spark_eval.core.table_layout import TableLayout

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


DIAGNOSIS_LAYOUTS = {"diagnosis": DIAGNOSIS, "shifts": SHIFTS}


@dataclass(frozen=True)
class DiagnosisSettings:
    """Plain data, stored as JSON with a run. A new field needs a default, so that older runs open."""

    metric: str
    direction: str  # "higher", "lower" or "zero" is best
    model: str | None = None  # None for a plain table that names none
    target: float | None = None
    stages: dict[str, str] = field(default_factory=dict)  # train, dev, test, live: the dataset for each
    confidence: float | None = None
    basis: str = ""  # the positive class and the weights, in words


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
        return DIAGNOSIS.to_spark(self.spark, self.frames["diagnosis"])

    @property
    def shifts(self) -> DataFrame:
        return SHIFTS.to_spark(self.spark, self.frames["shifts"])

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `table`, in pandas."""
        return self.frames["diagnosis"].copy()

    def show(self) -> None:
        """Print the gaps and the remedy."""
        print(as_plain_text(self))

    def plot(self, kind: str = "gaps") -> Any:
        """A matplotlib figure.

        Args:
            kind: Only "gaps", the chain of gaps.
        """
        return as_figure(self, kind)

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        s = self.settings
        return f"Diagnosis(bottleneck={self.bottleneck!r}, metric={s.metric!r}, model={s.model!r})"
