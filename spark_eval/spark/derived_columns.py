"""Adds columns that are derived from each other, in steps that Spark compiles to fast code.

Spark compiles a chain of projections into one Java method. The JVM only interprets a method of over 8,000
bytes, which is many times slower. An `explode` starts a new method, and exploding a single value changes no
row.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from itertools import groupby

from pyspark.sql import DataFrame

_WORDS_IN_A_METHOD = 150  # A word of SQL compiles to about 30 bytes.
_MAX_METHODS = 20  # Each adds a step to the plan, and Spark Connect fails at about a hundred steps.
_MAX_CHAINED_COLUMNS = 100  # Spark compiles wider projections one by one, and splits their code itself.


def with_derived(df: DataFrame, inputs: int, columns: Mapping[str, str], prefix: str = "method") -> DataFrame:
    """Add `columns`, given as {name: SQL}, each of which may use earlier ones. `df` has `inputs` columns.

    The names of the columns that start a method begin with `prefix`.
    """
    words = {name: _words(sql) for name, sql in columns.items()}
    depths: dict[str, int] = {}
    for name in columns:
        depths[name] = 1 + max((depths.get(word, 0) for word in words[name]), default=0)
    names = sorted(depths, key=depths.__getitem__)
    sizes = {name: len(words[name]) for name in names}
    # An estimate: it counts columns that Spark will prune, since each pass reads different ones.
    widest = max([inputs, *Counter(depths.values()).values()])
    methods = _methods(sizes) if widest <= _MAX_CHAINED_COLUMNS else dict.fromkeys(names, 0)
    current = 0
    for (method, _), step in groupby(names, lambda name: (methods[name], depths[name])):
        new_method = [] if method == current else [f"explode(array(0)) AS {prefix}_{method}"]
        df = df.selectExpr("*", *new_method, *(f"{columns[name]} AS {name}" for name in step))
        current = method
    return df


def _methods(sizes: Mapping[str, int]) -> dict[str, int]:
    """Assign each column to a method, given the size of its SQL in words."""
    even_share = sum(sizes.values()) // _MAX_METHODS
    room = max(_WORDS_IN_A_METHOD, even_share * 5 // 4)  # Methods are seldom filled exactly.
    methods, method, filled = {}, 0, 0
    for name, size in sizes.items():
        if filled and filled + size > room:
            method, filled = method + 1, 0
        methods[name], filled = min(method, _MAX_METHODS), filled + size
    return methods


def _words(sql: str) -> list[str]:
    """The words of some SQL, without its text literals: to Spark, a list of them is a single constant."""
    return re.findall(r"\b[a-zA-Z]\w+", re.sub(r"CAST\(X'\w*' AS STRING\)", "", sql))
