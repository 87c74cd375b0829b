"""Where a list has its relevant items, and the fields that the metrics read of that.

| field | meaning |
|---|---|
| `relevant` | the number of relevant items |
| `has_hit`, `has_miss` | whether an item within the largest k is relevant, and whether one is not |
| `is_short` | whether the list ends before that k |
| `first_hit_<k>` | the rank of the first of them, from 1; 0 if none is among the first k |
| `hits_<k>` | how many are among the first k |
| `precisions_<k>` | the sum of the precision at each of those |
| `dcg_<k>`, `exp_dcg_<k>` | the discounted gain; with `ideal_` before it, that of the best list |
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from spark_eval.columns.source import Fields, SourceColumns
from spark_eval.spark.columns import literal
from spark_eval.tasks.ranking.lists import Relevant

# Spark compiles SQL on plain numbers, and only interprets a lambda.
_MAX_IN_BITS = 20
# Up to this k, each item is looked up among the relevant ones. Past it, sorting both lists costs less.
_MAX_K_FOR_LOOKUP = 100


def depth_of(fields: Sequence[str]) -> int:
    """The largest k in the names of these fields."""
    return max((k for _, k in _with_k(fields)), default=1)


def _with_k(fields: Sequence[str]) -> list[tuple[str, int]]:
    parts = (name.rpartition("_") for name in fields)
    return [(kind, int(k)) for kind, _, k in parts if k.isdigit()]


def hit_fields(source: SourceColumns, items: str, relevant: Relevant, read: Sequence[str]) -> Fields:
    """Derive one model's fields. `read` names those that the metrics need."""
    depth = depth_of(read)
    are_few = relevant.grades is None and depth <= _MAX_IN_BITS
    hits = (HitBits if are_few else HitRanks)(source, items, relevant, depth)
    fields = {
        "relevant": hits.relevant,
        "has_hit": f"{hits.first} > 0",
        "has_miss": f"{hits.number} < least(size({items}), {depth})",
        "is_short": f"size({items}) < {depth}",
    }
    for kind, k in _with_k(read):
        is_exponential = "exp" in kind
        if kind.startswith("ideal"):
            sql = hits.ideal_dcg(k, is_exponential)
        elif kind == "first_hit":
            sql = f"IF({hits.first} <= {k}, {hits.first}, 0)"
        elif kind.endswith("dcg"):
            sql = hits.dcg(k, is_exponential)
        else:
            sql = hits.count(k) if kind == "hits" else hits.precisions(k)
        fields[f"{kind}_{k}"] = sql
    return {name: source.derive(sql) for name, sql in fields.items()}


class HitRanks:
    """The hits as an array of their ranks. This works for any k and for graded relevance."""

    def __init__(self, source: SourceColumns, items: str, relevant: Relevant, depth: int) -> None:
        self.relevant = _number_of(relevant)
        self.grades = relevant.grades or source.derive(f"array_repeat(1D, least({self.relevant}, {depth}))")
        top = source.derive(f"slice({items}, 1, {depth})")
        find = _hits_by_lookup if depth <= _MAX_K_FOR_LOOKUP else _hits_by_sorting
        self.ranks, self.hit_grades = find(source, top, relevant)
        self.first, self.number = f"coalesce(get({self.ranks}, 0), 0)", f"size({self.ranks})"

    def count(self, k: int) -> str:
        return f"double(size(filter({self.ranks}, r -> r <= {k})))"

    def precisions(self, k: int) -> str:
        return _total(self.ranks, f"(r, i) -> IF(r <= {k}, (i + 1D) / r, 0D)")

    def dcg(self, k: int, is_exponential: bool) -> str:
        discounted = f"IF(r <= {k}, {_gain('x', is_exponential)} / log2(r + 1), 0D)"
        return _sum(f"zip_with({self.ranks}, {self.hit_grades}, (r, x) -> {discounted})")

    def ideal_dcg(self, k: int, is_exponential: bool) -> str:
        total = _total(
            f"slice({self.grades}, 1, {k})", f"(x, i) -> {_gain('x', is_exponential)} / log2(i + 2)"
        )
        return f"nullif({total}, 0D)"


def _hits_by_lookup(source: SourceColumns, top: str, relevant: Relevant) -> tuple[str, str]:
    """Derive the ranks of the hits, ascending, and their grades."""
    places = source.derive(f"transform({top}, x -> array_position({relevant.items}, x))")
    ranks = source.derive(f"array_remove(transform({places}, (x, i) -> IF(x > 0, i + 1, 0)), 0)")
    if relevant.grades is None:
        return ranks, source.derive(f"array_repeat(1D, size({ranks}))")
    return ranks, source.derive(
        f"transform(array_remove({places}, 0L), x -> get({relevant.grades}, int(x) - 1))"
    )


def _hits_by_sorting(source: SourceColumns, top: str, relevant: Relevant) -> tuple[str, str]:
    """Like `_hits_by_lookup`. Sorted by item, a hit comes right after the same relevant item."""
    entry = "named_struct('item', x, 'rank', {}, 'grade', {})".format
    grades = relevant.grades or f"array_repeat(1D, greatest(size({relevant.items}), 0))"
    judged = f"zip_with({relevant.items}, {grades}, (x, grade) -> {entry(0, 'grade')})"
    ranked = f"transform({top}, (x, i) -> {entry('i + 1', '0D')})"
    both = source.derive(f"sort_array(concat({judged}, {ranked}))")
    hit = "IF(x.item = y.item, named_struct('rank', y.rank, 'grade', x.grade), NULL)"
    neighbours = f"zip_with({both}, slice({both}, 2, greatest(size({both}), 0)), (x, y) -> {hit})"
    hits = source.derive(f"sort_array(filter({neighbours}, x -> x.rank > 0))")
    return source.derive(f"{hits}.rank"), source.derive(f"{hits}.grade")


class HitBits:
    """The hits as one bit per rank, which is faster. It needs a small k, and every grade to be 1."""

    def __init__(self, source: SourceColumns, items: str, relevant: Relevant, depth: int) -> None:
        bits = (f"IF(array_contains({relevant.items}, get({items}, {i})), {1 << i}, 0)" for i in range(depth))
        self.bits, self.relevant = source.derive(" + ".join(bits)), _number_of(relevant)
        self.first = f"IF({self.bits} = 0, 0, bit_count({self.bits} ^ ({self.bits} - 1)))"
        self.number = f"bit_count({self.bits})"

    def count(self, k: int) -> str:
        return f"double(bit_count({self.bits} & {(1 << k) - 1}))"

    def precisions(self, k: int) -> str:
        return self._total([f"{self.count(rank)} * {literal(1 / rank)}" for rank in range(1, k + 1)])

    def dcg(self, k: int, is_exponential: bool) -> str:
        return self._total(list(map(literal, _discounts(k))))

    def ideal_dcg(self, k: int, is_exponential: bool) -> str:
        totals = ", ".join(map(literal, itertools.accumulate(_discounts(k))))
        return f"get(array({totals}), least({self.relevant}, {k}) - 1)"

    def _total(self, by_rank: Sequence[str]) -> str:
        return " + ".join(f"IF(({self.bits} & {1 << i}) = 0, 0D, {sql})" for i, sql in enumerate(by_rank))


def _number_of(relevant: Relevant) -> str:
    """SQL for the number of relevant items, but at least 1: a query with none is only dropped later."""
    return f"greatest(array_size({relevant.items}), 1)"


def _discounts(k: int) -> list[float]:
    return [1 / math.log2(rank + 1) for rank in range(1, k + 1)]


def _gain(grade: str, is_exponential: bool) -> str:
    return f"expm1({grade} * {literal(math.log(2))})" if is_exponential else grade


def _total(array: str, of_entry: str) -> str:
    return _sum(f"transform({array}, {of_entry})")


def _sum(array: str) -> str:
    return f"aggregate({array}, 0D, (total, x) -> total + x)"
