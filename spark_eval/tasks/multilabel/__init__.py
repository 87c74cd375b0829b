"""Multilabel classification: any number of classes for each row, and perhaps a score for each class."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.arguments import look_alike_note
from spark_eval.base.classes import Class, ClassSpace
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.columns.classes import array_of
from spark_eval.columns.source import Fields, InputColumn
from spark_eval.metrics.registry import AVERAGED, BY_CLASS, MULTILABEL, MetricDefinition
from spark_eval.spark.columns import column, find_field, quoted
from spark_eval.spec.models import Model
from spark_eval.spec.spec import Spec
from spark_eval.statistics.arrays import Array
from spark_eval.statistics.counts import ClassCounts, Counts
from spark_eval.statistics.groups import COPY
from spark_eval.statistics.manifest import ClassRules
from spark_eval.statistics.measures import ROWS, Measure, Term, Weight
from spark_eval.statistics.rollup import Rollup
from spark_eval.statistics.statistics import Statistics
from spark_eval.tasks.classes.class_warnings import LOGIT_OUTSIDE, logits_note, no_common_class_note
from spark_eval.tasks.classes.classifier import (
    DISTANCE_FROM_A_HALF,
    SIZES,
    all_declared,
    label_column,
    require_declared,
    scored_classes,
    with_checked_default_thresholds,
)
from spark_eval.tasks.classes.misread_classes import require_common_class, require_one_spelling
from spark_eval.tasks.multilabel.class_order import class_order_note
from spark_eval.tasks.multilabel.rollup import CLASS, EXTRA, HIT, MISS, SetRollup
from spark_eval.tasks.multilabel.sets import SetFields
from spark_eval.tasks.multilabel.thresholds import threshold_settings, with_thresholds
from spark_eval.tasks.task import (
    SCORE_CURVES,
    ColumnRoles,
    InputWarning,
    SortedList,
    Task,
    TaskInputs,
    Units,
    register_task,
    task_frame,
)

# Above 0 if many rows repeat a class, and over four in five of those have two lists of one length.
_ALIGNED = Term("aligned_repeats", "CASE {is_aligned} WHEN true THEN 1D WHEN false THEN -4D ELSE -0.1D END")
_CLASS_TRIALS: dict[str, Callable[[Counts], Array]] = {
    "precision": lambda counts: counts.flagged,
    "recall": lambda counts: counts.positives,
    **dict.fromkeys(("f1", "jaccard"), lambda counts: counts.flagged + counts.fn),
}


@register_task
class Multilabel(Task):
    name = "multilabel"
    title = "Multilabel classification"
    keywords = ("scores", "logits", "classes", "threshold", "padding", "multi_hot")
    metric_sets = (BY_CLASS, AVERAGED, MULTILABEL)
    usual_metrics = (
        "subset_accuracy",
        "hamming_loss",
        "precision",
        "recall",
        "f1",
        "precision_micro",
        "recall_micro",
        "f1_micro",
        "f1_macro",
    )
    headline_metrics = ("f1_micro", "f1_macro", "f1")
    error_metric = "hamming_loss"
    row_losses = ("hamming_loss",)
    curves = SCORE_CURVES
    cell_keys: ClassVar[Mapping[str, str]] = {CLASS: "The classes", COPY: "The outcomes"}
    copied_fields = ("label", "predicted")
    has_classes = True
    measures_each_class = True
    has_lists = True
    takes_label_per_class = True
    can_be_fitted = False

    def metric(self, name: str) -> MetricDefinition:
        """Adjust the intervals of shared metrics: a row has several classes, so it can be several trials."""
        definition = super().metric(name)
        if definition.needs is ClassCounts and definition.interval == "share":
            definition = replace(definition, class_trials=_CLASS_TRIALS.get(name.partition("_")[0]))
        if definition.metric_set != AVERAGED or definition.needs is not ClassCounts:
            return definition
        return replace(
            definition, is_graded=definition.interval == "share", undefined="it would divide by no class"
        )

    def column_roles(self, spec: Spec) -> ColumnRoles:
        roles = super().column_roles(spec)
        label, predictions = roles.classes
        if isinstance(label, str):
            return roles._replace(lists=[label, predictions], classes=[])
        return roles._replace(lists=[predictions], classes=[label])

    def to_units(self, df: DataFrame, spec: Spec) -> Units:
        if not isinstance(spec.label, str):
            if spec.truth is None:
                df = _with_label_struct(df, spec, "label")
            else:
                truth = _with_label_struct(task_frame(spec.truth, spec, "truth"), spec, "label, in truth")
                spec = replace(spec, truth=truth)
            classes = spec.label_columns if spec.classes is None else spec.classes
            spec = replace(spec, label=spec.label_name, classes=classes)
        return Units(df, spec, settings=threshold_settings(spec.threshold))

    def prepare_models(self, models: list[Model], spec: Spec) -> list[Model]:
        return with_thresholds(models, spec.threshold)

    def fields(self, inputs: TaskInputs) -> list[Fields]:
        """`label` and `predicted` hold each class once. `true`, `flagged` and `hits` count classes."""
        return SetFields(inputs).of_each_model()

    def copies(self, df: DataFrame, fields: Fields) -> DataFrame:
        """The row itself, and a copy of it for each class that is true or predicted."""
        true, flagged = (f"coalesce({fields[name]}, array())" for name in self.copied_fields)
        df = df.selectExpr("*", f"posexplode(concat(array(NULL), {true}, {flagged})) AS (place, {CLASS})")
        is_true = f"place <= size({true})"
        of_true = f"IF(array_contains({flagged}, {CLASS}), {HIT}, {MISS})"
        of_flagged = f"IF(array_contains({true}, {CLASS}), NULL, {EXTRA})"
        outcome = f"CASE WHEN place = 0 THEN 0 WHEN {is_true} THEN {of_true} ELSE {of_flagged} END"
        return df.selectExpr("*", f"{outcome} AS {COPY}").where(f"{COPY} IS NOT NULL")

    def class_rules(self, inputs: TaskInputs) -> ClassRules:
        return ClassRules(SetFields(inputs).space)

    def declared_classes(self, inputs: TaskInputs) -> list[list[Class]]:
        columns = SetFields(inputs)
        return [columns.reader.classes_of(model) or [] for model in columns.models]

    def measures(self, weights: Sequence[Weight | None]) -> list[Measure]:
        return list(map(Measure, (*SIZES, LOGIT_OUTSIDE, DISTANCE_FROM_A_HALF, _ALIGNED)))

    def checked(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        classes = self.classes(statistics)
        if all(model.classes is not None for model in inputs.models):
            require_declared(classes, all_declared(statistics))
        for name, model in statistics.models.items():
            scored = scored_classes(statistics, name)
            true = _classes_in(model.cells, HIT, MISS) if model.settings.has_scores else []
            if unscored := sorted(set(true) - set(scored)):
                raise SparkEvalError(
                    f"{label_column(statistics)} holds {listing(unscored, 5)}, for which model {name!r} has "
                    f"no score. Its scores stand for {listing(scored)}. Give every class one, or name them "
                    "in classes=."
                )
        self._require_sets(statistics, inputs)
        return self._with_order_notes(with_checked_default_thresholds(statistics), inputs, fields, rows)

    def _require_sets(self, statistics: Statistics, inputs: TaskInputs) -> None:
        """Refuse lists that are sequences, or that spell the label's classes in another way."""
        declared = all_declared(statistics)
        for model in inputs.models:
            rollup = Rollup.of(statistics, model.name).of_groups(statistics.overall)
            if rollup.count(_ALIGNED) > 0:
                raise SparkEvalError(
                    f"{inputs.label} and {model.prediction} repeat classes, in lists of equal length. Those "
                    "look like a tag for each token, and not like sets. To compare them place by place, "
                    "explode both and use task='multiclass'. If they are sets, pass multi_hot=False."
                )
            true, flagged = (_classes_in(rollup.model.cells, HIT, other) for other in (MISS, EXTRA))
            require_one_spelling(true, flagged, declared)
            if model.prediction is not None and not rollup.has(SIZES[0]):
                require_common_class(statistics, model, true, flagged)

    def _with_order_notes(
        self, statistics: Statistics, inputs: TaskInputs, fields: list[Fields], rows: DataFrame
    ) -> Statistics:
        manifest, rollups = statistics.manifest, self.rollups(statistics)
        doubts = dict(manifest.doubted_outputs)
        for position, model in enumerate(inputs.models):
            goes_by_position = model.score is not None or model.classes is not None
            if goes_by_position and statistics.models[model.name].settings.decides:
                own = rows.where(f"model = {position}") if manifest.is_long else rows
                pairs = own.selectExpr("label AS actual", fields[position]["predicted"])
                rollup = rollups[model.name].of_groups(statistics.overall)
                assert isinstance(rollup, SetRollup)
                if note := class_order_note(model.name, rollup, pairs, manifest.classes.space):
                    doubts[note] = model.name
        return replace(statistics, manifest=replace(manifest, doubted_outputs=doubts))

    def sort_target(self, statistics: Statistics) -> str:
        return f"transform(label, x -> int(array_position({array_of(self.classes(statistics))}, x)) - 1)"

    def sorted_lists(self, statistics: Statistics) -> dict[str, list[SortedList]]:
        positions = {value: position for position, value in enumerate(self.classes(statistics))}
        return {
            name: [
                SortedList(positions[value], positions[value], entry, model.settings.logits)
                for entry, value in enumerate(
                    scored_classes(statistics, name) if model.settings.has_scores else []
                )
            ]
            for name, model in statistics.models.items()
        }

    def loss_fields(self, statistics: Statistics, inputs: TaskInputs, fields: Fields) -> Fields:
        return {"classes": str(len(self.classes(statistics)))}

    def drift_score(self, fields: Fields) -> str | None:
        return f"array_max({fields['score']})" if "score" in fields else None

    def classes(self, statistics: Statistics) -> list[Class]:
        """The classes that are true, predicted, scored or declared for any model."""
        classes = {value for name in statistics.models for value in scored_classes(statistics, name)}
        for model in statistics.models.values():
            for cells in (model.cells, model.unlabelled):
                classes.update([] if cells is None else _classes_in(cells, HIT, MISS, EXTRA))
        if not 0 < len(classes) <= MAX_CLASSES:
            raise SparkEvalError(
                f"{label_column(statistics)} and the predictions hold {len(classes):,} classes, where "
                f"it takes from 1 to {MAX_CLASSES:,}. Name them in classes=, or for very many use "
                "task='ranking'."
            )
        return sorted(classes)

    def class_names(self, statistics: Statistics) -> list[str]:
        return list(map(statistics.manifest.classes.space.text, self.classes(statistics)))

    def rollups(self, statistics: Statistics) -> dict[str, Rollup]:
        classes = self.classes(statistics)
        return {model: SetRollup.of(statistics, model, classes=classes) for model in statistics.models}

    def input_warnings(
        self, statistics: Statistics, rollups: Mapping[str, Rollup], metrics: Sequence[MetricDefinition]
    ) -> list[InputWarning]:
        space = statistics.manifest.classes.space
        warnings = [
            InputWarning(text, name)
            for name, rollup in rollups.items()
            for text in _model_warnings(name, rollup, space)
        ]
        if space.is_text:
            alike = look_alike_note("The label or a prediction", "classes", self.class_names(statistics))
            warnings.insert(0, InputWarning(alike))
        return warnings


def _model_warnings(name: str, rollup: Rollup, space: ClassSpace) -> Iterator[str | None]:
    true, flagged = (_classes_in(rollup.model.cells, HIT, other) for other in (MISS, EXTRA))
    if rollup.model.settings.decides and true and flagged and set(true).isdisjoint(flagged):
        yield no_common_class_note(name, *(list(map(space.shown, classes)) for classes in (true, flagged)))
    if rollup.has(LOGIT_OUTSIDE):
        yield logits_note(name, rollup.count(LOGIT_OUTSIDE), rollup.count(ROWS))


def _with_label_struct(table: DataFrame, spec: Spec, role: str) -> DataFrame:
    """Combine a column per class into one. It is null, and so unlabelled, where they all are."""
    fields = [find_field(table.schema, name, role) for name in spec.label_columns]
    if len({field.name for field in fields}) < max(len(fields), 2):
        raise SparkEvalError(f"A list in label must name two columns or more, each once, not {spec.label!r}.")
    struct = F.struct(*(column(name).alias(name) for name in spec.label_columns))
    has_label = " OR ".join(f"NOT {InputColumn(field, role, quoted(field.name)).missing}" for field in fields)
    return table.select("*", F.when(F.expr(has_label), struct).alias(spec.label_name))


def _classes_in(cells: pa.Table, *outcomes: int) -> list[Class]:
    matching = cells.filter(pa.array(np.isin(cells[COPY].to_numpy(), outcomes)))
    return sorted(matching[CLASS].unique().to_pylist())
