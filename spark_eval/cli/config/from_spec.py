"""Config sections that are built from `Spec`, so that a keyword, its key and its flag cannot differ."""

from __future__ import annotations

import operator
import types
import typing
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Annotated, Any, Literal

from pydantic import Field, WrapValidator, create_model

from spark_eval.cli.config.entries import Metrics, Slicings
from spark_eval.cli.config.fields import ConfigSection, Number, Text, Texts, optional
from spark_eval.tasks.base import spec
from spark_eval.tasks.base.task import task_names


def _level_or_false(value: Any, as_level: Callable[[Any], float]) -> float:
    """A job that decides has intervals by default, so null cannot turn them off."""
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
    """`task` and these keywords."""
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
