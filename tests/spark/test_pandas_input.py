import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from spark_eval import SparkEvalError
from spark_eval.spark.columns import find_field
from spark_eval.spark.frames import from_pandas, to_arrow

NOON = dt.datetime(2024, 7, 1, 12)


def objects(*cells):
    return pd.Series(list(cells), dtype=object)


# For each column: its values, their Spark type, and what Spark then holds.
CASES = {
    "floats": (np.array([0.5, np.nan], "float32"), "float", [0.5, None]),
    "halves": (np.array([0.5, 1], "float16"), "float", [0.5, 1.0]),
    "unsigned": (np.array([255, 0], "uint8"), "smallint", [255, 0]),
    "hashes": (np.array([2**64 - 1, 0], "uint64"), "decimal(20,0)", [2**64 - 1, 0]),
    "nullable": (pd.array([2**53 + 1, None], "Int64"), "bigint", [2**53 + 1, None]),
    "flags": (pd.array([True, None], "boolean"), "boolean", [True, None]),
    "strings": (pd.array(["a", None], "string"), "string", ["a", None]),
    "default text": (["NA", None], "string", ["NA", None]),
    "text and NaN": (objects("a", np.nan), "string", ["a", None]),
    "flags and NaN": (objects(True, np.nan), "boolean", [True, None]),
    "flags and numbers": (objects(True, 0), "bigint", [1, 0]),
    "numbers": (objects(1, 0.5), "double", [1.0, 0.5]),
    "numbers and text": (objects(7, "007"), "string", ["7", "007"]),
    "nothing": (objects(None, pd.NA), "string", [None, None]),
    "money": (objects(Decimal("1.50"), pd.NA), "decimal(3,2)", [Decimal("1.50"), None]),
    "categories": (pd.Categorical(["b", None], ["a", "b"]), "string", ["b", None]),
    "numbered categories": (pd.Categorical([3, None]), "bigint", [3, None]),
    "bins": (pd.cut([1, 7], [0, 5, 10]), "string", ["(0, 5]", "(5, 10]"]),
    "months": (pd.PeriodIndex(["2024-07", None], freq="M"), "string", ["2024-07", None]),
    "sparse": (pd.arrays.SparseArray([0, 2]), "bigint", [0, 2]),
    "days": (objects(NOON.date(), pd.NaT), "date", [NOON.date(), None]),
    "clock": (objects(NOON.time(), None), "string", ["12:00:00", None]),
    "spans": (pd.to_timedelta(["1s", None]), "interval day to second", [dt.timedelta(seconds=1), None]),
    "lists": (objects([0.5, 1], np.nan), "array<double>", [[0.5, 1.0], None]),
    "arrays": (objects(np.ones(2, "float32"), np.zeros(2, "float32")), "array<float>", [[1, 1], [0, 0]]),
    "both": (objects(np.ones(1, "float32"), np.array([0.1])), "array<double>", [[1.0], [0.1]]),
    "records": (objects({"a": 1}, None), "struct<a:bigint>", [(1,), None]),
}


def test_each_kind_of_column_keeps_its_values(spark):
    frame = pd.DataFrame({name: values for name, (values, _, _) in CASES.items()})
    before = repr(frame.to_dict())
    df = from_pandas(spark, frame)
    assert dict(df.dtypes) == {name: kind for name, (_, kind, _) in CASES.items()}
    rows = df.collect()
    assert {name: [row[name] for row in rows] for name in CASES} == {n: case[2] for n, case in CASES.items()}
    assert repr(frame.to_dict()) == before


def test_zoned_times_keep_their_instant_and_others_are_on_the_sessions_clock(spark):
    naive = pd.Series(np.array(["2024-07-01T12:00:00.000001999", "NaT"], "datetime64[ns]"))
    offsets = objects(pd.Timestamp("2024-07-01T12:00+02:00"), pd.Timestamp("2024-07-01T12:00Z"))
    frame = pd.DataFrame({"naive": naive, "zoned": naive.dt.tz_localize("Asia/Tokyo"), "offsets": offsets})
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        rows = from_pandas(spark, frame).selectExpr(*[f"unix_micros({name})" for name in frame]).collect()
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    noon, hour = int(NOON.replace(tzinfo=dt.timezone.utc).timestamp()) * 10**6, 3600 * 10**6
    assert [tuple(row) for row in rows] == [
        (noon + 4 * hour + 1, noon - 9 * hour + 1, noon - 2 * hour),
        (None, None, noon),
    ]


def test_any_label_names_a_column_and_a_repeated_one_fails_only_when_used(spark):
    labels = pd.Index([0, ("p", "new"), "is.late`", "x", "x"], dtype=object, tupleize_cols=False)
    df = from_pandas(spark, pd.DataFrame([[1, 2, 3, 4, 5]], pd.Index([9], name="id"), labels))
    assert df.columns == ["0", "p_new", "is.late`", "x", "x", "id"]
    assert tuple(df.first()) == (1, 2, 3, 4, 5, 9)
    with pytest.raises(SparkEvalError, match="2 columns named 'x'"):
        find_field(df.schema, "x", "label")


def test_a_frame_may_have_no_rows_but_not_no_columns(spark):
    df = from_pandas(spark, pd.DataFrame({"y": np.array([], "int64"), "c": pd.Categorical([])}))
    assert (df.columns, df.collect()) == (["y", "c"], [])
    with pytest.raises(SparkEvalError, match="no columns"):
        to_arrow(pd.DataFrame())
