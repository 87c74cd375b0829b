"""`Run`: an evaluation with the results that go with it, and its conversion to and from a record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, ClassVar, get_type_hints

from pyspark.sql import SparkSession

from spark_eval.base.errors import SparkEvalError
from spark_eval.cross_validation.cross_validation import CrossValidation
from spark_eval.decisions.selection.views import run_blocks
from spark_eval.evaluation.result import Evaluation, ViewedResult
from spark_eval.evaluation.schemas import EVALUATION_SCHEMAS
from spark_eval.evaluation.views.view import AttachedResult, EvaluationView, checked_attached
from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.store.layout import new_run_id
from spark_eval.store.migrations import upgrade_result
from spark_eval.views.blocks import Block
from spark_eval.views.result import Result
from spark_eval.workers.packed_tables import pack_in_pieces
from spark_eval.workers.records import Record, as_plain, known_fields

_UNPUBLISHED = ("replicates", "gains", "flags")
_STORED_ONLY_WITH_ROWS = ("confirmation", "gains")


@dataclass(frozen=True, eq=False, repr=False)
class Run(ViewedResult):
    """One stored run. `finished_at` is in UTC.

    `selection`, `tuning`, `diagnosis`, `findings` and `cross_validation` are the results that were stored
    with the `evaluation`, or None.
    """

    schemas: ClassVar[Schemas] = EVALUATION_SCHEMAS

    run_id: str
    finished_at: datetime
    evaluation: Evaluation
    attached: Mapping[str, AttachedResult] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name in AttachedResult.kinds:
            return self.attached.get(name)
        if name in ("settings", "frames", "spark"):
            return getattr(self.evaluation, name)
        raise AttributeError(f"A Run has no attribute {name!r}.")

    @property
    def result(self) -> Evaluation | CrossValidation:
        """What `write_results` was given, ready for another `select`."""
        return self.cross_validation or self.evaluation

    def blocks(self, metrics: Sequence[str] = ()) -> list[Block]:
        """What a job prints: the decision with the figures behind it, or else each result in full.

        Args:
            metrics: Those to show beside a decision, in addition to the ones that it rests on.
        """
        if self.selection is not None:
            return run_blocks(self.selection, self._view(), metrics)
        others = [result for result in self.attached.values() if result is not self.result]
        return [block for result in (self.result, *others) for block in result.blocks()]

    def _view(self, attached: Mapping[str, Any] | None = None) -> EvaluationView:
        view = EvaluationView(self.evaluation, self.run_id, self.finished_at)
        return view.with_attached({**self.attached, **(attached or {})})

    def __repr__(self) -> str:
        return f"Run(run_id={self.run_id!r}, finished_at='{self.finished_at:%Y-%m-%d %H:%M:%S} UTC')"


def as_run(result: Any, run_id: str | None = None, **attached: Any) -> Run:
    """A run of an evaluation or a cross-validation.

    Of a `Run`, a copy in which `attached` replace its own.
    """
    given = checked_attached(attached)
    if CrossValidation.kind in given:
        raise SparkEvalError("A cross-validation takes the place of the evaluation. Pass it as the result.")
    if isinstance(result, Run):
        run = result
    elif isinstance(result, CrossValidation):
        run = Run(new_run_id(), datetime.now(timezone.utc), result.evaluation, {result.kind: result})
    elif isinstance(result, Evaluation):
        run = Run(new_run_id(), datetime.now(timezone.utc), result)
    else:
        raise SparkEvalError(
            f"result must come from evaluate() or cross_validate(), but is a {type(result).__name__}."
        )
    return replace(
        run,
        run_id=run.run_id if run_id is None else run_id,
        attached=checked_attached({**run.attached, **given}),
    )


def published_schemas() -> dict[str, TableSchema]:
    """The tables that are also written as plain Parquet, each in the store's subfolder of that name."""
    kinds: list[type[Result]] = [Evaluation, *AttachedResult.kinds.values()]
    return {
        name: schema for kind in kinds for name, schema in kind.schemas.items() if name not in _UNPUBLISHED
    }


def run_to_record(run: Run) -> Record:
    results: dict[str, Result] = {"evaluation": run.evaluation, **run.attached}
    if run.cross_validation is not None:
        results["pooled"] = run.cross_validation.pooled
    manifest, tables = {}, {}
    for name, result in results.items():
        skipped = ("frames", "spark", *getattr(result, "not_stored", ()))
        values = {key: value for key, value in vars(result).items() if key not in skipped}
        manifest[name] = as_plain(known_fields(type(result), values))
        for table, schema in result.schemas.items():
            if len(result.frames[table]) or table not in _STORED_ONLY_WITH_ROWS:
                assert _stored_name(name, table) not in tables, f"two results have a table {table!r}"
                tables[_stored_name(name, table)] = pack_in_pieces(schema.to_blocks(result.frames[table]))
    return Record.of(run.run_id, run.finished_at, manifest, tables)


def run_from_record(record: Record, spark: SparkSession | None) -> Run:
    """A result of a kind that this installation does not know is left out."""
    evaluation, attached = restore_result(record, "evaluation", Evaluation, spark), {}
    for name in record.results.keys() & AttachedResult.kinds.keys():
        kind, parts = AttachedResult.kinds[name], {}
        if kind is CrossValidation:
            parts = {"evaluation": evaluation, "pooled": restore_result(record, "pooled", Evaluation, spark)}
        attached[name] = restore_result(record, name, kind, spark, **parts)
    return Run(record.run_id, record.finished_at, evaluation, checked_attached(attached))


def restore_result(record: Record, name: str, kind: Any, spark: SparkSession | None, **parts: Any) -> Any:
    """The result of this name, as an instance of `kind`. `parts` are its fields that are not plain data."""
    frames = {
        table: schema.from_pieces(record.packed(_stored_name(name, table)))
        for table, schema in kind.schemas.items()
    }
    stored, frames = upgrade_result(name, record.results[name], frames)
    if "settings" in stored:
        settings_type = get_type_hints(kind)["settings"]
        parts["settings"] = settings_type(**known_fields(settings_type, stored["settings"]))
    return kind(**known_fields(kind, stored) | parts | {"frames": frames, "spark": spark})


def _stored_name(result: str, table: str) -> str:
    return f"pooled_{table}" if result == "pooled" else table
