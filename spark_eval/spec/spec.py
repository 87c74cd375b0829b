"""`Spec`: the keywords of an evaluation, declared once for Python, the config and the flags."""

# ruff: noqa: RUF009 (`_keyword` gives a dataclass field)
from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, ClassVar, Literal, NewType

import numpy as np

from spark_eval.base.arguments import require_texts
from spark_eval.base.errors import SparkEvalError, require_choice
from spark_eval.base.limits import MAX_SLICINGS
from spark_eval.base.values import as_number, as_text, is_finite_number
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.metrics.custom import Metric
from spark_eval.spark.columns import Names, name_list, quoted
from spark_eval.spec.slices import Slice, slice_list
from spark_eval.statistics.manifest import CostTable

ModelColumns = str | Sequence[str] | Mapping[str, str]
ScoreColumns = str | Sequence[str] | Mapping[str, str | Sequence[str] | Mapping[Any, str]]
Label = str | Sequence[str]
Logits = bool | Mapping[str, bool]
Flags = bool | Mapping[str, bool] | None
Metrics = str | Metric | Sequence[str | Metric] | None
Slices = str | Slice | Sequence[str | Slice | Sequence[str | Slice]] | None
Thresholds = float | Mapping[Any, float | Mapping[Any, float] | None] | None
ClassLists = Sequence[Any] | Mapping[str, Sequence[Any]] | None
Costs = Mapping[Any, Mapping[Any, float | str]] | None
Invalid = Literal["error", "drop"] | Mapping[str, str]
Quantiles = Mapping[Any, str | Mapping[Any, str]] | None
Curves = bool | Literal["slices"]
DEFAULT_METRICS = "default"
ROLES = ("label", "prediction", "score", "weight")

# What a config holds, beside Python's own types. The command line knows how to read each.
Name = NewType("Name", str)  # text that is not empty
NameList = NewType("NameList", list)  # one name, or a list of them
MetricList = NewType("MetricList", list)  # the same, or {name, like, weight} in place of a name
SliceLists = NewType("SliceLists", list)  # lists of names, or of the keywords of a `Slice`
Amount = NewType("Amount", float)  # a number, or a percentage
AmountOrName = NewType("AmountOrName", float)
Level = NewType("Level", float)  # an amount between 0 and 1
_MODEL_COLUMNS = Name | list[Name] | dict[str, Name]
_OF_ONE_TASK = {"task_specific": True, "for_cross_validation": False}


@dataclass(frozen=True)
class Keyword:
    """How a keyword appears in a config and as a flag."""

    written_as: Any  # its type in a config
    meaning: str  # its flag's help
    task_specific: bool = False  # a task takes it only if it lists it in its `keywords`
    for_cross_validation: bool = True


def _keyword(written_as: Any, meaning: str, default: Any = None, **traits: bool) -> Any:
    return field(default=default, metadata={"keyword": Keyword(written_as, meaning, **traits)})


@dataclass(frozen=True)
class Spec:
    """The keywords of one evaluation, as the docstring of `evaluate` describes them.

    The checks that need no table are made here.
    """

    is_by_period: ClassVar[bool] = False  # then its datasets are periods, in which models may come and go
    is_always_tested: ClassVar[bool] = False  # then it needs independent units, even with no confidence
    may_hold_training_rows: ClassVar[bool] = True  # then a split's parts and shared keys are looked for
    has_checked_keys: ClassVar[bool] = False  # whether the caller has refused null and repeated keys
    reads_other_columns: ClassVar[bool] = False  # then even the columns that no keyword names matter
    task: str
    label: Any = _keyword(
        Name | list[Name], "the truth column (default: label); for multilabel, or a column per class", "label"
    )
    positive: Any = _keyword(str, "the positive class (default: 1 or true)", task_specific=True)
    threshold: Thresholds = _keyword(
        Amount | dict[str, Amount | dict[str, Amount] | None],
        "scores from here up are positive (default: 0.5)",
        task_specific=True,
    )
    metrics: Metrics = _keyword(
        MetricList, "the metrics to compute; 'default' stands for the task's usual ones"
    )
    slices: Slices = _keyword(
        SliceLists, "columns to slice by; '[a, b]' crosses two; '{column: age, bins: 5}' cuts one"
    )
    weight: Any = _keyword(Name | dict[str, Name], "a column of row weights, or METRIC=COLUMN")
    costs: Costs = _keyword(
        dict[str, dict[str, AmountOrName]],
        "'{actual: {predicted: cost or column}}', for expected_cost",
        task_specific=True,
    )
    baseline: str | None = _keyword(Name, "the model that the others are compared with")
    key: Names = _keyword(NameList, "the columns that identify a row")
    confidence: float | None = _keyword(
        Level, "the level of the intervals (default: 0.95 in a job that decides); false for none"
    )
    cluster: Names = _keyword(NameList, "the unit that rows are correlated in, such as the user")
    correction: str | None = _keyword(Literal["holm"], "holm, to correct p-values for many comparisons")
    curves: Curves = _keyword(Curves, "compute curves: true, or slices for each slice too", False)
    invalid: Invalid = _keyword(
        Name | dict[str, Name], "error (default) or drop, for null and NaN; or ROLE=drop", "error"
    )
    days: float | Mapping[Any, float] | None = _keyword(
        Amount | dict[str, Amount], "the days of traffic that a dataset stands for", task_specific=True
    )
    seed: int = _keyword(int, "seeds everything random (default: 0)", 0)
    predictions: ModelColumns | None = _keyword(
        _MODEL_COLUMNS, "columns of predictions, or MODEL=COLUMN", for_cross_validation=False
    )
    scores: ScoreColumns | None = _keyword(
        Name | list[Name] | dict[str, _MODEL_COLUMNS],
        "columns of scores, MODEL=COLUMN, or 'MODEL={class: column, ...}'",
        task_specific=True,
        for_cross_validation=False,
    )
    logits: Logits = _keyword(
        bool | dict[str, bool],
        "the scores are logits; or MODEL=true",
        False,
        task_specific=True,
        for_cross_validation=False,
    )
    lower_is_better: Flags = _keyword(
        bool | dict[str, bool], "the scores are ranks or distances; or MODEL=true", **_OF_ONE_TASK
    )
    model_column: str | None = _keyword(
        Name, "for long input, the column that names each row's model", for_cross_validation=False
    )
    dataset_column: str | None = _keyword(
        Name, "the column that names train, dev, test or live", for_cross_validation=False
    )
    classes: ClassLists = _keyword(
        list[str] | dict[str, list[str]],
        "the class of each entry of a score vector",
        task_specific=True,
        for_cross_validation=False,
    )
    unmatched: str = _keyword(
        Literal["error", "intersect"],
        "for rows with no partner: error or intersect",
        "error",
        for_cross_validation=False,
    )
    time: str | None = _keyword(Name, "an event time, whose span gives the period and the days")
    query: Names = _keyword(NameList, "for ranking, the columns that say whose list it is", **_OF_ONE_TASK)
    item: str | None = _keyword(Name, "for ranking, the column of what is ranked", **_OF_ONE_TASK)
    padding: Any = _keyword(str | list[str], "the id that fills short lists; '[]' for none", **_OF_ONE_TASK)
    multi_hot: Flags = _keyword(
        bool | dict[str, bool], "multilabel arrays have an entry per class; or COLUMN=true", **_OF_ONE_TASK
    )
    series: Names = _keyword(NameList, "for forecasts, the columns that name a series", **_OF_ONE_TASK)
    cutoff: str | None = _keyword(Name, "for forecasts, the last time that the model saw", **_OF_ONE_TASK)
    season: int | None = _keyword(
        int, "the steps in a season, for mase and rmsse (default: 1)", **_OF_ONE_TASK
    )
    step: Any = _keyword(
        AmountOrName, "between two times of a series: '1 week', '1 business day' or observed", **_OF_ONE_TASK
    )
    quantiles: Quantiles = _keyword(
        dict[str, Name | dict[str, Name]], "'MODEL={0.1: column, 0.9: column}'", **_OF_ONE_TASK
    )
    # Tables, which a job reads from sections of their own.
    truth: Any = None
    history: Any = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Spec:
        """Build a spec from a public function's `locals()`, and ignore the arguments that are no field."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    def __post_init__(self) -> None:
        require_choice("unmatched", self.unmatched, ("error", "intersect"))
        if not (isinstance(self.curves, str | int | np.bool_) and self.curves in (True, False, "slices")):
            raise SparkEvalError(f"curves must be True, False or 'slices', not {self.curves!r}.")
        require_texts(item=self.item, time=self.time, cutoff=self.cutoff)
        self._check_meanings()
        self._check_intervals()
        dropped_roles(self.invalid)  # which refuses an unknown role
        self._check_days()

    def _check_meanings(self) -> None:
        """Check the keywords that say how to read the columns."""
        if not self.label_columns:
            raise SparkEvalError(f"label must be a column name, not {self.label!r}.")
        for keyword, each, advice in (
            ("logits", "model", " Their column goes in scores=."),
            ("lower_is_better", "model", ""),
            ("multi_hot", "column", ""),
        ):
            given = getattr(self, keyword)
            values = given.values() if isinstance(given, Mapping) else [given]
            if not all(isinstance(value, bool | np.bool_ | None) for value in values):
                raise SparkEvalError(
                    f"{keyword} must be True, False or {{{each}: True}}, not {given!r}.{advice}"
                )
        if not all(isinstance(value, str) or is_finite_number(value) for value in self.padding_ids):
            raise SparkEvalError(
                f"padding must be an id, such as -1, or a list of ids, not {self.padding!r}."
            )

    def _check_intervals(self) -> None:
        if self.confidence is not None and not (
            is_finite_number(self.confidence) and 0 < self.confidence < 1
        ):
            raise SparkEvalError(
                f"confidence must be between 0 and 1, such as 0.95, not {self.confidence!r}."
            )
        if isinstance(self.seed, bool) or not isinstance(self.seed, Integral) or abs(int(self.seed)) >= 2**63:
            raise SparkEvalError(f"seed must be a whole number of at most 64 bits, not {self.seed!r}.")
        if self.correction is not None:
            require_choice("correction", self.correction, ("holm",))
            if self.confidence is None or self.baseline is None:
                raise SparkEvalError(
                    "correction adjusts p-values, which need both confidence= and baseline=."
                )

    def _check_days(self) -> None:
        if self.days is None:
            return
        values: Iterable[Any] = self.days.values() if isinstance(self.days, Mapping) else [self.days]
        for value in values:
            if not (is_finite_number(value) and value > 0):
                raise SparkEvalError(
                    f"days must be a number above 0, or one for each dataset, not {value!r}."
                )

    def take_extra_columns(self, source: SourceColumns) -> list[InputColumn]:
        """A hook for subclasses that need more columns in later passes. It runs after all other roles are
        taken.
        """
        return []

    @property
    def label_columns(self) -> list[str]:
        return name_list(self.label, "label")

    @property
    def label_name(self) -> str:
        """The label's column, or one name for its columns."""
        return self.label if isinstance(self.label, str) else f"[{', '.join(self.label_columns)}]"

    @property
    def padding_ids(self) -> list[Any]:
        if self.padding is None:
            return []
        return list(self.padding) if isinstance(self.padding, list | tuple) else [self.padding]

    @property
    def keys(self) -> list[str]:
        return name_list(self.key, "key")

    @property
    def clusters(self) -> list[str]:
        return name_list(self.cluster, "cluster")

    @property
    def slicings(self) -> list[list[str | Slice]]:
        entries = [self.slices] if isinstance(self.slices, str | Slice) else self.slices
        entries = [] if entries is None else entries
        if not isinstance(entries, list | tuple):
            raise SparkEvalError(
                f"slices must be a list such as ['country', ['os', 'day']], not {entries!r}."
            )
        if len(entries) > MAX_SLICINGS:
            raise SparkEvalError(f"slices has {len(entries)} entries; the limit is {MAX_SLICINGS}.")
        return [slice_list(entry) for entry in entries]

    @property
    def sql_of_slices(self) -> str:
        """A text that mentions every column that the slices read."""
        parts = [
            Slice(entry) if isinstance(entry, str) else entry
            for slicing in self.slicings
            for entry in slicing
        ]
        return ", ".join(part.sql or quoted(part.column) for part in parts)

    @property
    def derived_slices(self) -> list[Slice]:
        parts = [part for slicing in self.slicings for part in slicing]
        return list(dict.fromkeys(part for part in parts if isinstance(part, Slice)))

    @property
    def metric_entries(self) -> list[Any]:
        entries = [DEFAULT_METRICS] if self.metrics is None else self.metrics
        entries = [entries] if isinstance(entries, str | Metric) else entries
        if not isinstance(entries, list | tuple):
            raise SparkEvalError(f"metrics must be a list of names or se.Metric objects, not {entries!r}.")
        return list(entries)

    @property
    def custom_metrics(self) -> list[Metric]:
        return [entry for entry in self.metric_entries if isinstance(entry, Metric)]

    @property
    def costs_by_text(self) -> CostTable:
        by_text: CostTable = {}
        for actual, predicted, cost in self._cost_cells():
            try:
                amount = cost if isinstance(cost, str) else float(cost)
                by_text.setdefault(as_text(actual), {})[as_text(predicted)] = amount
            except (TypeError, ValueError):
                raise _bad_cost(cost) from None
        return by_text

    def require_finite_costs(self) -> None:
        """Check the costs. Only a metric that reads them calls for that."""
        for _, _, cost in self._cost_cells():
            if not (is_finite_number(cost) or (isinstance(cost, str) and as_number(cost) is None)):
                raise _bad_cost(cost)

    def _cost_cells(self) -> list[tuple[Any, Any, Any]]:
        costs = {} if self.costs is None else self.costs
        if not isinstance(costs, Mapping) or not all(isinstance(row, Mapping) for row in costs.values()):
            raise SparkEvalError(f"costs must look like {{actual: {{predicted: cost}}}}, not {costs!r}.")
        return [(actual, predicted, cost) for actual, row in costs.items() for predicted, cost in row.items()]


KEYWORDS: dict[str, Keyword] = {
    field.name: field.metadata["keyword"] for field in fields(Spec) if field.metadata
}
"""The keywords that a config gives as plain values: all but `task` and the tables."""


def dropped_roles(invalid: Any) -> set[str]:
    """The roles for which `invalid` says to drop a row."""
    by_role = invalid if isinstance(invalid, Mapping) else dict.fromkeys(ROLES, invalid)
    for role, action in by_role.items():
        require_choice("A role in invalid", str(role).removesuffix("s"), ROLES)
        require_choice("invalid", action, ("error", "drop"))
    return {role.removesuffix("s") for role, action in by_role.items() if action == "drop"}


def _bad_cost(cost: object) -> SparkEvalError:
    return SparkEvalError(f"Each cost in costs must be a finite number or a column's name, not {cost!r}.")
