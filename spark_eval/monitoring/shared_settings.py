"""The settings that all periods of a store must share, since a window would otherwise add up unlike
things.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from spark_eval.base.calendars import Calendar
from spark_eval.base.values import as_number, as_text
from spark_eval.monitoring.state import MISSING_LABEL, SharedSettings, StoredMetric
from spark_eval.spec.spec import Spec
from spark_eval.statistics.manifest import Manifest, SliceColumn
from spark_eval.statistics.sketches import Distributions
from spark_eval.statistics.statistics import ModelSettings, Statistics
from spark_eval.tasks.task import task_named

EVERY, TIME_ZONE, TIME = "period length (every)", "time zone (time_zone)", "time column (time)"
_MODEL_KEYWORDS = ("predictions", "scores", "logits", "classes", "threshold", "quantiles", "baseline")


def shared_settings_of_call(
    calendar: Calendar, task: str, label: str, time: str, missing_label: Any = None
) -> dict[str, Any]:
    """The settings that even an empty period has. Column names are in lower case, as Spark ignores case."""
    named = {"task": task, "label": label.lower(), TIME: time.lower()}
    number = as_number(missing_label)  # A config gives it as text.
    imputed = None if missing_label is None else as_text(missing_label) if number is None else float(number)
    return {EVERY: calendar.every, TIME_ZONE: calendar.time_zone, **named, MISSING_LABEL: imputed}


def model_keywords_of(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that say how to read the models, as plain data, so that a period can be
    evaluated again.
    """

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {as_text(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range | np.ndarray):
            return list(map(plain, value))
        value = value.item() if isinstance(value, np.generic) else value
        return value if isinstance(value, str | int | float | None) else as_text(value)

    return {name: plain(keywords.get(name, getattr(Spec, name))) for name in _MODEL_KEYWORDS}


def shared_settings_of_rows(
    statistics: Statistics, distributions: Distributions, own_metrics: Sequence[StoredMetric]
) -> dict[str, Any]:
    """The settings that show only in a period's statistics. Each key reads as words in an error."""
    manifest, custom = statistics.manifest, {metric.name: metric for metric in own_metrics}
    clusters = zip(manifest.cluster, manifest.cluster_is_text, strict=True)
    settings: dict[str, Any] = {
        "model_column": manifest.model_column,
        "weight": manifest.weight and manifest.weight.title,
        "costs": manifest.costs,
        "cluster": [f"{name.lower()} as text" if is_text else name.lower() for name, is_text in clusters],
        "seed": manifest.seed,
        "scale of the weights": sorted(manifest.scales_of_squares.values()),
        **manifest.task_settings,
    }
    if any(len(model.cells) for model in statistics.models.values()):  # A column of nulls may have any type.
        settings |= _of_classes(manifest)
    if manifest.negative_class_of_per_row is not None:
        settings["negative class that per_row is given (classes)"] = manifest.negative_class_of_per_row
    for name, model in statistics.models.items():
        settings |= {f"{key} of model {name!r}": value for key, value in _of_model(model.settings).items()}
    for name, weight in manifest.metrics.items():
        settings[f"weight of metric {name!r}"] = weight and weight.title
        settings[f"kind of metric {name!r}"] = (
            (custom[name].like or custom[name].kind) if name in custom else name
        )
    settings |= {f"slice {column.name!r}": _of_slice(column) for column in manifest.slice_columns}
    for (_, name), values in distributions.items():
        if values.nulls < values.total:
            settings[f"drift column {name!r}"] = "numbers" if values.is_number else "categories"
    return dict(json.loads(json.dumps(settings)))


def _of_classes(manifest: Manifest) -> dict[str, Any]:
    rules, space = manifest.classes, manifest.classes.space
    if not task_named(manifest.task).has_classes:
        return {}
    return {
        "type of the labels": "text" if space.is_text else "numbers",
        "positive class (positive)": rules.positive,
        "order of the label's indices": list(space.index_names if space.holds_indices else ()),
    }


def _of_model(settings: ModelSettings) -> dict[str, Any]:
    threshold = settings.threshold if settings.decides else "none"
    return {"threshold": threshold, "logits": settings.logits, "use of scores": settings.has_scores}


def _of_slice(column: SliceColumn) -> str:
    if column.bins:
        return f"bins {', '.join(column.bins)}"
    return ", ".join(filter(None, [column.meaning, column.spelling, column.collation]))


def first_difference(ours: SharedSettings, others: Iterable[SharedSettings], whose: str) -> str | None:
    """A sentence on the first setting in which `ours` differs from the `others`. `whose` names the others."""
    for theirs in others:
        for key, value in ours.items():
            if theirs.get(key, value) != value:
                return f"The {key} is {value!r} here, and {theirs[key]!r} in {whose}.{_advice(key, value)}"
    return None


def _advice(key: str, value: Any) -> str:
    if key.startswith("slice ") and value.startswith("bins "):
        return " Bins of equal size move with the rows, so give their edges, as in bins=[10, 20]."
    if " of model " in key:
        return " A model that has changed can go on under a new name."
    return ""
