"""Finding a text file's encoding, and decoding in Spark the encodings that Spark 4 refuses."""

from __future__ import annotations

import codecs
import math
import re

from pyspark.sql import Column
from pyspark.sql import functions as F

from spark_eval.base.errors import SparkEvalError, require_package
from spark_eval.readers.files import LONGEST_HEAD_LINE, InputFiles
from spark_eval.readers.request import Options

UTF8, WINDOWS_1252 = "utf-8", "cp1252"
UTF16 = ("utf-16", "utf-16-le", "utf-16-be")
_REPLACEMENT = "\ufffd"
_HIGH_BYTES = bytes(range(0x80, 0x100))
# Any bytes decode as windows-1252. A run of high bytes shows another script, and these pairs show UTF-8.
_NOT_WINDOWS_1252 = r"[\x80-\xff]{4}|[\xc2-\xc5\xe2][\x80-\xbf]|\xef\xbb\xbf"
_MULTIBYTE = re.compile(r"jis|932|936|949|950|gb|big5|euc|2022|johab|hz|utf")


def detect_encoding(sample: bytes) -> str | None:
    """UTF8, WINDOWS_1252 or one of UTF16. None if the bytes are none of those."""
    require_package("charset_normalizer", "Reading a text file")
    from charset_normalizer import from_bytes

    candidates = ["utf_16_le", "utf_16_be"] if b"\0" in sample[:2] else ["utf_8", "utf_16", "cp1252"]
    # The library's own ranking takes some valid UTF-8, such as a table with a euro sign, for windows-1252.
    matches = from_bytes(sample, cp_isolation=candidates, threshold=math.inf)
    best = min(matches, key=lambda match: match.encoding == WINDOWS_1252, default=None)
    if best is None or "\0" in str(best)[:4]:  # UTF-32 decodes with zeros between the letters.
        return None
    if best.encoding == WINDOWS_1252 and re.search(_NOT_WINDOWS_1252.encode(), sample):
        return None
    return codecs.lookup(best.encoding).name


def read_head(files: InputFiles, head: bytes) -> tuple[str, str]:
    """The encoding of the files, and their `head` as text."""
    options = files.request.options
    if is_wide := b"\0" in head[:256].rstrip(b"\0\n"):
        head = files.head(lineSep="\n")  # Cutting lines at every 0x0D byte would damage UTF-16.
        head = head[: len(head) // 2 * 2]
    elif len(head) >= LONGEST_HEAD_LINE:  # It may have been cut within a character.
        head = head.rstrip(_HIGH_BYTES)
    if (encoding := options.encoding or detect_encoding(head)) is None or encoding.startswith("utf-32"):
        raise encoding_error(options, encoding)
    if is_wide != (encoding in UTF16) and options.encoding:
        raise SparkEvalError(f"it is not {options.get('encoding')}, so remove {options.key('encoding')}.")
    if encoding == "utf-16":  # Spark needs the byte order, to find the ends of lines.
        encoding = "utf-16-be" if head.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    return encoding, head.decode(encoding, "replace").lstrip("\ufeff")


def encoding_error(options: Options, encoding: str | None = None) -> SparkEvalError:
    return SparkEvalError(
        f"its text is not all {encoding or 'UTF-8, UTF-16 or windows-1252'}. Save it as UTF-8, or set "
        f"{options.key('encoding')} to the one encoding that all of it has, such as windows-1252."
    )


def spark_charset(encoding: str) -> str:
    """The charset to give Spark. ISO-8859-1 passes each byte through unchanged, for `decoded` to finish."""
    return encoding.upper().replace("16-", "16") if encoding in (UTF8, *UTF16) else "ISO-8859-1"


def is_misread(line: Column, encoding: str, options: Options) -> Column:
    """Whether a line from `InputFiles.lines` shows that the file has another encoding."""
    if encoding == UTF8:
        # A regular expression sees a bad byte as the replacement character, and `contains` sees the byte.
        return line.rlike(_REPLACEMENT) & ~line.contains(_REPLACEMENT)
    if encoding == WINDOWS_1252 and not options.encoding:
        return F.decode(line.cast("binary"), "ISO-8859-1").rlike(_NOT_WINDOWS_1252)
    return F.lit(False)


def decoded(text: Column, encoding: str) -> Column:
    """The true text of a value that Spark read as `spark_charset(encoding)`."""
    if encoding in (UTF8, *UTF16):
        return text
    if _MULTIBYTE.search(encoding):
        decode = F.udf(lambda data: None if data is None else bytes(data).decode(encoding, "replace"))
        return decode(F.encode(text, "ISO-8859-1"))
    return F.translate(text, _HIGH_BYTES.decode("latin-1"), _HIGH_BYTES.decode(encoding, "replace"))
