"""cross_validate(): check the call, fit the models, and evaluate their out-of-fold predictions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, cast

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_eval.base.arguments import require_number, whole_number
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.columns.classes import array_of
from spark_eval.cross_validation.cross_validation import CrossValidation, missing_means, summary_of
from spark_eval.cross_validation.estimators import (
    Target,
    prediction_column,
    read_target,
    run_all,
    score_column,
)
from spark_eval.cross_validation.folds import (
    FOLD,
    LEAVE_ONE_OUT,
    Folds,
    Pairs,
    folds_are_drawn,
    make_folds,
    require_few_folds,
    require_whole_clusters,
    union,
    without_resampled_rows,
)
from spark_eval.cross_validation.scikit import Inputs, ScikitModel, pickled
from spark_eval.cross_validation.spark_ml import SparkModel, is_spark_estimator
from spark_eval.engine.keys import check_keys
from spark_eval.engine.main_pass import needs_later_passes, run_main_pass
from spark_eval.engine.plan import make_plan
from spark_eval.evaluation.evaluate import summarize, with_later_passes
from spark_eval.evaluation.goal import MEAN, POOLED
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.tabulate import tabulate
from spark_eval.spark.columns import Names, find_field, has_column, name_list, quoted
from spark_eval.spark.exceptions import root_cause
from spark_eval.spark.frames import spark_frame
from spark_eval.spark.hashing import fingerprint_of, identity_fields, require_same_rows
from spark_eval.spark.progress import stage, with_progress
from spark_eval.spec.spec import Costs, Curves, Invalid, Metrics, Slices, Spec, Thresholds
from spark_eval.splits.lookup import with_sql
from spark_eval.splits.rebalancing import check_rebalancing
from spark_eval.splits.rebalancing import rebalance as rebalance_rows
from spark_eval.splits.strata import Bins
from spark_eval.statistics.groups import DATASET, ONLY_DATASET
from spark_eval.statistics.statistics import Statistics, merge_statistics
from spark_eval.tasks.task import Task, task_for, task_named, units_of

_SYNTHETIC = "__se_synthetic"
FoldModel = SparkModel | ScikitModel
Rebalancer = Callable[[DataFrame, str], DataFrame]
# Leave-one-out has too many folds to give each a Spark job, so a task fits several in turn.
_MAX_TASKS_PER_MODEL = 20


@with_progress
def cross_validate(
    df: DataFrame,
    estimators: Mapping[str, Any] | Any,
    task: str,
    label: str = "label",
    *,
    features: Names = None,
    folds: int | str | Pairs = 5,
    key: Names = None,
    stratify: Names = None,
    group: Names = None,
    bins: Bins = None,
    rebalance: Literal["oversample", "undersample", "smote"] | None = None,
    ratio: float = 1.0,
    seed: int = 0,
    parallelism: int = 4,
    output_column: str = "fold",
    positive: Any = None,
    threshold: Thresholds = None,
    metrics: Metrics = None,
    weight: Any = None,
    slices: Slices = None,
    baseline: str | None = None,
    confidence: float | None = None,
    cluster: Names = None,
    correction: Literal["holm"] | None = None,
    days: float | None = None,
    time: str | None = None,
    costs: Costs = None,
    invalid: Invalid = "error",
    curves: Curves = False,
) -> CrossValidation:
    """Fit every estimator on every fold, and evaluate it on the rows that it did not see.

    Args:
        df: A Spark or pandas DataFrame.
        estimators: `{model: estimator}`, or one estimator: unfitted, from Spark ML or scikit-learn.
        task, label: As for `evaluate`.
        features: The input columns, or one vector column. A Spark ML pipeline that assembles its own
            needs none.
        folds: A number, "loo" to leave out one key or group at a time, the name of a fold column, or
            the list from `time_folds`.
        key, stratify, group, bins, seed, output_column: As for `kfold`.
        rebalance, ratio: The `method` and `ratio` of `rebalance`, for the training rows of each fold.
        parallelism: How many fits run at once.
        positive, threshold, metrics, weight, slices, baseline, costs, invalid, curves, time: As for
            `evaluate`, on the out-of-fold predictions.
        confidence, cluster, correction: As for `evaluate`. By default, intervals cluster by `group`, and
            folds keep each `cluster` together.
        days: The days of full traffic that all tested rows together stand for.

    Returns:
        A `CrossValidation`, which `select`, `report` and `write_results` take.

    Raises:
        SparkEvalError: For a mistake in a keyword or in the rows, or a fit that fails.

    Example:
        >>> from sklearn.linear_model import LogisticRegression
        >>> result = se.cross_validate(
        ...     df, {"lr": LogisticRegression()}, "binary", features=["new"], folds=2, stratify="label"
        ... )
        >>> result.evaluation.settings.datasets, result.predictions.count()
        (['0', '1'], 8)
    """
    require_fittable(task_named(task))
    spec = spec_of_folds(OutOfFoldSpec.from_arguments(locals()), group)
    df, named, chosen_task = spark_frame(df), _named(estimators), task_for(spec)
    whole_number("parallelism", parallelism, 1)
    if spec.time is not None and not isinstance(folds, str | list | tuple):
        raise SparkEvalError(
            "time= does not make folds by time: pass folds=se.time_folds(df, time=...). For rates per day "
            "over random folds, pass days=."
        )
    df, folds, smote = without_resampled_rows(df, folds, label)
    if smote is not None and rebalance is None:
        rebalancer = _rebalancer(
            chosen_task, label, "smote", smote["ratio"], key, features or smote["features"], seed
        )
    else:
        rebalancer = _rebalancer(chosen_task, label, rebalance, ratio, key, features, seed)
    if not name_list(group, "group") and folds_are_drawn(folds):
        group = spec.clusters or None
    copies = {
        name: pickled(name, estimator, seed)
        for name, estimator in named.items()
        if not is_spark_estimator(estimator)
    }

    target = read_target(df, chosen_task, label, spec.positive)
    scoring = Scoring(spec, list(named), target)
    scoring.check_keywords(df)
    models = _models(df, named, copies, target, features, key)
    fold_column = folds if isinstance(folds, str) and folds != LEAVE_ONE_OUT else None
    roles = {"features": features, "key": key, "stratify": stratify, "group": group, "folds": fold_column}
    used = [find_field(df.schema, n, role) for role, names in roles.items() for n in name_list(names, role)]
    used.append(target.field)
    # Each fit and each evaluation reads the table for itself, so none of them would notice a change.
    first_read = fingerprint_of(df, used)
    made = make_folds(df, folds, key, stratify, group, bins, seed, output_column)
    require_whole_clusters(made, spec.clusters, name_list(group, "group"))
    if made.column.lower() in (name.lower() for name in [label, *name_list(features, "features")]):
        raise SparkEvalError(f"The fold column {made.column!r} cannot also be the label or a feature.")

    if spec.keys:
        check_keys(units_of(made.tested, spec), sum(made.sizes))
    predicted = predict_out_of_fold(models, made, rebalancer, parallelism)
    by_fold, pooled = scoring.evaluate(predicted.table, made)
    require_same_rows(first_read, fingerprint_of(df, used))
    summary = summary_of(by_fold, pooled)
    notes = [*predicted.notes, *pooled.notes, *([] if made.leaves_one_out else missing_means(summary))]
    if smote is not None:
        notes.insert(
            0, "The rows that SMOTE had added are left out, and each fold's training rows rebalanced."
        )
    headline = POOLED if made.leaves_one_out else MEAN
    return CrossValidation(
        by_fold,
        pooled,
        {"summary": summary},
        headline,
        notes,
        predicted.table,
        predicted.fitted,
        pooled.spark,
    )


def _named(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, list | tuple | str):
        raise SparkEvalError(
            "estimators must be one estimator, or several by name: {'tree': estimator, ...}."
        )
    named = dict(estimators) if isinstance(estimators, Mapping) else {type(estimators).__name__: estimators}
    if not named or len({name.lower() for name in named if isinstance(name, str) and name}) != len(named):
        raise SparkEvalError(
            f"estimators needs at least one model, each with a name of its own, but has {listing(named)}."
        )
    return named


def _models(
    df: DataFrame,
    named: dict[str, Any],
    copies: dict[str, bytes],
    target: Target,
    features: Names,
    key: Names,
) -> list[FoldModel]:
    models: list[FoldModel] = [
        SparkModel.of(name, estimator, df.schema, target, features)
        for name, estimator in named.items()
        if name not in copies
    ]
    if copies:
        inputs = Inputs.of(df, target, features, identity_fields(df.schema, key, "key"))
        models += [ScikitModel(name, copy, inputs) for name, copy in copies.items()]
    return models


def _rebalancer(
    task: Task, label: str, method: Any, ratio: float, key: Names, features: Names, seed: int
) -> Rebalancer | None:
    """A function that rebalances one fold's training rows, or None without a method."""
    if method is None:
        if require_number(ratio, "ratio") != 1:
            raise SparkEvalError("ratio needs rebalance=: 'oversample', 'undersample' or 'smote'.")
        return None
    check_rebalancing(method, ratio, "rebalance")
    if not task.has_classes:
        raise SparkEvalError(f"rebalance evens out classes, and {task.name} has none. Leave it out.")

    def balanced(train: DataFrame, fold: str) -> DataFrame:
        try:
            return rebalance_rows(
                train,
                label,
                method=method,
                ratio=ratio,
                key=key,
                features=features if method == "smote" else None,
                dataset=None,
                seed=seed,
                output_column=_SYNTHETIC,
            ).drop(_SYNTHETIC)
        except SparkEvalError as error:
            raise SparkEvalError(f"Cannot rebalance fold {fold}. {error}") from None

    return balanced


def require_fittable(task: Task) -> None:
    if not task.can_be_fitted:
        raise SparkEvalError(
            f"cross_validate does not apply to task={task.name!r}. Fit your models on the folds of kfold or "
            "time_folds, and give their predictions to evaluate, with each fold's name in dataset_column."
        )


@dataclass(frozen=True)
class OutOfFoldSpec(Spec):
    """The spec for out-of-fold predictions, none of which comes from a training row."""

    may_hold_training_rows: ClassVar[bool] = False
    has_checked_keys: ClassVar[bool] = True  # once, before the fits


def spec_of_folds(spec: Spec, group: Names) -> Spec:
    if isinstance(spec.days, Mapping):
        raise SparkEvalError("days must be one number: the days that all tested rows together stand for.")
    if spec.confidence is not None and spec.cluster is None and name_list(group, "group"):
        return replace(spec, cluster=group)
    return spec


@dataclass(frozen=True)
class Scoring:
    """Evaluates the out-of-fold predictions fold by fold, and pooled."""

    spec: Spec
    models: list[str]
    target: Target

    def check_keywords(self, df: DataFrame) -> None:
        """Find a misspelt metric or column now, and not after the fits. This reads no rows."""
        target = self.target
        columns = {prediction_column(model): target.decoded("0D") for model in self.models}
        if target.task.has_classes:
            score = "0.5D" if target.task.has_positive_class else f"array_repeat(0.5D, {len(target.classes)})"
            columns |= {score_column(model): score for model in self.models}
        for name in columns:
            if has_column(df.schema, name):
                raise SparkEvalError(
                    f"The table already has a column {name!r}, which the predictions need. Drop it, "
                    "or rename the model."
                )
        table = self._by_names(with_sql(df, columns))
        make_plan(units_of(table, self._for_columns(table)))

    def evaluate(self, table: DataFrame, folds: Folds) -> tuple[Evaluation, Evaluation]:
        table, spec, rows = self._by_names(table), self._for_columns(table), sum(folds.sizes)
        by_fold = replace(spec, dataset_column=folds.column)
        if spec.days is not None and not isinstance(spec.days, Mapping):
            shares = zip(folds.names, folds.sizes, strict=True)
            by_fold = replace(by_fold, days={name: float(spec.days) * size / rows for name, size in shares})
        if folds.leaves_one_out:
            # What is left out is too small for these; the pooled evaluation has them.
            by_fold = replace(
                by_fold, slices=None, confidence=None, cluster=None, correction=None, curves=False
            )
        stage("Evaluating the out-of-fold predictions")
        with _explaining_model_errors():
            main = run_main_pass(table, by_fold, may_defer=True)
            of_folds = with_later_passes(main)
            adds_up = not (folds.leaves_one_out or needs_later_passes(main.plan))
            whole = _added_up(of_folds, spec) if adds_up else summarize(table, spec)
        pooled = tabulate(whole, spec.custom_metrics, table.sparkSession)
        scored = int(pooled.frames["metrics"]["rows"].max()) + sum(pooled.dropped.values())
        if scored != rows:
            raise SparkEvalError(
                f"The folds test {rows:,} rows, but {scored:,} were scored. A pipeline stage drops or adds "
                "rows (use handleInvalid='keep', not 'skip'), or the table changes and must be stored first."
            )
        return tabulate(of_folds, spec.custom_metrics, table.sparkSession, warns=False), pooled

    def _by_names(self, table: DataFrame) -> DataFrame:
        """Replace Spark ML's indices with their names where those are numbers, as `evaluate` goes by them."""
        names = self.target.numeric_names
        indexed = [self.target.field.name, *map(prediction_column, self.models)] if names else []
        for name in indexed:
            table = table.withColumn(name, F.expr(f"get({array_of(names)}, int({quoted(name)}))"))
        return table

    def _for_columns(self, table: DataFrame) -> Spec:
        names, classes = self.target.numeric_names, self.target.classes
        classes = [names[int(index)] for index in classes] if names else classes
        scores = {m: score_column(m) for m in self.models if has_column(table.schema, score_column(m))}
        return replace(
            self.spec,
            predictions={model: prediction_column(model) for model in self.models},
            scores=scores if scores and self.target.task.has_classes else None,
            classes=classes if self.target.task.measures_each_class else None,
        )


def _added_up(of_folds: Statistics, spec: Spec) -> Statistics:
    """The pooled statistics, without scoring every row again."""
    groups, days = of_folds.groups, None if spec.days is None else float(cast(float, spec.days))
    groups = groups.set_column(
        groups.column_names.index(DATASET), DATASET, pa.repeat(ONLY_DATASET, len(groups))
    )
    manifest = replace(
        of_folds.manifest, dataset_column=None, dataset_spelling=None, dataset_collation=None, days=days
    )
    return merge_statistics([replace(of_folds, manifest=manifest, groups=groups)])[0]


@contextmanager
def _explaining_model_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Spark ML's stages are functions that first meet the test rows here.
        if "FAILED_EXECUTE_UDF" in str(error):
            raise SparkEvalError(f"A Spark ML model failed on its test rows: {root_cause(error)}") from error
        raise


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
            pieces = {
                _describe_folds(batch, names): partial(model.fit, rows, batch, names) for batch in batches
            }
        work |= {f"Fitted {model.name!r} on {where}": piece for where, piece in pieces.items()}
        owners += [model.name] * len(pieces)

    fitted: dict[str, list[Any]] = {model.name: [] for model in models}
    for owner, answer in zip(owners, run_all(spark, work, parallelism), strict=True):
        fitted[owner].append(answer)
    return fitted


def _describe_folds(batch: range, names: list[str]) -> str:
    return f"fold {names[batch[0]]}" if len(batch) == 1 else f"folds {names[batch[0]]} to {names[batch[-1]]}"
