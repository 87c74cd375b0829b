"""Numeric feature columns, or one vector or array column, as one array of doubles per row."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.columns import (
    Names,
    column,
    find_field,
    is_number,
    is_vector,
    name_list,
    quoted,
    wrong_type,
)


@dataclass(frozen=True)
class Features:
    fields: list[T.StructField]

    @classmethod
    def of(cls, schema: T.StructType, names: Names, label: str, user: str) -> Features:
        fields = feature_fields(schema, names, label, user)
        for field in fields:
            if not (is_number(field.dataType) or (len(fields) == 1 and is_packed(field.dataType))):
                needed = f"a number for {user}, or else the only feature and a vector or numeric array"
                raise wrong_type(field, "features", needed, "Encode it first, or leave it out.")
        return cls(fields)

    def array(self) -> Column:
        if is_packed(self.fields[0].dataType):
            return unpacked(self.fields[0])
        return F.expr(f"array({', '.join(f'CAST({quoted(f.name)} AS DOUBLE)' for f in self.fields)})")

    def widened(self) -> dict[str, Column]:
        """Each feature in the type that `from_array` gives it."""
        if is_vector(self.fields[0].dataType):
            return {}
        wide = "array<double>" if is_packed(self.fields[0].dataType) else "double"
        return {field.name: column(field.name).cast(wide) for field in self.fields}

    def from_array(self, array: Column) -> dict[str, Column]:
        first = self.fields[0]
        if is_vector(first.dataType):
            from pyspark.ml.functions import array_to_vector

            return {first.name: array_to_vector(array)}
        if is_packed(first.dataType):
            return {first.name: array}
        return {field.name: array[position] for position, field in enumerate(self.fields)}


def feature_fields(schema: T.StructType, names: Names, label: str, user: str) -> list[T.StructField]:
    fields = [find_field(schema, name, "features") for name in name_list(names, "features")]
    if not fields:
        raise SparkEvalError(f"{user} needs features=: a list of columns, or one vector column.")
    if find_field(schema, label, "label") in fields:
        raise SparkEvalError(f"The label {label!r} is among the features. Take it out of features=.")
    return list({field.name: field for field in fields}.values())


def is_packed(kind: T.DataType) -> bool:
    return is_vector(kind) or (isinstance(kind, T.ArrayType) and is_number(kind.elementType))


def unpacked(field: T.StructField) -> Column:
    """A vector or numeric array column as an array of doubles."""
    if not is_vector(field.dataType):
        return column(field.name).cast("array<double>")
    from pyspark.ml.functions import vector_to_array

    # vector_to_array raises on null.
    return F.when(column(field.name).isNotNull(), vector_to_array(column(field.name)))
