"""How many days of full traffic each dataset stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spark_eval.core.errors import SparkEvalError, unknown
from spark_eval.core.values import matching_texts
from spark_eval.evaluation.request import Spec

_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True)
class Days:
    count: float  # NaN if unknown
    why_unknown: str | None = None


def days_of(request: Spec, datasets: Sequence[str], spans: np.ndarray | None) -> list[Days]:
    """`spans` holds each dataset's first and last time, in microseconds."""
    given = dict.fromkeys(datasets, request.days)
    if isinstance(request.days, Mapping):
        given = dict.fromkeys(datasets)
        for name, days in request.days.items():
            match = matching_texts(name, datasets)
            if len(match) != 1:
                raise SparkEvalError(f"days names an unknown dataset. {unknown('dataset', name, datasets)}")
            given[str(match[0])] = days
    return [
        Days(float(days)) if days is not None else _from_span(place, datasets, spans)  # type: ignore[arg-type]
        for place, days in enumerate(given.values())
    ]


def _from_span(place: int, datasets: Sequence[str], spans: np.ndarray | None) -> Days:
    if spans is None:
        return Days(np.nan, "days does not name this dataset")
    first, last = spans[place]
    if first == last:
        return Days(np.nan, "the times span no time at all; give days")
    overlaps = (spans[:, 0] < last) & (first < spans[:, 1])
    overlaps[place] = False
    if overlaps.any():
        other = datasets[int(np.argmax(overlaps))]
        return Days(
            np.nan, f"it overlaps {other} in time, so it holds only a share of the traffic; give days"
        )
    return Days((last - first) / _MICROSECONDS_PER_DAY)
