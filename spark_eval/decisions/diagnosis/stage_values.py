"""A model's value at each stage on its way from the target to live traffic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from spark_eval.core.errors import SparkEvalError, listing, require_choice, unknown
from spark_eval.core.names import find_name, spelled_as
from spark_eval.core.stages import STAGE_NAMES, stage_of
from spark_eval.core.values import as_text
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.sources.candidates import locate
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.decisions.sources.user_tables import is_table, names_in, number_or_null, rows_of, small_table
from spark_eval.evaluation.result import Evaluation

TARGET = "target"


class Point(NamedTuple):
    value: float
    lower: float = np.nan
    upper: float = np.nan


def measured_point(result: Evaluation, scope: Scope, model: str, dataset: str) -> Point:
    source = EvaluatedDataset(result, dataset)
    found, row = source.read(locate(scope, source)[1]), source.models.index(model)
    return Point(found.values[row, 0], found.lower[row, 0], found.upper[row, 0])


def plain_numbers(table: Any, metric: str, model: Any) -> tuple[dict[str, Any], str | None]:
    """The entry for each dataset, from a dict, a row per dataset or a column per dataset; and the model."""
    if isinstance(table, Mapping):
        numbers = {as_text(name): value for name, value in table.items()}
        return numbers, None if model is None else as_text(model)
    if not is_table(table):
        raise SparkEvalError(
            "Pass the result of evaluate(), a table with a 'dataset' column, or a dict such as "
            f"{{'train': 0.08, 'dev': 0.1}}, not {type(table).__name__}."
        )
    rows, name = rows_of(small_table(table), "model", model, None)
    datasets = names_in(rows, "dataset") or names_in(rows, "stage")
    if datasets is None and len(rows) == 1:
        return {column: rows[column].iloc[0] for column in rows.columns if column.lower() != "model"}, name
    if datasets is None or len(set(datasets)) < len(datasets):
        raise SparkEvalError("The table needs a 'dataset' column, and one row for each dataset of a model.")
    column = spelled_as(metric, rows.columns)
    if column is None:
        raise unknown("column", metric, rows.columns)
    return dict(zip(datasets, rows[column], strict=True)), name


def plain_point(numbers: Mapping[str, Any], dataset: str) -> Point:
    return Point(number_or_null(numbers[dataset], f"The value for {dataset!r}"))


def match_stages(datasets: list[str], stages: Any) -> dict[str, str]:
    """The dataset for each stage that has one: as `stages` says, or else by its name."""
    if stages is not None and not isinstance(stages, Mapping):
        raise SparkEvalError(f"stages must look like {{'dev': 'july'}}, not {stages!r}.")
    chosen: dict[str, str] = {}
    for stage, dataset in (stages or {}).items():
        require_choice("A key of stages", stage, STAGE_NAMES)
        found = find_name("dataset", dataset, datasets)
        if found in chosen.values():
            raise SparkEvalError(f"stages names the dataset {dataset!r} twice. Give each stage its own.")
        chosen[stage] = found
    free = [dataset for dataset in datasets if dataset not in chosen.values()]
    for stage in (stage for stage in STAGE_NAMES if stage not in chosen):
        named = [d for d in free if d.lower() == stage] or [d for d in free if stage_of(d) == stage]
        if len(named) > 1:
            raise SparkEvalError(
                f"Any of {listing(named)} could be the {stage} set. Say which: stages={ {stage: named[0]} }."
            )
        if named:
            chosen[stage] = named[0]
    return {stage: chosen[stage] for stage in STAGE_NAMES if stage in chosen}
