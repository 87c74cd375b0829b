"""Groups one or two tables by query and joins them, with every other column carried along.

Spark computes only the carried columns that a pass reads.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.spark.columns import (
    ADDED,
    can_be_grouped,
    find_field,
    has_column,
    name_folding,
    quoted,
    same_name,
)
from spark_eval.spark.text_columns import are_joinable, join_key, require_joinable
from spark_eval.spec.spec import Spec

PERIODS = "periods_of_query"
"""By period, a column of the joined rows."""


@dataclass(frozen=True)
class Side:
    """One table of the join. Its aggregates and its count, `rows`, get `prefix` before their names."""

    df: DataFrame
    prefix: str
    aggregates: Mapping[str, str]
    not_carried: Sequence[str]


class Carried(NamedTuple):
    """The user's other columns after the join, such as those to slice by."""

    columns: list[Column]  # of the joined rows: the user's, under their names, and the flags of `varying`
    varying: dict[str, str]  # as in `Units`
    only_ours: list[str]  # the names that `truth` lacks
    dataset: str | None  # SQL


def join_by_query(ours: Side, theirs: Side | None, spec: Spec) -> tuple[DataFrame, Carried]:
    """Join the tables into one row per query and dataset.

    A table with no dataset column serves all datasets.
    """
    sides = [ours] if theirs is None else [ours, theirs]
    datasets = [] if spec.dataset_column is None else [spec.dataset_column]
    ids = [[_id_field(side, name, spec) for side in sides] for name in [*spec.keys, *datasets]]
    # A dataset column that no table has is refused later.
    ids = [id_fields for id_fields in ids if any(id_fields)]
    fields = [_carried_fields(side, [*spec.keys, *datasets]) for side in sides]
    rows, *others = (
        _grouped(side, index, ids, fields[index], len(spec.keys)) for index, side in enumerate(sides)
    )
    if theirs is not None:
        is_shared = truth_has_no_periods(theirs, spec)
        if is_shared:
            query = ", ".join(f"{ours.prefix}id_{index}" for index in range(len(spec.keys)))
            rows = rows.selectExpr("*", f"count(1) OVER (PARTITION BY {query}) AS {PERIODS}")
        shared = [index for index, id_fields in enumerate(ids) if all(id_fields)]
        same = [F.col(f"{ours.prefix}id_{index}") == F.col(f"{theirs.prefix}id_{index}") for index in shared]
        rows = rows.join(others[0], same, "left_outer" if is_shared else "full_outer")

    id_sql = []
    for index, id_fields in enumerate(ids):
        names = [f"{side.prefix}id_{index}" for side, field in zip(sides, id_fields, strict=True) if field]
        id_sql.append(f"coalesce({', '.join(names)})")
    columns = [
        F.expr(sql).alias(next(filter(None, id_fields)).name)
        for sql, id_fields in zip(id_sql, ids, strict=True)
    ]
    values, varying = _carried_columns(sides, fields, spec.time)
    only_ours = [field.name for field in fields[0] if not has_column(sides[-1].df.schema, field.name)]
    return rows, Carried([*columns, *values], varying, only_ours, id_sql[-1] if datasets else None)


def truth_has_no_periods(truth: Side | None, spec: Spec) -> bool:
    """Whether one `truth` serves all periods.

    A label with no prediction may then belong to another period.
    """
    return (
        truth is not None and spec.is_by_period and not has_column(truth.df.schema, str(spec.dataset_column))
    )


def _id_field(side: Side, name: str, spec: Spec) -> T.StructField | None:
    if name not in spec.keys and not has_column(side.df.schema, name):
        return None
    return find_field(side.df.schema, name, "query" if side.prefix.startswith("ours") else "query, in truth")


def _carried_fields(side: Side, ids: Sequence[str]) -> list[T.StructField]:
    """The table's other columns that hold single values and have an unambiguous name."""
    skipped, folded = [*ids, *side.not_carried], name_folding(side.df.columns)
    names = list(map(folded, side.df.columns))
    return [
        field
        for field in side.df.schema
        if can_be_grouped(field.dataType)
        and names.count(folded(field.name)) == 1
        and not any(same_name(field.name, name) for name in skipped)
    ]


def _grouped(
    side: Side,
    position: int,
    ids: Sequence[Sequence[T.StructField | None]],
    carried: Sequence[T.StructField],
    of_query: int,
) -> DataFrame:
    """Group one table by its ids. `ids` has each id's field in each table; the first `of_query` name the
    query.
    """
    keys = {}
    for index, fields in enumerate(ids):
        if (id_field := fields[position]) is not None:
            other = fields[position - 1] or id_field
            require_joinable(fields[0] or id_field, fields[-1] or id_field)
            key = join_key(id_field, other)
            # Of one type, both sides are partitioned alike, and the join needs no shuffle of its own.
            is_narrower = (
                isinstance(id_field.dataType, T.IntegralType) and id_field.dataType != other.dataType
            )
            keys[f"{side.prefix}id_{index}"] = key.cast("long") if is_narrower else key
    aggregates = {"rows": "count(1)", **side.aggregates}
    for index, field in enumerate(carried):
        aggregates |= {f"{end}_{index}": f"{end}({quoted(field.name)})" for end in ("min", "max")}
    hidden = {f"{ADDED}{name}": name for name in keys}
    df = side.df.select("*", *(keys[name].alias(hidden_name) for hidden_name, name in hidden.items()))
    # Lists that are gathered before the shuffle only make it slower.
    grouped = df.repartition(*list(hidden)[:of_query]).groupBy(*hidden)
    rows = grouped.agg(*(F.expr(f"{sql} AS {side.prefix}{name}") for name, sql in aggregates.items()))
    return rows.toDF(*keys, *(f"{side.prefix}{name}" for name in aggregates))


def _carried_columns(
    sides: Sequence[Side], fields: Sequence[Sequence[T.StructField]], time: str | None
) -> tuple[list[Column], dict[str, str]]:
    """Each other column's value for the query, and a flag for whether it varies among the query's rows.

    The value comes from the predictions, or from `truth` if they lack it. For the time, it is the earliest.
    """
    owners: dict[str, list[tuple[T.StructField, str, int]]] = {}
    folded = name_folding(field.name for side_fields in fields for field in side_fields)
    for side, side_fields in zip(sides, fields, strict=True):
        for index, field in enumerate(side_fields):
            known = owners.setdefault(folded(field.name), [])
            if not known or are_joinable(known[0][0].dataType, field.dataType):
                known.append((field, side.prefix, index))
    columns: list[Column] = []
    varying: dict[str, str] = {}
    for known in owners.values():
        field, flag = known[0][0], f"{ADDED}varies_{len(varying)}"
        least, largest = (
            f"coalesce({', '.join(f'{prefix}{end}_{index}' for _, prefix, index in known)})"
            for end in ("min", "max")
        )
        if time is None or not same_name(field.name, time):
            varying[field.name] = flag
            columns.append(F.expr(f"NOT {least} <=> {largest}").alias(flag))
            least = f"IF({least} = {largest}, {least}, NULL)"
        columns.append(F.expr(least).alias(field.name, metadata=field.metadata))
    return columns, varying
