import datetime as dt
import math
import random

import pytest

from spark_eval import SparkEvalError
from spark_eval.readers.request import InputSource, Needs, Options, RawTable, ReadRequest
from spark_eval.readers.shaping import with_needed_columns
from tests.readers.reading import columns, read, refusal, saved
from tests.support import frame

DAY, MOMENT = dt.date(2024, 3, 14), dt.datetime(2024, 3, 14, 15, 4)
# For each column: two cells as typed, and what they mean.
NUMBERS = {
    "whole": (["9007199254740993", "-3"], [9007199254740993, -3]),
    "point": (["1.234", "1.5e-3"], [1.234, 0.0015]),
    "comma": (["1,234", "-0,5"], [1.234, -0.5]),
    "english": (["1,234", "1,234,567.5"], [1234.0, 1234567.5]),
    "german": (["1.234", "1.234,5"], [1234.0, 1234.5]),
    "french": (["1\u00a0234,5", "\u221212,5 %"], [1234.5, -0.125]),
    "gaps": (["NaN", "-inf"], [None, -math.inf]),
    "lists": (["[0.25, 0.75]", "[1. 0.]"], [[0.25, 0.75], [1.0, 0.0]]),
}
CLASSES = {
    "flags": (["TRUE", "false"], [True, False]),
    "mixed": (["True", "0.0"], [1, 0]),
    "absent": (["NA", "2.000000000000000000e+00"], [None, 2]),
    "fraction": (["1.6", "1"], [1.6, 1.0]),
    "countries": (["NA", " DE "], ["NA", "DE"]),
    "codes": (["007", "7.0"], ["007", "7"]),
    "words": (["TRUE", "Unsure"], ["true", "Unsure"]),
}
TIMES = {
    "iso": (["2024-03-14T17:04:00+02:00", "2024-03-14 15:04"], [MOMENT, MOMENT]),
    "days": (["2024-03-14", "NA"], [DAY, None]),
    "european": (["14.03.2024 15:04", "01/02/2024"], [MOMENT, dt.datetime(2024, 2, 1)]),
    "american": (["3/14/2024 3:04 PM", "1/2/2024 12:00:00 am"], [MOMENT, dt.datetime(2024, 1, 2)]),
    "named": (["14-Mar-24", "December 1, 2024"], [DAY, dt.date(2024, 12, 1)]),
    "slashes": (["2024/3/14 15:04:00 UTC", "2024-03-14T15:04Z"], [MOMENT, MOMENT]),
    "steps": (["3", "10"], [3, 10]),
}


def converted(spark, cells, options=None, **needs):
    source = InputSource("t.csv", options=options or {})
    request = ReadRequest(spark, source, Needs(**needs), "input", Options(source.options, "input"))
    df = with_needed_columns(request, RawTable(frame(spark, cells), untyped=True))
    # The session's clock, whatever the zone of this machine.
    shown = [df[name].cast("timestamp_ntz") if kind == "timestamp" else name for name, kind in df.dtypes]
    return columns(df.select(*shown))


@pytest.mark.usefixtures("either_ansi_mode")
def test_each_spelling_gives_its_value_and_type(spark):
    cases = NUMBERS | CLASSES | TIMES
    cells = {name: typed for name, (typed, _) in cases.items()}
    found = converted(spark, cells, numbers=list(NUMBERS), classes=list(CLASSES), times=list(TIMES))
    assert repr(found) == repr({name: meant for name, (_, meant) in cases.items()})


def test_every_kind_of_space_goes_from_either_end_of_a_text_and_nothing_else_does(spark):
    spaces = " \t\r\n\u00a0\u202f\ufeff\0"
    # The last byte of à is that of a no-break space.
    texts = ["a", "a b", "!~", "\x7f", "à", "été", "東京"]
    typed = [one for text in texts for space in spaces for one in (text, space + text, text + space)]
    meant = [one.strip(spaces) for one in typed]
    found = converted(spark, {"a": [*typed, *spaces, ""]}, texts=["a"])
    assert found == {"a": meant + [None] * (len(spaces) + 1)}


def test_any_double_survives_either_decimal_mark(spark):
    rng = random.Random(3)
    values = [rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20) for _ in range(300)]
    cells = {"a": [repr(v) for v in values], "b": [repr(v).replace(".", ",") for v in values]}
    assert converted(spark, cells, numbers=["a", "b"]) == {"a": values, "b": values}


@pytest.mark.parametrize(
    ("role", "cells", "expected"),
    [
        ("numbers", ["1,234", "5"], r"'1,234', where the mark .* Set input\.options\.decimalMark"),
        ("numbers", ["0,5", "0.5"], "'0,5', but also '0.5'"),
        ("numbers", ["0.5", "1d"], "'1d', which is not a number"),
        ("classes", ["1", "#REF!"], "'#REF!', which is a spreadsheet's error"),
        ("times", ["01/02/2024"], r"'01/02/2024', where day or month .* Set input\.options\.dateOrder"),
        ("times", ["31/02/2024"], "'31/02/2024', which is no day"),
        ("times", ["2024-03-14", "45365"], "'45365', which is not a date"),
    ],
)
def test_a_doubtful_value_is_named_with_its_column(spark, role, cells, expected):
    with pytest.raises(SparkEvalError, match=f"column 'x' holds {expected}"):
        converted(spark, {"x": cells}, **{role: ["x"]})


def test_options_settle_doubtful_values(spark):
    options = {"decimalMark": ",", "dateOrder": "dmy"}
    found = converted(spark, {"x": ["1,234"], "t": ["01/02/24"]}, options, numbers=["x"], times=["t"])
    assert found == {"x": [1.234], "t": [dt.date(2024, 2, 1)]}
    assert converted(spark, {"t": ["20240314"]}, {"dateFormat": "yyyyMMdd"}, times=["t"]) == {"t": [DAY]}


def test_a_bad_number_is_traced_to_its_file(spark, tmp_path):
    saved(tmp_path, "p\n" + "0.5\n" * 500, "a.csv")
    saved(tmp_path, "p\n0.5\nabout 1\n", "b.csv")
    assert f"column 'p' holds 'about 1' in {tmp_path}/b.csv," in refusal(spark, tmp_path, numbers=["p"])


def test_a_filter_compares_values_and_spares_the_rows_it_drops_from_checks(spark, tmp_path):
    text = (
        "Age,day,zip,p\n30.5,14/03/2024,007,1\n9,14/03/2024,007,bad\n40,01/03/2024,007,3\n40,14/03/2024,7,4\n"
    )
    condition = "age > 30 AND day >= '2024-03-02' AND zip = '007'"
    df = read(spark, saved(tmp_path, text), filter=condition, numbers=["p"], keep_others=True)
    assert columns(df) == {"Age": ["30.5"], "day": ["14/03/2024"], "zip": ["007"], "p": [1]}
