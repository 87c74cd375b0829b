"""The settings and the tables of an evaluation. Both are part of the stored format."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from spark_eval.base.classes import with_name
from spark_eval.base.stages import TRAIN, stage_of
from spark_eval.base.values import as_number
from spark_eval.base.wording import join_and
from spark_eval.metrics.registry import MetricDefinition, find_metric
from spark_eval.spark.table_schema import TableSchema
from spark_eval.statistics.curves import GAINS_COLUMNS
from spark_eval.statistics.manifest import CostTable

_WHERE = {"dataset": "text", "slice": "text", "slice_columns": "texts", "slice_values": "texts"}
_WHAT = {"metric": "text", "class": "text", "value": "number"}
_BOUNDS = {"lower": "number", "upper": "number"}

METRICS = TableSchema(
    {"model": "text", **_WHERE, **_WHAT, **_BOUNDS, "rows": "count", "support": "count", "note": "text"}
)
# Cells that no row falls in are left out.
CONFUSION = TableSchema(
    {"model": "text", **_WHERE, "actual": "text", "predicted": "text", "count": "count", "weight": "number"}
)
# Row for row the same as METRICS. Here lower and upper bound the difference.
COMPARISON = TableSchema(
    {"model": "text", "baseline": "text", **_WHERE, **_WHAT, "rank": "count", "difference": "number"}
    | {**_BOUNDS, "p_value": "number", "note": "text"}
)

# Row for row the same as METRICS. The notes say these things in words, and decisions go by the flags.
FLAGS = TableSchema(
    {"model": "text", "dataset": "text"}
    | {"heavy_tails": "flag", "few_clusters": "flag", "few_disagreements": "flag"}
)
CURVES = TableSchema(
    {"model": "text", **_WHERE, "curve": "text", "class": "text"}
    | {"threshold": "number", "x": "number", "y": "number"}
)
# The jackknife replicates of the overall slice: each metric with one bucket of rows left out (NaN for an
# empty bucket). The per-bucket tallies show on how many rows two models disagree. With these, any two models
# can be compared without reading the rows again.
REPLICATES = TableSchema(
    {"model": "text", "dataset": "text", **_WHAT}
    | {"replicates": "numbers", "tallies": "numbers", "tallies_count_rows": "flag"}
)

# The source of `Evaluation.gains`. rows and positives are cumulative, from the top score down to `share`.
GAINS = TableSchema({"model": "text", **_WHERE, **dict.fromkeys(GAINS_COLUMNS, "number")})

EVALUATION_SCHEMAS = {
    "metrics": METRICS,
    "confusion": CONFUSION,
    "comparison": COMPARISON,
    "curves": CURVES,
    "replicates": REPLICATES,
    "gains": GAINS,
    "flags": FLAGS,
}


DEPENDS_ON_SIZE = "depends on the number of rows, so groups differ by their size alone"


@dataclass(frozen=True)
class EvaluationSettings:
    """How an evaluation was made. It is stored as JSON, so a new field needs a default for older runs."""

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
    # for these metrics, min_support counts positives
    rests_on_positives: list[str] = field(default_factory=list)
    weights: dict[str, str] = field(default_factory=dict)  # metric: the weight column
    costs: CostTable = field(default_factory=dict)
    days: dict[str, float | None] = field(default_factory=dict)
    dataset_column: str | None = None
    key: list[str] = field(default_factory=list)
    cluster: list[str] = field(default_factory=list)
    confidence: float | None = None
    correction: str | None = None
    seed: int = 0
    # by index, if the classes are Spark ML's indices
    class_names: dict[str, str] = field(default_factory=dict)
    weight: str | None = None  # the weight of all rows, as opposed to one metric's
    own_metrics: dict[str, str | None] = field(default_factory=dict)  # custom metrics, each with its `like`
    derived_slices: dict[str, str] = field(default_factory=dict)  # what each `Slice` stands for
    time: str | None = None
    periods: dict[str, list[str]] = field(default_factory=dict)  # each dataset's first and last time
    tuned_on: str | None = None  # the dataset that the thresholds were chosen on
    # For a tuned baseline: the best objective that it reaches if its constraints need only hold by value.
    baseline_without_margin: dict[str, float] = field(default_factory=dict)
    input: str | None = None  # where a job read the rows
    version: str | None = None  # of this package
    task_settings: dict[str, str] = field(default_factory=dict)  # such as a forecast's step and season
    training_datasets: list[str] = field(default_factory=list)  # those that hold a split's training part
    shared_keys: list[list[str]] = field(default_factory=list)  # pairs of datasets that have keys in common

    def built_in(self, metric: str) -> MetricDefinition | None:
        """The definition of a computed metric, or of the one that it is `like`.

        None for a custom function.
        """
        name = self.own_metrics.get(metric, metric)
        return None if name is None else find_metric(name)

    def is_training(self, dataset: str) -> bool:
        return stage_of(dataset) == TRAIN or dataset in self.training_datasets

    def sharing_keys_with(self, dataset: str) -> list[str]:
        return [other for pair in self.shared_keys if dataset in pair for other in pair if other != dataset]

    def depends_on_size(self, metric: str) -> bool:
        definition = self.built_in(metric)
        return definition is not None and definition.depends_on_size

    def basis(self, metrics: Iterable[str]) -> str:
        """What a reader needs to interpret these metrics, in words: the positive class and the weights."""
        parts = [] if self.positive is None else [f"positive class: {self.shown(self.positive)}"]
        return ", ".join([*parts, *self.weighting(metrics)])

    def weighting(self, metrics: Iterable[str]) -> list[str]:
        by_weight = {} if self.weight is None else {self.weight: ["rows"]}
        for metric in dict.fromkeys(metrics):
            if self.weights.get(metric, self.weight) != self.weight:
                by_weight.setdefault(self.weights[metric], []).append(metric)
        return [f"{join_and(metrics)} weighted by {name}" for name, metrics in by_weight.items()]

    def class_named(self, value: Any) -> Any:
        """A class as the tables hold it, given its name in Spark ML's metadata.

        A number is taken as an index.
        """
        indices = [index for index, name in self.class_names.items() if name == value]
        return indices[0] if indices and as_number(value) is None else value

    def shown(self, class_: str) -> str:
        return with_name(class_, self.class_names)
