"""What a search found. Its columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.display import as_figure, as_html, as_plain_text
from spark_eval.core.table_layout import TableLayout
from spark_eval.tasks.base.slices import Slice

# A positive gap means worse: than the rest, or with `against` than that model's baseline_value in the slice.
FINDINGS = TableLayout(
    {"slice": "text", "condition": "text", "rows": "count", "share": "number", "value": "number"}
    | {"rest": "number", "gap": "number", "lower": "number", "upper": "number", "p_value": "number"}
    | {"excess": "number", "baseline_value": "number"}
)
FINDINGS_LAYOUTS = {"findings": FINDINGS}


@dataclass(frozen=True)
class FindingsSettings:
    """Plain data, stored as JSON with a run. A new field needs a default, so that older runs open."""

    metric: str
    direction: str
    model: str
    features: list[str]  # the columns that were searched
    depth: int
    min_support: int
    top: int
    confidence: float
    against: str | None = None
    dataset: str | None = None  # None without a dataset_column
    threshold: float | None = None
    key: list[str] = field(default_factory=list)
    cluster: list[str] = field(default_factory=list)
    seed: int = 0
    basis: str = ""  # the positive class and the weights, in words


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The slices in which a model does worse, the costliest first.

    `table` is a Spark DataFrame; `frames` holds it in pandas, as "findings". `reason` is the answer in a few
    sentences. Of all `rows`, the search saw `searched`, and proposed `candidates`. `visible_gap` is about the
    least gap that it would have found in a slice with `visible_share` of the rows. `warnings` are among the
    `notes` too.
    """

    settings: FindingsSettings
    frames: Mapping[str, pd.DataFrame]
    reason: str = ""
    rows: int = 0
    searched: int = 0
    candidates: int = 0
    visible_share: float | None = None
    visible_gap: float | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    @property
    def table(self) -> DataFrame:
        return FINDINGS.to_spark(self.spark, self.frames["findings"])

    @property
    def slices(self) -> list[Slice]:
        """For `evaluate` and others: finding_1, finding_2 and so on, each true inside and false outside."""
        conditions = enumerate(self.frames["findings"]["condition"], start=1)
        return [Slice(f"finding_{place}", sql=f"coalesce({sql}, false)") for place, sql in conditions]

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `table`, in pandas."""
        return self.frames["findings"].copy()

    def show(self) -> None:
        """Print the findings, and what the search could have seen."""
        print(as_plain_text(self))

    def plot(self, kind: str = "findings") -> Any:
        """A matplotlib figure.

        Args:
            kind: Only "findings", each slice's size against its gap.
        """
        return as_figure(self, kind)

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        s = self.settings
        return f"Findings(count={len(self.frames['findings'])}, metric={s.metric!r}, model={s.model!r})"
