"""What a set of statistics was asked to measure. Only those with equal manifests merge."""

from __future__ import annotations

from dataclasses import dataclass, field

from spark_eval.base.classes import Class, ClassSpace
from spark_eval.statistics.measures import Weight, cost_weight

BUCKETS = 64
"""How many parts the rows are hashed into, for intervals."""

USUAL_CONFIDENCE = 0.95
"""The level of intervals where a decision needs them, and none is given."""

CostTable = dict[str, dict[str, float | str]]
"""By actual and then predicted class: a number, or the name of a column."""


def cost_cells(costs: CostTable) -> list[tuple[str, str, float | str]]:
    """The actual class, the predicted one and the cost."""
    return [(actual, *cell) for actual, row in costs.items() for cell in row.items()]


@dataclass(frozen=True)
class SliceColumn:
    name: str  # as the user's table has it
    is_number: bool  # which decides the order of its values
    spelling: str = "text"  # its values are known by their text, so parts must write them alike
    collation: str | None = None
    bins: tuple[str, ...] = ()  # their names, in order, if its rows hold a position among them
    meaning: str | None = None  # in words, if it is not a column as it stands


Slicing = tuple[SliceColumn, ...]


@dataclass(frozen=True)
class ClassRules:
    """How the labels were read, for a task that has classes."""

    space: ClassSpace = field(default_factory=lambda: ClassSpace(is_text=False))
    positive: Class | None = None
    positive_was_named: bool = False


@dataclass(frozen=True)
class Manifest:
    """A `Spec` after its names were found in a table: plain data, with no column, table or function."""

    task: str
    label: str
    metrics: dict[str, Weight | None]  # in the order of the tables, each with its weight
    slicings: tuple[Slicing, ...] = ((),)  # the first is the overall one, with no columns
    weight: Weight | None = None  # of the confusion table and the curves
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
    negative_class_of_per_row: Class | None = None  # what a user's function was told that it is
    scales_of_squares: dict[Weight, float] = field(default_factory=dict)  # of weights too extreme to square
    notes: tuple[str, ...] = ()  # on how columns were read, where that may surprise
    doubted_outputs: dict[str, str | None] = field(default_factory=dict)  # some of those, with their model
    is_by_period: bool = False  # then rows may lack a label, and sorted scores leave a summary
    cluster_is_text: tuple[bool, ...] = ()  # for "7" has another bucket than 7
    training_datasets: tuple[str, ...] = ()  # those that hold the training part of a split
    shared_keys: tuple[tuple[str, ...], ...] = ()  # pairs of datasets that have keys in common
    task_settings: dict[str, str] = field(default_factory=dict)  # as in `Units.settings`

    @property
    def buckets(self) -> int:
        return 1 if self.confidence is None else BUCKETS

    @property
    def is_long(self) -> bool:
        """Whether each model has rows of its own, and not columns."""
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
