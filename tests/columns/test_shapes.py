"""Scores, labels and predictions in every shape that models emit."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import spark_eval as se
from tests.support import assert_same_evaluation, frame, spark_jobs

ANIMALS = ["cat", "dog", "eel"]
LABELS = ["cat", "dog", "eel", "dog"]
PROBABILITIES = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.5, 0.4, 0.1]])
PAIRS = ", ".join(f"named_struct('prob', {name}, 'label', '{name}')" for name in ANIMALS)
pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")


@pytest.fixture
def animals(spark):
    columns = dict(zip(ANIMALS, PROBABILITIES.T, strict=True))
    return frame(spark, columns, label=LABELS, id=range(4)).selectExpr(
        "*",
        *(f"{name} AS p_{name}" for name in ANIMALS),
        "map('eel', eel, 'cat', cat, 'dog', dog) AS by_class",
        "map(0, cat, 1, dog, 2, eel) AS by_index",
        "struct(dog, eel, cat) AS fields",
        f"sort_array(array({PAIRS}), false) AS best_first",
        "array(ln(cat) + 900, ln(dog) + 900, ln(eel) + 900) AS logits",
        "named_struct('type', 1, 'values', array(cat, dog, eel)) AS stored_vector",
        "array(int(label = 'cat'), int(label = 'dog'), int(label = 'eel')) AS one_hot",
        "array(label) AS listed",
    )


@pytest.mark.parametrize(
    "keywords",
    [
        {
            "scores": {
                "dict of columns": {"dog": "p_dog", "cat": "p_cat", "eel": "p_eel"},
                "list of columns": ["p_cat", "p_dog", "p_eel"],
                "map": "by_class",
                "map with classes": "by_class",
                "map by index": "by_index",
                "struct": "fields",
                "pairs": "best_first",
                "logits": "logits",
            },
            "classes": {
                "list of columns": ANIMALS,
                "map with classes": ["dog", "eel", "cat"],
                "map by index": ANIMALS,
                "logits": ANIMALS,
            },
            "logits": {"logits": True},
        },
        {"scores": ["eel", "cat", "dog"]},
        {"scores": ["eel", "cat", "dog"], "classes": ANIMALS},  # The names count before the order.
        {"scores": ["p_cat", "p_dog", "p_eel"], "classes": np.array(ANIMALS)},
        {"scores": "stored_vector", "classes": ANIMALS, "label": "one_hot"},
        {"scores": "by_class", "label": "listed"},
    ],
    ids=[
        "named models",
        "named columns",
        "named columns and classes",
        "plain columns",
        "one-hot",
        "listed label",
    ],
)
def test_each_shape_of_the_same_probabilities(animals, keywords):
    result = se.evaluate(animals, "multiclass", metrics=["accuracy", "log_loss", "recall"], **keywords)
    assert len(result.settings.models) == (8 if "logits" in keywords else 1)
    for model in result.settings.models:
        assert result.value("accuracy", model) == 0.75, model
        assert result.value("log_loss", model) == pytest.approx(-np.log([0.7, 0.8, 0.6, 0.4]).mean()), model
        assert result.value("recall", model, class_="dog") == 0.5, model


def test_a_list_of_columns_that_each_hold_all_classes_stays_one_model_per_column(animals):
    result = se.evaluate(animals, "multiclass", scores=["by_class", "fields", "best_first"])
    assert result.settings.models == ["by_class", "fields", "best_first"]
    assert se.evaluate(animals, "multiclass", scores=ANIMALS).settings.models == ["scores"]
    both = se.evaluate(
        animals.selectExpr("*", "IF(id = 3, 'cat', label) AS p"),
        "multiclass",
        predictions="p",
        scores=ANIMALS,
    )
    assert both.settings.models == ["p"]


def written_in_some_way(rng, shape, names, labels, probabilities):
    """Columns and keywords for these predictions, in a random order and spelling of the classes."""
    order = rng.permutation(len(names))
    ordered, scores = [names[at] for at in order], probabilities[:, order]
    keywords, columns = {"scores": {"m": "s"}}, {"label": [names[at] for at in labels]}
    if rng.random() < 0.4:
        scores, keywords["logits"] = np.log(scores) + rng.normal(size=(len(labels), 1)), True
    keys = [f"{name}.0" if isinstance(name, int) and shape != "map" else name for name in ordered]
    if shape in ("dict", "list"):
        columns |= {f"c{at}": scores[:, at] for at in range(len(names))}
        listed = [f"c{at}" for at in range(len(names))]
        keywords["scores"] = {"m": listed if shape == "list" else dict(zip(keys, listed, strict=True))}
    elif shape == "array":
        columns["s"] = scores.tolist()
    elif shape == "struct":
        columns["s"] = [dict(zip(keys, row, strict=True)) for row in scores]
    else:
        rows = [
            [{"class": keys[at], "score": row[at]} for at in rng.permutation(len(names))] for row in scores
        ]
        columns["s"] = rows
    if shape in ("array", "list"):
        keywords["classes"] = ordered
        if rng.random() < 0.5:
            columns["label"] = np.eye(len(names))[np.argsort(order)[labels]].tolist()
    return columns, keywords


@pytest.mark.parametrize(
    ("task", "names"),
    [
        ("multiclass", ["a'b", "Cat", "d.e", "ünï"]),
        ("multiclass", list(range(3, 26))),  # more than SQL spells out
        ("binary", ["ham", "spam"]),
        ("binary", [0, 1]),
    ],
    ids=["words", "many", "binary words", "binary"],
)
def test_shape_spelling_and_order_change_no_table(spark, task, names):
    rng = np.random.default_rng(len(names))
    labels = np.arange(92) % len(names)
    probabilities = softmax(rng.normal(size=(92, len(names))) + 2 * np.eye(len(names))[labels], axis=1)
    shared = {"slices": ["g"], "metrics": ["default", "brier"], "weight": "w"}
    shared["metrics"] += ["roc_auc"] if task == "binary" else ["top_2_accuracy", "roc_auc_macro"]
    shared |= {"positive": names[1]} if task == "binary" else {}
    others = {"g": rng.integers(2, size=92), "w": rng.uniform(0.5, 2, 92)}
    results = []
    for shape in ("array", "list", "dict", "struct", "pairs", "map"):
        columns, keywords = written_in_some_way(rng, shape, names, labels, probabilities)
        df = frame(spark, columns | others)
        if shape == "map":
            df = df.selectExpr("label", "g", "w", "map_from_entries(s) AS s")
        results.append(se.evaluate(df, task, **shared, **keywords))
    assert results[0].value("log_loss") == pytest.approx(
        sk.log_loss(labels, probabilities, sample_weight=others["w"])
    )
    for result in results[1:]:
        assert_same_evaluation(result, results[0])


def test_arrays_of_one_element(spark):
    df = frame(spark, label=[1, 2, 4], p=[[1.5], [2.0], [3.0]])
    mse = (0.25 + 0 + 1) / 3
    assert se.evaluate(df, "regression", predictions="p").value("mse") == pytest.approx(mse)
    assert se.residuals(df, prediction="p").first().mse == pytest.approx(mse)

    df = frame(spark, label=[[1], [0], [1], [0]], s=[[0.9], [0.2], [0.4], [0.6]], word=["y", "n", "y", "n"])
    for keywords in ({}, {"label": "word", "positive": "y"}):
        result = se.evaluate(df, "binary", scores="s", metrics=["accuracy", "roc_auc"], **keywords)
        assert (result.value("accuracy"), result.value("roc_auc")) == (0.5, 0.75)

    df = frame(spark, label=["cat", "dog", "dog"], prediction=[["cat"], ["dog"], ["cat"]])
    assert se.evaluate(df, "multiclass").value("accuracy") == 2 / 3
    cells = sorted(tuple(row[:3]) for row in se.confusion_matrix(df).collect())
    assert cells == [("cat", "cat", 1), ("dog", "cat", 1), ("dog", "dog", 1)]


def test_logits_are_ranked_as_they_are_and_cut_as_probabilities(spark):
    y, logits = np.array([1, 1, 1, 0, 0, 0, 1]), np.array([3, 0.4, 0.1, -0.2, -4, 40, 50])
    df = frame(spark, label=y, s=logits, p=expit(logits)).selectExpr("*", "array(7D, s + 7) AS pair")
    metrics = ["recall", "roc_auc", "log_loss", "brier"]
    result = se.evaluate(
        df,
        "binary",
        scores=["s", "pair", "p"],
        logits={"s": True, "pair": True},
        metrics=metrics,
        curves=True,
    )
    for model in ("s", "pair"):
        assert [result.value(name, model) for name in metrics] == pytest.approx(
            [
                1,
                sk.roc_auc_score(y, logits),
                sk.log_loss(y, expit(logits)),
                sk.brier_score_loss(y, expit(logits)),
            ]
        )
    calibration = result.frames["curves"].query("curve == 'calibration'").groupby("model")["x"]
    assert list(calibration.get_group("s")) == pytest.approx(list(calibration.get_group("p")))
    tuning = se.tune_threshold(df, scores="pair", logits=True, maximize="f1")
    assert tuning.thresholds["pair"] == pytest.approx(expit(0.1))
    assert tuning.evaluation.value("f1") == 8 / 9


def test_a_pair_that_is_no_probability_and_has_no_constant_sum_goes_by_its_difference(spark):
    df = frame(spark, label=[0, 0, 1, 1], s=[[2, 1], [3, 0.9], [-2, 0.2], [-3, -1]])
    result = se.evaluate(df, "binary", scores="s", metrics=["default", "roc_auc"])
    assert [result.value(name) for name in ("accuracy", "roc_auc", "log_loss")] == [1, 1, None]
    assert result.settings.thresholds == {"s": 0}
    assert se.tune_threshold(df, scores="s", maximize="f1").thresholds == {"s": 2}


def test_the_positive_entry_stands_for_other_pairs_and_each_long_model_is_judged_alone(spark):
    pairs = {
        "percent": [[70, 30], [45, 55], [40, 60], [10, 90]],
        "one_against_rest": [[0.1, 0.3], [0.9, 0.55], [0.9, 0.6], [0.0, 0.9]],
        "raw": [[5, 1], [9, 8], [-9, -7], [0, 3]],
    }
    rows = {
        "m": np.repeat(list(pairs), 4),
        "s": [[float(x) for x in row] for own in pairs.values() for row in own],
    }
    df = frame(spark, rows, label=[0, 0, 1, 1] * 3)
    result = se.evaluate(df, "binary", scores="s", model_column="m", threshold={"percent": 58})
    assert [result.value("accuracy", model) for model in pairs] == [1, 0.75, 1]


BAD_ROWS = {
    "lacks a score for one of .* in 1 of 4 rows": (
        "scores",
        "map_filter(by_class, (k, v) -> id != 0 OR k != 'eel')",
    ),
    "two entries for one class in 1 of 4 rows": (
        "scores",
        "IF(id = 0, concat(best_first, slice(best_first, 1, 1)), best_first)",
    ),
    "'s.cat' .* null.* in 1 of 4 rows": ("scores", "struct(IF(id = 0, NULL, cat) AS cat, dog, eel)"),
    "holds a value that is null.* in 1 of 4 rows": (
        "scores",
        "map('cat', IF(id = 0, double('NaN'), cat), 'dog', dog, 'eel', eel)",
    ),
    "no entry in 'by_class' in 1 of 4 rows. Those rows hold 'fox'": ("label", "IF(id = 0, 'fox', label)"),
    "not one-hot in 1 of 4 rows": ("label", "IF(id = 0, array(0, 0, 0), one_hot)"),
    "is not one-hot in 1 of 4": ("label", "IF(id = 0, array(1, 1, 0), one_hot)"),
    "2 entries in some rows and 3 in others.* 1 of 4 rows": ("label", "IF(id = 0, array(1, 0), one_hot)"),
    "more than one entry in 1 of 4 rows": ("label", "IF(id = 0, array('cat', 'dog'), listed)"),
}


@pytest.mark.parametrize("message", BAD_ROWS)
def test_a_bad_row_is_counted_or_dropped(animals, message):
    keyword, sql = BAD_ROWS[message]
    df, keywords = animals.selectExpr("*", f"{sql} AS s"), {"scores": "by_class", keyword: "s"}
    keywords |= {"classes": ANIMALS} if "one_hot" in sql else {}
    with pytest.raises(se.SparkEvalError, match=f'{message}.*invalid="drop"'):
        se.evaluate(df, "multiclass", **keywords)
    result = se.evaluate(df, "multiclass", invalid="drop", **keywords)
    assert sum(result.dropped.values()) == 1
    assert result.value("log_loss") == pytest.approx(-np.log([0.8, 0.6, 0.4]).mean())


def test_vectors_of_another_length_than_the_commonest_are_dropped_for_every_model(spark, either_ansi_mode):
    good = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.5, 0.4, 0.1], [0.6, 0.2, 0.2]]
    df = frame(spark, label=[0, 1, 2, 1, 0], good=good, ragged=[[0.5, 0.5], *good[1:4], [0.25] * 4])
    with pytest.raises(se.SparkEvalError, match="does not have 3 in 2 of 5 rows"):
        se.evaluate(df, "multiclass", scores=["good", "ragged"])
    result = se.evaluate(df, "multiclass", scores=["good", "ragged"], invalid="drop", metrics="roc_auc_macro")
    assert result.dropped == {"invalid score (ragged)": 2}
    assert result.value("roc_auc_macro", "good") == result.value("roc_auc_macro", "ragged") == 1


@pytest.mark.parametrize("row", [0, 150], ids=["among the first rows", "after them"])
def test_a_stray_key_is_the_fault_of_its_own_row(spark, row):
    df = spark.range(200, numPartitions=1).selectExpr(
        "id % 2 AS label", f"IF(id = {row}, map(0, 0.5D, 1, 0.25D, 7, 0.25D), map(0, 0.6D, 1, 0.4D)) AS s"
    )
    with pytest.raises(se.SparkEvalError, match="a class other than 0, 1 in 1 of 200 rows"):
        se.evaluate(df, "multiclass", scores="s")
    for task in ("multiclass", "binary"):
        assert se.evaluate(df, task, scores="s", invalid="drop").value("accuracy") == 99 / 199


def test_a_class_that_the_first_rows_lack_is_still_found(spark):
    df = spark.range(300, numPartitions=1).selectExpr(
        "IF(id = 299, 'c', IF(id % 2 = 0, 'a', 'b')) AS label",
        "IF(id < 200, map('a', 0.5D, 'b', 0.5D), map('a', 0.5D, 'b', 0.25D, 'c', 0.25D)) AS s",
    )
    with pytest.raises(se.SparkEvalError, match="lacks a score for one of 'a', 'b', 'c' in 200 of 300 rows"):
        se.evaluate(df, "multiclass", scores="s")
    with pytest.raises(se.SparkEvalError, match="a class other than 'a', 'b' in 100 of 300 rows"):
        se.evaluate(df, "multiclass", scores="s", classes=["a", "b"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scores": {"m": {"cat": "cat", "dog": "dog"}}, "classes": ANIMALS}, "no score for the class 'eel'"),
        ({"scores": {"m": ["p_cat", "p_dog"]}, "classes": ANIMALS}, "has 2 scores, but the classes are"),
        ({"scores": {"m": {"cat": "cat", "dog": "CAT"}}}, "has a column twice"),
        (
            {"scores": {"m": {1: "cat", "1.0": "dog"}}, "label": "id"},
            "two entries for one class: 1 and '1.0'",
        ),
        ({"scores": {"cat": "p_cat", "dog": "p_dog"}}, r"write scores=\{model: \{class: column"),
        ({"scores": {"m": {"cat": "cat", "dog": "label"}}}, "'label' .* must be a number"),
        ({"scores": ["p_cat", "p_dog"], "label": "id"}, "not named after the classes"),
        ({"scores": {"m": []}}, "names no column"),
        ({"scores": "fields", "label": "one_hot"}, "labels are numbers. Pass classes="),
        ({"predictions": "label", "logits": True}, "logits concerns scores"),
        ({"scores": "logits", "logits": "yes"}, "logits must be True"),
        ({"scores": "logits", "logits": {"logit": True}}, "Did you mean 'logits'"),
        ({"predictions": "label", "costs": {1: 5}, "metrics": ["f1"]}, "costs must look like"),
        ({"task": "binary", "scores": "fields"}, "Name the positive one"),
        ({"task": "binary", "scores": "fields", "positive": "cat"}, "needs two classes"),
        ({"task": "regression", "predictions": "cat", "logits": True}, "logits does not apply"),
    ],
)
def test_a_mistake_in_the_call_is_named_before_any_scan(spark, animals, keywords, message):
    with spark_jobs(spark) as jobs, pytest.raises(se.SparkEvalError, match=message):
        se.evaluate(animals, **{"task": "multiclass", **keywords})
    assert jobs == []


def test_no_shape_takes_more_jobs_than_an_array_but_for_a_look_at_a_maps_first_rows(spark, animals):
    def jobs_of(**keywords):
        with spark_jobs(spark) as jobs:
            se.evaluate(table, "multiclass", **keywords)
        return len(jobs)

    table = animals.coalesce(1)
    usual = jobs_of(predictions="label")
    assert jobs_of(scores=ANIMALS) == jobs_of(scores="logits", logits=True, classes=ANIMALS) == usual
    assert jobs_of(scores="best_first", classes=ANIMALS) == usual
    assert jobs_of(scores="by_class") == usual + 1


def test_long_input_with_a_column_per_class_or_a_map(animals):
    long = animals.selectExpr("*", "explode(array('a', 'b')) AS m")
    for scores in (ANIMALS, "by_class"):
        result = se.evaluate(long, "multiclass", scores=scores, model_column="m", key="id")
        assert [result.value("accuracy", model) for model in "ab"] == [0.75, 0.75]


@pytest.mark.parametrize(
    "keywords",
    [
        {"scores": {"m": {"cat": "cat", "dog": "dog"}}},
        {"scores": {"m": ["dog", "cat"]}, "classes": ["dog", "cat"]},
        {"scores": {"m": "by_class"}},
        {"scores": {"m": "fields"}},
        {"scores": {"m": "pairs"}},
        {"scores": {"m": "stored_vector"}, "classes": ["cat", "dog"], "label": "one_hot"},
        {"scores": {"m": "alone"}},
    ],
    ids=str,
)
def test_each_shape_is_tuned_in_long_input(spark, keywords):
    df = frame(spark, label=["cat", "cat", "dog", "dog"], dog=[0.125, 0.25, 0.375, 0.75]).selectExpr(
        "*", "1 - dog AS cat", "explode(array('a', 'b')) AS name"
    )
    df = df.selectExpr(
        "*",
        "map('dog', dog, 'cat', cat) AS by_class",
        "struct(dog, cat) AS fields",
        "array(struct('cat' AS label, cat AS score), struct('dog' AS label, dog AS score)) AS pairs",
        "named_struct('type', 1, 'values', array(cat, dog)) AS stored_vector",
        "array(int(label = 'cat'), int(label = 'dog')) AS one_hot",
        "array(dog) AS alone",
    )
    tuning = se.tune_threshold(df, maximize="f1", positive="dog", model_column="name", **keywords)
    assert tuning.thresholds == {"a": 0.375, "b": 0.375}


def test_pandas_cells_of_dicts_pairs_and_arrays(spark):
    table = pd.DataFrame({"label": [0, 1, 2, 1], "arrays": list(PROBABILITIES)})
    table["dicts"] = [dict(enumerate(row)) for row in PROBABILITIES]
    table["pairs"] = [sorted(enumerate(row), key=lambda pair: -pair[1]) for row in PROBABILITIES]
    table["one_hot"] = list(np.eye(3, dtype=bool)[table["label"]])
    result = se.evaluate(table, "multiclass", "one_hot", scores=["arrays", "dicts", "pairs"])
    assert list(result.to_pandas()["log_loss"]) == pytest.approx([0.501734] * 3, abs=1e-6)


@pytest.mark.parametrize("count", [12, 13])
def test_vectors_on_either_side_of_the_size_that_is_spelled_out(spark, count):
    rng = np.random.default_rng(count)
    y, logits = np.arange(3 * count) % count, rng.normal(size=(3 * count, count))
    logits[np.arange(len(y)), y] += 2
    probabilities = softmax(logits, axis=1)
    rows = {"z": logits.tolist(), "p": probabilities.tolist()}
    rows = {name: [*own, [*own[0][:-1], None], []] for name, own in rows.items()}
    df = frame(spark, label=[*y.tolist(), 0, 0], **rows).selectExpr(
        "*", "z AS known", "map_from_arrays(transform(p, (x, i) -> i), p) AS by_class"
    )
    result = se.evaluate(
        df,
        "multiclass",
        scores=["z", "known", "p", "by_class"],
        logits={"z": True, "known": True},
        classes={"known": list(range(count))},
        metrics=["accuracy", "log_loss", "brier", "top_2_accuracy"],
        invalid="drop",
    )
    expected = [
        sk.accuracy_score(y, logits.argmax(axis=1)),
        sk.log_loss(y, probabilities),
        ((probabilities - np.eye(count)[y]) ** 2).sum(axis=1).mean(),
        sk.top_k_accuracy_score(y, probabilities, k=2),
    ]
    assert sum(result.dropped.values()) == 2
    for model in result.settings.models:
        assert [result.value(name, model) for name in result.settings.directions] == pytest.approx(expected)


def test_dropping_never_hides_that_entries_and_labels_do_not_match(spark):
    df = frame(spark, label=[1, -1], s=[[0.1, 0.9], [0.9, 0.1]])
    with pytest.raises(se.SparkEvalError, match=r"no entry in 's' in 1 of 2 rows.*classes="):
        se.evaluate(df, "binary", scores="s", invalid="drop")
    df = frame(spark, label=[1, 2, 3] * 3, s=np.eye(3).tolist() * 3)
    with pytest.warns(se.SparkEvalWarning, match="mostly predicts '1' as '0' and '2' as '1'"):
        se.evaluate(df, "multiclass", scores="s", invalid="drop")
    best_two = "IF(id = 0, map('a', 1D, 'b', 0D, 'c', 0D), map('a', 1D, 'b', 0D)) AS s"
    df = spark.range(5).selectExpr("IF(id = 4, 'c', 'a') AS label", best_two)
    with pytest.warns(se.SparkEvalWarning, match="4 rows were dropped for their scores, and only 1 kept"):
        se.evaluate(df, "multiclass", scores="s", invalid="drop")


def test_fields_named_label_and_score_are_that_whatever_their_types(spark):
    pairs = "array(named_struct('label', 0D, 'score', 7), named_struct('label', 1D, 'score', 3)) AS votes"
    df = spark.range(1).selectExpr("0 AS label", pairs)
    assert se.evaluate(df, "multiclass", scores="votes").value("accuracy") == 1


def test_a_null_in_a_sparse_vector_is_no_zero(spark):
    vector = "named_struct('type', 0, 'size', 2, 'indices', array(0, 1), 'values', array(1D, NULL)) AS s"
    with pytest.raises(se.SparkEvalError, match="holds a value that is null"):
        se.evaluate(spark.range(1).selectExpr("0 AS label", vector), "binary", scores="s")
