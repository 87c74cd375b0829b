"""Adds columns that are derived from each other, in steps that Spark compiles to fast code.

Spark compiles a chain of projections into one Java method, and Java only interprets a method of over 8,000
bytes, which is many times slower. An `explode` starts a new method, and one of a single value changes no row.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from pyspark.sql import DataFrame

_WORDS_IN_A_METHOD = 150  # of SQL. A word compiles to about 30 bytes.
_MOST_METHODS = 40  # Past that, rows have too many columns for Spark to compile such a chain at all.


def with_derived(df: DataFrame, columns: Mapping[str, str]) -> DataFrame:
    """`columns` has the SQL of each by its name. One may use those that come before it."""
    methods = list(_in_methods(columns))
    for number, own in enumerate(methods if len(methods) <= _MOST_METHODS else [columns]):
        if number:
            df = df.selectExpr("*", f"explode(array(0)) AS method_{number}")
        df = _by_depth(df, own)
    return df


def _in_methods(columns: Mapping[str, str]) -> Iterator[dict[str, str]]:
    method: dict[str, str] = {}
    size = 0
    for name, sql in columns.items():
        own = len(_words(sql))
        if method and size + own > _WORDS_IN_A_METHOD:
            yield method
            method, size = {}, 0
        method[name], size = sql, size + own
    yield method


def _by_depth(df: DataFrame, columns: Mapping[str, str]) -> DataFrame:
    depths: dict[str, int] = {}
    for name, sql in columns.items():
        depths[name] = 1 + max((depths.get(word, 0) for word in _words(sql)), default=0)
    for _, names in groupby(sorted(depths, key=depths.__getitem__), depths.__getitem__):
        df = df.selectExpr("*", *(f"{columns[name]} AS {name}" for name in names))
    return df


def _words(sql: str) -> list[str]:
    """Without literals: a list of them, however long, is one constant to Spark."""
    return re.findall(r"\b[a-zA-Z]\w+", re.sub(r"CAST\(X'\w*' AS STRING\)", "", sql))
