"""Seeded tables with ties, thin slices and uneven weights: every value must be scikit-learn's."""

import numpy as np
import pandas as pd
import pytest

import spark_eval as se
from spark_eval.ranks import score_ranges
from spark_eval.tasks.task import task_named
from tests.evaluation import oracle
from tests.support import frame

pytestmark = pytest.mark.arithmetic

SLICES = ["country", ["device", "hour"]]


@pytest.fixture(autouse=True)
def several_score_ranges(monkeypatch):
    monkeypatch.setattr(score_ranges, "ROWS_PER_RANGE", 60)


def table(rng, n, weights):
    return {
        "country": rng.choice(
            np.array(["DE", "NA", None, "rare"], dtype=object), n, p=[0.6, 0.3, 0.085, 0.015]
        ),
        "device": rng.choice(["app", "web"], n),
        "hour": rng.choice([2, 10], n),
        "split": rng.choice(["dev", "test"], n, p=[0.8, 0.2]),
        "w": {
            "none": np.ones(n),
            "uneven": rng.lognormal(size=n),
            "whole": rng.integers(1, 4, n).astype(float),
        }[weights],
    }


def check(df, rows, task, columns, expected, weights, **keywords):
    result = se.evaluate(
        df,
        task=task,
        label="y",
        metrics=oracle.metric_names(expected("a", rows)),
        weight=None if weights == "none" else "w",
        slices=SLICES,
        dataset_column="split",
        **columns,
        **keywords,
    )
    oracle.assert_matches(result, rows, expected, "split")
    return result


def covers_registry(result, task):
    fixed = {name for name in task_named(task).metric_names if "<" not in name}
    return fixed <= set(result.settings.directions)


@pytest.mark.parametrize(("seed", "weights"), [(1, "none"), (2, "uneven")])
def test_binary(spark, either_ansi_mode, seed, weights):
    rng = np.random.default_rng(seed)
    y = (rng.random(300) < 0.3).astype(int)
    smooth = np.clip(rng.normal(0.35 + 0.3 * y, 0.25), 0, 1).astype(np.float32)
    half_equal = np.where(rng.random(300) < 0.5, 0.3, np.round(rng.beta(1 + y, 2), 1))
    columns = table(rng, 300, weights) | {"y": y, "a": smooth, "b": half_equal}

    def expected(model, rows):
        return oracle.binary(rows["y"].to_numpy(), rows[model].to_numpy(float), rows["w"].to_numpy())

    df = frame(spark, columns).repartition(seed * 2 - 1)
    keywords = {"costs": oracle.COSTS, "days": 4}
    result = check(df, pd.DataFrame(columns), "binary", {"scores": ["a", "b"]}, expected, weights, **keywords)
    assert covers_registry(result, "binary")


@pytest.mark.parametrize(("seed", "weights"), [(3, "none"), (4, "uneven")])
def test_multiclass(spark, either_ansi_mode, seed, weights):
    rng = np.random.default_rng(seed)
    y = rng.choice(4, 200, p=[0.5, 0.3, 0.15, 0.05])
    smooth = rng.dirichlet(np.ones(4), 200) + 0.3 * np.eye(4)[y]
    tied = rng.integers(0, 3, (200, 4)) + np.eye(4)[y]
    scores = {name: list(s / s.sum(axis=1, keepdims=True)) for name, s in {"a": smooth, "b": tied}.items()}
    columns = table(rng, 200, weights) | {"y": y} | scores

    def expected(model, rows):
        return oracle.multiclass(rows["y"].to_numpy(), np.stack(rows[model]), rows["w"].to_numpy())

    df, models = frame(spark, columns), {"scores": ["a", "b"]}
    result = check(df, pd.DataFrame(columns), "multiclass", models, expected, weights, costs=oracle.COSTS)
    assert covers_registry(result, "multiclass")


@pytest.mark.parametrize(
    ("seed", "weights", "offset"), [(5, "none", 1e6), (6, "uneven", 1e5), (7, "whole", 0)]
)
def test_regression(spark, either_ansi_mode, seed, weights, offset):
    rng = np.random.default_rng(seed)
    y = np.round(rng.normal(3, 4, 250)) + offset
    columns = table(rng, 250, weights) | {
        "y": y,
        "a": y + rng.normal(1, 2, 250),
        "b": y + rng.integers(-2, 2, 250),
    }

    def expected(model, rows):
        return oracle.regression(rows["y"].to_numpy(), rows[model].to_numpy(), rows["w"].to_numpy())

    df, models = frame(spark, columns), {"predictions": ["a", "b"]}
    assert covers_registry(
        check(df, pd.DataFrame(columns), "regression", models, expected, weights), "regression"
    )


def test_deviances_keep_their_digits_for_small_and_large_errors(spark):
    errors = np.array([1e-6, -1e-4, 3e-3, -4e-3, 0.0066, -0.0099, 0.0101, 0.3])
    y, powers = 1e4 * (1 + errors), [-1, 1, 1.5, 2, 3]
    df = frame(spark, {"y": y, "p": np.full(len(y), 1e4), "row": np.arange(len(y))})
    metrics = [f"tweedie_deviance_{power}" for power in powers]
    result = se.evaluate(df, "regression", "y", predictions="p", metrics=metrics, slices=["row"])
    for power, metric in zip(powers, metrics, strict=True):
        found = [result.value(metric, where={"row": row}) for row in range(len(y))]
        expected = [oracle.deviance(np.array([one]), np.array([1e4]), np.ones(1), power) for one in y]
        assert found == pytest.approx(expected, rel=1e-9, abs=0)


def test_long_input_with_intervals_gives_the_same_values(spark):
    rng = np.random.default_rng(8)
    y = rng.integers(0, 2, 200)
    rows = pd.DataFrame(
        table(rng, 200, "uneven") | {"id": range(200), "y": y, "a": rng.random(200), "b": rng.beta(1 + y, 1)}
    )
    long = pd.concat([rows.assign(model=model, score=rows[model]) for model in "ab"])
    thresholds = {"a": 0.3, "b": 0.7}

    def expected(model, rows):
        return oracle.binary(
            rows["y"].to_numpy(), rows[model].to_numpy(), rows["w"].to_numpy(), thresholds[model]
        )

    models = {"scores": "score", "model_column": "model", "key": "id", "threshold": thresholds}
    check(
        long,
        rows,
        "binary",
        models,
        expected,
        "uneven",
        costs=oracle.COSTS,
        days=4,
        confidence=0.9,
        baseline="a",
    )
