"""The Spark aggregates that give a measure, and the measure's parts from their results."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from spark_eval.spark.columns import literal
from spark_eval.statistics.measures import COMBINATIONS, EXTREMES, ROWS, MeasureParts, Rule, Term
from spark_eval.tasks.base.inputs import Fields

COUNT = "count(1)"


def total_sql(weight: str | None) -> str:
    return COUNT if weight is None else f"sum({weight})"


def aggregates_of(term: Term, fields: Fields, weight: str | None, centre: float = 0.0) -> list[str]:
    """`weight` is SQL too. None counts every row once."""
    if term == ROWS:
        return [total_sql(weight)]
    sql = term.of_model(fields)
    if centre:
        sql = f"({sql}) - {literal(centre)}"
    if term.rule in ("sum", "moments"):
        # A sum would skip a null, and the mean would then be silently too low.
        sql = f"coalesce({sql}, double('NaN'))"
    if term.rule == "count":
        return [f"sum(IF({sql}, 1L, 0L))" if weight is None else f"sum(IF({sql}, {weight}, 0D))"]
    value = f"({sql})" if weight is None else f"IF({weight} > 0, {sql}, NULL)"
    weighted = value if weight is None else f"{weight} * {value}"
    by_rule = {
        "sum": f"sum({weighted})",
        "least": f"min({value})",
        "largest": f"max({value})",
        "bits": f"bit_or({value})",
    }
    if term.rule != "moments":
        return [by_rule[term.rule]]
    total, summed = total_sql(weight), by_rule["sum"]
    if weight is None:
        squares = f"var_pop({value}) * {COUNT}"
    else:
        # Spark has no weighted variance. These two centred co-moments give it without squaring the mean.
        mean = f"try_divide({summed}, {total})"
        squares = f"(covar_pop({weighted}, {value}) - {mean} * covar_pop({weight}, {value})) * count({value})"
    # In the order of `Moments`.
    return [total, summed, f"greatest({squares}, 0D)", by_rule["least"], by_rule["largest"]]


def as_parts(term: Term, columns: Sequence[pa.ChunkedArray]) -> MeasureParts:
    """From the results of `aggregates_of`, which are null where no row has weight."""
    if term.rule == "bits":
        return (columns[0].to_numpy(),)
    rules: list[Rule] = ["sum", "sum", "sum", *EXTREMES] if term.rule == "moments" else [term.rule]
    return tuple(
        column.cast(pa.float64(), safe=False).fill_null(COMBINATIONS[rule][1]).to_numpy()
        for column, rule in zip(columns, rules, strict=True)
    )
