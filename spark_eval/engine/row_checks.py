"""Every row gets the number of the first check that it fails, so the main pass counts bad rows for free."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.base.errors import SparkEvalError, empty_table, listing
from spark_eval.engine.aggregates import COUNT
from spark_eval.engine.rows import Rows
from spark_eval.engine.scan import Scan
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import DATASET
from spark_eval.tasks.base.inputs import Priority, RowCheck
from spark_eval.tasks.base.task import task_named

DISTINCT_KEYS = "sum(share_of_key)"
"""In long input, counts a key once however many models have a row for it."""
_REFUSED = (Priority.STRUCTURE, Priority.VALUE)


def in_order(checks: Sequence[RowCheck], long_models: int) -> list[RowCheck]:
    """Check n has the fault number n + 1. `long_models` is 0 for wide input."""
    owners: dict[tuple[str, Priority], set[int | None]] = {}
    firsts: dict[tuple[str, Priority], RowCheck] = {}
    for check in checks:
        owners.setdefault((check.condition, check.priority), set()).add(check.model)
        firsts.setdefault((check.condition, check.priority), check)
    ordered = []
    for key, check in firsts.items():
        if None not in owners[key] and len(owners[key]) < long_models:
            check = replace(
                check, condition=f"model IN ({', '.join(map(str, owners[key]))}) AND {check.condition}"
            )
        ordered.append(check)
    return sorted(ordered, key=lambda check: check.priority)


def fault_sql(checks: Sequence[RowCheck]) -> str:
    cases = [f"WHEN {check.condition} THEN {number}" for number, check in enumerate(checks, start=1)]
    return f"CASE {' '.join(cases)} ELSE 0 END" if cases else "0"


def kept_faults(checks: Sequence[RowCheck]) -> list[int]:
    """Those of the valid rows, and by period of the unlabelled ones."""
    return [0, *(n for n, check in enumerate(checks, start=1) if check.priority is Priority.UNLABELLED)]


def count_dropped(scan: Scan, checks: Sequence[RowCheck]) -> dict[str, int]:
    """The number of dropped rows by cause. Any other fault is an error."""
    once = scan.each_row_once()
    if len(once.table) == 0:
        raise empty_table()
    faults, (unit, units) = once.key("fault"), task_named(scan.rows.manifest.task).unit
    counts = np.bincount(faults, once.result(COUNT).to_numpy(), len(checks) + 1).astype(int)
    failed = {number: check for number, check in enumerate(checks, start=1) if counts[number]}
    errors = {number: check for number, check in failed.items() if check.priority in _REFUSED}
    if errors:
        raise _error(scan.rows, errors, counts, units)
    dropped = _by_cause(once, checks)
    if not np.isin(faults, kept_faults(checks)).any():
        raise SparkEvalError(
            f"No {unit} is left to evaluate: all were dropped ({dropped}). Check those columns."
        )
    return dropped


def count_by_dataset(scan: Scan, checks: Sequence[RowCheck]) -> dict[str, dict[str, int]]:
    """As `count_dropped`, for each dataset."""
    once = scan.each_row_once()
    once = once.where(~np.isin(once.key("fault"), kept_faults(checks)))
    datasets = once.table[DATASET].to_numpy()
    return {name: _by_cause(once.where(datasets == name), checks) for name in np.unique(datasets)}


def _by_cause(once: Scan, checks: Sequence[RowCheck]) -> dict[str, int]:
    faults, units = once.key("fault"), DISTINCT_KEYS if DISTINCT_KEYS in once.columns else COUNT
    counts = np.rint(np.bincount(faults, once.result(units).to_numpy(), len(checks) + 1)).astype(int)
    dropped: dict[str, int] = {}
    for number in np.unique(faults[faults > 0]):
        check = checks[number - 1]
        if check.priority is Priority.DROP:
            dropped[check.cause] = dropped.get(check.cause, 0) + int(counts[number])
    return dropped


def _error(rows: Rows, failed: Mapping[int, RowCheck], counts: Array, units: str) -> SparkEvalError:
    first_number, first = next(iter(failed.items()))
    shown = {first_number: first}
    if first.priority is Priority.STRUCTURE:
        # Rows without a partner are counted on both sides, since one count alone hides a mismatch of keys.
        shown = {number: check for number, check in failed.items() if check.fix == first.fix}
    sentences = [
        f"{check.subject} in {counts[n]:,} of {counts.sum():,} {units}." for n, check in shown.items()
    ]
    if first.examples is not None:
        examples = _some_values(rows.with_faults([first_number]), first.examples.sql)
        sentences.append(f"Those rows hold {examples}.")
    if first.example is not None:
        ((example,),) = rows.with_faults([first_number]).selectExpr(f"min({first.example})").collect()
        sentences.append(f"One example: {example}.")
    return SparkEvalError(" ".join([*sentences, first.fix]))


def _some_values(df: DataFrame, sql: str, most: int = 8) -> str:
    values = sorted(row[0] for row in df.selectExpr(sql).dropna().distinct().limit(most + 1).collect())
    return listing(values[:most]) + (" and more" if len(values) > most else "")
