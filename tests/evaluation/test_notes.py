"""What looks wrong is said, with its fix. A sound model on clean data gives no warning."""

import unicodedata

import numpy as np
import pytest
from scipy.special import expit, softmax

import spark_eval as se
from spark_eval.base.arguments import look_alike_note
from tests.support import frame, own_warnings, spark_jobs

pytestmark = pytest.mark.filterwarnings("error::spark_eval.SparkEvalWarning")


def warned(df, task, **keywords):
    with pytest.warns(se.SparkEvalWarning) as caught:
        result = se.evaluate(df, task, **keywords)
    messages = own_warnings(caught)
    assert messages == result.warnings == result.notes[: len(messages)]
    return " | ".join(messages)


@pytest.fixture(scope="module")
def rare(spark):
    """One row in fifty is positive, and no score of the sound model reaches 0.5."""
    rng = np.random.default_rng(0)
    logit = rng.normal(-4, 0.8, 6000)
    label, segment = (rng.random(6000) < expit(logit)).astype(int), rng.integers(2, size=6000)
    return frame(spark, label=label, logit=logit, p=expit(logit), segment=segment, noise=rng.random(6000))


def test_sound_weak_and_useless_models_give_no_warning(rare):
    df = rare.selectExpr(
        "*", "p >= IF(segment = 0, 0.02, 0.04) AS by_segment", "0.1D AS constant", "0 AS never"
    )
    result = se.evaluate(
        df,
        "binary",
        scores={"p": "p", "logit": "logit", "noise": "noise", "constant": "constant", "margin": "logit"},
        predictions={"p": "by_segment", "constant": "never"},
        logits={"logit": True},
        threshold={"margin": -3},
        slices=["segment"],
    )
    assert result.notes == []
    assert se.evaluate(df, "binary", scores="logit", metrics=["roc_auc"]).notes == []


@pytest.mark.parametrize("metrics", [None, ["roc_auc"]])
def test_reversed_scores_are_noticed_though_no_decision_shows_it(rare, metrics):
    found = warned(rare.selectExpr("*", "1 - p AS q"), "binary", scores=["p", "q"], metrics=metrics)
    assert found.startswith("Model 'q' looks reversed")
    assert "classes=" in found
    assert "|" not in found


def test_scores_that_are_the_confidence_in_the_predicted_class(spark):
    df = frame(spark, label=[1, 1, 0, 0], p=[1, 1, 0, 0], s=[0.9, 0.7, 0.95, 0.8])
    assert "predictions of model 'p' disagree" in warned(df, "binary", predictions="p", scores="s")


def stored_with_views(spark, result, tmp_path, capsys):
    """The result as it is read back, and its text in the terminal, the report and a notebook."""
    se.write_results(str(tmp_path / "runs"), result)
    stored = se.read_results(spark, str(tmp_path / "runs")).evaluation
    stored.show()
    se.report(stored, path=tmp_path / "report.html")
    views = capsys.readouterr().out, (tmp_path / "report.html").read_text(), stored._repr_html_()
    return stored, [" ".join(view.split()) for view in views]


def test_scores_outside_0_to_1_have_no_default_threshold(spark, tmp_path, capsys):
    df = frame(spark, label=[1, 1, 1, 0, 0], s=[3, 0.4, 0.1, -0.2, -4], p=[1 + 1e-7, 0.6, 0.1, 0.2, 0.0])
    with spark_jobs(spark) as jobs:
        result = se.evaluate(df, "binary", scores=["s", "p"])
    with spark_jobs(spark) as usual:
        assert se.evaluate(df, "binary", scores="s", logits=True).value("recall") == 1
    assert len(jobs) == len(usual)
    assert (result.value("recall", "s"), result.value("recall", "p")) == (None, 2 / 3)
    assert result.settings.thresholds == {"s": None, "p": 0.5}
    assert "threshold=, or for logits pass logits=True" in result.row("recall", "s")["note"]
    assert set(result.frames["confusion"]["model"]) == {"p"}
    assert se.evaluate(df, "binary", scores="s", metrics=["recall"]).value("recall") is None
    assert se.evaluate(df, "binary", scores="s", threshold=0).value("recall") == 1

    stored, views = stored_with_views(spark, result, tmp_path, capsys)
    assert stored.notes == result.notes
    for view in views:
        assert "scores lie outside 0 to 1" in view


def test_a_warning_is_stored_and_is_in_every_view(spark, tmp_path, capsys):
    with pytest.warns(se.SparkEvalWarning, match="looks reversed"):
        result = se.evaluate(frame(spark, label=[1, 0] * 20, prediction=[0, 1] * 20), "binary")
    stored, views = stored_with_views(spark, result, tmp_path, capsys)
    assert stored.warnings == result.warnings
    for view in views:
        assert "looks reversed" in view


@pytest.fixture(scope="module")
def four_classes(spark):
    rng = np.random.default_rng(1)
    label = rng.choice(4, 800, p=[0.5, 0.2, 0.2, 0.1])
    scores = softmax(rng.normal(size=(800, 4)) + 2 * np.eye(4)[label], axis=1)
    columns = {"s": scores.tolist(), "p": scores.argmax(axis=1), "noise": rng.integers(4, size=800)}
    return frame(spark, columns, label=label)


def test_multiclass_scores_in_another_order(four_classes):
    assert se.evaluate(four_classes, "multiclass", predictions=["p", "noise"], scores={"p": "s"}).notes == []
    found = warned(four_classes, "multiclass", scores="s", classes=[0, 2, 1, 3])
    assert "mostly predicts '1' as '2' and '2' as '1'" in found
    assert "'3' as '0'" in warned(four_classes, "multiclass", scores="s", classes=[1, 2, 3, 0])
    found = warned(four_classes, "multiclass", predictions="p", scores="s", classes=[0, 2, 1, 3])
    assert found.startswith("The scores and the predictions of model 'p' disagree")


def test_labels_and_predictions_with_no_class_in_common(spark):
    df = frame(spark, label=["cat", "dog"], prediction=["LABEL_0", "LABEL_1"])
    with pytest.raises(se.SparkEvalError, match="no class in common.*list all classes in classes="):
        se.evaluate(df, "multiclass")
    assert "no class in common" in warned(df, "multiclass", classes=["cat", "dog", "LABEL_0", "LABEL_1"])
    assert "no class in common" in warned(df.limit(1), "multiclass")


def test_values_that_look_alike_are_kept_apart_with_a_note(spark):
    rows = {"city": ["Lyon", "LYON", "Lyon.", "Nice"], "split": ["dev", "dev", "Dev", "dev"]}
    df = frame(spark, rows, label=[1.0] * 4, prediction=[1.0, 2.0, 3.0, 4.0])
    assert "slices: 'LYON', 'Lyon' and 'Lyon.'. If" in warned(df, "regression", slices=["city"])
    assert "kept apart as datasets" in warned(df, "regression", dataset_column="split")
    assert "kept apart as models" in warned(df, "regression", model_column="split")


@pytest.mark.parametrize(
    "texts",
    [("New York", " new  york"), ("a", "a\u200b"), ("ＵＳ", "US"), ("1", "1.0"), ("'x'", "x"), ("", " ")],
)
def test_what_looks_alike(texts):
    assert "look alike" in look_alike_note("It", "slices", [*texts, None])


def test_signs_that_carry_meaning_do_not_look_alike_and_unicode_forms_are_told_apart():
    texts = [
        "A",
        "A+",
        "A-",
        "C",
        "C#",
        "C++",
        "18",
        "<18",
        "-18",
        "1.8",
        ".",
        "",
        "1e1",
        "10",
        "Peña",
        "Pena",
    ]
    assert look_alike_note("It", "slices", texts) is None
    forms = [unicodedata.normalize(form, "Zürich") for form in ("NFC", "NFD")]
    assert r"'Z\xfcrich' and 'Zu\u0308rich'" in look_alike_note("It", "slices", forms)


@pytest.mark.parametrize(("task", "scores"), [("binary", "p"), ("multiclass", "array(1 - p, p)")])
def test_probabilities_that_are_passed_as_logits(spark, task, scores):
    df = spark.range(20).selectExpr("id % 2 AS label", "IF(id % 2 = 1, 0.8D, 0.3D) AS p")
    with pytest.warns(se.SparkEvalWarning, match="lie in 0 to 1.*leave logits out"):
        se.evaluate(df.selectExpr("label", f"{scores} AS s"), task, scores="s", logits=True)
