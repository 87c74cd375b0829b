"""`SplitAudit`: what `audit_split` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from pyspark.sql import SparkSession

from spark_eval.spark.table_schema import Schemas, TableSchema
from spark_eval.views.blocks import (
    BAD,
    DOUBT,
    GOOD,
    Block,
    Cell,
    Group,
    Paragraph,
    Table,
    TableColumn,
    name_column,
)
from spark_eval.views.result import Result
from spark_eval.views.terminal import render_text

PASSED, WARNING, FAILED = "passed", "warning", "failed"
AUDIT = TableSchema(
    {"check": "text", "column": "text", "status": "text", "value": "number", "detail": "text"}
)
Finding = dict[str, Any]


def finding(check: str, column: str, status: str, value: float, detail: str) -> Finding:
    return {"check": check, "column": column, "status": status, "value": value, "detail": detail}


@dataclass(frozen=True, eq=False, repr=False)
class SplitAudit(Result):
    """A row per check. `table` is a Spark DataFrame, and `frames["audit"]` the same in pandas."""

    schemas: ClassVar[Schemas] = {"audit": AUDIT}

    frames: Mapping[str, pd.DataFrame]
    spark: SparkSession

    @property
    def ok(self) -> bool:
        """Whether no check failed. A warning is not a failure."""
        return FAILED not in set(self.frames["audit"]["status"])

    def blocks(self) -> list[Block]:
        """The verdict, and a line for every check."""
        rows = self.frames["audit"].itertuples()
        checks = [
            Paragraph(f"{row.status:<8} {row.check} ({row.column}): {row.detail}", is_indented=True)
            for row in rows
        ]
        return [Group([Paragraph(f"The split {'passed' if self.ok else 'FAILED'} its audit."), *checks])]

    def _cell_blocks(self) -> list[Block]:
        rows, tones = self.frames["audit"], {PASSED: GOOD, WARNING: DOUBT, FAILED: BAD}
        statuses = TableColumn("status", [Cell(status, tones[status]) for status in rows["status"]])
        texts = [name_column(name, rows[name], "text") for name in ("column", "detail")]
        verdict = Paragraph("passed." if self.ok else "FAILED.", "Audit of the split")
        return [verdict, Table([name_column("check", rows["check"]), statuses, *texts])]

    def __repr__(self) -> str:
        return render_text(self.blocks())
