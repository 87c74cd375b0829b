"""A watch on a stored metric."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from spark_eval.core.errors import SparkEvalError
from spark_eval.core.names import spelled_as
from spark_eval.decisions.goal import baseline_needed
from spark_eval.decisions.selection.checks import check_among
from spark_eval.decisions.sources.evaluations import EvaluatedDataset, WidenedMetrics
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.settings import GOES_BY_SIZE
from spark_eval.metrics.hints import unknown_metric
from spark_eval.metrics.registry import OF_DRIFT, ROW_COUNTS, find_metric
from spark_eval.monitoring.gaps import Has, has_intervals, has_metric, has_slicing
from spark_eval.monitoring.periods import Periods, window_between
from spark_eval.monitoring.state import Window
from spark_eval.monitoring.watches.base import Checked, Watch
from spark_eval.monitoring.windows import evaluate_windows


class MetricWatch(Watch):
    @cached_property
    def metric(self) -> str:
        known = stored_metrics(self.scene.periods)
        if (name := spelled_as(self.constraint.metric, known)) is None:
            if called := re.fullmatch(rf"(?i)({'|'.join(OF_DRIFT)})\((.+)\)", self.constraint.metric):
                raise self.error(f"write {called[1]}[{called[2]}], with square brackets.")
            error = unknown_metric("stored metric", self.constraint.metric, [*known, *ROW_COUNTS, *OF_DRIFT])
            span = self.scene.periods.calendar.listed([state.number for state in self.scene.periods.states])
            raise self.error(f"{error} To add one, evaluate the periods ({span}) again with it in metrics=.")
        return name

    @cached_property
    def needs_labels(self) -> bool:
        own = {one.name: one.like for state in self.scene.periods.states for one in state.own_metrics}
        built_in = own.get(self.metric, self.metric)
        definition = None if built_in is None else find_metric(built_in)
        return definition is None or definition.needs_labels

    @property
    def needs(self) -> list[tuple[Has, str, str]]:
        needs = [(has_metric(self.metric), f"{self.metric} was", "metrics"), *super().needs]
        intervals = (has_intervals, "intervals, which confident=True needs, were", "confidence")
        return [*needs, intervals] if self.scene.rules.confident else needs

    def checked(self, among: int | None = None) -> Checked:
        constraint, scene = self.constraint, self.scene
        if self.awaits_reference:
            return []
        self.require_stored()
        if not self.windows:
            return []
        result, models = self._recent, [scene.model]
        if constraint.against_baseline:
            if result.settings.baseline is None:
                raise baseline_needed(f"The constraint '{constraint}'")
            models = list(dict.fromkeys([scene.model, result.settings.baseline]))
        rules = scene.rules._replace(baseline=result.settings.baseline, confident=among is not None)

        def source(evaluation: Evaluation, dataset: str) -> WidenedMetrics:
            return WidenedMetrics(EvaluatedDataset(evaluation, dataset), models, among or 1)

        if constraint.against_reference:
            self._require_comparable(result)
            rules = rules._replace(earlier=source(self._earlier, self.reference.name))
        found: Checked = []
        for window in self.windows:
            try:
                found.append((window, check_among(constraint, [source(result, window.name)], rules)))
            except SparkEvalError:
                # A slice or a class may come and go. One that no period has is a slip.
                whole = self._ever
                plain = rules._replace(earlier=None, confident=False)
                check_among(constraint, [source(whole, whole.settings.datasets[0])], plain)
                found.append((window, None))
        return found

    def _require_comparable(self, result: Evaluation) -> None:
        definition = result.settings.built_in(self.metric)
        if definition is not None and definition.goes_by_size and not definition.per_day:
            raise self.error(
                f"{self.metric} {GOES_BY_SIZE}, as do periods. Compare a share or a rate instead."
            )

    @cached_property
    def _recent(self) -> Evaluation:
        return self._evaluated(self.windows[::-1])

    @cached_property
    def _earlier(self) -> Evaluation:
        return self._evaluated([self.reference])

    @cached_property
    def _ever(self) -> Evaluation:
        whole = window_between(self.scene.periods, None, None)
        states = tuple(filter(has_slicing(self.slicing), whole.filled))
        return self._evaluated([whole._replace(states=states)])

    def _evaluated(self, windows: Sequence[Window]) -> Evaluation:
        periods = self.scene.periods
        return evaluate_windows(periods.calendar, windows, periods.functions, None, only=[self.metric])


def stored_metrics(periods: Periods) -> list[str]:
    manifests = [state.manifest for state in periods.states[::-1] if state.statistics]
    return list(dict.fromkeys(name for manifest in manifests for name in manifest.metrics))
