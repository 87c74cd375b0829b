"""Spark ML estimators and pipelines. Each is fitted once per fold; its predictions stay lazy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.cross_validation.estimators import Target, failed_fit, prediction_column, score_column
from spark_eval.spark.columns import Names, column, find_field, has_column, is_vector, literal, quoted
from spark_eval.spark.exceptions import root_cause
from spark_eval.spark.metadata import names_in_metadata
from spark_eval.splits.features import Features, unpacked
from spark_eval.splits.lookup import with_sql

_OUTPUTS = ("predictionCol", "probabilityCol", "rawPredictionCol")
_SCORES = "__se_scores"


def is_spark_estimator(estimator: object) -> bool:
    return any(
        kind.__name__ == "Estimator" and kind.__module__.startswith("pyspark.ml")
        for kind in type(estimator).__mro__
    )


@dataclass(frozen=True)
class SparkModel:
    """The estimator is never altered. The table is given the columns that the estimator looks for."""

    name: str
    estimator: Any
    target: Target
    outputs: dict[str, str]
    label_column: str | None
    supplies_label: bool
    features_column: str | None
    features: Features | None

    @classmethod
    def of(
        cls, name: str, estimator: Any, schema: T.StructType, target: Target, features: Names
    ) -> SparkModel:
        """Find which columns the estimator reads and writes, and which of them must be supplied."""
        stages = _stages(estimator)
        last = max(
            (index for index, stage in enumerate(stages) if _param(stage, "predictionCol")), default=None
        )
        if last is None:
            raise SparkEvalError(f"Model {name!r} predicts nothing. End it with a classifier or a regressor.")
        predictor, earlier = stages[last], stages[:last]
        outputs = {param: output_name for param in _OUTPUTS if (output_name := _param(predictor, param))}

        label = _param(predictor, "labelCol")
        supplies_label = label is not None and (
            label.lower() == target.field.name.lower() or not predictor.isSet("labelCol")
        )
        supplies_label = supplies_label and not any(_makes(stage, str(label), schema) for stage in earlier)

        wanted = _wanted_features(stages[0], schema, bool(features))
        if wanted is not None and not features and not earlier:
            raise SparkEvalError(
                f"Model {name!r} reads the column {wanted!r}, which is not in the table. Name its inputs "
                "with features=."
            )
        inputs = (
            Features.of(schema, features, target.field.name, f"model {name!r}")
            if wanted and features
            else None
        )
        return cls(name, estimator, target, outputs, label, supplies_label, wanted, inputs)

    def fit(self, train: DataFrame, fold: str) -> Any:
        try:
            return self.estimator.copy().fit(self._prepared(train))
        except Exception as error:
            raise failed_fit(self.name, fold, root_cause(error)) from error

    def predict(self, fitted: Any, test: DataFrame) -> DataFrame:
        """`test` with this model's output, and none of the columns that its stages add or overwrite."""
        kept = {f"__se_kept{index}": name for index, name in enumerate(test.columns)}
        scored = fitted.transform(self._prepared(with_sql(test, {k: quoted(n) for k, n in kept.items()})))
        schema = scored.schema
        if not all(has_column(schema, alias) for alias in kept):
            raise SparkEvalError(f"Model {self.name!r} drops columns. Keep them all, as in SELECT *, ...")
        prediction = f"CAST({quoted(self.outputs['predictionCol'])} AS DOUBLE)"
        outputs = {prediction_column(self.name): prediction}
        if self.target.task.has_classes:
            order = self._class_order(schema)
            ours = ", ".join("NULL" if index is None else str(index) for index in order)
            outputs[prediction_column(self.name)] = self.target.decoded(
                f"get(array({ours}), CAST({prediction} AS INT))"
            )
            if source := self._score_field(schema):
                scored = scored.withColumn(_SCORES, unpacked(source))
                outputs[score_column(self.name)] = self._score(order)
        restored = {name: alias for alias, name in kept.items()} | outputs
        return scored.selectExpr(*(f"{sql} AS {quoted(name)}" for name, sql in restored.items()))

    def _prepared(self, rows: DataFrame) -> DataFrame:
        supplied = {}
        if self.supplies_label:
            # With the number of classes, a fold that lacks one still scores them all.
            nominal = {"ml_attr": {"type": "nominal", "num_vals": len(self.target.classes)}}
            label = F.expr(self.target.encoded)
            supplied[str(self.label_column)] = (label, nominal if self.target.task.has_classes else {})
        if self.features is not None:
            from pyspark.ml.functions import array_to_vector

            first = self.features.fields[0]
            packed = is_vector(first.dataType)
            vector = column(first.name) if packed else array_to_vector(self.features.array())
            supplied[str(self.features_column)] = (vector, first.metadata if packed else {})
        replaced = {name.lower() for name in [*supplied, *self.outputs.values()]}
        return rows.select(
            *(column(name) for name in rows.columns if name.lower() not in replaced),
            *(value.alias(name, metadata=metadata) for name, (value, metadata) in supplied.items()),
        )

    def _class_order(self, schema: T.StructType) -> list[int | None]:
        """Our index for each of the model's. A StringIndexer numbers the classes anew in every fold."""
        if self.supplies_label:
            return list(range(len(self.target.classes)))
        values: list[Any] = []
        for name in filter(None, [self.label_column, self.outputs["predictionCol"]]):
            if not values and has_column(schema, name):
                values = names_in_metadata(find_field(schema, name, "label")) or []
        whole = [int(value) for value in self.target.classes if not isinstance(value, str)]
        order = [self.target.index_of(value) for value in values or range(max(whole, default=1) + 1)]
        if all(index is None for index in order):
            raise SparkEvalError(
                f"Model {self.name!r} is fitted on the column {self.label_column!r}, whose values cannot be "
                f"matched with the classes {listing(self.target.classes)}. Leave its labelCol unset."
            )
        return order

    def _score_field(self, schema: T.StructType) -> T.StructField | None:
        """Probabilities; or margins, which rank the rows of a binary task just as well."""
        for param in (
            ["probabilityCol", "rawPredictionCol"]
            if self.target.task.has_positive_class
            else ["probabilityCol"]
        ):
            if param in self.outputs and has_column(schema, self.outputs[param]):
                return find_field(schema, self.outputs[param], "scores")
        return None

    def _score(self, order: list[int | None]) -> str:
        unseen = literal(0.0)
        scores = [
            f"coalesce(get({_SCORES}, {order.index(index)}), {unseen})" if index in order else unseen
            for index in range(len(self.target.classes))
        ]
        return f"array({', '.join(scores)})" if self.target.positive is None else scores[self.target.positive]


def _stages(estimator: Any) -> list[Any]:
    """The plain stages within pipelines and hyperparameter searches."""
    if estimator.hasParam("stages"):
        return [inner for stage in estimator.getStages() for inner in _stages(stage)]
    return _stages(estimator.getEstimator()) if estimator.hasParam("estimatorParamMaps") else [estimator]


def _param(stage: Any, name: str) -> Any:
    return (stage.getOrDefault(name) or None) if stage.hasParam(name) and stage.isDefined(name) else None


def _makes(stage: Any, name: str, schema: T.StructType) -> bool:
    made = [_param(stage, "outputCol"), *(_param(stage, "outputCols") or [])]
    made += [_param(stage, "labelCol")] if stage.hasParam("formula") else []
    in_sql = name.lower() in (_param(stage, "statement") or "").lower() and not has_column(schema, name)
    return name in made or in_sql


def _wanted_features(first: Any, schema: T.StructType, features_given: bool) -> str | None:
    """The column to assemble for the first stage, unless that stage was pointed at one in the table."""
    if first.hasParam("formula"):
        return None
    if name := _param(first, "featuresCol"):
        overridden = features_given and not first.isSet("featuresCol")
        return name if overridden or not has_column(schema, name) else None
    name = _param(first, "inputCol")
    return name if name == "features" and not has_column(schema, name) else None
