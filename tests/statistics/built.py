"""Statistics made in NumPy, with a cell for each row at first, so that their arithmetic needs no Spark."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import xlog1py

from spark_eval.statistics.groups import BUCKET, DATASET, CellMerger, find_groups, values_column
from spark_eval.statistics.manifest import ClassRules, Manifest, SliceColumn
from spark_eval.statistics.measures import ROWS, Measure, Weight, squared
from spark_eval.statistics.statistics import ModelSettings, ModelStatistics, Statistics
from spark_eval.tasks.task import task_named

TASKS = ("binary", "multiclass", "regression")  # whose terms are of one label and one prediction
WEIGHT, SLICE = Weight("w"), SliceColumn("g", is_number=True)
# Each term of a row, from its label y and its prediction p.
TERMS = {
    "rows": lambda y, p: np.ones(len(y)),
    "flagged": lambda y, p: p == 1,
    "not_flagged": lambda y, p: p == 0,
    "residual": lambda y, p: y - p,
    "squared_residual": lambda y, p: (y - p) ** 2,
    "absolute_residual": lambda y, p: np.abs(y - p),
    "relative_residual": lambda y, p: np.abs((y - p) / np.where(y == 0, np.nan, y)),
    "pinball_0.9": lambda y, p: np.maximum(0.9 * (y - p), -0.1 * (y - p)),
    "symmetric_residual": lambda y, p: 2 * np.abs(y - p) / (np.abs(y) + np.abs(p)),
    "squared_log_residual": lambda y, p: np.log((1 + within(y, y > -1)) / (1 + within(p, p > -1))) ** 2,
    "tweedie_deviance_1.0": lambda y, p: (
        2 * (xlog1py(within(y, y >= 0), (y - p) / within(p, p > 0)) - (y - p))
    ),
    "tweedie_deviance_1.5": lambda y, p: (
        4 * (within(y, y >= 0) ** 0.5 - within(p, p > 0) ** 0.5) ** 2 / np.abs(p) ** 0.5
    ),
    "label": lambda y, p: y,
    "absolute_label": lambda y, p: np.abs(y),
}


def within(values, domain):
    return np.where(domain, values, np.nan)


def statistics(task, metrics, rows, model="m", **manifest):
    """`rows` is a pandas table of y, p, the weight w and the slice g; for intervals, also bucket."""
    task, y, p = task_named(task), rows["y"].to_numpy(), rows["p"].to_numpy()
    definitions = [task.metric(name) for name in metrics]
    manifest = Manifest(
        task.name,
        "y",
        {one.name: WEIGHT if one.weighted else None for one in definitions},
        slicings=((), (SLICE,)),
        weight=WEIGHT,
        classes=ClassRules(positive=1 if task.has_positive_class else None),
        **manifest,
    )
    weights = {
        None: np.ones(len(rows)),
        WEIGHT: rows["w"].to_numpy(),
        squared(WEIGHT): rows["w"].to_numpy() ** 2,
    }
    measures = [*(Measure(ROWS, weight) for weight in weights), *task.measures(list(weights))]
    measures += [Measure(term, WEIGHT) for one in definitions for term in one.terms]
    measures = [measure for measure in dict.fromkeys(measures) if measure.term.name in TERMS]

    texts = pa.table({DATASET: ["all"] * len(rows), values_column(SLICE): list(map(str, rows["g"]))})
    grouping = find_groups(texts, [np.arange(len(rows))] * 2, manifest)
    keys = {BUCKET: rows["bucket"].to_numpy() if "bucket" in rows else np.zeros(len(rows), dtype=int)}
    keys |= {key: {"label": y, "predicted": p}[key] for key in task.cell_keys}
    merger = CellMerger.of(pa.table(keys), grouping.rows, grouping.groups)
    merged = {
        one: merger.merge(one, of_single_rows(one.term.rule, TERMS[one.term.name](y, p), weights[one.weight]))
        for one in measures
    }
    return Statistics(
        manifest,
        grouping.table,
        {model: ModelStatistics(ModelSettings(), tuple(measures), merger.table(merged))},
    )


def of_single_rows(rule, values, weights):
    least, largest = np.where(weights > 0, values, np.inf), np.where(weights > 0, values, -np.inf)
    weighted = np.where(weights > 0, weights * values, 0)
    by_rule = {
        "least": (least,),
        "largest": (largest,),
        "moments": (weights, weighted, 0 * weights, least, largest),
    }
    return by_rule.get(rule, (weighted,))


def random_rows(task, rng, count):
    """With thin slices, uneven weights, and weights of zero."""
    classes = {"binary": 2, "multiclass": 4}.get(task)
    if classes:
        y = rng.integers(0, classes, count)
        p = np.where(rng.random(count) < 0.6, y, rng.integers(0, classes, count))
    else:
        y = rng.integers(-2, 6, count) + rng.choice([0, 1e6])
        p = y + rng.normal(0.3, 1, count)
    g = rng.choice([2, 10, 33], count, p=[0.75, 0.2, 0.05])
    w = rng.lognormal(size=count) * (rng.random(count) > 0.1)
    w[np.unique(g, return_index=True)[1]] = 1  # scikit-learn refuses a slice with no weight at all
    return pd.DataFrame({"y": y, "p": p, "g": g, "w": w})


def metrics_of_predictions(task):
    """Those that hard predictions give, with no sort."""
    definitions = map(task_named(task).metric, every_metric(task))
    return [one.name for one in definitions if one.reads == "predictions" and not one.needs.needs_sort]


def every_metric(task):
    """With a value for each parameter in a name."""
    parameters = {"<beta>": "0.5", "<bins>": "5", "<k>": "2", "<q>": "0.9", "<x>": "0.6", "<p>": "1.5"}
    return [
        re.sub("<.*>", lambda found: parameters[found[0]], name) for name in task_named(task).metric_names
    ]
