"""What real Spark ML pipelines and scikit-learn models emit, against scikit-learn's metrics."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, classification
from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
from pyspark.ml.linalg import Vectors
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import spark_eval as se
from tests.support import frame

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")


def examples(names, shares):
    rng = np.random.default_rng(0)
    y = rng.choice(names, 150, p=shares)
    return {"y": y} | {f"x{at}": rng.poisson(2 + 3 * (y == name)) + 0.0 for at, name in enumerate(names)}


def scored(df, classifier, train=None, **indexer):
    features = [name for name in df.columns if name.startswith("x")]
    stages = [
        StringIndexer(inputCol="y", outputCol="label", **indexer),
        VectorAssembler(inputCols=features, outputCol="features"),
        classifier,
    ]
    model = Pipeline(stages=stages).fit(df if train is None else train)
    return model.transform(df), list(model.stages[0].labels)


def vectors(rows, name):
    return np.array([row[name].toArray() for row in rows])


@pytest.mark.parametrize(
    ("name", "options", "goes_by_difference"),
    [
        ("LogisticRegression", {"maxIter": 3}, False),
        ("RandomForestClassifier", {"numTrees": 3, "maxDepth": 2}, False),
        ("LinearSVC", {"maxIter": 3}, False),
        ("NaiveBayes", {}, True),
    ],
)
def test_binary_pipelines_with_probability_and_with_raw_prediction(spark, name, options, goes_by_difference):
    df = frame(spark, examples(["yes", "no"], [0.6, 0.4]))
    table, labels = scored(df, getattr(classification, name)(**options))
    rows, yes = table.collect(), labels.index("yes")
    y, raw = np.array([row.y == "yes" for row in rows]), vectors(rows, "rawPrediction")
    scores = {"rawPrediction": raw[:, yes] - raw[:, 1 - yes] if goes_by_difference else raw[:, yes]}
    if "probability" in table.columns:
        scores["probability"] = vectors(rows, "probability")[:, yes]
    keywords = {"scores": list(scores), "predictions": dict.fromkeys(scores, "prediction"), "positive": "yes"}
    result = se.evaluate(table, "binary", metrics=["f1", "roc_auc"], **keywords)
    for model, score in scores.items():
        assert result.value("roc_auc", model) == pytest.approx(sk.roc_auc_score(y, score))
        assert result.value("f1", model) == pytest.approx(
            sk.f1_score(y, [row.prediction == yes for row in rows])
        )


def test_a_multiclass_pipeline_whose_raw_prediction_is_logits(spark, tmp_path):
    df = frame(spark, examples([5, 1, 3], [0.5, 0.3, 0.2]))
    table, labels = scored(df, classification.LogisticRegression(maxIter=3))
    rows = table.collect()
    loss = sk.log_loss([row.label for row in rows], vectors(rows, "probability"))
    recall = sk.recall_score(
        [row.y for row in rows], [int(labels[int(row.prediction)]) for row in rows], average=None
    )
    encoder = OneHotEncoder(inputCol="label", outputCol="one_hot", dropLast=False)
    table = encoder.fit(table).transform(table)
    models = {
        "scores": ["probability", "rawPrediction"],
        "logits": {"rawPrediction": True},
        "classes": labels,
    }
    for label in ("y", "label", "one_hot"):
        result = se.evaluate(table, "multiclass", label, predictions={"probability": "prediction"}, **models)
        for model in models["scores"]:
            assert result.value("log_loss", model) == pytest.approx(loss)
            assert [result.value("recall", model, class_=c) for c in (1, 3, 5)] == pytest.approx(recall)


def test_a_second_pipeline_whose_indexer_has_the_other_order(spark):
    df = frame(spark, examples(["yes", "no"], [0.3, 0.7]), id=range(150))
    first, _ = scored(df, classification.NaiveBayes())
    second, labels = scored(df, classification.NaiveBayes(), train=df.where("y = 'yes' OR id < 30"))
    table = first.join(second.selectExpr("id", "probability AS second"), "id")
    keywords = {"scores": ["probability", "second"], "metrics": "roc_auc"}
    with pytest.warns(se.SparkEvalWarning, match="'second' looks reversed.*classes="):
        se.evaluate(table, "binary", **keywords)
    result = se.evaluate(table, "binary", classes={"second": labels}, positive="yes", **keywords)
    rows = table.collect()
    expected = sk.roc_auc_score([row.y == "yes" for row in rows], vectors(rows, "second")[:, 0])
    assert result.value("roc_auc", "second") == pytest.approx(expected)


def test_the_class_of_unseen_values_is_ignored_and_a_dropped_last_entry_is_refused(spark):
    df = frame(spark, examples(["yes", "no"], [0.6, 0.4]))
    table, labels = scored(df, classification.LogisticRegression(maxIter=20), handleInvalid="keep")
    rows = table.collect()
    assert len(rows[0].probability) == 3
    for keywords, at in (({}, 1), ({"positive": "yes"}, 0), ({"positive": "yes", "classes": labels}, 0)):
        result = se.evaluate(table, "binary", metrics="roc_auc", **keywords)
        expected = sk.roc_auc_score([row.label == at for row in rows], vectors(rows, "probability")[:, at])
        assert (result.value("roc_auc"), len(result.settings.classes)) == (pytest.approx(expected), 2)
    for keywords in ({"classes": labels}, {"classes": [*labels, "__unknown"], "scores": "probability"}):
        result = se.evaluate(table, "binary", "y", positive="yes", metrics="roc_auc", **keywords)
        assert result.value("roc_auc") == pytest.approx(expected)

    table, _ = scored(df, classification.NaiveBayes())
    encoded = OneHotEncoder(inputCol="label", outputCol="one_hot").fit(table).transform(table)
    with pytest.raises(se.SparkEvalError, match="dropLast=False"):
        se.evaluate(encoded, "binary", "one_hot")


def test_sparse_and_dense_vectors_read_back_from_json(spark, tmp_path):
    dense, sparse = Vectors.dense(0.7, 0.2, 0.1), Vectors.sparse(3, [1, 2], [0.4, 0.6])
    rows = [(0, dense, dense, Vectors.sparse(3, [0], [1.0])), (2, sparse, Vectors.dense(0, 0.4, 0.6), sparse)]
    spark.createDataFrame(rows, ["label", "mixed", "dense", "sparse"]).write.json(str(tmp_path / "rows"))
    result = se.evaluate(
        spark.read.json(str(tmp_path / "rows")), "multiclass", scores=["mixed", "dense", "sparse"]
    )
    assert list(result.to_pandas()["log_loss"]) == pytest.approx(-np.log([0.42, 0.42, 0.6]) / 2)


@pytest.mark.parametrize("names", [["b", "a"], ["c", "a", "b"]], ids=["binary", "multiclass"])
def test_predict_proba_and_decision_function(spark, names):
    table = pd.DataFrame(examples(names, None))
    x, y, is_binary = table.drop(columns="y"), table["y"], len(names) == 2
    linear, svm = LogisticRegression().fit(x, y), LinearSVC().fit(x, y)
    probabilities = linear.predict_proba(x)
    table = table.assign(
        proba=list(probabilities),
        logit=list(linear.decision_function(x)),
        margin=list(svm.decision_function(x)),
    )
    auc = "roc_auc" if is_binary else "roc_auc_macro"
    result = se.evaluate(
        table,
        "binary" if is_binary else "multiclass",
        "y",
        scores=["proba", "logit", "margin"],
        logits={"logit": True},
        classes=linear.classes_,
        metrics=["default", auc],
        **({"positive": "b", "threshold": {"margin": 0}} if is_binary else {}),
    )
    expected = sk.roc_auc_score(y, probabilities[:, 1] if is_binary else probabilities, multi_class="ovr")
    for model in ("proba", "logit"):
        assert result.value("log_loss", model) == pytest.approx(sk.log_loss(y, probabilities))
        assert result.value(auc, model) == pytest.approx(expected)
        assert result.value("accuracy", model) == pytest.approx(linear.score(x, y))
    assert result.value("accuracy", "margin") == pytest.approx(svm.score(x, y))
