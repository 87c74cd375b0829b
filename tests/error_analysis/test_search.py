"""The search and its test, with no Spark. benchmarks.findings runs the same trials in greater number."""

import numpy as np
import pytest
from scipy import stats

from spark_eval.error_analysis.conditions import rule_in_words
from spark_eval.error_analysis.features import bins_of, edges_of
from spark_eval.error_analysis.held_out import verdicts
from tests.simulations.findings import (
    NOISES,
    SimulatedTable,
    finds_in_noise,
    planting,
    random_columns,
    random_losses,
    searched,
    sums_of,
)

ROWS = 40_000


def found_in(scale_of, error=0.1, seed=0):
    rng = np.random.default_rng(seed)
    columns = random_columns(rng, ROWS, numbers=4)
    table = SimulatedTable(columns, random_losses(rng, scale_of(columns), error), np.arange(ROWS))
    return [rule_in_words(rule) for rule in searched(table, rng).rules]


@pytest.mark.parametrize("error", [0.1, None], ids=["classification", "regression"])
@pytest.mark.parametrize("seed", range(3), ids=["one condition", "two", "three"])
def test_a_planted_segment_is_found_in_400_000_rows(seed, error):
    overlap, strays, _ = planting(seed, error, share=0.01)
    assert (overlap >= 0.8, strays) == (True, 0)


@pytest.mark.parametrize("kind", NOISES)
def test_pure_noise_seldom_yields_a_finding(kind):
    assert np.mean([finds_in_noise(seed, kind, rows=4_000, numbers=2) for seed in range(50)]) <= 0.06


@pytest.mark.parametrize("seed", range(3))
def test_cuts_are_round_and_no_idle_condition_is_kept(seed):
    found = found_in(lambda c: 1 + 5 * ((c["x0"] >= 0.7) & (c["t2"] == 3)), seed=seed)
    assert found == ["t2 = 3 and x0 >= 0.7"]


def test_a_cut_is_not_rounded_where_that_would_cost():
    assert found_in(lambda c: 1 + 9 * (c["x0"] < 0.0637), error=0.1) in (["x0 < 0.0637"], ["x0 < 0.064"])


def test_a_range_takes_two_conditions():
    assert found_in(lambda c: 1 + 5 * ((c["x0"] >= 0.4) & (c["x0"] < 0.45))) == ["x0 >= 0.4 and x0 < 0.45"]


def test_a_pocket_within_a_broad_fault_is_found_too():
    found = found_in(lambda c: np.where(c["x0"] >= 0.5, np.where((c["t3"] == 1) & (c["t1"] == 0), 9, 4), 0.5))
    assert found == ["x0 >= 0.5", "t1 = 0 and t3 = 1 and x0 >= 0.5"]


def test_two_broad_faults_that_overlap_are_each_found_whole():
    found = found_in(lambda c: 1 + 3 * ((c["x0"] >= 0.7) | (c["t1"] == 2)))
    assert sorted(found) == ["t1 = 2", "x0 >= 0.7"]


def test_a_few_huge_losses_among_equal_ones_are_found():
    rng = np.random.default_rng(4)
    group = rng.integers(0, 1_500, 200_000)
    loss = np.where(group == 0, 5_000.0, 1.0)
    table = SimulatedTable({"t0": np.minimum(group, 3)}, loss, np.arange(200_000))
    assert [rule_in_words(rule) for rule in searched(table, rng).rules] == ["t0 = 0"]


def test_a_slope_is_one_finding_and_not_a_ladder_of_them():
    (found,) = found_in(lambda c: 8 * c["x0"])
    assert found.startswith("x0 >= ")


@pytest.mark.parametrize(("elsewhere", "inside", "count"), [(-0.3, -0.05, 0), (0.1, 0.1, 0), (-0.1, 0.2, 1)])
def test_against_another_model_a_slice_must_be_worse_than_it_and_than_the_rest(elsewhere, inside, count):
    rng = np.random.default_rng(1)
    columns = random_columns(rng, ROWS, numbers=2)
    difference = np.where(columns["t2"] == 1, inside, elsewhere) + rng.standard_normal(ROWS)
    assert (
        len(searched(SimulatedTable(columns, difference, np.arange(ROWS), is_paired=True), rng).rows) == count
    )


def test_a_broad_slice_does_not_borrow_the_fault_of_narrow_ones_that_are_found_later():
    rng = np.random.default_rng(5)
    columns = random_columns(rng, ROWS, numbers=2)
    # The other model is poor where t0 is 0, and this one in three narrow slices. Elsewhere they are equal.
    difference = (
        np.isin(columns["t5"], [1, 2, 3]) - 2.0 * (columns["t0"] == 0) + rng.standard_normal(ROWS) / 2
    )
    found = searched(SimulatedTable(columns, difference, np.arange(ROWS), is_paired=True), rng)
    assert sorted(map(rule_in_words, found.rules)) == [f"t0 = 1 and t5 = {value}" for value in (1, 2, 3)]


def test_the_test_reads_only_held_out_rows_and_is_corrected_for_the_candidates():
    rng = np.random.default_rng(2)
    bucket, group = np.minimum(np.arange(12_800) % 128, 64), np.arange(12_800) // 128 % 10
    is_held_out = bucket < 64
    # Group 0 is worse only where it was searched, and group 1 everywhere.
    loss = rng.standard_normal(12_800) + ((group == 0) & ~is_held_out) + 0.25 * (group == 1)
    found = verdicts(sums_of([group == 1, group == 0], [(0, 0), (1, 0)], loss, bucket), False, 100, 0.95)
    # Every bucket has as many rows of each group, so the jackknife is a t-test on the buckets' gaps.
    gaps = [
        loss[(bucket == b) & (group == 1)].mean() - loss[(bucket == b) & (group != 1)].mean()
        for b in range(64)
    ]
    expected = stats.ttest_1samp(gaps, 0)
    assert list(found["holds"]) == [True, False]
    assert found["p_value"][0] == pytest.approx(2 * expected.pvalue)
    assert found["upper"][0] == pytest.approx(expected.confidence_interval(0.975).high)


def test_a_slice_of_few_clusters_or_borrowed_rows_is_not_confirmed():
    rng = np.random.default_rng(3)
    bucket, draw = rng.integers(0, 65, 20_000), rng.random(20_000)
    bad, few = draw < 0.1, (draw > 0.5) & (bucket < 10)
    loss = rng.standard_normal(20_000) + 3 * (bad | few)
    found = verdicts(
        sums_of([bad, draw < 0.3, few], [(0, 0), (1, 0), (3, 0)], loss, bucket), False, 100, 0.95
    )
    assert list(found["gap"] > 0.5) == [True] * 3
    assert list(found["holds"]) == [True, False, False]


@pytest.mark.parametrize("seed", range(20))
def test_a_common_value_has_a_bin_to_itself(seed):
    rng = np.random.default_rng(seed)
    pool = np.array([-np.inf, -1, 0, 0.5, 7, 1e300, np.inf, np.nan])
    values = np.where(rng.random(300) < 0.8, rng.choice(rng.choice(pool, 4), 300), rng.standard_normal(300))
    edges, common, _ = edges_of(values)
    bins = bins_of(values, edges)
    assert np.isfinite(common).all()
    assert [set(values[np.isin(bins, bins[values == value])]) for value in common] == [{v} for v in common]
