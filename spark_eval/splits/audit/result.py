"""What an audit returns."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.display import as_html
from spark_eval.core.table_layout import TableLayout

PASSED, WARNING, FAILED = "passed", "warning", "failed"
AUDIT = TableLayout(
    {"check": "text", "column": "text", "status": "text", "value": "number", "detail": "text"}
)
Finding = dict[str, Any]


def finding(check: str, column: str, status: str, value: float, detail: str) -> Finding:
    return {"check": check, "column": column, "status": status, "value": value, "detail": detail}


@dataclass(frozen=True, eq=False, repr=False)
class SplitAudit:
    """A row per check. `table` is a Spark DataFrame, and `frames["audit"]` the same in pandas."""

    frames: Mapping[str, pd.DataFrame]
    spark: SparkSession

    @property
    def table(self) -> DataFrame:
        return AUDIT.to_spark(self.spark, self.frames["audit"])

    @property
    def ok(self) -> bool:
        """Whether no check failed. A warning is not a failure."""
        return FAILED not in set(self.frames["audit"]["status"])

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `table`, in pandas."""
        return self.frames["audit"].copy()

    def show(self) -> None:
        """Print every check."""
        print(self)

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        lines = ["The split passed its audit." if self.ok else "The split FAILED its audit."]
        for row in self.frames["audit"].itertuples():
            text = f"{row.status:<8} {row.check} ({row.column}): {row.detail}"
            lines.append(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent=" " * 11))
        return "\n".join(lines)
