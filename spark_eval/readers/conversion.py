"""Converts text columns to the types of their roles, once the format of every value has been seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from spark_eval.base.errors import SparkEvalError
from spark_eval.readers.dialect import excerpt
from spark_eval.readers.nested_text import (
    MAP_FORMATS,
    PAIR_FORMATS,
    WHOLE_FORMATS,
    as_plain_lists,
    ids_sql,
    numbers_sql,
    only_text_sql,
    pairs_sql,
    without_numpy,
)
from spark_eval.readers.request import FILE, RawTable, ReadRequest
from spark_eval.readers.survey import Role, Survey, surveyed, text_to_match
from spark_eval.readers.value_formats import (
    ID_FORMATS,
    LISTED_CLASS_FORMATS,
    NESTED_FORMATS,
    NUMBER_FORMATS,
    TIME_FORMATS,
    Format,
    class_number_sql,
    class_text_sql,
    format_bit,
    number_sql,
    time_sql,
    trimmed,
)
from spark_eval.spark.columns import literal, quoted
from spark_eval.spark.exceptions import SPARK_ERRORS, without_logged_traces
from spark_eval.spark.times import has_zone

_OF_CLASSES = (Role.CLASS, Role.CLASS_OR_LIST)
_WORDS = {Format.OTHER, Format.SPARSE, *LISTED_CLASS_FORMATS}
_SURE_POINT = {Format.POINT, Format.COMMA_GROUPS}
_SURE_COMMA = {Format.COMMA, Format.POINT_GROUPS}
_NOT_OF_ORDER = {
    "dmy": {Format.MONTH_FIRST},
    "mdy": {Format.DAY_FIRST},
    "ymd": {Format.DAY_FIRST, Format.MONTH_FIRST, Format.EITHER_FIRST, Format.SAME_EITHER_WAY},
}


@dataclass(frozen=True)
class _TextColumn:
    name: str
    role: Role
    text: str  # SQL for the trimmed value
    formats: set[Format]  # the formats that occur in the column
    has_clock: bool


def conversions(request: ReadRequest, table: RawTable, roles: Mapping[str, Role]) -> dict[str, str]:
    """SQL that converts each of these text columns. A value that cannot be converted is an error."""
    null_value = request.options.get("nullValue")
    texts = {name: trimmed(quoted(name), null_value) for name in roles}
    unsure = [(name, role) for name, role in roles.items() if role is not Role.TEXT]
    seen = dict(table.surveyed)
    if unseen := [column for column in unsure if column not in seen]:
        values = table.df.selectExpr(
            *(f"{quoted(name)} AS v{index}" for index, (name, _) in enumerate(unseen))
        )
        roles_by_value = {f"v{index}": role for index, (_, role) in enumerate(unseen)}
        formats = surveyed(values, roles_by_value, null_value).selectExpr(
            *(f"bit_or({value}_bits)" for value in roles_by_value)
        )
        seen |= {
            unseen_column: Survey(bits or 0)
            for unseen_column, bits in zip(unseen, formats.collect()[0], strict=True)
        }
    columns = []
    for name, role in unsure:
        survey = seen[name, role]
        text = texts[name] if survey.needs_trimming or not table.untyped else quoted(name)
        columns.append(_TextColumn(name, role, text, survey.formats, survey.has_clock))
    converter = _Converter(request, table, columns)
    return texts | {column.name: converter.convert(column) for column in columns}


class _Converter:
    def __init__(self, request: ReadRequest, table: RawTable, columns: list[_TextColumn]) -> None:
        self.request, self.options, self.table, self.columns = request, request.options, table, columns
        self.fix = (
            f"Mend it, or set {self.options.key('nullValue')} to it if it means that the value is missing."
        )

    def convert(self, column: _TextColumn) -> str:
        by_role = {
            Role.NUMBER: self._number,
            Role.CLASS: self._class,
            Role.CLASS_OR_LIST: self._class_or_list,
            Role.IDS: self._ids,
            Role.TIME: self._time,
        }
        return by_role.get(column.role, self._any)(column)

    def _any(self, column: _TextColumn) -> str:
        formats = column.formats - {Format.MISSING}
        if formats == {Format.FLAG}:
            return f"try_cast({column.text} AS BOOLEAN)"
        if formats and formats <= set(TIME_FORMATS):
            return self._time(column)
        return (
            self._number(column)
            if formats and formats <= set(NUMBER_FORMATS) - {Format.CODE}
            else column.text
        )

    def _number(self, column: _TextColumn) -> str:
        self._refuse(column, {Format.OTHER}, f"which is not a number. {self.fix}")
        if nested := column.formats & set(NESTED_FORMATS):
            problem = "but other rows hold lists of numbers. Use one or the other."
            self._refuse(column, set(NUMBER_FORMATS), problem)
            if nested <= {Format.LIST, Format.SPARSE}:
                return numbers_sql(without_numpy(column.text), nested)
            format_ = max(nested, key=lambda candidate: candidate.bit)
            self._refuse_mixture(column, {format_}, nested - {format_}, "shape of scores")
            return pairs_sql(without_numpy(column.text), format_)
        return number_sql(column.text, column.formats, self._decimal_mark(column))

    def _decimal_mark(self, column: _TextColumn) -> str:
        key, evidence = self.options.key("decimalMark"), column.formats
        if mark := self.options.get("decimalMark"):
            wrong = _SURE_POINT if mark == "," else _SURE_COMMA
            self._refuse(column, wrong, f"but {key} is {mark!r}. Mend the value or the option.")
            return mark
        self._refuse_mixture(column, _SURE_POINT, _SURE_COMMA, "decimal mark")
        if not evidence & (_SURE_POINT | _SURE_COMMA):  # Then the other columns decide.
            evidence = {
                format_
                for other in self.columns
                if other.role not in _OF_CLASSES
                for format_ in other.formats
            }
        point, comma = bool(evidence & _SURE_POINT), bool(evidence & _SURE_COMMA)
        # A mark is taken for a thousands separator only if some value certainly has one.
        if comma and not point:
            mark, doubtful = ",", set() if Format.POINT_GROUPS in evidence else {Format.POINT_OR_GROUP}
        else:
            mark, doubtful = ".", set()
            if comma or Format.COMMA_GROUPS not in evidence:
                doubtful.add(Format.COMMA_OR_GROUP)
            if comma or (self.table.points_may_group and not point):
                doubtful.add(Format.POINT_OR_GROUP)
        self._refuse(
            column,
            doubtful,
            f"where the mark could stand for decimals or for thousands. Set {key} to '.' or ','.",
        )
        return mark

    def _ids(self, column: _TextColumn) -> str:
        formats, listed = column.formats - {Format.MISSING}, set(ID_FORMATS)
        problem = (
            "which is neither a number nor a whole list, such as ['a', 'b'] or [] for none. If it has "
            f"several items, set {self.options.key('list_separator')} to what separates them."
        )
        self._refuse(column, {Format.OTHER}, f"{problem} {self.fix}")
        if not formats:
            return "NULL"
        if not formats & listed:
            return self._any(column) if formats == {Format.FLAG} else self._number(column)
        self._refuse_mixture(column, listed, formats - listed, "shape")
        for shape in (PAIR_FORMATS, MAP_FORMATS):
            self._refuse_mixture(column, shape, listed - shape - {Format.NO_IDS}, "shape")
        as_text = any(
            other.formats & listed - WHOLE_FORMATS for other in self.columns if other.role is Role.IDS
        )
        return ids_sql(as_plain_lists(column.text), formats, as_text)

    def _class_or_list(self, column: _TextColumn) -> str:
        formats = column.formats - {Format.MISSING}
        if formats == {Format.ONE_TEXT}:
            return only_text_sql(without_numpy(column.text))
        # If both labels and predictions have rows that are not one-hot, each list is a class of its own.
        are_sets = sum(Format.ZEROS_AND_ONES in other.formats for other in self.columns) > 1
        if (
            formats
            and formats <= {Format.ONE_OR_ONE_HOT, Format.ZEROS_AND_ONES, Format.SPARSE}
            and not are_sets
        ):
            return numbers_sql(without_numpy(column.text), formats)
        return self._class(column)

    def _class(self, column: _TextColumn) -> str:
        self._refuse(column, {Format.SHEET_ERROR}, f"which is a spreadsheet's error, not a class. {self.fix}")
        formats = column.formats - {Format.MISSING}
        among_texts = any(other.role in _OF_CLASSES and other.formats & _WORDS for other in self.columns)
        if formats & _WORDS or (among_texts and not formats):
            return class_text_sql(column.text, formats)
        return (
            f"try_cast({column.text} AS BOOLEAN)"
            if formats == {Format.FLAG}
            else class_number_sql(column.text, formats)
        )

    def _time(self, column: _TextColumn) -> str:
        given = {
            name: pattern for name in ("timestampFormat", "dateFormat") if (pattern := self.options.get(name))
        }
        if given and column.role is Role.TIME:
            tries = [f"try_to_timestamp({column.text}, {literal(pattern)})" for pattern in given.values()]
            time = f"coalesce({', '.join(tries)})"
            self._require_read(
                column, time, f"which does not fit {' or '.join(map(self.options.key, given))}."
            )
            return self._in_zone(column, time) if "timestampFormat" in given else f"CAST({time} AS DATE)"
        times, key = column.formats & set(TIME_FORMATS), self.options.key("timestampFormat")
        problem = f"which is not a date or time. Mend it, or give its pattern in {key}."
        self._refuse(column, {Format.OTHER, *NUMBER_FORMATS} if times else {Format.OTHER}, problem)
        if column.formats & set(NUMBER_FORMATS):
            return self._number(column)
        time = time_sql(column.text, column.formats, self._date_order(column), column.has_clock)
        if times - {Format.ISO}:
            self._require_read(column, time, "which is no day or time that exists. Mend it.")
        return self._in_zone(column, time) if column.has_clock else time

    def _in_zone(self, column: _TextColumn, time: str) -> str:
        """Spark reads a time that names no zone in the session's."""
        if (zone := self.request.needs.time_zone) is None:
            return time
        moved = f"to_utc_timestamp(from_utc_timestamp({time}, current_timezone()), {literal(zone)})"
        return f"IF({has_zone(column.text)}, {time}, {moved})"

    def _date_order(self, column: _TextColumn) -> str:
        key = self.options.key("dateOrder")
        if order := self.options.get("dateOrder"):
            self._refuse(column, _NOT_OF_ORDER[order], f"but {key} is {order}. Mend the value or the option.")
            return order
        self._refuse(
            column, {Format.SHORT_YEAR}, f"which can be read in several ways. Set {key} to dmy, mdy or ymd."
        )
        self._refuse_mixture(column, {Format.DAY_FIRST}, {Format.MONTH_FIRST}, "order")
        if not column.formats & {Format.DAY_FIRST, Format.MONTH_FIRST}:
            self._refuse(
                column, {Format.EITHER_FIRST}, f"where day or month could be first. Set {key} to dmy or mdy."
            )
        return "dmy" if Format.DAY_FIRST in column.formats else "mdy"

    def _refuse(self, column: _TextColumn, formats: set[Format], problem: str) -> None:
        if column.formats & formats:
            raise SparkEvalError(f"column {column.name!r} holds {self._example(column, formats)}, {problem}")

    def _refuse_mixture(
        self, column: _TextColumn, formats: set[Format], others: set[Format], what: str
    ) -> None:
        if column.formats & formats and column.formats & others:
            self._refuse(
                column, others, f"but also {self._example(column, formats)}. Use one {what} throughout."
            )

    def _require_read(self, column: _TextColumn, converted: str, problem: str) -> None:
        if example := self._first(
            column, f"({converted}) IS NULL AND NOT {Format.MISSING.fits(column.text)}"
        ):
            raise SparkEvalError(f"column {column.name!r} holds {example}, {problem}")

    def _example(self, column: _TextColumn, formats: set[Format]) -> str | None:
        bits = sum(format_.bit for format_ in formats)
        format_ = format_bit(text_to_match(column.text, column.role), column.role.value)
        return self._first(column, f"({format_} & {bits}) != 0")

    def _first(self, column: _TextColumn, condition: str) -> str | None:
        rows = self.table.df.where(condition)
        first_rows = rows.selectExpr(column.text, _file_sql(rows)).take(1)
        return excerpt(first_rows[0][0]) + self.request.within(first_rows[0][1]) if first_rows else None


def _file_sql(rows: DataFrame) -> str:
    """The file that a row came from, or null where the source does not tell."""
    if FILE in rows.columns:
        return FILE
    try:
        with without_logged_traces():
            return f"`_metadata`.{rows.select('_metadata.file_path').columns[0]}"
    except SPARK_ERRORS:
        return "string(NULL)"
