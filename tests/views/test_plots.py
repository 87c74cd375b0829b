"""result.plot(kind)."""

from datetime import datetime

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import spark_eval as se
from spark_eval.decisions.selection.views import pareto_front
from spark_eval.views.canvas import text_width, wrap_label
from tests.decisions.built import evaluation, value
from tests.views.examples import binary, chosen, multiclass

RESULT = binary()


def lines(figure, at=0):
    return [line.get_xydata().round(9).tolist() for line in figure.axes[at].lines]


def texts(figure):
    return {found.get_text() for found in figure.findobj(Text)}


def stored(result):
    choice = chosen(result)
    diagnosis = se.diagnose(result, "f1", model=choice.winner)
    return se.Run("r", datetime(2024, 1, 1), result, {"selection": choice, "diagnosis": diagnosis})


def test_the_leaderboard_draws_values_intervals_and_paired_differences():
    figure = RESULT.plot()
    assert isinstance(figure, Figure)
    assert lines(figure)[:4] == [[[0.89, 0], [0.91, 0]], [[0.9, 0]], [[0.79, 1], [0.81, 1]], [[0.8, 1]]]
    reach = 0.01 * stats.t.ppf(1 - 0.025 / 2, 63) / stats.t.ppf(1 - 0.025, 63)  # for two challengers
    assert [[round(0.2 - reach, 9), 0], [round(0.2 + reach, 9), 0]] in lines(figure, 1)
    assert [[0.7, 0]] in lines(RESULT.plot(dataset="test"))


def test_a_run_plots_its_winner_unless_asked_otherwise():
    run = stored(RESULT)
    assert [[0.8, 0]] in lines(run.plot())
    assert [[0.5, 0]] in lines(run.plot("slices"))
    assert [[0.6, 0]] in lines(run.plot("slices", model="old"))
    assert [[0.95, 0]] in lines(run.plot(dataset="train"))
    assert {"891", "9", "20", "80"} <= texts(run.plot("confusion"))
    assert "bottleneck:\n0.200 worse" in texts(run.plot("gaps"))


def test_curves_are_drawn_for_models_or_for_classes():
    assert sorted(line[1][1] for line in lines(RESULT.plot("precision_recall"))) == [0.5, 0.51, 0.52]
    assert lines(RESULT.plot("precision_recall", model="new")) == [[[0, 0], [0.2, 0.51], [1, 1]]]
    result = multiclass(["1", "2", "3"], models=["a", "b"])
    assert [t.get_text() for t in result.plot("roc").legends[0].get_texts()] == ["3", "2", "1"]
    assert [t.get_text() for t in result.plot("roc", class_=2).legends[0].get_texts()] == ["a", "b"]
    assert [[0.99, 0]] in lines(result.plot(metric="f1[2]"))


def test_a_constraint_is_plotted_at_its_worst_slice():
    choice = se.select(
        RESULT, maximize="f1", dataset="dev", subject_to=["f1 >= baseline - 0.05 for each city"]
    )
    drawn = lines(choice.plot("constraints"))
    # In Oslo, new is 0.1 below the baseline. In Rome, slow is 0.2 above it.
    assert all(point in drawn for point in ([[-0.1, 0.8]], [[0.2, 0.9]], [[0, 0.7]]))
    assert [[-0.05, 0], [-0.05, 1]] in drawn
    assert lines(chosen(RESULT).plot("constraints"))[0] == [[3, 0.7], [5, 0.8], [40, 0.9]]


@pytest.mark.parametrize("seed", range(10))
def test_the_front_is_the_points_that_none_dominates(seed):
    room, goodness_values = np.random.default_rng(seed).integers(0, 6, (2, 15)).astype(float)
    points = set(zip(room, goodness_values, strict=True))
    expected = {p for p in points if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)}
    room, goodness_values = np.append(room, [np.nan, 9]), np.append(goodness_values, [9, np.nan])
    assert {(room[at], goodness_values[at]) for at in pareto_front(room, goodness_values)} == expected


@pytest.mark.parametrize("kind", ["leaderboard", "constraints", "slices", "confusion", "roc", "gaps"])
def test_names_are_never_taken_for_formulas(kind):
    broken = r"$\nosuchsymbol$"  # which matplotlib would refuse to draw as a formula
    figure = stored(binary(old="_old", new=broken)).plot(kind)
    assert any(broken in found for found in texts(figure))
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_long_names_wrap_whole_and_endless_ones_are_cut():
    name = "xgboost_depth6_rate0.2_with_calendar_features"
    assert wrap_label(name, 200) == ["xgboost_depth6_rate0.2_", "with_calendar_features"]
    first, second = wrap_label("a" * 5000 + "z", 200)
    assert text_width(first) <= 200
    assert second.endswith("z")


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda: RESULT.plot("rok"), "Did you mean 'roc'"),
        (lambda: RESULT.plot(metric="f2"), "no computed metric 'f2'"),
        (lambda: RESULT.plot(dataset="live"), "no dataset 'live'"),
        (lambda: RESULT.plot("slices", model="neu"), "no model 'neu'"),
        (lambda: RESULT.plot(model="new"), "Leave model out"),
        (lambda: RESULT.plot("roc", class_=1), "Leave class_ out"),
        (lambda: RESULT.plot("roc", dataset="test"), "curves=True"),
        (lambda: RESULT.plot("residual_histogram"), "A binary task has no"),
        (lambda: RESULT.plot("folds"), "cross_validate"),
        (lambda: RESULT.plot("constraints"), "Use select"),
        (lambda: RESULT.plot("gaps"), "Use diagnose"),
        (lambda: stored(RESULT).plot("gaps", dataset="dev"), "its own metric and dataset"),
        (lambda: chosen(RESULT).plot("roc"), "For a selection, kind"),
        (lambda: se.select(RESULT, maximize="f1", dataset="dev").plot("constraints"), "no constraints"),
        (lambda: multiclass(["a", "b", "c"]).plot("slices"), "no slices"),
        (lambda: multiclass(["a", "b", "c"]).plot(metric="f1"), "a value for each class"),
        (lambda: evaluation([value("a", "rmse", 1)], task="regression").plot("confusion"), "no confusion"),
    ],
)
def test_what_cannot_be_plotted_says_why(plot, message):
    with pytest.raises(se.SparkEvalError, match=message):
        plot()
