"""`Evaluation`: what `evaluate` returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from pyspark.sql import DataFrame

from spark_eval.evaluation.schemas import EVALUATION_SCHEMAS
from spark_eval.evaluation.tables import EvaluationTables
from spark_eval.evaluation.views.leaderboard import leaderboard_blocks
from spark_eval.evaluation.views.opening import about_evaluation, opening_of
from spark_eval.evaluation.views.overview import overview_blocks
from spark_eval.evaluation.views.page import evaluation_notes, page_of
from spark_eval.evaluation.views.plots import plot_view
from spark_eval.evaluation.views.view import EvaluationView
from spark_eval.spark.table_schema import Schemas
from spark_eval.views.blocks import Block, Page
from spark_eval.views.result import Result


class ViewedResult(Result):
    """A result that is shown through a view of an evaluation: the evaluation, a cross-validation or a run."""

    def _view(self, attached: Mapping[str, Any] | None = None) -> EvaluationView:
        """With any further results that were given beside it."""
        raise NotImplementedError

    def plot(self, kind: str = "leaderboard", **options: Any) -> Any:
        """A matplotlib figure.

        Args:
            kind: "leaderboard", "slices", "confusion", "gains", "k", "horizon", or the name of a curve, such
                as "roc". A run also has the kinds of the results that were stored with it.
            **options: `metric`, `model`, `dataset` and `class_`, for the kinds that they apply to.
        """
        return plot_view(self._view(), kind, **options)

    def _cell_blocks(self) -> list[Block]:
        view = self._view()
        decision = [] if view.chosen is None else [opening_of(view)]
        return [about_evaluation(view), *decision, *leaderboard_blocks(view), evaluation_notes(view)]

    def _page(self, attached: Mapping[str, Any], history: Any, source: str | None) -> Page:
        return page_of(self._view(attached), history, source)


class Evaluation(EvaluationTables, ViewedResult):
    """Every model's metrics on every dataset and slice.

    `metrics`, `confusion`, `comparison` and `curves` are Spark DataFrames; `frames` holds the same tables in
    pandas. `dropped` counts the rows that were left out, by cause, and `notes` concern the whole run.
    `warnings` are the notes which say that something looks wrong. `output_warnings` has, by model, the
    warnings which say that its output may have been misread.
    """

    schemas: ClassVar[Schemas] = EVALUATION_SCHEMAS

    @property
    def metrics(self) -> DataFrame:
        return self._spark_table("metrics")

    @property
    def confusion(self) -> DataFrame:
        return self._spark_table("confusion")

    @property
    def comparison(self) -> DataFrame:
        return self._spark_table("comparison")

    @property
    def curves(self) -> DataFrame:
        return self._spark_table("curves")

    def blocks(self) -> list[Block]:
        """The metrics by model, against the baseline, by class and by slice."""
        return overview_blocks(self)

    def _view(self, attached: Mapping[str, Any] | None = None) -> EvaluationView:
        return EvaluationView(self).with_attached(attached or {})

    def __repr__(self) -> str:
        task, models, datasets = self.settings.task, self.settings.models, self.settings.datasets
        metrics = list(self.settings.directions)
        return f"Evaluation(task={task!r}, models={models}, datasets={datasets}, metrics={metrics})"
