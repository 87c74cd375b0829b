"""The classes that the main pass met, checked against what the user said."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_eval.core.columns import literal
from spark_eval.core.errors import SparkEvalError, listing
from spark_eval.core.limits import MOST_CLASSES
from spark_eval.engine import measures
from spark_eval.engine.cells import Cells
from spark_eval.engine.groups import encode
from spark_eval.engine.rollup import CellClasses
from spark_eval.engine.rows import Rows
from spark_eval.evaluation.class_space import Class
from spark_eval.evaluation.fields import Classifiers
from spark_eval.evaluation.plan import Plan

OTHER_CLASS = [*measures.extremes("{other_prediction}"), *measures.extremes("{other_label}")]
VECTOR_SIZE = measures.extremes("{size}")
_MOST_SHOWN = 12


@dataclass(frozen=True)
class SeenClasses:
    values: list[Class]  # in a binary task, the negative and then the positive class
    texts: list[str]
    of_cells: CellClasses


def seen_classes(plan: Plan, rows: Rows, cells: Cells, classifiers: Classifiers) -> SeenClasses:
    known = {value for model in plan.models for value in classifiers.classes_of(model) or []}
    if classifiers.positive is None:
        places, values = encode(
            pa.chunked_array(cells.table["label"].chunks + cells.table["predicted"].chunks)
        )
        actual, predicted = np.split(places, 2)
        _check_multiclass(plan, rows, cells, values, known)
    else:
        places, labels = encode(cells.table["label"])
        values = [_negative_class(plan, rows, cells, classifiers, labels, known), classifiers.positive]
        actual, predicted = (np.array(labels, dtype=object) == classifiers.positive)[places].astype(int), None
    costs = _costs(plan, classifiers, values, known)
    return SeenClasses(
        values, list(map(classifiers.space.text, values)), CellClasses(actual, predicted, costs)
    )


def _check_multiclass(plan: Plan, rows: Rows, cells: Cells, values: list[Class], known: set[Class]) -> None:
    if len(values) > MOST_CLASSES:
        raise SparkEvalError(
            f"{plan.label} and the predictions hold {len(values):,} classes; the limit is {MOST_CLASSES:,}. "
            "For a continuous label, use task='regression'. For more classes, use se.confusion_matrix."
        )
    if all(model.classes is not None for model in plan.models):
        _require_known(values, known)
    for index, model in enumerate(plan.models):
        if "size" not in rows.fields[index]:
            continue
        own = cells.key("model") == index
        least, greatest = (cells.values(measure, index)[own] for measure in VECTOR_SIZE)
        if own.any() and least.min() != greatest.max():
            raise SparkEvalError(
                f"{model.score} has {least.min():.0f} entries in some rows and {greatest.max():.0f} in "
                "others. Give every row a score for each class."
            )


def _require_known(values: list[Class], known: set[Class]) -> None:
    if strangers := [value for value in values if value not in known]:
        raise SparkEvalError(
            f"The labels or predictions hold {listing(strangers)}, but classes has only "
            f"{listing(sorted(known))}. Add them to classes, or fix those rows."
        )


def _negative_class(
    plan: Plan, rows: Rows, cells: Cells, classifiers: Classifiers, labels: list[Class], known: set[Class]
) -> Class:
    positive, texts = classifiers.positive, listing(map(classifiers.space.text, labels))
    assert positive is not None
    others = [label for label in labels if label != positive]
    if len(labels) > 2:
        raise SparkEvalError(
            f"{plan.label} has {len(labels):,} classes ({texts}), but a binary task has two. "
            "Use task='multiclass', or map the labels to two classes."
        )
    if plan.request.positive is None and others not in ([], [0], [-1]):
        raise SparkEvalError(f"{plan.label} has the classes {texts}. Name the positive one with positive=.")
    if len(others) > 1:
        raise SparkEvalError(
            f"positive is {positive!r}, but {plan.label} has the classes {texts}. Name one of them."
        )
    others = _with_predicted(plan, rows, cells, positive, others)
    if known:
        if len(known) > 2:
            raise SparkEvalError(f"classes has {listing(sorted(known))}, but a binary task has two classes.")
        _require_known([*others, positive], known)
        return next(value for value in known if value != positive)
    if others:
        return others[0]
    return 1 - positive if isinstance(positive, int) and positive in (0, 1) else f"not {positive}"


def _with_predicted(
    plan: Plan, rows: Rows, cells: Cells, positive: Class, others: list[Class]
) -> list[Class]:
    """The classes other than the positive one, with those of hard predictions. There may be only one."""
    hard = [index for index, fields in enumerate(rows.fields) if "hard_prediction" in fields]
    hashes = {
        h
        for index in hard
        for m in OTHER_CLASS
        for h in cells.column(m, index).drop_null().unique().to_pylist()
    }
    if len(hashes) <= len(others):
        return others
    for index in hard[:1] if rows.long else hard:
        predicted = (
            rows.of_own_model("hard_prediction") if rows.long else rows.fields[index]["hard_prediction"]
        )
        df = rows.df.where(f"fault = 0 AND {predicted} != {literal(positive)}").selectExpr(predicted)
        others = sorted({*others, *(row[0] for row in df.distinct().limit(_MOST_SHOWN).collect())})
        if len(others) > 1:
            raise SparkEvalError(
                f"{plan.models[index].prediction} brings a third class to a binary task: beside the positive "
                f"class {positive!r} there are {listing(others)}. Fix those rows, or use task='multiclass'."
            )
    return others


def _costs(plan: Plan, classifiers: Classifiers, values: list[Class], known: set[Class]) -> np.ndarray:
    costs = 1 - np.eye(len(values))
    places = {value: place for place, value in enumerate(values)}
    for actual, row in (plan.request.costs or {}).items():
        for predicted, cost in row.items():
            cell = [classifiers.space.of(value, "costs") for value in (actual, predicted)]
            if strangers := [value for value in cell if value not in places and value not in known]:
                raise SparkEvalError(
                    f"costs names the class {strangers[0]!r}, but the classes are {listing(values)}. "
                    "Fix its spelling; or if this table just lacks it, list all classes in classes=."
                )
            if all(value in places for value in cell):
                costs[places[cell[0]], places[cell[1]]] = cost
    return costs
