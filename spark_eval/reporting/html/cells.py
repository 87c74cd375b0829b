"""What a notebook shows for each result. These draw no figures, so they are quick."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from spark_eval.decisions.diagnosis.result import Diagnosis
from spark_eval.decisions.selection.result import Selection
from spark_eval.decisions.thresholds.result import Tuning
from spark_eval.error_analysis.result import Findings
from spark_eval.evaluation.disparity import Disparity
from spark_eval.monitoring.health import Health
from spark_eval.monitoring.periods import Periods
from spark_eval.reporting.content import first_screen, tables
from spark_eval.reporting.content.blocks import Notes, Remark
from spark_eval.reporting.content.findings import about_search, findings_blocks
from spark_eval.reporting.content.groups import disparity_blocks
from spark_eval.reporting.content.health import about_periods, health_opening, latest_periods
from spark_eval.reporting.content.phrases import goal_text
from spark_eval.reporting.content.standings import Standings
from spark_eval.reporting.content.subject import Subject
from spark_eval.reporting.content.tracks import Timeline
from spark_eval.splits.audit.result import SplitAudit


def result_cell(result: Any) -> str | None:
    """An evaluation, a cross-validation or a stored run."""
    subject = Subject.of(result)
    stated = [] if subject.selection is None else [first_screen.of_result(subject)]
    return _html([*stated, *tables.leaderboard(subject), tables.notes(subject)], first_screen.about(subject))


def selection_cell(selection: Selection) -> str | None:
    blocks = [first_screen.of_selection(selection), *tables.checks(selection, Standings.of(selection))]
    return _html(blocks, [selection.settings.basis])


def tuning_cell(tuning: Tuning) -> str | None:
    goal = Remark(f"tuned to {goal_text(tuning.settings)}", "Thresholds")
    return _html([goal, *tables.thresholds(tuning), tables.tuning_notes(tuning)], [tuning.settings.basis])


def diagnosis_cell(diagnosis: Diagnosis) -> str | None:
    blocks = [Remark(diagnosis.reason, "Diagnosis"), tables.gaps(diagnosis), Notes.of(diagnosis.notes)]
    return _html(blocks, [diagnosis.settings.basis])


def findings_cell(found: Findings) -> str | None:
    return _html([Remark(found.reason, "Findings"), *findings_blocks(found)], about_search(found))


def disparity_cell(found: Disparity) -> str | None:
    return _html(disparity_blocks(found), [found.settings.basis])


def periods_cell(periods: Periods) -> str | None:
    timeline = Timeline.of(periods)
    return _html([latest_periods(timeline)], about_periods(timeline))


def health_cell(health: Health) -> str | None:
    return _html([health_opening(health)], about_periods(Timeline.of(health.periods, health.settings.period)))


def audit_cell(audit: SplitAudit) -> str | None:
    verdict = Remark("passed." if audit.ok else "FAILED.", "Audit of the split")
    return _html([verdict, tables.audit(audit.frames["audit"])])


def _html(blocks: Sequence[object], about: Sequence[str] = ()) -> str | None:
    """None makes a notebook fall back on the plain text, as it should on a cluster that lacks Jinja2."""
    if find_spec("jinja2") is None:
        return None
    from spark_eval.reporting.html.rendering import fragment

    return fragment(blocks, list(filter(None, about)))
