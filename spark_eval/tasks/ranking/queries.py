"""Turns the user's tables into one with a row per query, in which every model has a list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.source import Priority, RowCheck, describe_row_sql
from spark_eval.spark.columns import (
    ADDED,
    column,
    find_field,
    has_column,
    is_number,
    literal,
    mentioned,
    name_list,
    quoted,
    same_name,
    wrong_type,
)
from spark_eval.spark.hashing import value_hash
from spark_eval.spark.text_columns import plain_text
from spark_eval.spec.models import models_in, named_columns, no_model
from spark_eval.spec.spec import Spec
from spark_eval.tasks.ranking.entries import (
    ITEM,
    VALUE,
    ItemColumn,
    entries_of,
    is_list,
    require_alike_items,
    require_item_type,
)
from spark_eval.tasks.ranking.gathering import PERIODS, Side, join_by_query, truth_has_no_periods
from spark_eval.tasks.ranking.relevance import RANGE_PREFIX, ranges_of_unused
from spark_eval.tasks.task import Units, task_frame

USUAL_COLUMNS = ("recommendations", "prediction")
"""What Spark ML's ALS calls its lists, and its scores."""
IS_LISTED, IS_UNSLICED, PERIODS_OF_QUERY = (
    f"{ADDED}{name}" for name in ("is_listed", "is_unsliced", "periods")
)
MATCHING, BY_QUERY = "truth", "matched by query"  # among the settings
_LABEL, _REPEATS = f"{ADDED}label", f"{ADDED}repeats"


@dataclass(frozen=True)
class QueryTables:
    """The user's tables, and the columns that the keywords name."""

    df: DataFrame
    truth: DataFrame | None
    spec: Spec
    models: Mapping[str, T.StructField]
    label: T.StructField | None  # None if each row of `truth` is a relevant item
    item: str | None

    @property
    def labelled(self) -> DataFrame:
        return self.df if self.truth is None else self.truth

    @property
    def has_row_per_item(self) -> bool:
        return not all(is_list(model) or model.dataType == T.NullType() for model in self.models.values())

    @property
    def has_label_per_item(self) -> bool:
        return self.has_row_per_item if self.truth is None else self.label is None or not is_list(self.label)

    def item_in(self, table: DataFrame) -> T.StructField:
        where = "" if table is self.df else ", in truth"
        if self.item is None:
            raise SparkEvalError(f"There is a row per item{where}, so name the items' column with item=.")
        item_field = find_field(table.schema, self.item, f"item{where}")
        require_item_type(item_field.dataType, item_field, f"item{where}")
        return item_field


def by_query(df: DataFrame, spec: Spec) -> Units:
    tables = _tables(df, spec)
    _require_alike_items(tables)
    spec = tables.spec
    if not (tables.has_row_per_item or tables.truth is not None or spec.model_column is not None):
        return Units(df, spec)
    if not spec.keys:
        raise SparkEvalError(
            "Name the column that says whose list it is, such as the user, with query=. It gathers the rows "
            "of a query, and finds the queries that a model left out."
        )
    return _gathered(tables)


def _tables(df: DataFrame, spec: Spec) -> QueryTables:
    """Find the columns that the keywords name, and refuse those of the wrong shape."""
    query = name_list(spec.query, "query")
    if query and spec.keys and query != spec.keys:
        raise SparkEvalError("In a ranking, query= is what identifies a unit. Leave key out.")
    spec = _with_models(df, replace(spec, key=query or spec.key))
    named = {**named_columns(spec.predictions, "predictions"), **named_columns(spec.scores, "scores")}
    models = {name: find_field(df.schema, given, f"model {name!r}") for name, given in named.items()}
    truth = None if spec.truth is None else task_frame(spec.truth, spec, "truth")
    label, item = None, spec.item
    if truth is None:
        label = find_field(df.schema, spec.label, "label")
    elif spec.label != Spec.label or has_column(truth.schema, spec.label):
        label = find_field(truth.schema, spec.label, "label, in truth")
    lists = [
        entries_of(model, "", f"model {name!r}", item) for name, model in models.items() if is_list(model)
    ]
    if item is None and truth is not None:  # ALS names the field as the column that it was fitted on.
        item = next(
            (entries.item.name for entries in lists if has_column(truth.schema, entries.item.name)), None
        )
    if label is not None and item is not None and same_name(label.name, item) and not is_list(label):
        if truth is None:
            raise SparkEvalError(f"label names the items' column, {item!r}. Give that of their relevance.")
        label = None  # Ids are no grades.
    for name in named_columns(spec.scores, "scores"):
        if is_list(models[name]) and entries_of(models[name], "", f"model {name!r}", item).value is None:
            fix = (
                "A list of items that is in order already, such as FAISS's ids, goes in predictions=. Pair a "
                "list of scores with its items by F.arrays_zip."
            )
            raise wrong_type(
                models[name], f"scores of model {name!r}", "a list of (item, score) pairs, or a map", fix
            )
    tables = QueryTables(df, truth, spec, models, label, item)
    for name, field in models.items() if tables.has_row_per_item else ():
        if name in named_columns(spec.predictions, "predictions"):
            fix = "For a row per item, give scores=. For ranks, pass lower_is_better=True too."
            raise wrong_type(field, f"predictions of model {name!r}", "a list of items", fix)
        if not (is_number(field.dataType) or field.dataType == T.NullType()):
            fix = "Give every model as lists, or every model as a score in each item's row."
            raise wrong_type(field, f"scores of model {name!r}", "a number", fix)
    return tables


def _with_models(df: DataFrame, spec: Spec) -> Spec:
    predictions, scores = named_columns(spec.predictions, "predictions"), named_columns(spec.scores, "scores")
    if predictions.keys() & scores.keys() or (
        isinstance(spec.predictions, str) and isinstance(spec.scores, str)
    ):
        raise SparkEvalError("A model has either ranked lists in predictions=, or scores=. Leave one out.")
    if spec.model_column is not None and len(predictions) + len(scores) > 1:
        raise SparkEvalError("With model_column, give one column, in predictions= or in scores=.")
    if predictions or scores:
        return spec
    for name in USUAL_COLUMNS:
        if has_column(df.schema, name):
            are_lists = is_list(find_field(df.schema, name, "predictions"))
            return replace(spec, predictions=name) if are_lists else replace(spec, scores=name)
    raise no_model(df.schema)


def _require_alike_items(tables: QueryTables) -> None:
    def items_of(table: DataFrame, field: T.StructField | None, role: str, has_row_each: bool) -> ItemColumn:
        if has_row_each or field is None:
            item, where = tables.item_in(table), "the predictions" if table is tables.df else "truth"
            return ItemColumn(table, where, item.dataType, quoted(item.name))
        entries = entries_of(field, quoted(field.name), role, tables.item)
        return ItemColumn(table, f"column {field.name!r}", entries.item.dataType, f"get({entries.items}, 0)")

    theirs = items_of(tables.labelled, tables.label, "label", tables.has_label_per_item)
    for name, field in tables.models.items():
        ours = items_of(tables.df, field, f"model {name!r}", tables.has_row_per_item)
        # The names of a struct's fields have no type, and take that of the other ids.
        if not any(isinstance(given.dataType, T.StructType) for given in filter(None, [field, tables.label])):
            require_alike_items(ours, theirs)


def _gathered(tables: QueryTables) -> Units:
    """Group the rows by query, and join `truth`."""
    spec, is_long = tables.spec, tables.spec.model_column is not None
    periods = spec.dataset_column if spec.is_by_period else None
    long_models = {} if spec.model_column is None else models_in(tables.df, spec.model_column, periods)
    label = tables.item_in(tables.labelled).name if tables.label is None else tables.label.name
    # ALS calls its scores as the truth calls its grades.
    columns = {
        name: f"{field.name} (predicted)" if same_name(field.name, label) else field.name
        for name, field in tables.models.items()
    }
    ours, theirs = _sides(tables, list(long_models), [label, *columns.values()])
    rows, carried = join_by_query(ours, theirs, spec)

    is_listed, repeats = f"{ours.prefix}rows IS NOT NULL", [f"{ours.prefix}{_REPEATS}"]
    hidden = {PERIODS_OF_QUERY: PERIODS} if truth_has_no_periods(theirs, spec) else {}
    if theirs is not None:
        hidden[IS_LISTED] = is_listed
        hidden |= {
            name: f"{theirs.prefix}{name}" for name in theirs.aggregates if name.startswith(RANGE_PREFIX)
        }
        repeats.append(f"{theirs.prefix}{_REPEATS}")
        if mentioned(spec.sql_of_slices, carried.only_ours):
            hidden[IS_UNSLICED] = f"NOT ({is_listed})"
    hidden |= {f"{_REPEATS}_{index}": f"coalesce({sql}, false)" for index, sql in enumerate(repeats)}
    selected = [*carried.columns, F.col(f"{(theirs or ours).prefix}{_LABEL}").alias(label)]
    selected += [F.expr(sql).alias(name) for name, sql in hidden.items()]
    if is_long:
        rows = _row_per_model(rows, long_models, ours.prefix, carried.dataset)
        selected += [column(f"{ADDED}model").alias(str(spec.model_column))]
        selected += [column(f"{ADDED}list").alias(name) for name in columns.values()]
    else:
        lists = {name: f"{ours.prefix}list_{index}" for index, name in enumerate(columns.values())}
        selected += [F.col(sql).alias(name) for name, sql in lists.items()]
    of_units = replace(
        spec,
        label=label,
        truth=None,
        predictions={name: columns[name] for name in named_columns(spec.predictions, "predictions")} or None,
        scores={name: columns[name] for name in named_columns(spec.scores, "scores")} or None,
    )
    return Units(
        rows.select(*selected),
        of_units,
        has_unique_keys=True,
        varying=carried.varying,
        checks=_checks(tables),
        settings=_matching(theirs, spec),
    )


def _matching(truth: Side | None, spec: Spec) -> dict[str, str]:
    if truth is None or not spec.is_by_period:
        return {}
    return {MATCHING: BY_QUERY if truth_has_no_periods(truth, spec) else f"{BY_QUERY} and period"}


def _sides(tables: QueryTables, long_models: Sequence[str], taken: Sequence[str]) -> tuple[Side, Side | None]:
    """The aggregates that gather each table's lists. `taken` are the names that those lists will have."""
    spec, df = tables.spec, tables.df
    fields, model_conditions = list(tables.models.values()), ["true"] * len(tables.models)
    if spec.model_column is not None:
        given = find_field(df.schema, spec.model_column, "model_column")
        model_conditions = [
            f"{plain_text(given, quoted(given.name))} = {literal(name)}" for name in long_models
        ]
        fields *= len(long_models)
    lists = {}
    for index, (field, is_of_model) in enumerate(zip(fields, model_conditions, strict=True)):
        value = quoted(field.name)
        if tables.has_row_per_item:
            pair = _pair(tables.item_in(df), value)
            lists[f"list_{index}"] = f"collect_list(IF({is_of_model} AND {value} IS NOT NULL, {pair}, NULL))"
        else:
            lists[f"list_{index}"] = f"first(IF({is_of_model}, {value}, NULL), true)"
    several = (
        []
        if tables.has_row_per_item
        else [f"count_if({is_of_model}) > 1" for is_of_model in model_conditions]
    )
    used = [*taken, *(field.name for field in fields), *filter(None, [tables.item, spec.model_column])]
    if tables.truth is not None:
        several_labels = "false" if tables.has_label_per_item else "count(1) > 1"
        of_truth = {_LABEL: _label(tables), _REPEATS: several_labels}
        if tables.label is None and spec.label == Spec.label:
            of_truth |= ranges_of_unused(tables.truth, spec, used)
        ours = Side(df, "ours_", lists | {_REPEATS: " OR ".join(several) or "false"}, used)
        return ours, Side(tables.truth, "theirs_", of_truth, used)
    if tables.label is not None and not tables.has_label_per_item:
        hashed = value_hash([(quoted(tables.label.name), tables.label.dataType)], 0)
        several.append(f"min({hashed}) != max({hashed})")
    return Side(
        df, "ours_", lists | {_LABEL: _label(tables), _REPEATS: " OR ".join(several) or "false"}, used
    ), None


def _pair(item: T.StructField, value: str) -> str:
    return f"named_struct('{ITEM}', {_plain_item(item)}, '{VALUE}', CAST({value} AS DOUBLE))"


def _plain_item(item: T.StructField) -> str:
    return quoted(item.name) if is_number(item.dataType) else plain_text(item, quoted(item.name))


def _label(tables: QueryTables) -> str:
    """The aggregate for a query's relevant items. Duplicate rows count once. Null means that no row has a
    label.
    """
    label = tables.label
    if label is None:
        item = _plain_item(tables.item_in(tables.labelled))
        with_null = f"IF(count({item}) < count(1), array(NULL), array())"
        return f"concat(sort_array(collect_set({item})), {with_null})"
    grade = quoted(label.name)
    if not tables.has_label_per_item:
        return f"first({grade}, true)"
    if not (is_number(label.dataType) or isinstance(label.dataType, T.BooleanType | T.NullType)):
        raise wrong_type(label, "label", "a number, which is above 0 for a relevant item")
    pair = _pair(tables.item_in(tables.labelled), grade)
    if tables.truth is None and tables.spec.model_column is None:  # Most are 0, and the lists show repeats.
        pair = f"IF(CAST({grade} AS DOUBLE) = 0, NULL, {pair})"
    return f"IF(count({grade}) = 0, NULL, collect_set({pair}))"


def _row_per_model(
    rows: DataFrame, models: Mapping[str, Sequence[int]], prefix: str, dataset: str | None
) -> DataFrame:
    """For long input: a row per query and model. For periods, a model gets only the periods that it is in."""
    entries = []
    for index, (name, periods) in enumerate(models.items()):
        is_there = f"coalesce({dataset} IN ({', '.join(map(literal, periods))}), true)" if periods else "true"
        fields = {"model": literal(name), "list": f"{prefix}list_{index}", "is_there": is_there}
        entries.append(f"struct({', '.join(f'{sql} AS {ADDED}{key}' for key, sql in fields.items())})")
    return rows.selectExpr("*", f"inline(array({', '.join(entries)}))").where(f"{ADDED}is_there")


def _checks(tables: QueryTables) -> list[RowCheck]:
    spec = tables.spec
    query = describe_row_sql({name: quoted(name) for name in spec.keys})
    checks = [
        RowCheck(f"{quoted(name)} IS NULL", f"Column {name!r} (query) is null", "Filter those rows out.")
        for name in spec.keys
    ]
    fix = "A table of lists has one row for each query. Remove the others, or add a column to query=."
    problem = "several rows" if spec.model_column is None else "several rows for a model, or two labels,"
    checks.append(RowCheck(f"{_REPEATS}_0", f"The table has {problem}", fix, example=query))
    if tables.truth is not None:
        checks.append(RowCheck(f"{_REPEATS}_1", "truth has several rows", fix, example=query))
    checks = [replace(check, priority=Priority.STRUCTURE) for check in checks]
    if tables.truth is not None and spec.unmatched == "intersect":
        checks.append(RowCheck(f"NOT {IS_LISTED}", "", "", Priority.DROP, "unmatched: no prediction"))
    elif tables.truth is not None and not has_column(
        tables.truth.schema, spec.dataset_column or spec.keys[0]
    ):
        fix = 'Put that column in truth too, or pass unmatched="intersect" to leave those queries out.'
        subject = f"Column {spec.dataset_column!r} (dataset_column) is unknown for want of a prediction"
        checks.append(RowCheck(f"NOT {IS_LISTED}", subject, fix, example=query))
    return checks
