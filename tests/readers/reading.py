"""Write a file, read it back."""

import pytest

from spark_eval import SparkEvalError
from spark_eval.readers.read_table import read_table
from spark_eval.readers.request import InputSource, Needs


def saved(folder, content, name="t.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def read(spark, path, options=None, filter=None, format=None, **needs):
    return read_table(spark, InputSource(str(path), None, format, options or {}, filter), Needs(**needs))


def columns(df):
    rows = df.collect()
    return {name: [row[index] for row in rows] for index, name in enumerate(df.columns)}


def refusal(spark, path, **arguments):
    with pytest.raises(SparkEvalError) as caught:
        read(spark, path, **arguments)
    message = str(caught.value)
    assert "\n" not in message
    assert "org.apache" not in message
    assert "__spark_eval" not in message
    return message
