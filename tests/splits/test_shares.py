from fractions import Fraction

import numpy as np
import pytest

from spark_eval import SparkEvalError
from spark_eval.splits import shares as module
from spark_eval.splits.shares import allocate, read_parts


def sizes(parts, rows):
    return allocate([rows], read_parts(parts)[1](rows))[0].tolist()


@pytest.mark.parametrize(
    ("parts", "rows", "expected"),
    [
        ("auto", 1_000, [600, 200, 200]),
        ("auto", 100_000, [80_000, 10_000, 10_000]),
        ("auto", 1_000_000, [980_000, 10_000, 10_000]),
        ("auto", 10**10, [98 * 10**8, 10**8, 10**8]),
        ("auto-test", 1_000, [700, 300]),
        ("auto-test", 1_000_000, [950_000, 50_000]),
        ({"a": 1 / 3, "b": 1 / 3, "c": 1 / 3}, 3 * 10**15, [10**15] * 3),
        ({"a": 0.7, "b": 0.2, "c": 0.1}, 10**18, [7 * 10**17, 2 * 10**17, 10**17]),
    ],
)
def test_shares_give_the_expected_sizes(parts, rows, expected):
    assert sizes(parts, rows) == expected


def test_every_cell_and_total_is_less_than_a_row_from_its_quota():
    rng = np.random.default_rng(0)
    for _ in range(1500):
        weights = rng.integers(1, rng.choice([4, 12, 100]), size=rng.integers(2, 8))
        strata = rng.integers(1, rng.choice([3, 12, 500]), size=rng.integers(1, 30))
        cells = allocate(strata.tolist(), [Fraction(int(w), int(weights.sum())) for w in weights])
        errors = cells * weights.sum() - np.outer(strata, weights)
        assert (cells.sum(axis=1) == strata).all()
        assert np.abs(errors).max() < weights.sum()
        assert np.abs(errors.sum(axis=0)).max() < weights.sum()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_total_that_is_a_row_off_is_mended_through_a_third_part(sign):
    # Part 0 can only trade with 1, and 1 with 2.
    fractional = np.array([[True, True, False], [False, True, True]])
    rounded_up = np.array([[False, True, False], [False, False, True]]) ^ (fractional & (sign < 0))
    before, owed = rounded_up.copy(), [2 * sign, 0, -2 * sign]
    module._fix_totals(rounded_up, fractional, owed, 2)
    assert owed == [0, 0, 0]
    assert (rounded_up == before ^ fractional).all()


def test_rounding_is_pinned():
    shares = [Fraction(6, 10), Fraction(3, 10), Fraction(1, 10)]
    pinned = [[1, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0], [4, 2, 1], [3, 1, 1], [1, 0, 0], [8, 4, 1]]
    assert allocate([1, 1, 1, 2, 7, 5, 1, 13], shares).tolist() == pinned


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"train": 0.8, "test": 0.3}, r"sum to 1, but 0.8 \+ 0.3 is 1.1"),
        ({"train": 80, "test": 20}, "is 100. Write each as a fraction"),
        ({"train": 1.2, "test": -0.2}, "share of part 'test' must be a number above 0"),
        ({"train": 1.0, "test": 0}, "share of part 'test'"),
        ({"train": float("nan"), "test": 0.2}, "share of part 'train'"),
        ({"train": "0.8", "test": 0.2}, "share of part 'train'"),
        ({"train": 1.0}, "from 2 to 1,000 parts, not 1"),
        ({0: 0.5, 1: 0.5}, "name of its own"),
        ([0.8, 0.2], "shares by name"),
        ("atuo", "Did you mean 'auto'"),
    ],
)
def test_bad_shares_are_refused(parts, message):
    with pytest.raises(SparkEvalError, match=message):
        read_parts(parts)
