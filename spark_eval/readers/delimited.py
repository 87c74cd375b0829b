"""Reads CSV. The first lines show the layout, distributed passes check every row, and the cells stay text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.readers.dialect import (
    RAW,
    Dialect,
    excerpt,
    java_literal,
    quote_error,
    with_detected_quoting,
    with_line_end,
)
from spark_eval.readers.encodings import WINDOWS_1252, decoded, encoding_error, is_misread, read_head
from spark_eval.readers.files import LINE, InputFiles, require_format
from spark_eval.readers.header import (
    TOTALS_LABEL,
    HeaderLayout,
    distinct_names,
    find_delimiter,
    find_layout,
    matching_names,
    totals_error,
    with_row_names,
)
from spark_eval.readers.request import FILE, RawTable, roles_of
from spark_eval.readers.shaping import folder_filter
from spark_eval.readers.survey import Role, Survey, surveyed
from spark_eval.spark.columns import column
from spark_eval.spark.exceptions import SPARK_ERRORS

_CELL_SEPARATOR = "\x1f"
# The characters in which two copies of a header or a title may differ. Python and Java read this pattern
# alike.
_FILLER = '[\\s"\u00a0\ufeff\\x00\\x1a\\x1f]'


class RowKind(IntEnum):
    DATA = 0
    BLANK = 1
    TITLE = 2
    HEADER = 3
    HEADER_IN_OTHER_CASE = 4
    TOTALS = 5
    MALFORMED = 6


@dataclass
class FileRows:
    """What kinds of row one file has."""

    counts: Counter[RowKind] = field(default_factory=Counter)  # in the order in which each first comes
    # The block, position and kind of the last filled row.
    last: tuple[int, int, RowKind] = (-1, -1, RowKind.BLANK)


@dataclass(frozen=True)
class CsvFindings:
    """What one pass over all rows found."""

    files: dict[str, FileRows]
    surveys: dict[tuple[str, Role], Survey]  # of the rows of the kind DATA
    has_replacement_character: bool
    has_unnamed_values: bool


def read_csv(files: InputFiles) -> RawTable:
    request, options = files.request, files.request.options
    head = files.head()
    require_format(request, head, "csv")
    encoding, text = read_head(files, head)
    delimiter, rows = find_delimiter(text, request.needs.names, options)
    layout = find_layout(rows, request.needs.names, options)
    layout = with_row_names(layout, rows, text, delimiter)
    quote = options.character("quote")
    quote = '"' if quote is None else quote
    header_line = re.split(r"\r\n|\r|\n", text)[max(layout.line - 1, 0)]
    padded = (
        header_line.count(f"{delimiter} ") >= max(len(layout.header) - 1, 1) or f"{delimiter} {quote}" in text
    )
    dialect = Dialect(encoding, delimiter, quote, options.character("escape") or quote, padded, False)
    try:
        csv, findings = _checked(_CsvReader(files, dialect, layout))
    except SPARK_ERRORS as error:
        if "Unescaped quote character" in str(error):
            raise quote_error(files, _where_spark_stopped(files, str(error))) from None
        raise
    return csv.table(findings)


def _checked(csv: _CsvReader) -> tuple[_CsvReader, CsvFindings]:
    """Check every row. The rows beyond the head may show another dialect."""
    dialect = with_line_end(csv.files, csv.dialect)
    if dialect.quote:
        dialect = with_line_end(csv.files, with_detected_quoting(csv.files, dialect, csv.narrow))
    csv = _CsvReader(csv.files, dialect, csv.layout)
    findings = csv.inspect()
    options = csv.files.request.options
    if findings.has_replacement_character or (dialect.encoding == WINDOWS_1252 and not options.encoding):
        misread = csv.narrow(csv.files.lines()).where(is_misread(F.col(LINE), dialect.encoding, options))
        if not misread.isEmpty():
            raise encoding_error(options, dialect.encoding)
    return csv, findings


def _where_spark_stopped(files: InputFiles, error: str) -> str:
    file = re.search(r"reading file (\S+?)\.?\s", error)
    line = re.search(r"\bline=(\d+)", error)
    return files.request.within(file and file[1]) + (f", by line {int(line[1]) + 1}" if line else "")


class _CsvReader:
    """Reads CSV files of one dialect and header as text cells, and checks every row."""

    def __init__(self, files: InputFiles, dialect: Dialect, layout: HeaderLayout) -> None:
        self.files, self.dialect, self.layout = files, dialect, layout
        self.names, self.repeated = distinct_names(layout.header)
        self.cells = [f"__spark_eval_{index}" for index in range(len(self.names))]
        named = [index for index, cell in enumerate(layout.header) if cell.strip()]
        self.named_width = named[-1] + 1 if named else len(self.cells)
        self.text = decoded(F.concat_ws(_CELL_SEPARATOR, *self.cells), dialect.encoding)

    def narrow(self, df: DataFrame) -> DataFrame:
        """Without the folders that the user's filter rules out."""
        return folder_filter(self.files.request, df, self.names)

    def inspect(self) -> CsvFindings:
        text = F.col("text")
        unnamed = F.concat_ws("", *self.cells[self.named_width :], F.lit(""))
        position = F.monotonically_increasing_id().alias("position")
        wanted = {
            f"value_{index}": surveyed_column for index, surveyed_column in enumerate(self._to_survey())
        }
        values = [self._cell(self.names.index(name)).alias(value) for value, (name, _) in wanted.items()]
        rows = self._classified(position, unnamed.alias("unnamed"), *values)
        roles = {value: role for value, (_, role) in wanted.items()}
        rows = surveyed(rows, roles, self.files.request.options.get("nullValue"))
        row_groups = rows.groupBy(FILE, "block", "kind").agg(
            F.count("*").alias("rows"),
            F.min("position").alias("first"),
            F.max("position").alias("last"),
            F.max(text.contains("\ufffd")).alias("bad_bytes"),
            F.max(F.col("unnamed").rlike(r"\S")).alias("unnamed"),
            *(F.bit_or(f"{value}_bits").alias(value) for value in wanted),
        )
        groups = sorted(row_groups.collect(), key=lambda group: (group[FILE], group.block, group.first))
        files: dict[str, FileRows] = {}
        for group in groups:
            file_rows = files.setdefault(group[FILE], FileRows())
            file_rows.counts[RowKind(group.kind)] += group.rows
            if group.kind != RowKind.BLANK:
                file_rows.last = max(file_rows.last, (group.block, group.last, RowKind(group.kind)))
        flags = ("bad_bytes", "unnamed")
        data = [group for group in groups if group.kind == RowKind.DATA]
        surveys = {
            wanted_column: Survey(reduce(or_, (group[value] for group in data), 0))
            for value, wanted_column in wanted.items()
        }
        return CsvFindings(files, surveys, *(any(group[flag] for group in groups) for flag in flags))

    def _to_survey(self) -> list[tuple[str, Role]]:
        """The columns whose formats this pass can find on the way.

        None, if a filter decides which rows count.
        """
        request = self.files.request
        named = [
            (matching_names(name, self.names), role) for name, role in roles_of(request.needs, untyped=True)
        ]
        roles = {
            matches[0]: role for matches, role in named if len(matches) == 1 and not request.source.filter
        }
        return [(name, role) for name, role in roles.items() if role is not Role.TEXT]

    def table(self, findings: CsvFindings) -> RawTable:
        files = findings.files
        counts = sum((file.counts for file in files.values()), Counter[RowKind]())
        first_kinds = {next(iter(file.counts)) for file in files.values()}
        header_first = self.layout.line > 0 and first_kinds <= {RowKind.HEADER, RowKind.HEADER_IN_OTHER_CASE}
        for file, file_rows in files.items():
            self._require_valid(file, file_rows.counts, header_first)
        skipped = {RowKind.BLANK, RowKind.TITLE} & counts.keys()
        repeats = any(file.counts[RowKind.HEADER] > 1 for file in files.values())
        if not header_first or (repeats and len(self.cells) > 1):
            skipped.add(RowKind.HEADER)
        if self._drops_totals(files):
            skipped.add(RowKind.TOTALS)
        rows = counts.total() - counts[RowKind.BLANK] - counts[RowKind.TITLE]
        if files and not counts[RowKind.DATA] and rows <= (len(files) if self.layout.line else 0):
            raise SparkEvalError("it has a header but no rows.")

        df = self.dialect.load(self.files, self.cells, header=header_first)
        own_names = {name.lower() for name in (*self.cells, *self.names)}
        folders = [column(name) for name in df.columns if name.lower() not in own_names]
        if skipped:  # This reads every column, so a clean file is spared it.
            df = df.where(~self._kind(self.text, F.lit(False)).isin([int(kind) for kind in skipped]))
        width = len(self.cells) if findings.has_unnamed_values else self.named_width
        cells = [self._cell(index).alias(self.names[index]) for index in range(width)]
        df = df.select(*cells, *folders, F.col("_metadata.file_path").alias(FILE))
        is_european = self.dialect.delimiter == ";"
        left_out = skipped | ({RowKind.HEADER} if header_first and not repeats else set())
        return RawTable(
            df,
            untyped=True,
            points_may_group=is_european,
            repeated=self.repeated,
            has_header=True,
            surveyed=findings.surveys if counts.keys() - left_out == {RowKind.DATA} else {},
        )

    def _cell(self, index: int) -> Column:
        cell = decoded(F.col(self.cells[index]), self.dialect.encoding)
        if self.dialect.whole_files and index == len(self.cells) - 1:  # What is left of a CRLF.
            return F.when(cell != "\r", F.regexp_replace(cell, "\r\\z", ""))
        return cell

    def _classified(self, *more: Column) -> DataFrame:
        df = self.narrow(self.dialect.load(self.files, [*self.cells, RAW]))
        place = F.col("_metadata.file_path").alias(FILE), F.col("_metadata.file_block_start").alias("block")
        df = df.select(self.text.alias("text"), RAW, *place, *more)
        return df.withColumn("kind", self._kind(F.col("text"), F.col(RAW).isNotNull()))

    def _kind(self, text: Column, uneven: Column) -> Column:
        width = len(self.cells)
        patterns = {RowKind.BLANK: f"{_FILLER}*+$"}
        if self.layout.line:
            patterns[RowKind.HEADER] = _row_pattern(self.layout.header)
            patterns[RowKind.HEADER_IN_OTHER_CASE] = f"(?iu:{patterns[RowKind.HEADER]})"
        if self.layout.titles:
            patterns[RowKind.TITLE] = "|".join(_row_pattern(row[:width]) for row in self.layout.titles)
        patterns[RowKind.TOTALS] = f"{_FILLER}*+{TOTALS_LABEL} *{_CELL_SEPARATOR}"
        ordinary = F.when(uneven, int(RowKind.MALFORMED)).otherwise(int(RowKind.DATA))
        kind = F.when(~text.rlike(f"^(?:{'|'.join(patterns.values())})"), ordinary)
        for name, pattern in patterns.items():
            is_kind = text.rlike(f"^(?:{pattern})")
            kind = kind.when(is_kind & ~uneven if name == RowKind.TOTALS else is_kind, int(name))
        return kind.otherwise(ordinary)

    def _require_valid(self, file: str, counts: Counter[RowKind], header_first: bool) -> None:
        where, options = self.files.request.within(file), self.files.request.options
        first = next((kind for kind in counts if kind not in (RowKind.BLANK, RowKind.TITLE)), None)
        is_header = first in (None, RowKind.HEADER) or (
            first == RowKind.HEADER_IN_OTHER_CASE and header_first
        )
        if self.layout.line and not is_header and (where or first != RowKind.MALFORMED):
            raise SparkEvalError(
                f"the first row{where} is not the header {listing(self.names)}. Give every file the same "
                f"header, or choose files with {options.key('pathGlobFilter')}."
            )
        if counts[RowKind.TITLE] > len(self.layout.titles):
            raise SparkEvalError(f"a row above the header comes again among the data{where}. Remove it.")
        if count := counts[RowKind.MALFORMED]:
            more = f" (like {count - 1:,} more)" if count > 1 else ""
            raise SparkEvalError(
                f"the row {self._example(file, RowKind.MALFORMED)}{where}{more} does not have one cell "
                f"for each of the {len(self.names)} columns {listing(self.names)}. Mend it, put quotes "
                f"around cells that hold {self.dialect.delimiter!r}, or set {options.key('delimiter')}."
            )

    def _drops_totals(self, files: Mapping[str, FileRows]) -> bool:
        """Whether to drop rows of totals.

        Among other rows 'Total' is a normal value, so only a lone last one is suspect.
        """
        request = self.files.request
        choice = request.options.get("totalsRow")
        for file, file_rows in files.items():
            if (
                choice is None
                and file_rows.counts[RowKind.TOTALS] == 1
                and file_rows.last[-1] == RowKind.TOTALS
            ):
                raise totals_error(
                    f"{request.within(file)}, {self._example(file, RowKind.TOTALS)},", request.options
                )
        return choice == "drop" and any(file.counts[RowKind.TOTALS] for file in files.values())

    def _example(self, file: str, kind: RowKind) -> str:
        cells = [F.coalesce(self._cell(index), F.lit("")) for index in range(len(self.cells))]
        rebuilt = F.concat_ws(self.dialect.delimiter, *cells).alias("rebuilt")
        rows = self._classified(rebuilt).where((F.col(FILE) == file) & (F.col("kind") == int(kind)))
        raw, text = rows.select(decoded(F.col(RAW), self.dialect.encoding), "rebuilt").take(1)[0]
        return excerpt(raw or text)


def _row_pattern(cells: list[str]) -> str:
    words = re.split(f"{_FILLER}+", _CELL_SEPARATOR.join(cells))
    return f"{_FILLER}*+".join(["", *map(java_literal, filter(None, words)), "$"])
