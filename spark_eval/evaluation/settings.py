"""What an evaluation remembers about how it was made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from spark_eval.core.classes import with_name
from spark_eval.core.values import as_number


@dataclass(frozen=True)
class Settings:
    """Plain data, stored as JSON with a run. A new field needs a default, so that older runs open."""

    task: str
    label: str
    models: list[str]  # in the order named, which breaks ties
    datasets: list[str]
    directions: dict[str, str]  # every computed metric, in order: "higher", "lower" or "zero" is best
    slices: list[list[str]] = field(default_factory=list)
    baseline: str | None = None
    classes: list[str] = field(default_factory=list)
    positive: str | None = None
    thresholds: dict[str, float | None] = field(default_factory=dict)  # may hold infinity
    rests_on_positives: list[str] = field(default_factory=list)  # metrics whose min_support counts those
    weights: dict[str, str] = field(default_factory=dict)  # metric: the weight column
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    days: dict[str, float | None] = field(default_factory=dict)
    dataset_column: str | None = None
    key: list[str] = field(default_factory=list)
    cluster: list[str] = field(default_factory=list)
    confidence: float | None = None
    correction: str | None = None
    seed: int = 0
    class_names: dict[str, str] = field(default_factory=dict)  # where classes are Spark ML's indices

    def class_named(self, value: Any) -> Any:
        """A class as the tables hold it, from its name in Spark ML's metadata. A number is an index."""
        indices = [index for index, name in self.class_names.items() if name == value]
        return indices[0] if indices and as_number(value) is None else value

    def shown(self, class_: str) -> str:
        return with_name(class_, self.class_names)
