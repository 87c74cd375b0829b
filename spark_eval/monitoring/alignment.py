"""Periods may differ in their metrics, slicings, models and intervals.

This gives them one shape, so that they merge.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spark_eval.statistics.groups import BUCKET, DATASET, GROUP, SLICING, keys_of, values_column
from spark_eval.statistics.manifest import Manifest, SliceColumn
from spark_eval.statistics.measures import DIFFERENT_PREDICTIONS, DIFFERENT_SCORES, Measure
from spark_eval.statistics.statistics import ModelSettings, ModelStatistics, Statistics, of_groups

_AGAINST_BASELINE = {Measure(DIFFERENT_PREDICTIONS).name, Measure(DIFFERENT_SCORES).name}


def slicings_of(manifest: Manifest) -> list[frozenset[str]]:
    return list(map(frozenset, manifest.slicing_names))


@dataclass(frozen=True)
class Alignment:
    """The union of what the periods have. The baseline and the confidence level are the latest period's."""

    manifest: Manifest
    models: dict[str, ModelStatistics]  # each model's measures, with an empty table of cells

    @classmethod
    def of(cls, parts: Sequence[Statistics]) -> Alignment:
        """`parts` are oldest first."""
        # A column that is all null may have any type, so periods with labels, or slice values, take priority.
        with_values = {
            column.name: column
            for part in parts
            for column in part.manifest.slice_columns
            if part.groups[values_column(column)].null_count < len(part.groups)
        }
        latest_first = parts[::-1]
        by_priority = sorted(
            latest_first, key=lambda part: not any(len(model.cells) for model in part.models.values())
        )
        manifest = replace(
            _manifest([part.manifest for part in latest_first], with_values),
            classes=by_priority[0].manifest.classes,
        )
        names = dict.fromkeys(name for part in latest_first for name in part.models)
        has_one_baseline = all(part.manifest.baseline == manifest.baseline for part in parts)
        example = next(iter(by_priority[0].models.values()))
        keys = keys_of(example.cells, example.measures).schema
        models = {
            name: _empty_model(
                [part.models[name] for part in by_priority if name in part.models], keys, has_one_baseline
            )
            for name in names
        }
        return cls(
            replace(manifest, baseline=manifest.baseline if manifest.baseline in models else None), models
        )

    def for_some(self, parts: Sequence[Statistics]) -> Alignment:
        """The same alignment, with the confidence level and the classes of just these periods."""
        alignment = Alignment.of(parts)
        manifest = replace(
            self.manifest, confidence=alignment.manifest.confidence, correction=alignment.manifest.correction
        )
        models = {}
        for name, model in self.models.items():
            classes = alignment.models[name].settings.classes if name in alignment.models else ()
            models[name] = replace(model, settings=replace(model.settings, classes=classes))
        return Alignment(manifest, models)

    def of_slicings(self, part: Statistics, slicings: Collection[frozenset[str]]) -> Statistics:
        """A period's statistics for just these slicings."""
        kept_slicings = [
            index for index, slicing in enumerate(slicings_of(part.manifest)) if slicing in slicings
        ]
        return of_groups(part, np.flatnonzero(np.isin(part.groups[SLICING].to_numpy(), kept_slicings)))

    def aligned(self, part: Statistics, dataset: str) -> Statistics:
        """A period's statistics in the common shape, without ranks or curves.

        A measure that the period lacks is filled with zeros, and `missing.py` later makes its metrics null.
        """
        ours = slicings_of(self.manifest)
        positions = np.array([ours.index(slicing) for slicing in slicings_of(part.manifest)])
        groups = self.groups(dataset, positions[part.groups[SLICING].to_numpy()], part.groups)
        models = {name: self._model(self.models[name], model) for name, model in part.models.items()}
        return replace(part, manifest=self.manifest, groups=groups, models=models)

    def empty(self, dataset: str) -> Statistics:
        return Statistics(self.manifest, self.groups(dataset, np.zeros(1, dtype=np.int64), pa.table({})), {})

    def groups(self, dataset: str, slicing: np.ndarray, values: pa.Table) -> pa.Table:
        columns = {DATASET: pa.repeat(dataset, len(slicing)), SLICING: slicing}
        for name in map(values_column, self.manifest.slice_columns):
            columns[name] = (
                values[name] if name in values.column_names else pa.nulls(len(slicing), pa.string())
            )
        return pa.table(columns)

    def _model(self, empty: ModelStatistics, model: ModelStatistics) -> ModelStatistics:
        centre_by_name = {measure.name: measure.centre for measure in model.measures}
        measures = tuple(
            replace(measure, centre=centre_by_name.get(measure.name, measure.centre))
            for measure in empty.measures
        )
        unlabelled = None if model.unlabelled is None else self._cells(model.unlabelled, empty.cells.schema)
        return replace(
            empty,
            measures=measures,
            cells=self._cells(model.cells, empty.cells.schema),
            unlabelled=unlabelled,
        )

    def _cells(self, cells: pa.Table, schema: pa.Schema) -> pa.Table:
        kept = set(cells.column_names) - ({BUCKET} if self.manifest.buckets == 1 else set())
        zeros = pa.array(np.zeros(len(cells), dtype=np.int64))
        columns = [(cells[field.name] if field.name in kept else zeros).cast(field.type) for field in schema]
        return pa.Table.from_arrays(columns, schema=schema)


def _manifest(latest_first: Sequence[Manifest], with_values: dict[str, SliceColumn]) -> Manifest:
    distinct: list[Manifest] = []
    for manifest in latest_first:
        if not distinct or manifest != distinct[-1]:
            distinct.append(manifest)
    latest = distinct[0]
    columns = {column.name: column for manifest in distinct[::-1] for column in manifest.slice_columns}
    columns |= with_values
    slicings: dict[frozenset[str], tuple[str, ...]] = {}
    for names in (names for manifest in distinct for names in manifest.slicing_names):
        slicings.setdefault(frozenset(names), names)
    has_intervals = all(manifest.confidence is not None for manifest in distinct)
    return replace(
        latest,
        metrics={name: weight for manifest in distinct for name, weight in manifest.metrics.items()},
        slicings=tuple(tuple(columns[name] for name in names) for names in slicings.values()),
        confidence=latest.confidence if has_intervals else None,
        correction=latest.correction if has_intervals else None,
        key=latest.key if all(manifest.key for manifest in distinct) else (),
        notes=tuple(dict.fromkeys(note for manifest in distinct for note in manifest.notes)),
        dataset_column=None,
        dataset_spelling=None,
    )


def _empty_model(
    models: Sequence[ModelStatistics], keys: pa.Schema, has_one_baseline: bool
) -> ModelStatistics:
    measures: dict[str, Measure] = {}
    for measure in (measure for model in models for measure in model.measures):
        measures.setdefault(measure.name, measure)
    for name in _AGAINST_BASELINE & measures.keys():
        if not (has_one_baseline and all(name in model.cells.column_names for model in models)):
            del measures[name]
    fields = [pa.field(GROUP, pa.int64()), *keys]
    for measure in measures.values():
        kind = pa.int64() if measure.term.rule == "bits" else pa.float64()
        fields += [pa.field(name, kind) for name in measure.columns]
    return ModelStatistics(_settings(models), tuple(measures.values()), pa.schema(fields).empty_table())


def _settings(models: Sequence[ModelStatistics]) -> ModelSettings:
    """A model's settings, with every class that it has had a score for."""
    kind = type(models[0].settings.classes[0]) if models[0].settings.classes else object
    classes = dict.fromkeys(
        class_ for model in models for class_ in model.settings.classes if isinstance(class_, kind)
    )
    return replace(models[0].settings, classes=tuple(classes))
