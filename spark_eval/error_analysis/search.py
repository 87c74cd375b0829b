"""The search: it takes the strongest slice of the sample, sets it aside, and searches again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spark_eval.error_analysis.beam import Menu, strongest_rule
from spark_eval.error_analysis.conditions import Rule, rows_meeting
from spark_eval.error_analysis.grid import Binned
from spark_eval.error_analysis.strength import SampledLosses, Yardstick
from spark_eval.statistics.arrays import Array

_STRONG = 12.0  # a rule's worth, which noise seldom reaches
_MOST_WEAK = 3
_BROAD = 0.1  # of the rows. Such a slice stays in the search, since a worse pocket may lie within it.
_MOST_OVERLAP, _MOST_OVERLAP_BY_A_COLUMN = 1 / 2, 1 / 3  # Jaccard's, with an earlier candidate


class ProposedSlice(NamedTuple):
    rule: Rule
    is_broad: bool
    lenders: int  # a bit for each other candidate whose fault it might only have borrowed
    company: int  # the mix of those in which most of its fault lies


def candidates(
    features: Sequence[Binned], sample: SampledLosses, depth: int, fewest_rows: float, most: int
) -> list[ProposedSlice]:
    """In the order in which they were found."""
    menu, every_row = Menu(features), np.ones(len(sample.loss), dtype=bool)
    remaining, members, weak = every_row, np.zeros(len(every_row), dtype=np.int64), 0
    found: list[ProposedSlice] = []
    levelled = sample
    for _ in range(most):
        as_given = Yardstick.of(sample, remaining, fewest_rows)
        yardstick = as_given if levelled is sample else Yardstick.of(levelled, remaining, fewest_rows)
        best = strongest_rule(menu, yardstick, as_given, depth)
        if best is None:
            break
        rows = rows_meeting(best.rule, every_row)
        is_broad = _share(sample, rows & remaining, of=every_row) >= _BROAD
        is_new = best.strength > 0 and _share(sample, remaining, of=rows) >= 0.5
        if is_new and not any(_repeats(best.rule, rows, one.rule, sample) for one in found):
            mixes, of_row = np.unique(members[rows], return_inverse=True)
            company = int(mixes[np.bincount(of_row, yardstick.amounts[1, rows]).argmax()])
            members[rows] |= 1 << len(found)
            found = _with_one_more(found, ProposedSlice(best.rule, is_broad, (1 << len(found)) - 1, company))
        weak += best.worth < _STRONG
        if weak == _MOST_WEAK:
            break
        if is_broad:
            levelled = _levelled(levelled, rows & remaining, ~rows & remaining)
        else:
            remaining = remaining & ~rows
    return found


def _with_one_more(found: list[ProposedSlice], last: ProposedSlice) -> list[ProposedSlice]:
    """A broad slice may owe its gap to narrow ones that are found after it."""
    bit = 0 if last.is_broad else 1 << len(found)
    return [*(one._replace(lenders=one.lenders | bit) if one.is_broad else one for one in found), last]


def _share(sample: SampledLosses, rows: Array, of: Array) -> float:
    return float(sample.stands_for[rows & of].sum() / sample.stands_for[of].sum())


def _repeats(rule: Rule, rows: Array, earlier: Rule, sample: SampledLosses) -> bool:
    """Whether it is much the same rows, or mostly a part of the earlier slice by the same columns."""
    others = rows_meeting(earlier, np.ones_like(rows))
    own, theirs = ({one.on.feature.title for one in conditions} for conditions in (rule, earlier))
    is_part = own <= theirs and _share(sample, others, of=rows) >= 0.5
    most = _MOST_OVERLAP_BY_A_COLUMN if own & theirs else _MOST_OVERLAP
    return is_part or _share(sample, rows & others, of=rows | others) >= most


def _levelled(sample: SampledLosses, inside: Array, outside: Array) -> SampledLosses:
    """With the slice's own gap taken off its rows."""
    own, rest = (np.average(sample.loss[rows], weights=sample.weight[rows]) for rows in (inside, outside))
    return replace(sample, loss=sample.loss - inside * (own - (max(rest, 0) if sample.is_paired else rest)))
