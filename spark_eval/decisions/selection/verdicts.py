"""The verdict of a selection, which every view repeats, and its headline."""

from __future__ import annotations

from typing import Literal, NamedTuple

Verdict = Literal[
    "ship",
    "keep_baseline",
    "within_noise",
    "not_tested",
    "in_doubt",
    "not_confirmed",
    "not_enough_evidence",
    "none_qualifies",
    "nothing_to_decide",
]
SETTLED = ("ship", "keep_baseline")
"""The verdicts that say which model to serve."""


class Headline(NamedTuple):
    """Its words stand around a model's name, which a page sets apart."""

    before: str
    model: str = ""
    after: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def headline_of(verdict: Verdict, winner: str | None, is_tie: bool, unconfirmed_on: str | None) -> Headline:
    model, standing = winner or "", "only ties for first" if is_tie else "is ahead"
    if verdict == "not_enough_evidence" and winner is not None:
        if unconfirmed_on is None:
            return Headline("Not enough evidence to ship", model)
        return Headline("Not enough evidence to confirm", model, f"on {unconfirmed_on}")
    return {
        "ship": Headline("Ship", model),
        "keep_baseline": Headline("Keep", model),
        "within_noise": Headline("", model, standing if is_tie else f"{standing}, but within noise"),
        "not_tested": Headline("", model, f"{standing}, {'and was' if is_tie else 'but'} not tested"),
        "in_doubt": Headline("The choice of", model, "is in doubt"),
        "not_confirmed": Headline("", model, f"is not confirmed on {unconfirmed_on}"),
        "not_enough_evidence": Headline("Not enough evidence"),
        "none_qualifies": Headline("No model qualifies"),
        "nothing_to_decide": Headline("Nothing to decide"),
    }[verdict]
