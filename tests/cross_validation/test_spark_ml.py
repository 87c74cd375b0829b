import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.ml.tuning import CrossValidator
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import spark_eval as se
from tests.splits.helpers import pandas_of

HALVES = PredefinedSplit(np.arange(90) % 2)


def assembler(*inputs):
    return VectorAssembler(inputCols=list(inputs or ["a", "amount"]), outputCol="features")


def bayes(**options):
    return NaiveBayes(modelType="gaussian", **options)


@pytest.fixture(scope="module")
def folded(table):
    return se.kfold(table, 2, key="id").selectExpr("*", "'theirs' AS prediction")


@pytest.fixture(scope="module")
def result(folded):
    models = {"spark": LinearRegression(), "scikit": linear_model.LinearRegression()}
    return se.cross_validate(folded, models, "regression", "amount", features=["a", "b.`x"], folds="fold")


def test_both_kinds_of_estimator_agree_and_leave_the_table_as_it_was(folded, result):
    predictions = pandas_of(result.predictions, "id")
    assert predictions.spark_prediction.tolist() == pytest.approx(predictions.scikit_prediction.tolist())
    assert list(predictions.columns) == [*folded.columns, "spark_prediction", "scikit_prediction"]
    assert set(predictions.prediction) == {"theirs"}


def test_mllibs_validator_takes_our_folds_and_agrees(folded, result, request):
    if request.config.getoption("--connect"):
        pytest.skip("MLlib's validator caches, which serverless forbids")
    theirs = folded.selectExpr("a", "`b.``x` AS b", "amount AS label", "fold")
    validator = CrossValidator(
        estimator=LinearRegression(),
        estimatorParamMaps=[{}],
        evaluator=RegressionEvaluator(),
        numFolds=2,
        foldCol="fold",
    ).fit(assembler("a", "b").transform(theirs))
    rmse = result.to_pandas().query("model == 'spark' and metric == 'rmse'").iloc[0]
    assert (rmse["mean"], rmse["std"]) == pytest.approx((validator.avgMetrics[0], validator.stdMetrics[0]))


def test_classes_are_right_however_a_fold_numbers_them(table, rows):
    # 'ok' is the commonest class of the even rows only, so the indexer's order differs by fold.
    y = np.where(rows.id < 40, np.where(rows.id % 2, "fraud", "ok"), rows.kind)
    df = table.selectExpr("*", "IF(id < 40, IF(id % 2 = 1, 'fraud', 'ok'), kind) AS y", "id % 2 AS half")
    indexed = Pipeline(
        stages=[StringIndexer(inputCol="y", outputCol="index"), assembler(), bayes(labelCol="index")]
    )
    models = {"indexed": indexed, "bare": bayes()}
    result = se.cross_validate(df, models, "multiclass", "y", features=["a", "amount"], folds="half")
    predictions = pandas_of(result.predictions, "id")
    x = rows[["a", "amount"]]
    for name in models:
        assert (
            predictions[f"{name}_prediction"].tolist()
            == cross_val_predict(GaussianNB(), x, y, cv=HALVES).tolist()
        )
        expected = cross_val_predict(GaussianNB(), x, y, cv=HALVES, method="predict_proba")
        assert np.array(predictions[f"{name}_score"].tolist()) == pytest.approx(expected, abs=1e-6)


def test_training_folds_are_rebalanced(table, rows):
    df = table.selectExpr("*", "id % 2 AS half", "id < 30 AS early")
    options = {"folds": "half", "key": "id", "rebalance": "oversample", "positive": False}
    result = se.cross_validate(
        df, {"m": Pipeline(stages=[assembler(), bayes()])}, "binary", "early", **options
    )
    # Each early row is taken twice, which changes the priors alone.
    even = GaussianNB(priors=[0.5, 0.5])
    expected = cross_val_predict(even, rows[["a", "amount"]], rows.id < 30, cv=HALVES, method="predict_proba")
    assert pandas_of(result.predictions, "id").m_score.tolist() == pytest.approx(expected[:, 0], abs=1e-6)


def with_indexer(handle_invalid):
    indexer = StringIndexer(inputCol="part", outputCol="seen", handleInvalid=handle_invalid)
    return Pipeline(stages=[indexer, assembler("a", "seen"), LinearRegression()])


@pytest.mark.parametrize(
    ("estimator", "folds", "message"),
    [
        (lambda: Pipeline(stages=[assembler()]), 2, "predicts nothing"),
        (LinearRegression, 2, "Name its inputs with features="),
        (
            lambda: Pipeline(stages=[assembler(), LinearRegression(weightCol="nope")]),
            "half",
            "failed on fold .*nope",
        ),
        (lambda: with_indexer("skip"), "half", "test 90 rows, but 89 were scored"),
        (lambda: with_indexer("error"), "half", "failed on its test rows: .*Unseen label: new"),
    ],
)
def test_bad_models_are_refused(table, estimator, folds, message):
    df = table.selectExpr("id", "a", "amount", "label", "id % 2 AS half", "IF(id = 0, 'new', part) AS part")
    with pytest.raises(se.SparkEvalError, match=message):
        se.cross_validate(df, estimator(), "regression", folds=folds)


def test_leave_one_out_is_limited(spark):
    df = spark.range(201).selectExpr("id", "id / 3 AS label")
    with pytest.raises(se.SparkEvalError, match="limited to 200 folds, but there are 201"):
        se.cross_validate(df, LinearRegression(), "regression", features="id", folds="loo", key="id")
