"""Refuses a `truth` with no label if one of its other columns may say that some rows are not relevant."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_eval.base.errors import SparkEvalError
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.source import SourceColumns
from spark_eval.spark.columns import ADDED, is_number, mentioned, quoted
from spark_eval.spec.spec import Spec

RANGE_PREFIX = f"{ADDED}range_"
"""Begins the name of a column with the extremes of a query's rows. The user's name follows in hex."""
_LEAST_GRADE, _LARGEST_GRADE = -5, 10
_NAMED_LIKE_RELEVANCE = re.compile(
    "rel$|relevan|rating|grade|click|purchas|bought|convert|liked|reward", re.IGNORECASE
)


def ranges_of_unused(truth: DataFrame, spec: Spec, used: Sequence[str]) -> dict[str, str]:
    """The aggregates for the numbers and booleans of `truth` that no keyword names."""
    weights = [*(spec.weight.values() if isinstance(spec.weight, Mapping) else [spec.weight])]
    weights += [metric.weight for metric in spec.custom_metrics]
    named = [*used, *spec.keys, *spec.clusters, spec.dataset_column, spec.time, *weights]
    texts = [quoted(name) if isinstance(name, str) else repr(name).removeprefix("Column<'") for name in named]
    taken = {name for text in (spec.sql_of_slices, *texts) for name in mentioned(text, truth.columns)}
    ranges = {}
    for field in truth.schema:
        can_be_grade = is_number(field.dataType) or isinstance(field.dataType, T.BooleanType)
        if can_be_grade and field.name not in taken and truth.columns.count(field.name) == 1:
            value = f"nanvl(double({quoted(field.name)}), NULL)"
            ranges[f"{RANGE_PREFIX}{field.name.encode().hex()}"] = f"array(min({value}), max({value}))"
    return ranges


def assume_all_relevant(source: SourceColumns, item: str) -> None:
    for hidden in (name for name in source.schema.names if name.startswith(RANGE_PREFIX)):
        name, ends = (
            bytes.fromhex(hidden.removeprefix(RANGE_PREFIX)).decode(),
            source.take(hidden, "truth").sql,
        )
        least, largest = f"get({ends}, 0)", f"get({ends}, 1)"
        refuse = partial(_refuse_grades, name, item, least, largest)
        source.assumptions.append(Assumption(("relevance", name), refuse, [least], [largest]))


def _refuse_grades(name: str, item: str, least_sql: str, largest_sql: str, evidence: ScanFacts) -> None:
    least, largest = evidence.least(least_sql), evidence.largest(largest_sql)
    if least is None or least > 0:
        return
    if _NAMED_LIKE_RELEVANCE.search(name) or (least >= _LEAST_GRADE and 0 < largest <= _LARGEST_GRADE):
        raise SparkEvalError(
            f"truth has no label, so each of its rows would be a relevant item. But its column {name!r} is "
            f"{least:g} in some rows. If that is the relevance, pass label={name!r}. If every row is "
            f"relevant, name the items' column in both: label={item!r}, item={item!r}."
        )
