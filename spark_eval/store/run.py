"""A stored run: results on their way into a record, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from datetime import datetime, timezone
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from spark_eval.core.display import as_figure, as_html
from spark_eval.core.errors import SparkEvalError
from spark_eval.core.packed_tables import pack_in_pieces
from spark_eval.core.table_layout import TableLayout
from spark_eval.cross_validation.fold_results import SUMMARY, CrossValidated, StoredFolds
from spark_eval.decisions.diagnosis.result import DIAGNOSIS_LAYOUTS, Diagnosis, DiagnosisSettings
from spark_eval.decisions.selection.result import Selection, SelectionSettings
from spark_eval.decisions.selection.tables import SELECTION_LAYOUTS
from spark_eval.decisions.thresholds.result import TUNING_LAYOUTS, Tuning, TuningSettings
from spark_eval.error_analysis.result import FINDINGS_LAYOUTS, Findings, FindingsSettings
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.settings import Settings
from spark_eval.evaluation.tables import EVALUATION_LAYOUTS
from spark_eval.store.migrations import upgraded
from spark_eval.store.record import Record, known_fields


class _Kind(NamedTuple):
    """A result that is a dataclass of `settings`, `frames`, `spark` and fields of plain data."""

    result: Any
    settings: Any
    layouts: Mapping[str, TableLayout]
    made_by: str
    prefix: str = ""  # of its tables' names in the record


_KINDS = {
    "evaluation": _Kind(Evaluation, Settings, EVALUATION_LAYOUTS, "evaluate() or cross_validate()"),
    "pooled": _Kind(Evaluation, Settings, EVALUATION_LAYOUTS, "evaluate()", "pooled_"),
    "selection": _Kind(Selection, SelectionSettings, SELECTION_LAYOUTS, "select()"),
    "tuning": _Kind(Tuning, TuningSettings, TUNING_LAYOUTS, "tune_threshold()"),
    "diagnosis": _Kind(Diagnosis, DiagnosisSettings, DIAGNOSIS_LAYOUTS, "diagnose()"),
    "findings": _Kind(Findings, FindingsSettings, FINDINGS_LAYOUTS, "find_slices()"),
}
# A tuning's own evaluation is stored as the run's result.
_NOT_IN_MANIFEST = {"settings", "frames", "spark", "fingerprints", "evaluation"}

_ONLY_WITH_ROWS = ("confirmation", "gains")
# The tables that are also written as plain Parquet, each in the store's subfolder of that name.
PUBLISHED = {
    **{name: layout for name, layout in EVALUATION_LAYOUTS.items() if name not in ("replicates", "gains")},
    **SELECTION_LAYOUTS,
    **TUNING_LAYOUTS,
    **DIAGNOSIS_LAYOUTS,
    **FINDINGS_LAYOUTS,
    "summary": SUMMARY,
}


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One stored run. What was not stored with it is None. `finished_at` is in UTC."""

    run_id: str
    finished_at: datetime
    evaluation: Evaluation
    selection: Selection | None = None
    tuning: Tuning | None = None
    diagnosis: Diagnosis | None = None
    cross_validation: StoredFolds | None = None
    findings: Findings | None = None

    @property
    def result(self) -> Evaluation | StoredFolds:
        """What `write_results` was given, ready for another `select`."""
        return self.cross_validation or self.evaluation

    def plot(self, kind: str = "leaderboard", **options: Any) -> Any:
        """A matplotlib figure.

        Args:
            kind: Any that the run's result, selection, diagnosis or findings have.
            **options: `metric`, `model`, `dataset` and `class_`, for the kinds that they apply to.
        """
        return as_figure(self, kind, **options)

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        return f"Run(run_id={self.run_id!r}, finished_at='{self.finished_at:%Y-%m-%d %H:%M:%S} UTC')"


def to_record(
    run_id: str, result: Evaluation | CrossValidated, finished_at: datetime | None = None, **others: Any
) -> Record:
    results: dict[str, Any] = {}
    tables: dict[str, list[bytes]] = {}
    given = {"evaluation": result, **{name: other for name, other in others.items() if other is not None}}
    if isinstance(result, CrossValidated):
        given |= {"evaluation": result.evaluation, "pooled": result.pooled}
        results["cross_validation"] = {"headline": result.headline, "notes": list(result.notes)}
        tables["summary"] = pack_in_pieces(SUMMARY.to_blocks(result.frames["summary"]))
    for name, one in given.items():
        kind = _KINDS[name]
        if not isinstance(one, kind.result):
            keyword = "result" if name == "evaluation" else name
            raise SparkEvalError(f"{keyword} must come from {kind.made_by}, but is a {type(one).__name__}.")
        plain = {f.name: getattr(one, f.name) for f in fields(one) if f.name not in _NOT_IN_MANIFEST}
        results[name] = {"settings": asdict(one.settings), **plain}
        for table, layout in kind.layouts.items():
            frame = one.frames[table]
            if len(frame) or table not in _ONLY_WITH_ROWS:
                tables[kind.prefix + table] = pack_in_pieces(layout.to_blocks(frame))
    return Record.of(run_id, finished_at or datetime.now(timezone.utc), results, tables)


def tables_of(name: str) -> list[str]:
    """What the record calls the tables of one kind of result."""
    return [_KINDS[name].prefix + table for table in _KINDS[name].layouts]


def to_run(record: Record, spark: SparkSession | None) -> Run:
    found = {name: restored(record, name, spark) for name in _KINDS}
    pooled, folds = found.pop("pooled"), record.results.get("cross_validation")
    if folds is not None:
        frames = {"summary": SUMMARY.from_pieces(record.packed("summary"))}
        found["cross_validation"] = StoredFolds(
            found["evaluation"], pooled, frames, **known_fields(StoredFolds, folds)
        )
    return Run(record.run_id, record.finished_at, **found)


def restored(record: Record, name: str, spark: SparkSession | None) -> Any:
    """One result of a record, or None if it has none of that kind."""
    if name not in record.results:
        return None
    kind = _KINDS[name]
    frames = {
        table: layout.from_pieces(record.packed(kind.prefix + table))
        for table, layout in kind.layouts.items()
    }
    stored, frames = upgraded(name, record.results[name], frames)
    settings = kind.settings(**known_fields(kind.settings, stored["settings"]))
    return kind.result(
        **known_fields(kind.result, stored) | {"settings": settings, "frames": frames, "spark": spark}
    )
