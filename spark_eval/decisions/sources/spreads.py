"""The gaps or ratios that a constraint bounds, from a metric's values in the groups."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from spark_eval.core.names import spelled_as
from spark_eval.core.values import object_array, repeated
from spark_eval.core.wording import told_apart
from spark_eval.decisions.constraints import Constraint
from spark_eval.decisions.sources.metric_source import MetricValues
from spark_eval.evaluation.slices import slice_name
from spark_eval.intervals.spreads import spread
from spark_eval.statistics.arrays import Array

TOO_FEW_GROUPS = "fewer than two groups are large enough to compare"


def compared_sets(
    constraint: Constraint,
    slicing: Sequence[str],
    values: Iterable[tuple[str | None, ...]],
    classes: Iterable[object],
) -> dict[tuple[str, object], list[int]]:
    """The positions of the groups that are compared, by the slice and class that they share."""
    across = {spelled_as(name, slicing) for name in constraint.across}
    kept = [at for at, name in enumerate(slicing) if name not in across]
    sets: dict[tuple[tuple[str | None, ...], object], list[int]] = {}
    for position, (own, class_) in enumerate(zip(values, classes, strict=True)):
        sets.setdefault((tuple(own[at] for at in kept), class_), []).append(position)
    columns = tuple(slicing[at] for at in kept)
    return {(slice_name(columns, shared), class_): groups for (shared, class_), groups in sets.items()}


def spreads_of(constraint: Constraint, groups: MetricValues, min_support: int) -> MetricValues:
    """A place for each set of groups, and then one for each group that is too small to count."""
    assert constraint.spread is not None
    sets = compared_sets(constraint, groups.slicing, groups.slice_values, groups.classes)
    is_small, shape = groups.support < min_support, (len(groups.values), len(sets))
    (values, lower, upper, rows), support = np.full((4, *shape), np.nan), np.full(len(sets), np.nan)
    notes = repeated(TOO_FEW_GROUPS, shape)
    for place, members in enumerate(sets.values()):
        own = [at for at in members if not is_small[at]]
        if len(own) > 1:
            found = spread(constraint.spread, groups.bounded.at(own), groups.rows[:, own], groups.level)
            values[:, place], lower[:, place], upper[:, place] = found
            rows[:, place], support[place] = groups.rows[:, own].sum(axis=1), groups.support[own].min()
            notes[:, place] = [_note(groups, model, own, found.value[model]) for model in range(shape[0])]
    slices, classes = (object_array(list(part)) for part in zip(*sets, strict=True))
    parts: dict[str, Any] = {"slices": slices, "classes": classes, "support": support, "values": values}
    parts |= {"lower": lower, "upper": upper, "rows": rows, "notes": notes}
    for name, own in parts.items():
        parts[name] = np.concatenate([own, getattr(groups, name)[..., is_small]], axis=-1)
    return MetricValues(**parts)


def _note(groups: MetricValues, model: int, members: list[int], value: Array) -> str:
    values, names = groups.values[model, members], groups.slices[members]
    if np.isnan(values).any():
        at = int(np.argmax(np.isnan(values)))
        return f"{names[at]} has no value: {groups.notes[model, members[at]]}"
    if np.isnan(value):
        return "a value is negative, or all are zero"
    least, largest = told_apart(values.min(), values.max())
    return f"from {least} for {names[values.argmin()]} to {largest} for {names[values.argmax()]}"
