"""From the user's table and keywords to the rows that every pass reads. Schema errors are raised here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.core.columns import is_number, is_text, literal, wrong_type
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.values import as_number
from spark_eval.engine.measures import Weight
from spark_eval.engine.rows import Rows, SliceColumn
from spark_eval.evaluation import faults
from spark_eval.evaluation.class_space import array_of, choose_space
from spark_eval.evaluation.fields import Classifiers, regression_fields
from spark_eval.evaluation.identity import labelled_source, unmatched
from spark_eval.evaluation.models import Model, find_models, model_named
from spark_eval.evaluation.request import Spec
from spark_eval.evaluation.source import Input, RowCheck, SourceColumns
from spark_eval.evaluation.wanted import WantedMetric, choose_metrics, with_weights
from spark_eval.intervals.jackknife import BUCKETS


@dataclass(frozen=True)
class Plan:
    request: Spec
    rows: Rows
    label: Input
    models: list[Model]
    baseline: int | None
    metrics: list[WantedMetric]
    weight: Weight  # of the confusion table and the curves
    checks: list[RowCheck]
    classifiers: Classifiers | None

    @property
    def pairs_rows(self) -> bool:
        """Whether the models are known to have been scored on the same rows."""
        return not self.rows.long or bool(self.request.keys)


def make_plan(df: DataFrame, request: Spec) -> Plan:
    source = labelled_source(df, request)
    label = source.take(request.label, "label")
    slicings = _slicings(source, request)
    identity = _derive_identity(source, request)
    models = find_models(df, source, request)
    names = [model.name for model in models]
    baseline = (
        None if request.baseline is None else names.index(model_named(request.baseline, names, "baseline"))
    )
    metrics = choose_metrics(request, models)
    classifiers = (
        None if request.task == "regression" else _classifiers(source, label, models, metrics, request)
    )
    fields = classifiers.fields(models) if classifiers else regression_fields(source, label, models)
    metrics, weight = with_weights(metrics, source, request)
    long = request.model_column is not None
    window = _derive_model(source, request, names, identity) if long else None

    selected = source.select()
    if window:
        selected = selected.selectExpr(
            "*", *(f"{sql} OVER ({window}) AS {name}" for name, sql in _OF_KEY.items())
        )
    checks = faults.in_order(source.checks, len(models) * long)
    hashed = ["label", *["dataset"] * bool(request.dataset_column), *["model"] * long]
    hashed += [column.sql for slicing in slicings for column in slicing] + [
        m.weight for m in metrics if m.weight
    ]
    hashed += [own.get("score") or own.get("hard_prediction") or own["predicted"] for own in fields]
    selected = selected.selectExpr(
        "*",
        f"{faults.fault_sql(checks)} AS fault",
        # Twenty bits of each row's hash can be added up over trillions of rows.
        f"int(xxhash64({', '.join(dict.fromkeys(hashed))}) & 1048575) AS fingerprint",
        *_buckets(request, identity),
        *["1 / models_of_key AS share_of_key"] * bool(window),
    )
    if window:
        selected = faults.drop_for_every_model(selected, checks, window)
    buckets = 1 if request.confidence is None else BUCKETS
    rows = Rows(selected, request.task, fields, long, slicings, request.dataset_column, buckets)
    return Plan(request, rows, label, models, baseline, metrics, weight, checks, classifiers)


def _slicings(source: SourceColumns, request: Spec) -> list[tuple[SliceColumn, ...]]:
    slicings: dict[frozenset[SliceColumn], tuple[SliceColumn, ...]] = {frozenset(): ()}
    for names in request.slicings:
        columns = []
        for given in (source.take(name, "slices") for name in names):
            sql = source.derive(given.as_identity(), f"slice_of_{given.sql}")
            columns.append(SliceColumn(given.name, sql, is_number(given.type)))
        slicings.setdefault(frozenset(columns), tuple(dict.fromkeys(columns)))
    return list(slicings.values())


def _derive_identity(source: SourceColumns, request: Spec) -> dict[str, list[str]]:
    """The columns that say where a row belongs, by keyword."""
    named: dict[str, Sequence[str | None]] = {
        "dataset_column": [request.dataset_column],
        "cluster": request.clusters,
        "key": request.keys,
    }
    identity: dict[str, list[str]] = {keyword: [] for keyword in named}
    for keyword, names in named.items():
        for given in (source.take(name, keyword) for name in names if name is not None):
            sql = source.derive(given.as_identity(), "dataset" if keyword == "dataset_column" else None)
            identity[keyword].append(sql)
            if keyword != "key":
                source.checks.append(
                    RowCheck(given.missing, f"{given} is null", "Fill it in, or filter those rows out.")
                )
    if request.time is not None:
        given = source.take(request.time, "time")
        if not (
            is_text(given.type) or isinstance(given.type, T.DateType | T.TimestampType | T.TimestampNTZType)
        ):
            raise wrong_type(
                given.field, "time", "a timestamp or a date", "Convert it, as with timestamp_seconds."
            )
        source.derive(f"unix_micros(try_cast({given.sql} AS TIMESTAMP))", "time")
        source.checks.append(
            RowCheck("time IS NULL", f"{given} is null or no time", "Fix those rows, or give days= instead.")
        )
    return identity


_OF_KEY = {"models_of_key": "count(1)", "least_label": "min(label)", "greatest_label": "max(label)"}


def _derive_model(
    source: SourceColumns, request: Spec, names: list[str], identity: dict[str, list[str]]
) -> str | None:
    """For long input. With a key, gives the window that holds one row of every model."""
    given = source.take(request.model_column, "model_column")
    source.derive(f"int(array_position({array_of(names)}, CAST({given.sql} AS STRING))) - 1", "model")
    source.checks.append(
        RowCheck(
            "model < 0", f"{given} names a new model", "The table changed while it was read. Store it first."
        )
    )
    if not request.keys:
        return None
    subject = f"Key {request.keys} is missing for another model"
    # Ahead of the checks on values, but behind the join's own.
    place = sum(check.cause.startswith("unmatched") for check in source.checks)
    source.checks.insert(
        place, unmatched(f"models_of_key < {len(names)}", subject, "not scored by every model", request)
    )
    source.checks.append(
        RowCheck(
            "least_label != greatest_label",
            f"The label of key {request.keys} differs between models",
            "Give each key one label.",
        )
    )
    return f"PARTITION BY {', '.join(identity['key'] + identity['dataset_column'])}"


def _classifiers(
    source: SourceColumns,
    label: Input,
    models: Sequence[Model],
    metrics: Sequence[WantedMetric],
    request: Spec,
) -> Classifiers:
    binary = request.task == "binary"
    space = choose_space(label, models, request.positive, binary)
    words = [value for model in models for value in model.classes or [] if as_number(value) is None]
    if binary and request.positive is None and words:
        raise SparkEvalError(
            f"The classes are {listing(dict.fromkeys(words))}. Name the positive one with positive=."
        )
    positive = space.of(1 if request.positive is None else request.positive, "positive") if binary else None
    strict = [
        m.definition.name for m in metrics if m.definition.reads == "probabilities" and not m.by_default
    ]
    return Classifiers(source, label, space, positive, strict[0] if strict else None)


def _buckets(request: Spec, identity: dict[str, list[str]]) -> list[str]:
    if request.confidence is None:
        return []
    # Never the row's content: equal rows would share a bucket and look like a cluster.
    unit = identity["cluster"] or identity["key"] or ["monotonically_increasing_id()"]
    hashed = f"xxhash64({literal(int(request.seed))}, {', '.join(unit)})"
    bit = f"shiftleft(1L, int(shiftright({hashed}, 32) & 63)) AS cluster_bit"
    return [f"tinyint({hashed} & {BUCKETS - 1}) AS bucket", *[bit] * bool(identity["cluster"])]
