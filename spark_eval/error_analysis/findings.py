"""`Findings`: what `find_slices` returns. Its columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from pyspark.sql import SparkSession

from spark_eval.base.errors import SparkEvalError, counted, require_choice
from spark_eval.base.wording import format_confidence, format_number, join_and, text_if
from spark_eval.evaluation.views.view import AttachedResult, EvaluationView
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.spec.slices import Slice
from spark_eval.views import canvas
from spark_eval.views.blocks import (
    Block,
    Folded,
    Group,
    Notes,
    Opening,
    Paragraph,
    Picture,
    Section,
    Table,
    estimate_column,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.canvas import BLUE, FAINT, MUTED, STYLES, TEXT, LegendEntry
from spark_eval.views.numbers import NumberFormat, format_counts, format_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# A positive gap means worse than the rest of the rows or, with `against`, than that model's baseline_value.
FINDINGS = TableSchema(
    {"slice": "text", "condition": "text", "rows": "count", "share": "number", "value": "number"}
    | {"rest": "number", "gap": "number", "lower": "number", "upper": "number", "p_value": "number"}
    | {"excess": "number", "baseline_value": "number"}
)
_MAX_IN_LEGEND, _MAX_IN_BRIEF = 10, 3
_SHARES = [step * 10.0**power for power in range(-12, 1) for step in (1, 2, 5)]


@dataclass(frozen=True)
class FindingsSettings:
    """Stored as JSON with a run, so a new field needs a default for older runs."""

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
class Findings(AttachedResult):
    """The slices in which a model does worse, the costliest first.

    `table` is a Spark DataFrame; `frames` holds it in pandas, as "findings". `reason` is the answer in a few
    sentences. Of all `rows`, the search saw `searched`, and proposed `candidates`. `visible_gap` is about the
    least gap that it would have found in a slice with `visible_share` of the rows. `warnings` are among the
    `notes` too.
    """

    kind, made_by, config_section, position = "findings", "find_slices", "find_slices", 4
    schemas: ClassVar[Schemas] = {"findings": FINDINGS}
    plot_kinds = ("findings",)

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
    def slices(self) -> list[Slice]:
        """For `evaluate` and others: finding_1, finding_2 and so on, each true inside and false outside."""
        conditions = enumerate(self.frames["findings"]["condition"], start=1)
        return [Slice(f"finding_{place}", sql=f"coalesce({sql}, false)") for place, sql in conditions]

    def blocks(self) -> list[Block]:
        """The findings, and what the search could have seen."""
        return [Paragraph(self.reason), *self._evidence()]

    def plot(self, kind: str = "findings") -> Any:
        """A matplotlib figure.

        Args:
            kind: Only "findings", each slice's size against its gap.
        """
        require_choice("For findings, kind", kind, self.plot_kinds)
        if self.frames["findings"].empty:
            raise SparkEvalError(f"There is no finding to plot. {self.reason}")
        return canvas.with_footnote(_findings_chart(self), self.settings.basis)

    def _evidence(self) -> list[Block]:
        search = Group([Paragraph(f"{', '.join(_about_search(self))}.", "The search"), Notes(self.notes)])
        if self.frames["findings"].empty:
            return [search]
        table = _findings_table(self)
        conditions = Table(
            [table.columns[0], name_column("condition", self.frames["findings"]["condition"], "text")]
        )
        return [table, Folded("As SQL", [conditions]), search]

    def _amend_opening(self, opening: Opening, view: EvaluationView) -> Opening:
        return replace(opening, warnings=[*opening.warnings, *self.warnings, _costliest_finding(self)])

    def _sections(self, view: EvaluationView) -> list[Section]:
        blocks = self._evidence()
        if len(self.frames["findings"]):
            caption = (
                "Numbers are places in the table, and lines are intervals. Up and to the right costs most."
            )
            blocks.insert(0, Picture(_findings_chart(self), "Each finding's size against its gap", caption))
        model = "it" if self.settings.model == view.model else self.settings.model
        return [Section(f"Where {model} fails", blocks, self.reason)]

    def _brief(self, view: EvaluationView) -> list[Block]:
        """The model and the dataset are named only if they differ from the decision's."""
        settings, slices = self.settings, self.frames["findings"]["slice"]
        if slices.empty:
            return [Paragraph(self.reason), Notes(self.notes)]
        _, sizes, values, others, *_ = (column.cells for column in _findings_table(self).columns)
        than = "elsewhere" if settings.against is None else f"for {settings.against}"
        lines = [
            f"{name}: {value.text} ({size.text} rows), {other.text} {than}"
            for name, size, value, other in zip(
                slices.head(_MAX_IN_BRIEF), sizes, values, others, strict=False
            )
        ]
        is_same = settings.model == view.model and settings.dataset in (None, view.dataset)
        title = f"Slices found by {settings.metric if is_same else _subject(self)}"
        if len(lines) == 1:
            return [Paragraph(lines[0], title), Notes(self.notes)]
        more = Paragraph(not_shown(len(slices) - len(lines), "finding"))
        return [
            Paragraph("", title),
            *(Paragraph(line, is_indented=True) for line in lines),
            more,
            Notes(self.notes),
        ]

    def __repr__(self) -> str:
        s = self.settings
        return f"Findings(count={len(self.frames['findings'])}, metric={s.metric!r}, model={s.model!r})"


def _subject(findings: Findings) -> str:
    settings = findings.settings
    return f"{settings.metric} of {settings.model}{text_if(settings.dataset, f' on {settings.dataset}')}"


def _about_search(findings: Findings) -> list[str]:
    settings = findings.settings
    phrases = [
        _subject(findings),
        settings.basis,
        "" if settings.threshold is None else f"threshold {format_number(settings.threshold)}",
        f"{findings.searched:,} of {counted(findings.rows, 'row')} searched",
        f"{counted(len(settings.features), 'feature')}",
        f"{counted(findings.candidates, 'candidate')} tested on the held-out half",
        f"in clusters of {join_and(settings.cluster)}" if settings.cluster else "taking rows as independent",
    ]
    return list(filter(None, phrases))


def _findings_table(findings: Findings) -> Table:
    settings, rows = findings.settings, findings.frames["findings"]
    other = rows["rest" if settings.against is None else "baseline_value"]
    scale = NumberFormat.of([*rows["value"], *other], extra=0)
    columns = [
        name_column("slice", [f"{place}. {name}" for place, name in enumerate(rows["slice"], start=1)]),
        number_column("rows", format_counts(rows["rows"])),
        number_column(
            settings.metric if settings.against is None else settings.model, map(scale.number, rows["value"])
        ),
        number_column(settings.against or "elsewhere", map(scale.number, other)),
        estimate_column("worse by", rows, "gap"),
        number_column("excess", map(format_percent, rows["excess"])),
    ]
    caption = (
        f"Values are exact. The {format_confidence(settings.confidence)} intervals come from the "
        f"held-out rows. Excess is the share of all loss that would go if the gap did."
    )
    return Table(columns, caption=caption, has_numbered_labels=True)


def _costliest_finding(findings: Findings) -> str:
    """A sentence on the first finding, or "" if there is none."""
    if findings.frames["findings"].empty:
        return ""
    row, against = findings.frames["findings"].iloc[0], findings.settings.against
    values = [row["value"], row["rest" if against is None else "baseline_value"]]
    value, other = map(NumberFormat.of(values).number, values)
    return (
        f"The {_subject(findings)} is {value} where {row['slice']} ({counted(row['rows'], 'row')}), against "
        f"{other} {'elsewhere' if against is None else f'for {against}'}."
    )


def _findings_chart(findings: Findings) -> Figure:
    rows, against = findings.frames["findings"], findings.settings.against
    named = enumerate(rows["slice"].head(_MAX_IN_LEGEND), start=1)
    keys: list[LegendEntry] = [(f"{place}. {name}", {"linestyle": "none"}) for place, name in named]
    figure, (axes,) = canvas.panels(1, keys)
    axes.axhline(0, color=FAINT, linewidth=0.7)
    axes.vlines(rows["share"], rows["lower"], rows["upper"], color=BLUE, linewidth=1.2)
    axes.plot(rows["share"], rows["gap"], **STYLES[0].of_points())
    least, most = rows["share"].min() / 5, min(rows["share"].max() * 2, 1)
    ticks = [share for share in _SHARES if least <= share <= most]
    ticks = ticks[:: 3 if len(ticks) > 10 else 1]
    axes.set(xscale="log", xlim=(least, most * 1.1))
    axes.minorticks_off()
    canvas.name_ticks(axes.xaxis, ticks, [f"{share * 100:g}%" for share in ticks], color=MUTED)
    canvas.label_axes(
        axes, _subject(findings), "share of the rows", f"worse than {against or 'elsewhere'} by"
    )
    _number_points(axes, list(zip(rows["share"], rows["gap"], strict=True)))
    return figure


def _number_points(axes: Axes, points: list[tuple[float, float]]) -> None:
    """Label each point with its number. Points that lie close together share a label."""
    axes.get_ylim()  # This makes matplotlib update the scale.
    places = axes.transData.transform(points) * 72 / axes.figure.dpi
    numbers: dict[int, list[str]] = {}
    for index, (x, y) in enumerate(places):
        near = (
            number
            for number in numbers
            if abs(places[number][0] - x) < 40 and abs(places[number][1] - y) < 12
        )
        numbers.setdefault(next(near, index), []).append(str(index + 1))
    for index, number in numbers.items():
        axes.annotate(
            ", ".join(number), points[index], xytext=(6, 0), textcoords="offset points", va="center", **TEXT
        )
