"""A finished threshold search. Its columns and fields are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.display import as_html, as_plain_text
from spark_eval.core.table_layout import TableLayout
from spark_eval.evaluation.result import Evaluation

# A row per model and metric: the overall value at the tuned threshold, on the dataset tuned on.
# Where no threshold is feasible, threshold and value are null and reason says how close the model came.
TUNING = TableLayout(
    {"model": "text", "threshold": "number", "feasible": "flag"}
    | {"metric": "text", "value": "number", "reason": "text"}
)
TUNING_LAYOUTS = {"tuning": TUNING}


@dataclass(frozen=True)
class TuningSettings:
    """Plain data, stored as JSON with a run. A new field needs a default, so that older runs open."""

    objective: str
    goal: str  # "maximize" or "minimize"
    dataset: str
    subject_to: list[str] = field(default_factory=list)
    min_support: int = 0
    confident: bool = False
    basis: str = ""  # the positive class and the weights, in words


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """Each model's best threshold: None if none is feasible, infinity if flagging nothing is best.

    `table` is a Spark DataFrame; `frames["tuning"]` holds it in pandas. `evaluation` has every dataset
    at these thresholds. It is stored as the run's result, not as part of the tuning. `later_failures` says,
    by model, which constraints do not hold on test or live data.
    """

    settings: TuningSettings
    thresholds: dict[str, float | None]
    frames: Mapping[str, pd.DataFrame]
    notes: list[str] = field(default_factory=list)
    later_failures: dict[str, list[str]] = field(default_factory=dict)
    evaluation: Evaluation | None = None
    spark: SparkSession | None = None

    @property
    def table(self) -> DataFrame:
        return TUNING.to_spark(self.spark, self.frames["tuning"])

    def to_pandas(self) -> pd.DataFrame:
        """A copy of `table`, in pandas."""
        return self.frames["tuning"].copy()

    def show(self) -> None:
        """Print the thresholds, and the metrics at them."""
        print(as_plain_text(self))

    def _repr_html_(self) -> str | None:
        return as_html(self)

    def __repr__(self) -> str:
        s = self.settings
        return f"Tuning(thresholds={self.thresholds}, {s.goal}={s.objective!r}, dataset={s.dataset!r})"
