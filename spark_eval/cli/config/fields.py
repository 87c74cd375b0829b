"""The field types of the config, the base class of its sections, and the sections that are built
from `Spec`.
"""

from __future__ import annotations

import operator
import types
import typing
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WrapValidator,
    create_model,
    model_validator,
)
from pydantic_core import PydanticCustomError

from spark_eval.base.errors import SparkEvalError, did_you_mean, listing
from spark_eval.metrics.custom import Metric
from spark_eval.spec import spec
from spark_eval.spec.slices import Period, Slice
from spark_eval.tasks.task import task_names

Text = Annotated[str, Field(min_length=1)]
NumberOrText = Annotated[int | float | str, Field(union_mode="left_to_right")]
WholeOrText = Annotated[int | str, Field(union_mode="left_to_right")]
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | Mapping) else value)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _from_percent(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("%"):
        try:
            return float(value[:-1]) / 100
        except ValueError:
            pass
    return value


_AS_LIST = BeforeValidator(_listed)
Texts = Annotated[list[Text], _AS_LIST]
Number = Annotated[float, BeforeValidator(_from_percent)]
Cutoffs = Annotated[list[NumberOrText], _AS_LIST]


def optional(meaning: str, **limits: Any) -> Any:
    """An optional key. It has no default here, so that the Python function's default applies."""
    return Field(None, description=meaning, **limits)


def config_problem(message: str, location: str | None = None) -> PydanticCustomError:
    """A validation error with our own message. `location` is the key within the section that it is about."""
    return PydanticCustomError("worded", "{message}", {"at": location, "message": message})


class ConfigSection(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, hide_input_in_errors=True, protected_namespaces=()
    )

    one_of: ClassVar[tuple[str, ...]] = ()
    """Keys that exclude each other."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for name in values:
            if name not in cls.model_fields:
                # What follows a colon that lacks its space is a value, and may be a password.
                shown, colon, _ = name.partition(":")
                advice = " Put a space after the colon." if colon else did_you_mean(name, cls.model_fields)
                known = listing(cls.model_fields, 40)
                raise config_problem(
                    f"there is no key {shown + colon!r}.{advice} Choose from: {known}.", location=name
                )
        given = {name: value for name, value in values.items() if value is not None}
        rivals = [name for name in cls.one_of if name in given]
        if len(rivals) > 1:
            raise config_problem(f"give either {rivals[0]} or {rivals[1]}, not both.", location=rivals[1])
        return given

    def keywords(self, *but: str) -> dict[str, Any]:
        """The keys that were given, as keywords for the Python function."""
        return self.model_dump(exclude_unset=True, exclude=set(but))


class _Entry(ConfigSection):
    """An entry of `metrics` or `slices` that gives the keywords of a `Metric` or a `Slice`."""

    @abstractmethod
    def built(self) -> Any: ...

    @model_validator(mode="after")
    def _can_be_built(self) -> _Entry:
        try:
            self.built()
        except SparkEvalError as error:
            raise config_problem(str(error)) from None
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


def to_python(entry: Any) -> Any:
    """An entry of `metrics` or `slices` as the Python functions take it."""
    return entry.built() if isinstance(entry, _Entry) else entry


Metrics = Annotated[list[Text | MetricEntry], _ONE_OR_MANY]
Slicings = Annotated[list[Annotated[list[Text | SliceEntry], _ONE_OR_MANY]], _ONE_OR_MANY]


def _level_or_false(value: Any, as_level: Callable[[Any], float]) -> float:
    """A job that decides has intervals by default, so it takes `false` to turn them off."""
    return False if str(value).lower() in ("false", "off", "no") else as_level(value)


# How the config reads each of the spec's own types.
_READ_AS: dict[Any, Any] = {
    spec.Name: Text,
    spec.NameList: Texts,
    spec.MetricList: Metrics,
    spec.SliceLists: Slicings,
    spec.AmountOrName: Annotated[Number | Text, Field(union_mode="left_to_right")],
    spec.Amount: Number,
    spec.Level: Annotated[Number, Field(gt=0, lt=1), WrapValidator(_level_or_false)],
}


def section_of_spec(name: str, keywords: Iterable[str]) -> type[ConfigSection]:
    """A section with `task` and these keywords, typed and described as in `Spec`."""
    *first_tasks, last_task = tasks = task_names()
    keys: dict[str, Any] = {
        "task": (Literal[tuple(tasks)], Field(description=f"{', '.join(first_tasks)} or {last_task}"))
    }
    for key in keywords:
        keyword = spec.KEYWORDS[key]
        keys[key] = (_config_type(keyword.written_as) | None, optional(keyword.meaning))
    return create_model(name, __base__=ConfigSection, **keys)


def _config_type(written_as: Any) -> Any:
    origin, members = typing.get_origin(written_as), typing.get_args(written_as)
    if origin in (typing.Union, types.UnionType):
        return reduce(operator.or_, map(_config_type, members))
    if origin in (list, dict):
        return origin[tuple(map(_config_type, members))]
    return _READ_AS.get(written_as, written_as)
