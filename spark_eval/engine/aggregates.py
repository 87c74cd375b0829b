"""The SQL aggregates that compute a measure, and how their results become arrays."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame

from spark_eval.columns.source import Fields
from spark_eval.spark.columns import literal
from spark_eval.statistics.measures import (
    COMBINATIONS,
    EXTREMES,
    POOL_MEAN,
    POOL_ROWS,
    POOL_WEIGHT,
    ROWS,
    Measure,
    MeasureParts,
    Rule,
    Term,
)

COUNT = "count(1)"


def total_sql(weight: str | None) -> str:
    return COUNT if weight is None else f"sum({weight})"


def _values(measure: Measure, fields: Fields, weight: str | None) -> tuple[str, str]:
    """SQL for a row's value, and for that times its weight. Except in a count, weight 0 makes both null."""
    term = measure.term
    if term == ROWS:
        return "1L", weight or "1L"
    sql = term.of_model(fields)
    if term.rule == "count":
        return sql, f"IF({sql}, 1L, 0L)" if weight is None else f"IF({sql}, {weight}, 0D)"
    if measure.centre:
        sql = f"({sql}) - {literal(measure.centre)}"
    if term.rule in ("sum", "moments"):
        # A sum would skip a null, and the mean would then be silently too low.
        sql = f"coalesce({sql}, double('NaN'))"
    value = f"({sql})" if weight is None else f"IF({weight} > 0, {sql}, NULL)"
    return value, value if weight is None else f"{weight} * {value}"


def aggregates_of(measure: Measure, fields: Fields, weight: str | None) -> list[str]:
    """The SQL aggregates for one measure. `weight` is its weight's SQL, and None counts every row once."""
    if measure.term == ROWS:
        return [total_sql(weight)]
    value, weighted = _values(measure, fields, weight)
    by_rule = {
        "count": f"sum({weighted})",
        "sum": f"sum({weighted})",
        "least": f"min({value})",
        "largest": f"max({value})",
        "bits": f"bit_or({value})",
    }
    if measure.term.rule != "moments":
        return [by_rule[measure.term.rule]]
    total, summed = total_sql(weight), by_rule["sum"]
    if weight is None:
        squares = f"var_pop({value}) * {COUNT}"
    else:
        # Spark has no weighted variance. These two centred co-moments give it without squaring the mean.
        mean = f"try_divide({summed}, {total})"
        squares = f"(covar_pop({weighted}, {value}) - {mean} * covar_pop({weight}, {value})) * count({value})"
    # In the order of `Moments`.
    return [total, summed, f"greatest({squares}, 0D)", by_rule["least"], by_rule["largest"]]


def parts_of_row(measure: Measure, fields: Fields, weight: str | None) -> list[str]:
    """SQL for what `as_parts` would give for a cell of one row."""
    value, weighted = _values(measure, fields, weight)
    if measure.term.rule in ("count", "bits"):
        return [weighted if measure.term.rule == "count" else value]
    by_rule = {"sum": f"coalesce({weighted}, 0D)"} | {
        rule: f"coalesce(double({value}), double('{COMBINATIONS[rule][1]}'))" for rule in EXTREMES
    }
    if measure.term.rule != "moments":
        return [by_rule[measure.term.rule]]
    return [weight or "1D", by_rule["sum"], "0D", by_rule["least"], by_rule["largest"]]


def as_parts(term: Term, columns: Sequence[pa.ChunkedArray]) -> MeasureParts:
    """Convert the results of `aggregates_of`, which are null where no row has weight, to NumPy."""
    if term.rule == "bits":
        return (columns[0].to_numpy(),)
    rules: list[Rule] = ["sum", "sum", "sum", *EXTREMES] if term.rule == "moments" else [term.rule]
    return tuple(
        column.cast(pa.float64(), safe=False).fill_null(COMBINATIONS[rule][1]).to_numpy()
        for column, rule in zip(columns, rules, strict=True)
    )


_WINDOW = "{window}"


def without_window_values(term: Term, fields: Fields, weight: str | None) -> tuple[Term, dict[str, str]]:
    """Replace a pooled term's totals with column names, and return those columns' SQL too.

    A pooled term, such as that of mase, reads totals over the rows that share a series, model, dataset and
    slice.
    """
    if not term.is_pooled:
        return term, {}
    counted = "1D" if weight is None else f"IF({weight} > 0, {weight}, NULL)"
    values = {POOL_ROWS: f"count({counted}) OVER {_WINDOW}", POOL_WEIGHT: f"sum({counted}) OVER {_WINDOW}"}
    if term.pooled is not None:
        pooled_sql = Term(term.name, term.pooled).of_model(fields)
        values[POOL_MEAN] = f"sum({counted} * {pooled_sql}) OVER {_WINDOW} / {values[POOL_WEIGHT]}"
    sql, columns = term.sql, {}
    for word, value in values.items():
        if word in sql:
            name = f"pool_{hashlib.sha256(value.encode()).hexdigest()[:16]}"
            sql, columns[name] = sql.replace(word, name), value
    return replace(term, sql=sql, pooled=None), columns


def with_window_values(df: DataFrame, columns: Mapping[str, str], shared: Sequence[str]) -> DataFrame:
    """Add the columns that `without_window_values` named, as windows over the `shared` columns."""
    window = f"(PARTITION BY {', '.join(shared)})"
    return df.selectExpr("*", *(f"{sql.replace(_WINDOW, window)} AS {name}" for name, sql in columns.items()))
