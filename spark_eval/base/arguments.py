"""Validation of the keyword arguments that several public functions share."""

from __future__ import annotations

import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from spark_eval.base.errors import SparkEvalError


def whole_number(keyword: str, value: object, least: int | None = None, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise SparkEvalError(f"{keyword} must be a whole number, not {value!r}.")
    if least is not None and int(value) < least:
        raise SparkEvalError(f"{keyword} must be at least {least:,}, not {value}.")
    if most is not None and int(value) > most:
        raise SparkEvalError(f"{keyword} must be at most {most:,}, not {int(value):,}.")
    return int(value)


def require_number(value: Any, keyword: str, at_least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal) or not math.isfinite(value):
        raise SparkEvalError(f"{keyword} must be a finite number, not {value!r}.")
    if float(value) < at_least:
        raise SparkEvalError(f"{keyword} must be at least {at_least:g}, not {value!r}.")
    return float(value)


def require_min_support(value: Any) -> int:
    if not require_number(value, "min_support", 0).is_integer():
        raise SparkEvalError(f"min_support must be a whole number, not {value!r}.")
    return int(value)


def require_flag(value: Any, keyword: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SparkEvalError(f"{keyword} must be true or false, not {value!r}.")
    return bool(value)
