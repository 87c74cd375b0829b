"""Bytes become the text that was saved."""

import pytest

from spark_eval.readers.encodings import decode_text, encoding_of

TEXTS = ["y,c\n1,a\n", "y,c\n1,Sœst €\n0,naïve façade\n", "y,c\n1,§±\n0,¿½\n", "y,c\r\n1,“a” – b…\r\n"]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_short_texts_are_read_in_every_encoding(text, encoding):
    content = text.encode(encoding)
    assert decode_text(content, encoding_of(content)) == text


def test_lines_from_two_systems_may_be_mixed():
    content = "é€\n".encode() + "ü\n".encode("cp1252")
    assert decode_text(content, encoding_of(content)) == "é€\nü\n"
