"""The rank summary: what is kept of sorted scores so that the ranks of several periods can be merged.

A knot is one of the scores, with the exact weight of each label at it and in the gap up to the knot above.
"""

from __future__ import annotations

from typing import NamedTuple

import pyarrow as pa

from spark_eval.statistics.measures import Weight

CLASS, SCORE = "class", "score"
"""Beside GROUP. The class is a position in `RankSummary.classes`. Knots are sorted by group and class, and
then from the highest score down."""
KNOT_PARTS = ("negatives", "positives", "negatives_in_gap", "positives_in_gap", "tied", "bin", "bin_of_gap")
"""Each weight has these columns. `tied` is the weight at the knot beyond that of one row."""
WEIGHT, BIN, BY_BUCKET = "weight", "bin", "by_bucket"
BY_BUCKET_TYPE = "<u2"
"""BY_BUCKET holds such a number for each label and bucket. Only their shares of the label's total count."""


class RankSummary(NamedTuple):
    classes: tuple[str | None, ...]  # first those that `ranks` has rows for
    knots: pa.Table
    bins: pa.Table | None = None  # for intervals: GROUP, CLASS, WEIGHT, BIN and BY_BUCKET, sorted by those


def weight_name(weight: Weight | None) -> str:
    return "rows" if weight is None else str(weight)


def knot_column(part: str, weight: Weight | None) -> str:
    return f"{part} by {weight_name(weight)}"
