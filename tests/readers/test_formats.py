import datetime as dt
import gzip
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_eval import SparkEvalError
from spark_eval.readers import columnar
from spark_eval.readers.read_table import read_table
from spark_eval.readers.request import InputSource, Needs
from tests.readers.reading import columns, read, refusal, saved
from tests.support import frame, spark_jobs

RECORDS = [{"Y": True, "p": 0.5, "città": "007"}, {"Y": 0, "p": "NA", "città": "Sœst"}]
NEEDS = {"classes": ["y"], "numbers": ["p"], "texts": ["città"]}
MEANT = {"p": [0.5, None], "y": [1, 0], "città": ["007", "Sœst"]}
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\r\n" for record in RECORDS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl.gz", gzip.compress(LINES.encode("cp1252"))),
        ("t.txt", ("\ufeff" + LINES).encode("utf-16-le")),
        ("t.json", ("\ufeff" + json.dumps(RECORDS, indent=2)).encode()),
        ("t.JSON", json.dumps({"data": RECORDS}).replace('"NA"', "NaN").encode()),
    ],
    ids=["lines", "utf-16", "array", "wrapped"],
)
def test_json_reads_in_every_form(spark, tmp_path, name, content):
    found = columns(read(spark, saved(tmp_path, content, name), **NEEDS))
    assert pd.DataFrame(found).equals(pd.DataFrame(MEANT))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"y": 1}\n{"y": 0}{"y": 1}\n{"y": \n', """the line '{"y": 0}{"y": 1}' (like 1 more) is not one"""),
        ('{\n"y": 1\n}\n{\n"y": 0\n}\n', "neither one valid JSON array of objects nor one object a line"),
        ('{"y": 1}\n{"Y": 0}\n', "one key has the spellings 'Y', 'y'"),
    ],
)
def test_json_that_spark_would_read_in_part_is_refused(spark, tmp_path, text, expected):
    assert expected in refusal(spark, saved(tmp_path, text, "t.json"), classes=["y"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(spark, tmp_path):
    day, path = dt.date(2024, 2, 1), tmp_path / "t.xlsx"
    rows = [["Title"], [], [None, "Y ", "p", "città", "day"], [None, True, 0.5, 7, day], []]
    book = workbook(path, notes=[["Read me"]], data=[*rows, [None, 0, "#N/A", "Sœst", day]])
    book["data"]["D4"].number_format = "000"
    book.save(path)
    assert columns(read(spark, path, times=["day"], **NEEDS)) == MEANT | {"day": [day, day]}


def test_a_workbook_that_leaves_doubt_is_refused(spark, tmp_path):
    path = tmp_path / "t.xlsx"
    workbook(path, old=[["y"], [1]], new=[["y"], ["=1+1"]])
    assert "sheets 'old', 'new', so name one in input.options.sheet" in refusal(spark, path, texts=["y"])
    assert "cell A2 has no stored result" in refusal(spark, path, options={"sheet": "new"}, texts=["y"])


def test_parquet_costs_no_job_beyond_sparks_own(spark, tmp_path):
    (tmp_path / "zip=007").mkdir()
    table = pa.table({"Y": ["a"], "scores": [{"new": 0.5}], "other": [1]})
    pq.write_table(table, tmp_path / "zip=007" / "t.parquet")
    with spark_jobs(spark) as plain:
        spark.read.parquet(str(tmp_path))
    with spark_jobs(spark) as ours:
        df = read(spark, tmp_path, filter="other = 1", classes=["y"], numbers=["scores.new"], texts=["zip"])
    assert len(ours) == len(plain)
    assert columns(df) == {"scores.new": [0.5], "y": ["a"], "zip": ["007"]}


@pytest.mark.parametrize("on_this_disk", [True, False])
def test_parquet_with_nanosecond_times_reads(spark, tmp_path, monkeypatch, on_this_disk):
    nanos = [1_700_000_000_123_456_789, -1, None]
    table = {
        "naive": pa.array(nanos, pa.timestamp("ns")),
        "zoned": pa.array(nanos, pa.timestamp("ns", "Europe/Paris")),
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "count": pa.array([255, 0, 1], pa.uint8()),
        "span": pa.array(nanos, pa.duration("ns")),
        "nested": pa.array([nanos] * 3, pa.list_(pa.timestamp("ns"))),
        "nothing": pa.nulls(3),
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet", version="2.6")
    if not on_this_disk:
        monkeypatch.setattr(columnar, "_is_local_file", lambda *_: False)
    df = read(spark, tmp_path / "t.parquet", times=["naive"], keep_others=True)
    times = [
        dt.datetime(2023, 11, 14, 22, 13, 20, 123456),
        dt.datetime(1969, 12, 31, 23, 59, 59, 999999),
        None,
    ]
    assert columns(
        df.selectExpr("naive", "unix_micros(zoned) AS zoned", "kind", "count", "span", "nested", "nothing")
    ) == {
        "naive": times,
        "zoned": [1_700_000_000_123_456, -1, None],
        "kind": ["a", "b", "a"],
        "count": [255, 0, 1],
        "span": nanos,
        "nested": [nanos] * 3,
        "nothing": [None] * 3,
    }


def test_orc_and_catalog_tables_read_and_a_bad_filter_is_explained(spark, tmp_path):
    frame(spark, Y=[1, 0], p=["0.5", "0.25"]).coalesce(1).write.saveAsTable(
        "saved", "orc", path=str(tmp_path / "t")
    )
    try:
        df = read_table(
            spark, InputSource(table="saved", filter="y = 0"), Needs(numbers=["p"], classes=["y"])
        )
        assert columns(df) == {"p": [0.25], "y": [0]}
    finally:
        spark.sql("DROP TABLE saved")
    assert columns(read(spark, tmp_path / "t", classes=["y"])) == {"y": [1, 0]}
    for condition, expected in [
        ("y >", "Syntax error"),
        ("yy = 1", "`yy` cannot be resolved"),
        ("y", "boolean"),
    ]:
        message = refusal(spark, tmp_path / "t", filter=condition)
        assert f"input.filter {condition!r} is not a valid SQL condition" in message
        assert expected.lower() in message.lower()
    assert "no column 'yy'. Did you mean 'Y'?" in refusal(spark, tmp_path / "t", classes=["yy"])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.csv", b"", "(?:it is empty|there is no data in it)"),
        ("t.csv", b"y,p\n", "it has a header but no rows"),
        ("t.csv", b"PAR1\x15\x04", "not csv but looks like parquet; if so, set input.format to parquet"),
        ("t.csv", gzip.compress(b"y\n1\n"), r"its name must end in \.gz"),
        ("t.parquet", b"y,p\n1,2\n3,4\n5,6\n", "not parquet but looks like csv"),
        ("t.parquet", b"PAR1 and then it was cut off", "damaged, cut short"),
        ("t.xlsx", b"\xd0\xcf\x11\xe0", "old or password-protected Excel"),
        ("_t.csv", b"y\n1\n", "Spark skips files whose names start with '_'"),
    ],
    ids=["empty", "header", "parquet", "gzip", "csv", "cut", "xls", "hidden"],
)
def test_a_file_that_is_not_what_it_claims_gets_one_sentence(spark, tmp_path, name, content, expected):
    with pytest.raises(SparkEvalError, match=rf"^Cannot read \S+ \(input\): [^\n]*{expected}[^\n]*\.$"):
        read(spark, saved(tmp_path, content, name))


def test_a_source_that_is_not_there_gets_one_sentence(spark, tmp_path):
    assert refusal(spark, tmp_path / "none.csv").endswith(
        "there is no such file or folder, so check input.path."
    )
    assert refusal(spark, tmp_path).endswith("there is no data in it.")
    assert "no data source 'nothing', so check input.format" in refusal(spark, tmp_path, format="nothing")
    with pytest.raises(SparkEvalError, match=r"no such table, so check truth\.table\.$"):
        read_table(spark, InputSource(table="none"), Needs(), "truth")


def test_a_folder_that_is_not_one_plain_table_is_refused(spark, tmp_path):
    pq.write_table(pa.table({"y": [1]}), tmp_path / "t.parquet")
    saved(tmp_path, "{}", "_delta_log/0.json")
    assert "it is a Delta table, so set input.format to delta" in refusal(spark, tmp_path)
    saved(tmp_path, "y\n1\n")
    assert "several kinds ('t.csv', 't.parquet')" in refusal(spark, tmp_path)
