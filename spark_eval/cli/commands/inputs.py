"""Reading a job's input."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from spark_eval.cli.config.sections import InputSection
from spark_eval.cli.session import Session
from spark_eval.core.progress import stage
from spark_eval.readers import Needs, read_table
from spark_eval.readers.names import matches
from spark_eval.store.split_folder import refuse_unfinished


def read_input(
    session: Session, section: InputSection, needs: Needs, name: str = "input", optional: Collection[str] = ()
) -> DataFrame:
    """Of the needed columns, the `optional` ones are read only if the source has them."""
    source, spark = section.source, session.spark
    stage(f"Reading {source.describe()}")
    if source.path is not None and source.format in (None, "parquet"):
        refuse_unfinished(spark, source.path, session.shares_our_disk)
    if optional:
        columns = read_table(spark, replace(source, filter=None), Needs(), name).columns
        absent = {n for n in optional if not (matches(n, columns) or matches(n.partition(".")[0], columns))}
        needs = without(needs, absent)
    return read_table(spark, source, needs, name)


def without(needs: Needs, names: Collection[str]) -> Needs:
    def kept(role: Sequence[str]) -> list[str]:
        return [name for name in role if name not in names]

    return Needs(
        kept(needs.numbers), kept(needs.classes), kept(needs.times), kept(needs.texts), needs.keep_others
    )


def column_names(*keys: str | Sequence[str] | Mapping[str, str] | None) -> list[str]:
    """The columns that these config keys name, each as one, a list, or a mapping's values."""
    listed = (
        [key] if isinstance(key, str) else key.values() if isinstance(key, Mapping) else key
        for key in keys
        if key
    )
    return [name for names in listed for name in names]
