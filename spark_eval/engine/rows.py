"""The form in which every pass reads the user's table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.engine.group_names import text_sql
from spark_eval.spark.columns import literal
from spark_eval.spark.text_columns import collated
from spark_eval.statistics.manifest import Manifest, SliceColumn
from spark_eval.statistics.measures import Weight
from spark_eval.tasks.base.inputs import Fields, of_own_model


@dataclass(frozen=True)
class Rows:
    """`df` has a row per unit, under names of our own.

    It always has `label`, `checksum`, and `fault`, which is 0 for a valid row. Where they apply, it has
    `dataset`, `model` (a position, in long input), `bucket`, `cluster_bit` and `event_time`.
    """

    df: DataFrame
    manifest: Manifest
    fields: list[Fields]  # one entry per model
    slice_sql: Mapping[SliceColumn, str]
    weight_columns: Mapping[Weight, str]
    pool: Sequence[str] = ()  # from `Task.pool`

    @property
    def valid(self) -> DataFrame:
        return self.with_faults([0])

    def with_faults(self, numbers: Sequence[int]) -> DataFrame:
        """Spark would rewrite a plain filter in terms of the inputs, which can take half a minute."""
        kept = f"explode(IF(fault IN ({', '.join(map(str, numbers))}), array(fault), NULL))"
        return self.df.withColumn("fault", F.expr(kept))

    @property
    def dataset_sql(self) -> list[str]:
        """The column of the dataset, if there is one."""
        return [] if self.manifest.dataset_column is None else ["dataset"]

    def is_in_dataset(self, name: str) -> str:
        text, collation = text_sql("dataset", self.manifest.dataset_spelling), self.manifest.dataset_collation
        return f"{collated(text, collation)} = {collated(literal(name), collation)}"

    def weight_sql(self, weight: Weight | None) -> str | None:
        if weight is None:
            return None
        plain = replace(weight, squared=False)
        column = self.weight_columns[plain]
        if weight.squared and plain in self.manifest.scales_of_squares:
            column = f"({column} * {literal(self.manifest.scales_of_squares[plain])})"
        return f"{column} * {column}" if weight.squared else column

    def field_sql(self, model: int, name: str) -> str:
        """In long input, that of whichever model a row belongs to."""
        return of_own_model(self.fields, name) if self.manifest.is_long else self.fields[model][name]

    def group_hash(self, slicing: int) -> str | None:
        """SQL that tells a slicing's groups apart; None if it has just one."""
        columns = [self.slice_sql[column] for column in self.manifest.slicings[slicing]]
        # xxhash64 skips nulls, so their places are hashed too.
        parts = [*self.dataset_sql, *(f"{sql}, isnull({sql})" for sql in columns)]
        return f"xxhash64({', '.join(parts)})" if parts else None

    def one_per_model(self, names: Sequence[str]) -> DataFrame:
        """A row per unit and model, with `model` and each of these fields as `own_<name>`."""
        if self.manifest.is_long or len(self.fields) == 1:
            own = [f"{of_own_model(self.fields, name)} AS own_{name}" for name in names]
            return self.df.selectExpr("*", *own, *([] if self.manifest.is_long else ["0 AS model"]))
        structs = [
            ", ".join([f"'model', {model}", *(f"'own_{name}', {own.get(name, 'NULL')}" for name in names)])
            for model, own in enumerate(self.fields)
        ]
        return self.df.selectExpr(
            "*", f"inline(array({', '.join(f'named_struct({one})' for one in structs)}))"
        )
