"""For simulations: what Spark's workers would make of some rows, without Spark."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from spark_eval.statistics.arrays import Array
from spark_eval.workers.packing import GroupLookup, ScoreList, SortPlan, pieces_of, to_bytes
from spark_eval.workers.score_blocks import ScoreBlock


def one_block(columns: Mapping[str, Array], groups_by_slicing: Iterable[Array], groups: int) -> ScoreBlock:
    """`columns` are `score`, `label`, `bucket` and perhaps `weight`."""
    in_slicings = {f"group_{slicing}": own for slicing, own in enumerate(groups_by_slicing)}
    table = to_bytes(dict.fromkeys(("codes", "groups"), np.arange(groups)))
    lookups = [GroupLookup(name, table) for name in in_slicings]
    weight = "weight" if "weight" in columns else None
    packing = SortPlan([ScoreList("score")], groups, lookups, [weight], "label", with_buckets=True)
    (pieces,) = pieces_of(packing, {**columns, **in_slicings})
    return ScoreBlock(packing, 0, 0, list(pieces.values()))
