"""What an evaluation remembers about how it was made."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from spark_eval.core.classes import with_name
from spark_eval.core.stages import TRAIN, stage_of
from spark_eval.core.values import as_number
from spark_eval.core.wording import series
from spark_eval.metrics.registry import Definition, find_metric
from spark_eval.statistics.manifest import CostTable

GOES_BY_SIZE = "depends on the number of rows, so groups differ by their size alone"


@dataclass(frozen=True)
class Settings:
    """Plain data, stored as JSON with a run. A new field needs a default, so that older runs open."""

    task: str
    label: str
    models: list[str]  # in the order named, which breaks ties
    datasets: list[str]
    directions: dict[str, str]  # every computed metric, in order: "higher", "lower", "zero" or "neither"
    slices: list[list[str]] = field(default_factory=list)
    baseline: str | None = None
    classes: list[str] = field(default_factory=list)
    positive: str | None = None
    thresholds: dict[str, float | None] = field(default_factory=dict)  # may hold infinity
    rests_on_positives: list[str] = field(default_factory=list)  # metrics whose min_support counts those
    weights: dict[str, str] = field(default_factory=dict)  # metric: the weight column
    costs: CostTable = field(default_factory=dict)
    days: dict[str, float | None] = field(default_factory=dict)
    dataset_column: str | None = None
    key: list[str] = field(default_factory=list)
    cluster: list[str] = field(default_factory=list)
    confidence: float | None = None
    correction: str | None = None
    seed: int = 0
    class_names: dict[str, str] = field(default_factory=dict)  # where classes are Spark ML's indices
    weight: str | None = None  # of the rows themselves, and not of one metric
    own_metrics: dict[str, str | None] = field(default_factory=dict)  # the user's, with the one it is like
    derived_slices: dict[str, str] = field(default_factory=dict)  # what each `Slice` stands for
    time: str | None = None
    periods: dict[str, list[str]] = field(default_factory=dict)  # each dataset's first and last time
    tuned_on: str | None = None  # the dataset that the thresholds were chosen on
    # By objective, the best that a tuned baseline reaches there if the constraints need no margin for noise.
    baseline_without_margin: dict[str, float] = field(default_factory=dict)
    input: str | None = None  # where a job read the rows
    version: str | None = None  # of this package
    task_settings: dict[str, str] = field(default_factory=dict)  # such as a forecast's step and season
    training_datasets: list[str] = field(default_factory=list)  # those that hold a split's training part
    shared_keys: list[list[str]] = field(default_factory=list)  # pairs of datasets that have keys in common

    def built_in(self, metric: str) -> Definition | None:
        """The built-in metric that a computed one is, or is like. None for a user's own function."""
        name = self.own_metrics.get(metric, metric)
        return None if name is None else find_metric(name)

    def is_training(self, dataset: str) -> bool:
        return stage_of(dataset) == TRAIN or dataset in self.training_datasets

    def sharing_keys_with(self, dataset: str) -> list[str]:
        return [other for pair in self.shared_keys if dataset in pair for other in pair if other != dataset]

    def goes_by_size(self, metric: str) -> bool:
        definition = self.built_in(metric)
        return definition is not None and definition.goes_by_size

    def basis(self, metrics: Iterable[str]) -> str:
        """What values of these metrics cannot be read without: the positive class, and their weights."""
        parts = [] if self.positive is None else [f"positive class: {self.shown(self.positive)}"]
        return ", ".join([*parts, *self.weighting(metrics)])

    def weighting(self, metrics: Iterable[str]) -> list[str]:
        by_weight = {} if self.weight is None else {self.weight: ["rows"]}
        for metric in dict.fromkeys(metrics):
            if self.weights.get(metric, self.weight) != self.weight:
                by_weight.setdefault(self.weights[metric], []).append(metric)
        return [f"{series(own)} weighted by {name}" for name, own in by_weight.items()]

    def class_named(self, value: Any) -> Any:
        """A class as the tables hold it, from its name in Spark ML's metadata. A number is an index."""
        indices = [index for index, name in self.class_names.items() if name == value]
        return indices[0] if indices and as_number(value) is None else value

    def shown(self, class_: str) -> str:
        return with_name(class_, self.class_names)
