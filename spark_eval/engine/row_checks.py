"""Reads what the scan found out about the input: the rows that fail a check, and the assumptions that fail.

Every row gets the number of the first check that it fails, or 0. The scan groups by that number, so it counts
bad rows at no extra cost.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from spark_eval.base.errors import SparkEvalError, empty_table, listing
from spark_eval.columns.assumptions import Assumption, Learned, ScanFacts, Topic
from spark_eval.columns.source import Priority, RowCheck
from spark_eval.engine.aggregates import COUNT
from spark_eval.engine.rows import Rows
from spark_eval.engine.scan import Scan
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.groups import DATASET
from spark_eval.statistics.measures import Measure, Moments
from spark_eval.tasks.task import task_named

DISTINCT_KEYS = "sum(share_of_key)"
"""In long input, counts a key once however many models have a row for it."""
_REFUSED = (Priority.STRUCTURE, Priority.VALUE)


def in_order(checks: Sequence[RowCheck], long_models: int) -> list[RowCheck]:
    """Remove duplicate checks, and sort them by priority. `long_models` is the number of models in long
    input.
    """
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


def failed_check_sql(checks: Sequence[RowCheck]) -> str:
    cases = [f"WHEN {check.condition} THEN {number}" for number, check in enumerate(checks, start=1)]
    return f"CASE {' '.join(cases)} ELSE 0 END" if cases else "0"


def kept_check_numbers(checks: Sequence[RowCheck]) -> list[int]:
    """The values of `failed_check` to keep: 0, and for periods that of the unlabelled rows."""
    return [0, *(n for n, check in enumerate(checks, start=1) if check.priority is Priority.UNLABELLED)]


def count_dropped(scan: Scan, checks: Sequence[RowCheck]) -> dict[str, int]:
    """The number of dropped rows by cause. Raises if a row fails any other check."""
    once = scan.each_row_once()
    if len(once.table) == 0:
        raise empty_table()
    failed_checks, (unit, units) = once.key("failed_check"), task_named(scan.rows.manifest.task).unit
    counts = np.bincount(failed_checks, once.result(COUNT).to_numpy(), len(checks) + 1).astype(int)
    failed = {number: check for number, check in enumerate(checks, start=1) if counts[number]}
    errors = {number: check for number, check in failed.items() if check.priority in _REFUSED}
    if errors:
        raise _error(scan.rows, errors, counts, units)
    dropped = _by_cause(once, checks)
    if not np.isin(failed_checks, kept_check_numbers(checks)).any():
        raise SparkEvalError(
            f"No {unit} is left to evaluate: all were dropped ({dropped}). Check those columns."
        )
    return dropped


def count_by_dataset(scan: Scan, checks: Sequence[RowCheck]) -> dict[str, dict[str, int]]:
    """As `count_dropped`, for each dataset."""
    once = scan.each_row_once()
    once = once.where(~np.isin(once.key("failed_check"), kept_check_numbers(checks)))
    datasets = once.table[DATASET].to_numpy()
    return {name: _by_cause(once.where(datasets == name), checks) for name in np.unique(datasets)}


def _by_cause(once: Scan, checks: Sequence[RowCheck]) -> dict[str, int]:
    failed_checks, units = once.key("failed_check"), DISTINCT_KEYS if DISTINCT_KEYS in once.columns else COUNT
    counts = np.rint(np.bincount(failed_checks, once.result(units).to_numpy(), len(checks) + 1)).astype(int)
    dropped: dict[str, int] = {}
    for number in np.unique(failed_checks[failed_checks > 0]):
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
        examples = _some_values(rows.with_failed_checks([first_number]), first.examples.sql)
        sentences.append(f"Those rows hold {examples}.")
    if first.example is not None:
        ((example,),) = rows.with_failed_checks([first_number]).selectExpr(f"min({first.example})").collect()
        sentences.append(f"One example: {example}.")
    return SparkEvalError(" ".join([*sentences, first.fix]))


def _some_values(df: DataFrame, sql: str, most: int = 8) -> str:
    values = sorted(row[0] for row in df.selectExpr(sql).dropna().distinct().limit(most + 1).collect())
    return listing(values[:most]) + (" and more" if len(values) > most else "")


# Past this ratio of values' size to their range, a variance keeps fewer than ten digits.
_FAR_FROM_ZERO = 1e5


def learn_from(
    scan: Scan, assumptions: Sequence[Assumption], measures: Sequence[Sequence[Measure]]
) -> Learned:
    """The true values for the assumptions that failed. `measures` has a list for each model."""
    learned: dict[Topic, Any] = {}
    for assumption in assumptions:
        if assumption.topic not in learned:
            correction = assumption.revise(_scan_facts(scan, assumption.model))
            if correction is not None:
                learned[assumption.topic] = correction
    return learned or dict(_centres(scan, measures))


def _scan_facts(scan: Scan, model: int | None) -> ScanFacts:
    if model is None or not scan.by_model:
        return ScanFacts(scan.table, scan.columns, lambda: scan.rows.df)

    def model_rows() -> DataFrame:
        return scan.rows.df.where(f"model = {model}") if scan.rows.manifest.is_long else scan.rows.df

    return ScanFacts(scan.where(scan.key("model") == model).table, scan.columns, model_rows)


def centre_topic(measure: Measure) -> Topic:
    return ("centre", measure.term.name)


def _centres(scan: Scan, measures: Sequence[Sequence[Measure]]) -> Iterator[tuple[Topic, float]]:
    """Find variances of values that are close together and far from zero, and a value to centre them on."""
    extremes: dict[Topic, dict[str, None]] = {}
    for model, model_measures in enumerate(measures):
        for measure in model_measures:
            if measure.term.rule == "moments" and not measure.centre:
                parts = dict(zip(Moments._fields, scan.aggregates(measure, model), strict=True))
                extremes.setdefault(centre_topic(measure), {}).update(
                    dict.fromkeys([parts["least"], parts["largest"]])
                )
    for topic, aggregates in extremes.items():
        valid = scan.where(scan.key("failed_check") == 0)
        ends = [pc.min_max(valid.result(sql)).as_py().values() for sql in aggregates]
        values = np.array([value for pair in ends for value in pair if value is not None], dtype=float)
        if len(values) and 0 < _FAR_FROM_ZERO * np.ptp(values) < np.abs(values).min():
            yield topic, float(values.min() + np.ptp(values) / 2)
