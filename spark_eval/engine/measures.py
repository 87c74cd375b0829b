"""The aggregates of the main pass, as templates that each model fills with its own fields."""

from __future__ import annotations

from spark_eval.metrics.statistics import Term

Weight = str | None
"""SQL for a row's weight. None counts every row once."""

ROWS = "count(1)"
FINGERPRINT = "sum(fingerprint)"
CLUSTER_BITS = "bit_or(cluster_bit)"
FIRST_TIME, LAST_TIME = "min(time)", "max(time)"


def squared(weight: Weight) -> Weight:
    return weight and f"{weight} * {weight}"


def total(weight: Weight) -> str:
    return f"sum({weight})" if weight else ROWS


def count_of(condition: str) -> str:
    return f"sum(IF({condition}, 1L, 0L))"


def decisions(weight: Weight) -> list[str]:
    """The weight flagged and the weight not flagged. Subtracting weights would leave noise for a zero."""
    if weight is None:
        return [count_of("{flagged}")]
    return [f"sum(IF({{flagged}}, {weight}, 0D))", f"sum(IF({{flagged}}, 0D, {weight}))"]


def extremes(sql: str) -> list[str]:
    return [f"min({sql})", f"max({sql})"]


def of_term(term: Term, weight: Weight) -> list[str]:
    value = f"({term.sql})" if weight is None else f"IF({weight} > 0, {term.sql}, NULL)"
    weighted = value if weight is None else f"{weight} * {value}"
    if term.combine == "largest":
        return [f"max({value})"]
    if term.combine == "sum":
        return [f"sum({weighted})"]
    # Spark has no weighted variance. These two centred co-moments give it without squaring the mean.
    centred = [f"covar_pop({weighted}, {value})", f"covar_pop({weight}, {value})"]
    moments = [f"var_pop({value})"] if weight is None else [*centred, f"count({value})"]
    return [f"sum({weighted})", *extremes(value), *moments]
