"""Laws that hold for every metric in the registry."""

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.metrics.registry import direction_of
from spark_eval.tasks.base.task import task_named, task_names

PARAMETERS = {"<beta>": "2", "<bins>": "5", "<k>": "2", "<q>": "0.25"}


def every_metric(task):
    return [pd.Series([name]).replace(PARAMETERS, regex=True)[0] for name in task_named(task).metric_names]


def table(task):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2 if task == "binary" else 4, 120)
    noise = rng.dirichlet(np.ones(y.max() + 1), 120)
    good = 0.6 * noise + 0.4 * np.eye(y.max() + 1)[y]
    if task == "regression":
        y = y + rng.random(120)
        return pd.DataFrame({"label": y, "good": y + noise[:, 0], "bad": y + 5 * noise[:, 1]})
    return pd.DataFrame(
        {"label": y, "good": list(good), "bad": list(0.2 * noise + 0.8 * np.roll(good, 1, axis=0))}
    )


@pytest.mark.parametrize("task", task_names())
def test_the_better_model_ranks_first_and_whole_weights_are_repeated_rows(spark, task):
    rows = table(task).assign(part="weighted", w=np.arange(120) % 3 + 1)
    repeated = rows.loc[rows.index.repeat(rows["w"])].assign(part="repeated", w=1)
    keywords = {"predictions" if task == "regression" else "scores": ["good", "bad"]}
    keywords |= {"metrics": every_metric(task), "weight": "w", **({"days": 1} if task == "binary" else {})}
    result = se.evaluate(pd.concat([rows, repeated[::-1]]), task, dataset_column="part", **keywords)

    ranks = result.frames["comparison"].groupby("model")["rank"].unique()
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
