"""Metrics of forecasts: errors scaled by each series's past, and those of quantiles."""

from __future__ import annotations

from decimal import Decimal

from spark_eval.base.errors import SparkEvalError
from spark_eval.metrics.registry import (
    FORECAST,
    LOWER,
    NEITHER,
    MetricDefinition,
    family,
    mean_metric,
    metric,
)
from spark_eval.metrics.regression import LABEL_SIZE, pinball_sql
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.measures import POOL_MEAN, POOL_ROWS, POOL_WEIGHT, Term
from spark_eval.statistics.sums import Sums

# These terms are pooled over the rows of one series and cutoff: each row holds its share of the series's
# value. The scales are null where they are zero or unknown.
SCALED = Term("scaled_series", f"IF({{absolute_scale}} IS NULL, 0D, 1 / {POOL_ROWS})")
UNSCALED = Term("unscaled_series", f"IF({{absolute_scale}} IS NULL, 1 / {POOL_WEIGHT}, 0D)")
_ABSOLUTE = Term(
    "scaled_absolute_residual", f"coalesce(abs({{residual}}) / {{absolute_scale}}, 0D) / {POOL_ROWS}"
)
_SQUARE = "{residual} * {residual} / {squared_scale}"
# The rows' shares add up to the root of the mean. Each is its row's influence on that root, for the
# jackknife.
_ROOT = Term(
    "scaled_root",
    f"IF({POOL_MEAN} > 0, ({POOL_MEAN} + {_SQUARE}) / (2 * sqrt({POOL_MEAN}) * {POOL_ROWS}), 0D)",
    pooled=_SQUARE,
)
_PINBALL = Term("mean_pinball", "{mean_pinball}")
_OF_SCALES = {
    "needs": Sums,
    "interval": "log",
    "undefined": "no series has a scale: its history is constant, or has no two values a season apart",
    "caveat": (lambda sums: sums[UNSCALED], "it leaves out {count:,} series with a zero or unknown scale"),
}
_QUANTILE = "quantile_"


@metric(LOWER, FORECAST, terms=(_ABSOLUTE, SCALED, UNSCALED), **_OF_SCALES)
def mase(sums: Sums) -> Array:
    return ratio(sums[_ABSOLUTE], sums[SCALED])


@metric(LOWER, FORECAST, terms=(_ROOT, SCALED, UNSCALED), **_OF_SCALES)
def rmsse(sums: Sums) -> Array:
    return ratio(sums[_ROOT], sums[SCALED])


@metric(
    LOWER,
    FORECAST,
    needs=Sums,
    terms=(_PINBALL, LABEL_SIZE),
    interval="log",
    undefined="the model has no quantiles, or every label is zero",
)
def weighted_quantile_loss(sums: Sums) -> Array:
    return ratio(2 * sums[_PINBALL], sums[LABEL_SIZE])


@family("quantile_loss_<q>", r"quantile_loss_(\d*\.?\d+)", FORECAST)
def _quantile_loss(name: str, quantile: str) -> MetricDefinition:
    q = float(_share(name, quantile, "quantile_loss_0.9"))
    loss = Term(f"quantile_loss_{q!r}", pinball_sql(q, f"({{label}} - {{{quantile_field(q)}}})"))
    return mean_metric(name, loss, LOWER, FORECAST, "log", undefined=f"the model has no quantile {q!r}")


@family("coverage_<x>", r"coverage_(\d*\.?\d+)", FORECAST)
def _coverage(name: str, level: str) -> MetricDefinition:
    low, high = ends_of(_share(name, level, "coverage_0.8"))
    above, below = f"{{label}} >= {{{quantile_field(low)}}}", f"{{label}} <= {{{quantile_field(high)}}}"
    inside = Term(f"between_{low!r}_and_{high!r}", f"double({above}) * double({below})")
    lacking = f"the model lacks the quantile {low!r} or {high!r}"
    return mean_metric(name, inside, NEITHER, FORECAST, "share", undefined=lacking)


def _share(name: str, text: str, example: str) -> Decimal:
    if not 0 < Decimal(text) < 1:
        raise SparkEvalError(f"The number in {name} must be between 0 and 1, as in {example}.")
    return Decimal(text)


def ends_of(level: Decimal) -> tuple[float, float]:
    """The two quantiles that hold this share between them."""
    return float((1 - level) / 2), float((1 + level) / 2)


def quantile_field(quantile: float) -> str:
    """The name of the field that holds a quantile, such as quantile_0_9."""
    return _QUANTILE + f"{Decimal(repr(quantile)):f}".replace(".", "_")


def quantile_of(field: str) -> float | None:
    """The inverse of `quantile_field`. None for any other field."""
    return float(field.removeprefix(_QUANTILE).replace("_", ".")) if field.startswith(_QUANTILE) else None


def nominal_coverage(name: str) -> float | None:
    """The value that a coverage metric should have. None for any other metric."""
    return float(name.removeprefix("coverage_")) if name.startswith("coverage_") else None
