"""What a multilabel array means: a set, a multi-hot row or a sequence, and every accepted form."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics as sk

import spark_eval as se
from tests.support import frame

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")
NAMES = ["art", "news", "sport"]
METRICS = ["f1_micro", "f1_macro", "hamming_loss"]


def random_sets(seed):
    rng = np.random.default_rng(seed)
    y = rng.random((120, 3)) < [0.5, 0.3, 0.2]
    p = y ^ (rng.random(y.shape) < 0.1)
    expected = [sk.f1_score(y, p, average="micro"), sk.f1_score(y, p, average="macro"), sk.hamming_loss(y, p)]
    return y, p, approx(expected)


def listed(rows, classes=(0, 1, 2), filler=None):
    lists = [np.array(classes)[row].tolist() for row in rows]
    return lists if filler is None else [[*own, *[filler] * (4 - len(own))] for own in lists]


def values(result):
    (only,) = {tuple(row) for row in result.to_pandas()[METRICS].round(12).to_numpy()}
    return list(only)


@pytest.mark.parametrize("seed", [0, 1])
def test_every_form_of_the_same_sets_gives_the_same(spark, seed):
    y, p, expected = random_sets(seed)
    columns = {"names": listed(y, NAMES), "indices": listed(y), "padded": listed(y, filler=-1)}
    columns |= {
        "hot": y.astype(int).tolist(),
        "flags": y.tolist(),
        "text": list(map("|".join, columns["names"])),
    }
    columns |= {"art": y[:, 0], "news": y[:, 1].astype(int), "sport": y[:, 2].astype(float)}
    columns |= {"a": listed(p, NAMES), "b": p.astype(float).tolist(), "c": listed(p, filler=-1)}
    df = frame(spark, columns, s=(0.1 + 0.8 * p).tolist()).selectExpr("*", "split(text, '[|]') AS pieces")
    keywords = {"predictions": ["a", "b", "c"], "scores": ["s"], "padding": -1, "metrics": METRICS}
    stated = {"b": True, "hot": True}
    for label in ("names", "indices", "padded", "hot", "flags", "pieces", NAMES):
        classes, multi_hot = None if label is NAMES else NAMES, stated if seed else None
        result = se.evaluate(df, "multilabel", label, classes=classes, multi_hot=multi_hot, **keywords)
        assert (values(result), result.settings.classes) == (expected, NAMES), label


def test_a_planted_defect_is_refused_and_its_advice_gives_the_right_tables(spark):
    y, p, expected = random_sets(2)
    for label, prediction, message, advice in [
        (listed(y, filler=-1), listed(p), "'label' .* looks padded", {"padding": -1}),
        (listed(y), listed(p, filler=-1), "'prediction' .* looks padded", {"padding": -1}),
        (listed(y, (2, 3, 4), 0), listed(p, (2, 3, 4)), "end in a repeat of 0", {"padding": 0}),
        (listed(y, NAMES, "<pad>"), listed(p, NAMES), "looks padded", {"padding": "<pad>"}),
    ]:
        df = frame(spark, label=label, prediction=prediction)
        with pytest.raises(se.SparkEvalError, match=message):
            se.evaluate(df, "multilabel")
        assert values(se.evaluate(df, "multilabel", metrics=METRICS, **advice)) == expected


def test_scores_in_another_order_than_classes_are_suspected(spark):
    y, p, _ = random_sets(3)
    df = frame(
        spark,
        label=listed(y, NAMES),
        s=(0.1 + 0.8 * p).tolist(),
        noise=np.random.default_rng(0).random((120, 3)).tolist(),
    )
    with pytest.warns(se.SparkEvalWarning, match="'s' .* predicts 'art' as 'news' and 'news' as 'art'"):
        result = se.evaluate(df, "multilabel", scores=["s", "noise"], classes=["news", "art", "sport"])
    assert list(result.output_warnings) == ["s"]


def test_two_entries_of_0_and_1_could_be_multi_hot_or_two_classes(spark):
    df = frame(spark, label=[[0, 1]], prediction=[[1, 0]])
    with pytest.raises(se.SparkEvalError, match="in lists of two.*multi_hot=True"):
        se.evaluate(df, "multilabel")
    assert se.evaluate(df, "multilabel", multi_hot=False).value("f1_micro") == 1
    with pytest.warns(se.SparkEvalWarning, match="no class in common"):
        assert se.evaluate(df, "multilabel", multi_hot=True).value("f1_micro") == 0


@pytest.mark.parametrize(
    ("label", "prediction", "keywords"),
    [
        ([0, 1, 0, -100], [1, 0, 0, -100], {}),
        ([0, 1, 0, -100], [1, 0, 0, -100], {"padding": -100}),
        (["B-ORG", "O", "O"], ["O", "O", "B-ORG"], {}),
    ],
)
def test_a_tag_for_each_token_is_no_set(spark, label, prediction, keywords):
    df = frame(spark, label=[label], prediction=[prediction])
    with pytest.raises(se.SparkEvalError, match="a tag for each token.*multi_hot=False"):
        se.evaluate(df, "multilabel", **keywords)
    assert se.evaluate(df, "multilabel", multi_hot=False, **keywords).value("f1_micro") == 1


def test_score_columns_whose_names_contradict_their_order(spark):
    df = frame(spark, dog=[1, 0], cat=[0, 1], p_cat=[0.1, 0.9], p_dog=[0.9, 0.1])
    with pytest.raises(se.SparkEvalError, match="in another order than the classes"):
        se.evaluate(df, "multilabel", ["dog", "cat"], scores=["p_cat", "p_dog"])
    for scores in (["p_dog", "p_cat"], {"m": {"cat": "p_cat", "dog": "p_dog"}}):
        assert se.evaluate(df, "multilabel", ["dog", "cat"], scores=scores).value("f1_micro") == 1


def test_a_rare_repeat_is_no_sign_of_tokens(spark):
    df = frame(spark, label=[["a", "b"]] * 20, prediction=[["a", "a"]] + [["b", "a"]] * 19)
    assert se.evaluate(df, "multilabel").value("recall_micro") == 39 / 40


def test_a_column_per_class_in_truth_and_by_period(spark):
    y, p, _ = random_sets(4)
    truth = pd.DataFrame(y.astype(float), columns=NAMES).assign(id=range(120))
    truth.loc[100:109, NAMES] = np.nan
    rows = pd.DataFrame({"id": range(120), "prediction": listed(p, NAMES), "day": "2024-06-01"})
    keywords = {"label": NAMES, "key": "id", "metrics": ["f1_micro"]}
    days = se.evaluate_periods(rows, "multilabel", time="day", truth=truth[:110], **keywords)
    assert days.to_pandas()[["rows", "labelled"]].to_numpy().tolist() == [[120, 100]]
    assert days.between().value("f1_micro") == approx(sk.f1_score(y[:100], p[:100], average="micro"))
    with pytest.raises(se.SparkEvalError, match="'art' .label. is not 0 or 1 in 1 of 100 rows"):
        se.evaluate(rows[:100], "multilabel", truth=truth[:100].assign(art=[2] + [0] * 99), **keywords)
    with pytest.raises(se.SparkEvalError, match="label must be one column's name for task='multiclass'"):
        se.evaluate(truth, "multiclass", NAMES)
