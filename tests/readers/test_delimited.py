import csv
import gzip
import io
import random

import pytest

from spark_eval.readers.files import HEAD_LINES
from tests.readers.reading import columns, read, refusal, saved

NEEDS = {"numbers": ["p"], "classes": ["y"], "texts": ["id", "city"]}
CLEAN = {"p": [0.25, None, 1234.5], "y": [1, 0, 1], "id": ["007", "8", "9"], "city": ["NA", "Sœst €", "a, b"]}
# Rows enough that what follows them lies beyond the head.
FILLER = "1,0.5,x\n" * (HEAD_LINES + 10)

FORMS = {
    "german spreadsheet": (
        "Vorhersagen;;;\r\n\r\n ID ;City;Y;P;\r\n007;NA;TRUE;0,25;\r\n;;;;\r\n8;Sœst €;false;NA;\r\n"
        "9;a, b;1,0;1.234,5;\r\n",
        "cp1252",
    ),
    "unicode text": (
        "\ufeffid\tcity\ty\tp\r\n007\tNA\t1\t.25\r\n8\tSœst €\t0\t\n\r\n9\ta, b\t1\t1234.5",
        "utf-16-le",
    ),
    "padded, with a mark and old line ends": (
        '\ufeff"id", city, y, p\r007, NA, 1.0, 25%\r  \r8, Sœst € , 0.0, n/a\r9, "a, b", 1, "1,234.5"\r',
        "utf-8",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(spark, tmp_path, form):
    text, encoding = FORMS[form]
    assert columns(read(spark, saved(tmp_path, text, encoding=encoding), **NEEDS)) == CLEAN


def test_a_folder_of_compressed_parts_reads_whole_and_keeps_its_folder_names(spark, tmp_path):
    root = tmp_path / "parts [1] é"
    saved(root, gzip.compress(b"y|p\n1|0.5\ny|p\n0|0.25\n"), "zip=007/a.csv.gz")
    saved(root, "Y |P\n1|0.75\n", "zip=010/b.csv")
    saved(root, "y|p\n", "zip=010/empty.csv")
    saved(root, "", "_SUCCESS")
    df = read(spark, root, numbers=["p"], classes=["y"], texts=["zip"])
    assert sorted(map(tuple, df.collect())) == [(0.25, 0, "007"), (0.5, 1, "007"), (0.75, 1, "010")]


def test_a_part_with_other_columns_is_refused_unless_the_filter_rules_it_out(spark, tmp_path):
    saved(tmp_path, "y,p\n1,0\n1,0\n", "day=1/a.csv")
    saved(tmp_path, "p,y\n1,0\n", "day=2/b.csv")
    assert "b.csv is not the header 'y', 'p'" in refusal(spark, tmp_path, classes=["y"])
    assert columns(read(spark, tmp_path, filter="day = 1", classes=["y"])) == {"y": [1, 1]}


@pytest.mark.parametrize("style", [{}, {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}])
def test_any_text_survives_in_other_columns_even_beyond_the_head(spark, tmp_path, style):
    rng = random.Random(7)
    notes = ["".join(rng.choices([*'a0 ,"\n\\é#', "\r\n"], k=rng.randint(1, 8))) for _ in range(60)]
    out = io.StringIO()
    csv.writer(out, **style).writerows([0, "00.50", note] for note in notes)
    df = read(
        spark, saved(tmp_path, "y,p,note\r\n" + FILLER + out.getvalue()), classes=["y"], keep_others=True
    )
    assert [tuple(row) for row in df.where("y = 0").collect()] == [(0, "00.50", note) for note in notes]


def test_a_quoted_break_is_seen_even_where_both_halves_look_like_rows(spark, tmp_path):
    path = saved(tmp_path, "y,p,note\n" + FILLER + '0,0.1,"café\n0,0.2,b"\n', encoding="cp1252")
    assert columns(
        read(spark, path, {"encoding": "windows-1252"}, classes=["y"], texts=["note"]).where("y = 0")
    )["note"] == ["café\n0,0.2,b"]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (
            "0,0,5,x\n1,0.5\n",
            "the row '0,0,5,x' (like 1 more) does not have one cell for each of the 3 columns",
        ),
        ('0,0.5,"never closed\n1,0.5,x\n', "not closed properly, on the line '0,0.5,\"never closed'"),
        ('0,0.5,"stray\n1,0.5,"another\n', "a quote is not closed properly"),
    ],
)
def test_a_malformed_row_beyond_the_head_is_refused(spark, tmp_path, ending, expected):
    assert expected in refusal(spark, saved(tmp_path, "y,p,note\n" + FILLER + ending), classes=["y"])


def test_a_row_of_totals_is_never_taken_for_data_unasked(spark, tmp_path):
    path = saved(tmp_path, "id,y\na,1\nb,2\nTotal,3\n")
    assert "'Total,3', looks like a row of totals. Set input.options.totalsRow" in refusal(
        spark, path, texts=["y"]
    )
    assert columns(read(spark, path, {"totalsRow": "drop"}, texts=["y"])) == {"y": ["1", "2"]}


def test_a_large_file_is_read_in_parallel_and_a_value_may_equal_its_header(spark, tmp_path):
    path = saved(tmp_path, "y\n" + "Y\nN\ny\n" * 1000)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "2500")
    try:
        df = read(spark, path, texts=["y"]).selectExpr("y", "spark_partition_id() AS task")
        found = columns(df)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert sorted(found["y"]) == sorted(["Y", "N", "y"] * 1000)
    assert len(set(found["task"])) == 3


def test_options_settle_what_cannot_be_found(spark, tmp_path):
    path = saved(tmp_path, '#note\n"Москва::-999\nТверь::2\n', encoding="cp1251")
    assert "input.options.encoding" in refusal(spark, path)
    options = {"encoding": "windows-1251", "sep": "::", "quote": "", "comment": "#", "header": "false"}
    df = read(spark, path, options | {"null_value": "-999"}, numbers=["_c1"], texts=["_c0"])
    assert columns(df) == {"_c1": [None, 2], "_c0": ['"Москва', "Тверь"]}


def test_names_stay_text_and_a_repeated_one_matters_only_when_used(spark, tmp_path):
    path = saved(tmp_path, ",is.late,a`b,Größe 'x',n,N\n0,1,2,3,4,5\n")
    df = read(spark, path, texts=["IS.LATE", "a`b", "größe_'x'", "elsewhere"])
    assert columns(df) == {
        "_c0": ["0"],
        "IS.LATE": ["1"],
        "a`b": ["2"],
        "größe_'x'": ["3"],
        "n": ["4"],
        "N_5": ["5"],
    }
    assert "several columns named 'n'" in refusal(spark, path, texts=["n"])


def test_utf_32_is_refused(spark, tmp_path):
    path = saved(tmp_path, "y,city\r\n1,Sœst €\r\n0,東京\r\n", encoding="utf-32")
    assert "not all UTF-8, UTF-16 or windows-1252. Save it as UTF-8" in refusal(spark, path, classes=["y"])


@pytest.mark.parametrize("between", ["", FILLER], ids=["in the head", "beyond it"])
def test_a_mixture_of_utf_8_and_windows_1252_is_refused(spark, tmp_path, between):
    path = saved(tmp_path, f"y,p,city\n0,0.5,Sœst €\n{between}".encode() + "0,0.5,Zürich\n".encode("cp1252"))
    assert "set input.options.encoding to the one encoding" in refusal(
        spark, path, classes=["y"], texts=["city"]
    )


def test_a_replacement_character_that_the_file_really_holds_is_text(spark, tmp_path):
    assert columns(read(spark, saved(tmp_path, "y,city\n1,Z\ufffdrich\n"), texts=["city"])) == {
        "city": ["Z\ufffdrich"]
    }
