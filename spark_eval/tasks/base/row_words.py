"""Words that point to one row in a message."""

from __future__ import annotations

from collections.abc import Mapping

from spark_eval.spark.columns import literal


def values_in_words(values: Mapping[str, str]) -> str:
    """SQL for text such as `store = 7, day = 2024-01-31`, from each value's name and SQL."""
    each = [
        f"concat({literal(f'{name} = ')}, coalesce(CAST({sql} AS STRING), 'null'))"
        for name, sql in values.items()
    ]
    return f"concat_ws(', ', {', '.join(each)})"
