"""Reads a job's tables (its input, and perhaps `truth` and `history`), with just the columns that
it needs.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import warn
from spark_eval.cli.config.sections import EvaluateJob, InputSection, MonitorJob
from spark_eval.cli.session import Session
from spark_eval.evaluation.result import Evaluation
from spark_eval.metrics.custom import Metric
from spark_eval.readers.header import matching_names
from spark_eval.readers.read_table import read_table, require_working_filter
from spark_eval.readers.request import Needs, redact
from spark_eval.spark.columns import column, column_names, find_field, has_column, is_text
from spark_eval.spark.progress import stage
from spark_eval.spec.slices import Slice
from spark_eval.spec.spec import Spec
from spark_eval.statistics.manifest import cost_cells
from spark_eval.store.splits.folder import refuse_unfinished
from spark_eval.tasks.task import task_named

Tables = dict[str, DataFrame]
"""By the keyword that takes each: `df`, `truth` and `history`."""
_DF, _TRUTH, _HISTORY = "df", "truth", "history"
_NAMING_COLUMNS = (
    *("task", "label", "predictions", "scores", "quantiles", "model_column", "dataset_column"),
    *("key", "cluster", "time", "query", "item", "series", "cutoff"),
)


def read_input(
    session: Session, section: InputSection, needs: Needs, name: str = "input", optional: Collection[str] = ()
) -> DataFrame:
    """Of the needed columns, the `optional` ones are read only if the source has them."""
    source, spark = section.source, session.spark
    stage(f"Reading {source.describe()}")
    check_split = partial(refuse_unfinished, spark, str(source.path), session.shares_our_disk)
    is_unsure = source.path is not None and source.format in (None, "parquet") and check_split()
    if optional:
        columns = raw_schema(session, section, name).names
        absent = {
            n
            for n in optional
            if not (matching_names(n, columns) or matching_names(n.partition(".")[0], columns))
        }
        needs = without(needs, absent)
    rows = read_table(spark, source, needs, name)
    # The check is repeated only now, since the reader has a better error for a bad path. It is only a
    # warning, since a user may have access to just one part of a split.
    if is_unsure and (obstacle := check_split()):
        warn(f"It is not known whether the {name} is the output of an unfinished split job. {obstacle}")
    if source.filter:
        session.after_failure.append(partial(require_working_filter, rows, source, name))
    return rows


def raw_schema(session: Session, section: InputSection, name: str = "input") -> T.StructType:
    """The source's columns, before any text is converted."""
    return read_table(session.spark, replace(section.source, filter=None), Needs(), name).schema


def with_input(result: Evaluation, source: InputSection, truth: InputSection | None = None) -> Evaluation:
    """The evaluation, with a record of where its rows came from."""
    return replace(result, settings=replace(result.settings, input=describe_input(source, truth)))


def describe_input(source: InputSection, truth: InputSection | None) -> str:
    sections = list(filter(None, [source, truth]))
    parts = [
        section.source.describe() + (f" where {section.filter}" if section.filter else "")
        for section in sections
    ]
    return redact(", with labels from ".join(parts), [section.source for section in sections])


def without(needs: Needs, names: Collection[str]) -> Needs:
    def kept(role: Sequence[str]) -> list[str]:
        return [name for name in role if name not in names]

    return replace(
        needs,
        numbers=kept(needs.numbers),
        classes=kept(needs.classes),
        lists=kept(needs.lists),
        times=kept(needs.times),
        texts=kept(needs.texts),
    )


def sections_of(job: EvaluateJob | MonitorJob) -> dict[str, InputSection]:
    sections = {_DF: job.input, _TRUTH: job.truth, _HISTORY: job.history}
    return {name: section for name, section in sections.items() if section is not None}


def spec_of(session: Session, job: EvaluateJob | MonitorJob, keywords: Mapping[str, Any]) -> Spec:
    """A `Spec` of the keywords that name columns, with any that the task finds by their usual names."""
    spec = Spec.from_arguments({name: keywords[name] for name in _NAMING_COLUMNS if name in keywords})
    task = task_named(spec.task)
    if task.has_usual_columns and job.input is not None:
        return task.with_usual_columns(replace(spec, truth=job.truth), raw_schema(session, job.input).names)
    return spec


def needs_of_measures(keywords: Mapping[str, Any]) -> Needs:
    """The columns of the weights, costs and slices."""
    slices = [part for slicing in keywords.get("slices", ()) for part in slicing]
    parts = [Slice(part) if isinstance(part, str) else part for part in slices]
    costs = [cost for _, _, cost in cost_cells(keywords.get("costs") or {}) if isinstance(cost, str)]
    weights = [metric.weight for metric in keywords["metrics"] if isinstance(metric, Metric)]
    return Needs(
        numbers=column_names(
            keywords.get("weight"), weights, costs, [part.column for part in parts if part.bins]
        ),
        times=[part.column for part in parts if part.every],
        texts=[part.column for part in parts if not (part.bins or part.every or part.sql)],
        expressions=[part.sql for part in parts if part.sql],
    )


def needs_of_evaluation(spec: Spec, keywords: Mapping[str, Any]) -> Needs:
    roles = task_named(spec.task).column_roles(spec)
    return needs_of_measures(keywords) + Needs(
        numbers=column_names(roles.numbers),
        classes=column_names(roles.classes),
        lists=column_names(roles.lists),
        times=column_names(spec.time, roles.times),
        texts=column_names(spec.model_column, spec.dataset_column, roles.ids, spec.cluster),
        classes_may_be_lists=True,
    )


def read_tables(session: Session, job: EvaluateJob | MonitorJob, spec: Spec, columns: Needs) -> Tables:
    roles, sections = task_named(spec.task).column_roles(spec), sections_of(job)
    ids, optional = column_names(roles.ids), set(column_names(roles.optional))
    if _TRUTH not in sections:
        tables = {_DF: read_input(session, sections[_DF], columns, optional=optional)}
    else:
        # Slices, weights and times may be in either table.
        of_models = set(
            column_names(spec.predictions, spec.scores, spec.quantiles, spec.model_column, roles.usual)
        )
        labels = set(spec.label_columns)
        either = set(columns.names) - {*labels, *of_models, *ids}
        of_input = without(columns, labels - of_models)
        df = read_input(session, sections[_DF], of_input, optional=either | optional)
        elsewhere = of_models - labels | (set() if roles.reads_both else either.intersection(df.columns))
        of_truth = without(columns, elsewhere)
        if roles.may_read_all_of_truth:
            of_truth = replace(of_truth, features=None)
        tables = {
            _DF: df,
            _TRUTH: read_input(session, sections[_TRUTH], of_truth, _TRUTH, (either | optional) - elsewhere),
        }
    if _HISTORY in sections:
        of_history = replace(
            without(columns, set(columns.names) - {*ids, spec.label}), expressions=(), features=()
        )
        tables[_HISTORY] = read_input(session, sections[_HISTORY], of_history, _HISTORY)
    for name in ids:
        tables = _with_key_as_text(tables, name)
    return _with_items_as_text(session, sections, tables, column_names(roles.items), spec.item)


def _with_key_as_text(tables: Tables, key: str) -> Tables:
    """If a key is text in one table, as in a CSV file, cast it to text in the others so that they join."""
    fields = {
        name: find_field(df.schema, key, "key") for name, df in tables.items() if has_column(df.schema, key)
    }
    if not any(is_text(field.dataType) for field in fields.values()):
        return tables
    return tables | {
        name: tables[name].withColumn(field.name, column(field.name).cast("string"))
        for name, field in fields.items()
        if isinstance(field.dataType, T.IntegralType | T.DateType)
    }


def _with_items_as_text(
    session: Session,
    sections: Mapping[str, InputSection],
    tables: Tables,
    names: Sequence[str],
    item: str | None,
) -> Tables:
    """The reader turns ids into numbers if all of a text file's are.

    Undo that if another table's are text.
    """
    fields = [(name, field) for name, df in tables.items() for field in df.schema if field.name in names]
    # Beside the items' own column, only lists hold ids. Plain numbers are grades and scores.
    fields = [
        (name, field)
        for name, field in fields
        if field.name == item or _id_type(field.dataType) != field.dataType
    ]
    if not any(is_text(_id_type(field.dataType)) for _, field in fields):
        return tables
    tables = dict(tables)
    for name, field in fields:
        if isinstance(_id_type(field.dataType), T.IntegralType):
            raw = raw_schema(session, sections[name])
            if any(
                raw_field.name.lower() == field.name.lower() and is_text(raw_field.dataType)
                for raw_field in raw
            ):
                as_text = field.dataType.simpleString().replace("bigint", "string")
                tables[name] = tables[name].withColumn(field.name, column(field.name).cast(as_text))
    return tables


def _id_type(kind: T.DataType) -> T.DataType:
    """The type of the ids in a column of ids, or of lists of them.

    In (id, number) pairs, a text field is the id.
    """
    if isinstance(kind, T.StructType):
        kinds = [field.dataType for field in kind]
        return next(filter(is_text, kinds), kinds[0])
    inner = getattr(kind, "elementType", None) or getattr(kind, "keyType", None)
    return kind if inner is None else _id_type(inner)
