"""From the bytes of a file to its text, for configs and data alike."""

from __future__ import annotations

import codecs
import math

from spark_eval.base.dependencies import require_package

UTF8 = "utf-8"
WESTERN = "utf-8 or windows-1252"
"""Each line or value is UTF-8 if it can be, so that parts saved on different systems read alike."""
WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
"""In these a line end is more than its one byte, so a file cannot be cut at any newline."""
_CANDIDATES = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_WIDE_SAMPLE = 256


def encoding_of(start: bytes) -> str:
    """UTF8, WESTERN or one of WIDE, for a file that starts with these bytes."""
    sample, candidates = start, ["utf_8"]
    # Wide text has zero bytes. Given the choice without them, the library takes some short texts for UTF-16.
    if b"\0" in start[:_WIDE_SAMPLE].rstrip(b"\0\n"):
        sample, candidates = start[: min(len(start), _WIDE_SAMPLE) // 4 * 4], _CANDIDATES
    elif start.isascii():
        return UTF8
    require_package("charset_normalizer", "A file that is not ASCII")
    from charset_normalizer import from_bytes

    found = from_bytes(sample, cp_isolation=candidates, threshold=math.inf).best()
    name = WESTERN if found is None else codecs.lookup(found.encoding).name
    if name == "utf-16":
        return "utf-16-le" if start.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
    return name if name in (UTF8, *WIDE) else WESTERN


def decode_text(content: bytes, encoding: str) -> str:
    """Without a byte-order mark. A wide text may have been cut within a character."""
    if encoding == WESTERN:
        return "\n".join(map(_western_line, content.split(b"\n"))).lstrip("\ufeff")
    return content.decode(encoding, "ignore" if encoding in WIDE else "replace").lstrip("\ufeff")


def _western_line(line: bytes) -> str:
    try:
        return line.decode(UTF8)
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")
