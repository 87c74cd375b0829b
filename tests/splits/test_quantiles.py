import sys

import numpy as np
import pytest

import spark_eval as se
from spark_eval.splits import assignment as cutoffs
from spark_eval.splits import quantiles
from spark_eval.splits import quantiles as ranks
from tests.splits.helpers import pandas_of
from tests.support import frame


def test_doubles_map_to_their_own_bits(spark):
    powers = 2.0 ** np.arange(-1074, 1024, 7)
    edges = [0.0, 1.0, sys.float_info.min, sys.float_info.max, np.nextafter(sys.float_info.min, 0)]
    spread = np.random.default_rng(0).lognormal(0, 100, 300)
    values = np.concatenate([powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), edges, spread])
    found = quantiles._ordinals(frame(spark, value=np.concatenate([values, -values])))
    bits = values.view(np.int64)
    assert sorted(row.value for row in found.collect()) == sorted([*bits, *-bits])


def test_values_at_ranks_equal_a_sort_even_when_little_may_be_collected(spark, monkeypatch):
    monkeypatch.setattr(ranks, "READ_WHOLE", 0)
    monkeypatch.setattr(ranks, "MAX_CELLS", 400)
    rng = np.random.default_rng(0)
    values = np.concatenate([1 + rng.random(3000), [-1e300, 1e300], -rng.random(50), np.full(100, 1.25)])
    wanted = [0, 20, 850, 2000, len(values) - 1]
    found = quantiles.values_at(frame(spark, x=values), "x", -1e300, 1e300, wanted)
    assert found == np.sort(values)[wanted].tolist()


@pytest.mark.parametrize(
    ("strata", "most_cells"), [(2, 1_000), (50, 1_000), (50, 300)], ids=["focused", "missed", "coarse"]
)
def test_the_route_for_large_tables_gives_the_same_parts(spark, monkeypatch, strata, most_cells):
    df = spark.range(6000).selectExpr("id", f"id % {strata} AS stratum")
    expected = pandas_of(se.split(df, key="id", stratify="stratum"), "id")
    monkeypatch.setattr(ranks, "READ_WHOLE", 0)
    monkeypatch.setattr(ranks, "MAX_CELLS", most_cells)
    collected = []
    collect = ranks.collect_arrow
    monkeypatch.setattr(ranks, "collect_arrow", lambda df: collected.append(collect(df)) or collected[-1])
    assert pandas_of(se.split(df, key="id", stratify="stratum"), "id").equals(expected)
    assert max(map(len, collected)) <= most_cells + 1


def test_too_many_strata_are_refused(spark, monkeypatch):
    monkeypatch.setattr(cutoffs, "MAX_PIECES", 30)
    with pytest.raises(se.SparkEvalError, match="more than 10 strata, the limit for 3 parts"):
        se.split(spark.range(11), key="id", stratify="id")


def test_a_table_that_changes_between_passes_is_refused(spark):
    before, after = (spark.range(n, n + 50).selectExpr("0L AS stratum", "id AS value") for n in (0, 9))
    with pytest.raises(se.SparkEvalError, match="Write it to storage first"):
        ranks.narrow(after, ranks.histogram(before, ranks.Grid(3)), np.array([25]))
