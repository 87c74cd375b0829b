import pytest

from spark_eval import SparkEvalError
from spark_eval.readers.header import find_delimiter, find_layout
from spark_eval.readers.request import Options


def found(text, wanted=("y", "p"), **given):
    options = Options(given, "truth")
    delimiter, rows = find_delimiter(text, wanted, options)
    layout = find_layout(rows, wanted, options)
    return delimiter, layout.line, layout.header


@pytest.mark.parametrize("wanted", [("y", "p"), ()], ids=["named", "unnamed"])
@pytest.mark.parametrize(
    ("text", "delimiter", "line"),
    [
        ("y;p;q\n1;0,5;0,5\n0;0,1;0,2", ";", 1),
        ("y\tp\tq\n1\ta, b\tc;d", "\t", 1),
        ("sep=|\ny|p|q\n1|2|3", "|", 2),
        ("Scores, by day\n\ny,p,q\n1,2,3\n4,5,6", ",", 3),
        ("Scores,,\nRows,2,\n,,\ny,p,q\n1,2,3", ",", 4),
        ('"Two\nlines"\ny,p,q\n1,2,3', ",", 3),
    ],
)
def test_the_delimiter_and_header_are_found(text, delimiter, line, wanted):
    assert found(text, wanted) == (delimiter, line, ["y", "p", "q"])


def test_a_delimiter_after_each_row_but_not_the_header_adds_a_nameless_column():
    assert found("y,p\n1,2,\n3,4,") == (",", 1, ["y", "p", ""])


def test_data_above_the_header_is_skipped_only_on_request():
    with pytest.raises(SparkEvalError, match=r"line 1 looks like data.*truth\.options\.headerRow to 2"):
        found("1,2\ny,p\n3,4")
    assert found("1,2\ny,p\n3,4", headerRow="2") == (",", 2, ["y", "p"])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"headerRow": "0"}, "headerRow must be a line number from 1"),
        ({"headerRow": "9"}, "no header starts on that line"),
        ({"quote": "''"}, "quote must be one character"),
        ({"sep": ""}, "delimiter is empty"),
        ({"sep": ";", "delimiter": ","}, "given twice"),
        ({"header": "maybe"}, "header must be one of 'true', 'false'"),
    ],
)
def test_a_bad_option_is_named(given, expected):
    with pytest.raises(SparkEvalError, match=expected):
        found("y,p\n1,2", **given)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"delimeter": ";"}, "Did you mean 'delimiter'"),
        ({"decimal": ","}, "Did you mean 'decimalMark'"),
        ({"mode": "DROPMALFORMED"}, "remove input.options.mode"),
        ({"timeZone": "CET"}, "spark.sql.session.timeZone"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(given, expected):
    with pytest.raises(SparkEvalError, match=expected):
        Options(given, "input").require_effective()


def test_other_options_go_to_spark():
    options = Options({"pathGlobFilter": "*.csv", "recursiveFileLookup": True, "sep": "tab"}, "input")
    options.require_effective()
    assert options.for_spark == {"pathGlobFilter": "*.csv", "recursiveFileLookup": "true"}
    assert options.delimiter == "\t"
