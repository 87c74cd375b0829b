import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from scipy.spatial import cKDTree
from sklearn.utils.class_weight import compute_sample_weight

import spark_eval as se
from spark_eval.splits import rebalancing
from spark_eval.workers.smote import interpolate
from tests.splits.helpers import pandas_of
from tests.support import frame


@pytest.fixture
def classes(spark):
    """Training rows: 40 of a, 9 of b and 3 of c. Then 8 test rows."""
    label = ["a"] * 40 + ["b"] * 9 + ["c"] * 3 + ["a"] * 6 + ["c", None]
    return frame(spark, {"id": range(60), "is.label": label, "split": ["train"] * 52 + ["test"] * 8})


def test_weights_of_eight_against_four(spark):
    table = pandas_of(se.class_weights(frame(spark, label=[0] * 8 + [1] * 4)), "label")
    assert table.weight.tolist() == [0.75] * 8 + [1.5] * 4


def test_weights_of_many_classes_equal_scikit_learns(spark):
    label = np.random.default_rng(0).geometric(0.03, 500)
    df = frame(spark, id=range(500), label=label, split=["test"] * 500)
    table = pandas_of(se.class_weights(df, dataset=None, output_column="w"), "id")
    assert table.w.tolist() == pytest.approx(compute_sample_weight("balanced", label), rel=1e-14)


def test_weights_count_one_dataset_and_warn_of_classes_that_it_lacks(classes):
    df = classes.where("id != 59").withColumnRenamed("split", "part")
    with pytest.warns(se.SparkEvalWarning, match="weight is null: 'is.label=b'"):
        table = pandas_of(se.class_weights(df, "is.label", dataset_column="part", dataset="test"), "id")
    expected = table["is.label"].map({"a": 7 / (2 * 6), "c": 7 / (2 * 1)})
    assert table.weight.tolist() == pytest.approx(expected.tolist(), nan_ok=True)


@pytest.mark.parametrize(
    ("method", "ratio", "expected"),
    [
        ("oversample", 1.0, [40, 40, 40]),
        ("oversample", 0.2, [40, 9, 8]),
        ("undersample", 1.0, [3, 3, 3]),
        ("undersample", 0.25, [12, 9, 3]),
    ],
)
def test_only_training_rows_are_resampled_to_exact_counts(classes, method, ratio, expected):
    table = pandas_of(se.rebalance(classes, "is.label", method=method, ratio=ratio, key="id"), "id")
    train = table[table.split == "train"]
    assert list(table.columns) == classes.columns
    assert table.id[table.split == "test"].tolist() == list(range(52, 60))
    assert train.groupby("is.label").size().tolist() == expected
    for (_, rows), size, target in zip(train.groupby("is.label"), [40, 9, 3], expected, strict=True):
        assert rows.id.nunique() == min(size, target)
        assert rows.id.value_counts().max() == -(-target // size)


def test_counts_are_exact_and_repeatable_without_a_key_among_identical_rows(spark):
    df = spark.range(200).selectExpr("id < 30 AS label", "id % 4 AS x")
    one, other = (
        pandas_of(se.rebalance(t, method="undersample"), ["label", "x"]) for t in (df, df.repartition(5))
    )
    assert one.label.tolist() == [False] * 30 + [True] * 30
    assert one.equals(other)


def test_smote_draws_on_the_segment_between_two_rows(spark):
    x = [0, 2, 9, 9, 9, 9, 9, 9, 50]
    df = frame(spark, {"x.1": x, "y": x, "label": [1, 1] + [0] * 6 + [1], "split": ["train"] * 8 + ["test"]})
    table = pandas_of(se.rebalance(df, method="smote", features=["x.1", "y"]))
    made = table[table.synthetic]
    assert sorted(table.y[~table.synthetic]) == x
    assert (made.label.tolist(), set(made.split)) == ([1] * 4, {"train"})
    assert made.y.equals(made["x.1"])
    assert made.y.between(0, 2, inclusive="neither").all()
    assert made.y.is_unique


def test_smote_on_vectors_in_blocks_is_exact_and_repeatable(spark, monkeypatch):
    monkeypatch.setattr(rebalancing, "_MAX_NEW_PER_TASK", 50)
    # The small class lies on two far lines, so a point off both has bridged them.
    rows = [(n, int(n < 320), Vectors.dense([n / 320, 1000.0 * (n % 2)])) for n in range(1000)]
    df = spark.createDataFrame(rows, ["id", "label", "features"])
    options = {"method": "smote", "features": "features", "key": "id", "block_size": 100}
    one, other = (se.rebalance(t, **options).where("synthetic").collect() for t in (df, df.repartition(3)))
    points = sorted((row.id, *row.features) for row in one)
    assert points == sorted((row.id, *row.features) for row in other)
    assert len(set(points)) == 680 - 320
    assert all(0 <= x < 1 and y == 1000 * (origin % 2) for origin, x, y in points)


def test_new_points_lie_towards_the_nearest_neighbours_even_far_from_zero():
    rng = np.random.default_rng(0)
    points, new = rng.normal(size=(300, 3)) + 1e8, rng.integers(0, 4, 300)
    origins = np.repeat(np.arange(300), new)
    steps = interpolate(points, new, 3, rng) - points[origins]
    ways = points[cKDTree(points).query(points, 4)[1][origins, 1:]] - points[origins, None]
    along = np.einsum("nd,nkd->nk", steps, ways) / (ways**2).sum(axis=2)
    misses = np.linalg.norm(steps[:, None] - along.clip(0, 1)[..., None] * ways, axis=2)
    assert misses.min(axis=1).max() < 1e-6
    assert np.bincount(misses.argmin(axis=1)).min() > len(origins) / 4


def with_smote(df, *features, **options):
    return se.rebalance(df, method="smote", features=list(features), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: with_smote(df.where("id != 0"), "x"), "only one training row with 'label=true'"),
        (lambda df: with_smote(df, "holes"), "null, NaN or infinite in 1 row"),
        (lambda df: with_smote(df, "ragged"), "from 1 to 2 entries"),
        (lambda df: with_smote(df, "x", "part"), r"'part' \(features\) has type string"),
        (lambda df: with_smote(df, "x", "label"), "label 'label' is among the features"),
        (lambda df: with_smote(df), "SMOTE needs features="),
        (lambda df: with_smote(df, "x", neighbors=0), "neighbors must be at least 1"),
        (lambda df: with_smote(df, "x", output_column="x"), "already has a column"),
        (lambda df: se.rebalance(df, features=["x"]), "only for method='smote'"),
        (lambda df: se.rebalance(df, method="SMOTE"), "Did you mean 'smote'"),
        (lambda df: se.rebalance(df, ratio=2), "at most 1"),
        (lambda df: se.rebalance(df.where("label")), "hold one class"),
        (lambda df: se.rebalance(df, key="holes"), r"'holes' \(key\) is null in 1 row"),
        (lambda df: se.rebalance(df, key="part"), "part=trian is in 10 rows"),
        (lambda df: se.class_weights(df, "holes"), "null or NaN in 1 training row"),
        (lambda df: se.class_weights(df, "x"), "does not hold classes"),
        (lambda df: se.class_weights(df, dataset_column="part"), "Did you mean 'trian'"),
        (lambda df: se.class_weights(df, dataset="dev"), "needs dataset_column="),
        (lambda df: se.class_weights(df.where("id < 0")), "no rows"),
    ],
)
def test_bad_input_is_refused(spark, call, message):
    columns = ["id < 2 AS label", "id / 3 AS x", "nullif(id, 1) AS holes", "sequence(0, id) AS ragged"]
    with pytest.raises(se.SparkEvalError, match=message):
        call(spark.range(10).selectExpr("id", *columns, "'trian' AS part"))
