"""The first screen: the winner, by how much and how surely, and why each other model lost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from spark_eval.reporting import margins
from spark_eval.reporting.margins import Margin, margin
from spark_eval.reporting.page.blocks import (
    BAD,
    DOUBT,
    GOOD,
    PLAIN,
    Cell,
    Column,
    Table,
    between,
    estimated,
    left_out,
    level,
    names,
    sentences,
)
from spark_eval.reporting.standings import Standings
from spark_eval.reporting.subject import Subject
from spark_eval.reporting.terminal.numbers import Scale, p_value
from spark_eval.reporting.terminal.scores import MOST_MODELS
from spark_eval.selection.constraints import same
from spark_eval.selection.result import Selection
from spark_eval.selection.wording import counted, series

_BEST = {"higher": "highest {}", "lower": "lowest {}", "zero": "{} nearest zero"}
_BADGES = {
    margins.BETTER: Cell("better, beyond noise", GOOD),
    margins.WORSE: Cell("worse, beyond noise", BAD),
    margins.NOISE: Cell("within noise", DOUBT),
    margins.UNTESTED: Cell("not tested", PLAIN),
}


class Card(NamedTuple):
    title: str
    figure: str
    detail: str = ""
    badge: Cell | None = None


@dataclass(frozen=True)
class Decision:
    """The headline is `verb`, then `model`, then `rest`. `sureness` is a badge with its explanation."""

    verb: str
    model: str
    rest: str
    tone: str
    reason: str
    goal: str = ""
    constraints: Sequence[str] = ()
    sureness: Cell | None = None
    cards: Sequence[Card] = ()
    table: Table | None = None
    warnings: Sequence[str] = ()

    @property
    def headline(self) -> str:
        return sentences(self.verb, self.model, self.rest)


def about(subject: Subject) -> list[str]:
    """What was evaluated, in a few phrases."""
    settings, run = subject.evaluation.settings, subject.run
    task = settings.task + " classification" * (settings.task != "regression")
    rows = counted(int(subject.scores["rows"].max()), "row")
    if subject.folds is not None:
        rows += f" in {counted(len(subject.folds.evaluation.settings.datasets), 'fold')}"
    elif settings.dataset_column is not None:
        rows += f" of {subject.dataset}"
    phrases = [f"{task.capitalize()} of {settings.label}", counted(len(settings.models), "model"), rows]
    return phrases + ([] if run is None else [f"run {run.run_id}", f"{run.finished_at:%Y-%m-%d %H:%M} UTC"])


def decision(subject: Subject) -> Decision:
    standings, selection = subject.standings, subject.selection
    has_leader = pd.notna(standings.table["value"].iloc[0]) if selection is None else bool(selection.winner)
    rivals = standings.top(MOST_MODELS)[1:] if has_leader else []
    leads = {model: margin(subject, standings.leader, model) for model in rivals}
    stated = _unchosen(subject) if selection is None else of_selection(selection, standings, _where(subject))
    stated = replace(stated, warnings=[*stated.warnings, *_warnings(subject)])
    if not has_leader:
        return stated
    return replace(stated, sureness=_sureness(subject, leads), cards=_cards(subject, leads))


def of_selection(selection: Selection, standings: Standings, where: str) -> Decision:
    """What a selection says without its result."""
    settings, rows = selection.settings, selection.frames["selection"].set_index("model")
    rules = [*settings.subject_to]
    rules += [f"beats the baseline by {settings.min_improvement:g}"] if settings.min_improvement else []
    goal = f"the {_BEST[standings.direction].format(standings.name)}{where}"
    goal += (", among models that meet" + " beyond doubt" * settings.confident) * bool(rules)
    table = _outcomes(rows, standings)
    if selection.winner is None:
        reason = selection.reason.removeprefix("No model qualifies: ").removeprefix("none")
        reason = reason if reason[0] != " " else f"None{reason}"
        stated = ("No model qualifies", "", "", BAD, reason)
    else:
        verb = "Keep" if selection.winner == settings.baseline else "Ship"
        stated = (verb, selection.winner, "", GOOD, rows["reason"].iloc[0])
    return Decision(*stated, goal, rules, table=table, warnings=selection.notes)


def with_doubts(stated: Decision, selection: Selection) -> Decision:
    """Without the result, all that is known of noise is whom the winner cannot be told from."""
    if not selection.indistinguishable:
        return stated
    return replace(stated, sureness=_close_call(selection.indistinguishable, ""))


def _close_call(rivals: list[str], at: str) -> Cell:
    return Cell("Close call", DOUBT, sentences(f"It cannot be told from {_few(rivals)}", at) + ".")


def _unchosen(subject: Subject) -> Decision:
    standings, where = subject.standings, _where(subject)
    values, best = standings.table["value"], _BEST[standings.direction].format(standings.name)
    if pd.isna(values.iloc[0]):
        return Decision("", "", f"No model has a value for {standings.name}", DOUBT, "The notes say why.")
    if len(values) == 1:
        return Decision(
            "Evaluation of", standings.leader, "", PLAIN, "There is no other model to compare with."
        )
    tied = list(values.index[same(values, values.iloc[0])])
    reason = f"{'They share' if len(tied) > 1 else 'It has'} the {best}{where}, of {len(values):,} models."
    reason += " This is a ranking and not a decision, since no goal was set."
    return Decision(
        "", _few(tied), f"{'tie' if len(tied) > 1 else 'leads'} on {standings.name}", PLAIN, reason
    )


def _where(subject: Subject) -> str:
    return "" if subject.judged_by_fact else ", averaged over folds" if subject.by_mean else subject.on


def _outcomes(rows: pd.DataFrame, standings: Standings) -> Table:
    models = standings.top(MOST_MODELS)
    rows = rows.loc[models]
    outcomes = [
        Cell("winner", GOOD) if won else Cell("qualifies", PLAIN) if ok else Cell("ruled out", BAD)
        for won, ok in zip(rows["selected"], rows["feasible"], strict=True)
    ]
    columns = [
        model_column(standings, models),
        Column("outcome", outcomes),
        estimated(standings.name, standings.table.loc[models, ["value"]]),
        names("why", rows["reason"], "text"),
    ]
    caption = left_out(len(standings.models) - len(models), "model")
    return Table(columns, caption=caption, marked=0 if rows["selected"].iloc[0] else None)


def model_column(standings: Standings, models: Sequence[str]) -> Column:
    return Column("model", [Cell(m, "name", "baseline" * (m == standings.baseline)) for m in models])


def _sureness(subject: Subject, leads: dict[str, Margin]) -> Cell | None:
    confidence, table = subject.evaluation.settings.confidence, subject.standings.table
    rivals = [lead for model, lead in leads.items() if table["feasible"][model] and pd.notna(lead.difference)]
    if not rivals or subject.judged_by_fact:
        return None
    if confidence is None:
        advice = "The result has no intervals, so a small lead may be noise. Evaluate with confidence=0.95."
        return Cell("Not measured", DOUBT, advice)
    at = f"at {level(confidence)} confidence" + (", on the pooled folds" if subject.by_mean else "")
    if ahead := [lead.other for lead in rivals if lead.verdict == margins.WORSE]:
        return Cell("Not the best", DOUBT, f"It is behind {_few(ahead)} {at}.")
    if close := [lead.other for lead in rivals if lead.verdict == margins.NOISE]:
        return _close_call(close, at)
    if untested := [lead for lead in rivals if lead.verdict == margins.UNTESTED]:
        why = f" ({untested[0].test.note})" if untested[0].test.note else ""
        return Cell(
            "Not tested", DOUBT, f"Its lead over {_few([u.other for u in untested])} may be noise{why}."
        )
    others = "every other model" + ("" if table["feasible"].all() else " that qualifies")
    if len(table) > MOST_MODELS:
        others = f"the next {counted(len(rivals), 'model')}"
    return Cell("Clear lead", GOOD, f"It beats {others} {at}.")


def _cards(subject: Subject, leads: dict[str, Margin]) -> list[Card]:
    standings, confidence = subject.standings, subject.evaluation.settings.confidence
    table, baseline = standings.table, standings.baseline
    scale, first = Scale.of(table["value"]), table.iloc[0]
    interval = between(scale, first["lower"], first["upper"])
    detail = f"{level(confidence)} interval: {interval}" if confidence and interval else ""
    if subject.by_mean and not subject.judged_by_fact:
        std = subject.of_metric(subject.scores).set_index("model")["std"][standings.leader]
        detail = f"standard deviation: {scale.number(std)}"
    cards = [Card(f"Its {standings.name}{_where(subject)}", scale.number(first["value"]), detail)]

    roles = {} if baseline not in leads else {str(baseline): "the baseline"}
    qualified = [model for model in leads if table["feasible"][model]]
    for model in qualified[:1] if baseline != next(iter(qualified), None) else []:
        roles[model] = "the best challenger" if baseline == standings.leader else "the runner-up"
    if not qualified:
        roles = {model: "the best ruled out" for model in list(leads)[:1]} | roles
    return cards + [
        _lead_card(subject, leads[m], role) for m, role in roles.items() if pd.notna(leads[m].difference)
    ]


def _lead_card(subject: Subject, lead: Margin, role: str) -> Card:
    confidence, test = subject.evaluation.settings.confidence, lead.test
    scale = Scale(Scale.of(subject.standings.table["value"]).decimals, signed=True)
    interval, detail = between(scale, test.lower, test.upper), test.note or ""
    if confidence and interval:
        detail = f"{'pooled ' * subject.by_mean}{level(confidence)} interval: {interval}"
        detail += "" if test.p_value is None else f", {p_value(test.p_value)}"
    badge = _BADGES.get(lead.verdict) if confidence else None
    return Card(f"Against {lead.other}, {role}", scale.number(lead.difference), detail, badge)


def _warnings(subject: Subject) -> list[str]:
    """What the sections below find, where it bears on shipping."""
    found, diagnosis = [], subject.diagnosis
    if subject.evaluation.settings.slices and len(weak := subject.weak_slices):
        scale, first = Scale.of([*weak["value"].head(1), *weak["overall"].head(1)]), weak.iloc[0]
        found.append(
            f"The {subject.metric_name} of {subject.model} is {scale.number(first['value'])} for "
            f"{first['slice']} ({counted(first['rows'], 'row')}), against {scale.number(first['overall'])} overall."
        )
    if diagnosis is not None and diagnosis.bottleneck is not None:
        found.append(diagnosis.reason)
    if dropped := sum(subject.evaluation.dropped.values()):
        found.append(f"The evaluation left out {counted(dropped, 'row')}; the notes say why.")
    return found


def _few(models: list[str], most: int = 3) -> str:
    return series(
        models if len(models) <= most else [*models[: most - 1], f"{len(models) - most + 1:,} more"]
    )
