"""What is said claims no more than the evidence, and is the same in every view.

The messages are kept in snapshots/. After a change of wording, run with SNAPSHOTS=write and read the diff.
"""

import os
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.evaluation.tables import worst_slices_frame
from spark_eval.store.run import run_from_record
from spark_eval.tasks.task import task_named
from tests.decisions.built import evaluation, value
from tests.decisions.selection.test_verdicts import by_sex, on_two
from tests.simulations.decisions import Simulation
from tests.support import record_of, run_text, text_of
from tests.views.examples import estimate, figure_texts, of_class, parsed, rows_of, section, text

SNAPSHOTS = Path(__file__).parent / "snapshots"


@pytest.fixture(autouse=True)
def hundred_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


def assert_snapshot(name, found):
    file = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("SNAPSHOTS") == "write":
        file.write_text(found + "\n", encoding="utf-8")
    assert found + "\n" == file.read_text(encoding="utf-8")


def pair(new, **more):
    rows = [estimate("old", "f1", 0.7), estimate("new", "f1", new, baseline=0.7) | more]
    return evaluation(rows, baseline="old", confidence=0.95)


REVERSED = "Model 'old' looks reversed."
LIMITED = {"maximize": "recall", "subject_to": "precision >= 0.3", "dataset": "dev"}
CASES = {
    "ship": ("ship", on_two(0.4, 0.4), LIMITED | {"confirm_on": "test", "confident": True}),
    "not_tested": (
        "not_tested",
        evaluation([value("a", "f1", 0.7), value("b", "f1", 0.9)]),
        {"maximize": "f1"},
    ),
    "fails_on_test": ("not_confirmed", on_two(0.4, 0.176), LIMITED),
    "met_by_value": ("not_enough_evidence", on_two(0.31, 0.4), LIMITED | {"confident": False}),
    "in_doubt": (
        "in_doubt",
        replace(pair(0.8), warnings=[REVERSED], notes=[REVERSED], output_warnings={"old": [REVERSED]}),
        {"maximize": "f1"},
    ),
    "within_noise": ("within_noise", pair(0.70025, p_value=0.96), {"maximize": "f1", "confident": False}),
    "tie": ("not_tested", evaluation([value("a", "f1", 0.7), value("b", "f1", 0.7)]), {"maximize": "f1"}),
    "keep_baseline": ("keep_baseline", pair(0.70025), {"maximize": "f1", "confident": True}),
    "not_enough_evidence": ("not_enough_evidence", on_two(0.31, 0.4), LIMITED | {"confident": True}),
    "unconfirmed": (
        "not_enough_evidence",
        on_two(0.4, 0.31),
        LIMITED | {"confident": True, "confirm_on": "test"},
    ),
    "none_qualifies": (
        "none_qualifies",
        by_sex(m=(0.5, 0.8, 0.6)),
        {"maximize": "recall", "subject_to": "ratio of recall across sex >= 0.8"},
    ),
    "not_confirmed": ("not_confirmed", on_two(0.4, 0.176), LIMITED | {"confirm_on": "test"}),
    "nothing_to_decide": ("nothing_to_decide", evaluation([value("a", "f1", 0.7)]), {"maximize": "f1"}),
}


@pytest.mark.parametrize("name", CASES)
def test_every_view_and_the_stored_run_show_one_verdict(name):
    verdict, result, goal = CASES[name]
    choice = se.select(result, **goal)
    run = run_from_record(record_of("r", result, datetime(2024, 1, 1), selection=choice), None)
    assert choice.verdict == run.selection.verdict == verdict
    assert run.selection.summary() == choice.summary()
    headline = choice.reason.partition(". ")[0]
    for html in (se.report(run), choice._repr_html_(), run._repr_html_()):
        assert text(parsed(html).find(".//h1")) == headline
    for shown in (text_of(choice), run_text(result, choice)):
        assert f"Decision: {headline}. " in shown
    page = parsed(se.report(result, choice))
    first_screen = [text(found) for kind in ("se-decision", "se-warnings") for found in of_class(page, kind)]
    assert_snapshot(name, "\n\n".join([run_text(result, choice), *first_screen]))


@pytest.mark.parametrize(
    "name", ["within_noise", "keep_baseline", "not_enough_evidence", "nothing_to_decide"]
)
def test_a_run_that_was_stored_without_a_verdict_gets_the_same(name):
    verdict, result, goal = CASES[name]
    record = record_of("r", result, selection=se.select(result, **goal))
    del record.results["selection"]["verdict"], record.results["selection"]["promote"]
    assert run_from_record(record, None).selection.verdict == verdict


def test_an_older_reason_does_not_contradict_the_headline():
    _, result, goal = CASES["within_noise"]
    record = record_of("r", result, selection=se.select(result, **goal))
    stored = record.results["selection"]
    stored["reason"] = "new wins. It has the best f1."
    for later_field in ("explanation", "on_choice", "further_notes"):
        del stored[later_field]
    older = run_from_record(record, None).selection
    assert "Decision: new is ahead, but within noise. It has the best f1.\n" in text_of(older)


def test_the_first_screen_has_the_constraints_on_both_datasets():
    _, result, goal = CASES["not_confirmed"]
    page = parsed(se.report(result, se.select(result, **goal)))
    assert rows_of(page.find(".//table"))[1:] == [
        ["precision >= 0.3", "passes 0.400 [0.377, 0.423]", "fails 0.176"]
    ]


@pytest.mark.parametrize(
    ("p_value", "badge", "verdict"),
    [(0.114, "within noise", "within_noise"), (0.03, "surely better", "ship")],
)
def test_under_holm_the_badge_the_interval_and_the_p_value_agree(p_value, badge, verdict):
    result = pair(0.715, p_value=p_value)  # Alone, it would have p = 0.004.
    result = replace(result, settings=replace(result.settings, correction="holm"))
    choice = se.select(result, maximize="f1", confident=False)
    card = text(of_class(parsed(se.report(result, choice)), "se-cards")[0].findall("div")[1])
    (lower,) = re.findall(rf"{badge} 95% interval (\S+) to \S+, p = {p_value:.3f}", card)
    assert (choice.verdict, float(lower) > 0) == (verdict, p_value < 0.05)


def test_a_slice_with_no_interval_is_listed_by_its_gap_as_untested(spark):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"city": np.repeat(range(46), 20), "label": 10.0})
    rows["prediction"] = 10 + rng.choice([-1, 1], len(rows)) * np.where(rows["city"] == 7, 2.87, 1.16)
    result = se.evaluate(
        rows, "regression", metrics=["wape"], slices=["city"], cluster="city", confidence=0.95
    )
    (worst,) = result.worst_slices("wape").collect()
    assert (worst.slice, worst.confirmed, "untested" in worst.note) == ("city=7", False, True)
    assert "worse than overall in 1 of 46 slices by city. They are untested" in se.report(result)
    assert "Worst slices by wape, untested: city=7 0.287" in run_text(
        result, se.select(result, minimize="wape")
    )


def test_views_name_only_the_slices_that_are_confirmed():
    # Among 500, a gap of 1.2 half-widths is what noise gives, and one of 4 is not.
    rates = {"real": 0.38, "lucky": 0.324} | {f"s{at}": 0.3 for at in range(498)}
    slices = [estimate("m", "error", rate, 0.02, where={"g": name}) for name, rate in rates.items()]
    result = evaluation([estimate("m", "error", 0.3), *slices], confidence=0.95)
    listed = worst_slices_frame(result, "error", None, None, None)
    assert listed[["slice", "confirmed"]].to_numpy().tolist() == [["g=real", True], ["g=lucky", False]]
    assert run_text(result, se.select(result, minimize="error")).endswith("error: g=real 0.380 (1,000 rows)")
    assert "in 1 of 500 tested slices" in se.report(result)


def test_a_total_does_not_make_a_small_slice_weak_or_a_gap_real():
    slices = [
        estimate("m", "true_positives", count, 2, where={"g": name}) for name, count in (("a", 95), ("b", 5))
    ]
    result = evaluation([estimate("m", "true_positives", 100, 2), *slices], confidence=0.95)
    assert not worst_slices_frame(result, "true_positives", None, None, None)["confirmed"].any()
    assert "g=b" not in se.report(result).split("<nav")[0]
    assert "differ by their size alone" in result.disparity("true_positives", "g").notes[0]
    with pytest.warns(se.SparkEvalWarning, match="compares unlike things"):
        se.select(result, maximize="true_positives", subject_to="gap of true_positives across g < 9")


def test_500_slices_of_noise_seldom_confirm_one(spark, tmp_path):
    found = Simulation(spark, tmp_path).confirmed_slices(3, rows=15_000)
    assert np.sum(list(found.values())) <= 1  # of 15 trials, in each of which some 10 slices stand out alone


@pytest.fixture(scope="module")
def fraud(spark):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"id": range(4000), "split": np.repeat(["train", "val"], 2000), "sex": rng.choice(["f", "m"], 4000)}
    )
    rows["is_fraud"] = rng.random(4000) < np.where(rows["split"] == "val", 0.15, 0.4)
    rows["p"] = rng.normal(rows["is_fraud"] * np.where(rows["split"] == "val", 0.7, 1.5))
    rows["y"], rows["amount"] = np.where(rows["is_fraud"], "fraud", "fine"), rng.lognormal(3, 1, 4000)
    rows["day"] = (pd.Timestamp("2024-03-01") + pd.to_timedelta(rows["id"] // 100, "D")).dt.date
    return se.tune_threshold(
        rows.drop(columns="is_fraud"),
        label="y",
        positive="fraud",
        scores="p",
        metrics=["recall", "precision", "roc_auc", "error"],
        weight={"recall": "amount"},
        slices=[se.Slice("amount", bins=[5, 10, 20, 40, 100]), "sex"],
        dataset_column="split",
        dataset="val",
        key="id",
        time="day",
        confidence=0.95,
        confident=False,
        maximize="recall",
        subject_to=["precision >= 0.25", "ratio of recall across sex >= 0.5"],
    )


def test_every_view_names_the_positive_class_and_the_weight(fraud):
    result = fraud.evaluation
    choice = se.select(result, maximize="recall", dataset="val")
    diagnosis, gaps = se.diagnose(result, "recall"), result.disparity("recall", "sex", dataset="val")
    views = [text_of(result), run_text(result, choice), text_of(choice), text_of(fraud)]
    views += [text_of(diagnosis), text_of(gaps), se.report(result)]
    views += [one._repr_html_() for one in (result, choice, fraud, diagnosis, gaps)]
    figures = [result.plot(metric="recall"), choice.plot(), diagnosis.plot(), gaps.plot()]
    views += [" ".join(note.get_text() for note in figure.texts) for figure in figures]
    for view in views:
        assert "positive class: fraud, recall weighted by amount" in " ".join(view.split())
    assert "recall by slice on val" in text_of(result)
    assert_snapshot("disparity", text_of(gaps))


def test_the_report_is_a_record_with_gains_and_disparity(fraud):
    words = {
        "title": "Fraud <b>v2</b>",
        "description": "For the committee & co.",
        "input": "table risk.scores",
    }
    page = parsed(se.report(fraud.evaluation, tuning=fraud, **words))
    assert text(page.find(".//title")) == "Fraud <b>v2</b> · spark-eval"
    assert text(page.find(".//header")) == "Fraud <b>v2</b> For the committee & co."
    record = dict(rows_of(section(page, "what-was-evaluated")))
    assert record.pop("Thresholds") == f"p {fraud.thresholds['p']!r}, tuned on val"
    assert record.pop("Computed by") == f"spark-eval {se.__version__}"
    assert_snapshot("record", "\n".join(f"{name}: {entry}" for name, entry in record.items()))
    assert [row[0] for row in rows_of(section(page, "gains"))[1:]] == list(map(str, range(1, 11)))
    assert "Cumulative gains" in figure_texts(section(page, "gains"))
    assert {"sex=f", "sex=m"} <= set(figure_texts(section(page, "disparity")))
    drawn = [name for name in figure_texts(section(page, "worst-slices")) if name.startswith("amount=")]
    assert [name[7:10] for name in drawn] == ["< 5", "[5,", "[10", "[20", "[40", ">= "]


def test_the_class_mix_is_blamed_only_for_what_reweighting_explains(fraud):
    of_auc, of_precision = (se.diagnose(fraud.evaluation, metric) for metric in ("roc_auc", "precision"))
    assert (of_auc.bottleneck, "mix" in of_auc.reason) == ("dev", False)
    assert any(note.endswith("That alone does not move roc_auc.") for note in of_auc.notes)

    cells = fraud.evaluation.frames["confusion"].query("slice == 'overall'")
    tables = [
        own.pivot(index="actual", columns="predicted", values="count") for _, own in cells.groupby("dataset")
    ]

    def precision(rates, mix):
        flagged = rates["fraud"] / rates.sum(axis=1) * mix.sum(axis=1)
        return flagged["fraud"] / flagged.sum()

    explained = np.mean([precision(held, tables[0]) - precision(held, tables[1]) for held in tables])
    assert of_precision.frames["shifts"]["explained"][0] == pytest.approx(explained)
    assert f"mix of classes accounts for {explained:.3f} of the gap" in of_precision.reason


@pytest.mark.parametrize(
    ("task", "name", "hint"),
    [
        ("binary", "pr_auc", "average_precision"),
        ("binary", "AUC", "roc_auc"),
        ("binary", "f1_score", "f1"),
        ("binary", "precison", "precision"),
        ("binary", "logloss", "log_loss"),
        ("regression", "rsme", "rmse"),
        ("regression", "mase", None),
        ("regression", "rmsse", None),
        ("regression", "msle", None),
    ],
)
def test_a_hint_names_only_a_metric_that_means_the_same(task, name, hint):
    with pytest.raises(se.SparkEvalError) as refusal:
        task_named(task).metric(name)
    assert re.findall(r"Did you mean '(\w+)'", str(refusal.value)) == ([hint] if hint else [])


def test_an_interval_on_heavy_tails_carries_a_note(spark):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"id": range(3000), "label": 0.0, "light": rng.normal(size=3000), "heavy": rng.standard_t(3, 3000)}
    )
    result = se.evaluate(
        rows,
        "regression",
        predictions=["light", "heavy"],
        metrics=["rmse", "mse", "mae"],
        key="id",
        confidence=0.95,
    )
    noted = result.frames["metrics"].dropna(subset="note")
    assert noted[["model", "metric"]].to_numpy().tolist() == [["heavy", "rmse"], ["heavy", "mse"]]
    assert np.square(result.interval("rmse", "heavy")) == pytest.approx(result.interval("mse", "heavy"))
    (lower, upper), found = result.interval("mse", "heavy"), result.value("mse", "heavy")
    assert upper / found > 1.01 * found / lower  # which on the logarithm alone would be equal
    assert "heavy tails" in text_of(result)
