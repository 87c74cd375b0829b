"""The difference between two models, with its paired test."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from spark_eval.base.values import optional_number
from spark_eval.intervals.jackknife import MIN_DISAGREEMENTS, least_disagreements, paired_test
from spark_eval.statistics.arrays import Array

NEEDS_KEY = "no paired test: with model_column it needs key"
NO_TEST = "no paired test for this metric"
FEW_DISAGREEMENTS = f"no paired test: the models disagree on fewer than {MIN_DISAGREEMENTS} rows"
UNDEFINED = "the metric is undefined for one of the models"


@dataclass(frozen=True)
class Difference:
    """One model's value minus another's. If there is no valid paired test, `note` says why."""

    difference: float | None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None
    note: str | None = None
    few_disagreements: bool = field(default=False, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        difference: float | None,
        lower: float,
        upper: float,
        p_value: float,
        note: str | None,
        is_few: bool = False,
    ) -> Difference:
        numbers = [optional_number(x) for x in (difference, lower, upper, p_value)]
        return cls(numbers[0], numbers[1], numbers[2], numbers[3], note, bool(is_few))

    def reversed(self) -> Difference:
        difference, upper, lower = (
            None if x is None else 0 - x for x in (self.difference, self.lower, self.upper)
        )
        return Difference(difference, lower, upper, self.p_value, self.note, self.few_disagreements)


def paired_test_with_notes(
    difference: Array, replicates: Array, others: Array, disagreements: Array, confidence: float
) -> tuple[Array, Array]:
    """The paired test as [lower, upper, p_value], and a note wherever it is not valid.

    The replicates are NaN for an empty bucket.
    """
    occupied = ~(np.isnan(replicates) & np.isnan(others))
    test = paired_test(difference, replicates - others, occupied, confidence)
    notes = np.full(difference.shape, None, dtype=object)
    notes[np.isnan(test[0])] = "no paired test: the metric rests on too few rows"
    notes[disagreements < MIN_DISAGREEMENTS] = FEW_DISAGREEMENTS
    notes[np.isnan(difference)] = UNDEFINED
    return np.where(pd.isna(notes), test, np.nan), notes


def compare_replicates(row: pd.Series, other: pd.Series, confidence: float) -> Difference:
    """Compare two rows of the replicates table."""
    difference = row["value"] - other["value"]
    if not len(row["tallies"]):
        return Difference.of(difference, np.nan, np.nan, np.nan, NEEDS_KEY)
    replicates, others, tallies, other_tallies = (
        np.array([estimate[name]], dtype=float)
        for name in ("replicates", "tallies")
        for estimate in (row, other)
    )
    disagreements = least_disagreements(tallies, other_tallies, row["tallies_count_rows"])
    test, notes = paired_test_with_notes(
        np.array([difference]), replicates, others, disagreements, confidence
    )
    return Difference.of(
        difference, test[0, 0], test[1, 0], test[2, 0], notes[0], notes[0] == FEW_DISAGREEMENTS
    )
