"""How far a metric differs between the groups of a slicing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

from spark_eval.base.errors import counted
from spark_eval.base.values import optional_number
from spark_eval.base.wording import in_parentheses, join_few, text_if
from spark_eval.intervals.bounds import IntervalMethod
from spark_eval.intervals.spreads import Intervals, SpreadKind, spread
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.groups import ONLY_DATASET
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    Block,
    Notes,
    Paragraph,
    Picture,
    Table,
    estimate_column,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.numbers import NumberFormat, format_counts, format_numbers, with_intervals
from spark_eval.views.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


COMPARED, TOO_SMALL, UNDEFINED = "compared", "too_small", "undefined"

# A row per group. difference and ratio compare it with the reference group, or else with the largest value.
DISPARITY = TableSchema(
    {"slice": "text", "slice_columns": "texts", "slice_values": "texts", "status": "text"}
    | {"value": "number", "lower": "number", "upper": "number", "rows": "count", "support": "count"}
    | {"difference": "number", "ratio": "number", "note": "text"}
)
Interval = tuple[float | None, float | None]

_MAX_GROUPS_SHOWN = 20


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
class Disparity(Result):
    """One model's metric in each group, and how far apart the groups are. It gives no verdict.

    `gap` is the largest value minus the smallest, and `ratio` the smallest over the largest. With a
    reference, they are those of the group that lies furthest from it. Either is None where it is undefined,
    and `notes` say why, and name the groups that were left out. `table` is a Spark DataFrame, and
    `frames["disparity"]` holds it in pandas.
    """

    schemas: ClassVar[Schemas] = {"disparity": DISPARITY}

    settings: DisparitySettings
    frames: Mapping[str, pd.DataFrame]
    gap: float | None = None
    ratio: float | None = None
    gap_interval: Interval = (None, None)
    ratio_interval: Interval = (None, None)
    notes: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    def blocks(self) -> list[Block]:
        """Each group's value, and then the gap and the ratio."""
        table = replace(self._table(), title=self._title + in_parentheses(self.settings.basis))
        return [table, Paragraph(self._finding()), Notes(self.notes)]

    def plot(self) -> Any:
        """A matplotlib figure of each group's value and interval."""
        return canvas.with_footnote(self._chart(), self.settings.basis)

    def _report_blocks(self) -> list[Block]:
        finding, picture = Paragraph(self._finding(), self._title), Picture(self._chart(), self._title)
        return [finding, picture, self._table(), Notes(self.notes)]

    @property
    def _title(self) -> str:
        settings = self.settings
        on = text_if(settings.dataset != ONLY_DATASET, f" on {settings.dataset}")
        return f"{settings.metric} of {settings.model} by {'/'.join(settings.by)}{on}"

    def _finding(self) -> str:
        if self.gap is None:
            return ""
        settings, rows = self.settings, self.frames["disparity"]
        style = NumberFormat.of(rows["value"][rows["status"] == COMPARED], extra=0)
        text = f"Gap {style.estimate(self.gap, *self.gap_interval)}"
        text += text_if(
            self.ratio is not None, f", ratio {NumberFormat(3).estimate(self.ratio, *self.ratio_interval)}"
        )
        text += text_if(settings.reference, f", at worst, against {settings.reference}")
        if settings.confidence is None:
            return f"{text}. Without intervals this may be noise: even equal groups show some gap."
        if self.gap_interval[0] is None:
            return f"{text}."
        noise = text_if(self.gap_interval[0] == 0, " The groups may not differ at all.")
        return f"{text}{with_intervals(settings.confidence)}.{noise}"

    def _shown_groups(self) -> pd.DataFrame:
        """In the table's order. If there are many, only those with the lowest and the highest values."""
        rows, half = self.frames["disparity"], _MAX_GROUPS_SHOWN // 2
        ranked = rows["difference"].dropna().sort_values(kind="stable").index
        if len(rows) <= _MAX_GROUPS_SHOWN or not len(ranked):
            return rows.head(_MAX_GROUPS_SHOWN)
        return rows.loc[sorted({*ranked[:half], *ranked[-half:]})]

    def _table(self) -> Table:
        rows, anchor = self._shown_groups(), "reference" if self.settings.reference else "largest"
        columns = [
            name_column("group", rows["slice"]),
            number_column("rows", format_counts(rows["rows"])),
            estimate_column(self.settings.metric, rows),
            number_column(f"minus the {anchor}", format_numbers(rows["difference"], signed=True)),
            number_column(f"over the {anchor}", format_numbers(rows["ratio"])),
        ]
        if (rows["status"] == TOO_SMALL).any() and (rows["support"] != rows["rows"]).any():
            columns.append(number_column("positives", format_counts(rows["support"])))
        if (rows["status"] != COMPARED).any():
            causes = [text_if(status != COMPARED, status.replace("_", " ")) for status in rows["status"]]
            columns.append(name_column("left out", causes, "text"))
        return Table(columns, caption=not_shown(len(self.frames["disparity"]) - len(rows), "group"))

    def _chart(self) -> Figure:
        rows, style = self._shown_groups(), canvas.STYLES[0]
        is_compared = (rows["status"] == COMPARED).tolist()
        legend = [] if all(is_compared) else [("left out", canvas.hollow(style))]
        sized = zip(format_numbers(rows["value"]), rows["rows"], strict=True)
        notes = [f"{value} on {counted(size, 'row')}" for value, size in sized]
        figure, (axes,) = canvas.row_panels(list(rows["slice"]), [notes], legend)
        values = rows["value"][is_compared]
        if len(values) > 1:
            axes.axvspan(values.min(), values.max(), color=canvas.GRID, alpha=0.6, lw=0, zorder=0)
        canvas.draw_estimates(axes, rows, [style] * len(rows), is_compared)
        canvas.label_axes(axes, self._title, "the shade spans the groups' values")
        return figure

    def __repr__(self) -> str:
        s = self.settings
        return f"Disparity(metric={s.metric!r}, by={s.by}, gap={self.gap!r}, ratio={self.ratio!r})"


def disparity_among(
    groups: pd.DataFrame,
    support: Array,
    reference: int | None,
    settings: DisparitySettings,
    level: IntervalMethod | None,
    spark: SparkSession | None,
) -> Disparity:
    """Compare `groups`, which are rows of the metrics table. `reference` is an index among them."""
    bounded = Intervals(*(groups[name].to_numpy(dtype=float) for name in Intervals._fields))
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
    notes = _notes_on_excluded(table, settings)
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
        notes.append(
            f"The gap and the ratio have no interval, since there is none for {join_few(list(lacking))}."
        )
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


def _notes_on_excluded(table: pd.DataFrame, settings: DisparitySettings) -> list[str]:
    causes = {
        TOO_SMALL: f"as too small to judge (below min_support {settings.min_support:,})",
        UNDEFINED: f"since {settings.metric} is undefined there",
    }
    return [
        f"{counted(len(names), 'group is', 'groups are')} left out {cause}: {join_few(names, 10)}."
        for status, cause in causes.items()
        if (names := list(table["slice"][table["status"] == status]))
    ]
