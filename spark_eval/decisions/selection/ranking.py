"""Finds the winner from the objective and the checks, and writes a reason for every model."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from spark_eval.base.values import is_close
from spark_eval.base.wording import format_distinct, format_interval, format_number, join_and, join_few
from spark_eval.decisions.checks import ConstraintCheck
from spark_eval.decisions.selection.decision import SELECTION, SelectionSettings
from spark_eval.evaluation.metric_values import Objective
from spark_eval.metrics.registry import rank_by_goodness

_MAX_NAMED = 6


class Ranking:
    """Models are identified by their index in `models`."""

    def __init__(
        self, settings: SelectionSettings, objective: Objective, checks: list[ConstraintCheck]
    ) -> None:
        self.settings, self.objective, self.checks = settings, objective, checks
        self.models = objective.source.models
        self.baseline = None if settings.baseline is None else self.models.index(settings.baseline)
        self.feasible = np.all([~np.isnan(objective.values), *(check.passed for check in checks)], axis=0)
        has_failed = [check.failed for check in checks]
        self.undecided = ~np.any([self.feasible, np.isnan(objective.values), *has_failed], axis=0)
        self.rank = rank_by_goodness(np.where(self.feasible, objective.goodness_values, np.nan))
        feasible = np.flatnonzero(self.feasible).tolist()
        self.qualified = sorted(feasible, key=lambda model: (self.rank[model], model != self.baseline))
        self.winner = self._find_winner()

    @property
    def protects_baseline(self) -> bool:
        """Whether the baseline must be beaten.

        It must unless it fails a constraint, even if one is undecided.
        """
        return self.baseline is not None and bool((self.feasible | self.undecided)[self.baseline])

    @property
    def tied(self) -> list[int]:
        return [
            m for m in self._runners_up if self.winner is not None and self.rank[m] == self.rank[self.winner]
        ]

    @cached_property
    def indistinguishable(self) -> list[int]:
        """The other qualifying models whose paired difference from the winner is within noise."""
        if self.winner is None or self.settings.confidence is None or self.objective.is_exact:
            return []
        least, most = self.objective.gain_bounds(self.winner)
        return [model for model in self._runners_up if least[model] <= 0 <= most[model]]

    def frame(self) -> pd.DataFrame:
        goodness_values = np.where(
            np.isnan(self.objective.goodness_values), -np.inf, self.objective.goodness_values
        )
        rest = sorted(np.flatnonzero(~self.feasible).tolist(), key=lambda model: -goodness_values[model])
        rest = [model for model in rest if model != self.winner]
        pareto = self._pareto()
        return SELECTION.from_rows(
            {
                "model": self.models[model],
                "objective": self.objective.values[model],
                "feasible": self.feasible[model],
                "rank": int(self.rank[model]) if self.feasible[model] else None,
                "selected": model == self.winner,
                "pareto": pareto[model],
                "reason": self._reason_for(model),
            }
            for model in [*([] if self.winner is None else [self.winner]), *self._runners_up, *rest]
        )

    def reason(self) -> str:
        """The sentences that follow the verdict's headline."""
        if self.winner is None:
            return self._why_none()
        if len(self.models) == 1 and not self.checks:
            value = f"{self.settings.objective} {format_number(self.objective.values[0])}"
            return (
                f"{self.models[0]} has {value}, but there is no other model and no constraint to judge it by."
            )
        text = self._why_it_wins(self.winner)
        if self.indistinguishable:
            allowing = f", allowing for {len(self.models) - 1:,} comparisons" if len(self.models) > 2 else ""
            text += f" It cannot be told from {self._names(self.indistinguishable)}{allowing}."
        if undecided := [model for model in np.flatnonzero(self.undecided).tolist() if model != self.winner]:
            text += f" There is too little evidence on {self._names(undecided)}."
        return text

    def _why_none(self) -> str:
        name, values = self.settings.objective, self.objective.values
        if np.isnan(values).all():
            return f"{name} is null for every one."
        if undecided := np.flatnonzero(self.undecided).tolist():
            unsettled = [
                f"'{check.constraint}'" for check in self.checks if not check.passed[undecided].all()
            ]
            which = self._names(undecided) if len(undecided) == 1 else f"any of {self._names(undecided)}"
            return f"These rows do not show that {which} can meet {join_and(unsettled)}."
        if unmet := [f"'{check.constraint}'" for check in self.checks if check.failed.all()]:
            return f"None meets {', and none meets '.join(unmet)}."
        return f"None has a value for {name} and is shown to meet all the constraints at once."

    @property
    def _runners_up(self) -> list[int]:
        return [model for model in self.qualified if model != self.winner]

    def _find_winner(self) -> int | None:
        if not self.qualified:
            return None
        return next(iter(self._challengers_that_may_win), self.baseline)

    @cached_property
    def _challengers_that_may_win(self) -> list[int]:
        """The qualifying challengers that beat the baseline by enough, best first.

        With intervals, those are the ones that beat it beyond noise. If there are none, the ones that could
        not be tested.
        """
        challengers = [model for model in self.qualified if model != self.baseline]
        if not self.protects_baseline:
            return challengers
        ahead = [model for model in challengers if self._improves_enough(model, self._gain(model))]
        if not (self.settings.confident and ahead):
            return ahead
        least = self._gain_bounds[0]
        proven = [model for model in ahead if self._improves_enough(model, least[model])]
        return proven or [model for model in ahead if np.isnan(least[model])]

    def _improves_enough(self, model: int, gain: float) -> bool:
        needed = self.settings.min_improvement or 0.0
        is_at_minimum = bool(is_close(gain, needed, self.objective.values[model]))
        return needed > 0 if is_at_minimum else bool(gain > needed)

    def _gain(self, model: int) -> float:
        goodness_values = self.objective.goodness_values
        return float(goodness_values[model]) - float(goodness_values[self.baseline])

    @cached_property
    def _gain_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.baseline is not None
        return self.objective.gain_bounds(self.baseline)

    def _pareto(self) -> list[bool]:
        """For each model, whether no other is as good on the objective and every constraint, and better on
        one.
        """
        goodness_values = np.where(
            np.isnan(self.objective.goodness_values), -np.inf, self.objective.goodness_values
        )
        points = np.column_stack([goodness_values, *(check.worst_margin for check in self.checks)])
        front = []
        for point, value in zip(points, self.objective.values, strict=True):
            equal = is_close(points, point)
            beaten = ((points > point) | equal).all(axis=1) & ~equal.all(axis=1)
            front.append(not (np.isnan(value) or beaten.any()))
        return front

    def _reason_for(self, model: int) -> str:
        if model == self.winner:
            return self._why_it_wins(model)
        if self.winner is None or not self.feasible[model]:
            return self._why_it_fails(model)
        name, winner = self.settings.objective, self.models[self.winner]
        value, best = format_distinct(self.objective.values[model], self.objective.values[self.winner])
        if self.rank[model] > self.rank[self.winner]:
            noise = " The difference is within noise." if model in self.indistinguishable else ""
            return f"Qualifies, but its {name} is {value}, against {best} for {winner}.{noise}"
        if self.rank[model] == self.rank[self.winner] and (
            self.winner == self.baseline or model in self._challengers_that_may_win
        ):
            rule = "the baseline" if self.winner == self.baseline else "the model named first"
            return f"Ties with {winner} on {name} ({value}), and a tie goes to {rule}."
        return f"Its {name} is {value}, {self._why_not_enough(model)}."

    def _why_it_fails(self, model: int) -> str:
        sentences = [check.why_not_met(model) for check in self.checks if not check.passed[model]]
        if np.isnan(self.objective.values[model]):
            note = self.objective.metric_values.notes[model, 0]
            sentences.append(f"Its {self.settings.objective} is null" + (f" ({note})." if note else "."))
        return " ".join(sentences)

    def _why_it_wins(self, winner: int) -> str:
        name, value = self.settings.objective, format_number(self.objective.values[winner])
        if not self.feasible[winner]:
            required = f" {self._required_lead}" if self._required_lead else ""
            return (
                f"Its {name} is {value}. It fails no constraint, and no model that qualifies beats "
                f"it{required}. {self._why_it_fails(winner)}"
            )
        if self.rank[winner] > 1:
            ahead = [model for model in self.qualified if self.rank[model] < self.rank[winner]]
            verb = "does" if len(ahead) == 1 else "do"
            return (
                f"Its {name} is {value}, and {self._names(ahead)} {verb} not beat the baseline "
                f"{self._required_lead}."
            )
        if len(self.qualified) == 1:
            if len(self.models) > 1 and np.isnan(np.delete(self.objective.values, winner)).all():
                return f"Its {name} is {value}. No other model has a value, so nothing was compared."
            return f"It is the only model that qualifies, with {name} {value}."
        among = f"the {len(self.qualified):,} models" + ("" if self.feasible.all() else " that qualify")
        tie = f", in a tie with {self._names(self.tied)}" if self.tied else ""
        return f"It has the best {name} ({value}) of {among}{tie}."

    def _why_not_enough(self, model: int) -> str:
        gain, _ = format_distinct(self._gain(model), self.settings.min_improvement or 0.0)
        if self._gain(model) <= 0:
            return "which is no better than the baseline's"
        text = f"which beats the baseline by {gain}"
        if self.settings.confident:
            least, most = (bounds[model] for bounds in self._gain_bounds)
            if np.isnan(least) and self._improves_enough(model, self._gain(model)):
                return f"{text}, but that could not be tested"
            text += "" if np.isnan(least) else f" (interval {format_interval(least, most)})"
        return f"{text}, but not {self._required_lead}"

    @property
    def _required_lead(self) -> str:
        needed = self.settings.min_improvement
        parts = [
            f"by the {format_number(needed)} required" if needed else "",
            "beyond noise" if self.settings.confident else "",
        ]
        return " ".join(filter(None, parts))

    def _names(self, models: list[int]) -> str:
        return join_few([self.models[model] for model in models], _MAX_NAMED)
