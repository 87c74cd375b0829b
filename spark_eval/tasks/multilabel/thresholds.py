"""The keyword `threshold` of a multilabel task, which may have a number for each class."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spark_eval.base.values import as_text
from spark_eval.spec.models import Model, by_model, checked_threshold, with_threshold


def with_thresholds(models: list[Model], given: Any) -> list[Model]:
    """Set each model's thresholds. `given` is a number or {class: number}, for all models or by model."""
    names = [model.name for model in models]
    scored = [model.name for model in models if model.score is not None] or names
    is_by_model = isinstance(given, Mapping) and (
        all(key in names for key in given) or any(isinstance(value, Mapping) for value in given.values())
    )
    if is_by_model:
        by_name = by_model(given, names, "threshold")
    else:
        by_name = {} if given is None else dict.fromkeys(scored, given)
    return [_with_class_thresholds(model, by_name) for model in models]


def _with_class_thresholds(model: Model, given: Mapping[str, Any]) -> Model:
    threshold = given.get(model.name)
    if not isinstance(threshold, Mapping):
        return with_threshold(model, given)
    by_class = {key: checked_threshold(model, value) for key, value in threshold.items()}
    return replace(model, class_thresholds=by_class)


def threshold_settings(given: Any) -> dict[str, str]:
    """Describe thresholds by class for the result's settings, which otherwise hold one number per model."""

    def written(entry: Any) -> str:
        if not isinstance(entry, Mapping):
            return as_text(entry)
        return f"({', '.join(sorted(f'{as_text(key)} {written(value)}' for key, value in entry.items()))})"

    return {"threshold": written(given)[1:-1]} if isinstance(given, Mapping) else {}
