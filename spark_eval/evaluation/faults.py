"""Every row gets the number of the first check that it fails, so the main pass counts bad rows for free."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pyspark.sql import DataFrame

from spark_eval.core.errors import SparkEvalError, empty_table, listing
from spark_eval.engine import measures
from spark_eval.engine.cells import Cells
from spark_eval.engine.rows import Rows
from spark_eval.evaluation.source import Priority, RowCheck

DISTINCT_KEYS = "sum(share_of_key)"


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
    return f"CASE {' '.join(f'WHEN {c.condition} THEN {n + 1}' for n, c in enumerate(checks))} ELSE 0 END"


def drop_for_every_model(df: DataFrame, checks: Sequence[RowCheck], window: str) -> DataFrame:
    """In long input, a key that is dropped for one model is dropped for the others."""
    drops = [str(n + 1) for n, check in enumerate(checks) if check.priority is Priority.DROP]
    if not drops:
        return df
    shared = f"min(IF(fault IN ({', '.join(drops)}), fault, NULL)) OVER ({window})"
    others = [name for name in df.columns if name != "fault"]
    return df.selectExpr(*others, f"coalesce(least(nullif(fault, 0), {shared}), 0) AS fault")


def settle(rows: Rows, cells: Cells, checks: Sequence[RowCheck]) -> dict[str, int]:
    """The number of dropped rows by cause. Any other fault is an error."""
    once = cells.each_row_once(rows)
    if once.table.num_rows == 0:
        raise empty_table()
    counts = np.bincount(once.key("fault"), once.values(measures.ROWS), len(checks) + 1).astype(int)
    failed = [(n + 1, check) for n, check in enumerate(checks) if counts[n + 1]]
    errors = [(number, check) for number, check in failed if check.priority is not Priority.DROP]
    if errors:
        # Rows without a partner are counted on both sides, since one count alone hides a mismatch of keys.
        first = errors[0][1]
        shown = (
            [error for error in errors if error[1].fix == first.fix]
            if first.priority is Priority.STRUCTURE
            else errors[:1]
        )
        problems = [f"{check.subject} in {counts[n]:,} of {counts.sum():,} rows." for n, check in shown]
        raise SparkEvalError(" ".join([*problems, *_examples(rows, *errors[0]), first.fix]))
    if DISTINCT_KEYS in cells.names:
        counts = np.rint(np.bincount(once.key("fault"), once.values(DISTINCT_KEYS), len(counts))).astype(int)
    dropped: dict[str, int] = {}
    for number, check in failed:
        dropped[check.cause] = dropped.get(check.cause, 0) + int(counts[number])
    if (once.key("fault") != 0).all():
        raise SparkEvalError(
            f"No row is left to evaluate: all were dropped ({dropped}). Check those columns."
        )
    return dropped


def _examples(rows: Rows, number: int, check: RowCheck) -> list[str]:
    if check.examples is None:
        return []
    return [f"Those rows hold {distinct_values(rows.df.where(f'fault = {number}'), check.examples.sql)}."]


def distinct_values(df: DataFrame, sql: str, most: int = 8) -> str:
    values = sorted(row[0] for row in df.selectExpr(sql).dropna().distinct().limit(most + 1).collect())
    return listing(values[:most]) + " and more" * (len(values) > most)
