"""The entries of `metrics` and `slices`: a name, or the keywords of a `Metric` or a `Slice`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from spark_eval.cli.config.fields import ConfigSection, Number, Text, optional, problem
from spark_eval.core.errors import SparkEvalError
from spark_eval.metrics.custom import Metric
from spark_eval.tasks.base.slices import Period, Slice


class _Entry(ConfigSection):
    @abstractmethod
    def built(self) -> Any: ...

    @model_validator(mode="after")
    def _can_be_built(self) -> _Entry:
        try:
            self.built()
        except SparkEvalError as error:
            raise problem(str(error)) from None
        return self


class MetricEntry(_Entry):
    name: Text = Field(description="what the tables call it")
    like: Text = Field(description="the built-in metric that it is")
    weight: Text | None = optional("a column that weighs this metric alone")
    direction: Literal["higher", "lower"] | None = optional("for a metric that has none")

    def built(self) -> Metric:
        return Metric(**self.keywords())


class SliceEntry(_Entry):
    column: Text | None = optional("the column to cut")
    name: Text | None = optional("what to call the slice")
    bins: int | list[Annotated[int | Number, Field(union_mode="left_to_right")]] | None = optional(
        "edges, or a number"
    )
    every: Period | None = optional("a calendar period")
    sql: Text | None = optional("an expression on the table's columns")

    def built(self) -> Slice:
        if self.column is None and (self.name is None or self.sql is None):
            raise SparkEvalError("a slice needs a column, or else a name and sql.")
        return Slice(**{"column": self.name, **self.keywords()})


def built(entry: Any) -> Any:
    """As Python takes it."""
    return entry.built() if isinstance(entry, _Entry) else entry


_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | Mapping) else value)
Metrics = Annotated[list[Text | MetricEntry], _ONE_OR_MANY]
Slicings = Annotated[list[Annotated[list[Text | SliceEntry], _ONE_OR_MANY]], _ONE_OR_MANY]
