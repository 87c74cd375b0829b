"""How a CSV file is quoted and delimited, and Spark's reader set to match."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.readers.encodings import UTF8, UTF16, spark_charset
from spark_eval.readers.files import LINE, InputFiles, text_schema
from spark_eval.readers.request import FILE

RAW = "__spark_eval_raw"
"""The text of a row that has too few or too many cells."""
_LONGEST_EXAMPLE = 120


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written: its encoding, delimiter and quoting."""

    encoding: str
    delimiter: str
    quote: str
    escape: str
    padded: bool
    """Whether spaces follow each delimiter."""
    multiline: bool
    """Whether some quoted cells contain line breaks. One task must then read a whole file."""

    line_end: str | None = None
    """Needed for whole files. Otherwise Spark recognizes only the first kind of line end that it meets."""

    @property
    def whole_files(self) -> bool:
        return self.multiline or self.encoding in UTF16

    def load(self, files: InputFiles, names: list[str], header: bool = False) -> DataFrame:
        """Every cell as text."""
        optional = {"comment": files.request.options.character("comment"), "lineSep": self.line_end}
        return files.load(
            "csv",
            text_schema(names),
            header=header,
            sep=self.delimiter.replace("\\", "\\\\"),
            encoding=spark_charset(self.encoding),
            quote=self.quote,
            escape=self.escape,
            multiLine=self.whole_files,
            nullValue="\0\0",  # So that "" stays an empty text.
            ignoreLeadingWhiteSpace=self.padded,
            # Otherwise one stray quote would swallow the rows up to the next.
            unescapedQuoteHandling="RAISE_ERROR" if self.multiline else "STOP_AT_DELIMITER",
            mode="PERMISSIVE",
            enforceSchema=True,
            columnNameOfCorruptRecord=RAW,
            maxColumns=max(20480, 2 * len(names)),
            **{name: value for name, value in optional.items() if value},
        )


def with_detected_quoting(
    files: InputFiles, dialect: Dialect, narrow: Callable[[DataFrame], DataFrame]
) -> Dialect:
    """The dialect with its escape style and `multiline` set, from one pass over the lines that hold
    a quote.
    """
    options = files.request.options
    if dialect.encoding == UTF8 and not options.character("comment"):
        lines = files.lines()
    else:
        lines = replace(dialect, delimiter="\x01", quote="").load(files, [LINE])
    lines = narrow(lines).select(LINE, F.col("_metadata.file_path").alias(FILE))
    line = F.col(LINE)
    given = options.character("escape")
    styles = [_Quoting(dialect, escape) for escape in ([given] if given else [dialect.quote, "\\"])]
    measures = [
        F.struct(
            F.count_if(~line.rlike(style.whole_line)).alias("odd_lines"),
            F.count_if(line.rlike(style.sign_of_use)).alias("signs"),
            F.count_if(line.rlike(style.open_line)).alias("open_lines"),
            (F.sum(style.quotes(line)) % 2).alias("unpaired"),
        )
        for style in styles
    ]
    by_file = lines.where(line.contains(dialect.quote)).groupBy(FILE).agg(F.array(*measures)).collect()

    def misfit(index: int) -> tuple[int, int]:
        return sum(row[1][index].odd_lines for row in by_file), -sum(row[1][index].signs for row in by_file)

    best = min(range(len(styles)), key=misfit)
    open_files = {file: counts[best] for file, counts in by_file if counts[best].open_lines}
    for file, counts in open_files.items():
        if counts.unpaired or options.get("multiLine") == "false":
            opening = lines.where((F.col(FILE) == file) & line.rlike(styles[best].open_line)).take(1)
            which = "the line" if counts.open_lines == 1 else "a line such as"
            raise quote_error(files, f"{files.request.within(file)}, on {which} {excerpt(opening[0][0])}")
    return replace(dialect, escape=styles[best].escape, multiline=bool(open_files))


def with_line_end(files: InputFiles, dialect: Dialect) -> Dialect:
    """The dialect with LF as its line end, which also serves CRLF, unless the file ends lines with
    CR alone.
    """
    if not dialect.whole_files or dialect.line_end:
        return dialect
    head = files.head(lineSep="\n").decode(
        dialect.encoding if dialect.encoding in UTF16 else "latin-1", "ignore"
    )
    return dialect if re.match("[^\r\n]*\r+[^\r\n]", head) else replace(dialect, line_end="\n")


def quote_error(files: InputFiles, where: str) -> SparkEvalError:
    return SparkEvalError(
        f"a quote is not closed properly{where}. Mend it, or set {files.request.options.key('quote')} "
        "to '' if quotes are ordinary text in this file."
    )


def excerpt(text: str) -> str:
    text = text.strip("\r\n")
    return repr(text if len(text) <= _LONGEST_EXAMPLE else text[:_LONGEST_EXAMPLE] + "...")


def java_literal(text: str) -> str:
    """A Java regular expression for exactly this text."""
    return "".join(char if char.isascii() and char.isalnum() else f"\\x{{{ord(char):x}}}" for char in text)


class _Quoting:
    """Patterns for one way of writing a quote inside quotes: doubled, or after a backslash as Spark does."""

    def __init__(self, dialect: Dialect, escape: str) -> None:
        self.escape = escape
        quote, mark, delimiter = map(java_literal, (dialect.quote, escape, dialect.delimiter))
        self._quote = quote
        self._escaped = quote * 2 if escape == dialect.quote else f"{mark}."
        start = f" *+{quote}" if dialect.padded else quote
        opened = f"{start}(?:[^{quote}{mark}]++|{self._escaped})*+"
        cell = f"(?:{opened}{quote} *+|(?!{start})(?:(?!{delimiter}).)*+)"
        self.whole_line = f"(?s)^\ufeff?+{cell}(?:{delimiter}{cell})*+\\s*$"
        self.open_line = f"(?s)^\ufeff?+(?:{cell}{delimiter})*+{opened}$"
        self.sign_of_use = f"(?<!^|{delimiter}|\\\\){mark}{quote}(?!$|{delimiter}|{quote})"

    def quotes(self, line: Column) -> Column:
        """How many quotes open or close a cell."""
        return F.regexp_count(F.regexp_replace(line, self._escaped, ""), F.lit(self._quote))
