"""`SourceColumns` collects what a call needs from the user's table, and the checks on its rows.

Users' text never enters SQL: columns are renamed through the Column API, and values go through `literal`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.columns.assumptions import Assumption, Learned
from spark_eval.spark.columns import (
    ADDED,
    can_be_grouped,
    column,
    find_field,
    is_number,
    is_stored_vector,
    is_text,
    is_vector,
    literal,
    mentioned,
    wrong_type,
)
from spark_eval.spark.derived_columns import with_derived
from spark_eval.spark.exceptions import root_cause
from spark_eval.spark.text_columns import collation_of, folded, plain_text

INFINITY = "double('inf')"
_OR_DROP = 'or pass invalid="drop" to leave them out for every model.'
Fields = dict[str, str]
"""The SQL of one model's values in a row, such as its residual. A metric's `Term` names them in braces."""


@dataclass(frozen=True)
class InputColumn:
    """One of the user's columns. `sql` is its internal name, and `role` says what it is for, in messages."""

    field: T.StructField
    role: str
    sql: str
    parts: tuple[InputColumn, ...] = ()  # if it stands for several columns, each with one class's score

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def type(self) -> T.DataType:
        return self.field.dataType

    @property
    def is_list(self) -> bool:
        return is_vector(self.type) or is_stored_vector(self.type) or isinstance(self.type, T.ArrayType)

    @property
    def spelling(self) -> str:
        """A name for the format in which the type is cast to text. Integers give 1 and doubles 1.0, so they
        differ.
        """
        if isinstance(self.type, T.IntegralType):
            return "whole number"
        return "text" if is_text(self.type) or self.type == T.NullType() else self.type.simpleString()

    @property
    def missing(self) -> str:
        """SQL for a null, NaN or infinite value."""
        return (
            not_finite(self.sql)
            if isinstance(self.type, T.FloatType | T.DoubleType)
            else f"{self.sql} IS NULL"
        )

    def double_sql(self) -> str:
        if not (is_number(self.type) or isinstance(self.type, T.BooleanType)):
            raise wrong_type(self.field, self.role, "a number")
        return f"CAST({self.sql} AS DOUBLE)"

    def group_sql(self) -> str:
        """SQL for grouping or hashing the column. Text loses its padding and its collation."""
        if not (can_be_grouped(self.type) or self.type == T.NullType()):
            raise wrong_type(self.field, self.role, "a single value, such as text or a number")
        if isinstance(self.type, T.BinaryType):
            return f"hex({self.sql})"
        return (
            plain_text(self.field, self.sql) if is_text(self.type) or self.type == T.NullType() else self.sql
        )

    def key_sql(self) -> str:
        """Like `group_sql`, for a key: texts that are equal under the column's collation become the same
        text.
        """
        collation = collation_of(self.type)
        return self.group_sql() if collation is None else folded(self.sql, collation)

    @property
    def key_type(self) -> T.DataType:
        """The type of `key_sql`."""
        is_written = is_text(self.type) or isinstance(self.type, T.BinaryType | T.NullType)
        return T.StringType() if is_written else self.type

    def __str__(self) -> str:
        if self.parts:
            return f"The list of columns {listing((part.name for part in self.parts), 5)} ({self.role})"
        return f"Column {self.name!r} ({self.role})"


def not_finite(sql: str) -> str:
    """SQL for whether a number is null, NaN or infinite."""
    # NaN is above infinity in Spark.
    return f"NOT coalesce(abs({sql}) < {INFINITY}, false)"


class Priority(IntEnum):
    """The order of the checks. A row counts only under the first that it fails, so a dropped row raises no
    later error.
    """

    STRUCTURE = 0  # the rows do not fit together, as when a key has no label: an error
    DROP = 1  # an invalid value, whose row the user asked to leave out
    VALUE = 2  # an invalid value: an error
    UNLABELLED = 3  # only in `evaluate_periods`, where a row may lack its label


@dataclass(frozen=True)
class RowCheck:
    """A condition that marks a bad row. Its error reads `{subject} in 12 of 336,776 rows. {fix}`."""

    condition: str
    subject: str
    fix: str
    priority: Priority = Priority.VALUE
    cause: str = ""  # the reason under which dropped rows are counted
    examples: InputColumn | None = None  # a column whose values the message lists
    model: int | None = None  # the model that added it; in long input, it concerns only that model's rows
    needs_label: bool = False  # in `evaluate_periods`, an unlabelled row is exempt
    example: str | None = None  # SQL for a text that identifies a bad row


@dataclass
class SourceColumns:
    """Collects input columns (`take`), derived ones (`derive`) and checks. `select` builds the table."""

    df: DataFrame
    dropped_roles: set[str]  # the roles, such as "label", in which an invalid value drops its row
    learned: Learned = field(default_factory=dict)  # corrections of the assumptions of an earlier scan
    checks: list[RowCheck] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)  # about whole columns, for the scan to test
    notes: list[str] = field(default_factory=list)  # on how the columns were read, where that may surprise
    doubted_outputs: dict[str, str | None] = field(default_factory=dict)  # notes about one model's output
    # Where several rows were gathered into one, as for a ranking's query: for each column, the name of a flag
    # that says whether those rows differ in it.
    varying: Mapping[str, str] = field(default_factory=dict)
    derived: dict[str, str] = field(default_factory=dict)  # the SQL of each derived column, by name
    _taken: dict[str, tuple[str, Column]] = field(default_factory=dict)
    _unnamed: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.schema = self.df.schema

    def doubt_output(self, model: str | None, note: str) -> None:
        """Note that a model's output may have been misread. A `model` of None means any model."""
        self.notes.append(note)
        self.doubted_outputs[note] = model

    def take(self, name: object, role: str) -> InputColumn:
        """Register a column of the user's table as an input."""
        input_field = find_field(self.schema, name, role)
        if input_field.name not in self._taken:
            values = (
                F.unwrap_udt(column(input_field.name))
                if is_vector(input_field.dataType)
                else column(input_field.name)
            )
            self._taken[input_field.name] = (f"input_{len(self._taken)}", values)
            self._require_constant(input_field.name, role)
        return InputColumn(input_field, role, self._taken[input_field.name][0])

    def take_expression(self, expression: Column, role: str, is_of_unit: bool = True) -> InputColumn:
        """Register a user's Column as an input.

        With `is_of_unit`, the columns that it reads must be constant within each unit, such as a query.
        """
        try:
            (result_field,) = self.df.select(expression).schema.fields
        except AnalysisException as error:
            raise SparkEvalError(
                f"The Column given as {role} does not fit the table: {root_cause(error)}"
            ) from None
        sql = f"input_{len(self._taken)}"
        self._taken[f"{sql} {result_field.name}"] = (sql, expression)
        for name in mentioned(repr(expression).removeprefix("Column<'"), self.varying) if is_of_unit else ():
            self._require_constant(name, role)
        return InputColumn(result_field, role, sql)

    def _require_constant(self, name: str, role: str) -> None:
        """Add a check that the rows which were gathered into one agree in this column."""
        if name in self.varying:
            fix = "It must have one value in all rows of each. Derive such a column first, or leave it out."
            differs = self.take(self.varying[name], role).sql
            subject = f"Column {name!r} ({role}) has several values"
            self.checks.append(RowCheck(differs, subject, fix, Priority.STRUCTURE))

    @property
    def untaken(self) -> list[T.StructField]:
        """The user's columns that have no role so far, without those that vary within a unit."""
        free = [
            field
            for field in self.schema
            if field.name not in self._taken and not field.name.startswith(ADDED)
        ]
        unsure = [free_field.name for free_field in free if free_field.name in self.varying]
        flags = self.df.selectExpr(*(f"bool_or({self.varying[name]})" for name in unsure)) if unsure else None
        differs = {} if flags is None else dict(zip(unsure, flags.collect()[0], strict=True))
        return [free_field for free_field in free if not differs.get(free_field.name)]

    def derive(self, sql: str, name: str | None = None) -> str:
        """Add a column for an expression on the inputs and on earlier derived columns, and return
        its name.
        """
        if name is None and sql in self.derived:
            return sql
        if name is None:
            name = self._unnamed.setdefault(sql, f"derived_{len(self._unnamed)}")
        if self.derived.setdefault(name, sql) != sql:
            raise ValueError(
                f"The column {name} is derived twice. Give no name to one that differs by model."
            )
        return name

    def check_present(self, given: InputColumn, role: str, missing: str | None = None) -> None:
        """Add a check for null, NaN and infinite values. `role` is "label", "prediction", "score" or
        "weight".
        """
        problem = "null" if is_text(given.type) else "null, NaN or infinite"
        if missing and (given.is_list or isinstance(given.type, T.MapType)):
            problem = "null or empty, or holds a value that is null, NaN or infinite,"
        self.check_shape(given, role, missing or given.missing, f"is {problem}")

    def check_shape(
        self,
        given: InputColumn,
        role: str,
        condition: str,
        problem: str,
        fix: str = "",
        examples: InputColumn | None = None,
        example: str | None = None,
    ) -> None:
        """Add a check for a value that cannot be used, whose row `invalid="drop"` leaves out.

        With `examples`, the message names that column instead, and lists its values.
        """
        self.checks.append(
            RowCheck(
                self.derive(condition),
                f"{examples or given} {problem}",
                f"{fix} Fix those rows, {_OR_DROP}".lstrip(),
                Priority.DROP if role in self.dropped_roles else Priority.VALUE,
                cause=f"invalid {role} ({given.name})",
                examples=examples,
                needs_label=role == "label",
                example=example,
            )
        )

    def select(self) -> DataFrame:
        """The table of the inputs and the derived columns."""
        inputs = self.df.select(*(values.alias(name) for name, values in self._taken.values()))
        return with_derived(inputs, len(self._taken), self.derived)


def field_of_row_model(fields: Sequence[Fields], name: str) -> str:
    """For long input: SQL for a field of whichever model the row belongs to."""
    models_by_sql: dict[str, list[str]] = {}
    for model, model_fields in enumerate(fields):
        models_by_sql.setdefault(model_fields.get(name, "NULL"), []).append(str(model))
    if len(models_by_sql) == 1:
        return next(iter(models_by_sql))
    cases = [f"WHEN model IN ({', '.join(models)}) THEN {sql}" for sql, models in models_by_sql.items()]
    return f"CASE {' '.join(cases)} END"


def describe_row_sql(values: Mapping[str, str]) -> str:
    """SQL for text such as `store = 7, day = 2024-01-31`, from each value's name and SQL."""
    each = [
        f"concat({literal(f'{name} = ')}, coalesce(CAST({sql} AS STRING), 'null'))"
        for name, sql in values.items()
    ]
    return f"concat_ws(', ', {', '.join(each)})"
