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
from spark_eval.statistics.groups import values_column
from spark_eval.statistics.manifest import Manifest, SliceColumn
from spark_eval.statistics.sketches import Distributions
from spark_eval.statistics.statistics import ModelSettings, Statistics
from spark_eval.tasks.task import task_named

EVERY, TIME_ZONE, TIME = "period length (every)", "time zone (time_zone)", "time column (time)"
_INDEX_ORDER = "order of the label's indices"
_MODEL_KEYWORDS = (
    *("predictions", "scores", "logits", "lower_is_better"),
    *("classes", "threshold", "quantiles", "baseline"),
)


def shared_settings_of_call(
    calendar: Calendar, spec: Spec, time: str, missing_label: Any = None
) -> dict[str, Any]:
    """The settings that even an empty period has. Column names are in lower case, as Spark ignores case."""
    named = {"task": spec.task, "label": spec.label_name.lower(), TIME: time.lower()}
    if spec.label == spec.item:  # That only says that a ranking's truth has no label.
        del named["label"]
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
    for column in manifest.slice_columns:
        if column.bins or slice_values(statistics, column):  # A column of nulls may have any type.
            settings[slice_key(column)] = slice_setting(column)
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
        _INDEX_ORDER: list(space.index_names if space.holds_indices else ()),
    }


def _of_model(settings: ModelSettings) -> dict[str, Any]:
    threshold = settings.threshold if settings.decides else "none"
    read_as = {"logits": settings.logits, "lower_is_better": settings.lower_is_better}
    return {"threshold": threshold, **read_as, "use of scores": settings.has_scores}


def slice_values(statistics: Statistics, column: SliceColumn) -> list[str]:
    return list(statistics.groups[values_column(column)].unique().drop_null().to_pylist())


def slice_key(column: SliceColumn) -> str:
    return f"slice {column.name!r}"


def slice_setting(column: SliceColumn) -> str:
    if column.bins:
        return f"bins {', '.join(column.bins)}"
    return ", ".join(filter(None, [column.meaning, column.spelling, column.collation]))


def first_difference(ours: SharedSettings, others: Iterable[SharedSettings], whose: str) -> str | None:
    """A sentence on the first setting in which `ours` differs from the `others`. `whose` names the others."""
    for theirs in others:
        for key, value in ours.items():
            if _meaning(key, theirs.get(key, value)) != _meaning(key, value):
                return f"The {key} is {value!r} here, and {theirs[key]!r} in {whose}.{_advice(key, value)}"
    return None


def _meaning(key: str, value: Any) -> Any:
    """A setting's value, without the differences that change no result."""
    if key == _INDEX_ORDER and all(as_number(name) == index for index, name in enumerate(value)):
        return []
    return value


def _advice(key: str, value: Any) -> str:
    if key.startswith("threshold of model ") and value == "none":
        return " Scores outside 0 to 1 have no default threshold, so give one with threshold=."
    if key.startswith("slice ") and value.startswith("bins "):
        return " Bins of equal size move with the rows, so give their edges, as in bins=[10, 20]."
    if key.startswith("slice "):
        return " Cast its column to the type that the store has."
    if key == "step":
        return " Unless step= gives it, it is inferred from the times of each call."
    if " of model " in key:
        return " A model that has changed can go on under a new name."
    return ""
