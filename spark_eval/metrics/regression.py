"""Metrics of the residual, which is the label minus the prediction."""

from __future__ import annotations

from functools import reduce

import numpy as np

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.registry import (
    HIGHER,
    LOWER,
    REGRESSION,
    ZERO,
    MetricDefinition,
    family,
    mean_metric,
    metric,
)
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.measures import Term
from spark_eval.statistics.sums import Sums

RESIDUAL = Term("residual", "{residual}")
SQUARED = Term("squared_residual", "{residual} * {residual}")
ABSOLUTE = Term("absolute_residual", "abs({residual})")
RELATIVE = Term("relative_residual", "IF({label} = 0, double('NaN'), abs({residual} / {label}))")
SYMMETRIC = Term(
    "symmetric_residual", "IF({residual} = 0, 0D, 2 * abs({residual}) / (abs({label}) + abs({predicted})))"
)
SQUARED_LOG = Term("squared_log_residual", "pow(log1p({label}) - log1p({predicted}), 2)")
LARGEST = Term("absolute_residual", "abs({residual})", "largest")
LABEL_SIZE = Term("absolute_label", "abs({label})")
LABEL_SPREAD = Term("label", "{label}", "moments")
RESIDUAL_SPREAD = Term("residual", "{residual}", "moments")

_CLOSE, _SERIES_TERMS = 0.01, 6  # which leave a relative error under 1e-12
_LOSS = {"needs": Sums, "interval": "log"}
_EXPLAINED = {"needs": Sums, "interval": "log_of_rest", "undefined": "the label is constant", "squares_at": 1}


@metric(LOWER, REGRESSION, terms=(SQUARED,), mean_of=SQUARED.sql, squares_at=1, **_LOSS)
def mse(sums: Sums) -> Array:
    return sums.mean(SQUARED)


@metric(LOWER, REGRESSION, terms=(SQUARED,), squares_at=2, **_LOSS)
def rmse(sums: Sums) -> Array:
    return np.sqrt(mse(sums))


@metric(LOWER, REGRESSION, terms=(ABSOLUTE,), mean_of=ABSOLUTE.sql, **_LOSS)
def mae(sums: Sums) -> Array:
    return sums.mean(ABSOLUTE)


@metric(HIGHER, REGRESSION, terms=(SQUARED, LABEL_SPREAD), **_EXPLAINED)
def r2(sums: Sums) -> Array:
    return 1 - ratio(mse(sums), sums.variance(LABEL_SPREAD))


@metric(HIGHER, REGRESSION, terms=(RESIDUAL_SPREAD, LABEL_SPREAD), **_EXPLAINED)
def explained_variance(sums: Sums) -> Array:
    return 1 - ratio(sums.variance(RESIDUAL_SPREAD), sums.variance(LABEL_SPREAD))


@metric(ZERO, REGRESSION, needs=Sums, terms=(RESIDUAL,), mean_of=RESIDUAL.sql, interval="plain")
def mean_residual(sums: Sums) -> Array:
    return sums.mean(RESIDUAL)


@metric(LOWER, REGRESSION, needs=Sums, terms=(LARGEST,), interval=None)
def max_error(sums: Sums) -> Array:
    return sums[LARGEST]


@metric(
    LOWER,
    REGRESSION,
    terms=(RELATIVE,),
    mean_of=RELATIVE.sql,
    undefined="a label is zero; wape has no such gap",
    **_LOSS,
)
def mape(sums: Sums) -> Array:
    return sums.mean(RELATIVE)


@metric(LOWER, REGRESSION, terms=(ABSOLUTE, LABEL_SIZE), undefined="every label is zero", **_LOSS)
def wape(sums: Sums) -> Array:
    return ratio(sums[ABSOLUTE], sums[LABEL_SIZE])


@metric(LOWER, REGRESSION, terms=(SYMMETRIC,), mean_of=SYMMETRIC.sql, limits=(0.0, 2.0), **_LOSS)
def smape(sums: Sums) -> Array:
    return sums.mean(SYMMETRIC)


@metric(
    LOWER,
    REGRESSION,
    terms=(SQUARED_LOG,),
    undefined="a label or a prediction is -1 or less, so 1 plus it has no logarithm",
    **_LOSS,
)
def rmsle(sums: Sums) -> Array:
    return np.sqrt(sums.mean(SQUARED_LOG))


@family("poisson_deviance", "poisson_deviance", REGRESSION)
def _poisson_deviance(name: str) -> MetricDefinition:
    return _tweedie_deviance(name, "1")


@family("tweedie_deviance_<p>", r"tweedie_deviance_(-?\d{1,2}(?:\.\d+)?)", REGRESSION)
def _tweedie_deviance(name: str, power: str) -> MetricDefinition:
    p = float(power)
    if 0 < p < 1:
        raise SparkEvalError(
            f"The power of {name} must be at most 0 or at least 1, as in tweedie_deviance_1.5."
        )
    if p == 0:
        return mean_metric(name, SQUARED, LOWER, REGRESSION, "log", squares_at=1)
    valid, undefined = "{predicted} > 0", "a prediction is 0 or less"
    if p >= 2:
        valid, undefined = f"{valid} AND {{label}} > 0", "a label or a prediction is 0 or less"
    elif p >= 1:
        valid, undefined = f"{valid} AND {{label}} >= 0", f"a label is negative, or {undefined}"
    is_close = f"abs({{residual}}) < {_CLOSE / max(abs(p), 1)!r}D * {{predicted}}"
    half = f"IF({is_close}, {_half_deviance_by_series(p)}, {_half_deviance(p)})"
    term = Term(f"tweedie_deviance_{p!r}", f"IF({valid}, 2 * ({half}), NULL)")
    return mean_metric(name, term, LOWER, REGRESSION, "log", undefined=undefined)


def _half_deviance(p: float) -> str:
    if p == 1:
        return "IF({label} = 0, 0D, {label} * (ln({label}) - ln({predicted}))) - {residual}"
    if p == 2:
        return "ln({predicted}) - ln({label}) + {residual} / {predicted}"
    one_minus_p, two_minus_p = f"({1 - p!r}D)", f"({2 - p!r}D)"
    return (
        f"pow(greatest({{label}}, 0D), {two_minus_p}) / ({one_minus_p} * {two_minus_p})"
        f" - {{label}} * pow({{predicted}}, {one_minus_p}) / {one_minus_p} + pow({{predicted}}, "
        f"{two_minus_p}) / {two_minus_p}"
    )


def _half_deviance_by_series(p: float) -> str:
    """Taylor's, in the relative residual. The closed form cancels its digits where that is small."""
    relative, coefficients = "({residual} / {predicted})", [0.5]
    for k in range(1, _SERIES_TERMS):
        coefficients.append(-coefficients[-1] * (p + k - 1) / (k + 2))
    series = reduce(lambda rest, c: f"({c!r}D + {relative} * {rest})", reversed(coefficients), "0D")
    return f"pow({{predicted}}, {2 - p!r}D) * {relative} * {relative} * {series}"


@family("pinball_<q>", r"pinball_(\d*\.?\d+)", REGRESSION)
def _pinball(name: str, quantile: str) -> MetricDefinition:
    q = float(quantile)
    if q > 1:
        raise SparkEvalError(f"The quantile of {name} must be between 0 and 1, as in pinball_0.9.")
    loss = Term(f"pinball_{q!r}", pinball_sql(q, "{residual}"))
    return mean_metric(name, loss, LOWER, REGRESSION, "log")


def pinball_sql(quantile: float, residual: str) -> str:
    return f"greatest({quantile!r}D * {residual}, {quantile - 1!r}D * {residual})"
