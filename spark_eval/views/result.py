"""The contract of every result: settings, tables and blocks."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, ClassVar

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.errors import SparkEvalError
from spark_eval.spark.table_schema import Schemas
from spark_eval.views.blocks import Block, Page
from spark_eval.views.html import render_cell
from spark_eval.views.terminal import render_text


class Result:
    """The base of all results, each of which is a frozen dataclass.

    A subclass has the fields `settings` (a dataclass of plain data), `frames` and `spark`, declares its
    tables in `schemas`, and describes itself in `blocks`. The terminal, notebooks, the report, the store and
    MLflow need nothing more.
    """

    schemas: ClassVar[Schemas]
    """The columns of each table in `frames`. The first table is the main one."""

    settings: Any
    frames: Mapping[str, pd.DataFrame]
    spark: SparkSession | None

    def blocks(self) -> list[Block]:
        """The tables, paragraphs and notes that `show` prints."""
        raise NotImplementedError

    def show(self) -> None:
        """Print the result."""
        print(render_text(self.blocks()))

    @property
    def table(self) -> DataFrame:
        """The main table, as a Spark DataFrame."""
        return self._spark_table(next(iter(self.schemas)))

    def to_pandas(self) -> pd.DataFrame:
        """A copy of the main table, in pandas."""
        return self.frames[next(iter(self.schemas))].copy()

    def _spark_table(self, name: str) -> DataFrame:
        return self.schemas[name].to_spark(self.spark, self.frames[name])

    def _cell_blocks(self) -> list[Block]:
        """What a notebook shows, if that is more than a terminal can. It has no charts, so it is quick."""
        return self.blocks()

    def _repr_html_(self) -> str | None:
        """None makes a notebook fall back on the repr, as it must on a cluster without Jinja2."""
        return None if find_spec("jinja2") is None else render_cell(self._cell_blocks())

    def _page(self, attached: Mapping[str, Any], history: Any, source: str | None) -> Page:
        """The content of `report`, for a result that can be the main subject of one."""
        raise cannot_report(self)


def cannot_report(result: object) -> SparkEvalError:
    return SparkEvalError(
        "result must come from evaluate(), cross_validate(), read_results(), evaluate_periods() or "
        f"monitor(), but is a {type(result).__name__}."
    )
