"""Fits every model on every fold, and gathers their out-of-fold predictions in one table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from spark_eval.cross_validation.estimators import run_all
from spark_eval.cross_validation.folds import FOLD, Folds, require_few_folds, union
from spark_eval.cross_validation.scikit import ScikitModel
from spark_eval.cross_validation.spark_ml import SparkModel

FoldModel = SparkModel | ScikitModel
Rebalancer = Callable[[DataFrame, str], DataFrame]
# Leave-one-out has too many folds to give each a Spark job, so a task fits several in turn.
_MAX_TASKS_PER_MODEL = 20


@dataclass(frozen=True)
class OutOfFold:
    """The tested rows with every model's predictions."""

    table: DataFrame
    fitted: dict[str, list[Any]]  # per model: Spark ML models by fold, or the answers of scikit-learn tasks
    notes: list[str]


def predict_out_of_fold(
    models: Sequence[FoldModel], folds: Folds, rebalancer: Rebalancer | None, parallelism: int
) -> OutOfFold:
    spark_models = [model for model in models if isinstance(model, SparkModel)]
    if spark_models or rebalancer:
        require_few_folds(len(folds.names), "A Spark ML estimator" if spark_models else "Rebalancing")
    fitted = _fit(models, folds, rebalancer, parallelism)

    def scored(fold: int) -> DataFrame:
        rows = folds.test(fold)
        for model in spark_models:
            rows = model.predict(fitted[model.name][fold], rows)
        return rows

    table, notes = union(map(scored, range(len(folds.names)))) if spark_models else folds.tested, []
    for model in models:
        if isinstance(model, ScikitModel):
            answers = [answer for task in fitted[model.name] for answer in task]
            table = model.predict(answers, table, folds)
            notes += model.notes(answers)
    return OutOfFold(table.drop(FOLD), {model.name: fitted[model.name] for model in spark_models}, notes)


def _fit(
    models: Sequence[FoldModel], folds: Folds, rebalancer: Rebalancer | None, parallelism: int
) -> dict[str, list[Any]]:
    """Fit every model on every fold, in parallel. Returns each model's results, in the order of the folds."""
    spark, names = folds.tested.sparkSession, folds.names
    train: Callable[[int], DataFrame] = folds.train
    if rebalancer is not None:
        balancing = {
            f"Rebalanced fold {n}": partial(rebalancer, folds.train(index), n)
            for index, n in enumerate(names)
        }
        train = run_all(spark, balancing, parallelism).__getitem__

    work: dict[str, Callable[[], Any]] = {}
    owners = []
    for model in models:
        if isinstance(model, SparkModel):
            pieces = {
                f"fold {name}": partial(model.fit, train(index), name) for index, name in enumerate(names)
            }
        elif rebalancer is not None or folds.pairs is not None:
            pieces = {
                f"fold {name}": partial(
                    model.fit, model.inputs.rows(folds.test(index), train(index)), [index], names
                )
                for index, name in enumerate(names)
            }
        else:
            rows, step = model.inputs.rows(folds.tested), -(-len(names) // _MAX_TASKS_PER_MODEL)
            batches = [range(len(names))[index : index + step] for index in range(0, len(names), step)]
            pieces = {_named(batch, names): partial(model.fit, rows, batch, names) for batch in batches}
        work |= {f"Fitted {model.name!r} on {where}": piece for where, piece in pieces.items()}
        owners += [model.name] * len(pieces)

    fitted: dict[str, list[Any]] = {model.name: [] for model in models}
    for owner, answer in zip(owners, run_all(spark, work, parallelism), strict=True):
        fitted[owner].append(answer)
    return fitted


def _named(batch: range, names: list[str]) -> str:
    return f"fold {names[batch[0]]}" if len(batch) == 1 else f"folds {names[batch[0]]} to {names[batch[-1]]}"
