"""A value's interval against a bound that is itself an estimate, whose noise is moved onto the value."""

from __future__ import annotations

import numpy as np

from spark_eval.decisions.constraints import Constraint
from spark_eval.intervals.spreads import Bounded, difference_bounds
from spark_eval.statistics.arrays import Array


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


def against_unpaired(constraint: Constraint, own: Bounded, reference: Bounded) -> tuple[Array, Array]:
    """As if the two were independent. They share rows, so this errs on the wide side."""
    scaled = Bounded(*(constraint.factor * part for part in reference))
    lower, upper = difference_bounds(own, scaled)
    return lower + scaled.value, upper + scaled.value
