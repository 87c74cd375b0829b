import math
import random

import numpy as np
import pytest

from spark_eval import SparkEvalError
from spark_eval.metrics.constraints import Constraint
from spark_eval.metrics.grammar import parse_constraint, parse_constraints, parse_metric


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("latency_ms < 100", ("latency_ms", "<", 100)),
        ("f0.5>=.6", ("f0.5", ">=", 0.6)),
        ("error ≤ 1%", ("error", "<=", 0.01)),
        ("r2 > -1e-3", ("r2", ">", -0.001)),
        ("`size in MB` < 5", ("size in MB", "<", 5)),
        ("f1 >= baseline", ("f1", ">=", 0, True)),
        ("f1 >= Baseline-1 %", ("f1", ">=", -0.01, True)),
        ("f1 > 0 for each origin, month", ("f1", ">", 0, False, ("origin", "month"))),
        ("f1 > 0 FOR EACH class, geo.zone", ("f1", ">", 0, False, ("geo.zone",), (), True)),
        ("f1 > 0 for each 'class'", ("f1", ">", 0, False, ("class",))),
        ("f1 > 0 where city = New York", ("f1", ">", 0, False, (), (("city", "New York"),))),
        ("f1 > 0 where a = null and b = 'null'", ("f1", ">", 0, False, (), (("a", None), ("b", "null")))),
        ("f1 > 0 where name = 'O''Hare'", ("f1", ">", 0, False, (), (("name", "O'Hare"),))),
        ("f1[猫] > 0", ("f1", ">", 0, False, (), (), False, "猫")),
        ("f1 > 0 where class = cat", ("f1", ">", 0, False, (), (), False, "cat")),
    ],
)
def test_grammar(text, fields):
    assert parse_constraint(text) == Constraint(text, *fields)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected a metric"),
        ("recall", "expected one of <"),
        ("recall = 1", "expected one of <"),
        ("recall >= high", "must be a number"),
        ("recall >= nan", "must be a number"),
        ("recall >= 0,6", "decimal point"),
        ("recall >= 1e999", "too large"),
        ("recall >= baseline / 2", "must be a number"),
        ("recall >= 2 * baseline * 2", "must be a number"),
        ("recall >= -1 * baseline", "must be above 0"),
        ("recall >= overall", "needs 'for each' or 'where'"),
        ("gap of recall across sex <= overall", "no 'across'"),
        ("ratio of recall across sex >= 80", "from 0 to 1"),
        ("gap of recall across sex <= 0.1 for each Sex", "column twice"),
        ("recall >= __import__('os')", "must be a number"),
        ("recall >= 1 for carrier", "expected 'each'"),
        ("recall >= 1 for each a, A", "column twice"),
        ("recall[a] >= 1 for each class", "more than once"),
        ("recall >= 1 where a = 'open", "never closed"),
        ("a" * 3000, "longer than"),
        (0.6, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_constraint_says_what_is_wrong(text, cause):
    with pytest.raises(SparkEvalError, match=cause):
        parse_constraint(text)


def test_subject_to_takes_one_or_many_and_drops_repeats():
    assert parse_constraints(None) == []
    assert (
        parse_constraints("a < 1") == parse_constraints(["a < 1", " a < 1 "]) == [parse_constraint("a < 1")]
    )


def test_an_objective_may_name_a_class():
    assert parse_metric("recall[big cat]", "maximize") == ("recall", "big cat")
    with pytest.raises(SparkEvalError, match="expected the end"):
        parse_metric("recall > 1", "maximize")


def test_float_noise_is_at_the_bound_and_nan_never_holds():
    values = [0.1 + 0.2, 0.3001, 0.2999, math.nan]
    assert parse_constraint("x <= 0.3").holds(values).tolist() == [True, False, True, False]
    assert parse_constraint("x > 0.3").holds(values).tolist() == [False, True, False, False]
    assert parse_constraint("x >= baseline - 0.1").holds([0.7, 0.7], [0.8, np.nan]).tolist() == [True, False]


WORDS = "recall baseline for each class where and null < <= >= > = == != ≥ + - % , [ ] ' \" ` 1 0.5 1e9 e ."
PIECES = [
    *WORDS.split(),
    *[" ", "\t", "\n", "\x00", "\\", "!", "名", "İ", "ß", "٣", "\ud800", "\u2028", "9" * 400, "(", "{"],
]


def test_any_text_gives_a_constraint_or_our_error():
    rng, parsed = random.Random(0), 0
    seeds = ["recall >= baseline - 1 % for each class , a where b = c", "f1 [ a ] < 0.5 where 'x' = null"]
    for _ in range(20_000):
        words = rng.choice(seeds).split() if rng.random() < 0.7 else []
        for _ in range(rng.randint(1, 3 if words else 9)):
            at = rng.randint(0, len(words))
            words[at : at + rng.randint(0, 2)] = rng.choices(PIECES, k=rng.randint(0, 2))
        try:
            constraint = parse_constraint(rng.choice([" ", " ", ""]).join(words))
        except SparkEvalError:
            continue
        parsed += 1
        assert math.isfinite(constraint.number)
        assert parse_constraint(str(constraint)) == constraint
    assert parsed > 500


def test_any_name_survives_in_quotes():
    rng = random.Random(1)
    for _ in range(2_000):
        metric, column, value = ("".join(rng.choices(PIECES[:-3], k=rng.randint(1, 4))) for _ in range(3))
        quote, bound = rng.choice("'\"`"), rng.uniform(-1e3, 1e3)
        m, c, v = (quote + name.replace(quote, quote * 2) + quote for name in (metric, column, value))
        found = parse_constraint(f"{m} <= {bound!r} where {c} = {v}")
        assert (found.metric, found.number, found.where) == (metric, bound, ((column, value),))
