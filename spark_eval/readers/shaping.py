"""From a source's own columns and rows to those that the job asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, did_you_mean, listing
from spark_eval.readers.conversion import conversions
from spark_eval.readers.filters import filtered, is_compared_with_number
from spark_eval.readers.names import matches
from spark_eval.readers.request import FILE, RawTable, ReadRequest
from spark_eval.readers.survey import Role, roles_of
from spark_eval.spark.columns import is_text, literal, mentioned, quoted, same_name
from spark_eval.spark.metadata import leak_check_columns


def shaped(request: ReadRequest, table: RawTable) -> DataFrame:
    needs = request.needs
    named = [*needs.names, *(needs.features or ())]
    table = _with_nested(table, [name for name in named if not matches(name, table.names)])
    origins = _origins(request, table)
    if request.source.filter:
        table = replace(table, df=_filter(request, table, origins))
    features = _features(request, table, origins)
    has_all = len(origins) == len(needs.names) and features.keys() >= set(needs.features or ())
    in_sql = {
        name: _require_single(table, name)
        for sql in needs.expressions
        for name in mentioned(sql, table.names)
    }
    in_sql |= features
    roles = _roles(request, table, origins)
    for origin, role in _roles_in_sql(table, in_sql, needs.expressions).items():
        if origin not in roles or (role, roles[origin]) == (Role.NUMBER, Role.TEXT):
            roles[origin] = role
    in_sql = {name: origin for name, origin in in_sql.items() if origin not in origins.values()}
    converted, origins = conversions(request, table, roles), origins | in_sql

    wanted: dict[str, str] = {}
    for name, origin in origins.items():
        if not any(same_name(name, other) for other in wanted):
            wanted[name] = converted.get(origin, quoted(origin))
    # When a column is missing, the others stay for the job's error to list.
    if needs.keep_others or not wanted or not has_all:
        wanted = _among_others(request, table, origins, wanted)
    for name in leak_check_columns(table.df.schema):
        if name not in table.repeated and not any(same_name(name, other) for other in wanted):
            wanted[name] = quoted(name)
    return table.df.selectExpr(*[f"{sql} AS {quoted(name)}" for name, sql in wanted.items()])


def _features(request: ReadRequest, table: RawTable, origins: dict[str, str]) -> dict[str, str]:
    """The source's name for each."""
    if request.needs.features is None:
        return {name: name for name in table.names if name not in (*origins.values(), *table.repeated)}
    found = {name: matches(name, table.names) for name in request.needs.features}
    return {name: _require_single(table, own[0]) for name, own in found.items() if len(own) == 1}


def _roles(request: ReadRequest, table: RawTable, origins: dict[str, str]) -> dict[str, Role]:
    """The text columns to convert."""
    texts, roles = _text_columns(table.df), roles_of(request.needs, table.untyped)
    return {origins[name]: role for name, role in roles if origins.get(name) in texts}


def _roles_in_sql(table: RawTable, origins: dict[str, str], expressions: Sequence[str]) -> dict[str, Role]:
    """SQL sees numbers and times where the file has only text."""
    texts = _text_columns(table.df) if table.untyped else []
    roles = {origin: Role.ANY for origin in origins.values() if origin in texts}
    for name, origin in origins.items():
        if origin in texts and any(is_compared_with_number(sql, name) for sql in expressions):
            roles[origin] = Role.NUMBER
    return roles


def _among_others(
    request: ReadRequest, table: RawTable, origins: dict[str, str], wanted: dict[str, str]
) -> dict[str, str]:
    null_value = request.options.get("nullValue")
    texts = _text_columns(table.df) if table.untyped else []
    columns: dict[str, str] = {}
    for origin in table.names:
        as_it_is = quoted(origin)
        if null_value is not None and origin in texts:
            as_it_is = f"nullif({as_it_is}, {literal(null_value)})"
        columns |= {name: sql for name, sql in wanted.items() if origins[name] == origin} or {
            origin: as_it_is
        }
    return columns


def _text_columns(df: DataFrame) -> list[str]:
    return [field.name for field in df.schema if is_text(field.dataType) and field.name != FILE]


def _with_nested(table: RawTable, names: list[str]) -> RawTable:
    """With a column for each of these names that is the path to a struct's field, such as scores.new."""
    found = []
    for name in names:
        kind: T.DataType = table.df.schema
        path = []
        for part in name.split("."):
            if not isinstance(kind, T.StructType) or len(fields := matches(part, kind.names)) != 1:
                break
            kind = kind[fields[0]].dataType
            path.append(quoted(fields[0]))
        else:
            found.append(f"{'.'.join(path)} AS {quoted(name)}")
    return replace(table, df=table.df.selectExpr("*", *found)) if found else table


def _origins(request: ReadRequest, table: RawTable) -> dict[str, str]:
    """The source's name for each wanted column that it has."""
    wanted, origins = request.needs.names, {}
    for name in wanted:
        found = matches(name, table.names)
        if len(found) > 1:
            raise SparkEvalError(
                f"{name!r} could be any of its columns {listing(found)}. Rename all but one."
            )
        if found:
            origins[name] = _require_single(table, found[0])
    if wanted and not origins:
        keys = " or ".join(map(request.options.key, ("delimiter", "headerRow", "header")))
        raise SparkEvalError(
            f"it has no column {' or '.join(map(repr, wanted[:5]))}.{did_you_mean(wanted[0], table.names)} "
            f"Its columns are {listing(table.names, 30)}."
            + (f" If that is not its header, set {keys}." if table.has_header else "")
        )
    return origins


def _require_single(table: RawTable, name: str) -> str:
    if name in table.repeated:
        raise SparkEvalError(f"it has several columns named {name!r}. Rename all but one.")
    return name


def _filter(request: ReadRequest, table: RawTable, origins: dict[str, str]) -> DataFrame:
    """The condition sees numbers and times where the file has only text, and leaves the text as it was."""
    df, condition = table.df, request.source.filter or ""
    own = {name.lower() for name in df.columns}
    spelled = {name: name for name in df.columns} | {n: o for n, o in origins.items() if n.lower() not in own}
    used = {name: _require_single(table, spelled[name]) for name in mentioned(condition, spelled)}
    roles = _roles_in_sql(table, used, [condition])
    times = {origins.get(name) for name in request.needs.times}
    roles |= {origin: Role.TIME for origin, role in roles.items() if origin in times and role is Role.ANY}
    roles |= {origins[name]: Role.CLASS for name in request.needs.classes if origins.get(name) in roles}
    if not roles and all(name == origin for name, origin in used.items()):
        return filtered(request, df)
    converted = conversions(request, table, roles)
    kept = {name: f"__spark_eval_{index}" for index, name in enumerate(df.columns)}
    view = df.selectExpr(
        *[f"{converted.get(origin, quoted(origin))} AS {quoted(name)}" for name, origin in spelled.items()],
        *[f"{quoted(name)} AS {copy}" for name, copy in kept.items()],
    )
    # As a class, TRUE is 1.
    flags = [
        name for name, kind in view.dtypes if kind == "boolean" and is_compared_with_number(condition, name)
    ]
    view = view.selectExpr(
        *[f"INT({quoted(n)}) AS {quoted(n)}" if n in flags else quoted(n) for n in view.columns]
    )
    return filtered(request, view).selectExpr(*[f"{copy} AS {quoted(name)}" for name, copy in kept.items()])
