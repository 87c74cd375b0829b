"""The verdict of a selection, which every view repeats, and its headline."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, NamedTuple

import pandas as pd

from spark_eval.decisions.selection.tables import FAILED

Verdict = Literal[
    "ship",
    "within_noise",
    "keep_baseline",
    "not_enough_evidence",
    "none_qualifies",
    "not_confirmed",
    "nothing_to_decide",
]


class Headline(NamedTuple):
    """Its words stand around a model's name, which a page sets apart."""

    before: str
    model: str = ""
    after: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def undecided_among(models: pd.DataFrame, checks: pd.DataFrame) -> list[str]:
    """Those that neither qualify nor fail. The arguments are a selection's two tables."""
    failed = checks["model"][checks["status"] == FAILED]
    return list(
        models["model"][~models["feasible"] & models["objective"].notna() & ~models["model"].isin(failed)]
    )


def verdict_of(
    models: pd.DataFrame,
    checks: pd.DataFrame,
    baseline: str | None,
    level_with_winner: Collection[str],
    confident: bool,
) -> Verdict:
    """Before any confirmation. It needs only what every release has stored."""
    undecided = undecided_among(models, checks)
    if not models["selected"].any():
        return "not_enough_evidence" if undecided else "none_qualifies"
    if len(models) == 1 and checks.empty:
        return "nothing_to_decide"
    if baseline in list(models["model"][models["selected"]]):
        return "keep_baseline"
    qualified = set(models["model"][models["feasible"]])
    rivals = {baseline} if baseline in qualified or (confident and baseline in undecided) else qualified
    return "within_noise" if rivals.intersection(level_with_winner) else "ship"


def headline_of(verdict: Verdict, winner: str | None, is_tie: bool, confirm_on: str | None) -> Headline:
    model = winner or ""
    if verdict == "not_enough_evidence" and winner is not None:
        return Headline("Not enough evidence to confirm", model, f"on {confirm_on}")
    return {
        "ship": Headline("Ship", model),
        "within_noise": Headline(
            "", model, "only ties for first" if is_tie else "is ahead, but within noise"
        ),
        "keep_baseline": Headline("Keep", model),
        "not_enough_evidence": Headline("Not enough evidence"),
        "none_qualifies": Headline("No model qualifies"),
        "not_confirmed": Headline("", model, f"is not confirmed on {confirm_on}"),
        "nothing_to_decide": Headline("Nothing to decide"),
    }[verdict]
