"""The first screen: the winner, by how much and how surely, and why each other model lost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from spark_eval.core.errors import counted
from spark_eval.core.values import same
from spark_eval.core.wording import few, number, series
from spark_eval.decisions.selection.result import Selection, SelectionSettings
from spark_eval.decisions.selection.verdicts import SETTLED
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.metrics.directions import HIGHER, LOWER, NEITHER, ZERO
from spark_eval.reporting.content import key_findings, tables
from spark_eval.reporting.content.blocks import BAD, DOUBT, GOOD, PLAIN, Card, Cell, Table
from spark_eval.reporting.content.margins import margin_over
from spark_eval.reporting.content.phrases import goal_text, sentences, when
from spark_eval.reporting.content.remarks import basis_of, explanation, further_notes
from spark_eval.reporting.content.standings import MOST_MODELS_SHOWN, Standings
from spark_eval.reporting.content.subject import Subject
from spark_eval.statistics.groups import ONLY_DATASET

_BEST = {HIGHER: "highest {}", LOWER: "lowest {}", ZERO: "{} nearest zero", NEITHER: "highest {}"}
_TONES = {
    "ship": GOOD,
    "keep_baseline": GOOD,
    "within_noise": DOUBT,
    "not_tested": DOUBT,
    "in_doubt": BAD,
    "not_enough_evidence": DOUBT,
    "none_qualifies": BAD,
    "not_confirmed": BAD,
    "nothing_to_decide": PLAIN,
}


@dataclass(frozen=True)
class Decision:
    """The headline is `verb`, then `model`, then `rest`. `sureness` and `confirmation` are badges."""

    verb: str
    model: str
    rest: str
    tone: str
    reason: str
    goal: str = ""
    constraints: Sequence[str] = ()
    rules: Sequence[str] = ()
    sureness: Cell | None = None
    confirmation: Cell | None = None
    limits: Table | None = None
    cards: Sequence[Card] = ()
    table: Table | None = None
    warnings: Sequence[str] = ()

    @property
    def headline(self) -> str:
        return sentences(self.verb, self.model, self.rest)


def about(subject: Subject) -> list[str]:
    """What was evaluated, in a few phrases."""
    settings, run = subject.evaluation.settings, subject.run
    rows = subject.counted(subject.scores["rows"].max())
    if subject.folds is not None:
        rows += f" in {counted(len(subject.folds.evaluation.settings.datasets), 'fold')}"
    elif settings.dataset_column is not None:
        rows += f" of {subject.dataset}"
    label = ", ".join(filter(None, [f"label: {settings.label}", basis_of(settings)]))
    phrases = [subject.task.title, label, counted(len(settings.models), "model"), rows]
    return phrases + ([] if run is None else [f"run {run.run_id}", f"{run.finished_at:%Y-%m-%d %H:%M} UTC"])


def of_result(subject: Subject) -> Decision:
    standings, selection = subject.standings, subject.selection
    if selection is None:
        stated, has_leader = _unchosen(subject), bool(standings.table["value"].notna().any())
    else:
        has_leader = selection.winner is not None
        stated = _chosen(
            selection, standings, subject.judged_on, subject.tuning if subject.is_tuned else None
        )
    stated = replace(
        stated, warnings=list(dict.fromkeys([*stated.warnings, *key_findings.warnings(subject, has_leader)]))
    )
    if not has_leader:
        return stated
    leads = {
        model: margin_over(subject, standings.leader, model) for model in standings.top(MOST_MODELS_SHOWN)[1:]
    }
    return replace(
        stated, sureness=key_findings.sureness(subject, leads), cards=key_findings.lead_cards(subject, leads)
    )


def of_selection(selection: Selection) -> Decision:
    """Without the result, all that is known of noise is whom the winner cannot be told from."""
    dataset, rivals = selection.settings.dataset, selection.indistinguishable
    stated = _chosen(selection, Standings.of(selection), when(dataset != ONLY_DATASET, f" on {dataset}"))
    return replace(stated, sureness=key_findings.close_call(rivals) if rivals else None)


def _chosen(selection: Selection, standings: Standings, where: str, tuning: Tuning | None = None) -> Decision:
    settings = selection.settings
    reason, has_winner = explanation(selection), selection.winner is not None
    if has_winner and selection.verdict in (*SETTLED, "within_noise"):  # Badges say the rest.
        reason = selection.frames["selection"]["reason"].iloc[0]
    elif selection.on_confirmation:
        reason = sentences(*map(str.strip, reason.split(selection.on_confirmation)))
    stated = Decision(*selection.headline, _TONES[selection.verdict], reason)
    among = when(settings.subject_to, f", among models that {when(settings.confident, 'surely ')}meet")
    return replace(
        stated,
        goal=f"the {_BEST[standings.direction].format(standings.name)}{where}{among}",
        constraints=settings.subject_to,
        rules=[
            *([f"Thresholds were tuned to {goal_text(tuning.settings)}."] if tuning else []),
            *_bar(settings),
            *(
                [f"Judged by value, with no interval: {series(settings.by_value)}."]
                if settings.by_value
                else []
            ),
        ],
        confirmation=_confirmation(selection),
        limits=tables.confirmation(selection),
        cards=() if has_winner else key_findings.constraint_cards(selection),
        table=tables.outcomes(selection, standings, tuning),
        warnings=further_notes(selection),
    )


def _confirmation(selection: Selection) -> Cell | None:
    if not selection.on_confirmation:
        return None
    badges = {
        True: ("Constraints confirmed", GOOD),
        False: ("Not confirmed", BAD),
        None: ("Unconfirmed", DOUBT),
    }
    return Cell(*badges[selection.confirmed], selection.on_confirmation)


def _bar(settings: SelectionSettings) -> list[str]:
    """What it takes to replace the baseline."""
    needed = settings.min_improvement
    how = sentences(f"by {number(needed)}" if needed else "", when(settings.confident, "beyond noise"))
    return (
        [f"A baseline that qualifies must be beaten {how}."] if how and settings.baseline is not None else []
    )


def _unchosen(subject: Subject) -> Decision:
    standings = subject.standings
    values, best = standings.table["value"], _BEST[standings.direction].format(standings.name)
    if pd.isna(values.iloc[0]):
        return Decision(f"No model has a value for {standings.name}", "", "", BAD, "The notes say why.")
    if len(values) == 1:
        return Decision("Evaluation of", standings.leader, "", PLAIN, "There is no other model to compare.")
    tied = list(values.index[same(values, values.iloc[0])])
    if standings.direction == NEITHER:
        return Decision(
            f"Evaluation of {standings.name}", "", "", PLAIN, "No value of it is better than another."
        )
    verb, has = ("tie", "They share") if len(tied) > 1 else ("leads", "It has")
    reason = f"{has} the {best}{subject.judged_on}. No goal was set, so this is a ranking and not a decision."
    return Decision("", few(tied), f"{verb} on {standings.name}", PLAIN, reason)
