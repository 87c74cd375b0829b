"""The columns that an evaluation by period adds: each row's period, missing labels, and drift columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any, ClassVar, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.calendars import (
    DAYS_BEFORE_THURSDAY,
    MICROS_PER_DAY,
    MICROS_PER_HOUR,
    Calendar,
    micros_of,
)
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import as_number, as_text
from spark_eval.columns.source import (
    Fields,
    InputColumn,
    Priority,
    RowCheck,
    SourceColumns,
    field_of_row_model,
)
from spark_eval.spark.columns import (
    ADDED,
    column,
    find_field,
    has_column,
    is_number,
    is_text,
    literal,
    quoted,
    wrong_type,
)
from spark_eval.spark.hashing import FLOATS
from spark_eval.spark.times import epoch_micros, floor_sql, has_zone, parse_time, require_time
from spark_eval.spec.spec import Spec
from spark_eval.tasks.task import TaskInputs, task_for

PERIOD, IS_IMPUTED, _IS_SERVED = f"{ADDED}period", f"{ADDED}is_imputed", f"{ADDED}is_served"
_EARLIEST = datetime(1000, 1, 1, tzinfo=timezone.utc)


class TimeCheck(NamedTuple):
    """A condition that marks a row whose time is invalid."""

    condition: str  # SQL on the user's own columns
    subject: str
    fix: str


@dataclass(frozen=True)
class PeriodSpec(Spec):
    """A spec whose `dataset_column` holds the number of each row's period."""

    is_by_period: ClassVar[bool] = True
    may_hold_training_rows: ClassVar[bool] = False
    time_checks: tuple[TimeCheck, ...] = ()
    missing_label: Any = None
    first_provisional: int = 0  # the number of the first period whose labels may still come
    drift: tuple[str, ...] = ()


@dataclass(frozen=True)
class PeriodRows:
    """The user's table with a column for each row's period, and the checks on its times."""

    df: DataFrame
    column: str  # the one that was added
    checks: tuple[TimeCheck, ...]
    has_dates: bool


def rows_by_period(
    df: DataFrame, time: str, calendar: Calendar, bounds: tuple[int | None, int | None], partition: str | None
) -> PeriodRows:
    """Keep the rows within `bounds`, and add their period. Rows with no period stay, so that they are
    refused.
    """
    given = find_field(df.schema, time, "time")
    is_date = isinstance(given.dataType, T.DateType)
    require_time(given, "time", needs_hours=calendar.every == "hour")
    number, subject = _number_sql(given, calendar), f"Column {given.name!r} (time)"
    fix = "Write times like 2024-01-31 or 2024-01-31 09:30:00+01:00, or filter those rows out."
    checks = [TimeCheck(f"{number} IS NULL", f"{subject} is null or no time", fix)]
    if is_text(given.dataType) and calendar.every == "hour":
        lacks_clock = f"NOT contains({quoted(given.name)}, ':')"
        checks.append(TimeCheck(lacks_clock, f"{subject} has no time of day", "Use every='day'."))
    kept = _within(given, number, calendar, bounds)
    if partition is not None:
        day = _partition_day(df.schema, partition)
        differs = f"NOT {day} <=> {_number_sql(given, replace(calendar, every='day'))}"
        fix = (
            f"partition must hold the date of {given.name!r} in {calendar.time_zone}. Otherwise leave it out."
        )
        checks.append(TimeCheck(differs, f"Column {partition!r} (partition) is not the row's day", fix))
        kept = f"({_on_days(day, calendar, bounds)}) AND ({kept} OR {differs})"
    name = PERIOD
    while has_column(df.schema, name):
        name += "_"
    return PeriodRows(df.where(kept).selectExpr("*", f"{number} AS {name}"), name, tuple(checks), is_date)


def with_time_limits(rows: PeriodRows, time: str, calendar: Calendar, latest: datetime | None) -> PeriodRows:
    """Add checks against impossible times: a placeholder such as 9999-12-31 would become the latest
    period.
    """
    period, subject = quoted(rows.column), f"Column {time!r} (time)"
    fix = "Correct those times, or leave their rows out with since= and until=."
    checks = [
        TimeCheck(f"{period} < {calendar.number_at(_EARLIEST)}", f"{subject} is before the year 1000", fix)
    ]
    if latest is not None:
        checks.append(
            TimeCheck(f"{period} > {calendar.number_at(latest)}", f"{subject} is in the future", fix)
        )
    return replace(rows, checks=(*rows.checks, *checks))


def with_periods_of_truth(
    rows: PeriodRows, truth: DataFrame, time: str, calendar: Calendar
) -> tuple[PeriodRows, DataFrame]:
    """Give `truth` its periods, and keep only those that have predictions.

    In the others every query would score zero, and that would replace what a store holds.
    """
    truth_rows = rows_by_period(truth, time, calendar, (None, None), None)
    truth, period = truth_rows.df.withColumnRenamed(truth_rows.column, rows.column), column(rows.column)
    served = truth.join(rows.df.select(period).distinct(), rows.column, "left_semi")
    checks = [check._replace(condition=f"{_IS_SERVED} AND {check.condition}") for check in rows.checks]
    checks.append(truth_rows.checks[0]._replace(condition=f"{quoted(rows.column)} IS NULL"))
    marked = replace(rows, df=rows.df.selectExpr("*", f"true AS {_IS_SERVED}"), checks=tuple(checks))
    return marked, served.unionByName(truth.where(period.isNull()))


def first_reaching(rows: PeriodRows, time: str, calendar: Calendar, number: int) -> int:
    """The first period that has a row whose `time` lies in period `number` or later. At most `number`."""
    later = rows_by_period(rows.df, time, calendar, (number, None), None).df
    (first,) = later.selectExpr(f"min({quoted(rows.column)})").collect()[0]
    return number if first is None else min(int(first), number)


def _number_sql(given: T.StructField, calendar: Calendar) -> str:
    """SQL for `Calendar.number_at`. A time with no zone is read in the calendar's zone."""
    sql, kind = quoted(given.name), given.dataType
    if not is_text(kind):
        return _number_of(sql, kind, calendar)
    zoned = _number_of(parse_time(sql, "TIMESTAMP_LTZ"), T.TimestampType(), calendar)
    plain = _number_of(parse_time(sql, "TIMESTAMP_NTZ"), T.TimestampNTZType(), calendar)
    return f"IF({has_zone(sql)}, {zoned}, {plain})"


def _number_of(sql: str, kind: T.DataType, calendar: Calendar) -> str:
    micros, is_instant = epoch_micros(sql, kind), isinstance(kind, T.TimestampType)
    if calendar.every == "hour":
        instant = micros if is_instant else _shifted(micros, calendar, to_utc=True)
        return floor_sql(f"{instant} + {calendar.hour_shift}L", MICROS_PER_HOUR)
    if is_instant:
        days = floor_sql(_shifted(micros, calendar, to_utc=False), MICROS_PER_DAY)
    else:
        days = f"bigint(unix_date(CAST({sql} AS DATE)))"
    if calendar.every == "month":
        date = f"date_from_unix_date(int({days}))"
        return f"((year({date}) - 1970L) * 12 + month({date}) - 1)"
    return days if calendar.every == "day" else floor_sql(f"{days} + {DAYS_BEFORE_THURSDAY}", 7)


def _shifted(micros: str, calendar: Calendar, to_utc: bool) -> str:
    """Convert between UTC and the calendar's wall clock, whatever the session's time zone is."""
    if (offset := calendar.fixed_offset) is not None:
        return f"{micros} + {literal(-offset if to_utc else offset)}"
    function = "to_utc_timestamp" if to_utc else "from_utc_timestamp"
    return f"unix_micros({function}(timestamp_micros({micros}), {literal(calendar.time_zone)}))"


def _within(
    given: T.StructField, number: str, calendar: Calendar, bounds: tuple[int | None, int | None]
) -> str:
    """SQL for whether a row is within the bounds. It tests the bare column if it can, which Spark pushes
    down.
    """
    sql, kind = quoted(given.name), given.dataType
    if is_text(kind):
        return _between(number, [None if bound is None else literal(bound) for bound in bounds])
    starts = [None if bound is None else calendar.start(bound) for bound in bounds]
    if isinstance(kind, T.TimestampType):
        return _between(sql, [start and f"timestamp_micros({micros_of(start)}L)" for start in starts])
    clocks = [start and calendar.wall_clock(start) for start in starts]
    if isinstance(kind, T.DateType):
        return _between(sql, [clock and f"DATE '{clock.date()}'" for clock in clocks])
    # The hour that comes twice has one reading on the clock, so only its number can tell.
    near = _between(sql, [clock and f"TIMESTAMP_NTZ '{clock}'" for clock in clocks], is_closed=True)
    return f"({near} AND {_between(number, [None if bound is None else literal(bound) for bound in bounds])})"


def _between(sql: str, ends: list[Any], is_closed: bool = False) -> str:
    operators = (">=", "<=" if is_closed else "<")
    tests = [f"{sql} {operator} {end}" for operator, end in zip(operators, ends, strict=True) if end]
    return f"({' AND '.join(tests)} OR {sql} IS NULL)" if tests else "true"


def _partition_day(schema: T.StructType, partition: str) -> str:
    given = find_field(schema, partition, "partition")
    if not (is_text(given.dataType) or isinstance(given.dataType, T.DateType)):
        raise wrong_type(given, "partition", "a date, or text such as 2024-01-31", "Or leave partition out.")
    return f"unix_date({parse_time(quoted(given.name), 'DATE')})"


def _on_days(day: str, calendar: Calendar, bounds: tuple[int | None, int | None]) -> str:
    days = replace(calendar, every="day")
    first = None if bounds[0] is None else literal(days.number_at(calendar.start(bounds[0])))
    if bounds[1] is None:
        return _between(day, [first, None])
    end = calendar.start(bounds[1])
    after = days.number_at(end)
    return _between(day, [first, literal(after if days.start(after) == end else after + 1)])


def with_missing_label(df: DataFrame, spec: PeriodSpec) -> DataFrame:
    """Fill in `missing_label` for the unlabelled rows of final periods."""
    if spec.missing_label is None:
        return df
    label = find_field(df.schema, spec.label, "label")
    is_final = f"{quoted(str(spec.dataset_column))} < {literal(spec.first_provisional)}"
    is_given = F.expr(f"{_is_absent(quoted(label.name), label.dataType)} AND {is_final}")
    filled = F.when(is_given, F.expr(_as_label(spec.missing_label, label))).otherwise(column(label.name))
    return df.select(
        *(
            filled.alias(field.name, metadata=field.metadata)
            if field.name == label.name
            else column(field.name)
            for field in df.schema
        ),
        F.coalesce(is_given, F.lit(False)).alias(IS_IMPUTED),
    )


def _as_label(value: Any, label: T.StructField) -> str:
    kind, number = label.dataType, as_number(value)
    if is_text(kind):
        return literal(as_text(value))
    if isinstance(kind, T.BooleanType) and number in (0, 1):
        return literal(bool(number))
    if isinstance(kind, T.NumericType | T.NullType) and number is not None:
        return literal(int(number) if number == int(number) else float(number))
    raise SparkEvalError(
        f"missing_label is {value!r}, but column {label.name!r} (label) has type {kind.simpleString()}. "
        "Give a value that the column could hold."
    )


def _is_absent(sql: str, kind: T.DataType) -> str:
    return f"({sql} IS NULL OR isnan({sql}))" if isinstance(kind, FLOATS) else f"({sql} IS NULL)"


def add_time_checks(source: SourceColumns, spec: PeriodSpec) -> None:
    for check in spec.time_checks:
        condition = source.take_expression(F.expr(check.condition), "time").sql
        source.checks.append(RowCheck(condition, check.subject, check.fix, Priority.STRUCTURE))


def allow_unlabelled(source: SourceColumns, spec: PeriodSpec) -> None:
    """Exempt unlabelled rows from the checks that need a label, and mark them with a last check of
    their own.
    """
    label = source.take(spec.label, "label")
    is_absent = source.derive(_is_absent(label.sql, label.type), "is_unlabelled")
    source.checks[:] = [
        replace(check, condition=f"NOT {is_absent} AND {check.condition}") if check.needs_label else check
        for check in source.checks
    ]
    source.checks.append(RowCheck(is_absent, f"{label} is null", "", Priority.UNLABELLED))


NULL_NUMBER = float("inf")
_LARGEST = 1e308
_LONGEST_TEXT = 100


class DriftColumn(NamedTuple):
    """A column that is monitored for drift."""

    name: str
    sql: str  # a finite double or NULL_NUMBER; or else text, which may be null
    is_number: bool


def derive_drift(inputs: TaskInputs, fields: Sequence[Fields], names: Sequence[str]) -> list[DriftColumn]:
    """Derive the columns that are monitored for drift."""
    columns = [_drift_column(inputs, fields, name) for name in names]
    return list(
        {
            drift_column.name: drift_column._replace(sql=inputs.source.derive(drift_column.sql))
            for drift_column in columns
        }.values()
    )


def _drift_column(inputs: TaskInputs, fields: Sequence[Fields], name: str) -> DriftColumn:
    """Resolve a name in `drift`. A model's name, or its column of score vectors, means that model's score."""
    source, task = inputs.source, task_for(inputs.spec)
    scores = [{"watched": sql} if (sql := task.drift_score(model_fields)) else {} for model_fields in fields]
    by_name = {model.name: score for model, score in zip(inputs.models, scores, strict=True) if score}
    if name in by_name and not has_column(source.schema, name) and inputs.spec.model_column is None:
        return _of_number(name, by_name[name]["watched"])
    given = source.take(name, "drift")
    if is_number(given.type):
        return _of_number(given.name, given.double_sql())
    if is_text(given.type) or isinstance(given.type, T.BooleanType | T.NullType):
        return _of_category(given)
    for model, score in zip(inputs.models, scores, strict=True):
        if score and model.score is not None and model.score.sql == given.sql:
            is_long = inputs.spec.model_column is not None
            return _of_number(
                given.name, field_of_row_model(scores, "watched") if is_long else score["watched"]
            )
    fix = "Derive such a column from it first, such as its hour of the day or its length."
    raise wrong_type(given.field, "drift", "a number, text, a boolean or a model's scores", fix)


def _of_number(name: str, sql: str) -> DriftColumn:
    finite = f"least(greatest({sql}, {literal(-_LARGEST)}), {literal(_LARGEST)})"
    return DriftColumn(name, f"IF({sql} IS NULL OR isnan({sql}), {literal(NULL_NUMBER)}, {finite})", True)


def _of_category(given: InputColumn) -> DriftColumn:
    text = f"CAST({given.key_sql()} AS STRING)"
    shortened = f"concat(substr({text}, 1, {_LONGEST_TEXT}), hex(xxhash64({text})))"
    return DriftColumn(given.name, f"IF(length({text}) > {_LONGEST_TEXT}, {shortened}, {text})", False)
