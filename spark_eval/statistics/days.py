"""How many days of full traffic each dataset stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spark_eval.base.arguments import find_name
from spark_eval.base.calendars import MICROS_PER_DAY
from spark_eval.statistics.measures import FIRST_TIME, LAST_TIME
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics


@dataclass(frozen=True)
class Days:
    count: float  # NaN if unknown
    why_unknown: str | None = None


def days_of(statistics: Statistics) -> list[Days]:
    """For each dataset: the days that were given, or else those that its times span."""
    given, datasets = statistics.manifest.days, statistics.datasets
    if isinstance(given, Mapping):
        by_dataset = {find_name("dataset", name, datasets, "days"): days for name, days in given.items()}
    else:
        by_dataset = {} if given is None else dict.fromkeys(datasets, given)
    spans = None if statistics.manifest.time is None else _spans(statistics)
    return [
        Days(by_dataset[name]) if name in by_dataset else _from_span(position, datasets, spans)
        for position, name in enumerate(datasets)
    ]


def periods_of(statistics: Statistics) -> dict[str, list[str]]:
    """Each dataset's first and last date, or time in UTC. Empty if no `time` column was given."""
    if statistics.manifest.time is None:
        return {}
    is_date = statistics.manifest.time_is_date
    times = (_spans(statistics) - [0, is_date * MICROS_PER_DAY]).astype(np.int64).astype("datetime64[us]")
    texts = np.datetime_as_string(times, "D" if is_date else "s", "naive" if is_date else "UTC")
    return dict(zip(statistics.datasets, texts.tolist(), strict=True))


def _spans(statistics: Statistics) -> np.ndarray:
    """Each dataset's first and last time, in microseconds. A date lasts until its end."""
    rollups = [Rollup.of(statistics, model).of_groups(statistics.overall) for model in statistics.models]
    first = np.min([rollup.total(FIRST_TIME).min(axis=1) for rollup in rollups], axis=0)
    last = np.max([rollup.total(LAST_TIME).max(axis=1) for rollup in rollups], axis=0)
    if statistics.manifest.time_is_date:
        last = last + MICROS_PER_DAY
    return np.column_stack([first, last])


def _from_span(position: int, datasets: Sequence[str], spans: np.ndarray | None) -> Days:
    if spans is None:
        return Days(np.nan, "days does not name this dataset")
    first, last = spans[position]
    if first == last:
        return Days(np.nan, "the times span no time at all; give days")
    overlaps = (spans[:, 0] < last) & (first < spans[:, 1])
    overlaps[position] = False
    if overlaps.any():
        other = datasets[int(np.argmax(overlaps))]
        return Days(
            np.nan, f"it overlaps {other} in time, so it holds only a share of the traffic; give days"
        )
    return Days((last - first) / MICROS_PER_DAY)
