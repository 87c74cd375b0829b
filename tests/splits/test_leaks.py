"""With default settings, held-out rows and training rows never mix."""

import uuid

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from sklearn.neighbors import KNeighborsClassifier

import spark_eval as se
from spark_eval.spark.frames import spark_frame

SHARES = {"train": 0.8, "test": 0.2}


@pytest.fixture(scope="module")
def table(spark, tmp_path_factory):
    """The feature is noise, and is nearly the same in all rows of a user, as is the label."""
    rng, user = np.random.default_rng(0), np.arange(400) // 4
    rows = pd.DataFrame({"id": range(400), "user": user, "label": (rng.random(100) < 0.2).astype(int)[user]})
    rows = rows.assign(x=rng.random(100)[user] + 1e-9 * rng.random(400), noise=rng.random(400))
    path = tmp_path_factory.mktemp("leaks") / "rows.parquet"
    rows.to_parquet(path)
    return spark.read.parquet(str(path))


def widened(df):
    """Spark prints only the first 25 columns of a step in a plan."""
    return df.selectExpr("*", *(f"{at} AS filler_{at}" for at in range(30)))


@pytest.mark.parametrize("shape", [lambda df: df, widened], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    "sql", ["monotonically_increasing_id()", "uuid()", "bigint(rand(1) * 1e15)", "concat(id, current_date())"]
)
def test_a_key_that_can_change_is_refused(table, shape, sql):
    df = shape(table.repartition(3)).withColumn("made", F.expr(sql)).withColumn("row", F.expr("string(made)"))
    for call in (
        lambda: se.split(df, SHARES, key="row"),
        lambda: se.kfold(df, group="row"),
        lambda: se.split(df, SHARES, exact=False),
        lambda: se.split_by_time(df, time="id", group="user", key="row", last=1),
        lambda: se.audit_split(df.withColumn("split", F.lit("train")), key="row"),
    ):
        with pytest.raises(se.SparkEvalError, match=r"between two readings.*read it back"):
            call()
    se.split(df.where("row != ''").orderBy(F.rand(2)), SHARES, key="id", exact=False)


@pytest.mark.parametrize("shape", [lambda df: df, widened], ids=["narrow", "wide"])
def test_the_clock_is_refused_as_a_hashed_column(table, shape):
    for source in (table, spark_frame(table.toPandas())):
        with pytest.raises(se.SparkEvalError, match="With no key, whole rows are hashed"):
            se.split(shape(source).withColumn("loaded", F.current_timestamp()), SHARES, exact=False)
    # A sample changes which rows there are, and no row's part.
    assert se.split(shape(table).where("rand(1) < 2"), SHARES, exact=False).count() == 400


def test_a_key_from_a_udf_is_refused_only_if_it_changes(table):
    random, steady = F.udf(lambda _: uuid.uuid4().hex), F.udf(lambda id_: f"row {id_}")
    with pytest.raises(se.SparkEvalError, match="comes from a UDF"):
        se.split(table.withColumn("row", random("id")), SHARES, key="row", exact=False)
    assert se.split(table.withColumn("row", steady("id")), SHARES, key="row", exact=False).count() == 400


@pytest.fixture(scope="module")
def parts(spark, table, tmp_path_factory):
    """Under names of its own, and after Parquet."""
    path = str(tmp_path_factory.mktemp("leaks") / "parts")
    se.split(table, {"fit": 0.8, "later": 0.2}, key="id", stratify="label", output_column="a").write.parquet(
        path
    )
    return spark.read.parquet(path).withColumnRenamed("a", "part")


def held_out(df):
    return sorted(df.where("part IN ('later', 'test')").select("id").toPandas()["id"])


def test_rebalance_leaves_held_out_rows_alone(parts):
    balanced = se.rebalance(parts, key="id")
    assert (held_out(balanced), balanced.count() > 500) == (held_out(parts), True)
    unmarked = parts.withColumn("part", F.expr("IF(part = 'fit', 'train', 'test')"))
    with pytest.raises(se.SparkEvalError, match="dataset_column='part'"):
        se.rebalance(unmarked, key="id")


def test_evaluate_does_not_pool_the_parts_and_knows_the_training_one(parts):
    keywords = {"task": "binary", "scores": ["x", "noise"], "key": "id"}
    for call in (
        lambda: se.evaluate(parts, **keywords),
        lambda: se.evaluate(parts, dataset_column="user", **keywords),
        lambda: se.evaluate(
            parts.drop("part", "label"), truth=parts.select("id", "label", "part"), **keywords
        ),
        lambda: se.evaluate(
            se.split(parts, {"dev": 0.5, "test": 0.5}, key="id"), dataset_column="split", **keywords
        ),
        lambda: se.tune_threshold(parts, maximize="f1", **keywords),
        lambda: se.evaluate(parts, "ranking", scores="x", query="user", item="id"),
    ):
        with pytest.raises(se.SparkEvalError, match="Pass dataset_column='part'"):
            call()
    named = parts.selectExpr("id", "label", "x", "noise", "IF(part = 'fit', 'train', 'test') AS split")
    for df, more, dataset, verdict in (
        (parts, {"dataset_column": "part"}, "fit", "in_doubt"),
        (parts.where("part = 'fit'"), {}, None, "in_doubt"),
        (parts.where("part = 'later'"), {}, None, "not_tested"),
        (named, {}, None, "in_doubt"),
    ):
        result = se.evaluate(df, **keywords, **more)
        assert se.select(result, maximize="accuracy", dataset=dataset).verdict == verdict


NEAREST = {"estimators": {"m": KNeighborsClassifier(1)}, "task": "binary", "folds": 3}


def test_folds_keep_a_cluster_together(table):
    folds = se.cross_validate(table, features=["x"], cluster="user", **NEAREST)
    assert folds.predictions.select("user", "fold").distinct().count() == 100
    assert folds.pooled.value("accuracy") < 0.8  # It would be 1 if a user's other rows were in training.
    with pytest.raises(se.SparkEvalError, match="clusters of 'user' are in several folds"):
        se.cross_validate(
            se.kfold(table, key="id"), features=["x"], cluster="user", **NEAREST | {"folds": "fold"}
        )


def test_resampled_rows_never_reach_a_validation_fold(table):
    smote = se.rebalance(table, method="smote", features=["noise"], key="id")
    after, within = (
        se.cross_validate(df, features=["noise"], key="id", **NEAREST, **more)
        for df, more in ((smote, {}), (table, {"rebalance": "smote"}))
    )
    assert (after.predictions.count(), after.pooled.value("f1")) == (400, within.pooled.value("f1"))
    with pytest.raises(se.SparkEvalError, match="Split first, and then rebalance"):
        se.kfold(smote)
    unmarked = smote.select("noise", "label")
    for call in (
        lambda: se.kfold(unmarked),
        lambda: se.cross_validate(unmarked, features=["noise"], **NEAREST),
    ):
        with pytest.raises(se.SparkEvalError, match="the column that marks the new rows was dropped"):
            call()
    with pytest.raises(se.SparkEvalError, match="rebalance='oversample'"):
        se.cross_validate(se.rebalance(table, key="id"), features=["noise"], **NEAREST)
