"""Whether the evidence is enough to ship a winner.

This always uses intervals, however the winner was found.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.base.wording import format_interval, format_number, join_few
from spark_eval.decisions.candidates import Candidates, find_source
from spark_eval.decisions.checks import CheckRules, ConstraintCheck, check_constraint
from spark_eval.decisions.selection.decision import Verdict
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.evaluation.metric_values import MetricSource, Objective
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.registry import HIGHER, LOWER, goodness, goodness_bounds

_NO_INTERVALS = "The result has no intervals. For a test, evaluate with confidence=0.95."
_ADD_A_CONSTRAINT = "Add a constraint on a metric that says what is good enough"


@dataclass(frozen=True)
class ShippingEvidence:
    """The evidence for a winner that is not the baseline. Models are identified by their index."""

    winner: int
    ranking: Ranking
    candidates: Candidates
    facts: MetricSource
    rules: CheckRules

    def verdict(self) -> tuple[Verdict, str]:
        """The verdict, and a sentence on what is missing if the ranking's own reason does not say it."""
        try:
            if why := self._why_untested():
                return "not_tested", why
        except SparkEvalError as error:  # A constraint can be checked by value, but has no interval test.
            return "not_tested", str(error)
        if unmet := [check for check in self._checks if not check.passed[self.winner]]:
            return "not_enough_evidence", " ".join(check.why_not_met(self.winner) for check in unmet)
        if why := self._why_lead_may_come_from_tuning():
            return "within_noise", why
        if self._must_beat_baseline:
            ((least, most),) = self._leads.values()
            if least > 0:
                return "ship", ""
            is_said = self.ranking.baseline in self.ranking.indistinguishable
            lead = (
                f"The baseline may meet the constraints too, and the lead over it is "
                f"{format_interval(least, most)}."
            )
            return "within_noise", "" if is_said else lead
        if self._predicts_one_class:
            return "not_enough_evidence", "It predicts the same class for every row, which takes no model."
        if not self._must_lead_all:
            return "ship", ""
        beaten = {model for model, (least, _) in self._leads.items() if least > 0}
        return "ship" if beaten and beaten.issuperset(self._rivals) else "within_noise", ""

    def _why_untested(self) -> str:
        """Why the winner's lead has no significance test."""
        tested, name = self.candidates.tested, self.ranking.settings.objective
        if tested is None:
            return "A plain table has no intervals. For a test, use evaluate with confidence=0.95."
        if not tested.pairs_rows:
            return (
                "The models were not scored on the same rows, as far as is known, so they have no "
                "paired test. With model_column, give key= to pair the rows."
            )
        needs_a_lead = self._must_lead_all or self._must_beat_baseline
        if self.candidates.confidence is None and any(check.is_on_metric for check in self.ranking.checks):
            return _NO_INTERVALS
        if not needs_a_lead:
            return ""
        if self._objective.is_exact:
            if self._has_quality_constraint:
                return ""
            return f"{name} is a fact, so nothing tests how good the model is. {_ADD_A_CONSTRAINT}."
        if self.candidates.confidence is None:
            return _NO_INTERVALS
        level = self._objective.metric_values.level
        if level is not None and not level.has_intervals:
            return f"{name} has no interval, so a lead in it has no test. Choose by a metric that has one."
        if (
            self._must_lead_all
            and not self._rivals
            and not any(least > 0 for least, _ in self._leads.values())
        ):
            return f"There is no baseline, and no other model qualifies. {_ADD_A_CONSTRAINT}."
        rivals = self._rivals if self._must_lead_all else list(self._leads)
        if untested := [model for model in rivals if np.isnan(self._leads[model][0])]:
            note = self._objective.against(untested[0]).notes[self.winner, 0]
            names = join_few([self.ranking.models[model] for model in untested])
            return f"Its lead over {names} has no test{f' ({note})' if note else ''}. That takes more rows."
        return ""

    def _why_lead_may_come_from_tuning(self) -> str:
        """A sentence if the winner's lead may be an artifact of threshold tuning, or else "".

        Of two equal models, luck decides which gets the bolder threshold, and a paired test cannot see that.
        So the lead must also exceed what a tuned baseline lost by meeting its constraints with a margin for
        noise.
        """
        assert self.candidates.tested is not None
        result, objective, baseline = self.candidates.tested.result, self._objective, self.ranking.baseline
        settings, metric = result.settings, objective.scope.metric
        best = settings.baseline_without_margin.get(metric)
        if best is None or baseline is None or self._fails(baseline):
            return ""
        if self.ranking.models[baseline] != settings.baseline:
            return ""
        tuned, metric_values = (
            result.value(metric, settings.baseline, settings.tuned_on),
            objective.metric_values,
        )
        if tuned is None:  # No threshold of the baseline's was shown to qualify, so there is no paired test.
            least, _ = goodness_bounds(
                metric_values.lower[:, 0], metric_values.upper[:, 0], objective.direction
            )
            is_beaten = least[self.winner] > goodness(np.array(best), objective.direction)
        else:
            least, _ = objective.gain_bounds(baseline)
            is_beaten = least[self.winner] > abs(best - tuned)
        if is_beaten:
            return ""
        return (
            f"The baseline was tuned too, and with no margin for noise its {metric} would be "
            f"{format_number(best)}, "
            "which is not beaten beyond noise. To compare with production, give the baseline its threshold."
        )

    @cached_property
    def _checks(self) -> list[ConstraintCheck]:
        """The constraints checked by their intervals, even if the ranking went by values."""
        tested = self.candidates.tested
        if self.rules.confident or tested is None or self.candidates.confidence is None:
            return self.ranking.checks
        rules = self.rules._replace(confident=True)
        return [
            check_constraint(check.constraint, (tested, self.facts), rules) for check in self.ranking.checks
        ]

    @cached_property
    def _objective(self) -> Objective:
        """The objective on the rows that have intervals.

        For a cross-validation, those are the pooled rows.
        """
        objective, tested = self.ranking.objective, self.candidates.tested
        return objective if objective.is_exact or tested is None else replace(objective, source=tested)

    @cached_property
    def _leads(self) -> dict[int, tuple[float, float]]:
        """The interval of the winner's lead over the baseline if that must be beaten, or else over each other
        model.
        """
        if self._must_beat_baseline and self.ranking.baseline is not None:
            least, most = self._objective.gain_bounds(self.ranking.baseline)
            return {self.ranking.baseline: (least[self.winner], most[self.winner])}
        least, most = self._objective.gain_bounds(self.winner)
        return {model: (-most[model], -least[model]) for model in range(len(least)) if model != self.winner}

    @property
    def _rivals(self) -> list[int]:
        """The other models that are not shown to fail a constraint."""
        has_value = np.flatnonzero(~np.isnan(self.ranking.objective.values)).tolist()
        return [model for model in has_value if model != self.winner and not self._fails(model)]

    def _fails(self, model: int) -> bool:
        return any(check.failed[model] for check in self._checks)

    @property
    def _predicts_one_class(self) -> bool:
        """Whether the winner predicts one class for all rows, which meets any limit on false alarms.

        It does not matter if some metric of the goal reads the scores.
        """
        tested = self.candidates.tested
        if tested is None:
            return False
        metrics = [self._objective.scope.metric, *(check.constraint.metric for check in self._checks)]
        definitions = filter(None, map(tested.result.settings.built_in, metrics))
        if {definition.reads for definition in definitions} != {"predictions"}:
            return False
        cells = tested.result.frames["confusion"]
        is_own = (cells["model"] == self.ranking.models[self.winner]) & (cells["dataset"] == tested.dataset)
        return bool(cells["predicted"][is_own].nunique(dropna=False) == 1)

    @property
    def _has_quality_constraint(self) -> bool:
        sources = (self.candidates.source, self.facts)
        return any(
            check.is_on_metric and not rules_out_good_values(check.constraint, sources)
            for check in self.ranking.checks
        )

    @property
    def _must_beat_baseline(self) -> bool:
        return self.ranking.baseline in self._rivals

    @property
    def _must_lead_all(self) -> bool:
        """Whether nothing but a lead over every rival can show that the winner is good.

        That is so without a constraint on quality and without a baseline. A baseline with no value counts as
        none, unless it fails a constraint.
        """
        baseline = self.ranking.baseline
        is_judged = baseline is not None and (self._must_beat_baseline or self._fails(baseline))
        return not is_judged and not self._has_quality_constraint


def rules_out_good_values(constraint: Constraint, sources: Sequence[MetricSource]) -> bool:
    """Whether the constraint points the wrong way, as `recall <= 0.5` does."""
    source, scope = find_source(constraint.scope, *sources)
    is_plain = constraint.spread is None and constraint.ceiling is None
    return is_plain and source.directions[scope.metric] == (LOWER if constraint.is_floor else HIGHER)
