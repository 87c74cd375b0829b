"""The columns that the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.selection.verdicts import SETTLED
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.reporting.content.blocks import BAD, DOUBT, GOOD, PLAIN, Cell, Column, figures
from spark_eval.reporting.content.numbers import NULL, numbers


def outcome_column(selection: Selection, models: Sequence[str]) -> Column:
    rows = selection.frames["selection"]
    known = dict.fromkeys(selection.undecided, Cell("undecided", DOUBT))
    known |= dict.fromkeys(rows["model"][rows["feasible"]], Cell("qualifies", PLAIN))
    is_settled = selection.promote or selection.verdict in (*SETTLED, "nothing_to_decide")
    won = Cell("winner", GOOD) if is_settled else Cell(selection.verdict.replace("_", " "), DOUBT)
    badges = [
        won if model == selection.winner else known.get(model, Cell("ruled out", BAD)) for model in models
    ]
    return Column("outcome", badges)


def fact_columns(selection: Selection, models: Sequence[str]) -> list[Column]:
    facts = selection.settings.facts
    return [
        figures(fact, numbers(facts.get(model, {}).get(fact) for model in models))
        for fact in dict.fromkeys(name for known in facts.values() for name in known)
    ]


def threshold_column(thresholds: Mapping[str, float | None], models: Sequence[str]) -> Column:
    return figures("threshold", numbers(thresholds.get(model) for model in models))


def tuning_columns(
    tuning: Tuning, models: Sequence[str], metrics: Collection[str] | None = None
) -> list[Column]:
    """The thresholds, and these metrics at them, or all."""
    rows, thresholds = tuning.frames["tuning"], [tuning.thresholds[model] for model in models]
    # In full, since a rounded threshold may fall on the other side of a score.
    columns = [figures("threshold", [NULL if value is None else repr(float(value)) for value in thresholds])]
    for metric, found in rows.groupby("metric", sort=False):
        if metrics is None or metric in metrics:
            columns.append(figures(metric, numbers(found.set_index("model")["value"].reindex(models))))
    return columns
