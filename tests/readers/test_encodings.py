"""Bytes become the text that was saved."""

from __future__ import annotations

import pytest

from spark_eval.readers.encodings import detect_encoding

TEXTS = [
    "y,c\n1,a\n",
    "y,c\n1,Sœst €\n0,naïve façade\n",
    "y,c\n1,§±\n0,¿½\n",
    "y,c\r\n1,“a” – b…\r\n",
    "id\tprice\tlabel\n0\t€5\t0\n1\tx\t1\n2\tx\t0\n",  # The library ranks windows-1252 first for this.
]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_short_texts_are_read_in_every_encoding(text, encoding):
    content = text.encode(encoding)
    assert content.decode(detect_encoding(content)).lstrip("\ufeff") == text


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-le", "utf-32-be"])
def test_utf_32_is_not_taken_for_utf_16(encoding):
    assert detect_encoding(TEXTS[1].encode(encoding)) is None
