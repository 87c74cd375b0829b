"""The user's own SQL condition on the rows."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pyspark.sql import DataFrame

from spark_eval.base.errors import SparkEvalError
from spark_eval.readers.request import ReadRequest
from spark_eval.spark.columns import as_token, mentioned, tokens_of
from spark_eval.spark.exceptions import SPARK_ERRORS, root_cause

_COMPARISON = re.compile(r"[<>=!]+|between|in|not|[-+*/%(]")


def is_compared_with_number(condition: str, name: str) -> bool:
    """Whether the condition reads like `name > 5` or `5 < name`."""
    tokens = tokens_of(condition)
    for sequence in (tokens, tokens[::-1]):
        for index, token in enumerate(sequence):
            rest = sequence[index + 1 :] if token == as_token(name) else []
            operand = next((other for other in rest if not _COMPARISON.fullmatch(other)), "")
            if re.match(r"\.?\d", operand):
                return True
    return False


def filtered(request: ReadRequest, df: DataFrame) -> DataFrame:
    try:
        df = df.where(request.source.filter or "true")
        _ = df.select("*").schema  # Connect looks at the condition only when asked for a new schema.
    except SPARK_ERRORS as error:
        reason = re.sub(r", `__spark_eval\w*`|`__spark_eval\w*`(?:, )?", "", root_cause(error))
        raise SparkEvalError(
            f"{request.section}.filter {request.source.filter!r} is not a valid SQL condition on it: {reason}"
        ) from None
    return df


def folder_filter(request: ReadRequest, df: DataFrame, names_in_files: Iterable[str]) -> DataFrame:
    """Apply the filter now if it is about partition folders alone, so that the others are never opened."""
    condition = request.source.filter or ""
    others = [*names_in_files, *request.needs.names]
    about_folders = {name.lower() for name in mentioned(condition, df.columns)}
    about_others = {name.lower() for name in mentioned(condition, others)} - about_folders
    is_random = re.search(r"(?i)\b(?:rand\w*|uuid|uniform)\s*\(", condition)
    return filtered(request, df) if about_folders and not about_others and not is_random else df
