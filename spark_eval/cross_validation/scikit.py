"""scikit-learn estimators. Each fit is one Spark task, which holds the fold in memory.

The tasks' predictions, but not the rows, come back to the driver and are joined to the table from
there. So nothing is fitted twice, and nothing needs a cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.cross_validation.estimators import Target, failed_fit, prediction_column, score_column
from spark_eval.cross_validation.folds import FOLD, Folds
from spark_eval.spark.columns import Names, column, quoted, wrong_type
from spark_eval.spark.exceptions import explaining_size_limits
from spark_eval.spark.hashing import changed_table, value_hash
from spark_eval.spark.sessions import ship_worker_code
from spark_eval.splits.features import feature_fields, is_packed, unpacked
from spark_eval.splits.lookup import local_table, with_sql
from spark_eval.workers.scikit_fit import NOT_TESTED, SCHEMA, FitTask

MAX_ROWS = 1_000_000
MAX_VALUES = 50_000_000  # rows times features, held by a task
MAX_SCORES = 10_000_000  # rows times classes, held by the driver
# Rebalancing may grow a fold past the limit on the table, but not without end.
_GROWTH = 4
_ROWS_PER_CHUNK = 5_000
_MAX_BROADCAST = 500_000
_ID, _OUTPUTS = "__se_id", "__se_outputs"


@dataclass(frozen=True)
class Inputs:
    """What every scikit-learn model reads."""

    target: Target
    features: list[T.StructField]
    key: list[T.StructField]
    most_rows: int

    @classmethod
    def of(cls, df: DataFrame, target: Target, features: Names, key: list[T.StructField]) -> Inputs:
        fields = feature_fields(df.schema, features, target.field.name, "A scikit-learn estimator")
        width = len(fields)
        for field in fields:
            if len(fields) == 1 and is_packed(field.dataType):
                width = df.select(F.max(F.size(unpacked(field)))).collect()[0][0] or 1
            elif not isinstance(field.dataType, T.AtomicType):
                raise wrong_type(
                    field, "features", "a single value, or else the only feature", "Unpack it first."
                )
        most_rows = min(MAX_ROWS, MAX_VALUES // width, MAX_SCORES // max(len(target.classes), 1))
        if target.rows > most_rows:
            raise SparkEvalError(
                f"A scikit-learn estimator is fitted within one task, so it is limited to {most_rows:,} rows "
                f"of this many features and classes. The table has {target.rows:,}. "
                "Cross-validate on a part of it, or use a Spark ML estimator."
            )
        return cls(target, fields, key, most_rows)

    @property
    def packed(self) -> bool:
        return is_packed(self.features[0].dataType)

    @property
    def id_sql(self) -> str:
        """SQL for an id that joins a prediction to its rows: equal features in one fold get the same
        prediction.
        """
        features = [(quoted(field.name), field.dataType) for field in self.features]
        return value_hash([(FOLD, T.IntegerType()), *features], 0)

    def rows(self, tested: DataFrame, train: DataFrame | None = None) -> DataFrame:
        """What a task reads. Without `train`, each fold trains on the other folds."""
        features = [unpacked(field) if self.packed else _plain(field) for field in self.features]
        columns = [
            F.expr(f"{self.id_sql} AS id"),
            F.expr(f"{FOLD} AS fold"),
            F.expr(f"{self.target.encoded} AS y"),
            *(column(field.name).alias(f"key{index}") for index, field in enumerate(self.key)),
            *(feature.alias(f"x{index}") for index, feature in enumerate(features)),
        ]
        rows = tested.select(*columns)
        return (
            rows if train is None else rows.union(with_sql(train, {FOLD: str(NOT_TESTED)}).select(*columns))
        )


@dataclass(frozen=True)
class ScikitModel:
    """One scikit-learn estimator, pickled and unfitted."""

    name: str
    estimator: bytes
    inputs: Inputs

    def fit(self, rows: DataFrame, folds: Sequence[int], names: list[str]) -> list[Row]:
        inputs, target = self.inputs, self.inputs.target
        features = None if inputs.packed else [field.name for field in inputs.features]
        task = FitTask(
            self.estimator, list(folds), features, target.classes, target.positive, inputs.most_rows * _GROWTH
        )
        with explaining_size_limits():
            answers = rows.repartition(1).mapInPandas(lambda batches: task.run(batches), SCHEMA).collect()
        for answer in answers:
            if answer.error is not None:
                raise failed_fit(self.name, names[answer.fold], answer.error)
        return answers

    def predict(self, answers: list[Row], tested: DataFrame, folds: Folds) -> DataFrame:
        ids = np.frombuffer(b"".join(answer.ids for answer in answers), "<i8")
        if len(ids) != sum(folds.sizes):
            raise changed_table()
        if len({len(answer.outputs) // len(answer.ids) for answer in answers}) > 1:
            raise SparkEvalError(
                f"Model {self.name!r} gives scores in some folds only. Search among estimators that "
                "all have predict_proba, or that all lack it."
            )
        outputs = np.frombuffer(b"".join(answer.outputs for answer in answers), "<f8").reshape(len(ids), -1)
        ids, firsts = np.unique(ids, return_index=True)
        target, width = self.inputs.target, outputs.shape[1]
        columns = {prediction_column(self.name): target.decoded(f"{_OUTPUTS}[0]")}
        if width > 1:
            columns[score_column(self.name)] = (
                f"{_OUTPUTS}[1]" if width == 2 else f"slice({_OUTPUTS}, 2, {width - 1})"
            )
        table = _as_table(tested, ids, outputs[firsts])
        joined = tested.join(table, F.expr(f"{self.inputs.id_sql} = {_ID}"), "left")
        return with_sql(joined, columns).drop(_ID, _OUTPUTS)

    def notes(self, answers: list[Row]) -> list[str]:
        warned = [answer.warning.splitlines()[0] for answer in answers if answer.warning]
        if not warned:
            return []
        return [f"Model {self.name!r} warned in {len(warned)} of {len(answers)} folds: {warned[0]}"]


def pickled(name: str, estimator: Any, seed: int) -> bytes:
    """An unfitted copy, with `seed` in every random_state that was left open."""
    if isinstance(estimator, type) or not (hasattr(type(estimator), "fit") and hasattr(estimator, "predict")):
        kind = f"the class {estimator.__name__}" if isinstance(estimator, type) else type(estimator).__name__
        raise SparkEvalError(
            f"In estimators, {name!r} must be an unfitted Spark ML or scikit-learn estimator, such as "
            f"LogisticRegression(), not {kind}."
        )
    try:
        from sklearn.base import clone
    except ImportError:
        raise SparkEvalError(
            f"Model {name!r} needs scikit-learn: pip install 'spark-eval[sklearn]'."
        ) from None
    ship_worker_code()
    try:
        fresh = clone(estimator)
        unseeded = [
            key for key, value in fresh.get_params().items() if key.endswith("random_state") and value is None
        ]
        return cloudpickle.dumps(fresh.set_params(**dict.fromkeys(unseeded, seed % 2**32)))
    except Exception as error:
        raise SparkEvalError(f"Model {name!r} cannot be copied to the workers: {error}") from error


def _plain(field: T.StructField) -> Any:
    return (
        column(field.name).cast("double") if isinstance(field.dataType, T.DecimalType) else column(field.name)
    )


def _as_table(like: DataFrame, ids: np.ndarray, outputs: np.ndarray) -> DataFrame:
    """The outputs as a Spark table. They are sent in chunks, since Spark is slow on a local table of many
    rows.
    """
    chunks = np.append(np.arange(0, len(ids), _ROWS_PER_CHUNK), len(ids)).astype(np.int32)
    rows = pa.ListArray.from_arrays(
        np.arange(0, outputs.size + 1, outputs.shape[1], dtype=np.int32), outputs.ravel()
    )
    lists = {_ID: pa.ListArray.from_arrays(chunks, ids), _OUTPUTS: pa.ListArray.from_arrays(chunks, rows)}
    table = local_table(like, lists).selectExpr(f"inline(arrays_zip({_ID}, {_OUTPUTS}))")
    # Spark takes the few chunks for a tiny table, and would broadcast it at any size.
    return table.hint("broadcast" if outputs.size <= _MAX_BROADCAST else "shuffle_hash")
