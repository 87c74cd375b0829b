"""What an evaluation was asked to measure, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field

from spark_eval.base.classes import Class, ClassSpace
from spark_eval.statistics.measures import Weight, cost_weight

BUCKETS = 64
"""The rows are hashed into this many buckets. The jackknife leaves out one bucket at a time."""

USUAL_CONFIDENCE = 0.95
"""The level of intervals where a decision needs them, and none is given."""

CostTable = dict[str, dict[str, float | str]]
"""By actual and then predicted class: a number, or the name of a column."""


def cost_cells(costs: CostTable) -> list[tuple[str, str, float | str]]:
    """The actual class, the predicted one and the cost."""
    return [(actual, *cell) for actual, row in costs.items() for cell in row.items()]


@dataclass(frozen=True)
class SliceColumn:
    """One column to slice by."""

    name: str  # as the user's table has it
    is_number: bool  # which decides the order of its values
    spelling: str = "text"  # how its values are cast to text, which identifies them across periods
    collation: str | None = None
    bins: tuple[str, ...] = ()  # for a binned column, the bins' names; its rows hold an index into these
    meaning: str | None = None  # for a `Slice`, what it stands for, in words


Slicing = tuple[SliceColumn, ...]


@dataclass(frozen=True)
class ClassRules:
    """How the labels were read, for a task that has classes."""

    space: ClassSpace = field(default_factory=lambda: ClassSpace(is_text=False))
    positive: Class | None = None
    positive_was_named: bool = False


@dataclass(frozen=True)
class Manifest:
    """A `Spec` with its names resolved against a table: plain data, with no Column, DataFrame or function."""

    task: str
    label: str
    metrics: dict[str, Weight | None]  # in the order of the tables, each with its weight
    slicings: tuple[Slicing, ...] = ((),)  # the first is the overall one, with no columns
    weight: Weight | None = None  # the weight of all rows, which the confusion table and the curves use
    classes: ClassRules = field(default_factory=ClassRules)
    baseline: str | None = None
    dataset_column: str | None = None
    dataset_spelling: str | None = None
    dataset_collation: str | None = None
    model_column: str | None = None
    key: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    confidence: float | None = None
    correction: str | None = None
    seed: int = 0
    days: float | dict[str, float] | None = None
    time: str | None = None
    time_is_date: bool = False
    costs: CostTable = field(default_factory=dict)
    curves: bool | str = False
    dropped_roles: tuple[str, ...] = ()
    unmatched: str = "error"
    negative_class_of_per_row: Class | None = None  # the negative class that a `per_row` function was given
    # factors for weights that are too extreme to square
    scales_of_squares: dict[Weight, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # on anything surprising in how columns were read
    remarks: tuple[str, ...] = ()  # the same, where that is no cause for a warning
    # the notes that put a model's output in doubt
    doubted_outputs: dict[str, str | None] = field(default_factory=dict)
    is_by_period: bool = False  # then labels may be null, and the sort keeps a summary of the scores
    cluster_is_text: tuple[bool, ...] = ()  # this matters, since "7" and 7 hash to different buckets
    training_datasets: tuple[str, ...] = ()  # those that hold the training part of a split
    shared_keys: tuple[tuple[str, ...], ...] = ()  # pairs of datasets that have keys in common
    task_settings: dict[str, str] = field(default_factory=dict)  # as in `Units.settings`

    @property
    def buckets(self) -> int:
        return 1 if self.confidence is None else BUCKETS

    @property
    def is_long(self) -> bool:
        """Whether the input has a row for each model, as opposed to a column for each."""
        return self.model_column is not None

    @property
    def pairs_rows(self) -> bool:
        """Whether the models are known to have been scored on the same rows."""
        return not self.is_long or bool(self.key)

    @property
    def cost_columns(self) -> list[tuple[str, str, str]]:
        """The actual class, the predicted one and the column, of each cost that is a column."""
        cells = cost_cells(self.costs)
        return [(actual, predicted, cost) for actual, predicted, cost in cells if isinstance(cost, str)]

    def cost_weights(self, weight: Weight | None) -> list[Weight]:
        """One for each of `cost_columns`, for a metric that has this weight."""
        return [cost_weight(column, actual, weight) for actual, _, column in self.cost_columns]

    @property
    def slice_columns(self) -> list[SliceColumn]:
        return list(dict.fromkeys(column for slicing in self.slicings for column in slicing))

    @property
    def slicings_with_curves(self) -> range:
        if self.curves == "slices":
            return range(len(self.slicings))
        return range(1 if self.curves else 0)

    @property
    def slicing_names(self) -> list[tuple[str, ...]]:
        return [tuple(column.name for column in slicing) for slicing in self.slicings]
