import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import spark_eval as se
from tests.splits.helpers import pandas_of
from tests.support import frame

EIGHTY = {"train": 0.8, "test": 0.2}


def counts(table, by, part="split"):
    return pd.crosstab([table[name].astype(str) for name in by], table[part])


def assert_within_a_row(cells, shares):
    cells = cells.reindex(columns=list(shares), fill_value=0).to_numpy()
    errors = cells - np.outer(cells.sum(axis=1), list(shares.values()))
    assert np.abs(errors).max() < 1 - 1e-9
    assert np.abs(errors.sum(axis=0)).max() < 1 - 1e-9


@pytest.mark.parametrize("key", ["id", None])
def test_parts_ignore_partitioning_and_order(spark, key):
    df = spark.range(0, 1000, numPartitions=1).selectExpr("id", "map('k', id) AS tags")
    layouts = [
        df,
        df.repartition(7),
        df.selectExpr("CAST(999 - id AS INT) AS id", "map('k', 999 - id) AS tags"),
    ]
    first, *others = (se.split(layout, "auto", key=key, seed=3) for layout in layouts)
    parts = {name: first.where(F.col("split") == name).collect() for name in ("train", "dev", "test")}
    assert [len(rows) for rows in parts.values()] == [600, 200, 200]
    expected = {row.id: name for name, rows in parts.items() for row in rows}
    assert sorted(expected) == list(range(1000))
    for other in others:
        assert {row.id: row.split for row in other.collect()} == expected


def test_a_million_rows_split_98_1_1(spark):
    result = se.split(spark.range(1_000_000), "auto", key="id")
    assert dict(result.groupBy("split").count().collect()) == {
        "train": 980_000,
        "dev": 10_000,
        "test": 10_000,
    }


def test_a_rare_class_is_shared_exactly_for_every_seed(spark):
    df = spark.range(100).selectExpr("id", "id < 10 AS y")
    tests = set()
    for seed in (0, 1, -5):
        table = pandas_of(se.split(df, EIGHTY, key="id", stratify="y", seed=seed))
        assert counts(table, ["y"])["test"].tolist() == [18, 2]
        tests.add(frozenset(table.id[table.split == "test"]))
    assert len(tests) == 3


def test_a_one_row_class_is_placed_with_a_warning(spark):
    df = frame(spark, id=range(11), y=list("aaaaabbbbbc"))
    with pytest.warns(se.SparkEvalWarning, match="1 stratum has fewer rows than the 2 parts, such as 'y=c'"):
        table = pandas_of(se.split(df, EIGHTY, key="id", stratify="y"))
    assert counts(table, ["y"])[["train", "test"]].to_numpy().tolist() == [[4, 1], [4, 1], [1, 0]]


@pytest.mark.filterwarnings("ignore::spark_eval.SparkEvalWarning")
def test_many_tiny_strata_stay_within_a_row_under_either_ansi_mode(spark, either_ansi_mode):
    rng = np.random.default_rng(1)
    columns = {
        "row `id`": [f"k{n}" for n in range(900)],
        "geo.zone": rng.choice(np.array(["東", "o'x", None]), 900).tolist(),
        "value": rng.geometric(0.01, 900).astype(float),
    }
    shares = {"it's": 0.57, "b\\": 0.29, "c": 0.13, "d": 0.01}
    options = {"key": "ROW `id`", "stratify": ["geo.zone", "value"], "output_column": "a.`b"}
    table = pandas_of(se.split(frame(spark, columns), shares, **options))
    assert sorted(table["row `id`"]) == sorted(columns["row `id`"])
    assert_within_a_row(counts(table.fillna("none"), ["geo.zone", "value"], "a.`b"), shares)


def test_a_continuous_column_is_stratified_by_its_deciles(spark):
    price = np.random.default_rng(0).lognormal(0, 3, 500)
    df = frame(spark, id=range(515), price=[*price.tolist(), *[None, np.nan, np.inf] * 5])
    table = pandas_of(se.split(df, EIGHTY, key="id", stratify="price"), "id")
    table["decile"] = [*pd.qcut(price, 10, labels=False), *[-1] * 15]
    assert counts(table, ["decile"])["test"].tolist() == [3] + [10] * 10


def test_bins_cut_whole_numbers_and_keep_a_dominant_value_apart(spark):
    df = spark.range(200).selectExpr("id", "IF(id < 190, 0, id) AS claim")
    table = pandas_of(se.kfold(df, 10, key="id", stratify="claim", bins=4))
    assert sorted(table.fold[table.claim > 0]) == list(range(10))


def test_groups_stay_whole_and_shares_count_them(spark):
    df = spark.range(600).selectExpr("id", "CAST(sqrt(id) AS INT) AS user")
    parts = pandas_of(se.split(df, EIGHTY, group="user", key="id"))[["user", "split"]].drop_duplicates()
    assert parts.user.is_unique
    assert parts.split.value_counts().to_dict() == {"train": 20, "test": 5}


def test_grouped_stratified_folds_go_by_the_rarest_label(spark):
    df = frame(spark, user=np.repeat([1, 2, 3, 4], 3), y=[0, 1, 1, 0, 1, 1, 0, 0, 0, 0, 0, 0])
    result = se.kfold(df, 2, group="user", stratify="y")
    table = pandas_of(result)
    assert result.dtypes == [("user", "bigint"), ("y", "bigint"), ("fold", "int")]
    assert counts(table, ["y"], "fold").to_numpy().tolist() == [[4, 4], [2, 2]]
    assert (table.groupby("user").fold.nunique() == 1).all()
    with pytest.raises(se.SparkEvalError, match="5 folds from 4 groups"):
        se.kfold(df, 5, group="user", stratify="y")


def test_many_folds_are_even(spark):
    table = pandas_of(se.kfold(spark.range(130).selectExpr("id", "id % 2 AS y"), 40, key="id", stratify="y"))
    assert_within_a_row(counts(table, ["y"], "fold"), dict.fromkeys(range(40), 1 / 40))


def test_an_inexact_split_keeps_parts_as_the_table_grows_and_a_second_is_independent(spark):
    small, large = (se.split(spark.range(n), EIGHTY, key="id", exact=False) for n in (300, 10_000))
    again = se.split(large, EIGHTY, key="id", exact=False, output_column="again")
    table = pandas_of(se.kfold(again, 5, key="id", exact=False), "id")
    assert table.split[:300].equals(pandas_of(small, "id").split)
    tested = table[table.split == "test"]
    # Four standard deviations each.
    assert len(tested) == pytest.approx(2000, abs=160)
    assert (tested.again == "test").mean() == pytest.approx(0.2, abs=0.036)
    assert (tested.fold == 4).mean() == pytest.approx(0.2, abs=0.036)


def test_identical_rows_stay_together_without_a_key(spark):
    table = pandas_of(se.split(spark.range(300).selectExpr("id % 30 / 7 AS x"), EIGHTY))
    assert (table.groupby("x").split.nunique() == 1).all()
    assert (table.split == "test").sum() == 60


def test_an_empty_part_is_warned_about(spark):
    with pytest.warns(se.SparkEvalWarning, match="No row is in 'test': the table has only 2 rows"):
        assert se.split(spark.range(2), {"train": 0.9, "test": 0.1}, key="id").count() == 2


def test_leave_one_out_numbers_keys_or_groups_in_order(spark):
    df = spark.range(40).selectExpr("100 - id AS id", "char(99 - id % 3) AS site")
    table = pandas_of(se.leave_one_out(se.leave_one_out(df, key="id"), group="site", output_column="g"), "id")
    assert table.fold.tolist() == list(range(40))
    assert dict(zip(table.site, table.g, strict=True)) == {"a": 0, "b": 1, "c": 2}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: se.split(df, key="holes"), r"'holes' \(key\) is null in 2 rows"),
        (lambda df: se.split(df, EIGHTY, key=["id", "holes"], exact=False), r"'holes' \(key\) is null"),
        (lambda df: se.split(df, group="holes", stratify="y"), r"'holes' \(group\) is null in 2 rows"),
        (lambda df: se.leave_one_out(df, key="holes"), r"'holes' \(key\) is null"),
        (lambda df: se.split(df, key="twice"), "twice=0 is in 2 rows. Pass it as group="),
        (lambda df: se.split(df, key="twice", stratify="y"), "twice=0 is in 2 rows"),
        (lambda df: se.leave_one_out(df, key="twice"), "twice=0 is in 2 rows"),
        (lambda df: se.split(df.select("x", "x")), "2 columns named 'x'"),
        (lambda df: se.split(df, key="x"), r"'x' \(key\) has type double"),
        (lambda df: se.split(df, key="ids"), "Did you mean 'id'"),
        (lambda df: se.split(df, stratify="list"), "must be a single value"),
        (lambda df: se.split(df, output_column="Y"), "already has a column 'Y'"),
        (lambda df: se.split(df, EIGHTY, stratify="y", exact=False), "cannot go with stratify"),
        (lambda df: se.split(df, "auto", exact=False), "cannot go with 'auto'"),
        (lambda df: se.split(df, exact="no"), "exact must be True or False"),
        (lambda df: se.split(df, seed=1.5), "seed must be a whole number"),
        (lambda df: se.split(df, stratify=["y", "id"], bins=3), "no stratify column is continuous"),
        (lambda df: se.split(df, stratify="y", bins={"x": 3}), "bins names 'x'"),
        (lambda df: se.split(df.where("id < 0"), key="id"), "no rows"),
        (lambda df: se.kfold(df, 11, key="id"), "11 folds from 10 rows"),
        (lambda df: se.kfold(df, 1), "folds must be at least 2"),
        (lambda df: se.leave_one_out(df), "needs key="),
        (lambda df: se.leave_one_out(df.sparkSession.range(10_001), key="id"), "limited to 10,000 rows"),
    ],
)
def test_bad_input_is_refused(spark, call, message):
    columns = [
        "id % 2 AS y",
        "IF(id < 2, NULL, id) AS holes",
        "id % 9 AS twice",
        "id / 3 AS x",
        "array(id) AS list",
    ]
    with pytest.raises(se.SparkEvalError, match=message):
        call(spark.range(10).selectExpr("id", *columns))
