"""What Spark ML writes into a column's metadata about its classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyspark.sql import types as T


def names_in_metadata(field: T.StructField) -> list[str] | None:
    """What a column's indices, or a vector's entries, stand for."""
    attribute = _attribute(field)
    if "vals" in attribute:
        return list(attribute["vals"])
    entries = [entry for kind in attribute.get("attrs", {}).values() for entry in kind]
    if entries and all("name" in entry for entry in entries):
        return [entry["name"] for entry in sorted(entries, key=lambda entry: entry["idx"])]
    return None


def indices_differ(names: Sequence[str], others: Sequence[str]) -> bool:
    """Whether two columns have classes in common, but not at the same indices."""
    differs = any(ours != theirs for ours, theirs in zip(names, others, strict=False))
    return differs and not set(names).isdisjoint(others)


def count_of_indices(field: T.StructField) -> int | None:
    """How many indices a nominal column can hold; 0 if it does not say. None for any other column."""
    attribute = _attribute(field)
    if attribute.get("type") != "nominal":
        return None
    return int(attribute.get("num_vals", len(attribute.get("vals", ()))))


def lacks_last_class(field: T.StructField) -> bool:
    """Of two classes, Spark's OneHotEncoder keeps one entry by default, whose 1 then means the index 0."""
    entries = _attribute(field).get("attrs", {})
    return list(entries) == ["binary"] and len(entries["binary"]) == 1


def _attribute(field: T.StructField) -> dict[str, Any]:
    return dict((field.metadata or {}).get("ml_attr", {}))
