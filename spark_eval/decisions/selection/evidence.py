"""Whether the evidence is enough to ship a winner. It goes by intervals, however the winner was found."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.wording import few, number, span
from spark_eval.decisions.selection.checks import CheckRules, ConstraintCheck, check_among
from spark_eval.decisions.selection.notes import rules_out_good_values
from spark_eval.decisions.selection.objective import Objective
from spark_eval.decisions.selection.ranking import Ranking
from spark_eval.decisions.selection.verdicts import Verdict
from spark_eval.decisions.sources.candidates import Candidates
from spark_eval.decisions.sources.metric_source import MetricSource
from spark_eval.metrics.directions import merit, merit_bounds

_NO_INTERVALS = "The result has no intervals. For a test, evaluate with confidence=0.95."
_ADD_A_CONSTRAINT = "Add a constraint on a metric that says what is good enough"


@dataclass(frozen=True)
class ShippingEvidence:
    """For a winner that is not the baseline. Models are known by their position."""

    winner: int
    ranking: Ranking
    candidates: Candidates
    facts: MetricSource
    rules: CheckRules

    def verdict(self) -> tuple[Verdict, str]:
        """With a sentence on what is missing, if the ranking's own reason does not say it."""
        try:
            if why := self._why_untested():
                return "not_tested", why
        except SparkEvalError as error:  # A constraint that could be checked by its values has no test.
            return "not_tested", str(error)
        if unmet := [check for check in self._checks if not check.passed[self.winner]]:
            return "not_enough_evidence", " ".join(check.objection(self.winner) for check in unmet)
        if why := self._why_lead_may_come_from_tuning():
            return "within_noise", why
        if self._must_beat_baseline:
            ((least, most),) = self._leads.values()
            if least > 0:
                return "ship", ""
            is_said = self.ranking.baseline in self.ranking.indistinguishable
            lead = f"The baseline may meet the constraints too, and the lead over it is {span(least, most)}."
            return "within_noise", "" if is_said else lead
        if self._predicts_one_class:
            return "not_enough_evidence", "It predicts the same class for every row, which takes no model."
        if not self._must_lead_all:
            return "ship", ""
        beaten = {model for model, (least, _) in self._leads.items() if least > 0}
        return "ship" if beaten and beaten.issuperset(self._rivals) else "within_noise", ""

    def _why_untested(self) -> str:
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
        level = self._objective.found_values.level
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
            names = few([self.ranking.models[model] for model in untested])
            return f"Its lead over {names} has no test{f' ({note})' if note else ''}. That takes more rows."
        return ""

    def _why_lead_may_come_from_tuning(self) -> str:
        """Luck decides which of two equal models gets the bolder threshold, and a paired test cannot tell.

        So the lead must also exceed what its margin for noise cost a tuned baseline.
        """
        assert self.candidates.tested is not None
        result, objective, baseline = self.candidates.tested.result, self._objective, self.ranking.baseline
        settings, metric = result.settings, objective.scope.metric
        best = settings.baseline_without_margin.get(metric)
        if best is None or baseline is None or self._fails(baseline):
            return ""
        if self.ranking.models[baseline] != settings.baseline:
            return ""
        tuned, own = result.value(metric, settings.baseline, settings.tuned_on), objective.found_values
        if tuned is None:  # No threshold of the baseline's was shown to qualify, so there is no paired test.
            least, _ = merit_bounds(own.lower[:, 0], own.upper[:, 0], objective.direction)
            is_beaten = least[self.winner] > merit(np.array(best), objective.direction)
        else:
            least, _ = objective.gain_bounds(baseline)
            is_beaten = least[self.winner] > abs(best - tuned)
        if is_beaten:
            return ""
        return (
            f"The baseline was tuned too, and with no margin for noise its {metric} would be {number(best)}, "
            "which is not beaten beyond noise. To compare with production, give the baseline its threshold."
        )

    @cached_property
    def _checks(self) -> list[ConstraintCheck]:
        tested = self.candidates.tested
        if self.rules.confident or tested is None or self.candidates.confidence is None:
            return self.ranking.checks
        rules = self.rules._replace(confident=True)
        return [check_among(check.constraint, (tested, self.facts), rules) for check in self.ranking.checks]

    @cached_property
    def _objective(self) -> Objective:
        """For a mean over folds, that of the pooled rows."""
        objective, tested = self.ranking.objective, self.candidates.tested
        return objective if objective.is_exact or tested is None else replace(objective, source=tested)

    @cached_property
    def _leads(self) -> dict[int, tuple[float, float]]:
        """The bounds of the winner's lead over the baseline if that must be beaten, or else over each."""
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
        """A dead model meets any ceiling on false alarms. Predictions do not count if scores are judged."""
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
        """A baseline that has no value to compare with counts as none, unless it fails a constraint."""
        baseline = self.ranking.baseline
        is_judged = baseline is not None and (self._must_beat_baseline or self._fails(baseline))
        return not is_judged and not self._has_quality_constraint
