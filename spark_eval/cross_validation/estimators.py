"""What Spark ML and scikit-learn estimators share: the encoded label, the output columns and
parallel fits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_eval.base.arguments import position_of, spelled_as
from spark_eval.base.classes import Class, ClassSpace
from spark_eval.base.errors import SparkEvalError, counted, empty_table, listing
from spark_eval.base.values import as_text
from spark_eval.columns.classes import class_name_sql
from spark_eval.spark.columns import find_field, is_number, is_text, literal, quoted, wrong_type
from spark_eval.spark.metadata import names_in_metadata
from spark_eval.spark.progress import stage
from spark_eval.spark.sessions import in_callers_job_group
from spark_eval.spark.text_columns import collation_of
from spark_eval.tasks.task import Task

Answer = TypeVar("Answer")


def prediction_column(model: str) -> str:
    return f"{model}_prediction"


def score_column(model: str) -> str:
    return f"{model}_score"


def failed_fit(model: str, fold: str, reason: str) -> SparkEvalError:
    return SparkEvalError(f"Model {model!r} failed on fold {fold}: {reason}")


def run_all(spark: SparkSession, work: Mapping[str, Callable[[], Answer]], parallelism: int) -> list[Answer]:
    """Run the functions in threads, and report each one's name as progress when it ends."""
    with ThreadPoolExecutor(parallelism) as pool:
        futures = {pool.submit(in_callers_job_group(spark, piece)): name for name, piece in work.items()}
        try:
            for done, future in enumerate(as_completed(futures), start=1):
                future.result()
                stage(f"{futures[future]} ({done} of {len(work)})")
        finally:
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


MAX_FITTED_CLASSES = 1_000


@dataclass(frozen=True)
class Target:
    """The label as estimators see it: a number, or the index of a class that is the same in every fold."""

    task: Task
    field: T.StructField
    rows: int
    classes: list[Any]  # sorted; none for regression
    positive: int | None  # the index of the positive class, for a binary task
    sql: str  # the label, in one spelling for each class

    @property
    def encoded(self) -> str:
        """SQL for the label as a double."""
        value = self.sql
        if self.task.has_classes:
            value = f"nullif(array_position({self._array}, {value}), 0) - 1"
        return f"CAST({value} AS DOUBLE)"

    def decoded(self, sql: str) -> str:
        """SQL for the label that an encoded value stands for."""
        return f"get({self._array}, CAST({sql} AS INT))" if self.task.has_classes else sql

    @property
    def numeric_names(self) -> list[Class]:
        """If the label holds Spark ML's indices of numbers: the class of each index."""
        space = ClassSpace.of_numeric_names(names_in_metadata(self.field) or ())
        is_indexed = self.task.has_classes and is_number(self.field.dataType)
        return space.classes_of_indices if space and is_indexed else []

    def index_of(self, value: object) -> int | None:
        texts = [as_text(known) for known in self.classes]
        if collation_of(self.field.dataType):
            value = spelled_as(as_text(value), texts) or value
        return position_of(value, texts)

    @property
    def _array(self) -> str:
        values = f"array({', '.join(map(literal, self.classes))})"
        kind = self.field.dataType
        return values if is_text(kind) else f"CAST({values} AS ARRAY<{kind.simpleString()}>)"


def read_target(df: DataFrame, task: Task, label: str, positive: object) -> Target:
    """Read the label's classes in one pass, and refuse labels that no model can be fitted on."""
    field = find_field(df.schema, label, "label")
    name, kind = quoted(field.name), field.dataType
    if not task.has_classes and not is_number(kind):
        raise wrong_type(field, "label", f"a number for {task.name}")
    if not (is_number(kind) or is_text(kind) or isinstance(kind, T.BooleanType)):
        raise wrong_type(field, "label", "a number, a boolean or text")
    name = class_name_sql(df, field) if is_text(kind) else name
    present = f"abs(CAST({name} AS DOUBLE)) < {literal(math.inf)}" if is_number(kind) else "TRUE"
    values = df.selectExpr(f"IF({present}, {name if task.has_classes else 0}, NULL) AS value")
    counts: dict[Any, int] = dict(values.groupBy("value").count().limit(MAX_FITTED_CLASSES + 1).collect())
    if not counts:
        raise empty_table()
    if None in counts:
        raise SparkEvalError(
            f"Column {field.name!r} (label) is null, NaN or infinite in {counted(counts[None], 'row')}. "
            "No model can be fitted on those: filter them out first."
        )
    rows = sum(counts.values())
    if not task.has_classes:
        return Target(task, field, rows, [], None, name)
    if len(counts) > MAX_FITTED_CLASSES or (is_number(kind) and any(value != int(value) for value in counts)):
        raise SparkEvalError(
            f"Column {field.name!r} (label) has fractions or more than {MAX_FITTED_CLASSES:,} values, so it "
            "does not hold classes. Did you mean task='regression'?"
        )
    classes = sorted(int(value) if isinstance(value, Decimal) else value for value in counts)
    if len(classes) < 2 or (task.has_positive_class and len(classes) > 2):
        fix = "A classifier needs two." if len(classes) < 2 else "Use task='multiclass'."
        raise SparkEvalError(f"Column {field.name!r} (label) holds the classes {listing(classes)}. {fix}")
    target = Target(task, field, rows, classes, None, name)
    if not task.has_positive_class:
        return target
    names = [] if is_text(kind) else names_in_metadata(field) or []
    positive = 1 if positive is None else positive
    if target.numeric_names or positive in names:
        positive = position_of(positive, names)
    index = None if positive is None else target.index_of(positive)
    if index is None:
        raise SparkEvalError(
            f"Column {field.name!r} (label) holds {listing(names or classes)}. Say which is positive with "
            "positive=."
        )
    return Target(task, field, rows, classes, index, name)
