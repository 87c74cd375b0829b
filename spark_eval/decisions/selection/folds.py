"""What `select` and `write_results` need of a cross-validation result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import pandas as pd

from spark_eval.core.table_layout import TableLayout
from spark_eval.evaluation.result import Evaluation

MEAN, POOLED = "mean", "pooled"

# A row per model, metric and class, for the overall slice. Part of the stored format.
SUMMARY = TableLayout(
    {"model": "text", "metric": "text", "class": "text"}
    | {"mean": "number", "std": "number", "pooled": "number"}
)


@runtime_checkable
class CrossValidated(Protocol):
    @property
    def evaluation(self) -> Evaluation:
        """One dataset per fold."""

    @property
    def pooled(self) -> Evaluation:
        """All out-of-fold rows, as one dataset."""

    @property
    def frames(self) -> Mapping[str, pd.DataFrame]:
        """Holds "summary", laid out as SUMMARY."""

    @property
    def headline(self) -> str:
        """The summary column that models are judged by: MEAN, or POOLED for leave-one-out."""

    @property
    def notes(self) -> list[str]:
        """Remarks on the whole run."""
