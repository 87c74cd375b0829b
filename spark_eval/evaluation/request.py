"""evaluate's keywords, checked as far as they can be without the table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from spark_eval.core.columns import Names, name_list
from spark_eval.core.errors import SparkEvalError, require_choice, unknown
from spark_eval.core.limits import MOST_SLICINGS
from spark_eval.core.values import is_finite_number
from spark_eval.metrics import Metric
from spark_eval.metrics.registry import TASKS

ModelColumns = str | Sequence[str] | Mapping[str, str]
ROLES = ("label", "prediction", "score", "weight")
_TASKS_OF = {
    "positive": ("binary",),
    "threshold": ("binary",),
    "days": ("binary",),
    "time": ("binary",),
    "scores": ("binary", "multiclass"),
    "classes": ("binary", "multiclass"),
    "costs": ("binary", "multiclass"),
}


@dataclass(frozen=True)
class Spec:
    """evaluate's docstring describes each field."""

    task: str
    label: str = "label"
    predictions: ModelColumns | None = None
    scores: ModelColumns | None = None
    model_column: str | None = None
    key: Names | None = None
    truth: Any = None
    unmatched: str = "error"
    classes: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None
    positive: Any = None
    threshold: float | Mapping[str, float | None] | None = None
    metrics: str | Metric | Sequence[str | Metric] | None = None
    weight: Any = None
    slices: str | Sequence[Names] | None = None
    dataset_column: str | None = None
    baseline: str | None = None
    confidence: float | None = None
    cluster: Names | None = None
    correction: str | None = None
    seed: int = 0
    days: float | Mapping[Any, float] | None = None
    time: str | None = None
    costs: Mapping[Any, Mapping[Any, float]] | None = None
    invalid: str | Mapping[str, str] = "error"
    curves: bool | str = False

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Spec:
        known = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in known:
                raise unknown("keyword", name, known)
        return cls(**keywords)

    def __post_init__(self) -> None:
        require_choice("task", self.task, TASKS)
        require_choice("unmatched", self.unmatched, ("error", "intersect"))
        for keyword, tasks in _TASKS_OF.items():
            if getattr(self, keyword) is not None and self.task not in tasks:
                fix = "Give the column as predictions=." if keyword == "scores" else "Leave it out."
                raise SparkEvalError(f"{keyword} does not apply to task={self.task!r}. {fix}")
        if self.curves not in (True, False, "slices"):
            raise SparkEvalError(f"curves must be True, False or 'slices', not {self.curves!r}.")
        self._check_intervals()
        self._check_identity()
        for value in self.days.values() if isinstance(self.days, Mapping) else [self.days]:
            if self.days is not None and not (is_finite_number(value) and value > 0):  # type: ignore[operator]
                raise SparkEvalError(
                    f"days must be a number above 0, or one for each dataset, not {value!r}."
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

    def _check_identity(self) -> None:
        drops = self.dropped_roles
        if self.truth is not None and not self.keys:
            raise SparkEvalError("truth needs key=: the column or columns on which the two tables join.")
        if self.model_column is not None and drops and not self.keys:
            raise SparkEvalError(
                "With model_column, invalid='drop' needs key=, so that a row is dropped for every model."
            )

    @property
    def keys(self) -> list[str]:
        return name_list(self.key, "key")

    @property
    def clusters(self) -> list[str]:
        return name_list(self.cluster, "cluster")

    @property
    def slicings(self) -> list[list[str]]:
        entries = [self.slices] if isinstance(self.slices, str) else self.slices or []
        if not isinstance(entries, list | tuple):
            raise SparkEvalError(
                f"slices must be a list such as ['country', ['os', 'day']], not {entries!r}."
            )
        if len(entries) > MOST_SLICINGS:
            raise SparkEvalError(f"slices has {len(entries)} entries; the limit is {MOST_SLICINGS}.")
        return [name_list(entry, "Each entry of slices") for entry in entries]

    @property
    def dropped_roles(self) -> set[str]:
        by_role = self.invalid if isinstance(self.invalid, Mapping) else dict.fromkeys(ROLES, self.invalid)
        for role, action in by_role.items():
            require_choice("A role in invalid", str(role).removesuffix("s"), ROLES)
            require_choice("invalid", action, ("error", "drop"))
        return {role.removesuffix("s") for role, action in by_role.items() if action == "drop"}
