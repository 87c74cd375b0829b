"""A condition on one feature, such as `age >= 60`: tested on the sample, written as SQL and in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from spark_eval.error_analysis.features import BinnedFeature
from spark_eval.spark.columns import quoted
from spark_eval.statistics.arrays import Array

Operator = Literal["=", ">=", "<", "is missing", "is present"]
CUTS = (">=", "<")
_COMPARISONS = {"=": np.equal, ">=": np.greater_equal, "<": np.less}


class Condition(NamedTuple):
    """NaN counts as missing, and a missing value meets no comparison."""

    on: BinnedFeature
    operator: Operator
    value: float = 0.0

    def holds(self) -> Array:
        """A mask of the sampled rows that meet the condition."""
        if self.operator in _COMPARISONS:
            return _COMPARISONS[self.operator](self.on.values, self.value)
        return np.isnan(self.on.values) == (self.operator == "is missing")

    @property
    def words(self) -> str:
        feature = self.on.feature
        value = f" {feature.shown(self.on.value_of(self.value))}" if self.operator in _COMPARISONS else ""
        return f"{feature.title} {self.operator}{value}"

    def sql(self, column_sql: str) -> str:
        feature = self.on.feature
        sql = feature.sql(column_sql)
        if self.operator == "is missing":
            return f"({sql} IS NULL OR isnan({sql}))" if feature.may_be_nan else f"{sql} IS NULL"
        if self.operator == "is present":
            test = f"{sql} IS NOT NULL"
        else:
            test = f"{sql} {self.operator} {feature.literal(self.on.value_of(self.value))}"
        # NaN is above every number in Spark.
        admits_nan = feature.may_be_nan and self.operator in (">=", "is present")
        return f"{test} AND NOT isnan({sql})" if admits_nan else test


Rule = tuple[Condition, ...]
"""The conditions of one slice, which must all hold."""


def rows_meeting(rule: Sequence[Condition], among: Array) -> Array:
    for condition in rule:
        among = among & condition.holds()
    return among


def in_reading_order(rule: Sequence[Condition]) -> Rule:
    """Sort the conditions: categories first, and a range's lower end before its upper."""
    return tuple(
        sorted(
            rule,
            key=lambda condition: (
                condition.operator in CUTS,
                condition.on.feature.title,
                condition.operator == "<",
            ),
        )
    )


def rule_in_words(rule: Rule) -> str:
    return " and ".join(condition.words for condition in rule)


def rule_for_users(rule: Rule) -> str:
    return " AND ".join(condition.sql(quoted(condition.on.feature.column.name)) for condition in rule)


def rule_for_plan(rule: Rule) -> str:
    """Like `rule_for_users`, but with the plan's internal column names."""
    return " AND ".join(condition.sql(condition.on.feature.column.sql) for condition in rule)
