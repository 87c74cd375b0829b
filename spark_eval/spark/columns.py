"""Finding users' columns in a schema, and putting their names and values into SQL safely."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, did_you_mean, listing
from spark_eval.spark.sessions import is_case_sensitive, substitutes_variables

Names = str | Sequence[str] | None
"""A keyword that takes a column or a list of columns."""
ADDED = "spark_eval_"
"""The prefix of the columns that this package adds to a user's table."""
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)*`|\d*\.?\d+(?:[eE][-+]?\d+)?(?!\w)|\w+|[<>=!]+|\S""",
    re.DOTALL,
)


def quoted(name: str) -> str:
    """A column name as SQL. For the Column API, use `column`."""
    if "${" not in name or not substitutes_variables():
        return _in_backticks(name)
    # Spark substitutes ${...} before it parses, even inside backticks. An unset variable between $ and {
    # prevents that.
    return _in_backticks(name).replace("${", "$${spark_eval_unset}{")


def column(name: str) -> Column:
    """The column of exactly this name, whatever dots or backticks it holds."""
    return F.col(_in_backticks(name))


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def find_field(schema: T.StructType, name: object, role: str) -> T.StructField:
    """The field that a user named.

    Case is ignored unless two fields differ only in case. `role` is for errors.
    """
    if not isinstance(name, str):
        raise SparkEvalError(f"{role} must be a column name, not {name!r}.")
    matches = [field for field in schema.fields if field.name.lower() == name.lower()]
    if not matches:
        names = users_columns(schema)
        raise SparkEvalError(
            f"Column {name!r} ({role}) is not in the table.{did_you_mean(name, names)} "
            f"Its columns are {listing(names, 30)}."
        )
    if len(matches) > 1 and is_case_sensitive():
        matches = [field for field in matches if field.name == name] or matches
    if len(matches) > 1:
        raise SparkEvalError(
            f"The table has {len(matches)} columns named {name!r} ({role}). Rename or drop all but one."
        )
    return matches[0]


def users_columns(schema: T.StructType) -> list[str]:
    """The column names for a message, without those that this package added."""
    return [name for name in schema.names if not name.startswith(ADDED)]


def has_column(schema: T.StructType, name: str) -> bool:
    return any(field.name.lower() == name.lower() for field in schema.fields)


def same_name(name: str, other: str) -> bool:
    """Whether Spark resolves the two names to the same column."""
    return name == other or (name.lower() == other.lower() and not is_case_sensitive())


def name_folding(names: Iterable[str]) -> Callable[[str], str]:
    """A function that maps two of these names to the same text if Spark resolves them to one column."""
    distinct = set(names)
    has_twins = len({name.lower() for name in distinct}) < len(distinct)
    return str if has_twins and is_case_sensitive() else str.lower


def name_list(names: Names, keyword: str) -> list[str]:
    """A keyword that takes a column or a list of columns, as a list."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise SparkEvalError(f"{keyword} must be a column name or a list of them, not {names!r}.")
    return list(names)


def column_names(*keys: Any) -> list[str]:
    """The columns that these keywords' values name, each directly or in nested lists and mappings."""
    names: list[str] = []
    for key in keys:
        if isinstance(key, Mapping | list | tuple):
            names += column_names(*(key.values() if isinstance(key, Mapping) else key))
        elif isinstance(key, str) and key:
            names.append(key)
    return names


def wrong_type(field: T.StructField, role: str, needed: str, fix: str = "Cast it first.") -> SparkEvalError:
    actual = field.dataType.simpleString()
    return SparkEvalError(f"Column {field.name!r} ({role}) has type {actual}, but must be {needed}. {fix}")


def is_number(data_type: T.DataType) -> bool:
    return isinstance(data_type, T.NumericType)


def is_text(data_type: T.DataType) -> bool:
    return isinstance(data_type, T.StringType | T.VarcharType | T.CharType)


def can_be_grouped(data_type: T.DataType) -> bool:
    """Whether the type is a single value that Spark can compare."""
    # By name, since Spark 3.5 lacks these types.
    is_opaque = type(data_type).__name__ in ("VariantType", "GeometryType", "GeographyType")
    return isinstance(data_type, T.AtomicType) and not is_opaque


def is_vector(data_type: T.DataType) -> bool:
    # By name, so that pyspark.ml loads only for tables that hold vectors.
    return type(data_type).__name__ == "VectorUDT"


def is_stored_vector(data_type: T.DataType, *further_fields: str) -> bool:
    """Whether the type is a Spark ML vector stored as a plain struct, as in JSON or another tool's
    Parquet.
    """
    if not isinstance(data_type, T.StructType):
        return False
    required, names = {"type", "values", *further_fields}, set(data_type.names)
    is_alike = required <= names <= {"type", "size", "indices", "values"}
    return is_alike and isinstance(data_type["values"].dataType, T.ArrayType)


def is_spark_frame(value: object) -> bool:
    # A Connect DataFrame does not descend from the classic one in Spark 3.5.
    return isinstance(value, DataFrame) or (
        type(value).__name__ == "DataFrame" and type(value).__module__.startswith("pyspark.sql")
    )


def is_column(value: object) -> bool:
    return isinstance(value, Column) or (
        type(value).__name__ == "Column" and type(value).__module__.startswith("pyspark.sql")
    )


def literal(value: str | bool | int | float) -> str:
    """A value as SQL. Text is written in hexadecimal, which no quoting rule or setting can misread."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return f"CAST(X'{value.encode().hex()}' AS STRING)"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int):
        return f"({value}L)"
    if math.isfinite(value):
        return f"({float(value)!r}D)"
    return f"CAST('{'NaN' if math.isnan(value) else 'Infinity' if value > 0 else '-Infinity'}' AS DOUBLE)"


def require_new_column(schema: T.StructType, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise SparkEvalError(f"output_column must be a column name, not {name!r}.")
    if any(same_name(name, other) for other in schema.names):
        raise SparkEvalError(
            f"The table already has a column {name!r}. Drop it, or name another with output_column=."
        )


def mentioned(sql: str, names: Iterable[str]) -> list[str]:
    """Those of the column `names` that occur in a user's SQL expression."""
    tokens = set(tokens_of(sql))
    return [name for name in names if as_token(name) in tokens]


def tokens_of(sql: str) -> list[str]:
    """Split SQL into tokens, in lower case and with names in the form that `as_token` gives."""
    tokens = (token.lower() for token in _TOKEN.findall(sql))
    return [as_token(token[1:-1].replace("``", "`")) if token[0] == "`" else token for token in tokens]


def as_token(name: str) -> str:
    return name.lower() if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name.lower()}`"
