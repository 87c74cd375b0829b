"""A text file's encoding, and decoding in Spark those that Spark 4 refuses."""

from __future__ import annotations

import re

from pyspark.sql import Column
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError
from spark_eval.readers.encodings import UTF8, WESTERN, WIDE, decode_text, encoding_of
from spark_eval.readers.files import InputFiles
from spark_eval.readers.options import Options

REPLACEMENT = "\ufffd"
_HIGH_BYTES = bytes(range(0x80, 0x100))
# Western words have an accent here and there; other scripts are nothing but high bytes.
_OTHER_SCRIPT = r"[\x80-\xff]{4}"
_MULTIBYTE = re.compile(r"jis|932|936|949|950|gb|big5|euc|2022|johab|hz|utf")


def spark_charset(encoding: str) -> str:
    """What to tell Spark. ISO-8859-1 hands over each byte untouched, for `decoded` to finish."""
    return encoding.upper().replace("16-", "16") if encoding in (UTF8, *WIDE) else "ISO-8859-1"


def read_head(files: InputFiles, head: bytes) -> tuple[str, str]:
    """The encoding of the files that start with these bytes, and that start as text."""
    options, found = files.request.options, encoding_of(head)
    encoding = found if found in WIDE or options.encoding in (None, UTF8) else str(options.encoding)
    if encoding.startswith("utf-32-"):
        raise SparkEvalError("Spark reads UTF-32 only with a byte-order mark, so save it as UTF-8.")
    if encoding in WIDE:
        if found not in WIDE and b"\0" not in head:
            raise SparkEvalError(f"it is not {options.get('encoding')}, so remove {options.key('encoding')}.")
        head = files.head(lineSep="\n")  # Cutting lines at every 0x0D byte has damaged the first.
    elif encoding == WESTERN and not options.encoding and _has_other_script(head):
        raise other_script_error(options)
    return encoding, decode_text(head, encoding)


def other_script_error(options: Options) -> SparkEvalError:
    return SparkEvalError(f"its text is not UTF-8, UTF-16 or windows-1252, so set {options.key('encoding')}.")


def is_other_script(content: Column) -> Column:
    """`_has_other_script` in Spark, for bytes beyond the head."""
    return F.decode(content, "ISO-8859-1").rlike(_OTHER_SCRIPT) & is_broken_utf8(content.cast("string"))


def _has_other_script(head: bytes) -> bool:
    lines = [line for line in head.split(b"\n") if re.search(_OTHER_SCRIPT.encode(), line)]
    return any(REPLACEMENT in line.decode(UTF8, "replace") for line in lines)


def decoded(text: Column, encoding: str) -> Column:
    """The true text of a value that Spark read as `spark_charset(encoding)`."""
    if encoding in (UTF8, *WIDE):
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
