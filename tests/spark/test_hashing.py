"""Golden pins. If one fails, users' rows have changed parts: mend the code, never the numbers."""

import pytest

import spark_eval as se
from spark_eval.spark.hashing import content_hash, identity_hash, salt
from tests.splits.helpers import pandas_of, setting

KEYS = {
    "int": "42",
    "tiny": "42Y",
    "long": "42L",
    "whole_decimal": "CAST(42 AS DECIMAL(38, 10))",
    "decimal": "CAST('-0.00000025' AS DECIMAL(10, 8))",
    "wider_decimal": "CAST('-0.00000025' AS DECIMAL(38, 20))",
    "huge": "CAST('123456789012345678901234567890' AS DECIMAL(38, 0))",
    "text": "'Zoë 東京'",
    "binary": "X'00ff'",
    "flag": "TRUE",
    "date": "DATE '2024-03-10'",
    "midnight": "TIMESTAMP '2024-03-10 00:00:00Z'",
    # New York's clocks skipped this hour.
    "instant": "TIMESTAMP '2024-03-10 02:30:01.000002Z'",
    "wall_clock": "TIMESTAMP_NTZ '2024-03-10 02:30:01.000002'",
}
CONTENT = {
    "map": "map('b', 2.5D, 'a', NULL)",
    "nested": "array(named_struct('x.y', 1, 'z', array(0.5F, NULL)), NULL)",
    "nothing": "CAST(NULL AS STRING)",
    "odd": "array(double('nan'), double('-inf'), 1E300, -0.0D)",
}
PINNED = {
    "int": 7642686998014668922,
    "tiny": 7642686998014668922,
    "long": 7642686998014668922,
    "whole_decimal": 7642686998014668922,
    "decimal": -7884856059412778434,
    "wider_decimal": -7884856059412778434,
    "huge": -9082531589416885857,
    "text": -2395903444314914272,
    "binary": -1202644209636283752,
    "flag": 7692843778104952359,
    "date": -8215676235569141033,
    "midnight": -8215676235569141033,
    "instant": -5391988064137731584,
    "wall_clock": -5391988064137731584,
    "composite": 8050112215766827572,
    "content": -7481503843010603636,
}


def table(spark, columns):
    # The dependence on id keeps the optimizer from folding the hash away from generated code.
    return spark.range(1).selectExpr(*(f"IF(id = 0, {sql}, NULL) AS {name}" for name, sql in columns.items()))


@pytest.mark.parametrize(
    ("zone", "ansi"), [("UTC", "true"), ("America/New_York", "false"), ("Asia/Kathmandu", "true")]
)
def test_hashes_are_pinned_under_any_session(spark, zone, ansi):
    with setting(spark, "spark.sql.session.timeZone", zone), setting(spark, "spark.sql.ansi.enabled", ansi):
        df = table(spark, KEYS | CONTENT)
        salted, fields = salt("split", 7, "split"), df.schema.fields
        hashes = [identity_hash([field], salted) for field in fields[: len(KEYS)]]
        hashes += [identity_hash([fields[0], fields[7]], salted), content_hash(df.schema, salted)]
        found = dict(zip([*KEYS, "composite", "content"], df.selectExpr(*hashes).first(), strict=True))
    assert found == PINNED


def test_equal_values_of_different_types_agree():
    assert PINNED["int"] == PINNED["tiny"] == PINNED["long"] == PINNED["whole_decimal"]
    assert PINNED["decimal"] == PINNED["wider_decimal"]
    assert PINNED["date"] == PINNED["midnight"]
    assert PINNED["instant"] == PINNED["wall_clock"]
    assert len(set(PINNED.values())) == len(PINNED) - 6


def test_content_tells_rows_apart_but_not_layouts(spark):
    rows = [("ab", "c", {"x": 1, "y": 2}), ("a", "bc", {"x": 1, "y": 2}), ("a", None, {}), (None, "a", {})]
    df = spark.createDataFrame(rows, "a string, b string, m map<string, int>").coalesce(1)
    flipped = df.selectExpr("map_from_entries(reverse(map_entries(m))) AS m", "b", "a AS A")
    one, other = (t.selectExpr(f"{content_hash(t.schema, 1)} AS h") for t in (df, flipped))
    hashes = [row.h for row in one.union(other).collect()]
    assert hashes[:4] == hashes[4:]
    assert len(set(hashes)) == 4


def test_assignments_are_pinned(spark):
    df = spark.range(24).selectExpr(
        "id", "concat('u', id % 9) AS user", "CAST(id % 5 = 0 AS INT) AS y", "sqrt(id) AS size"
    )
    parts = {"a": 0.5, "b": 0.3, "c": 0.2}
    columns = ["id", "user", "y", "size"]
    made = {
        "default": se.split(df, key="id"),
        "stratified": se.split(df, parts, key="id", stratify="y", seed=7),
        "binned": se.split(df, parts, key=["user", "id"], stratify="size", bins=3),
        "stable": se.split(df, parts, key="id", exact=False),
        "grouped": se.split(df, parts, group="user", stratify="y"),
        "content": se.split(df, parts),
        "folds": se.kfold(df, 4, key="id", stratify="y", seed=7),
    }
    found = {}
    for name, result in made.items():
        assert result.columns[:-1] == columns
        found[name] = "".join(str(part)[:2] for part in pandas_of(result, "id").iloc[:, -1])
    assert found == {
        "default": "detetrtetrtetrdetrtrdetrdetetrtrtrtrdetrtrtetrtr",
        "stratified": "acaacabcaabababcbacbaaba",
        "binned": "cbaacaabaabbbacabbacaaac",
        "stable": "ccacbcabbbcbccbbaabaacaa",
        "grouped": "aaababccaaaababccaaaabab",
        "content": "bbcacaabaaabaacbacaaabbc",
        "folds": "311213032212103001302302",
    }
