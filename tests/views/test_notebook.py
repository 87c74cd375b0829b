"""What a notebook shows."""

import re
from dataclasses import replace
from datetime import datetime

import pandas as pd
import pytest

import spark_eval as se
from spark_eval.decisions.thresholds.tuning import TUNING
from spark_eval.evaluation.goal import GoalSettings
from spark_eval.splits.audit.split_audit import AUDIT, finding
from tests.views.examples import ODD_NAMES, binary, chosen, of_class, parsed, rows_of, section, text

ODD = ODD_NAMES[0]
RESULT = binary(new=ODD)
TUNED = se.Tuning(
    GoalSettings("f1", "maximize", "dev", ["precision > 0.9"]),
    {ODD: 0.123456789, "old": None},
    {
        "tuning": TUNING.from_rows(
            [
                {"model": ODD, "threshold": 0.123456789, "feasible": True, "metric": "f1", "value": 0.8},
                {"model": "old", "feasible": False, "metric": "f1", "reason": "No threshold will do."},
            ]
        )
    },
)
AUDITED = se.SplitAudit(
    {"audit": AUDIT.from_rows([finding("key_overlap", ODD, "failed", 3, "3 leak.")])}, None
)
PLAIN = pd.DataFrame({"model": [ODD, "b"], "cost": [1.0, 2.0]})


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (RESULT, f"{ODD} 0.800 0.790 to 0.810"),
        (chosen(RESULT), f"Ship {ODD}"),
        (chosen(binary(new=ODD, paired=0.15), confident=False), "Close call It cannot be told from old."),
        (se.select(PLAIN, minimize="cost"), "Goal: the lowest cost"),
        (
            se.Run(ODD, datetime(2024, 6, 1), RESULT, {"selection": chosen(RESULT)}),
            f"run {ODD} 2024-06-01 00:00 UTC Ship",
        ),
        (se.diagnose(RESULT, "f1", model=ODD), "dev 0.800 +0.050"),
        (se.diagnose(RESULT, "f1", model=ODD), "test bottleneck 0.600 +0.200"),
        (se.diagnose({"train": 0.04, "dev": 0.11}), "regularization"),
        (TUNED, f"{ODD} 0.123456789 0.800 old - -"),
        (TUNED, "old: No threshold will do."),
        (AUDITED, f"key_overlap failed {ODD} 3 leak."),
    ],
    ids=lambda given: type(given).__name__,
)
def test_every_result_has_a_rich_display(result, expected):
    page = parsed(result._repr_html_())
    assert expected in text(page)
    assert page.find(".//script") is None


def test_a_display_styles_nothing_but_itself():
    page = parsed(RESULT._repr_html_())
    selectors = [
        one.strip()
        for rule in re.findall(r"([^{}]+)\{", text(page.find(".//style")))
        for one in rule.split(",")
    ]
    assert selectors
    assert all(selector.startswith(".spark-eval") for selector in selectors)
    assert of_class(page, "mathjax_ignore")


def test_a_report_displays_as_its_page():
    html = se.report(RESULT, tuning=TUNED)
    shown, page = parsed(html._repr_html_()), parsed(html)
    assert list(map(text, shown.iter("section"))) == list(map(text, page.iter("section"))) != []
    assert not [section for section in shown.iter("section") if "id" in section.attrib]
    assert len(repr(html)) < 80
    thresholds = section(page, "thresholds")
    assert rows_of(thresholds)[1] == [ODD, "0.123456789", "0.800"]
    assert "was not computed at these thresholds" in text(thresholds)


def test_the_decision_names_the_tuning_that_it_rests_on():
    result = replace(RESULT, settings=replace(RESULT.settings, thresholds=TUNED.thresholds))
    page = parsed(se.report(result, chosen(result), tuning=TUNED))
    assert "tuned to maximize f1 on dev, with precision > 0.9." in text(of_class(page, "se-decision")[0])
    assert rows_of(page.find(".//table"))[2][3].endswith("No threshold will do.")
    assert "was not computed" not in text(page)
