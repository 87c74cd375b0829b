"""From a source's own columns and rows to those that the job asked for, with the user's filter applied."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, did_you_mean, listing
from spark_eval.readers.conversion import conversions
from spark_eval.readers.header import matching_names
from spark_eval.readers.nested_text import separated_as_list
from spark_eval.readers.request import FILE, RawTable, ReadRequest, roles_of
from spark_eval.readers.survey import Role
from spark_eval.readers.value_formats import trimmed
from spark_eval.spark.columns import as_token, is_text, literal, mentioned, quoted, same_name, tokens_of
from spark_eval.spark.exceptions import SPARK_ERRORS, root_cause
from spark_eval.spark.metadata import indexed_numbers, leak_check_columns

_COMPARISON = re.compile(r"[<>=!]+|between|in|not|[-+*/%(]")


def with_needed_columns(request: ReadRequest, table: RawTable) -> DataFrame:
    """Select the columns that the job needs, under the names that it uses and with their types."""
    needs = request.needs
    named = [*needs.names, *(needs.features or ())]
    table = _with_nested(table, [name for name in named if not matching_names(name, table.names)])
    sources = _source_names(request, table)
    if request.source.filter:
        table = replace(table, df=_apply_filter(request, table, sources))
    table = _with_separated_lists(request, table, sources)
    features = _features(request, table, sources)
    has_all = len(sources) == len(needs.names) and features.keys() >= set(needs.features or ())
    in_sql = {
        name: _require_single(table, name)
        for sql in needs.expressions
        for name in mentioned(sql, table.names)
    }
    in_sql |= features
    roles = _roles(request, table, sources)
    for source_name, role in _roles_in_sql(table, in_sql, needs.expressions).items():
        if source_name not in roles or (role, roles[source_name]) == (Role.NUMBER, Role.TEXT):
            roles[source_name] = role
    in_sql = {
        name: source_name for name, source_name in in_sql.items() if source_name not in sources.values()
    }
    converted, sources = conversions(request, table, roles), sources | in_sql

    wanted: dict[str, str] = {}
    for name, source_name in sources.items():
        if not any(same_name(name, other) for other in wanted):
            wanted[name] = converted.get(source_name, quoted(source_name))
    # When a column is missing, the others stay for the job's error to list.
    if needs.keep_others or not wanted or not has_all:
        wanted = _with_other_columns(request, table, sources, wanted)
    # An indexed column may show that a model predicts indices.
    for name in [*leak_check_columns(table.df.schema), *indexed_numbers(table.df.schema)]:
        if name not in table.repeated and not any(same_name(name, other) for other in wanted):
            wanted[name] = quoted(name)
    return table.df.selectExpr(*[f"{sql} AS {quoted(name)}" for name, sql in wanted.items()])


def _with_separated_lists(request: ReadRequest, table: RawTable, sources: dict[str, str]) -> RawTable:
    """Rewrite cells of items between the option `list_separator` as lists."""
    separator, texts = request.options.list_separator, _text_columns(table.df)
    names = {sources[name]: name for name in request.needs.lists if sources.get(name) in texts}
    if separator is None or not names:
        return table
    null_value, columns = request.options.get("nullValue"), {name: quoted(name) for name in table.df.columns}
    for name, asked in names.items():
        text = trimmed(quoted(name), None)
        if asked in request.needs.late_labels and not table.df.where(f"{text} IS NULL").isEmpty():
            raise SparkEvalError(
                f"column {name!r} has an empty cell, which could be an empty list or a label that is still "
                "to come. Write [] for the first, and NA for the second."
            )
        columns[name] = separated_as_list(text, separator)
        if null_value is not None:
            columns[name] = f"IF({text} = {literal(null_value.strip())}, NULL, {columns[name]})"
    df = table.df.selectExpr(*(f"{sql} AS {quoted(name)}" for name, sql in columns.items()))
    return replace(table, df=df, surveyed={})


def _features(request: ReadRequest, table: RawTable, sources: dict[str, str]) -> dict[str, str]:
    """The source's column name for each feature."""
    if request.needs.features is None:
        return {name: name for name in table.names if name not in (*sources.values(), *table.repeated)}
    matches = {name: matching_names(name, table.names) for name in request.needs.features}
    return {
        name: _require_single(table, spellings[0])
        for name, spellings in matches.items()
        if len(spellings) == 1
    }


def _roles(request: ReadRequest, table: RawTable, sources: dict[str, str]) -> dict[str, Role]:
    """The text columns to convert, each with its role."""
    texts, roles = _text_columns(table.df), roles_of(request.needs, table.untyped)
    return {sources[name]: role for name, role in roles if sources.get(name) in texts}


def _roles_in_sql(table: RawTable, sources: dict[str, str], expressions: Sequence[str]) -> dict[str, Role]:
    """The roles of the columns that the user's SQL mentions, so that it sees numbers and times and
    not text.
    """
    texts = _text_columns(table.df) if table.untyped else []
    roles = {source_name: Role.ANY for source_name in sources.values() if source_name in texts}
    for name, source_name in sources.items():
        if source_name in texts and any(is_compared_with_number(sql, name) for sql in expressions):
            roles[source_name] = Role.NUMBER
    return roles


def _with_other_columns(
    request: ReadRequest, table: RawTable, sources: dict[str, str], wanted: dict[str, str]
) -> dict[str, str]:
    null_value = request.options.get("nullValue")
    texts = _text_columns(table.df) if table.untyped else []
    columns: dict[str, str] = {}
    for source_name in table.names:
        as_it_is = quoted(source_name)
        if null_value is not None and source_name in texts:
            as_it_is = f"nullif({as_it_is}, {literal(null_value)})"
        columns |= {name: sql for name, sql in wanted.items() if sources[name] == source_name} or {
            source_name: as_it_is
        }
    return columns


def _text_columns(df: DataFrame) -> list[str]:
    return [field.name for field in df.schema if is_text(field.dataType) and field.name != FILE]


def _with_nested(table: RawTable, names: list[str]) -> RawTable:
    """With a column for each of these names that is the path to a struct's field, such as scores.new."""
    nested = []
    for name in names:
        kind: T.DataType = table.df.schema
        path = []
        for part in name.split("."):
            if not isinstance(kind, T.StructType) or len(fields := matching_names(part, kind.names)) != 1:
                break
            kind = kind[fields[0]].dataType
            path.append(quoted(fields[0]))
        else:
            nested.append(f"{'.'.join(path)} AS {quoted(name)}")
    return replace(table, df=table.df.selectExpr("*", *nested)) if nested else table


def _source_names(request: ReadRequest, table: RawTable) -> dict[str, str]:
    """The source's name for each needed column that it has."""
    wanted, sources = request.needs.names, {}
    for name in wanted:
        matches = matching_names(name, table.names)
        if len(matches) > 1:
            raise SparkEvalError(
                f"{name!r} could be any of its columns {listing(matches)}. Rename all but one."
            )
        if matches:
            sources[name] = _require_single(table, matches[0])
    if wanted and not sources:
        keys = " or ".join(map(request.options.key, ("delimiter", "headerRow", "header")))
        raise SparkEvalError(
            f"it has no column {' or '.join(map(repr, wanted[:5]))}.{did_you_mean(wanted[0], table.names)} "
            f"Its columns are {listing(table.names, 30)}."
            + (f" If that is not its header, set {keys}." if table.has_header else "")
        )
    return sources


def _require_single(table: RawTable, name: str) -> str:
    if name in table.repeated:
        raise SparkEvalError(f"it has several columns named {name!r}. Rename all but one.")
    return name


def _apply_filter(request: ReadRequest, table: RawTable, sources: dict[str, str]) -> DataFrame:
    """The condition sees numbers and times where the file has only text, but the rows keep their text."""
    df, condition = table.df, request.source.filter or ""
    column_names = {name.lower() for name in df.columns}
    spelled = {name: name for name in df.columns} | {
        n: o for n, o in sources.items() if n.lower() not in column_names
    }
    used = {name: _require_single(table, spelled[name]) for name in mentioned(condition, spelled)}
    roles = _roles_in_sql(table, used, [condition])
    times = {sources.get(name) for name in request.needs.times}
    roles |= {
        source_name: Role.TIME
        for source_name, role in roles.items()
        if source_name in times and role is Role.ANY
    }
    roles |= {sources[name]: Role.CLASS for name in request.needs.classes if sources.get(name) in roles}
    if not roles and all(name == source_name for name, source_name in used.items()):
        return _with_condition(request, df)
    converted = conversions(request, table, roles)
    kept = {name: f"__spark_eval_{index}" for index, name in enumerate(df.columns)}
    view = df.selectExpr(
        *[
            f"{converted.get(source_name, quoted(source_name))} AS {quoted(name)}"
            for name, source_name in spelled.items()
        ],
        *[f"{quoted(name)} AS {copy}" for name, copy in kept.items()],
    )
    # As a class, TRUE is 1.
    flags = [
        name for name, kind in view.dtypes if kind == "boolean" and is_compared_with_number(condition, name)
    ]
    view = view.selectExpr(
        *[f"INT({quoted(n)}) AS {quoted(n)}" if n in flags else quoted(n) for n in view.columns]
    )
    return _with_condition(request, view).selectExpr(
        *[f"{copy} AS {quoted(name)}" for name, copy in kept.items()]
    )


def is_compared_with_number(condition: str, name: str) -> bool:
    """Whether the condition reads like `name > 5` or `5 < name`."""
    tokens = tokens_of(condition)
    for sequence in (tokens, tokens[::-1]):
        for index, token in enumerate(sequence):
            rest = sequence[index + 1 :] if token == as_token(name) else []
            operand = next((other for other in rest if not _COMPARISON.fullmatch(other)), "")
            if re.match(r"\.?\d", operand):
                return True
    return False


def _with_condition(request: ReadRequest, df: DataFrame) -> DataFrame:
    try:
        df = df.where(request.source.filter or "true")
        _ = df.select("*").schema  # Connect looks at the condition only when asked for a new schema.
    except SPARK_ERRORS as error:
        reason = re.sub(r", `__spark_eval\w*`|`__spark_eval\w*`(?:, )?", "", root_cause(error))
        raise SparkEvalError(
            f"{request.section}.filter {request.source.filter!r} is not a valid SQL condition on it: {reason}"
        ) from None
    return df


def folder_filter(request: ReadRequest, df: DataFrame, names_in_files: Iterable[str]) -> DataFrame:
    """Apply the filter now if it concerns only partition folders, so that the others are never opened."""
    condition = request.source.filter or ""
    others = [*names_in_files, *request.needs.names]
    about_folders = {name.lower() for name in mentioned(condition, df.columns)}
    about_others = {name.lower() for name in mentioned(condition, others)} - about_folders
    is_random = re.search(r"(?i)\b(?:rand\w*|uuid|uniform)\s*\(", condition)
    return _with_condition(request, df) if about_folders and not about_others and not is_random else df
