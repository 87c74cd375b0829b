"""Which stratum a row is in: its values of some columns, a continuous one by quantile bin."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import types as T

from spark_eval.base.arguments import spelled_as, whole_number
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.spark.columns import (
    Names,
    find_field,
    is_number,
    is_vector,
    literal,
    name_list,
    quoted,
    wrong_type,
)
from spark_eval.spark.hashing import FLOATS, value_hash
from spark_eval.splits.quantiles import values_at

Bins = int | Mapping[str, int] | None
_DEFAULT_BINS = 10
_MAX_BINS = 100


@dataclass(frozen=True)
class Strata:
    """`sql` gives each row the 64-bit id of its stratum. `shown` is SQL for a readable name."""

    sql: str = "0L"
    shown: str = "'the table'"

    def names(self, df: DataFrame, ids: Sequence[int]) -> list[str]:
        """For a message: the names of the first few of these strata, at the cost of a pass."""
        matching = df.where(f"{self.sql} IN ({', '.join(literal(int(stratum)) for stratum in ids[:5])})")
        return sorted(row[0] for row in matching.selectExpr(self.shown).distinct().limit(5).collect())


def strata_of(values: Mapping[str, tuple[str, T.DataType]], salted: int) -> Strata:
    if not values:
        return Strata()
    pairs = [
        f"concat({literal(name + '=')}, coalesce(CAST({sql} AS STRING), 'null'))"
        for name, (sql, _) in values.items()
    ]
    return Strata(value_hash(list(values.values()), salted), f"concat_ws(', ', {', '.join(pairs)})")


def scalar_field(schema: T.StructType, name: object, role: str) -> T.StructField:
    field = find_field(schema, name, role)
    if isinstance(field.dataType, T.ArrayType | T.MapType | T.StructType) or is_vector(field.dataType):
        raise wrong_type(field, role, "a single value", "Derive a plain column from it first.")
    return field


def may_be_fractional(kind: T.DataType) -> bool:
    return isinstance(kind, FLOATS) or (isinstance(kind, T.DecimalType) and kind.scale > 0)


def is_fractional(field: T.StructField) -> str:
    """SQL for whether a value has a fraction, which is what marks a column as continuous."""
    value = f"CAST({quoted(field.name)} AS DOUBLE)"
    return f"rint({value}) != {value}" if may_be_fractional(field.dataType) else "FALSE"


def find_strata(df: DataFrame, stratify: Names, bins: Bins, salted: int) -> Strata:
    fields = [scalar_field(df.schema, name, "stratify") for name in name_list(stratify, "stratify")]
    asked = _asked_bins(fields, bins)
    candidates = [field for field in fields if field.name in asked or may_be_fractional(field.dataType)]
    binned = {}
    for field, profile in zip(candidates, _profiles(df, candidates), strict=True):
        if profile.rows and (field.name in asked or profile.fractional):
            default = _DEFAULT_BINS if bins is None or isinstance(bins, Mapping) else bins
            binned[field.name] = _bin(df, field, profile, asked.get(field.name, default))
    if bins is not None and not asked and not binned:
        raise SparkEvalError(
            "bins is given, but no stratify column is continuous. Say which to cut: bins={'price': 10}."
        )
    values: dict[str, tuple[str, T.DataType]] = {}
    for field in fields:
        if field.name in binned:
            values[f"bin of {field.name}"] = (binned[field.name], T.IntegerType())
        else:
            values[field.name] = (quoted(field.name), field.dataType)
    return strata_of(values, salted)


def _asked_bins(fields: list[T.StructField], bins: Bins) -> dict[str, int]:
    """The columns to cut even if they hold only whole numbers."""
    if bins is None:
        return {}
    if not isinstance(bins, Mapping):
        whole_number("bins", bins, 2, _MAX_BINS)
        bins = {fields[0].name: bins} if len(fields) == 1 else {}
    by_name = {field.name: field for field in fields}
    asked = {}
    for name, count in bins.items():
        field = by_name.get(spelled_as(str(name), by_name) or "")
        if field is None:
            raise SparkEvalError(
                f"bins names {name!r}, but stratify names {listing(f.name for f in fields)}."
            )
        if not is_number(field.dataType):
            raise wrong_type(field, "stratify", "a number to be cut into bins", "Leave it out of bins.")
        asked[field.name] = whole_number("bins", count, 2, _MAX_BINS)
    return asked


def _finite(field: T.StructField) -> str:
    value = f"CAST({quoted(field.name)} AS DOUBLE)"
    return f"IF(abs({value}) <= {literal(sys.float_info.max)}, {value}, NULL)"


def _profiles(df: DataFrame, fields: list[T.StructField]) -> Sequence[Row]:
    """Each column's number of finite values, their extremes, and whether any has a fraction."""
    if not fields:
        return []
    profiles = [
        f"struct(count({_finite(f)}) AS rows, min({_finite(f)}) AS low, max({_finite(f)}) AS high, "
        f"bool_or({is_fractional(f)}) AS fractional) AS profile{position}"
        for position, f in enumerate(fields)
    ]
    return df.selectExpr(*profiles).collect()[0]


def _bin(df: DataFrame, field: T.StructField, profile: Row, count: int) -> str:
    """SQL for the bin, from 0. Null, NaN and infinite values share a stratum, the null bin."""
    value = _finite(field)
    ranks = [profile.rows * edge // count for edge in range(1, count)]
    edges = values_at(df, value, profile.low, profile.high, ranks)
    # A value that fills whole bins, such as the 0 of most claims, is kept apart from its neighbours.
    tests = [
        f"{'>' if edges[:index].count(edge) else '>='} {literal(edge)}" for index, edge in enumerate(edges)
    ]
    return f"({' + '.join(f'CAST({value} {test} AS INT)' for test in dict.fromkeys(tests))})"
