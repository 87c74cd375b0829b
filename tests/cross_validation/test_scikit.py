import logging
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    LeaveOneOut,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import spark_eval as se
from spark_eval.cross_validation import scikit
from tests.splits.helpers import pandas_of
from tests.support import frame

FEATURES = ["a", "b.`x"]
BY_PART = PredefinedSplit(np.arange(90) % 3)
MODELS = {
    "logistic": LogisticRegression(),
    "forest v1.2": RandomForestClassifier(5, max_depth=3, random_state=4),
    "svm": LinearSVC(dual=False),
}


@pytest.fixture(scope="module")
def binary(table):
    options = {"features": FEATURES, "folds": "part", "key": "id", "days": 6}
    return se.cross_validate(
        table, MODELS, "binary", metrics=["f1", "roc_auc", "false_positives_per_day"], **options
    )


def test_a_fold_column_gives_scikit_learns_numbers(binary, rows):
    summary = {(row.model, row.metric): row for row in binary.summary.collect()}
    predictions = pandas_of(binary.predictions, "id")
    x, y = rows[FEATURES], rows.label
    for name, model in MODELS.items():
        expected = cross_validate(model, x, y, cv=BY_PART, scoring=["f1", "roc_auc"])
        for metric in ("f1", "roc_auc"):
            values = expected[f"test_{metric}"]
            assert [binary.evaluation.value(metric, name, fold) for fold in "xyz"] == pytest.approx(values)
            assert (summary[name, metric].mean, summary[name, metric].std) == pytest.approx(
                (values.mean(), values.std())
            )
        predicted = cross_val_predict(model, x, y, cv=BY_PART)
        assert predictions[f"{name}_prediction"].tolist() == predicted.tolist()
        assert summary[name, "f1"].pooled == pytest.approx(metrics.f1_score(y, predicted))
        per_day, alarms = summary[name, "false_positives_per_day"], (predicted > y).sum()
        assert (per_day.mean, per_day.pooled) == pytest.approx((alarms / 6, alarms / 6))
    assert list(predictions.columns[: len(rows.columns)]) == list(rows.columns)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_pooled_tables_that_are_added_up_from_the_folds_equal_an_evaluation(table, task):
    model, scores = (LogisticRegression(), "m_score") if task == "binary" else (LinearRegression(), None)
    shared = {"key": "id", "confidence": 0.95, "slices": [se.Slice("a", bins=2)]}
    shared["days"] = 6 if task == "binary" else None
    shared["metrics"] = ["default", "false_positives_per_day" if task == "binary" else "r2"]
    result = se.cross_validate(table, {"m": model}, task, features=FEATURES, folds="part", **shared)
    columns = {"predictions": {"m": "m_prediction"}, "scores": scores and {"m": scores}}
    expected = se.evaluate(result.predictions, task, **columns, **shared)
    assert result.pooled.settings == expected.settings
    for name, own in expected.frames.items():
        pd.testing.assert_frame_equal(result.pooled.frames[name], own)


def test_a_key_that_is_in_two_folds_is_refused(table):
    twice = table.selectExpr("*", "id div 2 AS pair")
    with pytest.raises(se.SparkEvalError, match=r"Key \['pair'\] repeats"):
        se.cross_validate(twice, LogisticRegression(), "binary", features=FEATURES, folds="part", key="pair")


def test_select_the_store_and_the_terminal_take_the_result(binary, spark, tmp_path, capsys):
    means = binary.to_pandas().query("metric == 'roc_auc'").set_index("model")["mean"]
    choice = se.select(binary, maximize="roc_auc")
    assert choice.winner == means.idxmax()
    se.write_results(str(tmp_path), binary, selection=choice)
    assert se.read_results(spark, str(tmp_path)).cross_validation.to_pandas().equals(binary.to_pandas())
    binary.show()
    assert "3 models cross-validated on 90 rows" in capsys.readouterr().out


def test_text_classes_keep_their_scores_when_a_fold_lacks_one(table, rows):
    lone = table.selectExpr("*", "IF(id = 0, 'alone', kind) AS y", "array(a, amount) AS x")
    result = se.cross_validate(lone, LogisticRegression(), "multiclass", "y", features="x", folds="part")
    y = ["alone", *rows.kind[1:]]
    with pytest.warns((UserWarning, RuntimeWarning)):
        expected = cross_val_predict(
            LogisticRegression(), rows[["a", "amount"]], y, cv=BY_PART, method="predict_proba"
        )
    scores = np.array(pandas_of(result.predictions, "id")["LogisticRegression_score"].tolist())
    assert scores == pytest.approx(expected, abs=1e-6)
    recall = result.to_pandas().query("metric == 'recall'").set_index("class")
    assert recall["mean"].isna().to_dict() == {"alone": True, "fraud": False, "ok": False, "Ärger": False}
    assert "no mean over folds" in result.notes[-1]


def test_leave_one_out_is_judged_by_pooled_values(table, rows, caplog):
    with caplog.at_level(logging.INFO, "spark_eval"):
        result = se.cross_validate(
            table.where("id < 25"),
            {"m": LinearRegression()},
            "regression",
            "amount",
            features=FEATURES,
            folds="loo",
            key="id",
        )
    x, y = rows[FEATURES][:25], rows.amount[:25]
    expected = metrics.r2_score(y, cross_val_predict(LinearRegression(), x, y, cv=LeaveOneOut()))
    assert (result.headline, len(result.evaluation.settings.datasets)) == ("pooled", 25)
    assert se.select(result, maximize="r2").to_pandas().objective[0] == pytest.approx(expected)
    assert any(message.startswith("Fitted 'm' on folds 0 to ") for message in caplog.messages)


def test_folds_by_time_equal_scikit_learns(table, rows):
    folds = se.time_folds(table, 2, time="id", gap=3)
    result = se.cross_validate(
        table, LinearRegression(), "regression", "amount", features=FEATURES, folds=folds
    )
    expected = cross_validate(LinearRegression(), rows[FEATURES], rows.amount, cv=TimeSeriesSplit(2, gap=3))
    assert [result.evaluation.value("r2", dataset=fold) for fold in (0, 1)] == pytest.approx(
        expected["test_score"]
    )


def test_each_fit_sees_balanced_rows_and_no_test_row_and_happens_once(spark, tmp_path):
    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, x, y):
            with (tmp_path / str(x.id.min())).open("a") as log:
                log.write(f"{np.bincount(y).tolist()}\n")
            self.seen_ = set(x.id)
            return self

        def predict(self, x):
            return x.id.isin(self.seen_).astype(int)

    df = spark.range(12).selectExpr("id", "CAST(id < 4 AS INT) AS label", "'test' AS split")
    options = {"features": ["id"], "folds": 2, "key": "id", "stratify": "label", "rebalance": "oversample"}
    predictions = pandas_of(se.cross_validate(df, {"spy": Spy()}, "binary", **options).predictions, "id")
    assert predictions.id.tolist() == list(range(12))
    assert not predictions.spy_prediction.any()
    assert [log.read_text() for log in tmp_path.iterdir()] == ["[4, 4]\n"] * 2


@pytest.mark.parametrize("method", ["oversample", "smote"])
def test_noise_scores_at_chance_despite_rebalancing(spark, method):
    rng = np.random.default_rng(1)
    df = frame(spark, id=range(1000), a=rng.random(1000), b=rng.random(1000), label=np.arange(1000) < 200)
    options = {"features": ["a", "b"], "folds": 2, "key": "id", "stratify": "label", "rebalance": method}
    result = se.cross_validate(df, KNeighborsClassifier(1), "binary", metrics="balanced_accuracy", **options)
    # Three standard errors. Oversampling before the folds are drawn would score about 0.8.
    assert result.pooled.value("balanced_accuracy") == pytest.approx(0.5, abs=0.055)


def test_a_workers_warning_becomes_a_note_and_groups_become_clusters(table):
    options = {"features": FEATURES, "group": "part", "folds": 2, "confidence": 0.9, "positive": "no"}
    df = table.selectExpr("*", "IF(label = 1, 'no', 'yes') AS y")
    result = se.cross_validate(df, {"m": LogisticRegression(max_iter=1)}, "binary", "y", **options)
    predictions = pandas_of(result.predictions)
    assert result.notes[0].startswith("Model 'm' warned in 2 of 2 folds: lbfgs failed to converge")
    assert result.pooled.settings.cluster == ["part"]
    assert (predictions.groupby("part").fold.nunique() == 1).all()
    assert ((predictions.m_score > 0.5) == (predictions.m_prediction == "no")).all()


def test_open_random_states_take_the_seed():
    given = DecisionTreeClassifier()
    assert pickle.loads(scikit.pickled("m", given, 7)).random_state == 7
    assert pickle.loads(scikit.pickled("m", DecisionTreeClassifier(random_state=1), 7)).random_state == 1
    assert given.random_state is None


def test_a_missing_extra_is_one_sentence(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(se.SparkEvalError) as raised:
        se.cross_validate(table, MODELS, "binary", features=FEATURES)
    assert str(raised.value) == "Model 'logistic' needs scikit-learn: pip install 'spark-eval[sklearn]'."


def test_a_table_too_large_for_a_task_is_refused(spark):
    df = spark.range(51_000).selectExpr("id % 2 AS label", "array_repeat(0.5D, 1000) AS x")
    with pytest.raises(se.SparkEvalError, match=r"limited to 50,000 rows .* has 51,000"):
        se.cross_validate(df, LogisticRegression(), "binary", features="x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": LogisticRegression}, "not the class LogisticRegression"),
        ({"estimators": {}}, "at least one model"),
        ({"estimators": [LogisticRegression()]}, "several by name"),
        ({"estimators": LinearRegression()}, "failed on fold .: ValueError: .* Is it a classifier"),
        ({"features": ["kind"]}, "Model 'm' failed on fold .: ValueError: could not convert"),
        ({"features": None}, "needs features="),
        ({"features": ["a", "label"]}, "label 'label' is among the features"),
        ({"features": ["part"]}, "cannot also be the label or a feature"),
        ({"task": None}, "task must be one of"),
        ({"label": "kind"}, "Use task='multiclass'"),
        ({"label": "amount"}, "Did you mean task='regression'"),
        ({"label": "holes"}, "null, NaN or infinite in 1 row"),
        ({"positive": 2}, "Say which is positive"),
        ({"metrics": ["f_1"]}, "no binary metric 'f_1'"),
        ({"stratify": "label"}, "need a number in folds="),
        ({"folds": "holes"}, r"\(folds\) is null in 1 row"),
        ({"folds": 3, "time": "id"}, "does not make folds by time"),
        ({"folds": [pd.DataFrame()]}, r"\(train, test\) pairs"),
        ({"rebalance": "smot"}, "rebalance must be one of"),
        ({"ratio": 0.5}, "ratio needs rebalance="),
        ({"parallelism": 0}, "at least 1"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    usual = {
        "estimators": {"m": LogisticRegression()},
        "task": "binary",
        "features": FEATURES,
        "folds": "part",
    }
    with pytest.raises(se.SparkEvalError, match=message):
        se.cross_validate(table.selectExpr("*", "IF(id = 5, NULL, label) AS holes"), **usual | options)
