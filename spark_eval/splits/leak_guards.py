"""Refuses tables whose split would put the same rows in both training and test."""

from __future__ import annotations

import io
import re
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from datetime import datetime, timezone
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.spark.columns import column
from spark_eval.spark.hashing import fingerprint_of
from spark_eval.spark.metadata import HAS_SYNTHETIC, SYNTHETIC, marked_columns

# As Spark's plans print them. A random function shows its seed.
_RANDOM = r"randn?\(-?\d+|randstr\(|uniform\("
_OTHER = r"monotonically_increasing_id\(|spark_partition_id\(|uuid\(|shuffle\("
_CLOCK = r"(?:current_timestamp|current_date|localtimestamp|now|curdate)\("
_UDF = re.compile(r"EvalPython|\bUDF\(")
_ALIAS = re.compile(r" AS (?P<name>(?:(?! AS ).)*?)#(?P<id>\d+)")
_SCAN_OR_SHUFFLE = re.compile(r"\bScan |BatchScan|Exchange")
_HOURS_AHEAD_OF_UTC, _HOURS_BEHIND_UTC = 14, 12
_EXPLAINING = threading.Lock()  # `explain` prints, and all threads share the standard output


def synthetic_columns(df: DataFrame) -> dict[str, Any]:
    """The columns that mark SMOTE's rows, each with the keywords that made those rows."""
    marked = marked_columns(df.schema, SYNTHETIC)
    if not marked and marked_columns(df.schema, HAS_SYNTHETIC):
        raise SparkEvalError(
            "The table comes from SMOTE, and the column that marks the new rows was dropped, so a model "
            "could be tested on near copies of its training rows. Use the table as it was before, or keep "
            "that column."
        )
    return marked


def refuse_synthetic_rows(df: DataFrame) -> None:
    for name in synthetic_columns(df):
        if not df.where(column(name)).isEmpty():
            raise SparkEvalError(
                f"Column {name!r} marks rows that SMOTE made from other rows, so a split would test a model "
                "on near copies of its training rows. Split first, and then rebalance."
            )


def require_stable_columns(df: DataFrame, fields: Sequence[T.StructField], role: str | None) -> None:
    """Refuse columns that can change between two readings, such as those from rand().

    A split is lazy, so a row would then change its part. A `role` of None means that whole rows are hashed.
    """
    names = list(dict.fromkeys(field.name for field in fields))
    cause = _cause_of_change(df, names, allows_seeded_draws=role is None) if names else None
    if cause is None:
        return
    store = "write the table to storage and read it back"
    if role is None:
        raise SparkEvalError(
            f"With no key, whole rows are hashed, and {cause}. Training and test rows would then overlap. "
            f"Name the columns that identify a row with key=, or {store}."
        )
    raise SparkEvalError(
        f"In {role} ({listing(names)}), {cause}. Training and test rows would then overlap. Use columns that "
        f"are stored, or {store}."
    )


def _cause_of_change(df: DataFrame, names: list[str], allows_seeded_draws: bool) -> str | None:
    """Why these columns may change between two readings, or None.

    It reads two of Spark's plans. The analyzed plan shows calls such as now(), but cuts long lists short. The
    physical plan is complete, but has replaced those calls with constants.
    """
    rows = df.select(*map(column, names))
    analyzed, _, optimized = _plan(rows, "extended").partition("== Analyzed")[2].partition("== Optimized")
    if _UDF.search(optimized) and _readings_differ(rows):  # No plan shows what a user's function does.
        return "a column comes from a UDF, which gave other values when it was read again"
    is_cut_short = "more field" in analyzed
    if not (is_cut_short or re.search(f"{_RANDOM}|{_OTHER}|{_CLOCK}", analyzed, re.IGNORECASE)):
        return None
    physical = _plan(rows, "formatted")
    # Over a range or a local table, with no shuffle, each reading draws the same numbers for the same rows.
    is_repeatable = allows_seeded_draws and not _SCAN_OR_SHUFFLE.search(physical)
    changing = [_OTHER, _CLOCK] if is_repeatable else [_RANDOM, _OTHER, _CLOCK]
    pattern = re.compile(rf"\b(?:{'|'.join(changing)})", re.IGNORECASE)
    made_by = _columns_made_by(pattern, analyzed)
    for name in filter(made_by.__contains__, names):
        return f"column {name!r} comes from {made_by[name]}(), which can change between two readings"
    # What a filter or a sort needs is in the plan of no column too, and changes no row's hash.
    of_no_column = _plan(df.select(F.lit(0)), "formatted")
    if len(calls := pattern.findall(physical)) > len(pattern.findall(of_no_column)):
        return f"a column comes from {calls[0].partition('(')[0]}(), which can change between two readings"
    if is_cut_short and (
        _count_current_times(physical) > _count_current_times(of_no_column)
        or ("LocalTableScan" in physical and _readings_differ(rows))
    ):
        return "a column comes from the current time, which changes between two readings"
    return None


def _readings_differ(rows: DataFrame) -> bool:
    return fingerprint_of(rows, rows.schema) != fingerprint_of(rows, rows.schema)


def _plan(df: DataFrame, mode: str) -> str:
    with _EXPLAINING, redirect_stdout(io.StringIO()) as printed:
        df.explain(mode=mode)
    return printed.getvalue()


def _columns_made_by(functions: re.Pattern[str], plan: str) -> dict[str, str]:
    """By name, the columns that are computed from one of these functions, each with that function."""
    by_id: dict[str, str] = {}
    by_name: dict[str, str] = {}
    for line in reversed(plan.splitlines()):
        for alias in _ALIAS.finditer(line):
            sql = _last_expression(line[: alias.start()])
            causes: Iterable[str] = (
                *(call.partition("(")[0].lower() for call in functions.findall(sql)),
                *(by_id[source] for source in re.findall(r"#(\d+)", sql) if source in by_id),
            )
            by_name.pop(alias["name"], None)
            for cause in causes:
                by_id[alias["id"]] = by_name[alias["name"]] = cause
    return by_name


def _last_expression(listed: str) -> str:
    depth = 0
    for index in reversed(range(len(listed))):
        depth += (listed[index] in ")]") - (listed[index] in "([")
        if depth < 0 or (depth == 0 and listed[index] == ","):
            return listed[index + 1 :]
    return listed


def _count_current_times(plan: str) -> int:
    """The number of constants in a plan that look like today's date or the current time."""
    now = time.time()
    moments = (now - 3600 * _HOURS_BEHIND_UTC, now, now + 3600 * _HOURS_AHEAD_OF_UTC)
    days = {datetime.fromtimestamp(moment, timezone.utc).date().isoformat() for moment in moments}
    computed = "\n".join(line for line in plan.splitlines() if " AS " in line)
    seconds = re.findall(r"\b(\d{10})(?:\d{3}){0,2}\b", computed)
    return sum(map(computed.count, days)) + sum(abs(int(second) - now) < 60 for second in seconds)
