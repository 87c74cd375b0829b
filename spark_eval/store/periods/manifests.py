"""The descriptions in `Statistics`, as data that JSON can hold, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spark_eval.core.classes import ClassSpace
from spark_eval.statistics.manifest import ClassRules, Manifest, SliceColumn
from spark_eval.statistics.measures import Measure, Term, Weight
from spark_eval.store.record import known_fields

Plain = dict[str, Any]


def as_plain(value: Any) -> Any:
    """Not `asdict`, which finds no fields in a class that Spark 3.5's cloudpickle has unpickled here."""
    if hasattr(value, "__dataclass_fields__"):
        return {name: as_plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, Mapping):
        return {key: as_plain(one) for key, one in value.items()}
    return list(map(as_plain, value)) if isinstance(value, list | tuple) else value


def manifest_as_plain(manifest: Manifest) -> Plain:
    scales = [[as_plain(weight), scale] for weight, scale in manifest.scales_of_squares.items()]
    return as_plain(replace(manifest, scales_of_squares={})) | {"scales_of_squares": scales}


def manifest_from(plain: Plain) -> Manifest:
    rules = plain["classes"]
    return rebuilt(
        Manifest,
        plain,
        metrics={name: _weight(weight) for name, weight in plain["metrics"].items()},
        slicings=tuple(tuple(rebuilt(SliceColumn, one) for one in own) for own in plain["slicings"]),
        weight=_weight(plain["weight"]),
        classes=rebuilt(ClassRules, rules, space=rebuilt(ClassSpace, rules["space"])),
        scales_of_squares={_weight(weight): scale for weight, scale in plain["scales_of_squares"]},
    )


def measure_from(plain: Plain) -> Measure:
    return rebuilt(Measure, plain, term=rebuilt(Term, plain["term"]), weight=_weight(plain["weight"]))


def rebuilt(kind: Any, plain: Plain, **inner: Any) -> Any:
    """A dataclass whose sequences are tuples. `inner` has the fields that are no plain data."""
    own = known_fields(kind, plain)
    return kind(**{name: tuple(one) if isinstance(one, list) else one for name, one in own.items()} | inner)


def _weight(plain: Plain | None) -> Any:
    return plain and rebuilt(Weight, plain, times=_weight(plain["times"]))
