"""Multilabel classification: any number of classes for each row, and perhaps a score for each class."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_eval.base.arguments import look_alike_note
from spark_eval.base.classes import Class, ClassSpace
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.limits import MAX_CLASSES
from spark_eval.columns.classes import array_of
from spark_eval.columns.source import Fields
from spark_eval.metrics.registry import AVERAGED, BY_CLASS, MULTILABEL, MetricDefinition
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
    SIZES,
    all_declared,
    label_column,
    require_declared,
    scored_classes,
)
from spark_eval.tasks.multilabel.rollup import CLASS, EXTRA, HIT, MISS, SetRollup
from spark_eval.tasks.multilabel.sets import SetFields, threshold_settings, with_thresholds
from spark_eval.tasks.task import (
    SCORE_CURVES,
    ColumnRoles,
    InputWarning,
    SortedList,
    Task,
    TaskInputs,
    Units,
    register_task,
)

_OUTSIDE = Term("scores_outside_0_to_1", "{is_outside}", "count")
_CLASS_TRIALS: dict[str, Callable[[Counts], Array]] = {
    "precision": lambda counts: counts.flagged,
    "recall": lambda counts: counts.positives,
    **dict.fromkeys(("f1", "jaccard"), lambda counts: counts.flagged + counts.fn),
}


@register_task
class Multilabel(Task):
    name = "multilabel"
    title = "Multilabel classification"
    keywords = ("scores", "logits", "classes", "threshold")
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
        return roles._replace(lists=roles.classes, classes=[])

    def to_units(self, df: DataFrame, spec: Spec) -> Units:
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
        return list(map(Measure, (*SIZES, LOGIT_OUTSIDE, _OUTSIDE)))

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
        return statistics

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
    if true and flagged and set(true).isdisjoint(flagged):
        yield no_common_class_note(name, *(list(map(space.shown, classes)) for classes in (true, flagged)))
    if rollup.has(LOGIT_OUTSIDE):
        yield logits_note(name, rollup.count(LOGIT_OUTSIDE), rollup.count(ROWS))
    if outside := rollup.count(_OUTSIDE):
        yield (
            f"The scores of model {name!r} are cut at 0.5, but lie outside 0 to 1 in {outside:,} of "
            f"{rollup.count(ROWS):,} rows. If they are logits, pass logits=True. Otherwise give threshold=."
        )


def _classes_in(cells: pa.Table, *outcomes: int) -> list[Class]:
    matching = cells.filter(pa.array(np.isin(cells[COPY].to_numpy(), outcomes)))
    return sorted(matching[CLASS].unique().to_pylist())
