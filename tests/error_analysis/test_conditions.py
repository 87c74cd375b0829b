"""A finding's condition selects exactly its rows, whatever the column's type, name and values."""

import pytest
from pyspark.sql import functions as F

import spark_eval as se
from tests.support import padded, with_settings

TEXTS = ["O'Hare", 'a "b" \\ c\\', "${env:HOME}", "x' OR '1'='1", "", " é\n", "null", "50%_"]
NAME = "a.b `c` ${d}"


def slices_checked_by_spark(df, **keywords):
    """`df` has `label` 0, so the error is the mean of `prediction`."""
    result = se.find_slices(df, "binary", key="id", min_support=50, top=30, **keywords)
    found = result.to_pandas()
    sums = [F.expr(f"count_if({sql})") for sql in found["condition"]]
    sums += [F.expr(f"avg(IF({sql}, prediction, NULL))") for sql in found["condition"]]
    assert list(df.select(*sums).first()) == pytest.approx([*found["rows"], *found["value"]])
    assert df.where(found["condition"][0]).count() == found["rows"][0]
    return set(found["slice"]), result.notes


def table(spark, groups, *columns):
    """30 groups of 200 rows. The first so many are all wrong."""
    df = spark.range(6_000).selectExpr("id", "int(id % 30) AS g", "id DIV 30 AS n")
    return df.select("id", F.lit(0).alias("label"), F.expr(f"int(g < {groups}) AS prediction"), *columns)


def test_awkward_texts_stay_text(spark, either_ansi_mode):
    values = F.array(*map(F.lit, [*TEXTS, None]))
    df = table(spark, 9, F.when(F.col("g") < 9, F.get(values, "g")).otherwise("fine").alias(NAME))
    shown = ["O'Hare", 'a "b" \\ c\\', "${env:HOME}", "x' OR '1'='1", "''", "' é\\n'", "null", "50%_"]
    assert slices_checked_by_spark(df, depth=1, features=NAME)[0] == {
        f"{NAME} is missing",
        *(f"{NAME} = {x}" for x in shown),
    }


def test_every_type_can_be_cut(spark):
    midnight = "TIMESTAMP '2024-03-01 00:00:00'"
    columns = {
        "flag = true": "g = 0 AS flag",
        "single >= 0.7": "float(IF(g = 1, 0.7 + n / 1000, IF(g = 29, 'NaN', 0.69 - n / 1000))) AS single",
        "gap is missing": "IF(g = 2, IF(n < 100, NULL, double('NaN')), IF(n = 0, double('inf'), n)) AS gap",
        "money < -0.25": "CAST(IF(g = 3, -26 - n % 9, n % 9 - 25) / 100 AS DECIMAL(10, 2)) AS money",
        "code = 9007199254740993": "9007199254740992 + IF(g = 4, 1, 2 * (n % 3)) AS code",
        "day >= 2024-02-01": "date_add(DATE '2024-02-01', int(IF(g = 5, n, -1 - n))) AS day",
        "moment < 2024-03-01": f"{midnight} + make_dt_interval(IF(g = 6, -1 - n, n), n % 24) AS moment",
        "hour of clock = 23": "make_timestamp_ntz(2024, 1, 1 + n % 28, IF(g = 7, 23, n % 23), 0, 0) AS clock",
        "weekday of shift = Sunday": "date_add(DATE '2024-01-01', int(7 * n + IF(g = 8, 6, n % 6))) AS shift",
        "note is present": "IF(g = 9, concat('note ', n), NULL) AS note",
    }
    gate = padded(F.expr("IF(g = 10, 'A1', 'B22')"), "gate", 5)
    df = table(spark, 11, *map(F.expr, columns.values()), gate)
    with with_settings(spark, {"spark.sql.session.timeZone": "Asia/Kolkata"}):
        found, notes = slices_checked_by_spark(df, depth=1, features=df.columns[3:])
    assert found == {*columns, "gate = 'A1   '"}
    assert notes[-1].startswith("Times are in Asia/Kolkata.")


def test_texts_that_a_collation_takes_for_one_are_one_slice(spark):
    if spark.version < "4":
        pytest.skip("Spark 3.5 has no collations")
    city = "collate(IF(g < 2, IF(n % 2 = 0, 'L\\'Aquila', 'L\\'AQUILA'), 'Rome'), 'UTF8_LCASE') AS city"
    assert slices_checked_by_spark(table(spark, 2, F.expr(city)), features="city")[0] == {"city = l'aquila"}
