"""`Rows`: the user's table in the form that every pass reads, and the text by which groups are named."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_eval.columns.source import Fields, SourceColumns, field_of_row_model
from spark_eval.spark.columns import literal
from spark_eval.spark.text_columns import collated, respelled_by_collation
from spark_eval.statistics.groups import ONLY_DATASET
from spark_eval.statistics.manifest import Manifest, SliceColumn
from spark_eval.statistics.measures import Weight


@dataclass(frozen=True)
class Rows:
    """`df` has one row per unit, with internal column names.

    It always has `label`, `checksum`, `checksum_without_slices` and `failed_check`, which is 0 for a valid
    row. Where they apply, it has `dataset`, `model` (an index, in long input), `bucket`, `cluster_bit` and
    `event_time`.
    """

    df: DataFrame
    manifest: Manifest
    fields: list[Fields]  # one entry per model
    slice_sql: Mapping[SliceColumn, str]
    weight_columns: Mapping[Weight, str]
    pool: Sequence[str] = ()  # from `Task.pool`
    is_stacked: bool = False  # whether wide input has been given a row for each model, and `model`

    @property
    def valid(self) -> DataFrame:
        return self.with_failed_checks([0])

    def with_failed_checks(self, numbers: Sequence[int]) -> DataFrame:
        """The rows whose `failed_check` is one of these numbers.

        It filters with `explode`, since Spark can take half a minute to push a plain filter down to the
        inputs.
        """
        kept = f"explode(IF(failed_check IN ({', '.join(map(str, numbers))}), array(failed_check), NULL))"
        return self.df.withColumn("failed_check", F.expr(kept))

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
        """The SQL of a model's field.

        In long input, it is the field of the model that each row belongs to.
        """
        return field_of_row_model(self.fields, name) if self.manifest.is_long else self.fields[model][name]

    def group_hash(self, slicing: int) -> str | None:
        """SQL that tells a slicing's groups apart; None if it has just one."""
        columns = [self.slice_sql[column] for column in self.manifest.slicings[slicing]]
        return hash_sql([*self.dataset_sql, *columns])

    @property
    def overall(self) -> Rows:
        """The same rows without slices and buckets, whose columns a scan then need not read.

        They have the column `partition` too.
        """
        df = self.df.withColumns(
            {"checksum": F.col("checksum_without_slices"), "partition": F.spark_partition_id()}
        )
        return replace(
            self, df=df, manifest=replace(self.manifest, slicings=((),), confidence=None), slice_sql={}
        )

    def one_per_model(self, names: Sequence[str]) -> DataFrame:
        """A row per unit and model, with `model` and each of these fields as `own_<name>`."""
        has_model = self.manifest.is_long or self.is_stacked
        if has_model or len(self.fields) == 1:
            selected = [f"{field_of_row_model(self.fields, name)} AS own_{name}" for name in names]
            return self.df.selectExpr("*", *selected, *([] if has_model else ["0 AS model"]))
        structs = [
            ", ".join(
                [f"'model', {model}", *(f"'own_{name}', {model_fields.get(name, 'NULL')}" for name in names)]
            )
            for model, model_fields in enumerate(self.fields)
        ]
        return self.df.selectExpr(
            "*", f"inline(array({', '.join(f'named_struct({struct})' for struct in structs)}))"
        )


def hash_sql(columns: Sequence[str]) -> str | None:
    # xxhash64 skips nulls, so their places are hashed too.
    return f"xxhash64({', '.join(f'{sql}, isnull({sql})' for sql in columns)})" if columns else None


_CLOCK_CHANGES = (30, 60, 120)  # in minutes
_DATE_FORMATS = {"month": "yyyy-MM", "quarter": "yyyy-'Q'Q", "year": "yyyy"}


def text_sql(sql: str, spelling: str | None, bins: Sequence[str] = ()) -> str:
    """SQL for the text that names a slice value or a dataset. Different values get different texts.

    In the hour that comes twice when the clocks go back, a time therefore has its offset from UTC too.
    """
    if bins:
        return f"get(array({', '.join(map(literal, bins))}), {sql})"
    if spelling in _DATE_FORMATS:
        return f"date_format({sql}, {literal(_DATE_FORMATS[spelling])})"
    text = f"CAST({sql} AS STRING)"
    if spelling != "timestamp":
        return text
    shifts = [f"{sign} INTERVAL {minutes} MINUTES" for minutes in _CLOCK_CHANGES for sign in "+-"]
    twins = ", ".join(f"CAST({sql} {shift} AS STRING)" for shift in shifts)
    offset = f"replace(date_format({sql}, 'XXX'), 'Z', '+00:00')"
    return f"IF({text} IN ({twins}), concat({text}, {offset}), {text})"


def dataset_text(source: SourceColumns, dataset_column: str | None) -> str:
    """SQL for each row's dataset, as the tables name it."""
    if dataset_column is None:
        return literal(ONLY_DATASET)
    given = source.take(dataset_column, "dataset_column")
    return text_sql(source.derive(given.group_sql()), given.spelling)


def with_one_spelling(spark: SparkSession, table: pa.Table, name: str, collation: str) -> pa.Table:
    """Replace texts that are equal under the column's collation with the first of them."""
    texts = sorted(table[name].unique().drop_null().to_pylist())
    respelled = respelled_by_collation(spark, texts, collation)
    if not respelled:
        return table
    values = pa.array([respelled.get(text, text) for text in table[name].to_pylist()], pa.string())
    return table.set_column(table.column_names.index(name), name, values)
