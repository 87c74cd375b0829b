"""Sets of classes and their scores against scikit-learn, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk

import spark_eval as se
from spark_eval.ranks import score_ranges
from tests.support import frame, own_warnings

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")
NAMES = np.array(["news", "sport", "art", "rare"])
SCORERS = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "jaccard": sk.jaccard_score,
}
AVERAGES = ["micro", "macro", "weighted", "samples"]
OF_SETS = [
    "subset_accuracy",
    "hamming_loss",
    *SCORERS,
    *(f"{name}_{way}" for name in SCORERS for way in AVERAGES),
]
OF_SCORES = ["roc_auc_macro", "average_precision_macro"]


def by_sklearn(y, p, w, names, scores=None):
    """By metric and class. A class that is neither true nor predicted is left out of the macro means."""
    found = {("subset_accuracy", None): sk.accuracy_score(y, p, sample_weight=w)}
    found["hamming_loss", None] = sk.hamming_loss(y, p, sample_weight=w)
    present = np.flatnonzero((y | p).any(axis=0))
    wholes = {"precision": p, "recall": y, "f1": y | p, "jaccard": y | p}
    for name, scorer in SCORERS.items():
        each = scorer(y, p, average=None, sample_weight=w, zero_division=0)
        for class_, value, is_defined in zip(names, each, wholes[name].any(axis=0), strict=True):
            found[name, str(class_)] = value if is_defined else np.nan
        for way in AVERAGES:
            found[f"{name}_{way}", None] = scorer(
                y, p, labels=present, average=way, sample_weight=w, zero_division=0
            )
    if scores is not None:
        for name, scorer in zip(OF_SCORES, (sk.roc_auc_score, sk.average_precision_score), strict=True):
            each = [scorer(y[:, at], scores[:, at], sample_weight=w) for at in np.flatnonzero(y.any(axis=0))]
            found[name, None] = np.mean(each)
    return found


def random_rows(seed, count=150):
    """With empty sets, tied scores, and a class that one slice lacks."""
    rng = np.random.default_rng(seed)
    g = rng.integers(0, 2, count)
    y = rng.random((count, 4)) < [0.5, 0.3, 0.2, 0.1]
    logits = np.round(2 * y - 1 + rng.normal(size=y.shape), 1)
    y[g == 0, 3], logits[g == 0, 3] = False, -5
    return y, logits, pd.DataFrame({"id": np.arange(count), "g": g, "w": rng.lognormal(size=count)})


def as_lists(rows, names, seed=0):
    """In any order, and with repeats."""
    rng = np.random.default_rng(seed)
    return [rng.permutation([*names[row], *names[row][:1]]).tolist() for row in rows]


def assert_is_sklearns(result, model, rows, y, p, names, scores=None, weighted=True):
    table = result.frames["metrics"].query("model == @model")
    for name, own in (("overall", rows["g"] >= 0), ("g=0", rows["g"] == 0), ("g=1", rows["g"] == 1)):
        expected = by_sklearn(
            y[own],
            p[own],
            rows["w"][own] if weighted else None,
            names,
            None if scores is None else scores[own],
        )
        found = table[table["slice"] == name]
        ours = dict(zip(zip(found["metric"], found["class"], strict=True), found["value"], strict=True))
        assert ours == approx(expected, nan_ok=True, rel=1e-9), name
        assert set(found["rows"]) == {own.sum()}


@pytest.mark.parametrize("names", [NAMES, np.array([7.0, -1.0, 3.0, 0.0])], ids=["text", "doubles"])
def test_sets_equal_scikit_learn(spark, either_ansi_mode, names):
    y, logits, rows = random_rows(0)
    predicted = {"a": logits > 0, "b": logits > 1}
    df = frame(
        spark,
        rows.to_dict("list"),
        label=as_lists(y, names),
        **{m: as_lists(p, names, 1) for m, p in predicted.items()},
    )
    keywords = {"metrics": OF_SETS, "slices": ["g"], "weight": "w", "padding": None if names is NAMES else []}
    result = se.evaluate(df, "multilabel", predictions=["a", "b"], **keywords)
    for model, p in predicted.items():
        assert_is_sklearns(result, model, rows, y, p, names if names is NAMES else names.astype(int))
    cells = result.frames["confusion"].query("model == 'a' and slice == 'overall'")
    counts = [cells["count"][own].sum() for own in (cells["predicted"].isna(), cells["actual"].isna())]
    assert counts == [(y & ~predicted["a"]).sum(), (~y & predicted["a"]).sum()]


def test_scores_in_any_shape_with_a_threshold_for_each_class(spark, monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 60)
    y, logits, rows = random_rows(1)
    scores = expit(logits)
    df = frame(
        spark,
        rows.to_dict("list"),
        label=as_lists(y, NAMES),
        logits=list(logits),
        **dict(zip(NAMES, scores.T, strict=True)),
    )
    df = df.selectExpr(
        "*", f"map({', '.join(f'{name!r}, {name}' for name in NAMES[::-1].tolist())}) AS by_name"
    )
    result = se.evaluate(
        df,
        "multilabel",
        scores={"logits": "logits", "by_name": "by_name", "columns": NAMES.tolist()},
        classes={"logits": NAMES.tolist()},
        logits={"logits": True},
        threshold={"by_name": 0.7, "columns": {"art": 0.2}},
        metrics=[*OF_SETS, *OF_SCORES],
        slices=["g"],
        weight="w",
    )
    for model, cuts in (("logits", 0.5), ("by_name", 0.7), ("columns", [0.5, 0.5, 0.2, 0.5])):
        assert_is_sklearns(result, model, rows, y, scores >= cuts, NAMES, scores)


def test_multi_hot_rows_are_not_taken_for_the_classes_0_and_1(spark):
    y, logits, rows = random_rows(2)
    df = frame(spark, rows.to_dict("list"), label=list(y.astype(int)), prediction=list(logits > 0))
    result = se.evaluate(df, "multilabel", metrics=OF_SETS, slices=["g"])
    assert_is_sklearns(result, "prediction", rows, y, logits > 0, range(4), weighted=False)


def test_a_multi_hot_column_has_a_class_for_each_entry_and_a_ragged_one_is_refused(spark):
    df = frame(spark, label=[[True, False, False, False]], prediction=[[True, True, False, False]])
    assert se.evaluate(df, "multilabel").value("hamming_loss") == 1 / 4
    df = frame(spark, label=[[True, False, False, False]], prediction=[[False, True, False, False]])
    with pytest.warns(se.SparkEvalWarning, match="no class in common"):
        assert se.evaluate(df, "multilabel").value("hamming_loss") == 2 / 4
    df = frame(spark, label=[[1, 0, 0], [0, 1]], prediction=[[0], [1]])
    with pytest.raises(se.SparkEvalError, match="lists of several lengths.*pass multi_hot=False"):
        se.evaluate(df, "multilabel")
    assert se.evaluate(df, "multilabel", multi_hot=False).value("recall_micro") == 2 / 4


def test_a_micro_mean_of_few_predictions_has_their_interval(spark):
    df = spark.range(5_000).selectExpr(
        "id", "array(1) AS label", "slice(array(1), 1, int(id < 3)) AS prediction"
    )
    result = se.evaluate(df, "multilabel", metrics=["precision_micro"], key="id", confidence=0.95)
    wilson = stats.binomtest(3, 3).proportion_ci(method="wilson")
    assert result.interval("precision_micro") == approx(tuple(wilson), abs=0.02)


def test_periods_of_long_input_add_up_with_unlabelled_rows_left_out(spark, tmp_path):
    y, logits, rows = random_rows(3)
    rows = rows.assign(label=as_lists(y, np.arange(4)), day=np.where(rows["g"], "2024-01-01", "2024-01-02"))
    rows["label"] = rows["label"].where(rows["id"] >= 10, None)
    long = pd.concat([rows.assign(model=name, s=list(sign * logits)) for name, sign in (("a", 1), ("b", 2))])
    keywords = {
        "scores": "s",
        "logits": True,
        "model_column": "model",
        "key": "id",
        "slices": ["g"],
        "confidence": 0.9,
    }
    se.write_periods(
        tmp_path,
        se.evaluate_periods(long, "multilabel", time="day", metrics=[*OF_SETS, *OF_SCORES], **keywords),
    )
    days = se.read_periods(spark, tmp_path)
    assert days.to_pandas()[["rows", "labelled"]].sum().tolist() == [150, 140]
    assert_is_sklearns(
        days.between(), "b", rows[10:], y[10:], logits[10:] >= 0, range(4), logits[10:], weighted=False
    )


def test_models_that_differ_only_in_wrong_classes_are_told_apart(spark):
    df = spark.range(300).selectExpr("id", "array(id % 3) AS label", "array(id % 3) AS exact")
    df = df.selectExpr("*", "IF(id % 2 = 0, array_append(exact, (id + 1) % 3), exact) AS eager")
    result = se.evaluate(
        df, "multilabel", predictions=["eager", "exact"], baseline="eager", confidence=0.95, key="id"
    )
    choice = se.select(result, maximize="f1_micro", subject_to="recall >= 0.9 for each class", confident=True)
    assert (choice.winner, choice.verdict) == ("exact", "ship")
    assert result.compare("hamming_loss", "exact", "eager").difference == approx(-150 / (300 * 3))


def test_find_slices_goes_by_the_share_of_wrong_classes(spark):
    df = spark.range(3_000).selectExpr("id", "id % 10 AS shop", "array('a', 'b') AS label")
    df = df.selectExpr("*", "IF(shop = 9, array('a', 'c'), label) AS prediction")
    found = se.find_slices(df, "multilabel", key="id", features=["shop"])
    assert found.to_pandas()[["rows", "value", "rest"]].to_numpy().tolist() == [[300, approx(2 / 3), 0]]


@pytest.mark.parametrize(
    ("label", "given", "keywords", "message"),
    [
        ("'a,b'", "array('a')", {}, "must be a list of classes. Split text"),
        (
            "IF(id = 0, NULL, array('a'))",
            "array('a')",
            {},
            "is null in 1 of 2 rows. No class is an empty list",
        ),
        ("array('a')", "array('', NULL)", {}, "holds a null in 2 of 2 rows"),
        ("array(1)", "array(0.7D, 0.1D)", {}, r"no class in 2 of 2 rows. One example: \[0.7, 0.1\]"),
        ("IF(id = 0, array(), array(1, 0, 0))", "array(2)", {}, "empty"),
        ("array(true, false)", "array(true)", {}, "not as many entries as the label in 2 of 2"),
        ("array('a')", "array(0)", {}, "text where the other classes are numbers"),
        ("array('a')", "array('b')", {"classes": ["a", "c"]}, "hold 'b', but classes has only"),
        ("array('a')", "array(0.7D, 0.1D)", {"scores": "prediction"}, "Pass classes="),
        (
            "array(2)",
            "array(0.7D, 0.1D)",
            {"scores": "prediction"},
            "holds 2, for which model .* has no score",
        ),
        (
            "array('a')",
            "map('a', 0.7, 'b', 0.1)",
            {"scores": "prediction", "threshold": {"c": 0.1}},
            "threshold names 'c'",
        ),
        ("array('a')", "array('a')", {"threshold": 0.3}, "only hard predictions"),
        (
            "array('a')",
            "array('a')",
            {"metrics": ["accuracy"]},
            "accuracy is for task='binary'.*'subset_accuracy'",
        ),
    ],
)
def test_bad_input_is_refused(spark, label, given, keywords, message):
    df = spark.range(2).selectExpr(f"{label} AS label", f"{given} AS prediction")
    with pytest.raises(se.SparkEvalError, match=message):
        se.evaluate(df, "multilabel", **{"metrics": ["f1_micro"], **keywords})


def test_what_looks_wrong_is_warned_of(spark):
    df = spark.range(2).selectExpr("array('a') AS label", "array('x') AS p", "map('a', 3, 'x', -2) AS s")
    with pytest.warns(se.SparkEvalWarning) as caught:
        result = se.evaluate(df, "multilabel", predictions=["p"], scores=["s"])
    (warning,) = own_warnings(caught)
    assert "no class in common" in warning
    assert result.value("f1_micro", "s") is None
    assert "pass logits=True" in result.row("f1_micro", "s")["note"]
