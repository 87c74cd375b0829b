"""What a stored period would lose if a new evaluation of it replaced it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from spark_eval.base.calendars import Calendar
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.wording import join_and, join_few
from spark_eval.evaluation.slices import slice_name
from spark_eval.monitoring.alignment import slicings_of
from spark_eval.monitoring.context import rows_by_slice
from spark_eval.monitoring.state import MISSING_LABEL, PeriodState
from spark_eval.store.files import SparkFiles
from spark_eval.store.migrations import labels_surely_given


def losses(stored: PeriodState, new: PeriodState) -> str:
    """What would be lost, in words, such as "198 of its 200 rows". Empty if nothing would."""
    if stored.statistics is None:
        return ""
    if new.statistics is None:
        return f"all its {stored.rows()[0]:,} rows"
    return join_and(
        [*filter(None, [_lost_rows(stored, new) or _lost_labels(stored, new)]), *lost_parts(stored, new)]
    )


def lost_parts(stored: PeriodState, new: PeriodState) -> Iterator[str]:
    """The models, metrics, slicings and drift columns that only the stored period has. Both have rows."""
    slicings = slicings_of(new.manifest)
    for kind, lost in {
        "the model": [name for name in stored.models if name not in new.models],
        "the metric": [name for name in stored.manifest.metrics if name not in new.manifest.metrics],
        "the slices by": [
            ", ".join(names) for names in stored.manifest.slicing_names if frozenset(names) not in slicings
        ],
        "the drift column": sorted(
            {name for _, name in stored.distributions} - {name for _, name in new.distributions}
        ),
    }.items():
        if lost:
            yield f"{kind} {listing(lost)}"


def _lost_rows(stored: PeriodState, new: PeriodState) -> str:
    for model in _shared_models(stored, new):
        if (lost := stored.rows(model)[0] - new.rows(model)[0]) > 0:
            return f"{lost:,} of its {stored.rows(model)[0]:,} rows"
    if stored.sketch and new.sketch and stored.sketch.key and stored.sketch.key == new.sketch.key:
        return "rows whose keys are not among the new ones" * new.sketch.lacks_some_of(stored.sketch, "rows")
    # Without a key, only a slice that shrinks by half shows that rows were replaced. A few may just have
    # moved.
    for model in filter(None, _shared_models(stored, new)):
        for slicing in stored.manifest.slicing_names[1:]:
            had, has = (rows_by_slice([state], model, slicing) for state in (stored, new))
            shrunk = [values for values, rows in had.items() if 2 * has.get(values, [0])[0] < rows[0]]
            # A null may be filled in later, along with the label.
            if has and (shrunk := [values for values in shrunk if None not in values]):
                return f"rows of {join_few([slice_name(slicing, values) for values in shrunk])}"
    return ""


def _lost_labels(stored: PeriodState, new: PeriodState) -> str:
    for model in _shared_models(stored, new):
        had = stored.given_labels(model)
        if new.imputes_labels and not stored.provisional and MISSING_LABEL not in stored.shared_settings:
            had = labels_surely_given(stored, model)
        if (lost := had - new.given_labels(model)) > 0:
            return f"{lost:,} of its {had:,} labels"
    lacks_some = stored.sketch and new.sketch and new.sketch.lacks_some_of(stored.sketch, "labelled")
    return "the labels of some of its rows" if lacks_some else ""


def _shared_models(stored: PeriodState, new: PeriodState) -> list[str | None]:
    """The models of both periods, and then None, which stands for the one with the most rows."""
    return [*(model for model in stored.models if model in new.models), None]


def losses_among(stored: Mapping[int, PeriodState], states: Iterable[PeriodState]) -> dict[int, str]:
    """What each period would lose, for those that would lose anything."""
    by_period = {
        state.number: losses(stored[state.number], state) for state in states if state.number in stored
    }
    return {number: lost for number, lost in by_period.items() if lost}


def refuse_losses(files: SparkFiles, calendar: Calendar, lost: Mapping[int, str]) -> None:
    if lost:
        raise SparkEvalError(
            f"Will not write to {files.root}: {losses_text(calendar, lost)} Nothing was changed. Give all "
            "of each period's rows and labels, or narrow since and until. To replace it all the same, set "
            "allow_loss."
        )


def losses_text(calendar: Calendar, lost: Mapping[int, str]) -> str:
    first, *others = sorted(lost)
    more = f" {calendar.listed(others)} would lose something too." if others else ""
    return f"{calendar.name(first)} would lose {lost[first]}.{more}"
