"""What a class is: under Spark ML's metadata, as a number in text, padded, and collated."""

import numpy as np
import pytest
from pyspark.sql import functions as F
from sklearn.dummy import DummyClassifier

import spark_eval as se
from spark_eval.base.classes import respelled_numbers
from tests.support import frame, nominal, padded

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")
needs_collations = pytest.mark.skipif(not hasattr(F, "collate"), reason="Collations came with Spark 4")


@pytest.fixture
def indexed(spark):
    """TP 4, FN 1, FP 1 and TN 2. The commoner class, 1, has the index 0."""
    y, predicted = np.array([1, 1, 1, 1, 1, 0, 0, 0]), np.array([1, 1, 1, 1, 0, 1, 0, 0])
    probability = [[0.8, 0.2] if one else [0.3, 0.7] for one in predicted]
    df = frame(spark, y=y, index=1.0 - y, plain=1.0 - predicted, probability=probability)
    return df.select(
        "y",
        "plain",
        "probability",
        nominal("index", "numbered", vals=["1", "0"]),
        nominal("index", "label", vals=["spam", "ham"]),
        nominal("plain", "prediction", num_vals=2),
        nominal(1 - F.col("plain"), "other_way", vals=["ham", "spam"]),
        F.expr("IF(plain = 0, 'spam', 'ham') AS word"),
    )


def test_nominal_predictions_are_indices_into_numeric_classes_and_plain_ones_are_classes(indexed):
    result = se.evaluate(indexed, "binary", "y", classes=["1", "0"])
    assert (result.value("accuracy"), result.value("recall")) == (0.75, 0.8)
    with pytest.warns(se.SparkEvalWarning, match="looks reversed"):
        assert (
            se.evaluate(indexed, "binary", "y", predictions="plain", classes=[1, 0]).value("accuracy") == 0.25
        )


def test_a_model_fitted_on_the_labels_themselves_predicts_classes(spark):
    df = frame(spark, label=[1, 2, 3], p=[1.0, 2.0, 3.0]).select(
        "label", nominal("p", "prediction", num_vals=4)
    )
    assert se.evaluate(df, "multiclass", classes=[1, 2, 3]).value("accuracy") == 1


def test_a_class_that_such_a_model_never_saw_could_make_its_predictions_indices(spark):
    df = frame(spark, label=[1, 2, 3] * 3 + [4], p=[1.0, 2.0, 3.0] * 3 + [2.0])
    df = df.select(
        "label", nominal("p", "prediction", num_vals=4), nominal(F.col("p") - 1, "index", num_vals=4)
    )
    with pytest.raises(se.SparkEvalError, match="could hold indices.*only predictions=, without classes="):
        se.evaluate(df, "multiclass", classes=[1, 2, 3, 4])
    assert se.evaluate(df, "multiclass").value("accuracy") == 0.9
    assert se.evaluate(df, "multiclass", predictions="index", classes=[1, 2, 3, 4]).value("accuracy") == 0.9


def test_a_number_means_the_name_where_the_names_are_numbers(indexed):
    for positive, recall in ((None, 0.8), (1, 0.8), ("1", 0.8), (0, 2 / 3), ("0", 2 / 3)):
        result = se.evaluate(indexed, "binary", "numbered", positive=positive)
        assert (result.value("recall"), result.settings.class_names) == (recall, {})
    assert se.evaluate(indexed, "binary", "numbered", predictions="plain").value("recall") == 0.8
    cells = se.confusion_matrix(indexed, "numbered").select("actual", "predicted", "count")
    assert sorted(map(tuple, cells.collect())) == [(0, 0, 2), (0, 1, 1), (1, 0, 1), (1, 1, 4)]


def test_given_as_classes_such_names_leave_plain_predictions_ambiguous(indexed):
    result = se.evaluate(indexed, "binary", "numbered", classes=["1", "0"], costs={1: {0: 8}})
    assert (result.value("recall"), result.value("expected_cost")) == (0.8, (8 + 1) / 8)
    assert (result.settings.positive, result.settings.class_names) == ("1", {})
    df, keywords = indexed.selectExpr("*", "string(1 - plain) AS named"), {"classes": ["1", "0"]}
    with pytest.raises(se.SparkEvalError, match="has no Spark ML metadata.*cast the column to string"):
        se.evaluate(df, "binary", "numbered", predictions="plain", **keywords)
    assert se.evaluate(df, "binary", "numbered", predictions="named", **keywords).value("recall") == 0.8


def test_one_score_could_be_that_of_the_name_1_or_of_the_index_1(indexed):
    df = indexed.selectExpr("*", "probability[0] AS of_name", "probability[1] AS of_index")
    with pytest.raises(se.SparkEvalError, match="Say whose score it is with positive="):
        se.evaluate(df, "binary", "numbered", scores="of_index")
    assert se.evaluate(df, "binary", "numbered", scores="of_name", positive=1).value("recall") == 0.8
    assert se.evaluate(df, "binary", "numbered", scores="of_index", positive=0).value("recall") == 2 / 3


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("others", [["numbered"], []], ids=["with the indexed label", "without"])
def test_the_original_label_beside_indexed_predictions(indexed, task, others):
    df = indexed.select("y", "prediction", *others)
    with pytest.raises(se.SparkEvalError, match=r"may predict Spark ML's indices.*pass classes="):
        se.evaluate(df, task, "y")
    assert se.evaluate(df, task, "y", classes=[1, 0]).value("accuracy") == 0.75


def test_an_indexed_feature_is_not_taken_for_the_label(indexed):
    df = indexed.select("y", nominal(1 - F.col("plain"), "prediction", num_vals=2), "plain")
    df = df.select("y", "prediction", nominal("plain", "feature", vals=["1", "0"]))
    assert se.evaluate(df, "binary", "y").value("accuracy") == 0.75


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_cross_validation_goes_by_numeric_names_too(spark, task):
    y = np.array([1, 1, 1, 0] * 10)
    df = frame(spark, index=1.0 - y, id=range(40)).select("id", nominal("index", "label", vals=["1", "0"]))
    result = se.cross_validate(df, DummyClassifier(), task, features=["id"], folds=2, stratify="label")
    assert result.pooled.value("recall", class_=1) == 1  # It always predicts the commoner class.
    assert result.pooled.value("log_loss") == pytest.approx(-(0.75 * np.log(0.75) + 0.25 * np.log(0.25)))


@pytest.mark.parametrize(
    ("task", "label", "prediction", "keywords"),
    [
        ("multiclass", ["cat", "dog", "eel"], ["Cat", "dog", "eel"], {}),
        ("multiclass", ["cat", "cat ", "eel"], ["cat", "cat", "eel"], {}),
        ("binary", ["cat", "cat"], ["Cat", "Cat"], {"positive": "cat"}),
        ("multilabel", [["cat"], ["dog"]], [["Cat"], ["dog"]], {}),
    ],
)
def test_classes_that_only_look_alike_are_refused_unless_listed(spark, task, label, prediction, keywords):
    df = frame(spark, label=label, prediction=prediction)
    with pytest.raises(se.SparkEvalError, match=r"which look alike.*list all classes in classes="):
        se.evaluate(df, task, **keywords)
    classes = sorted({*np.ravel(label).tolist(), *np.ravel(prediction).tolist()})
    with pytest.warns(se.SparkEvalWarning, match="kept apart as classes"):
        assert sorted(se.evaluate(df, task, classes=classes, **keywords).settings.classes) == classes


@pytest.mark.parametrize("names", [["3", "1", "2"], ["2", "1"]])
def test_an_index_for_unseen_values_does_not_make_predictions_look_like_names(spark, names):
    indices, task = [0.0, *map(float, range(len(names)))], "binary" if len(names) == 2 else "multiclass"
    df = frame(spark, y=indices if task == "binary" else [3.0, *indices[1:]], p=indices)
    df = df.select(
        nominal("y", "label", vals=[*names, "__unknown"]), nominal("p", "prediction", num_vals=len(names) + 1)
    )
    result = se.evaluate(df, task, **({"positive": 2} if task == "binary" else {}))
    assert (result.value("accuracy"), result.value("recall", class_=2)) == (
        1 if task == "binary" else 0.75,
        1,
    )


def test_star_ratings(spark):
    stars = ["5", "1", "3"]
    df = frame(spark, y=[0.0, 0.0, 1.0, 2.0], p=[0.0, 1.0, 1.0, 2.0])
    df = df.select(nominal("y", "label", vals=stars), nominal("p", "prediction", num_vals=3))
    result = se.evaluate(df, "multiclass", classes=stars)
    assert [result.value("recall", class_=rating) for rating in (1, 3, 5)] == [1, 1, 0.5]


def test_tables_keep_indices_and_names_work_wherever_a_class_is_named(indexed, capsys, tmp_path):
    result = se.evaluate(indexed, "multiclass", costs={"spam": {"ham": 8}}, curves=True)
    assert (result.settings.classes, result.settings.class_names) == (["0", "1"], {"0": "spam", "1": "ham"})
    assert [result.value("recall", class_=name) for name in ("spam", 0, "0")] == [0.8] * 3
    assert result.value("expected_cost") == (8 + 1) / 8
    assert se.select(result, maximize="recall[ham]", subject_to="recall[spam] >= 0.9").winner is None
    assert result.plot("roc", class_="ham").axes
    result.show()
    assert "0 (spam)" in capsys.readouterr().out
    se.report(result, path=tmp_path / "report.html")
    assert "1 (ham)" in (tmp_path / "report.html").read_text()

    binary = se.evaluate(indexed, "binary")
    binary.show()
    assert "positive class: 1 (ham)" in capsys.readouterr().out
    assert binary.value("recall", class_="ham") == 2 / 3
    assert se.evaluate(indexed, "binary", positive="spam").settings.classes == ["ham", "spam"]


@pytest.mark.parametrize("prediction", ["word", "other_way"])
def test_predictions_by_name_or_by_indices_of_their_own(indexed, prediction):
    assert se.evaluate(indexed, "binary", predictions=prediction).value("recall") == 2 / 3
    cells = se.confusion_matrix(indexed, prediction=prediction).where("actual = predicted")
    assert sum(row["count"] for row in cells.collect()) == 6


def cells_of(df):
    return sorted(tuple(row[:3]) for row in se.confusion_matrix(df).collect())


def test_numbers_and_booleans_in_text_match_by_value_and_keep_the_labels_spelling(spark):
    scores = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.1, 0.1, 0.8]]
    df = frame(spark, label=["0.0", "1.0", "2.0", "1.0"], prediction=["0", "1", "2", "2"], s=scores)
    keywords = {"scores": "s", "classes": ["0", "1", "2"], "costs": {"1": {"2": 4}}}
    result = se.evaluate(df, "multiclass", predictions="prediction", **keywords)
    assert (result.value("accuracy"), result.value("expected_cost")) == (0.75, 1)
    assert result.value("log_loss") == pytest.approx(-np.log([0.8, 0.8, 0.8, 0.1]).mean())
    assert result.settings.classes == ["0.0", "1.0", "2.0"]
    assert cells_of(df) == [("0.0", "0.0", 1), ("1.0", "1.0", 1), ("1.0", "2.0", 1), ("2.0", "2.0", 1)]

    df = frame(spark, label=["True", "False", "True", "False"], prediction=["1", "0", "0", "0"])
    for positive in ("True", "true", "1"):
        result = se.evaluate(df, "binary", positive=positive)
        assert (result.value("accuracy"), result.settings.positive) == (0.75, "True")


def test_two_spellings_that_are_both_labels_stay_two_classes(spark):
    df = frame(spark, label=["1.1", "1.10", "1.10", "2"], prediction=["1.1", "1.10", "1.1", "2.0"])
    with pytest.warns(se.SparkEvalWarning, match="kept apart as classes: '1.1' and '1.10'"):
        assert se.evaluate(df, "multiclass").value("accuracy") == 0.75
    assert cells_of(df) == [("1.1", "1.1", 1), ("1.10", "1.1", 1), ("1.10", "1.10", 1), ("2", "2", 1)]
    for look_at_classes in (se.class_weights, lambda df: se.audit_split(df, "prediction", label="label")):
        with pytest.warns(se.SparkEvalWarning, match="'1.1' and '1.10'"):
            look_at_classes(df)


def test_the_first_spelling_of_a_number_stands_for_the_others():
    found = respelled_numbers(
        [["1.0", "cat", "7", "07"], ["1", "2", "3.1", "3.10"]], ["2.0", "7.0", "3.100", "Cat"]
    )
    assert found == {"1": "1.0", "2.0": "2"}


def test_the_padding_of_char_columns_means_nothing(spark):
    rows = {"y": ["cat", "mouse", "ox", "ox"], "p": ["cat", "mouse", "ox", "cat"], "k": list("abcd")}
    plain = frame(spark, rows, part=["train"] * 3 + ["test"], m=["old"] * 4)
    widths = {"label": ("y", 5), "prediction": ("p", 8), "k": ("k", 3), "split": ("part", 6), "m": ("m", 9)}
    df = plain.select(*(padded(source, name, width) for name, (source, width) in widths.items()))
    result = se.evaluate(df, "multiclass", slices=["split"], model_column="m")
    assert (result.value("accuracy"), result.settings.classes) == (0.75, ["cat", "mouse", "ox"])
    assert result.settings.models == ["old"]
    assert [result.value("accuracy", where={"split": name}) for name in ("train", "train ")] == [1, 1]
    assert (
        len(se.confusion_matrix(df, by="split").where("actual = predicted AND split = 'train'").collect())
        == 3
    )
    for positive in ("cat", "cat  "):
        assert se.evaluate(df.where("k < 'b' OR k > 'c'"), "binary", positive=positive).value("recall") == 1

    joined = se.evaluate(df, "multiclass", "y", truth=plain.select("k", "y"), key="k", dataset_column="split")
    assert joined.value("accuracy", dataset="train") == 1
    assert [row.weight for row in se.class_weights(df).collect()] == [1] * 4
    details = " ".join(se.audit_split(df, label="label").frames["audit"]["detail"])
    assert "'test' has no row of class 'cat', 'mouse'" in details


def test_a_real_char_column_is_known_as_one(spark, tmp_path):
    schema = "label CHAR(5), prediction CHAR(8)"
    spark.sql(f"CREATE TABLE padded_classes ({schema}) USING parquet LOCATION '{tmp_path}'")
    try:
        spark.sql("INSERT INTO padded_classes VALUES ('cat', 'cat'), ('ox', 'ox'), ('ox', 'cat')")
        assert se.evaluate(spark.table("padded_classes"), "binary", positive="cat").value("accuracy") == 2 / 3
    finally:
        spark.sql("DROP TABLE padded_classes")


@needs_collations
@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI"])
def test_texts_that_a_collation_takes_for_one_are_one_class_slice_and_dataset(spark, collation):
    rows = {"label": ["Cat", "cat", "dog", "DOG"], "prediction": ["CAT", "dog", "Dog", "dog"]}
    rows |= {"city": ["Lyon", "LYON", "lyon", "Nice"], "split": ["train", "Train", "TRAIN", "train"]}
    df = frame(spark, rows, s=[0.9, 0.4, 0.5, 0.1])
    df = df.select("s", *(F.collate(name, collation).alias(name) for name in rows))
    assert se.evaluate(df, "multiclass").value("recall", class_="Cat") == 0.5
    keywords = {"positive": "CAT", "slices": ["city"], "dataset_column": "split"}
    result = se.evaluate(
        df, "binary", predictions="prediction", scores="s", metrics=["recall", "roc_auc"], **keywords
    )
    assert (result.settings.datasets, result.settings.classes) == (["TRAIN"], ["DOG", "Cat"])
    assert [result.value(name, where={"city": "LYON"}) for name in ("recall", "roc_auc")] == [0.5, 0.5]
    assert se.tune_threshold(df, scores="s", maximize="recall", **keywords).thresholds == {"s": 0.4}
    assert sum(row["count"] for row in se.confusion_matrix(df).where("actual = predicted").collect()) == 3
    assert [row.weight for row in se.class_weights(df).collect()] == [1] * 4


@needs_collations
def test_keys_that_a_collation_takes_for_one_cannot_double_a_row(spark):
    df = frame(spark, id=["a", "b"], prediction=[1, 0]).withColumn("id", F.collate("id", "UTF8_LCASE"))
    truth = frame(spark, id=["A", "B", "b"], label=[1, 0, 1])
    with pytest.raises(se.SparkEvalError, match="repeats in truth"):
        se.evaluate(df, "binary", truth=truth, key="id")
    assert se.evaluate(df, "binary", truth=truth.where("id < 'a'"), key="id").value("accuracy") == 1


@needs_collations
@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI_AI"])
def test_a_collated_group_stays_in_one_part(spark, collation):
    names = [f"{spelling}{user}" for user in range(20) for spelling in ("ωσ zoe", "ΩΣ Zoe")]
    plain = frame(spark, user=names, number=np.repeat(range(20), 2), label=[0, 1] * 20)
    df = plain.withColumn("user", F.collate("user", collation))
    halves = {"train": 0.5, "test": 0.5}
    tables = [
        se.split(df, halves, group="user", stratify="label"),
        se.split(df, halves, group="user", exact=False),
        se.kfold(df, 3, group="user", output_column="split"),
        se.leave_one_out(df, group="user", output_column="split"),
    ]
    for table in tables:
        assert table.columns == [*df.columns, "split"]
        assert len({(row.number, row.split) for row in table.collect()}) == 20
    leaky = se.split(plain, halves, group="user").withColumn("user", F.collate("user", collation))
    assert not se.audit_split(leaky, group="user").ok


def test_the_audit_shows_an_index_with_its_name(indexed):
    parts = indexed.withColumn("split", F.expr("IF(y = 1, 'train', 'test')"))
    assert "class '0 (spam)'" in " ".join(se.audit_split(parts, label="label").frames["audit"]["detail"])


def test_a_model_fitted_on_1_and_2_is_not_taken_for_one_with_a_class_of_unseen_values(spark):
    df = frame(spark, label=[1, 2], p=[1.0, 2.0], probability=[[0.0, 0.9, 0.1], [0.0, 0.1, 0.9]])
    df = df.select("label", "probability", nominal("p", "prediction", num_vals=3))
    with pytest.raises(se.SparkEvalError, match="does not have 1 or 2 entries"):
        se.evaluate(df, "binary", classes=[1, 2], positive=1)


@pytest.mark.parametrize("classes", [["3", "1", "2", "__unknown"], ["c", "a", "b"]])
def test_the_entry_for_unseen_values_beside_original_labels_of_many_classes(spark, classes):
    y = [int(name) if name.isdigit() else name for name in classes[:3]]
    probability = np.c_[0.1 + 0.7 * np.eye(3), np.zeros(3)].tolist()
    df = frame(spark, label=y, p=[0.0, 1.0, 2.0], probability=probability)
    df = df.select("label", "probability", nominal("p", "prediction", num_vals=4))
    result = se.evaluate(df, "multiclass", classes=classes)
    assert (result.value("accuracy"), result.value("log_loss")) == (1, pytest.approx(-np.log(0.8)))


def test_a_binarizers_predictions_are_classes(spark):
    df = frame(spark, label=[0, 1], p=[0.0, 1.0]).select("label", nominal("p", "prediction", type="binary"))
    assert se.evaluate(df, "binary", classes=[1, 0]).value("accuracy") == 1


def test_the_lazy_matrix_reads_indices_of_numbers_as_evaluate_does(indexed):
    cells = se.confusion_matrix(indexed, "y", "numbered").select("actual", "predicted", "count")
    assert sorted(map(tuple, cells.collect())) == [(0, 0, 3), (1, 1, 5)]


def test_a_class_column_that_the_indexed_label_lacks_does_not_shift_the_others(indexed):
    df = indexed.selectExpr("label", "0.5D AS ham", "0.4D AS spam", "0.1D AS eggs")
    with pytest.raises(se.SparkEvalError, match="has a score for 'eggs'"):
        se.evaluate(df, "multiclass", scores=["ham", "spam", "eggs"])


def test_keys_that_spell_the_labels_in_another_way(spark):
    df = frame(spark, label=["0", "1"], p=[0.2, 0.7]).selectExpr("label", "map('1.0', p, '0.0', 1 - p) AS s")
    result = se.evaluate(df, "binary", scores="s", positive="1")
    assert result.value("log_loss") == pytest.approx(-np.log([0.8, 0.7]).mean())
