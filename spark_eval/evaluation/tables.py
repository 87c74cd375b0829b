"""The tables of a finished evaluation, and the methods that look values up in them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from spark_eval.base.arguments import one_of, require_min_support, whole_number
from spark_eval.base.errors import SparkEvalError
from spark_eval.base.values import matching_texts, optional_number
from spark_eval.evaluation.differences import NO_TEST, UNDEFINED, Difference, compare_replicates
from spark_eval.evaluation.disparity import Disparity, DisparitySettings, disparity_among
from spark_eval.evaluation.schemas import DEPENDS_ON_SIZE, EvaluationSettings
from spark_eval.evaluation.slices import (
    WORST_SLICES,
    in_slices,
    level_of,
    slices_where,
    support_of,
    worst_slices_among,
)
from spark_eval.metrics.registry import NEITHER, unknown_metric
from spark_eval.spark.columns import Names, name_list
from spark_eval.statistics.arrays import Array, ratio
from spark_eval.statistics.curves import BINS_OF_SLICES, BINS_OVERALL, bin_ends

Where = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationTables:
    """The data of an `Evaluation`, which adds the views that read it."""

    settings: EvaluationSettings
    frames: Mapping[str, pd.DataFrame]
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    output_warnings: dict[str, list[str]] = field(default_factory=dict)
    spark: SparkSession | None = None

    def value(
        self,
        metric: str,
        model: str | None = None,
        dataset: Any = None,
        where: Where | None = None,
        class_: Any = None,
    ) -> float | None:
        """One value, or None where the metric is undefined.

        Args:
            metric: A metric that was computed.
            model: Needed if there are several.
            dataset: Needed if there are several.
            where: A slice, as `{"country": "DE"}`. By default, all rows.
            class_: For a metric that has a value for each class.
        """
        return optional_number(self.row(metric, model, dataset, where, class_)["value"])

    def interval(
        self,
        metric: str,
        model: str | None = None,
        dataset: Any = None,
        where: Where | None = None,
        class_: Any = None,
    ) -> tuple[float | None, float | None]:
        """The lower and upper bound of one value; both None where there is no interval.

        Args:
            metric, model, dataset, where, class_: As for `value`.
        """
        row = self.row(metric, model, dataset, where, class_)
        return optional_number(row["lower"]), optional_number(row["upper"])

    def compare(
        self, metric: str, model: str, other: str, dataset: Any = None, class_: Any = None
    ) -> Difference:
        """Any model minus any other on the overall slice, with the paired interval and p-value.

        Args:
            metric, dataset, class_: As for `value`.
            model, other: The two models. The difference is the first minus the second.
        """
        rows = [self.row(metric, name, dataset, None, class_) for name in (model, other)]
        if rows[1]["model"] == self.settings.baseline:
            tested = self.frames["comparison"].loc[rows[0].name]
            is_few = self.frames["flags"]["few_disagreements"][tested.name]
            return Difference.of(
                tested["difference"],
                tested["lower"],
                tested["upper"],
                tested["p_value"],
                tested["note"],
                is_few,
            )
        if rows[0]["model"] == self.settings.baseline:
            return self.compare(metric, other, model, dataset, class_).reversed()
        difference = optional_number(rows[0]["value"] - rows[1]["value"])
        if difference is None or self.settings.confidence is None:
            return Difference(difference, note=UNDEFINED if difference is None else None)
        stored = self.frames["replicates"]
        for name in ("metric", "dataset", "class"):
            stored = stored[stored[name].to_numpy() == rows[0][name]]
        pair = [stored[stored["model"].to_numpy() == row["model"]] for row in rows]
        if any(member.empty for member in pair):
            return Difference(difference, note=NO_TEST)
        return compare_replicates(pair[0].iloc[0], pair[1].iloc[0], self.settings.confidence)

    def worst_slices(
        self, metric: str, model: str | None = None, dataset: Any = None, top: int | None = 10
    ) -> DataFrame:
        """Each model's `top` slices that are worse than its overall value by more than their noise.

        Those that are `confirmed`, allowing for the number of slices, come first, and the surest gap before
        the others. Slices with no interval come last, by their plain gap, and their note says "untested".

        Args:
            metric, dataset: As for `value`.
            model: By default, every model.
            top: How many slices of each model at most; None for all.
        """
        return WORST_SLICES.to_spark(self.spark, worst_slices_frame(self, metric, model, dataset, top))

    def gains(
        self, model: str | None = None, dataset: Any = None, bins: int = 10, where: Where | None = None
    ) -> pd.DataFrame:
        """The rows in bins of equal size from the highest score down, with the positives in each.

        A row or a tie that straddles two bins counts pro rata. The result needs `curves=True` or a metric
        that sorts the scores, such as roc_auc; for a slice, `curves="slices"`.

        Args:
            model, dataset, where: As for `value`.
            bins: Up to 20, or 25, 50 or 100. For a slice, a number that divides 20.
        """
        rows = self.rows(next(iter(self.settings.directions)), self.model_named(model), dataset)
        place = self._in_slice(rows, where or {}).iloc[0]
        points = self.frames["gains"]
        for name in ("model", "dataset", "slice_columns", "slice_values"):
            points = points.loc[np.array([point == place[name] for point in points[name]], dtype=bool)]
        if points.empty:
            fix = "curves='slices'" if where else "curves=True, or a metric such as roc_auc"
            raise SparkEvalError(
                f"The result has no gains for {place['model']!r} there. They need a binary task, the model's "
                f"scores, rows of some weight, and {fix}."
            )
        return gains_in_bins(points, bins)

    def disparity(
        self,
        metric: str,
        by: Names,
        model: str | None = None,
        dataset: Any = None,
        reference: Any = None,
        min_support: int = 0,
        class_: Any = None,
    ) -> Disparity:
        """How far one model's metric differs between groups: the gap, the ratio and their intervals.

        Args:
            metric, model, dataset, class_: As for `value`.
            by: A slicing of the result: a column, or a list of crossed columns.
            reference: The group that the others are compared with: its value, or {column: value}.
            min_support: Smaller groups are listed as too small, and left out. It counts as in `select`.
        """
        columns, model, dataset = name_list(by, "by"), self.model_named(model), self.dataset_named(dataset)
        if not columns:
            raise SparkEvalError("by must name the column of the groups, such as by='sex'.")
        rows = in_slices(self.rows(metric, model, dataset), self.settings.slices, columns, ())
        rows = self._of_class(rows, metric, class_).reset_index(drop=True)
        position = None if reference is None else _index_of_reference(rows, columns, reference)
        settings = DisparitySettings(
            metric if rows["class"].iloc[0] is None else f"{metric}[{rows['class'].iloc[0]}]",
            list(rows["slice_columns"].iloc[0]),
            model,
            dataset,
            None if position is None else rows["slice"][position],
            require_min_support(min_support),
            self.settings.confidence,
            self.settings.basis([metric]),
        )
        support = support_of(self.settings, self.frames, rows)
        level = level_of(self.settings, self.frames, metric, dataset)
        result = disparity_among(rows, support, position, settings, level, self.spark)
        if self.settings.depends_on_size(metric):
            result.notes.insert(0, f"{metric} {DEPENDS_ON_SIZE}. Compare a share or a mean instead.")
        return result

    def row(
        self,
        metric: str,
        model: str | None = None,
        dataset: Any = None,
        where: Where | None = None,
        class_: Any = None,
    ) -> pd.Series:
        """One row of the metrics table, with its support and note.

        Args:
            metric, model, dataset, where, class_: As for `value`.
        """
        rows = self.rows(metric, self.model_named(model), dataset)
        return self._of_class(self._in_slice(rows, where or {}), metric, class_).iloc[0]

    def rows(self, metric: str, model: str | None = None, dataset: Any = None) -> pd.DataFrame:
        """The rows of the metrics table for one metric and dataset, in pandas.

        Args:
            metric, dataset: As for `value`.
            model: By default, every model.
        """
        if not isinstance(metric, str) or metric not in self.settings.directions:
            raise unknown_metric("computed metric", metric, self.settings.directions)
        rows = self.frames["metrics"]
        rows = rows[rows["metric"].to_numpy() == metric]
        rows = rows[rows["dataset"].to_numpy() == self.dataset_named(dataset)]
        return rows if model is None else rows[rows["model"].to_numpy() == self.model_named(model)]

    def _flag(self, name: str, rows: pd.DataFrame) -> Array:
        """One column of the table `flags`, for these rows of `metrics` or `comparison`."""
        return self.frames["flags"][name].loc[rows.index].to_numpy()

    def model_named(self, model: Any) -> str:
        """A model's name as the tables spell it.

        Args:
            model: Its name, or the value that it was made from. None will do if there is only one.
        """
        return one_of("model", model, self.settings.models)

    def dataset_named(self, dataset: Any) -> str:
        """A dataset's name as the tables spell it.

        Args:
            dataset: Its name, or the value that it was made from. None will do if there is only one.
        """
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

    def _in_slice(self, rows: pd.DataFrame, where: Where) -> pd.DataFrame:
        if not isinstance(where, Mapping):
            raise SparkEvalError(f"where must be a dict such as {{'country': 'DE'}}, not {where!r}.")
        wanted = {str(name): value for name, value in where.items()}
        return in_slices(rows, self.settings.slices, list(wanted), wanted.items())

    def _of_class(self, rows: pd.DataFrame, metric: str, class_: Any) -> pd.DataFrame:
        classes, class_ = rows["class"].dropna().unique().tolist(), self.settings.class_named(class_)
        if not classes:
            if class_ is not None and not matching_texts(class_, [self.settings.positive]):
                raise SparkEvalError(f"{metric} has no value for class {class_!r}. Leave class_ out.")
            return rows
        return rows[rows["class"].to_numpy() == one_of("class", class_, classes, "class_")]


def worst_slices_frame(
    result: EvaluationTables,
    metric: str,
    model: str | None,
    dataset: Any,
    top: int | None,
    direction: str | None = None,
) -> pd.DataFrame:
    """`Evaluation.worst_slices` in pandas. `direction` is for a metric that has none of its own."""
    if not result.settings.slices:
        raise SparkEvalError("The result has no slices. Evaluate with slices=, such as slices=['country'].")
    if top is not None and (isinstance(top, bool) or not isinstance(top, Integral) or top < 1):
        raise SparkEvalError(f"top must be a whole number above 0, or None for all, not {top!r}.")
    rows, dataset = result.rows(metric, model, dataset), result.dataset_named(dataset)
    direction = direction or result.settings.directions[metric]
    if direction == NEITHER:
        raise SparkEvalError(
            f"No value of {metric} is worse than another. Use disparity to compare its slices."
        )
    rows = rows.assign(few_clusters=result._flag("few_clusters", rows))
    worst = worst_slices_among(
        rows, direction, level_of(result.settings, result.frames, metric, dataset), top
    )
    if result.settings.depends_on_size(metric):
        return WORST_SLICES.from_columns(worst.assign(confirmed=False, note=f"{metric} {DEPENDS_ON_SIZE}"))
    return worst


def _index_of_reference(rows: pd.DataFrame, columns: list[str], reference: Any) -> int:
    if not isinstance(reference, Mapping):
        values = reference if isinstance(reference, list | tuple) else [reference]
        reference = dict(zip(columns, values, strict=False)) if len(values) == len(columns) else {}
    if sorted(str(name).lower() for name in reference) != sorted(name.lower() for name in columns):
        raise SparkEvalError(f"reference must name one group, with a value for each of {columns}.")
    is_match = slices_where(rows["slice_columns"].iloc[0], rows["slice_values"].to_numpy(), reference.items())
    return int(np.argmax(is_match))


def gains_in_bins(points: pd.DataFrame, bins: object) -> pd.DataFrame:
    """The table of `Evaluation.gains`, from one model's and slice's rows of the stored table `gains`."""
    count, is_slice = whole_number("bins", bins, 1), bool(points["slice_columns"].iloc[0])
    if count not in (BINS_OF_SLICES if is_slice else BINS_OVERALL):
        choices = "1, 2, 4, 5, 10 or 20 for a slice" if is_slice else "from 1 to 20, or 25, 50 or 100"
        raise SparkEvalError(f"bins must be {choices}, not {count}: a result keeps only those cuts.")
    ends = points.set_index("share").loc[bin_ends([count])]
    depth, caught = ends["rows"].to_numpy(), ends["positives"].to_numpy()
    rows, positives = np.diff(depth, prepend=0), np.maximum(np.diff(caught, prepend=0), 0)
    base_rate = ratio(caught[-1], depth[-1])
    return pd.DataFrame(
        {
            "bin": np.arange(1, count + 1),
            "rows": rows,
            "lowest_score": ends["lowest_score"].to_numpy(),
            "positives": positives,
            "precision": ratio(positives, rows),
            "cumulative_recall": ratio(caught, caught[-1]),
            "lift": ratio(ratio(positives, rows), base_rate),
            "cumulative_lift": ratio(ratio(caught, depth), base_rate),
        }
    )
