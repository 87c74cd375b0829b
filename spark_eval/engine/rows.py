"""The form in which every pass reads the user's table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import Formatter

from pyspark.sql import DataFrame

Fields = Mapping[str, str]
"""One model's per-row values as SQL, by the name that a template puts in braces."""


@dataclass(frozen=True)
class SliceColumn:
    name: str  # as the user knows it
    sql: str
    is_number: bool


@dataclass(frozen=True)
class Rows:
    """`df` has `label`; `fault`, which is 0 for a sound row; `fingerprint`; and where they apply `dataset`,
    `model` (long input), `bucket`, `cluster_bit` and `time`."""

    df: DataFrame
    task: str
    fields: Sequence[Fields]  # one entry per model
    long: bool
    slicings: Sequence[tuple[SliceColumn, ...]]  # the first is the overall one, with no columns
    dataset: str | None  # the user's name of the dataset column
    buckets: int  # 1 without intervals

    @property
    def slice_columns(self) -> list[SliceColumn]:
        return list(dict.fromkeys(column for slicing in self.slicings for column in slicing))

    def group_hash(self, slicing: Sequence[SliceColumn]) -> str | None:
        """SQL that tells a slicing's groups apart; None if it has just one."""
        # xxhash64 skips nulls, so their places are hashed too.
        parts = ["dataset"] * bool(self.dataset) + [f"{c.sql}, isnull({c.sql})" for c in slicing]
        return f"xxhash64({', '.join(parts)})" if parts else None

    def of_own_model(self, field: str) -> str:
        """For long input: a field of whichever model the row belongs to."""
        models_by_sql: dict[str, list[str]] = {}
        for model, fields in enumerate(self.fields):
            models_by_sql.setdefault(fields.get(field, "NULL"), []).append(str(model))
        if len(models_by_sql) == 1:
            return next(iter(models_by_sql))
        cases = [f"WHEN model IN ({', '.join(models)}) THEN {sql}" for sql, models in models_by_sql.items()]
        return f"CASE {' '.join(cases)} END"


def field_names(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name]
