"""The main pass: one scan for all counts and sums, and for what later passes need to find the same rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_eval.columns.source import Fields
from spark_eval.engine.aggregates import COUNT
from spark_eval.engine.custom_terms import explaining_user_sql_errors, with_custom_terms
from spark_eval.engine.deferred import (
    PARTITIONS,
    Deferred,
    hash_of_cell_keys,
    pays_to_defer_cells,
    with_deferred_cells,
)
from spark_eval.engine.group_hashes import GroupHashes, group_hashes
from spark_eval.engine.keys import can_defer_keys, check_keys, deferred_key_check
from spark_eval.engine.metric_choice import require_small_result
from spark_eval.engine.period_columns import PeriodSpec
from spark_eval.engine.plan import Plan, make_plan
from spark_eval.engine.row_checks import (
    DISTINCT_KEYS,
    centre_topic,
    count_by_dataset,
    count_dropped,
    kept_check_numbers,
    learn_from,
)
from spark_eval.engine.row_sketches import sketch_aggregates, sketches_in
from spark_eval.engine.rows import Rows
from spark_eval.engine.scan import Scan, cells_of_models, groups_of, scan_rows
from spark_eval.engine.score_sample import ScoreSample, columns_to_sample
from spark_eval.engine.slice_columns import find_quantile_edges
from spark_eval.engine.stacked_models import stack_models
from spark_eval.engine.training_rows import training_datasets
from spark_eval.spark.hashing import Fingerprint
from spark_eval.spark.progress import begin_pass
from spark_eval.spec.spec import Spec
from spark_eval.statistics.arrays import Array, positions_in
from spark_eval.statistics.groups import DATASET, Grouping
from spark_eval.statistics.measures import (
    CLUSTER_BITS,
    DIFFERENT_PREDICTIONS,
    DIFFERENT_SCORES,
    FIRST_TIME,
    LAST_TIME,
    ROWS,
    Measure,
    field_names,
    squared,
)
from spark_eval.statistics.sketches import RowSketch
from spark_eval.statistics.statistics import ModelSettings, ModelStatistics, Statistics, count_rows
from spark_eval.tasks.task import Units, units_of

_CHECKSUM = "sum(checksum)"


@dataclass(frozen=True)
class MainPass:
    """The result of the main pass.

    `fingerprints` and `group_hashes` are filled only if a later pass follows. Until the `deferred` work is
    done, `statistics` may have cells for the overall groups alone.
    """

    plan: Plan
    rows: Rows  # only the valid ones
    statistics: Statistics
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)  # by dataset
    group_hashes: list[GroupHashes] = field(default_factory=list)  # by slicing
    dropped_by_dataset: dict[str, dict[str, int]] = field(default_factory=dict)  # only by period
    sketches: dict[str, RowSketch] = field(default_factory=dict)  # the same
    score_sample: ScoreSample | None = None
    with_unlabelled: MainPass | None = None  # for drift: the same, with those rows too
    deferred: tuple[Deferred, ...] = ()

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint.total(self.fingerprints.values())

    def fingerprint_of(self, dataset: str | None) -> Fingerprint:
        """The fingerprint of one dataset, or with None of all."""
        return self.fingerprint if dataset is None else self.fingerprints[dataset]


def run_main_pass(
    df: DataFrame,
    spec: Spec,
    reads_again: bool = False,
    earlier: MainPass | None = None,
    may_defer: bool = False,
) -> MainPass:
    """Check the table and compute its statistics.

    `reads_again` says that the caller will make a pass beyond those that the spec's metrics and curves need.
    The checks of an `earlier` pass over the same table are not repeated. With `may_defer`, work may be left
    to the sorted pass, so the caller must read the statistics through `with_later_passes`.
    """
    units = units_of(df, spec)
    plan = make_plan(units, earlier.plan.inputs.source.learned if earlier else None)
    may_defer = (
        may_defer and _has_metric_that_sorts(plan) and any("sorted" in fields for fields in plan.rows.fields)
    )
    checks_keys = bool(units.spec.keys) and not (earlier or units.has_unique_keys or spec.has_checked_keys)
    defers_keys = checks_keys and can_defer_keys(units)

    training = earlier.statistics.manifest.training_datasets if earlier else training_datasets(df, spec)
    shared_keys = earlier.statistics.manifest.shared_keys if earlier else ()
    if checks_keys and not defers_keys:
        begin_pass("Checking the keys")
        shared_keys = check_keys(units)
    main = _pass_over(units, plan, reads_again, may_defer)
    if defers_keys:
        statistics = main.statistics
        count = int(count_rows(statistics, next(iter(statistics.models))).all[statistics.overall].sum())
        if may_defer and not statistics.dropped:  # A dropped row's key counts too, and reaches no worker.
            check = deferred_key_check(units, main.rows, main.plan.key, count)
            main = replace(main, deferred=(*main.deferred, check))
        else:
            begin_pass("Checking the keys")
            shared_keys = check_keys(units, count + sum(statistics.dropped.values()))
    manifest = replace(main.statistics.manifest, training_datasets=training, shared_keys=shared_keys)
    return replace(main, statistics=replace(main.statistics, manifest=manifest))


def _pass_over(units: Units, plan: Plan, reads_again: bool, may_defer: bool) -> MainPass:
    """Scan the rows. If an assumption of the plan fails, make a new plan and scan again."""
    spec = units.spec
    if edges := find_quantile_edges(plan.inputs.source, spec):
        plan = make_plan(units, {**plan.inputs.source.learned, **edges})
    plain_rows = with_custom_terms(plan)
    rows = _with_disagreements(plan, plain_rows, plain_rows.fields)
    reads_again = reads_again or needs_later_passes(plan) or bool(plan.drift)
    begin_pass("Counting")
    source, measures = plan.inputs.source, _measures_of_models(plan, rows.fields)
    extras = [sql for assumption in source.assumptions for sql in assumption.aggregates]
    sliced, defers_cells = rows, may_defer and pays_to_defer_cells(rows, plan.task, measures)
    if defers_cells:
        rows = rows.overall
        extras += [hash_of_cell_keys(plan.task), PARTITIONS]
    if reads_again:
        extras.append(_CHECKSUM)
    if rows.manifest.is_long and spec.keys:
        extras.append(DISTINCT_KEYS)
    if isinstance(spec, PeriodSpec):
        extras += chain(*sketch_aggregates(rows.manifest, spec))
    sampled = columns_to_sample(rows, plan.task) if reads_again else []

    def run(scanned: Rows, aggregates: Sequence[str]) -> Scan:
        with explaining_user_sql_errors(spec):
            return scan_rows(scanned, plan.task, measures, aggregates, reads_again, sampled)

    scan = None
    if stacked := stack_models(plan, plain_rows):
        stacked = replace(stacked, rows=_with_disagreements(plan, stacked.rows, plain_rows.fields))
        scan = stacked.scan(run, rows, extras)
    scan = scan or run(rows, extras)
    if learned := learn_from(scan, source.assumptions, measures):
        return _pass_over(units, make_plan(units, {**source.learned, **learned}), reads_again, may_defer)
    dropped = count_dropped(scan, plan.checks)
    dropped_by_dataset = count_by_dataset(scan, plan.checks) if dropped and rows.manifest.is_by_period else {}
    scan = scan.where(np.isin(scan.key("failed_check"), kept_check_numbers(plan.checks)))
    grouping, is_valid = groups_of(scan), scan.key("failed_check") == 0
    statistics = Statistics(rows.manifest, grouping.table, _models(plan, scan, grouping, measures), dropped)
    valid = rows.valid
    statistics = plan.task.checked(statistics, plan.inputs, rows.fields, valid)
    require_small_result(statistics, plan.metrics)
    valid_rows = replace(rows, df=valid) if dropped or not is_valid.all() else rows
    main = MainPass(plan, valid_rows, statistics, dropped_by_dataset=dropped_by_dataset)
    if isinstance(spec, PeriodSpec):
        main = replace(main, sketches=sketches_in(scan, source, spec))
    if not reads_again:
        return main
    main = replace(main, group_hashes=group_hashes(scan, grouping))
    if plan.drift:
        kept = rows.with_failed_checks(kept_check_numbers(plan.checks))
        every_row = replace(main, rows=replace(rows, df=kept), fingerprints=_fingerprints(scan))
        main = replace(main, with_unlabelled=every_row)
    scan = scan.where(is_valid)
    sample = ScoreSample.in_scan(scan, sampled) if sampled else None
    main = replace(main, fingerprints=_fingerprints(scan), score_sample=sample)
    if not defers_cells:
        return main
    sliced = replace(sliced, df=main.rows.df)
    if found := with_deferred_cells(plan, sliced, scan, statistics):
        statistics, hashes, cells = found
        return replace(main, rows=sliced, statistics=statistics, group_hashes=hashes, deferred=(cells,))
    return _pass_over(units, plan, reads_again, may_defer=False)


def _models(
    plan: Plan, scan: Scan, grouping: Grouping, measures: Sequence[Sequence[Measure]]
) -> dict[str, ModelStatistics]:
    def cells_where(keep: Array) -> Iterator[pa.Table]:
        kept = (
            grouping if keep.all() else Grouping(grouping.table, grouping.rows[keep], grouping.groups[keep])
        )
        return cells_of_models(scan, kept, plan.task.cell_keys, measures)

    is_valid = (scan.key("failed_check") == 0)[grouping.rows]
    unlabelled = [None] * len(measures) if is_valid.all() else cells_where(~is_valid)
    return {
        name: ModelStatistics(settings, tuple(model_measures), cells, unlabelled=others)
        for (name, settings), model_measures, cells, others in zip(
            _model_settings(plan).items(), measures, cells_where(is_valid), unlabelled, strict=True
        )
    }


def needs_later_passes(plan: Plan) -> bool:
    return bool(plan.rows.manifest.curves) or _has_metric_that_sorts(plan)


def _has_metric_that_sorts(plan: Plan) -> bool:
    return any(metric.definition.needs.needs_sort for metric in plan.metrics)


def _with_disagreements(plan: Plan, rows: Rows, wide: Sequence[Fields]) -> Rows:
    """In wide input, add the fields that count the rows on which each model differs from the baseline.

    `wide` has the fields from before any stacking. The baseline's come from there, since a stacked row's own
    fields are those of just one model.
    """
    manifest, decision = rows.manifest, plan.task.decision_field
    if manifest.baseline is None or manifest.is_long or manifest.buckets == 1 or plan.task.has_lists:
        return rows
    position = [model.name for model in plan.inputs.models].index(manifest.baseline)
    fields, baseline = list(map(dict, rows.fields)), wide[position]
    for model, model_fields in enumerate(fields):
        for name, differs in ((decision, "prediction_differs"), ("score", "score_differs")):
            if model != position and name in model_fields and name in baseline:
                model_fields[differs] = f"({model_fields[name]}) != ({baseline[name]})"
    return replace(rows, fields=fields)


def _measures_of_models(plan: Plan, fields: Sequence[Fields]) -> list[list[Measure]]:
    """The measures to compute for each model. A model skips those whose fields it lacks."""
    manifest = plan.rows.manifest
    weights = [None, manifest.weight, *manifest.metrics.values()]
    if manifest.buckets > 1:
        weights += [squared(weight) for weight in weights]
    for metric in plan.metrics:
        weights += manifest.cost_weights(metric.weight) if metric.definition.reads_costs else []
    measures = [*(Measure(ROWS, weight) for weight in weights), *plan.task.measures(weights)]
    for metric in plan.metrics:
        if not metric.definition.needs.needs_sort:
            measures += [Measure(term, metric.weight) for term in metric.definition.terms]
    measures += [Measure(DIFFERENT_PREDICTIONS), Measure(DIFFERENT_SCORES)]
    if manifest.time is not None:
        measures += [Measure(FIRST_TIME), Measure(LAST_TIME)]
    if manifest.cluster and manifest.buckets > 1:
        measures.append(Measure(CLUSTER_BITS))
    learned = plan.inputs.source.learned
    measures = [
        replace(measure, centre=learned.get(centre_topic(measure), 0.0))
        if measure.term.rule == "moments"
        else measure
        for measure in measures
    ]
    reads = {measure: set(field_names(measure.term)) for measure in measures}
    return [
        [measure for measure, names in reads.items() if names <= model_fields.keys()]
        for model_fields in fields
    ]


def _model_settings(plan: Plan) -> dict[str, ModelSettings]:
    declared = plan.task.declared_classes(plan.inputs)
    return {
        model.name: ModelSettings(
            has_scores=model.score is not None,
            decides=model.decides,
            threshold=model.threshold,
            classes=tuple(classes),
            logits=model.logits,
            cuts_at_a_half=model.cuts_at_a_half,
            lower_is_better=bool(model.lower_is_better) and model.score is not None,
        )
        for model, classes in zip(plan.inputs.models, declared, strict=True)
    }


def _fingerprints(scan: Scan) -> dict[str, Fingerprint]:
    once = scan.each_row_once()
    datasets = once.table[DATASET].unique().to_pylist()
    totals = np.zeros((len(datasets), 2), dtype=np.int64)
    of_cells = np.column_stack([once.result(sql).to_numpy() for sql in (COUNT, _CHECKSUM)])
    np.add.at(totals, positions_in(once.table[DATASET], datasets), of_cells)
    return {name: Fingerprint(*total) for name, total in zip(datasets, totals.tolist(), strict=True)}
