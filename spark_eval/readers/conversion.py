"""Text columns into the types of their roles, after one pass that sees how every value is spelled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce
from operator import or_

from pyspark.sql import DataFrame

from spark_eval.core.columns import literal, quoted
from spark_eval.core.errors import SparkEvalError
from spark_eval.readers import spellings
from spark_eval.readers.dialect import excerpt
from spark_eval.readers.request import FILE, RawTable, ReadRequest
from spark_eval.readers.spellings import Shape


class Role(Enum):
    NUMBER = auto()
    CLASS = auto()
    TIME = auto()
    TEXT = auto()
    ANY = auto()
    """Whichever type all its values have."""


_NONE = Shape(0)
_SURE_POINT = Shape.POINT | Shape.COMMA_GROUPS
_SURE_COMMA = Shape.COMMA | Shape.POINT_GROUPS
_CODES = Shape.ZERO_LED | Shape.LONG
_NUMBERS = (
    _SURE_POINT
    | _SURE_COMMA
    | _CODES
    | Shape.WHOLE
    | Shape.UNMARKED
    | Shape.POINT_OR_GROUP
    | Shape.COMMA_OR_GROUP
)
_NEEDS_ORDER = Shape.DAY_FIRST | Shape.MONTH_FIRST | Shape.EITHER_FIRST | Shape.SAME_EITHER_WAY
_REWRITTEN_TIMES = _NEEDS_ORDER | Shape.YEAR_FIRST | Shape.SHORT_YEAR | Shape.MONTH_NAME
_TIMES = _REWRITTEN_TIMES | Shape.ISO


@dataclass(frozen=True)
class _Seen:
    name: str
    role: Role
    text: str
    """SQL for the trimmed value."""
    shapes: Shape


def conversions(request: ReadRequest, table: RawTable, roles: Mapping[str, Role]) -> dict[str, str]:
    """SQL for each of these text columns in its proper type. A value that would be lost is an error."""
    null_value = request.options.get("nullValue")
    texts = {name: spellings.trimmed(quoted(name), null_value) for name in roles}
    unsure = [name for name in roles if roles[name] is not Role.TEXT]
    if not unsure:
        return texts
    values = table.df.selectExpr(*[f"{texts[name]} AS v{index}" for index, name in enumerate(unsure)])
    shapes = values.selectExpr(*[f"{_shape(roles[name], f'v{i}')} AS s{i}" for i, name in enumerate(unsure)])
    found = shapes.selectExpr(*[f"bit_or(s{index})" for index in range(len(unsure))]).collect()[0]
    seen = [_Seen(n, roles[n], texts[n], Shape(bits or 0)) for n, bits in zip(unsure, found, strict=True)]
    converter = _Converter(request, table, seen)
    return texts | {column.name: converter.convert(column) for column in seen}


def _shape(role: Role, text: str) -> str:
    if role is Role.NUMBER:
        return spellings.number_shape(text)
    if role is Role.CLASS:
        return spellings.class_shape(text)
    if role is Role.TIME:
        return spellings.time_shape(text)
    return f"IF(lower({text}) IN ('true', 'false'), {int(Shape.FLAG)}, {spellings.time_shape(text)})"


class _Converter:
    def __init__(self, request: ReadRequest, table: RawTable, seen: list[_Seen]) -> None:
        self.request, self.options, self.table, self.seen = request, request.options, table, seen

    def convert(self, column: _Seen) -> str:
        if column.role is Role.NUMBER:
            return self._number(column)
        if column.role is Role.CLASS:
            return self._class(column)
        if column.role is Role.TIME:
            return self._time(column)
        shapes = column.shapes & ~(Shape.MISSING | Shape.DRESSED | Shape.CLOCK)
        if shapes == Shape.FLAG:
            return f"try_cast({column.text} AS BOOLEAN)"
        if shapes and not shapes & ~_TIMES:
            return self._time(column)
        return self._number(column) if shapes and not shapes & ~(_NUMBERS & ~_CODES) else column.text

    def _number(self, column: _Seen) -> str:
        shapes = column.shapes
        self._refuse(column, Shape.OTHER, f"which is not a number. {self._fix()}")
        if shapes & Shape.LIST:
            self._refuse(column, _NUMBERS, "but other rows hold lists of numbers. Use one or the other.")
            return spellings.as_list(column.text)
        return spellings.as_number(column.text, shapes, self._decimal_mark(column))

    def _decimal_mark(self, column: _Seen) -> str:
        shapes, key = column.shapes, self.options.key("decimalMark")
        if mark := self.options.get("decimalMark"):
            wrong = _SURE_POINT if mark == "," else _SURE_COMMA
            self._refuse(column, wrong, f"but {key} is {mark!r}. Mend the value or the option.")
            return mark
        if shapes & _SURE_POINT and shapes & _SURE_COMMA:
            with_point = self._example(column, _SURE_POINT)
            self._refuse(column, _SURE_COMMA, f"but also {with_point}. Use one decimal mark throughout.")
        # A column's own values settle it, or failing that those of the other columns.
        everywhere = reduce(or_, (other.shapes for other in self.seen if other.role is not Role.CLASS))
        evidence = shapes if shapes & (_SURE_POINT | _SURE_COMMA) else everywhere
        point, comma = bool(evidence & _SURE_POINT), bool(evidence & _SURE_COMMA)
        # To drop a mark as one between thousands takes a value that surely has such a mark.
        if comma and not point:
            mark, doubtful = ",", _NONE if evidence & Shape.POINT_GROUPS else Shape.POINT_OR_GROUP
        else:
            mark, doubtful = (
                ".",
                _NONE if evidence & Shape.COMMA_GROUPS and not comma else Shape.COMMA_OR_GROUP,
            )
            if comma or (self.table.points_may_group and not point):
                doubtful |= Shape.POINT_OR_GROUP
        self._refuse(
            column,
            doubtful,
            f"where the mark could stand for decimals or for thousands. Set {key} to '.' or ','.",
        )
        return mark

    def _class(self, column: _Seen) -> str:
        shapes = column.shapes
        self._refuse(column, Shape.SHEET_ERROR, f"which is a spreadsheet's error, not a class. {self._fix()}")
        among_texts = any(other.role is Role.CLASS and other.shapes & Shape.OTHER for other in self.seen)
        if shapes & Shape.OTHER or (among_texts and not shapes & ~Shape.MISSING):
            return spellings.as_class_text(column.text, shapes)
        if shapes & ~Shape.MISSING == Shape.FLAG:
            return f"try_cast({column.text} AS BOOLEAN)"
        return spellings.as_class_number(column.text, shapes)

    def _time(self, column: _Seen) -> str:
        shapes = column.shapes
        patterns = {name: self.options.get(name) for name in ("timestampFormat", "dateFormat")}
        given = {name: pattern for name, pattern in patterns.items() if pattern}
        if given and column.role is Role.TIME:
            tries = [f"try_to_timestamp({column.text}, {literal(pattern)})" for pattern in given.values()]
            time = f"coalesce({', '.join(tries)})"
            self._require_read(
                column, time, f"which does not fit {' or '.join(map(self.options.key, given))}."
            )
            return time if "timestampFormat" in given else f"CAST({time} AS DATE)"
        key = self.options.key("timestampFormat")
        problem = f"which is not a date or time. Mend it, or give its pattern in {key}."
        self._refuse(column, Shape.OTHER | Shape.LIST | (_NUMBERS if shapes & _TIMES else _NONE), problem)
        if shapes & _NUMBERS:
            return self._number(column)
        time = spellings.as_time(column.text, shapes, self._date_order(column))
        if shapes & _REWRITTEN_TIMES:
            self._require_read(column, time, "which is no day or time that exists. Mend it.")
        return time

    def _date_order(self, column: _Seen) -> str:
        shapes, key = column.shapes, self.options.key("dateOrder")
        if order := self.options.get("dateOrder"):
            wrong = {"dmy": Shape.MONTH_FIRST, "mdy": Shape.DAY_FIRST, "ymd": _NEEDS_ORDER}[order]
            self._refuse(column, wrong, f"but {key} is {order}. Mend the value or the option.")
            return order
        self._refuse(
            column, Shape.SHORT_YEAR, f"which can be read in several ways. Set {key} to dmy, mdy or ymd."
        )
        if shapes & Shape.DAY_FIRST:
            if shapes & Shape.MONTH_FIRST:
                day_first = self._example(column, Shape.DAY_FIRST)
                self._refuse(column, Shape.MONTH_FIRST, f"but also {day_first}. Use one order throughout.")
            return "dmy"
        if not shapes & Shape.MONTH_FIRST:
            self._refuse(
                column, Shape.EITHER_FIRST, f"where day or month could be first. Set {key} to dmy or mdy."
            )
        return "mdy"

    def _fix(self) -> str:
        return f"Mend it, or set {self.options.key('nullValue')} to it if it means that the value is missing."

    def _refuse(self, column: _Seen, shapes: Shape, problem: str) -> None:
        if column.shapes & shapes:
            raise SparkEvalError(f"column {column.name!r} holds {self._example(column, shapes)}, {problem}")

    def _require_read(self, column: _Seen, converted: str, problem: str) -> None:
        lost = f"({converted}) IS NULL AND NOT {spellings.is_missing(column.text)}"
        if example := self._first(self.table.df.where(lost), column):
            raise SparkEvalError(f"column {column.name!r} holds {example}, {problem}")

    def _example(self, column: _Seen, shapes: Shape) -> str | None:
        has_shape = f"({_shape(column.role, column.text)} & {int(shapes)}) != 0"
        return self._first(self.table.df.where(has_shape), column)

    def _first(self, rows: DataFrame, column: _Seen) -> str | None:
        found = rows.selectExpr(column.text, FILE if FILE in rows.columns else "input_file_name()").take(1)
        return excerpt(found[0][0]) + self.request.within(found[0][1]) if found else None
