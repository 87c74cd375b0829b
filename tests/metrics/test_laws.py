"""Laws that hold for every metric in the registry."""

import functools

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.evaluation.evaluate import summarize
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.metrics.registry import direction_of
from spark_eval.spec.spec import Spec
from spark_eval.statistics.ranks import KS, ROC_AUC, Ranks
from spark_eval.tasks.task import task_named, task_names
from tests.statistics.built import every_metric
from tests.support import assert_same_evaluation, frame, merged_as_periods

pytestmark = pytest.mark.arithmetic


def table(task):
    """`y` is a whole number that the label follows."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2 if task == "binary" else 4, 120)
    noise = rng.dirichlet(np.ones(y.max() + 1), 120)
    good = 0.6 * noise + 0.4 * np.eye(y.max() + 1)[y]
    bad = 0.2 * noise + 0.8 * np.roll(good, 1, axis=0)
    rows = pd.DataFrame({"y": y, "label": y, "good": list(good), "bad": list(bad)})
    if task in ("regression", "forecast"):
        label = y + rng.random(120)
        rows = rows.assign(label=label, good=label + noise[:, 0], bad=label + 5 * noise[:, 1])
    if task == "forecast":
        ends = {"lo-80": -2, "lo-60": -1, "hi-60": 1, "hi-80": 2}
        bands = {f"{one}-{end}": rows[one] + by for one in ("good", "bad") for end, by in ends.items()}
        return rows.assign(unique_id=range(120), ds=2, cutoff=1, **bands)
    if task == "ranking":
        rows = rows.assign(good=list(np.argsort(-good)), bad=list(np.argsort(-bad)))
    return rows.assign(label=[[one] for one in y]) if task_named(task).has_lists else rows


def models(task):
    keywords = {"scores" if task_named(task).has_classes else "predictions": ["good", "bad"]}
    if task == "forecast":  # Series that are 120 apart have the same past.
        series, ds = np.divmod(np.arange(720), 2)
        keywords["history"] = pd.DataFrame({"unique_id": series, "ds": ds, "label": ds * (series % 5 + 1)})
    return keywords


@pytest.mark.parametrize("task", task_names())
def test_the_better_model_ranks_first_and_whole_weights_are_repeated_rows(spark, task):
    rows = table(task).assign(part="weighted", w=np.arange(120) % 3 + 1)
    repeated = rows.loc[rows.index.repeat(rows["w"])].assign(part="repeated", w=1)
    if "unique_id" in rows:
        repeated["unique_id"] += 120 * repeated.groupby(level=0).cumcount()
    keywords = models(task)
    keywords |= {"metrics": every_metric(task), "weight": "w", **({"days": 1} if task == "binary" else {})}
    result = se.evaluate(pd.concat([rows, repeated[::-1]]), task, dataset_column="part", **keywords)

    compared = result.frames["comparison"]
    has_direction = compared["metric"].map(result.settings.directions) != "neither"
    assert compared["rank"][~has_direction].isna().all()
    ranks = compared[has_direction].groupby("model")["rank"].unique()
    assert (list(ranks["good"]), list(ranks["bad"])) == ([1], [2])
    values = result.frames["metrics"].set_index(["dataset", "metric"])["value"].sort_index()
    for name in every_metric(task):
        same = np.allclose(values["weighted", name], values["repeated", name], rtol=1e-9)
        assert same == task_named(task).metric(name).weighted, name


def test_a_name_that_is_no_metric_has_no_direction():
    assert [direction_of(name) for name in ("f2", "pinball_0.1", "mean_residual")] == [
        "higher",
        "lower",
        "zero",
    ]
    assert [direction_of(name) for name in ("latency_ms", "f0", "")] == [None] * 3


@functools.cache
def everything_on(spark, task):
    """A table, and keywords that bring in slices, datasets, weights, intervals and a baseline."""
    at = np.arange(120)
    rows = table(task).assign(
        id=at, w=at % 4 / 2, g=np.where(at % 5, "a", "b"), part=np.where(at < 80, "dev", "test")
    )
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(at, "D")
    keywords = models(task) | {"task": task, "baseline": "bad"}
    keywords |= {"weight": "w", "slices": ["g"], "dataset_column": "part", "cluster": "id", "confidence": 0.9}
    return frame(spark, rows.to_dict("list")), keywords | ({"time": "day"} if task == "binary" else {})


@functools.cache
def among_the_others(spark, task):
    df, keywords = everything_on(spark, task)
    return se.evaluate(df, metrics=every_metric(task), **keywords)


def own_metrics(task):
    """Forecasts and multilabel share the others, with their terms, with regression and multiclass."""
    lender = {"forecast": "regression", "multilabel": "multiclass"}.get(task)
    return [name for name in every_metric(task) if lender is None or name not in every_metric(lender)]


@pytest.mark.long
@pytest.mark.parametrize(
    ("task", "metric"), [(task, name) for task in task_names() for name in own_metrics(task)]
)
def test_asked_for_alone_a_metric_has_the_value_that_it_has_among_the_others(spark, task, metric):
    df, keywords = everything_on(spark, task)
    alone = se.evaluate(df, metrics=[metric], **keywords)
    assert alone.frames["metrics"]["value"].notna().any()
    for name in ("metrics", "comparison"):
        rows = among_the_others(spark, task).frames[name]
        rows = rows[rows["metric"] == metric].reset_index(drop=True)
        pd.testing.assert_frame_equal(alone.frames[name], rows, rtol=1e-9)


@pytest.mark.parametrize("task", task_names())
@pytest.mark.parametrize("part", ["pmod(hash(id), 3)", "IF(id = 0, 9, y % 2)"], ids=["at random", "by label"])
def test_merging_the_statistics_of_a_partition_gives_those_of_the_whole(spark, task, part):
    df, keywords = everything_on(spark, task)
    metrics = [name for name in every_metric(task) if not task_named(task).metric(name).needs.needs_sort]
    custom = [se.Metric("wrong", "lower", per_row=lambda y, p: y != p)]
    # The periods of a window are merged into one dataset.
    spec = Spec(metrics=[*metrics, *custom], **keywords | {"dataset_column": None})
    values = [row[0] for row in df.selectExpr(part).distinct().collect()]
    assert len(values) == 3
    merged = merged_as_periods(*(summarize(df.where(f"{part} = {value}"), spec) for value in values))
    assert_same_evaluation(tabulate(merged, custom), tabulate(summarize(df, spec), custom))


def test_a_formula_cannot_read_a_term_that_it_did_not_declare():
    with pytest.raises(KeyError):
        Ranks({KS: np.zeros((1, 1))})[ROC_AUC]
