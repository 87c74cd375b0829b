"""What `show()`, `plot()` and a notebook's cell give for each kind of result. `core.display` calls these."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from spark_eval.cross_validation.fold_results import CrossValidated
from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.error_analysis.result import Findings
from spark_eval.evaluation.disparity import Disparity
from spark_eval.evaluation.result import Evaluation
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.periods import Periods
from spark_eval.reporting import html, text
from spark_eval.splits.audit.result import SplitAudit
from spark_eval.store.run import Run

_TEXTS: dict[type, Callable[[Any], str]] = {
    Evaluation: text.evaluation_text,
    CrossValidated: text.cross_validation_text,
    Selection: text.selection_text,
    Tuning: text.tuning_text,
    Diagnosis: text.diagnosis_text,
    Findings: text.findings_text,
    Disparity: text.disparity_text,
    Periods: text.periods_text,
    Health: text.health_text,
}
_CELLS: dict[type, Callable[[Any], str | None]] = {
    Evaluation: html.result_cell,
    CrossValidated: html.result_cell,
    Run: html.result_cell,
    Selection: html.selection_cell,
    Tuning: html.tuning_cell,
    Diagnosis: html.diagnosis_cell,
    Findings: html.findings_cell,
    Disparity: html.disparity_cell,
    Periods: html.periods_cell,
    Health: html.health_cell,
    SplitAudit: html.audit_cell,
}


def text_of(result: object) -> str:
    return next(view(result) for kind, view in _TEXTS.items() if isinstance(result, kind))


def html_of(result: object) -> str | None:
    return next(view(result) for kind, view in _CELLS.items() if isinstance(result, kind))


def figure_of(result: object, kind: str, **options: Any) -> Any:
    from spark_eval.reporting import figures  # which loads matplotlib

    if isinstance(result, Selection):
        return figures.plot_selection(result, kind)
    if isinstance(result, Diagnosis):
        return figures.plot_diagnosis(result, kind)
    if isinstance(result, Findings):
        return figures.plot_findings(result, kind)
    if isinstance(result, Disparity):
        return figures.plot_disparity(result)
    if isinstance(result, Periods):
        return figures.plot_periods(result, kind, **options)
    return figures.plot_result(result, kind, **options)
