"""What a report or a plot is about: a result, seen on one dataset and by one metric."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from spark_eval.core.errors import SparkEvalError, counted, listing
from spark_eval.core.names import spelled_as
from spark_eval.core.stages import dataset_to_show
from spark_eval.core.values import same
from spark_eval.cross_validation.fold_results import MEAN, CrossValidated
from spark_eval.decisions.constraints import Scope
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.goal import MAXIMIZE
from spark_eval.decisions.grammar import parse_metric
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.sources.evaluations import EvaluatedDataset
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.error_analysis.result import Findings
from spark_eval.evaluation.result import Evaluation
from spark_eval.evaluation.slices import overall_rows
from spark_eval.metrics.directions import HIGHER, LOWER, NEITHER, merit
from spark_eval.reporting.content.standings import Standings
from spark_eval.store.run import Run
from spark_eval.tasks.base.task import Task, task_named

_EXTRAS = {
    "selection": (Selection, "select()"),
    "diagnosis": (Diagnosis, "diagnose()"),
    "tuning": (Tuning, "tune_threshold()"),
    "findings": (Findings, "find_slices()"),
}


@dataclass(frozen=True, eq=False)
class Subject:
    """For a cross-validation, `evaluation` is the pooled one. The `asked_` fields override the defaults."""

    evaluation: Evaluation
    folds: CrossValidated | None = None
    run: Run | None = None
    selection: Selection | None = None
    diagnosis: Diagnosis | None = None
    tuning: Tuning | None = None
    findings: Findings | None = None
    asked_scope: Scope | None = None
    asked_dataset: str | None = None
    asked_model: str | None = None

    @classmethod
    def of(cls, result: Any, **extras: Any) -> Subject:
        run = result if isinstance(result, Run) else None
        for name, (kind, maker) in _EXTRAS.items():
            given = extras.get(name)
            if given is None:
                extras[name] = getattr(run, name, None)
            elif not isinstance(given, kind):
                advice = " Name the file with path=." if isinstance(given, str) else ""
                raise SparkEvalError(
                    f"{name} must come from {maker}, but is a {type(given).__name__}.{advice}"
                )
        result = result if run is None else run.result
        if isinstance(result, Evaluation):
            subject = cls(result, None, run, **extras)
        elif isinstance(result, CrossValidated):
            subject = cls(result.pooled, result, run, **extras)
        else:
            raise SparkEvalError(
                "result must come from evaluate(), cross_validate() or read_results(), "
                f"but is a {type(result).__name__}."
            )
        subject._require_own_selection()
        return subject

    def asked_for(self, metric: str | None, model: str | None, dataset: Any) -> Subject:
        """By another metric or dataset, models are ranked anew, and the selection no longer applies."""
        if metric is None and dataset is None:
            return replace(self, asked_model=model)
        scope = self.scope if metric is None else self._resolved(*parse_metric(metric, "metric"))
        dataset = self.dataset if dataset is None else self.evaluation.dataset_named(dataset)
        return replace(self, selection=None, asked_scope=scope, asked_dataset=dataset, asked_model=model)

    @property
    def task(self) -> Task:
        return task_named(self.evaluation.settings.task)

    @cached_property
    def dataset(self) -> str:
        datasets, decided = self.evaluation.settings.datasets, self.selection or self.tuning
        if self.asked_dataset is not None:
            return self.asked_dataset
        if decided is not None and decided.settings.dataset in datasets:
            return decided.settings.dataset
        return dataset_to_show(datasets)

    @property
    def on(self) -> str:
        """The words that say which rows are meant, if there is a choice."""
        if self.folds is not None:
            return " on the pooled folds"
        return "" if self.evaluation.settings.dataset_column is None else f" on {self.dataset}"

    @property
    def judged_on(self) -> str:
        """The same for the number that the standings go by."""
        return "" if self.judged_by_fact else ", averaged over folds" if self.by_mean else self.on

    @property
    def by_mean(self) -> bool:
        """Whether models are judged by their mean over folds."""
        if self.folds is None:
            return False
        return (self.selection.settings.dataset if self.selection else self.folds.headline) == MEAN

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The metrics of the overall slice, on every dataset."""
        return overall_rows(self.evaluation.frames["metrics"])

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Those that models are judged by. A mean over folds has `std`, and no interval."""
        rows = self.overall[self.overall["dataset"] == self.dataset]
        if self.folds is None or not self.by_mean:
            return rows
        rows = rows.merge(self.folds.frames["summary"], on=["model", "metric", "class"], how="left")
        return rows.assign(value=rows[MEAN], lower=np.nan, upper=np.nan)

    @cached_property
    def scope(self) -> Scope:
        """The metric that is shown: the objective, unless that is a fact such as latency."""
        if self.asked_scope is not None:
            return self.asked_scope
        for decided in (self.selection, self.tuning):
            if decided is not None and (scope := self.measured(decided.settings.objective)):
                return scope
        rows = self.scores
        usual = rows["metric"].map(lambda name: (*self.task.headline_metrics, name).index(name))
        is_neutral = rows["metric"].map(self.evaluation.settings.directions) == NEITHER
        first = rows.iloc[np.lexsort((usual, rows["class"].notna(), is_neutral, rows["value"].isna()))[0]]
        return Scope(first["metric"], first["class"])

    @property
    def metric_name(self) -> str:
        class_, settings = self.scope.class_, self.evaluation.settings
        return self.scope.metric + ("" if class_ is None else f"[{settings.shown(class_)}]")

    @property
    def direction(self) -> str:
        """For a metric that has none of its own, that of the goal."""
        own = self.evaluation.settings.directions[self.scope.metric]
        for decided in filter(None, [self.selection, self.tuning]):
            if own == NEITHER and self.measured(decided.settings.objective) == self.scope:
                return HIGHER if decided.settings.goal == MAXIMIZE else LOWER
        return own

    @cached_property
    def standings(self) -> Standings:
        settings = self.evaluation.settings
        table = self.of_metric(self.scores).set_index("model")[["value", "lower", "upper"]]
        if self.selection is None:
            table = table.reindex(settings.models).assign(feasible=True)
            order = np.argsort(-merit(table["value"].to_numpy(), self.direction), kind="stable")
            return Standings(self.metric_name, self.direction, table.iloc[order], settings.baseline)
        chosen = Standings.of(self.selection)
        if self.judged_by_fact:
            return chosen
        table = chosen.table.assign(lower=table["lower"], upper=table["upper"])
        return replace(chosen, table=table, direction=self.direction)

    @property
    def judged_by_fact(self) -> bool:
        return self.selection is not None and self.measured(self.selection.settings.objective) is None

    @property
    def is_tuned(self) -> bool:
        """Whether the result was computed at the tuning's thresholds."""
        used = self.evaluation.settings.thresholds
        return self.tuning is not None and self.tuning.thresholds.items() <= used.items()

    @cached_property
    def model(self) -> str:
        """The one that is looked at closely."""
        if self.asked_model is None:
            return self.standings.leader
        return self.evaluation.model_named(self.asked_model)

    @property
    def has_worse_slices(self) -> bool:
        """Whether a slice can be called worse than the whole at all."""
        return self.direction != NEITHER and not self.evaluation.settings.goes_by_size(self.scope.metric)

    @property
    def failures_of_tuning(self) -> list[str]:
        """The limits that the model was tuned to, and does not keep on later data."""
        return self.tuning.later_failures.get(self.model, []) if self.tuning and self.is_tuned else []

    @cached_property
    def models_with_gains(self) -> list[str]:
        """Of those that are featured, and where some row is positive."""
        points = self.frame("gains")
        having = set(points["model"][points["positives"] > 0])
        featured = self.standings.top() if self.asked_model is None else [self.model]
        return [model for model in featured if model in having]

    def counted(self, units: int) -> str:
        """Such as "12 rows", or "12 queries"."""
        return counted(int(units), *self.task.unit)

    def of_metric(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[rows["metric"].to_numpy() == self.scope.metric]
        return rows if self.scope.class_ is None else rows[rows["class"].to_numpy() == self.scope.class_]

    def frame(self, name: str) -> pd.DataFrame:
        """The overall slice of one of the evaluation's tables, on the dataset."""
        rows = self.evaluation.frames[name]
        return overall_rows(rows[rows["dataset"].to_numpy() == self.dataset])

    def measured(self, name: str) -> Scope | None:
        """The metric that an objective names, or None for a fact."""
        metric, class_ = parse_metric(name, "metric")
        known = spelled_as(metric, self.evaluation.settings.directions)
        return None if known is None else self._resolved(known, class_)

    def _resolved(self, metric: str, class_: str | None) -> Scope:
        self.evaluation.rows(metric, dataset=self.dataset)  # which refuses a metric that was not computed
        rows = EvaluatedDataset(self.evaluation, self.dataset).rows(Scope(metric, class_))
        return Scope(metric, rows["class"].iloc[0])

    def _require_own_selection(self) -> None:
        """A decision beside the figures of some other result would mislead without a sign."""
        if self.selection is None:
            return
        chosen, models = Standings.of(self.selection), self.evaluation.settings.models
        settings, problem = self.selection.settings, None
        if set(chosen.models) != set(models):
            problem = f"its models are {listing(chosen.models)}, and the result's are {listing(models)}"
        elif self.folds is None and settings.dataset not in self.evaluation.settings.datasets:
            problem = f"the result has no dataset {settings.dataset!r}"
        elif self.judged_by_fact:
            facts = [name for known in settings.facts.values() for name in known]
            if spelled_as(parse_metric(settings.objective, "metric")[0], facts) is None:
                problem = f"the result has no metric {settings.objective!r}"
        else:
            ours = self.of_metric(self.scores).set_index("model")["value"].reindex(chosen.models)
            if not (same(ours, chosen.table["value"]) | (ours.isna() & chosen.table["value"].isna())).all():
                problem = f"their values of {settings.objective} differ"
        if problem:
            raise SparkEvalError(
                f"The selection was not made from this result: {problem}. Pass select() this result first."
            )
