"""Naming slices, finding those that a user means, and testing which are worse than the overall value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.base.arguments import spelled_as
from spark_eval.base.errors import SparkEvalError, listing, unknown
from spark_eval.base.values import matching_texts, object_array
from spark_eval.evaluation.schemas import METRICS, EvaluationSettings
from spark_eval.intervals.bounds import IntervalMethod, widened
from spark_eval.intervals.estimate import add_note
from spark_eval.metrics.registry import goodness, goodness_bounds
from spark_eval.spark.table_schema import TableSchema
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import Groups
from spark_eval.statistics.manifest import BUCKETS
from spark_eval.statistics.statistics import Statistics

OVERALL = "overall"
Columns = dict[str, Array]


def slice_name(columns: tuple[str, ...], values: tuple[str | None, ...]) -> str:
    pairs = zip(columns, values, strict=True)
    return ", ".join(f"{name}={'null' if value is None else value}" for name, value in pairs) or OVERALL


def place_name(slice_: str, class_: str | None) -> str:
    """The name of a slice, with a class if there is one."""
    return slice_ if class_ is None else f"class {class_} in {slice_}"


def find_slicing(
    columns: Sequence[str], slicings: Sequence[Sequence[str]], function: str = "evaluate's"
) -> tuple[str, ...]:
    """The slicing with these columns, in any order and case. No columns mean the overall slice.

    `function` is the one that the error tells the user to add the slicing to.
    """
    for fold in (str, str.lower):
        for slicing in [(), *slicings]:
            if set(map(fold, slicing)) == set(map(fold, columns)):
                return tuple(slicing)
    entry = columns[0] if len(columns) == 1 else list(columns)
    raise SparkEvalError(
        f"The result is not sliced by {entry!r}. Its slicings are {listing(map(list, slicings))}. "
        f"Add {entry!r} to {function} slices=."
    )


def slices_where(slicing: tuple[str, ...], values: Array, where: Iterable[tuple[str, Any]]) -> Array:
    """A mask of the slices, given as tuples of `values`, that match every (column, value) in `where`."""
    wanted = list(where)
    is_match = np.ones(len(values), dtype=bool)
    for name, value in wanted:
        position = slicing.index(spelled_as(name, slicing) or name)
        texts = [slice_values[position] for slice_values in values[is_match]]
        matches = matching_texts(value, texts)
        if len(matches) != 1:
            known = dict.fromkeys(slice_name(slicing, slice_values) for slice_values in values)
            raise unknown("slice", slice_name(*zip(*wanted, strict=True)), known)
        is_match[is_match] = [text == matches[0] for text in texts]
    return is_match


def in_slices(
    rows: pd.DataFrame,
    slicings: Sequence[Sequence[str]],
    columns: Sequence[str],
    where: Iterable[tuple[str, Any]],
) -> pd.DataFrame:
    """The rows of a result's table that belong to the slicing of `columns` and match `where`."""
    slicing = find_slicing(columns, slicings)
    rows = rows.loc[
        np.array([slice_columns == slicing for slice_columns in rows["slice_columns"]], dtype=bool)
    ]
    return rows.loc[slices_where(slicing, rows["slice_values"].to_numpy(), where)]


def is_overall(rows: pd.DataFrame) -> Array:
    return np.fromiter(map(len, rows["slice_columns"]), int, len(rows)) == 0


def overall_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[is_overall(rows)]


@dataclass(frozen=True)
class RowLabels:
    """The columns that say which model, dataset and slice a row of a result table is about."""

    models: Array  # names, by model
    of_groups: Columns

    @classmethod
    def of(cls, statistics: Statistics, groups: Groups) -> RowLabels:
        columns = object_array(statistics.manifest.slicing_names)[groups.slicing]
        of_groups = {
            "dataset": object_array(groups.datasets)[groups.dataset],
            "slice": object_array(list(map(slice_name, columns, groups.values))),
            "slice_columns": columns,
            "slice_values": groups.values,
        }
        return cls(object_array(list(statistics.models)), of_groups)

    def at(self, models: Array, groups: Array) -> Columns:
        """Those columns, for rows whose models and groups are given as indices."""
        return {"model": self.models[models]} | {
            name: values[groups] for name, values in self.of_groups.items()
        }


Frames = Mapping[str, pd.DataFrame]
# gap is how much worse than overall the slice is, and sure_gap is the same at the good end of its interval.
# confirmed means that the gap remains when the interval is widened for the number of slices.
WORST_SLICES = TableSchema(
    {name: kind for name, kind in METRICS.kinds.items() if name != "note"}
    | {"overall": "number", "gap": "number", "sure_gap": "number", "note": "text", "confirmed": "flag"}
)
UNTESTED = "untested: it has no interval, so the gap may be noise"


def support_of(settings: EvaluationSettings, frames: Frames, rows: pd.DataFrame) -> Array:
    """What `min_support` counts, for rows of one metric and dataset: the actual positives, or else all rows.

    It never counts predicted positives, even for precision, since a model could change those.
    """
    classes = [settings.positive if class_ is None else class_ for class_ in rows["class"]]
    if rows.empty or rows["metric"].iloc[0] not in settings.rests_on_positives or None in classes:
        return rows["rows"].to_numpy(dtype=float, na_value=np.nan)
    counts = _actual_counts(frames["confusion"], rows["dataset"].iloc[0])
    if not counts:
        return rows["support"].to_numpy(dtype=float, na_value=np.nan)
    keys = zip(rows["slice_columns"], rows["slice_values"], classes, strict=True)
    return np.array([counts.get(key, 0) for key in keys], dtype=float)


def _actual_counts(cells: pd.DataFrame, dataset: str) -> dict[tuple[object, ...], int]:
    """The rows of each slice and actual class.

    In long input the models may differ, and the largest counts.
    """
    cells = cells[cells["dataset"].to_numpy() == dataset]
    by_model: dict[tuple[object, ...], int] = {}
    keys = zip(*(cells[name] for name in ("model", "slice_columns", "slice_values", "actual")), strict=True)
    for key, count in zip(keys, cells["count"].tolist(), strict=True):
        by_model[key] = by_model.get(key, 0) + count
    counts: dict[tuple[object, ...], int] = {}
    for key, count in by_model.items():
        counts[key[1:]] = max(counts.get(key[1:], 0), count)
    return counts


def level_of(
    settings: EvaluationSettings, frames: Frames, metric: str, dataset: str
) -> IntervalMethod | None:
    """How the intervals of this metric were made, as needed to widen them. None if there are no intervals."""
    if settings.confidence is None:
        return None
    stored = frames["replicates"]
    replicates = stored["replicates"][
        (stored["metric"].to_numpy() == metric) & (stored["dataset"].to_numpy() == dataset)
    ]
    filled = max((int(pd.notna(list(values)).sum()) for values in replicates.head(3)), default=0)
    return IntervalMethod(settings.confidence, settings.built_in(metric), filled or BUCKETS)


def worst_slices_among(
    rows: pd.DataFrame, direction: str, level: IntervalMethod | None, top: int | None
) -> pd.DataFrame:
    """The WORST_SLICES table, from the rows of the metrics table for one metric and dataset."""
    overall = overall_rows(rows)[["model", "class", "value"]].rename(columns={"value": "overall"})
    slices = rows[~is_overall(rows)].merge(overall, on=["model", "class"], how="left")
    slice_merit, overall_merit = (
        goodness(slices[name].to_numpy(), direction) for name in ("value", "overall")
    )
    _, at_best = goodness_bounds(slices["lower"].to_numpy(), slices["upper"].to_numpy(), direction)
    gap, sure_gap, notes = (
        overall_merit - slice_merit,
        overall_merit - at_best,
        slices["note"].to_numpy(dtype=object, copy=True),
    )
    is_untested = np.isnan(sure_gap)
    add_note(notes, is_untested, UNTESTED)
    confirmed = _confirmed(slices, sure_gap > 0, direction, level)
    slices = slices.assign(gap=gap, sure_gap=sure_gap, note=notes, confirmed=confirmed)
    size = np.where(is_untested, gap, sure_gap)
    order = np.lexsort((-size, is_untested, ~confirmed))
    worst = slices.iloc[order[size[order] > 0]]
    return WORST_SLICES.from_columns(worst.groupby("model", sort=False).head(top or len(worst)))


def _confirmed(
    slices: pd.DataFrame, stands_out: Array, direction: str, level: IntervalMethod | None
) -> Array:
    confirmed = np.zeros(len(slices), dtype=bool)
    # An interval from few clusters is too rough to widen, so it confirms nothing.
    candidates = np.flatnonzero(stands_out & ~slices["few_clusters"].to_numpy())
    if level is not None and len(candidates):
        tested = slices["lower"].notna().groupby(slices["model"]).transform("sum").to_numpy()[candidates]
        value, lower, upper, rows, overall = (
            slices[name].to_numpy(dtype=float)[candidates]
            for name in ("value", "lower", "upper", "rows", "overall")
        )
        lower, upper = widened(value, [lower, upper], rows, tested, level)
        confirmed[candidates] = goodness_bounds(lower, upper, direction)[1] < goodness(overall, direction)
    return confirmed
