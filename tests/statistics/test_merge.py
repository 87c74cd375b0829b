"""Merging, with no Spark. tests/metrics/test_laws.py merges what Spark gathered."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from spark_eval import SparkEvalError
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.statistics.arrays import distinct_combinations
from spark_eval.statistics.measures import Measure, Moments, Term
from spark_eval.statistics.statistics import ModelSettings
from spark_eval.statistics.sums import Sums
from tests.statistics.built import TASKS, metrics_of_predictions, of_single_rows, random_rows, statistics
from tests.support import assert_same_evaluation, difference_between, merged_as_periods


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", range(5))
def test_any_partition_in_any_order_and_nesting_gives_the_whole(task, seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(task, rng, 400).assign(bucket=rng.integers(0, 64, 400))

    def of(rows):
        return statistics(task, metrics_of_predictions(task), rows, confidence=0.9, days=3.0)

    # Parts by the label and by the slice lack classes and slices. The last part is a single row.
    part = [rng.integers(0, 4, 400), rows["y"].to_numpy(), rows["g"].to_numpy()][seed % 3].copy()
    part[0] = -9
    first, *others = rng.permutation([of(own) for _, own in rows.groupby(part)])
    whole = tabulate(of(rows))
    assert_same_evaluation(tabulate(merged_as_periods(first, *others)), whole)
    assert_same_evaluation(tabulate(merged_as_periods(merged_as_periods(*others), first)), whole)


def test_a_variance_survives_a_large_offset():
    rng = np.random.default_rng(0)
    spread, weights = rng.integers(-5, 5, 1000), rng.lognormal(size=1000)
    measure = Measure(Term("label", "{label}", "moments"))
    parts = measure.merge(of_single_rows("moments", 1e9 + spread, weights), rng.integers(0, 30, 1000), 40)
    whole = Moments(*measure.merge(parts, np.zeros(40, dtype=int), 1))
    assert whole.squares[0] / whole.weight[0] == approx(
        float(np.cov(spread, aweights=weights, ddof=0)), rel=1e-7
    )


def test_an_extreme_has_replicates_by_its_own_rule():
    largest = Term("x", "{x}", "largest")
    sums = Sums(np.ones((1, 4)), {largest: (np.array([[3.0, 7, -np.inf, 5]]),)})
    assert sums.whole()[largest].tolist() == [7]
    assert sums.without_each_bucket()[largest].tolist() == [[7, 5, 7, 7]]


def test_combinations_of_large_codes_do_not_overflow():
    codes = [np.array([2**31, 0, 2**31, 0]), np.array([0, 2**31, 0, 2**31]), np.array([2**31, 1, 2**31, 0])]
    first, combination = distinct_combinations(codes)
    assert (first.tolist(), combination.tolist()) == ([3, 1, 0], [2, 1, 2, 0])


ROWS = random_rows("binary", np.random.default_rng(1), 50)


def binary(rows=ROWS, **keywords):
    return statistics("binary", ["accuracy"], rows, **keywords)


def with_model(part, **changes):
    return replace(part, models={"m": replace(part.models["m"], **changes)})


def test_unpaired_models_go_by_name_and_count_only_the_parts_that_have_them():
    late = ROWS[20:]
    first, second = binary(ROWS[:20], model_column="m"), binary(late, model_column="m")
    both = replace(second, models={"new": second.models["m"], "m": second.models["m"]})
    result = tabulate(
        merged_as_periods(replace(first, dropped={"a": 1}), replace(both, dropped={"a": 2, "b": 5}))
    )
    assert (result.settings.models, result.dropped) == (["m", "new"], {"a": 3, "b": 5})
    assert "different numbers of rows" in result.notes[0]
    for model, rows in (("m", ROWS), ("new", late)):
        row = result.row("accuracy", model)
        assert (row["rows"], row["value"]) == (
            len(rows),
            approx(np.average(rows["y"] == rows["p"], weights=rows["w"])),
        )


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (binary(seed=1), "The seed is 1 here, and 0 in the store."),
        (
            with_model(binary(), settings=ModelSettings(threshold=0.3)),
            "threshold of model 'm' is 0.3 here, and None",
        ),
    ],
    ids=["seed", "threshold"],
)
def test_periods_that_measure_unlike_things_are_refused(other, message):
    assert message in difference_between(binary(), other)


def test_periods_may_differ_in_their_metrics_and_models():
    others = [statistics("binary", ["f1"], ROWS), binary(model="other")]
    assert [difference_between(binary(), other) for other in others] == [None, None]
    merged = merged_as_periods(binary(), *others)
    assert (set(merged.manifest.metrics), set(merged.models)) == ({"accuracy", "f1"}, {"m", "other"})


def test_parts_that_are_binary_alone_but_not_together_are_refused():
    with pytest.raises(SparkEvalError, match="3 classes"):
        tabulate(merged_as_periods(binary(), binary(ROWS.assign(y=ROWS["y"] * 2 - 1))))
    with pytest.raises(SparkEvalError, match="a third class"):
        tabulate(merged_as_periods(binary(), replace(binary(ROWS[ROWS["y"] == 1]), predicted_classes=(7,))))
