"""Detects labels that depend on the model's decision, as when only flagged rows are reviewed.

They bias most metrics.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_eval.metrics.registry import MetricDefinition
from spark_eval.monitoring.state import PeriodState
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.groups import GROUP, parts_of
from spark_eval.statistics.measures import ROWS, Measure, Weight
from spark_eval.tasks.task import task_named

BIASED = "the labelled rows are no fair sample"
FIX = (
    "If a row with no label has a known one, give it as missing_label. If a random sample of both kinds is "
    "labelled, give those rows a weight that restores the flagged share. A store keeps its missing_label "
    "and weight, so evaluate the periods again into a new one."
)
_P_VALUE, _Z_OF_P_VALUE = 0.001, 3.29
# The smallest ratio of the two labelling rates that counts. Below it, recall is off by at most 0.024.
_MIN_LOG_RATIO = math.log(1.1)
_FLAGGED, _UNFLAGGED = 0, 1
# These counts are complete if every flagged (or every unflagged) row has a label.
_COUNTS_OF = {"true_positives": _FLAGGED, "false_positives": _FLAGGED, "false_positives_per_day": _FLAGGED}
_COUNTS_OF |= {"true_negatives": _UNFLAGGED, "false_negatives": _UNFLAGGED}


class Labelling(NamedTuple):
    """How often one model's flagged and unflagged rows have a label. Each array is [flagged, unflagged]."""

    model: str
    class_: str | None
    rows: Array
    labelled: Array
    weight: Array  # the total weight of the labelled rows

    def log_ratio(self, weighted: bool = False) -> float:
        """The log of the ratio of the two labelling rates.

        NaN if one kind has no rows, or if there are no labels.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = np.log(ratio(self.weight if weighted else self.labelled, self.rows))
            return float(rates[_FLAGGED] - rates[_UNFLAGGED])

    @property
    def z_score(self) -> float:
        rate = self.labelled.sum() / self.rows.sum()
        spread = math.sqrt(rate * (1 - rate) * np.sum(1 / self.rows))
        return float(abs(np.diff(self.labelled / self.rows)[0]) / spread)

    def is_selective(self, tests: int) -> bool:
        """Whether the rates differ by enough, and significantly by Fisher's exact test, adjusted for so many
        `tests`.
        """
        if not (abs(self.log_ratio()) > _MIN_LOG_RATIO and self.z_score > 2):
            return False
        from scipy.stats import hypergeom  # Imported here, since it is slow to load.

        draws = hypergeom(int(self.rows.sum()), int(self.rows[_FLAGGED]), int(self.labelled.sum()))
        labelled_flagged = int(self.labelled[_FLAGGED])
        return bool(2 * min(draws.cdf(labelled_flagged), draws.sf(labelled_flagged - 1)) < _P_VALUE / tests)

    @property
    def is_restored(self) -> bool:
        """Whether the weights make up for the unequal rates, as nearly as this many labels allow."""
        if not self.labelled.all():
            return False
        noise = _Z_OF_P_VALUE * math.sqrt(np.sum((1 - self.labelled / self.rows) / self.labelled))
        return abs(self.log_ratio(True)) <= max(_MIN_LOG_RATIO, min(noise, abs(self.log_ratio()) / 2))

    def biases(self, model: str, metric: MetricDefinition | None) -> bool:
        """Whether the metric is biased. A rate among the flagged rows alone, such as precision, is not."""
        if metric is None or model != self.model:
            return True
        if metric.name in _COUNTS_OF:
            return bool(self.labelled[_COUNTS_OF[metric.name]] < self.rows[_COUNTS_OF[metric.name]])
        if metric.support in ("flagged", "unflagged") and not metric.needs.needs_sort:
            return not self.labelled[_FLAGGED if metric.support == "flagged" else _UNFLAGGED]
        return True

    def __str__(self) -> str:
        flagged, others = self.labelled / self.rows
        decision = "flagged" if self.class_ is None else f"put in class {self.class_}"
        return (
            f"{BIASED}: {flagged:.1%} of the rows that {self.model} {decision} have a label, and "
            f"{others:.1%} of the others"
        )


def selective_labelling(states: Sequence[PeriodState], model: str, weight: Weight | None) -> Labelling | None:
    """Selective labelling in any one of these final periods, or in all together, that weights do not undo.

    If models share their rows, any of them may have decided which get a label, so the clearest case is
    returned.
    """
    states = [
        state for state in states if not state.provisional and 0 < state.rows(model)[1] < state.rows(model)[0]
    ]
    by_period = [_labellings(state, model, weight) for state in states]
    samples = [*by_period, _pooled(by_period)] if len(states) > 1 else by_period
    for labellings in samples:
        tests = len(samples) * len({labelling.class_ for labelling in labellings})
        if selective := [labelling for labelling in labellings if labelling.is_selective(tests)]:
            clearest = max(
                selective, key=lambda labelling: (round(labelling.z_score, 9), labelling.model == model)
            )
            if not clearest.is_restored:
                return clearest
    return None


def latest_with_same_bias(states: Sequence[PeriodState], model: str) -> list[PeriodState]:
    """The last run of periods whose labelling leans the same way. Small periods show it only together."""
    kept, side = [], 0.0
    for state in reversed(states):
        rows, labelled = state.rows(model)
        labellings = (
            [labelling for labelling in _labellings(state, model, None) if labelling.model == model]
            if 0 < labelled < rows
            else []
        )
        lean = labellings[0].log_ratio() if len(labellings) == 1 else 0.0
        if not math.isnan(lean):
            if abs(lean) <= _MIN_LOG_RATIO or lean * side < 0:
                break
            side = math.copysign(1, lean)
        kept.append(state)
    return kept[::-1]


def _pooled(by_period: Sequence[Sequence[Labelling]]) -> list[Labelling]:
    sums: dict[tuple[str, str | None], Array] = {}
    for item in (labelling for labellings in by_period for labelling in labellings):
        sums[item.model, item.class_] = sums.get((item.model, item.class_), 0) + np.array(item[2:])
    return [Labelling(*names, *counts) for names, counts in sums.items()]


def _labellings(state: PeriodState, model: str, weight: Weight | None) -> list[Labelling]:
    if not task_named(state.manifest.task).has_classes:
        return []
    weight = weight if weight in (state.manifest.weight, *state.manifest.metrics.values()) else None
    labellings = []
    for name in [model] if state.manifest.is_long else state.models:
        (rows, labelled), rollup = state.rows(name), state.rollups[name]
        if rollup.model.settings.decides:
            everywhere, with_label, weights = _flagged(state, name, weight)
            totals = np.array([rows, labelled, rollup.total(ROWS, weight)[0].sum()])
            for class_, count in everywhere.items():
                flagged = np.array([count, with_label.get(class_, 0), weights.get(class_, 0)])
                labellings.append(
                    Labelling(name, class_, *np.column_stack([flagged, np.maximum(totals - flagged, 0)]))
                )
    return labellings


def _flagged(state: PeriodState, model: str, weight: Weight | None) -> list[dict[str | None, float]]:
    """On the overall slice, by class: the flagged rows, those of them that have a label, and the weight of
    those.
    """
    assert state.statistics is not None
    task, rollup = task_named(state.manifest.task), state.rollups[model]
    sources = [(rollup.with_unlabelled(), None), (rollup, None), (rollup, weight)]
    if "predicted" in task.cell_keys:  # An unlabelled row has no place in a confusion matrix.
        return [_by_prediction(state, source.model.cells, weighting) for source, weighting in sources]
    classes = [None] if task.has_positive_class else task.class_names(state.statistics)
    flagged = []
    for source, weighting in sources:
        counts = source.population(weighting).whole()
        assert isinstance(counts, Counts)
        flagged.append(dict(zip(classes, np.ravel(counts.flagged[0]).tolist(), strict=True)))
    return flagged


def _by_prediction(state: PeriodState, cells: pa.Table, weight: Weight | None) -> dict[str | None, float]:
    overall = cells.filter(pa.array(cells[GROUP].to_numpy() == 0))
    classes, into = np.unique(overall["predicted"].to_numpy(), return_inverse=True)
    sums = np.bincount(into, parts_of(overall, Measure(ROWS, weight))[0], len(classes))
    return dict(zip(map(state.manifest.classes.space.text, classes.tolist()), sums.tolist(), strict=True))


def weight_of_sample(state: PeriodState, metric: str) -> Weight | None:
    """The weight that could make up for unequal labelling in this metric."""
    metric_weight = state.manifest.metrics.get(metric)
    return metric_weight and (state.manifest.weight or metric_weight)
