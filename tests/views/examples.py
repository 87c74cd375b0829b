"""Results made from chosen numbers, and a way to read the pages that they give."""

from dataclasses import replace
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

import pandas as pd

import spark_eval as se
from spark_eval.error_analysis.findings import FINDINGS, FindingsSettings
from spark_eval.evaluation.schemas import CURVES
from tests.decisions.built import cell, evaluation, place, value

ODD_NAMES = ["<script>alert(1)</script>", "$x$", "_hidden", '日本 "a" & \\$b']
FACTS = {"old": {"ms": 3}, "new": {"ms": 5}, "slow": {"ms": 40}}


def estimate(model, metric, number, spread=0.01, baseline=None, paired=0.01, **more):
    """A value with its interval. `baseline` is the baseline's value, and `paired` the difference's spread."""
    if baseline is not None:
        gain = number - baseline
        more |= {"difference": gain, "paired": (gain - paired, gain + paired), "p_value": 0.004}
    return value(model, metric, number, interval=(number - spread, number + spread), **more)


def with_curves(result, classes=(None,), dataset="all"):
    """Each model's curves pass through (0.2, 0.5 + its position / 100)."""
    rows = [
        {
            "model": model,
            **place(dataset),
            "curve": curve,
            "class": class_,
            "threshold": 1 - x,
            "x": x,
            "y": y,
        }
        for at, model in enumerate(result.settings.models)
        for class_ in classes
        for curve in ("roc", "precision_recall", "calibration")
        for x, y in [(0, 0), (0.2, 0.5 + at / 100), (1, 1)]
    ]
    return replace(result, frames={**result.frames, "curves": CURVES.from_rows(rows)})


def binary(old="old", new="new", slow="slow", column="city", paired=0.01):
    """`slow` has the best F1 and `new` the next. In Oslo, `new` is weak, and worse than `old`."""
    rows, cells = [], []
    for model, f1, oslo, hits in [(old, 0.7, 0.6, 70), (new, 0.8, 0.5, 80), (slow, 0.9, 0.9, 90)]:
        rows += [
            estimate(model, "f1", f1, baseline=0.7, paired=paired, dataset="dev"),
            estimate(model, "f1", oslo, 0.05, baseline=0.6, dataset="dev", where={column: "Oslo"}, rows=200),
            estimate(model, "f1", f1 - 0.02, 0.05, baseline=0.68, dataset="dev", where={column: "Rome"}),
        ]
        rows += [
            estimate(model, "f1", f1 + change, dataset=dataset, where=where, rows=size)
            for dataset, change in [("train", 0.05), ("test", -0.2)]
            for where, size in [(None, 1000), ({column: "Oslo"}, 200), ({column: "Rome"}, 1000)]
        ]
        counts = {("1", "1"): hits, ("1", "0"): 100 - hits, ("0", "1"): 9, ("0", "0"): 891}
        cells += [cell(model, *classes, count, dataset="dev") for classes, count in counts.items()]
    result = evaluation(
        rows, cells, baseline=old, confidence=0.95, classes=["0", "1"], dataset_column="split"
    )
    return with_curves(result, dataset="dev")


def chosen(result, limit=10, **keywords):
    facts = dict(zip(result.settings.models, FACTS.values(), strict=True))
    return se.select(
        result, maximize="f1", dataset="dev", subject_to=f"ms < {limit}", facts=facts, **keywords
    )


def multiclass(classes, models=("m",)):
    """Class i has i + 1 rows that are taken for the next class, and 100 that are right."""
    rows, cells = [], []
    for model in models:
        rows += [value(model, "f1_macro", 0.7)]
        rows += [value(model, "f1", 1 - (at + 1) / 200, class_=name) for at, name in enumerate(classes)]
        for at, name in enumerate(classes):
            cells += [
                cell(model, name, name, 100),
                cell(model, name, classes[(at + 1) % len(classes)], at + 1),
            ]
    return with_curves(evaluation(rows, cells, task="multiclass", positive=None, classes=classes), classes)


def crowd(models=20, slices=1000):
    """Model i has F1 0.9 - i / 100, and slice j is worse than that by j / 2000."""
    names = [f"boosted_trees_depth_{at}_with_calendar_and_weather_features" for at in range(models)]
    rows = []
    for at, model in enumerate(names):
        f1 = 0.9 - at / 100
        rows += [estimate(model, "f1", f1, baseline=0.9 - (models - 1) / 100)]
        rows += [estimate(model, "f1", f1 - j / 2000, 0.0502, where={"store": str(j)}) for j in range(slices)]
    cells = [cell(model, actual, "1", 123_456_789) for model in names for actual in "01"]
    return with_curves(evaluation(rows, cells, baseline=names[-1], confidence=0.95, classes=["0", "1"]))


def history(result, runs):
    """A run a day from 2024-01-01, in which every value is lower by 0.001 for each run still to come."""
    rows, start = result.frames["metrics"], pd.Timestamp("2024-01-01")
    return pd.concat(
        rows.assign(
            run_id=f"r{at}", finished_at=start + pd.Timedelta(days=at), value=rows["value"] - lag / 1000
        )
        for at, lag in zip(range(runs), reversed(range(runs)), strict=True)
    )


class _Tree(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("page")]

    def handle_starttag(self, tag, attrs):
        element = SubElement(self.open[-1], tag, {name: text or "" for name, text in attrs})
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        SubElement(self.open[-1], "data").text = data


def parsed(html):
    tree = _Tree()
    tree.feed(html)
    (page,) = tree.open
    return page


def text(element):
    return " ".join("".join(element.itertext()).split())


def of_class(element, name):
    return [found for found in element.iter() if name in found.get("class", "").split()]


def section(page, name):
    return page.find(f".//section[@id='{name}']")


def rows_of(table):
    return [[text(found) for found in row if found.tag in ("th", "td")] for row in table.iter("tr")]


def figure_texts(element):
    return ["".join(found.itertext()) for found in element.iter("text")]


def findings(*names, against=None):
    settings = FindingsSettings(
        "error", "lower", "new", ["carrier", "hour"], 3, 100, 10, 0.95, against, "dev"
    )
    row = {"condition": "`c` = 'B'", "rows": 1_500, "share": 0.015, "value": 0.31, "rest": 0.1, "gap": 0.21}
    row |= {"lower": 0.18, "upper": 0.24, "p_value": 0.001, "excess": 0.03, "baseline_value": 0.2}
    table = FINDINGS.from_rows({**row, "slice": name} for name in names)
    return se.Findings(settings, {"findings": table}, "The answer.", 100_000, 50_000, 4)
