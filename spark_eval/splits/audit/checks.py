"""Looks for leaks and skews in a split, wherever it was made."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.arguments import natural_order, whole_number
from spark_eval.base.errors import SparkEvalError, counted, empty_table, listing, unknown
from spark_eval.base.stages import stage_of, stage_order
from spark_eval.base.values import as_text
from spark_eval.columns.classes import class_name_sql, shown_classes, warn_of_look_alikes
from spark_eval.spark.columns import Names, literal, name_list, quoted
from spark_eval.spark.frames import collect_arrow, spark_frame
from spark_eval.spark.hashing import any_null
from spark_eval.spark.metadata import GAP
from spark_eval.spark.progress import with_progress
from spark_eval.splits.audit.skews import class_shares, follows_order, missing_classes
from spark_eval.splits.audit.split_audit import AUDIT, FAILED, PASSED, WARNING, Finding, SplitAudit, finding
from spark_eval.splits.leak_guards import require_stable_columns
from spark_eval.splits.lookup import with_sql
from spark_eval.splits.strata import is_fractional, scalar_field
from spark_eval.splits.time_axis import position_sql, time_field
from spark_eval.splits.time_splits import labelled_pair

_PART = "__se_part"
_MAX_PARTS = 100
_MAX_CELLS = 100_000
_SAMPLE = 20_000


@with_progress
def audit_split(
    df: DataFrame | Sequence[tuple[DataFrame, DataFrame]],
    split_column: str = "split",
    *,
    label: str | None = None,
    key: Names = None,
    group: Names = None,
    time: str | None = None,
    features: Names = None,
    order: Sequence[object] | None = None,
    last: int | None = None,
    fold_column: str | None = None,
) -> SplitAudit:
    """Check a split for leaks and skews. Each column that is named adds checks.

    Args:
        df: A Spark or pandas DataFrame, or the pairs from `time_folds`. Each fold is checked on its own.
        split_column: The column that names each row's part.
        label: Checks for classes that are missing from a part, or whose shares differ.
        key, group: Check for values that are in two parts, and parts that follow their order.
        time: Checks for parts that overlap in time.
        features: Check for parts that follow their order.
        order: The parts from earliest to latest. By default train, dev, test, live; other names go
            by their first times.
        last: With `group` and `time`, says that so many of each group's latest rows are in the last part.
            Such a split is recognized without it, unless it is a plain split by time too.
        fold_column: The column that names each row's fold, in a table of time folds as the job writes it.

    Returns:
        A `SplitAudit`. `ok` says whether no check failed, and `table` has each check.

    Raises:
        SparkEvalError: If there is nothing to check, or `split_column` does not name parts.

    Example:
        >>> parts = df.selectExpr("*", "IF(id <= 4, 'train', 'test') AS split")
        >>> se.audit_split(parts, group="country").ok  # both countries are in both parts
        False
    """
    folds = _folds(df, split_column, fold_column)
    findings = [
        check | {"detail": check["detail"] if name is None else f"Fold {name}: {check['detail']}"}
        for name, rows in folds.items()
        for check in _findings(rows, split_column, label, key, group, time, features, order, last)
    ]
    return SplitAudit({"audit": AUDIT.from_rows(findings)}, next(iter(folds.values())).sparkSession)


def _folds(df: Any, split_column: str, fold_column: str | None) -> dict[str | None, DataFrame]:
    """The folds by name. A split without folds is one fold, whose name is None."""
    if isinstance(df, list | tuple):
        if not df or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in df):
            raise SparkEvalError("df must be a DataFrame, or a list of (train, test) pairs.")
        pairs = [labelled_pair(spark_frame(train), spark_frame(test), split_column) for train, test in df]
        return {str(index): rows for index, rows in enumerate(pairs)}
    df = spark_frame(df)
    if fold_column is None:
        return {None: df}
    field = scalar_field(df.schema, fold_column, "fold_column")
    text = f"CAST({quoted(field.name)} AS STRING)"
    names = [row[0] for row in df.selectExpr(text).distinct().limit(_MAX_PARTS + 1).collect()]
    if not names:
        raise empty_table()
    if None in names or len(names) > _MAX_PARTS:
        raise SparkEvalError(
            f"Column {field.name!r} (fold_column) must name a fold in every row, and at most {_MAX_PARTS}."
        )
    return {name: df.where(f"{text} = {literal(name)}") for name in sorted(names, key=natural_order)}


def _findings(
    df: DataFrame,
    split_column: str,
    label: Any,
    key: Names,
    group: Names,
    time: Any,
    features: Names,
    order: Sequence[object] | None,
    last: int | None,
) -> list[Finding]:
    """Run every check that the named columns allow on one split."""
    schema = df.schema
    split_field = scalar_field(schema, split_column, "split_column")
    keys, groups, measures = (
        [scalar_field(schema, name, role) for name in name_list(names, role)]
        for role, names in (("key", key), ("group", group), ("features", features))
    )
    require_stable_columns(df, [split_field, *keys, *groups], "split_column, key or group")
    target = None if label is None else scalar_field(schema, label, "label")
    clock = None if time is None else time_field(schema, time)
    if not (keys or groups or measures or target or clock):
        raise SparkEvalError("Say what to check: give at least one of label, key, group, time and features.")
    if order is not None and clock is None:
        raise SparkEvalError("order says which part should come first in time, so it needs time=.")
    if last is not None and not (whole_number("last", last, 1) and groups and clock):
        raise SparkEvalError("last is about each group's latest rows, so it needs group= and time=.")

    rows = with_sql(df, {_PART: class_name_sql(df, split_field)})
    profiles, unplaced = _profiles(rows, split_field.name, target, clock)
    rows = rows.where(f"{_PART} != {literal(GAP)}")
    placed = f"{counted(unplaced, 'row has', 'rows have')} no part." if unplaced else "Every row has a part."
    leaks = [finding("unassigned", split_field.name, FAILED if unplaced else PASSED, unplaced, placed)]
    for role, fields in (("key", keys), ("group", groups)):
        leaks += _overlaps(rows, role, fields) if fields else []
    if clock is not None:
        leaks.append(_time_overlap(clock.name, profiles, order))
        if groups and all(profile.rows == profile.timed for profile in profiles.values()):
            orders = group_orders(rows, _PART, _in_order(profiles, order), groups, clock)
            leaks = as_last_rows(leaks, orders, last)

    skews = []
    if target is not None and any(profile.fractional for profile in profiles.values()):
        measures = [*measures, target]
    elif target is not None:
        cells = _class_counts(rows, target)
        leaks.append(missing_classes(target.name, *cells))
        skews += [class_shares(target.name, *cells)] if len(cells[2]) > 1 else []
    skews += _orders(rows, profiles, groups + keys + measures, groups)
    if clock is not None and next(f for f in leaks if f["check"] == "time_overlap")["status"] != FAILED:
        for skew in skews:
            if skew["status"] == FAILED:
                skew.update(status=WARNING, detail=f"{skew['detail']} A split by time can cause that.")
    for leak in leaks:
        if "fix" in leak:  # Which fix applies is known only once the kind of split is.
            leak["detail"] += f" {leak.pop('fix')}"
    return leaks + skews


def _profiles(
    rows: DataFrame, name: str, label: T.StructField | None, time: T.StructField | None
) -> tuple[dict[str, Row], int]:
    """The size and time span of each part, and the number of rows in none."""
    measures = ["count(*) AS rows", f"bool_or({is_fractional(label) if label else 'FALSE'}) AS fractional"]
    if time is not None:
        position = f"IF(isnan(CAST({position_sql(time)} AS DOUBLE)), NULL, {position_sql(time)})"
        measures += [f"count({position}) AS timed", f"min({position}) AS first", f"max({position}) AS last"]
        measures += [
            f"CAST({end}_by({quoted(time.name)}, {position}) AS STRING) AS {end}" for end in ("min", "max")
        ]
    parts = rows.groupBy(_PART).agg(*map(F.expr, measures)).limit(_MAX_PARTS + 3).collect()
    if not parts:
        raise empty_table()
    profiles = {
        row[0]: row for row in sorted(parts, key=lambda row: str(row[0])) if row[0] not in (None, GAP)
    }
    if not 2 <= len(profiles) <= _MAX_PARTS:
        raise SparkEvalError(
            f"Column {name!r} (split_column) must name from 2 to {_MAX_PARTS} parts, but holds "
            f"{listing(profiles, 5) if len(profiles) < 2 else 'more'}. Name the column with the split."
        )
    return profiles, sum(row.rows for row in parts if row[0] is None)


def _overlaps(rows: DataFrame, role: str, fields: list[T.StructField]) -> list[Finding]:
    """Check whether a key or a group is in two parts, repeats or is null."""
    identity = [F.expr(f"{quoted(field.name)} AS id{index}") for index, field in enumerate(fields)]
    texts = ", ".join(f"CAST(id{index} AS STRING)" for index in range(len(fields)))
    shared, repeated = "NOT is_null AND low != high", "NOT is_null AND low = high AND size > 1"
    # Numbers, since a minimum of text would make Spark sort the table.
    part = f"xxhash64({_PART})"
    totals = (
        rows.groupBy(*identity, F.expr(f"{any_null(fields)} AS is_null"))
        .agg(*map(F.expr, ["count(*) AS size", f"min({part}) AS low", f"max({part}) AS high"]))
        .selectExpr(
            f"count_if({shared}) AS shared",
            f"min(IF({shared}, concat_ws(', ', {texts}), NULL)) AS shared_example",
            f"count_if({repeated}) AS repeated",
            f"min(IF({repeated}, concat_ws(', ', {texts}), NULL)) AS repeated_example",
            "sum(IF(is_null, size, 0)) AS null_rows",
        )
        .collect()[0]
    )
    name, detail = ", ".join(field.name for field in fields), f"No {role} is in two parts."
    if totals.shared:
        detail = (
            f"{counted(totals.shared, f'{role} is', f'{role}s are')} in more than one part, such as "
            f"{totals.shared_example}. Split with group= to keep their rows together."
        )
    findings = [finding(f"{role}_overlap", name, FAILED if totals.shared else PASSED, totals.shared, detail)]
    if role == "key":
        detail = "No key repeats within its part."
        if totals.repeated:
            detail = (
                f"{counted(totals.repeated, 'key repeats', 'keys repeat')} within a part, such as "
                f"{totals.repeated_example}. Oversampling does that on purpose."
            )
        findings.append(
            finding("repeated_key", name, WARNING if totals.repeated else PASSED, totals.repeated, detail)
        )
    if totals.null_rows:
        detail = f"It is null in {counted(totals.null_rows, 'row')}, which cannot be checked."
        findings.append(finding(f"null_{role}", name, FAILED, totals.null_rows, detail))
    return findings


def _time_overlap(name: str, profiles: dict[str, Row], order: Sequence[object] | None) -> Finding:
    if untimed := sum(profile.rows - profile.timed for profile in profiles.values()):
        detail = f"It is null or NaN in {counted(untimed, 'row')}, so the parts' order cannot be checked."
        return finding("time_overlap", name, FAILED, np.nan, detail)
    parts = _in_order(profiles, order)
    overlaps = [(a, b) for a, b in itertools.combinations(parts, 2) if profiles[a].last >= profiles[b].first]
    if not overlaps:
        return finding(
            "time_overlap", name, PASSED, 0, f"Each ends before the next starts: {listing(parts)}."
        )
    earlier, later = overlaps[0]
    detail = (
        f"{earlier!r} runs until {profiles[earlier]['max']}, but {later!r} starts at "
        f"{profiles[later]['min']}."
    )
    return finding("time_overlap", name, FAILED, len(overlaps), detail) | {"fix": "Use split_by_time."}


def _in_order(profiles: dict[str, Row], order: Sequence[object] | None) -> list[str]:
    if order is None:
        parts = sorted(profiles, key=lambda part: profiles[part].first)
        staged = iter(sorted(filter(stage_of, parts), key=stage_order))
        return [next(staged) if stage_of(part) else part for part in parts]
    parts = [as_text(part) for part in order] if isinstance(order, list | tuple) else []
    for part in parts:
        if part not in profiles:
            raise unknown("part", part, profiles)
    if sorted(parts) != list(profiles):
        raise SparkEvalError(f"order must list each of {listing(profiles)} once, not {order!r}.")
    return parts


def _class_counts(rows: DataFrame, label: T.StructField) -> tuple[np.ndarray, list[str], list[str]]:
    labelled = rows.selectExpr(f"{class_name_sql(rows, label)} AS class", f"{_PART} AS part")
    cells = collect_arrow(labelled.groupBy("class", "part").count().limit(_MAX_CELLS + 1))
    if len(cells) > _MAX_CELLS:
        raise SparkEvalError(
            f"Column {label.name!r} (label) has too many values to be classes. Pass it in features=."
        )
    frame = pd.DataFrame(cells.to_pydict()).fillna({"class": "null"})
    table = frame.groupby(["class", "part"])["count"].sum().unstack(fill_value=0)
    warn_of_look_alikes(label, table.index)
    return table.to_numpy(), shown_classes(label, table.index), list(table.columns)


def _orders(
    rows: DataFrame, profiles: dict[str, Row], fields: list[T.StructField], groups: list[T.StructField]
) -> list[Finding]:
    """Check whether the parts follow each column's order. Only the ranks of a bounded sample reach the
    driver.
    """
    fields = list({field.name: field for field in fields}.values())
    if not fields:
        return []
    parts = list(profiles)
    index = f"array_position(array({', '.join(map(literal, parts))}), {_PART}) - 1"
    chances = ", ".join(literal(_SAMPLE / len(parts) / profiles[part].rows) for part in parts)
    values = [f"{quoted(field.name)} AS value{index}" for index, field in enumerate(fields)]
    sample = rows.selectExpr(f"CAST({index} AS INT) AS part", *values).where(
        f"rand(0) < array({chances})[part]"
    )
    # Every row has part >= 0. A window with no partition at all would log a warning.
    ranks = [
        f"dense_rank() OVER (PARTITION BY part >= 0 ORDER BY value{index}) AS rank{index}"
        for index in range(len(fields))
    ]
    ranked = collect_arrow(sample.selectExpr("part", *ranks)).to_pandas()
    if groups:
        # Rows of a group are alike, so they count once: else any grouped split would look ordered.
        ranked = ranked.drop_duplicates(["part", *(f"rank{fields.index(field)}" for field in groups)])
    return [
        follows_order(field.name, ranked[f"rank{index}"].to_numpy(), ranked["part"].to_numpy(), parts)
        for index, field in enumerate(fields)
    ]


class GroupOrders(NamedTuple):
    """How the parts follow each other within the groups, for a split that holds out each group's
    latest rows.
    """

    disordered: int  # groups in which a row of a later part comes before one of an earlier part
    example: str | None
    fewest: int | None  # rows in the last part, of a group that has rows in the first
    most: int  # of any group

    @property
    def last(self) -> int | None:
        """How many rows every group has held out, if the split looks made that way."""
        return self.most if not self.disordered and self.fewest == self.most else None


def group_orders(
    rows: DataFrame, part: str, parts: Sequence[str], groups: Sequence[T.StructField], time: T.StructField
) -> GroupOrders:
    """`part` is the column that holds one of `parts`, which are in order of time."""
    ids, position = [quoted(field.name) for field in groups], position_sql(time)
    is_in = [f"{part} = {literal(name)}" for name in parts]
    ends = [
        f"{end}(IF({is_in_part}, {position}, NULL)) AS {end}_{i}"
        for i, is_in_part in enumerate(is_in)
        for end in ("min", "max")
    ]
    by_group = rows.groupBy(*(F.expr(f"{sql} AS id_{i}") for i, sql in enumerate(ids))).agg(
        *map(F.expr, [*ends, f"count_if({is_in[-1]}) AS held"])
    )
    pairs = itertools.combinations(range(len(parts)), 2)
    is_disordered = " OR ".join(f"max_{earlier} > min_{later}" for earlier, later in pairs)
    name = f"concat_ws(', ', {', '.join(f'CAST(id_{i} AS STRING)' for i in range(len(ids)))})"
    totals = by_group.selectExpr(
        f"count_if({is_disordered})",
        f"min(IF({is_disordered}, {name}, NULL))",
        "min(IF(min_0 IS NULL, NULL, held))",
        "max(held)",
    )
    return GroupOrders(*totals.collect()[0])


def as_last_rows(checks: list[Finding], orders: GroupOrders, last: int | None) -> list[Finding]:
    """Rewrite the checks for a split that holds out each group's latest rows, whose parts rightly share
    groups.

    That applies if `last` is given, or if the split can be of no other kind.
    """
    shared, timed = (
        next(check for check in checks if check["check"] == name)
        for name in ("group_overlap", "time_overlap")
    )
    if last is None and (orders.last is None or shared["status"] == PASSED):
        return checks
    if last is None and timed["status"] == PASSED:  # A plain split by time looks the same.
        shared["detail"] += f" If each group's latest rows are held out on purpose, pass last={orders.last}."
        return checks
    held, detail = last or orders.most, "In every group, the parts follow each other in time."
    if orders.disordered:
        detail = (
            f"In {counted(orders.disordered, 'group')}, such as {orders.example}, a row is held out that is "
            "earlier than one of a part before it."
        )
    order = finding(
        "order_in_group", timed["column"], FAILED if orders.disordered else PASSED, orders.disordered, detail
    )
    is_even = orders.most <= held and orders.fewest in (None, held)
    detail = (
        f"Each group's last {counted(held, 'row is', 'rows are')} held out, so groups are in several parts."
    )
    if not is_even:
        detail = (
            f"Groups have from {orders.fewest or 0:,} to {orders.most:,} rows in the last part, not {held:,}."
        )
    sizes = finding("last_rows", shared["column"], PASSED if is_even else FAILED, orders.most, detail)
    if timed["status"] == FAILED:
        leak = "Other groups' later rows are in an earlier part, so a model can learn from the future."
        timed.update(status=WARNING, fix=leak)
    return [new_check for check in checks for new_check in ([sizes, order] if check is shared else [check])]
