import numpy as np
import pytest
from pytest import approx
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import spark_eval as se
from spark_eval.ranks import score_ranges
from tests.support import frame


def curve(result, name, **match):
    table = result.frames["curves"]
    for column, value in {"curve": name, "slice": "overall", **match}.items():
        table = table[table[column] == value]
    return table


def test_thinned_points_lie_on_the_exact_curves(spark, monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 1000)
    rng = np.random.default_rng(0)
    y, w = (rng.random(3000) < 0.2).astype(int), rng.lognormal(size=3000)
    s = rng.beta(1 + 2 * y, 3)
    df = frame(spark, label=y, s=s, logit=np.log(s), w=w, g=rng.integers(0, 2, 3000))
    result = se.evaluate(df, task="binary", scores=["s", "logit"], weight="w", slices=["g"], curves=True)
    assert set(result.frames["curves"]["slice"]) == {"overall"}

    roc = curve(result, "roc", model="s")
    fpr, tpr, thresholds = sk.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
    on_curve = np.searchsorted(-thresholds, -roc["threshold"])
    assert 50 < len(roc) < 130
    assert roc[["x", "y"]].to_numpy() == approx(np.column_stack([fpr, tpr])[on_curve])
    assert roc[["x", "y"]].to_numpy()[[0, -1]] == approx(np.array([[0, 0], [1, 1]]))
    assert sk.auc(roc["x"], roc["y"]) == approx(sk.auc(fpr, tpr), abs=0.005)

    points = curve(result, "precision_recall", model="s")
    precision, recall, thresholds = sk.precision_recall_curve(y, s, sample_weight=w)
    on_curve = np.searchsorted(thresholds, points["threshold"])
    assert points[["x", "y"]].to_numpy() == approx(np.column_stack([recall, precision])[on_curve])
    assert curve(result, "calibration", model="logit").empty


def test_multiclass_curves_are_per_class_and_on_request_per_slice(spark):
    rng = np.random.default_rng(1)
    y, s, g = rng.integers(0, 3, 200), rng.dirichlet(np.ones(3), 200), rng.integers(0, 2, 200)
    df = frame(spark, label=y, s=list(s), g=g)
    result = se.evaluate(df, task="multiclass", scores="s", slices=["g"], curves="slices")
    observed, predicted = calibration_curve(y[g == 1] == 2, s[g == 1, 2], n_bins=10)
    found = curve(result, "calibration", slice="g=1", **{"class": "2"})
    assert found[["x", "y"]].to_numpy() == approx(np.column_stack([predicted, observed]))
    assert result.curves.columns[-5:] == ["curve", "class", "threshold", "x", "y"]


@pytest.mark.parametrize("noise", [1, 0])
def test_residual_curves(spark, noise):
    rng = np.random.default_rng(2)
    p, g = rng.normal(size=1000), rng.integers(0, 2, 1000)
    y = p + noise * (p / 2 + rng.normal(size=1000))
    result = se.evaluate(
        frame(spark, label=y, prediction=p, g=g), task="regression", slices=["g"], curves="slices"
    )
    residual, p = (y - p)[g == 0], p[g == 0]

    histogram = curve(result, "residual_histogram", slice="g=0")
    shares_below = [(residual < edge).mean() for edge in histogram["threshold"][:-1]]
    assert histogram["y"].cumsum().tolist() == approx([*shares_below, 1], abs=0.003)
    trend = curve(result, "residual_vs_prediction", slice="g=0")
    bins = np.searchsorted(trend["threshold"], p)
    assert len(trend) == 20
    assert trend["x"].tolist() == approx(np.bincount(bins, p) / np.bincount(bins))
    assert trend["y"].tolist() == approx(np.bincount(bins, residual) / np.bincount(bins))
