"""The sections on gains, and on gaps between groups."""

from __future__ import annotations

from spark_eval.reporting.content.blocks import Section, Table, figures, names
from spark_eval.reporting.content.groups import disparities, disparity_blocks, disparity_title
from spark_eval.reporting.content.numbers import Scale, numbers
from spark_eval.reporting.content.phrases import sentences, when
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.figures import disparity_chart, gains_chart
from spark_eval.reporting.html.pictures import Picture


def gains(subject: Subject) -> Section | None:
    models = subject.models_with_gains
    if not models:
        return None
    model = subject.model if subject.model in models else models[0]
    rows, weight = subject.evaluation.gains(model, subject.dataset), subject.evaluation.settings.weight
    amounts = Scale(0) if rows["rows"].iloc[0] >= 100 else Scale.of(rows["rows"], extra=0)
    columns = [
        names("tenth", map(str, rows["bin"])),
        figures("rows" if weight is None else "weight", map(amounts.number, rows["rows"])),
        figures("lowest score", numbers(rows["lowest_score"])),
        figures("positives", map(amounts.number, rows["positives"])),
        *(
            figures(name.replace("_", " "), map(Scale(3).number, rows[name]))
            for name in ("precision", "cumulative_recall")
        ),
        figures("lift", map(Scale(2).number, rows["lift"])),
    ]
    caption = "A row or a tie that straddles two tenths counts pro rata. These figures have no intervals."
    blocks = [
        Picture.of(gains_chart(subject, models), "Gains and lift"),
        Table(columns, f"{model} by tenth", caption),
    ]
    weighted = when(weight, f", weighted by {weight}")
    lead = f"How many of the positives the highest scores catch{subject.on}{weighted}."
    return Section("Gains", blocks, lead)


def gaps_between_groups(subject: Subject) -> Section | None:
    blocks: list[object] = []
    for found in disparities(subject):
        finding, *details = disparity_blocks(found)
        blocks += [finding, Picture.of(disparity_chart(found), disparity_title(found)), *details]
    lead = sentences(
        "The gap is the largest value minus the smallest, and the ratio is the smallest over the largest.",
        "They show how groups differ, and not why, or whether that is acceptable.",
    )
    return Section("Disparity", blocks, lead) if blocks else None
