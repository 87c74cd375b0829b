"""The records in which a task describes itself: its curves, its columns' roles and its units."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from spark_eval.columns.source import Priority, RowCheck
from spark_eval.spec.spec import Spec


@dataclass(frozen=True)
class CurveSet:
    """The curves that a task offers, and the words that views use for them."""

    names: tuple[str, ...]
    title: str
    noun: str
    lead: str  # `{on}` stands for the words that name the dataset
    needs_scores: bool = False


NO_CURVES = CurveSet((), "", "", "")
SCORE_CURVES = CurveSet(
    ("roc", "precision_recall", "calibration"),
    title="Curves",
    noun="curves of scores",
    lead="Each model's scores{on}, at every threshold.",
    needs_scores=True,
)
"""Computed from the field `sorted` and the task's positive rows."""
RESIDUAL_CURVES = CurveSet(
    ("residual_histogram", "residual_vs_prediction"),
    title="Residuals",
    noun="residual plots",
    lead="The label minus the prediction{on}: above zero, a model guessed too low.",
)
"""Computed from the fields `predicted` and `residual`."""


class ColumnRoles(NamedTuple):
    """What a task uses each column for, so that a job can give types to the columns of a text file.

    Each entry names columns as a keyword does: one, a list, a mapping, or None.
    """

    numbers: Sequence[Any] = ()  # or lists and maps of them
    classes: Sequence[Any] = ()
    lists: Sequence[Any] = ()  # of ids or classes; a column of plain numbers stays one
    times: Sequence[Any] = ()
    ids: Sequence[Any] = ()  # by which tables are joined
    optional: Sequence[Any] = ()  # those of the above that a table may lack
    usual: Sequence[Any] = ()  # the models' columns, if the call names none
    items: Sequence[Any] = ()  # whose values, or whose lists' entries, are compared across the tables
    reads_both: bool = False  # whether a column of `truth` counts where the input has one of that name too


@dataclass(frozen=True)
class Units:
    """The table that is evaluated, with one row per unit. A unit is a row, or for a ranking a query.

    `spec` applies to `df`: its `key` identifies a unit, and it names the models' columns. The names of
    columns that the task added begin with `ADDED`.
    """

    df: DataFrame
    spec: Spec
    keyed: DataFrame | None = None  # a cheaper table than `df` in which to check the key
    key_advice: str = (
        "Remove the duplicates, or add a column to key. For rows that belong together, use cluster=."
    )
    has_unique_keys: bool = False  # true if `df` was grouped by the key
    # for each column, the name of a flag that says whether it varies within the unit
    varying: Mapping[str, str] = field(default_factory=dict)
    checks: Sequence[RowCheck] = ()  # whose SQL reads the columns of `df`
    settings: Mapping[str, str] = field(default_factory=dict)  # what the metrics depend on, in words
    notes: Sequence[str] = ()  # on how the table was read, where that may surprise


def unmatched(condition: str, subject: str, cause: str, spec: Spec) -> RowCheck:
    """The check for a row that has no partner in another table or model."""
    priority = Priority.DROP if spec.unmatched == "intersect" else Priority.STRUCTURE
    fix = 'Check the keys, or pass unmatched="intersect" to evaluate only the rows that match.'
    return RowCheck(condition, subject, fix, priority, f"unmatched: {cause}")
