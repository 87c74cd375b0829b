"""The first screen of a report: the leader, by how much and how surely it leads, and what to keep in mind."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from spark_eval.base.errors import counted
from spark_eval.base.stages import LIVE, TEST, of_stages
from spark_eval.base.values import is_close
from spark_eval.base.wording import format_confidence, join_and, join_few, join_words, text_if
from spark_eval.evaluation.views.leaderboard import (
    NOISE,
    SURELY_BETTER,
    SURELY_WORSE,
    UNTESTED,
    Lead,
    adjustment_text,
    lead_over,
)
from spark_eval.evaluation.views.slices import ranked_slices, slices_behind_baseline
from spark_eval.evaluation.views.view import MAX_MODELS_SHOWN, EvaluationView
from spark_eval.metrics.registry import HIGHER, LOWER, NEITHER, ZERO
from spark_eval.views.blocks import BAD, DOUBT, GOOD, PLAIN, About, Card, Cell, Headline, Opening
from spark_eval.views.numbers import NumberFormat, format_numbers, format_p_value

_BADGES = {
    SURELY_BETTER: Cell("surely better", GOOD),
    SURELY_WORSE: Cell("surely worse", BAD),
    NOISE: Cell("within noise", DOUBT),
    UNTESTED: Cell("not tested", PLAIN),
}
BEST_PHRASES = {HIGHER: "highest {}", LOWER: "lowest {}", ZERO: "{} nearest zero", NEITHER: "highest {}"}


def _sureness(view: EvaluationView, leads: Mapping[str, Lead]) -> Cell | None:
    """A badge for the weakest of the leader's leads over the other models that qualify."""
    confidence, table = view.evaluation.settings.confidence, view.leaderboard.table
    rivals = [lead for model, lead in leads.items() if table["feasible"][model] and pd.notna(lead.difference)]
    if not rivals or view.judged_by_fact:
        return None
    if confidence is None:
        advice = "The result has no intervals, so a small lead may be noise. Evaluate with confidence=0.95."
        return Cell("Noise not measured", DOUBT, advice)
    at_level = f"at {format_confidence(confidence)} confidence" + text_if(
        view.by_mean, ", on the pooled folds"
    )
    at_level += adjustment_text(view)
    if ahead := [lead.other for lead in rivals if lead.verdict == SURELY_WORSE]:
        return Cell("Not the best", DOUBT, f"It is behind {join_few(ahead)} {at_level}.")
    if close := [lead.other for lead in rivals if lead.verdict == NOISE]:
        return close_call(close, at_level)
    if untested := [lead for lead in rivals if lead.verdict == UNTESTED]:
        why, whom = untested[0].test.note, join_few([lead.other for lead in untested])
        return Cell(
            "Not tested", DOUBT, f"The difference from {whom} may be noise{text_if(why, f' ({why})')}."
        )
    contenders = table["feasible"] & table["value"].notna()
    badge = ("Clear lead", GOOD)
    if len(rivals) < contenders.sum() - 1:
        return Cell(*badge, f"It beats the {counted(len(rivals), 'other model')} shown {at_level}.")
    which = " that qualifies" if view.chosen else " that has a value"
    return Cell(*badge, f"It beats every other model{text_if(not contenders.all(), which)} {at_level}.")


def close_call(rivals: list[str], at_level: str = "") -> Cell:
    return Cell("Close call", DOUBT, join_words(f"It cannot be told from {join_few(rivals)}", at_level) + ".")


def _lead_cards(view: EvaluationView, leads: Mapping[str, Lead]) -> list[Card]:
    """Cards for the leader's value, and for its leads over the baseline and over the nearest other model."""
    leaderboard, confidence = view.leaderboard, view.evaluation.settings.confidence
    table, baseline = leaderboard.table, leaderboard.baseline
    scale, first = NumberFormat.of(table["value"]), table.iloc[0]
    interval = scale.interval(first["lower"], first["upper"])
    detail = f"{format_confidence(confidence)} interval {interval}" if confidence and interval else ""
    if view.by_mean and not view.judged_by_fact:
        std = view.of_metric(view.scores).set_index("model")["std"][leaderboard.leader]
        detail = f"standard deviation {scale.number(std)}"
    cards = [
        Card(leaderboard.name + view.judged_on, leaderboard.leader, scale.number(first["value"]), detail)
    ]

    known = [model for model, lead in leads.items() if pd.notna(lead.difference)]
    roles = {str(baseline): "the baseline"} if baseline in known else {}
    if known:
        nearest = "the best challenger" if baseline == leaderboard.leader else "the runner-up"
        roles.setdefault(
            known[0], nearest if table["feasible"][known[0]] else "the best that does not qualify"
        )
    signed = NumberFormat(scale.decimals, signed=True)
    return cards + [_lead_card(view, leads[model], role, signed) for model, role in roles.items()]


def _lead_card(view: EvaluationView, lead: Lead, role: str, scale: NumberFormat) -> Card:
    confidence, test = view.evaluation.settings.confidence, lead.test
    interval, detail = scale.interval(test.lower, test.upper), test.note or ""
    if confidence and interval:
        pooled = text_if(view.by_mean, f"pooled {scale.number(test.difference)}, ")
        detail = f"{pooled}{format_confidence(confidence)} interval {interval}"
        detail += "" if test.p_value is None else f", {format_p_value(test.p_value)}"
        detail += adjustment_text(view)
    title = f"{'Distance from zero against' if view.leaderboard.direction == 'zero' else 'Against'} {role}"
    badge = _BADGES.get(lead.verdict) if confidence else None
    return Card(
        title, f"{view.leaderboard.leader} vs {lead.other}", scale.number(lead.difference), detail, badge
    )


def _held_out_values(view: EvaluationView) -> str:
    """A sentence on the model's values on test and live data, since the rows that chose it flatter it."""
    rows = view.of_metric(view.overall)
    rows = rows[(rows["model"] == view.model) & (rows["dataset"] != view.dataset)].dropna(subset="value")
    values = {row.dataset: row.value for row in rows.itertuples()}
    later = of_stages(values, TEST, LIVE)
    scale = NumberFormat.of(view.of_metric(view.scores)["value"])
    listed = join_and([f"{scale.number(values[name])} on {name}" for name in later])
    return text_if(listed, f"The {view.metric_name} of {view.model} is {listed}.")


def _weak_slices(view: EvaluationView) -> list[str]:
    """Sentences on the worst slice, and on the one in which the model is furthest behind the baseline."""
    if not view.evaluation.settings.slices:
        return []
    slices, worse, sentences = ranked_slices(view), slices_behind_baseline(view), []
    for rows, column, name in (
        (slices[slices["weak"]], "overall", "overall"),
        (slices[slices["untested"] & ~slices["weak"].any()], "overall", "overall. That gap is untested"),
        (worse, "baseline", "for the baseline"),
    ):
        if len(rows):
            row = rows.iloc[0]
            value, other = format_numbers([row["value"], row[column]])
            sentences.append(
                f"The {view.metric_name} of {view.model} is {value} for {row['slice']} "
                f"({view.counted(row['rows'])}), against {other} {name}."
            )
    return sentences


def opening_of(view: EvaluationView) -> Opening:
    leaderboard, evaluation = view.leaderboard, view.evaluation
    opening, warnings = _ranking_opening(view), list(evaluation.warnings)
    if leaderboard.has_leader:
        others = leaderboard.top(MAX_MODELS_SHOWN)[1:]
        leads = {model: lead_over(view, leaderboard.leader, model) for model in others}
        opening = replace(opening, sureness=_sureness(view, leads), cards=_lead_cards(view, leads))
        warnings += [_held_out_values(view), *_weak_slices(view)]
    if any(evaluation.dropped.values()):
        units = view.task.unit[1]
        warnings.append(f"Some {units} were left out of the evaluation. The notes say how many, and why.")
    opening = replace(opening, warnings=warnings)
    for result in view.attached.values():
        opening = result._amend_opening(opening, view)
    return replace(opening, warnings=list(dict.fromkeys(filter(None, opening.warnings))))


def about_evaluation(view: EvaluationView) -> About:
    settings = view.evaluation.settings
    rows = view.counted(view.scores["rows"].max())
    if view.folds is not None:
        rows += f" in {counted(len(view.folds.names), 'fold')}"
    elif settings.dataset_column is not None:
        rows += f" of {view.dataset}"
    label = ", ".join(filter(None, [f"label: {settings.label}", settings.basis(settings.directions)]))
    run = [] if view.run_id is None else [f"run {view.run_id}", f"{view.finished_at:%Y-%m-%d %H:%M} UTC"]
    return About([view.task.title, label, counted(len(settings.models), "model"), rows, *run])


def _ranking_opening(view: EvaluationView) -> Opening:
    """The opening for models that are only ranked. A selection replaces its headline."""
    leaderboard = view.leaderboard
    values, best = leaderboard.table["value"], BEST_PHRASES[leaderboard.direction].format(leaderboard.name)
    if pd.isna(values.iloc[0]):
        return Opening(Headline(f"No model has a value for {leaderboard.name}"), BAD, "The notes say why.")
    if len(values) == 1:
        return Opening(
            Headline("Evaluation of", leaderboard.leader), PLAIN, "There is no other model to compare."
        )
    tied = list(values.index[is_close(values, values.iloc[0])])
    if leaderboard.direction == NEITHER:
        return Opening(
            Headline(f"Evaluation of {leaderboard.name}"), PLAIN, "No value of it is better than another."
        )
    verb, has = ("tie", "They share") if len(tied) > 1 else ("leads", "It has")
    reason = f"{has} the {best}{view.judged_on}. No goal was set, so this is a ranking and not a decision."
    return Opening(Headline("", join_few(tied), f"{verb} on {leaderboard.name}"), PLAIN, reason)
