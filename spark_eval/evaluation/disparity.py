"""How far a metric differs between the groups of a slicing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.display import as_figure, as_html, as_plain_text
from spark_eval.core.errors import counted
from spark_eval.core.table_layout import TableLayout
from spark_eval.core.values import optional_number
from spark_eval.core.wording import few
from spark_eval.intervals.spreads import Bounded, SpreadKind, spread
from spark_eval.intervals.widening import Level
from spark_eval.statistics.arrays import Array, ratio

COMPARED, TOO_SMALL, UNDEFINED = "compared", "too_small", "undefined"

# A row per group. difference and ratio hold it against the reference, or else against the largest value.
DISPARITY = TableLayout(
    {"slice": "text", "slice_columns": "texts", "slice_values": "texts", "status": "text"}
    | {"value": "number", "lower": "number", "upper": "number", "rows": "count", "support": "count"}
    | {"difference": "number", "ratio": "number", "note": "text"}
)
Interval = tuple[float | None, float | None]


@dataclass(frozen=True)
class DisparitySettings:
    metric: str
    by: list[str]
    model: str
    dataset: str
    reference: str | None = None  # the slice's name
    min_support: int = 0
    confidence: float | None = None
    basis: str = ""  # the positive class and the weights, in words


@dataclass(frozen=True, eq=False, repr=False)
class Disparity:
    """One model's metric in each group, and how far apart the groups are. It gives no verdict.

    `gap` is the largest value minus the smallest, and `ratio` the smallest over the largest. With a
    reference, they are those of the group that lies furthest from it. Either is None where it is undefined,
    and `notes` say why, and name the groups that were left out. `table` is a Spark DataFrame, and
    `frames["disparity"]` holds it in pandas.
    """

    settings: DisparitySettings
    frames: Mapping[str, pd.DataFrame]
    gap: float | None = None
    ratio: float | None = None
    gap_interval: Interval = (None, None)
    ratio_interval: Interval = (None, None)
    notes: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    @property
    def table(self) -> DataFrame:
        return DISPARITY.to_spark(self.spark, self.frames["disparity"])

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `table`, in pandas."""
        return self.frames["disparity"].copy()

    def show(self) -> None:
        """Print each group's value, the gap and the ratio."""
        print(as_plain_text(self))

    def plot(self) -> Any:
        """A matplotlib figure of each group's value and interval."""
        return as_figure(self, "disparity")

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        s = self.settings
        return f"Disparity(metric={s.metric!r}, by={s.by}, gap={self.gap!r}, ratio={self.ratio!r})"


def disparity_among(
    groups: pd.DataFrame,
    support: Array,
    reference: int | None,
    settings: DisparitySettings,
    level: Level | None,
    spark: SparkSession | None,
) -> Disparity:
    """`groups` are rows of the metrics table, and `reference` a position among them."""
    bounded = Bounded(*(groups[name].to_numpy(dtype=float) for name in Bounded._fields))
    status = np.select(
        [support < settings.min_support, np.isnan(bounded.value)], [TOO_SMALL, UNDEFINED], COMPARED
    )
    compared = np.flatnonzero(status == COMPARED)
    values = np.where(status == COMPARED, bounded.value, np.nan)
    anchor = np.fmax.reduce(values, initial=np.nan) if reference is None else values[reference]
    columns = {"status": status, "support": support, "difference": values - anchor}
    table = DISPARITY.from_columns(
        groups.assign(**columns, ratio=ratio(values, np.where(anchor < 0, 0, anchor)))
    )
    notes = _left_out(table, settings)
    if len(compared) < 2 or (reference is not None and reference not in compared):
        cause = "Fewer than two groups can be compared" if len(compared) < 2 else "The reference is left out"
        return Disparity(
            settings, {"disparity": table}, notes=[f"{cause}, so there is no gap.", *notes], spark=spark
        )
    position = None if reference is None else int(np.searchsorted(compared, reference))
    rows = groups["rows"].to_numpy(dtype=float)[compared]

    def of_kind(kind: SpreadKind) -> list[float | None]:
        return [optional_number(part) for part in spread(kind, bounded.at(compared), rows, level, position)]

    gap, quotient = of_kind("gap"), of_kind("ratio")
    if quotient[0] is None:
        notes.append("There is no ratio, since a value is negative or all are zero.")
    if level is not None and gap[1] is None:
        lacking = table["slice"][(status == COMPARED) & table["lower"].isna()]
        notes.append(f"The gap and the ratio have no interval, since there is none for {few(list(lacking))}.")
    return Disparity(
        settings,
        {"disparity": table},
        gap[0],
        quotient[0],
        (gap[1], gap[2]),
        (quotient[1], quotient[2]),
        notes,
        spark,
    )


def _left_out(table: pd.DataFrame, settings: DisparitySettings) -> list[str]:
    causes = {
        TOO_SMALL: f"as too small to judge (below min_support {settings.min_support:,})",
        UNDEFINED: f"since {settings.metric} is undefined there",
    }
    return [
        f"{counted(len(names), 'group is', 'groups are')} left out {cause}: {few(names, 10)}."
        for status, cause in causes.items()
        if (names := list(table["slice"][table["status"] == status]))
    ]
