"""What a stored period would lose if a new evaluation of it took its place."""

from __future__ import annotations

from collections.abc import Iterator

from spark_eval.core.errors import listing
from spark_eval.core.wording import few, series
from spark_eval.evaluation.slices import slice_name
from spark_eval.monitoring.alignment import slicings_of
from spark_eval.monitoring.counts import rows_by_slice
from spark_eval.monitoring.state import MISSING_LABEL, PeriodState
from spark_eval.statistics.counts import Counts


def losses(stored: PeriodState, new: PeriodState) -> str:
    """In words, as in "198 of its 200 rows". Empty if the new one has all that the stored one has."""
    if stored.statistics is None:
        return ""
    if new.statistics is None:
        return f"all its {stored.rows()[0]:,} rows"
    return series(
        [*filter(None, [_lost_rows(stored, new) or _lost_labels(stored, new)]), *lost_parts(stored, new)]
    )


def lost_parts(stored: PeriodState, new: PeriodState) -> Iterator[str]:
    """What was measured of the stored one, and not of the new one. Both have rows."""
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
    # With no key, only a slice that shrinks shows that more rows are other rows. A few may just have moved.
    for model in filter(None, _shared_models(stored, new)):
        for slicing in stored.manifest.slicing_names[1:]:
            had, has = (rows_by_slice([state], model, slicing) for state in (stored, new))
            shrunk = [values for values, rows in had.items() if 2 * has.get(values, [0])[0] < rows[0]]
            # A null may be filled in later, along with the label.
            if has and (shrunk := [values for values in shrunk if None not in values]):
                return f"rows of {few([slice_name(slicing, values) for values in shrunk])}"
    return ""


def _lost_labels(stored: PeriodState, new: PeriodState) -> str:
    for model in _shared_models(stored, new):
        had = stored.given_labels(model)
        if new.imputes_labels and not stored.provisional and MISSING_LABEL not in stored.terms:
            had = _labels_surely_given(stored, model)
        if (lost := had - new.given_labels(model)) > 0:
            return f"{lost:,} of its {had:,} labels"
    lacks_some = stored.sketch and new.sketch and new.sketch.lacks_some_of(stored.sketch, "labelled")
    return "the labels of some of its rows" if lacks_some else ""


def _labels_surely_given(state: PeriodState, model: str | None) -> int:
    """Format 1 does not say which labels `missing_label` gave. They are all of one class, though."""
    rows, labelled = state.rows(model)
    counts = state.rollups[model or state.models[0]].population(None).whole()
    if labelled < rows or not isinstance(counts, Counts):
        return labelled if labelled < rows else 0
    return int(max(labelled - counts.each_class().positives[0].max(), 0))


def _shared_models(stored: PeriodState, new: PeriodState) -> list[str | None]:
    """None stands for whichever has the most rows."""
    return [*(model for model in stored.models if model in new.models), None]
