"""Metrics at a threshold that each group finds for itself (a cut), such as the precision in its top 1%."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.auc import OF_BOTH_CLASSES
from spark_eval.metrics.binary import NO_POSITIVE, precision, recall
from spark_eval.metrics.registry import BINARY, HIGHER, MetricDefinition, family
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.counts import Counts
from spark_eval.statistics.ranks import Cut, CutCounts

_NUMBER = r"(-?\d{0,18}\.?\d{1,18})"
_WEIGHTLESS = "the rows above the cut have no weight"


def lift(counts: Counts) -> Array:
    return ratio(precision(counts), ratio(counts.positives, counts.total))


def _flagged(counts: Counts) -> Array:
    return counts.flagged


def _positives(counts: Counts) -> Array:
    return counts.positives


def _positives_beside_a_budget(counts: Counts) -> Array:
    """The effective number of trials for recall when the number of flagged rows is fixed too."""
    return counts.positives * (1 + np.nan_to_num(recall(counts)) * counts.fn / (counts.fp + 2))


def _at_cut(name: str, formula: Callable[[Counts], Array], cut: Cut, **traits: Any) -> MetricDefinition:
    shared: dict[str, Any] = {
        "interval": "share",
        "support": "positives",
        "rests_on_positives": True,
        "reads": "scores",
    }
    return MetricDefinition(name, formula, HIGHER, BINARY, CutCounts, terms=(cut,), **shared | traits)


def _share(name: str, text: str, may_be_zero: bool = False) -> float:
    share = float(text)
    if not (0 < share <= 1 or (share == 0 and may_be_zero)):
        least = "from 0 to 1" if may_be_zero else "above 0 and at most 1"
        raise SparkEvalError(f"The share in {name} must be {least}, as in {name.removesuffix(text)}0.05.")
    return share


def _top(
    name: str, formula: Callable[[Counts], Array], size: str, undefined: str, **traits: Any
) -> MetricDefinition:
    if "." in size:
        return _at_cut(name, formula, Cut.of("top_share", _share(name, size)), undefined=undefined, **traits)
    if int(size) < 1:
        raise SparkEvalError(
            f"{name} needs at least one row. For a share, write a decimal point, as in 0.01."
        )
    undefined = f"there are fewer than {int(size):,} rows, or {undefined}"
    return _at_cut(
        name, formula, Cut.of("top_rows", float(size)), undefined=undefined, depends_on_size=True, **traits
    )


@family("precision_top_<q>", f"precision_top_{_NUMBER}", BINARY)
def _precision_top(name: str, size: str) -> MetricDefinition:
    return _top(name, precision, size, _WEIGHTLESS, trials=_flagged)


@family("recall_top_<q>", f"recall_top_{_NUMBER}", BINARY)
def _recall_top(name: str, size: str) -> MetricDefinition:
    return _top(name, recall, size, NO_POSITIVE, trials=_positives_beside_a_budget)


@family("lift_top_<q>", f"lift_top_{_NUMBER}", BINARY)
def _lift_top(name: str, size: str) -> MetricDefinition:
    return _top(name, lift, size, NO_POSITIVE, trials=_positives_beside_a_budget, interval="lift")


@family("recall_at_fpr_<x>", f"recall_at_fpr_{_NUMBER}", BINARY)
def _recall_at_fpr(name: str, rate: str) -> MetricDefinition:
    cut = Cut.of("fpr", _share(name, rate, may_be_zero=True))
    undefined = OF_BOTH_CLASSES["undefined"]
    return _at_cut(name, recall, cut, undefined=undefined, trials=_positives, ignores_class_mix=True)


@family("recall_at_precision_<x>", f"recall_at_precision_{_NUMBER}", BINARY)
def _recall_at_precision(name: str, least: str) -> MetricDefinition:
    undefined = f"no threshold reaches a precision of {least}"
    return _at_cut(
        name, recall, Cut.of("precision", _share(name, least)), undefined=undefined, trials=_positives
    )


@family("precision_at_recall_<x>", f"precision_at_recall_{_NUMBER}", BINARY)
def _precision_at_recall(name: str, least: str) -> MetricDefinition:
    return _at_cut(
        name, precision, Cut.of("recall", _share(name, least)), undefined=NO_POSITIVE, trials=_flagged
    )


@family("partial_auc_<x>", f"partial_auc_{_NUMBER}", BINARY)
def _partial_auc(name: str, rate: str) -> MetricDefinition:
    """McClish's scale, on which chance has 0.5 and a perfect ranking 1."""
    area = Cut.of("area", _share(name, rate))
    least = (1 - area.at) / (2 - area.at)
    return MetricDefinition(
        name,
        lambda ranks: least + (1 - least) * ranks[area],
        HIGHER,
        BINARY,
        interval="area",
        terms=(area,),
        span=(least, 1.0),
        **OF_BOTH_CLASSES,
    )
