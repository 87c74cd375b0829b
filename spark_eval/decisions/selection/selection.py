"""`Selection`: what `select` returns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError, listing, require_choice
from spark_eval.base.values import is_close
from spark_eval.base.wording import text_if
from spark_eval.decisions.selection.decision import SELECTION_SCHEMAS, Decision
from spark_eval.decisions.selection.views import (
    checks_tables,
    constraints_chart,
    constraints_section,
    cost_of_constraints,
    leaderboard_of,
    outcome_column,
    selection_opening,
    tightest_checks,
    verdict_blocks,
)
from spark_eval.decisions.thresholds.tuning import Tuning
from spark_eval.evaluation.views.leaderboard import leaderboard_chart
from spark_eval.evaluation.views.opening import close_call
from spark_eval.evaluation.views.view import MAX_MODELS_SHOWN, AttachedResult, EvaluationView
from spark_eval.metrics.grammar import parse_metric
from spark_eval.statistics.groups import ONLY_DATASET
from spark_eval.views.blocks import (
    GOOD,
    PLAIN,
    About,
    Block,
    Cell,
    Notes,
    Opening,
    Section,
    Table,
    name_column,
    not_shown,
    number_column,
)
from spark_eval.views.canvas import with_footnote
from spark_eval.views.numbers import format_numbers


class Selection(Decision, AttachedResult):
    """Which model to ship, and why not the others.

    `promote` is true if and only if `verdict` is ship. The other verdicts are keep_baseline, within_noise,
    not_tested, in_doubt, not_confirmed, not_enough_evidence, none_qualifies and nothing_to_decide, and
    `reason` says why in a few sentences. `table`, `checks` and `confirmation` are Spark DataFrames; `frames`
    holds them in pandas, the first as "selection". `confirmed` tells whether the winner held up on later
    data, and is None where that is not known. Of the other models that qualify, `tied` have the winner's
    value, and `indistinguishable` differ from it within noise. `warnings` say that the output of the winner
    or of the baseline may have been misread.
    """

    kind, made_by, config_section, position = "selection", "select", "select", 1
    schemas, plot_kinds = SELECTION_SCHEMAS, ("constraints",)

    @property
    def checks(self) -> DataFrame:
        return self._spark_table("checks")

    @property
    def confirmation(self) -> DataFrame:
        return self._spark_table("confirmation")

    def blocks(self) -> list[Block]:
        """Each model's outcome, the decision, and why each other model lost."""
        rows = self.frames["selection"].head(MAX_MODELS_SHOWN)
        values = number_column(self.settings.objective, format_numbers(rows["objective"]))
        columns = [name_column("model", rows["model"]), outcome_column(self, list(rows["model"])), values]
        table = Table(
            columns, caption=not_shown(len(self.frames["selection"]) - len(rows), "model"), labels=2
        )
        return [table, verdict_blocks(self, basis=self.settings.basis), Notes(self.further_notes)]

    def plot(self, kind: str = "leaderboard") -> Any:
        """A matplotlib figure.

        Args:
            kind: "leaderboard" or "constraints".
        """
        require_choice("For a selection, kind", kind, ["leaderboard", "constraints"])
        settings, leaderboard = self.settings, leaderboard_of(self)
        if kind == "leaderboard":
            return with_footnote(leaderboard_chart(leaderboard), settings.basis)
        if not settings.subject_to:
            raise SparkEvalError(
                "The selection has no constraints to plot. Give select() some with subject_to=."
            )
        return with_footnote(
            constraints_chart(settings.subject_to, tightest_checks(self), leaderboard), settings.basis
        )

    def _cell_blocks(self) -> list[Block]:
        dataset, leaderboard = self.settings.dataset, leaderboard_of(self)
        opening = selection_opening(self, leaderboard, text_if(dataset != ONLY_DATASET, f" on {dataset}"), {})
        # Without the evaluation, all that is known of noise is which models the winner cannot be told from.
        sureness = close_call(self.indistinguishable) if self.indistinguishable else None
        return [
            About([self.settings.basis]),
            replace(opening, sureness=sureness),
            *checks_tables(self, leaderboard),
        ]

    def _focus(self, view: EvaluationView) -> EvaluationView:
        view = replace(
            view, chosen=leaderboard_of(self), goals=(self.settings,), enforced_goals=(self.settings,)
        )
        if mismatch := self._mismatch_with(view):
            raise SparkEvalError(
                f"The selection was not made from this result: {mismatch}. Pass select() this result first."
            )
        return view

    def _mismatch_with(self, view: EvaluationView) -> str:
        """A decision beside the figures of some other evaluation would mislead, with no sign of it."""
        settings, chosen, models = self.settings, leaderboard_of(self), view.evaluation.settings.models
        if set(chosen.models) != set(models):
            return f"its models are {listing(chosen.models)}, and the result's are {listing(models)}"
        if view.folds is None and settings.dataset not in view.evaluation.settings.datasets:
            return f"the result has no dataset {settings.dataset!r}"
        if view.judged_by_fact:
            facts = [name for of_model in settings.facts.values() for name in of_model]
            is_fact = spelled_as(parse_metric(settings.objective, "metric")[0], facts)
            return text_if(not is_fact, f"the result has no metric {settings.objective!r}")
        shown = view.of_metric(view.scores).set_index("model")["value"].reindex(chosen.models)
        agrees = is_close(shown, chosen.table["value"]) | (shown.isna() & chosen.table["value"].isna())
        return text_if(not agrees.all(), f"their values of {settings.objective} differ")

    def _amend_opening(self, opening: Opening, view: EvaluationView) -> Opening:
        tuning = view.attached.get("tuning")
        untuned = tuning.untuned if isinstance(tuning, Tuning) and tuning._applies_to(view) else {}
        decided, sureness = (
            selection_opening(self, view.leaderboard, view.judged_on, untuned),
            opening.sureness,
        )
        if self.verdict == "in_doubt":
            sureness = None
        elif sureness and sureness.kind == GOOD and (self.is_lead_unconfirmed or self.unconfirmed_on):
            sureness = Cell(f"Leads on {view.dataset}", PLAIN, sureness.detail)
        cost = "" if self.winner is None else cost_of_constraints(self, view)
        warnings = [
            *decided.warnings,
            cost,
            *(text for text in opening.warnings if text not in self.warnings),
        ]
        return replace(decided, sureness=sureness, cards=opening.cards or decided.cards, warnings=warnings)

    def _sections(self, view: EvaluationView) -> list[Section]:
        return [constraints_section(self, view.leaderboard)] if self.settings.subject_to else []

    def __repr__(self) -> str:
        settings, outcome = self.settings, f"winner={self.winner!r}, verdict={self.verdict!r}"
        return f"Selection({outcome}, {settings.goal}={settings.objective!r}, dataset={settings.dataset!r})"
