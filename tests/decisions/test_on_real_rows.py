"""From rows, through evaluate(), to a choice or a diagnosis."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import spark_eval as se
from tests.decisions.built import by_model
from tests.support import frame


def test_f1_decides_between_precision_and_recall(spark):
    # A has precision 0.95 and recall 0.90 exactly, and B has 0.98 and 0.85.
    positives, negatives = 18_620, 900
    rank = np.arange(positives + negatives)

    def predictions(true_positives, false_positives):
        return ((rank < true_positives) | (rank >= len(rank) - false_positives)).astype(int)

    rows = frame(
        spark, label=(rank < positives).astype(int), A=predictions(16_758, 882), B=predictions(15_827, 323)
    )
    result = se.evaluate(rows, task="binary", predictions=["A", "B"])
    choice = se.select(result, maximize="f1")
    assert choice.winner == "A"
    assert by_model(choice, "objective") == pytest.approx({"A": 0.924324, "B": 0.910383}, abs=1e-6)
    assert [change[:2] for change in se.rank_changes(result, "precision", "recall")] == [("B", "A")]


def test_weighing_the_offensive_rows_changes_the_winner(spark):
    at = np.arange(100)
    label = at % 2
    rows = frame(spark, label=label, A=label ^ (at < 3), B=label ^ (at >= 95), w=np.where(at < 3, 10, 1))
    plain, weighted = (
        se.evaluate(rows, task="binary", predictions=["A", "B"], weight=w) for w in (None, "w")
    )
    assert se.select(plain, minimize="error").winner == "A"
    choice = se.select(weighted, minimize="error")
    assert (choice.winner, by_model(choice, "objective")) == (
        "B",
        pytest.approx({"A": 30 / 127, "B": 5 / 127}),
    )
    [change] = se.rank_changes(plain, "error", other=weighted)
    assert change == ("A", "B", pytest.approx(0.02), pytest.approx(25 / 127), "all")


def test_two_false_alarms_a_day_are_too_many(spark):
    rows = frame(spark, label=[0] * 6 + [1], prediction=[1] * 7)
    result = se.evaluate(rows, task="binary", days=3)
    choice = se.select(result, maximize="recall", subject_to="false_positives_per_day <= 1")
    assert choice.winner is None
    assert "false_positives_per_day is 2, and must be at most 1" in choice.to_pandas()["reason"][0]


def test_a_confident_choice_does_not_crown_noise(spark):
    rng, n = np.random.default_rng(0), 4000
    label, at = rng.integers(0, 2, n), np.arange(n)
    # Each is wrong on rows of its own: old and twin on 400 and 390, good and its sibling on 200 and 205.
    wrong = {"old": (0, 400), "twin": (400, 790), "good": (800, 1000), "sibling": (1000, 1205)}
    columns = {model: label ^ ((start <= at) & (at < end)) for model, (start, end) in wrong.items()}
    group = np.where(at % 400 == 399, "rare", "common")
    rows = frame(spark, columns, id=at, label=label, group=group)
    result = se.evaluate(
        rows,
        task="binary",
        predictions=list(wrong),
        baseline="old",
        key="id",
        confidence=0.95,
        slices=["group"],
    )
    best = se.select(result, minimize="error", confident=True)
    assert (best.winner, best.indistinguishable) == ("good", ["sibling"])

    facts = {model: {"ms": 1 if model in ("old", "twin") else 9} for model in wrong}
    fast = {"minimize": "error", "subject_to": "ms < 5", "facts": facts}
    assert [se.select(result, **fast, confident=sure).winner for sure in (False, True)] == ["twin", "old"]
    assert se.select(result, minimize="error", confident=True, baseline="sibling").winner == "sibling"

    each = {"minimize": "error", "subject_to": "precision >= 0.8 for each group", "confident": True}
    assert se.select(result, **each).winner is None
    exempted = se.select(result, **each, min_support=30)
    assert exempted.winner == "good"
    assert set(exempted.frames["checks"]["support"]) == {
        label[group == name].sum() for name in ("rare", "common")
    }


@pytest.fixture(scope="module")
def fitted(spark):
    """The label is the sign of x0 * x1, flipped in 5% of rows, so 5% is the least error there can be."""
    rng, n = np.random.default_rng(0), 4000
    split = np.repeat(["train", "dev", "test", "live"], n)
    x = rng.normal(size=(4 * n, 2))
    truth = x[:, 0] * x[:, 1] > 0
    label = (truth ^ (rng.random(4 * n) < 0.05)).astype(int)
    night = rng.random(4 * n) < np.where(split == "live", 0.5, 0.02)
    noise = rng.normal(size=(4 * n, 30))
    features = {
        "underfitted": (LogisticRegression(), x),
        "overfitted": (DecisionTreeClassifier(random_state=0), np.hstack([x, noise])),
        # Its sensor reads noise at night, which is rare but for live traffic.
        "shifted": (
            DecisionTreeClassifier(min_samples_leaf=20, random_state=0),
            np.where(night[:, None], noise[:, :2], x),
        ),
    }
    predictions = {
        name: model.fit(seen[:n], label[:n]).predict(seen) for name, (model, seen) in features.items()
    }
    rows = frame(spark, predictions, id=np.arange(4 * n), label=label, split=split, night=night)
    keywords = {"dataset_column": "split", "slices": ["night"], "key": "id", "confidence": 0.95}
    result = se.evaluate(rows, task="binary", predictions=list(predictions), **keywords)
    return result, pd.DataFrame({name: p != label for name, p in predictions.items()}).groupby(split).mean()


@pytest.mark.parametrize(
    ("model", "stage"), [("underfitted", "train"), ("overfitted", "dev"), ("shifted", "live")]
)
def test_real_models_get_the_right_diagnosis(fitted, model, stage):
    result, errors = fitted
    found = se.diagnose(result, target=0.05, model=model)
    assert found.bottleneck == se.diagnose(result, "accuracy", target=0.95, model=model).bottleneck == stage
    expected = np.diff([0.05, *errors.loc[["train", "dev", "test", "live"], model]])
    assert found.to_pandas()["gap"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["error", "recall"])
def test_the_shift_is_found_and_explains_the_gap(fitted, metric):
    found = se.diagnose(fitted[0], metric, model="shifted")
    [shift] = found.frames["shifts"].query("shifted").to_dict("records")
    assert (shift["stage"], shift["largest_change"]) == ("live", "night=true")
    assert shift["explained"] == pytest.approx(found.to_pandas()["gap"].iloc[-1], rel=0.25)
    assert "mix of night" in found.reason
