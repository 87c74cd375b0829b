"""The config's sections, and which of them each job has.

A key has the name of the Python keyword that it sets.
"""

from __future__ import annotations

import os
import re
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from spark_eval.base.calendars import Every
from spark_eval.base.limits import MAX_DEPTH, MAX_FINDINGS
from spark_eval.cli.config.fields import (
    ConfigSection,
    Cutoffs,
    Number,
    NumberOrText,
    Text,
    Texts,
    WholeOrText,
    config_problem,
    optional,
    section_of_spec,
)
from spark_eval.readers.request import InputSource
from spark_eval.spec.spec import KEYWORDS
from spark_eval.store.writing import IfExists

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_TABLE_PREFIX = re.compile(r"\w+(\.\w+){0,2}", re.ASCII)
EvaluateSection: Any = section_of_spec("EvaluateSection", KEYWORDS)
# Its own `time` says how folds are made.
_SharedWithEvaluate: Any = section_of_spec(
    "SharedWithEvaluate",
    [name for name, keyword in KEYWORDS.items() if keyword.for_cross_validation and name != "time"],
)
_SharedWithPeriods: Any = section_of_spec(
    "SharedWithPeriods", [name for name in KEYWORDS if name not in ("dataset_column", "days", "time")]
)


class InputSection(ConfigSection):
    one_of = ("path", "table")

    path: Text | None = optional("a file, a folder or a URL")
    table: Text | None = optional("a catalog table to read, in place of a path")
    format: Text | None = optional("csv, json, parquet, orc, xlsx or any format that Spark has")
    options: dict[str, str] | None = optional("the reader's options", repr=False)
    filter: Text | None = optional("a SQL condition on the rows")

    @field_validator("options", mode="before")
    @classmethod
    def _with_variables(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        for name, value in options.items():
            if not isinstance(value, str):
                raise config_problem(
                    "each option needs one value, as in {sep: ';'}. Quote an empty one.", location=name
                )
            for variable in _VARIABLE.findall(value):
                if variable not in os.environ:
                    raise config_problem(f"the environment variable {variable} is not set.", location=name)
        return {name: _VARIABLE.sub(lambda m: os.environ[m[1]], value) for name, value in options.items()}

    @model_validator(mode="after")
    def _says_where(self) -> InputSection:
        if not (self.path or self.table or (self.format and self.options)):
            raise config_problem("say where the rows are, with path or table.")
        return self

    @property
    def source(self) -> InputSource:
        return InputSource(**self.keywords())


class SplitOutputSection(ConfigSection):
    path: Text = Field(description="the folder to write to")
    if_exists: IfExists | None = optional(
        "for a finished split: replace, error or skip (default: replace it only if no row changes its part)"
    )


class StoreSection(ConfigSection):
    path: Text = Field(description="the folder to write to")
    if_exists: IfExists = Field(
        "replace", description="what to do when it is already there: replace (default), error or skip"
    )
    table: Text | None = optional("also write catalog tables whose names start with this, such as ml.churn")

    @field_validator("table")
    @classmethod
    def _plain_name(cls, table: str) -> str:
        if not _TABLE_PREFIX.fullmatch(table):
            raise config_problem("must be [catalog.][schema.]name, in letters, digits and underscores.")
        return table


class PeriodsSection(_SharedWithPeriods):
    time: Text = Field(description="the column that says when each row happened")
    every: Every | None = optional("hour, day (default), week or month")
    since: Text | None = optional("the start of the first period, such as 2024-06-01")
    until: Text | None = optional("the end of the last period")
    time_zone: Text | None = optional("such as Europe/Paris (default: the session's)")
    partition: Text | None = optional("a column with each row's date, by which the table is partitioned")
    label_delay: Text | None = optional("how long labels may take, such as '3 days'")
    as_of: Text | None = optional("when the labels were read (default: now)")
    missing_label: Text | None = optional("the label of unlabelled rows, once their period is final")
    drift: Texts | None = optional("columns whose distributions are kept, for psi")


class JudgedPeriodsSection(PeriodsSection):
    """The store knows the task and the time column, so `until` or `as_of` may stand alone."""

    task: Text = ""
    time: Text = ""


class MonitorSection(ConfigSection):
    subject_to: Texts | None = optional("constraints, such as 'roc_auc >= reference - 0.02' or 'rows >= 900'")
    reference: Texts | None = optional("SINCE UNTIL: the periods that reference and psi compare with")
    model: Text | None = optional("the model to judge, if there are several")
    last: int | None = optional("how many periods an alarm looks back on (default: 1)", ge=1)
    at_least: int | None = optional("in how many of those a constraint must fail (default: 1)", ge=1)
    confident: bool | None = optional("false goes by the values, and not by their intervals")
    retired: Texts | None = optional("slices that have gone on purpose, such as country=XX")
    min_support: int | None = optional("slices with fewer rows behind a value are exempt", ge=0)
    every: Every | None = optional("judge longer periods than those that are stored")
    rolling: int | None = optional("judge windows of so many periods", ge=1)

    @field_validator("reference")
    @classmethod
    def _two_ends(cls, ends: list[str]) -> list[str]:
        if len(ends) != 2:
            raise config_problem("must be its since and its until, as in [2024-05-01, 2024-05-15].")
        return ends

    @model_validator(mode="after")
    def _can_raise_an_alarm(self) -> MonitorSection:
        if (self.at_least or 1) > (self.last or 1):
            raise config_problem(f"needs last to be {self.at_least} or more.", location="at_least")
        return self


class PeriodStoreSection(ConfigSection):
    path: Text = Field(description="the store of periods")


class GoalSection(ConfigSection):
    one_of = ("maximize", "minimize")

    maximize: Text | None = optional("the metric that should be highest")
    minimize: Text | None = optional("the metric that should be lowest")
    subject_to: Texts | None = optional("constraints, such as 'recall >= 0.6 for each country'")
    dataset: Text | None = optional("the dataset to choose on")
    min_support: int | None = optional("slices with fewer rows behind a value are exempt", ge=0)
    confident: bool | None = optional("false goes by the values, and not by their intervals")


class SelectSection(GoalSection):
    facts: dict[str, dict[str, Number | None]] | None = optional("'{model: {latency_ms: 80}}'")
    baseline: Text | None = optional("the model in use now (default: the evaluation's baseline)")
    min_improvement: Number | None = optional("keep the baseline unless it is beaten by this much")
    confirm_on: Text | None = optional(
        "a dataset, such as test, on which the winner's constraints must hold too"
    )
    accept_warnings: bool | None = optional("decide even if a model's output may have been misread")


class DiagnoseSection(ConfigSection):
    metric: Text | None = optional("the metric whose gaps are measured")
    target: Number | None = optional("the best value within reach, such as human level")
    model: Text | None = optional("the model to diagnose (default: the winner)")
    stages: dict[str, Text] | None = optional("the dataset of each stage")


class FindSlicesSection(ConfigSection):
    features: Texts | None = optional("the columns to cut (default: all that have no other role)")
    metric: Text | None = optional("a mean over rows (default: error, or mae)")
    model: Text | None = optional("the model to look at (default: the winner)")
    against: Text | None = optional("look for where it is worse than this model")
    dataset: Text | None = optional("the dataset to search (default: the one that is shown)")
    depth: int | None = optional("the most conditions in a slice (default: 3)", ge=1, le=MAX_DEPTH)
    min_support: int | None = optional("the fewest rows in a slice (default: 100)", ge=0)
    top: int | None = optional("the most findings (default: 10)", ge=1, le=MAX_FINDINGS)
    confidence: Number | None = optional("the level of the test (default: evaluate's, or 0.95)", gt=0, lt=1)


class MlflowSection(ConfigSection):
    tracking_uri: Text | None = optional("the tracking server or store", repr=False)
    experiment: Text | None = optional("the experiment's name")
    run_name: Text | None = optional("the MLflow run's name (default: the run id)")
    tags: dict[str, str] | None = optional("tags for the run")


class SplitSection(ConfigSection):
    one_of = ("parts", "folds")

    parts: Text | list[Text] | dict[str, Number] | None = optional(
        "shares, as train=0.8 test=0.2; auto (default) or auto-test; with cutoffs, the parts' names"
    )
    folds: int | Literal["loo"] | None = optional("in place of parts: a number of folds, or loo")
    key: Texts | None = optional("the columns that identify a row")
    stratify: Texts | None = optional("columns whose values get the same shares in every part")
    group: Texts | None = optional("columns whose rows stay in one part")
    bins: int | dict[str, int] | None = optional("the quantile bins of a continuous stratify column")
    exact: bool | None = optional("if false, a key keeps its part as the table grows (default: true)")
    seed: int | None = optional("another seed gives another split (default: 0)")
    time: Text | None = optional("split in the order of this column")
    cutoffs: Cutoffs | None = optional("the times at which later parts begin")
    gap: NumberOrText | None = optional("what to leave between parts, such as '2 days'")
    window: NumberOrText | None = optional("for time folds: expanding, sliding, or a duration")
    horizon: NumberOrText | None = optional("for time folds, the length of a test block, such as '3 months'")
    last: int | list[int] | None = optional("with time and group, hold out so many rows of each group")
    output_column: Text | None = optional("the new column's name (default: split or fold)")
    label: Text | None = optional("the column whose class shares the summary gives (default: stratify)")


class CrossValidateSection(_SharedWithEvaluate):
    estimators: dict[str, Any] = Field(description="MODEL=CLASS, or MODEL='{class: CLASS, params: {...}}'")
    features: Texts | None = optional("the input columns, or one vector column")
    folds: WholeOrText | None = optional("a number (default: 5), loo, or the name of a fold column")
    stratify: Texts | None = optional("columns whose values get the same shares in every fold")
    group: Texts | None = optional("columns whose rows stay in one fold")
    bins: int | dict[str, int] | None = optional("the quantile bins of a continuous stratify column")
    time: Text | None = optional("make the folds in the order of this column")
    cutoffs: Cutoffs | None = optional("for time folds, where each test block begins")
    gap: NumberOrText | None = optional("what to leave before each test block, such as '2 days'")
    window: NumberOrText | None = optional("for time folds: expanding, sliding, or a duration")
    horizon: NumberOrText | None = optional("for time folds, the length of a test block, such as '3 months'")
    rebalance: Text | None = optional("oversample, undersample or smote, within each training fold")
    ratio: Number | None = optional("each smaller class over the largest, after rebalancing (default: 1)")
    parallelism: int | None = optional("how many fits run at once (default: 4)")
    output_column: Text | None = optional("the fold column's name (default: fold)")


class ReportingJob(ConfigSection):
    report: Text | None = optional("write an HTML report to this file")
    title: Text | None = optional("the report's title")
    description: Text | None = optional("a few words under the report's title")


class RunJob(ReportingJob):
    """A job that produces a run, which it shows, and may store, log and report."""

    select: SelectSection | None = None
    output: StoreSection | None = None
    mlflow: MlflowSection | None = None
    run_id: Text | None = optional("names the run; the same id twice gives one run")
    summary_json: Text | None = optional("write the run id and the decision to this JSON file")
    require_winner: bool = Field(
        False, description="exit with status 3 unless the verdict is ship or keep_baseline"
    )


class EvaluateJob(RunJob):
    input: InputSection
    truth: InputSection | None = None
    history: InputSection | None = None
    evaluate: EvaluateSection
    tune: GoalSection | None = None
    diagnose: DiagnoseSection | None = None
    find_slices: FindSlicesSection | None = None


class MonitorJob(ReportingJob):
    input: InputSection | None = None
    truth: InputSection | None = None
    history: InputSection | None = None
    periods: PeriodsSection | None = None
    monitor: MonitorSection | None = None
    output: PeriodStoreSection | None = None
    summary_json: Text | None = optional("write the finding to this JSON file")
    require_healthy: bool = Field(False, description="exit with status 3 on an alarm")
    allow_loss: bool = Field(False, description="replace stored periods even if they lose rows or labels")


class JudgingJob(MonitorJob):
    """A monitor job with no input, which only judges the store."""

    periods: JudgedPeriodsSection | None = None


class SplitJob(ConfigSection):
    input: InputSection
    split: SplitSection
    output: SplitOutputSection | None = None


class CrossValidateJob(RunJob):
    input: InputSection
    cross_validate: CrossValidateSection
