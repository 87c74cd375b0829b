"""Turns the user's table and keywords into the rows that every pass reads. Schema errors are raised here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import types as T

from spark_eval.base.arguments import find_name
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import as_text
from spark_eval.columns.assumptions import Assumption, Learned, ScanFacts
from spark_eval.columns.source import Fields, InputColumn, RowCheck, SourceColumns
from spark_eval.engine import row_checks
from spark_eval.engine.matching import (
    derive_model,
    drop_for_every_model,
    labelled_source,
    with_columns_of_key,
)
from spark_eval.engine.metric_choice import ChosenMetric, choose_metrics
from spark_eval.engine.period_columns import (
    DriftColumn,
    PeriodSpec,
    add_time_checks,
    allow_unlabelled,
    derive_drift,
)
from spark_eval.engine.row_sketches import derive_sketched_columns
from spark_eval.engine.rows import Rows
from spark_eval.engine.slice_columns import derive_slices
from spark_eval.engine.weights import Weights
from spark_eval.metrics.registry import MetricDefinition
from spark_eval.spark.columns import is_text
from spark_eval.spark.hashing import present_hash, row_checksum
from spark_eval.spark.text_columns import collated, collation_of
from spark_eval.spark.times import epoch_micros, parse_time, require_time
from spark_eval.spec.models import Model, find_models
from spark_eval.spec.spec import Spec, dropped_roles
from spark_eval.statistics.manifest import BUCKETS, Manifest
from spark_eval.statistics.measures import field_names
from spark_eval.tasks.task import Task, TaskInputs, Units, task_for


@dataclass(frozen=True)
class Plan:
    """Everything that the passes need: the rows as a lazy DataFrame, their checks, and the metrics."""

    task: Task
    inputs: TaskInputs
    rows: Rows
    metrics: list[ChosenMetric]
    checks: list[RowCheck]  # check n sets `failed_check` to n + 1
    drift: list[DriftColumn]
    key: list[str]  # the columns of `rows` that hold it
    further: list[InputColumn]  # from `Spec.take_further`


def make_plan(units: Units, learned: Learned | None = None) -> Plan:
    """Resolve the columns, the models and the metrics. `learned` corrects assumptions that an earlier scan
    refuted.

    This reads almost no data: only the models' names in long input, and the first keys of a map of scores.
    """
    spec = units.spec
    task, source = task_for(spec), labelled_source(units, learned or {})
    if spec.model_column is not None and source.dropped_roles and not spec.keys:
        raise SparkEvalError(
            "With model_column, invalid='drop' needs key=, so that a row is dropped for every model."
        )
    label = source.take(spec.label, "label")
    if isinstance(spec, PeriodSpec):
        add_time_checks(source, spec)
    slicings, slice_sql = derive_slices(source, spec)
    dataset = _derive_identity(source, [spec.dataset_column], "dataset_column", "dataset")
    cluster = _derive_identity(source, spec.clusters, "cluster")
    key = [source.derive(source.take(name, "key").key_sql()) for name in spec.keys]
    from_spec = _manifest_from_spec(spec)
    time_is_date = from_spec.time is not None and derive_time(source, from_spec.time)

    models = find_models(
        units.df, source, spec, "scores" in task.keywords, task.measures_each_class, task.has_classes
    )
    models = task.prepare_models(models, spec)
    names = [model.name for model in models]
    baseline = None if spec.baseline is None else find_name("model", spec.baseline, names, "baseline")
    metrics = choose_metrics(task, spec, models)
    definitions = [metric.definition for metric in metrics]
    inputs = TaskInputs(source, label, models, spec, _first_to_need_probabilities(metrics), definitions)
    fields, weights = task.fields(inputs), Weights(source, spec.is_by_period)
    pool = task.pool(inputs)
    _require_fields(task, metrics, models, fields)
    metrics, weight = weights.assign(metrics, spec)
    for metric in metrics:
        extra_columns(source, metric.definition)
    manifest = replace(
        from_spec,
        label=label.name,
        metrics={metric.name: metric.weight for metric in metrics},
        slicings=slicings,
        weight=weight,
        classes=task.class_rules(inputs),
        baseline=baseline,
        task_settings=dict(units.settings),
        time_is_date=time_is_date,
        scales_of_squares=weights.scales_of_squares(spec.confidence is not None),
        notes=tuple(dict.fromkeys(source.notes)),
        remarks=tuple(units.remarks),
        doubted_outputs=source.doubted_outputs,
        cluster_is_text=tuple(is_text(source.take(name, "cluster").type) for name in spec.clusters),
    )
    weights.take_costs(manifest, metrics)
    if dataset:
        given = source.take(spec.dataset_column, "dataset_column")
        manifest = replace(
            manifest, dataset_spelling=given.spelling, dataset_collation=collation_of(given.type)
        )

    checksummed = ["label", *dataset, *weights.columns.values()]
    checksummed += [model_fields.get("score") or model_fields["predicted"] for model_fields in fields]
    if manifest.is_long:
        derive_model(source, spec, models)
        checksummed.append("model")
    drift = []
    if isinstance(spec, PeriodSpec):
        allow_unlabelled(source, spec)
        derive_sketched_columns(source, spec)
        drift = derive_drift(inputs, fields, spec.drift)
    further = spec.take_extra_columns(source)
    checks = row_checks.in_order(source.checks, len(models) if manifest.is_long else 0)
    added = [
        f"{row_checks.failed_check_sql(checks)} AS failed_check",
        f"{row_checksum([*checksummed, *slice_sql.values()])} AS checksum",
        f"{row_checksum(checksummed)} AS checksum_without_slices",
    ]
    if manifest.buckets > 1:
        hashed = zip(cluster or key, spec.clusters or spec.keys, strict=True)
        units_of_buckets = [(sql, source.take(name, "key").key_type) for sql, name in hashed]
        added += _bucket_columns(manifest.seed, units_of_buckets, bool(cluster))
    if manifest.is_long and key:
        unit = [*key, *(collated(sql, manifest.dataset_collation) for sql in dataset)]
        df = with_columns_of_key(source.select(), unit).selectExpr("*", *added)
        df = drop_for_every_model(df, checks, unit)
    else:
        df = source.select().selectExpr("*", *added)
    rows = Rows(df, manifest, fields, slice_sql, weights.columns, pool)
    return Plan(task, inputs, rows, metrics, checks, drift, key, further)


def _manifest_from_spec(spec: Spec) -> Manifest:
    """The part of the manifest that needs no look at the table."""
    days: Any = spec.days
    if isinstance(days, Mapping):
        days = {as_text(dataset): float(count) for dataset, count in days.items()}
    elif days is not None:
        days = float(days)
    return Manifest(
        task=spec.task,
        label=spec.label,
        metrics={},
        dataset_column=spec.dataset_column,
        model_column=spec.model_column,
        key=tuple(spec.keys),
        cluster=tuple(spec.clusters),
        confidence=None if spec.confidence is None else float(spec.confidence),
        correction=spec.correction,
        dropped_roles=tuple(sorted(dropped_roles(spec.invalid))),
        unmatched=spec.unmatched,
        seed=int(spec.seed),
        days=days,
        time=None if spec.is_by_period else spec.time,  # A period knows its own days.
        is_by_period=spec.is_by_period,
        costs=spec.costs_by_text,
        curves="slices" if spec.curves == "slices" else bool(spec.curves),
    )


def extra_columns(source: SourceColumns, definition: MetricDefinition) -> dict[str, str]:
    """The SQL of each column that a custom metric's function gets by name."""
    return {name: source.take(name, f"columns of {definition.name!r}").sql for name in definition.columns}


def _derive_identity(
    source: SourceColumns, names: Sequence[str | None], keyword: str, as_name: str | None = None
) -> list[str]:
    """The SQL of columns that say where a row belongs, and so may not be null."""
    derived = []
    for given in (source.take(name, keyword) for name in names if name is not None):
        derived.append(source.derive(given.group_sql() if as_name else given.key_sql(), as_name))
        source.checks.append(
            RowCheck(given.missing, f"{given} is null", "Fill it in, or filter those rows out.")
        )
    return derived


def _require_fields(
    task: Task, metrics: Sequence[ChosenMetric], models: Sequence[Model], fields: Sequence[Fields]
) -> None:
    """Raise now if a task does not supply a field that a metric needs, and not after the scan."""
    for model, model_fields in zip(models, fields, strict=True):
        needed = {} if "score" in model_fields else {"predicted": "every model"}
        for definition in (metric.definition for metric in metrics if not metric.definition.per_row):
            if definition.reads == "predictions" or model.score is not None:
                needed |= {name: definition.name for term in definition.terms for name in field_names(term)}
        for name in needed.keys() - model_fields.keys():
            raise TypeError(
                f"{type(task).__name__}.fields gives no field {name!r}, which {needed[name]} needs."
            )


def _first_to_need_probabilities(metrics: Sequence[ChosenMetric]) -> str | None:
    named = [metric for metric in metrics if not metric.by_default]
    return next((metric.name for metric in named if metric.definition.reads == "probabilities"), None)


def _bucket_columns(seed: int, unit: list[tuple[str, T.DataType]], is_cluster: bool) -> list[str]:
    """The SQL that hashes each row into a bucket for the jackknife: by its cluster, its key or its
    position.
    """
    # Never the row's content: equal rows would share a bucket and look like a cluster.
    hashed = present_hash(unit or [("monotonically_increasing_id()", T.LongType())], seed)
    columns = [f"tinyint({hashed} & {BUCKETS - 1}) AS bucket"]
    if is_cluster:
        columns.append(f"shiftleft(1L, int(shiftright({hashed}, 32) & 63)) AS cluster_bit")
    return columns


_DATES_AS_TEXT = ("dates as text", "time")


def derive_time(source: SourceColumns, name: str) -> bool:
    """Derive the column `event_time`, in microseconds, and return whether the user's column holds dates."""
    given = source.take(name, "time")
    require_time(given.field, "time")
    is_date = isinstance(given.type, T.DateType) or _DATES_AS_TEXT in source.learned
    if is_date:  # A date is a whole day in every time zone, also where the clocks change.
        source.derive(epoch_micros(parse_time(given.sql, "DATE"), T.DateType()), "event_time")
    else:
        source.derive(f"unix_micros({parse_time(given.sql)})", "event_time")
    if is_text(given.type) and not is_date:
        text = f"trim({given.group_sql()})"
        has_clock = source.derive(f"length({text}) > length('2024-01-31') OR contains({text}, ':')")
        source.assumptions.append(
            Assumption(_DATES_AS_TEXT, partial(_are_dates, has_clock), largest=[has_clock])
        )
    fix = "Fix those rows, or give days= instead."
    source.checks.append(RowCheck("event_time IS NULL", f"{given} is null or no time", fix))
    return is_date


def _are_dates(has_clock: str, evidence: ScanFacts) -> bool | None:
    """True if no text has a time of day, which overturns the assumption that they are timestamps."""
    return True if evidence.largest(has_clock) is False else None
