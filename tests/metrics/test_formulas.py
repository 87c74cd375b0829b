"""Formulas against scikit-learn on many small tables, with no Spark."""

import numpy as np
import pytest

from spark_eval.evaluation.tabulate import tabulate
from spark_eval.metrics.registry import goodness, goodness_bounds, rank_by_goodness
from spark_eval.spec.spec import Spec
from tests.evaluation import oracle
from tests.statistics.built import TASKS, metrics_of_predictions, random_rows, statistics

ORACLES = {
    "binary": lambda y, p, w: oracle.binary(y, p.astype(float), w),
    "multiclass": lambda y, p, w: oracle.multiclass(y, np.eye(4)[p], w),
    "regression": oracle.regression,
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", range(4))
def test_metrics_of_predictions_are_scikit_learns(task, seed):
    rows = random_rows(task, np.random.default_rng(seed), 60)
    metrics = metrics_of_predictions(task)
    known = oracle.metric_names(ORACLES[task](*(rows[name].to_numpy() for name in "ypw")))
    metrics = [name for name in metrics if name in known]
    costs = Spec(task, costs=oracle.COSTS).costs_by_text

    def expected(model, rows):
        values = ORACLES[task](*(rows[name].to_numpy() for name in "ypw"))
        return {name: value for name, value in values.items() if name.split("[")[0] in metrics}

    oracle.assert_matches(tabulate(statistics(task, metrics, rows, costs=costs, days=4.0)), rows, expected)


def test_values_that_are_the_same_share_the_better_rank():
    values = np.array([0.1 + 0.2, np.nan, 0.3, -0.1, np.inf, np.inf])
    np.testing.assert_array_equal(rank_by_goodness(goodness(values, "higher")), [3, np.nan, 3, 5, 1, 1])
    np.testing.assert_array_equal(rank_by_goodness(goodness(values, "zero")), [2, np.nan, 2, 1, 4, 4])


def test_an_interval_around_zero_holds_the_best_value():
    least, most = goodness_bounds(np.array([-1.0, 2]), np.array([3.0, 5]), "zero")
    assert (least.tolist(), most.tolist()) == ([-3, -5], [0, -2])
