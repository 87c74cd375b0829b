import traceback

import pytest

from spark_eval import SparkEvalError
from spark_eval.readers.read_table import read_table
from spark_eval.readers.request import InputSource, Needs, redact

SECRET = "s3cr/et@+1"


@pytest.mark.parametrize(
    "source",
    [
        InputSource(f"s3a://AKIA:{SECRET}@bucket/preds"),
        InputSource(f"abfss://box@account.example/preds?sv=1&sig={SECRET}"),
        InputSource(
            format="jdbc", options={"url": f"jdbc:postgresql://db.example/x?user=me&password={SECRET}"}
        ),
        InputSource(
            format="jdbc", options={"url": f"jdbc:sqlserver://db.example;user=me;password={{{SECRET}}};"}
        ),
        InputSource(format="jdbc", options={"url": f"jdbc:oracle:thin:me/{SECRET}@db.example:1521/x"}),
        InputSource(format="snowflake", options={"sfPassword": SECRET}),
        InputSource("preds", options={"fs.s3a.secret.key": SECRET}),
    ],
    ids=range(7),
)
def test_a_credential_is_hidden_wherever_it_is_echoed(source):
    echo = f"{source!r} {source.describe()} {source.path} {dict(source.options)} refused {SECRET}"
    assert "s3cr" not in redact(echo, [source])
    assert "s3cr" not in repr(source)


def test_ordinary_text_is_left_alone():
    text = "Cannot read hdfs://node:8020/day=1/a@b.csv: column 'key' holds 'pass'."
    assert redact(text, [InputSource("hdfs://node:8020/day=1/a@b.csv", options={"sep": ";"})]) == text


def test_a_failed_read_leaves_no_credential_in_its_error_or_the_log(spark, tmp_path, capfd):
    url = f"jdbc:nothing:none;user=me;password={SECRET}"
    sources = [
        InputSource(format="jdbc", options={"url": url, "dbtable": "t"}),
        InputSource(f"{tmp_path}/none.csv;token={SECRET}", format="csv"),
    ]
    for source in sources:
        with pytest.raises(SparkEvalError, match=r"no JDBC driver|no such file") as caught:
            read_table(spark, source, Needs())
        assert caught.value.__context__ is None
        assert "s3cr" not in "".join(traceback.format_exception(caught.value))
    assert "s3cr" not in "".join(capfd.readouterr())
