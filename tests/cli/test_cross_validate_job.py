import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spark_eval as se
from spark_eval.cli.commands.cross_validate import read_recipe
from spark_eval.cli.config.document import parse_document

CONFIG = """\
input: in.csv
cross_validate:
  task: regression
  label: y
  features: x
  estimators:
"""


def test_spark_ml_and_scikit_learn_estimators_on_time_folds(cli, tmp_path):
    x = np.random.default_rng(0).normal(size=30).round(4)
    rows = pd.DataFrame({"day": range(30), "x": x, "y": (2 * x + x**2).round(4)})
    rows.to_csv(tmp_path / "in.csv", index=False)
    estimators = """\
    line: pyspark.ml.regression.LinearRegression
    ridge: [sklearn.preprocessing.StandardScaler, {class: sklearn.linear_model.Ridge, params: {alpha: 1e2}}]
"""
    (tmp_path / "c.yaml").write_text(CONFIG + estimators)
    job = [
        "cross-validate",
        tmp_path / "in.csv",
        "--config",
        tmp_path / "c.yaml",
        "--output",
        tmp_path / "out",
    ]
    done = cli(*job, "--time", "day", "--cutoffs", 10, 20, "--minimize", "mae", "--confidence", 0.9)
    assert done.status == 0, done.err
    assert se.read_decision(tmp_path / "out")["winner"] == "line"
    assert "Decision: line is ahead, but within noise." in done.out

    summary = pd.read_parquet(tmp_path / "out" / "summary").set_index(["model", "metric"])["mean"]
    for name, model in {
        "line": LinearRegression(),
        "ridge": make_pipeline(StandardScaler(), Ridge(100)),
    }.items():
        errors = []
        for start in (10, 20):
            train, test = rows[:start], rows[start : start + 10]
            errors.append(
                mean_absolute_error(test["y"], model.fit(train[["x"]], train["y"]).predict(test[["x"]]))
            )
        assert summary[name, "mae"] == pytest.approx(np.mean(errors))
    again = " ".join(cli("select", tmp_path / "out", "--minimize", "rmse").out.split())
    assert "Decision: line is ahead, but within noise. It has the best rmse" in again
    # The stored choice went by the mean over folds, which has no interval.
    assert "Goal: minimize mae on pooled, beyond noise" in cli("select", tmp_path / "out", "--confident").out


def test_parameters_get_the_types_that_they_look_like():
    document = parse_document(
        b"""
a:
  - {class: sklearn.preprocessing.MinMaxScaler, params: {feature_range: [-1, 1], clip: True}}
  - class: sklearn.ensemble.BaggingClassifier
    params:
      n_estimators: 010
      max_samples: 1.0
      random_state: null
      estimator: {class: sklearn.svm.SVC, params: {C: 1e-3, class_weight: {0: 1, NO: 5}, gamma: '1'}}
""",
        "c.yaml",
    )
    scaler, bagging = read_recipe(document, ("a",), document.values["a"]).build()
    found = [
        scaler.feature_range,
        scaler.clip,
        bagging.n_estimators,
        bagging.max_samples,
        bagging.random_state,
    ]
    found += [bagging.estimator.C, bagging.estimator.class_weight, bagging.estimator.gamma]
    assert repr(found) == "[(-1, 1), True, 10, 1.0, None, 0.001, {0: 1, 'NO': 5}, '1']"


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        ("Ridge", "give the class with its module"),
        ("sklearn.linear_model.Rigde", "Did you mean 'Ridge'?"),
        ("sklearn.linear.Ridge", "cannot import sklearn.linear"),
        ("no_such_package.Model", "needs no_such_package"),
        ("collections.Counter", "is no estimator"),
        ("{class: sklearn.linear_model.Ridge, alpha: 1}", "an estimator is a class name"),
        ("{class: pyspark.ml.regression.LinearRegression, params: {regparm: 1}}", "Did you mean 'regParam'?"),
        ("[pyspark.ml.feature.StandardScaler, sklearn.linear_model.Ridge]", "must all be from Spark ML"),
        ("[]", "an estimator is a class name"),
    ],
)
def test_a_bad_estimator_is_refused_with_its_line(refusal, tmp_path, estimator, message):
    (tmp_path / "c.yaml").write_text(f"{CONFIG}    a: {estimator}")
    found = refusal("cross-validate", "--config", tmp_path / "c.yaml")
    assert "c.yaml, line 7: " in found
    assert message in found


def test_a_gap_without_a_time_is_refused(refusal):
    job = ["cross-validate", "in.csv", "--task", "regression", "--estimators", "a=sklearn.linear_model.Ridge"]
    assert "--gap: gap is for folds by time" in refusal(*job, "--gap", "1 day")
