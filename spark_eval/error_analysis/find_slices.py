"""find_slices(): search half of the rows for slices where a model does worse, and test them on the other
half.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.arguments import require_min_support, whole_number
from spark_eval.base.errors import SparkEvalError, counted, warn
from spark_eval.base.limits import MAX_DEPTH, MAX_FINDINGS
from spark_eval.base.wording import dropped_rows, format_distinct, format_number
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.engine.custom_terms import explaining_user_sql_errors
from spark_eval.error_analysis.conditions import rule_for_users, rule_in_words
from spark_eval.error_analysis.default_features import restatements, searchable
from spark_eval.error_analysis.features import NothingToSearch, features_of, take_features
from spark_eval.error_analysis.findings import FINDINGS, Findings, FindingsSettings
from spark_eval.error_analysis.held_out import measure, verdicts
from spark_eval.error_analysis.losses import RowLosses, checked_metric, row_losses
from spark_eval.error_analysis.sampling import Sample, draw_sample
from spark_eval.error_analysis.search import ProposedSlice, candidates
from spark_eval.error_analysis.strength import SliceScorer
from spark_eval.intervals.estimate import FEW_UNITS
from spark_eval.metrics.custom import Metric
from spark_eval.spark.columns import Names, name_list, quoted
from spark_eval.spark.progress import begin_pass, stage, with_progress
from spark_eval.spark.sessions import session_zone
from spark_eval.spec.spec import (
    ClassLists,
    Costs,
    Flags,
    Invalid,
    Label,
    Logits,
    ModelColumns,
    Quantiles,
    ScoreColumns,
    Spec,
    Thresholds,
)
from spark_eval.tasks.task import task_for, task_frame

MIN_ROWS = 200
_USUAL_TOP, _SPARE_CANDIDATES = 10, 5


@dataclass(frozen=True)
class SearchSpec(Spec):
    """The spec of `find_slices`, which also reads the features."""

    is_always_tested: ClassVar[bool] = True
    reads_other_columns: ClassVar[bool] = True
    features: Names = None

    def take_extra_columns(self, source: SourceColumns) -> list[InputColumn]:
        return take_features(source, None if self.features is None else name_list(self.features, "features"))


@with_progress
def find_slices(
    df: DataFrame,
    task: str,
    label: Label = "label",
    *,
    predictions: ModelColumns | None = None,
    scores: ScoreColumns | None = None,
    model: str | None = None,
    against: str | None = None,
    features: Names = None,
    metric: str | Metric | None = None,
    depth: int = 3,
    min_support: int = 100,
    top: int = _USUAL_TOP,
    confidence: float = 0.95,
    key: Names = None,
    cluster: Names = None,
    weight: Any = None,
    dataset_column: str | None = None,
    dataset: Any = None,
    seed: int = 0,
    logits: Logits = False,
    lower_is_better: Flags = None,
    model_column: str | None = None,
    truth: DataFrame | None = None,
    unmatched: Literal["error", "intersect"] = "error",
    classes: ClassLists = None,
    positive: Any = None,
    threshold: Thresholds = None,
    costs: Costs = None,
    invalid: Invalid = "error",
    time: str | None = None,
    query: Names = None,
    item: str | None = None,
    padding: Any = None,
    multi_hot: Flags = None,
    series: Names = None,
    cutoff: str | None = None,
    history: DataFrame | None = None,
    season: int | None = None,
    step: Any = None,
    quantiles: Quantiles = None,
) -> Findings:
    """Search for slices in which a model does worse, and keep those that hold on rows the search never saw.

    Args:
        df, task, label, predictions, scores: As for `evaluate`.
        model: The model to look at, if there are several.
        against: Another model. The search is then for where `model` is worse than that one.
        features: The columns to cut. By default, every number, text, boolean and time with no other role.
        metric: A mean over rows, such as "log_loss", or a `Metric`. By default "error" or "mae".
        depth: The most conditions in a slice, from 1 to 5. A range takes two.
        min_support: The fewest rows in a slice.
        top: The most findings, up to 50.
        confidence: The level of the test, for all findings together.
        key: The column or columns that identify a row. Without it, the rows are shuffled to tell them apart.
        cluster: The column or columns within which rows are correlated. A cluster is held out whole.
        dataset_column, dataset: The column that names each row's dataset, and the dataset to search.
        seed: Varies which rows are held out.
        weight, logits, model_column, truth, unmatched, classes, positive, threshold, costs, invalid: As for
            `evaluate`.
        lower_is_better, padding, multi_hot: As for `evaluate`.
        time, query, item, series, cutoff, history, season, step, quantiles: As for `evaluate`.

    Returns:
        `Findings`, which may be none.

    Raises:
        SparkEvalError: For a metric that is no mean over rows, a feature that cannot be cut, too many
            features, too few rows or clusters, or what `evaluate` refuses.

    Example:
        >>> trips = spark.range(4_800).selectExpr("id", "id % 24 AS hour", "1 AS label")
        >>> trips = trips.selectExpr("*", "int(hour < 18 OR id % 5 < 3) AS prediction")
        >>> found = se.find_slices(trips, task="binary", key="id")
        >>> found.to_pandas()[["slice", "rows", "value", "rest"]].values.tolist()
        [['hour >= 18', 1200, 0.4, 0.0]]
    """
    spec = SearchSpec.from_arguments(locals())
    df, metric = task_frame(df, spec), checked_metric(task_for(spec), metric)
    depth, top = whole_number("depth", depth, 1, MAX_DEPTH), whole_number("top", top, 1, MAX_FINDINGS)
    min_support = require_min_support(min_support)
    if confidence is None:
        raise SparkEvalError("confidence must be a level such as 0.95, since every finding is tested.")
    spec = replace(spec, confidence=None, metrics=[metric])
    losses = row_losses(
        df,
        spec,
        [metric if isinstance(metric, str) else metric.name],
        model,
        against,
        dataset,
    )
    _require_rows(losses.rows, min_support)

    plan, manifest = losses.main.plan, losses.main.rows.manifest
    with explaining_user_sql_errors(spec):
        sample = draw_sample(losses, features_of(plan.further))
    units = _units_searched(sample, manifest.cluster)
    usable, notes = searchable(sample.features, features is None)
    if not usable:
        raise NothingToSearch(" ".join(["No feature can be cut.", *notes]))
    suspect = [] if features is not None else list(restatements(usable, sample, plan.task.has_classes))
    for text in suspect:
        warn(text)

    stage("Searching")
    fewest_rows = max(min_support, 2 * FEW_UNITS)
    proposed = candidates(usable, sample.losses, depth, fewest_rows, max(top, _USUAL_TOP) + _SPARE_CANDIDATES)
    table = _tested(losses, sample, proposed, min_support, confidence)
    notes += time_zone_note(losses, table["condition"])
    if len(table) > top:
        notes.append(f"top leaves out {counted(len(table) - top, 'more finding')}.")

    noise = SliceScorer.of(sample.losses, np.ones(sample.fingerprint.rows, dtype=bool), 0)
    visible = detectable_gap(noise, losses.rows, fewest_rows, units, losses.largest_gap)
    evaluated, reads_decisions = losses.evaluation.settings, losses.definition.reads == "predictions"
    settings = FindingsSettings(
        metric=losses.definition.name,
        direction=losses.definition.direction,
        model=losses.model,
        features=list(dict.fromkeys(binned.feature.column.name for binned in usable)),
        depth=depth,
        min_support=min_support,
        top=top,
        confidence=float(confidence),
        against=losses.against,
        dataset=None if dataset_column is None else losses.dataset,
        threshold=evaluated.thresholds.get(losses.model) if reads_decisions else None,
        key=evaluated.key,
        cluster=evaluated.cluster,
        seed=evaluated.seed,
        basis=evaluated.basis([losses.definition.name]),
    )
    warnings = [*losses.evaluation.warnings, *suspect]
    return Findings(
        settings,
        {"findings": table.head(top)},
        reason=_summary_text(losses, len(table), visible, noise.has_spread),
        rows=losses.rows,
        searched=sample.fingerprint.rows,
        candidates=len(proposed),
        visible_share=None if visible is None else visible[0],
        visible_gap=None if visible is None else visible[1],
        notes=[*warnings, *notes, *dropped_rows(losses.evaluation.dropped, plan.task.unit[1])],
        warnings=warnings,
        spark=df.sparkSession,
    )


def _require_rows(rows: int, min_support: int) -> None:
    if rows < MIN_ROWS:
        raise NothingToSearch(
            f"There are too few rows to search and then test: {rows:,}, where it takes {MIN_ROWS}. "
            "Give it more rows, or read these with se.worst_rows."
        )
    if rows < 2 * min_support:
        raise NothingToSearch(
            f"There are too few rows, {rows:,}, for a slice of min_support={min_support:,} and as many "
            "outside it. Lower min_support, or give it more rows."
        )


def _units_searched(sample: Sample, cluster: Sequence[str]) -> int:
    numbers = sample.losses.cluster
    units = sample.fingerprint.rows if numbers is None else int(numbers.max(initial=-1)) + 1
    if units < 2 * FEW_UNITS:
        what = f"clusters of {list(cluster)}" if cluster else "rows with weight"
        raise NothingToSearch(
            f"There are too few {what} to search and then test: the searched half has {units:,}, where it "
            f"takes {2 * FEW_UNITS}. Give it more rows{', or a finer cluster' if cluster else ''}."
        )
    return units


def _tested(
    losses: RowLosses, sample: Sample, proposed: Sequence[ProposedSlice], min_support: int, confidence: float
) -> pd.DataFrame:
    """The candidates that pass the test, the costliest first."""
    if not proposed:
        return FINDINGS.from_rows()
    begin_pass(f"Testing {counted(len(proposed), 'candidate')}")
    results = verdicts(measure(losses, sample, proposed), losses.against is not None, min_support, confidence)
    rules = [candidate.rule for candidate in proposed]
    names = {"slice": list(map(rule_in_words, rules)), "condition": list(map(rule_for_users, rules))}
    table = FINDINGS.from_columns({**names, **results})[results["holds"]]
    return table.sort_values("excess", ascending=False, kind="stable", ignore_index=True)


# The strength from which nearly nine in ten slices of three conditions are found, in benchmarks.findings.
_VISIBLE_STRENGTH = 45.0
_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def detectable_gap(
    scorer: SliceScorer, rows: int, fewest_rows: float, units: int, most_gap: float = math.inf
) -> tuple[float, float] | None:
    """A share of the rows, and about the smallest gap that the search would find in a slice of that size."""
    # Well above the least that can be tested, since it is chance how a slice's units fall.
    shares = [share for share in _SHARES if share * rows >= 1.5 * fewest_rows and share * units >= 50]
    gaps = ((share, scorer.gap_for(_VISIBLE_STRENGTH, share)) for share in shares if scorer.has_spread)
    return next((share_and_gap for share_and_gap in gaps if share_and_gap[1] <= most_gap), None)


def _summary_text(
    losses: RowLosses, findings: int, visible: tuple[float, float] | None, has_spread: bool
) -> str:
    """The answer in a few sentences, with what the search could have missed."""
    metric, model, against = losses.definition.name, losses.model, losses.against
    than = "elsewhere" if against is None else f"that of {against}"
    parts = []
    if against is not None and losses.mean_loss > 0:
        value, other = format_distinct(losses.overall(model), losses.overall(against))
        parts.append(f"Overall, the {metric} of {model} is {value}, against {other} for {against}.")
        than += " by more than elsewhere"
    claim = f"the {metric} of {model} is worse than {than}"
    if findings:
        parts.append(f"In {counted(findings, 'slice')}, {claim}, also on rows that the search did not see.")
        return " ".join([*parts, "Smaller faults may have been missed."])
    parts.append(f"No slice was found in which {claim}.")
    if not has_spread:
        parts.append("The rows that were searched all have about the same loss.")
    elif visible is None:
        parts.append("With so few rows or clusters, even a large fault could be missed.")
    else:
        share, gap = visible
        parts.append(
            f"A gap of about {format_number(float(f'{gap:.2g}'))} in {share:.0%} of the rows would "
            f"probably have been found, if the features mark those rows. A smaller fault may not."
        )
    return " ".join(parts)


def time_zone_note(losses: RowLosses, conditions: Iterable[str]) -> list[str]:
    """A note if some condition depends on the session's time zone."""
    sql, columns = " ".join(conditions), losses.main.plan.further
    if not any(given.type == T.TimestampType() and quoted(given.name) in sql for given in columns):
        return []
    zone = session_zone(losses.df.sparkSession)
    return [f"Times are in {zone}. In a session with another zone, a condition on one selects other rows."]
