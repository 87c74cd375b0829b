"""Finding a text file's encoding, and decoding those that Spark 4 refuses."""

from __future__ import annotations

import codecs
import re

from pyspark.sql import Column
from pyspark.sql import functions as F

from spark_eval.core.errors import SparkEvalError
from spark_eval.readers.files import InputFiles

UTF8 = "utf-8"
WESTERN = "utf-8 or windows-1252"
"""Each value is UTF-8 if it can be, so that parts saved on different systems read alike."""
REPLACEMENT = "\ufffd"

_WIDE = {
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16LE",
    "utf-16-be": "UTF-16BE",
    "utf-32": "UTF-32",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_HIGH_BYTES = bytes(range(0x80, 0x100))
_MULTIBYTE = re.compile(r"jis|932|936|949|950|gb|big5|euc|2022|johab|hz|utf")


def is_wide(encoding: str) -> bool:
    """Whether a line end is more than its one byte, so that a file cannot be cut at any newline."""
    return encoding in _WIDE


def spark_charset(encoding: str) -> str:
    """What to tell Spark. ISO-8859-1 hands over each byte untouched, for `decoded` to finish."""
    return "UTF-8" if encoding == UTF8 else _WIDE.get(encoding, "ISO-8859-1")


def read_head(files: InputFiles, head: bytes) -> tuple[str, str]:
    """The encoding of the files that start with these bytes, and that start as text."""
    options = files.request.options
    encoding = _wide_encoding(head) or options.encoding or UTF8
    if is_wide(encoding):
        if not _wide_encoding(head) and b"\0" not in head:
            raise SparkEvalError(f"it is not {options.get('encoding')}, so remove {options.key('encoding')}.")
        # Cutting lines at every 0x0D byte has damaged this head.
        return encoding, files.head(lineSep="\n").decode(encoding, "ignore").lstrip("\ufeff")
    if encoding != UTF8:
        return encoding, head.decode(encoding, "replace")
    try:
        return UTF8, codecs.getincrementaldecoder(UTF8)().decode(head + b"\n").lstrip("\ufeff")
    except UnicodeDecodeError:
        lines = [_western(line) for line in head.split(b"\n")]
    # Western words have an accent here and there; other scripts are nothing but high bytes.
    foreign = (line for line in head.split(b"\n") if re.search(rb"[\x80-\xff]{4}", line))
    if not options.encoding and any(REPLACEMENT in line.decode(UTF8, "replace") for line in foreign):
        raise SparkEvalError(
            f"its text is not UTF-8, UTF-16 or windows-1252, so set {options.key('encoding')}."
        )
    return WESTERN, "\n".join(lines)


def decoded(text: Column, encoding: str) -> Column:
    """The true text of a value that Spark read as `spark_charset(encoding)`."""
    if encoding == UTF8 or is_wide(encoding):
        return text
    raw = F.encode(text, "ISO-8859-1")
    if encoding == WESTERN:
        as_utf8 = raw.cast("string")
        return F.when(is_broken_utf8(as_utf8), decoded(text, "cp1252")).otherwise(as_utf8)
    if _MULTIBYTE.search(encoding):
        return F.udf(lambda data: None if data is None else bytes(data).decode(encoding, "replace"))(raw)
    return F.translate(text, _HIGH_BYTES.decode("latin-1"), _HIGH_BYTES.decode(encoding, "replace"))


def is_broken_utf8(text: Column) -> Column:
    # A regular expression sees bad bytes as the replacement character, and `contains` sees the bytes.
    return text.rlike(REPLACEMENT) & ~text.contains(REPLACEMENT)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if re.match(rb"(?:[^\0]\0){3}", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[^\0]){3}", head) else None


def _western(line: bytes) -> str:
    try:
        return line.decode(UTF8)
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")
