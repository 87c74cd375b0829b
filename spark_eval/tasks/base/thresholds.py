"""The score from which a model predicts a class."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.tasks.base.models import Model
from spark_eval.tasks.base.score_shapes import has_single_precision

DEFAULT_THRESHOLD = 0.5


def with_threshold(model: Model, given: Mapping[str, Any]) -> Model:
    """A threshold that is given as None says that the model decides nothing."""
    default = 0.0 if model.by_difference else DEFAULT_THRESHOLD
    threshold = given.get(model.name, None if model.prediction else default)
    if threshold is None:
        return replace(model, decides=model.name not in given)
    cuts_at_a_half = not (model.name in given or model.logits or model.by_difference)
    return replace(model, threshold=checked_threshold(model, threshold), cuts_at_a_half=cuts_at_a_half)


def checked_threshold(model: Model, threshold: Any) -> float:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or math.isnan(threshold):
        raise SparkEvalError(f"The threshold of model {model.name!r} must be a number, not {threshold!r}.")
    if model.score is None:
        raise SparkEvalError(
            f"Model {model.name!r} has a threshold but only hard predictions. Give it scores=."
        )
    return float(threshold)


def in_precision_of(model: Model, threshold: float) -> float:
    """A float32 score of 0.7 is below the double 0.7, but the user sees the same number."""
    if model.logits or model.by_difference or not (model.score and has_single_precision(model.score)):
        return threshold
    with np.errstate(over="ignore"):
        return float(np.float32(threshold))
