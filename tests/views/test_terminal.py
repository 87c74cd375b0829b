import math
import random

import pandas as pd
import pytest

import spark_eval as se
from spark_eval.cross_validation.cross_validation import SUMMARY, CrossValidation
from spark_eval.decisions.thresholds.tuning import TUNING, Tuning
from spark_eval.evaluation.goal import GoalSettings
from spark_eval.views.blocks import Table, name_column, number_column
from spark_eval.views.numbers import format_numbers
from spark_eval.views.terminal import render_text
from tests.decisions.built import evaluation, value
from tests.support import run_text, text_of


@pytest.fixture(autouse=True)
def hundred_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.924324, 0.910383, None, math.nan], ["0.924", "0.910", "-", "-"]),
        ([0.91231, 0.91244], ["0.9123", "0.9124"]),
        ([0.9996], ["0.9996"]),
        ([1.0, 0.0], ["1.000", "0.000"]),
        ([0.00123, 0.0045], ["0.00123", "0.00450"]),
        ([0.5, 0.00004], ["0.500", "4e-05"]),
        ([80, 1500], ["80", "1,500"]),
        ([12.345, -7.0, -0.0], ["12.3", "-7.0", "0.0"]),
        ([6.25e9 + 0.5, 3e15], ["6,250,000,000", "3e+15"]),
        ([1.5e-12, math.inf], ["1.5e-12", "inf"]),
    ],
)
def test_a_column_of_numbers(values, texts):
    assert format_numbers(values) == texts


def test_the_largest_number_of_a_column_keeps_three_digits_and_none_is_shown_as_zero():
    generator = random.Random(0)
    for _ in range(2000):
        values = [generator.choice([-1, 1]) * 10 ** generator.uniform(-14, 14) for _ in range(3)]
        read = [float(text.replace(",", "")) for text in format_numbers(values)]
        assert max(read, key=abs) == pytest.approx(max(values, key=abs), rel=0.005, abs=0)
        assert all(read)


def test_odd_names_keep_the_columns_aligned_and_cannot_drive_the_terminal():
    text = render_text(
        [Table([name_column("model", ["日本", "a\x1b[2J\nb"]), number_column("f1", ["0.5", "0.25"])])]
    )
    assert text.splitlines() == ["model          f1", "日本          0.5", r"a\x1b[2J\nb  0.25"]


def test_an_evaluation_shows_models_the_baseline_slices_and_why_a_value_is_null(capsys):
    values = [
        value("old", "f1", 0.7, interval=(0.65, 0.75)),
        value("new", "f1", 0.8, interval=(0.76, 0.84), difference=0.1, paired=(0.05, 0.15)),
        value("old", "precision", None, note="no row was predicted positive"),
        value("new", "precision", 0.9),
        value("old", "f1", 0.5, where={"os": "mac"}, rows=40),
        value("new", "f1", 0.6, where={"os": "mac"}, rows=40),
    ]
    result = evaluation(values, baseline="old", confidence=0.95)
    result.dropped["null label"] = 1200
    result.show()
    assert (
        capsys.readouterr().out
        == """\
2 models on 1,000 rows, with 95% intervals, positive class: 1
model                    f1  precision
old    0.700 [0.650, 0.750]          -
new    0.800 [0.760, 0.840]      0.900

Difference from the baseline, old
model                       f1  precision
new    +0.100 [+0.050, +0.150]          -

f1 by slice
slice   rows    old    new
os=mac    40  0.500  0.600

Note: Rows were dropped: 1,200 for null label.
Note: precision of old: no row was predicted positive
"""
    )


def test_a_large_evaluation_fits_the_screen_and_says_what_it_left_out():
    values = []
    for model in (f"m{n}" for n in range(40)):
        values += [
            value(model, name, 0.5, interval=(0.4, 0.6))
            for name in ("f1_macro", "accuracy", "error", "mcc", "kappa")
        ]
        values += [value(model, "recall", 0.5, class_=str(n)) for n in range(50)]
        values += [value(model, "f1_macro", 1 - n / 100, where={"shop": str(n)}) for n in range(100)]
    text = text_of(evaluation(values, task="multiclass"))
    assert max(map(len, text.splitlines())) <= 100
    assert len(text.splitlines()) < 130
    for remark in (
        "kappa",
        "10 more models are not shown.",
        "49 more classes are not shown.",
        "the weakest 12 of 100",
        "shop=99 ",
    ):
        assert remark in text
    assert "shop=87 " not in text


def test_a_selection_gives_every_loser_its_reason():
    table = pd.DataFrame({"model": ["A", "B", "C"], "f1": [0.90, 0.92, 0.92], "ms": [80, 95, 1500]})
    choice = se.select(table, maximize="f1", subject_to="ms < 100")
    text = text_of(choice)
    assert text.splitlines()[:6] == [
        "model  outcome        f1",
        "B      not tested  0.920",
        "A      qualifies   0.900",
        "C      ruled out   0.920",
        "",
        "Goal: maximize f1, with ms < 100",
    ]
    assert f"Decision: {choice.reason}" in " ".join(text.split())
    for row in choice.to_pandas()[1:].itertuples():
        assert f"  {row.model}: {row.reason}" in text


def test_a_diagnosis_shows_the_chain_and_the_remedy():
    text = text_of(se.diagnose({"train": 0.08, "dev": 0.10}, "error", target=0.01))
    assert text.splitlines()[:5] == [
        "Gaps in error",
        "stage   error  worse by",
        "target  0.010",
        "train   0.080   +0.0700",
        "dev     0.100   +0.0200",
    ]
    assert "Remedy: a bigger model" in text


def test_a_tuning_shows_thresholds_in_full_and_why_there_is_none():
    rows = [
        {"model": "a", "threshold": 0.123456789, "feasible": True, "metric": "recall", "value": 0.75},
        {"model": "b", "feasible": False, "metric": "recall", "reason": "Its precision is 0.8 at best."},
    ]
    settings = GoalSettings("recall", "maximize", "dev", ["precision >= 0.9"])
    tuning = Tuning(settings, {"a": 0.123456789, "b": None}, {"tuning": TUNING.from_rows(rows)})
    assert text_of(tuning).splitlines() == [
        "Thresholds: tuned to maximize recall on dev, with precision >= 0.9",
        "  b: Its precision is 0.8 at best.",
        "model    threshold  recall",
        "a      0.123456789   0.750",
        "b                -       -",
    ]


@pytest.mark.parametrize(("headline", "cell"), [("mean", "0.800 (0.050)"), ("pooled", "0.790")])
def test_a_cross_validation_shows_the_figure_that_models_are_judged_by(headline, cell):
    summary = SUMMARY.from_rows([{"model": "a", "metric": "f1", "mean": 0.8, "std": 0.05, "pooled": 0.79}])
    folds = evaluation([value("a", "f1", 0.75, dataset="0"), value("a", "f1", 0.85, dataset="1")])
    result = CrossValidation(folds, evaluation([value("a", "f1", 0.79)]), {"summary": summary}, headline)
    assert text_of(result).splitlines()[2] == f"a      {cell}"


def test_a_run_shows_only_what_the_decision_rests_on():
    values = [
        value("old", "f1", 0.7, "dev"),
        value("new", "f1", 0.8, "dev", paired=(0.02, 0.18), p_value=0.0123),
    ]
    values += [value(model, "mcc", 0.123, dataset) for model in ("old", "new") for dataset in ("dev", "test")]
    result = evaluation(values, baseline="old", dataset_column="split", confidence=0.95)
    choice = se.select(result, maximize="f1", dataset="dev", facts={"old": {"ms": 80}, "new": {"ms": 95}})
    text = run_text(result, choice)
    assert text.splitlines()[:4] == [
        "2 models on dev (1,000 rows), with 95% intervals, positive class: 1",
        "model     f1  ms",
        "new    0.800  95",
        "old    0.700  80",
    ]
    assert "Against the baseline on dev, old: +0.100 [+0.020, +0.180], p = 0.012." in " ".join(text.split())
    assert "0.123" in run_text(result, choice, shown=("mcc",))
