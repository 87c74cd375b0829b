"""What stands under the headline: how sure the lead is, the key figures, and what to keep in mind."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from spark_eval.core.errors import counted
from spark_eval.core.stages import LIVE, TEST, of_stages
from spark_eval.core.wording import few, series
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.selection.tables import PASSED
from spark_eval.metrics.directions import merit
from spark_eval.reporting.content import margins
from spark_eval.reporting.content.blocks import BAD, DOUBT, GOOD, PLAIN, Card, Cell, between
from spark_eval.reporting.content.findings import costliest_finding
from spark_eval.reporting.content.margins import Margin
from spark_eval.reporting.content.numbers import Scale, numbers, p_value
from spark_eval.reporting.content.phrases import level, sentences, when
from spark_eval.reporting.content.slicing import ranked_slices, setbacks
from spark_eval.reporting.content.standings import binding_checks
from spark_eval.reporting.content.subject import Subject

_MOST_CARDS = 4
_BADGES = {
    margins.SURELY_BETTER: Cell("surely better", GOOD),
    margins.SURELY_WORSE: Cell("surely worse", BAD),
    margins.NOISE: Cell("within noise", DOUBT),
    margins.UNTESTED: Cell("not tested", PLAIN),
}


def sureness(subject: Subject, leads: Mapping[str, Margin]) -> Cell | None:
    """The weakest of the leads over models that qualify."""
    confidence, table = subject.evaluation.settings.confidence, subject.standings.table
    rivals = [lead for model, lead in leads.items() if table["feasible"][model] and pd.notna(lead.difference)]
    selection = subject.selection
    if not rivals or subject.judged_by_fact or (selection and selection.verdict == "in_doubt"):
        return None
    if confidence is None:
        advice = "The result has no intervals, so a small lead may be noise. Evaluate with confidence=0.95."
        return Cell("Noise not measured", DOUBT, advice)
    at = f"at {level(confidence)} confidence" + when(subject.by_mean, ", on the pooled folds")
    at += margins.allowance(subject)
    if ahead := [lead.other for lead in rivals if lead.verdict == margins.SURELY_WORSE]:
        return Cell("Not the best", DOUBT, f"It is behind {few(ahead)} {at}.")
    if close := [lead.other for lead in rivals if lead.verdict == margins.NOISE]:
        return close_call(close, at)
    if untested := [lead for lead in rivals if lead.verdict == margins.UNTESTED]:
        why, whom = untested[0].test.note, few([lead.other for lead in untested])
        return Cell("Not tested", DOUBT, f"The difference from {whom} may be noise{when(why, f' ({why})')}.")
    contenders = table["feasible"] & table["value"].notna()
    badge = ("Clear lead", GOOD)
    if selection and (selection.is_lead_unconfirmed or selection.unconfirmed_on):
        badge = (f"Leads on {subject.dataset}", PLAIN)
    if len(rivals) < contenders.sum() - 1:
        return Cell(*badge, f"It beats the {counted(len(rivals), 'other model')} shown {at}.")
    which = " that qualifies" if subject.selection else " that has a value"
    return Cell(*badge, f"It beats every other model{when(not contenders.all(), which)} {at}.")


def close_call(rivals: list[str], at: str = "") -> Cell:
    return Cell("Close call", DOUBT, sentences(f"It cannot be told from {few(rivals)}", at) + ".")


def lead_cards(subject: Subject, leads: Mapping[str, Margin]) -> list[Card]:
    """The leader's own value, and its margins over the baseline and the nearest other model."""
    standings, confidence = subject.standings, subject.evaluation.settings.confidence
    table, baseline = standings.table, standings.baseline
    scale, first = Scale.of(table["value"]), table.iloc[0]
    interval = between(scale, first["lower"], first["upper"])
    detail = f"{level(confidence)} interval {interval}" if confidence and interval else ""
    if subject.by_mean and not subject.judged_by_fact:
        std = subject.of_metric(subject.scores).set_index("model")["std"][standings.leader]
        detail = f"standard deviation {scale.number(std)}"
    cards = [Card(standings.name + subject.judged_on, standings.leader, scale.number(first["value"]), detail)]

    known = [model for model, lead in leads.items() if pd.notna(lead.difference)]
    roles = {str(baseline): "the baseline"} if baseline in known else {}
    if known:
        nearest = "the best challenger" if baseline == standings.leader else "the runner-up"
        roles.setdefault(
            known[0], nearest if table["feasible"][known[0]] else "the best that does not qualify"
        )
    signed = Scale(scale.decimals, signed=True)
    return cards + [_lead_card(subject, leads[model], role, signed) for model, role in roles.items()]


def constraint_cards(selection: Selection) -> list[Card]:
    """With no winner: how many models meet each constraint, the hardest first."""
    checks, count = binding_checks(selection), len(selection.frames["selection"])
    met = (checks["status"] == PASSED).groupby(checks["constraint"], sort=False).sum()
    cards = []
    for constraint, passed in met.sort_values(kind="stable").head(_MOST_CARDS).items():
        rows = checks[(checks["constraint"] == constraint) & checks["room"].notna()]
        detail = ""
        if not passed and len(rows):
            nearest = rows.iloc[rows["room"].to_numpy().argmax()]
            detail = f"nearest: {nearest['model']}, at {numbers([nearest['value'], nearest['bound']])[0]}"
        cards.append(Card("Models that meet", constraint, f"{passed:,} of {count:,}", detail))
    return cards


def warnings(subject: Subject, has_leader: bool) -> list[str]:
    """What the sections below find, where it bears on shipping."""
    found = (
        [*subject.failures_of_tuning, _forgone(subject), _held_out(subject), *_weak_spots(subject)]
        if has_leader
        else []
    )
    if subject.diagnosis is not None and subject.diagnosis.bottleneck is not None:
        found.append(_bottleneck(subject.diagnosis))
    if subject.findings is not None:
        found += [*subject.findings.warnings, costliest_finding(subject.findings)]
    if any(subject.evaluation.dropped.values()):
        found.append(
            f"Some {subject.task.unit[1]} were left out of the evaluation. The notes say how many, and why."
        )
    said = subject.selection.reason if subject.selection else ""
    return [*(text for text in subject.evaluation.warnings if text not in said), *filter(None, found)]


def _lead_card(subject: Subject, lead: Margin, role: str, scale: Scale) -> Card:
    confidence, test = subject.evaluation.settings.confidence, lead.test
    interval, detail = between(scale, test.lower, test.upper), test.note or ""
    if confidence and interval:
        pooled = when(subject.by_mean, f"pooled {scale.number(test.difference)}, ")
        detail = f"{pooled}{level(confidence)} interval {interval}"
        detail += "" if test.p_value is None else f", {p_value(test.p_value)}"
        detail += margins.allowance(subject)
    title = f"{'Distance from zero against' if subject.standings.direction == 'zero' else 'Against'} {role}"
    badge = _BADGES.get(lead.verdict) if confidence else None
    return Card(
        title, f"{subject.standings.leader} vs {lead.other}", scale.number(lead.difference), detail, badge
    )


def _forgone(subject: Subject) -> str:
    """What the constraints cost."""
    standings = subject.standings
    values, is_out = standings.table["value"], ~standings.table["feasible"].to_numpy()
    merits = merit(values.to_numpy(), standings.direction)
    ahead = np.flatnonzero(is_out & (merits > merits[0]))
    if not len(ahead):
        return ""
    undecided = subject.selection.undecided if subject.selection else []
    best, scale = ahead[merits[ahead].argmax()], Scale.of(values)
    return (
        f"{standings.models[best]} has a better {standings.name} ({scale.number(values.iloc[best])}), "
        f"but is {'undecided' if standings.models[best] in undecided else 'ruled out'}."
    )


def _held_out(subject: Subject) -> str:
    """The rows that a model was chosen on flatter it."""
    rows = subject.of_metric(subject.overall)
    rows = rows[(rows["model"] == subject.model) & (rows["dataset"] != subject.dataset)].dropna(
        subset="value"
    )
    values = {row.dataset: row.value for row in rows.itertuples()}
    later = of_stages(values, TEST, LIVE)
    scale = Scale.of(subject.of_metric(subject.scores)["value"])
    listed = series([f"{scale.number(values[name])} on {name}" for name in later])
    return when(listed, f"The {subject.metric_name} of {subject.model} is {listed}.")


def _weak_spots(subject: Subject) -> list[str]:
    if not subject.evaluation.settings.slices:
        return []
    slices, worse, found = ranked_slices(subject), setbacks(subject), []
    for rows, column, name in (
        (slices[slices["weak"]], "overall", "overall"),
        (slices[slices["untested"] & ~slices["weak"].any()], "overall", "overall. That gap is untested"),
        (worse, "baseline", "for the baseline"),
    ):
        if len(rows):
            row = rows.iloc[0]
            value, other = numbers([row["value"], row[column]])
            found.append(
                f"The {subject.metric_name} of {subject.model} is {value} for {row['slice']} "
                f"({subject.counted(row['rows'])}), against {other} {name}."
            )
    return found


def _bottleneck(diagnosis: Diagnosis) -> str:
    settings, rows = diagnosis.settings, diagnosis.frames["diagnosis"]
    row = rows[rows["stage"] == diagnosis.bottleneck].iloc[0]
    before, after = numbers([row["previous_value"], row["value"]])
    return (
        f"The {settings.metric}{when(settings.model, f' of {settings.model}')} loses most from "
        f"{row['previous_stage']} ({before}) to {row['stage']} ({after})."
    )
