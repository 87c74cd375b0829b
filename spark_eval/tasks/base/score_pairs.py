"""A binary model's one score, from a number or from a score for each of the two classes."""

from __future__ import annotations

from functools import partial

from spark_eval.base.classes import Class
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import as_number
from spark_eval.tasks.base.assumptions import Assumption, Evidence
from spark_eval.tasks.base.class_fields import ClassFields
from spark_eval.tasks.base.inputs import InputColumn, RowCheck, not_finite
from spark_eval.tasks.base.models import Model, difference_topic
from spark_eval.tasks.base.score_shapes import Scores, is_single_number

_ROUNDING = 1e-6  # of single precision, relative to the largest entry


def positive_score(columns: ClassFields, positive: Class, model: Model, given: InputColumn) -> str:
    """A column that is higher where the positive class is likelier. With logits, it is a logit too."""
    source = columns.source
    if is_single_number(given):
        score = source.derive(given.as_double())
        source.check_present(given, "score", not_finite(score))
        return score
    if model.keys is not None and [columns.space.find(key) for key in model.keys] == [positive]:
        return columns.reader.read(model, given).vector.entry(0)
    scores = columns.scores(model, given)
    position = _position_of(positive, columns, scores, given)
    own, other = scores.vector.entry(position), scores.vector.entry(1 - position)
    if model.by_difference:
        source.doubt_output(
            model.name,
            f"The two scores of model {model.name!r} are not probabilities and have no constant sum, so rows "
            "are ranked by the positive class's score less the other's, and that is cut at 0 unless a "
            "threshold is given. If they are logits, pass logits=True.",
        )
    if model.logits or model.by_difference:
        own = f"{own} - {other}"
    else:
        source.assumptions.append(_one_entry_will_do(model, scores))
    return source.derive(f"IF({scores.is_single}, {scores.vector.entry(0)}, {own})")


def _position_of(positive: Class, columns: ClassFields, scores: Scores, given: InputColumn) -> int:
    classes = scores.classes or list(range(int(scores.vector.size)))
    if len(classes) == 2 and positive in classes:
        return classes.index(positive)
    numbers = [as_number(value) for value in classes]
    if len(classes) == 2 and as_number(positive) is not None and numbers.count(as_number(positive)) == 1:
        return numbers.index(as_number(positive))  # The scan will find that "1.0" is "1".
    problem = (
        f"The entries of {given.name!r} stand for {listing(classes)}, but a binary task needs "
        f"two classes, one of them the positive class {positive!r}"
    )
    if scores.is_single == "false" or scores.classes is not None:
        raise SparkEvalError(f"{problem}. Check classes=.")
    columns.source.checks.append(RowCheck(f"NOT {scores.is_single}", f"{problem},", "Check classes=."))
    return 0


def _one_entry_will_do(model: Model, scores: Scores) -> Assumption:
    first, second = scores.vector.entry(0), scores.vector.entry(1)
    lower, higher, total = (
        f"IF(fault = 0 AND NOT {scores.is_single}, {sql}, NULL)"
        for sql in (f"least({first}, {second})", f"greatest({first}, {second})", f"{first} + {second}")
    )
    revise = partial(_needs_difference, lower, higher, total)
    return Assumption(difference_topic(model.name), revise, [lower, total], [higher, total])


def _needs_difference(lower: str, higher: str, total: str, evidence: Evidence) -> bool | None:
    least, largest = evidence.least(lower), evidence.largest(higher)
    if least is None or (least >= 0 and largest <= 1):
        return None
    spread = evidence.largest(total) - evidence.least(total)
    return None if spread <= _ROUNDING * max(-least, largest) else True
