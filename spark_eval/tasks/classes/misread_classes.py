"""Refusals of labels and predictions that seem to write the same class in different ways."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial

from spark_eval.base.arguments import listed_distinguishably, look_alike_groups
from spark_eval.base.classes import Class
from spark_eval.base.errors import SparkEvalError, listing
from spark_eval.columns.assumptions import Assumption, ScanFacts
from spark_eval.columns.classes import array_of
from spark_eval.columns.source import InputColumn, SourceColumns
from spark_eval.spark.columns import column, is_stored_vector, is_vector
from spark_eval.spark.metadata import count_of_indices, indexed_numbers
from spark_eval.spec.models import Model
from spark_eval.statistics.statistics import Statistics, count_rows

_MIN_ROWS_BY_PERIOD = 100


def has_enough_labels(statistics: Statistics, model: Model) -> bool:
    """Whether a model's poor results can show a misreading. A job must get through a small, bad period."""
    labelled = count_rows(statistics, model.name).labelled[statistics.overall].sum()
    return not statistics.manifest.is_by_period or labelled >= _MIN_ROWS_BY_PERIOD


def is_from_spark_ml(model: Model) -> bool:
    if model.prediction is not None and count_of_indices(model.prediction.field) is not None:
        return True
    return model.score is not None and (is_vector(model.score.type) or is_stored_vector(model.score.type))


def unknown_order(model: str, sign: str, names: str = "its StringIndexerModel's labels") -> SparkEvalError:
    return SparkEvalError(
        f"Model {model!r} may predict Spark ML's indices, and not the label's own numbers: {sign}. If it was "
        f"fitted on an indexed label, pass classes= with {names}. If it was fitted on the label itself, pass "
        "classes= with the numbers from 0 to the largest label."
    )


def assume_no_indexed_label(
    source: SourceColumns, label: InputColumn, models: Sequence[Model], is_binary: bool
) -> None:
    """Have the scan refuse these models if the table also holds the label as a StringIndexer gave it."""
    for name, numbers in indexed_numbers(source.schema).items() if models else ():
        counts = [
            None if model.prediction is None else count_of_indices(model.prediction.field) for model in models
        ]
        fitting = [
            model.name
            for model, count in zip(models, counts, strict=True)
            if not count or count - len(numbers) in (0, 1)  # Unseen values may have an index too.
        ]
        if fitting and (len(numbers) == 2 or not is_binary):
            # Taken as an expression, so that it stays a feature for error analysis.
            index = source.take_expression(column(name), "label").sql
            differs = source.derive(f"label != get({array_of(numbers)}, try_cast({index} AS INT))")
            error = unknown_order(
                fitting[0], f"column {name!r} holds the indices of {label.name!r}", str(numbers)
            )
            refuse = partial(_refuse_if_equal, differs, error)
            source.assumptions.append(Assumption(("indexed label", name), refuse, largest=[differs]))


def _refuse_if_equal(differs: str, error: SparkEvalError, evidence: ScanFacts) -> None:
    if evidence.largest(differs) is False:
        raise error


def require_one_spelling(
    true: Collection[Class], predicted: Collection[Class], declared: Collection[Class]
) -> None:
    """Refuse classes that look alike, unless each is declared, or is both a label and a prediction."""
    real = {*declared, *(set(true) & set(predicted))}
    for group in look_alike_groups(sorted(text for text in {*true, *predicted} if isinstance(text, str))):
        if not real.issuperset(group):
            raise SparkEvalError(
                f"The labels and the predictions hold {listed_distinguishably(group)}, which look alike. If "
                "they mean the same, give them one spelling first, as with lower() and trim(). If they are "
                "different classes, list all classes in classes=."
            )


def require_common_class(
    statistics: Statistics, model: Model, true: Collection[Class], predicted: Collection[Class]
) -> None:
    """With a single class on either side, the model may simply be wrong."""
    space, are_several = statistics.manifest.classes.space, min(len(true), len(predicted)) > 1
    if (
        model.classes is None
        and are_several
        and set(true).isdisjoint(predicted)
        and has_enough_labels(statistics, model)
    ):
        ours, theirs = (listing(map(space.text, side), 4) for side in (true, predicted))
        raise SparkEvalError(
            f"The labels and the predictions of model {model.name!r} have no class in common: the labels "
            f"hold {ours}, and the predictions {theirs}. Spell them alike. If they are different classes, "
            "list all classes in classes=."
        )
