"""Each job's config: which sections it has."""

from __future__ import annotations

from pydantic import Field

from spark_eval.cli.config.fields import ConfigSection, Text, optional
from spark_eval.cli.config.sections import (
    CrossValidateSection,
    DiagnoseSection,
    EvaluateSection,
    FindSlicesSection,
    GoalSection,
    InputSection,
    JudgedPeriodsSection,
    MlflowSection,
    MonitorSection,
    PeriodsSection,
    PeriodStoreSection,
    SelectSection,
    SplitOutputSection,
    SplitSection,
    StoreSection,
)


class ReportingJob(ConfigSection):
    report: Text | None = optional("write an HTML report to this file")
    title: Text | None = optional("the report's title")
    description: Text | None = optional("a few words under the report's title")


class RunJob(ReportingJob):
    """A job that ends in a run: something to show, and perhaps to store, log and report."""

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
