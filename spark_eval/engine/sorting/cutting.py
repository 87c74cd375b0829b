"""On the driver: which cuts the sorted pass is asked for, and what its blocks' offers come to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from spark_eval.engine.sorting.blocks import changes
from spark_eval.engine.sorting.cut_sums import CutSet, Offers, best_offers
from spark_eval.engine.sorting.packing import Arrays
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.cells import GROUP
from spark_eval.statistics.curves import GAINS_COLUMNS
from spark_eval.statistics.measures import Term
from spark_eval.statistics.ranks import Cut, Ranks


def cut_sets_of(terms: Mapping[int, Sequence[Term]], of_rows: int) -> tuple[CutSet, ...]:
    """`terms` are by weighting, and `of_rows` is the weighting of the rows themselves."""
    cuts: dict[tuple[int, int], list[Cut]] = {}
    for weighting, own in terms.items():
        for cut in (term for term in dict.fromkeys(own) if isinstance(term, Cut)):
            cuts.setdefault((weighting if cut.kind == "area" else of_rows, weighting), []).append(cut)
    return tuple(CutSet(tuple(own), *weightings) for weightings, own in cuts.items())


def finish_cuts(
    tables: Arrays, cut_sets: Sequence[CutSet], weighting: int, groups: int, buckets: int
) -> Ranks:
    """One model's values at the cuts that this weighting values."""
    values: dict[Term, Array] = {}
    replicates = {}
    for number, cut_set in enumerate(cut_sets):
        for position, cut in enumerate(cut_set.cuts if cut_set.valuing == weighting else ()):
            offers = Offers(*_rows_of(tables, "offers", number, position, len(Offers._fields)).T)
            found = _values(cut, offers, groups)
            values |= {term: own[:, None] for term, own in zip(cut.parts, found, strict=True)}
            if buckets > 1:
                rows = _rows_of(tables, "cut_replicates", number, position, 3 + 2 * buckets)
                without = np.full((groups, 2, buckets), np.nan)
                without[rows[:, 0].astype(int)] = rows[:, 3:].reshape(-1, 2, buckets)
                for at, term in enumerate(cut.parts):
                    whole = values[term] if cut.kind == "area" else 0 * values[term]  # which keeps a NaN
                    replicates[term] = (without[:, at] + whole)[..., None]
    return Ranks(values, replicates)


def _rows_of(tables: Arrays, name: str, number: int, position: int, columns: int) -> Array:
    table = tables.get(name, np.zeros((0, columns)))
    return table[(table[:, 1] == number) & (table[:, 2] == position)]


def _values(cut: Cut, offers: Offers, groups: int) -> Array:
    """By part and group."""
    if cut.kind == "area":
        return np.minimum(np.bincount(offers.group.astype(int), offers.tp, groups), 1)[None]
    # Flagging nothing meets any false positive rate.
    found, best = np.full((2, groups), 0.0 if cut.kind == "fpr" else np.nan), best_offers(offers)
    found[:, best.group.astype(int)] = np.maximum([best.tp, best.fp], 0)
    return found


def gains_table(tables: Arrays) -> pa.Table:
    """In order of group and share. Where two ranges both hold a share, the higher one counts."""
    points = tables.get("gains", np.zeros((0, 1 + len(GAINS_COLUMNS))))
    points = points[np.lexsort((-points[:, 2], points[:, 1], points[:, 0]))]
    points = points[changes(points[:, 0]) | changes(points[:, 1])]
    return pa.table(
        {GROUP: points[:, 0].astype(np.int64), **dict(zip(GAINS_COLUMNS, points.T[1:], strict=True))}
    )
