"""A finished evaluation: small tables, and ways to look things up in them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.core.errors import SparkEvalError, listing, unknown
from spark_eval.core.frames import active_session
from spark_eval.core.names import one_of
from spark_eval.core.values import matching_texts
from spark_eval.evaluation.comparing import NO_TEST, UNDEFINED, Difference, from_replicates
from spark_eval.evaluation.settings import Settings
from spark_eval.evaluation.tables import LAYOUTS, slice_name
from spark_eval.evaluation.worst import WORST_SLICES, worst_slices_frame

Where = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Every model's metrics on every dataset and slice.

    `metrics`, `confusion`, `comparison` and `curves` are Spark DataFrames; `frames` holds the same
    tables in pandas. `dropped` counts the rows left out, by cause, and `notes` concern the whole run.
    """

    settings: Settings
    frames: Mapping[str, pd.DataFrame]
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    spark: SparkSession | None = None

    @property
    def metrics(self) -> DataFrame:
        return self._table("metrics")

    @property
    def confusion(self) -> DataFrame:
        return self._table("confusion")

    @property
    def comparison(self) -> DataFrame:
        return self._table("comparison")

    @property
    def curves(self) -> DataFrame:
        return self._table("curves")

    def value(
        self,
        metric: str,
        model: str | None = None,
        dataset: Any = None,
        where: Where | None = None,
        class_: Any = None,
    ) -> float | None:
        """One value, or None where the metric is undefined."""
        return _optional(self.row(metric, model, dataset, where, class_)["value"])

    def interval(
        self,
        metric: str,
        model: str | None = None,
        dataset: Any = None,
        where: Where | None = None,
        class_: Any = None,
    ) -> tuple[float | None, float | None]:
        """The lower and upper bound of one value; both None where there is no interval."""
        row = self.row(metric, model, dataset, where, class_)
        return _optional(row["lower"]), _optional(row["upper"])

    def compare(
        self, metric: str, model: str, other: str, dataset: Any = None, class_: Any = None
    ) -> Difference:
        """Any model minus any other on the overall slice, with the paired interval and p-value."""
        rows = [self.row(metric, name, dataset, None, class_) for name in (model, other)]
        if rows[1]["model"] == self.settings.baseline:
            tested = self.frames["comparison"].loc[rows[0].name]
            return Difference.of(*tested[["difference", "lower", "upper", "p_value", "note"]])
        if rows[0]["model"] == self.settings.baseline:
            return self.compare(metric, other, model, dataset, class_).reversed()
        difference = _optional(rows[0]["value"] - rows[1]["value"])
        if difference is None or self.settings.confidence is None:
            return Difference(difference, note=UNDEFINED if difference is None else None)
        stored = self.frames["replicates"]
        for name in ("metric", "dataset", "class"):
            stored = stored[stored[name].to_numpy() == rows[0][name]]
        pair = [stored[stored["model"].to_numpy() == row["model"]] for row in rows]
        if any(found.empty for found in pair):
            return Difference(difference, note=NO_TEST)
        return from_replicates(pair[0].iloc[0], pair[1].iloc[0], self.settings.confidence)

    def worst_slices(
        self, metric: str, model: str | None = None, dataset: Any = None, top: int | None = 10
    ) -> DataFrame:
        """Each model's `top` slices that are worse than its overall value by more than their noise.

        The surest gap comes first. A result with no intervals is ordered by the plain gap, with a note.
        """
        spark = self.spark or active_session("worst_slices")
        return WORST_SLICES.to_spark(spark, worst_slices_frame(self, metric, model, dataset, top))

    def row(
        self,
        metric: str,
        model: str | None = None,
        dataset: Any = None,
        where: Where | None = None,
        class_: Any = None,
    ) -> pd.Series:
        """One row of the metrics table, with its support and note."""
        rows = self.rows(metric, self.model_named(model), dataset)
        return self._of_class(self._in_slice(rows, where or {}), metric, class_).iloc[0]

    def rows(self, metric: str, model: str | None = None, dataset: Any = None) -> pd.DataFrame:
        """The metrics table for one metric and dataset, and one model if it is named."""
        if not isinstance(metric, str) or metric not in self.settings.directions:
            raise unknown("computed metric", metric, self.settings.directions)
        rows = self.frames["metrics"]
        rows = rows[rows["metric"].to_numpy() == metric]
        rows = rows[rows["dataset"].to_numpy() == self.dataset_named(dataset)]
        return rows if model is None else rows[rows["model"].to_numpy() == self.model_named(model)]

    def model_named(self, model: Any) -> str:
        return one_of("model", model, self.settings.models)

    def dataset_named(self, dataset: Any) -> str:
        return one_of("dataset", dataset, self.settings.datasets)

    def to_pandas(self) -> pd.DataFrame:
        """A row per model, dataset and slice, and a column per metric (`recall[cat]` for a class)."""
        rows = self.frames["metrics"]
        place = ["model", "dataset", "slice_columns", "slice_values"]
        index = rows.groupby(place, sort=False).ngroup()
        names = rows["metric"].where(
            rows["class"].isna(), rows["metric"] + "[" + rows["class"].fillna("") + "]"
        )
        values = pd.DataFrame({"index": index, "name": names, "value": rows["value"]})
        wide = values.pivot(index="index", columns="name", values="value")[names.unique()]
        heads = rows.loc[~index.duplicated(), ["model", "dataset", "slice", "rows"]].astype({"rows": "int64"})
        return pd.concat([heads.reset_index(drop=True), wide.reset_index(drop=True)], axis=1)

    def show(self) -> None:
        from spark_eval.reporting.text import evaluation_text

        print(evaluation_text(self))

    def plot(self, kind: str = "leaderboard", **options: Any) -> Any:
        """A matplotlib figure, such as "slices" or "roc". Options: metric, model, dataset and class_."""
        from spark_eval.reporting.plots import plot_result

        return plot_result(self, kind, **options)

    def _repr_html_(self) -> str | None:
        from spark_eval.reporting.notebook import result_html

        return result_html(self)

    def __repr__(self) -> str:
        s = self.settings
        metrics = list(s.directions)
        return f"Evaluation(task={s.task!r}, models={s.models}, datasets={s.datasets}, metrics={metrics})"

    def _table(self, name: str) -> DataFrame:
        return LAYOUTS[name].to_spark(self.spark or active_session(f"The {name} table"), self.frames[name])

    def _in_slice(self, rows: pd.DataFrame, where: Where) -> pd.DataFrame:
        if not isinstance(where, Mapping):
            raise SparkEvalError(f"where must be a dict such as {{'country': 'DE'}}, not {where!r}.")
        wanted = {str(name).lower(): value for name, value in where.items()}
        slicings = [[], *self.settings.slices]
        columns = next((tuple(s) for s in slicings if {name.lower() for name in s} == set(wanted)), None)
        if columns is None:
            raise SparkEvalError(
                f"The result is not sliced by {list(where)}. "
                f"Its slicings are {listing(self.settings.slices)}; add others with slices=."
            )
        sliced = found = rows.loc[[found == columns for found in rows["slice_columns"]]]
        for position, name in enumerate(columns):
            texts = [values[position] for values in found["slice_values"]]
            match = matching_texts(wanted[name.lower()], texts)
            found = found.loc[[len(match) == 1 and text == match[0] for text in texts]]
        if found.empty:
            name = slice_name(columns, tuple(wanted[name.lower()] for name in columns))
            raise unknown("slice", name, sliced["slice"].unique())
        return found

    def _of_class(self, rows: pd.DataFrame, metric: str, class_: Any) -> pd.DataFrame:
        classes = rows["class"].dropna().tolist()
        if not classes:
            if class_ is not None and not matching_texts(class_, [self.settings.positive]):
                raise SparkEvalError(f"{metric} has no value for class {class_!r}. Leave class_ out.")
            return rows
        return rows[rows["class"].to_numpy() == one_of("class", class_, classes, "class_")]


def _optional(value: float) -> float | None:
    return None if pd.isna(value) else float(value)
