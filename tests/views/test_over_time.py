"""Views of periods and of health, with no Spark."""

import re
from dataclasses import replace
from html import escape

import numpy as np
import pytest

import spark_eval as se
from spark_eval.monitoring.charts import Timeline
from spark_eval.monitoring.health import _constraint_plot
from spark_eval.statistics.sketches import Distribution
from tests.monitoring.test_monitor import EMPTY, day, periods
from tests.simulations.periods import Day, simulated_periods

HOSTILE = "<script>$x$</script>"
CONSTRAINTS = ["recall >= 0.6 for each g", "rows >= 100", f"psi['{HOSTILE}'] < 0.25"]


def drifting(past):
    """With a column whose second category grows, and whose nulls do."""

    def moved(at):
        return Distribution(
            False,
            1000,
            10 * at,
            np.array(["a", "b"]),
            np.array([900.0 - 60 * at, 100 + 50 * at]),
            np.zeros(2),
        )

    states = [
        replace(one, distributions={(None, HOSTILE): moved(at)}) if one.statistics else one
        for at, one in enumerate(past.states)
    ]
    return replace(past, states=tuple(states))


def unhealthy():
    past = drifting(
        periods(
            day(80, 75), day(78, 70), None, EMPTY, day(82, 41), day(10, 10, unlabelled=300, provisional=True)
        )
    )
    return se.monitor(past, CONSTRAINTS, reference=("2024-06-01", "2024-06-03"), last=2, confident=True)


@pytest.fixture(scope="module")
def health():
    return unhealthy()


def test_the_report_opens_on_health_and_then_has_trends_and_drift(health):
    page = se.report(health, title="Fraud")
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Constraints",
        "Trends",
        "Drift",
        "Periods",
        "What was evaluated",
    ]
    opening = " ".join(re.sub("<[^>]+>", " ", page[page.index("<main") : page.index("<nav")]).split())
    assert "Alarm for m" in opening
    assert "recall for g=1 is 0.41" in opening
    assert "positive class: 1" in opening
    assert "<script>" not in page
    assert escape(HOSTILE) in page
    assert se.report(health, title="Fraud") == page


def test_a_constraints_track_has_the_worst_slice_its_band_and_its_limit(health):
    recall, rows, psi = (
        _constraint_plot(health, text, Timeline.of(health.periods)) for text in health.settings.subject_to
    )
    (line,) = recall.lines.values()
    assert (list(recall.lines), list(line["value"]), recall.failures) == (
        ["g=1"],
        [0.75, 0.7, 0.41, 0.1],
        ["2024-06-05"],
    )
    assert (line["lower"] < line["value"]).all()
    assert set(recall.limit) == {0.6}
    assert len(recall.faint) == 1
    assert list(rows.lines["m"]["value"]) == [400, 400, 0, 0, 400, 1000]
    assert psi.lines["m"]["value"].iloc[-1] > 0.25


def test_the_text_says_what_each_period_and_constraint_is(health, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    health.show()
    health.periods.show()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "recall >= 0.6 for each g alarm 2024-06-05 g=1 0.41 0.6 1 of 2" in lines
    notes = [line.split()[-1] for line in lines if re.match("2024-06-0[346] [0-9]", line)]
    assert notes == ["missing", "empty", "provisional"]
    assert "Alarm for" in health._repr_html_()
    assert "2024-06-06" in health.periods._repr_html_()


def test_periods_alone_claim_no_health(health):
    page = se.report(health.periods)
    assert "No constraint was set" in page
    assert "healthy" not in page


@pytest.mark.parametrize("days", [[EMPTY], [day(0, of=0, unlabelled=5, provisional=True)], [day(5)]])
def test_a_first_day_can_be_reported_whatever_it_holds(days):
    found = se.monitor(periods(*days), ["recall >= 0.6", "rows > 1"])
    assert escape(found.reason.partition(". ")[2].replace("'", "")) in se.report(found).replace("&#39;", "")


def test_plots_draw_the_values_by_period(health):
    (trend,) = health.periods.plot(metric="recall").axes
    np.testing.assert_allclose(trend.lines[0].get_ydata(), [0.775, 0.74, np.nan, np.nan, 0.615, 0.1])
    (drift,) = health.periods.plot("drift", reference=("2024-06-01", "2024-06-02")).axes
    assert drift.lines[0].get_ydata()[0] == 0
    with pytest.raises(se.SparkEvalError, match="A rows plot takes model, and no metric"):
        health.periods.plot("rows", metric="recall")


def test_a_long_history_is_drawn_from_its_latest_periods():
    long = simulated_periods([Day(np.ones(2, dtype=int), np.ones(2))] * 100, ["recall"], None)
    assert len(long.plot().axes[0].lines[0].get_ydata()) == 90
