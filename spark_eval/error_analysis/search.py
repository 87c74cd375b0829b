"""The search: take the strongest slice of the sample, set it aside, and search again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spark_eval.error_analysis.beam import ConditionIndex, strongest_rule
from spark_eval.error_analysis.conditions import Rule, rows_meeting
from spark_eval.error_analysis.features import BinnedFeature
from spark_eval.error_analysis.strength import SampledLosses, SliceScorer
from spark_eval.statistics.arrays import Array

_STRONG = 12.0  # a penalized strength that noise seldom reaches
_MAX_WEAK = 3
_BROAD = 0.1  # of the rows. Such a slice stays in the search, since a worse pocket may lie within it.
_MAX_OVERLAP, _MAX_OVERLAP_BY_A_COLUMN = 1 / 2, 1 / 3  # Jaccard's, with an earlier candidate


class ProposedSlice(NamedTuple):
    rule: Rule
    is_broad: bool
    confounders: int  # a bit for each other candidate that might explain this one's gap
    usual_overlap: int  # the combination of those candidates in which most of its excess loss lies


def candidates(
    features: Sequence[BinnedFeature], sample: SampledLosses, depth: int, fewest_rows: float, most: int
) -> list[ProposedSlice]:
    """The candidate slices, in the order in which they were found."""
    conditions, every_row = ConditionIndex(features), np.ones(len(sample.loss), dtype=bool)
    remaining, members, weak = every_row, np.zeros(len(every_row), dtype=np.int64), 0
    proposed: list[ProposedSlice] = []
    adjusted = sample
    for _ in range(most):
        unadjusted = SliceScorer.of(sample, remaining, fewest_rows)
        scorer = unadjusted if adjusted is sample else SliceScorer.of(adjusted, remaining, fewest_rows)
        best = strongest_rule(conditions, scorer, unadjusted, depth)
        if best is None:
            break
        rows = rows_meeting(best.rule, every_row)
        is_broad = _share(sample, rows & remaining, of=every_row) >= _BROAD
        is_new = best.strength > 0 and _share(sample, remaining, of=rows) >= 0.5
        if is_new and not any(_repeats(best.rule, rows, earlier.rule, sample) for earlier in proposed):
            overlaps, of_row = np.unique(members[rows], return_inverse=True)
            usual_overlap = int(overlaps[np.bincount(of_row, scorer.amounts[1, rows]).argmax()])
            members[rows] |= 1 << len(proposed)
            proposed = _with_one_more(
                proposed, ProposedSlice(best.rule, is_broad, (1 << len(proposed)) - 1, usual_overlap)
            )
        weak += best.penalized_strength < _STRONG
        if weak == _MAX_WEAK:
            break
        if is_broad:
            adjusted = _without_gap(adjusted, rows & remaining, ~rows & remaining)
        else:
            remaining = remaining & ~rows
    return proposed


def _with_one_more(proposed: list[ProposedSlice], last: ProposedSlice) -> list[ProposedSlice]:
    """Add a candidate. If it is narrow, it becomes a confounder of the earlier broad ones."""
    bit = 0 if last.is_broad else 1 << len(proposed)
    return [
        *(
            earlier._replace(confounders=earlier.confounders | bit) if earlier.is_broad else earlier
            for earlier in proposed
        ),
        last,
    ]


def _share(sample: SampledLosses, rows: Array, of: Array) -> float:
    return float(sample.stands_for[rows & of].sum() / sample.stands_for[of].sum())


def _repeats(rule: Rule, rows: Array, earlier: Rule, sample: SampledLosses) -> bool:
    """Whether a rule has much the same rows as an earlier one, or is mostly a part of it on the
    same columns.
    """
    others = rows_meeting(earlier, np.ones_like(rows))
    features, theirs = (
        {condition.on.feature.title for condition in conditions} for conditions in (rule, earlier)
    )
    is_part = features <= theirs and _share(sample, others, of=rows) >= 0.5
    most = _MAX_OVERLAP_BY_A_COLUMN if features & theirs else _MAX_OVERLAP
    return is_part or _share(sample, rows & others, of=rows | others) >= most


def _without_gap(sample: SampledLosses, inside: Array, outside: Array) -> SampledLosses:
    """The sample with the slice's gap subtracted from the losses of its rows."""
    inside_mean, rest = (
        np.average(sample.loss[rows], weights=sample.weight[rows]) for rows in (inside, outside)
    )
    return replace(
        sample, loss=sample.loss - inside * (inside_mean - (max(rest, 0) if sample.is_paired else rest))
    )
