"""No repeated or null key gets through, whichever way its type is checked."""

import pytest

import spark_eval as se
from spark_eval.engine import keys

FORMS = {
    "a running number": ["n"],
    "a scattered number": ["n * 1000003 - 77777777"],
    "text": ["md5(string(n))"],
    "a date and text": ["date_add(DATE '2024-01-01', int(n DIV 10))", "string(n % 10)"],
}


def rows_counted(spark, form, numbers="id"):
    names = [f"k{at}" for at in range(len(FORMS[form]))]
    parts = [f"{sql} AS {name}" for sql, name in zip(FORMS[form], names, strict=True)]
    df = spark.range(200, numPartitions=2).selectExpr(f"{numbers} AS n")
    df = df.selectExpr(*parts, "1 AS label", "1 AS prediction")
    return se.evaluate(df, "binary", key=names, metrics=["true_positives"]).value("true_positives")


@pytest.mark.parametrize("form", FORMS)
def test_one_repeat_or_null_is_refused(spark, form):
    assert rows_counted(spark, form) == 200
    with pytest.raises(se.SparkEvalError, match="repeats in the table: 1 of its values"):
        rows_counted(spark, form, "IF(id = 199, 3, id)")
    with pytest.raises(se.SparkEvalError, match="is null in 1 rows"):
        rows_counted(spark, form, "nullif(id, 199)")


@pytest.mark.parametrize("most_suspects", [4, 1000])
def test_keys_that_only_share_a_hash_pass_and_repeats_are_counted_exactly(spark, monkeypatch, most_suspects):
    monkeypatch.setattr(keys, "_hash_sql", lambda parts: f"pmod(xxhash64({', '.join(parts)}), 64)")
    monkeypatch.setattr(keys, "MAX_SUSPECTS", most_suspects)
    assert rows_counted(spark, "text") == 200
    with pytest.raises(se.SparkEvalError, match="repeats in the table: 30 of its values"):
        rows_counted(spark, "text", "id % 170")
