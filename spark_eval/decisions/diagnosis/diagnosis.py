"""`Diagnosis`: what `diagnose` returns. Its columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.errors import require_choice
from spark_eval.base.wording import in_parentheses, text_if
from spark_eval.evaluation.views.view import AttachedResult, EvaluationView
from spark_eval.metrics.registry import BETTER
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    Block,
    Cell,
    Group,
    Notes,
    Opening,
    Paragraph,
    Picture,
    Section,
    Table,
    TableColumn,
    estimate_column,
    name_column,
    number_column,
)
from spark_eval.views.canvas import BLUE, FAINT, INK, MUTED, ORANGE, TEXT, MplStyle
from spark_eval.views.numbers import format_numbers, with_intervals

if TYPE_CHECKING:
    from matplotlib.figure import Figure


# A row per stage that has one before it. A positive gap means worse than at that previous stage.
DIAGNOSIS = TableSchema(
    {"stage": "text", "gap": "number", "lower": "number", "upper": "number", "remedy": "text"}
    | {"dataset": "text", "value": "number", "previous_stage": "text", "previous_value": "number"}
)


# A row per gap between two datasets, and per kind of mix: "class", or "slice" with its slice_columns.
# distance is the share of rows that would have to move. largest_change is the class or slice whose share
# changed most. explained is the part of the gap, in the metric's units, that the shift accounts for.
SHIFTS = TableSchema(
    {"stage": "text", "kind": "text", "slice_columns": "texts", "shifted": "flag", "distance": "number"}
    | {"p_value": "number", "largest_change": "text", "previous_share": "number", "share": "number"}
    | {"explained": "number", "note": "text"}
)


@dataclass(frozen=True)
class DiagnosisSettings:
    """Stored as JSON with a run, so a new field needs a default for older runs."""

    metric: str
    direction: str  # "higher", "lower" or "zero" is best
    model: str | None = None  # None for a plain table that names none
    target: float | None = None
    stages: dict[str, str] = field(default_factory=dict)  # train, dev, test, live: the dataset for each
    confidence: float | None = None
    basis: str = ""  # the positive class and the weights, in words


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(AttachedResult):
    """Where a model loses most on its way from the target to live traffic, and what to do about it.

    `table` and `shifts` are Spark DataFrames; `frames` holds them in pandas, as "diagnosis" and "shifts".
    `bottleneck` and `remedy` are None if no gap stands out. `reason` is the finding in a sentence, and
    `notes` describe, among other things, each shift that was found.
    """

    kind, made_by, config_section, position = "diagnosis", "diagnose", "diagnose", 3
    schemas: ClassVar[Schemas] = {"diagnosis": DIAGNOSIS, "shifts": SHIFTS}
    plot_kinds = ("gaps",)

    settings: DiagnosisSettings
    frames: Mapping[str, pd.DataFrame]
    bottleneck: str | None = None
    remedy: str | None = None
    reason: str = ""
    notes: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    @property
    def shifts(self) -> DataFrame:
        return self._spark_table("shifts")

    def blocks(self) -> list[Block]:
        """The value and the gap at each stage, and then the bottleneck with its remedy."""
        settings = self.settings
        title = (
            f"Gaps in {self._subject}{with_intervals(settings.confidence)}{in_parentheses(settings.basis)}"
        )
        finding = Group([Paragraph(self.reason), *self._remedy])
        return [replace(self._table(), title=title), finding, Notes(self.notes)]

    def plot(self, kind: str = "gaps") -> Any:
        """A matplotlib figure.

        Args:
            kind: Only "gaps", the chain of gaps.
        """
        require_choice("For a diagnosis, kind", kind, self.plot_kinds)
        return canvas.with_footnote(self._chart(), self.settings.basis)

    @property
    def _subject(self) -> str:
        return self.settings.metric + text_if(self.settings.model is not None, f" of {self.settings.model}")

    @property
    def _remedy(self) -> list[Paragraph]:
        return [Paragraph(self.remedy, "Remedy")] if self.remedy else []

    @property
    def _values(self) -> dict[str, float]:
        """By stage, in order."""
        rows = self.frames["diagnosis"]
        first = {rows["previous_stage"].iloc[0]: rows["previous_value"].iloc[0]}
        return first | dict(zip(rows["stage"], rows["value"], strict=True))

    def _table(self) -> Table:
        rows, stages = self.frames["diagnosis"], list(self._values)
        gaps = estimate_column("worse by", rows, "gap", signed=True)
        remedies = rows["remedy"].where(rows["lower"].fillna(rows["gap"]) > 0, "")
        columns = [
            TableColumn(
                "stage",
                [Cell(stage, "name", text_if(stage == self.bottleneck, "bottleneck")) for stage in stages],
            ),
            number_column(self.settings.metric, format_numbers(self._values.values())),
            gaps._replace(cells=[Cell(""), *gaps.cells]),
            name_column("remedy", ["", *remedies], "text")._replace(is_prose=True),
        ]
        return Table(columns, marked=stages.index(self.bottleneck) if self.bottleneck else None)

    def _amend_opening(self, opening: Opening, view: EvaluationView) -> Opening:
        if self.bottleneck is None:
            return opening
        row = self.frames["diagnosis"].set_index("stage").loc[self.bottleneck]
        before, after = format_numbers([row["previous_value"], row["value"]])
        loss = (
            f"The {self._subject} loses most from {row['previous_stage']} ({before}) to "
            f"{self.bottleneck} ({after})."
        )
        return replace(opening, warnings=[*opening.warnings, loss])

    def _sections(self, view: EvaluationView) -> list[Section]:
        picture = Picture(self._chart(), f"{self.settings.metric} by stage")
        return [
            Section(
                "What to fix next", [picture, *self._remedy, self._table(), Notes(self.notes)], self.reason
            )
        ]

    def _brief(self, view: EvaluationView) -> list[Block]:
        values = ", ".join(
            map(" ".join, zip(self._values, format_numbers(self._values.values()), strict=True))
        )
        finding = self.reason + text_if(self.remedy, f" Remedy: {self.remedy}")
        return [Paragraph(f"{self._subject} is {values}.", "Diagnosis"), Paragraph(finding, is_indented=True)]

    def _chart(self) -> Figure:
        """A waterfall chart: each bar runs from the previous stage's value to this stage's."""
        stages, values, gaps = (
            list(self._values),
            list(self._values.values()),
            self.frames["diagnosis"]["gap"],
        )
        figure, (axes,) = canvas.panels(1, height=140)
        for x, (gap, size) in enumerate(zip(gaps, format_numbers(gaps.abs()), strict=True), start=1):
            if not np.isfinite(gap):
                continue
            is_bottleneck, (before, after) = stages[x] == self.bottleneck, values[x - 1 : x + 1]
            color = ORANGE if is_bottleneck else FAINT if gap > 0 else BLUE
            axes.fill_between([x - 0.22, x + 0.22], before, after, color=color, linewidth=0)
            axes.plot([x - 1.22, x + 0.22], [before, before], color=MUTED, linewidth=0.7)
            label = "no change" if gap == 0 else f"{size} {'worse' if gap > 0 else 'better'}"
            style: MplStyle = TEXT | {"ha": "center", "fontweight": "bold" if is_bottleneck else "normal"}
            label = text_if(is_bottleneck, "bottleneck:\n") + label
            axes.annotate(label, (x, max(before, after)), xytext=(0, 6), textcoords="offset points", **style)
        for x, value in enumerate(values):
            axes.plot([x - 0.22, x + 0.22], [value, value], color=INK, linewidth=2.2, solid_capstyle="butt")
        ticks = [f"{stage}: {value}" for stage, value in zip(stages, format_numbers(values), strict=True)]
        canvas.name_ticks(axes.xaxis, range(len(stages)), ticks)
        axes.xaxis.grid(False)
        low, high = axes.get_ylim()
        # Leave room for the labels.
        axes.set(xlim=(-0.5, len(stages) - 0.4), ylim=(low, high + 0.25 * (high - low)))
        canvas.label_axes(axes, self._subject, y=BETTER[self.settings.direction])
        return figure

    def __repr__(self) -> str:
        s = self.settings
        return f"Diagnosis(bottleneck={self.bottleneck!r}, metric={s.metric!r}, model={s.model!r})"
