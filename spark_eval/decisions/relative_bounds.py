"""A value's interval against a bound that is itself an estimate, whose noise is moved onto the value."""

from __future__ import annotations

import numpy as np

from spark_eval.decisions.constraints import Constraint
from spark_eval.intervals.paired import FEWEST_DISAGREEMENTS
from spark_eval.intervals.spreads import Bounded, difference_bounds
from spark_eval.statistics.arrays import Array, ratio


def against_paired(
    constraint: Constraint, baseline: Bounded, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """From the paired bounds on the value minus the baseline's.

    A value minus f times the baseline's is that difference, plus 1 - f times the baseline's.
    """
    lower, upper = baseline.value + lower, baseline.value + upper
    if constraint.factor == 1:
        return lower, upper
    reaches = (1 - constraint.factor) * (np.array([baseline.lower, baseline.upper]) - baseline.value)
    return lower + reaches.min(axis=0), upper + reaches.max(axis=0)


def bounds_of_few_disagreements(
    difference: Array, baseline: Bounded, support: Array, is_share: bool
) -> Array:
    """On a difference that has no paired test, because the models disagree on too few rows for one.

    Other samples could hold about that many further disagreements. One moves a share by 1 / support at
    most, and any other metric by about twice a row's standard deviation, which the baseline's interval shows.
    """
    effect_of_a_row = np.maximum((baseline.upper - baseline.lower) / 2 * np.sqrt(support), is_share)
    reach = FEWEST_DISAGREEMENTS * ratio(effect_of_a_row, support)
    return np.array([difference - reach, difference + reach])


def against_unpaired(constraint: Constraint, own: Bounded, reference: Bounded) -> tuple[Array, Array]:
    """As if the two were independent. They share rows, so this errs on the wide side."""
    scaled = Bounded(*(constraint.factor * part for part in reference))
    lower, upper = difference_bounds(own, scaled)
    return lower + scaled.value, upper + scaled.value
