"""The one score of a binary model, from a number or from a score for each of the two classes."""

from __future__ import annotations

from functools import partial

from spark_eval.base.classes import Class
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.base.values import as_number
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.source import InputColumn, RowCheck, not_finite
from spark_eval.spec.models import Model, difference_topic, require_direction
from spark_eval.tasks.classes.fields import ClassFields
from spark_eval.tasks.classes.score_shapes import Scores, is_single_number

_ROUNDING = 1e-6  # of single precision, relative to the largest entry


def positive_score(columns: ClassFields, positive: Class, model: Model, given: InputColumn) -> str:
    """Derive a model's one score, from a number or from a score for each of the two classes.

    It is higher where the positive class is likelier. With logits, it is a logit too.
    """
    source = columns.source
    if model.lower_is_better and (model.logits or not is_single_number(given)):
        raise SparkEvalError(
            f"lower_is_better is for one plain number in each row, but model {model.name!r} has "
            f"{'logits' if model.logits else 'a score for each class'}. Leave it out for that model."
        )
    if is_single_number(given):
        require_direction(model, given, given.name)
        score = source.derive(given.double_sql())
        source.check_present(given, "score", not_finite(score))
        return source.derive(f"0D - {score}") if model.lower_is_better else score
    if model.keys is not None and [columns.space.find(key) for key in model.keys] == [positive]:
        return columns.reader.read(model, given).vector.entry(0)
    scores = columns.scores(model, given)
    position = _position_of(positive, columns, scores, given)
    positive_sql, other = scores.vector.entry(position), scores.vector.entry(1 - position)
    if model.logits or model.by_difference:
        positive_sql = f"{positive_sql} - {other}"
    if model.logits:
        source.assumptions.append(_assume_two_logits(given, scores))
    elif not model.by_difference:
        source.assumptions.append(_assume_constant_sum(model, scores))
    return source.derive(f"IF({scores.is_single}, {scores.vector.entry(0)}, {positive_sql})")


def _position_of(positive: Class, columns: ClassFields, scores: Scores, given: InputColumn) -> int:
    """The index of the positive class in the model's scores."""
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


def _assume_two_logits(given: InputColumn, scores: Scores) -> Assumption:
    """Refuse pairs (-m, m). Spark ML's logistic regression means sigmoid(m) by one, and its boosted trees
    sigmoid(2m).
    """
    first, second = scores.vector.entry(0), scores.vector.entry(1)
    is_opposite = f"IF(failed_check = 0 AND {first} != 0, {first} <=> -{second}, NULL)"

    def refuse(evidence: ScanFacts) -> None:
        if evidence.least(is_opposite):
            raise SparkEvalError(
                f"{given} holds a number and its negative, as Spark ML's rawPrediction does. The logit is "
                "that number for some models, and twice it for others. Give the column `probability` in "
                "scores= without logits=, or give the positive class's logit as one number."
            )

    return Assumption(("two logits", given.name), refuse, least=[is_opposite])


def _assume_constant_sum(model: Model, scores: Scores) -> Assumption:
    """The assumption that the two scores are probabilities or have a constant sum, so one ranks the rows."""
    first, second = scores.vector.entry(0), scores.vector.entry(1)
    lower, higher, total = (
        f"IF(failed_check = 0 AND NOT {scores.is_single}, {sql}, NULL)"
        for sql in (f"least({first}, {second})", f"greatest({first}, {second})", f"{first} + {second}")
    )
    revise = partial(_needs_difference, lower, higher, total)
    return Assumption(difference_topic(model.name), revise, [lower, total], [higher, total])


def _needs_difference(lower: str, higher: str, total: str, evidence: ScanFacts) -> bool | None:
    least, largest = evidence.least(lower), evidence.largest(higher)
    if least is None or (least >= 0 and largest <= 1):
        return None
    spread = evidence.largest(total) - evidence.least(total)
    return None if spread <= _ROUNDING * max(-least, largest) else True
