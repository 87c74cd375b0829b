"""A scan that gives each model a row of its own before its scores are read.

A score for each class takes much SQL. Written out for every model, that is more than Spark compiles to fast
code. Models that are read alike can share one copy of it, on a column that holds the scores of the row's
model. The result is that of the plain scan, unless a model's own check fails: that concerns every model's
row, so the plain scan must then count them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spark_eval.columns.source import InputColumn, Priority
from spark_eval.engine.plan import Plan
from spark_eval.engine.row_checks import failed_check_sql
from spark_eval.engine.rows import Rows
from spark_eval.engine.scan import Scan, groups_by_model
from spark_eval.spark.derived_columns import with_derived
from spark_eval.spec.models import Model


@dataclass(frozen=True)
class StackedModels:
    """The rows with `model` and that model's fields."""

    rows: Rows
    aggregates: Mapping[str, str]  # those of each model's assumptions: their SQL on the stacked rows
    own_checks: list[int]  # the values of `failed_check` that concern one model

    def scan(self, run: Callable[[Rows, list[str]], Scan], wide: Rows, extras: Sequence[str]) -> Scan | None:
        """`run` scans some rows, with further aggregates. None if `wide` must be scanned after all."""
        scan = run(self.rows, [self.aggregates.get(sql, sql) for sql in extras])
        if np.isin(scan.key("failed_check"), self.own_checks).any():
            return None
        columns = {sql: scan.columns[shared] for sql, shared in self.aggregates.items()}
        return replace(scan, rows=wide, columns=scan.columns | columns)


def stack_models(plan: Plan, rows: Rows) -> StackedModels | None:
    """None if the models are read in different ways, or if stacking them would gain nothing."""
    models, source = plan.inputs.models, plan.inputs.source
    has_scores = all(model.score is not None for model in models)
    if len(models) < 2 or rows.manifest.is_long or not (has_scores and groups_by_model(rows, plan.task)):
        return None
    inputs = list(map(_inputs_of, models))
    names = [f"stacked_input_{position}" for position in range(len(inputs[0]))]
    if len({tuple(given.type.simpleString() for given in own) for own in inputs}) > 1:
        return None
    shared: dict[str, str] = {}
    renamers = [
        _Renamer(source.derived, shared, {given.sql: name for given, name in zip(own, names, strict=True)})
        for own in inputs
    ]
    fields = [
        {name: rename(sql) for name, sql in own.items()}
        for rename, own in zip(renamers, rows.fields, strict=True)
    ]
    checks = [
        check if check.model is None else replace(check, condition=renamers[check.model](check.condition))
        for check in plan.checks
    ]
    own_checks = {
        number: check
        for number, check in enumerate(checks, start=1)
        if check.condition != plan.checks[number - 1].condition
    }
    conditions = [
        [own.condition for own in own_checks.values() if own.model == model] for model in range(len(models))
    ]
    if any(own != each[0] for each in (fields, conditions) for own in each):
        return None
    if any(check.priority is Priority.DROP for check in own_checks.values()):
        return None  # Rows are expected to fail it.
    aggregates = {
        sql: renamers[own.model](sql)
        for own in source.assumptions
        if own.model is not None
        for sql in own.aggregates
    }
    structs = [
        ", ".join(
            [f"{model} AS model", *(f"{given.sql} AS {name}" for given, name in zip(own, names, strict=True))]
        )
        for model, own in enumerate(inputs)
    ]
    df = rows.df.drop("failed_check").selectExpr(
        "*", f"inline(array({', '.join(f'struct({own})' for own in structs)}))"
    )
    df = with_derived(df, len(names), {name: sql for sql, name in shared.items()}, "stacked_method")
    # The first model's checks now cover all models, and the other checks keep their numbers.
    once = [
        replace(check, condition="false") if number in own_checks and check.model else check
        for number, check in enumerate(checks, start=1)
    ]
    df = df.selectExpr("*", f"{failed_check_sql(once)} AS failed_check")
    return StackedModels(replace(rows, df=df, fields=fields, is_stacked=True), aggregates, list(own_checks))


def _inputs_of(model: Model) -> list[InputColumn]:
    return [part for given in (model.score, model.prediction) if given for part in given.parts or [given]]


@dataclass(frozen=True)
class _Renamer:
    """Rewrites one model's SQL to read the stacked columns. Models that are read alike get the same text."""

    derived: Mapping[str, str]  # the SQL of the plan's columns, by name
    shared: dict[str, str]  # the names of the stacked columns, by their SQL
    names: dict[str, str] = field(default_factory=dict)  # the new name of each column seen so far

    def __call__(self, sql: str) -> str:
        return re.sub(r"\b(input|derived)_\d+\b", lambda match: self._name(match[0]), sql)

    def _name(self, name: str) -> str:
        if name in self.derived and name not in self.names:
            sql = self(self.derived[name])
            is_own = sql != self.derived[name]
            self.names[name] = self.shared.setdefault(sql, f"stacked_{len(self.shared)}") if is_own else name
        return self.names.get(name, name)
