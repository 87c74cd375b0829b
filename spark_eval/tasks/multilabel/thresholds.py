"""The score from which each class is predicted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spark_eval.base.values import as_text
from spark_eval.tasks.base.models import Model, by_model
from spark_eval.tasks.base.thresholds import checked_threshold, with_threshold


def with_thresholds(models: list[Model], given: Any) -> list[Model]:
    """`given` is a number or {class: number}, for all models that have scores or by model."""
    names = [model.name for model in models]
    scored = [model.name for model in models if model.score is not None] or names
    is_by_model = isinstance(given, Mapping) and (
        all(key in names for key in given) or any(isinstance(own, Mapping) for own in given.values())
    )
    found = (
        by_model(given, names, "threshold")
        if is_by_model
        else {}
        if given is None
        else dict.fromkeys(scored, given)
    )
    return [_with_own(model, found) for model in models]


def _with_own(model: Model, given: Mapping[str, Any]) -> Model:
    own = given.get(model.name)
    if not isinstance(own, Mapping):
        return with_threshold(model, given)
    by_class = {key: checked_threshold(model, value) for key, value in own.items()}
    return replace(model, class_thresholds=by_class)


def in_words(given: Any) -> dict[str, str]:
    """For the settings, which otherwise hold only a model's one number."""

    def written(own: Any) -> str:
        if not isinstance(own, Mapping):
            return as_text(own)
        return f"({', '.join(sorted(f'{as_text(key)} {written(value)}' for key, value in own.items()))})"

    return {"threshold": written(given)[1:-1]} if isinstance(given, Mapping) else {}
